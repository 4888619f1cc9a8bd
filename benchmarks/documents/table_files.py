"""Write the tables of TAT-QA as PDF, DOCX, HTML and XLSX, in styles that a seed selects."""

import gzip
import hashlib
import html
import io
import json
import random
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import docx
import openpyxl
from docx.enum.text import WD_ALIGN_PARAGRAPH
from openpyxl.styles import Alignment, Font
from reportlab.lib.pagesizes import A4, landscape, letter
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont, stringWidth
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Flowable, Paragraph, SimpleDocTemplate, Spacer, Table

_AMOUNT = re.compile(r"[$€£(\s+−–-]*\d[\d,. ]*[)%\s]*")
_YEAR = re.compile(r"(?:19|20)\d\d")
_FONTS = (("Helvetica", "Helvetica-Bold"), ("Times-Roman", "Times-Bold"), ("Vera", "VeraBd"))
_DASHES = str.maketrans("―‒−‐", "—–--")
_MARGIN = 54


@dataclass(frozen=True, slots=True)
class Sample:
    """A table with its prose. `spans` maps a header cell's (row, column) to its column count."""

    name: str
    rows: list[list[str]]
    header_count: int
    spans: dict[tuple[int, int], int]
    paragraphs: list[str]


def load_samples(directory: Path, split: str) -> list[Sample]:
    """Load the "tune" or the "test" split. A hash of the table's id assigns it to one."""
    with gzip.open(directory / "docs.jsonl.gz", "rt") as file:
        records = [json.loads(line) for line in file]
    return [
        _build_sample(record)
        for record in records
        if ("tune", "test")[hashlib.sha256(record["id"].encode()).digest()[0] % 2] == split
    ]


