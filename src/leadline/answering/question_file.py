"""Read a file of questions: one per line, CSV, or JSON Lines."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

from leadline.core.errors import UnreadableError
from leadline.documents import read_bytes
from leadline.documents.readers.base import DocumentParseError, InputFile, normalize_line

_TABLE_SUFFIXES = (".csv", ".tsv")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
DELIMITERS = ",;\t|"
_MAX_HEADER_ROWS = 30
# In order of preference, for a table that has several.
_QUESTION_COLUMN_NAMES = (
    *("question", "questions", "questiontext", "query", "queries", "prompt", "q"),
    *("frage", "fragen", "pregunta", "问题"),
)
_QUESTION_MARKS = ("?", "？")
_ANSI_COLOR = re.compile(r"\x1b\[[\d;]*m")
_SPACE = re.compile(r"[\s\ufeff\x1a]*")

_Rows = list[tuple[int, list[str]]]
"""The non-empty rows, each with its line number."""


def read_questions(source: str, encoding: str | None = None) -> list[str]:
    """Read the questions in `source` ("-" is standard input), skipping those without a word."""
    data = read_bytes(source, None if source == "-" else source)
    suffix = Path(source).suffix.lower()
    try:
        if data.startswith((b"PK\x03\x04", b"%PDF", b"\xd0\xcf\x11\xe0")):
            raise DocumentParseError("is not a text file. Save it as CSV or plain text.")
        text = InputFile(data, suffix, encoding=encoding).decode_text().rstrip("\x1a")
        cells = map(clean_cell, _parse_questions(text, suffix))
        questions = [cell for cell in cells if re.search(r"\w", cell)]
        if not questions:
            raise DocumentParseError("has no questions. Write one per line.")
    except DocumentParseError as parse_error:
        raise UnreadableError(source, str(parse_error)) from parse_error
    return questions


def clean_cell(cell: str) -> str:
    return normalize_line(_ANSI_COLOR.sub("", cell))


def _parse_questions(text: str, suffix: str) -> Iterator[str]:
    if suffix in _JSON_SUFFIXES or re.match(r'\s*(?:\{\s*"|\[\s*[{"])', text):
        return _parse_json(text)
    if suffix in _TABLE_SUFFIXES or _has_header_row(text):
        return _parse_table(re.sub(r"\A\"?sep=.\"?\n", "\n", text))
    return iter(text.split("\n"))


def _has_header_row(text: str) -> bool:
    cells = re.split(f"[{DELIMITERS}]", text.lstrip().partition("\n")[0])
    is_question = cells[-1].rstrip().endswith(_QUESTION_MARKS)
    return find_question_column(cells) is not None and not is_question


def find_question_column(names: list[str]) -> int | None:
    keys = [re.sub(r"[\W_]", "", name.lower()) if "#" not in name else "" for name in names]
    return next((keys.index(name) for name in _QUESTION_COLUMN_NAMES if name in keys), None)


def read_rows(text: str, delimiter: str, *, skip_initial_space: bool = True) -> _Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=skip_initial_space)
    try:
        return [(reader.line_num, row) for row in reader if any(cell.strip() for cell in row)]
    except csv.Error as error:
        raise DocumentParseError(
            f"line {reader.line_num} is not CSV ({error}). Check its quotes."
        ) from error


def _parse_table(text: str) -> Iterator[str]:
    tables = {delimiter: read_rows(text, delimiter) for delimiter in DELIMITERS}
    headers = [
        (sum(bool(cell.strip()) for cell in row), len(row), -index, delimiter, column)
        for delimiter, rows in tables.items()
        for index, (_, row) in enumerate(rows[:_MAX_HEADER_ROWS])
        if (column := find_question_column(row)) is not None
    ]
    if not headers:
        _require_single_column(tables)
        return _parse_single_column(text, after_line=0)
    # A title above the table can also be "Questions", so the row with most cells is the header.
    _, width, position, delimiter, column = max(headers, key=lambda header: header[:3])
    require_closed_quotes(text, delimiter)
    header, *body = tables[delimiter][-position:]
    if width == 1:
        return _parse_single_column(text, after_line=header[0])
    rows = [row for row in body if row[1] != header[1]]
    return iter_column_cells(rows, column, width, delimiter)


def require_closed_quotes(text: str, delimiter: str) -> None:
    """Raise if a quote is unclosed. It then absorbs a sentinel row appended to `text`."""
    *previous_rows, (_, last_row) = read_rows(f"{text}\nend", delimiter)
    if last_row != ["end"]:
        line = previous_rows[-1][0] if previous_rows else 0
        raise DocumentParseError(
            f"has a double quote after line {line} that is never closed. Close it."
        )


def iter_column_cells(rows: _Rows, column: int, width: int, delimiter: str) -> Iterator[str]:
    for line, row in rows:
        if any(cell.strip() for cell in row[width:]):
            raise DocumentParseError(
                f"line {line} has more cells than the header. "
                f"Put double quotes around a cell that contains {delimiter!r}."
            )
        yield from row[column : column + 1]


def _require_single_column(tables: dict[str, _Rows]) -> None:
    """Raise if a table without a header has several columns."""
    for delimiter, rows in tables.items():
        widths = {sum(bool(cell.strip()) for cell in row) for _, row in rows}
        if len(rows) > 1 and min(widths) > 1:
            raise DocumentParseError(
                f'has columns separated by {delimiter!r}, but none is headed "question". '
                "Add that heading, or save one question per line as .txt."
            )


def _parse_single_column(text: str, *, after_line: int) -> Iterator[str]:
    """Yield each row after `after_line`, treating an unquoted comma as part of the question."""
    require_closed_quotes(text, ",")
    rows = read_rows(text, ",", skip_initial_space=False)
    return (",".join(row).strip(",; \t") for line, row in rows if line > after_line)


def _parse_json(text: str) -> Iterator[str]:
    decoder = json.JSONDecoder(strict=False)
    position = 0
    while (position := _SPACE.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", None) or _get_line_number(text, position)
            raise DocumentParseError(f"line {line} is not JSON. Check its syntax.") from error
        field = _get_question_field(value)
        for question in map(_get_question_field, field) if isinstance(field, list) else [field]:
            if not isinstance(question, str):
                line = _get_line_number(text, position)
                raise DocumentParseError(
                    f'the entry at line {line} has no "question" text. Add that key.'
                )
            yield question
        position = end


def _get_question_field(value: object) -> object:
    if not isinstance(value, dict):
        return value
    column = find_question_column(list(value))
    return None if column is None else list(value.values())[column]


def _get_line_number(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
