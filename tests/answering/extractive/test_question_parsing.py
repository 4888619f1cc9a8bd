import pytest

from leadline.answering.extractive.questions import ValueType, parse_question
from leadline.answering.extractive.values import are_values_equal, find_values


@pytest.mark.parametrize(
    ("text", "interrogative", "value_type"),
    [
        ("who signed it", "Who signed it?", ValueType.TEXT),
        ("Fees: How much is due? This includes tax.", "How much is due?", ValueType.NUMBER),
        ("The date of delivery", "What is the date of delivery?", ValueType.DATE),
        ("How much notice is needed?", "How much notice is needed?", ValueType.DURATION),
        ("Can you tell me who pays?", "Who pays?", ValueType.TEXT),
        ("If it is late, may we cancel?", "If it is late, may we cancel?", ValueType.BOOLEAN),
    ],
)
def test_parse_question_finds_interrogative_and_type(text, interrogative, value_type):
    question = parse_question(text)
    assert (question.interrogative, question.value_type) == (interrogative, value_type)
    assert not question.is_type_required


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("What does Section 9.2 say?", True),
        ("Show me the termination clause", True),
        ("What does Section 9.2 say about interest?", False),
    ],
)
def test_parse_question_detects_clause_request(text, expected):
    assert parse_question(text).asks_for_clause is expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("thirty (30) days", "within 30 days of receipt", True),
        ("30 days", "30 hours", False),
        ("the State of Utah", "Utah", True),
        ("Utah", "Colorado", False),
        ("the", "the", False),
    ],
)
def test_values_are_compared_by_quantity_or_words(first, second, expected):
    assert are_values_equal(first, second) is expected


def test_clause_numbers_are_not_values():
    text = "3. The number in Section 4.2 of Amendment No. 1 is now 12."
    assert [text[value.start : value.end] for value in find_values(text)] == ["12"]
