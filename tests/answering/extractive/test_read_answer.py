from pathlib import Path

import pytest

from leadline import Corpus, Validity, Verdict
from leadline.answering.extractive import EVIDENCE_TOKENS, ValueType, read_answer, reading
from leadline.core.errors import InputError
from leadline.encoders.loading import load_reader

AGREEMENT = """SUPPLY AGREEMENT

This Supply Agreement is made on March 3, 2021 between Birchfield Foods Ltd ("Buyer") and Calloway \
Mills Inc. ("Seller").

1. COMMERCIAL TERMS

1.1 Payment. Buyer shall pay each invoice within sixty (60) days after receiving it.

1.2 Inspection. Buyer may inspect the mill on 10 days' notice.

1.3 Packaging. Seller shall print the following on each sack:
(a) the batch number;
(b) the net weight; and
(c) the milling date.

2. GENERAL

2.1 Subcontracting. Seller shall not subcontract the milling.

2.2 Governing Law. This Agreement is governed by the laws of Ohio.

2.3 Termination. Buyer may terminate this Agreement on 90 days' notice. The notice must be written.
"""
SIGNATURES = "\nSigned by: /s/ A. Reyes\nSigned by: /s/ B. Okafor\n"
AMENDMENT = """AMENDMENT NO. 1 TO SUPPLY AGREEMENT

This Amendment is made on June 1, 2022 between Birchfield Foods Ltd and Calloway Mills Inc., and \
amends the Supply Agreement dated March 3, 2021.

1. {}
"""
PAYMENT_QUESTION = "How long does Birchfield have to pay an invoice?"
LAW_QUESTION = "Which state's law governs the agreement?"


@pytest.fixture
def read(tmp_path, tokenizer):
    """Answer a question from the agreement and any other files."""

    def read_files(question, files=None, **options):
        for name, text in (files or {"agreement.txt": AGREEMENT + SIGNATURES}).items():
            (tmp_path / name).write_text(text)
        with Corpus.open([tmp_path], fast=True) as corpus:
            snapshot = corpus.create_snapshot()
            evidence = snapshot.retrieve(question, EVIDENCE_TOKENS, tokenizer)
            response = read_answer(question, evidence, snapshot, **options)
        for citation in response.citations:
            assert (
                Path(citation.source).read_text()[citation.start : citation.end] == citation.quote
            )
            assert citation.quote in response.quotes[citation.number - 1].text
        return response

    return read_files


def amend(change):
    amendment = AMENDMENT.format(change) + SIGNATURES
    return {"agreement.txt": AGREEMENT + SIGNATURES, "amendment.txt": amendment}


def extend(clause):
    return {"agreement.txt": f"{AGREEMENT}\n2.4 Special Terms. {clause}\n{SIGNATURES}"}


def test_answer_has_value_sentence_and_claim(read):
    response = read(PAYMENT_QUESTION)
    assert "sixty (60) days" in response.value
    assert response.supported
    [claim] = response.claims
    assert claim.verdict is Verdict.SUPPORTED
    assert claim.text == "Buyer shall pay each invoice within sixty (60) days after receiving it."
    assert claim.citations[0].section == "1.1 Payment"


@pytest.mark.parametrize(
    "files",
    [
        extend("Notwithstanding Section 1.1, the period in that Section is reduced to 45 days."),
        amend('Section 1.1 is amended by striking "sixty (60) days" and inserting "45 days".'),
        amend('In Section 1.1, "45 days" is substituted for "sixty (60) days".'),
        amend('Section 1.1 is replaced with the following: "Invoices fall due in 45 days."'),
    ],
)
def test_clause_in_force_is_first_and_names_overridden_clause(read, files):
    response = read(PAYMENT_QUESTION, files, value_type=ValueType.DURATION)
    assert (response.value, response.supported) == ("45 days", True)
    assert "This overrides 1.1 Payment" in response.text
    assert [x.validity for x in response.citations] == [Validity.IN_FORCE, Validity.SUPERSEDED]


def test_substituted_words_replace_a_text_value(read):
    response = read(LAW_QUESTION, amend('In Section 2.2, "Ohio" is replaced by "Vermont".'))
    assert response.value == "Vermont"


def test_deleted_clause_gives_no_value(read):
    response = read(LAW_QUESTION, amend("Section 2.2 is deleted in its entirety."))
    assert (response.value, response.supported) == (None, False)
    assert "Ohio" not in response.text


def test_value_in_a_deleting_clause_is_not_supported(read):
    files = amend("Section 1.1 is deleted, and the parties shall meet within 5 days.")
    assert not read(PAYMENT_QUESTION, files).supported


def test_unlinked_amendment_leaves_the_old_value_unsupported(read):
    response = read(PAYMENT_QUESTION, amend("As a courtesy, 75 days will do for an invoice."))
    quotes = [citation.quote for citation in response.citations]
    assert "75 days" in f"{response.value} {response.notes} {quotes}"
    assert "75 days" in response.value or not response.supported


def test_exception_is_shown_and_answers_only_its_own_case(read):
    files = extend(
        "Despite Section 1.2, in the event of a fire, Buyer may inspect on 2 days' notice."
    )
    general = read("How much notice must Birchfield give to inspect the mill?", files)
    assert "10 days" in general.value
    assert "a fire" in general.citations[-1].quote
    assert general.citations[-1].overrides == general.citations[0].number
    assert "2 days" in read("How much notice does an inspection after a fire need?", files).value


