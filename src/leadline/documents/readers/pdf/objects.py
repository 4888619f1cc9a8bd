"""List the text, paths and images that a PDF page paints. Runs in a worker process."""

import ctypes
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import filterfalse, repeat
from operator import sub
from typing import Any, NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from leadline.documents.readers.pdf import native
from leadline.documents.readers.pdf.native import Handle

# The render mode of an object that is not text.
_NO_MODE = pdfium.FPDF_TEXTRENDERMODE_UNKNOWN
# The second count applies unless all of the first samples are upright.
_ORIENTATION_SAMPLE_COUNTS = 2, 15
_MAX_FLAT_POINTS = 1.3
UPRIGHT = (1, 0), False


class Rect(NamedTuple):
    """A rectangle in points, in the page's own space: unrotated, with y upwards."""

    left: float
    bottom: float
    right: float
    top: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def has_overlap(self, other: Rect) -> bool:
        return (
            self.left < other.right
            and other.left < self.right
            and self.bottom < other.top
            and other.bottom < self.top
        )

    def contains_center(self, other: Rect) -> bool:
        return (
            self.left <= (other.left + other.right) / 2 <= self.right
            and self.bottom <= (other.bottom + other.top) / 2 <= self.top
        )


def merge_rects(rects: list[Rect]) -> Rect:
    lefts, bottoms, rights, tops = zip(*rects, strict=True)
    return Rect(min(lefts), min(bottoms), max(rights), max(tops))


def get_direction(dx: float, dy: float) -> tuple[int, int]:
    """Return the axis-aligned unit vector that is closest to (`dx`, `dy`)."""
    return (1 if dx > 0 else -1, 0) if abs(dx) >= abs(dy) else (0, 1 if dy > 0 else -1)


def get_char_rect(text_page: pypdfium2.PdfTextPage, index: int) -> Rect:
    """Return the bounds of the glyph outline of the character at `index`."""
    return Rect(*text_page.get_charbox(index))


