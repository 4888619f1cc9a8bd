"""Conditions that a span must meet to be supported, however high its confidence."""

import re

from leadline.answering.extractive.findings import Finding
from leadline.answering.extractive.questions import Question
from leadline.answering.extractive.subjects import QuestionSubjects
from leadline.answering.extractive.values import has_value_of_type
from leadline.verification.hypotheses import is_open_question

_MIN_SENTENCE_PROBABILITY = 0.5
_REASON_QUESTION = re.compile(r"\bwhat (?:caused|drove|led to|\w+ the (?:\w+ )?reasons?)\b", re.I)
_ORDINAL = re.compile(r"(?<=\bthe )(?:first|last|latest)\b", re.IGNORECASE)


def find_span_problem(
    finding: Finding, question: Question, subjects: QuestionSubjects
) -> str | None:
    """Return why the span in `finding` may not answer `question`, or None."""
    features, text, value = finding.features, question.interrogative, finding.value or ""
    if value and subjects.is_echo(value):
        return "The value only repeats the question."
    if is_open_question(text) or _REASON_QUESTION.search(text):
        return "The question asks for an explanation, and one sentence may give only a part of it."
    if features["margin"] < 0 or features["sentence_probability"] < _MIN_SENTENCE_PROBABILITY:
        return "The span model does not clearly find an answer in this sentence."
    if features.get("entailment", 0) < 0:
        return "The entailment model does not confirm that the sentence gives this answer."
    if subjects.is_contract(finding.evidence.source):
        return None
    if text.startswith("Who ") and value.islower():
        return "The question asks who, and the value is not a name."
    if value and not has_value_of_type(value, question.value_type):
        return f"The question asks for a {question.value_type}, and the value is not one."
    ordinal = _ORDINAL.search(text)
    if ordinal and ordinal[0].lower() not in finding.evidence.text.lower():
        return f"The question asks for the {ordinal[0]} one, and the sentence does not say so."
    return None
