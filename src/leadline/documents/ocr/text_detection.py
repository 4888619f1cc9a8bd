"""Decide in milliseconds whether an image may hold text, so that photographs cost no OCR.

In a narrow vertical strip, a line of text is a band of pixel rows that cross many strokes, between
rows that cross almost none. The texture of a photograph has no such empty rows.
"""

import io
import re
from itertools import accumulate
from typing import NamedTuple

from PIL import Image, ImageChops, ImageFilter, ImageStat

SAMPLE_PIXELS = 1_200_000
_STRIP_WIDTH = 128
_MIN_INK_CONTRAST = 20
_MIN_CONTRAST_TO_BACKGROUND = 32
# A row's class by its stroke count: empty but for table rules, sparse, or dense.
_ROW_CLASSES = (b"..." + b"ss").ljust(256, b"D")
_BAND = re.compile(rb"[sD]{4,}")
_MAX_BAND_HEIGHT = 70
_MIN_DRAFT_PIXELS = 100
_MAX_AREA_IN_BOTH_DIRECTIONS = 0.33


class TextEvidence(NamedTuple):
    """`stroke_share` of all strokes lie in the `band_count` bands, which cover `area_share`."""

    band_count: int
    stroke_share: float
    area_share: float


def has_text_lines(image: Image.Image) -> bool:
    """Return whether the grayscale `image` shows at least a few words, in any orientation."""
    return any(
        item.band_count >= 3 and item.stroke_share >= (0.4 if item.band_count >= 40 else 0.5)
        for item in measure_text_evidence(image)
    )


def is_mostly_text(image: Image.Image) -> bool:
    """Return whether `image` is a picture of text or of a table, and no chart or logo."""
    horizontal, vertical = measure_text_evidence(image)
    # The rules of a table add strokes outside the bands, and a sparse table has little area.
    return any(
        item.band_count >= 6 and item.stroke_share >= min_strokes and item.area_share >= min_area
        for item, min_strokes, min_area in (
            (horizontal, 0.55, 0.12),
            (horizontal, 0.75, 0.05),
            (vertical, 0.75, 0.12),
        )
    )


def is_jpeg_photograph(data: bytes) -> bool:
    """Return whether no tone dominates the JPEG `data`, decoded at a reduced size."""
    from PIL.JpegImagePlugin import JpegImageFile

    try:
        image = JpegImageFile(io.BytesIO(data))
        image.draft("L", (_MIN_DRAFT_PIXELS, _MIN_DRAFT_PIXELS))
        totals = [0, *accumulate(image.convert("L").histogram())]
    except OSError, SyntaxError, ValueError:
        return False

    def compute_share(min_tone: int, tone_count: int) -> float:
        ranges = zip(totals[min_tone:], totals[min_tone + tone_count :], strict=False)
        return max(end - start for start, end in ranges) / totals[-1]

    # Paper is light but may be uneven. A dark background is drawn, and so is flat.
    return compute_share(110, 64) < 0.45 and compute_share(0, 8) < 0.35


def is_marked_paper(image: Image.Image) -> bool:
    """Return whether `image` is mostly one light tone with some ink, as even a poor scan is."""
    histogram = image.histogram()
    paper, pixel_count = max(range(256), key=histogram.__getitem__), sum(histogram)
    paper_count = sum(histogram[max(paper - _MIN_CONTRAST_TO_BACKGROUND, 0) :])
    return paper > 150 and 0.75 < paper_count / pixel_count < 0.9997


def measure_text_evidence(image: Image.Image) -> tuple[TextEvidence, TextEvidence]:
    """Return the evidence for horizontal and for vertical lines of text."""
    if (scale := (SAMPLE_PIXELS / (image.width * image.height)) ** 0.5) < 0.9:
        size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
        image = image.resize(size, Image.Resampling.BOX)
    if has_dark_background(image):
        image = ImageChops.invert(image)
    # A local threshold tolerates the uneven light of a photographed page.
    contrast = ImageChops.subtract(image.filter(ImageFilter.BoxBlur(8)), image)
    ink = contrast.point([int(value > _MIN_INK_CONTRAST) for value in range(256)])
    evidence = _measure_bands(ink), _measure_bands(ink.transpose(Image.Transpose.TRANSPOSE))
    # Grain forms bands by chance, everywhere and in both directions.
    if min(item.area_share for item in evidence) > _MAX_AREA_IN_BOTH_DIRECTIONS:
        histogram = contrast.histogram()
        if sum(histogram[5:_MIN_INK_CONTRAST]) > sum(histogram[_MIN_INK_CONTRAST:]):
            return TextEvidence(0, 0, 0), TextEvidence(0, 0, 0)
    return evidence


def has_dark_background(image: Image.Image) -> bool:
    """Return whether the ink is lighter than the background: the mean then exceeds the median."""
    statistics = ImageStat.Stat(image)
    return statistics.median[0] < min(statistics.mean[0], 100)


def _measure_bands(ink: Image.Image) -> TextEvidence:
    stroke_starts = ImageChops.subtract(ink, ImageChops.offset(ink, 1, 0))
    # The mean of 0 or _STRIP_WIDTH over a strip's row is its count of strokes.
    padded = stroke_starts.crop((0, 0, ink.width + -ink.width % _STRIP_WIDTH, ink.height))
    means = padded.point([0] + [_STRIP_WIDTH] * 255).reduce((_STRIP_WIDTH, 1))
    counts = means.transpose(Image.Transpose.TRANSPOSE).tobytes()
    band_count = stroke_count = row_count = 0
    for band in _BAND.finditer(counts.translate(_ROW_CLASSES)):
        if len(band[0]) <= _MAX_BAND_HEIGHT and band[0].count(b"D") >= max(3, len(band[0]) / 3):
            band_count += 1
            stroke_count += sum(counts[band.start() : band.end()])
            row_count += len(band[0])
    return TextEvidence(band_count, stroke_count / (sum(counts) or 1), row_count / len(counts))
