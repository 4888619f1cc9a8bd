"""Label passages with their location and validity, and fit them into a result."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from leadline.context.formatting import escape_prompt_text, format_page_range
from leadline.core.document import (
    Citation,
    Document,
    LinkRelation,
    OverrideEffect,
    Passage,
    Validity,
)
from leadline.mcp_server.context import ToolContext
from leadline.mcp_server.results import Block, ResultBuilder, escape_line
from leadline.report.escaping import escape_terminal_text

_VALIDITY_LABELS = {
    Validity.IN_FORCE: "in force",
    Validity.SUPERSEDED: "SUPERSEDED",
    Validity.DRAFT: "DRAFT, not in force",
}
_MAX_SECTION_CHARS = 100
_MAX_REFERENCE_CHARS = 40
_SAME_SECTION = "same section"
_MAX_OVERRIDES = 2
_BOUNDARIES = ("\n\n", "\n", ". ", " ")
_SHRINK_FACTOR = 0.97


def _format_section(name: str | None, max_chars: int) -> str:
    text = escape_line(name or "", max_chars)
    return f"section {text}" if text[:1].isdigit() and " " not in text else text


def _format_location(citation: Citation) -> str:
    pages = format_page_range(citation.page, citation.page_end)
    line = f"line {citation.line}" if citation.line else None
    section = _format_section(citation.section, _MAX_SECTION_CHARS)
    return ", ".join(filter(None, (pages, line, section)))


def _format_reference(context: ToolContext, passage: Passage, origin_source: str) -> str:
    name = context.get_name(passage.source) if passage.source != origin_source else None
    section = _format_section(passage.section, _MAX_REFERENCE_CHARS)
    pages = format_page_range(passage.page, passage.page_end)
    return ", ".join(filter(None, (name, pages, section))) or "another clause"


def format_label(context: ToolContext, citation: Citation) -> str:
    """Format a label such as `[3] page 140, 18.2 Late delivery (in force; overrides 4.2)`."""
    notes = [_format_validity(context, citation), citation.why]
    if citation.also_in:
        notes.append(f"also in {context.format_names(citation.also_in)}")
    if citation.is_ocr:
        notes.append("OCR")
    note = escape_line("; ".join(filter(None, notes)))
    parts = f"[{citation.number}]", _format_location(citation), note and f"({note})"
    return " ".join(filter(None, parts))


def _format_validity(context: ToolContext, citation: Citation) -> str | None:
    """Name the validity and the clauses that change it, which may be outside the result."""
    if citation.validity is None or citation.validity is Validity.DRAFT:
        return citation.validity and _VALIDITY_LABELS[citation.validity]
    is_superseded = citation.validity is Validity.SUPERSEDED
    locations = dict.fromkeys(
        _format_reference(context, passage, citation.source)
        for passage in context.snapshot.find_overriding_passages(
            citation.source, citation.start, citation.end
        )
        if passage.validity is not Validity.DRAFT
        and not passage.has_overlap(citation)
        and is_superseded != (passage.effect is OverrideEffect.QUALIFIES)
    )
    label = _VALIDITY_LABELS[citation.validity]
    if not locations:
        return label
    latest = " and by ".join(list(locations)[-_MAX_OVERRIDES:])
    return f"{label} by {latest}" if is_superseded else f"{label}, but qualified by {latest}"


def format_passage(
    context: ToolContext, passage: Passage, number: int, previous: Passage | None = None
) -> Block:
    citation = context.snapshot.cite_passage(passage, number)
    if previous and (previous.source, previous.section) == (passage.source, passage.section):
        citation = replace(citation, section=min(passage.section or "", _SAME_SECTION, key=len))
    lines = "\n".join(passage.text.splitlines()).strip("\n").rstrip()
    text = escape_terminal_text(escape_prompt_text(lines))
    return Block(context.get_name(passage.source), f"{format_label(context, citation)}\n{text}")


def slice_passage(context: ToolContext, passage: Passage, start: int, end: int) -> Passage:
    """Return `start:end` of `passage`, with its own pages and section."""
    if (start, end) == (passage.start, passage.end):
        return passage
    part = context.snapshot.get_passage(passage.source, start, end)
    return replace(part, why=passage.why, validity=passage.validity, also_in=passage.also_in)


def iter_page_spans(document: Document, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Split `start:end` where a page starts, and yield the parts that have text."""
    starts = document.layout.page_starts
    inner = starts[bisect_right(starts, start) : bisect_left(starts, end)]
    for first, last in pairwise([start, *inner, end]):
        text = document.text[first:last]
        if stripped := text.lstrip("\n").rstrip():
            first += len(text) - len(text.lstrip("\n"))
            yield first, first + len(stripped)


def append_passages(
    context: ToolContext,
    builder: ResultBuilder,
    passages: Iterable[Passage],
    first_number: int,
    *,
    may_split: bool,
) -> tuple[list[Passage], bool]:
    """Append `passages` until one does not fit. Return those appended, and whether all were.

    The start of that passage is appended if it is the first one, or if `may_split`.
    """
    appended: list[Passage] = []
    for number, passage in enumerate(passages, first_number):
        block = format_passage(context, passage, number, appended[-1] if appended else None)
        if builder.try_append_blocks(block):
            appended.append(passage)
            continue
        if appended[1:] and appended[-1].link_relation is LinkRelation.TABLE_HEADER:
            appended.pop()  # It goes with its rows, on the next page.
            builder.remove_last_block()
        elif may_split or not appended:
            appended += _append_prefix(context, builder, passage, number, is_required=not appended)
        return appended, False
    return appended, True


def _append_prefix(
    context: ToolContext,
    builder: ResultBuilder,
    passage: Passage,
    number: int,
    *,
    is_required: bool,
) -> list[Passage]:
    """Append the start of `passage`. Unless `is_required`, it ends at a line or is omitted."""
    boundaries = _BOUNDARIES if is_required else _BOUNDARIES[:2]
    while True:
        block = format_passage(context, passage, number)
        if builder.try_append_blocks(block):
            return [passage]
        fraction = _SHRINK_FACTOR * max(0, builder.available_tokens) / builder.count_block(block)
        limit = int(len(passage.text) * fraction)
        ends = (passage.text.rfind(text, limit // 2, limit) for text in boundaries)
        length = next((end + 1 for end in ends if end > 0), limit if is_required else 0)
        if not passage.text[:length].strip():
            if is_required:  # Only its label can be this long, and every page must advance.
                builder.append_block(block)
            return [passage] if is_required else []
        passage = slice_passage(context, passage, passage.start, passage.start + length)
