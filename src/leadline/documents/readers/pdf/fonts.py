"""Correct and detect the characters that a PDF font maps wrongly. Runs in a worker process.

The evidence is each glyph's outline: a "2" that is a flat bar is a minus sign, and a font whose
"W" is short and whose "S" descends has a wrong map. Outlines do not depend on the language.
"""

import ctypes
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from leadline.documents.readers.pdf import native
from leadline.documents.readers.pdf.objects import (
    PageObjects,
    get_char_rect,
    get_direction,
)

_UNMAPPED_CODES = "\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f"
_UNMAPPED = re.compile(f"[{_UNMAPPED_CODES}\ue000-\uf8ff\ufffd]")
_CONTROL = re.compile(f"[{_UNMAPPED_CODES}]")
# The math fonts of several publishers map "(n = 4)" to "ðn ¼ 4Þ", and "+" to "þ".
_SUSPECT = re.compile(f"[{_UNMAPPED_CODES}\ue000-\uf8ff\ufffd\xad¼þðÞ]")
# The same fonts map "p < 0.01" to "p , 0:01".
_SUSPECT_PUNCTUATION = re.compile(r":(?=\d)|(?<= ),")
_SUSPECT_OPERATOR = re.compile(r"[,.£](?<=[\w)] .)(?= ?[\w(])")
_MAX_OPERATOR_POINTS = 14
_RIGHT_TO_LEFT_RUN = re.compile("[\u05d0-\u05ea\u0621-\u064a\u0671-\u06d3]{2,}")
# PDFium expands these presentation forms itself, in the right order.
_ORDERED_LIGATURE = re.compile("\u0644[\u0622\u0623\u0625\u0627]|\u0627\u0644\u0644\u0647")


class _Glyph(NamedTuple):
    """The extent of an outline in ems, with heights measured from the baseline."""

    width: float
    bottom: float
    top: float

    @property
    def is_minus(self) -> bool:
        return self.width > 0.3 and self.bottom > 0.12 and self.top < min(0.5, self.bottom + 0.13)


def _measure_glyph(text_page: pypdfium2.PdfTextPage, index: int) -> _Glyph:
    x, y, matrix = ctypes.c_double(), ctypes.c_double(), pdfium.FS_MATRIX()
    native.get_char_origin(text_page.raw, index, ctypes.byref(x), ctypes.byref(y))
    native.get_char_matrix(text_page.raw, index, ctypes.byref(matrix))
    font_size = native.get_font_size(text_page.raw, index)
    size = abs(font_size) * math.hypot(matrix.c, matrix.d) or 1
    rect = get_char_rect(text_page, index)
    up_x, up_y = get_direction(matrix.c * font_size, matrix.d * font_size)
    if up_y:
        width, heights = rect.width, ((rect.bottom - y.value) * up_y, (rect.top - y.value) * up_y)
    else:
        width, heights = rect.height, ((rect.left - x.value) * up_x, (rect.right - x.value) * up_x)
    return _Glyph(width / size, min(heights) / size, max(heights) / size)


def is_mostly_unmapped(text: str) -> bool:
    return len(_UNMAPPED.findall(text)) > len(text) / 3


def correct_chars(objects: PageObjects, text_page: pypdfium2.PdfTextPage, text: str) -> str:
    """Restore signs and right-to-left ligatures in `text`, without changing its length."""
    indexes = {match.start() for match in _SUSPECT.finditer(text)}
    if indexes:
        indexes.update(match.start() for match in _SUSPECT_PUNCTUATION.finditer(text))
    indexes.update(_iter_bar_indexes(objects, text_page, text))
    changes = {n: _identify_char(text[n], _measure_glyph(text_page, n)) for n in indexes}
    for match in _SUSPECT_OPERATOR.finditer(text):
        if operator := _identify_operator(text_page, match.start(), match[0]):
            changes[match.start()] = operator
    if not text.isascii():
        changes.update(_iter_ligature_changes(text_page, text))
    if all(text[index] == char for index, char in changes.items()):
        return text
    return "".join(changes.get(index, char) for index, char in enumerate(text))


