"""Render the pages of a PDF or an image file in color. Runs in a worker process."""

import io
from collections.abc import Iterator
from contextlib import closing

from PIL import Image

from leadline.documents import limits
from leadline.documents.readers.base import DocumentParseError, InputFile
from leadline.documents.readers.image_frames import flatten_frame, get_resolution, open_image
from leadline.documents.readers.pdf.pages import open_pdf

# WebP allows 16,383 pixels a side.
_MAX_SIDE_PIXELS = 6000

# An image with the page's width and height in points.
Rendering = tuple[Image.Image, float, float]


def iter_parts(
    file: InputFile, is_pdf: bool, pages: list[int], dpi: float
) -> Iterator[tuple[bytes, str, float, float]]:
    """Yield the fields of a `PageImage` for each of the 1-based `pages`."""
    for image, width, height in iter_renderings(file, is_pdf, pages, dpi):
        stream = io.BytesIO()
        image.save(stream, "WEBP", quality=70, method=0)
        yield stream.getvalue(), "image/webp", width, height


def iter_renderings(
    file: InputFile, is_pdf: bool, pages: list[int], dpi: float
) -> Iterator[Rendering]:
    """Yield the unencoded image of each of the 1-based `pages`."""
    return (_iter_pdf_pages if is_pdf else _iter_frames)(file, pages, dpi)


def _iter_pdf_pages(file: InputFile, pages: list[int], dpi: float) -> Iterator[Rendering]:
    with closing(open_pdf(file)) as pdf:
        pdf.init_forms()
        for number in pages:
            with closing(pdf[_get_page_index(number, len(pdf))]) as page:
                width, height = page.get_size()
                yield page.render(_compute_scale(width, height, dpi)).to_pil(), width, height


def _iter_frames(file: InputFile, pages: list[int], dpi: float) -> Iterator[Rendering]:
    image, frame_count = open_image(file.data)
    for number in pages:
        image.seek(_get_page_index(number, frame_count))
        if image.width * image.height > limits.MAX_IMAGE_PIXELS:
            limit = limits.MAX_IMAGE_PIXELS
            raise DocumentParseError(f"exceeds the limit of {limit:,} pixels. Scale it down.")
        x_dpi, y_dpi = get_resolution(image)
        frame = flatten_frame(image).convert("RGB")
        width, height = 72 * frame.width / x_dpi, 72 * frame.height / y_dpi
        scale = _compute_scale(width, height, dpi)
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        yield frame.resize(size, Image.Resampling.BICUBIC), width, height


def _get_page_index(number: int, page_count: int) -> int:
    if not 1 <= number <= page_count:
        raise DocumentParseError(f"has no page {number}. `page` must be in [1, {page_count}].")
    return number - 1


def _compute_scale(width_points: float, height_points: float, dpi: float) -> float:
    return min(dpi / 72, _MAX_SIDE_PIXELS / max(width_points, height_points))
