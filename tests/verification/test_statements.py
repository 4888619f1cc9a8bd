import pytest

from leadline.verification.hypotheses import build_statement
from leadline.verification.statements import split_statements

MEMO = """To: Dana
Subject: Supply terms

# Payment

Dear Dana,

Thanks for sending the contract. The fee is $5 per order, and the deposit is
refundable. Could we negotiate that?

Key terms
The Supplier must:
- deliver weekly
- keep records

## Revenue rose 40%

Let me know if you have questions.

Best regards,
Sam Ortiz
"""


def list_texts(text):
    return [statement.text for statement in split_statements(text)]


def test_headings_greetings_and_questions_are_not_claims():
    assert list_texts(MEMO) == [
        "The fee is $5 per order.",
        "The deposit is refundable.",
        "deliver weekly",
        "keep records",
        "Revenue rose 40%",
    ]
    assert split_statements(MEMO)[2].introduction == "The Supplier must:"


@pytest.mark.parametrize(
    "sentence",
    [
        "If the goods are late, the fee is waived, and the Supplier must pay interest.",
        "The parts are bolts, nuts, and screws.",
        'It says "the fee is due; the deposit is kept".',
        "Delaware",
    ],
)
def test_sentence_with_shared_scope_stays_whole(sentence):
    assert list_texts(sentence) == [sentence]


@pytest.mark.parametrize(
    ("marker", "numbers"),
    [
        *(
            (marker, {1})
            for marker in ("[1]", "(Source 1)", "[Source: 1]", "[doc1]", "【1†source】")
        ),
        ("[1-3]", {1, 2, 3}),
        ("[1][3]", {1, 3}),
        ("(Sources 1 and 2)", {1, 2}),
    ],
)
def test_citation_styles_are_markers(marker, numbers):
    [statement] = split_statements(f"The fee is $5 {marker}.")
    assert (statement.text, statement.cited_numbers) == ("The fee is $5.", numbers)


@pytest.mark.parametrize(
    "closing",
    [
        "\n\nSources:\n[1] deal.pdf, page 3\n- terms.txt",
        " Source: [1]",
        "\n**References**\n1. deal.pdf",
    ],
)
def test_closing_list_of_sources_is_not_a_claim(closing):
    assert list_texts(f"The fee is $5.{closing}") == ["The fee is $5."]


def test_claim_under_a_sources_heading_is_still_a_claim():
    assert "The cap is $9." in list_texts("The fee is $5.\n\nSources:\n- The cap is $9.")


def test_json_values_are_claims():
    assert list_texts('```json\n{"answer": "60 days", "source": 1}\n```') == ["60 days"]
    assert list_texts('{"late_fee": "$5", "renews": true}') == ["late fee: $5", "renews: Yes"]


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Is the handling fee refundable?", "No", "The handling fee is not refundable."),
        ("May the Customer resell goods?", "Yes.", "The Customer may resell goods."),
        ("Must Acme Ltd insure them?", "No", "Acme Ltd need not insure them."),
        ("Does the warranty cover cables?", "No", "The warranty does not cover cables."),
        ("Who signed the audit?", "Maria Keller", "Maria Keller signed the audit."),
        ("How long is the term?", "2 years", "How long is the term? 2 years."),
    ],
)
def test_build_statement_joins_question_and_answer(question, answer, expected):
    assert build_statement(question, answer) == expected
