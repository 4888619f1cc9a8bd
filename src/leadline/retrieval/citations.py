"""Add the line, the OCR mark and the table cell to a citation, from its stored document."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import replace
from operator import attrgetter

from leadline.core.document import Citation
from leadline.core.table import TableCell, TableReference
from leadline.retrieval.index.store import StoredDocument

_PASSAGE_MARK = re.compile(r"\[\d+(?:, ?\d+)*\]")
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d]+")
# A quote of more rows refers to the table, and to no cell of it.
_MAX_QUOTED_ROWS = 50


def annotate_citation(citation: Citation, content: StoredDocument, answer: str) -> Citation:
    """Return `citation` with `line`, `is_ocr` and `table`. `answer` selects the quoted cell."""
    layout, start, end = content.layout, citation.start, citation.end
    if not (layout.line_checkpoints or layout.ocr_spans or content.tables):
        return citation
    if content[start:end] != citation.quote:
        return citation  # The file changed while the model answered.
    return replace(
        citation,
        line=layout.find_line_number(content, start),
        is_ocr=layout.has_ocr_text(start, end),
        table=_find_table_reference(content, start, end, answer),
    )


def _find_table_reference(
    content: StoredDocument, start: int, end: int, answer: str
) -> TableReference | None:
    index = bisect_right(content.tables, start, key=attrgetter("end"))
    if index == len(content.tables) or (table := content.tables[index]).start >= end:
        return None
    row_indexes = table.find_row_indexes(start, end)
    rows = (table.get_row(content, i) for i in row_indexes if len(row_indexes) <= _MAX_QUOTED_ROWS)
    cells = [
        cell
        for row in rows
        for cell in row[table.label_column_count :]
        if cell.text and not cell.is_header and cell.start < end and start < cell.end
    ]
    cells = _select_stated_cells(cells, answer) or cells
    return TableReference(
        title=table.title,
        row=_get_common_value(cell.row for cell in cells),
        column=_get_common_value(cell.column for cell in cells),
        unit=_get_common_value(cell.unit for cell in cells),
    )


def _select_stated_cells(cells: list[TableCell], answer: str) -> list[TableCell]:
    """Return the `cells` whose words are all in `answer`, or only the figures if it has some."""
    answer_words = _extract_words(_PASSAGE_MARK.sub("", answer))
    stated = [x for x in cells if (words := _extract_words(x.text)) and words <= answer_words]
    return [cell for cell in stated if not any(map(str.isalpha, cell.text))] or stated


def _extract_words(text: str) -> frozenset[str]:
    return frozenset(word.replace(",", "") for word in _WORD.findall(text.casefold()))


def _get_common_value(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
