"""The evidence for a question that names a party, period, file or page, on each store."""

import shutil

import pytest

from leadline.retrieval import Corpus
from leadline.retrieval.index import blocks
from leadline.retrieval.scoping import balancing
from leadline.retrieval.stores import sqlite_indexes
from tests.documents.samples import build_pdf
from tests.retrieval.scoping.directory import (
    build_contract,
    list_stems,
    write_contracts,
    write_reports,
)
from tests.retrieval.texts import generate_filler, join_texts, write_file


@pytest.mark.parametrize("has_inverted_index", [False, True])
def test_evidence_comes_from_the_named_party_and_year(
    tmp_path, store, tokenizer, monkeypatch, has_inverted_index
):
    if has_inverted_index:
        monkeypatch.setattr(blocks, "MAX_SCANNED_BLOCKS", 0)
        monkeypatch.setattr(sqlite_indexes, "MAX_UNINDEXED_BLOCKS", 0)
    corpus = store.open(write_reports(write_contracts(tmp_path)), fast=True)
    passages = corpus.search("Which law governs the Acme agreement?", 80, tokenizer)
    assert list_stems(passages) == ["c0"] and "law of Ontario" in passages[0].text
    passages = corpus.search("What was Hooli's net income in 2021?", 80, tokenizer)
    assert list_stems(passages) == ["r11"] and "$121 million" in passages[0].text
    for budget_tokens in (80, 100_000):
        evidence = corpus.retrieve("What was Tesla's net income?", budget_tokens, tokenizer)
        assert (evidence.status, evidence.passages) == ("not_found", [])
        assert evidence.selection.unknown_names == ("Tesla",)


def test_each_subject_gets_a_share(tmp_path, store, tokenizer):
    write_reports(tmp_path)
    repeated = "\n\n".join(f"Site {i} had more employees than site {i + 1}." for i in range(60))
    write_file(tmp_path / "r02.txt", (tmp_path / "r02.txt").read_text() + repeated)
    question = "Did Initech or Hooli have more employees in 2022?"
    evidence = store.open(tmp_path, fast=True).retrieve(question, 120, tokenizer)
    assert list_stems(evidence.passages[:2]) == ["r02", "r12"]
    assert "7023 employees" in join_texts(evidence.passages)
    assert evidence.tokens == sum(tokenizer.count_texts([p.text for p in evidence.passages])) <= 120


@pytest.mark.parametrize("question", ["What does {} say?", "Summarise {}"])
def test_named_file_is_sent_alone(tmp_path, tokenizer, question):
    for quarter in range(1, 5):
        write_file(tmp_path / f"report_2021_q{quarter}.txt", generate_filler(40, quarter))
    corpus, question = Corpus.open(tmp_path, fast=True), question.format("report_2021_q3.txt")
    whole = corpus.retrieve(question, 100_000, tokenizer)
    assert (
        whole.status == "whole" and whole.passages[0].text.strip() == generate_filler(40, 3).strip()
    )
    assert len(whole.passages) == 1
    opening = corpus.retrieve(question, 150, tokenizer)
    assert list_stems(opening.passages) == ["report_2021_q3"] and opening.passages[0].start == 0
    assert 0 < opening.tokens <= 150 and opening.left_out.tokens > 0


def test_narrowed_snapshot_reads_only_the_selection(tmp_path, store, tokenizer):
    snapshot = store.open(write_contracts(tmp_path), fast=True).create_snapshot()
    assert snapshot.narrow("Which law governs?") is snapshot
    narrowed = snapshot.narrow("Summarise the Globex agreement.")
    assert list_stems(narrowed.files) == list_stems(narrowed.iter_documents()) == ["c1"]
    assert list_stems(narrowed.get_full_text(100_000, tokenizer).passages) == ["c1"]
    assert list_stems(narrowed.retrieve("governing law", 80, tokenizer).passages) == ["c1"]
    assert narrowed.get_passage(str(tmp_path / "c0.txt"), 0, 6).text == "SUPPLY"
    assert len(snapshot.files) == 5
    assert snapshot.narrow("Summarise the Umbrella agreement.").files == []


