"""Write rows as lines of text, and record the tables that they form."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain, groupby, islice, pairwise
from operator import itemgetter

from leadline.core.table import Table
from leadline.documents.readers.base import CELL_SEPARATOR, ContentWriter
from leadline.documents.readers.table_builder import SAMPLE_ROW_COUNT, TableBuilder
from leadline.documents.readers.table_grid import GridMarkup, TableRow
from leadline.documents.readers.table_headers import TableHeader, infer_header, infer_title_and_unit
from leadline.documents.readers.table_segments import IndexedRow, assign_segments

# A table up to this size fits in one passage with its header.
_MAX_SHORT_TABLE_CHARACTERS = 400
_MAX_PREFIX_CHARACTERS = 200
_MAX_EMPTY_COLUMNS = 50
_HIDDEN_ROW_MARK = " (hidden row)"
_HIDDEN_COLUMN_MARK = " (hidden column)"


@dataclass(frozen=True, slots=True)
class TableContext:
    """The options of `ContentWriter.write_table`."""

    caption: str = ""
    running_header: str = ""
    page_breaks: Sequence[int] = ()
    is_continuation: bool = False


@dataclass(slots=True)
class TableWriter:
    """Writes one declared table, or a sheet, whose long tables name the column of each cell."""

    writer: ContentWriter
    markup: GridMarkup
    context: TableContext = field(default_factory=TableContext)
    is_sheet: bool = False
    _pending_breaks: list[int] = field(default_factory=list)

    def write_rows(self, rows: Iterable[IndexedRow]) -> None:
        self._pending_breaks = sorted(self.context.page_breaks, reverse=True)
        preceding_lines = self.writer.get_preceding_lines()
        self.writer.write(self.context.caption)
        segments = groupby(assign_segments(rows, is_sheet=self.is_sheet), key=itemgetter(0))
        for position, (number, items) in enumerate(segments):
            segment = map(itemgetter(1), items)
            if number is None:
                self.writer.write_lines(self._format_text_line(*item) for item in segment)
            elif self.is_sheet:
                self._write_table(segment, self.writer.get_preceding_lines())
            else:
                self._write_table(segment, preceding_lines, is_stacked=position > 0)
        for _ in self._pending_breaks:
            self.writer.start_page()

    def _format_text_line(self, index: int, row: TableRow) -> str:
        ((column, text),) = row.items()
        text += _HIDDEN_COLUMN_MARK * (column in self.markup.hidden_columns)
        return text + _HIDDEN_ROW_MARK * (index in self.markup.hidden_rows)

    def _write_table(
        self, rows: Iterator[IndexedRow], preceding_lines: list[str], *, is_stacked: bool = False
    ) -> None:
        """Write one table. `is_stacked` is true if it follows another in the same grid."""
        sample = list(islice(rows, SAMPLE_ROW_COUNT))
        sample_rows = [row for _, row in sample]
        is_continuation = self.context.is_continuation and not is_stacked
        previous = self.writer.tables[-1] if self.writer.tables else None
        markup = self.markup.select_rows([index for index, _ in sample])
        header = infer_header(sample_rows, markup, previous if is_continuation else None)
        title, unit = infer_title_and_unit(
            header, self.context.caption, preceding_lines, self.context.running_header
        )
        if is_stacked and previous:
            title, unit = header.title or previous.title, header.unit or previous.unit
            is_continuation = (header.columns, title) == (previous.columns, previous.title)
        elif previous and not preceding_lines and _has_same_names(header, previous):
            # The same columns for another period are under the same title.
            title, unit = title or previous.title, unit or previous.unit
        all_rows: Iterable[IndexedRow] = chain(sample, rows)
        if self.markup.hidden_columns:
            header, all_rows = self._mark_hidden_columns(header, sample, rows)
        size = sum(len(text) for row in sample_rows for text in row.values())
        is_long = len(sample) == SAMPLE_ROW_COUNT or size > _MAX_SHORT_TABLE_CHARACTERS
        formatter = _RowFormatter(min(map(min, sample_rows)), header, self.is_sheet and is_long)
        builder = TableBuilder(header)
        self._write_lines(all_rows, formatter, builder, "\n" if is_stacked else "\n\n")
        if self.is_sheet:
            builder.trim_columns()
        table = builder.build_table(title, unit, is_continuation and previous is not None)
        self.writer.tables.append(table)

    def _write_lines(
        self,
        rows: Iterable[IndexedRow],
        formatter: _RowFormatter,
        builder: TableBuilder,
        separator: str,
    ) -> None:
        writer, breaks, hidden_rows = self.writer, self._pending_breaks, self.markup.hidden_rows
        for position, (index, row) in enumerate(rows):
            while breaks and breaks[-1] <= index:
                breaks.pop()
                writer.start_page()
            parts = formatter.split_line(row, position)
            line = "".join(parts) + _HIDDEN_ROW_MARK * (index in hidden_rows)
            writer.write(line, separator=separator)
            builder.add_row(row, writer.length - len(line), writer.length, list(map(len, parts)))
            separator = "\n"

    def _mark_hidden_columns(
        self, header: TableHeader, sample: list[IndexedRow], rows: Iterator[IndexedRow]
    ) -> tuple[TableHeader, Iterator[IndexedRow]]:
        """Mark the last header cell of each hidden column, or all its cells if it has none."""
        hidden, count = self.markup.hidden_columns, header.row_count
        marked_rows = {i: index for index, row in sample[:count] for i in row if i in hidden}
        columns = tuple(
            replace(
                column, headers=(*column.headers[:-1], column.headers[-1] + _HIDDEN_COLUMN_MARK)
            )
            if i in marked_rows and column.headers
            else column
            for i, column in enumerate(header.columns)
        )

        def mark_row(item: IndexedRow) -> IndexedRow:
            index, row = item
            marked = [i for i in row if i in hidden and marked_rows.get(i, index) == index]
            return index, row | {i: row[i] + _HIDDEN_COLUMN_MARK for i in marked}

        return replace(header, columns=columns), map(mark_row, chain(sample, rows))


def _has_same_names(header: TableHeader, table: Table) -> bool:
    own, other = ([x.headers[-1] for x in item.columns if x.headers] for item in (header, table))
    return bool(own) and own == other


class _RowFormatter:
    """Lays out rows with their empty cells in place, or with the column name before each cell."""

    def __init__(self, first_column: int, header: TableHeader, uses_names: bool) -> None:
        self._first_column = first_column
        self._header = header
        # Most rows of a long table fill the same columns.
        self._get_gaps = lru_cache(self._compute_gaps)
        self._prefixes = {
            index: f"{CELL_SEPARATOR}{column.name}: "
            for index, column in enumerate(header.columns if uses_names else ())
            if 0 < len(column.name) <= _MAX_PREFIX_CHARACTERS
        }

    def split_line(self, row: TableRow, position: int) -> list[str]:
        """Return the line of row number `position`, alternating text before a cell and the cell."""
        gaps = self._get_gaps(tuple(row), position < self._header.row_count)
        parts = gaps * 2
        parts[::2], parts[1::2] = gaps, row.values()
        return parts

    def _compute_gaps(self, columns: Sequence[int], is_header: bool) -> list[str]:
        is_section = len(columns) == 1 and columns[0] < self._header.label_column_count
        if self._prefixes and not (is_header or is_section):
            gaps = [self._prefixes.get(column, CELL_SEPARATOR) for column in columns]
            return [gaps[0].removeprefix(CELL_SEPARATOR), *gaps[1:]]
        if columns[-1] - self._first_column >= len(columns) + _MAX_EMPTY_COLUMNS:
            columns = range(len(columns))
        edges = pairwise([min(self._first_column, columns[0]), *columns])
        gaps = [CELL_SEPARATOR * (right - left) for left, right in edges]
        return [gaps[0].lstrip(), *gaps[1:]]
