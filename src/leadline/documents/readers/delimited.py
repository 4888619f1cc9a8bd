"""Read CSV and other delimited text. No value is parsed as a number or a date."""

import csv
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from leadline.documents import limits
from leadline.documents.readers.base import ContentWriter, InputFile, ParsedContent, normalize_line
from leadline.documents.readers.table_grid import GridMarkup
from leadline.documents.readers.table_writer import TableWriter

# A tie selects the earlier delimiter: commas also occur in text and in decimals.
_DELIMITERS = "\t;,|"
_EXCEL_HINT = re.compile(r'"?sep=([^" \n])"?[,;]*\n')
_LINE = re.compile(r".*\n|.+")
_SAMPLE_CHARACTERS = 100_000
_SAMPLE_ROWS = 100
# Each unclosed quote may scan the rest of the file. After this many, every line is one record.
_MAX_UNCLOSED_QUOTES = 20
_MAX_LISTED_LINES = 5
_FIELD_LIMIT_LOCK = threading.Lock()


def read_csv(file: InputFile) -> ParsedContent:
    text = file.decode_text()
    hint = _EXCEL_HINT.match(text)
    text = text[hint.end() :] if hint else text
    writer = ContentWriter()
    unclosed_lines: list[int] = []
    with _override_field_size_limit():
        delimiter = hint[1] if hint else max(_DELIMITERS, key=lambda d: _score_delimiter(text, d))
        rows = (
            {column: value for column, cell in enumerate(cells) if (value := normalize_line(cell))}
            for cells in _iter_records(text, delimiter, unclosed_lines)
        )
        indexed_rows = (item for item in enumerate(rows) if item[1])
        TableWriter(writer, GridMarkup(), is_sheet=True).write_rows(indexed_rows)
    if unclosed_lines:
        lines = [line + bool(hint) for line in unclosed_lines]
        writer.skipped_parts.append((None, _describe_unclosed_quotes(lines)))
    return writer.build_content(is_prose=False)


def _describe_unclosed_quotes(lines: list[int]) -> str:
    listed = ", ".join(map(str, lines[:_MAX_LISTED_LINES]))
    rest = f" and {len(lines) - _MAX_LISTED_LINES:,} more" * (len(lines) > _MAX_LISTED_LINES)
    return (
        f"has an unclosed quote on line{'s' * (len(lines) > 1)} {listed}{rest}, "
        "where cells may be in the wrong columns. Close the quote."
    )


@contextmanager
def _override_field_size_limit() -> Iterator[None]:
    """Raise the csv module's field limit of 131,072 characters, which all threads share."""
    with _FIELD_LIMIT_LOCK:
        previous_limit = csv.field_size_limit(limits.MAX_FILE_BYTES)
        try:
            yield
        finally:
            csv.field_size_limit(previous_limit)


def _iter_records(text: str, delimiter: str, unclosed_lines: list[int]) -> Iterator[list[str]]:
    """Yield the records. A quote that never closes ends at its line, added to `unclosed_lines`."""
    position = line_count = 0
    while position < len(text):
        parsed_count = 0
        if len(unclosed_lines) < _MAX_UNCLOSED_QUOTES:
            lines = (line[0] for line in _LINE.finditer(text, position))
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    parsed_count = reader.line_num
                    yield cells
            except csv.Error:
                pass
            else:
                return
        line = next(islice(_LINE.finditer(text, position), parsed_count, None))
        position, line_count = line.end(), line_count + parsed_count + 1
        cells = _parse_line(line[0].removesuffix("\n") + "\n", delimiter)
        if cells and cells[-1].endswith("\n"):
            unclosed_lines.append(line_count)
            cells[-1:] = f'"{cells[-1]}'.split(delimiter)
        yield cells


def _parse_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _score_delimiter(text: str, delimiter: str) -> int:
    """Count the leading rows with the most common cell count. csv.Sniffer fails on title rows."""
    lines = _LINE.findall(text[:_SAMPLE_CHARACTERS])
    rows = islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), _SAMPLE_ROWS)
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
