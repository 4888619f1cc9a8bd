"""Select the method that suits a question, and read its answer from retrieved passages."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from leadline.answering.answer import VerifiedResponse
from leadline.answering.extractive.agreement import require_agreement
from leadline.answering.extractive.calibration import Calibration, load_calibrations
from leadline.answering.extractive.clauses import extend_to_list, find_clause, find_definition
from leadline.answering.extractive.entailment import OptionJudge, check_span
from leadline.answering.extractive.findings import Finding, FindingKind
from leadline.answering.extractive.metadata import find_metadata
from leadline.answering.extractive.overrides import (
    add_overridden,
    apply_overrides,
    are_linked,
    quote_override,
    remove_unasked_exceptions,
)
from leadline.answering.extractive.overriding_values import read_overriding_value
from leadline.answering.extractive.questions import (
    MAX_QUESTION_CHARS,
    Question,
    ValueType,
    parse_question,
)
from leadline.answering.extractive.response import build_response
from leadline.answering.extractive.span_checks import find_span_problem
from leadline.answering.extractive.spans import build_span_finding, read_candidates
from leadline.answering.extractive.subjects import QuestionSubjects
from leadline.answering.extractive.tables import find_table_answer
from leadline.answering.extractive.unlinked_changes import find_unlinked_change
from leadline.answering.extractive.windows import (
    Window,
    build_windows,
    format_titled_text,
    is_table_row,
    rank_anchors,
)
from leadline.core.document import Passage, Validity
from leadline.encoders.loading import DEFAULT_READER, load_entailment_model, load_reader
from leadline.retrieval import CorpusSnapshot, Evidence
from leadline.retrieval.ranking.models import DEFAULT_RERANKER, load_reranker
from leadline.text.languages import ENGLISH, detect_language

if TYPE_CHECKING:
    from leadline.encoders.inference import Reranker

EVIDENCE_TOKENS = 1000
"""The retrieval budget at which the reader was calibrated. More text only costs time."""
_MIN_RIVAL_CONFIDENCE = 0.8


def read_answer(
    question: str,
    evidence: Evidence,
    snapshot: CorpusSnapshot,
    *,
    model: str | None = None,
    value_type: ValueType | None = None,
    choices: Sequence[str] = (),
) -> VerifiedResponse:
    """Answer `question` with a sentence or table cell of the documents.

    Args:
        question: The question to answer.
        evidence: What `snapshot` retrieved for it, best with a budget of EVIDENCE_TOKENS.
        snapshot: Supplies the text around the passages, their tables and what overrides them.
        model: The hub id or directory of a span model, or None for the default.
        value_type: The type that `value` must have, or None to take it from the question.
        choices: The permitted values, which imply `ValueType.CHOICE`.

    Returns:
        The response, whose `quotes` are the evidence's passages, then any others that it cites.

    Raises:
        InputError: `model` is not a span model, or `choices` is empty for `ValueType.CHOICE`.
        ModelError: A model cannot be downloaded.
    """
    parsed = parse_question(question, value_type, choices)
    calibrations = load_calibrations()
    finder = AnswerFinder(parsed, evidence, snapshot, calibrations, model or DEFAULT_READER)
    return build_response(finder.find_answer(), evidence.passages, snapshot, calibrations)


class AnswerFinder:
    """Finds the answer to one question. Without `calibrations`, it skips no model to save time."""

    def __init__(
        self,
        question: Question,
        evidence: Evidence,
        snapshot: CorpusSnapshot,
        calibrations: Mapping[str, Calibration],
        model: str = DEFAULT_READER,
    ) -> None:
        self._question, self._evidence, self._snapshot = question, evidence, snapshot
        self._calibrations, self._model = calibrations, model
        self._subjects = QuestionSubjects(question, snapshot)

    def find_answer(self) -> Finding | None:
        """Return the best finding, however low its confidence, or None if there is none."""
        if not self._evidence.passages:
            return None
        finding = self._select_method()
        if finding is None:
            return None
        text = " ".join(format_titled_text(x) for x in (finding.evidence, *finding.overridden))
        if not self._subjects.is_about_subject(finding, text, self._evidence.selection):
            return None
        if finding.evidence.validity is Validity.DRAFT:
            return replace(finding, problem="The text is from a draft, which is not in force.")
        return replace(finding, problem=finding.problem or self._find_scope_problem(finding))

    def _find_scope_problem(self, finding: Finding) -> str | None:
        """Detect an answer about the other party, or one that other text may change."""
        rule = (finding.overridden or (finding.evidence,))[0]
        if any(self._subjects.adds_question_terms(x, rule) for x in finding.qualifiers):
            return "An exception may apply to the case that the question describes."
        if role := self._subjects.find_missing_role([finding.evidence, *finding.overridden]):
            return f"The question is about the {role}, and the quote is about another party."
        return find_unlinked_change(
            finding, self._evidence.passages, self._subjects, self._snapshot
        )

    def _select_method(self) -> Finding | None:
        question, passages, snapshot = self._question, self._evidence.passages, self._snapshot
        if finding := find_metadata(question, passages, snapshot):
            return finding
        if problem := find_reader_problem(question, passages):
            windows = self._build_windows(None)
            if not (quotes := [x.anchor_sentence for x in windows if x.anchor.coverage > 0]):
                return None
            finding = Finding(FindingKind.QUOTE, quotes[0], None, problem=problem)
            return apply_overrides(finding, snapshot, quote_override)
        is_option = question.value_type in (ValueType.BOOLEAN, ValueType.CHOICE)
        cell = None
        if not (is_option or question.asks_for_clause):
            cell = find_table_answer(question, self._evidence, self._subjects, snapshot)
        if not (windows := self._build_windows(load_reranker(DEFAULT_RERANKER))):
            return cell and apply_overrides(cell, snapshot, self._read_overriding_value)
        if question.asks_for_clause:
            return apply_overrides(
                find_clause(question, windows, passages, snapshot), snapshot, quote_override
            )
        if is_option:
            judge = OptionJudge(question, self._subjects, load_entailment_model())
            finding = add_overridden(judge.find_option(windows), snapshot, lambda *_: None)
            return apply_overrides(finding, snapshot, judge.read_override)
        return self._select_cell_or_span(cell, windows)

    def _select_cell_or_span(
        self, cell: Finding | None, windows: Sequence[Window]
    ) -> Finding | None:
        """Return the more confident of the two, with a problem if the other one disagrees."""
        if cell is None:
            return self._find_span(windows)
        if not cell.problem:  # Only prose can dispute an exact cell.
            windows = [x for x in windows if not is_table_row(x.anchor_sentence)]
        span = self._find_span(windows) if windows else None
        span_confidence = self._compute_confidence(span) if span else 0.0
        if span and cell.problem and span_confidence >= cell.features["confidence"]:
            return require_agreement(span, cell)
        cell = apply_overrides(cell, self._snapshot, self._read_overriding_value)
        if span and span_confidence >= _MIN_RIVAL_CONFIDENCE:
            return require_agreement(cell, span)
        return cell

    def _build_windows(self, reranker: Reranker | None) -> list[Window]:
        get_question = partial(self._subjects.restate, self._question.topic)
        anchors = rank_anchors(get_question, self._evidence, self._snapshot, reranker)
        windows = build_windows(anchors, self._snapshot)
        return remove_unasked_exceptions(windows, self._subjects, self._snapshot)

    def _find_span(self, windows: Sequence[Window]) -> Finding | None:
        snapshot, subjects = self._snapshot, self._subjects
        candidates = read_candidates(self._question, windows, subjects, load_reader(self._model))
        if not candidates:
            return None
        best, *others = candidates
        rivals = [x for x in others if not are_linked(best.sentence, x.sentence, snapshot)]
        finding = self._check_entailment(build_span_finding(best, rivals, subjects), best.window)
        finding = find_definition(finding, self._evidence.passages) or finding
        finding = extend_to_list(finding, snapshot)
        problem = finding.problem or find_span_problem(finding, self._question, subjects)
        finding = replace(finding, problem=problem)
        finding = add_overridden(finding, snapshot, self._read_overriding_value)
        finding = apply_overrides(finding, snapshot, self._read_overriding_value)
        if self._model != DEFAULT_READER:
            return replace(finding, problem=f"Confidence is calibrated for {DEFAULT_READER} only.")
        return finding

    def _check_entailment(self, finding: Finding, window: Window) -> Finding:
        """Add the entailment model's opinion, unless the span's confidence is decisive."""
        if calibration := self._calibrations.get(FindingKind.SPAN):
            confidence = calibration.compute_confidence(finding.features)
            if not calibration.min_answered <= confidence < calibration.min_supported:
                return finding
        return check_span(finding, window, self._restate_question(finding), load_entailment_model())

    def _compute_confidence(self, span: Finding) -> float:
        calibration = self._calibrations.get(span.kind)
        return calibration.compute_confidence(span.features) if calibration else 0.0

    def _read_overriding_value(self, finding: Finding, clause: Passage) -> Finding | None:
        reader = load_reader(self._model)
        return read_overriding_value(self._restate_question(finding), reader, finding, clause)

    def _restate_question(self, finding: Finding) -> str:
        return self._subjects.restate(self._question.interrogative, finding.evidence.source)


def find_reader_problem(question: Question, passages: Sequence[Passage]) -> str | None:
    if find_spec("onnxruntime") is None:
        return "The reader needs ONNX Runtime. This is only the sentence that matches best."
    if len(question.topic) > MAX_QUESTION_CHARS:
        return (
            f"The reader takes questions of at most {MAX_QUESTION_CHARS} characters. "
            "This is only the sentence that matches best."
        )
    best = max(passages, key=lambda passage: passage.score, default=None)
    if {detect_language(question.text), detect_language(best.text if best else "")} != {ENGLISH}:
        return (
            "The reader knows only English. This is only the sentence that matches best. "
            "Name a language model with `model`."
        )
    return None
