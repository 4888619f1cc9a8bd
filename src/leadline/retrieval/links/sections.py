"""Index a document's sections by number, and find the sentence or list around a span."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence

from leadline.core.document import Document, Section
from leadline.documents.outline.numbering import (
    ATTACHMENT_DIVISIONS,
    DIVISION_BY_WORD,
    parse_numeral,
)
from leadline.retrieval.links.mentions import RECITAL
from leadline.text.segmentation import iter_final_periods

# A division ("article") and a number that is unique within it. The division "" is a bare number.
_SectionKey = tuple[str, tuple[int, ...] | str]
CLAUSE_DIVISIONS = ("section", "clause", "article", "")
_NUMBER = re.compile(r"(?:.*, )?(?:(\S+) |第|(附[件录]) ?)?([^\s(编章节条]+)([编章节条])?\Z")
_AMENDMENT = re.compile(
    r"[Tt]his (?:\w+ )?(?:Amendment|Addendum)|THIS (?:\w+ )?(?:AMENDMENT|ADDENDUM)"
)
PREAMBLE_CHARS = 1500
_MAX_CONTEXT_CHARS = 500
_MAX_LIST_CHARS = 1200
_CLAUSE_END = re.compile(r"[;。；]|\n[ \t]*\n")
_LIST_ITEM_START = re.compile(r"\(?\w{1,5}[.)]\s+[a-z]")


class SectionIndex:
    """Lookup tables over `document.layout.sections`. A section is identified by its index.

    A scope is one numbering sequence: the main text, a schedule or an appended amendment. It is
    identified by the index of its first section.
    """

    def __init__(self, document: Document) -> None:
        self.text = document.text
        self.sections = document.layout.sections
        self._contents_ends = [end for _, end in document.layout.contents]
        self.find_enclosing = document.layout.find_section_indexes
        self.starts = [section.start for section in self.sections]
        self.preamble = " ".join(self.text[:PREAMBLE_CHARS].lower().split())
        self.is_amendment = bool(_AMENDMENT.search(self.text, 0, PREAMBLE_CHARS))
        self.scopes: list[int] = []
        self.keys: list[_SectionKey | None] = []
        self.by_key: dict[tuple[int, _SectionKey], int] = {}
        self.first_by_key: dict[_SectionKey, int] = {}
        self.children: dict[tuple[int | None, str | _SectionKey], int] = {}
        self.amendments: set[int] = set()
        self.scope_divisions: set[tuple[int, str]] = set()
        self.main_scope = self._build_tables()

    def _build_tables(self) -> int:
        """Fill the tables and return the main text's scope."""
        scope = 0
        sizes = Counter({scope: 0})
        for index, section in enumerate(self.sections):
            key = None
            if section.number.endswith(")"):
                last_part = normalize_part(section.number[section.number.rfind("(") + 1 : -1])
                self.children.setdefault((section.parent, last_part), index)
            elif key := _build_section_key(section.number):
                is_outermost = section.parent is None or not self.sections[section.parent].number
                is_restart = (
                    is_outermost and key[1] in ((1,), (1, 1)) and (scope, key) in self.by_key
                )
                if key[0] in ATTACHMENT_DIVISIONS or is_restart:
                    scope, low = index, max(0, section.start - 400 * is_restart)
                    if key[0] == "amendment" or _AMENDMENT.search(self.text, low, low + 800):
                        self.amendments.add(scope)
                self.by_key.setdefault((scope, key), index)
                self.first_by_key.setdefault(key, index)
                self.children.setdefault((section.parent, key), index)
                self.scope_divisions.add((scope, key[0]))
                if section.number.startswith(("Section", "Clause"), section.number.find(", ") + 2):
                    self.scope_divisions.update((scope, word) for word in CLAUSE_DIVISIONS)
                sizes[scope] += key[0] not in ATTACHMENT_DIVISIONS
            self.scopes.append(scope)
            self.keys.append(key)
        # Remnants of a cover sheet or a table of contents may precede the main text.
        min_size = min(max(sizes.values()) / 10, 5)
        return next(scope for scope, size in sizes.items() if size >= min_size)

    def get_scope(self, position: int) -> int:
        return self.scopes[max(0, bisect_right(self.starts, position) - 1)]

    def find_segment_bounds(self, start: int, end: int) -> tuple[int, int]:
        """Return the widest span around `start:end` in which no section or body text starts."""
        before, after = bisect_right(self.starts, start), bisect_right(self.starts, end - 1)
        high = self.starts[after] if after < len(self.starts) else len(self.text)
        low = self.starts[before - 1] if before else 0
        contents_count = bisect_right(self._contents_ends, start)
        return max(low, self._contents_ends[contents_count - 1]) if contents_count else low, high

    def get_name(self, index: int) -> str:
        return self.sections[index].number or self.sections[index].title

    def find_descendant(self, index: int, parts: Sequence[str]) -> int:
        for part in parts:
            child = self.children.get((index, part))
            if child is None:
                break
            index = child
        return index

    def get_division(self, index: int) -> str | None:
        key = self.keys[index]
        return key[0] if key else None


