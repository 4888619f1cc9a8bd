"""Answer a yes-or-no or multiple-choice question by testing which statement a sentence entails."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from leadline.answering.extractive.findings import TABLE_ROW_PROBLEM, Finding, FindingKind
from leadline.answering.extractive.questions import Question
from leadline.answering.extractive.subjects import QuestionSubjects
from leadline.answering.extractive.windows import (
    Window,
    format_titled_text,
    is_table_row,
    slice_passage,
)
from leadline.core.document import Passage
from leadline.verification.hypotheses import build_statement

if TYPE_CHECKING:
    from leadline.encoders.entailment import EntailmentModel

_YES, _NO = "Yes", "No"
_NEUTRAL_PROBLEM = "This sentence matches best, but does not settle the question."
_MAX_WINDOWS = 3
_MAX_LOGIT = 6.0
_CLEAR_LOGIT = 2.0
_MIN_DECISIVE_LOGIT = -3.0
_CLEAR_ANCHOR_LEAD = 3.0
_ANCHOR_WEIGHT = 0.35
# Any sentence with a negation tends to entail a negated statement.
_NEGATIVE_PENALTY = 3.0


@dataclass(frozen=True, slots=True)
class _Judgment:
    """The option that a sentence entails most, with its logit and that of the next option."""

    value: str
    logit: float
    rival_logit: float

    @property
    def strength(self) -> float:
        return self.logit - _NEGATIVE_PENALTY * (self.value == _NO)


class OptionJudge:
    """Selects among the options of one question: its choices, or else yes and no."""

    def __init__(
        self, question: Question, subjects: QuestionSubjects, model: EntailmentModel
    ) -> None:
        self._question, self._subjects, self._model = question, subjects, model

    def find_option(self, windows: Sequence[Window]) -> Finding:
        """Judge `windows`, of which there is at least one, in order until one answer is clear."""
        judged: list[tuple[float, Window, _Judgment]] = []
        for window in windows[:_MAX_WINDOWS]:
            lead = judged[0][1].anchor.score - window.anchor.score if judged else 0.0
            if lead >= _CLEAR_ANCHOR_LEAD and judged[0][2].logit >= _CLEAR_LOGIT:
                break
            judgment = self._judge_sentence(window.anchor_sentence)
            judged.append(
                (judgment.strength + _ANCHOR_WEIGHT * window.anchor.score, window, judgment)
            )
            judged.sort(key=lambda item: -item[0])
        score, window, judgment = judged[0]
        sentence = window.anchor_sentence
        text = f"{sentence.section or ''} {window.passage.text}"
        coverage = self._subjects.compute_coverage(text, sentence.source)
        gaps = [
            score - x for x, _, other in judged if other.value != judgment.value and other.logit > 0
        ]
        features = {
            "entailment": judgment.logit,
            "option_gap": judgment.logit - judgment.rival_logit,
            # A negation says little unless the sentence is about the question.
            "unrelated_negation": (judgment.value == _NO) * (1 - coverage),
            "relevance": window.anchor.relevance,
            "prior": window.anchor.prior,
            "coverage": coverage,
            "missing_name": float(bool(self._subjects.find_missing_names(text, sentence.source))),
            "rival_gap": min([_MAX_LOGIT, *gaps]),
        }
        if judgment.logit < _MIN_DECISIVE_LOGIT:
            return Finding(FindingKind.OPTION, sentence, None, features, problem=_NEUTRAL_PROBLEM)
        problem = TABLE_ROW_PROBLEM if is_table_row(sentence) else None
        return Finding(FindingKind.OPTION, sentence, judgment.value, features, problem=problem)

    def read_override(self, finding: Finding, clause: Passage) -> Finding | None:
        """Return `finding` with the option that `clause` entails, if it entails one."""
        judgment = self._judge_sentence(clause)
        if judgment.logit < 0:
            return None
        return replace(finding, evidence=clause, value=judgment.value)

    def _judge_sentence(self, sentence: Passage) -> _Judgment:
        question = self._subjects.restate(self._question.interrogative, sentence.source)
        options = self._question.choices or (_YES, _NO)
        premise = format_titled_text(sentence)
        pairs = [(premise, build_statement(question, option)) for option in options]
        logits = [_compute_logit(row[0]) for row in self._model.classify(pairs)]
        judgments = [
            _Judgment(option, logit, max([-_MAX_LOGIT, *logits[:index], *logits[index + 1 :]]))
            for index, (option, logit) in enumerate(zip(options, logits, strict=True))
        ]
        return max(judgments, key=lambda judgment: judgment.strength)


def check_span(finding: Finding, window: Window, question: str, model: EntailmentModel) -> Finding:
    """Add to `finding` how far its sentence entails that its value answers `question`."""
    premise = slice_passage(window.passage, 0, finding.evidence.end)
    pair = format_titled_text(premise), build_statement(question, finding.value or "")
    features = {**finding.features, "entailment": _compute_logit(model.classify([pair])[0, 0])}
    return replace(finding, kind=FindingKind.CHECKED_SPAN, features=features)


def _compute_logit(probability: float) -> float:
    odds = (float(probability) + 1e-9) / (1 - float(probability) + 1e-6)
    return min(max(math.log(odds), -_MAX_LOGIT), _MAX_LOGIT)
