"""Find the runs of text rows that may be tables without a complete grid of rules."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median_low

from leadline.documents.readers.pdf.tables.segments import Segment, TextRow

# Distances are in ems: multiples of the font size.
_MAX_ROW_GAP_EMS = 4.2
_MAX_HEADER_GAP_EMS = 2.3
_ALIGNMENT_EMS = 0.8
_HEADING_SIZE_RATIO = 1.25
_MAX_INNER_ROWS = 8
_COMPARED_ROW_COUNT = 12
_QUANTITY = re.compile(r"(?<![\d,.])(?!(?:19|20)\d\d\b)\d")


def iter_blocks(rows: Sequence[TextRow]) -> Iterator[tuple[int, int]]:
    """Yield the start and end index of each run that starts and ends with a row of columns."""
    indexes = [index for index, row in enumerate(rows) if row.has_columns]
    block: list[int] = []
    for position, index in enumerate(indexes):
        following = [rows[i] for i in indexes[position : position + 4]]
        if block and _is_block_end(
            [rows[i] for i in block[-_COMPARED_ROW_COUNT:]], rows[block[-1] : index + 1], following
        ):
            yield block[0], block[-1] + 1
            block = []
        block.append(index)
    if block:
        yield block[0], block[-1] + 1


def _is_block_end(block: list[TextRow], gap: Sequence[TextRow], following: list[TextRow]) -> bool:
    """Return whether a table ends in `gap`, the rows from the last of `block` to the next one."""
    last, *inner_rows, row = gap
    size = max(last.size, row.size)
    max_drop = max(b.baseline - a.baseline for a, b in pairwise(gap))
    if max_drop > _MAX_ROW_GAP_EMS * size or len(inner_rows) > _MAX_INNER_ROWS:
        return True
    if (
        size > _HEADING_SIZE_RATIO * row.size
        and len(block) == 1
        and len(last.segments) < len(row.segments)
    ):
        return True
    data_rows = [x for x in block if x.has_values]
    label_limit = max(
        min(x.segments[1].right for x in rows) for rows in (data_rows or block, following[:1])
    )
    label_left = min(x.segments[0].left for x in (*block, *following))
    margin = min(label_left + 4 * size, min(x.segments[1].left for x in block) - size)
    for inner in inner_rows:
        is_prose = inner.segments[0].left < margin and inner.segments[-1].right > label_limit
        if is_prose or inner.size > _HEADING_SIZE_RATIO * size:
            return True
    drops = [b.baseline - a.baseline for a, b in pairwise(block)]
    is_apart = row.baseline - last.baseline > 1.35 * median_low(drops or [1.7 * size])
    if data_rows and not row.has_values and _is_new_header(following, data_rows, is_apart=is_apart):
        return True
    names = [x for other in block for x in other.segments[1:]]
    below = [x for other in following for x in other.segments]
    if (
        not data_rows
        and len(block) < 3
        and not any(_is_overlapping(a, b, 2 * size) for a in names for b in below)
    ):
        return True
    if not is_apart or (
        not data_rows
        and (len(block) < 3 or row.baseline - last.baseline < _MAX_HEADER_GAP_EMS * size)
        and max_drop < _MAX_HEADER_GAP_EMS * size
    ):
        return False
    is_compatible = _is_aligned if data_rows or len(block) > 2 else _is_overlapping
    earlier = [segment for x in block for segment in x.segments]
    matches = [any(is_compatible(a, b, size) for a in earlier) for b in row.segments[1:]]
    return 2 * sum(matches) < len(matches)


def _is_new_header(rows: list[TextRow], data_rows: list[TextRow], *, is_apart: bool) -> bool:
    """Return whether `rows` start with column names, below the figures of `data_rows`."""
    row = rows[0]
    figures = [x for data_row in (*data_rows, *rows) for x in data_row.segments[1:] if x.is_value]
    names = [x for x in row.segments if any(_is_overlapping(x, y, row.size) for y in figures)]
    has_label = row.segments[0].left < min(x.segments[0].right for x in data_rows)
    is_followed = len(rows) > 1 and rows[1].baseline - row.baseline < 3.5 * row.size
    if not has_label:
        return len(names) > 1 and (is_apart or not any(_QUANTITY.match(x.text) for x in names))
    return (
        is_apart
        and is_followed
        and bool(names)
        and not any(_QUANTITY.match(x.text.lstrip("$€£(")) for x in names)
    )


def _is_aligned(one: Segment, other: Segment, size: float) -> bool:
    return one.compute_misalignment(other) < _ALIGNMENT_EMS * size


def _is_overlapping(one: Segment, other: Segment, size: float) -> bool:
    return one.left - size < other.right and other.left < one.right + size


def extend_block(rows: Sequence[TextRow], start: int, end: int, floor: int) -> tuple[int, int]:
    """Extend a block over adjacent rows that may be headers or wrapped lines, not above `floor`."""
    block = [row for row in rows[start:end] if row.has_columns]
    data_rows = [row for row in block if row.has_values] or block
    widest = max(data_rows, key=lambda row: len(row.segments))
    label_right, size = widest.segments[0].right, widest.size
    label_limit = min(row.segments[1].right for row in data_rows)
    left = min(row.segments[0].left for row in block)
    right = max(row.segments[-1].right for row in block)
    figures_left = min(row.segments[1].left for row in data_rows)

    def is_inside(row: TextRow, neighbor: TextRow, max_gap_ems: float) -> bool:
        first, last = row.segments[0], row.segments[-1]
        # A line that is centered on the whole table is its title.
        is_title = abs(first.center - (left + right) / 2) < size and first.left < figures_left
        return (
            abs(row.baseline - neighbor.baseline) < max_gap_ems * size
            and row.size < _HEADING_SIZE_RATIO * size
            and not (is_title and first.left > left + 4 * size)
            and (last.right < label_limit or label_right < first.left < right)
            and (len(row.segments) == 1 or row.has_columns)
        )

    first_index = max(floor, start - _MAX_INNER_ROWS)
    while start > first_index and is_inside(rows[start - 1], rows[start], _MAX_HEADER_GAP_EMS):
        start -= 1
    last_index = min(len(rows), end + _MAX_INNER_ROWS)
    while end < last_index and not rows[end].has_columns and is_inside(rows[end], rows[end - 1], 2):
        end += 1
    return start, end
