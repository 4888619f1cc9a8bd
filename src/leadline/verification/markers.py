"""Find a response's citation markers, in the styles that models write, and correct wrong ones."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_NUMBERS = r"\d{1,6}(?: ?(?:[,;–-]|and|&) ?\d{1,6}){0,20}"
_SOURCE_WORD = r"(?:passages?|sources?|doc(?:ument)?s?|refs?|citations?)[ :#_.]{0,3}"
MARKER_PATTERN = (
    rf"(?:[\[【]\^?(?:{_SOURCE_WORD})?({_NUMBERS})(?:[,:†][^\]】\n]{{0,60}})?[\]】]"
    rf"|\({_SOURCE_WORD}\[?({_NUMBERS})\]?(?:[,:][^)\n]{{0,60}})?\))"
)
_MARKER = re.compile(MARKER_PATTERN, re.IGNORECASE)
_NUMBER_RANGE = re.compile(r"(\d+)(?: ?[–-] ?(\d+))?")
_MAX_RANGE_LENGTH = 50
_FOOTNOTE_CONTEXT_CHARS = 8
_SOURCE_LIST_HEADING = re.compile(
    r"(?:^|(?<=[.!?] ))[#*_ ]{0,8}(?:sources?|references?|citations?)[*_]{0,2}(?::[*_]{0,2}|$)",
    re.IGNORECASE | re.MULTILINE,
)
# An entry has a marker, a file name, a page or a section. Any other line is a claim.
_SOURCE_ENTRY = re.compile(
    rf"{MARKER_PATTERN}|\w\.[a-z]{{2,4}}\b|\b(?:pages?|pp?\.|passage|section) ?\d|^\W*[\d\W]*$",
    re.IGNORECASE,
)


class Marker(NamedTuple):
    """A citation marker at `start:end` of a response, with the passage numbers that it names."""

    start: int
    end: int
    numbers: frozenset[int]


def find_markers(text: str, is_source_text: Callable[[str], bool]) -> list[Marker]:
    """Find the citation markers of `text`.

    `is_source_text` receives each marker such as "[12]" with the preceding characters, and returns
    True if that text occurs in a passage: the marker is then a footnote, not a citation.
    """
    return [
        Marker(*match.span(), frozenset(_parse_numbers(match[1] or match[2])))
        for match in _MARKER.finditer(text)
        if match.start() == 0
        or not is_source_text(text[max(0, match.start() - _FOOTNOTE_CONTEXT_CHARS) : match.end()])
    ]


def remove_markers(text: str) -> str:
    return _MARKER.sub(" ", text)


def find_source_list(text: str) -> int:
    """Return the offset of the list of sources that closes `text`, or its length if it has none."""
    for heading in list(_SOURCE_LIST_HEADING.finditer(text))[-1:]:
        lines = filter(str.strip, text[heading.end() :].splitlines())
        if heading.start() and all(map(_SOURCE_ENTRY.search, lines)):
            return heading.start()
    return len(text)


def format_markers(numbers: Iterable[int]) -> str:
    return "".join(f"[{number}]" for number in numbers)


def replace_markers(text: str, corrections: Sequence[tuple[Sequence[Marker], str]]) -> str:
    """Replace each group of markers in `corrections`, which are in text order, by its text."""
    parts, position = [], 0
    for markers, replacement in corrections:
        for marker in markers:
            preceding_text = text[position : marker.start]
            is_last = marker is markers[-1]
            parts += [preceding_text, replacement] if is_last else [preceding_text.rstrip(" ")]
            position = marker.end
    return "".join([*parts, text[position:]])


def _parse_numbers(text: str) -> Iterable[int]:
    for first, last in _NUMBER_RANGE.findall(text):
        if last and 0 < int(last) - int(first) < _MAX_RANGE_LENGTH:
            yield from range(int(first), int(last) + 1)
        else:
            yield from map(int, filter(None, (first, last)))
