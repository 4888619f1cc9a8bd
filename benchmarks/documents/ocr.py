"""Word accuracy and CPU time of OCR on clean scans, against the text layer of the same pages.

    python -m benchmarks.documents.ocr [--split dev] [--pages 3] [--skew DEGREES] [--verbose]

A page is rendered at 300 dpi into a PDF without text. The English pages are real; the German ones
are XQuAD's articles, typeset here. A hash of each page's name fixes its split and its order.
"""

import argparse
import gzip
import hashlib
import io
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pypdfium2
from PIL import Image
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Paragraph, SimpleDocTemplate

from leadline.documents import read_document

SHARED = Path(__file__).resolve().parents[3] / "shared"
ENGLISH_FILES = {
    "law": ["files/gdpr-council-position.pdf"],
    "report": ["files/fed-annual-report-2023.pdf"],
    "two columns": ["files/dpr-two-column.pdf"],
    "10-K": [f"data/filings/{name}_10K.pdf" for name in ("APPLE_2020", "EBAY_2021", "ORACLE_2021")],
}
MIN_PAGE_WORDS = 100
# A figure is one word with its separators, so that a misread comma is an error.
WORD = re.compile(r"\d+(?:[.,]\d+)+|[^\W_]+")


def compute_hash(name: str) -> int:
    return int(hashlib.sha256(name.encode()).hexdigest(), 16)


def select_split(names: list[str], split: str) -> list[str]:
    return [x for x in sorted(names, key=compute_hash) if compute_hash(x) % 2 == (split == "test")]


def iter_english_pages(paths: list[str], split: str) -> Iterator[tuple[str, pypdfium2.PdfPage]]:
    files = {path: pypdfium2.PdfDocument(SHARED / path) for path in paths}
    names = [f"{path}#{index}" for path, pdf in files.items() for index in range(len(pdf))]
    for name in select_split(names, split):
        path, index = name.split("#")
        yield name, files[path][int(index)]


def iter_german_pages(split: str) -> Iterator[tuple[str, pypdfium2.PdfPage]]:
    with gzip.open(SHARED / "data/xquad_de/docs.jsonl.gz", "rt") as lines:
        texts = {row["id"]: row["text"] for row in map(json.loads, lines)}
    for name in select_split(list(texts), split):
        font = ("Times-Roman", "Helvetica")[len(name) % 2]
        style = ParagraphStyle("body", fontName=font, fontSize=11, leading=14, spaceAfter=8)
        # The standard fonts have only these characters.
        text = texts[name].encode("cp1252", "ignore").decode("cp1252")
        stream = io.BytesIO()
        SimpleDocTemplate(stream).build([Paragraph(escape(x), style) for x in text.split("\n")])
        yield name, pypdfium2.PdfDocument(stream.getvalue())[0]


def build_scan(page: pypdfium2.PdfPage, skew_degrees: float) -> bytes:
    image = page.render(300 / 72, grayscale=True).to_pil()
    stream = io.BytesIO()
    image = image.rotate(skew_degrees, Image.Resampling.BICUBIC, fillcolor=255)
    image.save(stream, "PDF", resolution=300, quality=85)
    return stream.getvalue()


def split_words(text: str) -> list[str]:
    # PDFium marks a line-end hyphen with U+FFFE.
    return WORD.findall(unicodedata.normalize("NFKC", text).replace("\ufffe", ""))


def measure_page(page: pypdfium2.PdfPage, expected: list[str], options: argparse.Namespace) -> list:
    """Return the expected, found and ordered word counts, and the CPU seconds."""
    data = build_scan(page, options.skew)
    start_s = sum(os.times()[:4])
    words = split_words(read_document("scan.pdf", data).text)
    cpu_s = sum(os.times()[:4]) - start_s
    missing = Counter(expected) - Counter(words)
    blocks = SequenceMatcher(None, expected, words, autojunk=False).get_matching_blocks()
    if options.verbose:
        print(f"  {cpu_s:.1f} s, {missing.total()} of {len(expected)} missing:", *[*missing][:25])
    return [len(expected), len(expected) - missing.total(), sum(x.size for x in blocks), cpu_s]


def print_row(name: str, rows: list[list]) -> None:
    """Print the totals of `rows`, with a bootstrap interval over pages."""
    values = np.array(rows)
    total, found, ordered, cpu_s = values.sum(axis=0)
    samples = values[np.random.default_rng(0).integers(len(rows), size=(2000, len(rows)))].sum(1)
    low, high = np.quantile(samples[:, 1] / samples[:, 0], [0.025, 0.975])
    print(
        f"| {name} | {len(rows)} | {total:,.0f} | {found / total:.1%} ({low:.1%} to {high:.1%}) "
        f"| {ordered / total:.1%} | {cpu_s / len(rows):.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--pages", type=int, default=4, help="per kind of document")
    parser.add_argument("--skew", type=float, default=0.0)
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    sources = {name: iter_english_pages(x, options.split) for name, x in ENGLISH_FILES.items()}
    print("| pages | count | words | read (95% interval) | in order | CPU s a page |")
    all_rows = []
    for kind, pages in (sources | {"German": iter_german_pages(options.split)}).items():
        rows = []
        for name, page in pages:
            expected = split_words(page.get_textpage().get_text_range())
            if len(expected) >= MIN_PAGE_WORDS:
                if options.verbose:
                    print(name)
                rows.append(measure_page(page, expected, options))
            if len(rows) == options.pages:
                break
        print_row(kind, rows)
        all_rows += rows
    print_row("all", all_rows)


if __name__ == "__main__":
    main()
