"""Which documents a question selects."""

import pytest

from leadline.retrieval import Corpus
from leadline.retrieval.scoping.types import SelectionBasis
from tests.retrieval.scoping.directory import (
    build_contract,
    build_report,
    list_stems,
    write_contracts,
    write_reports,
)
from tests.retrieval.texts import write_file

ALL = None
NOT_FOUND = "not_found"
CONTRACTS = ["c0", "c1", "c2", "c3", "c4"]


def select_stems(snapshot, question):
    selection = snapshot.select_documents(question)
    return NOT_FOUND if selection.is_not_found else list_stems(selection.documents) or ALL


def check_selections(directory, expected_by_question):
    snapshot = Corpus.open(directory, fast=True).create_snapshot()
    actual = {question: select_stems(snapshot, question) for question in expected_by_question}
    assert actual == expected_by_question


def test_party_name_selects_its_contract(tmp_path):
    expected = {
        "Which law governs the Acme agreement?": ["c0"],
        "which law governs the acme agreement": ["c0"],
        "WHICH LAW GOVERNS THE ACME AGREEMENT?": ["c0"],
        "Which Law Governs The Acme Agreement?": ["c0"],
        "Acme governing law": ["c0"],
        "Can Acme Widgets, Inc. terminate?": ["c0"],
        "What is globex's notice period?": ["c1"],
        "Can Northwind terminate the contract with Globex?": ["c1"],
        "Which law governs the agreement between Northwind and Globex?": ["c1"],
        "Compare the Acme and Globex agreements.": ["c0", "c1"],
        "What is the difference between Acme and Globex?": ["c0", "c1"],
        "Which law governs the General Fasteners contract?": ["c2"],
        "What do we owe Target?": ["c3"],
        "Which law governs the Societe Muller agreement?": ["c4"],
        "Welches Recht gilt für den Vertrag mit Société Müller?": ["c4"],
        "What must Northwind pay?": CONTRACTS,
    }
    check_selections(write_contracts(tmp_path), expected)


def test_ordinary_words_and_roles_select_nothing(tmp_path):
    questions = [
        "Can the Customer terminate?",
        "What is the Supplier's liability?",
        "What is Landlord's notice period?",
        "General liability limit?",
        "What is the general liability limit?",
        "What is the General Liability limit?",
        "What is the target price?",
        "What is the Target Date?",
        "Which law governs the Supply Agreement?",
        "Is there a Confidentiality Agreement?",
        "What does the Master Rental Agreement say about the SaaS contract?",
        "Which contract is governed by Texas law?",
        "Does GDPR apply in Portugal at Christmas?",
        "Can the supplier use Zendesk's software?",
        "What is the price in 2025?",
        "What happens when Covid disrupts supply contracts?",
        "Welche Kündigungsfrist gilt für den Vertrag?",
    ]
    check_selections(write_contracts(tmp_path), dict.fromkeys(questions, ALL))


def test_unknown_party_is_not_found(tmp_path):
    expected = {
        "Which law governs the Umbrella agreement?": NOT_FOUND,
        "What is the fee in Northwind's contract with Umbrella Foods?": NOT_FOUND,
        "What is Umbrella's notice period?": NOT_FOUND,
        "Can Umbrella Ltd terminate?": NOT_FOUND,
        "Which law governs the contract with Acme Steel?": NOT_FOUND,
        "Compare the Acme and Umbrella agreements.": ["c0"],
        "Can Acme use Zendesk's software?": ["c0"],
    }
    check_selections(write_contracts(tmp_path), expected)
    snapshot = Corpus.open(tmp_path, fast=True).create_snapshot()
    selection = snapshot.select_documents("Does Acme or Umbrella pay more?")
    assert (selection.unknown_names, selection.is_not_found) == (("Umbrella",), False)


