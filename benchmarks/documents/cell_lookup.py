"""The share of TAT-QA's cells for which `Document.find_cell` names the right row and column.

    python -m benchmarks.documents.cell_lookup [--split tune|test] [--forms FORM...] [--errors]

This is stricter than `tables`, which scores positions: the inferred `row` must be the cell's label,
and `column` must contain each of its headers, merged ones too, and no text from below the headers.
Unit notes, such as "(in millions)", need not be in `column`. The expected headers come from a rule
(the rows above the first amount), so a table with text cells or a second header can fail wrongly.
"""

import argparse

from benchmarks.documents.table_files import WRITERS, Sample, load_samples, write_sample
from benchmarks.documents.tables import DATA, format_share
from benchmarks.documents.tables import normalize_cell as normalize_characters
from leadline import Document, TableCell
from leadline.documents import read_document
from leadline.documents.readers.base import normalize_line
from leadline.documents.readers.table_cells import is_unit_note


def normalize_cell(text: str) -> str:
    return normalize_characters(normalize_line(text))


def list_headers(sample: Sample, column: int) -> list[str]:
    headers = [
        row[start]
        for index, row in enumerate(sample.rows[: sample.header_count])
        for start in range(1, column + 1)
        if column < start + sample.spans.get((index, start), 1)
    ]
    return [text for text in headers if text]


def find_cells(sample: Sample, document: Document) -> dict[tuple[int, int], TableCell | None]:
    """Look up each data cell of `sample`. Rows are matched by their texts, in order."""
    rows = [
        [cell for cell in row if cell.text]
        for table in document.tables
        for row in table.iter_rows(document.text)
    ]
    texts = [[normalize_cell(cell.text) for cell in row] for row in rows]
    found, position = {}, 0
    for index, row in list(enumerate(sample.rows))[sample.header_count :]:
        columns = [column for column, text in enumerate(row) if text]
        expected = [normalize_cell(row[column]) for column in columns]
        cells: list[TableCell | None] = [None] * len(columns)
        if expected in texts[position:]:
            position = texts.index(expected, position) + 1
            cells = [document.find_cell(cell.start) for cell in rows[position - 1]]
        found |= {(index, i): cell for i, cell in zip(columns, cells, strict=True) if i}
    return found


def is_correct(sample: Sample, index: int, column: int, cell: TableCell | None) -> bool:
    if cell is None:
        return False
    headers = list_headers(sample, column)
    required = [normalize_cell(text) for text in headers if not is_unit_note(text)]
    # A page does not show whether two lines are two header rows, so a name may join them.
    header_cells = [text for row in sample.rows[: sample.header_count] for text in row]
    permitted = normalize_cell("".join(headers + header_cells))
    label, expected_label = (x.split(" / ")[0] for x in (cell.row or "", sample.rows[index][0]))
    return (
        normalize_cell(label) == normalize_cell(expected_label)
        and all(header in normalize_cell(cell.column or "") for header in required)
        and all(normalize_cell(name) in permitted for name in (cell.column or "").split(" / "))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("tune", "test"), default="tune")
    parser.add_argument("--forms", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--errors", action="store_true", help="name the tables with wrong cells")
    options = parser.parse_args()
    samples = load_samples(DATA / "tatqa", options.split)
    print("| form | cells | right (95% interval) |\n|---|---|---|")
    for form in options.forms:
        scores = []
        for sample in samples:
            cells = find_cells(sample, read_document(f"report.{form}", write_sample(sample, form)))
            scores.append([is_correct(sample, *position, x) for position, x in cells.items()])
            if options.errors and not all(scores[-1]):
                print(f"  {sample.name}: {scores[-1].count(False)} of {len(cells)} wrong")
        print(f"| {form} | {sum(map(len, scores)):,} | {format_share(scores)} |")


if __name__ == "__main__":
    main()
