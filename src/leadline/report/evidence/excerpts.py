"""Cut the text or the table rows around a citation, and locate the value inside its quote."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from typing import Literal, NamedTuple

from leadline.core.document import Citation, Document
from leadline.core.table import Table, TableCell

type Span = tuple[int, int]
type Highlight = Literal["quote", "value"] | None

_CONTEXT_ROWS = 4
_MAX_HEADER_ROWS = 6
_MAX_QUOTED_ROWS = 200
_MAX_TABLE_COLUMNS = 100
_LINE_BREAK = re.compile(r"\r\n?|[\v\f\x85]")
_SPACE = re.compile(r"\s")


class TextRun(NamedTuple):
    """Consecutive characters, or one table cell, with the same highlight."""

    text: str
    highlight: Highlight = None


@dataclass(frozen=True, slots=True)
class ExcerptRow:
    """A table row. `omitted_count` rows lie between it and the previous row that is shown."""

    cells: list[TextRun]
    is_header: bool
    omitted_count: int


@dataclass(frozen=True, slots=True)
class TableExcerpt:
    """The header of a table, and the rows around a quote. `omitted_count` rows follow them."""

    caption: str
    rows: list[ExcerptRow]
    omitted_count: int


def find_value_span(citation: Citation, document: Document | None, wording: str) -> Span | None:
    """Return the cited table cell, or else `wording` if it occurs exactly once in the quote."""
    reference = citation.table
    if document and reference and (table := find_quoted_table(citation, document)):
        spans = [
            (cell.start, cell.end)
            for index in table.find_row_indexes(citation.start, citation.end)
            for cell in table.get_row(document.text, index)[table.label_column_count :]
            if _is_quoted(cell, citation)
            and not cell.is_header
            and (cell.row, cell.column) == (reference.row, reference.column)
        ]
        if len(spans) == 1:
            return spans[0]
    if not (words := wording.split()) or len(wording) > 2 * len(citation.quote):
        return None
    # The boundaries keep "5" from matching in "25", "2.5" or "5,000".
    body = r"\s+".join(map(re.escape, words))
    pattern = rf"(?<![0-9A-Za-z])(?<!\d[.,]){body}(?![0-9A-Za-z]|[.,]\d)"
    matches = list(re.finditer(pattern, citation.quote))
    if len(matches) != 1 or matches[0][0] == citation.quote:
        return None
    return citation.start + matches[0].start(), citation.start + matches[0].end()


def find_quoted_table(citation: Citation, document: Document) -> Table | None:
    """Return the table that contains the whole quote, unless it is too large to show."""
    index = bisect_right(document.tables, citation.start, key=attrgetter("end"))
    if index == len(document.tables):
        return None
    table = document.tables[index]
    if (
        not table.start
        <= citation.start
        < citation.start + len(citation.quote.rstrip())
        <= table.end
    ):
        return None
    row_count = len(table.find_row_indexes(citation.start, citation.end))
    fits = row_count <= _MAX_QUOTED_ROWS and len(table.columns) <= _MAX_TABLE_COLUMNS
    return table if fits else None


def split_quote(citation: Citation, value: Span | None) -> list[TextRun]:
    """Split the quote of `citation` around the span `value`."""
    edges = [citation.start, *(value or ()), citation.end]
    offsets = [min(max(edge - citation.start, 0), len(citation.quote)) for edge in edges]
    return [
        TextRun(normalize_line_breaks(citation.quote[start:end]), "value" if index % 2 else "quote")
        for index, (start, end) in enumerate(pairwise(offsets))
        if start < end
    ]


def build_text_excerpt(
    citation: Citation, document: Document, value: Span | None, context_chars: int
) -> list[TextRun]:
    """Return the quote with the text around it, which stays within the cited pages."""
    first, last = _find_page_span(citation, document)
    start = max(first, citation.start - context_chars)
    end = min(last, citation.end + context_chars)
    before, after = document.text[start : citation.start], document.text[citation.end : end]
    if start > first:
        before = "… " + _SPACE.split(before, maxsplit=1)[-1].lstrip()
    if end < last:
        after = _SPACE.split(after[::-1], maxsplit=1)[-1][::-1].rstrip() + " …"
    return [
        TextRun(normalize_line_breaks(before.lstrip())),
        *split_quote(citation, value),
        TextRun(normalize_line_breaks(after.rstrip())),
    ]


def build_table_excerpt(
    citation: Citation, document: Document, table: Table, value: Span | None
) -> TableExcerpt:
    """Return the header of `table` and the rows around the quote, within the cited pages."""
    page_rows = table.find_row_indexes(*_find_page_span(citation, document))
    quoted = table.find_row_indexes(citation.start, citation.end)
    first = max(quoted.start - _CONTEXT_ROWS, page_rows.start)
    last = min(quoted.stop + _CONTEXT_ROWS, page_rows.stop)
    headers = [
        row for index, row in enumerate(table.header_rows[:_MAX_HEADER_ROWS]) if row == index
    ]
    rows = [
        ExcerptRow(
            list(_iter_cells(table.get_row(document.text, index), citation, value)),
            index in table.header_rows,
            index - previous - 1,
        )
        for previous, index in pairwise([-1, *sorted({*headers, *range(first, last)})])
    ]
    if not table.header_rows and any(column.name for column in table.columns):
        rows.insert(0, ExcerptRow([TextRun(column.name) for column in table.columns], True, 0))
    caption = " · ".join(filter(None, (table.title, table.unit)))
    return TableExcerpt(caption, rows, table.row_count - last)


def normalize_line_breaks(text: str) -> str:
    """Write every line break as a line feed, since the template replaces control characters."""
    return _LINE_BREAK.sub("\n", text)


def _iter_cells(
    cells: list[TableCell], citation: Citation, value: Span | None
) -> Iterator[TextRun]:
    for cell in cells:
        if value and cell.text and cell.start < value[1] and value[0] < cell.end:
            yield TextRun(cell.text, "value")
        else:
            yield TextRun(cell.text, "quote" if _is_quoted(cell, citation) else None)


def _is_quoted(cell: TableCell, citation: Citation) -> bool:
    return bool(cell.text) and cell.start < citation.end and citation.start < cell.end


def _find_page_span(citation: Citation, document: Document) -> Span:
    """Return the offsets of the cited pages, or of the whole text if it has no pages."""
    starts = [0, *document.layout.page_starts, len(document.text)]
    first = starts[bisect_right(starts, citation.start) - 1]
    return first, starts[min(bisect_right(starts, citation.end - 1), len(starts) - 1)]
