"""Test how a prompt's JSON Schema reaches each provider."""

import json

import pytest

from leadline.core.errors import InputError
from leadline.models.schemas import build_strict_schema
from tests.models.dialects import RawResponse, StreamResponse
from tests.models.mock_server import NAMES, QUESTION, complete

SCHEMA = {
    "type": "object",
    "properties": {"color": {"type": "string"}},
    "required": ["color"],
    "additionalProperties": False,
}
PROMPT = QUESTION.attach_schema(SCHEMA)
SCHEMA_PATHS = {
    "openai": ("response_format", "json_schema", "schema"),
    "compatible": ("response_format", "json_schema", "schema"),
    "anthropic": ("output_config", "format", "schema"),
    "gemini": ("generationConfig", "responseJsonSchema"),
    "ollama": ("format",),
}


def get_sent_schema(kind, call):
    value = call.body
    for key in SCHEMA_PATHS[kind]:
        value = value and value.get(key)
    return value


def build_object(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


@pytest.mark.parametrize("kind", NAMES)
def test_schema_is_sent_natively_and_as_text(server, kind):
    model = server.load_model(kind)
    complete(model, PROMPT)
    complete(model, QUESTION)
    with_schema, without_schema = server.completions
    assert get_sent_schema(kind, with_schema) == SCHEMA
    assert json.dumps(SCHEMA) in with_schema.text
    assert get_sent_schema(kind, without_schema) is None


@pytest.mark.parametrize("kind", NAMES)
def test_rejected_schema_is_omitted_from_later_requests(server, kind):
    rejection = RawResponse(400, {"error": {"message": "Invalid schema: unsupported keyword"}})
    server.respond = lambda call: (
        rejection if get_sent_schema(kind, call) == SCHEMA else StreamResponse()
    )
    model, other = server.load_model(kind), build_object(["a"], a={"type": "integer"})
    for prompt in (PROMPT, PROMPT, QUESTION.attach_schema(other)):
        assert complete(model, prompt)[0].finish == "stop"
    was_sent = [bool(get_sent_schema(kind, call)) for call in server.completions]
    assert was_sent == [True, False, False, True]


@pytest.mark.parametrize(("kind", "copy_count"), [("openai", 2), ("anthropic", 2), ("ollama", 1)])
def test_schema_counts_against_window(server, kind, copy_count):
    model = server.load_model(kind)
    schema = build_object(**{f"field_{n}": {"type": "string"} for n in range(100)})
    [schema_tokens] = model.counter.count_texts([json.dumps(schema)])
    before, after = (
        model.count(prompt, offline=True).tokens
        for prompt in (QUESTION, QUESTION.attach_schema(schema))
    )
    assert round((after - before) / schema_tokens) == copy_count


def test_strict_schema_requires_nullable_properties_and_closes_objects():
    party = build_object(name={"anyOf": [{"type": "string"}, {"type": "null"}], "default": None})
    schema = build_object(["party"], party={"$ref": "#/$defs/P", "description": "The buyer."})
    schema["$defs"] = {"P": party}
    original = json.dumps(schema)
    strict = build_strict_schema(schema)
    assert strict["properties"]["party"] == {"$ref": "#/$defs/P"}
    assert strict["$defs"]["P"] == {
        "type": "object",
        "properties": {"name": {"anyOf": [{"type": "string"}, {"type": "null"}]}},
        "required": ["name"],
        "additionalProperties": False,
    }
    assert json.dumps(schema) == original


@pytest.mark.parametrize(
    "schema",
    [
        build_object(optional={"type": "string"}),
        build_object(["a"], a={"type": "object", "additionalProperties": {"type": "number"}}),
        build_object(["a"], a={"allOf": [{"type": "string"}]}),
        build_object(["a"], a={}),
    ],
)
def test_schema_outside_strict_subset_is_sent_unchanged(server, schema):
    complete(server.load_model("openai"), QUESTION.attach_schema(schema))
    fields = server.completions[0].body["response_format"]["json_schema"]
    assert (fields["strict"], fields["schema"]) == (False, schema)


@pytest.mark.parametrize(
    ("kind", "schema"),
    [
        ("openai", {"type": "array", "items": {"type": "string"}}),
        ("anthropic", {"type": "object", "additionalProperties": {"type": "number"}}),
        ("anthropic", build_object(["a"], a={})),
    ],
)
def test_schema_without_native_form_is_sent_as_text_only(server, kind, schema):
    assert complete(server.load_model(kind), QUESTION.attach_schema(schema))[0].finish == "stop"
    [call] = server.completions
    assert get_sent_schema(kind, call) is None
    assert json.dumps(schema) in call.text


@pytest.mark.parametrize("schema", ["object", {"const": {1}}, {"maximum": float("nan")}])
def test_attach_schema_rejects_non_json(schema):
    with pytest.raises(InputError, match="`schema`"):
        QUESTION.attach_schema(schema)