def normalize_part(part: str) -> str:
    """Convert a Chinese numeral to digits, so that 第二项 matches （二）."""
    return str(parse_numeral(part)[0]) if part >= "一" and parse_numeral(part) else part


def parse_section_number(division: str, numeral: str) -> tuple[int, ...] | str:
    """Parse `numeral` to a key: "IV" equals "4", while "6a" and "A-1" remain strings."""
    has_suffix = not numeral.replace(".", "").isdigit() and any(c.isdigit() for c in numeral)
    if has_suffix and not numeral.endswith(("er", "º", "°")):
        return numeral.upper()
    return parse_numeral(numeral, letters_first=division in ATTACHMENT_DIVISIONS) or numeral


def _build_section_key(number: str) -> _SectionKey | None:
    match = _NUMBER.match(number)
    if not match:
        return None
    word = (match[1] or match[2] or match[4] or "").lower()
    division = RECITAL if word == RECITAL else DIVISION_BY_WORD.get(word, "")
    if match[3].lower() in DIVISION_BY_WORD:
        return DIVISION_BY_WORD[match[3].lower()], word
    if "." in match[3] and division not in ATTACHMENT_DIVISIONS:
        division = ""
    return division, parse_section_number(division, match[3])


def find_enclosing_sentence(
    text: str, start: int, end: int, outline: SectionIndex
) -> tuple[int, int]:
    """Find the sentence around `start:end` in its section, or the clause if it is very long."""
    low, high = outline.find_segment_bounds(start, end)
    limit = max(low, start - _MAX_CONTEXT_CHARS)
    boundaries = [stop for stop in iter_final_periods(text, limit, start + 1) if stop <= start]
    if not boundaries and (limit > low or text[start] == "第"):
        boundaries = [boundary.end() for boundary in _CLAUSE_END.finditer(text, limit, start)]
    if not boundaries and limit > low:
        boundaries = [max(limit, text.find(" ", limit, start))]
    # A clause's own number, "3.", is not a sentence.
    first = boundaries[-1] if boundaries and boundaries[-1] - low > 8 else low
    while text[first].isspace() and first < start:
        first += 1
    limit = min(high, end + _MAX_CONTEXT_CHARS)
    last = next(iter_final_periods(text, end, limit), None)
    if last is None and (limit < high or text[start] == "第"):
        last = next((match.end() for match in _CLAUSE_END.finditer(text, end, limit)), None)
    if last is None:
        last = limit if limit == high else text.rfind(" ", end, limit)
    return first, max(end, first + len(text[first:last].rstrip()))


def expand_to_list(
    text: str, span: tuple[int, int], enclosing: Sequence[Section], *, include_items: bool
) -> tuple[int, int]:
    """Extend a list item to its lead-in or, with `include_items`, a lead-in to its items."""
    start, end = span
    if len(enclosing) > 1 and start == enclosing[0].start and _LIST_ITEM_START.match(text, start):
        parent = enclosing[1]
        if start - parent.start <= _MAX_CONTEXT_CHARS:
            start = parent.start
    is_lead_in = include_items and enclosing and text[end - 1] == ":"
    if is_lead_in and enclosing[0].end - start <= _MAX_LIST_CHARS:
        end = start + len(text[start : enclosing[0].end].rstrip())
    return start, end