def test_document_that_mentions_a_party_is_selected_if_it_may_answer(tmp_path):
    write_contracts(tmp_path)
    write_file(tmp_path / "call.txt", "Acme phoned. Their warehouse flooded on Monday.")
    clause = "The Supplier may subcontract the galvanizing work to Acme. Vandelay insures it."
    write_file(tmp_path / "c1.txt", build_contract("Globex Corporation", "Texas", clause))
    expected = {
        "Which law governs the Acme agreement?": ["c0"],
        "Summarise the Acme agreement.": ["c0"],
        "When did Acme's warehouse flood?": ["c0", "call"],
        "Why was Acme's building under water?": ["c0", "call"],
        "What galvanizing work can be subcontracted to Acme?": ["c0", "c1", "call"],
        "Which contracts name Acme?": ["c0", "c1", "call"],
        "What is Vandelay's role?": ALL,
    }
    check_selections(tmp_path, expected)
    selection = Corpus.open(tmp_path).create_snapshot().select_documents("What is Vandelay's role?")
    assert selection.non_party_names == ("Vandelay",)


def test_place_that_starts_a_partys_name_selects_nothing(tmp_path):
    for index, supplier in enumerate(
        ("Delaware Trust Co.", "Ab Ltd", "Cd Ltd", "Ef Ltd", "Gh Ltd")
    ):
        write_file(tmp_path / f"c{index}.txt", build_contract(supplier, "Delaware"))
    expected = {
        "Where does Delaware law apply?": ALL,
        "Can we sue in Delaware?": ALL,
        "Can Delaware Trust terminate?": ["c0"],
    }
    check_selections(tmp_path, expected)


def test_general_document_is_selected_if_it_matches_better(tmp_path):
    write_file(write_contracts(tmp_path) / "policy.txt", "Staff may accept no gift from a vendor.")
    write_file(tmp_path / "portugal.txt", "Lisbon opens at nine.")
    write_file(tmp_path / "c5.txt", build_contract("Insurance Partners Ltd", "Ohio"))
    expected = {
        "Can I accept a gift from Acme?": ["c0", "policy"],
        "Which law governs the Acme agreement?": ["c0"],
        "Can I accept a gift from Portugal?": ALL,
        "Who pays the insurance company?": ALL,
        "Who is the Holding Company?": ALL,
    }
    check_selections(tmp_path, expected)


def test_title_and_year_choose_among_one_partys_contracts(tmp_path):
    write_contracts(tmp_path)
    hosting = build_contract("Acme Widgets, Inc.", "Ohio", "", "HOSTING AGREEMENT", "May 9, 2019")
    write_file(tmp_path / "hosting.txt", hosting)
    expected = {
        "Which law governs the Acme hosting agreement?": ["hosting"],
        "Which law governs the supply agreement with Acme?": ["c0"],
        "Which law governs the 2019 Acme agreement?": ["hosting"],
        "What did Acme charge in 2019?": ["c0", "hosting"],
    }
    check_selections(tmp_path, expected)


def test_amendment_without_parties_comes_with_its_agreement(tmp_path):
    write_file(tmp_path / "one" / "base.txt", build_contract("Acme Widgets, Inc.", "Ontario"))
    write_file(
        tmp_path / "two" / "other.txt", build_contract("Globex Corp.", "Texas", date="1 May 2020")
    )
    amendment = (
        "AMENDMENT NO. 1\n\nThis amends the Supply Agreement dated March 3, 2021.\n\n"
        "1. Section 2 is deleted and replaced by: The law of Quebec governs."
    )
    write_file(tmp_path / "one" / "scan.txt", amendment)
    snapshot = Corpus.open(tmp_path, fast=True).create_snapshot()
    documents = snapshot.select_documents("Which law governs the Acme agreement?").documents
    assert list_stems(documents) == ["base", "scan"]
    assert [item.basis for item in documents] == [SelectionBasis.PARTY, SelectionBasis.FAMILY]
    assert select_stems(snapshot, "Summarise base.txt") == ["base"]


