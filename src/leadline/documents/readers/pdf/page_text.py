"""Load the characters of a PDF page that a viewer displays as current text. Runs in a worker."""

import ctypes
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pypdfium2
import pypdfium2.raw as pdfium

from leadline.documents.readers.base import normalize_line
from leadline.documents.readers.omissions import OmissionKind
from leadline.documents.readers.pdf import visibility
from leadline.documents.readers.pdf.annotations import PageAnnotations
from leadline.documents.readers.pdf.clipping import find_clipped_text, find_layered_text
from leadline.documents.readers.pdf.fonts import (
    correct_chars,
    find_mismapped_chars,
    is_mostly_unmapped,
)
from leadline.documents.readers.pdf.objects import UPRIGHT, PageObjects, Rect, get_char_rect
from leadline.documents.readers.pdf.strikes import find_strikes, iter_struck_chars

# PDFium substitutes this for a line-end hyphen and its line break.
HYPHEN = "\ufffe"
# Replaces a character that is left out. It is whitespace, but still occupies its position.
MASK = "\u2029"
# A word joiner, which is dropped later: a struck part within a word does not split the word.
_STRUCK = "\u2060"
_STRUCK_WORD_EDGE = re.compile(rf"(?<!\S){_STRUCK}+|(?<!{_STRUCK}){_STRUCK}++(?!\S)")
_UNMAPPED_REASON = "has fonts without Unicode maps."
_MISMAPPED_REASON = "has a font that maps to wrong characters."
_ROTATIONS = {(1, 0): 0, (0, 1): 90, (-1, 0): 180, (0, -1): 270}


@dataclass(slots=True)
class PageText:
    """`text` has one character for each character index of `text_page`."""

    objects: PageObjects
    text_page: pypdfium2.PdfTextPage
    text: str
    omitted_texts: dict[OmissionKind, str]
    # Applied to a page with mirrored text, else the identity. It is its own inverse.
    reflection: pypdfium2.PdfMatrix
    # The cause, if some or all of the text is missing because of its font.
    font_problem: str | None = None


def load_page_text(
    page: pypdfium2.PdfPage, annotations: PageAnnotations, *, has_layers: bool
) -> PageText:
    """Load the text of `page` without its watermarks and its struck and invisible text."""
    rotation = page.get_rotation()
    if rotation:
        page.set_rotation(0)
    try:
        objects = PageObjects(page)
        omitted_texts, masked = _exclude_text(objects, annotations, has_layers)
        reflection = _orient_page(objects)
        text_page = page.get_textpage()
    finally:
        if page.get_rotation() != rotation:
            page.set_rotation(rotation)
    text = _read_text(text_page)
    if is_mostly_unmapped(text):
        return PageText(objects, text_page, "", omitted_texts, reflection, _UNMAPPED_REASON)
    text = correct_chars(objects, text_page, text)
    mismapped = find_mismapped_chars(text_page, text)
    if masked or mismapped:
        chars = list(text)
        char_indexes = objects.map_chars(text_page)
        for index, rects in masked.items():
            for char_index in char_indexes.get(index, ()):
                if kind := rects.get(get_char_rect(text_page, char_index)):
                    chars[char_index] = _STRUCK if kind == "struck_text" else MASK
        for char_index in mismapped:
            chars[char_index] = MASK
        text = _STRUCK_WORD_EDGE.sub(lambda match: MASK * len(match[0]), "".join(chars))
    font_problem = _MISMAPPED_REASON if mismapped else None
    return PageText(objects, text_page, text, omitted_texts, reflection, font_problem)


def _read_text(text_page: pypdfium2.PdfTextPage) -> str:
    """Return the page's text, with string offsets equal to PDFium's character indexes."""
    count = text_page.count_chars()
    buffer = (ctypes.c_ushort * (count + 1))()
    written = pdfium.FPDFText_GetText(text_page, 0, count, buffer) - 1
    text = bytes(buffer)[: 2 * max(written, 0)].decode("utf-16-le", "replace")
    if len(text) != count:
        codes = (pdfium.FPDFText_GetUnicode(text_page.raw, index) for index in range(count))
        text = "".join(
            HYPHEN
            if code == 2 and pdfium.FPDFText_IsHyphen(text_page, index)
            else chr(min(code, 0x10FFFF))
            for index, code in enumerate(codes)
        )
    return text.replace(MASK, " ")


