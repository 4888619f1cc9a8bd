"""Read a field of a contract: locate its clause, and let the reader read only that.

An empty cell claims that the contract has no such clause. The reader's abstention cannot claim
that, since it also abstains where a clause has no short answer. Such a clause is quoted.
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from leadline.answering.answer import VerifiedResponse
from leadline.answering.extractive import read_answer
from leadline.answering.extractive.calibration import Calibration, load_calibrations
from leadline.answering.extractive.findings import Finding, FindingKind
from leadline.answering.extractive.metadata import find_metadata
from leadline.answering.extractive.overrides import apply_overrides, quote_override
from leadline.answering.extractive.questions import Question, ValueType, parse_question
from leadline.answering.extractive.reading import AnswerFinder, find_reader_problem
from leadline.answering.extractive.response import build_response
from leadline.answering.extractive.subjects import QuestionSubjects
from leadline.answering.extractive.tables import find_table_answer
from leadline.answering.extractive.windows import format_titled_text
from leadline.core.document import Citation, Passage
from leadline.core.model import TextCounter
from leadline.core.serialization import read_record
from leadline.extraction.clause_candidates import list_clause_candidates
from leadline.extraction.table import Field
from leadline.retrieval import CorpusSnapshot, Evidence
from leadline.retrieval.ranking.models import RankingModelConfig
from leadline.text.terms import extract_content_terms

CALIBRATION_FILE = Path(__file__).with_name("clause_calibration.json")
CALIBRATION_VERSION = 1
CANDIDATE_TOKENS = 1500
_OPTION_TYPES = (ValueType.BOOLEAN, ValueType.CHOICE)
_MAX_READ_CLAUSES = 3
# A clause is read if it has this fraction of the best one's probability. Options cost more.
_MIN_RIVAL_FRACTION = 0.3
_MIN_OPTION_RIVAL_FRACTION = 0.8
_MIN_DECISIVE_CONFIDENCE = 0.5
# Below this confidence, the slow entailment check could not make a span supported.
_MIN_CHECKED_CONFIDENCE = 0.7
_MAX_LOGIT_PROBABILITY = 0.99
_RIVAL_REASON = "also matches the field"
_NO_VALUE_PROBLEM = "This clause matches the field, but the reader found no short answer in it."
_DOUBTFUL_CLAUSE_PROBLEM = "Check that this clause is the one that the field is about."


@dataclass(frozen=True, slots=True)
class ClauseCalibrations:
    """The probability that a `candidate` is the field's clause, and that again after reading it.

    A candidate is read from `min_answered` on, and can be supported from `min_supported` on. Below
    the `min_answered` of `span` or `option`, the contract has no such clause.
    """

    candidate: Calibration
    span: Calibration
    option: Calibration


@dataclass(frozen=True, slots=True)
class ClauseReading:
    """The likeliest `clauses`, scored by probability, and what the reader found in them."""

    clauses: list[Passage]
    finding: Finding | None
    confidence: float

    @property
    def features(self) -> dict[str, float]:
        return {
            "clause_logit": _compute_logit(self.clauses[0].score),
            "reader_logit": _compute_logit(self.confidence),
        }


@cache
def load_clause_calibrations() -> ClauseCalibrations:
    """Return the weights that `python -m benchmarks.extraction.fit_clauses` fitted."""
    hint = "Install Leadline again."
    return read_record(CALIBRATION_FILE, ClauseCalibrations, CALIBRATION_VERSION, hint=hint)


def parse_field_question(field: Field) -> Question:
    value_type = None if field.type is ValueType.TEXT else field.type
    return parse_question(field.question, value_type, field.choices)


def is_clause_question(question: Question, evidence: Evidence, snapshot: CorpusSnapshot) -> bool:
    """Return whether `question` is for a clause that must be located, and not for a title, date,
    table cell or named section, which the reader finds by itself."""
    if question.asks_for_clause or find_reader_problem(question, evidence.passages):
        return False
    if find_metadata(question, evidence.passages, snapshot):
        return False
    subjects = QuestionSubjects(question, snapshot)
    is_option = question.value_type in _OPTION_TYPES
    cell = None if is_option else find_table_answer(question, evidence, subjects, snapshot)
    return cell is None or cell.problem is not None


def read_field(
    field: Field, snapshot: CorpusSnapshot, model: str, budget_tokens: int, counter: TextCounter
) -> VerifiedResponse:
    """Answer `field` from a snapshot of one row. Only a contract's clauses are located first."""
    question = parse_field_question(field)
    if any(x.descriptor.kind and x.descriptor.kind.is_contractual for x in snapshot.files):
        has_defaults = snapshot.ranking_config == RankingModelConfig()
        ranker = snapshot.without_ranking_models() if has_defaults else snapshot
        evidence = ranker.retrieve(field.question, max(budget_tokens, CANDIDATE_TOKENS), counter)
        if is_clause_question(question, evidence, snapshot):
            return _answer_from_clauses(field, evidence, snapshot, model)
    else:
        evidence = snapshot.retrieve(field.question, budget_tokens, counter)
    value_type = question.value_type if question.is_type_required else None
    return read_answer(
        field.question,
        evidence,
        snapshot,
        model=model,
        value_type=value_type,
        choices=field.choices,
    )


