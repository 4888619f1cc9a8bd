"""Forward to the caller the text of an answer, out of the responses that lead to it."""

from typing import Any

from leadline.answering.answer import Answer
from leadline.answering.follow_ups import LIST_MARKUP, SEARCH_KEYWORD
from leadline.core.claim import Verdict
from leadline.models.client import ChunkCallback


class AnswerStream:
    """Streams responses to `on_text`, without their lines that request a search."""

    def __init__(self, on_text: ChunkCallback | None) -> None:
        self._on_text = on_text
        self._is_buffered = self._has_text = False
        self._line_start: str | None = ""
        """The current line while it may be a search; None after it has been forwarded."""

    def start_response(self, *, is_buffered: bool) -> ChunkCallback | None:
        """Return the receiver of the next response's chunks, or None if none is forwarded."""
        self._is_buffered = is_buffered
        return self._add_chunk if self._on_text and not is_buffered else None

    def flush(self) -> None:
        """Forward the buffered start of a line, unless it is a search."""
        if self._line_start and not self._line_start.lstrip(LIST_MARKUP).startswith(SEARCH_KEYWORD):
            self._forward_text(self._line_start)
        self._line_start = ""

    def finish_answer(self, answer: Answer[Any]) -> None:
        """Forward the text of `answer` if it was buffered, or starts with the text in force."""
        is_superseded = any(claim.verdict is Verdict.SUPERSEDED for claim in answer.claims)
        if (text := answer.answer) and (self._is_buffered or is_superseded):
            self._forward_text(f"\n\nCorrection: {text}" if self._has_text else text)

    def _add_chunk(self, chunk: str) -> None:
        for part in chunk.splitlines(keepends=True):
            if self._line_start is None:
                self._forward_text(part)
            else:
                self._line_start += part
                start = self._line_start.lstrip(LIST_MARKUP)[: len(SEARCH_KEYWORD)]
                if not SEARCH_KEYWORD.startswith(start) or part.endswith("\n"):
                    self.flush()
                    self._line_start = None
            if part.endswith("\n"):
                self._line_start = ""

    def _forward_text(self, text: str) -> None:
        self._has_text = True
        if self._on_text:
            self._on_text(text)