def _iter_bar_indexes(
    objects: PageObjects, text_page: pypdfium2.PdfTextPage, text: str
) -> Iterator[int]:
    """Yield the character index of each text object that is one short, flat bar."""
    lefts, bottoms, rights, tops = objects.lefts, objects.bottoms, objects.rights, objects.tops
    bars = [n for n in objects.flat_text_indexes if 2 < rights[n] - lefts[n] < 12]
    if objects.has_vertical_text:
        bars += [n for n, x in enumerate(objects.heights) if rights[n] - lefts[n] < 1.3 < x < 12]
    for n in bars:
        if objects.modes[n] >= 0:
            x, y = (lefts[n] + rights[n]) / 2, (bottoms[n] + tops[n]) / 2
            index = pdfium.FPDFText_GetCharIndexAtPos(text_page, x, y, 0, 0)
            if index >= 0 and text[index].isalnum():
                yield index


def _identify_char(char: str, glyph: _Glyph) -> str:
    """Return the character that `glyph` displays, or U+FFFD if its code would be dropped."""
    height = glyph.top - glyph.bottom
    if char == "\xad":
        return "-" if glyph.is_minus else char
    if glyph.is_minus and (char.isascii() or _UNMAPPED.match(char)):
        return "-"
    if char == ":" and 0 < height < 0.2:
        return "."
    if char == "," and glyph.width > 0.45 and glyph.top > 0.4:
        return "\ufffd"
    if char == "¼" and 0.1 < height < 0.4 < glyph.width:
        return "="
    if char == "þ" and glyph.width > 0.4 and abs(glyph.width - height) < 0.08:
        return "+"
    if char in "ðÞ" and 0 < glyph.width < 0.36 * height and glyph.bottom < -0.1:
        return "(" if char == "ð" else ")"
    return "\ufffd" if _CONTROL.match(char) and min(glyph.width, height) > 0.03 else char


