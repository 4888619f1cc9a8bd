import pytest

from leadline import Citation, TableReference, ValueType
from leadline.answering.typed_values import normalize_value

CHOICES = ("exclusive", "non-exclusive")


def normalize_quoted(text, type_name, quote=None, table=None):
    citation = Citation("a.txt", None, 0, 1, quote or text, True, 1, table=table)
    return normalize_value(text, ValueType(type_name), CHOICES, [citation])


@pytest.mark.parametrize(
    ("text", "type_name", "expected"),
    [
        ("thirty (30) days", "duration", (30, "day")),
        ("ten business days", "duration", (10, "business day")),
        ("EUR 1.5 million", "money", (1_500_000, "EUR")),
        ("$2,500.50 per month", "money", (2500.5, "$ per month")),
        ("4.5%", "number", (4.5, "%")),
        ("the 3rd day of March, 2021", "date", ("2021-03-03", None)),
        ("May 2017", "date", ("2017-05", None)),
        ("03/04/2021", "date", ("03/04/2021", None)),
        ("June 30", "date", ("June 30", None)),
        ("Yes", "boolean", (True, None)),
        ("No, it is forbidden", "boolean", (False, None)),
        ("It is Non-Exclusive", "choice", ("non-exclusive", None)),
    ],
)
def test_value_is_normalized(text, type_name, expected):
    value = normalize_quoted(text, type_name)
    assert (value.value, value.unit, value.problem) == (*expected, None)


@pytest.mark.parametrize(
    ("text", "type_name"),
    [
        ("30 days, or 10 days after a breach", "duration"),
        ("the fees of 12 months", "money"),
        ("the third anniversary", "date"),
        ("No party may object", "boolean"),
        ("It is not exclusive", "choice"),
    ],
)
def test_answer_without_one_value_of_the_type_is_kept_as_written(text, type_name):
    value = normalize_quoted(text, type_name)
    assert value.value == text
    assert f"of the type {type_name}" in value.problem


def test_wording_is_the_documents_and_not_the_models():
    value = normalize_quoted("60 days", "duration", "Pay within sixty (60) days, or 5 days early.")
    assert value.wording == "sixty (60) days"


def test_table_gives_its_scale_currency_and_sign():
    table = TableReference("Results", "Net income", "2024", "€ in millions")
    assert normalize_quoted("(4,210)", "money", table=table)[:2] == (-4_210_000_000, "EUR")
