"""Encode page images within a size budget. Runs in a worker process.

Lossy WebP needs about 240 KB for a page of text. Lossless WebP needs 65 KB with four levels a color
channel and 35 KB with two. Those are used unless they would erase pale text or distort a picture.
"""

import io
from collections.abc import Iterator
from functools import cache

from PIL import Image, ImageChops

from leadline.documents.readers.base import InputFile
from leadline.documents.readers.page_rendering import iter_renderings

_DPI = 144
_MAX_PIXELS = 6_000_000
_REDUCED_SCALE = 0.75
# The levels a channel, the scale, and the least budget that is worth the attempt. Best first.
_QUANTIZATIONS = ((4, 1.0, 50_000), (2, 1.0, 30_000), (2, _REDUCED_SCALE, 0))
_MIN_LOSSY_BYTES = 150_000
# Fidelity compares the means of blocks of about one character.
_BLOCK_PIXELS = 12
_MAX_BLOCK_ERROR_BY_LEVELS = {2: 36, 4: 24}
_MAX_DISTORTED_FRACTION = 0.01
_MIN_TEXT_CONTRAST = 6
_MAX_ERASED_BLOCKS = 2


def iter_parts(
    file: InputFile, is_pdf: bool, pages: list[int], max_bytes: int
) -> Iterator[tuple[bytes, float, float, float, float]]:
    """Yield each page's WebP data, then its width, height and content's extent in points."""
    for image, width, height in iter_renderings(file, is_pdf, pages, _DPI):
        scaled = _scale_image(image, min(1, (_MAX_PIXELS / (image.width * image.height)) ** 0.5))
        content = scaled.convert("L").point([255] * 235 + [0] * 21).getbbox()
        left, _, right, _ = content or (0, 0, *scaled.size)
        ratio = width / scaled.width
        yield encode_image(scaled, max_bytes), width, height, left * ratio, right * ratio


def encode_image(image: Image.Image, max_bytes: int) -> bytes:
    """Return the best WebP within `max_bytes`, or else the smallest one that is legible."""
    image = image.convert("RGB")
    if max_bytes >= _MIN_LOSSY_BYTES and len(lossy := _encode_lossy(image)) <= max_bytes:
        return lossy
    for level_count, scale, min_bytes in _QUANTIZATIONS:
        if max_bytes >= min_bytes:
            data = _encode_quantized(_scale_image(image, scale), level_count)
            if data and (len(data) <= max_bytes or scale == _REDUCED_SCALE):
                return data
    reduced = _scale_image(image, _REDUCED_SCALE)
    return _encode_quantized(reduced, 4) or _encode_lossy(reduced)


def _scale_image(image: Image.Image, scale: float) -> Image.Image:
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    return image if size == image.size else image.resize(size, Image.Resampling.BICUBIC)


def _encode_quantized(image: Image.Image, level_count: int) -> bytes | None:
    """Encode `image` with `level_count` levels a channel, or return None if content is lost."""
    lookup_table = _build_lookup_table(level_count)
    quantized = image.point(lookup_table)
    expected, actual = image.reduce(_BLOCK_PIXELS), quantized.reduce(_BLOCK_PIXELS)
    errors = ImageChops.difference(expected, actual).split()
    max_error = _MAX_BLOCK_ERROR_BY_LEVELS[level_count]
    distorted_count = max(sum(band.histogram()[max_error:]) for band in errors)
    if distorted_count > _MAX_DISTORTED_FRACTION * actual.width * actual.height:
        return None
    # Text varies along both axes, unlike a rule or a shaded row, which may be lost.
    pale = image.convert("L").point([x if lookup_table[x] == 255 else 255 for x in range(256)])
    horizontal, vertical = (
        ImageChops.difference(pale, ImageChops.offset(pale, *offset)).reduce(_BLOCK_PIXELS)
        for offset in ((2, 0), (0, 2))
    )
    blank = actual.convert("L").point([0] * 255 + [255])
    erased = ImageChops.darker(ImageChops.darker(horizontal, vertical), blank)
    if sum(erased.histogram()[_MIN_TEXT_CONTRAST:]) > _MAX_ERASED_BLOCKS:
        return None
    return _encode_webp(quantized, lossless=True, method=1, quality=0)


@cache
def _build_lookup_table(level_count: int) -> list[int]:
    step = 255 / (level_count - 1)
    # With two levels, a threshold at the midpoint would break thin strokes.
    bias = 32 if level_count == 2 else 0
    return [round(round((value - bias) / step) * step) for value in range(256)] * 3


def _encode_lossy(image: Image.Image) -> bytes:
    return _encode_webp(image, quality=60, method=2)


def _encode_webp(image: Image.Image, **options: int) -> bytes:
    stream = io.BytesIO()
    image.save(stream, "WEBP", **options)
    return stream.getvalue()
