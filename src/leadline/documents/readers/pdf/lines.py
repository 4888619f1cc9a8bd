"""Extract the lines of a PDF page with their coordinates. Runs in a worker process.

PDFium's line breaks are mostly correct, so only the two ends of a line are measured. Words are
measured individually only if that suggests table cells, a superscript or a missed break.
"""

import ctypes
import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import pypdfium2.raw as pdfium

from leadline.documents.readers.base import CELL_SEPARATOR, normalize_line
from leadline.documents.readers.pdf import native, right_to_left
from leadline.documents.readers.pdf.objects import get_direction
from leadline.documents.readers.pdf.page_text import HYPHEN, MASK, PageText
from leadline.documents.readers.pdf.types import PdfLine, PdfWord

# A noncharacter: it marks wide gaps until a line is finished.
_GAP = "\ufdd0"
_LINE = re.compile(r"[^\s\ufffe](?:[^\r\n\ufffe]*[^\s\ufffe])?")
_BULLET = re.compile(r"[^\w\s] \S")
_WORD = re.compile(rf"\S+|{MASK}+")
_GLUED_OR_LISTED_NUMBER = re.compile(r"\d(?:(?<=[a-z)”’]\d)|(?<=[a-z)][.,]\d)|[%)]? [-–−($]?\d)")
_DIGIT = re.compile(r"\d")
_NUMBER_WITH_SUFFIX = re.compile(r"\d[-–−+\d.,%)]*(?:\d|[a-z]\b)")
# A number, or one letter after a number: the "st" of "1st" needs no mark.
_SUPERSCRIPT_END = re.compile(r"(?:\d|(?<=[\d%])[a-z])(?=[.,;:)]*$)")
_LIST_MARKER = re.compile(r"\(?\w{1,4}[.)]|\d+(?:\.\d+)+\.?|\W")
_FOOTNOTE_MARKER = re.compile(r"^\d{1,3}(?=[A-Z])")
_NUMERIC_CELL = re.compile(r"[-–−+($€£]*\d[\d.,]*[%)]*")
_ENDS_CLAUSE = re.compile(r"[a-z)][.,;:?!]$")

# Distances are in ems: multiples of the font size.
_SAME_LINE_EMS = 0.6
_STACKED_EMS = 0.9
_GLUED_EMS = 1.4
_SUPERSCRIPT_EMS = 0.15
_CELL_GAP_EMS = 0.8
_SPARSE_EMS_PER_CHAR = 0.58


