"""A clause is sent with what amends it, in order and marked."""

import re
from pathlib import Path

import pytest

from leadline.context.formatting import format_passages, order_passages
from leadline.core.document import OverrideEffect, Validity
from tests.retrieval.families.deals import (
    CLAUSES,
    build_agreement,
    build_amendment,
    find_span,
    write_files,
)
from tests.retrieval.texts import join_texts

QUESTION = "How long does the buyer have to pay an invoice?"
SIXTY_DAYS = 'Section 3.2 is replaced with: "Buyer shall pay each invoice within 60 days."'
FULL_TEXT_TOKENS = 10_000
BUDGETS = [250, FULL_TEXT_TOKENS]
on_sqlite = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def list_versions(passages, *values):
    """List each of `values` that is sent, with its validity, in the order of `passages`."""
    return [(value, p.validity) for p in passages for value in values if value in p.text]


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize(
    "directive",
    [
        "Paragraph 1 of Amendment No. 1 is deleted. Invoices are payable within 20 days.",
        'Section 3.2 is restated to read: "Buyer shall pay within 20 days."',
    ],
)
def test_amendments_are_sent_in_order(tmp_path, search, budget, directive):
    first, second = build_amendment(1, SIXTY_DAYS), build_amendment(2, directive)
    write_files(tmp_path, supply=build_agreement(), b=first, a=second)
    passages = search(tmp_path, QUESTION, budget)
    for order in ("document", "relevance", "edges", "ascending")[: 4 if budget == 250 else 1]:
        assert list_versions(order_passages(passages, order), "45 days", "60 days", "20 days") == [
            ("45 days", Validity.SUPERSEDED),
            ("60 days", Validity.SUPERSEDED),
            ("20 days", Validity.IN_FORCE),
        ]
    assert all(p.text == Path(p.source).read_text()[p.start : p.end] for p in passages)
    prompt = format_passages(passages)
    assert prompt.count("superseded)") == 2
    assert "; in force)" in prompt


def test_snapshot_lists_overrides_across_files(tmp_path, store):
    second = build_amendment(2, 'In Section 3.2, "60 days" is replaced by "20 days".')
    write_files(tmp_path, supply=build_agreement(), b=build_amendment(1, SIXTY_DAYS), a=second)
    snapshot = store.open(tmp_path, fast=True).create_snapshot()
    source, *span = find_span(tmp_path / "supply.txt", "45 days")
    overrides = snapshot.find_overriding_passages(source, *span)
    assert [(Path(p.source).stem, p.effect, p.validity) for p in overrides] == [
        ("b", OverrideEffect.REPLACES, Validity.SUPERSEDED),
        ("a", OverrideEffect.REPLACES, Validity.IN_FORCE),
    ]
    assert [Path(name).stem for name in snapshot.get_family(source)] == ["supply", "b", "a"]
    [target] = snapshot.find_overridden_passages(*find_span(tmp_path / "b.txt", "60 days"))
    assert target.text == f"3.2 {CLAUSES['3.2']}"


@pytest.mark.parametrize("budget", [10, 30, 45, 70])
@on_sqlite
def test_small_budget_prefers_text_in_force(tmp_path, search, tokenizer, budget):
    write_files(tmp_path, supply=build_agreement(), change=build_amendment(1, SIXTY_DAYS))
    passages = search(tmp_path, QUESTION, budget)
    assert sum(tokenizer.count_texts([p.text for p in passages])) <= budget
    assert ("60 days" in join_texts(passages)) == (budget > 10)


@pytest.mark.parametrize("budget", BUDGETS)
def test_general_override_is_sent_with_its_clause(tmp_path, search, budget):
    override = "Notwithstanding anything to the contrary, all sums fall due in 25 days."
    write_files(tmp_path, supply=build_agreement({"6.1": override}))
    passages = search(tmp_path, QUESTION, budget, fast=False)
    assert list_versions(passages, "45 days", "25 days") == [
        ("45 days", Validity.SUPERSEDED),
        ("25 days", Validity.IN_FORCE),
    ]
    assert sum(p.validity is Validity.SUPERSEDED for p in passages) == 1


@pytest.mark.parametrize("budget", BUDGETS)
def test_signed_copy_wins_over_draft(tmp_path, search, budget):
    draft = build_agreement({"3.3": "Interest. Late payments bear no interest."}, is_draft=True)
    write_files(tmp_path, a=draft, b=build_agreement())
    passages = search(tmp_path, f"{QUESTION} What interest do late payments bear?", budget)
    [shared] = [passage for passage in passages if "45 days" in passage.text]
    assert (shared.source, shared.also_in) == (str(tmp_path / "b.txt"), (str(tmp_path / "a.txt"),))
    assert ("8%", None) in list_versions(passages, "8%")
    assert all(p.validity is Validity.DRAFT for p in passages if p.source.endswith("a.txt"))


@pytest.mark.parametrize("budget", BUDGETS)
@on_sqlite
def test_draft_amendment_is_not_in_force(tmp_path, search, budget):
    draft = build_amendment(1, SIXTY_DAYS, is_draft=True)
    write_files(tmp_path, supply=build_agreement(), change=draft)
    versions = dict(list_versions(search(tmp_path, QUESTION, budget), "45 days", "60 days"))
    assert versions == {"45 days": None, "60 days": Validity.DRAFT}


@on_sqlite
def test_amendment_with_blank_signatures_is_draft(tmp_path, search):
    unsigned = re.sub("/s/.*", "________", build_amendment(1, SIXTY_DAYS))
    write_files(tmp_path, supply=build_agreement(), change=unsigned)
    versions = dict(list_versions(search(tmp_path, QUESTION, 250), "45 days", "60 days"))
    assert versions == {"45 days": None, "60 days": Validity.DRAFT}