class PageObjects:
    """The objects of a page, with form XObjects expanded, as columns in painting order."""

    def __init__(self, page: pypdfium2.PdfPage) -> None:
        self.page = page
        self.handles: list[Handle] = []
        self.modes: list[int] = []
        self.lefts, self.bottoms, self.rights, self.tops = self._bounds = [
            list[float]() for _ in range(4)
        ]
        self.reds, self.greens, self.blues, self.alphas = self._colors = [
            list[int]() for _ in range(4)
        ]
        # The type of each object that is not text, by index.
        self.graphic_types: dict[int, int] = {}
        # The index and the transformation of the enclosing form, by the `id` of a handle.
        self._parents: dict[int, tuple[int, pypdfium2.PdfMatrix]] = {}
        count = pdfium.FPDFPage_CountObjects(page)
        self._add_objects(list(map(native.get_page_object, repeat(page.raw), range(count))))

    def _add_objects(
        self, handles: list[Handle], matrix: pypdfium2.PdfMatrix | None = None, opacity: float = 1
    ) -> None:
        modes = list(map(native.get_render_mode, handles))
        bounds = native.read_columns(native.get_bounds, ctypes.c_float, handles)
        colors = native.read_columns(native.get_fill_color, ctypes.c_uint, handles)
        if matrix and handles:
            self._parents |= dict.fromkeys(map(id, handles), (len(self.handles) - 1, matrix))
            bounds = list(zip(*map(matrix.on_rect, *bounds, strict=True), strict=True))
            colors[3] = [round(alpha * opacity) for alpha in colors[3]]
        graphics = [n for n, mode in enumerate(modes) if mode < 0] if _NO_MODE in modes else []
        columns: list[list[Any]] = [self.handles, self.modes, *self._bounds, *self._colors]
        start = 0

        def extend_columns(end: int) -> None:
            for column, values in zip(columns, (handles, modes, *bounds, *colors), strict=True):
                column.extend(values[start:end])

        for position in graphics:
            object_type = native.get_object_type(handles[position])
            self.graphic_types[len(self.handles) + position - start] = object_type
            if object_type == pdfium.FPDF_PAGEOBJ_FORM:
                extend_columns(position + 1)
                start = position + 1
                form = self.get_pointer(-1)
                children = [
                    ctypes.cast(pdfium.FPDFFormObj_GetObject(form, n), Handle)
                    for n in range(pdfium.FPDFFormObj_CountObjects(form))
                ]
                # A form without a color state reports an alpha of 0.
                self._add_objects(children, self.get_matrix(-1), self.alphas[-1] / 255 or opacity)
        extend_columns(len(handles))

    @cached_property
    def text_indexes(self) -> list[int]:
        """The indexes of the text objects that are not blank, from the bottom of the page up."""
        lefts, rights = self.lefts, self.rights
        indexes = [n for n, mode in enumerate(self.modes) if mode >= 0 and rights[n] > lefts[n]]
        return sorted(indexes, key=self._centers.__getitem__)

    @cached_property
    def heights(self) -> list[float]:
        return list(map(sub, self.tops, self.bottoms, strict=True))

    @cached_property
    def flat_text_indexes(self) -> list[int]:
        """The indexes of the text objects that are as low as a dash, but not blank."""
        if min(filter(None, self.heights), default=_MAX_FLAT_POINTS) >= _MAX_FLAT_POINTS:
            return []
        indexes = [n for n, height in enumerate(self.heights) if 0 < height < _MAX_FLAT_POINTS]
        return [n for n in indexes if self.modes[n] >= 0]

    @cached_property
    def _centers(self) -> list[float]:
        return [(bottom + top) / 2 for bottom, top in zip(self.bottoms, self.tops, strict=True)]

    @cached_property
    def _sorted_centers(self) -> list[float]:
        return list(map(self._centers.__getitem__, self.text_indexes))

    @cached_property
    def sampled_orientations(self) -> list[tuple[tuple[int, int], bool]]:
        """The direction of a few evenly spaced text objects, and whether each is mirrored."""
        indexes: Sequence[int] = range(len(self.modes))
        if self.graphic_types:
            indexes = list(filterfalse(self.graphic_types.__contains__, indexes))
        for count in _ORIENTATION_SAMPLE_COUNTS:
            step = len(indexes) // count + 1
            matrices = map(self.get_matrix, indexes[step // 2 :: step])
            samples = [(get_direction(m.a, m.b), m.a * m.d < m.b * m.c) for m in matrices]
            if set(samples) == {UPRIGHT}:
                break
        return samples

    @cached_property
    def has_vertical_text(self) -> bool:
        return any(direction[1] for direction, _ in self.sampled_orientations)

    def find_text(self, left: float, bottom: float, right: float, top: float) -> list[int]:
        """Return the indexes of the text objects whose horizontal center line enters a region."""
        centers, lefts, rights = self._sorted_centers, self.lefts, self.rights
        row = self.text_indexes[bisect_left(centers, bottom) : bisect_left(centers, top)]
        return [index for index in row if lefts[index] < right and rights[index] > left]

    def iter_graphics(self, *object_types: int) -> Iterator[int]:
        return (index for index, kind in self.graphic_types.items() if kind in object_types)

    def get_pointer(self, index: int) -> Any:
        return ctypes.cast(self.handles[index], pdfium.FPDF_PAGEOBJECT)

    def get_rect(self, index: int) -> Rect:
        return Rect(self.lefts[index], self.bottoms[index], self.rights[index], self.tops[index])

    def get_matrix(self, index: int) -> pypdfium2.PdfMatrix:
        """Return the transformation from the object's space to the page's."""
        raw = pdfium.FS_MATRIX()
        native.get_object_matrix(self.handles[index], ctypes.byref(raw))
        matrix = pypdfium2.PdfMatrix.from_raw(raw)
        parent = self._parents.get(id(self.handles[index]))
        return matrix.multiply(parent[1]) if parent else matrix

    def iter_forms(self, index: int) -> Iterator[int]:
        """Yield the indexes of the forms that enclose the object, innermost first."""
        while parent := self._parents.get(id(self.handles[index])):
            yield (index := parent[0])

    def get_luminance(self, index: int) -> float:
        """Return the luminance of the object's fill color over white paper, in [0, 1]."""
        gray = 0.3 * self.reds[index] + 0.59 * self.greens[index] + 0.11 * self.blues[index]
        return 1 - (1 - gray / 255) * self.alphas[index] / 255

    def get_paint_mode(self, index: int) -> tuple[bool, bool]:
        """Return whether the path at `index` is filled, and whether it is stroked."""
        fill_mode, is_stroked = ctypes.c_int(), ctypes.c_int()
        pdfium.FPDFPath_GetDrawMode(self.get_pointer(index), fill_mode, is_stroked)
        return bool(fill_mode.value), bool(is_stroked.value)

    def count_segments(self, index: int) -> int:
        return int(native.count_segments(self.handles[index]))

    def set_active(self, indexes: list[int], is_active: bool) -> None:
        """Include or exclude objects, in later renderings and text pages."""
        for index in indexes:
            pdfium.FPDFPageObj_SetIsActive(self.get_pointer(index), is_active)

    def transform_page(self, matrix: tuple[float, ...]) -> None:
        """Apply `matrix` to all objects. The bounds in this instance do not change."""
        for index, handle in enumerate(self.handles):
            if id(handle) not in self._parents:
                pdfium.FPDFPageObj_Transform(self.get_pointer(index), *matrix)

    def map_chars(self, text_page: pypdfium2.PdfTextPage) -> dict[int, list[int]]:
        """Map the index of each text object to its character indexes in `text_page`."""
        indexes = {handle.value: index for index, handle in enumerate(self.handles)}
        char_indexes = range(text_page.count_chars())
        handles = map(native.get_char_object_address, repeat(text_page.raw), char_indexes)
        chars: dict[int, list[int]] = {}
        for char_index, handle in enumerate(handles):
            if handle in indexes:
                chars.setdefault(indexes[handle], []).append(char_index)
        return chars