def _exclude_text(
    objects: PageObjects, annotations: PageAnnotations, has_layers: bool
) -> tuple[dict[OmissionKind, str], dict[int, dict[Rect, OmissionKind]]]:
    """Deactivate the text objects that are left out whole, so that they break no lines.

    Returns the text that is left out, and the bounds of the characters to mask in other objects.
    """
    light_text = visibility.find_light_text(objects)
    excluded: dict[int, OmissionKind] = {}
    excluded |= dict.fromkeys(visibility.find_watermarks(objects, light_text), "watermark")
    excluded |= dict.fromkeys(visibility.find_unpainted_text(objects), "hidden_text")
    suspects = find_clipped_text(objects) + (find_layered_text(objects) if has_layers else [])
    covers = visibility.find_covers(objects, light_text, annotations.cover_rects, suspects)
    covers = {index: found for index, found in covers.items() if index not in excluded}
    strikes = find_strikes(objects, annotations.strike_rects)
    tiny_text = visibility.find_tiny_text(objects)
    if not (excluded or covers or strikes or tiny_text):
        return {}, {}
    text_page = objects.page.get_textpage()
    text = _read_text(text_page)
    char_indexes = objects.map_chars(text_page)

    def iter_glyphs(*indexes: int) -> Iterator[int]:
        return (n for index in indexes for n in char_indexes.get(index, ()) if text[n].strip())

    for index in tiny_text:
        # A Type 3 font may declare any size, so its dashes and full stops only seem tiny.
        if any(text[n].isalnum() for n in iter_glyphs(index)):
            excluded[index] = "hidden_text"
    objects.set_active(list(excluded), False)
    kinds: dict[int, OmissionKind] = {}
    for strike in strikes:
        crossed = list(iter_glyphs(*(n for n in strike.text_indexes if n not in excluded)))
        kinds |= dict.fromkeys(iter_struck_chars(text_page, strike, crossed), "struck_text")
    if covers:
        test = visibility.VisibilityTest(objects, covers)
        for index in covers:
            glyphs = list(iter_glyphs(index))
            hidden = [n for n in glyphs if test.is_hidden(index, get_char_rect(text_page, n))]
            kinds |= dict.fromkeys(hidden, "hidden_text")
            if hidden and hidden == glyphs:
                excluded[index] = "hidden_text"
    masked = {
        index: rects
        for index in (char_indexes.keys() - excluded.keys() if kinds else ())
        if (
            rects := {
                get_char_rect(text_page, n): kinds[n] for n in char_indexes[index] if n in kinds
            }
        )
    }
    for index, kind in excluded.items():
        kinds |= dict.fromkeys(iter_glyphs(index), kind)
    text_page.close()
    objects.set_active(list(excluded), False)
    omitted_texts = {
        kind: normalize_line(
            "".join(x if kinds.get(n) == kind else " " for n, x in enumerate(text))
        )
        for kind in {kind for n, kind in kinds.items() if text[n].isalnum()}
    }
    return omitted_texts, masked


def _orient_page(objects: PageObjects) -> pypdfium2.PdfMatrix:
    """Make most text upright, since PDFium orders objects as displayed. Return any reflection."""
    page, samples = objects.page, objects.sampled_orientations
    direction, is_mirrored = max(samples, key=samples.count, default=UPRIGHT)
    reflection = pypdfium2.PdfMatrix()
    if is_mirrored:
        left, bottom, right, top = page.get_bbox()
        # A reflection across the baseline's axis keeps the direction.
        values = (1, 0, 0, -1, 0, bottom + top) if direction[0] else (-1, 0, 0, 1, left + right, 0)
        objects.transform_page(values)
        reflection = pypdfium2.PdfMatrix(*values)
    if rotation := _ROTATIONS[direction]:
        page.set_rotation(rotation)
    return reflection
