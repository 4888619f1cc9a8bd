"""Order the blocks of a PDF page from top to bottom, where the file draws them otherwise.

Only blocks that share a horizontal range are compared, so columns keep their order of drawing.
"""

import re
from dataclasses import dataclass
from itertools import pairwise, takewhile

from leadline.documents.readers.pdf.types import PdfLine, PdfTable

# A page with more blocks is a drawing or a form, and sorting is cubic at worst.
_MAX_BLOCKS = 80
_MAX_HEADING_CHARACTERS = 60
# Distances are in ems: multiples of the font size.
_MAX_LINE_SPACING_EMS = 2.2
_WORD = re.compile(r"[^\W\d_]{2}")


@dataclass(slots=True, eq=False)
class _Block:
    """A table, or lines that are drawn one below the other. `top` and `bottom` are baselines."""

    lines: list[PdfLine]
    left: float
    right: float
    top: float
    bottom: float

    def is_below(self, other: _Block) -> bool:
        return other.bottom < self.top - 0.7 * self.lines[0].size

    def must_precede(self, other: _Block) -> bool:
        return self.left < other.right and other.left < self.right and other.is_below(self)


def sort_blocks(lines: list[PdfLine]) -> list[PdfLine]:
    """Return the `lines` of one page, with each block after those that are directly above it."""
    if all(a.from_top <= b.from_top for a, b in pairwise(lines)):
        return lines
    groups = _group_lines(lines)
    if len(groups) > _MAX_BLOCKS:
        return lines
    _attach_headings(groups)
    pending = [_build_block(group) for group in groups if group]
    ordered: list[PdfLine] = []
    while pending:
        first, *rest = pending
        if not (preceding := [block for block in rest if block.must_precede(first)]):
            ordered += first.lines
            pending = rest
        elif higher := list(takewhile(first.is_below, rest)):
            # Deferring a footer keeps the columns above it together.
            pending = [*higher, first, *rest[len(higher) :]]
        else:
            pending = [*preceding, first, *(block for block in rest if block not in preceding)]
    return ordered


def _group_lines(lines: list[PdfLine]) -> list[list[PdfLine]]:
    """Split `lines` into blocks. A rotated line or a lone figure stays after its predecessor."""
    directions = [line.direction for line in lines]
    direction = max(sorted(set(directions)), key=directions.count)
    groups: list[list[PdfLine]] = []
    tables: dict[PdfTable, list[PdfLine]] = {}
    before = None
    leading_lines: list[PdfLine] = []
    for line in lines:
        is_same_block = before and not (line.table or before.table) and _is_same_block(before, line)
        is_mark = not (is_same_block or line.table or _WORD.search(line.text))
        if line.direction != direction or is_mark:
            (groups[-1] if groups else leading_lines).append(line)
            continue
        if line.table in tables:
            tables[line.table].append(line)
        elif is_same_block:
            groups[-1].append(line)
        else:
            groups.append([line])
            if line.table:
                tables[line.table] = groups[-1]
        before = line
    return [*groups[:-1], groups[-1] + leading_lines] if groups else [leading_lines]


def _is_same_block(before: PdfLine, line: PdfLine) -> bool:
    size = max(before.size, line.size)
    drop_ems = (line.from_top - before.from_top) / size
    # The parts of an equation are above and below its line.
    is_near = line.left < before.right + 2 * size and before.left < line.right + 2 * size
    return abs(drop_ems) < 0.9 or (is_near and 0 < drop_ems < _MAX_LINE_SPACING_EMS)


def _attach_headings(groups: list[list[PdfLine]]) -> None:
    """Move a heading that is drawn as the end of a column to the later block directly below it."""
    for index, (group, following) in enumerate(pairwise(groups)):
        lines = [*groups[index - 1][-1:], *group[-2:]] if index else group
        if len(lines) < 2 or group[0].table:
            continue
        before, last = lines[-2:]
        if following[0].from_top > last.from_top:
            continue
        if len(last.text) > _MAX_HEADING_CHARACTERS or not last.text[0].isupper():
            continue
        max_drop = min(0.85 * (last.from_top - before.from_top), 2 * last.size)
        for other in groups[index + 2 :]:
            if (
                other[0].direction == last.direction
                and 0 < other[0].from_top - last.from_top < max_drop
                and abs(other[0].left - last.left) < 2 * last.size
            ):
                other.insert(0, group.pop())
                break


def _build_block(lines: list[PdfLine]) -> _Block:
    own = [
        x
        for x in lines[1:]
        if x.direction == lines[0].direction and (x.table or _WORD.search(x.text))
    ]
    own.append(lines[0])
    baselines = [line.from_top for line in own]
    left, right = min(line.left for line in own), max(line.right for line in own)
    return _Block(lines, left, right, min(baselines), max(baselines))
