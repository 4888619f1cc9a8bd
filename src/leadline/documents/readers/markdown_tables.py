"""Record the structure of a Markdown pipe table, whose text stays as written."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple

from leadline.core.table import Table
from leadline.documents.readers.table_builder import SAMPLE_ROW_COUNT, TableBuilder
from leadline.documents.readers.table_grid import GridMarkup, TableRow
from leadline.documents.readers.table_headers import infer_header, infer_title_and_unit

_LINE = re.compile(r"(.*)\n?")
_CELL = re.compile(r"(?:\||^)[ \t]*+((?:[^|\\]|\\.?)*+)")
_TABLE_END = re.compile(r"\s*$| {0,3}(?:#{1,6}\s|>|```|~~~)|[^|]*$")
_CONTEXT_CHARACTERS = 1000


class _MarkdownRow(NamedTuple):
    start: int
    end: int
    cells: TableRow
    steps: list[int]


def parse_table(
    text: str, delimiter_span: tuple[int, int], min_start: int, strip_markup: Callable[[str], str]
) -> Table | None:
    """Parse the table whose `---|---` line is at `delimiter_span`, if it has a header line.

    The text between `min_start` and the table may give its title and unit.
    """
    delimiter_start, delimiter_end = delimiter_span
    start = text.rfind("\n", 0, max(delimiter_start - 1, 0)) + 1
    header_line = text[start:delimiter_start].removesuffix("\n")
    if start < min_start or _TABLE_END.match(header_line):
        return None
    first_row = _parse_row(header_line, start)
    all_rows = chain([first_row], _iter_body_rows(text, delimiter_end + 1))
    rows = (row for row in all_rows if row.cells)
    if not (sample := list(islice(rows, SAMPLE_ROW_COUNT))):
        return None
    names = [{i: strip_markup(x) or x for i, x in row.cells.items()} for row in sample]
    header = infer_header(names, GridMarkup(header_rows={0} if first_row.cells else set()))
    builder = TableBuilder(header)
    for row in chain(sample, rows):
        builder.add_row(row.cells, row.start, row.end, row.steps)
    context = text[max(min_start, start - _CONTEXT_CHARACTERS) : start].split("\n")
    lines = list(filter(None, map(strip_markup, (line.lstrip("# ") for line in context))))
    return builder.build_table(*infer_title_and_unit(header, None, lines, ""), False)


def _iter_body_rows(text: str, position: int) -> Iterator[_MarkdownRow]:
    for line in _LINE.finditer(text, position):
        if _TABLE_END.match(line[1]):
            return
        yield _parse_row(line[1], line.start())


def _parse_row(line: str, start: int) -> _MarkdownRow:
    cells, edges = {}, [0]
    matches = _CELL.finditer(line, line.index("|") if line.lstrip().startswith("|") else 0)
    for column, match in enumerate(matches):
        if cell := match[1].rstrip():
            cells[column] = cell
            edges += [match.start(1), match.start(1) + len(cell)]
    return _MarkdownRow(start, start + len(line), cells, [b - a for a, b in pairwise(edges)])
