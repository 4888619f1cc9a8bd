"""Read JSON and JSON Lines: each record becomes one line with its path and field names."""

import json
import re
from collections.abc import Iterator

from leadline.documents import limits
from leadline.documents.readers.base import (
    CELL_SEPARATOR,
    ContentWriter,
    InputFile,
    ParsedContent,
    build_nesting_error,
    check_markup_size,
    normalize_lines,
)

# Numbers stay strings, and an object is a tuple of pairs, so that duplicate keys are preserved.
type JsonValue = "str | bool | list[JsonValue] | tuple[tuple[str, JsonValue], ...] | None"
_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=str, parse_int=str, parse_constant=str, strict=False
)
_OPENS_ONE_VALUE = re.compile(r"\s*+[\[{] *+\n")
_OPENS_TWO_RECORDS = re.compile(r"\s*+\{.*+(?<=\})\n\s*+\{")
_SURROGATE = re.compile("[\ud800-\udfff]")
_JSON_LITERALS = {True: "true", False: "false", None: "null"}
_NAME_KEYS = ("name", "title", "id")
_MAX_NAME_CHARACTERS = 60
# A nested object with more fields is written on separate lines.
_MAX_INLINE_FIELDS = 12


def read_json(file: InputFile) -> ParsedContent:
    text = file.decode_text()
    writer = ContentWriter()
    if _is_json_lines(text, file.suffix):
        for line in re.finditer(r"\S.*", text):
            try:
                writer.write_lines(_iter_lines(_DECODER.decode(line[0])))
            except json.JSONDecodeError:
                writer.write(line[0], separator="\n")
        return writer.build_content(is_prose=False)
    check_markup_size(len(file.data))
    try:
        for line_text in _iter_lines(_DECODER.decode(text)):
            writer.write(line_text)
    except json.JSONDecodeError as error:
        # Comments and trailing commas are common, and the raw text is still searchable.
        is_truncated = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        skipped = [(None, "is truncated: its JSON is not closed. Download or save it again.")]
        return ParsedContent(text, is_prose=False, skipped_parts=skipped if is_truncated else ())
    return writer.build_content(is_prose=False)


def _is_json_lines(text: str, suffix: str) -> bool:
    """Detect JSON Lines by content too, since each format often has the other's suffix."""
    if suffix in (".jsonl", ".ndjson"):
        return not _OPENS_ONE_VALUE.match(text)
    return _OPENS_TWO_RECORDS.match(text) is not None


def _iter_lines(value: JsonValue, json_path: str = "", depth: int = 0) -> Iterator[str]:
    if depth > limits.MAX_NESTING:
        raise build_nesting_error(limits.MAX_NESTING)
    if (formatted := _format_inline(value)) is not None:
        yield f"{json_path}: {formatted}" if json_path else formatted
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _iter_lines(item, f"{json_path}[{index}]" if json_path else "", depth + 1)
    elif isinstance(value, tuple):
        fields, nested = _split_fields(value)
        if fields:
            yield CELL_SEPARATOR.join([json_path, *fields] if json_path else fields)
        name = nested and _get_record_name(value)
        parent_path = f"{json_path} ({name})".lstrip() if name else json_path
        for key, item in nested:
            yield from _iter_lines(item, f"{parent_path}.{key}" if parent_path else key, depth + 1)


def _split_fields(
    record: tuple[tuple[str, JsonValue], ...],
) -> tuple[list[str], list[tuple[str, JsonValue]]]:
    """Split `record` into formatted inline fields and nested values that need separate lines."""
    fields, nested = [], []
    for raw_key, item in record:
        key = raw_key if raw_key.isascii() else _normalize_text(raw_key)
        if (formatted := _format_inline(item)) is not None:
            fields.append(f"{key}: {formatted}")
        elif len(record) <= _MAX_INLINE_FIELDS and (inner := _flatten_small_object(key, item)):
            fields += inner
        else:
            nested.append((key, item))
    return fields, nested


def _flatten_small_object(key: str, item: JsonValue) -> list[str] | None:
    if not isinstance(item, tuple) or len(item) > _MAX_INLINE_FIELDS:
        return None
    formatted = [(_normalize_text(name), _format_inline(value)) for name, value in item]
    if any(text is None for _, text in formatted):
        return None
    return [f"{key}.{name}: {text}" for name, text in formatted]


def _format_inline(value: JsonValue) -> str | None:
    """Format a scalar or a list of short strings. Return None for any other value."""
    if isinstance(value, str):
        return _normalize_text(value)
    if value is None or isinstance(value, bool):
        return _JSON_LITERALS[value]
    words = [item for item in value if isinstance(item, str) and len(item) <= _MAX_NAME_CHARACTERS]
    return ", ".join(map(_normalize_text, words)) if len(words) == len(value) else None


def _normalize_text(text: str) -> str:
    return normalize_lines(text if text.isascii() else _SURROGATE.sub("\ufffd", text))


def _get_record_name(record: tuple[tuple[str, JsonValue], ...]) -> str:
    """Return the name that identifies `record` in the paths of its nested values."""
    scalars = {key.lower(): item for key, item in record if isinstance(item, str)}
    name = next((scalars[key] for key in _NAME_KEYS if key in scalars), None)
    name = name or next(iter(scalars.values()), "")
    return _normalize_text(name) if len(name) <= _MAX_NAME_CHARACTERS else ""
