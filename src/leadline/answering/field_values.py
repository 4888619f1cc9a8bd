"""List the scalars of a structured answer, each with the question that it answers."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from leadline.answering.output_schema import (
    GENERIC_FIELD_NAMES,
    OutputSchema,
    build_field_question,
    split_field_name,
)

_MAX_SUBJECT_CHARS = 80


class FieldValue(NamedTuple):
    """A scalar of a structured answer, at a `path` such as `fees[0].amount`.

    `question` is "" for the request's own. `value` is None for null and for an empty container.
    `contexts` may name the field's party: its keys, and then the strings of each enclosing object.
    """

    path: str
    question: str
    value: str | float | bool | None
    contexts: tuple[str, ...]


class _Position(NamedTuple):
    """`subject` identifies the enclosing list item, and is that item's first short string."""

    path: str = ""
    name: str = ""
    subject: str = ""
    contexts: tuple[str, ...] = ()


def iter_field_values(schema: OutputSchema, data: Any) -> Iterator[FieldValue]:
    """Yield each scalar of `data`, which is valid under `schema`."""
    return _iter_values(schema, schema.json_schema, data, _Position())


def _iter_values(
    root: OutputSchema, schema: Mapping[str, Any], data: Any, position: _Position
) -> Iterator[FieldValue]:
    schema = root.resolve_schema(schema)
    if isinstance(data, dict) and data:
        for key, child_position in _iter_key_positions(data, position):
            child = schema.get("properties", {}).get(key, {})
            yield from _iter_values(root, child, data[key], child_position)
    elif isinstance(data, list) and data:
        child = root.resolve_schema(schema.get("items", {}))
        child = {"description": schema.get("description", ""), **child}
        for index, value in enumerate(data):
            item_position = position._replace(path=f"{position.path}[{index}]")
            yield from _iter_values(root, child, value, item_position)
    else:
        question = build_field_question(position.name, schema)
        if position.subject:
            stem = question.removesuffix("?") or "What is the value"
            question = f"{stem} for {position.subject}?"
        contexts = split_field_name(position.name), *position.contexts
        value = None if data in ({}, []) else data
        yield FieldValue(position.path.lstrip("."), question, value, contexts)


def _iter_key_positions(
    data: Mapping[str, Any], parent: _Position
) -> Iterator[tuple[str, _Position]]:
    texts = {k: v for k, v in data.items() if isinstance(v, str) and len(v) <= _MAX_SUBJECT_CHARS}
    subject_key = next(iter(texts), None) if parent.path.endswith("]") else None
    contexts = ", ".join(texts.values()), *parent.contexts
    for key in data:
        name = parent.name if key.lower() in GENERIC_FIELD_NAMES else f"{parent.name} {key}"
        subject = (
            parent.subject if subject_key is None or subject_key == key else texts[subject_key]
        )
        yield key, _Position(f"{parent.path}.{key}", name, subject, contexts)
