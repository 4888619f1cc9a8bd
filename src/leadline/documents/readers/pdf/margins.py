"""Remove running headers, footers and page numbers, and extract the printed page numbers.

Body text also repeats at a page's edge ("Article 5", a table header). A line is removed only if
it is in the margin, is separated from the body, and repeats at the same position on many pages.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from leadline.core.table_units import find_unit, parse_scale
from leadline.documents.readers.base import CELL_SEPARATOR
from leadline.documents.readers.pdf.types import PdfLine, PdfPageContent, PdfTable
from leadline.text.numerals import format_roman

_TOP_MARGIN, _BOTTOM_MARGIN = 0.12, 0.16
_MAX_LINES = 4
_MIN_PAGES = 3
_MIN_PAGE_FRACTION = 0.4

_PAGE_WORD = r"(?:page|seite|p[aá]gina|strona|sida|side|стр\.|pg?\.|第)"
_NUMBER = re.compile(r"(?<![\w.,])(?:\d{1,4}|(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3}))(?![\w]|[.,]\d)")
_PAGE_NUMBER_ONLY = re.compile(
    rf"\W*(?:{_PAGE_WORD}\W*)?#(?:\W*(?:of|von|de|sur|di|van|/|页\W*共)\s*\d+)?\W*页?", re.I
)
_AFTER_PAGE_WORD = re.compile(rf"\b{_PAGE_WORD}\W*#", re.I)
_AFTER_DIVISION = re.compile(
    r"(?:\b(?:art\w*|section|clause|chapter|part|schedule|annex|appendix|exhibit|table|figure"
    r"|rule|item|step|question|no)\.?|§)\W*#",
    re.I,
)
_ROMAN = [format_roman(count) for count in range(40)]

# Whether the numbers are Roman, and the printed number minus the page's index.
PageNumbering = tuple[bool, int]


@dataclass(slots=True)
class _MarginCandidate:
    line: PdfLine
    # Whether it is at the top, and how far from that edge, in steps of four points.
    position: tuple[bool, int]
    # The line with "#" for the number, under each numbering that a number in it suggests.
    patterns: dict[PageNumbering, str]
    pattern: str
    # The lines from the page's edge to the first clear gap past this one; none without a gap.
    block: list[_MarginCandidate] = field(default_factory=list)
    numbering: PageNumbering | None = None
    is_repeated: bool = False

    @property
    def may_be_title(self) -> bool:
        """Whether the line may be a title, like "Invoice 7" at the top of page 7."""
        return (
            self.position[0]
            and self.numbering is not None
            and not self.line.has_gaps
            and len(self.pattern.split()) < 4
            and not _is_page_label(self.pattern)
        )


def strip_margins(pages: list[PdfPageContent]) -> list[str | None]:
    """Remove the running lines from `pages`, and return each page's printed number."""
    candidates = [candidate for page in pages for candidate in _iter_candidates(page.lines)]
    _confirm_numbers(candidates, len(pages))
    running = _find_running_lines(candidates, sum(bool(page.lines) for page in pages))
    numbered = running if len(pages) > 1 else candidates
    numberings = {c.line.page: c.numbering for c in numbered if c.numbering}
    removed_ids = {id(candidate.line) for candidate in running}
    first_copies = {c.pattern: c.line for c in reversed(running)}
    unit_patterns = {x for x in first_copies if parse_scale(find_unit(x)) > 1}
    # A repeated sentence may be a term or a warning, so its first copy stays, as a unit's does.
    removed_ids -= {
        id(line) for x, line in first_copies.items() if x in unit_patterns or _is_sentence(x)
    }
    for candidate in running:
        if candidate.pattern in unit_patterns:
            pages[candidate.line.page].running_unit = candidate.line.text
    for page in pages:
        _dissolve_running_tables(page.lines, removed_ids)
        page.lines = [line for line in page.lines if id(line) not in removed_ids]
    return _infer_printed_numbers(numberings, len(pages))


def _dissolve_running_tables(lines: list[PdfLine], removed_ids: set[int]) -> None:
    """Detach the lines of each table that is mostly a running header or footer."""
    balances: Counter[PdfTable] = Counter()
    for line in lines:
        if line.table:
            balances[line.table] += -1 if id(line) in removed_ids else 1
    for line in lines:
        if line.table and balances[line.table] <= 0:
            line.table = None


def _is_sentence(pattern: str) -> bool:
    return pattern.endswith(".") and pattern.count(" ") >= 4 and "#" not in pattern


def _iter_candidates(lines: list[PdfLine]) -> Iterator[_MarginCandidate]:
    for direction in sorted({line.direction for line in lines}):
        downwards = sorted((x for x in lines if x.direction == direction), key=lambda x: x.from_top)
        is_body = len(downwards) > len(lines) / 2
        yield from _find_margin_lines(downwards[: _MAX_LINES + 2], True, is_body)
        yield from _find_margin_lines(downwards[: -_MAX_LINES - 3 : -1], False, is_body)


