"""Read PNG, JPEG and TIFF files with OCR, as the pages of a scanned document."""

from contextlib import closing

from leadline.documents.access import EXCLUSION_REASONS
from leadline.documents.isolation import WorkerCrashedError, run_isolated
from leadline.documents.readers.base import DocumentParseError, InputFile, ParsedContent
from leadline.documents.readers.pdf.reader import build_page_content
from leadline.documents.readers.pdf.types import PdfMetadata, PdfPageContent

_WORKER_MODULE = "leadline.documents.readers.image_frames"
_MAX_LOGO_WORDS = 2
_DECODING_FAILED_MESSAGE = (
    "is damaged, or too large to decode within the limits of time and memory. Save it again."
)


def read_image(file: InputFile) -> ParsedContent:
    pages: list[PdfPageContent] = []
    try:
        with closing(run_isolated(_WORKER_MODULE, [(file, None)])) as frames:
            pages.extend(frames)
    except WorkerCrashedError as error:
        if not pages:
            raise DocumentParseError(_DECODING_FAILED_MESSAGE) from error
        reason = f"ends the readable pages: it {_DECODING_FAILED_MESSAGE}"
        pages.append(PdfPageContent(skip_reason=reason))
    if any(page.ocr_reason for page in pages):
        from leadline.documents.readers.pdf.scans import apply_ocr

        apply_ocr(file, pages, _WORKER_MODULE)
    word_count = sum(len(line.text.split()) for page in pages for line in page.lines)
    if word_count <= _MAX_LOGO_WORDS and not any(page.skip_reason for page in pages):
        raise DocumentParseError(EXCLUSION_REASONS["picture"], kind="picture")
    return build_page_content(pages, PdfMetadata(len(pages), [], []))
