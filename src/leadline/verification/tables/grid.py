"""Parse a table, with its continuations, into labelled rows and columns of quantities."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import groupby

from leadline.core.source_table import SourceCell, SourceTable
from leadline.core.table import TableCell, TableColumn
from leadline.text.dates import Period, detect_day_first
from leadline.text.quantities import Quantity, detect_decimal_mark, find_quantities, parse_quantity
from leadline.text.units import CURRENCY_SYMBOLS, PERCENT, QuantityKind
from leadline.verification.tables.labels import (
    PERCENT_TERM,
    TOTAL,
    Label,
    merge_periods,
    parse_label,
    parse_phrase,
)

logger = logging.getLogger(__name__)

MAX_TABLE_CELLS = 200_000
_MAX_KEY_CHARACTERS = 200
_MAX_SMALL_TABLE_CELLS = 1000
_TOTAL_LABEL = re.compile(r"\W*(?:grand |sub-?)?totals?\b|.*\btotal\W*$|(?:summe|gesamt)\b", re.I)
_UNIT_EXCEPTION = re.compile(r"\bexcept\b[^()]*", re.I)
_STATEMENT_TITLE = re.compile(
    r"(?:[\w.,]+ ){0,3}?(?:condensed )?consolidated "
    r"(?:balance sheets?|(?:income|cash flow) statements?"
    r"|statements? of (?:income|operations|earnings|cash flows|financial position))"
    r"\b(?: \(.*)?$",
    re.I,
)
_TOTAL_ONLY = Label(frozenset({TOTAL}))


@dataclass(eq=False)
class GridColumn:
    index: int
    name: str
    label: Label


@dataclass(eq=False)
class GridRow:
    """A data row. `total_label` is that of the total which includes it, such as "Total assets"."""

    name: str
    label: Label
    section: Label
    cells: list[GridCell]
    is_total: bool
    total_label: Label = _TOTAL_ONLY

    @cached_property
    def key_cells(self) -> list[GridCell]:
        """The cells of text besides the label, which also identify a row of a sheet."""
        return [cell for cell in self.cells if cell.is_key and not cell.is_label]


@dataclass(eq=False)
class GridCell:
    grid: Grid
    row: GridRow
    column: GridColumn
    cell: TableCell
    is_label: bool

    @property
    def source_cell(self) -> SourceCell:
        return SourceCell(self.grid.source, self.cell)

    @cached_property
    def quantity(self) -> Quantity | None:
        """The cell's value, with the scale and unit that the table states for it."""
        text, scale = self.cell.text, self.cell.scale
        if self.is_label or len(text) > _MAX_KEY_CHARACTERS:
            return None
        quantity = parse_quantity(text, decimal_mark=self.grid.decimal_mark)
        if quantity is None:
            return None
        if quantity.unit is None and (unit := _parse_unit_statement(self.cell.unit)):
            quantity = replace(quantity, unit=unit)
        if scale == 1 or quantity.scale > 1:
            return quantity
        value, resolution = quantity.value * scale, quantity.resolution * scale
        return replace(quantity, value=value, resolution=resolution, scale=scale)

    @cached_property
    def is_key(self) -> bool:
        text = self.cell.text
        return (
            0 < len(text) <= _MAX_KEY_CHARACTERS
            and self.quantity is None
            and bool(self.label.terms or self.label.periods)
        )

    @property
    def is_percentage(self) -> bool:
        return self.quantity is not None and self.quantity.unit == PERCENT

    @property
    def label(self) -> Label:
        if self.is_label and self.cell.text == self.row.name:
            return self.row.label
        return parse_label(self.cell.text, self.grid.day_first)

    @cached_property
    def periods(self) -> tuple[Period, ...]:
        """The periods that the cell's own headers state."""
        row = self.row
        periods = self.column.label.periods + row.label.periods
        return merge_periods(
            periods if any(p.year for p in periods) else periods + row.section.periods
        )


