"""Measure the words of PDF pages as they are displayed. Runs in a worker process."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing

import pypdfium2

from leadline.documents.readers.base import InputFile
from leadline.documents.readers.pdf import clipping
from leadline.documents.readers.pdf.annotations import read_annotations
from leadline.documents.readers.pdf.page_text import HYPHEN, load_page_text
from leadline.documents.readers.pdf.pages import open_pdf
from leadline.documents.readers.pdf.types import Bounds, WordBounds

_RIGHT_TO_LEFT = "\u0590-\u06ff"
# The characters between a word's ends are interpolated, so a word has one direction.
_WORD = re.compile(rf"[{_RIGHT_TO_LEFT}]+|[^\s{HYPHEN}{_RIGHT_TO_LEFT}]{{1,12}}")


def iter_parts(file: InputFile, page_indexes: Sequence[int]) -> Iterator[list[WordBounds]]:
    """Yield the words of each page in `page_indexes`, in the order of drawing."""
    with closing(open_pdf(file)) as pdf:
        pdf.init_forms()
        has_layers = clipping.has_layers(file.data)
        for index in filter(range(len(pdf)).__contains__, page_indexes):
            with closing(pdf[index]) as page:
                yield _measure_words(pdf, page, index, has_layers)


def _measure_words(
    pdf: pypdfium2.PdfDocument, page: pypdfium2.PdfPage, index: int, has_layers: bool
) -> list[WordBounds]:
    annotations = read_annotations(pdf, page, index)
    page_text = load_page_text(page, annotations, has_layers=has_layers)
    to_display = _build_display_matrix(page)
    matrix = page_text.reflection.multiply(to_display)

    def measure_char(char_index: int) -> Bounds:
        bounds: Bounds = matrix.on_rect(*page_text.text_page.get_charbox(char_index, loose=True))
        return bounds

    words = [
        WordBounds(match[0], measure_char(match.start()), measure_char(match.end() - 1))
        for match in _WORD.finditer(page_text.text)
    ]
    for text, rect in annotations.values:
        bounds = to_display.on_rect(*rect)
        words += [WordBounds(word, bounds, bounds) for word in text.split()]
    return words


def _build_display_matrix(page: pypdfium2.PdfPage) -> pypdfium2.PdfMatrix:
    """Build the transformation to points from the top left of the cropped, rotated page."""
    left, bottom, right, top = page.get_bbox()
    coefficients = {
        0: (1, 0, 0, -1, -left, top),
        90: (0, 1, 1, 0, -bottom, -left),
        180: (-1, 0, 0, 1, right, -bottom),
        270: (0, -1, -1, 0, top, right),
    }
    return pypdfium2.PdfMatrix(*coefficients[page.get_rotation()])
