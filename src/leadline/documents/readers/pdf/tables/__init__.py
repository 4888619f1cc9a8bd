"""Find the tables of a PDF page, from its rules or from its alignment. Runs in a worker process."""

from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from operator import attrgetter

from leadline.documents.readers.pdf.objects import PageObjects, Rect
from leadline.documents.readers.pdf.tables.rotated_names import find_rotated_names
from leadline.documents.readers.pdf.tables.rules import PageRules, read_rules
from leadline.documents.readers.pdf.tables.segments import LIST_MARKER
from leadline.documents.readers.pdf.tables.side_notes import find_side_notes
from leadline.documents.readers.pdf.types import PdfLine, PdfWord

WordMeasurer = Callable[[tuple[int, int], int, int], list[PdfWord]]

_BODY_TOP, _BODY_BOTTOM = 0.05, 0.92
_MAX_CELL_CHARACTERS = 30


def extract_tables(
    objects: PageObjects, lines: list[PdfLine], measure_words: WordMeasurer
) -> list[PdfLine]:
    """Return `lines` without their words, and with `table` set on those that are in a table.

    Cell text comes from `PdfLine.words` only, so text that is absent there is in no cell.
    """
    return mark_tables(
        lines, measure_words, partial(read_rules, objects), Rect(*objects.page.get_bbox())
    )


def mark_tables(
    lines: list[PdfLine],
    measure_words: WordMeasurer,
    load_rules: Callable[[tuple[int, int]], PageRules],
    page_box: Rect | None = None,
) -> list[PdfLine]:
    """Do the work of `extract_tables` with the rules of any source, such as a scan's pixels."""
    for direction, _ in Counter(line.direction for line in lines).most_common():
        own = {i: line for i, line in enumerate(lines) if line.direction == direction}
        baselines = _find_cell_baselines(list(own.values()))
        if baselines and (side_notes := find_side_notes(own)):
            own = {index: line for index, line in own.items() if index not in side_notes}
            baselines = _find_cell_baselines(list(own.values()))
        if not baselines:
            continue
        # Prose never needs these modules, and each worker would import them.
        from leadline.documents.readers.pdf.tables.finder import TableFinder, mark_lines

        get_rules = cache(partial(load_rules, direction))
        finder = TableFinder(lines, own, partial(measure_words, direction))
        tables = list(finder.iter_tables(baselines, get_rules))
        if page_box and (names := find_rotated_names(lines, direction, tables, page_box)):
            lines = [names.get(index, line) for index, line in enumerate(lines)]
            finder = TableFinder(lines, own | names, partial(measure_words, direction))
            tables = list(finder.iter_tables(baselines, get_rules))
        lines = mark_lines(lines, finder.words, tables)
    for line in lines:
        line.words = []
    return lines


def _find_cell_baselines(lines: list[PdfLine]) -> list[float]:
    """Return where short texts are side by side, without measuring more words. Prose has none."""
    baselines = [line.from_top for line in lines if line.has_gaps and _has_inner_gap(line)]
    ordered = sorted(lines, key=attrgetter("from_top"))
    for one, other in pairwise(ordered):
        if other.from_top - one.from_top < 0.7 * one.size and (_is_cell(one) or _is_cell(other)):
            baselines.append(one.from_top)
    # Running headers and footers often have several parts, on every page.
    height = lines[0].page_height if lines else 0
    baselines = [y for y in baselines if _BODY_TOP * height < y < _BODY_BOTTOM * height]
    return baselines if len(baselines) > 1 else []


def _has_inner_gap(line: PdfLine) -> bool:
    words = line.words
    if len(words) > 3 and LIST_MARKER.fullmatch(words[0].text):
        words = words[1:]
    return any(abs(b.left - a.right) > 0.8 * line.size for a, b in pairwise(words))


def _is_cell(line: PdfLine) -> bool:
    text = line.text
    return len(text) < _MAX_CELL_CHARACTERS and not text[0].islower() and text[-1] not in ".,"
