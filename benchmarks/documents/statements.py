"""The three financial statements of each annual report, against poppler's `pdftotext -layout`.

    python -m benchmarks.documents.statements [--split tune|test] [--speed] [--errors]

A figure is right if a cell has it in the same order, with its label, its year and its scale.
A dash has no scale.
`--speed` compares CPU time with pdfplumber's text and tables on the first and last report.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.documents.tables import DATA, normalize_cell
from leadline.core.table import TableCell
from leadline.documents import read_document

TUNING_REPORTS = ("APPLE_2019", "EBAY_2020", "ORACLE_2021")
_TITLE = re.compile(
    r"^ *CONSOLIDATED (BALANCE SHEETS?|STATEMENTS? OF (?:OPERATIONS|INCOME|CASH FLOWS))\b.{0,16}$",
    re.M,
)
_FIGURE = r"(?:\$ *)?(?:\(?\d[\d,]*(?:\.\d+)?(?: ?\))?|—)"
_YEARS = re.compile(r"(?: {2,}20\d\d){2,3} *$", re.M)
_SCRIPTS = {
    "Leadline": "from leadline.documents import read_document\n"
    "read_document(sys.argv[1], open(sys.argv[1], 'rb').read())",
    "pdfplumber": "import pdfplumber\nfor page in pdfplumber.open(sys.argv[1]).pages:\n"
    "    page.extract_text(), page.extract_tables(), page.close()",
}


class Figure(NamedTuple):
    """`label` is the last line of the row's label."""

    label: str
    text: str
    year: str
    scale: int


def iter_expected_figures(page_text: str) -> Iterator[Figure]:
    header = _YEARS.search(page_text)
    assert header and re.search("in millions", page_text, re.I)
    years = header[0].split()
    row_pattern = re.compile(r"(.*?)" + rf"(?: {{2,}}| (?=\$))({_FIGURE})" * len(years) + " *")
    has_shares_in_thousands = "reflected in thousands" in page_text
    scale = 10**6
    for line in page_text[header.end() :].splitlines():
        if has_shares_in_thousands and line.strip().startswith("Shares used"):
            scale = 10**3
        if row := row_pattern.fullmatch(line):
            label, *texts = map(normalize_cell, row.groups())
            is_per_share = any(re.search(r"\.\d\d\)?$", text) for text in texts)
            for text, year in zip(texts, years, strict=True):
                yield Figure(label, text, year, 1 if is_per_share else scale)


def is_match(figure: Figure, cell: TableCell) -> bool:
    return (
        normalize_cell(cell.text) == figure.text
        and figure.label in normalize_cell(cell.row or "")
        and re.findall(r"20\d\d", cell.column or "") == [figure.year]
        and (cell.scale == figure.scale or figure.text.endswith("-"))
    )


def check_report(path: Path, *, show_errors: bool) -> str:
    """Return the report's row of the result table."""
    pages = subprocess.check_output(["pdftotext", "-layout", path, "-"], text=True).split("\f")
    document = read_document(path.name, path.read_bytes())
    starts = [*document.layout.page_starts, len(document.text)]
    cells = [
        cell
        for table in document.layout.tables
        for row in table.iter_rows(document.text)
        for cell in row[1:]
        if cell.text and not cell.is_header
    ]
    titles, figure_count, correct_count, extra_count = set(), 0, 0, 0
    for index, page_text in enumerate(pages):
        if not (title := _TITLE.search(page_text)) or not _YEARS.search(page_text):
            continue
        titles.add(title[1])
        expected = list(iter_expected_figures(page_text))
        actual = [cell for cell in cells if starts[index] <= cell.start < starts[index + 1]]
        figure_count += len(expected)
        extra_count += max(len(actual) - len(expected), 0)
        for figure, cell in zip(expected, actual, strict=False):
            correct_count += is_match(figure, cell)
            if show_errors and not is_match(figure, cell):
                print(f"  page {index + 1}: {figure} != {cell}")
    return f"| {path.stem} | {len(titles)} | {figure_count} | {correct_count} | {extra_count} |"


def measure_cpu_s(script: str, path: Path) -> float:
    """Return the CPU time of `script` in a new process, with its imports and its workers."""
    command = [sys.executable, "-c", f"import sys\n{script}"]
    with tempfile.TemporaryDirectory() as directory:
        # A first run on a short file compiles the bytecode, as an installation does.
        environment = {
            **os.environ,
            "PYTHONPYCACHEPREFIX": directory,
            "PYTHONDONTWRITEBYTECODE": "",
        }
        subprocess.run(
            [*command, DATA.parent / "layouts" / "issue-90-example.pdf"],
            check=True,
            env=environment,
        )
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([*command, path], check=True, env=environment)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("tune", "test"), help="the default is both")
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--errors", action="store_true")
    options = parser.parse_args()
    paths = [
        path
        for path in sorted((DATA / "filings").glob("*.pdf"))
        if options.split in (None, "tune" if path.name.startswith(TUNING_REPORTS) else "test")
    ]
    print("| report | statements | figures | right | extra cells |\n|---|---|---|---|---|")
    for path in paths:
        print(check_report(path, show_errors=options.errors))
    for path in (paths[0], paths[-1]) if options.speed else ():
        for name, script in _SCRIPTS.items():
            print(f"{path.stem}, {name}: {measure_cpu_s(script, path):.2f} s of CPU time")


if __name__ == "__main__":
    main()