class Grid:
    """The rows of a table. `subject` holds its title, file name and label column's header."""

    def __init__(self, parts: Sequence[SourceTable]) -> None:
        first, table = parts[0], parts[0].table
        self.source = first.source
        self.decimal_mark = (
            detect_decimal_mark(first.text) or detect_decimal_mark(first.introduction) or "."
        )
        self.day_first = detect_day_first(first.text)
        self.columns = [
            GridColumn(index, column.name, self._parse_header(column))
            for index, column in enumerate(table.columns)
        ]
        self.label_column_count = table.label_column_count or int(len(self.columns) > 1)
        label_headers = (column.name for column in self.columns[: self.label_column_count])
        self.corner = parse_phrase(" ".join(label_headers))
        self.title = (
            parse_phrase(_UNIT_EXCEPTION.sub("", f"{table.title or ''} ({table.unit or ''})"))
            | self.corner
        )
        self.is_statement = bool(_STATEMENT_TITLE.match(table.title or ""))
        self.introduction = parse_phrase(first.introduction)
        self.document = parse_phrase(f"{first.source.replace('_', ' ')} {first.context}")
        self.rows = list(self._iter_rows(parts))
        self.has_identifiers = "year" not in self.corner.terms and any(
            row.name.isdecimal() and not row.label.periods for row in self.rows
        )
        for row in self.rows:
            if self.has_identifiers and row.name.isdecimal():  # Order 2021 is not a year.
                row.label = parse_label(f"#{row.name}")
        self._assign_totals()

    @cached_property
    def currency(self) -> str | None:
        """The only currency in the table. Statements print it in their first and last rows."""
        cells = (cell for row in self.rows[:3] + self.rows[-3:] for cell in row.cells)
        quantities = filter(None, (cell.quantity for cell in cells))
        units = {quantity.unit for quantity in quantities if quantity.kind is QuantityKind.MONEY}
        return units.pop() if len(units) == 1 else None

    @cached_property
    def has_periods(self) -> bool:
        labels = [column.label for column in self.columns[self.label_column_count :]]
        labels += [label for row in self.rows for label in (row.label, row.section)]
        return any(period.year for label in labels for period in label.periods)

    @cached_property
    def item_labels(self) -> frozenset[frozenset[str]]:
        """The required terms of each row and column, except the totals."""
        labels = [row.label for row in self.rows if not row.is_total]
        labels += [column.label for column in self.columns[self.label_column_count :]]
        return frozenset(label.required_terms for label in labels)

    @cached_property
    def row_terms(self) -> frozenset[str]:
        return frozenset().union(*(row.label.required_terms for row in self.rows))

    def find_item_terms(self, terms: frozenset[str]) -> frozenset[str]:
        """Return those of `terms` that together name a row or column."""
        return frozenset().union(*(label for label in self.item_labels if label <= terms))

    def _parse_header(self, column: TableColumn) -> Label:
        label = parse_label(" ".join(column.headers), self.day_first)
        unit_terms = parse_phrase(column.unit or "").terms - {PERCENT_TERM}
        return replace(label, required_terms=label.required_terms - unit_terms)

    def _iter_rows(self, parts: Sequence[SourceTable]) -> Iterator[GridRow]:
        columns, has_data = self.columns, False
        rows = (cells for part in parts for cells in part.iter_rows())
        for is_header, block in groupby(rows, key=lambda cells: cells[0].is_header):
            if not is_header:
                for cells in block:
                    if any(cell.text for cell in cells[self.label_column_count :]):
                        has_data = True
                        yield self._build_row(cells, columns)
            elif has_data:
                columns = self._relabel_columns(list(block))

    def _relabel_columns(self, header_rows: list[list[TableCell]]) -> list[GridColumn]:
        """Apply a header in the middle of a table, which may state other periods than the first."""
        names = [
            " ".join(filter(None, (cell.text for cell in cells)))
            for cells in zip(*header_rows, strict=True)
        ]
        labels = [parse_label(name, self.day_first) for name in names]
        years = {period.year for label in labels for period in label.periods}
        if all(
            {p.year for p in label.periods} <= {p.year for p in column.label.periods}
            for label, column in zip(labels, self.columns, strict=True)
        ):
            return self.columns
        # A merged header is stored in only one of its columns.
        shared = (
            next(label.periods for label in reversed(labels) if label.periods)
            if len(years) == 1
            else ()
        )
        columns = []
        for column, name, label in zip(self.columns, names, labels, strict=True):
            periods = label.periods or shared
            name = name if label.periods else " ".join([*(p.format_iso() for p in periods), name])
            columns.append(GridColumn(column.index, name, replace(label, periods=periods)))
        return columns

    def _build_row(self, cells: list[TableCell], columns: list[GridColumn]) -> GridRow:
        label_count = self.label_column_count
        if columns is not self.columns:
            cells = [replace(cell, column=columns[cell.column_index].name) for cell in cells]
        name = cells[0].row or " ".join(cell.text for cell in cells[:label_count]).strip()
        label = parse_label(name, self.day_first) if name else _TOTAL_ONLY
        section = parse_label(cells[0].section or "", self.day_first)
        row = GridRow(name, label, section, [], not name or bool(_TOTAL_LABEL.match(name)))
        row.cells = [
            GridCell(self, row, column, cell, column.index < label_count)
            for column, cell in zip(columns, cells, strict=True)
        ]
        return row

    def _assign_totals(self) -> None:
        total: GridRow | None = None
        for row in reversed(self.rows):
            if row.is_total:
                total = row
            elif total and (total.section == row.section or not total.section.terms):
                row.total_label = total.label


