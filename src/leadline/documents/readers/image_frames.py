"""Decode the frames of an image file with Pillow. Runs in a worker process."""

import io
from collections.abc import Iterator, Sequence

from PIL import Image, ImageOps, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from leadline.documents import limits
from leadline.documents.ocr.text_detection import SAMPLE_PIXELS, has_text_lines, is_marked_paper
from leadline.documents.ocr.types import OCR_DPI, OcrRegion, Raster
from leadline.documents.readers.base import DocumentParseError, InputFile, build_corruption_error
from leadline.documents.readers.pdf.types import PdfPageContent

DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, KeyError)
_MAX_ICON_PIXELS = 128
# Lower resolutions are those of screens, or a program's default.
_MIN_SCAN_DPI = 150
_MAX_SCAN_DPI = 2400
_SCREEN_DPI = 100
_PAGE_WIDTH_INCHES = 8.3


def iter_parts(
    file: InputFile, regions: Sequence[OcrRegion] | None
) -> Iterator[PdfPageContent | Raster]:
    """Yield the raster of each of `regions`, or without them whether each frame needs OCR."""
    image, frame_count = open_image(file.data)
    if regions is None:
        yield from (_inspect_frame(image, index, frame_count) for index in range(frame_count))
    else:
        yield from (render_frame(image, region.page) for region in regions)


def open_image(data: bytes) -> tuple[Image.Image, int]:
    """Open `data` without decoding it. `Image.open` would apply Pillow's global pixel limit."""
    image: Image.Image
    try:
        if data.startswith(b"\x89PNG"):
            return PngImagePlugin.PngImageFile(io.BytesIO(data)), 1
        if data.startswith(b"\xff\xd8"):
            return JpegImagePlugin.JpegImageFile(io.BytesIO(data)), 1
        image = TiffImagePlugin.TiffImageFile(io.BytesIO(data))
        for frame_count in range(1, limits.MAX_IMAGE_PAGES + 1):
            try:
                image.seek(frame_count)
            except EOFError:
                return image, frame_count
            except DECODING_ERRORS:  # This frame is reported as damaged, and the others are read.
                return TiffImagePlugin.TiffImageFile(io.BytesIO(data)), frame_count + 1
    except DECODING_ERRORS as error:
        raise build_corruption_error("not a valid image") from error
    raise DocumentParseError(f"exceeds the limit of {limits.MAX_IMAGE_PAGES:,} pages. Split it.")


def _inspect_frame(image: Image.Image, index: int, frame_count: int) -> PdfPageContent:
    try:
        image.seek(index)
        if image.width * image.height > limits.MAX_IMAGE_PIXELS:
            reason = f"exceeds the limit of {limits.MAX_IMAGE_PIXELS:,} pixels. Scale it down."
            return PdfPageContent(skip_reason=reason)
        if max(image.size) <= _MAX_ICON_PIXELS:
            return PdfPageContent()
        # JPEG decodes several times faster at a reduced size.
        scale = min(1, (SAMPLE_PIXELS / 2 / (image.width * image.height)) ** 0.5)
        image.draft("L", (max(int(image.width * scale), 1), max(int(image.height * scale), 1)))
        sample = convert_to_gray(image)
    except DECODING_ERRORS:
        return PdfPageContent(skip_reason=str(build_corruption_error("its pixels do not load")))
    if has_text_lines(sample) or (frame_count > 1 and is_marked_paper(sample)):
        return PdfPageContent(ocr_reason="is an image.")
    return PdfPageContent()


def render_frame(image: Image.Image, index: int) -> Raster:
    """Return the frame at OCR_DPI, with square pixels, which a fax does not have."""
    image.seek(index)
    x_dpi, y_dpi = get_resolution(image)
    gray = convert_to_gray(image)
    width_inches, height_inches = gray.width / x_dpi, gray.height / y_dpi
    dpi = min(OCR_DPI, (limits.MAX_OCR_PIXELS / (width_inches * height_inches)) ** 0.5)
    size = max(round(width_inches * dpi), 1), max(round(height_inches * dpi), 1)
    return Raster(gray.resize(size, Image.Resampling.BICUBIC).tobytes(), size, dpi)


def get_resolution(image: Image.Image) -> tuple[float, float]:
    """Return the frame's horizontal and vertical dpi, estimated if it declares none of a scan."""
    x_dpi, y_dpi = map(float, image.info.get("dpi", (0, 0)))
    if not (_MIN_SCAN_DPI <= x_dpi <= _MAX_SCAN_DPI and x_dpi / 3 < y_dpi < x_dpi * 3):
        x_dpi = y_dpi = max(min(image.size) / _PAGE_WIDTH_INCHES, _SCREEN_DPI)
    return x_dpi, y_dpi


def convert_to_gray(image: Image.Image) -> Image.Image:
    return flatten_frame(image).convert("L")


def flatten_frame(image: Image.Image) -> Image.Image:
    """Return the current frame in the 8-bit range on white, turned by its EXIF orientation."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # `convert` clips values above 255.
        image = image.convert("F")
        maximum = image.getextrema()[1]
        assert not isinstance(maximum, tuple)
        image = image.point(lambda value: value * (255 / (maximum or 1)))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.getchannel("L") if image.mode == "LAB" else image
