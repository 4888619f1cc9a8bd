"""Write the demo's master services agreement: python demo/make_contract.py OUT.pdf

The companies are fictional. Section 9.2 answers QUESTION; the special conditions, some 130 pages
later, override it by number.
"""

import argparse
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from contract_text import Block, iter_contract_blocks
from reportlab.lib.pagesizes import A4
from reportlab.pdfbase.pdfmetrics import stringWidth
from reportlab.pdfgen.canvas import Canvas

QUESTION = "How long does the Customer have to pay an invoice?"

TITLE = "Master Services Agreement"
CUSTOMER, SUPPLIER = "Harrowfen Freight Lines Limited", "Quillmere Managed Systems Limited"
ROMAN, BOLD = "Times-Roman", "Times-Bold"
WIDTH_PT, HEIGHT_PT = A4
LEFT_PT, RIGHT_PT, TOP_PT, BOTTOM_PT = 78, WIDTH_PT - 78, HEIGHT_PT - 92, 84
SIZE_PT, LEADING_PT, GAP_PT, INDENT_PT = 12, 20, 12, 36
COLUMNS_PT = (INDENT_PT, 262, 355)


@dataclass(frozen=True, slots=True)
class TextRun:
    """A positioned string in one font."""

    x_pt: float
    y_pt: float
    font: str
    text: str


@dataclass
class Pages:
    """Laid-out pages. `contents` has each heading with its page number."""

    runs: list[list[TextRun]] = field(default_factory=lambda: [[]])
    contents: list[tuple[str, int]] = field(default_factory=list)
    y_pt: float = TOP_PT

    def start_page(self) -> None:
        self.runs.append([])
        self.y_pt = TOP_PT

    def add_line(self, *parts: tuple[float, str, str]) -> None:
        if self.y_pt < BOTTOM_PT:
            self.start_page()
        self.runs[-1] += [
            TextRun(LEFT_PT + x, self.y_pt, font, text) for x, font, text in parts if text
        ]
        self.y_pt -= LEADING_PT

    def add_paragraph(self, number: str, title: str, text: str, indent_pt: float) -> None:
        parts = [(indent_pt - INDENT_PT, ROMAN, number), (indent_pt, BOLD, title)]
        start_pt = end_pt = indent_pt + (measure_width_pt(f"{title} ", BOLD) if title else 0)
        words: list[str] = []
        for word in text.split():
            if LEFT_PT + end_pt + measure_width_pt(word) > RIGHT_PT:
                self.add_line(*parts, (start_pt, ROMAN, " ".join(words)))
                parts, words, start_pt, end_pt = [], [], indent_pt, indent_pt
            words.append(word)
            end_pt += measure_width_pt(f"{word} ")
        self.add_line(*parts, (start_pt, ROMAN, " ".join(words)))


@cache
def measure_width_pt(text: str, font: str = ROMAN) -> float:
    return float(stringWidth(text, font, SIZE_PT))


def lay_out_blocks(blocks: Iterable[Block]) -> Pages:
    pages = Pages()
    in_schedules = after_row = False
    for block in blocks:
        is_row = block.kind == "row"
        pages.y_pt -= 0 if is_row and after_row else GAP_PT
        if block.kind == "schedule":
            in_schedules = True
            pages.start_page()
            pages.contents.append((f"{block.number}  {block.text}", len(pages.runs)))
            for text in (block.number.upper(), block.text):
                pages.add_line(
                    ((RIGHT_PT - LEFT_PT - measure_width_pt(text, BOLD)) / 2, BOLD, text)
                )
        elif block.kind == "heading":
            if pages.y_pt < BOTTOM_PT + 4 * LEADING_PT:
                pages.start_page()
            pages.add_line((0, BOLD, block.number), (INDENT_PT, BOLD, block.text.upper()))
            if not in_schedules:
                pages.contents.append((f"{block.number}  {block.text}", len(pages.runs)))
        elif block.kind == "clause":
            title, _, text = block.text.partition(". ")
            pages.add_paragraph(block.number, f"{title}.", text, INDENT_PT)
        elif is_row:
            cells = zip(COLUMNS_PT, block.text.split(" | "), strict=True)
            pages.add_line(*((x_pt, ROMAN if after_row else BOLD, cell) for x_pt, cell in cells))
        else:
            pages.add_paragraph(
                block.number, "", block.text, INDENT_PT * (2 if block.number else 1)
            )
        after_row = is_row
    return pages


def lay_out_contents(entries: list[tuple[str, int]], pages_before: int) -> Pages:
    pages = Pages()
    pages.add_line((0, BOLD, "CONTENTS"))
    for name, page in entries:
        number = str(page + pages_before)
        number_pt = RIGHT_PT - LEFT_PT - measure_width_pt(number)
        dots = "." * int((number_pt - measure_width_pt(f"{name}  ")) / measure_width_pt("."))
        pages.y_pt -= 4
        pages.add_line((0, ROMAN, f"{name} {dots}"), (number_pt, ROMAN, number))
    return pages


def draw_cover(canvas: Canvas) -> None:
    lines = (TITLE.upper(), "between", CUSTOMER, "and", SUPPLIER, "3 March 2025")
    for index, text in enumerate(lines):
        canvas.setFont(*((ROMAN, 14) if index else (BOLD, 22)))
        canvas.drawCentredString(WIDTH_PT / 2, HEIGHT_PT - 260 - 44 * index, text)
    canvas.showPage()


def draw_page(canvas: Canvas, runs: list[TextRun], page_count: int) -> None:
    canvas.setFont(ROMAN, 9)
    canvas.drawString(LEFT_PT, HEIGHT_PT - 52, f"Harrowfen and Quillmere: {TITLE}")
    canvas.drawRightString(RIGHT_PT, HEIGHT_PT - 52, "Confidential")
    canvas.setLineWidth(0.4)
    canvas.line(LEFT_PT, HEIGHT_PT - 58, RIGHT_PT, HEIGHT_PT - 58)
    text = canvas.beginText()
    for run in runs:
        text.setFont(run.font, SIZE_PT)
        text.setTextOrigin(run.x_pt, run.y_pt)
        text.textLine(run.text)
    canvas.drawText(text)
    canvas.setFont(ROMAN, 9)
    canvas.drawCentredString(WIDTH_PT / 2, 46, f"Page {canvas.getPageNumber()} of {page_count}")
    canvas.showPage()


def write_contract(path: Path) -> int:
    """Write the PDF, byte for byte reproducibly, and return its page count."""
    body = lay_out_blocks(iter_contract_blocks())
    pages_before = 1 + len(lay_out_contents(body.contents, 0).runs)
    pages = lay_out_contents(body.contents, pages_before).runs + body.runs
    path.parent.mkdir(parents=True, exist_ok=True)
    canvas = Canvas(str(path), pagesize=A4, invariant=True)
    canvas.setTitle(TITLE)
    draw_cover(canvas)
    for runs in pages:
        draw_page(canvas, runs, 1 + len(pages))
    canvas.save()
    return 1 + len(pages)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the demo's master services agreement.")
    parser.add_argument("output_path", type=Path, metavar="OUT.pdf")
    output_path = parser.parse_args().output_path
    print(f"Wrote {output_path}: {write_contract(output_path)} pages")
