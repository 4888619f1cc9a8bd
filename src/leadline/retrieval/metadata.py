"""The `where` filter on the metadata of documents."""

from collections.abc import Collection, Mapping
from typing import Any

from leadline.core.errors import InputError

type Metadata = Mapping[str, Any]
type MetadataFilter = Mapping[str, Any]
"""For each key a value, a list of accepted values, or a predicate. Every key must match."""

_COLLECTION_TYPES = (list, tuple, set, frozenset)


def parse_filter(where: MetadataFilter | None) -> MetadataFilter | None:
    """Validate and copy `where`, so that a later change to it does not widen a snapshot."""
    if where is None:
        return None
    if not isinstance(where, Mapping) or not where:
        raise InputError(
            '`where` must be a mapping with at least one key, such as {"team": "legal"}. '
            "Pass None for no filter."
        )
    for key, condition in where.items():
        if isinstance(condition, Mapping):
            raise InputError(
                f"`where` has a mapping for {key!r}, but has no operators. "
                "Pass a value, a list of values or a predicate."
            )
    return {key: c if callable(c) else tuple(_list_values(c)) for key, c in where.items()}


def require_known_keys(where: MetadataFilter, known_keys: Collection[str]) -> None:
    """Raise InputError for a key that no document has, which is usually a misspelling."""
    for key in where:
        if key not in known_keys:
            raise InputError(
                f"`where` has the key {key!r}, which no document has. Check its spelling. "
                "Only documents from Corpus.from_documents() have metadata."
            )


def matches_filter(metadata: Metadata, where: MetadataFilter) -> bool:
    """Return whether `metadata` has every key of the parsed `where`, with a matching value."""
    return all(key in metadata and _matches_value(metadata[key], c) for key, c in where.items())


def _matches_value(value: Any, condition: Any) -> bool:
    if callable(condition):
        return bool(condition(value))
    return any(item in condition for item in _list_values(value))


def _list_values(value: Any) -> Collection[Any]:
    return value if isinstance(value, _COLLECTION_TYPES) else (value,)
