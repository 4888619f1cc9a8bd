"""Parse and validate fields: `NAME[:TYPE]=QUESTION`, or records with those keys."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from leadline.answering.extractive.questions import ValueType
from leadline.answering.question_file import clean_cell, find_question_column
from leadline.core.errors import InputError
from leadline.extraction.table import Field
from leadline.tokens.escaping import sanitize_unicode

type FieldsSource = Iterable[Field | str | Mapping[str, Any]] | Mapping[str, Any]

MAX_FIELDS = 1000
_EXAMPLE = '"notice:duration=How much notice ends the agreement?"'
_TYPE_NAMES = "text, number, money, date, duration, boolean or choice(a,b,c)"
_TYPE_SYNONYMS = {
    ValueType.TEXT: ("", "string", "str", "freetext", "verbatim"),
    ValueType.NUMBER: ("numeric", "integer", "int", "float", "decimal", "percent", "percentage"),
    ValueType.MONEY: ("currency", "amount"),
    ValueType.DATE: (),
    ValueType.DURATION: ("period",),
    ValueType.BOOLEAN: ("bool", "yesno", "yn", "yesorno", "truefalse"),
    ValueType.CHOICE: ("choices", "enum", "select", "oneof"),
}
_TYPES = {name: kind for kind, names in _TYPE_SYNONYMS.items() for name in (kind.value, *names)}
_HEADINGS = {
    "name": ("name", "fieldname", "field", "columnname", "column", "label", "title", "key"),
    "type": ("type", "fieldtype", "datatype", "valuetype", "answertype", "format", "typ"),
    "choices": ("choices", "options", "values", "allowedvalues", "enum"),
    "question": ("description",),
}
_SPECIFICATION = re.compile(r"([^=:]*+)(?::((?:[^=(]|\([^)]*+\))*+))?=(.*)", re.DOTALL)
_TYPE = re.compile(r"([^(\[:]*+)(?:[(\[](.*)[)\]]|:(.*))?", re.DOTALL)


def parse_fields(source: FieldsSource) -> list[Field]:
    """Return the fields of `source`. Raises InputError if one is invalid or a name is repeated."""
    if isinstance(source, Mapping):
        source = [_build_record(str(key), value) for key, value in source.items()]
    items = [source] if isinstance(source, str | Field) else source
    fields = [parse_field(item) for item in items]
    if not 0 < len(fields) <= MAX_FIELDS:
        raise InputError(
            f"There are {len(fields):,} fields. Give 1 to {MAX_FIELDS:,}, such as {_EXAMPLE}."
        )
    names = set[str]()
    for field in fields:
        if field.name.casefold() in names:
            raise InputError(f"Two fields are named “{field.name}”. Rename one.")
        names.add(field.name.casefold())
    return fields


def parse_field(item: object) -> Field:
    """Convert a specification, a record or a `Field` to a valid `Field`."""
    if isinstance(item, Field):
        return _build_field(item.name, item.question, item.type, item.choices)
    if isinstance(item, Mapping):
        values = list(item.values())
        record = {key: values[index] for key, index in find_columns(list(map(str, item))).items()}
        return _build_field(*(record.get(key) for key in ("name", "question", "type", "choices")))
    if not (isinstance(item, str) and (match := _SPECIFICATION.fullmatch(item))):
        raise InputError(f"The field {item!r} is not NAME[:TYPE]=QUESTION, as in {_EXAMPLE}.")
    return _build_field(match[1], match[3], match[2], None)


def find_columns(headings: Sequence[str]) -> dict[str, int]:
    """Return the index of each of "name", "question", "type" and "choices" among `headings`."""
    keys = list(map(_normalize_key, headings))
    columns = {}
    for column, names in _HEADINGS.items():
        if (index := next((keys.index(name) for name in names if name in keys), None)) is not None:
            columns[column] = index
    if (index := find_question_column(list(headings))) is not None:
        columns["question"] = index
    return columns


def is_type_name(text: str) -> bool:
    match = _TYPE.fullmatch(text.strip())
    return match is not None and _normalize_key(match[1]) in _TYPES


def _build_record(key: str, value: object) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {"name": key, **value}
    name, _, type_name = key.partition(":")
    return {"name": name, "type": type_name, "question": value}


def _build_field(name: object, question: object, type_name: object, choices: object) -> Field:
    name, type_name = _clean_text(name), _clean_text(type_name)
    if not (isinstance(question, str) and re.search(r"\w", question)):
        raise InputError(f"The field “{name}” has no question. Add one, as in {_EXAMPLE}.")
    question = _clean_text(question)
    name = name or question
    match = _TYPE.fullmatch(type_name)
    if not (match and (value_type := _TYPES.get(_normalize_key(match[1])))):
        raise InputError(f"The field “{name}” has the type “{type_name}”. Use {_TYPE_NAMES}.")
    choices = match[2] or match[3] or choices or ()
    if not isinstance(choices, list | tuple):
        text = str(choices)
        choices = text.split(next((mark for mark in "|;\n," if mark in text), "/"))
    options = tuple(dict.fromkeys(filter(None, map(_clean_text, choices))))
    if options and value_type is ValueType.TEXT:
        value_type = ValueType.CHOICE
    if value_type is ValueType.CHOICE and len(options) < 2:
        raise InputError(f"The field “{name}” needs two or more choices, as in choice(a,b,c).")
    if options and value_type not in (ValueType.CHOICE, ValueType.BOOLEAN):
        raise InputError(f"The field “{name}” has choices and the type {value_type}. Remove one.")
    return Field(name, question, value_type, options if value_type is ValueType.CHOICE else ())


def _clean_text(value: object) -> str:
    return "" if value is None else " ".join(clean_cell(sanitize_unicode(str(value))).split())


def _normalize_key(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())
