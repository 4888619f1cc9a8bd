"""Score the cells of `extract_fields` against CUAD's labels, with no model named.

python -m benchmarks.extraction.accuracy [--part held-out] [--contracts N]

A cell is right if it cites a labeled clause, or is `not_found` where the contract has none.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import leadline
from benchmarks.extraction.cuad import (
    FIELDS,
    cites_label,
    format_rate,
    load_contracts,
    write_contracts,
)
from leadline import CellStatus


def is_right(cell, spans):
    return cites_label(cell.citations, spans) if spans else cell.status is CellStatus.NOT_FOUND


def print_scores(table, labels):
    rows = [
        [
            (category, cell, spans)
            for category, cell in zip(FIELDS, row.cells.values(), strict=True)
            if (spans := labels[Path(row.source).name].get(category)) is not None
        ]
        for row in table.rows
    ]

    def print_rate(title, is_selected):
        clusters = [[is_right(*x[1:]) for x in row if is_selected(*x)] for row in rows]
        print(f"{title:38} {format_rate(clusters)}")

    for name in FIELDS:
        print_rate(name, lambda category, *_, name=name: category == name)
    print_rate("All cells", lambda *_: True)
    first = [
        [is_right(replace(x, citations=x.citations[:1]), y) for _, x, y in row] for row in rows
    ]
    print(f"{'All cells, by the first citation':38} {format_rate(first)}")
    print_rate("With a labeled clause", lambda *x: x[2])
    print_rate("Without one", lambda *x: not x[2])
    for status in (CellStatus.SUPPORTED, CellStatus.UNVERIFIED, CellStatus.NOT_FOUND):
        print_rate(f"Status {status}", lambda *x, status=status: x[1].status is status)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", default="held-out")
    parser.add_argument("--contracts", type=int)
    parser.add_argument("--out", help="Save the table as a spreadsheet.")
    arguments = parser.parse_args()
    texts, labels = load_contracts(arguments.part, arguments.contracts)
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["LEADLINE_HOME"] = temporary
        directory = write_contracts(texts, Path(temporary, "contracts"))
        start_s = time.process_time()
        table = leadline.extract_fields(FIELDS.values(), directory, "extractive")
        print(f"{table.estimate.cell_count} cells in {time.process_time() - start_s:.0f} s of CPU")
    print_scores(table, labels)
    if arguments.out:
        leadline.write_table(table, arguments.out)


if __name__ == "__main__":
    main()
