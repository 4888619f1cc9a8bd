"""Order the words of a right-to-left line by their positions.

PDFium orders the letters of a word correctly, but often not the parts of a line that numbers,
brackets or Latin words separate.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from leadline.documents.readers.pdf.types import PdfWord

_SCRIPT = "\u0590-\u065f\u066e-\u06ef"
_LETTER_PAIR = re.compile("[\u05d0-\u05ea\u0621-\u064a\u0671-\u06d3]{2}")
# Each token has one direction.
TOKEN = re.compile(rf"[{_SCRIPT}]+|[()\[\]]|[^\s()\[\]{_SCRIPT}]+")
_LEADING_VOWEL_MARK = re.compile("^([\u064b-\u0652]+)(.)")
_LEFT_TO_RIGHT_WORD = re.compile(rf"[^\W\d_{_SCRIPT}]")
_BRACKET = re.compile(r"[()\[\]]")
_MIRRORED_BRACKETS = str.maketrans("()[]", ")(][")
_SPACE_EMS = 0.12


class Token(NamedTuple):
    """A run of characters, with its indexes in the page's text and its extent along the line."""

    text: str
    start: int
    end: int
    left: float
    right: float
    from_top: float


def has_right_to_left(text: str) -> bool:
    return not text.isascii() and _LETTER_PAIR.search(text) is not None


def is_right_to_left(text: str) -> bool:
    return not text.isascii() and 6 * len(_LETTER_PAIR.findall(text)) > len(text)


def _sort_tokens(tokens: list[Token]) -> Iterator[Token]:
    """Yield `tokens` from right to left, but each run of Latin words from left to right."""
    ordered = sorted(tokens, key=lambda token: -token.left - token.right)
    for is_latin, run in groupby(ordered, lambda x: bool(_LEFT_TO_RIGHT_WORD.search(x.text))):
        yield from list(run)[:: -1 if is_latin else 1]


def build_cells(tokens: list[Token], size: float, cell_gap_points: float) -> list[PdfWord]:
    """Join the `tokens` of one line into its cells, in reading order."""
    ordered = sorted(tokens, key=lambda token: -token.right)
    groups, left = [[ordered[0]]], ordered[0].left
    for token in ordered[1:]:
        if left - token.right > cell_gap_points:
            groups.append([])
        groups[-1].append(token)
        left = min(left, token.left)
    return [
        PdfWord(
            _join_tokens(group, size), min(x.left for x in group), group[0].right, group[0].from_top
        )
        for group in groups
    ]


def _join_tokens(tokens: list[Token], size: float) -> str:
    text, previous = "", None
    for token in _sort_tokens(tokens):
        # PDFium puts a space and then the vowel mark before the letter that has the mark.
        word, mark_count = _LEADING_VOWEL_MARK.subn(r"\2\1", token.text)
        if previous:
            gap = max(previous.left - token.right, token.left - previous.right)
            has_space = token.start == previous.end + 1 and not mark_count
            text += (
                " "
                if token.start != previous.end and (has_space or gap > _SPACE_EMS * size)
                else ""
            )
        text, previous = text + word, token
    brackets = _BRACKET.findall(text)
    is_mirrored = len(brackets) > 1 and brackets[0] in ")]" and brackets[-1] in "(["
    return text.translate(_MIRRORED_BRACKETS) if is_mirrored else text
