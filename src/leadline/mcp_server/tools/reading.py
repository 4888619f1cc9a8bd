"""`read_document`."""

import re
from collections.abc import Iterator
from functools import partial

from leadline.core.document import Document, Passage
from leadline.mcp_server.arguments import ReadArguments
from leadline.mcp_server.context import ToolContext
from leadline.mcp_server.names import ToolError, quote_argument
from leadline.mcp_server.passages import append_passages, iter_page_spans
from leadline.mcp_server.results import Continuation, ResultPage
from leadline.mcp_server.sections import find_section

_RANGE = re.compile(r"\s*(\d{1,9})\s*(?:[-–]\s*(\d{1,9})\s*)?")
# Bounds the text that is marked and counted for one page of a result.
_MAX_CHARS_PER_TOKEN = 8
_CHARS_PER_TOKEN = 4


def read_document(context: ToolContext, arguments: ReadArguments) -> ResultPage:
    if sum(map(bool, (arguments.section, arguments.pages, arguments.lines))) > 1:
        raise ToolError("Pass only one of section, pages and lines.")
    document = context.snapshot.get_document(context.resolve_source(arguments.source))
    start, end = 0, len(document.text)
    if arguments.section:
        section = document.layout.sections[find_section(document, arguments.section)]
        start, end = section.start, section.end
    elif arguments.pages:
        start, end = _find_page_span(document, arguments.pages)
    elif arguments.lines:
        start, end = _find_line_span(document, arguments.lines)
    notes = context.list_skipped_notes([document.source])
    if not document.text[start:end].strip():
        notes.insert(0, "This range has no text.")
    return _read_span(context, document, (start, end), arguments.budget_tokens, notes, 1)


def _read_span(
    context: ToolContext,
    document: Document,
    span: tuple[int, int],
    budget_tokens: int,
    notes: list[str],
    first_number: int,
) -> ResultPage:
    start, end = span
    limit = min(end, start + budget_tokens * _MAX_CHARS_PER_TOKEN)
    builder = context.create_builder(notes, budget_tokens)
    passages = _iter_marked_passages(context, document, start, limit)
    appended, is_complete = append_passages(
        context, builder, passages, first_number, may_split=True
    )
    offset = limit if is_complete else appended[-1].end
    if not document.text[offset:end].strip():
        return builder.build_page()
    description = f"About {(end - offset) // _CHARS_PER_TOKEN + 1:,} tokens remain"
    number = first_number + len(appended)
    resume = partial(_resume_span, document.source, (offset, end), budget_tokens, number)
    return builder.build_page(Continuation(description, [document.source], resume))


def _resume_span(
    source: str, span: tuple[int, int], budget_tokens: int, first_number: int, context: ToolContext
) -> ResultPage:
    document = context.snapshot.get_document(source)
    return _read_span(context, document, span, budget_tokens, [], first_number)


def _iter_marked_passages(
    context: ToolContext, document: Document, start: int, end: int
) -> Iterator[Passage]:
    for span in iter_page_spans(document, start, end):
        yield from context.snapshot.mark_passage(document.get_passage(*span))


def _parse_range(name: str, value: str, maximum: int) -> tuple[int, int]:
    """Parse "12" or "12-15". A range may end past `maximum`, but not start there."""
    if not (match := _RANGE.fullmatch(value)):
        raise ToolError(f'{name} must be like "12" or "12-15", got {quote_argument(value)}.')
    first, last = int(match[1]), int(match[2] or match[1])
    if not 1 <= first <= min(last, maximum):
        raise ToolError(f"{name} must be an ascending range within 1-{maximum}, got {value!r}.")
    return first, min(last, maximum)


def _find_page_span(document: Document, pages: str) -> tuple[int, int]:
    if not (starts := document.layout.page_starts):
        other = "section or lines" if document.layout.line_checkpoints else "section"
        raise ToolError(f"This document has no pages. Pass {other}, or no range.")
    first, last = _parse_range("pages", pages, len(starts))
    return starts[first - 1], (*starts, len(document.text))[last]


def _find_line_span(document: Document, lines: str) -> tuple[int, int]:
    if not document.layout.line_checkpoints:
        other = "section or pages" if document.layout.page_starts else "section"
        raise ToolError(f"This format has no line numbers. Pass {other}, or no range.")
    text = document.text
    starts = [0, *(match.end() for match in re.finditer(r"\n(?!\Z)", text))]
    first, last = _parse_range("lines", lines, len(starts))
    return starts[first - 1], (*starts, len(text))[last]
