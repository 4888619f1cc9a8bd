"""Read what the page shows for each citation: page images with boxes, table rows or text."""

import os
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from leadline.core.document import Citation, Document, PageBox
from leadline.core.errors import InputError
from leadline.core.model import ProgressCallback
from leadline.documents.boxes import compute_boxes
from leadline.documents.isolation import WorkerCrashedError, run_isolated
from leadline.documents.page_images import detect_page_format
from leadline.documents.readers.base import DocumentParseError, InputFile
from leadline.report.evidence import excerpts
from leadline.report.evidence.excerpts import Span, TableExcerpt, TextRun
from leadline.retrieval import CorpusSnapshot

MAX_IMAGE_COUNT = 1500
MAX_CITATION_PAGES = 4
# Base64 adds a third, which leaves about 3 MB of 30 for the text.
_IMAGE_BUDGET_BYTES = 20_000_000
_MAX_IMAGE_BYTES = 400_000
_MAX_THREADS = 4
_WORKER_MODULE = "leadline.report.evidence.image_encoding"
_CONTEXT_CHARS, _COMPACT_CONTEXT_CHARS = 500, 120
_CONTEXT_POINTS, _COMPACT_CONTEXT_POINTS = 120, 36
_CROP_MARGIN_POINTS = 14

_UNAVAILABLE_NOTE = "The file is gone, unreadable or not permitted, so only the quote is shown."
_CHANGED_NOTE = "The file has changed since it was cited, so only the quote is shown."
_NO_FILE_NOTE = "The original file is unavailable or has changed, so its indexed text is shown."
_NO_IMAGE_NOTE = "The quote could not be located on an image of the page, so its text is shown."
_LIMIT_NOTE = (
    f"Text is shown, since images are limited to {MAX_CITATION_PAGES} pages per quote "
    f"and {MAX_IMAGE_COUNT:,} in total."
)


class SourceRequest(NamedTuple):
    """A citation, and the `wording` of the value to highlight inside it.

    If `is_compact`, it gets less context, so that several sources fit on one screen.
    """

    citation: Citation
    wording: str = ""
    is_compact: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class EncodedPage:
    """An image as a data URL. Its size and the extent of its content are in points."""

    url: str = field(repr=False)
    width: float
    height: float
    content_left: float
    content_right: float


@dataclass(frozen=True, slots=True)
class PageFigure:
    """A page with the boxes of a quote and of its value. `crop` is an SVG `viewBox`."""

    number: int
    image: EncodedPage
    crop: str
    quote_boxes: list[PageBox]
    value_boxes: list[PageBox]


@dataclass(frozen=True, slots=True)
class SourceView:
    """A citation with one of `figures`, `table` and `text`. `note` explains a fallback."""

    citation: Citation
    text: list[TextRun]
    figures: list[PageFigure] = field(default_factory=list)
    table: TableExcerpt | None = None
    note: str = ""


def read_sources(
    requests: Iterable[SourceRequest],
    snapshot: CorpusSnapshot | None,
    on_progress: ProgressCallback | None = None,
) -> dict[SourceRequest, SourceView]:
    """Return the view of each request. Earlier requests have priority under `MAX_IMAGE_COUNT`."""
    requests_by_source: dict[str, list[SourceRequest]] = {}
    pages: set[tuple[str, int]] = set()
    for request in dict.fromkeys(requests):
        source, numbers = request.citation.source, _get_page_numbers(request.citation)
        requests_by_source.setdefault(source, []).append(request)
        if len(numbers) <= MAX_CITATION_PAGES and len(pages) + len(numbers) <= MAX_IMAGE_COUNT:
            pages.update((source, number) for number in numbers)
    reader = _SourceReader(snapshot, pages)
    views: dict[SourceRequest, SourceView] = {}
    executor = ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MAX_THREADS))
    try:
        results = executor.map(reader.read_file, requests_by_source, requests_by_source.values())
        for done, file_views in enumerate(results, 1):
            views |= file_views
            if on_progress:
                on_progress("Writing the evidence page", done, len(requests_by_source))
    finally:
        executor.shutdown(cancel_futures=True)
    return views


