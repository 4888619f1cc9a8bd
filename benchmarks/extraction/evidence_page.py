"""Measure the evidence page for CUAD's 100 contracts, written as PDFs, by 10 fields.

    python -m benchmarks.extraction.evidence_page DIRECTORY [--worst-case]

DIRECTORY keeps the PDFs and the page. With --worst-case no model runs, and the cells of a row cite
as many different pages as possible. Needs Chromium on the PATH.
"""

import argparse
import shutil
import statistics
import time
from pathlib import Path
from xml.sax.saxutils import escape

from playwright.sync_api import sync_playwright
from reportlab.lib.pagesizes import LETTER
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Paragraph, SimpleDocTemplate

import leadline
from benchmarks.extraction.cuad import FIELDS
from benchmarks.retrieval.sets import load_set
from leadline.extraction.api import extract_fields
from leadline.extraction.fields import parse_fields
from leadline.extraction.table import Cell, CellStatus, ExtractionEstimate, ReviewTable, Row
from tests.report.test_probe_html import CHROMIUM_FLAGS

# Single-spaced 11-point text, about 4,000 characters a page.
_STYLE = ParagraphStyle("body", fontName="Times-Roman", fontSize=11, leading=13.5, spaceAfter=7)
_LOAD_COUNT = 5
_AFTER_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
_WAIT_FOR_IMAGE = f"""async () => {{
    const image = new Image();
    image.src = document.querySelector("#detail image").getAttribute("href");
    await image.decode();
    await {_AFTER_FRAME};
    return performance.now();
}}"""
_ACTIONS = {
    "next cell": "document.getElementById('next').click()",
    "sort": "document.querySelector('thead th + th button').click()",
    "filter by text": "query.value = 'york'; query.dispatchEvent(new Event('input'))",
}


def write_pdfs(directory):
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in load_set("cuad").texts.items():
        if not (path := (directory / name).with_suffix(".pdf")).exists():
            lines = filter(str.strip, text.splitlines())
            template = SimpleDocTemplate(str(path), pagesize=LETTER)
            template.build([Paragraph(escape(line), _STYLE) for line in lines])


def build_worst_case_table(corpus):
    fields, rows = parse_fields(list(FIELDS.values())), []
    for document in corpus.create_snapshot().iter_documents():
        cells = {}
        for index, field in enumerate(fields):
            start = len(document.text) * index // len(fields)
            citation = leadline.Citation.from_passage(document.get_passage(start, start + 200), 1)
            cells[field.name] = Cell(CellStatus.UNVERIFIED, citation.quote, citations=[citation])
        rows.append(Row(document.source, [], cells))
    return ReviewTable(fields, rows, "none", ExtractionEstimate(len(rows), 0, 0))


def sum_cpu_s(session):
    """Return the CPU time of all the browser's processes."""
    return sum(x["cpuTime"] for x in session.send("SystemInfo.getProcessInfo")["processInfo"])


def measure_browser(path):
    """Return the seconds until the first source is drawn, and those of each action, per load."""
    samples = []
    with sync_playwright() as driver:
        for _ in range(_LOAD_COUNT):
            browser = driver.chromium.launch(
                executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
            )
            session = browser.new_browser_cdp_session()
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.wait_for_timeout(3000)  # The browser's own start-up is not the page's.
            start_cpu_s = sum_cpu_s(session)
            page.goto(path.resolve().as_uri())
            times_ms = {"usable": page.evaluate(_WAIT_FOR_IMAGE)}
            times_ms["CPU time until usable"] = 1000 * (sum_cpu_s(session) - start_cpu_s)
            for name, action in _ACTIONS.items():
                times_ms[name] = page.evaluate(
                    f"async () => {{ const start = performance.now(); {action}; "
                    f"await {_AFTER_FRAME}; return performance.now() - start; }}"
                )
            samples.append({name: time_ms / 1000 for name, time_ms in times_ms.items()})
            browser.close()
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--worst-case", action="store_true")
    arguments = parser.parse_args()
    write_pdfs(arguments.directory / "contracts")
    path = arguments.directory / ("worst-case.html" if arguments.worst_case else "review.html")
    with leadline.Corpus.open(arguments.directory / "contracts") as corpus:
        if arguments.worst_case:
            table = build_worst_case_table(corpus)
        else:
            table = extract_fields(list(FIELDS.values()), corpus)
        start_s = time.perf_counter()
        leadline.write_evidence_page(table, corpus, path)
        write_s = time.perf_counter() - start_s
    image_count = path.read_bytes().count(b"data:image/webp")
    print(f"{len(table.rows)} rows by {len(table.fields)} fields, {image_count} page images")
    print(f"size: {path.stat().st_size / 1e6:.1f} MB, written in {write_s:.0f} s")
    samples = measure_browser(path)
    for name in samples[0]:
        times_s = [sample[name] for sample in samples]
        print(f"{name}: median {statistics.median(times_s):.2f} s, maximum {max(times_s):.2f} s")


if __name__ == "__main__":
    main()
