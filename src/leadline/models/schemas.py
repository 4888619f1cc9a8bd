"""Convert a JSON Schema to the subsets that providers' strict structured output accepts."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from leadline.core.model import JSONSchema

_MAPPING_KEYWORDS = ("properties", "$defs", "definitions")
_LIST_KEYWORDS = ("anyOf", "oneOf", "allOf", "prefixItems")
_NON_STRICT_KEYWORDS = frozenset(
    {"allOf", "oneOf", "not", "if", "prefixItems", "contains", "uniqueItems", "propertyNames"}
    | {"dependentRequired", "dependentSchemas", "minProperties", "maxProperties"}
)
_TYPE_KEYWORDS = ("type", "anyOf", "$ref", "enum", "const")


def copy_schema(schema: JSONSchema) -> dict[str, Any]:
    return dict(json.loads(json.dumps(dict(schema))))


def has_open_object(schema: JSONSchema) -> bool:
    """Return whether `schema` has an object with arbitrary keys, which strict modes leave empty."""
    return any(
        node.get("additionalProperties")
        or node.get("patternProperties")
        or "properties" not in node
        for node in _iter_subschemas(schema)
        if _has_type(node, "object")
    )


def build_strict_schema(schema: JSONSchema) -> dict[str, Any] | None:
    """Convert `schema` for OpenAI's strict mode. Return None if that would change its meaning.

    Strict mode requires every property. An optional one that cannot be null would then force the
    model to invent a value.
    """
    strict_schema = copy_schema(schema)
    if has_open_object(strict_schema):
        return None
    for node in list(_iter_subschemas(strict_schema)):
        if _NON_STRICT_KEYWORDS & node.keys() or not any(key in node for key in _TYPE_KEYWORDS):
            return None
        node.pop("default", None)
        if "$ref" in node:  # It may have no sibling. The prompt's text keeps the descriptions.
            node.pop("description", None)
            node.pop("title", None)
        if properties := node.get("properties"):
            optional_names = properties.keys() - set(node.get("required", ()))
            if not all(_is_nullable(properties[name]) for name in optional_names):
                return None
            node |= {"required": list(properties), "additionalProperties": False}
    return strict_schema


def build_openai_format(schema: JSONSchema) -> dict[str, Any] | None:
    """Build OpenAI's `json_schema` fields. Return None unless the root is an object."""
    if schema.get("type") != "object":
        return None
    strict_schema = build_strict_schema(schema)
    return {"name": "reply", "schema": strict_schema or dict(schema), "strict": bool(strict_schema)}


def _iter_subschemas(schema: Any) -> Iterator[Any]:
    if not isinstance(schema, Mapping):
        return
    yield schema
    children = [schema.get("items"), schema.get("additionalProperties")]
    children += [child for key in _MAPPING_KEYWORDS for child in schema.get(key, {}).values()]
    children += [child for key in _LIST_KEYWORDS for child in schema.get(key, ())]
    for child in children:
        yield from _iter_subschemas(child)


def _has_type(schema: JSONSchema, name: str) -> bool:
    types = schema.get("type", ())
    return types == name if isinstance(types, str) else name in types


def _is_nullable(schema: Any) -> bool:
    return isinstance(schema, Mapping) and (
        _has_type(schema, "null") or any(map(_is_nullable, schema.get("anyOf", ())))
    )
