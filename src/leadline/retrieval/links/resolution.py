"""Resolve a mention to sections, by number or by title."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from leadline.core.document import Section
from leadline.documents.outline.numbering import AMBIGUOUS_DIVISIONS, ATTACHMENT_DIVISIONS
from leadline.retrieval.links.mentions import PARAGRAPH, RECITAL, Mention, MentionLabel, MentionStep
from leadline.retrieval.links.sections import (
    CLAUSE_DIVISIONS,
    PREAMBLE_CHARS,
    SectionIndex,
    normalize_part,
    parse_section_number,
)

_SELF_REFERENCE_NAMES = re.compile(
    r"(?:(?:Original|Main|Master|Principal|Existing|Base) )?"
    r"(?:Agreement|Contract|Terms|Terms and Conditions|Conditions)\Z",
    re.IGNORECASE,
)
_AGREEMENT_FORM = re.compile(r"(?i:this) [\"“]Agreement[\"”]")
_MAX_RANGE_SECTIONS = 1000
_SUBDIVISION_WORDS = ("clause", "paragraph", "point", "section")
_MAX_TITLE_WORDS = 8
_WORD = re.compile(r"[\w’'&-]+")
_NOUN = re.compile(r"section|clause|chapter|schedule|annex|appendix|exhibit|article", re.IGNORECASE)
_BEFORE_TITLE = re.compile(r"(?:\s+(?:also|on|the))*[\s,:]+[\"“‘'*_\[]{0,2}(?=[A-Z])")
_AFTER_TITLE = re.compile(r"[\"”’'*_\].,;:)]|\s*(?:\(|\Z)|\s+[a-z]")


class SectionNumberResolver:
    def __init__(self, outline: SectionIndex, mentions: Iterable[Mention]) -> None:
        self._outline = outline
        # The divisions that each scope uses for itself: "this Section 2", "clause 4 above".
        self._scope_divisions = outline.scope_divisions | {
            (outline.get_scope(mention.start), mention.steps[0].division)
            for mention in mentions
            if mention.within == "here"
        }

    def resolve(self, mention: Mention, enclosing: list[int], *, amends: bool) -> list[list[int]]:
        """Return one list of section indexes for each number or range in `mention`."""
        scope = self._outline.get_scope(mention.start)
        scopes = self._get_search_order(mention, scope, amends=amends)
        enclosing = [] if mention.within == "named" else enclosing
        return self.resolve_in_scopes(mention, scopes, enclosing) if scopes else []

    def resolve_in_scopes(
        self, mention: Mention, scopes: list[int], enclosing: list[int]
    ) -> list[list[int]]:
        """Resolve `mention` in the first of `scopes` that has its number."""
        first, *inner = mention.steps
        resolve_first = partial(self._resolve_first_step, mention, scopes, enclosing)
        groups = self._resolve_labels(first, resolve_first)
        for step in inner:
            if not groups:
                break
            resolve_child = partial(self._resolve_child, groups[-1][-1], step)
            groups[-1:] = self._resolve_labels(step, resolve_child) or groups[-1:]
        return groups

    def _get_search_order(self, mention: Mention, scope: int, *, amends: bool) -> list[int]:
        """Return the scopes in which to look up `mention`, which occurs in `scope`."""
        outline, main = self._outline, self._outline.main_scope
        # In a standalone amendment, numbers refer to the amended document.
        is_standalone_amendment = scope == main and outline.is_amendment
        if mention.within == "other":
            return []
        if mention.within == "here":
            return [scope, main]
        if is_standalone_amendment and (amends or mention.within == "named"):
            return []
        if mention.within == "named":
            name = mention.instrument
            is_title = scope != main and f" {name.lower()}" in f" {outline.preamble}"
            is_self = _SELF_REFERENCE_NAMES.match(name) or (is_title and name.endswith("Agreement"))
            return [main] if is_self else []
        if scope in outline.amendments:
            return [main] if mention.within == "agreement" else [main, scope]
        # An exhibit may be the form of a whole agreement, with its own numbering.
        start = outline.starts[scope]
        is_attachment = outline.get_division(scope) in ATTACHMENT_DIVISIONS
        if not is_attachment or _AGREEMENT_FORM.search(outline.text, start, start + PREAMBLE_CHARS):
            return [scope, main]
        if mention.within == "agreement":
            return [main]
        # In a schedule, "Section 6" is in the main text unless the schedule has "Sections" too.
        division = mention.steps[0].division
        is_local = division not in CLAUSE_DIVISIONS or (scope, division) in self._scope_divisions
        return [scope, main] if is_local else [main, scope]

    def _resolve_labels(
        self, step: MentionStep, resolve_label: Callable[[MentionLabel], int | None]
    ) -> list[list[int]]:
        groups: list[list[int]] = []
        previous: int | None = None
        for label in step.labels:
            index = resolve_label(label)
            if index is not None and label.ends_range and previous is not None and previous < index:
                groups[-1] = self._expand_range(previous, index)
            elif index is not None:
                groups.append([index])
            previous = index
        return groups

    def _expand_range(self, first: int, last: int) -> list[int]:
        """Return the sections from `first` to `last` that are at the same level as `first`."""
        key, parent = self._outline.keys[first], self._outline.sections[first].parent
        indexes = [first]
        for index in range(first + 1, min(last, first + _MAX_RANGE_SECTIONS)):
            other = self._outline.keys[index]
            is_same_level = key and other and key[0] == other[0] and len(key[1]) == len(other[1])
            if is_same_level or (not key and self._outline.sections[index].parent == parent):
                indexes.append(index)
        return [*indexes, last]

    def _resolve_first_step(
        self, mention: Mention, scopes: list[int], enclosing: list[int], label: MentionLabel
    ) -> int | None:
        outline, division = self._outline, mention.steps[0].division
        if not label.head:
            return self._resolve_relative(label.parts, enclosing, mention)
        if division == PARAGRAPH and "." not in label.head:
            parts = (normalize_part(label.head), *label.parts)
            index = self._resolve_relative(parts, enclosing, mention)
            if index is not None or "article" in map(outline.get_division, enclosing):
                return index
        value = parse_section_number(division, label.head)
        keys = [(other, value) for other in _get_equivalent_divisions(division, label.head)]
        if division in AMBIGUOUS_DIVISIONS and (scopes[0], division) in self._scope_divisions:
            keys.append(("", value))
        # Each chapter of a statute has its own Section 1.
        for parent in enclosing if len(value) == 1 and division not in ATTACHMENT_DIVISIONS else ():
            index = outline.children.get((parent, keys[0]))
            if index is not None and outline.get_division(parent) in ("chapter", "part", "title"):
                return outline.find_descendant(index, label.parts)
        for scope in scopes:
            for key in keys:
                if (index := outline.by_key.get((scope, key))) is not None:
                    return outline.find_descendant(index, label.parts)
        if division in ATTACHMENT_DIVISIONS:
            return outline.first_by_key.get(keys[0])
        is_dotted = label.head.count(".") == 1
        return self._resolve_dotted_paragraph(scopes[0], label) if is_dotted else None

    def _resolve_dotted_paragraph(self, scope: int, label: MentionLabel) -> int | None:
        """Resolve "Article 3.2" as Article 3(2)."""
        clause, _, paragraph = label.head.partition(".")
        for division in CLAUSE_DIVISIONS:
            key = (division, parse_section_number(division, clause))
            outer = self._outline.by_key.get((scope, key))
            if outer is not None and (outer, paragraph) in self._outline.children:
                return self._outline.find_descendant(outer, (paragraph, *label.parts))
        return None

    def _resolve_child(self, outer: int, step: MentionStep, label: MentionLabel) -> int | None:
        outline = self._outline
        parts = (normalize_part(label.head), *label.parts) if label.head else label.parts
        if (outer, parts[0]) in outline.children:
            return outline.find_descendant(outer, parts)
        end = outline.sections[outer].end
        for division in _get_equivalent_divisions(step.division, label.head) if label.head else ():
            key = (division, parse_section_number(step.division, label.head))
            in_scope = outline.by_key.get((outline.scopes[outer], key))
            index = outline.children.get((outer, key), in_scope)
            if index is not None and outer < index and outline.starts[index] < end:
                return outline.find_descendant(index, label.parts)
        return None

    def _resolve_relative(
        self, parts: Sequence[str], enclosing: list[int], mention: Mention
    ) -> int | None:
        """Resolve "(b)" or "paragraph 2" within the `enclosing` sections."""
        if enclosing and not parts[0].isdigit():
            # An earlier inline "(b)" in the same segment is the target, but is not a section.
            text = self._outline.text
            low, _ = self._outline.find_segment_bounds(mention.start, mention.end)
            offset = text.find(f" ({parts[0]}) ", max(low + 1, mention.start - 2000), mention.start)
            if offset >= 0 and not text.endswith(_SUBDIVISION_WORDS, 0, offset):
                return None
        for index in enclosing:
            if (index, parts[0]) in self._outline.children:
                return self._outline.find_descendant(index, parts)
        return None


def _get_equivalent_divisions(division: str, numeral: str) -> Sequence[str]:
    """Return the divisions that a mention may match: "Section 9" may be "9." or "Article 9"."""
    if division in ATTACHMENT_DIVISIONS or division == RECITAL:
        return (division,)
    if "." in numeral:
        return ("",)
    if division in (*CLAUSE_DIVISIONS, PARAGRAPH):
        return (division, "", *CLAUSE_DIVISIONS[:3]) if division != "article" else (division, "")
    return (division, "") if division == "chapter" else (division,)


class SectionTitleResolver:
    """Resolves mentions of the sections that have a unique title."""

    def __init__(self, sections: Sequence[Section]) -> None:
        titled = [
            (_build_title_key(_WORD.findall(s.title)), i) for i, s in enumerate(sections) if s.title
        ]
        counts = Counter(key for key, _ in titled)
        self._by_title = {key: index for key, index in titled if key and counts[key] == 1}

    def resolve(self, text: str, mention: Mention) -> tuple[int, int, int] | None:
        """Return the index of the section whose title adjoins `mention`, and the phrase's span."""
        if not self._by_title:
            return None
        is_noun = _NOUN.fullmatch(text, mention.start, mention.end)
        if is_noun and (resolved := self._resolve_preceding_title(text, mention)):
            return resolved
        is_cue = text[mention.end - 2 : mention.end] in ("ee", "ed", "ng")
        if (is_cue or is_noun) and (prefix := _BEFORE_TITLE.match(text, mention.end)):
            words = list(_WORD.finditer(text, prefix.end(), prefix.end() + 100))[:_MAX_TITLE_WORDS]
            for count in range(len(words), 0, -1):
                index = self._by_title.get(_build_title_key([word[0] for word in words[:count]]))
                end = words[count - 1].end()
                if index is not None and _AFTER_TITLE.match(text, end):
                    return index, mention.start, end
        return None

    def _resolve_preceding_title(self, text: str, mention: Mention) -> tuple[int, int, int] | None:
        low = max(0, mention.start - 80)
        before = text[low : mention.start].replace("\n", " ").replace("The ", "the ")
        head, article, name = before.rpartition("the ")
        words = _WORD.findall(name)
        if not article or not words or not words[0][0].isupper() or "." in name:
            return None
        noun = text[mention.start : mention.end]
        fallback = self._by_title.get(_build_title_key(words))
        index = self._by_title.get(_build_title_key([*words, noun]), fallback)
        return None if index is None else (index, low + len(head), mention.end)


def _build_title_key(words: list[str]) -> str:
    return " ".join(words).lower()