def test_documents_with_different_values_are_not_supported(read):
    other = AGREEMENT.replace("Birchfield", "Dunlevy").replace("Calloway", "Eastmoor")
    files = {"a.txt": AGREEMENT, "b.txt": other.replace("Ohio", "Maine")}
    response = read(LAW_QUESTION, files)
    assert not response.supported
    assert all(state in f"{response.value} {response.notes}" for state in ("Ohio", "Maine"))


def test_right_of_the_other_party_is_not_supported(read):
    assert not read("How much notice must Calloway give to terminate?").supported


@pytest.mark.parametrize("question", ["Who insures the warehouse?", "?", "What is " + "x " * 2000])
def test_unanswerable_question_is_not_found(read, question):
    response = read(question)
    assert (response.status, response.value, response.citations) == ("not_found", None, [])


@pytest.mark.parametrize(
    ("question", "expected"),
    [("Can Calloway subcontract the milling?", "No"), ("May Birchfield inspect the mill?", "Yes")],
)
def test_yes_no_question_is_answered_by_entailment(read, question, expected):
    response = read(question)
    assert response.value == expected
    assert response.text.startswith(f"{expected}. ")


def test_choice_is_one_of_the_choices(read):
    assert read(LAW_QUESTION, choices=["Texas", "Ohio"]).value == "Ohio"


def test_required_type_is_never_another_value(read):
    assert read(LAW_QUESTION, value_type=ValueType.MONEY).status == "not_found"


def test_named_clause_is_quoted_whole(read):
    response = read("What does Section 2.3 say?")
    assert response.supported
    assert response.citations[0].quote.startswith("2.3 Termination. Buyer may")
    assert "The notice must be written." in response.text


def test_list_is_quoted_with_every_item(read):
    response = read("What must Calloway print on each sack?")
    assert all(item in response.text for item in ("batch number", "net weight", "milling date"))


def test_parties_are_read_from_the_opening(read):
    assert read("Who are the parties?").value == "Birchfield Foods Ltd; Calloway Mills Inc."


def test_table_is_read_by_row_and_column(read):
    table = "| Depot | 2023 | 2024 |\n|---|---|---|\n| Lyon | 120 | 135 |\n| Porto | 80 | 95 |\n"
    response = read("How many staff did Porto have in 2023?", {"staff.md": f"# Staff\n\n{table}"})
    assert (response.value, response.supported) == ("80", True)
    assert (response.citations[0].table.row, response.citations[0].table.column) == (
        "Porto",
        "2023",
    )


def test_share_is_computed_and_not_looked_up(read):
    rows = (
        "| Region | 2024 |\n|---|---|\n| Europe | $30 |\n| Asia | $90 |\n| Total revenue | $120 |\n"
    )
    files = {"report.md": f"# Revenue and share by region\n\n{rows}"}
    assert read("What share of 2024 revenue came from Europe?", files).value == "25%"


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What were the royalties in 2024?", "$135 million"),
        ("What was the change in royalties from 2023 to 2024?", "$15 million"),
    ],
)
def test_value_has_the_scale_of_its_table(read, question, expected):
    table = "| (In millions) | 2023 | 2024 |\n|---|---|---|\n| Royalties | $120 | $135 |\n"
    response = read(question, {"report.md": f"# Results\n\n{table}| Fees | $8 | $9 |\n"})
    assert (response.value, response.supported) == (expected, True)


@pytest.mark.parametrize(
    ("question", "columns", "rows"),
    [
        ("What were fees in 2023?", "February 2, 2024 | February 3, 2023", "Fees | 8 | 9"),
        ("What was the increase in fees in 2024?", "2024 | 2023", "Fees | (8) | (9)"),
        ("What was income before taxes in 2024?", "2024 | 2023", "Taxes | 8 | 9"),
    ],
)
def test_ambiguous_cell_is_not_supported(read, question, columns, rows):
    table = f"| | {columns} |\n|---|---|---|\n| {rows} |\n| Rent | 3 | 4 |\n"
    response = read(question, {"report.md": f"# Charges on income before taxes\n\n{table}"})
    assert response.status == "answered"
    assert not response.supported


def test_blank_value_is_not_supported(read):
    files = {"agreement.txt": AGREEMENT.replace("Ohio", "the State of ______")}
    assert not read(LAW_QUESTION, files).supported


def test_value_that_repeats_the_question_is_not_supported(read):
    files = {"lease.txt": "The lease begins on signing. The lease ends on the Expiration Date."}
    assert not read("Expiration Date: When does the lease end?", files).supported


def test_other_language_is_never_supported(read):
    text = (
        "Der Vertrag gilt für ein Jahr.\n\nDie Rechnung ist von dem Käufer in 30 Tagen zu zahlen."
    )
    response = read("Wann ist die Rechnung von dem Käufer zu zahlen?", {"vertrag.txt": text})
    assert "30 Tagen" in response.text
    assert (response.value, response.supported) == (None, False)
    assert "only English" in response.claims[0].reason


def test_without_onnx_runtime_the_best_sentence_is_unverified(read, monkeypatch):
    monkeypatch.setattr(reading, "find_spec", lambda name: None)
    response = read(PAYMENT_QUESTION)
    assert "sixty (60) days" in response.text
    assert not response.supported
    assert "ONNX Runtime" in response.claims[0].reason


def test_uncalibrated_model_is_never_supported(read, monkeypatch):
    monkeypatch.setattr(reading, "load_reader", lambda name: load_reader())
    response = read(LAW_QUESTION, model="someone/other-reader")
    assert (response.value, response.supported) == ("Ohio", False)


def test_choice_type_requires_choices(read):
    with pytest.raises(InputError, match="`choices`"):
        read(LAW_QUESTION, value_type=ValueType.CHOICE)
