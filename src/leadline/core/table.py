"""The structure of a table in a document's text. Offsets are characters of `Document.text`."""

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from operator import attrgetter, itemgetter
from typing import Protocol

HEADER_SEPARATOR = " / "


class TextSource(Protocol):
    """The text of a document, or an object that reads slices of it."""

    def __getitem__(self, span: slice, /) -> str: ...


@dataclass(frozen=True, slots=True)
class TableColumn:
    """The headers of one column, outermost first, and the unit that they state, if any."""

    headers: tuple[str, ...] = ()
    unit: str | None = None

    @property
    def name(self) -> str:
        return HEADER_SEPARATOR.join(self.headers)


@dataclass(frozen=True, slots=True)
class TableCell:
    """One cell and its context: `text == document.text[start:end]`.

    `row` is the row's label, `section` the label of the group of rows that contains it, and
    `column` the column's headers, joined by " / ". `unit` is the statement that applies to this
    cell, such as "in millions", and `scale` its factor. An empty cell has `start == end`.
    """

    text: str
    start: int
    end: int
    row_index: int
    column_index: int
    is_header: bool = False
    title: str | None = None
    section: str | None = None
    row: str | None = None
    column: str | None = None
    unit: str | None = None
    scale: int = 1


@dataclass(frozen=True, slots=True)
class TableReference:
    """The part of a table that a citation refers to. A field is None if its cells differ in it."""

    title: str | None
    row: str | None
    column: str | None
    unit: str | None


@dataclass(frozen=True, slots=True)
class CellIndex:
    """The positions of a table's non-empty cells, in compressed sparse row format.

    Row `i` starts `row_offsets[i]` characters into the table and has the cells from
    `row_pointers[i]` to `row_pointers[i + 1]`. A cell has one item in `columns` and two in `steps`:
    its distance from the end of the previous cell or the start of the row, and its length.
    """

    row_offsets: array[int] = field(hash=False)
    row_pointers: array[int] = field(hash=False)
    columns: array[int] = field(hash=False)
    steps: array[int] = field(hash=False)

    def get_spans(self, row_index: int, table_start: int) -> dict[int, tuple[int, int]]:
        """Return the start and end of the non-empty cells of a row, by column index."""
        first, last = self.row_pointers[row_index], self.row_pointers[row_index + 1]
        row_start = table_start + self.row_offsets[row_index]
        edges = list(accumulate(self.steps[2 * first : 2 * last], initial=row_start))
        spans = zip(edges[1::2], edges[2::2], strict=True)
        return dict(zip(self.columns[first:last], spans, strict=True))


@dataclass(frozen=True, slots=True)
class Table:
    """A table whose rows are the lines of `document.text[start:end]`, on one or more pages.

    `header_rows` are the indexes of the rows above the data and of their repetitions. The first
    `label_column_count` columns label the rows. `row_groups` has the start and end index of each
    group of rows, whose first row is its label. `unit` is stated for the whole table.
    `is_continuation` is true if the table continues the previous one, after other text.

    The methods take the document's `text`, of which a table stores no copy.
    """

    start: int
    end: int
    title: str | None
    unit: str | None
    columns: tuple[TableColumn, ...]
    header_rows: tuple[int, ...]
    label_column_count: int
    row_groups: tuple[tuple[int, int], ...]
    is_continuation: bool
    cell_index: CellIndex = field(repr=False)

    @property
    def row_count(self) -> int:
        return len(self.cell_index.row_offsets)

    @property
    def scale(self) -> int:
        """The factor that `unit` states: 1,000,000 for "in millions"."""
        from leadline.core.table_units import parse_scale

        return parse_scale(self.unit)

    def get_row(self, text: TextSource, row_index: int) -> list[TableCell]:
        """Return one cell for each column of row `row_index`, including the empty cells."""
        row_index = range(self.row_count)[row_index]
        return self._build_cells(text, row_index, range(len(self.columns)))

    def find_cell(self, text: TextSource, offset: int) -> TableCell | None:
        """Return the non-empty cell at `offset`, or None.

        A separator or a repeated column name belongs to the cell that follows it.
        """
        if not self.start <= offset < self.end:
            return None
        row_index = self.find_row_indexes(offset, offset + 1).start
        spans = self.cell_index.get_spans(row_index, self.start)
        column_index = next((index for index, (_, end) in spans.items() if offset < end), None)
        return (
            None if column_index is None else self._build_cells(text, row_index, [column_index])[0]
        )

    def find_row_indexes(self, start: int, end: int) -> range:
        """Return the indexes of the rows that overlap `start:end`, which overlaps the table."""
        offsets = self.cell_index.row_offsets
        first = max(bisect_right(offsets, start - self.start) - 1, 0)
        return range(first, bisect_right(offsets, end - 1 - self.start))

    def iter_rows(self, text: TextSource) -> Iterator[list[TableCell]]:
        """Yield the result of `get_row` for each row, including the header rows."""
        return (self.get_row(text, index) for index in range(self.row_count))

    def _build_cells(
        self, text: TextSource, row_index: int, column_indexes: Sequence[int]
    ) -> list[TableCell]:
        from leadline.core.table_units import parse_scale, select_cell_unit

        spans, values = self._read_row(text, row_index)
        position = bisect_right(self.header_rows, row_index)
        is_header = position > 0 and self.header_rows[position - 1] == row_index
        labels = [value for index, value in values.items() if index < self.label_column_count]
        label = None if is_header else HEADER_SEPARATOR.join(dict.fromkeys(labels)) or None
        section = self._find_section(text, row_index)
        cells, end = [], self.start + self.cell_index.row_offsets[row_index]
        for index in column_indexes:
            column = self.columns[index]
            start, end = spans.get(index, (end, end))
            value, unit = values.get(index, ""), None
            if not is_header and index >= self.label_column_count:
                unit = select_cell_unit(value, label, section, column, self.unit)
            context = self.title, section, label, column.name or None, unit, parse_scale(unit)
            cells.append(TableCell(value, start, end, row_index, index, is_header, *context))
        return cells

    def _read_row(
        self, text: TextSource, row_index: int
    ) -> tuple[dict[int, tuple[int, int]], dict[int, str]]:
        spans = self.cell_index.get_spans(row_index, self.start)
        first = self.start + self.cell_index.row_offsets[row_index]
        line = text[first : max((end for _, end in spans.values()), default=first)]
        return spans, {i: line[start - first : end - first] for i, (start, end) in spans.items()}

    def _find_section(self, text: TextSource, row_index: int) -> str | None:
        position = bisect_right(self.row_groups, row_index - 1, key=itemgetter(0))
        if not position or row_index >= self.row_groups[position - 1][1]:
            return None
        _, values = self._read_row(text, self.row_groups[position - 1][0])
        return " ".join(values.values()).rstrip(": ")


def find_table_cell(tables: Sequence[Table], text: TextSource, offset: int) -> TableCell | None:
    """Return the non-empty cell at `offset` of `tables`, which are in text order, or None."""
    position = bisect_right(tables, offset, key=attrgetter("start"))
    return tables[position - 1].find_cell(text, offset) if position else None
