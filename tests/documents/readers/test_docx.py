import io

import pytest
from docx import Document

from leadline.core.errors import UnreadableError
from leadline.documents import read_document
from tests.documents.samples import (
    build_docx,
    build_image,
    build_paragraph,
    build_run,
    build_zip,
    extract_text,
    list_titles,
    to_bytes,
)


def build_level(depth, style, template, more="", start=1):
    return (
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/><w:numFmt w:val="{style}"/>'
        f'<w:lvlText w:val="{template}"/>{more}</w:lvl>'
    )


def build_definition(*levels, number=0):
    return f'<w:abstractNum w:abstractNumId="{number}">{"".join(levels)}</w:abstractNum>'


def build_instance(number, overrides="", of=0):
    return f'<w:num w:numId="{number}"><w:abstractNumId w:val="{of}"/>{overrides}</w:num>'


def build_list_item(number, depth=None):
    depth = "" if depth is None else f'<w:ilvl w:val="{depth}"/>'
    return f'<w:numPr>{depth}<w:numId w:val="{number}"/></w:numPr>'


def build_style(name, inside):
    return f'<w:style w:styleId="{name}">{inside}</w:style>'


def read_labels(properties, numbering, styles=""):
    body = "".join(build_paragraph("x", each) for each in properties)
    text = extract_text("a.docx", build_docx(body, numbering=numbering, styles=styles))
    return [line.removesuffix("x").strip() for line in text.split("\n\n")]


CLAUSES = build_definition(
    build_level(0, "decimal", "%1."),
    build_level(1, "decimal", "%1.%2"),
    build_level(2, "lowerLetter", "(%3)"),
)


def test_list_levels_increment_and_restart():
    items = [build_list_item(1, depth) for depth in (0, 1, 2, 2, 1, 2, 0, 1)]
    expected = ["1.", "1.1", "(a)", "(b)", "1.2", "(a)", "2.", "2.1"]
    assert read_labels(items, CLAUSES + build_instance(1)) == expected


def test_lists_sharing_definition_continue_unless_restarted():
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    numbering = CLAUSES + build_instance(1) + build_instance(2) + build_instance(3, restart)
    items = [
        build_list_item(1),
        build_list_item(2),
        build_list_item(3),
        build_list_item(3),
        build_list_item(3, 1),
    ]
    assert read_labels(items, numbering) == ["1.", "2.", "7.", "8.", "8.1"]


def test_override_replaces_level():
    override = (
        f'<w:lvlOverride w:ilvl="0">{build_level(0, "upperLetter", "Part %1")}</w:lvlOverride>'
    )
    assert read_labels([build_list_item(1)] * 2, CLAUSES + build_instance(1, override)) == [
        "Part A",
        "Part B",
    ]


def test_legal_numbering_and_disabled_restart():
    numbering = build_definition(
        build_level(0, "upperRoman", "Article %1", start=4),
        build_level(1, "decimalZero", "Section %1.%2", '<w:isLgl/><w:lvlRestart w:val="0"/>'),
    )
    items = [build_list_item(1, depth) for depth in (0, 1, 0, 1)]
    expected = ["Article IV", "Section 4.01", "Article V", "Section 5.02"]
    assert read_labels(items, numbering + build_instance(1)) == expected


def test_numbering_is_inherited_from_styles():
    numbering = build_definition(
        build_level(0, "decimal", "%1."),
        build_level(1, "decimal", "%1.%2", '<w:pStyle w:val="Sub"/>'),
    )
    styles = (
        build_style("Clause", f"<w:pPr>{build_list_item(1)}</w:pPr>")
        + build_style("Sub", '<w:basedOn w:val="Clause"/>')
        + build_style("Mine", '<w:basedOn w:val="Sub"/>')
        + build_style("Loop", '<w:basedOn w:val="Loop"/>')
    )
    items = [f'<w:pStyle w:val="{name}"/>' for name in ("Clause", "Sub", "Mine", "Loop")]
    items += [items[1] + build_list_item(0), items[1]]
    assert read_labels(items, numbering + build_instance(1), styles) == [
        "1.",
        "1.1",
        "1.2",
        "",
        "",
        "1.3",
    ]


def test_definition_resolves_list_style_link():
    pointer = build_definition('<w:numStyleLink w:val="Legal"/>', number=1)
    numbering = CLAUSES + pointer + build_instance(1) + build_instance(2, of=1)
    styles = build_style("Legal", f"<w:pPr>{build_list_item(1)}</w:pPr>")
    assert read_labels([build_list_item(2, 0), build_list_item(2, 1)], numbering, styles) == [
        "1.",
        "1.1",
    ]