def rank_clauses(
    field: Field, evidence: Evidence, snapshot: CorpusSnapshot, calibration: Calibration
) -> list[Passage]:
    """Return the sentences that are worth reading, best first, scored by their probability."""
    question = parse_field_question(field)
    scored = [
        (calibration.compute_confidence(x.extract_features(field.name, question)), x.sentence)
        for x in list_clause_candidates(question, evidence, snapshot)
    ]
    clauses: list[Passage] = []
    for probability, sentence in sorted(scored, key=lambda item: -item[0]):
        if not any(map(sentence.has_overlap, clauses)):
            clauses.append(replace(sentence, score=probability))
    if not clauses or clauses[0].score < calibration.min_answered:
        return []
    return [x for x in clauses if x.score >= _MIN_RIVAL_FRACTION * clauses[0].score][
        :_MAX_READ_CLAUSES
    ]


def read_clauses(
    question: Question,
    clauses: list[Passage],
    evidence: Evidence,
    snapshot: CorpusSnapshot,
    model: str,
) -> ClauseReading:
    """Run the reader on `clauses`, which outrank the passages of `evidence`."""
    fraction = _MIN_OPTION_RIVAL_FRACTION if question.value_type in _OPTION_TYPES else 0.0
    passages = [x for x in clauses if x.score >= fraction * clauses[0].score]
    passages += [replace(x, score=0.0) for x in evidence.passages]  # For definitions and tables.
    calibrations = load_calibrations()
    span = replace(calibrations[FindingKind.SPAN], min_answered=_MIN_CHECKED_CONFIDENCE)
    finding = AnswerFinder(
        question,
        replace(evidence, passages=passages, chunk_scores=()),
        snapshot,
        calibrations | {FindingKind.SPAN: span},
        model,
    ).find_answer()
    calibration = calibrations.get(finding.kind) if finding else None
    if finding and calibration:
        return ClauseReading(clauses, finding, calibration.compute_confidence(finding.features))
    return ClauseReading(clauses, finding, _MIN_DECISIVE_CONFIDENCE if finding else 0.0)


def _answer_from_clauses(
    field: Field, evidence: Evidence, snapshot: CorpusSnapshot, model: str
) -> VerifiedResponse:
    question, calibrations, finding = parse_field_question(field), load_clause_calibrations(), None
    if clauses := rank_clauses(field, evidence, snapshot, calibrations.candidate):
        reading = read_clauses(question, clauses, evidence, snapshot, model)
        finding = _select_finding(field, reading, snapshot, calibrations)
    if finding and finding.kind is FindingKind.QUOTE:
        subjects, text = QuestionSubjects(question, snapshot), format_titled_text(finding.evidence)
        finding = finding if subjects.is_about_subject(finding, text, evidence.selection) else None
    # Abstention is already decided.
    answering = {kind: replace(x, min_answered=0.0) for kind, x in load_calibrations().items()}
    response = build_response(finding, clauses, snapshot, answering)
    if response.supported or not response.citations:
        return response
    rivals = [
        Citation.from_passage(replace(clause, why=_RIVAL_REASON), number)
        for number, clause in enumerate(clauses, 1)
        if not any(map(clause.has_overlap, response.citations))
    ]
    cited = [*response.citations, *snapshot.annotate_citations(rivals[:1], "")]
    return replace(response, citations=cited)


def _select_finding(
    field: Field, reading: ClauseReading, snapshot: CorpusSnapshot, calibrations: ClauseCalibrations
) -> Finding | None:
    """Return the reader's finding, or else a quote of the clause, or None if there is no clause."""
    finding, clauses = reading.finding, reading.clauses
    is_option = parse_field_question(field).value_type in _OPTION_TYPES
    presence = calibrations.option if is_option else calibrations.span
    is_present = presence.compute_confidence(reading.features) >= presence.min_answered
    name_terms = set(extract_content_terms(field.name.replace("_", " ")))
    is_present |= bool(name_terms) and name_terms.issubset(
        extract_content_terms(clauses[0].section or "")
    )
    if not is_present and reading.confidence < _MIN_DECISIVE_CONFIDENCE:
        return None
    if finding and not _repeats_question(finding, field):
        quotes = (finding.evidence, *finding.overridden, *finding.context)
        probability = max((x.score for x in clauses if any(map(x.has_overlap, quotes))), default=0)
        is_short_answer = is_option or field.type is not ValueType.TEXT
        is_short_answer |= reading.confidence >= load_calibrations()[FindingKind.SPAN].min_answered
        if reading.confidence >= _MIN_DECISIVE_CONFIDENCE or (
            is_short_answer and probability == clauses[0].score
        ):
            if probability < calibrations.candidate.min_supported:
                finding = replace(finding, problem=finding.problem or _DOUBTFUL_CLAUSE_PROBLEM)
            return finding
    quote = Finding(FindingKind.QUOTE, clauses[0], None, problem=_NO_VALUE_PROBLEM)
    return apply_overrides(quote, snapshot, quote_override)


def _repeats_question(finding: Finding, field: Field) -> bool:
    """Detect a heading or a defined term in place of a value, such as "F. Governing Law"."""
    terms = {term for term in extract_content_terms(finding.value or "") if len(term) > 1}
    is_span = finding.kind is not FindingKind.OPTION and not any(
        map(str.isdigit, finding.value or "")
    )
    return (
        is_span
        and bool(terms)
        and terms.issubset(extract_content_terms(f"{field.name} {field.question}"))
    )


def _compute_logit(probability: float) -> float:
    probability = min(max(probability, 1 - _MAX_LOGIT_PROBABILITY), _MAX_LOGIT_PROBABILITY)
    return math.log(probability / (1 - probability))
