"""An inverted index over the sentences of the passages in a prompt."""

import logging
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import repeat, takewhile
from math import log
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from leadline.core.document import Passage, Validity
from leadline.core.errors import LeadlineError
from leadline.documents.readers.base import CELL_SEPARATOR
from leadline.retrieval.links.wording import GENERAL_CUE
from leadline.text.languages import detect_language
from leadline.text.numeric_forms import extract_numeric_forms
from leadline.text.segmentation import find_chunk_spans, find_sentence_spans
from leadline.text.terms import extract_terms
from leadline.verification.contrasts import find_actors

logger = logging.getLogger(__name__)

PassageGetter = Callable[[str, int, int], Passage]
"""Maps `(source, start, end)` to that slice of the document, with its page and section."""

_MAX_QUOTE_CHARS = 600
_LOCATION_FIELDS = ("start", "end", "text", "page", "page_end", "page_label", "section")
_CONTEXT_SENTENCES = 2
_MAX_LIST_ITEMS = 60
_WORD_CACHE_SIZE = 50_000
_ANAPHORIC_PREFIX = re.compile(
    r"(?:It|Its|They|Their|This|These|That|Those|Such|He|His|She|Her)\b(?! Agreement)"
)
_LIST_ITEM = re.compile(r"\(?\w{1,4}\) |[-*•] ")
_QUOTE_TOKEN = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


@dataclass(frozen=True, slots=True)
class PassageSpan:
    """Offsets in the text of the passage that was sent as `[number]`."""

    number: int
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class IndexedSentence:
    """`context_terms` is `terms` plus those of the heading and of an antecedent sentence."""

    span: PassageSpan
    text: str
    terms: frozenset[str]
    context_terms: frozenset[str]
    numeric_forms: frozenset[str]

    @property
    def keys(self) -> frozenset[str]:
        return self.terms | self.numeric_forms

    @property
    def is_table_row(self) -> bool:
        return CELL_SEPARATOR in self.text


