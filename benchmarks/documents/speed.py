"""Reading time and memory for each format at a typical size and at ten times that size.

    python -m benchmarks.documents.speed [--only NAME...] [FILE...]

Each reading runs in a new process. Its CPU time and peak memory include the parser workers, and
exclude those of reading a minimal file of the same kind. Each FILE is timed with its imports.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from leadline.documents import find_files
from tests.documents import samples

SENTENCE = "The supplier shall deliver the goods within thirty days of the order."
PARAGRAPH = " ".join([SENTENCE] * 5)
# Prints the CPU seconds and the peak kilobytes of the process and its workers. VmHWM needs Linux;
# unlike ru_maxrss, it does not start at the peak of the parent.
READING_SCRIPT = """import os, re, sys, time
from pathlib import Path
from leadline.documents import isolation, read_document
read_document(sys.argv[1], Path(sys.argv[1]).read_bytes())
cpu_s, peak_kb = 0, 0
for pid in [os.getpid(), *(worker._process.pid for worker in isolation._idle_workers)]:
    cpu_s += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9
    peak_kb += int(re.search(r"VmHWM:\\s*(\\d+)", Path(f"/proc/{pid}/status").read_text())[1])
print(cpu_s, peak_kb)"""


def _build_rows(count: int) -> list[list[object]]:
    return [["id", "client", "city", "amount", "rate"]] + [
        [n, f"Client {n}", "Lyon", n * 1.5, 0.2] for n in range(count)
    ]


def _build_ods_cell(value: object) -> str:
    return f"<table:table-cell><text:p>{value}</text:p></table:table-cell>"


def _build_web_page(count: int) -> str:
    return f"<h2>Delivery</h2><p>{PARAGRAPH} <a href='#'>More</a></p>" * count


def _build_nested_tables(depth: int) -> str:
    opening = f"<table><tr><th>Item<th>Terms<tr><td>Fee<td>{SENTENCE}"
    return opening * depth + "</table>" * depth


def _build_nested_layout(depth: int) -> str:
    return f"<table><tr><td>{f'<p>{SENTENCE}' * 20}" * depth + "</table>" * depth


def _build_tall_page(row_count: int) -> bytes:
    """Build a PDF whose only page has a table of `row_count` rows, each with a rule or a shade."""

    def draw_table(canvas: Any) -> None:
        canvas.setPageSize((595, 14 * row_count + 400))
        canvas.setFont("Helvetica", 10)
        for index, row in enumerate(reversed(_build_rows(row_count))):
            y = 200 + 14 * index
            canvas.setFillGray(0.9)
            canvas.rect(50, y - 4, 500, 14 if index % 2 else 0.5, stroke=0, fill=1)
            canvas.setFillGray(0)
            for column, value in enumerate(row):
                canvas.drawString(60 + 100 * column, y, str(value))

    return samples.build_pdf([draw_table])


# name: (typical count, its unit, a file with that many)
CASES: dict[str, tuple[int, str, Callable[[int], str | bytes]]] = {
    "a.txt": (2000, "paragraphs", lambda n: f"{PARAGRAPH}\n\n" * n),
    "a.md": (2000, "sections", lambda n: f"## Delivery\n\n{PARAGRAPH}\n\n" * n),
    "a.pdf": (
        100,
        "pages",
        lambda n: samples.build_pdf(*[samples.build_lines(730, *[SENTENCE] * 40)] * n),
    ),
    "tall.pdf": (500, "rows on one page", _build_tall_page),
    "nested.html": (250, "nested tables", _build_nested_tables),
    "layout.html": (250, "nested layout tables", _build_nested_layout),
    "a.docx": (
        2000,
        "paragraphs",
        lambda n: samples.build_docx(samples.build_paragraph(PARAGRAPH) * n),
    ),
    "a.html": (2000, "sections", _build_web_page),
    "a.epub": (20, "chapters", lambda n: samples.build_epub([_build_web_page(100)] * n)),
    "a.pptx": (
        30,
        "slides",
        lambda n: samples.to_bytes(samples.build_slides(*[("Terms", PARAGRAPH)] * n)),
    ),
    "a.xlsx": (
        5000,
        "rows",
        lambda n: samples.to_bytes(samples.build_workbook(Orders=_build_rows(n))),
    ),
    "a.ods": (
        5000,
        "rows",
        lambda n: samples.build_ods((1, map(_build_ods_cell, row)) for row in _build_rows(n)),
    ),
    "a.csv": (10_000, "rows", lambda n: "\n".join(",".join(map(str, r)) for r in _build_rows(n))),
    "a.json": (
        10_000,
        "records",
        lambda n: json.dumps([{"id": i, "client": "Acme", "note": SENTENCE} for i in range(n)]),
    ),
}


def _measure_file(path: str | Path) -> tuple[float, float]:
    """Return the least CPU seconds and peak megabytes of three readings of `path`."""
    command = [sys.executable, "-c", READING_SCRIPT, str(path)]
    runs = [list(map(float, subprocess.check_output(command).split())) for _ in range(3)]
    return min(run[0] for run in runs), min(run[1] for run in runs) / 1000


def _measure_content(name: str, content: str | bytes) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, name)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return _measure_file(path)


def _measure_walk_s(file_count: int) -> float:
    with tempfile.TemporaryDirectory() as directory:
        for index in range(file_count):
            path = Path(directory, str(index // 100), f"{index}.txt")
            path.parent.mkdir(exist_ok=True)
            path.touch()
        start_s = time.process_time()
        find_files([directory])
        return time.process_time() - start_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("files", nargs="*")
    options = parser.parse_args()
    print("| format | typical size | CPU s | at ten times | MB | at ten times |")
    print("|---|---|--:|--:|--:|--:|")
    for name in options.only:
        count, unit, build = CASES[name]
        base, *sizes = (_measure_content(name, build(n)) for n in (3, count, 10 * count))
        seconds = " | ".join(f"{size[0] - base[0]:.2f}" for size in sizes)
        megabytes = " | ".join(f"{size[1] - base[1]:.0f}" for size in sizes)
        print(f"| {Path(name).suffix[1:].upper()} | {count:,} {unit} | {seconds} | {megabytes} |")
    typical_s, large_s = _measure_walk_s(1000), _measure_walk_s(10_000)
    print(f"| directory walk | 1,000 files | {typical_s:.2f} | {large_s:.2f} | | |")
    for path in options.files:
        cpu_s, megabytes = _measure_file(path)
        print(f"{Path(path).name}: {cpu_s:.2f} s and {megabytes:.0f} MB with imports")


if __name__ == "__main__":
    main()
