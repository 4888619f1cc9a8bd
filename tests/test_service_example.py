import json

import pytest
from fastapi.testclient import TestClient

import leadline
from examples.service import create_app
from tests.fakes import FakeModel

FACT = "The notice period is 30 days."
AGREEMENT = f"SUPPLY AGREEMENT\n\nThis Agreement is between Acme Inc. and Birch LLC.\n\n{FACT}"
TERMS = {"notice_period": "30 days", "governing_law": None}


@pytest.fixture
def request_path(tmp_path):
    (tmp_path / "acme.txt").write_text(AGREEMENT)
    leadline.index(tmp_path, labels=["legal"])
    model = FakeModel(lambda prompt: json.dumps({"answer": TERMS}) if prompt.schema else FACT)
    corpus = leadline.Corpus.open(tmp_path, fast=True)
    client = TestClient(create_app(corpus, model, {"lawyer": ["legal"], "guest": []}))
    return lambda path, key, **query: client.get(path, params=query, headers={"X-API-Key": key})


def test_answer_streams_to_permitted_caller_only(request_path):
    question = "What is the notice period?"
    *chunks, last = map(
        json.loads, request_path("/answer", "lawyer", question=question).iter_lines()
    )
    assert "".join(chunk["text"] for chunk in chunks) == FACT
    assert last["answer"]["supported"]
    assert (
        request_path("/answer", "guest", question=question).json()["answer"]["status"]
        == "not_found"
    )
    assert request_path("/answer", "other", question=question).status_code == 403


def test_terms_are_validated_and_verified(request_path):
    assert request_path("/terms", "lawyer", party="Acme").json() == {
        "terms": TERMS,
        "supported": True,
    }
