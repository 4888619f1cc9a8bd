from concurrent.futures import ThreadPoolExecutor

import pypdfium2
import pytest
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.lib.utils import ImageReader

from leadline.core.errors import UnreadableError
from leadline.documents import read_document
from tests.documents.samples import (
    build_lines,
    build_pdf,
    extract_text,
    get_page_text,
    list_titles,
    to_bytes,
)
from tests.documents.scans import hide_tesseract, render_lines

FRUITS = ["apples", "pears", "plums", "figs", "dates", "limes"]
FULL = "The supplier shall keep complete records of every delivery that it makes and"


def read_pages(*pages, **options):
    return read_document("a.pdf", build_pdf(*pages, **options))


def build_body(fruit, y=700):
    return build_lines(
        y, f"This page is about {fruit} and how they are", f"sold, since {fruit} spoil."
    )


def draw_scan(canvas):
    canvas.drawImage(ImageReader(render_lines()), 0, 0, 595, 842)


def build_row(y, *cells):
    return [(y, cell, 11, 72 + 130 * column) for column, cell in enumerate(cells)]


@pytest.mark.parametrize("footer", ["{}", "- {} -", "Page {} of 40", "Acme Ltd | {}"])
def test_running_footer_is_removed_and_sets_page_labels(footer):
    pages = [
        [(800, "Supply agreement"), *build_body(fruit), (40, footer.format(n))]
        for n, fruit in enumerate(FRUITS, 11)
    ]
    document = read_pages(*pages)
    assert document.text == read_pages(*map(build_body, FRUITS)).text
    assert document.layout.page_labels == ("11", "12", "13", "14", "15", "16")


@pytest.mark.parametrize("heading", ["Article {}", "Invoice {}", "{}. Scope", "Rules of Annex {}"])
def test_heading_numbered_like_pages_is_preserved(heading):
    pages = [
        [(800, heading.format(n)), *build_body(fruit), (40, str(n))]
        for n, fruit in enumerate(FRUITS, 1)
    ]
    document = read_pages(*pages)
    for n in range(1, 7):
        assert get_page_text(document, n).startswith(heading.format(n))


@pytest.mark.parametrize("pitch", [14, 24])
def test_repeated_table_header_is_preserved(pitch):
    pages = [
        [
            *build_row(790, "Item", "Count", "Price"),
            *build_row(790 - pitch, fruit, "4", "9"),
            *build_row(790 - 2 * pitch, "Boxes", "2", "1"),
        ]
        for fruit in FRUITS
    ]
    assert read_pages(*pages).text.count("Item | Count | Price") == 6


def test_single_repeated_line_is_preserved():
    assert (
        read_pages(*[[(790, "Payment is due in 30 days.")]] * 4).text.count("Payment is due") == 4
    )


def test_repeated_top_sentence_is_preserved():
    pages = [
        [(790, "The tenant shall pay the rent on time."), *build_body(fruit)] for fruit in FRUITS
    ]
    assert "The tenant shall pay the rent on time." in read_pages(*pages).text


def test_short_document_preserves_top_lines():
    assert (
        read_pages(*([(800, "Price list"), *build_body(f)] for f in FRUITS[:2])).text.count(
            "Price list"
        )
        == 2
    )


def test_declared_page_labels_take_precedence():
    def add_labels(canvas):
        canvas.addPageLabel(0, style="ROMAN_LOWER")
        canvas.addPageLabel(2, style="ARABIC", prefix="A-")

    document = read_pages(
        [add_labels, *build_body("figs")], build_body("plums"), build_body("limes")
    )
    assert document.layout.page_labels == ("i", "ii", "A-1")


def test_sentence_continues_across_footnotes_and_pages():
    first = [
        *build_lines(200, "Records matter.", FULL, FULL),
        (120, "1 See the annex.", 8),
        (40, "1"),
    ]
    document = read_pages(first, [*build_lines(760, "show them on request."), (40, "2")])
    assert f"{FULL}\nshow them on request." in document.text
    assert "See the annex" in get_page_text(document, 1)
    assert get_page_text(document, 2) == "show them on request."


def test_paragraphs_are_separated_by_blank_lines():
    document = read_pages(
        [*build_lines(700, FULL, "keep them."), *build_lines(660, FULL, "file them.")]
    )
    assert document.text == f"{FULL}\nkeep them.\n\n{FULL}\nfile them."


@pytest.mark.parametrize(
    ("end", "start", "expected"),
    [
        ("an obli-", "gation", "an obligation"),
        ("a third-", "party claim", "a third-party claim"),
        ("a sub-", "processor, or any sub-processor", "a sub-processor,"),
        ("the pre-", "and post-tax sum", "the pre-\nand post-tax"),
        ("the anti-", "Semitic", "anti-Semitic"),
        ("pages 10-", "20", "10-20"),
        ("https://a.org/terms-", "of-use", "terms-of-use"),
    ],
)
def test_line_end_hyphens(end, start, expected):
    assert expected in read_pages(build_lines(700, f"{FULL} {end}", start)).text


