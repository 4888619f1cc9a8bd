"""Insert form values and typed annotations into the lines of a PDF page, beside their labels."""

import re
from collections import Counter
from typing import NamedTuple

from leadline.documents.readers.pdf.annotations import CHECKED, UNCHECKED, FieldValue
from leadline.documents.readers.pdf.lines import (
    LineReader,
    close_label_gap,
    join_words,
)
from leadline.documents.readers.pdf.right_to_left import is_right_to_left
from leadline.documents.readers.pdf.types import PdfLine, PdfWord

_BLANK_TO_FILL = re.compile(r"_{2,}|[.…]{4,}")
_DEFAULT_SIZE = 10.0
# Distances are in ems: multiples of the font size.
_MAX_LABEL_DISTANCE_EMS = 1.2
_LABEL_GAP_EMS = 0.8


class _Field(NamedTuple):
    """A value in the coordinates of the page's lines."""

    top: float
    left: float
    bottom: float
    right: float
    text: str


def insert_values(
    lines: list[PdfLine], values: list[FieldValue], reader: LineReader
) -> list[PdfLine]:
    """Insert each value into the line that it is on, else after the label above it, else alone."""
    styles = Counter((line.direction, line.size) for line in lines)
    direction, size = max(styles, key=styles.__getitem__, default=((1, 0), _DEFAULT_SIZE))
    fields = []
    for text, rect in values:
        corners = (
            reader.project_point(direction, *rect[:2]),
            reader.project_point(direction, *rect[2:]),
        )
        (left, right), (top, bottom) = map(sorted, zip(*corners, strict=True))
        fields.append(_Field(top, left, bottom, right, text))
    labels = [line for line in lines if line.direction == direction]
    words_by_line: dict[int, list[PdfWord]] = {}

    def get_words(line: PdfLine) -> list[PdfWord]:
        if id(line) not in words_by_line:
            words_by_line[id(line)] = reader.split_words(line)
        return words_by_line[id(line)]

    lines, rows = lines.copy(), list[PdfLine]()
    for field in sorted(fields):
        beside = _find_line_beside(field, labels)
        above = _find_line_above(field, labels)
        is_toggle = field.text in (CHECKED, UNCHECKED)
        is_labeled = beside and (is_toggle or beside.left < field.left)
        if (
            above
            and not is_labeled
            and not is_toggle
            and _insert_below(get_words(above), field, above)
        ):
            continue
        if not (line := beside or _find_line_beside(field, rows)):
            line = reader.build_empty_line(direction, size)
            line.left, line.right = field.left, field.right
            line.from_top = min(field.bottom, field.top + 1.2 * size)
            rows.append(line)
            lines.insert(_find_insertion_index(lines, line), line)
        _insert_beside(get_words(line), field, line)
    return [
        join_words(line, close_label_gap(words, line.size))
        if (words := words_by_line.get(id(line)))
        else line
        for line in lines
    ]


def _find_line_beside(field: _Field, lines: list[PdfLine]) -> PdfLine | None:
    """Return the nearest line at the height of the first line of `field`."""

    def compute_distance(line: PdfLine) -> float:
        distance = max(field.left - line.right, line.left - field.right, 0)
        # The label of a text field precedes it, and that of a check box usually follows.
        is_unusual_side = (line.left > field.left) != (field.text in (CHECKED, UNCHECKED))
        offset = abs(line.from_top - min(field.bottom, field.top + 1.3 * line.size))
        return (distance + 1) * (4 if is_unusual_side else 1) + 3 * offset

    candidates = (
        line
        for line in lines
        if field.top
        < line.from_top - 0.3 * line.size
        < min(field.bottom, field.top + 3 * line.size)
    )
    return min(candidates, key=compute_distance, default=None)


def _find_line_above(field: _Field, lines: list[PdfLine]) -> PdfLine | None:
    candidates = (
        line
        for line in lines
        if -0.3 < (field.top - line.from_top) / line.size < _MAX_LABEL_DISTANCE_EMS
        and line.left < field.right
        and field.left < line.right
    )
    return max(candidates, key=lambda line: line.from_top, default=None)


def _build_word(field: _Field, left: float, line: PdfLine) -> PdfWord:
    right = min(field.right, left + len(field.text) * line.size / 2)
    return PdfWord(field.text, left, max(left, right), line.from_top)


def _insert_beside(words: list[PdfWord], field: _Field, line: PdfLine) -> None:
    """Insert `field` into `words` by its position, and remove the blank that it fills."""
    words[:] = [
        word._replace(text=text)
        for word in words
        if (
            text := _BLANK_TO_FILL.sub("", word.text)
            if word.left < field.right and field.left < word.right
            else word.text
        )
    ]
    if is_right_to_left(line.text):
        index = sum(word.left > field.left for word in words)
    else:
        index = sum(word.left < field.left for word in words)
    words.insert(index, _build_word(field, field.left, line))


def _insert_below(words: list[PdfWord], field: _Field, line: PdfLine) -> bool:
    """Insert `field` after the label in `words` that starts above it. Return whether one does."""
    starts = [
        index
        for index, word in enumerate(words)
        if abs(word.left - field.left) < 2 * line.size
        and (index == 0 or word.left - words[index - 1].right > _LABEL_GAP_EMS * line.size)
    ]
    if not starts:
        return False
    end = starts[-1] + 1
    while end < len(words) and words[end].left - words[end - 1].right <= _LABEL_GAP_EMS * line.size:
        end += 1
    left = words[end - 1].right + line.size / 4
    words.insert(end, PdfWord(field.text, left, left, line.from_top))
    return True


def _find_insertion_index(lines: list[PdfLine], new_line: PdfLine) -> int:
    """Return the index after the nearest line above `new_line`, in its column if possible."""
    ranks = (
        (line.left < new_line.right and new_line.left < line.right, line.from_top, index + 1)
        for index, line in enumerate(lines)
        if line.direction == new_line.direction and line.from_top <= new_line.from_top
    )
    return max(ranks, default=(False, 0, 0))[2]
