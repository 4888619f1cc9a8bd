"""Read PDF: load lines with PDFium, then remove margins and detect paragraphs and headings."""

import logging
import os
import sys
from contextlib import closing
from dataclasses import replace
from itertools import groupby

from leadline.documents.isolation import WorkerCrashedError, run_isolated
from leadline.documents.readers.base import (
    ContentWriter,
    DocumentParseError,
    InputFile,
    ParsedContent,
)
from leadline.documents.readers.pdf.block_order import sort_blocks
from leadline.documents.readers.pdf.margins import strip_margins
from leadline.documents.readers.pdf.paragraphs import (
    compute_body_font_size,
    detect_heading_levels,
    find_paragraphs,
    merge_hyphenated_words,
)
from leadline.documents.readers.pdf.table_flow import collapse_table_lines, write_table_parts
from leadline.documents.readers.pdf.types import PdfMetadata, PdfPageContent

logger = logging.getLogger(__name__)

_TRUNCATED_MESSAGE = "is truncated, so pages may be missing. Download or save it again."
_ALL_OMITTED_MESSAGE = (
    "has only watermarks, or struck or hidden text. Check that it is the right file."
)
_BLANK_MESSAGE = "has only blank pages, or pictures without text. Check that it is the right file."


def read_pdf(file: InputFile) -> ParsedContent:
    pages, metadata = _load_pages(file)
    if any(page.ocr_reason or page.pictures for page in pages):
        from leadline.documents.readers.pdf.scans import apply_ocr

        apply_ocr(file, pages, "leadline.documents.readers.pdf.pictures")
    is_truncated = b"%%EOF" not in file.data.rstrip(b"\0 \r\n")[-4096:]
    return build_page_content(pages, metadata, is_truncated=is_truncated)


def build_page_content(
    pages: list[PdfPageContent], metadata: PdfMetadata, *, is_truncated: bool = False
) -> ParsedContent:
    """Join the lines of `pages` into paragraphs and headings."""
    printed_numbers = strip_margins(pages)
    lines = [line for page in pages for line in sort_blocks(page.lines)]
    skipped_pages = [(n, page.skip_reason) for n, page in enumerate(pages, 1) if page.skip_reason]
    if not lines:
        reasons = [*metadata.skip_reasons, *(reason for _, reason in skipped_pages), _BLANK_MESSAGE]
        if any(page.omitted_texts for page in pages):
            reasons.insert(-1, _ALL_OMITTED_MESSAGE)
        raise DocumentParseError(_TRUNCATED_MESSAGE if is_truncated else reasons[0])
    size = compute_body_font_size(lines)
    paragraphs = find_paragraphs(collapse_table_lines(lines), size)
    merge_hyphenated_words(paragraphs)
    levels = detect_heading_levels(paragraphs, metadata.bookmarks, size)

    writer = ContentWriter()
    pages_started = 0
    for index, paragraph in enumerate(paragraphs):
        separator = "\n\n"
        for page, group in groupby(paragraph, key=lambda line: line.page):
            for _ in range(pages_started, page + 1):
                writer.start_page()
            if paragraph[0].table:
                write_table_parts(writer, paragraph, pages)
                pages_started = paragraph[-1].page + 1
                break
            pages_started = page + 1
            part = list(group)
            writer.is_ocr = any(line.is_ocr for line in part)
            text = "".join([line.text + line.ending for line in part[:-1]]) + part[-1].text
            if index in levels:
                writer.write_heading(text, levels[index])
            else:
                writer.write(text, separator=separator)
            separator = part[-1].ending
    for _ in range(pages_started, len(pages)):
        writer.start_page()

    for number, page_content in enumerate(pages, 1):
        for kind, omitted_text in page_content.omitted_texts.items():
            writer.count_omitted_text(kind, omitted_text, number)
    writer.skipped_parts += [*skipped_pages, *((None, reason) for reason in metadata.skip_reasons)]
    if is_truncated:
        writer.skipped_parts.append((None, _TRUNCATED_MESSAGE))
    return replace(writer.build_content(), page_labels=_select_page_labels(pages, printed_numbers))


def _select_page_labels(
    pages: list[PdfPageContent], printed_numbers: list[str | None]
) -> list[str | None]:
    """Return the PDF's page labels, or `printed_numbers` if the labels are just 1, 2, 3, ..."""
    if any(page.label and page.label != str(n) for n, page in enumerate(pages, 1)):
        return [page.label or None for page in pages]
    return printed_numbers if any(printed_numbers) else []


_WORKER_MODULE = "leadline.documents.readers.pdf.pages"
_BYTES_PER_WORKER = 400_000
# Each worker has a copy of the file.
_MAX_COPIED_BYTES = 200_000_000
_MAX_WORKERS = 4
_MAX_FAILURES = 3
_REPRINT_HINT = "Print it to a new PDF."
_PAGE_FAILED_MESSAGE = (
    f"is damaged, or too complex to read within the limits of time and memory. {_REPRINT_HINT}"
)
_PAGE_SKIPPED_MESSAGE = (
    f"was not tried, after {_MAX_FAILURES} pages that could not be read. {_REPRINT_HINT}"
)


def _load_pages(file: InputFile) -> tuple[list[PdfPageContent], PdfMetadata]:
    """Read all pages in worker processes, and resume after a page that crashes its worker."""
    pages: list[PdfPageContent] = []
    metadata = None
    worker_count = _compute_worker_count(len(file.data))
    for _ in range(_MAX_FAILURES):
        calls = [(file, len(pages) + offset, worker_count) for offset in range(worker_count)]
        try:
            with closing(run_isolated(_WORKER_MODULE, calls)) as parts:
                for part in parts:
                    if isinstance(part, PdfPageContent):
                        pages.append(part)
                    else:
                        metadata = metadata or part
            break
        except WorkerCrashedError as error:
            if metadata is None:
                raise DocumentParseError(_PAGE_FAILED_MESSAGE) from error
            logger.info("PDF worker crashed or exceeded a limit on page %d", len(pages) + 1)
            if len(pages) < metadata.page_count:
                pages.append(PdfPageContent(skip_reason=_PAGE_FAILED_MESSAGE))
    assert metadata is not None
    for _ in range(len(pages), metadata.page_count):
        pages.append(PdfPageContent(skip_reason=_PAGE_SKIPPED_MESSAGE))
    return pages, metadata


def _compute_worker_count(size_bytes: int) -> int:
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        return 1  # The other cores are reading other files.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    max_by_size = min(size_bytes // _BYTES_PER_WORKER, _MAX_COPIED_BYTES // size_bytes)
    return max(1, min(max_by_size, cores, _MAX_WORKERS))
