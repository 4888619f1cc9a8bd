from pathlib import Path

import pytest

import leadline
from tests.fakes import FakeModel
from tests.retrieval.texts import build_contract, write_file

RULE = "The Tenant shall pay the deposit within ten days."
EXCEPTION = "Notwithstanding Section 5.1, charities have forty days."


def ask(tmp_path, exception=EXCEPTION, response=RULE, **options):
    text = build_contract({"5.1": RULE, "33.1": exception})
    corpus = leadline.Corpus.open(write_file(tmp_path / "a.txt", text), fast=True)
    answer = leadline.ask("When is the deposit paid?", corpus, FakeModel(response), **options)
    assert all(c.quote == text[c.start : c.end] for c in answer.citations)
    return answer


@pytest.mark.parametrize("options", [{"strategy": "whole"}, {"budget_tokens": 200}])
def test_overriding_clause_is_cited_after_rule(tmp_path, options):
    answer = ask(tmp_path, **options)
    rule, exception = answer.citations
    assert (rule.overrides, exception.overrides) == (None, rule.number)
    assert EXCEPTION in exception.quote and exception.why == "overrides 5.1"
    assert "may change this answer" in answer.notes[-1]


def test_unsent_overriding_clause_adds_note(tmp_path):
    answer = ask(tmp_path, EXCEPTION[:-1] + ", and more" * 20 + ".", budget_tokens=60)
    assert (
        len(answer.citations) == 1
        and f"overrides [{answer.citations[0].number}]: 33" in answer.notes[-1]
    )


def test_overriding_clause_in_response_is_cited_once(tmp_path):
    answer = ask(tmp_path, response=f"{RULE} {EXCEPTION}", budget_tokens=200)
    assert (len(answer.citations), answer.notes) == (2, [])


def test_broad_override_adds_no_note(tmp_path):
    answer = ask(tmp_path, "Notwithstanding Sections 2 to 12, a court decides.", strategy="whole")
    assert (len(answer.citations), answer.notes) == (1, [])


@pytest.mark.parametrize("change", [Path.unlink, lambda file: file.write_text("Void.")])
@pytest.mark.parametrize("is_directory", [False, True])
def test_file_changed_during_request_is_cited_as_sent(tmp_path, change, is_directory):
    (directory := tmp_path / "deal").mkdir()
    write_file(directory / "a.txt", build_contract({"5.1": RULE, "33.1": EXCEPTION}))
    corpus = leadline.Corpus.open(directory if is_directory else directory / "a.txt", fast=True)

    def get_response(prompt):
        change(directory / "a.txt")
        write_file(directory / "b.txt", "Another file.")
        leadline.Corpus.open(directory, fast=True)
        return RULE

    answer = leadline.ask(
        "When is the deposit paid?", corpus, FakeModel(get_response), budget_tokens=200
    )
    assert answer.supported and RULE in answer.citations[0].quote
    assert "could not be read again" in answer.notes[-1]
