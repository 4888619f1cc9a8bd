"""Decode the pictures of an office file, which `embedded_pictures` packs. Runs in a worker."""

import marshal
from collections.abc import Iterator, Sequence

from PIL import Image

from leadline.documents import limits
from leadline.documents.ocr.text_detection import is_jpeg_photograph, is_mostly_text
from leadline.documents.ocr.types import OcrRegion, Raster
from leadline.documents.readers.base import DocumentParseError, InputFile
from leadline.documents.readers.image_frames import (
    DECODING_ERRORS,
    convert_to_gray,
    open_image,
    render_frame,
)
from leadline.documents.readers.pdf.types import PdfPageContent

_MIN_WIDTH_PIXELS, _MIN_HEIGHT_PIXELS = 200, 40


def iter_parts(
    file: InputFile, regions: Sequence[OcrRegion] | None
) -> Iterator[PdfPageContent | Raster]:
    """Yield the raster of each of `regions`, or without them whether each picture needs OCR."""
    pictures = marshal.loads(file.data)
    if regions is None:
        for data, crop in pictures:
            yield PdfPageContent(
                ocr_reason="has a picture of text." if _has_text(data, crop) else None
            )
        return
    for region in regions:
        data, crop = pictures[region.page]
        yield render_frame(_crop_image(open_image(data)[0], crop), 0)


def _has_text(data: bytes, crop: tuple[float, ...]) -> bool:
    try:
        image, _ = open_image(data)
        return (
            image.width >= _MIN_WIDTH_PIXELS
            and image.height >= _MIN_HEIGHT_PIXELS
            and image.width * image.height <= limits.MAX_IMAGE_PIXELS
            and not is_jpeg_photograph(data)
            and is_mostly_text(convert_to_gray(_crop_image(image, crop)))
        )
    except (DocumentParseError, *DECODING_ERRORS):
        return False


def _crop_image(image: Image.Image, crop: tuple[float, ...]) -> Image.Image:
    image.seek(0)
    if not any(crop):
        return image
    (width, height), (left, top, right, bottom) = image.size, crop
    x, y = round(left * width), round(top * height)
    return image.crop((x, y, max(width * (1 - right), x + 1), max(height * (1 - bottom), y + 1)))
