"""Count without the model: merge duplicate findings, and find exact matches."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from leadline.answering.intent import Intent, get_singular
from leadline.answering.map_reduce.findings import ShardFinding
from leadline.answering.map_reduce.shards import DocumentSpan
from leadline.core.document import Document, Passage
from leadline.text.segmentation import find_sentence_spans
from leadline.text.terms import get_stem, split_words

_ARTICLES = frozenset({"the", "a", "an"})
_TITLES = frozenset({"mr", "mrs", "ms", "miss", "dr", "prof", "sir", "captain"})
_COMPANY_SUFFIXES = frozenset({"ltd", "limited", "inc", "llc", "plc", "corp", "co", "gmbh", "ag"})
_CONTEXT_CHARS = 120
_LETTER = r"[^\W_\u3040-\u9fff]"


def merge_findings(
    findings: Sequence[ShardFinding], intent: Intent, documents: Iterable[Document]
) -> list[ShardFinding]:
    """Return one finding per counted unit, with the quotes of all its duplicates."""
    by_source = {document.source: document for document in documents}
    if intent.unit == "item":
        texts = [finding.text for finding in findings]
        keyed_texts = list(zip(_resolve_entity_keys(texts), texts, strict=True))
    else:
        keyed_texts = [_get_location_key(f, intent, by_source[f.source]) for f in findings]
        if len(by_source) == 1:
            prefix = f"{min(by_source)}, "
            keyed_texts = [(key, text.removeprefix(prefix)) for key, text in keyed_texts]
    groups: dict[Hashable, list[tuple[str, ShardFinding]]] = defaultdict(list)
    for (key, text), finding in zip(keyed_texts, findings, strict=True):
        groups[key].append((text, finding))
    return [
        replace(
            group[0][1],
            text=max((text for text, _ in group), key=len),
            quotes=tuple(dict.fromkeys(quote for _, f in group for quote in f.quotes)),
            is_quoted=any(finding.is_quoted for _, finding in group),
        )
        for group in groups.values()
    ]


def find_exact_matches(intent: Intent, spans: Sequence[DocumentSpan]) -> list[ShardFinding] | None:
    """Find a literal, or files, pages or numbered sections. Return None if the model is needed."""
    if intent.literal:
        return [finding for span in spans for finding in _iter_occurrences(intent.literal, span)]
    if intent.section_references or intent.topic or not intent.unit_word:
        return None
    parts = [part for span in spans for part in _iter_structural_units(intent, span.document)]
    return [ShardFinding(name, (quote,), quote.start, True) for name, quote in parts] or None


def _resolve_entity_keys(texts: Sequence[str]) -> list[Hashable]:
    """Give Acme the key of Acme Ltd, and Darcy that of Mr Darcy, unless that is ambiguous."""
    names = [_normalize_entity_name(text) for text in texts]
    full_names: dict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)
    for name in names:
        if len(name) > 1 and name[0] in _TITLES:
            full_names[name[1:]].add(name)
        elif len(name) > 1 and name[-1] in _COMPANY_SUFFIXES:
            full_names[name[:-1]].add(name)
    return [min(full_names[name]) if len(full_names.get(name, ())) == 1 else name for name in names]


def _normalize_entity_name(text: str) -> tuple[str, ...]:
    words = split_words(text)
    if len(words) > 1 and words[0] in _ARTICLES:
        words = words[1:]
    # Only common nouns are stemmed: Adam and Adams are different people.
    is_proper = any(map(str.isupper, text[1:])) or (text[:1].isupper() and len(words) == 1)
    if words and words[-1].endswith("s") and not is_proper:
        words = [*words[:-1], get_stem(words[-1], "english")]
    return (*re.findall(r"[$€£¥%+#]|(?<!\w)-(?=\d)", text), *words)


def _get_location_key(
    finding: ShardFinding, intent: Intent, document: Document
) -> tuple[Hashable, str]:
    quote, source = finding.quotes[0], document.source
    if intent.unit == "document":
        return source, source
    if intent.unit == "page" and (page := document.layout.get_page_number(finding.start)):
        return (source, page), f"{source}, page {page}"
    if intent.unit == "section" and (sections := document.layout.find_sections(finding.start)):
        matches = (s for s in reversed(sections) if s.number.lower().startswith(intent.unit_word))
        section = next(matches, sections[0])
        name = f"{section.number} {section.title}".strip()
        return (source, section.start), f"{source}, {name}"
    is_exact = intent.unit == "occasion" and finding.is_quoted
    return (source, finding.start if is_exact else quote.start), finding.text


def compile_literal_pattern(literal: str) -> re.Pattern[str]:
    """Compile a pattern that matches `literal` as whole words, ignoring case and line breaks."""
    body = r"\s+".join(re.sub("['’]", "['’]", re.escape(word)) for word in literal.split())
    left_boundary = f"(?<!{_LETTER})" if re.match(_LETTER, literal) else ""
    right_boundary = f"(?!{_LETTER})" if re.match(_LETTER, literal[-1]) else ""
    return re.compile(left_boundary + body + right_boundary, re.IGNORECASE)


def _iter_occurrences(literal: str, span: DocumentSpan) -> Iterator[ShardFinding]:
    document, text = span.document, span.document.text
    for match in compile_literal_pattern(literal).finditer(text, span.start, span.end):
        before = text[max(0, match.start() - _CONTEXT_CHARS) : match.start()]
        after = text[match.end() : match.end() + _CONTEXT_CHARS]
        before = re.sub(r"\A\S*\s+(?=.{100})", "", before, flags=re.DOTALL)
        after = re.split(r"(?<=.{100})\s", after, flags=re.DOTALL)[0]
        offset = match.start() - len(before)
        spans = find_sentence_spans(before + match[0] + after, eager=True)
        start = max(offset + start for start, _ in spans if offset + start <= match.start())
        end = min(offset + end for _, end in spans if offset + end >= match.end())
        quote = document.get_passage(start, end)
        yield ShardFinding(match[0], (quote,), match.start(), True)


def _iter_structural_units(intent: Intent, document: Document) -> Iterator[tuple[str, Passage]]:
    def get_first_line(start: int) -> Passage:
        line = re.compile(r"\S[^\n]{0,80}(?!\S)|\S").search(document.text, start)
        return document.get_passage(*line.span() if line else (start, start))

    if intent.unit == "document":
        yield document.source, get_first_line(0)
    elif intent.unit == "page":
        for page, start in enumerate(document.layout.page_starts, 1):
            yield f"{document.source}, page {page}", get_first_line(start)
    for section in document.layout.sections if intent.unit == "section" else ():
        match = re.fullmatch(r"(\w+) [^\s(.]+", section.number.lower())
        if match and get_singular(match[1]) == intent.unit_word:
            yield f"{section.number} {section.title}".strip(), get_first_line(section.start)