class SentenceIndex:
    """Without `get_passage`, a span inherits the page and section of its passage."""

    def __init__(self, passages: Sequence[Passage], get_passage: PassageGetter | None = None):
        self.passages = passages
        self.language = detect_language(" ".join(passage.text for passage in passages))
        self._has_several_sources = len({passage.source for passage in passages}) > 1
        self.sentences = [s for n in range(1, len(passages) + 1) for s in self._split_passage(n)]
        self._get_source_passage = get_passage
        self._posting_arrays: dict[str, NDArray[np.intp]] = {}

    def score_sentences(self, keys: Iterable[str]) -> NDArray[np.float64]:
        """Return, for each sentence, the sum of the IDF weights of the `keys` that it contains."""
        totals = np.zeros(len(self.sentences))
        for key in sorted(self._postings.keys() & keys):
            if key not in self._posting_arrays:
                self._posting_arrays[key] = np.array(self._postings[key], dtype=np.intp)
            indices = self._posting_arrays[key]
            totals[indices] += log(1 + len(totals) / len(indices))
        return totals

    @cached_property
    def actors(self) -> frozenset[str]:
        """The names of the parties that have rights or duties in the passages."""
        return frozenset().union(*(find_actors(passage.text) for passage in self.passages))

    @cached_property
    def prevailing_texts(self) -> list[str]:
        """The sentences in force that override any text to the contrary."""
        return [
            " ".join(sentence.text.split())
            for sentence in self.sentences
            if sentence.numeric_forms
            and self.passages[sentence.span.number - 1].validity in (None, Validity.IN_FORCE)
            and GENERAL_CUE.search(sentence.text)
        ]

    @cached_property
    def _postings(self) -> dict[str, list[int]]:
        postings = defaultdict(list)
        for sentence_index, sentence in enumerate(self.sentences):
            for key in sentence.context_terms | sentence.numeric_forms:
                postings[key].append(sentence_index)
        return postings

    def get_passage(self, span: PassageSpan) -> Passage:
        """Convert `span` to a passage with document offsets, page and section."""
        passage = self.passages[span.number - 1]
        start, end = passage.start + span.start, passage.start + span.end
        text = passage.text[span.start : span.end]
        if self._get_source_passage:
            try:
                if (located := self._get_source_passage(passage.source, start, end)).text == text:
                    return replace(
                        passage,
                        **{name: getattr(located, name) for name in _LOCATION_FIELDS},
                    )
            except LeadlineError as error:
                logger.debug("Cannot read passage [%d] again (%s)", span.number, error.kind)
        # The file may have changed since the request: fall back to the passage's page and section.
        return replace(passage, start=start, end=end, text=text)

    def find_overlapping_sentences(self, span: PassageSpan) -> list[int]:
        return [
            index
            for index, sentence in enumerate(self.sentences)
            if (other := sentence.span).number == span.number
            and other.start < span.end
            and span.start < other.end
        ]

    def find_antecedents(self, index: int) -> list[int]:
        """Return the sentences without which the one at `index` would be misread.

        They are the header of its table, the introduction of its list, the start of its split
        sentence, or the antecedent of its pronoun.
        """
        sentence = self.sentences[index]
        earlier = range(index - 1, max(-1, index - _MAX_LIST_ITEMS), -1)
        preceding = list(
            takewhile(lambda i: self.sentences[i].span.number == sentence.span.number, earlier)
        )
        if sentence.is_table_row:
            return list(takewhile(lambda i: self.sentences[i].is_table_row, preceding))[-1:]
        if not preceding or self.sentences[index - 1].is_table_row:
            return []
        if _LIST_ITEM.match(sentence.text) or sentence.text[0].islower():
            for i in preceding:
                text = self.sentences[i].text
                is_item = _LIST_ITEM.match(text) or text[0].islower()
                if text.endswith(":") or not is_item:
                    return [] if text.endswith(".") else [i]
        is_continued = self.sentences[index - 1].text.endswith((",", ":"))
        return [index - 1] if is_continued or _ANAPHORIC_PREFIX.match(sentence.text) else []

    def get_context(self, index: int) -> str:
        """Return the sentence at `index` with its neighbors, source, section and page labels."""
        span = self.sentences[index].span
        nearby = self.sentences[max(0, index - _CONTEXT_SENTENCES) : index + _CONTEXT_SENTENCES + 1]
        texts = [sentence.text for sentence in nearby if sentence.span.number == span.number]
        for p in (self.passages[span.number - 1], self.get_passage(span)):
            texts += [label for label in (p.source, p.section, p.why) if label]
            texts += [f"page {page}" for page in (p.page, p.page_end, p.page_label) if page]
        return "\n".join(texts)

    def is_inside(self, index: int, passage: Passage) -> bool:
        """Return whether the sentence at `index` overlaps `passage`, a slice of a document."""
        span = self.sentences[index].span
        own = self.passages[span.number - 1]
        start, end = own.start + span.start, own.start + span.end
        return own.source == passage.source and start < passage.end and passage.start < end

    def count_sentences(self, name: str) -> int:
        """Count the sentences that have the first word of `name`."""
        terms = extract_terms(name, self.language)[:1]
        return sum(len(self._postings.get(term, ())) for term in terms)

    def has_term(self, term: str, sources: Collection[str]) -> bool:
        """Return whether a passage of one of `sources` contains `term`."""
        numbers = (self.sentences[index].span.number for index in self._postings.get(term, ()))
        return any(self.passages[number - 1].source in sources for number in numbers)

    def contains_text(self, text: str) -> bool:
        return any(text in passage.text for passage in self.passages)

    def find_quote(self, quote: str, preferred_numbers: Collection[int]) -> PassageSpan | None:
        return next(self.iter_quote_matches(quote, preferred_numbers), None)

    def iter_quote_matches(
        self, quote: str, preferred_numbers: Collection[int]
    ) -> Iterator[PassageSpan]:
        """Yield the matches of `quote`, ignoring case, whitespace and punctuation."""
        if not (quote_tokens := _QUOTE_TOKEN.findall(quote)):
            return
        body = r"\W{0,20}".join(map(re.escape, quote_tokens))
        pattern = re.compile(rf"(?<![a-z\d]){body}(?![a-z\d])", re.IGNORECASE)
        numbered = list(enumerate(self.passages, 1))
        numbered.sort(key=lambda entry: (entry[0] not in preferred_numbers, -entry[1].score))
        for number, passage in numbered:
            for match in pattern.finditer(passage.text):
                # An exact match includes the quote's leading and trailing punctuation.
                offset = passage.text.find(quote, max(0, match.start() - 4), match.end() + 4)
                start, end = (offset, offset + len(quote)) if offset >= 0 else match.span()
                yield PassageSpan(number, start, end)

    def _split_passage(self, number: int) -> Iterator[IndexedSentence]:
        passage = self.passages[number - 1]
        heading = frozenset(extract_terms(passage.section or "", self.language))
        if self._has_several_sources:  # Only its path may tell one year's file from another's.
            path = " ".join(PurePath(passage.source).parts[-2:]).replace("_", " ")
            heading |= {*extract_terms(path, self.language), *extract_numeric_forms(path)}
        previous = None
        for start, end in _split_quotable_spans(passage.text):
            text = passage.text[start:end]
            words = text.split()
            terms = frozenset().union(*map(_get_word_terms, words, repeat(self.language)))
            context_terms = terms | heading
            if previous and not previous.is_table_row:
                is_continued = previous.text[-1] not in ".。" or _ANAPHORIC_PREFIX.match(text)
                context_terms |= previous.terms if is_continued else frozenset()
            numbers = frozenset(extract_numeric_forms(text) if any(map(_is_numeric, words)) else ())
            span = PassageSpan(number, start, end)
            previous = IndexedSentence(span, text, terms, context_terms, numbers)
            yield previous


# The questions of a batch have different passages, but mostly the same words.
@lru_cache(_WORD_CACHE_SIZE)
def _get_word_terms(word: str, language: str) -> tuple[str, ...]:
    return tuple(extract_terms(word, language))


@lru_cache(_WORD_CACHE_SIZE)
def _is_numeric(word: str) -> bool:
    return bool(extract_numeric_forms(word))


def _split_quotable_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the spans of sentences, of table rows, and of the clauses of long sentences."""
    for start, end in find_sentence_spans(text):
        sentence = text[start:end]
        if CELL_SEPARATOR in sentence:
            parts = [line.span() for line in re.finditer(r"\S.*", sentence)]
        elif len(sentence) > _MAX_QUOTE_CHARS:
            parts = find_chunk_spans(sentence)
        else:
            parts = [(0, len(sentence))]
        yield from ((start + first, start + last) for first, last in parts)