class _SourceReader:
    """Reads each file once for all its citations. Only `pages` get an image."""

    def __init__(self, snapshot: CorpusSnapshot | None, pages: set[tuple[str, int]]) -> None:
        self._snapshot, self._pages = snapshot, pages
        self._max_bytes = min(_IMAGE_BUDGET_BYTES // max(len(pages), 1), _MAX_IMAGE_BYTES)

    def read_file(
        self, source: str, requests: Sequence[SourceRequest]
    ) -> dict[SourceRequest, SourceView]:
        document, file = self._load_source(source, requests)
        views, values = {}, {}
        for request in requests:
            citation, wording, _ = request
            if document and document.text[citation.start : citation.end] == citation.quote:
                values[request] = excerpts.find_value_span(citation, document, wording)
                views[request] = _build_text_view(request, document, values[request])
            else:
                quote = excerpts.split_quote(citation, None)
                note = _CHANGED_NOTE if document else _UNAVAILABLE_NOTE
                views[request] = SourceView(citation, quote, note=note)
        page_format = file and detect_page_format(file.data)
        if document is None or (file and not page_format):  # Slides have pages, but no images.
            return views
        paged = [request for request in values if request.citation.page is not None]
        allowed = {request: values[request] for request in paged if self._is_allowed(request)}
        figures = self._build_figures(allowed, document, file) if file else {}
        for request in paged:
            citation = request.citation
            if figures.get(request):
                quote = excerpts.split_quote(citation, values[request])
                views[request] = SourceView(citation, quote, figures[request])
            else:
                note = _NO_IMAGE_NOTE if request in allowed else _LIMIT_NOTE
                views[request] = replace(views[request], note=note if file else _NO_FILE_NOTE)
        return views

    def _load_source(
        self, source: str, requests: Sequence[SourceRequest]
    ) -> tuple[Document | None, InputFile | None]:
        """Return the permitted document and, if a page is cited, its unchanged file."""
        if self._snapshot is None:
            return None, None
        try:
            document = self._snapshot.get_document(source)
            has_pages = any(request.citation.page for request in requests)
            file = self._snapshot.read_file(source) if has_pages else None
        except InputError:
            return None, None
        return document, file and InputFile(file[0], "", file[1])

    def _is_allowed(self, request: SourceRequest) -> bool:
        source, numbers = request.citation.source, _get_page_numbers(request.citation)
        fits = len(numbers) <= MAX_CITATION_PAGES
        return fits and all((source, number) in self._pages for number in numbers)

    def _build_figures(
        self, values: Mapping[SourceRequest, Span | None], document: Document, file: InputFile
    ) -> dict[SourceRequest, list[PageFigure]]:
        """Return the figures of each request whose pages could all be rendered."""
        if not values:
            return {}
        groups = {
            request: ((x.start, x.end), value, _find_header_span(x, document))
            for request, value in values.items()
            for x in [request.citation]
        }
        spans = list({span for group in groups.values() for span in group if span})
        boxes: dict[Span | None, tuple[PageBox, ...]] = {None: ()}
        boxes |= zip(spans, compute_boxes(document, file.data, spans, file.password), strict=True)
        pages = {
            request: {box.page for box in boxes[group[0]]} for request, group in groups.items()
        }
        images = self._render_pages(file, sorted(set().union(*pages.values())))
        return {
            request: [
                _build_figure(request, number, images[number], [boxes[x] for x in groups[request]])
                for number in sorted(numbers)
            ]
            for request, numbers in pages.items()
            if numbers <= images.keys()
        }

    def _render_pages(self, file: InputFile, numbers: list[int]) -> dict[int, EncodedPage]:
        """Return the images of the pages `numbers`, up to the first that fails to render."""
        call = file, detect_page_format(file.data) == "pdf", numbers, self._max_bytes
        images = []
        parts = run_isolated(_WORKER_MODULE, [call])
        with suppress(WorkerCrashedError, DocumentParseError), closing(parts):
            for data, *lengths in parts:
                url = f"data:image/webp;base64,{b64encode(data).decode()}"
                images.append(EncodedPage(url, *(round(length, 1) for length in lengths)))
        return dict(zip(numbers, images, strict=False))


def _get_page_numbers(citation: Citation) -> range:
    first = citation.page
    return range(first, (citation.page_end or first) + 1) if first else range(0)


def _build_text_view(request: SourceRequest, document: Document, value: Span | None) -> SourceView:
    citation = request.citation
    if table := excerpts.find_quoted_table(citation, document):
        excerpt = excerpts.build_table_excerpt(citation, document, table, value)
        return SourceView(citation, [], table=excerpt)
    context_chars = _COMPACT_CONTEXT_CHARS if request.is_compact else _CONTEXT_CHARS
    return SourceView(
        citation, excerpts.build_text_excerpt(citation, document, value, context_chars)
    )


def _find_header_span(citation: Citation, document: Document) -> Span | None:
    """Return the start of the quoted table on the cited page, which the crop must include."""
    if not (citation.page and (table := excerpts.find_quoted_table(citation, document))):
        return None
    start = max(table.start, document.layout.page_starts[citation.page - 1])
    return (start, citation.start) if start < citation.start else None


def _build_figure(
    request: SourceRequest, number: int, image: EncodedPage, box_groups: Sequence[Sequence[PageBox]]
) -> PageFigure:
    """Build the figure of page `number`. `box_groups` locate the quote, value and header."""
    context_points = _COMPACT_CONTEXT_POINTS if request.is_compact else _CONTEXT_POINTS
    quote, value, header = ([box for box in group if box.page == number] for group in box_groups)
    top = max(min(box.y0 for box in quote + header) - context_points, 0)
    bottom = min(max(box.y1 for box in quote) + context_points, image.height)
    left = max(image.content_left - _CROP_MARGIN_POINTS, 0)
    right = min(image.content_right + _CROP_MARGIN_POINTS, image.width)
    # A narrow crop would be enlarged until it blurs.
    width = max(right - left, 0.75 * image.width)
    left = min(left, image.width - width)
    crop = f"{left:.0f} {top:.0f} {width:.0f} {max(bottom - top, 1):.0f}"
    return PageFigure(number, image, crop, quote, value)
