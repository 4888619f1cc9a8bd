import pytest

from leadline import Corpus, InputDocument, InputError, ask, ask_many
from leadline.answering import reader_requests
from leadline.answering.reader_requests import select_reader
from leadline.answering.settings import AskSettings
from tests.answering.corpora import FACT, QUESTION, open_contract
from tests.fakes import FakeModel

AGREEMENT = """SUPPLY AGREEMENT

This Agreement is made between {party} and Brightwater Foods Ltd.

1. Governing Law

This Agreement is governed by the laws of {state}.
"""


@pytest.fixture
def agreements(tmp_path):
    for name, party, state in (("a", "Acme Tools Inc.", "Ohio"), ("b", "Birch Paper LLC", "Utah")):
        (tmp_path / f"{name}.txt").write_text(AGREEMENT.format(party=party, state=state))
    return tmp_path


def test_reader_answers_from_path_without_named_model(agreements):
    chunks = []
    answer = ask("Which law governs the Birch agreement?", agreements, on_text=chunks.append)
    assert answer.model.startswith("extractive:")
    assert "Utah" in answer.value
    assert answer.selection.sources == [str(agreements / "b.txt")]
    assert chunks == [answer.answer]


def test_only_summary_is_deferred_to_local_model(tmp_path, monkeypatch):
    model = FakeModel(FACT)
    monkeypatch.setattr("leadline.models.load_model", lambda *_: model)
    questions = [QUESTION, "Summarise the contract.", QUESTION]
    answers = ask_many(questions, open_contract(tmp_path, 5))
    assert [answer.question for answer in answers] == questions
    assert [answer.model == "fake:model" for answer in answers] == [False, True, False]


def test_summary_without_language_model_gives_key_passages(agreements, monkeypatch):
    monkeypatch.setattr(reader_requests, "has_local_engine", lambda: False)
    answer = ask("Summarise these contracts.", agreements)
    assert (answer.status, answer.supported) == ("answered", False)
    assert "Acme Tools" in answer.answer
    assert "Birch Paper" in answer.answer
    assert "`model=" in answer.notes[0]


def test_reader_counts_literal_in_code(agreements):
    answer = ask('How many times does the word "laws" appear?', agreements, "extractive")
    assert (answer.sweep.total, answer.supported) == (2, True)


def test_named_reader_rejects_dry_run(agreements):
    with pytest.raises(InputError, match="sends no prompt"):
        ask(QUESTION, agreements, "extractive", dry_run=True)


@pytest.mark.parametrize("question", ["Which law governs the Acme agreement?", "Summarise a.txt"])
def test_prompt_has_only_named_document(agreements, question):
    ask(question, agreements, model := FakeModel())
    assert ("Ohio" in str(model.prompts), "Utah" in str(model.prompts)) == (True, False)


def test_unknown_party_is_not_found_without_request(agreements):
    answer = ask("Which law governs the Zenith Mining agreement?", agreements, model := FakeModel())
    assert (answer.status, model.prompts) == ("not_found", [])


@pytest.mark.parametrize(("profile", "uses_reader"), [("profile.json", False), (False, True)])
def test_explicit_profile_selects_default_language_model(profile, uses_reader):
    snapshot = Corpus.from_documents([InputDocument("a", "Text.")], fast=True).create_snapshot()
    reader = select_reader(None, snapshot, AskSettings(profile=profile))
    assert (reader is not None) is uses_reader
