"""Convert dataclasses to and from JSON values, and store them as versioned JSON files.

msgspec converts and validates. The standard library reads and writes the text, because msgspec's
JSON codec rejects lone surrogates and writes NaN and infinity as null. msgspec is imported on first
use, since most commands read no record.
"""

import json
import os
from pathlib import Path
from typing import Any

from leadline.core.errors import DamagedFileError, InputError, LeadlineError
from leadline.core.paths import write_text_atomically

DECODE_ERRORS = (ValueError, TypeError, KeyError, RecursionError)
"""The exceptions that `json.loads` and `from_builtins` raise for a damaged record."""


def to_builtins(value: object) -> Any:
    """Convert `value` recursively to types that `json.dumps` accepts.

    A dataclass becomes a dict in field order, an enum its value, a path a string, and a
    `LeadlineError` a dict of `kind` and `message`. Tuples remain tuples.
    """
    import msgspec

    return msgspec.to_builtins(value, enc_hook=_encode_custom_type)


def _encode_custom_type(value: object) -> object:
    if isinstance(value, LeadlineError):
        return {"kind": value.kind, "message": str(value)}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    for builtin_type in (float, int, str):  # Subclasses, such as numpy.float64.
        if isinstance(value, builtin_type):
            return builtin_type(value)
    raise TypeError(f"Cannot convert {type(value).__name__} to a JSON value.")


def from_builtins[T](record_type: type[T], value: object) -> T:
    """Validate the JSON `value` and convert it to `record_type`, ignoring unknown keys."""
    import msgspec

    return msgspec.convert(value, record_type)


def write_record(path: Path, record: object, version: int) -> None:
    """Write the dataclass `record` to `path` atomically, tagged with its format `version`."""
    text = json.dumps({"version": version, **to_builtins(record)}, indent=1)
    write_text_atomically(path, f"{text}\n")


def read_record[T](path: Path, record_type: type[T], version: int, *, hint: str) -> T:
    """Read a record of format `version` from `path`. `hint` ends each error message."""
    try:
        stored = json.loads(path.read_bytes())
        if (stored_version := stored["version"]) == version:
            return from_builtins(record_type, stored)
    except DECODE_ERRORS as error:
        raise DamagedFileError(f"{path} is damaged. {hint}") from error
    raise build_version_error(path, stored_version, version, hint=hint)


def build_version_error(
    path: Path, stored_version: object, version: int, *, hint: str
) -> InputError:
    return InputError(
        f"{path} has format {stored_version!r}, and this Leadline reads format {version}. {hint}",
        kind="other_version",
    )
