"""Render a chat in the terminal: responses, notices, context usage and saved chat listings."""

from collections.abc import Iterator, Sequence

from leadline.chat.session import ChatResponse, ContextUsage
from leadline.chat.storage import ChatListing
from leadline.chat.transcript import PassageReference, Turn
from leadline.core.document import Passage
from leadline.costs.units import format_usd
from leadline.report.answer import AnswerView
from leadline.report.corpus import format_source
from leadline.report.escaping import escape_terminal_text, to_single_line
from leadline.report.terminal import BOLD, DIM, GREEN, INDENT, Terminal, get_display_width
from leadline.text.numerals import pluralize

_BAR_CELLS = 10
_QUESTION_PREVIEW_CHARS = 50
_PASSAGE_PREVIEW_CHARS = 240


class ChatView:
    def __init__(self) -> None:
        self.answer_view = AnswerView()
        self._terminal = Terminal()
        self._has_listed_skipped = False

    def print_info(self, text: str) -> None:
        print(self._terminal.apply_style(self._terminal.wrap_text(text), DIM), flush=True)

    def print_warning(self, text: str) -> None:
        print(self._terminal.format_warning(text), flush=True)

    def print_response(
        self, response: ChatResponse, *, with_text: bool, has_documents: bool
    ) -> None:
        """Print `response`. Skipped files are listed once, and afterwards only counted."""
        answer = response.answer
        if response.query:
            self.answer_view.print_answer(
                answer, with_text=with_text, with_skipped=not self._has_listed_skipped
            )
            self._has_listed_skipped = True
        else:
            if with_text:
                self.answer_view.stream_text(answer.answer or "")
                self.answer_view.end_stream()
            print()
            for note in [*answer.notes, *([str(answer.error)] if answer.error else [])]:
                self.print_warning(note)
        self.print_info(
            format_context_usage(response.context_usage)
            + " · searched as a follow-up" * response.is_follow_up
            + " · not searched" * (has_documents and not response.query)
        )
        print(flush=True)

    def print_turns(self, turns: Sequence[Turn]) -> None:
        for turn in turns:
            if turn.number == 1:
                print()
            self.answer_view.print_heading(turn.number, turn.question)
            self.answer_view.stream_text(turn.response + " (cut off)" * (not turn.is_complete))
            self.answer_view.end_stream()
        print(flush=True)

    def print_pins(self, pins: Sequence[str]) -> None:
        for number, pin in enumerate(pins, 1):
            print(self._terminal.wrap_text(f"{number}. {pin}"))
        if not pins:
            self.print_info("Nothing is pinned. /pin TEXT keeps a requirement in every prompt.")

    def print_sources(
        self, entries: Sequence[tuple[int, PassageReference, Passage | None]], *, in_full: bool
    ) -> None:
        for number, reference, passage in entries:
            if passage is None:
                self.print_warning(f"[{number}] Its file has changed since.")
                continue
            print(*format_source(self._terminal, f"[{number}]", passage), sep="\n")
            if reference.is_cited:
                print(self._terminal.apply_style(f"{INDENT}The reply cited this passage.", GREEN))
            text = passage.text if in_full else _truncate_text(passage.text, _PASSAGE_PREVIEW_CHARS)
            print(self._terminal.wrap_text(text, INDENT))
        if not in_full and any(p and len(p.text) > _PASSAGE_PREVIEW_CHARS for _, _, p in entries):
            self.print_info("/sources NUMBER shows a passage in full.")

    def print_table(self, rows: Sequence[tuple[str, str]]) -> None:
        width = max(len(name) for name, _ in rows)
        for name, text in rows:
            print(f"{self._terminal.apply_style(name.ljust(width), BOLD)}  {text}")


def format_context_usage(usage: ContextUsage) -> str:
    filled = min(_BAR_CELLS, max(1, round(_BAR_CELLS * usage.tokens / usage.limit_tokens)))
    bar = "#" * filled + "-" * (_BAR_CELLS - filled)
    parts = [f"[{bar}] {usage.tokens:,} of {usage.limit_tokens:,} tokens ({usage.basis})"]
    if usage.first_turn < usage.turns:
        parts.append(f"turns {usage.first_turn}-{usage.turns} in view")
    else:
        parts.append(f"turn {usage.turns}")
    if usage.recalled:
        parts.append(f"{usage.recalled} recalled")
    if usage.pins:
        parts.append(f"{usage.pins} pinned")
    if usage.spent_usd:
        parts.append(f"{format_usd(usage.spent_usd)} so far")
    return " · ".join(parts)


def format_chat_listings(listings: Sequence[ChatListing]) -> Iterator[str]:
    if not listings:
        yield "No chats are saved."
    names = [to_single_line(listing.name) for listing in listings]
    width = max(map(get_display_width, names), default=0)
    for name, listing in zip(names, listings, strict=True):
        padding = " " * (width - get_display_width(name))
        turns = f"{listing.turns:4,} {pluralize('turn', listing.turns):5}"
        preview = _truncate_text(listing.opening, _QUESTION_PREVIEW_CHARS)
        description = escape_terminal_text(listing.problem or f"{turns}  {preview}")
        yield f"{name}{padding}  {listing.updated}  {description}"


def _truncate_text(text: str, max_chars: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= max_chars else f"{line[:max_chars].rsplit(maxsplit=1)[0]}…"
