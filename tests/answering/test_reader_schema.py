from dataclasses import dataclass

import pytest

import leadline
from tests.extraction.contracts import FLOUR, write_contracts

PROPERTIES = {
    "days": {"type": "integer", "description": "How many days does Buyer have to pay an invoice?"},
    "insurer": {"type": ["string", "null"], "description": "Who is the insurer?"},
}


@dataclass
class Terms:
    governing_law: str | None


@pytest.fixture
def directory(tmp_path):
    return write_contracts(tmp_path, flour=FLOUR)


def test_reader_fills_a_dataclass(directory):
    answer = leadline.ask("What are the terms?", directory, schema=Terms)
    assert answer.model.startswith("extractive:")
    assert "Ohio" in answer.value.governing_law
    [citation] = answer.citations
    assert citation.quote in answer.passages[citation.number - 1].text


def test_field_without_an_answer_is_null_or_makes_the_answer_incomplete(directory):
    schema = {"type": "object", "properties": PROPERTIES, "required": ["days", "insurer"]}
    assert leadline.ask("Terms?", directory, schema=schema).value == {"days": 60, "insurer": None}
    schema["properties"] = PROPERTIES | {"insurer": PROPERTIES["insurer"] | {"type": "string"}}
    answer = leadline.ask("Terms?", directory, schema=schema)
    assert (answer.status, answer.value, answer.supported) == ("incomplete", None, False)


def test_nested_schema_needs_a_language_model(directory):
    schema = {"type": "object", "properties": {"fees": {"type": "array"}}}
    with pytest.raises(leadline.InputError, match="a nested `schema`"):
        leadline.ask("Terms?", directory, "extractive", schema=schema)