def mark_identifiers(text: str, grids: Sequence[Grid]) -> str:
    """Write "order 2021" as "order#2021" if a table numbers its orders, so that it is no year."""
    nouns = frozenset().union(*(grid.corner.terms for grid in grids if grid.has_identifiers))
    return re.sub(
        r"\b(\w+) (?=\d{4}\b)",
        lambda m: f"{m[1]}#" if parse_phrase(m[1]).terms & nouns else m[0],
        text,
    )


def build_grids(tables: Sequence[SourceTable], context: str = "") -> list[Grid]:
    """Parse each distinct table. One of more than MAX_TABLE_CELLS cells is left out whole."""
    chains: list[list[SourceTable]] = []
    for part in dict.fromkeys(replace(table, context=table.context or context) for table in tables):
        previous = chains[-1][-1] if chains and part.table.is_continuation else None
        if previous and (previous.source, len(previous.table.columns)) == (
            part.source,
            len(part.table.columns),
        ):
            chains[-1].append(part)
        else:
            chains.append([part])
    grids = []
    for chain in chains:
        cell_count = sum(part.table.row_count * len(part.table.columns) for part in chain)
        if cell_count > MAX_TABLE_CELLS:
            logger.warning(
                "A table of %d cells is not queried; the limit is %d.", cell_count, MAX_TABLE_CELLS
            )
        else:
            build = _build_small_grid if cell_count <= _MAX_SMALL_TABLE_CELLS else _build_large_grid
            grids.append(build(tuple(chain)))
    return grids


# A few filings have hundreds of small tables, and one sheet can have as many cells as all of them.
_build_small_grid = lru_cache(maxsize=512)(Grid)
_build_large_grid = lru_cache(maxsize=4)(Grid)


@lru_cache(maxsize=256)
def _parse_unit_statement(statement: str | None) -> str | None:
    """Return the unit of a statement such as "in kg" or "EUR millions"."""
    if not statement:
        return None
    statement = statement.removeprefix("in ")
    symbols = sorted((symbol for symbol in CURRENCY_SYMBOLS if symbol in statement), key=len)
    return CURRENCY_SYMBOLS[symbols[-1]] if symbols else find_quantities(f"1 {statement}")[0].unit
