"""Split a sequence of rows into the tables that it stacks, and the lines of text between them."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from leadline.documents.readers.table_cells import is_amount, is_name_row, is_period, is_unit_note
from leadline.documents.readers.table_grid import TableRow

# A row that is not blank, with its index in the sheet or grid.
IndexedRow = tuple[int, TableRow]

_MAX_TITLE_ROWS = 3
_MAX_PREAMBLE_ROWS = 8
_MAX_SHORT_TABLE_ROWS = 5


def assign_segments(
    rows: Iterable[IndexedRow], *, is_sheet: bool
) -> Iterator[tuple[int | None, IndexedRow]]:
    """Yield each of `rows` with the number of its table, or with None if it is a line of text.

    A sheet has no declared tables, so blank rows separate them. A declared table is split only
    where new column headers follow amounts.
    """
    number = row_count = 0
    first: TableRow = {}
    second: TableRow = {}
    last: TableRow = {}
    last_index = -1
    single_cell_rows: list[IndexedRow] = []
    for item, (_, following) in pairwise(chain(rows, [(0, {})])):
        index, row = item
        if len(row) == 1:
            single_cell_rows.append(item)
            continue
        follows_gap = index > last_index + 1
        if not row_count:
            is_start = is_sheet
        elif is_sheet and follows_gap:
            is_start = _is_start_after_gap(row, following, first, last, row_count)
        elif is_sheet and row_count < _MAX_PREAMBLE_ROWS and len(first) == len(last) == 2:
            is_start = _is_header_after_preamble(row, first) or _is_new_header(row, first, last)
        elif not is_sheet and row == first and (following == second or not is_name_row(second)):
            is_start = False  # A page break repeats the header.
        else:
            is_start = _is_new_header(row, first, last)
        if is_start:
            title_count = len(single_cell_rows)
            if is_sheet:
                title_count = _count_adjacent_rows(single_cell_rows[::-1], index, -1)
                title_count = min(title_count, _MAX_TITLE_ROWS)
            split = len(single_cell_rows) - title_count
            yield from _assign_trailing_rows(single_cell_rows[:split], number, last_index)
            del single_cell_rows[:split]
            number, row_count = number + 1, 0
        if single_cell_rows:
            yield from ((number, single) for single in single_cell_rows)
            single_cell_rows.clear()
        yield number, item
        if not row_count:
            first, second = row, following
        last, last_index, row_count = row, index, row_count + 1
    if is_sheet:
        yield from _assign_trailing_rows(single_cell_rows, number, last_index)
    else:
        yield from ((number, single) for single in single_cell_rows)


def _count_adjacent_rows(rows: list[IndexedRow], origin: int, step: int) -> int:
    """Count the leading `rows` whose indexes continue from `origin` by `step`."""
    gaps = (i for i, (index, _) in enumerate(rows) if index != origin + step * (i + 1))
    return next(gaps, len(rows))


def _assign_trailing_rows(
    rows: list[IndexedRow], number: int, last_index: int
) -> Iterator[tuple[int | None, IndexedRow]]:
    """Assign the `rows` that touch the end of table `number` to it. Table 0 does not exist."""
    count = _count_adjacent_rows(rows, last_index, 1) if number else 0
    return ((number if i < count else None, item) for i, item in enumerate(rows))


def _replaces_amounts(row: TableRow, amounts: TableRow) -> bool:
    """Return whether `row` has only names, most of them in columns where `amounts` has one."""
    cells = [amounts[column] for column in row if column in amounts and column != min(amounts)]
    return any(map(is_amount, cells)) and is_name_row(row)


def _is_new_header(row: TableRow, first: TableRow, last: TableRow) -> bool:
    """Return whether `row` is a header, given the `first` and `last` row of the table so far."""
    corner_column = next(iter(last))
    corner = row.get(corner_column)
    # This test runs for each row of a large sheet, so the costly conditions come last.
    if corner is not None and not (corner[0] == "(" and is_unit_note(corner)):
        has_same_corner = corner == first.get(corner_column)
        end = next(reversed(first))
        has_same_names = (
            row.get(end) == first[end] and len(row) > 2 and len(row.items() - first.items()) == 1
        )
        if not ((has_same_corner or has_same_names) and is_name_row(first)):
            return False
    if next(iter(row)) < corner_column or not _replaces_amounts(row, last):
        return False
    cells = [last[column] for column in row if column in last and column != corner_column]
    is_filler = len(set(row.values())) == 1  # Such as "TBD" in each column.
    return 2 * sum(map(is_amount, cells)) > len(cells) and not is_filler


def _is_header_after_preamble(row: TableRow, first: TableRow) -> bool:
    """Return whether `row` is a header below label-value pairs, such as "Exported | 2024-02-01"."""
    is_aligned = list(first) == [min(row), min(row) + 1] and not is_unit_note(first[min(first)])
    has_periods = any(map(is_period, row.values()))
    return len(row) > 3 and is_aligned and not has_periods and is_name_row(row)


def _is_start_after_gap(
    row: TableRow, following: TableRow, first: TableRow, last: TableRow, row_count: int
) -> bool:
    if row.keys().isdisjoint(first) and row.keys().isdisjoint(last):
        return True
    is_below_header = row_count == 1 or min(last) > min(row)
    if not is_name_row(row):
        # Amounts where the table has text belong to another table, such as a list of rates.
        shared = [column for column in row if column in last and column != min(row)]
        is_conflict = all(is_amount(row[i]) and last[i][0].isalpha() for i in shared)
        return bool(shared) and is_conflict and not is_name_row(last) and not is_below_header
    if _replaces_amounts(row, last):
        return True
    if row_count == 1:
        return len(row) > len(first) and min(row) <= min(first) and len(first) == 2
    if is_below_header or not is_name_row(last):
        return False
    is_wider = max(row) > max(*first, *last)
    return is_wider or row_count <= _MAX_SHORT_TABLE_ROWS or _replaces_amounts(row, following)
