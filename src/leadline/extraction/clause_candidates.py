"""List the sentences of a contract that a field may be about, each with the signals of that."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from leadline.answering.extractive.questions import Question, ValueType
from leadline.answering.extractive.subjects import QuestionSubjects
from leadline.answering.extractive.values import has_value_of_type
from leadline.answering.extractive.windows import Anchor, build_windows, rank_anchors, split_chunks
from leadline.core.document import Passage
from leadline.retrieval import CorpusSnapshot, Evidence
from leadline.retrieval.ranking.models import DEFAULT_RERANKER, load_reranker
from leadline.text.dates import find_dates
from leadline.text.segmentation import find_chunk_spans
from leadline.text.terms import extract_content_terms, extract_terms

_OPENING_CHARS = 3000
_UNTYPED_WEIGHT = 0.25


class ClauseCandidate(NamedTuple):
    """The `sentence` around a reranked chunk. `is_opening` marks the contract's first date."""

    sentence: Passage
    anchor: Anchor
    is_opening: bool

    def extract_features(self, field_name: str, question: Question) -> dict[str, float]:
        """Compare the sentence with the field's name, or with its question if that matches more."""
        topics = [
            set(extract_content_terms(x)) for x in (field_name.replace("_", " "), question.text)
        ]
        heading = {x for x in extract_content_terms(self.sentence.section or "") if x.isalpha()}
        terms = set(extract_terms(self.sentence.text))
        return {
            "relevance": self.anchor.relevance,
            "prior": self.anchor.prior,
            "coverage": self.anchor.coverage,
            "topic_in_sentence": max(_compute_share(topic, terms) for topic in topics),
            "topic_in_heading": max(_compute_share(topic, heading) for topic in topics),
            "heading_in_topic": _compute_share(heading, set().union(*topics)),
            "is_opening": float(self.is_opening),
        }


def list_clause_candidates(
    question: Question, evidence: Evidence, snapshot: CorpusSnapshot
) -> list[ClauseCandidate]:
    """Rerank the best chunks of `evidence`, preferring those with a value of the expected type."""
    chunks = split_chunks(evidence)
    has_scores = any(chunk.score for chunk in chunks)
    chunks = [
        replace(x, score=(x.score if has_scores else 1.0) * _get_type_weight(x.text, question))
        for x in chunks
    ]
    restate = partial(QuestionSubjects(question, snapshot).restate, question.topic)

    def iter_candidates(passages: Sequence[Passage], is_opening: bool) -> Iterator[ClauseCandidate]:
        selected = replace(evidence, passages=list(passages), chunk_scores=())
        for anchor in rank_anchors(restate, selected, snapshot, load_reranker(DEFAULT_RERANKER)):
            [window] = build_windows([anchor], snapshot)
            yield ClauseCandidate(window.anchor_sentence, anchor, is_opening)

    needs_date = question.is_type_required and question.value_type is ValueType.DATE
    opening = _find_dated_opening(snapshot) if needs_date else []
    return [*iter_candidates(opening, True), *iter_candidates(chunks, False)]


def _find_dated_opening(snapshot: CorpusSnapshot) -> list[Passage]:
    """Return the first chunk of the agreement that has a day's date, which keywords rarely find."""
    source = snapshot.get_family(snapshot.files[0].source)[0]
    text = snapshot.get_passage(source, 0, _OPENING_CHARS).text
    for start, end in find_chunk_spans(text):
        if any(date.periods[0].day for date in find_dates(text[start:end])):
            return [replace(snapshot.get_passage(source, start, end), score=1.0)]
    return []


def _get_type_weight(text: str, question: Question) -> float:
    types = [question.value_type]
    if question.value_type is ValueType.DATE:
        types.append(ValueType.DURATION)  # "It expires after three years."
    return 1.0 if any(has_value_of_type(text, x) for x in types) else _UNTYPED_WEIGHT


def _compute_share(terms: set[str], others: set[str]) -> float:
    return len(terms & others) / max(1, len(terms))
