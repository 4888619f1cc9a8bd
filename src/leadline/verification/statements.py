"""Split a text into the statements to verify: one for each sentence or independent clause."""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from leadline.text.segmentation import find_sentence_spans
from leadline.text.terms import split_words
from leadline.verification.markers import (
    MARKER_PATTERN,
    Marker,
    find_markers,
    find_source_list,
    remove_markers,
)
from leadline.verification.references import remove_references

_LEADING_MARKERS = re.compile(rf"(?:{MARKER_PATTERN}[ .]*)+", re.IGNORECASE)
_QUOTE = re.compile(
    r'"([^"]{1,2000})"|[“„]([^“”„]{1,2000})[”“]|«([^«»]{1,2000})»|「([^「」]{1,2000})」'
    r"|(?<!\w)['‘]((?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,2000})['’](?!\w)|^> ?(.+)",
    re.MULTILINE,
)
_MIN_QUOTE_WORDS = 3
_BULLET = re.compile(r"^\s*(?:\d{1,2}[.)]|[-*•]|#{1,6})\s")
# A line that starts in lowercase, or follows a long line without punctuation, is a wrapped one.
_LINE_START = re.compile(r"\n\s*(?=\S)")
_MIN_WRAPPED_LINE_CHARS = 55
_CODE_FENCE = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
_SOURCE_KEY = re.compile(r"sources?|citations?|references?|passages?", re.IGNORECASE)

_HEADING = re.compile(r"\s*(?:#{1,6} .*|\*\*[^*]{1,80}\*\*:?|[^\n]{1,80}\n\s*[=-]{3,})\s*")
_HEADER_FIELD = re.compile(r"(?:to|from|cc|bcc|date|subject|re|sent):", re.IGNORECASE)
_COURTESY = re.compile(
    r"(?:dear|hi|hello|hey|good (?:morning|afternoon|evening))\b[^,.!]{0,40}[,.!]?"
    r"|(?:(?:best|kind|warm) )?(?:regards|wishes|best|sincerely|cheers|thanks|thank you)[,.!]?"
    r"|yours \w+,?|(?:sure|certainly|of course|(?:great|good) question)[.!]"
    r"|(?:please )?(?:let (?:me|us) know|feel free to (?:ask|call|contact|reach))\b[^\d,;]{0,80}"
    r"|(?:i )?hope (?:this|that) helps\W*|happy to (?:help|discuss)[^\d,;]{0,40}"
    r"|(?:thanks|thank you) (?:for|so much|very much)[^\d,;]{0,60}",
    re.IGNORECASE,
)
_MAX_TITLE_WORDS = 4
# These introduce a list, and add nothing to its items.
_NEUTRAL_INTRODUCTION = re.compile(r"\b(?:here|answer|summary|key|main|according)\b", re.IGNORECASE)

_VERB = r"(?:is|are|was|were|has|have|had|shall|must|may|can|cannot|will|does|do|did)\b"
_CLAUSE_BOUNDARY = re.compile(
    rf"; (?:and |but )?|, (?:and|but|while|whereas) (?=(?:the|it|they|each|either|[A-Z]\w*)"
    rf"(?: [\w'’-]+){{0,3}} {_VERB})|, but (?=(?:it|they|I) )"
    rf"|, and (?=[a-z]+s {_VERB})"
)
# A condition or a list's introduction may govern every clause, so its sentence stays whole.
_SHARED_SCOPE = re.compile(
    r":|\b(?:if|unless|when|where|until|provided|except|only|that(?! in)|upon)\b|^[^,]{1,60},", re.I
)
_DENIAL_WITH_REASON = re.compile(
    rf"([^:]{{1,80}} do(?:es)? not [^:]{{1,80}}): (.{{1,80}} {_VERB}.*)"
)
_MIN_CLAUSE_WORDS = 3


@dataclass(frozen=True, slots=True)
class Statement:
    """A sentence or clause, without markup.

    `markers` are those of its whole sentence. `introduction` is the line ending in a colon
    under which it is listed.
    """

    text: str
    markers: tuple[Marker, ...] = ()
    introduction: str = ""

    @property
    def cited_numbers(self) -> frozenset[int]:
        return frozenset().union(*(marker.numbers for marker in self.markers))

    @property
    def quotes(self) -> list[str]:
        quotes = (match[match.lastindex or 0] for match in _QUOTE.finditer(self.text))
        return [quote for quote in quotes if len(split_words(quote)) >= _MIN_QUOTE_WORDS]


