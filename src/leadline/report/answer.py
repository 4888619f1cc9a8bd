"""Print an answer: the streamed reply, its citations, warnings and a summary line."""

import re
import sys
from collections.abc import Iterator

from leadline.answering.answer import Answer
from leadline.answering.map_reduce.estimate import format_estimate
from leadline.answering.reader_requests import is_reader_name
from leadline.context.formatting import truncate_text
from leadline.core.document import Citation
from leadline.costs.units import format_usd
from leadline.report.corpus import (
    drop_exclusions,
    format_exclusions,
    format_selection,
    format_skipped,
    format_source,
)
from leadline.report.escaping import escape_terminal_text
from leadline.report.flags import replace_parameters
from leadline.report.terminal import BOLD, DIM, GREEN, INDENT, YELLOW, Terminal, get_display_width
from leadline.text.numerals import format_count

_MAX_BUFFERED_CHARS = 24
_MAX_SWEEP_QUOTE_CHARS = 240
_FIRST_CJK = "\u3000"


class AnswerView:
    """Prints answers to stdout."""

    def __init__(self) -> None:
        self._terminal = Terminal()
        self._buffer = ""
        self._column = 0
        self._has_started = False

    def stream_text(self, text: str) -> None:
        """Print the next chunk of the reply. The last word is buffered, since it may wrap."""
        *chunks, self._buffer = re.split(r"(?<=\S)(?=\s)", self._buffer + text.replace("\r", ""))
        if len(self._buffer.strip()) > _MAX_BUFFERED_CHARS or self._buffer[-1:] >= _FIRST_CJK:
            chunks, self._buffer = [*chunks, self._buffer], ""
        for chunk in chunks:
            self._write_chunk(chunk)
        sys.stdout.flush()

    def end_stream(self) -> None:
        self._write_chunk(self._buffer.rstrip())
        if self._has_started:
            print(flush=True)
        self._buffer, self._column, self._has_started = "", 0, False

    def print_answer(
        self, answer: Answer, *, with_text: bool = True, with_skipped: bool = True
    ) -> None:
        if with_text:
            is_short_answer = isinstance(answer.value, str) and answer.value != answer.answer
            if is_short_answer and is_reader_name(answer.model):
                print(self._terminal.format_paragraph(str(answer.value), BOLD))
            self.stream_text(answer.answer or "")
            self.end_stream()
        skipped_labels = format_skipped(drop_exclusions(answer.skipped) if with_skipped else ())
        receipt = [*format_selection(answer.selection), _format_summary(answer)]
        blocks = [
            self._format_messages(answer),
            *(self._format_citation(citation, answer) for citation in answer.citations),
            self._format_warnings(answer),
            [
                *(self._terminal.format_paragraph(line, DIM) for line in receipt),
                *(self._terminal.format_warning(line) for line in skipped_labels),
            ],
        ]
        gap = "\n" if answer.answer else ""
        print(gap + "\n\n".join(filter(None, map("\n".join, blocks))), flush=True)

    def print_heading(self, number: int, question: str) -> None:
        gap = "\n" if number > 1 else ""
        print(gap + self._terminal.format_paragraph(f"{number}. {question}", BOLD))

    def _write_chunk(self, chunk: str) -> None:
        chunk = escape_terminal_text(chunk if self._has_started else chunk.lstrip())
        self._has_started = self._has_started or bool(chunk)
        if self._terminal.is_interactive:
            if (
                chunk[:1] == " "
                and self._column + get_display_width(chunk) > self._terminal.columns
            ):
                chunk = "\n" + chunk.lstrip(" ")
            _, line_break, last_line = chunk.rpartition("\n")
            self._column = get_display_width(last_line) + (0 if line_break else self._column)
        sys.stdout.write(chunk)

    def _format_messages(self, answer: Answer) -> Iterator[str]:
        for message in answer.messages or ():
            yield self._terminal.apply_style(f"{message['role']}:", BOLD)
            yield escape_terminal_text(message["content"])
        if answer.messages and answer.estimate:
            yield self._terminal.wrap_text(
                f"This is the first of {format_estimate(answer.estimate)}."
            )

    def _format_citation(self, citation: Citation, answer: Answer) -> Iterator[str]:
        number = self._terminal.apply_style(
            f"[{citation.number}]", GREEN if citation.verified else YELLOW
        )
        yield from format_source(self._terminal, number, citation)
        if not citation.verified:
            yield self._terminal.apply_style(f"{INDENT}Not verified. The closest text:", YELLOW)
        quote = " ".join(citation.quote.split())
        if f"- {quote} [" in (answer.answer or ""):  # A list already shows it.
            return
        if answer.sweep:
            quote = truncate_text(quote, _MAX_SWEEP_QUOTE_CHARS)
        yield self._terminal.wrap_text(f"“{quote}”", INDENT)

    def _format_warnings(self, answer: Answer) -> Iterator[str]:
        notes = [*answer.notes, *([str(answer.error)] if answer.error else [])]
        if answer.status == "incomplete":
            notes[-1] = f"Incomplete: {notes[-1]}"
        return map(self._terminal.format_warning, notes)


def _format_summary(answer: Answer) -> str:
    """Summarize the strategy and its reason, the tokens sent and omitted, and skipped files."""
    budget, omitted, cost_usd = answer.budget, answer.left_out, answer.usage.cost_usd
    parts = ["not found"] if answer.status == "not_found" else []
    if answer.status == "answered" and answer.passages:
        parts.append("supported" if answer.supported else "not verified")
    parts.append(f"{answer.strategy}: {replace_parameters(answer.reason)}")
    basis = "your budget" if budget.basis == "flag" else budget.basis
    budget_label = f"{budget.tokens:,} tokens ({basis})"
    if answer.sweep is None:
        parts.append(f"{answer.evidence_tokens:,} of {budget_label}")
    elif answer.sweep.shards:
        shards = format_count(answer.sweep.shards, "shard")
        parts.append(f"{answer.evidence_tokens:,} tokens in {shards} of up to {budget_label}")
        if answer.sweep.saved_shards:
            parts.append(f"{answer.sweep.saved_shards:,} read in an earlier run")
    if answer.searches:
        parts.append(f"also searched for {', '.join(f'“{query}”' for query in answer.searches)}")
    if omitted.passages or omitted.tokens:
        parts.append(f"about {omitted.tokens:,} left out")
    else:
        parts.append("nothing left out")
    if exclusions := format_exclusions(answer.skipped):
        parts.append(f"{exclusions} excluded")
    if skipped := [item for item in drop_exclusions(answer.skipped) if not item.is_note]:
        page_count = sum(item.page is not None for item in skipped)
        counts = ((len(skipped) - page_count, "file"), (page_count, "page"))
        skipped_labels = (format_count(number, noun) for number, noun in counts if number)
        parts.append(f"{' and '.join(skipped_labels)} not read")
    if answer.messages is not None:
        parts.append(f"dry run of {answer.usage.prompt_tokens or 0:,} prompt tokens")
    if cost_usd:
        parts.append(("" if answer.messages is None else "about ") + format_usd(cost_usd))
    return " · ".join(parts)
