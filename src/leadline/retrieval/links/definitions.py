"""Find the definitions of a document's terms."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from leadline.core.document import Section
from leadline.retrieval.links.sections import SectionIndex, find_enclosing_sentence
from leadline.retrieval.links.types import Definition, Reference

_MAX_DEFINITION_CHARS = 6000
_TERM = r"[^\W_](?:[^\"“”‘’'«»„()]|['’](?=\w)|(?<=s)['’](?= \w++[\"”])){0,80}+"
_OPEN, _CLOSE = "[\"“‘'«„]", "[\"”’'»“]"
_MEANS = (
    r"(?:(?:shall|will)\s+)?(?:(?P<pointer>ha(?:s|ve)\s+the\s+(?:same\s+|respective\s+)?meanings?"
    r"|(?:is|are|as)\s+defined\s+in)|means?|refers?\s+to|(?:is|are|be)\s+(?:defined|construed)\s+as"
    r"|includes?"
    r"|bezeichnet|bedeutet|désigne|signifie|significa)\b"
)
_QUALIFIER = (
    r"(?:,?\s+(?:of|with respect to|in relation to|when used|as used|(?:in|for) this"
    r"|for (?:the )?purposes)\s[^.;\"“”]{0,60}?)?"
)
_QUOTED = re.compile(
    rf"{_OPEN}(?<![\w.,!?].) ?\**+(?P<term>{_TERM}){_CLOSE}(?!\w)\**+(?:"
    r"(?P<bracket>\s*\)|,?\s+(?:and|or),?\s(?:collectively|together|each|individually))"
    rf"|(?:\s+(?:or|and)\s+{_OPEN}(?P<alias>{_TERM}){_CLOSE})?{_QUALIFIER},?\s*{_MEANS}"
    r"|(?P<colon>\s*[:–—]\s|\s+-\s|\s+is\s))"
)
_NAMING = re.compile(
    r"(?:\(|\b(?:the|an?|as|this|each|called|hereinafter|collectively|together"
    r"|individually),?)[\s*]*\Z",
    re.IGNORECASE,
)
_CHINESE = re.compile(r"所称([一-鿿]{2,12})[，,]?(?:是指|系指)")
_DEFINITIONS_TITLE = re.compile(
    r"definition|defined terms|interpretation|glossary|terminology|begriffsbestimmung|définition"
    r"|definicion|定义|术语",
    re.IGNORECASE,
)
_UNQUOTED = re.compile(
    r"\n[ \t]*(?:[-*•] |\(?\w{1,4}\) +|[0-9][0-9.]* +)?\**"
    r"(?P<term>[A-Z][\w’'&/-]*(?: [\w’'&/-]+){0,5}?)\**"
    rf"(?: {_MEANS}|:\**\s+(?=\S)| [–—|-] )"
)
_PARAGRAPH_END = re.compile(r"\.[\"”’)]?[ \t]*\n(?!\s*\(\w{1,4}\))")
_NOT_TERMS = frozenset({"Note", "Example", "Term", "Definition", "Definitions", "This", "It"})


@dataclass(frozen=True, slots=True)
class _DefinitionMatch:
    term: str
    start: int
    end: int
    is_inline: bool = False
    is_pointer: bool = False


def find_definitions(
    outline: SectionIndex, references: Sequence[Reference]
) -> tuple[Definition, ...]:
    text = outline.text
    matches = [*_iter_quoted_terms(outline), *_iter_unquoted_terms(text, _find_glossaries(outline))]
    matches.sort(key=lambda match: match.start)
    entries = [entry for entry in matches if not entry.is_inline]
    limits = {a.start: b.start for a, b in pairwise(entries) if a.start < b.start}
    definitions: list[Definition] = []
    pointers: list[Definition] = []
    for entry in matches:
        if entry.is_inline:
            span = find_enclosing_sentence(text, entry.start, entry.end, outline)
        else:
            span = _find_entry_span(outline, entry, limits.get(entry.start, len(text)))
        (pointers if entry.is_pointer else definitions).append(Definition(entry.term, *span))
    defined = {definition.term.lower() for definition in definitions}
    starts = [reference.start for reference in references]
    for pointer in pointers:
        if pointer.term.lower() not in defined:
            definitions.append(_resolve_pointer(pointer, references, starts))
    return tuple(sorted(dict.fromkeys(definitions), key=lambda definition: definition.start))


def _find_glossaries(outline: SectionIndex) -> list[Section]:
    """Find the outermost sections with a title such as "Definitions"."""
    glossaries: list[Section] = []
    for section in outline.sections:
        is_nested = glossaries and section.start < glossaries[-1].end
        if section.title and not is_nested and _DEFINITIONS_TITLE.search(section.title):
            glossaries.append(section)
    return glossaries


def _iter_quoted_terms(outline: SectionIndex) -> Iterator[_DefinitionMatch]:
    text = outline.text
    for match in _QUOTED.finditer(text):
        start, term = match.start(), _normalize_term(match["term"])
        if term.count(" ") > 7:
            continue
        if match["bracket"]:
            is_named = _NAMING.search(text, max(0, start - 20), start)
            if is_named and text.rfind("(", max(0, start - 300), start) >= 0:
                yield _DefinitionMatch(term, start, match.end(), is_inline=True)
        elif not match["colon"] or _is_in_glossary(outline, start):
            for name in filter(None, (term, _normalize_term(match["alias"] or ""))):
                yield _DefinitionMatch(name, start, match.end(), is_pointer=bool(match["pointer"]))
    for match in _CHINESE.finditer(text):
        yield _DefinitionMatch(match[1], match.start(), match.end(), is_inline=True)


def _normalize_term(term: str) -> str:
    return " ".join(term.split()).rstrip(",.*")


def _is_in_glossary(outline: SectionIndex, position: int) -> bool:
    titles = (outline.sections[index].title for index in outline.find_enclosing(position))
    return any(_DEFINITIONS_TITLE.search(title) for title in titles)


def _iter_unquoted_terms(text: str, glossaries: list[Section]) -> Iterator[_DefinitionMatch]:
    for glossary in glossaries:
        for match in _UNQUOTED.finditer(text, glossary.start, glossary.end):
            term = match["term"]
            starts_entry = text[match.start() - 3 : match.start()].rstrip(" ")[-1:] in "\n.;:"
            is_title = all(word[0].isupper() or len(word) < 4 for word in term.split())
            if starts_entry and is_title and term not in _NOT_TERMS:
                start, is_pointer = match.start("term"), bool(match["pointer"])
                yield _DefinitionMatch(term, start, match.end(), is_pointer=is_pointer)


def _find_entry_span(
    outline: SectionIndex, entry: _DefinitionMatch, next_start: int
) -> tuple[int, int]:
    """Find a definition's span, up to the end of its paragraph and list, clause or next entry."""
    text = outline.text
    start, _ = find_enclosing_sentence(text, entry.start, entry.end, outline)
    if entry.start - start > 80 or not set(";\n").isdisjoint(text[start : entry.start]):
        start = entry.start
    limit = min(next_start, entry.start + _MAX_DEFINITION_CHARS)
    # A list item of the previous entry may extend this far, and must not end this entry.
    for index in outline.find_enclosing(entry.start):
        section = outline.sections[index]
        if section.start >= start - 80 or not section.number.endswith(")"):
            limit = min(limit, section.end)
            break
    paragraph_end = _PARAGRAPH_END.search(text, entry.end, limit)
    end = paragraph_end.end() if paragraph_end else max(limit, entry.end)
    return start, start + len(text[start:end].rstrip())


def _resolve_pointer(
    pointer: Definition, references: Sequence[Reference], starts: list[int]
) -> Definition:
    """Resolve "has the meaning given in Section 3.2" to that section, or else return `pointer`."""
    index = bisect_left(starts, pointer.start)
    if index < len(starts) and starts[index] < pointer.end:
        target = references[index]
        if target.target_end - target.target_start <= _MAX_DEFINITION_CHARS:
            return Definition(pointer.term, target.target_start, target.target_end)
    return pointer
