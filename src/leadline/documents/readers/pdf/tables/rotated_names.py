"""Turn the rotated column names of a table into lines in the table's direction."""

from collections.abc import Sequence
from dataclasses import replace

from leadline.documents.readers.pdf.objects import Rect
from leadline.documents.readers.pdf.tables.segments import Word
from leadline.documents.readers.pdf.types import PdfLine, PdfTable, PdfWord

_MAX_NAME_CHARACTERS = 40
# The distance between the lower end of a name and the first row, in multiples of the font size.
_MAX_DISTANCE_EMS = 3


def find_rotated_names(
    lines: list[PdfLine],
    direction: tuple[int, int],
    tables: Sequence[tuple[PdfTable, list[Word]]],
    page_box: Rect,
) -> dict[int, PdfLine]:
    """Map the index of each perpendicular line at the top of one of `tables` to its replacement."""
    rotated = {
        index: _turn_line(line, direction, page_box)
        for index, line in enumerate(lines)
        if bool(line.direction[0]) != bool(direction[0])
        and line.table is None
        and len(line.text) <= _MAX_NAME_CHARACTERS
    }
    names = {}
    for table, words in tables if rotated else ():
        top = min(word.baseline for word in words)
        for index, line in rotated.items():
            if (
                table.columns[0][0] < line.left < table.columns[-1][1] + line.size
                and abs(line.from_top - top) < _MAX_DISTANCE_EMS * words[0].size
            ):
                names[index] = line
    return names


def _turn_line(line: PdfLine, direction: tuple[int, int], page_box: Rect) -> PdfLine:
    """Return `line` as one word that is as wide as the line is thick, at its lower end."""

    def compute_origin(dx: int, dy: int) -> float:
        left, bottom, right, top = page_box
        return max(bottom * dx - left * dy, top * dx - right * dy)

    (dx, dy), (new_dx, new_dy) = line.direction, direction
    height = compute_origin(dx, dy) - line.from_top + 0.3 * line.size
    points = [(x * dx - height * dy, x * dy + height * dx) for x in (line.left, line.right)]
    center = points[0][0] * new_dx + points[0][1] * new_dy
    from_top = compute_origin(*direction) - min(y * new_dx - x * new_dy for x, y in points)
    left, right = center - 0.3 * line.size, center + 0.3 * line.size
    words = [PdfWord(line.text, left, right, from_top, is_rotated=True)]
    return replace(
        line, direction=direction, left=left, right=right, from_top=from_top, words=words
    )
