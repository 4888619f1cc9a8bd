"""Infer the header rows, column names, label columns, title and unit of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from leadline.core.table import Table, TableColumn
from leadline.core.table_units import find_unit, parse_scale
from leadline.documents.readers.table_cells import (
    is_amount,
    is_name_row,
    is_unit_note,
    is_value,
    mentions_period,
)
from leadline.documents.readers.table_grid import MAX_NAME_CHARACTERS, GridMarkup, TableRow

_MAX_HEADER_ROWS = 8
_MAX_TITLE_CHARACTERS = 200
_MIN_WRAPPED_CHARACTERS = 80
_SENTENCE_BREAK = re.compile(r"(?<=[a-z\d)]{2}\.) (?=[A-Z])")
_INTRODUCTION = re.compile(r"\btables?\b|:$", re.I)


@dataclass(frozen=True, slots=True)
class TableHeader:
    """The inferred structure. `row_count` includes the title rows at the top of the table."""

    row_count: int = 0
    columns: tuple[TableColumn, ...] = ()
    label_column_count: int = 0
    title: str | None = None
    unit: str | None = None


def infer_header(
    rows: Sequence[TableRow], markup: GridMarkup, previous: Table | None = None
) -> TableHeader:
    """Infer the structure of a table from its first `rows`, none of which is blank.

    `previous` is the table that the rows continue.
    """
    if not rows:
        return TableHeader()
    if previous is not None:
        own = infer_header(rows, markup)
        names = {name for column in previous.columns for name in column.headers}
        has_header = any(names.intersection(column.headers) for column in own.columns)
        if not has_header:
            own = TableHeader(0, previous.columns, previous.label_column_count)
        return replace(own, title=previous.title, unit=own.unit or previous.unit)
    first_column = min(min(row) for row in rows)
    count = _count_header_rows(rows, markup, first_column)
    body = rows[count:]
    label_count = _count_label_columns(body, first_column)
    data_columns = sorted({i for row in body for i in row if i >= label_count})
    headers: dict[int, list[str]] = {}
    titles, notes = [], []
    name_rows = [row for row in rows[:count] if len(row) > 1]
    name_rows = [row for row in name_rows if not all(map(is_unit_note, row.values()))] or name_rows
    spanning_cells = (i for index in range(count) for i in markup.column_ends.get(index, ()))
    has_spans = any(column > first_column for column in spanning_cells)
    for index, row in enumerate(rows[:count]):
        if len(row) == 1 and (first_column in row or is_unit_note(*row.values())):
            (text,) = row.values()
            notes.append(text)
            if not headers and not is_unit_note(text):
                titles.append(text)
            continue
        notes += [text for column, text in row.items() if column < label_count]
        is_last = not any(len(later) > 1 for later in rows[index + 1 : count])
        if is_last or has_spans:
            names_by_column = _expand_spans(row, markup.column_ends.get(index, {}))
        else:
            names_by_column = _infer_spans(row, name_rows[-1], data_columns)
        for column, text in names_by_column.items():
            is_corner_unit = column < label_count and is_unit_note(text)
            if text not in headers.setdefault(column, []) and not is_corner_unit:
                headers[column].append(text)
    # Unnamed columns that each follow a period, as percentages follow amounts, share its header.
    pairs = [(a, b) for a, b in pairwise(data_columns) if a in headers and b not in headers]
    if sum(any(map(mentions_period, headers[a])) for a, _ in pairs) > 1:
        headers |= {b: headers[a] for a, b in pairs}
    width = max(max(row) for row in rows) + 1
    columns = tuple(_build_column(headers.get(index, [])) for index in range(width))
    units = {columns[index].unit for index in data_columns}
    unit = _select_unit(notes) or (units.pop() if len(units) == 1 else None)
    return TableHeader(count, columns, label_count, " ".join(titles) or None, unit)


def _build_column(headers: list[str]) -> TableColumn:
    return TableColumn(tuple(headers), next(filter(None, map(find_unit, headers[::-1])), None))


def _select_unit(texts: Sequence[str]) -> str | None:
    units = list(filter(None, map(find_unit, texts)))
    return next((unit for unit in units if parse_scale(unit) > 1), units[0] if units else None)


def _count_header_rows(rows: Sequence[TableRow], markup: GridMarkup, first_column: int) -> int:
    count = 0
    names: list[TableRow] = []
    for index, row in enumerate(rows[: min(_MAX_HEADER_ROWS, len(rows) - 1)]):
        cells = {column: text for column, text in row.items() if column != first_column}
        if not cells and any(len(later) > 1 for later in rows[index:]):
            # A title above the names, a unit below them, or the label of a group of rows.
            if is_unit_note(row[first_column]) and count == index:
                count = index + 1
            continue
        if index not in markup.header_rows:
            if not is_name_row(cells or row) or not cells:
                break
            if not (
                _is_subheader(row, names, rows[index + 1 :], first_column)
                if names
                else _is_first_header(rows[index:], first_column)
            ):
                break
        names.append(row)
        count = index + 1
    return count


def _is_first_header(rows: Sequence[TableRow], first_column: int) -> bool:
    row = rows[0]
    if first_column not in row:
        return True
    if is_amount(row[first_column]) or max(map(len, row.values())) > 2 * MAX_NAME_CHARACTERS:
        return False
    if max(map(len, rows)) > 2:
        return True
    # Label-value pairs ("Client | Acme", "Fee | 300") have values of mixed types and no header.
    kinds = [is_amount(later[max(later)]) for later in rows if len(later) == 2 and later != row]
    is_form = 0 < sum(kinds) < 0.75 * len(kinds) or row[first_column].endswith(":")
    return not is_form and max(map(len, row.values())) <= MAX_NAME_CHARACTERS


def _is_subheader(
    row: TableRow, names: list[TableRow], later_rows: Sequence[TableRow], first_column: int
) -> bool:
    """Return whether `row`, which has no amount, is another level of the header rows `names`."""
    corner = row.get(first_column)
    cells = {column: text for column, text in row.items() if column != first_column}
    if corner is None or corner == names[-1].get(first_column) or is_unit_note(corner):
        return True
    named_columns = {column for name_row in names for column in name_row}
    is_incomplete = not named_columns >= cells.keys() or len({*names[-1].values()}) < len(names[-1])
    # Text above a column of amounts is its name.
    below = [[later[column] for later in later_rows if column in later] for column in cells]
    are_amounts = [2 * sum(map(is_amount, texts)) > len(texts) for texts in below]
    if 2 * sum(are_amounts) > len(are_amounts):
        return True
    return is_incomplete and (any(are_amounts) or first_column not in named_columns)


def _expand_spans(row: TableRow, ends: dict[int, int]) -> TableRow:
    return {
        i: text for start, text in row.items() for i in range(start, ends.get(start, start + 1))
    }


def _infer_spans(row: TableRow, lowest_row: TableRow, data_columns: list[int]) -> TableRow:
    """Return the name over each column, for an upper header `row` that declares no spans."""
    starts = [column for column in data_columns if column in row]
    if not starts:
        return row
    has_period = {i: mentions_period(lowest_row.get(i, "")) for i in data_columns}
    is_uniform = len(set(has_period.values())) == 1
    size, remainder = divmod(len(data_columns), len(starts))
    groups = {start: data_columns[i * size : (i + 1) * size] for i, start in enumerate(starts)}
    if len(starts) == 1 and not mentions_period(row[starts[0]]):
        # Above the last column, it is rather the first line of that column's name.
        is_even = is_uniform and (starts[0] != data_columns[-1] or has_period[starts[0]])
    else:
        is_even = not remainder and all(start in group for start, group in groups.items())
    if is_even:
        return row | {i: row[start] for start, group in groups.items() for i in group}
    # Adjacent names show that each covers one column.
    has_adjacent_names = any(a in row and b in row for a, b in pairwise(data_columns))
    names = dict(row)
    for direction in (1, -1) if not (is_uniform and len(starts) == 1) else ():
        for source, target in pairwise(data_columns[::direction]):
            is_same_kind = has_period[source] == has_period[target] and not has_adjacent_names
            if source in names and target not in names and is_same_kind:
                names[target] = names[source]
    return names


def _count_label_columns(body: Sequence[TableRow], first_column: int) -> int:
    """Count the first column, and the next ones while the labels so far repeat."""
    rows = [row for row in body if len(row) > 1]
    count = first_column + 1
    while count < first_column + 3:
        labels = [tuple(row.get(i) for i in range(first_column, count)) for row in rows]
        texts = [row[count] for row in rows if count in row]
        is_text = bool(texts) and not any(map(is_value, texts))
        has_more = any(max(row) > count for row in rows)
        if not (is_text and has_more and len(set(labels)) < len(labels)):
            break
        count += 1
    return count if rows else 0


def infer_title_and_unit(
    header: TableHeader, caption: str | None, preceding_lines: Sequence[str], running_header: str
) -> tuple[str | None, str | None]:
    """Select the title and unit from the table, its caption, the text above, or the page header."""
    title = caption or header.title
    context = []
    lines = _join_wrapped_lines(preceding_lines)
    while lines:
        context.append(line := lines.pop())
        if not is_unit_note(line) and not (line.startswith("(") and line.endswith(")")):
            context[-1] = sentence = _SENTENCE_BREAK.split(line)[-1]
            is_title = len(sentence) <= _MAX_TITLE_CHARACTERS and not sentence.endswith(".")
            if is_title or _INTRODUCTION.search(sentence):
                title = title or sentence.rstrip(":")
            # A subheading may stand between a table and the sentence that introduces it.
            if is_title and lines and lines[-1].endswith(":"):
                context.append(_SENTENCE_BREAK.split(lines[-1])[-1])
            break
    if parse_scale(header.unit) > 1:
        return title, header.unit
    unit = _select_unit([caption or "", *context, running_header])
    return title, unit if parse_scale(unit) > 1 else header.unit or unit


def _join_wrapped_lines(lines: Sequence[str]) -> list[str]:
    """Join each line that wraps in the middle of a sentence to the next one."""
    joined: list[str] = []
    for line in lines:
        previous = joined[-1] if joined else "."
        is_long = len(previous) > _MIN_WRAPPED_CHARACTERS and not is_unit_note(line)
        if previous[-1] not in ".:;)" and (is_long or line[0].islower() or previous[-1] == ","):
            joined[-1] += f" {line}"
        else:
            joined.append(line)
    return joined
