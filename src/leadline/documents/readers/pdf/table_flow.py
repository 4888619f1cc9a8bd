"""Place the tables of a PDF in its flow of lines, and continue them across pages."""

import re
from dataclasses import replace

from leadline.documents.readers.base import CELL_SEPARATOR, ContentWriter
from leadline.documents.readers.pdf.types import PdfLine, PdfPageContent, PdfTable
from leadline.documents.readers.table_cells import is_name_row
from leadline.documents.readers.table_grid import GridCell

_CONTINUED = re.compile(r"\b(?:continued|cont'd|cont\.|fortsetzung|suite)\W*$", re.I)
# The number of lines, such as notes or a repeated title, that may interrupt a table.
_MAX_INTERRUPTING_LINES = 8


def collapse_table_lines(lines: list[PdfLine]) -> list[PdfLine]:
    """Replace the lines of each table by one, and mark the tables that continue another."""
    collapsed: list[PdfLine] = []
    seen: set[PdfTable] = set()
    previous_index = None
    for line in lines:
        if line.table is None:
            collapsed.append(line)
        elif line.table not in seen:
            seen.add(line.table)
            if (
                previous_index is not None
                and len(collapsed) - previous_index <= _MAX_INTERRUPTING_LINES
            ):
                previous, *between = collapsed[previous_index:]
                line.table.is_continuation = _is_continuation(previous, between, line)
            previous_index = len(collapsed)
            collapsed.append(replace(line, text=CELL_SEPARATOR, has_gaps=True))
    return collapsed


def _is_continuation(previous: PdfLine, between: list[PdfLine], line: PdfLine) -> bool:
    assert previous.table is not None and line.table is not None
    if line.page > previous.page + 1 or len(previous.table.columns) != len(line.table.columns):
        return False
    is_next_page = line.page > previous.page
    if is_next_page and any(_CONTINUED.search(x.text) for x in between):
        return True
    columns = zip(previous.table.columns, line.table.columns, strict=True)
    # A long label of a group of rows can divide a table on one page.
    is_label = len(between) == 1 and len(line.table.columns) > 2 and between[0].text[-1] not in ".:"
    is_interrupted = any(x.page == line.page for x in between) and (is_next_page or not is_label)
    if is_interrupted or not all(
        a[0] < b[1] + line.size and b[0] < a[1] + line.size for a, b in columns
    ):
        return False
    first_row = _get_texts(line.table, 0)
    has_figures = not is_name_row(_get_texts(previous.table, -1))
    is_new_header = len(first_row) > 1 or 0 not in first_row
    if is_next_page and (first_row == _get_texts(previous.table, 0) or not has_figures):
        return True
    return has_figures and not (is_new_header and is_name_row(first_row))


def _get_texts(table: PdfTable, row_index: int) -> dict[int, str]:
    row = table.rows[row_index]
    return {index: cell.text for index, cell in enumerate(row) if isinstance(cell, GridCell)}


def write_table_parts(
    writer: ContentWriter, parts: list[PdfLine], pages: list[PdfPageContent]
) -> None:
    """Write one table from its `parts`, which are on consecutive pages."""
    tables = [part.table for part in parts if part.table]
    rows, page_breaks = list(tables[0].rows), []
    for table in tables[1:]:
        page_breaks.append(len(rows))
        rows += table.rows
    writer.is_ocr = any(part.is_ocr for part in parts)
    writer.write_table(
        rows,
        running_header=pages[parts[0].page].running_unit,
        page_breaks=page_breaks,
        is_continuation=tables[0].is_continuation,
    )
