"""Put the lines of a PDF page in reading order. Runs in a worker process.

Most files draw their text in reading order, and geometry alone would misorder their tables and
figures. Lines therefore move only where the order of drawing is demonstrably wrong.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from operator import sub
from typing import NamedTuple

from leadline.documents.readers.pdf.lines import (
    LineReader,
    close_label_gap,
    join_words,
)
from leadline.documents.readers.pdf.objects import PageObjects
from leadline.documents.readers.pdf.right_to_left import is_right_to_left
from leadline.documents.readers.pdf.types import PdfLine

_MIN_GUTTER_POINTS = 7
_MIN_SHARED_ROWS = 3
_MAX_GUTTER_COUNT = 4
_MAX_INDENT_POINTS = 40
_MAX_LABEL_CHARS = 40
_MAX_DIGIT_FRACTION = 0.2
# Distances are in ems: multiples of the font size.
_MIN_COLUMN_EMS = 9
_MAX_ROW_SPACING_EMS = 3.2


def sort_lines(lines: list[PdfLine], objects: PageObjects, reader: LineReader) -> list[PdfLine]:
    """Separate columns that are drawn row by row, and reorder those that are drawn backwards."""
    if len(lines) < _MIN_SHARED_ROWS:
        return lines
    for gutter in _find_gutters(lines, objects, reader):
        if _has_prose_rows(lines, gutter):
            lines = list(_separate_columns(lines, gutter, reader))
    return _attach_late_values(_reorder_columns(lines), reader)


class _Gutter(NamedTuple):
    """A position at which text resumes after a gap, and the sorted heights of those gaps."""

    position: float
    from_tops: list[float]

    def has_gap_in(self, line: PdfLine) -> bool:
        index = bisect_left(self.from_tops, line.from_top - 0.7 * line.size)
        return index < len(self.from_tops) and self.from_tops[index] < line.from_top + 1


def _iter_gaps(
    lines: list[PdfLine], objects: PageObjects, reader: LineReader
) -> Iterator[tuple[float, float]]:
    """Yield the end and the height of each wide gap that may follow a column of prose."""
    middle = lines[len(lines) // 2]
    dx, dy = middle.direction
    starts, ends = (objects.lefts, objects.rights) if dx else (objects.bottoms, objects.tops)
    if dx + dy < 0:
        starts, ends = [-x for x in ends], [-x for x in starts]
    margin = min(line.left for line in lines) + _MIN_COLUMN_EMS * middle.size
    for n, width in enumerate(map(sub, starts[1:], ends, strict=False), 1):
        if width > _MIN_GUTTER_POINTS and starts[n] > margin and objects.modes[n] >= 0:
            x = (objects.lefts[n] + objects.rights[n]) / 2
            y = (objects.bottoms[n] + objects.tops[n]) / 2
            yield starts[n], reader.project_point(middle.direction, x, y)[1]
    for line in lines:
        if line.has_gaps and _is_continuation(line):
            for one, other in pairwise(line.words):
                start = max(one.left, other.left)
                if start > margin and start - min(one.right, other.right) > _MIN_GUTTER_POINTS:
                    yield start, line.from_top


def _find_gutters(lines: list[PdfLine], objects: PageObjects, reader: LineReader) -> list[_Gutter]:
    from_tops: defaultdict[int, list[float]] = defaultdict(list)
    for position, from_top in _iter_gaps(lines, objects, reader):
        from_tops[round(position)].append(from_top)
    gutters: list[_Gutter] = []
    for x in sorted(from_tops, key=lambda x: -len(from_tops[x]))[: 2 * _MAX_GUTTER_COUNT]:
        count = len(from_tops[x]) + len(from_tops.get(x - 1, ())) + len(from_tops.get(x + 1, ()))
        if count >= _MIN_SHARED_ROWS and all(abs(x - y) > _MAX_INDENT_POINTS for y, _ in gutters):
            # The first line of a paragraph may be indented.
            nearby = [ys for other, ys in from_tops.items() if -2 <= other - x < _MAX_INDENT_POINTS]
            gutters.append(_Gutter(x - 3, sorted(chain.from_iterable(nearby))))
    return sorted(gutters[:_MAX_GUTTER_COUNT])


def _has_prose_rows(lines: list[PdfLine], gutter: _Gutter) -> bool:
    """Return whether `gutter` may separate prose, which is cheaper than measuring words."""
    rows = [line for line in lines if gutter.has_gap_in(line)]
    count = sum(_is_continuation(line) and not _is_numeric(line.text) for line in rows)
    return count >= 2


Row = tuple[PdfLine, PdfLine | None, PdfLine | None]


def _separate_columns(
    lines: list[PdfLine], gutter: _Gutter, reader: LineReader
) -> Iterator[PdfLine]:
    rows: list[Row] = []
    for line in lines:
        row = _split_line(line, gutter, reader)
        if rows and (row is None or not _is_next_row(rows[-1][0], line)):
            yield from _order_rows(rows)
            rows = []
        if row:
            rows.append(row)
        else:
            yield line
    yield from _order_rows(rows)


def _is_next_row(before: PdfLine, line: PdfLine) -> bool:
    drop_ems = (line.from_top - before.from_top) / line.size
    return before.direction == line.direction and -2 < drop_ems < _MAX_ROW_SPACING_EMS


def _split_line(line: PdfLine, gutter: _Gutter, reader: LineReader) -> Row | None:
    """Return `line` with its parts on each side of `gutter`, or None if it spans the gutter."""
    if line.right < gutter.position:
        return line, line, None
    if line.left > gutter.position:
        return line, None, line
    if not (line.has_gaps or gutter.has_gap_in(line)) or _is_numeric(line.text):
        return None
    words = reader.split_words(line)
    left = [word for word in words if word.left < gutter.position]
    right = [word for word in words if word.left >= gutter.position]
    if not (left and right):
        return line, line, None
    end = max(word.right for word in left)
    if end > gutter.position + 1 or min(word.left for word in right) - end < _MIN_GUTTER_POINTS - 1:
        return None
    return line, join_words(line, left), join_words(line, right)


def _is_numeric(text: str) -> bool:
    return sum(map(str.isdigit, text)) > _MAX_DIGIT_FRACTION * len(text)


def _order_rows(rows: list[Row]) -> list[PdfLine]:
    """Return the lines of `rows` column by column if both sides are prose, else unchanged."""
    left = [row[1] for row in rows if row[1]]
    right = [row[2] for row in rows if row[2]]
    sides = [side for row in rows for side in (1, 2) if row[side]]
    switch_count = sum(one != other for one, other in pairwise(sides))
    # In a table, the cells of a row start their sentences together.
    joint_start_count = sum(
        bool(one and other and _is_capitalized(one) and _is_capitalized(other))
        for _, one, other in rows[1:]
    )
    if (
        switch_count >= 2 * _MIN_SHARED_ROWS - 1
        and joint_start_count <= len(rows) / 7
        and _is_prose_column(left)
        and _is_prose_column(right)
    ):
        return right + left if _is_right_to_left_column(left) else left + right
    return [row[0] for row in rows]


def _is_capitalized(line: PdfLine) -> bool:
    return line.text[:1].isupper() or line.text[:1].isdigit()


def _is_continuation(line: PdfLine) -> bool:
    return line.text[:1].isalpha() and not line.text[0].isupper()


def _is_right_to_left_column(lines: list[PdfLine]) -> bool:
    return is_right_to_left(" ".join(line.text for line in lines))


def _get_median(values: Iterable[float]) -> float:
    ordered = sorted(values)
    return ordered[len(ordered) // 2]


def _measure_width(lines: list[PdfLine]) -> float:
    return max(line.right for line in lines) - min(line.left for line in lines)


def _is_prose_column(lines: list[PdfLine]) -> bool:
    """Return whether most of `lines` fill their column and continue a sentence."""
    if len(lines) < 2:
        return False
    typical_width = _get_median(line.right - line.left for line in lines)
    continuation_count = sum(map(_is_continuation, lines[1:]))
    return (
        typical_width > max(_MIN_COLUMN_EMS * lines[0].size, 0.65 * _measure_width(lines))
        and continuation_count >= 0.4 * (len(lines) - 1)
        and not _is_numeric("".join(line.text for line in lines))
    )


def _reorder_columns(lines: list[PdfLine]) -> list[PdfLine]:
    """Move each column of prose before the columns that it precedes but is drawn after."""
    for index in range(1, len(lines)):
        before, first = lines[index - 1], lines[index]
        if first.from_top > before.from_top - first.size / 2 or first.direction != before.direction:
            continue
        is_reversed = is_right_to_left(first.text)

        def precedes(one: PdfLine, other: PdfLine, is_reversed: bool = is_reversed) -> bool:
            return one.left > other.right if is_reversed else one.right < other.left

        if not precedes(first, before):
            continue
        end = index + 1
        while (
            end < len(lines)
            and precedes(lines[end], before)
            and _is_below(*lines[end - 1 : end + 1])
        ):
            end += 1
        column = lines[index:end]
        edge = min(column, key=lambda line: line.left if is_reversed else -line.right)
        start = index
        while start and precedes(edge, lines[start - 1]):
            start -= 1
        # A running header or a date above the columns stays first.
        while (
            start < index
            and lines[start].from_top < first.from_top
            and not _is_next_row(*lines[start : start + 2])
        ):
            start += 1
        others = lines[start:index]
        if (
            _is_prose_column(column)
            and _is_prose_column([line for line in others if line.left < others[0].right])
            and abs(_get_median(x.size for x in column) - _get_median(x.size for x in others)) < 0.6
            and min(line.from_top for line in others) < column[-1].from_top
        ):
            lines[start:end] = column + others
    return lines


def _is_below(before: PdfLine, line: PdfLine) -> bool:
    return (
        before.direction == line.direction and 0 < line.from_top - before.from_top < 6 * line.size
    )


def _attach_late_values(lines: list[PdfLine], reader: LineReader) -> list[PdfLine]:
    """Join each label like "Name:" with a value beside it that is drawn later.

    A filled form that was flattened draws all its values after the blank form.
    """
    label_indexes: dict[int, int] = {}
    result: list[PdfLine] = []
    for line in lines:
        row = round(line.from_top / 4)
        nearby = (label_indexes.get(row + step) for step in (0, 1, -1)) if label_indexes else ()
        for index in nearby:
            if index is not None and _is_value_of(result[index], line):
                words = [*reader.split_words(result[index]), *reader.split_words(line)]
                words = sorted((x for x in words if x.text.strip("_")), key=lambda x: x.left)
                if sum(abs(other.from_top - line.from_top) < 4 for other in lines) == 2:
                    words = close_label_gap(words, line.size)
                result[index] = join_words(result[index], words) if words else result[index]
                break
        else:
            if line.text[-1] in ":_" and len(line.text.replace("_", "")) < _MAX_LABEL_CHARS:
                label_indexes[row] = len(result)
            result.append(line)
    return result


def _is_value_of(label: PdfLine, line: PdfLine) -> bool:
    is_on_blank = "__" in label.text and label.left < line.left < label.right
    # A line of the next column is longer than a value, or continues a sentence.
    is_beside = 0 < line.left - label.right < 14 * label.size and len(line.text) < 32
    is_beside = is_beside and not line.text[0].islower() and line.text[-1] not in ":."
    return label.direction == line.direction and (is_on_blank or is_beside)
