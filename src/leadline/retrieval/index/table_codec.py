"""Convert a document's tables to and from the JSON that a store keeps."""

import json
import zlib
from array import array
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from leadline.core.table import CellIndex, Table, TableColumn


def encode_tables(tables: Sequence[Table]) -> str:
    """Serialize each dataclass as the list of its fields, and each array as compressed bytes."""
    return json.dumps(tables, default=_encode_value, separators=(",", ":"))


def decode_tables(encoded: str) -> tuple[Table, ...]:
    return tuple(map(_decode_table, json.loads(encoded)))


def _encode_value(value: Any) -> object:
    if isinstance(value, array):
        return value.typecode + b64encode(zlib.compress(value, level=1)).decode()
    return [getattr(value, field.name) for field in fields(value)]


def _decode_table(row: list[Any]) -> Table:
    start, end, title, unit, columns, header_rows, label_count, groups, is_continuation, index = row
    return Table(
        start=start,
        end=end,
        title=title,
        unit=unit,
        columns=tuple(TableColumn(tuple(headers), unit) for headers, unit in columns),
        header_rows=tuple(header_rows),
        label_column_count=label_count,
        row_groups=tuple(map(tuple, groups)),
        is_continuation=is_continuation,
        cell_index=CellIndex(*(array(x[0], zlib.decompress(b64decode(x[1:]))) for x in index)),
    )
