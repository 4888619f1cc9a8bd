"""Wrong and right replies through `ask`, with the real entailment model."""

import json

import pytest

import leadline
from leadline import Verdict
from leadline.retrieval import CorpusSnapshot
from leadline.verification.sources import SourceLookup
from tests.fakes import FakeModel

DEAL = """SUPPLY AGREEMENT

This Agreement is between Harbin Foods Ltd (the "Customer") and Quill Paper LLC (the "Supplier").

1.1 The Customer shall pay each invoice within 60 days.

1.2 The Supplier may charge interest on late payments.

1.3 The Customer may terminate this Agreement if the Supplier misses three deliveries.

1.4 The Supplier shall indemnify the Customer against third-party claims.
"""
PAYMENT = "How long does the Customer have to pay an invoice?"


def ask(directory, files, question, response):
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    return leadline.ask(question, leadline.Corpus.open(directory, fast=True), FakeModel(response))


def test_labelled_replies_are_judged_as_labelled(shared, tmp_path):
    lines = (shared / "cases" / "claims.jsonl").read_text(encoding="utf-8").splitlines()
    misjudged = []
    for case in map(json.loads, lines):
        if not (path := tmp_path / case["name"]).exists():
            path.write_text(case["document"], encoding="utf-8")
        corpus = leadline.Corpus.open(path, fast=True)
        result = leadline.verify_claims(case["reply"], corpus, case["question"])
        misjudged += [case["reply"]] * (result.supported != case["is_supported"])
    assert (len(lines), misjudged) == (71, [])


@pytest.mark.parametrize(
    ("question", "response", "verdict"),
    [
        ("How long does Harbin have to pay an invoice?", "60 days", Verdict.SUPPORTED),
        ("How long does Quill have to pay an invoice?", "60 days", Verdict.UNVERIFIED),
        ("Who indemnifies whom?", "Harbin must indemnify Quill.", Verdict.CONTRADICTED),
        (
            "What happens if payment is late?",
            "The Supplier must charge interest.",
            Verdict.CONTRADICTED,
        ),
        ("May the Customer terminate this Agreement?", "Yes.", Verdict.UNVERIFIED),
        (PAYMENT, "The Supplier may charge interest on late payments.", Verdict.UNVERIFIED),
        (PAYMENT, '{"answer": "60 days"}', Verdict.SUPPORTED),
        (PAYMENT, "The Customer shall pay each invoice within 60 days.", Verdict.SUPPORTED),
    ],
)
def test_claim_is_judged_with_its_question(tmp_path, question, response, verdict):
    answer = ask(tmp_path, {"deal.txt": DEAL}, question, response)
    assert (answer.answer, [claim.verdict for claim in answer.claims]) == (response, [verdict])
    assert answer.claims[0].citations
    assert "60 days" in answer.value if answer.supported else answer.value is None


def test_words_of_the_question_are_checked(tmp_path):
    files = {"a.txt": "The Lyon office has 12 staff."}
    answer = ask(
        tmp_path,
        files,
        "How many staff does the Paris office have?",
        "The Paris office has 12 staff [1].",
    )
    assert not answer.supported and "Paris" in answer.claims[0].reason


def test_translated_reply_is_kept_unverified(tmp_path):
    response = "Der Kunde muss jede Rechnung innerhalb von 60 Tagen bezahlen [1]."
    answer = ask(tmp_path, {"deal.txt": DEAL}, PAYMENT, response)
    assert (answer.status, answer.answer, answer.supported) == ("answered", response, False)
    assert "60 days" in answer.citations[0].quote
    assert any("does not know German" in note for note in answer.notes)


def test_only_whole_sentence_is_supported_in_unknown_language(tmp_path):
    rule = "Der Kunde zahlt die Rechnung innerhalb von 60 Tagen."
    files = {"a.txt": f"{rule} Die Ware ist nicht mit dem Preis zu verrechnen."}
    question = "Wann zahlt der Kunde die Rechnung?"
    assert ask(tmp_path, files, question, rule).supported
    answer = ask(tmp_path, files, question, "Die Rechnung ist in 60 Tagen zu zahlen.")
    assert not answer.supported and any("does not know German" in n for n in answer.notes)


