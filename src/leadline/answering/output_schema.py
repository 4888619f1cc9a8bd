"""The shape of a structured answer: a JSON Schema, a dataclass or a Pydantic model."""

import dataclasses
import json
import re
from collections.abc import Mapping
from copy import copy
from typing import Any

import msgspec

from leadline.core.errors import InputError

type SchemaSource[T] = type[T] | Mapping[str, Any]

# These names do not say what a field holds, so it answers the request's own question.
GENERIC_FIELD_NAMES = frozenset({"answer", "answers", "value", "values", "result", "results"})
_RESPONSE_KEY = "answer"
_ROOT_DEFINITION = "LeadlineAnswer"
_DEFINITION_KEYS = ("$defs", "definitions")
_ROOT_REFERENCE = re.compile(r'"\$ref": "#(?!/(?:\$defs|definitions)/)(?=["/])')
_WORD_BOUNDARY = re.compile(r"_+|(?<=[a-z])(?=[A-Z])")
_RESPONSE_START = re.compile(rf'\{{\s*"{_RESPONSE_KEY}"')
_JSON_START = re.compile(r"[{\[]")
_MAX_REFERENCE_DEPTH = 20


class OutputSchema:
    """Describes `source` to a model, and validates the model's response against it."""

    def __init__(self, source: SchemaSource[Any]) -> None:
        self._source = source
        self.json_schema = _build_json_schema(source)

    @property
    def response_schema(self) -> dict[str, Any]:
        """The schema inside an object, where null lets the model say that there is no answer."""
        moved = f'"$ref": "#/$defs/{_ROOT_DEFINITION}'
        root = json.loads(_ROOT_REFERENCE.sub(moved, json.dumps(self.json_schema)))
        root.pop("$schema", None)
        shared = {key: root.pop(key) for key in _DEFINITION_KEYS if key in root}
        shared["$defs"] = shared.get("$defs", {}) | {_ROOT_DEFINITION: root}
        value = {"anyOf": [{"$ref": f"#/$defs/{_ROOT_DEFINITION}"}, {"type": "null"}]}
        return {
            "type": "object",
            "properties": {_RESPONSE_KEY: value},
            "required": [_RESPONSE_KEY],
            "additionalProperties": False,
            **shared,
        }

    @property
    def fields(self) -> dict[str, Mapping[str, Any]]:
        """The schema of each top-level field."""
        properties = self.resolve_schema(self.json_schema).get("properties", {})
        return {name: self.resolve_schema(schema) for name, schema in properties.items()}

    @property
    def is_flat(self) -> bool:
        """Whether the schema is an object whose fields are all scalars."""
        fields = self.fields.values()
        return bool(fields) and all(get_scalar_type(schema) for schema in fields)

    def describe_generic_fields(self, question: str) -> OutputSchema:
        """Return a copy in which each generic field without a description has `question` as one."""
        default = {"description": f"{question.rstrip('?.')}?"}
        fields = {
            name: {**default, **schema} if name.lower() in GENERIC_FIELD_NAMES else schema
            for name, schema in self.fields.items()
        }
        described = copy(self)
        described.json_schema = {**self.json_schema, "properties": fields}
        return described

    def parse_response(self, text: str) -> tuple[Any, Any]:
        """Return the JSON data of `text` and its validated object, or two Nones for no answer.

        Raises ValueError with the first validation error.
        """
        # Without constrained decoding, a model may add a code fence, prose or no outer object.
        data = _decode_json(text)
        if isinstance(data, dict) and list(data) == [_RESPONSE_KEY]:
            inner = data[_RESPONSE_KEY]
            if inner is None or isinstance(inner, dict) or _RESPONSE_KEY not in self.fields:
                data = inner
        return data, None if data is None else self.convert_data(data)

    def convert_data(self, data: Any) -> Any:
        """Validate JSON `data`, and return it as the schema's type. Raises ValueError."""
        source: Any = self._source
        if not isinstance(source, Mapping):
            if hasattr(source, "model_validate_json"):
                return source.model_validate_json(json.dumps(data))
            return msgspec.convert(data, source)
        from jsonschema.exceptions import best_match
        from jsonschema.validators import validator_for
        from referencing import Registry

        # An empty registry keeps a `$ref` from being downloaded.
        validator = validator_for(source)(source, registry=Registry())
        if error := best_match(validator.iter_errors(data)):
            raise ValueError(f"{error.message} at {error.json_path}")
        return data

    def resolve_schema(self, schema: Any) -> Mapping[str, Any]:
        """Follow references, and take the first alternative that is not null."""
        resolved = dict(schema) if isinstance(schema, Mapping) else {}
        for _ in range(_MAX_REFERENCE_DEPTH):
            if reference := resolved.pop("$ref", None):
                target = _find_reference(self.json_schema, reference)
            elif options := resolved.pop("anyOf", None):
                target = next((option for option in options if option != {"type": "null"}), {})
            else:
                break
            resolved = (target if isinstance(target, dict) else {}) | resolved
        return resolved


