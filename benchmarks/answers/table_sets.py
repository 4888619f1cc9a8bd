"""The questions of TAT-QA over its tables, which are written as files and read back."""

import gzip
import json
import re
from dataclasses import dataclass

from benchmarks.documents.table_files import WRITERS, load_samples, write_sample
from benchmarks.retrieval.sets import DATA
from leadline.core.source_table import SourceTable, read_source_tables
from leadline.documents import read_document

FORMATS = tuple(WRITERS)


@dataclass(frozen=True)
class TableCase:
    """A TAT-QA question. `kind` is "lookup", "arithmetic", "other" or "text" (not in the table)."""

    record: dict
    kind: str
    tables: list[SourceTable]
    paragraphs: list[str]
    rows: list[list[str]]


def parse_number(text):
    """Parse a figure without the code under test. Parentheses or a minus make it negative."""
    match = re.fullmatch(
        r"[^\d]{0,6}?(\d[\d,]*\.?\d*)[\s)%]*(?:[mb]illion|thousand|[a-z]{1,5})?", str(text).strip()
    )
    return match and float(match[1].replace(",", "")) * (
        -1 if re.match(r"\D*[-−(]", match[0]) else 1
    )


def load_cases(split):
    with gzip.open(DATA / "tatqa" / "questions.jsonl.gz", "rt") as file:
        records = [json.loads(line) for line in file]
    cases = []
    for index, sample in enumerate(load_samples(DATA / "tatqa", split)):
        form = FORMATS[index % len(FORMATS)]
        document = read_document(f"report.{form}", write_sample(sample, form))
        tables = read_source_tables(document.source, document.tables, document.text)
        figures = {parse_number(cell) for row in sample.rows for cell in row[1:]} - {None}
        for record in records:
            if record["doc"] == sample.name:
                cases.append(
                    TableCase(
                        record, _classify(record, figures), tables, sample.paragraphs, sample.rows
                    )
                )
    return cases


def _classify(record, figures):
    if record["answer_from"] == "text":
        return "text"
    if record["answer_type"] == "arithmetic":
        return "arithmetic"
    is_figure = record["answer_type"] == "span" and not record["derivation"]
    return "lookup" if is_figure and parse_number(record["answer"][0]) in figures else "other"


def is_answer_correct(case, value):
    """Compare `value` with the label: figures as the label rounds them, and lists in any order."""
    expected = case.record["answer"]
    expected = expected if isinstance(expected, list) else [expected]
    parts = value.split("; ")
    if len(parts) != len(expected):
        return False
    numbers = [parse_number(part) for part in (*parts, *expected)]
    if None in numbers:
        return {re.sub(r"\W", "", p).lower() for p in parts} == {
            re.sub(r"\W", "", str(e)).lower() for e in expected
        }
    actual, labelled = sorted(numbers[: len(parts)]), sorted(numbers[len(parts) :])
    return all(
        abs(first - second) < 0.0101
        or (second and round(first, len(f"{second:g}".partition(".")[2])) == second)
        for first, second in zip(actual, labelled, strict=True)
    )