def _build_sample(record: dict) -> Sample:
    rows = [list(map(_normalize_text, row)) for row in record["table"] if any(row)]
    header_count = next((i for i, row in enumerate(rows) if any(map(is_figure, row[1:]))), 1)
    while header_count and not any(rows[header_count - 1][1:]):
        header_count -= 1
    # TAT-QA stores a merged header in any one of its columns.
    spans = {}
    column_count = len(rows[0]) - 1
    for index, row in enumerate(rows[:header_count]):
        filled = [column for column, cell in enumerate(row[1:]) if cell]
        width = column_count // max(len(filled), 1)
        is_even = [column // width for column in filled] == list(range(len(filled)))
        if width > 1 and width * len(filled) == column_count and is_even:
            texts = [row[column + 1] for column in filled]
            row[1:] = [cell for text in texts for cell in (text, *[""] * (width - 1))]
            spans |= {(index, 1 + group * width): width for group in range(len(filled))}
    return Sample(record["id"], rows, header_count, spans, record["paragraphs"])


def _normalize_text(text: str) -> str:
    """Replace the ligatures and dashes that the PDF fonts lack."""
    return " ".join(unicodedata.normalize("NFKC", text).translate(_DASHES).split())


def is_figure(text: str) -> bool:
    return bool(_AMOUNT.fullmatch(text)) and not _YEAR.fullmatch(text.replace(" ", ""))


def _split_prose(sample: Sample) -> tuple[list[str], list[str]]:
    """Return the paragraphs before and after the table."""
    colons = (i for i, text in enumerate(sample.paragraphs) if text.endswith(":"))
    count = next(colons, 0) + 1
    return sample.paragraphs[:count], sample.paragraphs[count:]


class _Amount(Flowable):
    """A figure as filings print it: "$" at the left edge, and ")" or "%" past the last digit."""

    def __init__(self, text: str, style: ParagraphStyle) -> None:
        super().__init__()
        self.text, self.style = text, style

    def wrap(self, width: float, _: float) -> tuple[float, float]:
        self.width = width
        return width, self.style.leading

    def draw(self) -> None:
        size = self.style.fontSize
        baseline, right = self.style.leading - size, self.width - size
        self.canv.setFont(self.style.fontName, size)
        figure = self.text.removeprefix("$").strip()
        digits = figure.rstrip(")% ")
        if self.text.startswith("$"):
            self.canv.drawString(0, baseline, "$")
        self.canv.drawRightString(right, baseline, digits)
        self.canv.drawString(right + 0.1 * size, baseline, figure[len(digits) :])


def _compute_column_widths(
    sample: Sample, style: ParagraphStyle, max_width: float, rng: random.Random
) -> list[float]:
    """Fit each column to its figures and header words. Labels wrap in the remaining width."""
    padding = rng.uniform(2.6, 4.5) * style.fontSize
    widths = []
    for column in range(len(sample.rows[0])):
        texts = [
            part
            for index, row in enumerate(sample.rows)
            if (index, column) not in sample.spans
            for text in [row[column]]
            for part in ([text] if len(text) < 15 else text.split())
        ]
        widest = max((stringWidth(x, style.fontName, style.fontSize) for x in texts), default=0)
        is_prose = any(len(row[column]) > 40 for row in sample.rows[sample.header_count :])
        widths.append(max(widest + padding, 120 * is_prose))
    widths[0] = max(widths[0], 110, (max_width - sum(widths[1:])) * rng.choice((0.55, 0.8, 1)))
    return widths


def write_pdf(sample: Sample, rng: random.Random, *, is_ruled: bool) -> bytes:
    for name in _FONTS[-1]:
        registerFont(TTFont(name, f"{name}.ttf"))
    (font, bold_font), size = rng.choice(_FONTS), rng.choice((7.5, 8, 9, 10))
    plain = ParagraphStyle("plain", fontName=font, fontSize=size, leading=1.2 * size)
    prose = plain.clone("prose", spaceAfter=size, alignment=rng.choice((0, 4)))
    indent = rng.choice((0, size))
    label = plain.clone("label", leftIndent=indent, firstLineIndent=-indent)
    figure = plain.clone("figure", alignment=rng.choice((2, 2, 2, 2, 1)))
    header = plain.clone("header", fontName=bold_font, alignment=rng.choice((1, figure.alignment)))
    merged_header = header.clone("merged", alignment=1)
    has_detached_signs = figure.alignment == 2 and rng.random() < 0.6
    page_size = rng.choice((letter, A4))
    widths = _compute_column_widths(sample, header, page_size[0] - 2 * _MARGIN - 12, rng)
    if sum(widths) > page_size[0] - _MARGIN:
        page_size = landscape(page_size)

    def build_cell(index: int, column: int, text: str) -> Flowable:
        if (index, column) in sample.spans:
            style = merged_header
        elif column == 0:
            style = label
        elif index < sample.header_count:
            style = header
        elif has_detached_signs and is_figure(text):
            return _Amount(text, plain)
        else:
            style = figure if len(text) < 30 else plain
        return Paragraph(html.escape(text), style)

    padding = rng.choice((0.5, 1, 2, 3))
    everything = (0, 0), (-1, -1)
    commands = [
        ("VALIGN", *everything, rng.choice(("BOTTOM", "BOTTOM", "TOP", "MIDDLE"))),
        ("VALIGN", (0, 0), (-1, max(sample.header_count - 1, 0)), "BOTTOM"),
        *((side + "PADDING", *everything, padding) for side in ("TOP", "BOTTOM")),
        *((side + "PADDING", *everything, 4) for side in ("LEFT", "RIGHT")),
        *(("SPAN", (c, r), (c + count - 1, r)) for (r, c), count in sample.spans.items()),
    ]
    if is_ruled:
        commands.append(("GRID", *everything, rng.choice((0.25, 0.5, 1)), "black"))
    elif (decoration := rng.choice(("none", "underlines", "stripes"))) == "stripes":
        commands.append(("ROWBACKGROUNDS", (0, sample.header_count), (-1, -1), ["#cceeff", None]))
    elif decoration == "underlines":
        for index, row in enumerate(sample.rows):
            if index + 1 == sample.header_count or row[0].startswith("Total"):
                commands.append(("LINEBELOW", (1, index), (-1, index), 0.5, "black"))
    cells = [
        [build_cell(index, column, text) for column, text in enumerate(row)]
        for index, row in enumerate(sample.rows)
    ]
    table = Table(cells, widths, style=commands, repeatRows=sample.header_count)
    before, after = (
        [Paragraph(html.escape(text), prose) for text in texts] for texts in _split_prose(sample)
    )
    # A start low on the page continues some tables on the next one.
    offset = Spacer(1, rng.choice((0, 0, 0.3, 0.65)) * page_size[1])
    output = io.BytesIO()
    template = SimpleDocTemplate(
        output, pagesize=page_size, leftMargin=_MARGIN, rightMargin=_MARGIN
    )
    template.build([offset, *before, table, Spacer(1, size), *after])
    return output.getvalue()


def write_docx(sample: Sample, rng: random.Random) -> bytes:
    document = docx.Document()
    document.styles["Normal"].font.name = rng.choice(("Arial", "Calibri", "Times New Roman"))
    before, after = _split_prose(sample)
    for text in before:
        document.add_paragraph(text)
    style = rng.choice(("Table Grid", "Light Shading", None))
    table = document.add_table(len(sample.rows), len(sample.rows[0]), style)
    is_bold = rng.random() < 0.7
    for index, (row, table_row) in enumerate(zip(sample.rows, table.rows, strict=True)):
        cells = table_row.cells
        for column, text in enumerate(row):
            if count := sample.spans.get((index, column)):
                cells[column].merge(cells[column + count - 1])
            if text:
                paragraph = cells[column].paragraphs[0]
                paragraph.add_run(text).bold = is_bold and index < sample.header_count
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if column else None
    for text in after:
        document.add_paragraph(text)
    document.save(output := io.BytesIO())
    return output.getvalue()


def write_html(sample: Sample, rng: random.Random) -> bytes:
    """Write semantic markup, or a filing's: no `th`, and "$" and ")" in cells of their own."""
    is_filing = rng.random() < 0.5
    lines = []
    for index, row in enumerate(sample.rows):
        tag = "th" if index < sample.header_count and not is_filing else "td"
        cells, column = [f"<{tag}>{html.escape(row[0])}</{tag}>"], 1
        while column < len(row):
            text, count = row[column], sample.spans.get((index, column), 1)
            column += count
            if is_filing and index >= sample.header_count and is_figure(text):
                figure = text.removeprefix("$").strip()
                digits = figure.rstrip(")% ")
                parts = ("$" * text.startswith("$"), digits, figure[len(digits) :])
                cells += [f'<td align="right">{part or "&nbsp;"}</td>' for part in parts]
            else:
                span = count * (3 if is_filing else 1)
                cells.append(f'<{tag} colspan="{span}" align="right">{html.escape(text)}</{tag}>')
        lines.append(f"<tr>{''.join(cells)}</tr>")
    before, after = (
        "".join(f"<p>{html.escape(text)}</p>" for text in texts) for texts in _split_prose(sample)
    )
    body = f"{before}<table>{''.join(lines)}</table>{after}"
    return f'<!doctype html><html><meta charset="utf-8"><body>{body}</body></html>'.encode()


def write_xlsx(sample: Sample, rng: random.Random) -> bytes:
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    before, after = _split_prose(sample)
    top, left = rng.choice((3, 4)), rng.choice((1, 2))
    sheet.cell(1, left, before[-1])
    for index, row in enumerate(sample.rows):
        for column, text in enumerate(row):
            cell = sheet.cell(top + index, left + column, text or None)
            if match := re.fullmatch(r"(\$?) ?([1-9]\d{0,2}(?:,\d{3})*)(\.\d+)?", text):
                decimals = re.sub(r"\d", "0", match[3] or "")
                cell.value = float(match[2].replace(",", "") + (match[3] or ""))
                cell.number_format = f"{match[1]}#,##0{decimals}"
            cell.font = Font(bold=index < sample.header_count)
            cell.alignment = Alignment(horizontal="right" if column else "left", wrap_text=True)
    for (index, column), count in sample.spans.items():
        sheet.merge_cells(None, top + index, left + column, top + index, left + column + count - 1)
    for index, text in enumerate(after[:2]):
        sheet.cell(top + len(sample.rows) + 1 + index, left, text)
    workbook.save(output := io.BytesIO())
    return output.getvalue()


WRITERS: dict[str, Callable[[Sample, random.Random], bytes]] = {
    "ruled.pdf": partial(write_pdf, is_ruled=True),
    "unruled.pdf": partial(write_pdf, is_ruled=False),
    "docx": write_docx,
    "html": write_html,
    "xlsx": write_xlsx,
}


def write_sample(sample: Sample, form: str) -> bytes:
    return WRITERS[form](sample, random.Random(f"{sample.name}.{form}"))
