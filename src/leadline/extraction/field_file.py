"""Read fields from a CSV, XLSX, JSON or text file."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from leadline.answering.question_file import DELIMITERS, read_rows, require_closed_quotes
from leadline.core.document import Document
from leadline.core.errors import InputError, UnreadableError
from leadline.documents import read_bytes, read_document
from leadline.documents.readers.base import DocumentParseError, InputFile
from leadline.extraction.fields import find_columns, is_type_name, parse_field, parse_fields
from leadline.extraction.table import Field

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MAX_HEADER_ROWS = 30
_HEADER_REMEDY = 'Add a first row with the headings "name", "question" and "type".'

type _Rows = list[list[str]]


def read_fields(path: str | os.PathLike[str], encoding: str | None = None) -> list[Field]:
    """Read the fields of a review table from a file.

    Args:
        path: A table (CSV, XLSX, ODS) with the columns name, question, type and choices, of which
            only question is required; JSON records with those keys; or a text file with one
            `NAME[:TYPE]=QUESTION` a line.
        encoding: The encoding of a text file; None detects it.

    Returns:
        The fields, in order.

    Raises:
        InputError: The file cannot be read, or a field is invalid.
    """
    source = os.fspath(path)
    data, suffix = read_bytes(source, source), Path(source).suffix.lower()
    try:
        if data.startswith(_WORKBOOK_SIGNATURES):
            return parse_fields(_parse_workbook(source, data))
        return _parse_text(InputFile(data, suffix, encoding=encoding).decode_text(), suffix)
    except DocumentParseError as error:
        raise UnreadableError(source, str(error)) from error
    except UnreadableError:
        raise
    except InputError as error:
        raise InputError(f"{source}: {error}") from error


def _parse_text(text: str, suffix: str) -> list[Field]:
    text = re.sub(r"\A\"?sep=.\"?\n", "\n", text).replace("\ufeff", "").rstrip("\x1a")
    if suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(?:\{\s*"|\[\s*[{"])', text):
        return _parse_json(text)
    tables = {mark: [row for _, row in read_rows(text, mark)] for mark in DELIMITERS}
    delimiter = max(tables, key=lambda mark: _score_table(tables[mark]))
    if _find_header(tables[delimiter]) is None:
        lines = [x for line in text.splitlines() if (x := line.strip()) and not x.startswith("#")]
        if all("=" in line for line in lines):
            return parse_fields(lines)
        if all(line.endswith("?") for line in lines) and not all(x[1:] for x in tables[delimiter]):
            return parse_fields({"question": line} for line in lines)
    require_closed_quotes(text, delimiter)
    return parse_fields(_parse_table(tables[delimiter]))


def _parse_json(text: str) -> list[Field]:
    decoder, values, position = json.JSONDecoder(strict=False), [], 0
    while start := re.compile(r"\S").search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", 1)
            raise DocumentParseError(f"line {line} is not JSON. Check its syntax.") from error
        values.append(value)
    if len(values) != 1:
        return parse_fields(values)
    [value] = values
    if isinstance(value, dict):
        wrapped = (x for key, x in value.items() if key.lower() in ("fields", "properties"))
        value = next((x for x in wrapped if isinstance(x, list | dict)), value)
    is_record = isinstance(value, dict) and {"name", "question"} <= find_columns([*value]).keys()
    return parse_fields(value if isinstance(value, list | dict) and not is_record else [value])


def _parse_workbook(source: str, data: bytes) -> Iterator[Field]:
    """Parse the first sheet that has a header, or else the first sheet."""
    document = read_document(source, data)
    spans = [(x.start, x.end) for x in document.layout.sections if x.parent is None]
    sheets = [_list_sheet_rows(document, start, end)[1:] for start, end in spans]
    if not (sheets := [rows for rows in sheets if rows]):
        raise DocumentParseError(f"has no sheet with a table. {_HEADER_REMEDY}")
    return _parse_table(next((x for x in sheets if _find_header(x) is not None), sheets[0]))


def _list_sheet_rows(document: Document, start: int, end: int) -> _Rows:
    """Return the sheet's name and then its rows, which empty rows divide into several tables."""
    text, rows = document.text, list[list[str]]()
    for table in (x for x in document.tables if start <= x.start < end):
        rows += [[line] for line in text[start : table.start].splitlines() if line]
        rows += [[x.text for x in table.get_row(text, i)] for i in range(table.row_count)]
        start = table.end
    return rows + [[line] for line in text[start:end].splitlines() if line]


def _score_table(rows: _Rows) -> tuple[int, int]:
    """Return the number of known headings, then that of the rows with several cells."""
    index = _find_header(rows)
    return 0 if index is None else len(find_columns(rows[index])), sum(len(x) > 1 for x in rows)


def _find_header(rows: _Rows) -> int | None:
    """Return the index of the row with most known headings, since a title may have one too."""
    columns = [find_columns(row) for row in rows[:_MAX_HEADER_ROWS]]
    indexes = [index for index, found in enumerate(columns) if "question" in found]
    return max(indexes, key=lambda index: len(columns[index]), default=None)


def _parse_table(rows: _Rows) -> Iterator[Field]:
    if (header_index := _find_header(rows)) is None:
        header, columns = rows[0], _infer_columns(rows)
    else:
        header, rows = rows[header_index], rows[header_index + 1 :]
        rows, columns = [row for row in rows if row != header], find_columns(header)
    for row in rows:
        row = _join_choices(row) if len(row) > len(header) else row
        if any(cell.strip() for cell in row[len(header) :]):
            raise DocumentParseError(
                f"has more cells than headings in the row “{row[0]}”. "
                "Put double quotes around a cell that contains the separator."
            )
        record = {key: row[index] for key, index in columns.items() if index < len(row)}
        if any(cell.strip() for cell in record.values()) and not row[0].startswith("# "):
            yield parse_field(record)


def _join_choices(row: Sequence[str]) -> list[str]:
    """Join the cells into which an unquoted `choice(a,b,c)` was split."""
    cells: list[str] = []
    for cell in row:
        if cells and re.fullmatch(r"(?i)\s*choices?\s*\([^)]*", cells[-1]):
            cells[-1] += f",{cell}"
        else:
            cells.append(cell)
    return cells


def _infer_columns(rows: _Rows) -> dict[str, int]:
    """Take a table without a header as names and questions, with types in any later column."""
    rows = list(map(_join_choices, rows))
    indexes = list(range(max(map(len, rows))))
    cells = [[row[index].strip() for row in rows if index < len(row)] for index in indexes]
    typed = [i for i in indexes[1:] if any(cells[i]) and all(map(is_type_name, cells[i]))]
    columns = {"type": typed[0]} if typed else {}
    others = [index for index in indexes if index not in columns.values() and any(cells[index])]
    if len(others) > 2 or not all(" " in x or x.endswith("?") for x in cells[others[-1]]):
        raise DocumentParseError(f'has no column headed "question". {_HEADER_REMEDY}')
    if (len(others) == 2 and not all(cells[others[1]])) or len(cells[others[-1]]) < len(rows):
        raise DocumentParseError(f"has rows of different lengths. {_HEADER_REMEDY}")
    return columns | dict(zip(("question", "name"), reversed(others), strict=False))
