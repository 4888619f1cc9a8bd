"""Find the text of a PDF page that is a watermark or is invisible. Runs in a worker process.

Colors and bounds select the candidates. Whether a candidate is visible also depends on clipping,
blending and masks, so it is decided by rendering its region with and without it.
"""

import ctypes
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from leadline.documents.readers.pdf.objects import PageObjects, Rect, merge_rects

_IMAGE_TYPES = pdfium.FPDF_PAGEOBJ_IMAGE, pdfium.FPDF_PAGEOBJ_SHADING
_INVISIBLE_MODE = pdfium.FPDF_TEXTRENDERMODE_INVISIBLE

_MIN_FAINT_LUMINANCE = 0.62
_MIN_CONTRAST = 0.05
_MIN_DIAGONAL_DEGREES = 12
_MIN_WATERMARK_POINTS = 28
_MIN_WATERMARK_COPIES = 3
# The bounds of ordinary text are less tall, so its matrix need not be read.
_MIN_DIAGONAL_HEIGHT_POINTS = 16
_MIN_COVER_POINTS = 4
_MIN_LEGIBLE_POINTS = 1.5
# A rectangle has 5 segments, and one with rounded corners up to 18.
_MAX_COVER_SEGMENTS = 18
# A larger image that is painted over text is a scan, and the text is its OCR layer.
_MAX_COVER_IMAGE_FRACTION = 0.25
_RENDER_SCALE = 2
_MAX_RENDER_PIXELS = 2400


class Cover(NamedTuple):
    """A region in which a text object may be invisible. An image must also be blank there."""

    rect: Rect
    is_image: bool = False


def find_light_text(objects: PageObjects) -> list[int]:
    """Return the indexes of the painted text objects that are faint against white paper."""
    if max(objects.greens, default=0) < 128 and min(objects.alphas, default=255) == 255:
        return []
    greens, alphas = objects.greens, objects.alphas
    return [
        index
        for index, mode in enumerate(objects.modes)
        if 0 <= mode < _INVISIBLE_MODE
        and (greens[index] >= 128 or alphas[index] < 255)
        and objects.rights[index] > objects.lefts[index]
        and objects.get_luminance(index) >= _MIN_FAINT_LUMINANCE
    ]


def find_watermarks(objects: PageObjects, light_text: list[int]) -> list[int]:
    """Return the indexes of the text objects that are watermarks.

    No single property suffices: chart labels are diagonal, titles are large, and hints are faint.
    """
    modes = objects.modes
    if not light_text and max(objects.heights, default=0) <= _MIN_DIAGONAL_HEIGHT_POINTS:
        return []
    tall = [n for n, height in enumerate(objects.heights) if height > _MIN_DIAGONAL_HEIGHT_POINTS]
    diagonal = {
        index
        for index in {*tall, *light_text}
        if 0 <= modes[index] < _INVISIBLE_MODE and _is_diagonal(objects, index)
    }
    faint = {index for index in light_text if objects.get_luminance(index) < 1 - _MIN_CONTRAST}
    if not (candidates := diagonal | faint):
        return []
    rects = {index: objects.get_rect(index) for index in candidates}
    shapes = {index: (round(x.width, 1), round(x.height, 1)) for index, x in rects.items()}
    copy_counts = Counter(shapes.values())
    crossing_shapes = {shapes[n] for n, x in rects.items() if _crosses_text(objects, x, candidates)}
    watermarks = []
    for index, shape in shapes.items():
        is_large = shape[1] > _MIN_DIAGONAL_HEIGHT_POINTS and (
            _get_font_size(objects, index) >= _MIN_WATERMARK_POINTS
        )
        is_prominent = is_large or copy_counts[shape] >= _MIN_WATERMARK_COPIES
        is_crossing = shape in crossing_shapes
        if index in diagonal:
            has_body = len(candidates) < len(objects.text_indexes)
            evidence = (index in faint, is_prominent, is_crossing, is_large and has_body)
            is_watermark = sum(evidence) >= 2
        else:
            is_watermark = is_prominent and is_crossing and shape[0] > shape[1]
        if is_watermark:
            watermarks.append(index)
    watermarks += _iter_declared_watermarks(objects, candidates)
    # A watermark may be drawn letter by letter, and only some of its letters cross other text.
    styles = {_get_style(objects, index) for index in watermarks}
    styles = {x for x in styles if x[1] % 90 or x[2] >= _MIN_WATERMARK_POINTS}
    return watermarks + [
        n for n in objects.text_indexes if styles and _get_style(objects, n) in styles
    ]


