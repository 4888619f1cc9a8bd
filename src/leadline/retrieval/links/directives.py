"""Split the text of an amendment or a rider into directives, each of which makes one change."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from leadline.retrieval.links.effects import list_replaced_quotations
from leadline.retrieval.links.mentions import Mention, find_mentions
from leadline.retrieval.links.wording import (
    ENUMERATOR,
    MAX_PROPOSITION_CHARS,
    QUOTATION,
    Span,
    find_statement_spans,
    has_new_condition,
    states_quantity,
)

_NUMBER = r"(?:\(\w{1,4}\)|(?:[A-Z][.-])?\d[\d.]*[.)]?|[A-Z][.)])"
_PARAGRAPH_BREAK = re.compile(rf"\n[^\S\n]*\n\s*|(?<=[.:;\"”])[^\S\n]*\n\s*(?={_NUMBER}\s)")
_LINE_BREAK = re.compile(r"\n[^\S\n]*\n\s*|(?<=[.:;\"”])[^\S\n]*\n\s*")
# A table row, a list item or a field is one change, though no period ends it.
_ITEM_START = re.compile(
    r"\n(?=[^\S\n]*(?:[-*•] |[^\n|]*\||[A-Z*][^\n.:]{2,40}(?::\**[ \t]+\S|\.{4})))"
)
_ROW_LABEL = re.compile(r"\|? *(\d+(?:\.\d+)+(?:\(\w+\))*) *\|")
_DEFINITION = re.compile(
    r"(?i:(?:definition\s+of|meaning\s+(?:of|given\s+to))\s+(?:the\s+term\s+)?"
    r"|(?:defined\s+)?term\s+(?=[\"“]))"
    r"(?:[\"“‘']([^\"”’']{1,80})[\"”’']|((?:[A-Z][\w-]*\s?){1,5}))"
    r"|[\"“]([^\"”]{1,80})[\"”]\s+(?=(?:(?:shall|will)\s+)?(?:now\s+|henceforth\s+)?means?\b)"
)
_AMENDING_VERB = re.compile(
    r"\b(?:amend|delet|replac|insert|add|restat|substitut|modif|revis|strik|struck|read|supersed)",
    re.IGNORECASE,
)
_CITATION = re.compile(
    r"(?i)\b(?:accordance with|pursuant to|subject to|under|after|before|following|see"
    r"|as (?:\w+ ){1,2}(?:in|by))\s+\Z"
)
_CONJUNCTION = re.compile(r"(?:;(?:\s+and)?|,?\s+and)\s+(?=(?i:the|your|in|clause|section)\b)")
_BACK_REFERENCE = re.compile(r"(?:This|That|It) (?:is|will|shall|[a-z]+s)\b")
_CLOSING = re.compile(r"\W*(?:IN WITNESS|By:|Signed|SIGNED|Except as|All other)", re.IGNORECASE)
_MAX_NEW_TEXT_CHARS = 6000


@dataclass(frozen=True, slots=True)
class Directive:
    """The `text` at offset `start`, with the sections and terms that it names outside new text.

    The offsets in `mentions` and `terms` are relative to `text`.
    """

    start: int
    text: str
    mentions: tuple[Mention, ...] = ()
    terms: tuple[tuple[str, Span], ...] = ()

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def has_quotation(self) -> bool:
        """Whether it quotes words in order to replace or delete them."""
        return bool(list_replaced_quotations(self.text))

    @property
    def is_citation(self) -> bool:
        """Whether it only cites its sections, as in "under Section 4", and is about other text."""
        starts = [mention.start for mention in self.mentions]
        return bool(starts) and all(_CITATION.search(self.text, 0, start) for start in starts)

    @property
    def has_target(self) -> bool:
        return bool(self.mentions or self.terms)


def split_directives(
    text: str, start: int, end: int, section_starts: Sequence[int]
) -> Iterator[Directive]:
    """Yield the directives in `text[start:end]`. One includes the new text that it introduces."""
    paragraphs = _find_paragraphs(text, start, end, section_starts)
    index = 0
    while index < len(paragraphs):
        first, last = paragraphs[index]
        directives = list(_split_paragraph(text, first, last))
        index += 1
        if directives and _introduces_text(lead_in := directives[-1]):
            enumerator = ENUMERATOR.match(text, first, last)
            count = _count_new_paragraphs(text, lead_in, enumerator, paragraphs[index : index + 60])
            if count:
                index += count
                full_text = text[lead_in.start : paragraphs[index - 1][1]]
                directives[-1] = Directive(
                    lead_in.start, full_text, lead_in.mentions, lead_in.terms
                )
        yield from directives


def _find_paragraphs(text: str, start: int, end: int, section_starts: Sequence[int]) -> list[Span]:
    pattern = _PARAGRAPH_BREAK if text.count("\n\n", start, end) > 2 else _LINE_BREAK
    boundaries = {start, end, *(match.end() for match in pattern.finditer(text, start, end))}
    boundaries.update(match.end() for match in _ITEM_START.finditer(text, start, end))
    boundaries.update(offset for offset in section_starts if start < offset < end)
    spans = ((a, a + len(text[a:b].rstrip())) for a, b in pairwise(sorted(boundaries)))
    return [(first, last) for first, last in spans if first < last]


def _split_paragraph(text: str, start: int, end: int) -> Iterator[Directive]:
    """Split at sentences. Those that name no target belong to a preceding one that does."""
    paragraph = text[start:end]
    masked = QUOTATION.sub(lambda match: "x" * (len(match[0]) - 1) + '"', paragraph)
    current: Directive | None = None
    for first, last in _iter_clause_spans(masked):
        directive = _parse_directive(start + first, paragraph[first:last])
        is_new_text = current and ":" in current.text
        is_own = directive.has_target and not (is_new_text and not _is_amending(directive))
        is_sequel = _BACK_REFERENCE.match(directive.text)
        if current and not is_own and (is_sequel or _is_incomplete(current)):
            full_text = text[current.start : start + last]
            current = Directive(current.start, full_text, current.mentions, current.terms)
            continue
        if current:
            yield current
        current = directive
    if current:
        yield current


def _iter_clause_spans(text: str) -> Iterator[Span]:
    """Yield the sentences of `text`, and split one that joins two unconditional quantities."""
    for start, end in find_statement_spans(text):
        for match in _CONJUNCTION.finditer(text, start, min(end, start + MAX_PROPOSITION_CHARS)):
            left, right = text[start : match.start()], text[match.end() : end]
            if ":" in left or has_new_condition(f"{left} {right}", (), is_explicit=True):
                break
            if states_quantity(left) and states_quantity(right):
                yield start, match.start()
                start = match.end()
        yield start, end


def _is_incomplete(directive: Directive) -> bool:
    """Return whether `directive` names a target, and its new text may be still to come."""
    if not (directive.has_target or directive.has_quotation):
        return False
    return ":" in directive.text or not states_quantity(directive.text)


def _parse_directive(start: int, text: str) -> Directive:
    masked = QUOTATION.sub(lambda match: " " * len(match[0]), text)
    colon = re.search(r"(?i:follow(?:s|ing)|reads?|with|by)[\w\s]{0,30}:", masked)
    head_end = colon.end() if colon else len(text)
    mentions = [
        mention
        for mention in find_mentions(masked[:head_end], ())
        if mention.steps and mention.within != "here" and not _is_own_number(masked, mention)
    ]
    if not mentions and (row := _ROW_LABEL.match(text)):
        labels = find_mentions(f"Section {row[1]}", ())
        mentions = [replace(label, start=row.start(1), end=row.end(1)) for label in labels]
    terms = [
        (match[match.lastindex or 0].strip(), match.span())
        for match in _DEFINITION.finditer(text, 0, head_end)
    ]
    return Directive(start, text, tuple(mentions), tuple(terms))


def _is_own_number(text: str, mention: Mention) -> bool:
    """Return whether `mention` numbers the directive, as in "Section 2. Fees"."""
    is_first = not text[: mention.start].strip("#* \n")
    return is_first and bool(re.match(r"[.:]?[\s–—-]*(?:[A-Z]|\Z)", text[mention.end :]))


def _is_amending(directive: Directive) -> bool:
    return bool(directive.mentions and _AMENDING_VERB.search(directive.text[:300])) or any(
        directive.text[span[0]].isalpha() for _, span in directive.terms
    )


def _introduces_text(directive: Directive) -> bool:
    text = directive.text
    is_open = text.count("“") > text.count("”") or text.count('"') % 2
    return directive.has_target and bool(text.rstrip("*").endswith(":") or is_open)


def _count_new_paragraphs(
    text: str, lead_in: Directive, enumerator: re.Match[str] | None, paragraphs: Sequence[Span]
) -> int:
    """Count the `paragraphs` that are the new text of `lead_in`, which `enumerator` numbers."""
    style = enumerator and _get_number_style(enumerator[0])
    for count, (start, end) in enumerate(paragraphs):
        new_text = text[lead_in.start : start].rstrip()
        is_open = new_text.count("“") > new_text.count("”") or new_text.count('"') % 2
        if end - lead_in.start > _MAX_NEW_TEXT_CHARS:
            return count
        if is_open:
            continue
        number = ENUMERATOR.match(text, start, end)
        is_sibling = number and _get_number_style(number[0]) == style
        is_closed = new_text.partition(":")[2].lstrip()[:1] in ('"', "“")
        if count and (is_sibling or is_closed or _CLOSING.match(text, start, end)):
            return count
        if _is_amending(_parse_directive(start, text[start:end])):
            return count
    return len(paragraphs)


def _get_number_style(number: str) -> str:
    """Map "(b)" to "(a)" and "12.3" to "1.1"."""
    return re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", re.sub(r"\d+", "1", number.strip("#* \n"))))
