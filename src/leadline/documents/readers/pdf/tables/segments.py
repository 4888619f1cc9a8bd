"""Group the words of a page into text rows, and each row into segments that wide gaps separate."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from leadline.documents.readers.pdf.types import LINE_BREAK_MARK
from leadline.documents.readers.table_cells import is_amount

# Distances are in ems: multiples of the font size.
_SAME_ROW_EMS = 0.35
_SEGMENT_GAP_EMS = 0.8
_FIGURE_GAP_EMS = 0.65

_CURRENCY_SIGN = re.compile(r"\(?(?:[A-Z]{0,2}\$|[€£¥₹])\(?")
_CLOSING_SIGN = re.compile(r"[)%]{1,2}")
_FIGURE = re.compile(r"[-–—−+($€£¥]*+(?:\.?\d[\d.,]*+[%)]*+|(?<=[-–—−]))")
_PLACEHOLDER = re.compile(r"[$€£ ]*+(?:[-–—−*][ ]?)++%?|n[/.]?[am]\.?|nil", re.I)
# The end of a wrapped date, or a year with a unit: "31, 2024" or "2024 $'000".
_HEADER_FRAGMENT = re.compile(r"\d\d?,(?: (?:19|20)\d\d)?|(?:19|20)\d\d [$€£]?['’]?000")
_LEADER = re.compile(r"[.…·_]{3,}$|^[.…·]+$")
_BULLET = re.compile(r"[^\w\s$€£#%–—-]|o")
DIVISION = re.compile(
    r"(?:article|section|item|chapter|part|clause|schedule|annex|§) ?\w{1,4}\b", re.I
)
LIST_MARKER = re.compile(r"[(\[]?\w{1,4}[.)\]]|\d{1,3}(?:\.\d+)*\.?|[A-Z](?:\.\d+)+|\W|o")


@dataclass(slots=True, eq=False)
class Word:
    text: str
    left: float
    right: float
    baseline: float
    size: float
    line_index: int
    is_rotated: bool = False


@dataclass(slots=True, eq=False)
class Segment:
    """Adjacent words of one text row. It covers the columns from `start` up to `end`."""

    words: list[Word]
    text: str
    left: float
    right: float
    is_value: bool
    start: int = 0
    end: int = 1

    @property
    def center(self) -> float:
        return (self.left + self.right) / 2

    def compute_misalignment(self, other: Segment) -> float:
        """Return the least distance between the two left edges, centers or right edges."""
        offsets = self.left - other.left, self.center - other.center, self.right - other.right
        return min(map(abs, offsets))


@dataclass(slots=True, eq=False)
class TextRow:
    """The words on one baseline. A table row with wrapped cells consists of several."""

    baseline: float
    size: float
    words: list[Word]
    segments: list[Segment] = field(default_factory=list)
    has_leader: bool = False
    # How far below `baseline` the figures of this row are.
    figure_offset: float = 0.0

    @property
    def has_values(self) -> bool:
        """Whether a segment after the first one is a figure or its placeholder."""
        return any(segment.is_value for segment in self.segments[1:])

    @property
    def has_columns(self) -> bool:
        """Whether the row has several segments, not counting the markers of a list item."""
        if len(self.segments) < 2:
            return False
        if self.segments[-1].is_value:
            return True
        if len(self.segments) == 2 and DIVISION.fullmatch(self.segments[0].text.rstrip(".:")):
            return False
        return not all(LIST_MARKER.fullmatch(x.text) for x in self.segments[:-1])


def is_value(text: str) -> bool:
    """Return whether `text` is an amount, or a dash or "n/a" instead of one."""
    if len(text) >= 30 or _HEADER_FRAGMENT.fullmatch(text):
        return False
    return is_amount(text) or _PLACEHOLDER.fullmatch(text) is not None


def build_rows(words: Iterable[Word]) -> list[TextRow]:
    """Return the text rows of `words`, from top to bottom."""
    rows: list[TextRow] = []
    for word in sorted(words, key=attrgetter("baseline")):
        if rows and word.baseline - rows[-1].baseline <= _SAME_ROW_EMS * max(
            word.size, rows[-1].size
        ):
            rows[-1].words.append(word)
            if word.size > rows[-1].size:
                rows[-1].size, rows[-1].baseline = word.size, word.baseline
        else:
            rows.append(TextRow(word.baseline, word.size, [word]))
    for row in rows:
        row.words.sort(key=attrgetter("left"))
        words = _remove_leaders(row.words)
        row.has_leader = words != row.words
        row.segments = [build_segment(group) for group in _split_at_gaps(words, row.size)]
    return rows


def build_segment(words: list[Word]) -> Segment:
    is_right_to_left = any(
        unicodedata.bidirectional(word.text[0]) in ("R", "AL")
        for word in words
        if word.text > "\u058f"
    )
    text = ""
    for word in reversed(words) if is_right_to_left else words:
        is_attached = word.text[0] in ")%^," or text == "(" or _CURRENCY_SIGN.fullmatch(text)
        text += (
            word.text
            if not text or (is_attached and _is_sign_pair(text, word.text))
            else f" {word.text}"
        )
    return Segment(words, text, words[0].left, max(x.right for x in words), is_value(text))


def _is_sign_pair(before: str, after: str) -> bool:
    """Return whether `before` and `after` are parts of one figure, as "$" and "5" are."""
    if after[0] == "%":
        return before[-1].isdigit() or before[-1] in ")—–"
    return after[0] in ")^," or _FIGURE.fullmatch(after) is not None


def _remove_leaders(words: list[Word]) -> list[Word]:
    """Remove the dots that lead from a label to its figure."""
    if (
        sum(
            word.text.count(".") + 3 * word.text.count("…")
            for word in words
            if word.text[-1] in ".…"
        )
        < 4
    ):
        return words
    kept = []
    for word in words:
        text = _LEADER.sub("", word.text)
        if text == word.text:
            kept.append(word)
        elif text:
            right = min(word.right, word.left + 0.5 * word.size * len(text))
            kept.append(Word(text, word.left, right, word.baseline, word.size, word.line_index))
    return kept or words


def _split_at_gaps(words: Sequence[Word], size: float) -> list[list[Word]]:
    groups = [[words[0]]]
    for index, word in enumerate(words[1:], 1):
        before = words[index - 1]
        gap_ems = (word.left - before.right) / size
        if word.is_rotated or before.is_rotated:
            is_split = True
        elif len(groups[-1]) == 1 and _is_prefix(before, word, gap_ems, is_first=index == 1):
            is_split = False
        elif _CLOSING_SIGN.fullmatch(word.text) and _FIGURE.fullmatch(before.text):
            is_split = gap_ems > 2
        elif gap_ems > _SEGMENT_GAP_EMS:
            is_split = True
        elif word.text == "$":
            # The sign of the next column is near this figure, and far from its own.
            is_split = len(groups[-1]) < 4 and is_value(" ".join(x.text for x in groups[-1]))
        else:
            is_split = gap_ems > _FIGURE_GAP_EMS and all(
                _FIGURE.fullmatch(x.text) for x in (before, word)
            )
        if is_split:
            groups.append([word])
        else:
            groups[-1].append(word)
    return groups


def _is_prefix(before: Word, word: Word, gap_ems: float, *, is_first: bool) -> bool:
    """Return whether `before` is the currency sign or the bullet of `word`."""
    if len(before.text) > 4:
        return False
    if _CURRENCY_SIGN.fullmatch(before.text):
        return _FIGURE.fullmatch(word.text) is not None
    return is_first and gap_ems < 3 and _BULLET.fullmatch(before.text) is not None


def join_lines(texts: Iterable[str]) -> str:
    """Join the lines of a wrapped cell. A line-end hyphen stays, marked for dehyphenation."""
    joined = ""
    for text in texts:
        is_hyphenated = joined[-1:] == "-" and joined[-2:-1].isalpha()
        is_unspaced = all("\u3041" <= x <= "\u9fff" for x in (joined[-1:], text[0]))
        separator = LINE_BREAK_MARK if is_hyphenated else "" if not joined or is_unspaced else " "
        joined += separator + text
    return joined