def test_template_clause_is_sent_once(tmp_path, search):
    other = build_agreement({"3.1": "Price. The price is $9 per box."}, seller="Tarnby Oil Inc")
    write_files(tmp_path, a=build_agreement(), b=other)
    [clause] = [p for p in search(tmp_path, QUESTION, 250) if "45 days" in p.text]
    assert {Path(name).stem for name in (clause.source, *clause.also_in)} == {"a", "b"}
    assert "$" not in clause.text


@on_sqlite
def test_amendment_does_not_affect_template_of_other_party(tmp_path, search):
    other = build_agreement(seller="Tarnby Oil Inc")
    write_files(tmp_path, a=other, b=build_agreement(), c=build_amendment(1, SIXTY_DAYS))
    clauses = [p for p in search(tmp_path, QUESTION, 300) if "45 days" in p.text]
    assert {Path(p.source).stem: p.validity for p in clauses} == {
        "a": None,
        "b": Validity.SUPERSEDED,
    }


def test_case_distinguishes_passages(tmp_path, search):
    for name, unit in (("a", "mW"), ("b", "MW")):
        clause = f"Output. The transmitter at the northern depot shall have an output of 5 {unit}."
        write_files(tmp_path, **{name: build_agreement({"2.3": clause})})
    text = join_texts(search(tmp_path, "What is the transmitter's output?"))
    assert "5 mW" in text and "5 MW" in text


@pytest.mark.parametrize("budget", BUDGETS)
def test_links_do_not_cross_permissions(tmp_path, store, tokenizer, budget):
    write_files(tmp_path, supply=build_agreement())
    alone = store.open(tmp_path, fast=True).search(QUESTION, budget, tokenizer)
    hidden = write_files(
        tmp_path / "legal",
        change=build_amendment(1, SIXTY_DAYS),
        old=build_agreement(is_draft=True),
    )
    store.index(hidden, labels=["legal"])
    corpus = store.open(tmp_path, fast=True)
    assert "60 days" in join_texts(corpus.search(QUESTION, budget, tokenizer, labels="legal"))
    assert corpus.search(QUESTION, budget, tokenizer) == alone
    snapshot, span = corpus.create_snapshot(), find_span(tmp_path / "supply.txt", "45 days")
    assert snapshot.find_overriding_passages(*span) == []
    assert snapshot.get_family(span[0]) == [span[0]]


@on_sqlite
def test_amended_definition_is_sent_with_clause(tmp_path, search):
    change = build_amendment(1, '"Territory" means Iceland.')
    write_files(tmp_path, supply=build_agreement(), change=change)
    passages = search(tmp_path, "May the seller supply a competitor?", 250)
    assert list_versions(passages, "Sweden", "Iceland") == [
        ("Sweden", Validity.SUPERSEDED),
        ("Iceland", Validity.IN_FORCE),
    ]


@on_sqlite
def test_revoked_amendment_restores_clause(tmp_path, search):
    revocation = build_amendment(2, "Amendment No. 1 is rescinded.")
    write_files(tmp_path, supply=build_agreement(), a=build_amendment(1, SIXTY_DAYS), b=revocation)
    versions = dict(list_versions(search(tmp_path, QUESTION, 300), "45 days", "60 days"))
    assert versions["45 days"] is Validity.IN_FORCE
    assert versions.get("60 days") in (None, Validity.SUPERSEDED)


@on_sqlite
def test_schedule_in_its_own_file_is_amended(tmp_path, search):
    schedule = (
        "SCHEDULE B - RATES\n\nThis Schedule B is part of the Supply Agreement dated March 1, 2022."
        "\n\n1. The storage fee is $12 per pallet.\n\n2. The handling fee is $3 per pallet.\n"
    )
    change = build_amendment(1, "Paragraph 1 of Schedule B is replaced by: Storage costs $15.")
    write_files(tmp_path, supply=build_agreement(), rates=schedule, change=change)
    passages = search(tmp_path, "What are the storage fee and the handling fee?", 250)
    versions = dict(list_versions(passages, "$12", "$15", "$3 "))
    assert versions == {"$12": Validity.SUPERSEDED, "$15": Validity.IN_FORCE, "$3 ": None}


@pytest.mark.parametrize(
    ("clause", "validity"), [("prevails", Validity.SUPERSEDED), ("ends", None)]
)
@on_sqlite
def test_schedule_overrides_only_with_precedence(tmp_path, search, clause, validity):
    order_form = (
        "ORDER FORM\n\nThis Order Form is made under the Supply Agreement dated March 1, 2022.\n\n"
        f"This Order Form {clause}.\n\nBuyer shall pay each invoice within 10 days.\n"
    )
    write_files(tmp_path, supply=build_agreement(), order=order_form)
    assert list_versions(search(tmp_path, QUESTION, 250), "45 days") == [("45 days", validity)]


@pytest.mark.parametrize("budget", BUDGETS)
@on_sqlite
def test_restatement_supersedes_earlier_files(tmp_path, search, budget):
    restated = build_agreement(
        {"3.2": "Payment. Buyer shall pay each invoice within 15 days of receipt."},
        title="Amended and Restated Supply Agreement",
        date="January 5, 2025",
    )
    write_files(tmp_path, a=build_agreement(), b=build_amendment(1, SIXTY_DAYS), c=restated)
    passages = search(tmp_path, QUESTION, budget)
    assert "15 days" in join_texts(p for p in passages if p.validity is not Validity.SUPERSEDED)
    assert all(p.validity is Validity.SUPERSEDED for p in passages if "c.txt" not in p.source)