@pytest.mark.parametrize(
    ("number_format", "start", "label"),
    [
        ("lowerLetter", 28, "bb"),
        ("lowerRoman", 49, "xlix"),
        ("ordinal", 12, "12th"),
        ("cardinalText", 21, "Twenty-one"),
        ("ordinalText", 20, "Twentieth"),
        ("chineseCounting", 12, "十二"),
        ("bullet", 1, "•"),
    ],
)
def test_number_formats(number_format, start, label):
    numbering = build_definition(build_level(0, number_format, "%1", start=start)) + build_instance(
        1
    )
    assert read_labels([build_list_item(1)], numbering) == [label]


def test_tracked_changes_are_accepted():
    deleted = "<w:del><w:r><w:delText>30</w:delText></w:r></w:del>"
    body = (
        build_paragraph(
            "Pay in ",
            build_list_item(1),
            f"{deleted}<w:ins>{build_run('45')}</w:ins>{build_run(' days.')}",
        )
        + f"<w:p><w:pPr>{build_list_item(1)}<w:rPr><w:del/></w:rPr></w:pPr>{deleted}</w:p>"
        + build_paragraph(
            "Keep it.", build_list_item(1), f"<w:moveFrom>{build_run('Moved.')}</w:moveFrom>"
        )
    )
    text = extract_text("a.docx", build_docx(body, numbering=CLAUSES + build_instance(1)))
    assert text == "1. Pay in 45 days.\n\n2. Keep it."


def test_notes_follow_citing_paragraph():
    references = '<w:r><w:footnoteReference w:id="5"/><w:endnoteReference w:id="5"/></w:r>'
    data = build_docx(
        build_paragraph("Fees apply.", more=references) + build_paragraph("Next."),
        footnotes=f'<w:footnote w:id="5">{build_paragraph("Net of tax.")}</w:footnote>',
        endnotes=f'<w:endnote w:id="5">{build_paragraph("See annex.")}</w:endnote>',
    )
    assert extract_text("a.docx", data).split("\n\n") == [
        "Fees apply.[1][i]",
        "[Footnote 1] Net of tax.",
        "[Endnote i] See annex.",
        "Next.",
    ]


def test_text_box_is_read_once_without_hidden_text_or_field_codes():
    box = f"<w:txbxContent>{build_paragraph('In a box.')}</w:txbxContent>"
    more = (
        f"<w:r><w:Choice>{box}</w:Choice><w:Fallback>{box}</w:Fallback></w:r>"
        "<w:r><w:instrText>PAGEREF x</w:instrText></w:r>"
    ) + build_run("Secret", "<w:rPr><w:vanish/></w:rPr>")
    body = f"<w:sdt><w:sdtContent>{build_paragraph('Shown.', more=more)}</w:sdtContent></w:sdt>"
    assert extract_text("a.docx", build_docx(body)) == "Shown.\n\nIn a box."


def test_headings_tables_and_comments():
    word = Document()
    word.sections[0].header.paragraphs[0].text = "Running header"
    word.add_heading("Prices", 1)
    table = word.add_table(2, 3)
    for row, texts in zip(table.rows, [("Fruit", "figs", "4"), ("", "limes", "9")], strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    table.cell(0, 0).merge(table.cell(1, 0))
    word.add_heading("Tax", 2)
    word.add_comment(word.add_paragraph("None.").runs, "Check this.", author="Legal")
    document = read_document("a.docx", to_bytes(word))
    assert document.text == (
        "[Header] Running header\n\n"
        "Prices\n\nFruit | figs | 4\nFruit | limes | 9\n\nTax\n\nNone.\n\n"
        "[Comment by Legal] Check this."
    )
    assert list_titles(document) == ["Prices", "Tax"]


def test_symbols_are_decoded_by_font():
    symbols = [("Symbol", "F0A3"), ("Symbol", "F035"), ("Symbol", "F06D"), ("Wingdings", "F0FE")]
    more = "".join(f'<w:r><w:sym w:font="{font}" w:char="{code}"/></w:r>' for font, code in symbols)
    assert (
        extract_text("a.docx", build_docx(build_paragraph("Dose\u200e ", more=more))) == "Dose ≤5μ☒"
    )


@pytest.mark.parametrize(
    ("name", "embedded"),
    [
        ("a.html", "<p>One<p>Two"),
        ("a.txt", "One\n\nTwo"),
        ("a.mht", "MIME-Version: 1.0\nContent-Type: text/html\n\n<p>One<p>Two"),
    ],
)
def test_alt_chunk_is_read(name, embedded):
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts = {
        "word/document.xml": f'<d><altChunk xmlns:r="{links}" r:id="a"/></d>',
        "word/_rels/document.xml.rels": f'<r><Relationship Id="a" Target="{name}"/></r>',
        f"word/{name}": embedded,
    }
    assert extract_text("a.docx", build_zip(parts)) == "One\n\nTwo"


def test_image_only_document_is_unreadable():
    word, image = Document(), io.BytesIO()
    build_image().save(image, "PNG")
    word.add_picture(image)
    with pytest.raises(UnreadableError, match="only pictures, in which no text was found"):
        extract_text("a.docx", to_bytes(word))