def _identify_operator(text_page: pypdfium2.PdfTextPage, index: int, char: str) -> str | None:
    """Return "<", ">" or "×" if the outline of `char` at `index` is that sign's polygon."""
    glyph = _measure_glyph(text_page, index)
    if min(glyph.width, glyph.top - glyph.bottom) < 0.35:
        return None
    font = pdfium.FPDFTextObj_GetFont(pdfium.FPDFText_GetTextObject(text_page, index))
    path = pdfium.FPDFFont_GetGlyphPath(font, ord(char), 1)
    count = pdfium.FPDFGlyphPath_CountGlyphSegments(path)
    if not 6 <= count <= _MAX_OPERATOR_POINTS:
        return None
    x, y = ctypes.c_float(), ctypes.c_float()
    points = []
    for position in range(count):
        segment = pdfium.FPDFGlyphPath_GetGlyphPathSegment(path, position)
        if position and pdfium.FPDFPathSegment_GetType(segment) != pdfium.FPDF_SEGMENT_LINETO:
            return None  # It has a curve, or a second part as "≤" does.
        pdfium.FPDFPathSegment_GetPoint(segment, x, y)
        points.append((x.value, y.value))
    xs, ys = zip(*points, strict=True)
    middle_x, middle_y = (min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2
    # The sides on which the outline has a corner near its top, and near its bottom.
    upper = {a > middle_x for a, b in points if b - middle_y > 0.3 * (max(ys) - min(ys))}
    lower = {a > middle_x for a, b in points if middle_y - b > 0.3 * (max(ys) - min(ys))}
    if upper != lower or not upper:
        return None
    return "×" if len(upper) == 2 else "<" if True in upper else ">"


def _iter_ligature_changes(
    text_page: pypdfium2.PdfTextPage, text: str
) -> Iterator[tuple[int, str]]:
    """Undo PDFium's reversal of the letters within one right-to-left glyph, such as lam-alef."""
    for match in _RIGHT_TO_LEFT_RUN.finditer(text):
        glyphs = defaultdict(list)
        for index in range(*match.span()):
            glyphs[get_char_rect(text_page, index)].append(index)
        for rect, indexes in glyphs.items():
            letters = "".join(text[index] for index in indexes)
            if (
                len(letters) in (2, 3, 4)
                and rect.width
                and not _ORDERED_LIGATURE.fullmatch(letters)
            ):
                yield from zip(indexes, reversed(letters), strict=True)


_SHORT_LETTERS = "acemnorsuvwxz"
_DESCENDING_LETTERS = "gpqy"
_TALL_CHARS = "ABCDEFGHIKLMNOPRSTUVWXYZbdhkl68!#%&?àáâãäåèéêëìíîïñòóôõöùúûü"
_TALL_DESCENDING_CHARS = "$()/"
_LOW_CHARS, _HIGH_CHARS = ".,", "\"'"
_TESTED_CHAR = re.compile(
    f"[{_TALL_DESCENDING_CHARS}{_LOW_CHARS}{_HIGH_CHARS}{_SHORT_LETTERS}{_DESCENDING_LETTERS}{_TALL_CHARS}]"
)
_ENGLISH_WORD = re.compile(r" (?:the|and|of|to|in|for) ")
_CHUNK_CHARS = 400
_SAMPLES_PER_CHUNK = 6
_MIN_MISMAPPED_CHARS = 20
_MIN_DISTINCT_CHARS = 8
_MIN_CONTRADICTED_FRACTION = 0.3


def _is_contradicted(char: str, glyph: _Glyph, cap_height: float = 0.7) -> bool:
    top, descends = glyph.top / cap_height, glyph.bottom / cap_height < -0.18
    if char in _TALL_DESCENDING_CHARS:
        return top < 0.8
    if char in _LOW_CHARS:
        return top > 0.6
    if char in _HIGH_CHARS:
        return glyph.bottom < 0.2 * cap_height
    if char in _DESCENDING_LETTERS:
        return not descends
    return descends or (top > 0.88 if char in _SHORT_LETTERS else top < 0.8)


def find_mismapped_chars(text_page: pypdfium2.PdfTextPage, text: str) -> list[int]:
    """Return the indexes of the characters in fonts whose outlines contradict their map."""
    if not any(
        _is_suspect_chunk(text_page, text, start) for start in range(0, len(text), _CHUNK_CHARS)
    ):
        return []
    indexes_by_font = defaultdict(list)
    for index, char in enumerate(text):
        if char.strip() and (text_object := pdfium.FPDFText_GetTextObject(text_page, index)):
            indexes_by_font[native.get_address(pdfium.FPDFTextObj_GetFont(text_object))].append(
                index
            )
    return [
        index
        for indexes in indexes_by_font.values()
        if len(indexes) >= _MIN_MISMAPPED_CHARS and _is_mismapped_font(text_page, text, indexes)
        for index in indexes
    ]


def _is_suspect_chunk(text_page: pypdfium2.PdfTextPage, text: str, start: int) -> bool:
    end = start + _CHUNK_CHARS
    if _ENGLISH_WORD.search(text, start, end):
        return False
    if len(_TESTED_CHAR.findall(text, start, end)) < _MIN_MISMAPPED_CHARS:
        return False
    # A short text has few chunks, so it needs more samples in each.
    sample_count = _SAMPLES_PER_CHUNK * (3 if len(text) < 2 * _CHUNK_CHARS else 1)
    positions = range(start, end, (min(end, len(text)) - start) // sample_count)
    sample = {match.start() for n in positions if (match := _TESTED_CHAR.search(text, n, end))}
    return sum(_is_contradicted(text[n], _measure_glyph(text_page, n)) for n in sample) >= 2


def _is_mismapped_font(text_page: pypdfium2.PdfTextPage, text: str, indexes: list[int]) -> bool:
    examples = {text[index]: index for index in indexes if _TESTED_CHAR.match(text, index)}
    glyphs = {char: _measure_glyph(text_page, index) for char, index in examples.items()}
    lowercase_tops = [glyph.top for char, glyph in glyphs.items() if "a" <= char <= "z"]
    tops = sorted(glyph.top for glyph in glyphs.values())
    if len(glyphs) < _MIN_DISTINCT_CHARS or (cap_height := tops[-2]) <= 0:
        return False
    # Small capitals and the placeholder glyphs of an OCR layer are all equally tall.
    if tops[0] > 0.9 * cap_height:
        return False
    if lowercase_tops and min(lowercase_tops) > 0.85 * max(lowercase_tops):
        glyphs = {char: glyph for char, glyph in glyphs.items() if not "a" <= char <= "z"}
    count = sum(_is_contradicted(char, glyph, cap_height) for char, glyph in glyphs.items())
    return count >= _MIN_CONTRADICTED_FRACTION * len(examples)