def get_scalar_type(schema: Mapping[str, Any]) -> str | None:
    """Return the JSON type of a scalar field, which may also be null, or else None."""
    is_text = "enum" in schema and all(isinstance(x, str | None) for x in schema["enum"])
    declared = schema.get("type", "string" if is_text else None)
    types = set(declared if isinstance(declared, list) else [declared]) - {"null"}
    is_scalar = len(types) == 1 and types <= {"string", "number", "integer", "boolean"}
    return types.pop() if is_scalar else None


def split_field_name(name: str) -> str:
    """Return the words of a snake_case or camelCase `name`."""
    return _WORD_BOUNDARY.sub(" ", name).strip()


def build_field_question(name: str, schema: Mapping[str, Any]) -> str:
    """Return the field's description if it is a question, or else make one. "" for no field."""
    description = str(schema.get("description", "")).strip()
    if description.endswith("?"):
        return description
    label = description.rstrip(".") or split_field_name(name).lower()
    if schema.get("type") == "boolean":
        return label and f"{label[0].upper()}{label[1:]}?"
    return label and f"What is the {label.removeprefix('The ').removeprefix('the ')}?"


def _decode_json(text: str) -> Any:
    """Decode the JSON value in `text`, after any prose. Raises ValueError."""
    start = match.start() if (match := _JSON_START.search(text)) else 0
    data, length = json.JSONDecoder().raw_decode(text[start:].lstrip())
    # Prose before the response may have a passage number, such as "[1]".
    if isinstance(data, list) and (match := _RESPONSE_START.search(text, start + length)):
        data, _ = json.JSONDecoder().raw_decode(text, match.start())
    # Python decodes NaN, infinity and unpaired surrogates, which no JSON output can hold.
    json.dumps(data, ensure_ascii=False, allow_nan=False).encode()
    return data


def _build_json_schema(source: Any) -> dict[str, Any]:
    if isinstance(source, Mapping):
        return _check_json_schema(dict(source))
    if isinstance(source, type) and hasattr(source, "model_json_schema"):
        return dict(source.model_json_schema())
    if not (isinstance(source, type) and dataclasses.is_dataclass(source)):
        raise InputError(
            "`schema` must be a JSON Schema, a dataclass or a Pydantic model class, "
            f"got {type(source).__name__}."
        )
    try:
        return msgspec.json.schema(source)
    except (NameError, TypeError) as error:
        raise InputError(f"`schema` has a field without a JSON type ({error}).") from None


def _check_json_schema(schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema.exceptions import SchemaError
    from jsonschema.validators import validator_for

    try:
        validator_for(schema).check_schema(schema)
        references = re.findall(r'"\$ref": "([^"]*)"', json.dumps(schema, ensure_ascii=False))
    except (SchemaError, TypeError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"`schema` is not a valid JSON Schema: {cause}.") from None
    for reference in references:
        if _find_reference(schema, reference) is None:
            raise InputError(
                f"`schema` refers to {reference}, which is not in it. Add it to $defs."
            )
    return schema


def _find_reference(schema: Mapping[str, Any], reference: str) -> Any:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    try:
        return resolver.lookup(reference).contents
    except Unresolvable:
        return None
