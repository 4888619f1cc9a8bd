"""The input and output of OCR."""

from typing import NamedTuple

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""

OCR_DPI = 300


class OcrRegion(NamedTuple):
    """A page by its index, or the part `box` of it, in the coordinates of the file's format."""

    page: int
    box: Box | None = None


class Raster(NamedTuple):
    """An 8-bit grayscale image. For a part of a page, `origin` and `page_height` are in points."""

    pixels: bytes
    size: tuple[int, int]
    dpi: float
    origin: tuple[float, float] = (0.0, 0.0)
    page_height: float | None = None


class OcrWord(NamedTuple):
    """`pixels` is the word's box in the recognized image."""

    text: str
    left: float
    right: float
    confidence: float
    pixels: Box


class OcrLine(NamedTuple):
    """Coordinates are in points from the top left of the upright page, corrected for skew."""

    words: list[OcrWord]
    baseline: float
    size: float
    block: int


class OcrResult(NamedTuple):
    """`problem` is the cause and remedy if text is missing or unreliable.

    `to_display` has the coefficients a to f, as in PDF, of the transformation from the coordinates
    of `lines` to those of the page as it is displayed.
    """

    lines: list[OcrLine]
    rules: list[Box]
    page_height: float = 0.0
    problem: str | None = None
    to_display: tuple[float, ...] = (1, 0, 0, 1, 0, 0)
