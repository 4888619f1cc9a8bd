"""Measure the words near the cells of a page, and read its ruled and aligned tables."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from statistics import median_high

from leadline.documents.readers.base import normalize_line
from leadline.documents.readers.pdf.tables.aligned import iter_aligned_tables
from leadline.documents.readers.pdf.tables.ruled import find_lattices, read_ruled_table
from leadline.documents.readers.pdf.tables.rules import PageRules
from leadline.documents.readers.pdf.tables.segments import Word, build_rows
from leadline.documents.readers.pdf.types import PdfLine, PdfTable, PdfWord

_MIN_PROSE_CHARACTERS = 30
_MIN_PROSE_LINES = 4
_MIN_PARAGRAPH_CHARACTERS = 90
# Lines this far from the rows of cells are measured word by word.
_CONTEXT_POINTS = 60


class TableFinder:
    """`words` has the words of each line that is in no table yet, by line index."""

    def __init__(
        self,
        lines: list[PdfLine],
        candidates: dict[int, PdfLine],
        measure_words: Callable[[int, int], list[PdfWord]],
    ) -> None:
        self._lines = lines
        self._measure_words = measure_words
        self._measured_indexes: set[int] = set()
        self.words = {
            index: self._convert_words(index, line.words)
            for index, line in sorted(candidates.items())
            if line.words
        }

    def iter_tables(
        self, baselines: list[float], get_rules: Callable[[], PageRules]
    ) -> Iterator[tuple[PdfTable, list[Word]]]:
        rules = get_rules()
        for lattice in find_lattices(rules):
            left, top, right, bottom = lattice.box
            self._measure_lines(
                [i for i in self.words if top < self._lines[i].from_top < bottom + 2]
            )
            words = [
                word
                for line_words in self.words.values()
                for word in line_words
                if left < (word.left + word.right) / 2 < right
                and top < word.baseline - 0.3 * word.size < bottom
            ]
            # Rules around the figures alone leave the labels of their rows outside.
            indexes = {word.line_index for word in words}
            outside_count = sum(self.words[index][0].right < left for index in indexes)
            if 2 * outside_count < len(indexes) and (table := read_ruled_table(lattice, words)):
                self._remove_words(words)
                yield table, words
        top, bottom = min(baselines) - _CONTEXT_POINTS, max(baselines) + _CONTEXT_POINTS
        self._measure_lines(
            [
                i
                for i in self.words
                if top < self._lines[i].from_top < bottom and not self._is_inside_paragraph(i)
            ]
        )
        for region in _split_page_columns({i: self._lines[i] for i, x in self.words.items() if x}):
            near = [
                index
                for index in region
                if top - _CONTEXT_POINTS < self._lines[index].from_top < bottom + _CONTEXT_POINTS
            ]
            rows = build_rows(word for index in near for word in self.words[index])
            for table, words in iter_aligned_tables(rows, get_rules):
                self._remove_words(words)
                yield table, words

    def _is_inside_paragraph(self, index: int) -> bool:
        """Return whether a long line continues at its own left edge, and so has no columns."""
        line, lower = self._lines[index], self._lines[min(index + 1, len(self._lines) - 1)]
        is_wrapped = len(line.text) > _MIN_PARAGRAPH_CHARACTERS and lower.text[0].islower()
        return is_wrapped and abs(line.left - lower.left) < 1 and not lower.has_gaps

    def _remove_words(self, words: list[Word]) -> None:
        removed = set(words)
        for index in {word.line_index for word in words}:
            self.words[index] = [word for word in self.words[index] if word not in removed]

    def _measure_lines(self, indexes: list[int]) -> None:
        for index in set(indexes) - self._measured_indexes:
            self._measured_indexes.add(index)
            if all(word.char_range is None for word in self._lines[index].words):
                continue
            words = []
            for word in self._lines[index].words:
                if word.char_range is None or not (parts := self._measure_words(*word.char_range)):
                    words.append(word)
                    continue
                if word.text.endswith("-") and not parts[-1].text.endswith("-"):
                    parts[-1] = parts[-1]._replace(text=f"{parts[-1].text}-")
                words += parts
            self.words[index] = self._convert_words(index, words)

    def _convert_words(self, index: int, words: list[PdfWord]) -> list[Word]:
        line = self._lines[index]
        line_baseline = median_high(word.from_top for word in words)
        converted: list[Word] = []
        for text, left, right, baseline, _, is_rotated in words:
            if not text.isascii():
                text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            if not (text := normalize_line(text)):
                continue
            # Superscripts and subscripts belong to the row of their line.
            before = converted[-1] if converted else None
            is_attached = before and abs(left - before.right) < 0.2 * line.size
            if before and is_attached and 0.15 < (before.baseline - baseline) / line.size < 0.6:
                text, baseline = f"^{text}" if text[0].isdigit() else text, before.baseline
            elif -0.3 < (line_baseline - baseline) / line.size < 0.5:
                baseline = line_baseline
            converted.append(Word(text, left, right, baseline, line.size, index, is_rotated))
        return converted


def _split_page_columns(lines: dict[int, PdfLine]) -> list[list[int]]:
    """Return the line indexes of each region that is not divided into two columns of prose."""
    prose = [x for x in lines.values() if len(x.text) > _MIN_PROSE_CHARACTERS and not x.has_gaps]
    left = min((line.left for line in prose), default=0)
    right = max((line.right for line in prose), default=0)
    starts = Counter(
        round(x.left) for x in prose if 0.4 < (x.left - left) / (right - left or 1) < 0.65
    )
    if not starts or starts.most_common(1)[0][1] < _MIN_PROSE_LINES:
        return [list(lines)]
    gutter = starts.most_common(1)[0][0] - 3
    adjacent_ids = {
        id(x) for x in prose if 0 < x.left - gutter < 6 or 0 < gutter - x.right < 4 * x.size
    }
    regions: list[list[int]] = [[]]
    downwards = sorted(lines, key=lambda index: lines[index].from_top)
    for _, group in groupby(
        downwards, lambda index: lines[index].left < gutter < lines[index].right
    ):
        indexes = list(group)
        sides = [
            [i for i in indexes if (lines[i].left < gutter) == is_left] for is_left in (True, False)
        ]
        counts = [sum(id(lines[index]) in adjacent_ids for index in side) for side in sides]
        if min(counts) and max(counts) >= _MIN_PROSE_LINES:
            regions += [*sides, []]
        else:
            regions[-1] += indexes
    return regions


def mark_lines(
    lines: list[PdfLine],
    remaining: dict[int, list[Word]],
    tables: Sequence[tuple[PdfTable, list[Word]]],
) -> list[PdfLine]:
    """Set the `table` of each line. The words of a line that are outside it form a new line."""
    parts: defaultdict[int, defaultdict[PdfTable | None, list[Word]]]
    parts = defaultdict(lambda: defaultdict(list))
    for table, words in tables:
        for word in words:
            parts[word.line_index][table].append(word)
    marked = []
    for index, line in enumerate(lines):
        if index in parts and remaining[index]:
            parts[index][None] = remaining[index]
        if len(parts[index]) < 2:
            line.table = next(iter(parts[index]), line.table)
            marked.append(line)
            continue
        for owner, words in parts[index].items():
            text, left, right = " ".join(x.text for x in words), words[0].left, words[-1].right
            marked.append(replace(line, text=text, left=left, right=right, table=owner, words=[]))
    return marked
