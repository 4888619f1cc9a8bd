"""Correct systematic errors of Tesseract: signs invented in table gaps, and misread symbols."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from itertools import accumulate

from PIL import Image, ImageOps

from leadline.documents.ocr.types import OcrLine, OcrWord

_MAX_DOUBTFUL_CONFIDENCE = 70
_MAX_DOUBTFUL_WORDS = 100
_CROP_MARGIN_PIXELS = 4
_PADDING_PIXELS = 20
_CLAUSE_NUMBER = re.compile(r"\(?\w{1,4}[.)]|\d+(?:\.\d+)+\.?")
_MAX_INDENT_EMS = 6
_BULLET_LOOKALIKES = frozenset("¢©®«°e")


def reread_doubtful_figures(
    lines: list[OcrLine], image: Image.Image, recognize: Callable[[Image.Image], list[OcrLine]]
) -> None:
    """Recognize the uncertain figures after wide gaps again, cropped and stacked in one image.

    Tesseract may read the gap before a cell as a dash, which would make the figure negative.
    """
    doubtful = [
        (line, index)
        for line in lines
        for index, word in enumerate(line.words)
        if index
        and word.confidence < _MAX_DOUBTFUL_CONFIDENCE
        and word.left - line.words[index - 1].right > line.size
        and any(map(str.isdigit, word.text))
    ][:_MAX_DOUBTFUL_WORDS]
    if not doubtful:
        return
    crops = [_crop_word(image, line.words[index]) for line, index in doubtful]
    offsets = [0, *accumulate(crop.height for crop in crops)]
    stack = Image.new("L", (max(crop.width for crop in crops), offsets[-1]), 255)
    for crop, offset in zip(crops, offsets, strict=False):
        stack.paste(crop, (0, offset))
    readings = defaultdict(list)
    for word in (word for line in recognize(stack) for word in line.words):
        readings[bisect_right(offsets, (word.pixels[1] + word.pixels[3]) / 2) - 1].append(word)
    for position, (line, index) in enumerate(doubtful):
        confidence = min((word.confidence for word in readings[position]), default=0)
        if confidence > max(line.words[index].confidence, _MAX_DOUBTFUL_CONFIDENCE):
            text = " ".join(word.text for word in readings[position])
            line.words[index] = line.words[index]._replace(text=text, confidence=confidence)


def _crop_word(image: Image.Image, word: OcrWord) -> Image.Image:
    left, top, right, bottom = word.pixels
    margin = _CROP_MARGIN_PIXELS
    crop = image.crop((left - margin, top - margin, right + margin, bottom + margin))
    return ImageOps.expand(ImageOps.autocontrast(crop), _PADDING_PIXELS, 255)


def attach_clause_numbers(lines: list[OcrLine]) -> None:
    """Move each hanging clause number, which Tesseract reads as a column, to its line."""
    for number in [x for x in lines if len(x.words) == 1]:
        [word, *others] = number.words
        if others or not _CLAUSE_NUMBER.fullmatch(word.text):
            continue
        for line in lines:
            if (
                abs(line.baseline - number.baseline) < 0.5 * line.size
                and 0 < line.words[0].left - word.right < _MAX_INDENT_EMS * line.size
                and len(line.words) > 1
            ):
                line.words.insert(0, word)
                lines.remove(number)
                break


def restore_bullets(lines: list[OcrLine]) -> None:
    """Replace a lookalike that starts several lines with "•", which Tesseract's models lack."""
    items = [
        line
        for line in lines
        if len(line.words) > 1
        and line.words[0].text in _BULLET_LOOKALIKES
        and line.words[1].text[0].isupper()
    ]
    # Italian and Portuguese lines may start with the word "e".
    if len(items) > 1 and any(line.words[0].text in "¢«°" for line in items):
        for line in items:
            line.words[0] = line.words[0]._replace(text="•")


def restore_table_symbols(lines: list[OcrLine]) -> None:
    """Replace "§$" and "—_", which Tesseract reads for one dollar sign or dash in a cell."""
    for line in lines:
        for index, word in enumerate(line.words):
            for symbol, stray in ("$§", "—_"):
                if set(word.text) == {symbol, stray}:
                    line.words[index] = word._replace(text=symbol)