class LineReader:
    def __init__(self, page_text: PageText, index: int) -> None:
        self._index = index
        self._bounds = page_text.objects.page.get_bbox()
        self._text_page = page_text.text_page
        self._handle = self._text_page.raw
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._matrix, self._box = pdfium.FS_MATRIX(), pdfium.FS_RECTF()
        self._x_ref, self._y_ref = ctypes.byref(self._x), ctypes.byref(self._y)
        self._matrix_ref, self._box_ref = ctypes.byref(self._matrix), ctypes.byref(self._box)
        self._direction = (0, 0)
        self._top = self._height = 0.0
        self.text = page_text.text

    def read_lines(self) -> list[PdfLine]:
        lines: list[PdfLine] = []
        has_right_to_left = right_to_left.has_right_to_left(self.text)
        for match in _LINE.finditer(self.text):
            start, end = match.span()
            if has_right_to_left and right_to_left.is_right_to_left(match[0]):
                lines += self._split_right_to_left(start, end)
                continue
            line = self._measure_line(start, end)
            right, from_top = self._get_char_origin(end - 1)
            line.right = right + line.size / 2
            is_simple = (
                abs(from_top - line.from_top) < _SUPERSCRIPT_EMS * line.size
                and right - line.left < _SPARSE_EMS_PER_CHAR * line.size * (end - start)
                and not self._needs_word_positions(line.text, start)
            )
            line.words = [PdfWord(line.text, line.left, line.right, line.from_top, (start, end))]
            for part in (line,) if is_simple else self._split_by_word_positions(start, end):
                _append_line(lines, part)
            if self.text.startswith(HYPHEN, end) and lines:
                lines[-1].text += "-"
                last_word = lines[-1].words[-1]
                lines[-1].words[-1] = last_word._replace(text=last_word.text + "-")
        return [line for line in map(_finalize_line, lines) if line.text]

    def measure_words(self, direction: tuple[int, int], start: int, end: int) -> list[PdfWord]:
        """Return the words between two character indexes of a line that reads in `direction`."""
        self._set_direction(direction)
        return [word for line in self._split_by_word_positions(start, end) for word in line.words]

    def split_words(self, line: PdfLine) -> list[PdfWord]:
        """Return the words of `line`, each measured individually."""
        words = []
        for word in line.words:
            if word.char_range is None:
                words.append(word)
            elif parts := self.measure_words(line.direction, *word.char_range):
                if self.text.startswith(HYPHEN, word.char_range[1]):
                    parts[-1] = parts[-1]._replace(text=parts[-1].text + "-")
                words += parts
        return words

    def project_point(self, direction: tuple[int, int], x: float, y: float) -> tuple[float, float]:
        """Convert a point of the page to the coordinates of a line that reads in `direction`."""
        self._set_direction(direction)
        dx, dy = direction
        return x * dx + y * dy, self._top - (y * dx - x * dy)

    def build_empty_line(self, direction: tuple[int, int], size: float) -> PdfLine:
        self._set_direction(direction)
        return PdfLine("", self._index, direction, 0, 0, 0, self._height, size)

    def _needs_word_positions(self, text: str, start: int) -> bool:
        """Return whether the line `text` at `start` may have numeric cells or a superscript."""
        if not _DIGIT.search(text):
            return False
        return bool(_GLUED_OR_LISTED_NUMBER.search(text)) or any(
            self._get_char_origin(start + match.start())[1]
            - self._get_char_origin(start + match.end() - 1)[1]
            > 1
            for match in _NUMBER_WITH_SUFFIX.finditer(text)
        )

    def _measure_line(self, start: int, end: int) -> PdfLine:
        """Build the line from `start` to `end`, measured at its first character."""
        matrix = self._matrix
        # A bullet may have a different font size.
        probe = start + 2 if _BULLET.match(self.text, start) else start
        native.get_char_matrix(self._handle, probe, self._matrix_ref)
        a, b = matrix.a, matrix.b
        scale = abs(a * matrix.d - b * matrix.c) / (math.hypot(a, b) or 1)
        size = round(abs(native.get_font_size(self._handle, probe)) * scale, 1) or 10.0
        direction = get_direction(a, b)
        if direction != self._direction:
            self._set_direction(direction)
        left, from_top = self._get_char_origin(start)
        text = self.text[start:end]
        return PdfLine(text, self._index, direction, left, left, from_top, self._height, size)

    def _set_direction(self, direction: tuple[int, int]) -> None:
        self._direction = dx, dy = direction
        left, bottom, right, top = self._bounds
        ends = (bottom * dx - left * dy, top * dx - right * dy)
        self._top, self._height = max(ends), max(ends) - min(ends)

    def _get_char_origin(self, index: int) -> tuple[float, float]:
        """Return a character's baseline origin: along the line, and from the top of the page."""
        native.get_char_origin(self._handle, index, self._x_ref, self._y_ref)
        x, y = self._x.value, self._y.value
        dx, dy = self._direction
        return x * dx + y * dy, self._top - (y * dx - x * dy)

    def _get_char_width(self, index: int) -> float:
        box = self._box
        native.get_loose_char_box(self._handle, index, self._box_ref)
        return float(box.right - box.left if self._direction[0] else box.top - box.bottom)

    def _split_by_word_positions(self, start: int, end: int) -> Iterator[PdfLine]:
        line = self._measure_line(start, start)
        cells: list[list[str]] = [[]]
        for first, last, left, from_top, right, last_from_top in self._iter_words(start, end, line):
            if from_top - line.from_top > _SAME_LINE_EMS * line.size and left < line.right:
                yield _set_cells(line, cells)
                line, cells = self._measure_line(first, first), [[]]
            elif left - line.right > _CELL_GAP_EMS * line.size:
                cells.append([])
            line.right = right + self._get_char_width(last)
            text = self.text[first : last + 1]
            if text[0] == MASK:
                continue
            if from_top - last_from_top > _SUPERSCRIPT_EMS * line.size or (
                text[-1] in ".,;:" and abs(from_top - last_from_top) < 1 and _DIGIT.search(text)
            ):
                text = self._format_superscript(text, first, from_top)
            elif (
                last_from_top - line.from_top > _SUPERSCRIPT_EMS * line.size
                and (size := self._measure_line(last, last).size) > line.size
            ):
                # A footnote starts with a small superscript, so the text after it sets the size.
                line.size, line.from_top = size, last_from_top
                text = _FOOTNOTE_MARKER.sub(r"\g<0> ", text) if cells == [[]] else text
            cells[-1].append(text)
            line.words.append(PdfWord(text, left, line.right, from_top))
        yield _set_cells(line, cells)

    def _iter_words(
        self, start: int, end: int, line: PdfLine
    ) -> Iterator[tuple[int, int, float, float, float, float]]:
        """Yield the index of each word's first and last character, then their two origins."""
        for word in _WORD.finditer(self.text, start, end):
            first, last = word.start(), word.end() - 1
            origin, last_origin = self._get_char_origin(first), self._get_char_origin(last)
            is_stacked = last_origin[1] - origin[1] > _STACKED_EMS * line.size
            is_sparse = last_origin[0] - origin[0] > (0.65 * (last - first) + 0.5) * line.size
            if (is_stacked and word[0].isascii()) or (is_sparse and word[0][-1].isdigit()):
                # PDFium joins short cells that are drawn downwards, or apart by character spacing.
                origins = [origin, *map(self._get_char_origin, range(first + 1, last + 1))]
                for index, (before, after) in enumerate(pairwise(origins), first):
                    drop, advance = after[1] - before[1], after[0] - before[0]
                    if drop > _STACKED_EMS * line.size or advance > _GLUED_EMS * line.size:
                        yield first, index, *origin, *before
                        first, origin = index + 1, after
            yield first, last, *origin, *last_origin

    def _split_right_to_left(self, start: int, end: int) -> Iterator[PdfLine]:
        """Measure a line that reads from right to left. Its `words` are cells."""
        line = self._measure_line(start, start)
        tokens: list[right_to_left.Token] = []
        for match in right_to_left.TOKEN.finditer(self.text, start, end):
            first, last = match.start(), match.end() - 1
            if first < last and unicodedata.combining(self.text[first]):
                first += 1
            boxes = [self._text_page.get_charbox(index, loose=True) for index in (first, last)]
            corners = [corner for box in boxes for corner in (box[:2], box[2:])]
            positions = [self.project_point(line.direction, *corner)[0] for corner in corners]
            from_top = self._get_char_origin(last)[1]
            if from_top - line.from_top > line.size and tokens:
                yield _join_tokens(line, tokens)
                line, tokens = self._measure_line(first, first), []
            extent = min(positions), max(positions), from_top
            tokens.append(right_to_left.Token(normalize_line(match[0]), *match.span(), *extent))
        yield _join_tokens(line, tokens)

    def _format_superscript(self, word: str, first: int, baseline_from_top: float) -> str:
        """Format "$500" with a superscript "2" as "$500^2", to distinguish it from $5,002."""
        if not (match := _SUPERSCRIPT_END.search(word)):
            return word
        start = match.end()
        while start and baseline_from_top - self._get_char_origin(first + start - 1)[1] > 0.5:
            start -= 1
        # The characters of a diagonal word rise too, but all in one text object.
        if start == match.end() or self._is_one_object(first + start - 1, first + start):
            return word
        return f"{word[:start]}^{word[start:]}"

    def _is_one_object(self, index: int, other_index: int) -> bool:
        get_object = native.get_char_object_address
        return bool(get_object(self._handle, index) == get_object(self._handle, other_index))


