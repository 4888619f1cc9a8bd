"""Read the ruling lines and shaded areas of a PDF page, in the coordinates of its text lines."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from leadline.documents.readers.pdf import native
from leadline.documents.readers.pdf.objects import PageObjects

# In points.
SNAP_DISTANCE = 2.0
_MAX_THICKNESS = 3.0
_MIN_LENGTH = 4.0
# A page with more is a drawing.
_MAX_PATHS = 20_000
_MAX_PATH_SEGMENTS = 5_000
# A rectangle with rounded corners has fewer.
_MIN_DRAWING_SEGMENTS = 20
_MIN_DRAWING_POINTS = 20
# Shades are indexed by horizontal band, so that a lookup is independent of the row count.
_BAND_POINTS = 200
_MAX_BANDS = 1_000

Point = tuple[float, float]


class Rule(NamedTuple):
    """A horizontal or vertical line at `position`, which runs from `start` to `end`."""

    position: float
    start: float
    end: float


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


@dataclass
class PageRules:
    """Rules are sorted by position. `underlines` are the horizontal ones with their small gaps."""

    horizontal: list[Rule] = field(default_factory=list)
    vertical: list[Rule] = field(default_factory=list)
    underlines: list[Rule] = field(default_factory=list)
    shades: list[Box] = field(default_factory=list)
    # The bounds of large irregular paths, such as the lines of a chart or the borders of a map.
    drawings: list[Box] = field(default_factory=list)

    @cached_property
    def _shades_by_band(self) -> dict[int, list[Box]]:
        bands: dict[int, list[Box]] = {}
        for box in self.shades:
            for band in range(_get_band(box.top), _get_band(box.bottom) + 1):
                bands.setdefault(band, []).append(box)
        return bands

    def is_shaded(self, x: float, y: float) -> bool:
        shades = self._shades_by_band.get(_get_band(y), ())
        return any(top < y < bottom and left < x < right for left, top, right, bottom in shades)

    def has_drawing_in(self, box: Box) -> bool:
        return any(
            x.left < box.right and box.left < x.right and x.top < box.bottom and box.top < x.bottom
            for x in self.drawings
        )


def _get_band(y: float) -> int:
    return int(min(max(y / _BAND_POINTS, 0), _MAX_BANDS))


def read_rules(objects: PageObjects, direction: tuple[int, int]) -> PageRules:
    """Return the rules of a page, rotated so that text in `direction` reads left to right."""
    dx, dy = direction
    left, bottom, right, top = objects.page.get_bbox()
    origin = max(bottom * dx - left * dy, top * dx - right * dy)
    view = pypdfium2.PdfMatrix(dx, dy, dy, -dx, 0, origin)
    paths = [n for n, kind in objects.graphic_types.items() if kind == pdfium.FPDF_PAGEOBJ_PATH]
    fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
    outputs = ctypes.byref(fill_mode), ctypes.byref(is_stroked)
    rules = PageRules()
    for n in paths[:_MAX_PATHS]:
        segment_count = native.count_segments(objects.handles[n])
        native.get_draw_mode(objects.handles[n], *outputs)
        is_shaded = min(objects.reds[n], objects.greens[n], objects.blues[n]) < 255
        if segment_count <= 5 and not is_stroked.value:
            # Most paths are filled rectangles, whose bounds are known.
            corner = view.on_point(objects.lefts[n], objects.tops[n])
            _add_area(
                rules, corner, view.on_point(objects.rights[n], objects.bottoms[n]), is_shaded
            )
        elif segment_count <= _MAX_PATH_SEGMENTS:
            matrix = objects.get_matrix(n).multiply(view)
            polylines = list(_iter_polylines(objects.get_pointer(n), segment_count, matrix))
            if segment_count >= _MIN_DRAWING_SEGMENTS and _is_irregular(polylines):
                box = Box(*view.on_rect(*objects.get_rect(n)))
                if min(box.right - box.left, box.bottom - box.top) > _MIN_DRAWING_POINTS:
                    rules.drawings.append(box)
                    continue
            for points in polylines:
                if is_stroked.value:
                    for start, end in pairwise(points):
                        _add_area(rules, start, end, is_shaded=False)
                elif len(points) in (4, 5):
                    _add_area(rules, points[0], points[2], is_shaded)
    return merge_page_rules(rules)


def _is_irregular(polylines: list[list[Point]]) -> bool:
    """Return whether few of the points of a path end a horizontal or vertical line."""
    straight_count = sum(
        abs(a[0] - b[0]) < 0.01 or abs(a[1] - b[1]) < 0.01
        for points in polylines
        for a, b in pairwise(points)
    )
    return 5 * straight_count < sum(map(len, polylines))


def merge_page_rules(rules: PageRules) -> PageRules:
    """Join the fragments in `rules.horizontal` and `rules.vertical`, and set `underlines`."""
    rules.underlines = _merge_rules(rules.horizontal, 0.6)
    rules.horizontal = _merge_rules(rules.horizontal, SNAP_DISTANCE)
    rules.vertical = _merge_rules(rules.vertical, SNAP_DISTANCE)
    return rules


def _iter_polylines(path: object, count: int, matrix: pypdfium2.PdfMatrix) -> Iterator[list[Point]]:
    """Yield the points of each run of straight segments."""
    points: list[Point] = []
    x, y = ctypes.c_float(), ctypes.c_float()
    for index in range(count):
        segment = pdfium.FPDFPath_GetPathSegment(path, index)
        pdfium.FPDFPathSegment_GetPoint(segment, x, y)
        if pdfium.FPDFPathSegment_GetType(segment) != pdfium.FPDF_SEGMENT_LINETO:
            yield points
            points = []
        points.append(matrix.on_point(x.value, y.value))
    yield points


def _add_area(rules: PageRules, corner: Point, opposite: Point, is_shaded: bool) -> None:
    """Add the rectangle between two corners as a rule if it is thin, or else as a shade."""
    (left, top), (right, bottom) = corner, opposite
    if left > right:
        left, right = right, left
    if top > bottom:
        top, bottom = bottom, top
    width, height = right - left, bottom - top
    if height <= _MAX_THICKNESS and width > height:
        rules.horizontal.append(Rule((top + bottom) / 2, left, right))
    elif width <= _MAX_THICKNESS:
        rules.vertical.append(Rule((left + right) / 2, top, bottom))
    elif is_shaded and width > 4 * _MIN_LENGTH:
        rules.shades.append(Box(left, top, right, bottom))


def _merge_rules(rules: list[Rule], max_gap: float) -> list[Rule]:
    """Snap nearby rules to one position, and join those at most `max_gap` apart along it."""
    snapped: list[Rule] = []
    for rule in sorted(rules):
        is_near = snapped and rule.position - snapped[-1].position <= SNAP_DISTANCE
        snapped.append(Rule(snapped[-1].position, rule.start, rule.end) if is_near else rule)
    merged: list[Rule] = []
    for rule in sorted(snapped):
        last = merged[-1] if merged else None
        if last and last.position == rule.position and rule.start <= last.end + max_gap:
            merged[-1] = Rule(last.position, last.start, max(last.end, rule.end))
        else:
            merged.append(rule)
    return [rule for rule in merged if rule.end - rule.start >= _MIN_LENGTH]