def test_company_and_year_select_reports(tmp_path):
    expected = {
        "What was Initech's net income in 2021?": ["r01"],
        "initech net income FY21": ["r01"],
        "What was Initech's net income?": ["r00", "r01", "r02"],
        "How did Hooli's net income change from 2020 to 2022?": ["r10", "r12"],
        "Compare Initech's net income in 2020 with Hooli's in 2022.": ["r00", "r12"],
        "In Hooli's 2020 annual report, what is planned for 2022?": ["r10"],
        "Which company had more employees in 2022?": ["r02", "r12"],
        "What was Initech's net income in 2019?": ["r00"],
        "What was Initech's net income in 2005?": NOT_FOUND,
        "What was Tesla's net income in 2021?": NOT_FOUND,
        "How many employees did Tesla have?": NOT_FOUND,
        "Did EBITDA rise?": ALL,
    }
    check_selections(write_reports(tmp_path), expected)
    snapshot = Corpus.open(tmp_path, fast=True).create_snapshot()
    for question in ("What was Hooli's net PP&E?", "What were Hooli's sales and COGS?"):
        assert snapshot.select_documents(question).unknown_names == ()


def test_informal_documents_are_selected_by_their_first_line(tmp_path):
    texts = {
        "a": "This agreement is between Globex and Initech. Payment is due in 30 days.",
        "b": 'MUTUAL NDA\n\nJohnson & Johnson ("J&J") and AT&T Inc. agree as follows.',
        "c": "Stark Industries annual report for fiscal year 2021.\n\nNet income was $5 million.",
        "d": "Oscorp 2021 Annual Report\n\nNet income was $9 million.",
        "e": "Oscorp Q3 2022 results\n\nNet income was $1 million.",
        "f": "Oscorp Q2 2022 results\n\nNet income was $2 million.",
        "g": "Hooli Corp.\nForm 10-K for the fiscal year ended January 29, 2022\n\nSales fell.",
        "h": "Hooli Corp.\nForm 10-K for the fiscal year ended January 28, 2023\n\nSales rose.",
    }
    for name, text in texts.items():
        write_file(tmp_path / f"{name}.txt", text)
    expected = {
        "When must Globex pay?": ["a"],
        "What does AT&T owe J&J?": ["b"],
        "What was Stark's net income in 2021?": ["c"],
        "What was Oscorp's net income in Q3 2022?": ["e"],
        "What was Hooli's net income in fiscal 2021?": ["g"],
        "What was net income for Tesla in 2021?": NOT_FOUND,
        "what was tesla's net income?": NOT_FOUND,
    }
    check_selections(tmp_path, expected)


def test_next_years_report_is_selected_if_only_it_has_the_figure(tmp_path):
    extra = "Restated backlog for 2021 was $77 million."
    write_file(write_reports(tmp_path) / "r02.txt", build_report("Initech Inc.", 2022, 1, 2, extra))
    expected = {
        "What was Initech's backlog in 2021?": ["r01", "r02"],
        "What was Initech's net income in 2021?": ["r01"],
    }
    check_selections(tmp_path, expected)


def test_period_selects_dated_notes_and_keeps_undated_documents(tmp_path):
    for date in ("2025-03-30", "2025-04-09", "2025-04-23", "2024-04-09"):
        write_file(tmp_path / f"{date}.md", f"The team met. Item {date[-2:]} was closed.")
    write_file(tmp_path / "2024-12-01.md", "The office move is planned for April 2025.")
    write_file(tmp_path / "handbook.md", "Staff have 25 days of holiday.")
    april = ["2025-04-09", "2025-04-23"]
    expected = {
        "What happened in April 2025?": ["2024-12-01", *april],
        "What happened on 9 April 2025?": ["2025-04-09"],
        "How much holiday could staff take in April 2025?": [*april, "handbook"],
        "What happened in 1999?": ALL,
    }
    check_selections(tmp_path, expected)


