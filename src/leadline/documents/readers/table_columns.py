"""Collapse the physical columns of a grid into those that a reader sees.

Filings align their figures by giving "$", ")" and "%" cells of their own, under one merged header.
"""

import re
from collections import defaultdict

from leadline.documents.readers.table_cells import is_value
from leadline.documents.readers.table_grid import GridMarkup, TableRow

_PREFIX = re.compile(r"(?:US|[ACS])?[$€£¥]\(?|\(")
_SUFFIX = re.compile(r"\)? ?%|%?\)")


def collapse_columns(rows: list[TableRow], markup: GridMarkup) -> list[TableRow]:
    """Join detached signs to their figures, then the columns that share cells. Updates `markup`."""
    has_signs = _join_signs(rows, markup)
    if not (has_signs or markup.column_ends):
        return rows
    logical = _map_columns(rows, markup, drops_empty=has_signs)
    markup.column_ends = {
        index: spans
        for index, ends in markup.column_ends.items()
        if (
            spans := {
                logical[a]: logical[b - 1] + 1
                for a, b in ends.items()
                if logical[b - 1] > logical[a]
            }
        )
    }
    return [{logical[column]: text for column, text in row.items()} for row in rows]


def _join_signs(rows: list[TableRow], markup: GridMarkup) -> bool:
    """Join each sign in a column of only signs to the adjacent figure. Return whether any was."""
    content_columns = {
        column
        for index, row in enumerate(rows)
        for column, text in row.items()
        if column not in markup.column_ends.get(index, ()) and not _is_sign(text)
    }
    has_signs = False
    for index, row in enumerate(rows):
        if content_columns.issuperset(row):
            continue
        ends = markup.column_ends.get(index, {})
        left = None
        for column, text in list(row.items()):
            if left is not None and ends.get(left, left + 1) == column:
                has_prefix = left not in content_columns and _PREFIX.fullmatch(row[left])
                has_suffix = column not in content_columns and _SUFFIX.fullmatch(text)
                if (has_prefix and is_value(text)) or (has_suffix and is_value(row[left])):
                    row[left] += row.pop(column)
                    ends[left] = ends.pop(column, column + 1)
                    markup.column_ends[index], has_signs = ends, True
                    continue
            left = column
    return has_signs


def _is_sign(text: str) -> bool:
    return bool(_PREFIX.fullmatch(text) or _SUFFIX.fullmatch(text))


def _map_columns(rows: list[TableRow], markup: GridMarkup, *, drops_empty: bool) -> list[int]:
    """Return the logical column of each physical one.

    A column joins the previous one if a cell spans both and no row has a cell in each.
    """
    starting_rows = defaultdict(set)
    for index, row in enumerate(rows):
        for column in row:
            starting_rows[column].add(index)
    spans = {span for ends in markup.column_ends.values() for span in ends.items()}
    covered = {column for start, end in spans for column in range(start + 1, end)}
    logical, group_rows = [0], set(starting_rows[0])
    for column in range(1, max([*starting_rows, *covered]) + 1):
        own_rows = starting_rows[column]
        is_attached = column in covered or (drops_empty and not own_rows)
        if is_attached and group_rows and group_rows.isdisjoint(own_rows):
            logical.append(logical[-1])
            group_rows |= own_rows
        else:
            logical.append(logical[-1] + 1)
            group_rows = set(own_rows)
    return logical
