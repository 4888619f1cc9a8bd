"""Assemble positioned cells into the grid that `ContentWriter.write_table` takes."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from leadline.documents.readers.pdf.types import PdfTable
from leadline.documents.readers.table_grid import GridCell


class Cell(NamedTuple):
    """A non-empty cell. The row `bottom` and the column `end` are exclusive."""

    top: int
    start: int
    bottom: int
    end: int
    text: str


def build_table(
    cells: Sequence[Cell], columns: Sequence[tuple[float, float]], header_row_count: int = 0
) -> PdfTable:
    """Build a table from `cells`, without the rows and `columns` in which no cell starts."""
    tops, starts = sorted({x.top for x in cells}), sorted({x.start for x in cells})
    grid: list[list[str | GridCell | None]] = [[""] * len(starts) for _ in tops]
    for cell in sorted(cells, reverse=True):
        top, bottom = bisect_left(tops, cell.top), bisect_left(tops, cell.bottom)
        start, end = bisect_left(starts, cell.start), bisect_left(starts, cell.end)
        # A span never covers another cell's text.
        if any(x != "" for row in grid[top:bottom] for x in row[start:end]):
            bottom, end = top + 1, start + 1
        other = grid[top][start]
        text = f"{cell.text} {other.text}" if isinstance(other, GridCell) else cell.text
        if isinstance(other, GridCell):
            bottom, end = top + other.row_span, start + other.column_span
        for row in grid[top:bottom]:
            row[start:end] = [None] * (end - start)
        grid[top][start] = GridCell(text, bottom - top, end - start, cell.top < header_row_count)
    rows = [[cell for cell in row if cell is not None] for row in grid]
    return PdfTable(rows, [columns[index] for index in starts])
