"""Align spans of a page's text with the page's words, to get their bounds.

The text differs from the words in whitespace, hyphens, cell separators and order, so a span is
matched piece by piece. Of several equal words, the one with the longest equal context is chosen.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile
from operator import eq

from leadline.documents.readers.pdf.types import Bounds, WordBounds

# The reader inserts "|" between cells and "^" before a superscript.
_TOKEN = re.compile(r"[^\s|^]+")
_IGNORED = re.compile(r"[\s|^-]+")
_MIN_PARTIAL_CHARS = 3
_MAX_CONTEXT_CHARS = 400
_MAX_GAP_HEIGHTS = 1.5


class PageAligner:
    """Finds the bounds of spans of `text`, which is the document's text for one page."""

    def __init__(self, text: str, words: list[WordBounds]) -> None:
        tokens = list(_TOKEN.finditer(text))
        self._text = "".join(token[0] for token in tokens)
        self._offsets = [offset for token in tokens for offset in range(*token.span())]
        # The context of a table cell is its row, whatever the order of drawing.
        self._chars = [
            (word, index)
            for word in (*words, *_sort_by_row(words))
            for index, char in enumerate(word.text)
            if char not in "|^"
        ]
        self._page_text = "".join([word.text[index] for word, index in self._chars])

    def find_bounds(self, start: int, end: int) -> list[Bounds]:
        """Return one rectangle for each line, or cell, of `text[start:end]`."""
        merged: list[Bounds] = []
        for bounds in self._iter_word_bounds(start, end):
            if merged and _is_adjacent(merged[-1], bounds):
                merged[-1] = _merge_bounds(merged[-1], bounds)
            else:
                merged.append(bounds)
        return merged

    def _iter_word_bounds(self, start: int, end: int) -> Iterator[Bounds]:
        position, limit = bisect_left(self._offsets, start), bisect_left(self._offsets, end)
        while position < limit:
            match_start, length = self._find_match(position)
            chars = self._chars[match_start : match_start + min(length, limit - position)]
            first = 0
            for last, (word, index) in enumerate(chars):
                if last + 1 == len(chars) or chars[last + 1][1] <= index:
                    yield _merge_bounds(
                        _interpolate_char(*chars[first]), _interpolate_char(word, index)
                    )
                    first = last + 1
            position += max(length, 1)

    def _find_match(self, position: int) -> tuple[int, int]:
        """Return the start in the page's text and the length of the match at `position`."""
        text, page_text, offsets = self._text, self._page_text, self._offsets
        end = position + 1
        while (
            end < min(len(text), position + _MIN_PARTIAL_CHARS)
            and offsets[end] == offsets[end - 1] + 1
        ):
            end += 1
        after = text[position : position + _MAX_CONTEXT_CHARS]
        before = text[max(0, position - _MAX_CONTEXT_CHARS) : position][::-1]
        best = (0, 0.0, 0, 0)
        for match in re.finditer(f"(?={re.escape(text[position:end])})", page_text):
            start = match.start()
            length = _count_equal(after, page_text[start : start + _MAX_CONTEXT_CHARS])
            preceding = page_text[max(0, start - _MAX_CONTEXT_CHARS) : start][::-1]
            distance = abs(start / len(page_text) * 2 - position / len(text))
            best = max(best, (length + _count_equal(before, preceding), -distance, start, length))
        start, length = best[2:]
        # The first letters of the next word may match by chance, so a match ends with a word.
        for end in range(position + length, position, -1):
            if end == len(text) or offsets[end] != offsets[end - 1] + 1:
                return start, end - position
        return start, length


def is_unambiguous(text: str, words: list[WordBounds]) -> bool:
    """Return whether each line and cell of `text` is in `words`, and one of them only once."""
    page_text = _IGNORED.sub("", "".join([word.text for word in words]))
    pieces = [_IGNORED.sub("", piece) for piece in re.split(r"[\n|]", text)]
    counts = [page_text.count(piece) for piece in pieces if piece]
    return min(counts, default=0) == 1


def _count_equal(one: str, other: str) -> int:
    return sum(takewhile(bool, map(eq, one, other, strict=False)))


def _sort_by_row(words: list[WordBounds]) -> list[WordBounds]:
    rows: list[list[WordBounds]] = []
    for word in sorted(words, key=lambda word: word.first[1] + word.first[3]):
        if rows and (word.first[1] + word.first[3]) / 2 < rows[-1][0].first[3]:
            rows[-1].append(word)
        else:
            rows.append([word])
    return [word for row in rows for word in sorted(row, key=lambda word: word.first[0])]


def _interpolate_char(word: WordBounds, index: int) -> Bounds:
    fraction = index / max(len(word.text) - 1, 1)
    x0, y0, x1, y1 = (a + (b - a) * fraction for a, b in zip(word.first, word.last, strict=True))
    return x0, y0, x1, y1


def _merge_bounds(one: Bounds, other: Bounds) -> Bounds:
    return (
        min(one[0], other[0]),
        min(one[1], other[1]),
        max(one[2], other[2]),
        max(one[3], other[3]),
    )


def _is_adjacent(line: Bounds, word: Bounds) -> bool:
    """Return whether `word` continues `line`, horizontally or, on a rotated page, vertically."""
    x0, y0, x1, y1 = _merge_bounds(line, word)
    widths, heights = (line[2] - line[0], word[2] - word[0]), (line[3] - line[1], word[3] - word[1])
    if (
        y1 - y0 < 1.4 * max(heights)
        and min(heights) > 0.4 * max(heights)
        and x1 - x0 > 0.6 * (y1 - y0)
    ):
        return x1 - x0 - sum(widths) < _MAX_GAP_HEIGHTS * (y1 - y0) and max(heights) < 4 * max(
            widths
        )
    is_vertical = x1 - x0 < 1.2 * min(widths) and y1 - y0 > 1.2 * (x1 - x0)
    return is_vertical and y1 - y0 - sum(heights) < 0.6 * (x1 - x0)
