"""Read the best windows with the span model, and select one span as the answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePath
from typing import TYPE_CHECKING

from leadline.answering.extractive.findings import TABLE_ROW_PROBLEM, Finding, FindingKind
from leadline.answering.extractive.questions import Question, ValueType
from leadline.answering.extractive.subjects import QuestionSubjects
from leadline.answering.extractive.values import are_values_equal, find_values, is_typed
from leadline.answering.extractive.windows import (
    Window,
    find_body_start,
    format_heading,
    is_table_row,
)
from leadline.core.document import Passage

if TYPE_CHECKING:
    from leadline.encoders.reader import ScoredSpan, SpanLogits, SpanReader

_MAX_WINDOWS = 3
# Margins and relevance logits are clipped, since their extremes carry no more information.
_MARGIN_RANGE = (-12.0, 14.0)
_MAX_RIVAL_GAP = 12.0
_MAX_CONFLICT_GAP = 8.0
_MIN_SIBLING_GAP = 5.0
_CLEAR_MARGIN = 4.0
_CLEAR_ANCHOR_LEAD = 3.0
_TYPE_SCORES = {1: 3.0, 0: 0.0, -1: -6.0}
_MAX_TYPED_SHORTFALL = 6.0
_BLANK = re.compile(r"__|\[\s*[*●•]|\*\*\*")
_VALUE_TRIM_CHARACTERS = ' ,;:"“”'


@dataclass(frozen=True, slots=True)
class Candidate:
    """The best span of `window`. `probability` is the share of its sentence in the window."""

    window: Window
    sentence: Passage
    value: str
    margin: float
    probability: float
    inner_gap: float
    sibling: str | None
    type_match: int
    """1 if the value has the expected type, -1 if it lacks it, and 0 if none is expected."""

    @property
    def score(self) -> float:
        return self.margin + self.window.anchor.score + _TYPE_SCORES[self.type_match]


def flatten_whitespace(text: str) -> str:
    """Replace each whitespace character by a space, which keeps the offsets."""
    return re.sub(r"\s", " ", text)


def extract_value(text: str, start: int, end: int) -> str:
    """Return `text[start:end]`, widened to whole words, dates and quantities."""
    bounds = [(value.start, value.end) for value in find_values(text)]
    for first, last in [*bounds, *(word.span() for word in re.finditer(r"[^\W_]+", text))]:
        if first < end and start < last:
            start, end = min(start, first), max(end, last)
    return " ".join(text[start:end].split()).strip(_VALUE_TRIM_CHARACTERS)


def read_candidates(
    question: Question, windows: Sequence[Window], subjects: QuestionSubjects, reader: SpanReader
) -> list[Candidate]:
    """Read `windows` in order until one answer is clear. Return the candidates, best first."""
    candidates: list[Candidate] = []
    for window in windows[:_MAX_WINDOWS]:
        if candidates and _is_clear(candidates[0], window):
            break
        if candidate := _read_window(question, window, subjects, reader):
            candidates = sorted([*candidates, candidate], key=lambda item: -item.score)
    return candidates


def build_span_finding(
    best: Candidate, rivals: Sequence[Candidate], subjects: QuestionSubjects
) -> Finding:
    """Describe `best`, with the features from which its confidence is computed."""
    anchor, source = best.window.anchor, best.sentence.source
    heading = best.sentence.section or ""
    gaps = [best.score - x.score for x in rivals if not are_values_equal(x.value, best.value)]
    missing_names = subjects.find_missing_names(f"{heading} {best.window.passage.text}", source)
    features = {
        "margin": min(max(best.margin, _MARGIN_RANGE[0]), _MARGIN_RANGE[1]),
        "sentence_probability": best.probability,
        "inner_gap": min(best.inner_gap, _MAX_RIVAL_GAP),
        "relevance": anchor.relevance,
        "prior": anchor.prior,
        "coverage": subjects.compute_coverage(f"{heading} {best.window.passage.text}", source),
        "missing_name": float(bool(missing_names)),
        "rival_gap": max(0.0, min([_MAX_RIVAL_GAP, *gaps])),
        "is_table_row": float(is_table_row(best.sentence)),
    }
    problem = None
    if features["is_table_row"]:
        problem = TABLE_ROW_PROBLEM
    elif _BLANK.search(best.value):
        problem = "The document leaves this value blank or redacts it."
    elif best.sibling:
        problem = f"The passage also gives “{best.sibling}”, which fits the question too."
    elif rival := next((x for x in rivals if _is_conflict(best, x, subjects)), None):
        location = rival.sentence.section or "another clause"
        location += (
            f" in {PurePath(rival.sentence.source).name}" if rival.sentence.source != source else ""
        )
        problem = f"The documents also give “{rival.value}”: {location}."
    return Finding(FindingKind.SPAN, best.sentence, best.value, features, problem=problem)


def _is_conflict(best: Candidate, rival: Candidate, subjects: QuestionSubjects) -> bool:
    """Return whether a contract has another plausible value, as an unlinked amendment would."""
    kinds = [{value.kind for value in find_values(x.value)} for x in (best, rival)]
    return (
        subjects.is_contract(best.sentence.source)
        and kinds[0] == kinds[1]
        and rival.margin > 0
        and best.score - rival.score < _MAX_CONFLICT_GAP
        and not are_values_equal(best.value, rival.value)
    )


def _is_clear(best: Candidate, next_window: Window) -> bool:
    lead = best.window.anchor.score - next_window.anchor.score
    return best.margin >= _CLEAR_MARGIN and best.type_match >= 0 and lead >= _CLEAR_ANCHOR_LEAD


def _read_window(
    question: Question, window: Window, subjects: QuestionSubjects, reader: SpanReader
) -> Candidate | None:
    heading = format_heading(window.passage)
    text = heading + flatten_whitespace(window.passage.text)
    interrogative = subjects.restate_for_passage(window.passage)
    [logits] = reader.read_texts(interrogative, [text])
    shift, first = window.passage.start - len(heading), window.sentences[0]
    start = first.start + find_body_start(first.text) - shift
    for previous, following in pairwise(window.sentences):  # A heading may lie between them.
        logits = logits.mask(previous.end - shift, following.start - shift)
    span, type_match = _select_span(question, text, logits, start)
    if span is None or not (value := extract_value(text, span.start, span.end)):
        return None
    sentence = window.find_sentence(shift + span.start, shift + span.end)
    probability = logits.compute_probability(sentence.start - shift, sentence.end - shift)
    others = logits.find_best_span(start, span.start), logits.find_best_span(span.end)
    margins = [
        x.margin
        for x in others
        if x and not are_values_equal(extract_value(text, x.start, x.end), value)
    ]
    inner_gap = span.margin - max(margins, default=-100.0)
    sibling = _find_sibling(text, span, logits, start)
    return Candidate(
        window, sentence, value, span.margin, probability, inner_gap, sibling, type_match
    )


def _find_sibling(text: str, span: ScoredSpan, logits: SpanLogits, start: int) -> str | None:
    """Return another quantity of the kind in `span` that scores nearly as well."""
    values = [value for value in find_values(text) if value.start >= start]
    inside = [value for value in values if value.start < span.end and span.start < value.end]
    kinds, keys = {value.kind for value in inside}, {value.key for value in inside}
    for value in values:
        if value.kind in kinds and value.key not in keys:
            rival = logits.find_best_span(value.start, value.end)
            if rival and span.margin - rival.margin < _MIN_SIBLING_GAP:
                return text[value.start : value.end]
    return None


def _select_span(
    question: Question, text: str, logits: SpanLogits, start: int
) -> tuple[ScoredSpan | None, int]:
    """Return the best span after `start`, preferably of the expected type, and its type match."""
    span = logits.find_best_span(start)
    if span is None or not is_typed(question.value_type):
        return span, 0
    types = [question.value_type]
    if question.value_type is ValueType.DATE and not question.is_type_required:
        types.append(ValueType.DURATION)  # "When is it due?" "Within 30 days."
    values = [x for x in find_values(text) if x.start >= start and any(map(x.has_type, types))]
    overlapping = [x for x in values if x.start < span.end and span.start < x.end]
    if overlapping and not question.is_type_required:
        return span, 1
    scored = [
        inner._replace(start=x.start, end=x.end)
        for x in overlapping or values
        if (inner := logits.find_best_span(x.start, x.end))
    ]
    typed = max(scored, key=lambda item: item.margin, default=None)
    if typed and overlapping:
        return typed._replace(margin=span.margin), 1
    if question.is_type_required or (typed and typed.margin > span.margin - _MAX_TYPED_SHORTFALL):
        return typed, 1
    return span, -1