def join_words(template: PdfLine, words: list[PdfWord]) -> PdfLine:
    """Build a line like `template` from `words`, which are in reading order."""
    text = words[0].text
    for before, word in pairwise(words):
        gap_ems = (word.left - before.right) / template.size
        is_raised = before.from_top - word.from_top > _SUPERSCRIPT_EMS * template.size
        if gap_ems > _CELL_GAP_EMS:
            text += _GAP
        elif is_raised and abs(gap_ems) < 0.2 and word.text[:1].isdigit():
            text += "^"
        elif gap_ems > 0.1 or word.text[:1] not in ",.;:)":
            text += " "
        text += word.text
    left, right = min(word.left for word in words), max(word.right for word in words)
    line = replace(template, left=left, right=right, words=words, has_gaps=False)
    line.text = normalize_line(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return _finalize_line(line)


def close_label_gap(words: list[PdfWord], size: float) -> list[PdfWord]:
    """Move a lone value next to its label, such as "Name:", so that they form no table row."""
    gaps = [(n, b.left - a.right) for n, (a, b) in enumerate(pairwise(words), 1)]
    match [(index, width) for index, width in gaps if width > _CELL_GAP_EMS * size]:
        case [(index, width)] if words[index - 1].text.endswith(":"):
            shift = width - size / 4
            moved = [x._replace(left=x.left - shift, right=x.right - shift) for x in words[index:]]
            return words[:index] + moved
    return words


def _join_tokens(line: PdfLine, tokens: list[right_to_left.Token]) -> PdfLine:
    line.words = right_to_left.build_cells(tokens, line.size, _CELL_GAP_EMS * line.size)
    line.left = min(word.left for word in line.words)
    line.right = max(word.right for word in line.words)
    line.text = _GAP.join(word.text for word in line.words)
    return line


def _set_cells(line: PdfLine, cells: list[list[str]]) -> PdfLine:
    line.text = _GAP.join(map(" ".join, cells))
    return line


def _finalize_line(line: PdfLine) -> PdfLine:
    """Convert wide gaps to cell separators, except after list markers and in justified text."""
    if _GAP not in line.text:
        return line
    cells = [cell.strip() for cell in line.text.split(_GAP) if cell.strip()] or [""]
    columns = cells[1:] if _LIST_MARKER.fullmatch(cells[0]) else cells
    borders = sum(
        not after[0].islower() and not _ENDS_CLAUSE.search(before[-2:])
        for before, after in pairwise(columns)
    )
    is_row = borders >= 2 or (borders == 1 and _NUMERIC_CELL.fullmatch(cells[-1]))
    line.text = (CELL_SEPARATOR if is_row else " ").join(cells)
    line.has_gaps = True
    return line


def _append_line(lines: list[PdfLine], line: PdfLine) -> None:
    """Append `line`, or merge it into the last one: PDFium also breaks after a superscript."""
    if not line.text.isascii():
        line.text = line.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        line.text = line.text[:-1] + line.text[-1].replace("\xad", "-")
    line.text = normalize_line(line.text)
    if not line.text:
        return
    last = lines[-1] if lines else None
    size = max(line.size, last.size) if last else line.size
    if (
        last is None
        or last.direction != line.direction
        or abs(line.from_top - last.from_top) > _SAME_LINE_EMS * size
        or line.left < last.right - size
    ):
        lines.append(line)
        return
    gap_ems = (line.left - last.right) / size
    if gap_ems > _CELL_GAP_EMS:
        last.text += _GAP + line.text
    elif (
        last.from_top - line.from_top > _SUPERSCRIPT_EMS * size
        and line.size < last.size
        and gap_ems < 0.2
    ):
        last.text += "^" + line.text
    else:
        last.text += line.text if line.text[0] in ",.;:)" else " " + line.text
    last.right = line.right
    last.words += line.words
    if line.size > last.size:
        last.size, last.from_top = line.size, line.from_top
