"""Builders of small files in each format, and accessors for the parsed documents."""

import io
import zipfile

from leadline.documents import read_document

WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
_RELATIONSHIP = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def extract_text(name, data, **options):
    return read_document(name, data.encode() if isinstance(data, str) else data, **options).text


def list_titles(document):
    return [section.title for section in document.layout.sections]


def get_page_text(document, page):
    starts = (*document.layout.page_starts, len(document.text))
    return document.text[starts[page - 1] : starts[page]]


def to_bytes(office_file):
    stream = io.BytesIO()
    office_file.save(stream)
    return stream.getvalue()


def build_zip(parts):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return stream.getvalue()


def build_image():
    from PIL import Image

    return Image.new("L", (20, 20), 128)


def build_pdf(*pages, **options):
    """Build a PDF. A page is a list of (y, text[, size[, x]]) tuples or drawing functions."""
    from reportlab.pdfgen.canvas import Canvas

    stream = io.BytesIO()
    canvas = Canvas(stream, pagesize=(595, 842), **options)
    for page in pages:
        for item in page:
            if callable(item):
                item(canvas)
            else:
                y, text, size, x = (*item, *(11, 72)[len(item) - 2 :])
                canvas.setFont("Helvetica", size)
                canvas.drawString(x, y, text)
        canvas.showPage()
    canvas.save()
    return stream.getvalue()


def build_lines(y, *texts, size=11):
    return [(y - index * size * 1.25, text, size) for index, text in enumerate(texts)]


def build_docx(body, **parts):
    """Build a DOCX from the inner XML of its body, and of its styles, numbering or notes."""
    links = "".join(
        f'<Relationship Id="{name}" Type="{_RELATIONSHIP}/{name}" Target="{name}.xml"/>'
        for name in parts
    )
    return build_zip(
        {
            "word/document.xml": f"<w:document {WORD}><w:body>{body}</w:body></w:document>",
            "word/_rels/document.xml.rels": f"<Relationships>{links}</Relationships>",
        }
        | {f"word/{name}.xml": f"<w:{name} {WORD}>{xml}</w:{name}>" for name, xml in parts.items()}
    )


def build_run(text, properties=""):
    return f'<w:r>{properties}<w:t xml:space="preserve">{text}</w:t></w:r>'


def build_paragraph(text, properties="", more=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{build_run(text)}{more}</w:p>"


def build_workbook(**sheets):
    from openpyxl import Workbook

    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def build_ods(rows, is_hidden=False):
    """Build an ODS with one sheet. A row is (repeat count, XML of its cells)."""
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "style", "table", "text")
    )
    style = f'<style:table-properties table:display="{str(not is_hidden).lower()}"/>'
    table = "".join(
        f'<table:table-row table:number-rows-repeated="{count}">{"".join(cells)}</table:table-row>'
        for count, cells in rows
    )
    content = (
        f'<office:document-content {names}><style:style style:name="t">{style}</style:style>'
        f'<table:table table:name="S" table:style-name="t">{table}</table:table>'
        "</office:document-content>"
    )
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    return build_zip({"mimetype": kind, "content.xml": content})


def build_slides(*contents):
    """Build a presentation. Each slide is (title, body)."""
    from pptx import Presentation

    deck = Presentation()
    for title, body in contents:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = title, body
    return deck


def build_epub(chapters, **parts):
    """Build an EPUB with `chapters` stored in reverse, so that only the spine orders them."""
    items = "".join(
        f'<item id="c{n}" href="part%20{n}.xhtml" media-type="application/xhtml+xml"/>'
        for n in reversed(range(len(chapters)))
    )
    spine = "".join(f'<itemref idref="c{n}"/>' for n in range(len(chapters)))
    container = '<container><rootfiles><rootfile full-path="b/b.opf"/></rootfiles></container>'
    return build_zip(
        {
            "META-INF/container.xml": container,
            "b/b.opf": f"<package><manifest>{items}</manifest><spine>{spine}</spine></package>",
        }
        | {
            f"b/part {n}.xhtml": f"<html><head><title/></head><body>{body}</body></html>"
            for n, body in reversed(list(enumerate(chapters)))
        }
        | {f"META-INF/{name}.xml": xml for name, xml in parts.items()}
    )