def split_statements(
    text: str, is_source_text: Callable[[str], bool] = lambda _: False
) -> list[Statement]:
    """Return the statements of `text`, in linear time. `find_markers` documents `is_source_text`.

    Headings, greetings, questions and a closing list of sources are not statements.
    """
    if (fields := _parse_json_fields(text)) is not None:
        return fields
    body = text[: find_source_list(text)]
    markers = find_markers(body, is_source_text)
    marker_starts = [marker.start for marker in markers]
    spans = _find_statement_spans(body)
    statements: list[Statement] = []
    introduction, is_signature = "", False
    for start, end in spans:
        raw_text = body[start:end]
        sentence = _remove_markup(raw_text)
        if not re.search(r"\w", sentence):
            continue
        if is_signature and _is_title(sentence):
            continue
        is_signature = bool(statements and _COURTESY.fullmatch(sentence))
        if _COURTESY.fullmatch(sentence) or sentence.endswith(("?", "？")):
            continue
        if _HEADER_FIELD.match(sentence) and not statements and len(spans) > 1:
            continue
        if end < len(body.rstrip()) and _is_introduction(raw_text, sentence):
            is_neutral = not sentence.endswith(":") or _NEUTRAL_INTRODUCTION.search(sentence)
            introduction = "" if is_neutral else sentence
            continue
        own_markers = markers[bisect_left(marker_starts, start) : bisect_left(marker_starts, end)]
        introduction = introduction if _BULLET.match(raw_text) else ""
        statements += (
            Statement(clause, tuple(own_markers), introduction)
            for clause in _split_clauses(sentence)
        )
    return statements


def _remove_markup(raw_text: str) -> str:
    text = _BULLET.sub("", remove_markers(raw_text)).replace("*", "").replace("`", "")
    return re.sub(r" (?=[.,;](?: |$))", "", " ".join(text.split())).rstrip("=- ")


def _is_introduction(raw_text: str, sentence: str) -> bool:
    """Return whether a line only introduces what follows. One that has a figure asserts it."""
    if re.search(r"\d", re.sub(r"\b(?:19|20)\d\d\b|\bQ\d", "", remove_references(sentence))):
        return False
    is_own_line = raw_text.rstrip(" ").endswith("\n") and not _BULLET.match(raw_text)
    is_heading = _HEADING.fullmatch(raw_text) and not sentence.endswith(".")
    return bool(sentence.endswith(":") or is_heading or (is_own_line and _is_title(sentence)))


def _is_title(line: str) -> bool:
    words = line.split()
    has_verb = re.search(rf"\b{_VERB}", line)
    return len(words) <= _MAX_TITLE_WORDS and not has_verb and not re.search(r"[.!。:\d]", line)


def _split_clauses(sentence: str) -> list[str]:
    denial = _DENIAL_WITH_REASON.fullmatch(sentence)
    clauses = list(denial.groups()) if denial else _CLAUSE_BOUNDARY.split(sentence)
    if (
        len(clauses) == 1
        or _QUOTE.search(sentence)
        or _SHARED_SCOPE.search(clauses[0])
        or any(len(clause.split()) < _MIN_CLAUSE_WORDS for clause in clauses)
    ):
        return [sentence]
    return [f"{clause[0].upper()}{clause[1:].removesuffix('.')}." for clause in clauses]


def _find_statement_spans(text: str) -> list[tuple[int, int]]:
    """Split at sentences and lines, never inside a quote or before a sentence's markers."""
    starts = {start for start, _ in find_sentence_spans(text)}
    line_start = 0
    for line_break in _LINE_START.finditer(text):
        line, following = text[line_start : line_break.start()], text[line_break.end() :][:4]
        is_wrapped = following[0].islower() or len(line) >= _MIN_WRAPPED_LINE_CHARS
        if _BULLET.match(following) or line.startswith(("#", "|")) or not is_wrapped:
            starts.add(line_break.end())
        line_start = line_break.end()
    quote_edges = [
        edge for quote in _QUOTE.finditer(text) for edge in (quote.start(), quote.end() - 1)
    ]
    boundaries = {0, len(text)}
    for start in starts:
        if start and bisect_left(quote_edges, start) % 2 == 0:
            markers = text[start - 1] != "\n" and _LEADING_MARKERS.match(text, start)
            boundaries.add(markers.end() if markers else start)
    return list(pairwise(sorted(boundaries)))


def _parse_json_fields(text: str) -> list[Statement] | None:
    """Return one statement for each value of a JSON object, or None if `text` is not one."""
    fenced = _CODE_FENCE.fullmatch(text.strip())
    source = fenced[1] if fenced else text
    try:
        fields = list(_iter_fields("", json.loads(source))) if "{" in source else None
    except ValueError, RecursionError:
        return None
    if fields is None:
        return None
    labels = ("" if len(fields) == 1 else f"{key.replace('_', ' ')}: " for key, _ in fields)
    texts = (f"{label}{value}" for label, (_, value) in zip(labels, fields, strict=True))
    return [Statement(text) for text in map(_remove_markup, texts) if text]


def _iter_fields(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from () if _SOURCE_KEY.fullmatch(name) else _iter_fields(name, item)
    elif isinstance(value, list):
        for item in value:
            yield from _iter_fields(key, item)
    elif isinstance(value, bool):
        yield key, "Yes" if value else "No"
    elif value is not None and value != "":
        yield key, str(value)