def test_word_is_dehyphenated_across_pages():
    assert (
        "obligation"
        in read_pages(
            build_lines(100, FULL, f"{FULL} obli-"), build_lines(760, "gation ends.")
        ).text
    )


def test_superscript_is_separated_from_amount():
    def draw(canvas):
        text = canvas.beginText(72, 700)
        text.setFont("Helvetica", 11)
        text.textOut("The fee is $500")
        text.setFont("Helvetica", 7)
        text.setRise(4)
        text.textOut("2")
        text.setFont("Helvetica", 11)
        text.setRise(0)
        text.textOut(" a month.")
        canvas.drawText(text)

    assert read_pages([draw]).text == "The fee is $500^2 a month."


def test_small_bullet_does_not_split_item():
    page = [(700, "*", 7), (700, FULL, 11, 80), (686, "Acme keeps copies.", 11, 80)]
    assert read_pages(page).text == f"* {FULL}\nAcme keeps copies."


def test_tab_after_clause_number_is_not_cell_separator():
    assert read_pages(build_row(700, "4.1", "Payment is due.")).text == "4.1 Payment is due."


def test_rotated_page_has_same_text():
    def rotate_page(canvas):
        canvas.translate(595, 0)
        canvas.rotate(90)

    page = [*build_body("figs", 400), *build_row(300, "Figs", "4", "9")]
    assert read_pages([rotate_page, *page]).text == read_pages(page).text


def test_headings_come_from_bookmarks_and_font_size():
    def add_bookmark(canvas):
        canvas.bookmarkPage("here")
        canvas.addOutlineEntry("Fruit", "here")

    document = read_pages(
        [
            add_bookmark,
            (740, "Fruit"),
            *build_body("figs"),
            (600, "Storage", 15),
            *build_body("x", 570),
        ]
    )
    assert list_titles(document) == ["Fruit", "Storage"]
    assert document.layout.sections[1].parent == 0


def test_scanned_pages_are_skipped_but_blank_pages_are_not(monkeypatch):
    hide_tesseract(monkeypatch)
    document = read_pages(
        build_body("figs"),
        [draw_scan],
        [],
        [draw_scan, (400, "COPY", 40), (40, "4")],
        build_body("limes"),
    )
    assert [(item.page, "scanned" in item.reason) for item in document.skipped] == [
        (2, True),
        (4, True),
    ]
    assert document.layout.get_page_number(document.text.index("limes")) == 5


def test_ocr_text_layer_is_read():
    def draw_ocr_layer(canvas):
        canvas.drawString(72, 400, "Signed in Lyon", mode=3)

    document = read_pages([draw_scan, draw_ocr_layer])
    assert (document.text, document.skipped) == ("Signed in Lyon", ())


@pytest.mark.parametrize(
    ("pages", "cause"),
    [([[draw_scan, (40, str(n))] for n in (1, 2, 3)], "scanned"), ([[], []], "blank")],
)
def test_file_without_text_is_unreadable(monkeypatch, pages, cause):
    hide_tesseract(monkeypatch)
    with pytest.raises(UnreadableError, match=cause):
        read_pages(*pages)


def test_form_field_values_are_read():
    def add_field(canvas):
        canvas.acroForm.textfield(name="tenant", value="Ada Byron", x=150, y=690)

    assert "Ada Byron" in read_pages([(700, "Tenant:"), add_field]).text


def test_attached_documents_are_reported():
    portfolio = pypdfium2.PdfDocument(build_pdf([(700, "Open this portfolio in Acrobat.")]))
    for name in ("terms.pdf", "press.joboptions"):
        portfolio.new_attachment(name).set_data(b"data")
    (skipped,) = read_document("a.pdf", to_bytes(portfolio)).skipped
    assert skipped.reason.startswith("terms.pdf: is damaged")


def test_passwords():
    locked = build_pdf(build_body("figs"), encrypt="sesame")
    assert "figs" in extract_text("a.pdf", locked, password="sesame")
    with pytest.raises(UnreadableError, match="`password`") as raised:
        extract_text("a.pdf", locked)
    assert raised.value.kind == "encrypted"
    print_locked = build_pdf(
        build_body("figs"), encrypt=StandardEncryption("", "owner", canPrint=0)
    )
    assert "figs" in extract_text("a.pdf", print_locked, password="meant for another file")


def test_concurrent_reads_return_same_text():
    data = build_pdf(*map(build_body, FRUITS))
    with ThreadPoolExecutor(4) as pool:
        texts = set(pool.map(lambda _: extract_text("a.pdf", data), range(12)))
    assert texts == {extract_text("a.pdf", data)}
