"""Parse and shift the A1 references of spreadsheet cells. Columns are 0-based."""

import re
from functools import lru_cache

from leadline.documents.readers.base import parse_int

MAX_COLUMNS = 2**14
# String literals and quoted sheet names match too, so that their contents are not shifted.
_REFERENCE = re.compile(r""""[^"]*+"|'[^']*+'|(?<![\w.])(\$?[A-Z]{1,3})(\$?\d{1,7})(?![\w(!])""")


@lru_cache(maxsize=MAX_COLUMNS)
def parse_column(letters: str) -> int:
    digits = enumerate(letters.upper()[2::-1])
    return (
        max(sum((ord(letter) - 64) * 26**exponent for exponent, letter in digits) - 1, 0)
        % MAX_COLUMNS
    )


def parse_cell_reference(name: str) -> tuple[int, int]:
    """Return the row number and column index of a reference such as "B7"."""
    letters = name.rstrip("0123456789")
    return parse_int(name[len(letters) :]), parse_column(letters)


def shift_formula(formula: str, row_offset: int, column_offset: int) -> str:
    """Move the relative references of `formula`, as filling it into another cell does."""

    def shift_reference(match: re.Match[str]) -> str:
        column, row = match.groups()
        if column is None:
            return match[0]
        if column[0] != "$":
            column = _format_column(parse_column(column) + column_offset)
        return column + (row if row[0] == "$" else str(int(row) + row_offset))

    return _REFERENCE.sub(shift_reference, formula)


def _format_column(index: int) -> str:
    return _format_column(index // 26 - 1) + chr(65 + index % 26) if index >= 0 else ""
