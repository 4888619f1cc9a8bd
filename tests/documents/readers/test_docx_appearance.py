import pytest
from docx import Document
from docx.oxml import parse_xml

from leadline.documents import read_document
from tests.documents.samples import (
    WORD,
    build_docx,
    build_paragraph,
    build_run,
    extract_text,
    to_bytes,
)

STYLES = "".join(
    f'<w:style w:styleId="{name}">{inside}</w:style>'
    for name, inside in {
        "Struck": "<w:rPr><w:strike/></w:rPr>",
        "Derived": '<w:basedOn w:val="Struck"/>',
        "Hidden": "<w:rPr><w:vanish/></w:rPr>",
        "Raised": '<w:rPr><w:vertAlign w:val="superscript"/></w:rPr>',
        "Banner": '<w:pPr><w:shd w:fill="000080"/></w:pPr>',
    }.items()
)
WHITE = '<w:color w:val="FFFFFF"/>'


def build_formatted_run(text, properties):
    return build_run(text, f"<w:rPr>{properties}</w:rPr>")


def build_field(instruction, result="", data=""):
    return (
        f'<w:r><w:fldChar w:fldCharType="begin">{data}</w:fldChar></w:r>'
        f"<w:r><w:instrText>{instruction}</w:instrText></w:r>"
        f'<w:r><w:fldChar w:fldCharType="separate"/></w:r>{build_run(result)}'
        '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


def read_paragraph(runs, style="", **parts):
    body = f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr>{runs}</w:p>'
    return read_document("a.docx", build_docx(body, styles=STYLES, **parts))


@pytest.mark.parametrize(
    ("properties", "kind"),
    [
        ("<w:strike/>", "struck_text"),
        ('<w:dstrike w:val="true"/>', "struck_text"),
        ('<w:rStyle w:val="Derived"/>', "struck_text"),
        ('<w:rStyle w:val="Hidden"/>', "hidden_text"),
        (WHITE, "hidden_text"),
    ],
)
def test_omitted_runs_are_counted(properties, kind):
    omitted = build_formatted_run("5", properties) + build_formatted_run("0", properties)
    document = read_paragraph(build_run("$") + omitted + build_run("75"))
    assert document.text == "$75"
    assert [(x.kind, "1 word " in x.reason) for x in document.skipped] == [(kind, True)]


@pytest.mark.parametrize(
    ("style", "properties"),
    [
        ("Struck", '<w:strike w:val="0"/>'),
        ("Struck", '<w:rStyle w:val="Struck"/>'),
        ("", "<w:rPrChange><w:rPr><w:strike/></w:rPr></w:rPrChange>"),
        ("Banner", WHITE),
        ("", f'{WHITE}<w:highlight w:val="black"/>'),
    ],
)
def test_visible_run_is_preserved(style, properties):
    document = read_paragraph(build_formatted_run("Shown", properties), style)
    assert (document.text, document.skipped) == ("Shown", ())


def test_paragraph_style_strikes_its_runs():
    body = build_paragraph("Old.", '<w:pStyle w:val="Struck"/>') + build_paragraph("New.")
    assert extract_text("a.docx", build_docx(body, styles=STYLES)) == "New."


def test_struck_footnote_is_omitted_and_keeps_its_number():
    notes = "".join(f'<w:footnote w:id="{x}">{build_paragraph(x)}</w:footnote>' for x in "ab")
    runs = (
        '<w:r><w:rPr><w:strike/></w:rPr><w:footnoteReference w:id="a"/></w:r>'
        '<w:r><w:rPr><w:rStyle w:val="Raised"/></w:rPr><w:footnoteReference w:id="b"/></w:r>'
    )
    assert read_paragraph(build_run("5") + runs, footnotes=notes).text == "5[2]\n\n[Footnote 2] b"


@pytest.mark.parametrize("properties", ['<w:rStyle w:val="Raised"/>', '<w:position w:val="8"/>'])
def test_exponent_in_several_runs_is_marked_once(properties):
    raised = build_formatted_run("-", properties) + build_formatted_run("6", properties)
    assert read_paragraph(build_run("10") + raised).text == "10^-6"


ENTRIES = '<w:listEntry w:val="Weekly"/><w:listEntry w:val="Monthly"/>'
CHOICES = '<w:dropDownList w:lastValue="q"><w:listItem w:displayText="Quarterly" w:value="q"/>'


def build_control(properties, content=""):
    return f"<w:sdt><w:sdtPr>{properties}</w:sdtPr><w:sdtContent>{content}</w:sdtContent></w:sdt>"


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (
            build_field("FORMDROPDOWN", "", f"<w:ffData><w:ddList>{ENTRIES}</w:ddList></w:ffData>"),
            "Weekly",
        ),
        (
            build_field(
                "FORMDROPDOWN",
                "Monthly",
                f'<w:ffData><w:ddList><w:result w:val="1"/>{ENTRIES}</w:ddList></w:ffData>',
            ),
            "Monthly",
        ),
        (build_field("FORMTEXT", "Acme", "<w:ffData><w:textInput/></w:ffData>"), "Acme"),
        (build_control('<w:checkbox><w:checked w:val="1"/></w:checkbox>', build_run("þ")), "☒"),
        (build_control(f"{CHOICES}</w:dropDownList>"), "Quarterly"),
        (build_control(f"{CHOICES}</w:dropDownList>", build_run("Typed")), "Typed"),
    ],
    ids=range(6),
)
def test_form_fields_give_their_values(runs, text):
    assert read_paragraph(runs).text == text


def test_headers_and_footers_are_read_once_without_page_numbers():
    word = Document()
    word.add_paragraph("Body.")
    first, second = word.sections[0], word.add_section()
    second.header.is_linked_to_previous = False
    for section in (word.sections[0], second):
        section.header.paragraphs[0].text = "DRAFT"
    first.first_page_header.paragraphs[0].text = "Not displayed"
    runs = build_run("Acme | Page ") + build_field("PAGE", "2") + build_run(" of ")
    runs += f'<w:fldSimple w:instr="NUMPAGES">{build_run("9")}</w:fldSimple>'
    runs += '<w:r><w:pict><w:textpath string="DO NOT COPY"/></w:pict></w:r>'
    word.sections[0].footer._element.append(parse_xml(f"<w:p {WORD}>{runs}</w:p>"))
    document = read_document("a.docx", to_bytes(word))
    assert document.text == "[Header] DRAFT\n\nBody.\n\n[Footer] Acme"
    assert [(x.kind, "3 words" in x.reason) for x in document.skipped] == [("watermark", True)]