def test_pages_and_page_count_can_be_asked_for(tmp_path, store, tokenizer):
    pages = [f"Topic {chr(64 + number) * 3} is explained here." for number in range(1, 21)]
    (tmp_path / "manual.pdf").write_bytes(build_pdf(*([(500, text)] for text in pages)))
    write_file(tmp_path / "other.txt", "See page 17 for pages and page numbers.")
    corpus = store.open(tmp_path, fast=True)
    for budget_tokens in (60, 100_000):
        passages = corpus.search("What is on page 17?", budget_tokens, tokenizer)
        assert [(p.page, p.page_end, p.text.strip()) for p in passages] == [(17, 17, pages[16])]
    passages = corpus.search("Summarise pages 3-4 and 9 of manual.pdf", 500, tokenizer)
    assert [passage.page for passage in passages] == [3, 4, 9]
    assert corpus.retrieve("What is on page 99?", 500, tokenizer).status == "no_match"
    snapshot = corpus.create_snapshot()
    selection = snapshot.select_documents("How many pages does manual.pdf have?")
    assert selection.asks_page_count and [d.page_count for d in selection.documents] == [20]
    assert not snapshot.select_documents("How many pages does the appendix have?").asks_page_count


def test_hidden_file_has_no_effect_on_any_selection(tmp_path, store, tokenizer):
    write_contracts(tmp_path)
    questions = [
        "Which law governs the Umbrella agreement?",
        "What is Vandelay's role?",
        "Which law governs the Acme agreement?",
        "What does umbrella.txt say?",
        "Is globex solvent?",
    ]
    corpus = store.open(tmp_path, fast=True)
    expected = [corpus.retrieve(question, 80, tokenizer) for question in questions]
    extra = "Vandelay insures it. The law that governs Acme is secret. A globex is a tool."
    secret = write_file(tmp_path / "umbrella.txt", build_contract("Umbrella Ltd", "Iowa", extra))
    store.index(secret, labels="legal")
    assert "Iowa" in join_texts(corpus.search(questions[0], 80, tokenizer, labels="legal"))
    assert [corpus.retrieve(question, 80, tokenizer) for question in questions] == expected


def test_reader_without_files_selects_documents(tmp_path, postgres_url, tokenizer):
    Corpus.open(write_contracts(tmp_path / "contracts"), store=postgres_url).close()
    shutil.rmtree(tmp_path / "contracts")
    corpus = Corpus.open(postgres_url, fast=True)
    assert corpus.files()[0].descriptor.parties[1].name == "Acme Widgets, Inc."
    assert list_stems(corpus.search("Which law governs Globex?", 80, tokenizer)) == ["c1"]
    assert list_stems(corpus.search("What does c3.txt say?", 80, tokenizer)) == ["c3"]


def test_search_command_shows_the_selection(tmp_path, cli):
    write_contracts(tmp_path)
    result = cli("search", "Which law governs the Acme agreement?", tmp_path, "--fast")
    assert f"Selected {tmp_path / 'c0.txt'}: party Acme Widgets, Inc." in result.out
    arguments = "search", "Which law governs the Umbrella agreement?", tmp_path, "--fast"
    assert "No document names Umbrella." in cli(*arguments).out
    output = cli(*arguments, "--json").json
    assert (output["status"], output["selection"]["unknown_names"]) == ("not_found", ["Umbrella"])


def test_second_contract_of_a_party_keeps_a_share(tmp_path, tokenizer, monkeypatch):
    clauses = "\n\n".join(f"The audit of site {index} needs notice." for index in range(40))
    extra = f"\n\n4. Audit notice period\n\nThe audit notice period is 9 days.\n\n{clauses}"
    write_file(tmp_path / "a.txt", build_contract("Acme Widgets, Inc.", "Ontario", extra))
    extra = "An audit has a notice period of 30 days."
    lease = build_contract("Acme Widgets, Inc.", "Utah", extra, "LEASE AGREEMENT", "May 1, 2019")
    write_file(tmp_path / "b.txt", lease)
    corpus = Corpus.open(tmp_path, fast=True)

    def get_best_scores():
        question = "What is the audit notice period in the Acme agreement?"
        passages = corpus.search(question, 600, tokenizer)
        return {list_stems([passage])[0]: passage.score for passage in reversed(passages)}

    balanced = get_best_scores()
    monkeypatch.setattr(balancing, "_MAX_BALANCED_DOCUMENTS", 0)
    original = get_best_scores()
    assert balanced["a"] == original["a"] == 1
    assert original["b"] < balanced["b"] == pytest.approx(original["b"] ** 0.5, abs=1e-3)
