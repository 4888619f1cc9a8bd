"""Find the text of a PDF page that is struck out. Runs in a worker process.

A strike crosses the letters at about half their x-height, and ends where they end. An underline
is lower, and a table rule or a chart's grid line extends past the text.
"""

import ctypes
import math
from collections.abc import Iterator
from typing import NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from leadline.documents.readers.pdf.objects import PageObjects, Rect, get_char_rect, merge_rects

_MAX_THICKNESS_POINTS = 4.1
_MIN_LENGTH_POINTS = 2.5
_MAX_PATH_SEGMENTS = 200
# Distances are in ems: multiples of the font size.
_MIN_RISE_EMS, _MAX_RISE_EMS = 0.14, 0.55
_MAX_OVERHANG_EMS = 1.0


class Strike(NamedTuple):
    """A line or a StrikeOut annotation, and the indexes of the text objects that it crosses."""

    rect: Rect
    text_indexes: list[int]
    is_annotation: bool = False


def find_strikes(objects: PageObjects, annotation_rects: list[Rect]) -> list[Strike]:
    """Return the lines that cross the bounds of text. `iter_struck_chars` confirms them."""
    strikes = [Strike(rect, _find_overlapping(objects, rect), True) for rect in annotation_rects]
    tops, bottoms = objects.tops, objects.bottoms
    for index, rect in _iter_rules(objects):
        if rect.height > rect.width:
            crossed = [
                text
                for text in _find_overlapping(objects, rect)
                if abs((matrix := objects.get_matrix(text)).b) > abs(matrix.a)
            ]
        else:
            y = (rect.bottom + rect.top) / 2
            crossed = [
                text
                for text in objects.find_text(rect.left + 1, y - 6, rect.right - 1, y + 6)
                if abs(2 * y - tops[text] - bottoms[text]) < 0.55 * (tops[text] - bottoms[text])
            ]
        if crossed and _is_painted(objects, index):
            strikes.append(Strike(rect, crossed))
    return strikes


def _find_overlapping(objects: PageObjects, rect: Rect) -> list[int]:
    column = objects.find_text(rect.left, -math.inf, rect.right, math.inf)
    return [index for index in column if rect.has_overlap(objects.get_rect(index))]


def _is_painted(objects: PageObjects, index: int) -> bool:
    is_filled, is_stroked = objects.get_paint_mode(index)
    return is_stroked or (is_filled and objects.get_luminance(index) < 0.9)


def _iter_rules(objects: PageObjects) -> Iterator[tuple[int, Rect]]:
    """Yield the index and bounds of each thin line that may be parallel to text."""
    lefts, bottoms, rights, tops = objects.lefts, objects.bottoms, objects.rights, objects.tops
    for index in objects.iter_graphics(pdfium.FPDF_PAGEOBJ_PATH):
        width, height = rights[index] - lefts[index], tops[index] - bottoms[index]
        if height <= _MAX_THICKNESS_POINTS:
            if width > max(_MIN_LENGTH_POINTS, 1.5 * height):
                yield index, objects.get_rect(index)
        elif width <= _MAX_THICKNESS_POINTS:
            if objects.has_vertical_text:
                yield index, objects.get_rect(index)
        elif (count := objects.count_segments(index)) % 2 == 0 and count <= _MAX_PATH_SEGMENTS:
            yield from ((index, rect) for rect in _iter_subpath_lines(objects, index, count))


def _iter_subpath_lines(objects: PageObjects, index: int, count: int) -> Iterator[Rect]:
    """Yield the horizontal lines of a path that consists of separate straight lines."""
    pointer = objects.get_pointer(index)
    x, y = ctypes.c_float(), ctypes.c_float()
    points = []
    for position in range(count):
        segment = pdfium.FPDFPath_GetPathSegment(pointer, position)
        is_move = pdfium.FPDFPathSegment_GetType(segment) == pdfium.FPDF_SEGMENT_MOVETO
        if is_move == bool(position % 2):
            return
        pdfium.FPDFPathSegment_GetPoint(segment, x, y)
        points.append((x.value, y.value))
    matrix = objects.get_matrix(index)
    for start, end in zip(points[::2], points[1::2], strict=True):
        rect = Rect(*matrix.on_rect(*start, *end))
        if rect.height < 1 and rect.width > _MIN_LENGTH_POINTS:
            yield rect


def iter_struck_chars(
    text_page: pypdfium2.PdfTextPage, strike: Strike, char_indexes: list[int]
) -> Iterator[int]:
    """Yield those of `char_indexes`, which are not whitespace, that `strike` crosses out."""
    rect = strike.rect
    rects = {index: get_char_rect(text_page, index) for index in char_indexes}
    if strike.is_annotation:
        yield from (index for index, char_rect in rects.items() if rect.contains_center(char_rect))
        return
    is_horizontal = rect.width > rect.height
    band = (
        rect._replace(bottom=-math.inf, top=math.inf)
        if is_horizontal
        else rect._replace(left=-math.inf, right=math.inf)
    )
    rises = {
        index: _measure_rise(text_page, index, rect)
        for index, char_rect in rects.items()
        if band.contains_center(char_rect)
    }
    struck = [index for index, (rise, _) in rises.items() if _MIN_RISE_EMS < rise < _MAX_RISE_EMS]
    if not any(chr(pdfium.FPDFText_GetUnicode(text_page, index)).isalnum() for index in struck):
        return
    extent = merge_rects([rects[index] for index in struck])
    overhang = (
        max(extent.left - rect.left, rect.right - extent.right)
        if is_horizontal
        else max(extent.bottom - rect.bottom, rect.top - extent.top)
    )
    if overhang <= _MAX_OVERHANG_EMS * rises[struck[0]][1]:
        yield from struck


def _measure_rise(text_page: pypdfium2.PdfTextPage, index: int, rect: Rect) -> tuple[float, float]:
    """Return the height in ems of `rect` above a character's baseline, and the font size."""
    x, y, matrix = ctypes.c_double(), ctypes.c_double(), pdfium.FS_MATRIX()
    pdfium.FPDFText_GetCharOrigin(text_page, index, x, y)
    pdfium.FPDFText_GetMatrix(text_page, index, matrix)
    if rect.width > rect.height:
        distance, scale = (rect.bottom + rect.top) / 2 - y.value, matrix.d
    else:
        distance, scale = (rect.left + rect.right) / 2 - x.value, matrix.c
    size = pdfium.FPDFText_GetFontSize(text_page, index) * scale
    return (distance / size if size else 0), abs(size)
