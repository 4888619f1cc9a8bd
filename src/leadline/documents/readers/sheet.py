"""A worksheet of any workbook format, and its division into blocks that lie side by side."""

from collections.abc import Iterator
from itertools import pairwise

from leadline.documents.readers.base import ContentWriter
from leadline.documents.readers.table_cells import is_name_row, is_value, mentions_period
from leadline.documents.readers.table_grid import (
    MAX_COLUMN_SPAN,
    GridMarkup,
    TableRow,
    get_repeatable_text,
)
from leadline.documents.readers.table_segments import IndexedRow
from leadline.documents.readers.table_writer import TableWriter

_MAX_MERGED_ROWS = 1000
_SAMPLE_ROW_COUNT = 30


class Sheet:
    """A sparse worksheet, so that one distant cell does not allocate a large grid.

    Columns are 0-based. Only the order and adjacency of the row indexes matter.
    """

    def __init__(self) -> None:
        self.rows: dict[int, TableRow] = {}
        self.markup = GridMarkup()
        self.text_boxes: list[str] = []

    def merge_cells(self, rows: range, columns: range) -> None:
        """Record the span of a merged cell, and repeat a label on the non-empty rows below it."""
        top, column = rows.start, columns.start
        if not (text := self.rows.get(top, {}).get(column, "")):
            return
        for index in rows[:_MAX_MERGED_ROWS] if get_repeatable_text(text) else [top]:
            if index in self.rows:
                if column not in self.rows[index]:
                    self._set_cell(index, column, text)
                if columns.stop > column + 1:
                    end = min(columns.stop, column + MAX_COLUMN_SPAN)
                    self.markup.column_ends.setdefault(index, {})[column] = end

    def add_comment(self, index: int, column: int, comment_text: str) -> None:
        cell = self.rows.get(index, {}).get(column, "")
        self._set_cell(index, column, f"{cell} [Comment: {comment_text}]".lstrip())

    def write(self, writer: ContentWriter, name: str, *, is_hidden: bool) -> None:
        if not (self.rows or self.text_boxes):
            return
        writer.write_heading(f"{name} (hidden sheet)" if is_hidden else name, 1)
        for block in self._split_blocks():
            TableWriter(writer, self.markup, is_sheet=True).write_rows(_drain_rows(block))
        for text in self.text_boxes:
            writer.write(f"[Text box] {text}")

    def _set_cell(self, index: int, column: int, text: str) -> None:
        self.rows[index] = dict(sorted({**self.rows.get(index, {}), column: text}.items()))

    def _split_blocks(self) -> Iterator[dict[int, TableRow]]:
        """Move the rows into blocks in reading order, with side-by-side tables apart."""
        indexes = sorted(self.rows)
        starts = [i for i, (a, b) in enumerate(pairwise(indexes), 1) if b > a + 1]
        block: dict[int, TableRow] = {}
        right_blocks: dict[int, dict[int, TableRow]] = {}
        for start, end in pairwise([0, *starts, len(indexes)]):
            band = {index: self.rows.pop(index) for index in indexes[start:end]}
            if edges := _find_table_edges(band, list(right_blocks)):
                for edge in edges[::-1]:
                    right_blocks.setdefault(edge, {}).update(_remove_columns(band, edge))
            elif right_blocks and max(map(max, band.values())) >= min(right_blocks):
                yield from [block, *map(right_blocks.pop, sorted(right_blocks))]
                block = {}
            block |= band
        yield from [block, *map(right_blocks.pop, sorted(right_blocks))]


def _find_table_edges(band: dict[int, TableRow], known_edges: list[int]) -> list[int]:
    """Return the first column of each table that an empty column separates from one to its left.

    An empty column may also be a spacer inside a table, where amounts follow it, not labels.
    """
    if len(band) < 2 and not known_edges:
        return []
    columns = sorted(set().union(*band.values()))
    used = set(columns)
    edges = [right for left, right in pairwise([-2, *columns]) if right > left + 1]
    sample = [row for row, _ in zip(band.values(), range(_SAMPLE_ROW_COUNT), strict=False)]
    return [
        edge
        for left, edge in pairwise([-1, *edges])
        if edge in known_edges
        or (left >= 0 and {left + 1, edge + 1} <= used and _has_own_labels(sample, left, edge))
    ]


def _has_own_labels(sample: list[TableRow], left: int, edge: int) -> bool:
    """Return whether the columns from `edge` are a table apart from those in `left:edge`."""
    right_rows = [row for row in sample[1:] if edge in row]
    labels = [row[edge] for row in right_rows]
    if not labels or any(map(is_value, labels)):
        return False
    left_parts = [{i: text for i, text in row.items() if left <= i < edge} for row in sample]
    if any(not left_part for left_part in left_parts[1:]):
        return not all(map(mentions_period, labels)) or not left_parts[-1]
    right_parts = [{i: text for i, text in row.items() if i > edge} for row in right_rows]
    return not all(map(is_name_row, left_parts)) and not all(map(is_name_row, right_parts))


def _remove_columns(band: dict[int, TableRow], edge: int) -> dict[int, TableRow]:
    """Remove the cells from column `edge` on from `band`, and return them."""
    removed = {index: {i: x for i, x in row.items() if i >= edge} for index, row in band.items()}
    band |= {index: {i: x for i, x in row.items() if i < edge} for index, row in band.items()}
    return removed


def _drain_rows(rows: dict[int, TableRow]) -> Iterator[IndexedRow]:
    """Remove and yield the non-empty rows in order, so that their memory is freed."""
    return ((index, row) for index in sorted(rows) if (row := rows.pop(index)))
