"""Infer the columns of a table from the horizontal extents of its segments."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from leadline.documents.readers.pdf.tables.segments import Segment, TextRow, build_segment, is_value

MAX_COLUMNS = 60
_SAMPLED_ROW_COUNT = 5
# A gap this wide, in ems, is more than a space.
_MIN_GAP_EMS = 0.45


@dataclass(slots=True)
class Column:
    left: float
    right: float

    def include(self, extent: Segment | Column) -> None:
        self.left, self.right = min(self.left, extent.left), max(self.right, extent.right)


def find_overlaps(segment: Segment, columns: Sequence[Column]) -> list[int]:
    return [i for i, x in enumerate(columns) if x.left < segment.right and segment.left < x.right]


def find_nearest(segment: Segment, columns: Sequence[Column]) -> int:
    gaps = [max(x.left - segment.right, segment.left - x.right) for x in columns]
    return gaps.index(min(gaps))


def infer_columns(body: Sequence[TextRow], header: Sequence[TextRow]) -> list[Column]:
    """Return the columns from left to right. The rows with the most segments define them."""
    columns: list[Column] = []
    for row in sorted(body, key=lambda row: -len(row.segments)):
        for segment in row.segments:
            overlaps = find_overlaps(segment, columns)
            if len(overlaps) == 1:
                columns[overlaps[0]].include(segment)
            elif not overlaps and (
                row.has_columns or not columns or segment.right < columns[0].left
            ):
                columns.append(Column(segment.left, segment.right))
                columns.sort(key=lambda column: column.left)
    if len(columns) > MAX_COLUMNS:
        return columns
    _merge_exclusive_columns(columns, body, header)
    for name in (x for row in header for x in row.segments if x.words[0].is_rotated):
        _add_rotated_column(columns, name, body)
    max_count = 0
    for row in header[::-1]:
        _add_empty_columns(columns, row, is_innermost=len(row.segments) >= max_count)
        max_count = max(max_count, len(row.segments))
    return columns


def _add_rotated_column(columns: list[Column], name: Segment, body: Sequence[TextRow]) -> None:
    """Give a rotated `name` a column of its own, if the first rows have no cell below it."""
    margin = 0.5 * name.words[0].size
    segments = (segment for row in body[:_SAMPLED_ROW_COUNT] for segment in row.segments)
    if any(x.left - margin < name.right and name.left < x.right + margin for x in segments):
        return
    for column in (columns[index] for index in find_overlaps(name, columns)):
        if column.left < name.left:
            column.right = name.left
        else:
            column.left = min(name.right, column.right)
    columns.append(Column(name.left, name.right))
    columns.sort(key=lambda column: column.left)


def _merge_exclusive_columns(
    columns: list[Column], body: Sequence[TextRow], header: Sequence[TextRow]
) -> None:
    """Merge neighbors that no row uses both, such as indented labels or centered dashes."""
    contents: list[list[tuple[TextRow, Segment]]] = [[] for _ in columns]
    for row in (*header, *body):
        for segment in row.segments:
            if row.has_columns or row not in header:
                contents[find_nearest(segment, columns)].append((row, segment))
    while gaps := [
        (columns[index + 1].left - columns[index].right, index)
        for index in range(len(columns) - 1)
        if _is_one_column(columns, contents, index, header)
    ]:
        index = min(gaps)[1]
        columns[index].include(columns.pop(index + 1))
        contents[index] += contents.pop(index + 1)


def _is_one_column(
    columns: Sequence[Column],
    contents: Sequence[list[tuple[TextRow, Segment]]],
    index: int,
    header: Sequence[TextRow],
) -> bool:
    """Return whether the columns at `index` and `index + 1` are parts of one."""
    left, right = contents[index : index + 2]
    if not left or not right or {row for row, _ in left} & {row for row, _ in right}:
        return False
    if columns[index + 1].left - columns[index].right < 1.5 * left[0][0].size:
        return True
    is_named = any(row in header for row, _ in right)
    is_label = index == 0 and not any(segment.is_value for _, segment in left + right)
    return not is_named and (is_label or (index > 0 and len(right) == 1 < len(left)))


def _add_empty_columns(columns: list[Column], row: TextRow, *, is_innermost: bool) -> None:
    """Add a column for each name in `row` that has no cell below it."""
    nearest = [find_nearest(segment, columns) for segment in row.segments]
    added = []
    for segment, index in zip(row.segments, nearest, strict=True):
        is_outside = segment.right < columns[0].left or segment.left > columns[-1].right
        if (
            not find_overlaps(segment, columns)
            and nearest.count(index) > 1
            and (is_innermost or is_outside)
        ):
            rivals = [x for x, i in zip(row.segments, nearest, strict=True) if i == index]
            column = columns[index]
            if segment is not min(
                rivals, key=lambda x: max(column.left - x.right, x.left - column.right)
            ):
                added.append(Column(segment.left, segment.right))
    columns[:] = sorted(columns + added, key=lambda column: column.left)


def assign_columns(row: TextRow, columns: Sequence[Column]) -> None:
    """Set the column range of each segment, and split those that hold two narrowly spaced cells."""
    row.segments = [part for x in row.segments for part in _split_segment(x, columns, row.size)]
    for segment in row.segments:
        overlaps = find_overlaps(segment, columns) or [find_nearest(segment, columns)]
        if segment.is_value and len(overlaps) > 1:
            overlaps = [find_nearest(segment, columns)]
        segment.start, segment.end = overlaps[0], overlaps[-1] + 1


def _split_segment(segment: Segment, columns: Sequence[Column], size: float) -> list[Segment]:
    if len(segment.words) < 2 or len(find_overlaps(segment, columns)) < 2:
        return [segment]
    groups = [[segment.words[0]]]
    for before, word in pairwise(segment.words):
        is_gap = word.left - before.right > _MIN_GAP_EMS * size and before.text != "$"
        is_split = is_gap or all(is_value(x.text) and "," in x.text[:-1] for x in (before, word))
        if is_split and any(
            a.right < word.left and before.right < b.left for a, b in pairwise(columns)
        ):
            groups.append([])
        groups[-1].append(word)
    return list(map(build_segment, groups))
