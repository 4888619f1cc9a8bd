"""Find the captions, running titles and notes beside the body of a page, which are no cells."""

from bisect import bisect_left
from itertools import pairwise

from leadline.documents.readers.pdf.tables.segments import is_value
from leadline.documents.readers.pdf.types import PdfLine

_MIN_PROSE_CHARACTERS = 60
_MIN_PROSE_LINES = 4
_MIN_BODY_WIDTH_FRACTION = 0.6
_MIN_UNALIGNED_FRACTION = 0.2


def find_side_notes(lines: dict[int, PdfLine]) -> set[int]:
    """Return the keys of the `lines` that are left or right of the body and independent of it."""
    long_lines = [x for x in lines.values() if len(x.text) > _MIN_PROSE_CHARACTERS]
    if sum(not line.has_gaps for line in long_lines) < _MIN_PROSE_LINES:
        return set()
    width = max(x.right for x in lines.values()) - min(x.left for x in lines.values())
    body = [x for x in lines.values() if x.right - x.left > _MIN_BODY_WIDTH_FRACTION * width]
    if len(body) < _MIN_PROSE_LINES:
        return set()
    left, right = min(x.left for x in body), max(x.right for x in body)
    sides = (
        {index for index, line in lines.items() if line.right < left},
        {index for index, line in lines.items() if line.left > right},
    )
    return {index for side in sides if side and _is_independent(side, lines) for index in side}


def _is_independent(side: set[int], lines: dict[int, PdfLine]) -> bool:
    """Return whether the lines in `side` are neither drawn with the body's rows nor set on them."""
    if 2 * sum(is_value(lines[index].text) for index in side) > len(side) or any(
        (a in side) != (b in side) and abs(lines[a].from_top - lines[b].from_top) < lines[a].size
        for a, b in pairwise(lines)
    ):
        return False
    baselines = sorted(line.from_top for index, line in lines.items() if index not in side)
    unaligned_count = sum(
        bisect_left(baselines, y - 0.5) == bisect_left(baselines, y + 0.5)
        for y in (lines[index].from_top for index in side)
    )
    return unaligned_count >= _MIN_UNALIGNED_FRACTION * len(side)