@pytest.mark.parametrize("markers", ["[1][2][3]", "[1-3]"])
def test_sentence_may_rest_on_three_files(tmp_path, markers):
    files = {
        f"{n}.txt": f"The company has a depot in {city}."
        for n, city in enumerate(("Leeds", "Porto", "Gdansk"))
    }
    response = f"The company has depots in Leeds, Porto and Gdansk {markers}."
    answer = ask(tmp_path, files, "Where does the company have depots?", response)
    assert (answer.supported, answer.answer) == (True, response)
    assert sorted(citation.number for citation in answer.citations) == [1, 2, 3]


@pytest.mark.parametrize("markers", ["[2]", "[9]", "(Source 2)"])
def test_wrong_marker_is_corrected_with_a_note(tmp_path, markers):
    files = {"a.txt": "The fee is $5 per order.", "b.txt": "Deliveries are weekly."}
    answer = ask(tmp_path, files, "What is the fee?", f"The fee is $5 per order {markers}.")
    assert (answer.supported, answer.answer) == (True, "The fee is $5 per order [1].")
    assert "corrected to [1]" in answer.notes[-1]


@pytest.mark.parametrize(("totals", "is_supported"), [((410, 520), True), ((520, 410), False)])
def test_path_supplies_the_year(tmp_path, totals, is_supported):
    files = {"2024/invoice.txt": "The total is $410.", "2025/invoice.txt": "The total is $520."}
    response = "The 2024 invoice total is ${}. The 2025 invoice total is ${}.".format(*totals)
    answer = ask(tmp_path, files, "What are the invoice totals for 2024 and 2025?", response)
    assert [claim.verdict is Verdict.SUPPORTED for claim in answer.claims] == [is_supported] * 2


def test_negated_introduction_governs_its_list(tmp_path):
    files = {"a.txt": "The Tenant shall not:\n\n(a) keep animals;\n\n(b) sublet the flat."}
    assert not ask(tmp_path, files, "What may the Tenant do?", "Sublet the flat.").supported
    for verb, is_supported in (("must not", True), ("may", False)):
        response = f"The Tenant {verb}:\n- keep animals"
        assert (
            ask(tmp_path, files, "What are the rules on animals?", response).supported
            == is_supported
        )


def test_claim_that_the_model_would_truncate_is_unverified(tmp_path):
    response = f"The Customer shall pay each invoice, {'and pay it, ' * 150}or never."
    [claim] = ask(tmp_path, {"deal.txt": DEAL}, PAYMENT, response).claims
    assert (claim.verdict, "too long" in claim.reason) == (Verdict.UNVERIFIED, True)


def test_unlinked_later_value_withdraws_support(tmp_path, monkeypatch):
    monkeypatch.setattr(CorpusSnapshot, "find_overriding_passages", lambda *_: [])
    monkeypatch.setattr(CorpusSnapshot, "find_overridden_passages", lambda *_: [])
    (path := tmp_path / "deal.txt").write_text(f"{DEAL}\n9.1 Bills are settled in 25 days instead.")
    result = leadline.verify_claims("The Customer shall pay each invoice within 60 days.", path)
    [claim] = result.claims
    assert not result.supported and "25 days" in claim.reason
    assert "25 days" in claim.citations[0].quote


def test_only_used_cash_is_negative(tmp_path):
    rows = "| Item | 2019 |\n|---|---|\n| Rate | 2.8% |\n| Financing activities | $(709) |"
    (path := tmp_path / "report.md").write_text(rows)
    text = "A rate of 2.8% was used for 2019. Financing activities used $709 in 2019."
    assert leadline.verify_claims(text, leadline.Corpus.open(path, fast=True)).supported


def test_headings_omit_directories_that_all_documents_share(tmp_path):
    for region in ("north", "south"):
        (tmp_path / region).mkdir()
        (tmp_path / region / "invoice.txt").write_text(f"The total is {len(region)} euros.")
    lookup = SourceLookup(leadline.Corpus.open(tmp_path, fast=True).create_snapshot())
    assert lookup.get_headings(str(tmp_path / "north" / "invoice.txt"))[-1] == "north invoice"
