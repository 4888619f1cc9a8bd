"""Open a PDF and read each page as a viewer displays it. Runs in a worker process."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice

import pypdfium2
import pypdfium2.raw as pdfium

from leadline.documents.readers.base import (
    DocumentParseError,
    InputFile,
    build_corruption_error,
    describe_skipped_attachment,
)
from leadline.documents.readers.pdf import clipping
from leadline.documents.readers.pdf.annotations import read_annotations
from leadline.documents.readers.pdf.fields import insert_values
from leadline.documents.readers.pdf.lines import LineReader
from leadline.documents.readers.pdf.order import sort_lines
from leadline.documents.readers.pdf.page_text import load_page_text
from leadline.documents.readers.pdf.pictures import request_ocr
from leadline.documents.readers.pdf.repair import RepairedPdf, rebuild_page_tree
from leadline.documents.readers.pdf.tables import extract_tables
from leadline.documents.readers.pdf.types import (
    Bookmark,
    PdfMetadata,
    PdfPageContent,
)

# Other attachments are print settings, or a duplicate of an invoice's data.
_DOCUMENT_NAME = re.compile(r"\.(?:pdf|docx?|xlsx?|pptx?|od[ts]|rtf|txt|csv|html?|eml|msg)\Z", re.I)


def iter_parts(file: InputFile, start: int, step: int) -> Iterator[PdfMetadata | PdfPageContent]:
    """Yield the metadata, then every `step`th page. Runs isolated: PDFium is not thread-safe."""
    with closing(open_pdf(file)) as pdf:
        yield PdfMetadata(len(pdf), _read_bookmarks(pdf), list(_iter_skipped_parts(pdf)))
        pdf.init_forms()
        has_layers = clipping.has_layers(file.data)
        for index in range(start, len(pdf), step):
            yield _read_page(pdf, index, has_layers)


def open_pdf(file: InputFile) -> pypdfium2.PdfDocument:
    # One password applies to all files, but a file that needs none rejects any password.
    for password in dict.fromkeys((None, file.password or None)):
        try:
            return pypdfium2.PdfDocument(file.data, password=password)
        except pypdfium2.PdfiumError as error:
            if error.err_code == pdfium.FPDF_ERR_SECURITY:
                reason = "is encrypted with a certificate or DRM. Save an unprotected copy."
                raise DocumentParseError(reason, kind="encrypted") from error
            if error.err_code != pdfium.FPDF_ERR_PASSWORD:
                if repaired := rebuild_page_tree(file.data):
                    return repaired
                raise build_corruption_error("not a valid PDF") from error
    hint = "That password is wrong: check" if file.password else "Pass its password as"
    raise DocumentParseError(f"is encrypted. {hint} `password`.", kind="encrypted")


def _iter_skipped_parts(pdf: pypdfium2.PdfDocument) -> Iterator[str]:
    """Yield skip reasons for an XFA form or attachments, whose page may be only a placeholder."""
    if isinstance(pdf, RepairedPdf):
        yield "is damaged, so pages may be missing or out of order. Download or save it again."
    if pdf.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
        yield "is an XFA form, whose fields only Acrobat shows. Print it to a new PDF there."
    with suppress(pypdfium2.PdfiumError, UnicodeError):
        for index in range(pdf.count_attachments()):
            if _DOCUMENT_NAME.search(name := pdf.get_attachment(index).get_name()):
                yield describe_skipped_attachment(name)


def _read_page(pdf: pypdfium2.PdfDocument, index: int, has_layers: bool) -> PdfPageContent:
    try:
        with closing(pdf[index]) as page:
            annotations = read_annotations(pdf, page, index)
            page_text = load_page_text(page, annotations, has_layers=has_layers)
            content = PdfPageContent(label=pdf.get_page_label(index))
            content.omitted_texts = page_text.omitted_texts
            content.ocr_reason = page_text.font_problem
            reader = LineReader(page_text, index)
            content.lines = sort_lines(reader.read_lines(), page_text.objects, reader)
            if annotations.values:
                content.lines = insert_values(content.lines, annotations.values, reader)
            if content.ocr_reason and isinstance(pdf, RepairedPdf):
                # Without its fonts, the page renders as wrongly as it reads.
                content.ocr_reason = None
                content.skip_reason = str(build_corruption_error("a page's fonts are missing"))
            elif not content.ocr_reason:
                request_ocr(page_text.objects, content)
            content.lines = extract_tables(page_text.objects, content.lines, reader.measure_words)
            return content
    except pypdfium2.PdfiumError:
        return PdfPageContent(skip_reason=str(build_corruption_error("a page does not load")))


def _read_bookmarks(pdf: pypdfium2.PdfDocument) -> list[Bookmark]:
    """Return the bookmarks, or none if most are sentences: Word bookmarks numbered paragraphs."""

    def iter_bookmarks() -> Iterator[Bookmark]:
        for entry in pdf.get_toc():
            destination = entry.get_dest()
            if destination and (page := destination.get_index()) is not None:
                yield Bookmark(page, entry.level + 1, entry.get_title().strip())

    try:
        sample = [bookmark.title for bookmark in islice(iter_bookmarks(), 30)]
        sentences = sum(len(title) > 150 or title.endswith((".", ";", ":")) for title in sample)
        return [] if sentences > len(sample) / 2 else list(iter_bookmarks())
    except pypdfium2.PdfiumError, UnicodeError:
        return []