def _get_style(objects: PageObjects, index: int) -> tuple[float, int, int]:
    """Return a text object's luminance, angle in degrees and font size."""
    matrix = objects.get_matrix(index)
    degrees = round(math.degrees(math.atan2(matrix.b, matrix.a)))
    return objects.get_luminance(index), degrees, round(_get_font_size(objects, index))


def _crosses_text(objects: PageObjects, rect: Rect, candidates: set[int]) -> bool:
    margin = min(rect.width / 4, 6)
    others = objects.find_text(rect.left + margin, rect.bottom, rect.right - margin, rect.top)
    return not candidates.issuperset(others)


def _is_diagonal(objects: PageObjects, index: int) -> bool:
    matrix = objects.get_matrix(index)
    degrees = math.degrees(math.atan2(matrix.b, matrix.a)) % 90
    return _MIN_DIAGONAL_DEGREES < degrees < 90 - _MIN_DIAGONAL_DEGREES


def _get_font_size(objects: PageObjects, index: int) -> float:
    size, matrix = ctypes.c_float(), objects.get_matrix(index)
    pdfium.FPDFTextObj_GetFontSize(objects.get_pointer(index), size)
    return abs(size.value) * math.hypot(matrix.c, matrix.d)


def _iter_declared_watermarks(objects: PageObjects, candidates: set[int]) -> Iterator[int]:
    """Yield the `candidates` that are tagged as a watermark, directly or through their form."""
    value, length = (ctypes.c_ushort * 16)(), ctypes.c_ulong()
    for index in candidates:
        for pointer in map(objects.get_pointer, (index, *objects.iter_forms(index))):
            for mark_index in range(pdfium.FPDFPageObj_CountMarks(pointer)):
                mark = pdfium.FPDFPageObj_GetMark(pointer, mark_index)
                if pdfium.FPDFPageObjMark_GetParamStringValue(
                    mark, b"Subtype", value, 32, length
                ) and bytes(value).startswith("Watermark".encode("utf-16-le")):
                    yield index


def find_unpainted_text(objects: PageObjects) -> list[int]:
    """Return the text objects that are off the page, or transparent and no OCR layer."""
    if not objects.handles:
        return []
    page_rect = left, bottom, right, top = Rect(*objects.page.get_bbox())
    indexes = []
    if (
        min(objects.rights) < left
        or max(objects.lefts) > right
        or min(objects.tops) < bottom
        or max(objects.bottoms) > top
    ):
        indexes = [
            n for n in objects.text_indexes if not page_rect.has_overlap(objects.get_rect(n))
        ]
    if _INVISIBLE_MODE in objects.modes:
        transparent = {n for n in objects.text_indexes if objects.modes[n] == _INVISIBLE_MODE}
        for index in objects.iter_graphics(pdfium.FPDF_PAGEOBJ_IMAGE, pdfium.FPDF_PAGEOBJ_PATH):
            is_image = objects.graphic_types[index] == pdfium.FPDF_PAGEOBJ_IMAGE
            # Letters that were converted to outlines may have a text layer too.
            if is_image or objects.count_segments(index) > _MAX_COVER_SEGMENTS:
                x = objects.get_rect(index)
                transparent -= {*objects.find_text(x.left, x.bottom - 2, x.right, x.top + 2)}
        indexes += transparent
    return indexes


def find_tiny_text(objects: PageObjects) -> list[int]:
    """Return the text objects that are too small to read, unless the whole page is scaled down."""
    indexes = [
        index
        for index in objects.flat_text_indexes
        if objects.modes[index] < _INVISIBLE_MODE
        and _get_font_size(objects, index) < _MIN_LEGIBLE_POINTS
    ]
    heights = objects.heights
    is_scaled_page = indexes and all(
        heights[n] < 3 * _MIN_LEGIBLE_POINTS for n in objects.text_indexes
    )
    return [] if is_scaled_page else indexes