def test_path_selects_only_below_the_corpus_root(tmp_path):
    root = tmp_path / "wonka"
    write_file(root / "stark" / "terms.txt", "Invoices are due in 30 days.")
    write_file(root / "wayne_terms.txt", "Invoices are due in 45 days.")
    write_file(root / "invoices.txt", "How invoices are filed.")
    expected = {
        "When are Stark's invoices due?": ["terms"],
        "When is payment due in the Wayne contract?": ["wayne_terms"],
        "When are Invoices due?": ALL,
        "When are Wonka's invoices due?": ALL,
    }
    check_selections(root, expected)


def test_file_name_selects_that_file(tmp_path):
    for name in ("report_2021_q3.txt", "old_report_2021_q3.txt", "Board Minutes.txt", "a/x.md"):
        write_file(tmp_path / name, f"The text of {name[:3]}.")
    write_file(tmp_path / "b" / "x.md", "Edit settings.txt, then load report_2021_q3.txt.")
    expected = {
        "What does report_2021_q3.txt say?": ["report_2021_q3"],
        "Summarise REPORT_2021_Q3.TXT.": ["report_2021_q3"],
        "Summarise report_2021_q3": ["report_2021_q3"],
        'Compare "Board Minutes.txt" and old_report_2021_q3.txt': [
            "Board Minutes",
            "old_report_2021_q3",
        ],
        "Which step loads report_2021_q3.txt?": ALL,
        "What is in settings.txt?": ALL,
        "What does budget.xlsx say?": NOT_FOUND,
    }
    check_selections(tmp_path, expected)
    selection = Corpus.open(tmp_path).create_snapshot().select_documents("Summarise a/x.md")
    assert selection.sources == [str(tmp_path / "a" / "x.md")]


@pytest.mark.parametrize("question", ["?", "'s", "’s Inc.", ".txt", "page 0-99999", "A " * 5000])
def test_degenerate_question_selects_nothing(tmp_path, question):
    check_selections(write_contracts(tmp_path), {question: ALL})


@pytest.mark.parametrize(
    "opening", ["Give", "Summarize", "Outline", "Please list", "Tell me about"]
)
def test_imperative_reports_a_subject_that_is_no_party(tmp_path, opening):
    write_reports(tmp_path)
    extra = "We compete with Vandelay."
    write_file(tmp_path / "r00.txt", build_report("Initech Inc.", 2020, 20, 7020, extra))
    snapshot = Corpus.open(tmp_path).create_snapshot()
    selection = snapshot.select_documents(f"{opening} Vandelay's net income.")
    assert selection.non_party_names == ("Vandelay",)
    assert snapshot.select_documents(f"{opening} Tesla's net income.").is_not_found


def test_opening_topic_selects_the_only_contract_with_its_name(tmp_path):
    write_contracts(tmp_path)
    summary = "SUPPLY AGREEMENT\n\nSite: Vandelay, in Ontario"
    write_file(tmp_path / "c1.txt", build_contract("Globex Corporation", "Texas", title=summary))
    write_file(tmp_path / "gifts.txt", "Gift policy\n\nStaff may not accept a gift.\n")
    expected = {
        "For Vandelay, which law governs?": ["c1"],
        "Regarding Vandelay: can staff accept a gift?": ["c1", "gifts"],
        "Regarding Acme, which law governs?": ["c0"],
        "For Ontario, which law governs?": ALL,
    }
    check_selections(tmp_path, expected)


def test_general_document_needs_more_than_one_extra_word_of_a_long_question(tmp_path):
    write_contracts(tmp_path)
    write_file(tmp_path / "memo.txt", "The general liability target is low for boats.\n")
    expected = {
        "Is Acme's liability low for boats?": ["c0", "memo"],
        "Is Acme's general liability target low for boats, cars or trains?": ["c0"],
    }
    check_selections(tmp_path, expected)
