"""The share of table cells under the right row and column, on TAT-QA's tables in five forms.

    python -m benchmarks.documents.tables [--split tune|test] [--forms FORM...] [--peers] [--errors]

Tune on the "tune" split and report from "test". A data cell is right if it has its text, its row
starts with its label, and its column holds its own headers and the other cells of that column.
Whitespace is ignored. A merged header is not required here, since the peers give no spans.
"""

import argparse
import io
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.documents.table_files import WRITERS, Sample, is_figure, load_samples, write_sample
from leadline.documents import read_document
from leadline.stats import compute_clustered_interval

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
Grid = list[list[str]]
_EQUIVALENT_CHARACTERS = str.maketrans("‘’“”–—−‐", "''\"\"----", "^")


def normalize_cell(text: str) -> str:
    return "".join(text.translate(_EQUIVALENT_CHARACTERS).split())


def read_with_leadline(name: str, data: bytes) -> list[Grid]:
    document = read_document(name, data)
    return [
        [[column.name for column in table.columns]]
        + [[cell.text for cell in row] for row in table.iter_rows(document.text)]
        for table in document.layout.tables
    ]


def read_with_pdfplumber(_: str, data: bytes, strategy: str) -> list[Grid]:
    import pdfplumber

    settings = {"vertical_strategy": strategy, "horizontal_strategy": strategy}
    with pdfplumber.open(io.BytesIO(data)) as pdf:
        tables = [table for page in pdf.pages for table in page.extract_tables(settings)]
    return [[[cell or "" for cell in row] for row in table] for table in tables]


def read_with_liteparse(_: str, data: bytes) -> list[Grid]:
    from liteparse import LiteParse

    parser = LiteParse(ocr_enabled=False, quiet=True, extract_blocks=True, num_workers=1)
    return [
        [[cell.text for cell in row] for row in [block.header, *block.rows] if row]
        for page in parser.parse(data).pages
        for block in page.blocks or ()
        if block.rows
    ]


PEERS: dict[str, Callable[[str, bytes], list[Grid]]] = {
    "pdfplumber, lines": partial(read_with_pdfplumber, strategy="lines"),
    "pdfplumber, text": partial(read_with_pdfplumber, strategy="text"),
    "LiteParse": read_with_liteparse,
}


def score_cells(sample: Sample, grids: list[Grid]) -> dict[tuple[int, int], bool]:
    """Map the (row, column) of each non-empty data cell to whether one of `grids` has it right."""
    rows = [list(map(normalize_cell, row)) for row in sample.rows]
    expected = [
        (index, column)
        for index in range(sample.header_count, len(rows))
        for column in range(1, len(rows[index]))
        if rows[index][column]
    ]
    correct = set()
    for grid in grids:
        correct |= _find_correct_cells(sample, rows, [list(map(normalize_cell, r)) for r in grid])
    return {position: position in correct for position in expected}


def _match_rows(rows: Grid, first_index: int, grid: Grid) -> dict[int, int]:
    """Pair the data rows with the rows of `grid` that have their label, by most cells in common."""
    candidates = sorted(
        (-len({*row[1:]} & {*other[1:]} - {""}), index, other_index)
        for index, row in enumerate(rows[first_index:], first_index)
        for other_index, other in enumerate(grid)
        if other[0] == row[0]
    )
    matched_rows: dict[int, int] = {}
    for negated_count, index, other_index in candidates:
        if negated_count and index not in matched_rows and other_index not in matched_rows.values():
            matched_rows[index] = other_index
    return matched_rows


def _find_correct_cells(sample: Sample, rows: Grid, grid: Grid) -> set[tuple[int, int]]:
    matched_rows = _match_rows(rows, sample.header_count, grid)
    # A header row that recurs among the data has no label.
    data_indexes = [i for index, i in matched_rows.items() if rows[index][0]]
    header_rows = grid[: min(data_indexes or matched_rows.values(), default=0)]
    correct = set()
    previous_column = 0
    for column in range(1, len(rows[0])):
        matches = [
            (index, other_column)
            for index, other in matched_rows.items()
            for other_column, text in enumerate(grid[other])
            if text and text == rows[index][column] and other_column > previous_column
        ]
        if not matches:
            continue
        counts = Counter(other_column for _, other_column in matches)
        previous_column = max(sorted(counts), key=counts.__getitem__)
        header = "".join(cell for row in header_rows for cell in row[previous_column:][:1])
        names = [
            rows[i][column] for i in range(sample.header_count) if (i, column) not in sample.spans
        ]
        has_names = all(name in header for name in names)
        for index, other_column in matches:
            later_name = _find_later_name(sample, index, column)
            if other_column == previous_column and (
                has_names or (later_name and later_name in header)
            ):
                correct.add((index, column))
    return correct


def _find_later_name(sample: Sample, index: int, column: int) -> str:
    """Return the name of `column` in a second header above row `index`: some tables are stacked."""
    for row in reversed(sample.rows[sample.header_count : index]):
        if row[column] and sum(map(bool, row[1:])) > 1 and not any(map(is_figure, row[1:])):
            return normalize_cell(row[column])
    return ""


def format_share(clusters: list[list[bool]]) -> str:
    estimate = compute_clustered_interval([cluster for cluster in clusters if cluster])
    return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("tune", "test"), default="tune")
    parser.add_argument("--forms", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--peers", action="store_true", help="also run the peers on the PDFs")
    parser.add_argument("--errors", action="store_true", help="name the tables with wrong cells")
    options = parser.parse_args()
    samples = load_samples(DATA / "tatqa", options.split)
    print("| form | reader | cells | right (95% interval) | ms a file |\n|---|---|---|---|---|")
    for form in options.forms:
        files = [write_sample(sample, form) for sample in samples]
        peers = PEERS if options.peers and form.endswith("pdf") else {}
        for name, read_grids in {"Leadline": read_with_leadline, **peers}.items():
            start = time.perf_counter()
            results = [read_grids(f"report.{form}", data) for data in files]
            mean_ms = 1000 * (time.perf_counter() - start) / len(files)
            scores = [list(score_cells(*x).values()) for x in zip(samples, results, strict=True)]
            cell_count = sum(map(len, scores))
            print(f"| {form} | {name} | {cell_count:,} | {format_share(scores)} | {mean_ms:.0f} |")
            for sample, cells in zip(samples, scores, strict=True):
                if options.errors and name == "Leadline" and not all(cells):
                    print(f"  {sample.name}: {cells.count(False)} of {len(cells)} wrong")


if __name__ == "__main__":
    main()