def _find_margin_lines(
    inwards: list[PdfLine], is_top: bool, is_body: bool
) -> list[_MarginCandidate]:
    """Return the outermost lines that are in the margin, up to the last clear gap."""
    height = inwards[0].page_height
    depths = [line.from_top if is_top else height - line.from_top for line in inwards]
    candidates: list[_MarginCandidate] = []
    count = 0
    for index, line in enumerate(inwards[:_MAX_LINES]):
        if depths[index] > height * (_TOP_MARGIN if is_top else _BOTTOM_MARGIN):
            break
        text = line.text.replace(CELL_SEPARATOR, " ")
        patterns = dict(_iter_page_number_patterns(text, line.page))
        position = is_top, round(depths[index] / 4)
        candidates.append(_MarginCandidate(line, position, patterns, text))
        is_last = index + 1 == len(inwards)
        is_number = index == 0 and any(map(_PAGE_NUMBER_ONLY.fullmatch, patterns.values()))
        if is_number or (not is_body if is_last else _has_gap_after(inwards[index : index + 3])):
            for candidate in candidates[count:]:
                candidate.block = candidates.copy()
            count = len(candidates)
        elif is_last:
            return candidates
    return candidates[:count]


def _has_gap_after(lines: list[PdfLine]) -> bool:
    outer, inner = lines[:2]
    gap, *next_gaps = (abs(a.from_top - b.from_top) for a, b in pairwise(lines))
    # Table rows also have wide gaps, but they are evenly spaced and aligned.
    is_row = (
        gap < 3.5 * outer.size
        and any(abs(gap - next_gap) < 0.3 * gap for next_gap in next_gaps)
        and abs(outer.size - inner.size) <= 1
        and (abs(outer.left - inner.left) < outer.size or (outer.has_gaps and inner.has_gaps))
    )
    return gap > 1.7 * outer.size and not is_row


def _iter_page_number_patterns(text: str, page: int) -> Iterator[tuple[PageNumbering, str]]:
    for match in _NUMBER.finditer(text[:200]):
        if not match[0]:
            continue
        pattern = f"{text[: match.start()]}#{text[match.end() :]}"
        if not _is_page_label(pattern):
            is_outermost = pattern.startswith("# ") or pattern.endswith(" #")
            if not is_outermost or _AFTER_DIVISION.search(pattern):
                continue
        is_roman = not match[0].isdigit()
        value = _ROMAN.index(match[0]) if is_roman else int(match[0])
        yield (is_roman, value - page), pattern


def _is_page_label(pattern: str) -> bool:
    return bool(_PAGE_NUMBER_ONLY.fullmatch(pattern) or _AFTER_PAGE_WORD.search(pattern))


def _confirm_numbers(candidates: list[_MarginCandidate], page_count: int) -> None:
    """Set the `numbering` of each candidate whose sequence continues on a nearby page."""
    pages_by_numbering = defaultdict(set)
    for candidate in candidates:
        for numbering in candidate.patterns:
            pages_by_numbering[numbering].add(candidate.line.page)
    for candidate in candidates:
        page = candidate.line.page
        nearby = {page - 2, page - 1, page + 1, page + 2}
        for numbering, pattern in candidate.patterns.items():
            is_lone = page_count == 1 and _PAGE_NUMBER_ONLY.fullmatch(pattern)
            if is_lone or nearby & pages_by_numbering[numbering]:
                candidate.numbering, candidate.pattern = numbering, pattern


def _find_running_lines(
    candidates: list[_MarginCandidate], page_count: int
) -> list[_MarginCandidate]:
    seen = Counter((x, c.pattern) for c in candidates for x in _get_adjacent_positions(c.position))
    for candidate in candidates:
        candidate.is_repeated = seen[candidate.position, candidate.pattern] > 1
    pages_by_position = defaultdict(set)
    for candidate in candidates:
        is_block_repeated = candidate.block and all(c.is_repeated for c in candidate.block)
        if is_block_repeated and not candidate.may_be_title:
            for position in _get_adjacent_positions(candidate.position):
                pages_by_position[position].add(candidate.line.page)
    min_pages = max(_MIN_PAGES, _MIN_PAGE_FRACTION * page_count)

    def is_running(candidate: _MarginCandidate) -> bool:
        if len(pages_by_position[candidate.position]) >= min_pages:
            return candidate.is_repeated or candidate.numbering is not None
        if candidate.numbering is None or page_count == 1:
            return False
        is_number_only = _PAGE_NUMBER_ONLY.fullmatch(candidate.pattern) is not None
        return is_number_only or (candidate.is_repeated and _is_page_label(candidate.pattern))

    return list(filter(is_running, candidates))


def _get_adjacent_positions(position: tuple[bool, int]) -> tuple[tuple[bool, int], ...]:
    is_top, steps = position
    return (is_top, steps - 1), position, (is_top, steps + 1)


def _infer_printed_numbers(
    numberings: dict[int, PageNumbering], page_count: int
) -> list[str | None]:
    """Return each page's printed number, interpolated within a continuous sequence."""
    numbers: list[str | None] = [None] * page_count
    previous: tuple[int, PageNumbering] | None = None
    for page, numbering in sorted(numberings.items()):
        is_roman, offset = numbering
        first = previous[0] + 1 if previous and previous[1] == numbering else page
        for index in range(first, page + 1):
            numbers[index] = _ROMAN[index + offset] if is_roman else str(index + offset)
        previous = page, numbering
    return numbers
