"""Split documents into shards that cover all the text, and split no sentence that fits one."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from leadline.answering.intent import get_singular
from leadline.context.formatting import format_passages
from leadline.core.document import Document, Passage
from leadline.core.model import TextCounter
from leadline.text.numerals import parse_roman
from leadline.text.segmentation import find_chunk_spans, find_sentence_spans

# A shard leaves up to this fraction of its budget unused to end at a section or paragraph.
_BOUNDARY_SLACK_FRACTION = 0.2
_PARAGRAPH_END = re.compile(r"[^\S\n]*\n[^\S\n]*\n")


class DocumentSpan(NamedTuple):
    document: Document
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.document.text[self.start : self.end]

    @property
    def passage(self) -> Passage:
        text = self.text
        start = self.end - len(text.lstrip())
        return self.document.get_passage(start, start + len(text.strip()))


@dataclass(frozen=True, slots=True)
class Shard:
    """The text of one map prompt. `tokens` excludes labels."""

    spans: tuple[DocumentSpan, ...]
    tokens: int

    @property
    def passages(self) -> list[Passage]:
        return [span.passage for span in self.spans]

    def get_passage(self, source: str, start: int, end: int) -> Passage:
        """Slice the text that was sent, even if the file has changed since."""
        documents = (span.document for span in self.spans)
        return next(d for d in documents if d.source == source).get_passage(start, end)

    def split_to_budget(self, budget_tokens: int) -> list[Shard]:
        """Halve the shard until each part has at most `budget_tokens` or cannot be split."""
        halves = self.split_in_half() if self.tokens > budget_tokens else []
        return [part for half in halves for part in half.split_to_budget(budget_tokens)] or [self]

    def split_in_half(self) -> list[Shard]:
        """Return two shorter shards, or none if the shard cannot be split."""
        spans = self.spans if len(self.spans) > 1 else _split_span_in_half(self.spans[0])
        middle = len(spans) // 2
        sides = [tuple(spans[:middle]), tuple(spans[middle:])] if middle else []
        character_counts = [sum(span.end - span.start for span in side) for side in sides]
        return [
            Shard(side, self.tokens * count // sum(character_counts))
            for side, count in zip(sides, character_counts, strict=True)
        ]


def build_shards(
    spans: Iterable[DocumentSpan],
    counter: TextCounter,
    text_tokens: int,
    labeled_tokens: int,
    can_mix_documents: bool,
) -> Iterator[Shard]:
    """Yield shards of at most `text_tokens` of text, and `labeled_tokens` including labels.

    Only entire documents share a shard, so editing a long one moves no boundary in another.
    """
    shared, shared_label_tokens = Shard((), 0), 0
    for span in spans:
        [label_tokens] = counter.count_texts([_format_worst_case_label(span.document)])
        available_tokens = max(1, min(text_tokens, labeled_tokens - label_tokens))
        shards = list(_split_into_shards(span, counter, available_tokens))
        can_share = can_mix_documents and len(shards) == 1
        max_tokens = min(text_tokens, labeled_tokens - shared_label_tokens - label_tokens)
        if shared.spans and not (can_share and shared.tokens + shards[0].tokens <= max_tokens):
            yield shared
            shared, shared_label_tokens = Shard((), 0), 0
        if can_share:
            shared = Shard(shared.spans + shards[0].spans, shared.tokens + shards[0].tokens)
            shared_label_tokens += label_tokens
        else:
            yield from shards
    if shared.spans:
        yield shared


def _format_worst_case_label(document: Document) -> str:
    names = (f"{section.number} {section.title}" for section in document.layout.sections)
    page_count = len(document.layout.page_starts) or None
    name = max(names, key=len, default=None)
    return format_passages(
        [Passage(document.source, 0, 0, page_count, page_count and page_count + 1, name, "")]
    )


def _split_into_shards(
    span: DocumentSpan, counter: TextCounter, available_tokens: int
) -> Iterator[Shard]:
    document = span.document
    sentences = _split_at_boundaries(span, find_sentence_spans(span.text))
    sized = list(_split_to_fit(sentences, counter, available_tokens))
    totals = [0, *accumulate(tokens for _, tokens in sized)]
    section_starts = {section.start for section in document.layout.sections}

    def score_boundary(index: int) -> int:
        """Score sentence `index` as the start of a shard: a section, then a paragraph, is best."""
        start = sized[index][0].start
        gap = document.text[start : start + 80]
        is_section_start = start + len(gap) - len(gap.lstrip()) in section_starts
        return 2 * is_section_start + bool(_PARAGRAPH_END.match(gap))

    first = 0
    while first < len(sized):
        end = max(first + 1, bisect_right(totals, totals[first] + available_tokens) - 1)
        if end < len(sized):
            min_tokens = totals[first] + (1 - _BOUNDARY_SLACK_FRACTION) * available_tokens
            ends = [index for index in range(end, first, -1) if totals[index] >= min_tokens]
            end = max(ends or [end], key=score_boundary)
        shard_span = DocumentSpan(document, sized[first][0].start, sized[end - 1][0].end)
        yield Shard((shard_span,), totals[end] - totals[first])
        first = end


def _split_to_fit(
    spans: Sequence[DocumentSpan], counter: TextCounter, available_tokens: int
) -> Iterator[tuple[DocumentSpan, int]]:
    for span, tokens in zip(spans, counter.count_texts([s.text for s in spans]), strict=True):
        parts: Sequence[DocumentSpan] = ()
        if tokens > available_tokens:
            parts = _split_at_boundaries(span, find_chunk_spans(span.text))
            parts = parts if len(parts) > 1 else _split_span_in_half(span)
        if len(parts) > 1:
            yield from _split_to_fit(parts, counter, available_tokens)
        else:
            yield span, tokens


def _split_at_boundaries(
    span: DocumentSpan, offsets: Sequence[tuple[int, int]]
) -> list[DocumentSpan]:
    """Split `span` at the ends of `offsets`. Each part keeps its leading space, as tokens do."""
    ends = [span.start + end for _, end in offsets]
    ranges = zip([span.start, *ends], ends, strict=False)
    return [DocumentSpan(span.document, start, end) for start, end in ranges]


def _split_span_in_half(span: DocumentSpan) -> list[DocumentSpan]:
    """Split near the middle: between sentences, else clauses, else words, else characters."""
    passage = span.passage
    text = passage.text
    middle = len(text) // 2
    for split_text in (
        find_sentence_spans,
        find_chunk_spans,
        lambda t: [m.span() for m in re.finditer(r"\S+", t)],
    ):
        if ends := [end for _, end in split_text(text)[:-1]]:
            middle = min(ends, key=lambda end: abs(end - len(text) // 2))
            break
    offsets = [(0, middle), (middle, len(text))] if middle else [(0, len(text))]
    return _split_at_boundaries(span._replace(start=passage.start), offsets)


# A heading with a bare number matches any of these words.
_IMPLICIT_KINDS = ("section", "clause", "chapter")
_NUMBER_RANGE = re.compile(r"(\d{1,4}) ?(?:to|-|–) ?(\d{1,4})")


def select_spans(
    documents: Sequence[Document], section_references: Sequence[tuple[str, str]]
) -> list[DocumentSpan]:
    """Return the spans that `section_references` name, or all the text if none matches."""
    spans = [span for d in documents for span in find_referenced_spans(d, section_references)]
    spans = [span for span in spans if span.passage.text]
    return spans or [DocumentSpan(document, 0, len(document.text)) for document in documents]


def find_referenced_spans(
    document: Document, section_references: Sequence[tuple[str, str]]
) -> list[DocumentSpan]:
    """Return the spans that `section_references` name, sorted and with overlaps merged."""
    ranges = [r for ref in section_references for r in _resolve_reference(document, *ref)]
    spans: list[DocumentSpan] = []
    for start, end in sorted(ranges):
        if spans and start <= spans[-1].end:
            spans[-1] = spans[-1]._replace(end=max(end, spans[-1].end))
        else:
            spans.append(DocumentSpan(document, start, end))
    return spans


def _resolve_reference(document: Document, word: str, numbers: str) -> Iterator[tuple[int, int]]:
    requested_numbers = set(map(_normalize_section_number, re.findall(r"[\d.]+|[A-Z]+", numbers)))
    for first, last in _NUMBER_RANGE.findall(numbers):
        requested_numbers.update(map(str, range(int(first), int(last) + 1)))
    layout = document.layout
    if word == "page":
        pages = zip(layout.page_starts, [*layout.page_starts[1:], len(document.text)], strict=False)
        yield from (span for page, span in enumerate(pages, 1) if str(page) in requested_numbers)
        return
    for section in layout.sections:
        kind, _, number = section.number.rpartition(" ")
        is_kind = get_singular(kind.lower()) == word if kind else word in _IMPLICIT_KINDS
        if is_kind and _normalize_section_number(number) in requested_numbers:
            yield section.start, section.end


def _normalize_section_number(number: str) -> str:
    """Convert a Roman numeral to digits, and strip a trailing period."""
    return str((number.isupper() and parse_roman(number)) or number.rstrip("."))
