"""Find the scans and pictures of text in a PDF, and render them for OCR, in a worker process."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import pypdfium2
import pypdfium2.raw as pdfium

from leadline.documents import limits
from leadline.documents.ocr.types import OCR_DPI, Box, OcrRegion, Raster
from leadline.documents.readers.base import InputFile
from leadline.documents.readers.pdf.objects import PageObjects, Rect
from leadline.documents.readers.pdf.types import PdfPageContent

if TYPE_CHECKING:
    from PIL.Image import Image

# A scan may have a short stamp as real text, and any amount of text in its margins.
_MAX_STAMP_CHARACTERS = 70
# More text, such as a signing service's banner, makes a scan only if its pixels show far more.
_MAX_BANNER_CHARACTERS = 400
_MARGIN_SHARE = 0.12
_MIN_SCAN_COVERAGE = 0.6
_MIN_IMAGE_COVERAGE = 0.2
_MIN_OUTLINED_LETTERS = 100
_MIN_PICTURE_POINTS = (140, 28)
_MAX_PICTURES_PER_PAGE = 20
_SAMPLE_DPI = 110
_MAX_SAMPLE_PIXELS = 1_400_000


def request_ocr(objects: PageObjects, content: PdfPageContent) -> None:
    """Set `content.ocr_reason` if the page is a scan, else list its pictures of text."""
    character_count = sum(
        len(line.text)
        for line in content.lines
        if _MARGIN_SHARE < line.from_top / (line.page_height or 1) < 1 - _MARGIN_SHARE
    )
    page = objects.page
    images = {objects.get_rect(n): n for n in objects.iter_graphics(pdfium.FPDF_PAGEOBJ_IMAGE)}
    if character_count <= _MAX_BANNER_CHARACTERS:
        if images and content.lines and pdfium.FPDF_TEXTRENDERMODE_INVISIBLE in objects.modes:
            return
        content.ocr_reason = _detect_scan(objects, images, character_count)
    if not content.ocr_reason:
        candidates = [box for box in images if _may_be_figure(objects, box)]
        content.pictures = [
            (*box,)
            for box in candidates[:_MAX_PICTURES_PER_PAGE]
            if not _is_photograph(objects, images[box]) and _is_picture_of_text(page, box)
        ]


def _detect_scan(objects: PageObjects, images: dict[Rect, int], character_count: int) -> str | None:
    """Return why a page with little text needs OCR. A blank page or a photograph needs none."""
    width, height = objects.page.get_size()
    coverage = sum(box.width * box.height for box in images) / (width * height or 1)
    path_count = sum(1 for _ in objects.iter_graphics(pdfium.FPDF_PAGEOBJ_PATH))
    if coverage > (_MIN_SCAN_COVERAGE if character_count else _MIN_IMAGE_COVERAGE):
        reason = "is scanned or an image, with no text layer."
    elif not character_count and path_count >= _MIN_OUTLINED_LETTERS:
        reason = "is a drawing, with no text layer."
    else:
        return None
    has_banner = character_count > _MAX_STAMP_CHARACTERS
    if character_count and all(_is_photograph(objects, index) for index in images.values()):
        return None
    if has_banner and width > height:  # A slide with a background.
        return None
    from leadline.documents.ocr import text_detection

    sample = _render_sample(objects.page, None)
    if has_banner:
        # The real text explains about one band for every ten characters, at most.
        evidence, _ = text_detection.measure_text_evidence(sample)
        is_scan = evidence.stroke_share > 0.6 and evidence.band_count > character_count / 4
    else:
        is_scan = text_detection.is_marked_paper(sample) or text_detection.has_text_lines(sample)
    return reason if is_scan else None


def _may_be_figure(objects: PageObjects, box: Rect) -> bool:
    """Return whether `box` is too large for an icon, and is neither letterhead nor background."""
    left, bottom, right, top = box
    _, page_bottom, _, page_top = objects.page.get_bbox()
    margin = _MARGIN_SHARE * (page_top - page_bottom)
    sides = sorted((box.width, box.height), reverse=True)
    if any(side < minimum for side, minimum in zip(sides, _MIN_PICTURE_POINTS, strict=True)):
        return False
    if bottom > page_top - margin or top < page_bottom + margin:
        return False
    return not objects.find_text(left + 2, bottom + 2, right - 2, top - 2)


def _is_photograph(objects: PageObjects, index: int) -> bool:
    """Return whether the image is a JPEG without a background, which needs no rendering."""
    # Without `page`, the wrapper would own the object and destroy it.
    image = pypdfium2.PdfObject(objects.get_pointer(index), page=objects.page)
    if image.get_filters()[-1:] != ["DCTDecode"]:
        return False
    from leadline.documents.ocr.text_detection import is_jpeg_photograph

    return is_jpeg_photograph(bytes(image.get_data(decode_simple=True)))


def _is_picture_of_text(page: pypdfium2.PdfPage, box: Box) -> bool:
    from leadline.documents.ocr.text_detection import is_mostly_text

    return is_mostly_text(_render_sample(page, box))


def _render_sample(page: pypdfium2.PdfPage, box: Box | None) -> Image:
    from PIL import Image

    raster = _render_region(page, box, _SAMPLE_DPI, _MAX_SAMPLE_PIXELS)
    return Image.frombytes("L", raster.size, raster.pixels)


def _render_region(page: pypdfium2.PdfPage, box: Box | None, dpi: float, max_pixels: int) -> Raster:
    """Render `box`, or the whole page, as it is displayed."""
    page_width, page_height = page.get_size()
    left, top, right, bottom = 0, 0, page_width, page_height
    if box:
        converter = pypdfium2.PdfPosConv(page, (0, 0, round(page_width), round(page_height), 0))
        xs, ys = zip(converter.to_bitmap(*box[:2]), converter.to_bitmap(*box[2:]), strict=True)
        left, right = max(min(xs) - 1, 0), min(max(xs) + 1, right)
        top, bottom = max(min(ys) - 1, 0), min(max(ys) + 1, bottom)
    width, height = max(right - left, 1), max(bottom - top, 1)
    scale = min(dpi / 72, (max_pixels / (width * height)) ** 0.5)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    with closing(pypdfium2.PdfBitmap.new_native(*size, pdfium.FPDFBitmap_Gray)) as bitmap:
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, *size)
        viewport = (round(value * scale) for value in (-left, -top, page_width, page_height))
        pdfium.FPDF_RenderPageBitmap(bitmap, page, *viewport, 0, pdfium.FPDF_ANNOT)
        return Raster(
            bytes(bitmap.buffer), size, 72 * scale, (left, top), page_height if box else None
        )


def iter_parts(file: InputFile, regions: Sequence[OcrRegion]) -> Iterator[Raster]:
    """Yield the raster of each of `regions`."""
    from leadline.documents.readers.pdf.pages import open_pdf

    with closing(open_pdf(file)) as pdf:
        for region in regions:
            with closing(pdf[region.page]) as page:
                yield _render_region(page, region.box, OCR_DPI, limits.MAX_OCR_PIXELS)
