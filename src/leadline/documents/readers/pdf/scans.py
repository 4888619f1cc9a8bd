"""Replace scanned pages, and pictures of text, with the lines that OCR recognizes."""

from itertools import pairwise
from statistics import median

from leadline.documents.ocr.installation import find_tesseract, format_install_hint
from leadline.documents.ocr.types import Box, OcrLine, OcrRegion, OcrResult
from leadline.documents.readers.base import CELL_SEPARATOR, InputFile, normalize_line
from leadline.documents.readers.pdf.tables import mark_tables
from leadline.documents.readers.pdf.tables.rules import PageRules, Rule, merge_page_rules
from leadline.documents.readers.pdf.tables.segments import LIST_MARKER
from leadline.documents.readers.pdf.types import PdfLine, PdfPageContent, PdfWord

_PICTURE_REASON = "has a picture of text."
_MIN_PICTURE_WORDS = 6
# Tesseract's estimate of one font size varies by this much from line to line.
_SIZE_TOLERANCE = 0.2
_CELL_GAP_EMS = 1.5


def apply_ocr(file: InputFile, pages: list[PdfPageContent], render_module: str) -> None:
    """Recognize the pages with an `ocr_reason`, and their `pictures`, or set `skip_reason`."""
    regions = [
        OcrRegion(index, box)
        for index, page in enumerate(pages)
        for box in ([None] if page.ocr_reason else page.pictures)
    ]
    if not (tesseract := find_tesseract()):
        for page in (pages[region.page] for region in regions):
            page.skip_reason = f"{page.ocr_reason or _PICTURE_REASON} {format_install_hint()}"
        return
    from leadline.documents.ocr.pool import recognize_regions

    results = recognize_regions(tesseract, file, render_module, regions)
    body_size = _compute_body_size(results)
    for region, result in zip(regions, results, strict=True):
        page = pages[region.page]
        page.skip_reason = page.skip_reason or result.problem
        if region.box is None:
            if lines := _build_lines(result, region.page, body_size):
                page.lines = lines
            elif not page.skip_reason and page.lines:
                page.skip_reason = f"{page.ocr_reason} Tesseract found no text. Check the page."
        elif sum(len(line.words) for line in result.lines) >= _MIN_PICTURE_WORDS:
            _insert_lines(page.lines, _build_lines(result, region.page, body_size))


def _compute_body_size(results: list[OcrResult]) -> float:
    sizes = [line.size for result in results for line in result.lines for _ in line.words]
    return median(sizes) if sizes else 0.0


def _build_lines(result: OcrResult, page: int, body_size: float) -> list[PdfLine]:
    """Convert the lines, with one size for each font, since a change of size ends a paragraph."""
    rules = _build_rules(result.rules)
    sizes = [body_size]
    lines = []
    for line in result.lines:
        size = next((s for s in sizes if abs(line.size - s) <= _SIZE_TOLERANCE * s), line.size)
        if size not in sizes:
            sizes.append(size)
        if text := _join_cells(line, rules):
            words = [
                PdfWord(word.text, word.left, word.right, line.baseline) for word in line.words
            ]
            extent = words[0].left, words[-1].right, line.baseline, result.page_height
            lines.append(PdfLine(text, page, (1, 0), *extent, round(size, 1), is_ocr=True))
            lines[-1].words, lines[-1].has_gaps = words, CELL_SEPARATOR in text
    return mark_tables(lines, lambda *_: [], lambda _: rules)


def _build_rules(boxes: list[Box]) -> PageRules:
    rules = PageRules()
    for left, top, right, bottom in boxes:
        if right - left > bottom - top:
            rules.horizontal.append(Rule((top + bottom) / 2, left, right))
        else:
            rules.vertical.append(Rule((left + right) / 2, top, bottom))
    return merge_page_rules(rules)


def _join_cells(line: OcrLine, rules: PageRules) -> str:
    borders = [x for x, top, bottom in rules.vertical if top < line.baseline - 2 < bottom]
    parts = [line.words[0].text]
    for before, word in pairwise(line.words):
        is_border = word.left - before.right > _CELL_GAP_EMS * line.size or any(
            before.left + before.right < 2 * x < word.left + word.right for x in borders
        )
        is_marker = len(parts) == 1 and LIST_MARKER.fullmatch(before.text)
        parts += [CELL_SEPARATOR if is_border and not is_marker else " ", word.text]
    return normalize_line("".join(parts))


def _insert_lines(lines: list[PdfLine], picture_lines: list[PdfLine]) -> None:
    """Insert a picture's lines before the nearest line below it, or else at the end."""
    if picture_lines:
        left, right = min(x.left for x in picture_lines), max(x.right for x in picture_lines)
        top = picture_lines[0].from_top
        below = [
            (line.right < left or line.left > right, line.from_top, index)
            for index, line in enumerate(lines)
            if line.from_top > top
        ]
        same_column = [x for x in below if not x[0] and x[1] < top + lines[x[2]].page_height / 2]
        index = min(x[1:] for x in same_column or below)[1] if below else len(lines)
        lines[index:index] = picture_lines
