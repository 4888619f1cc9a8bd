import json
from dataclasses import dataclass

import jsonschema
import pydantic
import pytest

from leadline import Corpus, InputDocument, InputError, ask
from leadline.answering.field_values import iter_field_values
from leadline.answering.output_schema import OutputSchema
from leadline.context.formatting import ASK_TEMPLATE
from leadline.core.errors import ServerOverflowError
from tests.fakes import FakeModel

QUESTION = "What are the terms?"
CONTRACT = "The notice period is 30 days. The governing law is the law of Ohio."
TERMS = {"notice_period": "30 days", "governing_law": "Ohio"}
JSON_SCHEMA = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in TERMS},
    "required": list(TERMS),
}


@dataclass
class Terms:
    notice_period: str
    governing_law: str


class TermsModel(pydantic.BaseModel):
    notice_period: str
    governing_law: str


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "contract.txt").write_text(CONTRACT)
    return Corpus.open(tmp_path, fast=True)


def wrap_answer(data):
    return json.dumps({"answer": data})


@pytest.mark.parametrize(
    ("schema", "expected"),
    [(JSON_SCHEMA, TERMS), (Terms, Terms(**TERMS)), (TermsModel, TermsModel(**TERMS))],
)
def test_value_is_validated_object_with_cited_fields(corpus, schema, expected):
    model = FakeModel(f"```json\n{wrap_answer(TERMS)}\n```")
    answer = ask(QUESTION, corpus, model, schema=schema)
    assert (answer.value, answer.supported) == (expected, True)
    assert answer.to_json()["value"] == TERMS
    assert [claim.text for claim in answer.claims] == [f"{k}: {v}" for k, v in TERMS.items()]
    assert "Ohio" in answer.claims[1].citations[0].quote
    jsonschema.validate({"answer": TERMS}, model.prompts[0].schema)


def test_wrong_field_is_not_supported(corpus):
    reply = wrap_answer(TERMS | {"notice_period": "45 days"})
    answer = ask(QUESTION, corpus, FakeModel(reply), schema=Terms)
    assert (answer.value.notice_period, answer.supported) == ("45 days", False)
    assert [claim.verdict == "supported" for claim in answer.claims] == [False, True]


@pytest.mark.parametrize(("second_reply", "status"), [(TERMS, "answered"), ({}, "incomplete")])
def test_invalid_reply_is_retried_once_with_its_fault(corpus, second_reply, status):
    replies = iter([wrap_answer({"notice_period": 30}), wrap_answer(second_reply)])
    model = FakeModel(lambda _: next(replies))
    answer = ask(QUESTION, corpus, model, schema=Terms)
    assert (answer.status, answer.value is None) == (status, status == "incomplete")
    assert "Expected `str`, got `int`" in model.prompts[1].suffix
    assert answer.usage.prompt_tokens == sum(model.count(p).tokens for p in model.prompts)


def test_null_reply_is_not_found(corpus):
    answer = ask(QUESTION, corpus, FakeModel(wrap_answer(None)), schema=Terms)
    assert (answer.status, answer.value) == ("not_found", None)


def test_sweep_result_is_written_under_schema(tmp_path):
    lines = [f"The crate {number} holds rope." for number in range(200)]
    lines[150] = "The supplier is Acme."
    (tmp_path / "log.txt").write_text("\n\n".join(lines))

    def respond(prompt):
        if prompt.schema:
            return wrap_answer(["Acme"])
        return 'Acme | "The supplier is Acme."' if "Acme" in prompt.prefix else "NONE"

    schema = {"type": "array", "items": {"type": "string"}}
    corpus = Corpus.open(tmp_path, fast=True)
    answer = ask(
        "List every supplier.", corpus, FakeModel(respond), schema=schema, budget_tokens=300
    )
    assert (answer.strategy, answer.value) == ("sweep", ["Acme"])
    assert answer.citations[0].quote == lines[150]


def test_recursive_schema_keeps_its_meaning_in_response_schema():
    tree = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#"}}}}
    validator = jsonschema.Draft202012Validator(OutputSchema(tree).response_schema)
    assert validator.is_valid({"answer": {"children": [{"children": []}]}})
    assert not validator.is_valid({"answer": {"children": [3]}})


@pytest.mark.parametrize(
    ("schema", "message"),
    [({"type": "text"}, "not a valid"), ({"$ref": "other.json"}, "not in it"), ("x", "got str")],
)
def test_bad_schema_is_rejected_before_request(corpus, schema, message):
    with pytest.raises(InputError, match=message):
        ask(QUESTION, corpus, FakeModel(), schema=schema)


