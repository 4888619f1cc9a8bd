"""Find the boxes that spans of text occupy on the pages of a PDF or an image. Nothing is stored."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from leadline.core.document import Citation, Document, PageBox, Passage
from leadline.core.errors import UnreadableError
from leadline.documents.collection import read_permitted_bytes
from leadline.documents.isolation import WorkerCrashedError, run_isolated
from leadline.documents.labels.policy import Labels
from leadline.documents.ocr.session import configure_ocr
from leadline.documents.page_images import detect_page_format
from leadline.documents.readers.base import DocumentParseError, InputFile
from leadline.documents.readers.pdf.alignment import PageAligner, is_unambiguous
from leadline.documents.readers.pdf.types import Bounds, PdfPageContent, WordBounds
from leadline.documents.reading import read_document

_PACKAGE = "leadline.documents.readers.pdf"
# Several pages are aligned as one, each this far below the last. No PDF page is as tall.
_PAGE_PITCH_POINTS = 1_000_000
# Alignment is quadratic in the number of words, so longer spans are aligned page by page.
_MAX_JOINED_PAGES = 3


def find_boxes(
    span: Passage | Citation, *, labels: Labels = None, password: str | None = None
) -> tuple[PageBox, ...]:
    """Find the boxes of a passage or citation on the pages of its PDF or image.

    Only the span's pages are read, unless its text occurs there several times or came from OCR.

    Args:
        span: A passage or a citation. `Document.get_passage` builds one for any offsets. A relative
            `span.source` is resolved against the working directory.
        labels: The caller's labels. A labeled file is read only if they permit it.
        password: The password of an encrypted PDF.

    Returns:
        One box for each line or table cell, in the order of the text. Other formats have none.

    Raises:
        InputError: The file is missing, not permitted or unreadable, or no longer has this text on
            these pages (`kind` is "changed").
    """
    source, text = span.source, span.text if isinstance(span, Passage) else span.quote
    data = read_permitted_bytes(source, labels)
    page_format = detect_page_format(data)
    if span.page is None or page_format is None:
        return ()
    if page_format == "pdf":
        indexes = range(span.page - 1, span.page_end or span.page)
        if boxes := _find_unambiguous_boxes(InputFile(data, ".pdf", password), indexes, text):
            return boxes
    with configure_ocr(may_cache=not password):
        document = read_document(source, data, password=password, outline=False)
    if document.text[span.start : span.end] != text:
        reason = (
            f"has changed: its text at {span.start}:{span.end} differs. Read or index it again."
        )
        raise UnreadableError(source, reason, kind="changed")
    return compute_boxes(document, data, [(span.start, span.end)], password)[0]


def _find_unambiguous_boxes(file: InputFile, indexes: range, text: str) -> tuple[PageBox, ...]:
    """Return the boxes of `text` if it needs no context to be found on the pages `indexes`."""
    if len(indexes) > _MAX_JOINED_PAGES:
        return ()

    def shift_bounds(bounds: Bounds, page_count: int) -> Bounds:
        offset = page_count * _PAGE_PITCH_POINTS
        return bounds[0], bounds[1] + offset, bounds[2], bounds[3] + offset

    words = [
        WordBounds(word.text, shift_bounds(word.first, index), shift_bounds(word.last, index))
        for index, page_words in _measure_pages(file, indexes).items()
        for word in page_words
    ]
    if not is_unambiguous(text, words):
        return ()
    boxes = []
    for bounds in PageAligner(text, words).find_bounds(0, len(text)):
        index = round(bounds[1] / _PAGE_PITCH_POINTS)
        boxes.append(_build_box(index, shift_bounds(bounds, -index)))
    return tuple(boxes)


def add_boxes(
    citations: Sequence[Citation], document: Document, data: bytes, password: str | None
) -> list[Citation]:
    """Return `citations` of `document`, which was read from `data`, with their `boxes`."""
    boxes = compute_boxes(document, data, [(x.start, x.end) for x in citations], password)
    return [
        replace(x, boxes=found) if document.text[x.start : x.end] == x.quote else x
        for x, found in zip(citations, boxes, strict=True)
    ]


def compute_boxes(
    document: Document, data: bytes, spans: Sequence[tuple[int, int]], password: str | None = None
) -> list[tuple[PageBox, ...]]:
    """Compute the boxes of each of `spans` of `document`, which was read from `data`."""
    if not document.layout.page_starts or not (page_format := detect_page_format(data)):
        return [() for _ in spans]
    is_pdf = page_format == "pdf"
    file = InputFile(data, "", password)
    starts = [*document.layout.page_starts, len(document.text)]
    page_ranges = [_find_page_indexes(document, *span) for span in spans]
    indexes = sorted({index for page_range in page_ranges for index in page_range})
    pages = _measure_pages(file, indexes) if is_pdf else {index: [] for index in indexes}
    aligners = {}
    for index, words in pages.items():
        start, end = starts[index : index + 2]
        if document.layout.has_ocr_text(start, end):
            with suppress(WorkerCrashedError):
                words += _iter_ocr_words(file, index, is_pdf=is_pdf)
        aligners[index] = PageAligner(document.text[start:end], words)
    return [
        tuple(
            _build_box(index, bounds)
            for index in page_range
            if index in aligners
            for bounds in aligners[index].find_bounds(start - starts[index], end - starts[index])
        )
        for (start, end), page_range in zip(spans, page_ranges, strict=True)
    ]


def _build_box(page_index: int, bounds: Bounds) -> PageBox:
    return PageBox(page_index + 1, *(round(value, 1) for value in bounds))


def _measure_pages(file: InputFile, indexes: Sequence[int]) -> dict[int, list[WordBounds]]:
    """Return the words of the pages `indexes`, up to the first that does not load."""
    pages: list[list[WordBounds]] = []
    parts = run_isolated(f"{_PACKAGE}.word_boxes", [(file, indexes)])
    with suppress(WorkerCrashedError, DocumentParseError), closing(parts):
        pages.extend(parts)
    return dict(zip(indexes, pages, strict=False))


def _find_page_indexes(document: Document, start: int, end: int) -> list[int]:
    """Return the indexes of the pages that have text within `start:end`."""
    layout = document.layout
    first, last = layout.get_page_number(start), layout.get_page_number(end - 1)
    if first is None or last is None:  # The span is in an attachment.
        return []
    ends = [*layout.page_starts[1:], len(document.text)]
    return [n for n in range(first - 1, last) if layout.page_starts[n] < ends[n]]


def _iter_ocr_words(file: InputFile, index: int, *, is_pdf: bool) -> Iterator[WordBounds]:
    from leadline.documents.ocr.installation import find_tesseract
    from leadline.documents.ocr.pool import recognize_regions
    from leadline.documents.ocr.types import OcrRegion

    if not (tesseract := find_tesseract()):
        return
    module, regions = "leadline.documents.readers.image_frames", [OcrRegion(index)]
    if is_pdf:
        parts = list(run_isolated(f"{_PACKAGE}.pages", [(file, index, len(file.data))]))
        page = next(part for part in parts if isinstance(part, PdfPageContent))
        module = f"{_PACKAGE}.pictures"
        regions = regions if page.ocr_reason else [OcrRegion(index, x) for x in page.pictures]
    with configure_ocr(may_cache=True):
        results = recognize_regions(tesseract, file, module, regions)
    for result in results:
        for line in result.lines:
            top, bottom = line.baseline - 0.85 * line.size, line.baseline + 0.25 * line.size
            for word in line.words:
                width = (word.right - word.left) / max(len(word.text), 1)
                first, last = (
                    _transform_bounds((left, top, left + width, bottom), result.to_display)
                    for left in (word.left, word.right - width)
                )
                yield WordBounds(word.text, first, last)


def _transform_bounds(bounds: Bounds, matrix: tuple[float, ...]) -> Bounds:
    a, b, c, d, e, f = matrix
    corners = [(x, y) for x in bounds[::2] for y in bounds[1::2]]
    xs, ys = [a * x + c * y + e for x, y in corners], [b * x + d * y + f for x, y in corners]
    return min(xs), min(ys), max(xs), max(ys)
