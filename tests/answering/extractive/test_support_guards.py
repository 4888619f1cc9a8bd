from types import SimpleNamespace

import pytest

from leadline.answering.extractive.agreement import require_agreement
from leadline.answering.extractive.findings import Finding, FindingKind
from leadline.answering.extractive.questions import parse_question
from leadline.answering.extractive.span_checks import find_span_problem

CLEAR_FEATURES = {"margin": 9.0, "sentence_probability": 1.0, "entailment": 4.0}
SUBJECTS = SimpleNamespace(is_echo=lambda value: False, is_contract=lambda source: False)


def build_finding(value, **features):
    evidence = SimpleNamespace(source="notes.md", text="Ada Holt, the captain, won it in 1990.")
    return Finding(FindingKind.CHECKED_SPAN, evidence, value, CLEAR_FEATURES | features)


@pytest.mark.parametrize(
    ("question", "value", "features", "expected"),
    [
        ("Who won the cup?", "Ada Holt", {"margin": -1.0}, "span model"),
        ("Who won the cup?", "Ada Holt", {"sentence_probability": 0.3}, "span model"),
        ("Who won the cup?", "Ada Holt", {"entailment": -1.0}, "entailment model"),
        ("Who won the cup?", "the captain", {}, "not a name"),
        ("When was the cup won?", "the captain", {}, "asks for a date"),
        ("When was the last cup won?", "1990", {}, "the last one"),
        ("Why was the cup won?", "Ada Holt", {}, "explanation"),
        ("What was the main reason for the win?", "Ada Holt", {}, "explanation"),
    ],
)
def test_doubtful_span_has_a_problem(question, value, features, expected):
    finding = build_finding(value, **features)
    assert expected in find_span_problem(finding, parse_question(question), SUBJECTS)


@pytest.mark.parametrize(
    ("question", "value"), [("Who won the cup?", "Ada Holt"), ("When was the cup won?", "1990")]
)
def test_clear_span_has_no_problem(question, value):
    assert find_span_problem(build_finding(value), parse_question(question), SUBJECTS) is None


@pytest.mark.parametrize(
    ("cell_value", "span_value", "is_disputed"),
    [
        ("24.9 million", "£59.1m", True),
        ("$24.9 thousand", "$24.9 million", True),
        ("148,599 thousand", "$148.6 million", False),
        ("-$9,861 thousand", "$9.9 million", False),
        ("$24.9", "$24.9 million", False),
        ("$616 million", "37%", False),
        ("$616 million", "higher prices", False),
    ],
)
def test_cell_is_disputed_only_by_a_different_quantity(cell_value, span_value, is_disputed):
    finding = require_agreement(build_finding(cell_value), build_finding(span_value))
    assert (finding.problem is not None) == is_disputed