def find_covers(
    objects: PageObjects, light_text: list[int], annotation_rects: list[Rect], suspects: list[int]
) -> dict[int, list[Cover]]:
    """Map each text object that may be invisible to the regions where it may be.

    `suspects` are text objects that may be invisible as a whole.
    """
    covers: defaultdict[int, list[Cover]] = defaultdict(list)
    white_text = {n for n in light_text if objects.get_luminance(n) >= 1 - _MIN_CONTRAST}
    lefts, bottoms, rights, tops = objects.lefts, objects.bottoms, objects.rights, objects.tops
    heights = objects.heights
    for index in objects.iter_graphics(pdfium.FPDF_PAGEOBJ_PATH, *_IMAGE_TYPES):
        if heights[index] < _MIN_COVER_POINTS or rights[index] - lefts[index] < _MIN_COVER_POINTS:
            continue
        texts = objects.find_text(lefts[index] + 1, bottoms[index], rights[index] - 1, tops[index])
        if not texts:
            continue
        rect = objects.get_rect(index)
        if objects.graphic_types[index] in _IMAGE_TYPES:
            white_text.difference_update(texts)
            page_area = math.prod(objects.page.get_size())
            if rect.width * rect.height < _MAX_COVER_IMAGE_FRACTION * page_area:
                for text in texts:
                    if text < index and objects.modes[text] < _INVISIBLE_MODE:
                        covers[text].append(Cover(rect, is_image=True))
            continue
        luminance = objects.get_luminance(index)
        is_opaque = objects.alphas[index] == 255
        hidden = [text for text in texts if text < index] if is_opaque else []
        if light_text or luminance < _MIN_FAINT_LUMINANCE + _MIN_CONTRAST:
            hidden += [
                text
                for text in texts
                if text > index and _is_similar(objects.get_luminance(text), luminance)
            ]
        if not (hidden or white_text) or not objects.get_paint_mode(index)[0]:
            continue
        if white_text and not _is_similar(luminance, 1):
            white_text.difference_update(n for n in texts if n > index and objects.alphas[n])
        if hidden and objects.count_segments(index) <= _MAX_COVER_SEGMENTS:
            for text in hidden:
                covers[text].append(Cover(rect))
    for rect in annotation_rects:
        for text in objects.find_text(*rect):
            covers[text].append(Cover(rect))
    for text in (*white_text, *suspects):
        covers[text].append(Cover(objects.get_rect(text)))
    # An OCR layer paints nothing, so rendering cannot tell whether it is covered.
    return {text: found for text, found in covers.items() if objects.modes[text] < _INVISIBLE_MODE}


def _is_similar(luminance: float, other: float) -> bool:
    return abs(luminance - other) < _MIN_CONTRAST


class VisibilityTest:
    """Compares renderings of a page with and without the text objects in `covers`."""

    def __init__(self, objects: PageObjects, covers: dict[int, list[Cover]]) -> None:
        self._covers = covers
        region = self._region = merge_rects(list(map(objects.get_rect, covers)))
        self._scale = min(_RENDER_SCALE, _MAX_RENDER_PIXELS / max(region.width, region.height))
        self._width = math.ceil(region.width * self._scale) + 1
        self._with_text = self._render_region(objects.page)
        objects.set_active(list(covers), False)
        self._without_text = self._render_region(objects.page)
        objects.set_active(list(covers), True)

    def is_hidden(self, index: int, char_rect: Rect) -> bool:
        """Return whether the character at `char_rect` of the text object `index` is invisible."""
        covers = [cover for cover in self._covers[index] if cover.rect.contains_center(char_rect)]
        if not covers:
            return False
        pixels = self._crop_pixels(self._with_text, char_rect)
        background = self._crop_pixels(self._without_text, char_rect)
        if all(cover.is_image for cover in covers):
            background = pixels[:4] * (len(pixels) // 4)
        tolerance = 255 * _MIN_CONTRAST
        return pixels == background or all(
            abs(one - other) <= tolerance for one, other in zip(pixels, background, strict=True)
        )

    def _render_region(self, page: pypdfium2.PdfPage) -> bytes:
        region, scale = self._region, self._scale
        height = math.ceil(region.height * scale) + 1
        bitmap = pypdfium2.PdfBitmap.new_native(self._width, height, pdfium.FPDFBitmap_BGRx)
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, self._width, height)
        left, _, _, top = page.get_bbox()
        origin = round((left - region.left) * scale), round((region.top - top) * scale)
        size = [round(length * scale) for length in page.get_size()]
        pdfium.FPDF_RenderPageBitmap(bitmap, page, *origin, *size, 0, pdfium.FPDF_ANNOT)
        return bytes(bitmap.buffer)

    def _crop_pixels(self, pixels: bytes, rect: Rect) -> bytes:
        region, scale = self._region, self._scale
        left, right = (max(0, int((x - region.left) * scale)) for x in (rect.left, rect.right))
        top, bottom = (max(0, int((region.top - y) * scale)) for y in (rect.top, rect.bottom))
        if right - left > 2:  # The outer columns may have pixels of the adjacent characters.
            left, right = left + 1, right - 1
        rows = range(top * self._width, (bottom + 1) * self._width, self._width)
        return b"".join(pixels[4 * (row + left) : 4 * (row + right + 1)] for row in rows)