def test_instructions_follow_default_rules(corpus):
    ask(QUESTION, corpus, model := FakeModel(CONTRACT), instructions="Be formal.")
    assert model.prompts[0].system.startswith(ASK_TEMPLATE.instructions)
    assert model.prompts[0].system.endswith("Be formal.")


def build_object_schema(**types):
    properties = {name: {"type": [json_type, "null"]} for name, json_type in types.items()}
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("reply", "is_supported"),
    [
        ('{"answer": {"answer": "30 days"}}', True),
        ('{"answer": "30 days"}', True),
        ('From [1]: {"answer": {"answer": "30 days"}}', True),
        ('{"answer": {"answer": "Ohio"}}', False),
    ],
)
def test_generic_field_answers_question_of_request(corpus, reply, is_supported):
    schema = build_object_schema(answer="string")
    answer = ask("What is the notice period?", corpus, FakeModel(reply), schema=schema)
    assert (answer.status, answer.supported) == ("answered", is_supported)


@pytest.mark.parametrize("value", ["NaN", "1e999", '"\\ud800"'])
def test_value_outside_json_is_invalid(corpus, value):
    model = FakeModel(f'{{"answer": {{"fee": {value}}}}}')
    answer = ask(QUESTION, corpus, model, schema={"type": "object"})
    assert (answer.status, answer.value) == ("incomplete", None)


def test_empty_fields_are_reported_as_unchecked(corpus):
    reply = wrap_answer({"notice_period": None, "fees": [], "governing_law": "Ohio"})
    answer = ask(QUESTION, corpus, FakeModel(reply), schema={"type": "object"})
    assert answer.notes == ["Empty, so not checked: notice_period, fees."]


def test_values_over_limit_are_unverified(corpus, monkeypatch):
    monkeypatch.setattr("leadline.answering.structured.MAX_VERIFIED_FIELDS", 1)
    answer = ask(QUESTION, corpus, FakeModel(wrap_answer(TERMS)), schema=Terms)
    assert [claim.verdict for claim in answer.claims] == ["supported", "unverified"]
    assert not answer.supported


@pytest.mark.parametrize(("days", "is_supported"), [("30 days", True), ("90 days", False)])
@pytest.mark.parametrize(
    "build_data",
    [
        lambda days: {"acme_notice_period": days},
        lambda days: {"supplier": "Acme Inc.", "notice_period": days},
        lambda days: [{"supplier": "Acme Inc.", "notice_period": days}],
    ],
)
def test_field_of_other_party_is_not_supported(build_data, days, is_supported):
    documents = [
        InputDocument(
            f"contract{notice_days}",
            f'SERVICES AGREEMENT\n\nThis Agreement is between {party} Inc. ("Supplier") and '
            f'Buyer LLC ("Customer").\n\n1. Notice. The notice period is {notice_days} days.',
        )
        for party, notice_days in [("Globex", 90), ("Acme", 30)]
    ]
    model = FakeModel(wrap_answer(build_data(days)))
    answer = ask(QUESTION, Corpus.from_documents(documents, fast=True), model, schema={})
    assert (answer.claims[-1].verdict == "supported") is is_supported
    assert all(answer.passages[x.number - 1].source == x.source for x in answer.citations)


def test_list_item_is_subject_of_its_fields():
    data = [{"service": "training", "fee": "$900"}]
    questions = [field.question for field in iter_field_values(OutputSchema({}), data)]
    assert questions == ["What is the service?", "What is the fee for training?"]


def test_overflow_in_retry_keeps_usage_and_retry_limit(tmp_path):
    (tmp_path / "contract.txt").write_text("\n\n".join(f"{n}: {CONTRACT}" for n in range(60)))
    replies = iter(["invalid", ServerOverflowError("Too long.", limit_tokens=1000), "invalid"])
    model = FakeModel(lambda _: next(replies))
    corpus = Corpus.open(tmp_path, fast=True)
    answer = ask(QUESTION, corpus, model, schema=Terms, max_output_tokens=100)
    assert answer.status == "incomplete"
    assert answer.usage.prompt_tokens == sum(model.count(p).tokens for p in model.prompts[::2])


def test_schema_with_many_fields_gets_evidence():
    text = "\n\n".join([*(f"The crate {number} holds rope." for number in range(80)), CONTRACT])
    corpus = Corpus.from_documents([InputDocument("contract", text)], fast=True)
    schema = build_object_schema(**{f"notice_period_{n}": "string" for n in range(40)})
    ask(QUESTION, corpus, model := FakeModel(wrap_answer(None)), schema=schema, budget_tokens=120)
    assert "30 days" in model.prompts[0].prefix


def test_reader_fills_generic_field_from_question(corpus):
    @dataclass
    class Result:
        answer: str

    answer = ask("What is the notice period?", corpus, "extractive", schema=Result)
    assert answer.value == Result("30 days")
