"""Record the position of each cell of a table, and the role of each row."""

import re
from array import array
from contextlib import suppress
from dataclasses import replace

from leadline.core.table import CellIndex, Table, TableColumn
from leadline.documents.readers.table_grid import TableRow
from leadline.documents.readers.table_headers import TableHeader

SAMPLE_ROW_COUNT = 30
_TOTAL_LABEL = re.compile(r"(?:sub-?)?total\b|net cash\b", re.I)


class TableBuilder:
    """Collects the positions and roles of the rows of one table."""

    def __init__(self, header: TableHeader) -> None:
        self._header = header
        self._repeatable_rows: list[TableRow] = []
        self._start = self._end = 0
        self._row_offsets, self._row_pointers = array("I"), array("I", [0])
        self._columns, self._steps = array("I"), array("I")
        self._header_rows: list[int] = []
        self._row_groups: list[tuple[int, int]] = []
        self._group_start: int | None = None

    def add_row(self, row: TableRow, start: int, end: int, steps: list[int]) -> None:
        """Record `row`, whose line is `start:end` of the text. `steps` are as in `CellIndex`."""
        index = len(self._row_offsets)
        if not index:
            self._start = start
        self._end = end
        self._row_offsets.append(start - self._start)
        self._columns.fromlist([*row])
        self._steps.fromlist(steps)
        self._row_pointers.append(len(self._columns))
        if index < self._header.row_count:
            self._header_rows.append(index)
            self._repeatable_rows.append(row)
        elif row in self._repeatable_rows:
            self._header_rows.append(index)
        elif len(row) == 1 and min(row) < self._header.label_column_count:
            self._close_group(index)
            self._group_start = index
        elif self._group_start is not None and _TOTAL_LABEL.match(next(iter(row.values()), "")):
            self._close_group(index + 1)

    def _close_group(self, end_index: int) -> None:
        if self._group_start is not None and end_index > self._group_start + 1:
            self._row_groups.append((self._group_start, end_index))
        self._group_start = None

    def trim_columns(self) -> None:
        """Remove the empty columns at the left, where a table starts inside a sheet."""
        if 0 not in self._columns:
            count = min(self._columns)
            self._columns = array("I", (column - count for column in self._columns))
            label_count = max(self._header.label_column_count - count, 0)
            columns = self._header.columns[count:]
            self._header = replace(self._header, columns=columns, label_column_count=label_count)

    def build_table(self, title: str | None, unit: str | None, is_continuation: bool) -> Table:
        self._close_group(len(self._row_offsets))
        missing_count = max(set(self._columns), default=0) + 1 - len(self._header.columns)
        arrays = self._row_offsets, self._row_pointers, self._columns, self._steps
        return Table(
            start=self._start,
            end=self._end,
            title=title,
            unit=unit,
            columns=self._header.columns + (TableColumn(),) * missing_count,
            header_rows=tuple(self._header_rows),
            label_column_count=self._header.label_column_count,
            row_groups=tuple(self._row_groups),
            is_continuation=is_continuation,
            cell_index=CellIndex(*map(_narrow_array, arrays)),
        )


def _narrow_array(values: array[int]) -> array[int]:
    """Convert `values` to the smallest item type that holds them."""
    for typecode in "BH":
        with suppress(OverflowError):
            return array(typecode, values)
    return values
