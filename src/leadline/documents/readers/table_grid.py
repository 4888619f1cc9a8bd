"""The input of `ContentWriter.write_table`, and its conversion to rows of positioned cells."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

# The non-empty cells of a row, by column index, from left to right. A blank row is empty.
TableRow = dict[int, str]

MAX_NAME_CHARACTERS = 100
MAX_COLUMN_SPAN = 1000
NUMERIC_CELL = re.compile(r"\W*+\d[\d\W]*+")
_YEAR_OR_DATE = re.compile(r"(?:19|20)\d\d(?:[-/–]\d\d(?:\d\d|-\d\d)?)?")


@dataclass(frozen=True, slots=True)
class GridCell:
    """A cell with spans. `is_header` is true if the markup declares it a header, as `th` does."""

    text: str
    row_span: int = 1
    column_span: int = 1
    is_header: bool = False


GridRow = Sequence[str | GridCell]


@dataclass(slots=True)
class GridMarkup:
    """What a format declares about the rows of one table, by row index.

    `column_ends[row][column]` is the exclusive last column of a merged cell.
    """

    column_ends: dict[int, dict[int, int]] = field(default_factory=dict)
    header_rows: set[int] = field(default_factory=set)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)

    def select_rows(self, indexes: Sequence[int]) -> GridMarkup:
        """Return the spans and header flags of the rows at `indexes`, renumbered from 0."""
        return GridMarkup(
            {i: self.column_ends[row] for i, row in enumerate(indexes) if row in self.column_ends},
            {i for i, row in enumerate(indexes) if row in self.header_rows},
        )


def get_repeatable_text(merged_cell: str) -> str:
    """Return a merged label to repeat on each row, or "" for an amount, which would multiply."""
    is_amount = NUMERIC_CELL.fullmatch(merged_cell) and not _YEAR_OR_DATE.fullmatch(merged_cell)
    return "" if is_amount or len(merged_cell) > MAX_NAME_CHARACTERS else merged_cell


def iter_grid_rows(
    grid: Iterable[GridRow], markup: GridMarkup, normalize: Callable[[str], str]
) -> Iterator[TableRow]:
    """Yield the rows of `grid`, with labels repeated down their spans, and fill in `markup`."""
    # By first column: the exclusive last row, the exclusive last column and the text to repeat.
    open_spans: dict[int, tuple[int, int, str]] = {}
    for row_index, cells in enumerate(grid):
        open_spans = {column: span for column, span in open_spans.items() if span[0] > row_index}
        row = {column: text for column, (_, _, text) in open_spans.items() if text}
        ends = {column: end for column, (_, end, _) in open_spans.items() if end > column + 1}
        column, header_flags = 0, []
        for item in cells:
            cell = GridCell(item) if isinstance(item, str) else item
            while column in open_spans:
                column = open_spans[column][1]
            end = column + min(max(cell.column_span, 1), MAX_COLUMN_SPAN)
            if text := normalize(cell.text):
                row[column] = text
                header_flags.append(cell.is_header)
                if end > column + 1:
                    ends[column] = end
            if cell.row_span > 1:
                open_spans[column] = row_index + cell.row_span, end, get_repeatable_text(text)
            column = end
        if ends:
            markup.column_ends[row_index] = ends
        if header_flags and all(header_flags):
            markup.header_rows.add(row_index)
        yield dict(sorted(row.items())) if header_flags else {}
