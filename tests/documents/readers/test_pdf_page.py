"""Reading order, form values, omitted text and font maps of PDF pages."""

import io
import textwrap
from pathlib import Path

import pypdfium2
import pytest
import reportlab
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

from leadline.documents import read_document
from leadline.documents.readers.base import InputFile
from leadline.documents.readers.pdf.pages import iter_parts
from leadline.documents.readers.pdf.right_to_left import Token, build_cells
from tests.documents.samples import build_image, build_lines, build_pdf

CASES = Path(__file__).parents[1] / "cases"
FIRST = (
    "The seller gives a warranty of two years on every pump that it delivers to the site, and "
    "repairs any fault that is reported in writing within that period, but this warranty applies"
)
SECOND = (
    "only if the buyer has first paid the whole price and has collected the goods from the depot "
    "within ten days of the notice, unless both parties agree on a later date for the collection."
)
BODY = build_lines(700, *textwrap.wrap(f"{FIRST} {SECOND}", 80))


def read_page(*items):
    return read_document("a.pdf", build_pdf(items))


def get_words(document):
    return " ".join(document.text.split())


def get_notes(document):
    return {item.kind: int(item.reason.split()[1]) for item in document.skipped}


def extract_first_page(data):
    return list(iter_parts(InputFile(data, ".pdf"), 0, 1))[1]


def build_raw_pdf(content, annotations="", catalog="", font="", objects=()):
    """Build a one-page PDF without a cross-reference table. `objects` are numbered from 6."""
    bodies = [
        f"<</Type/Catalog/Pages 2 0 R{catalog}>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 595 842]/Contents 4 0 R"
        f"/Resources<</Font<</F1 5 0 R>>>>/Annots[{annotations}]>>",
        build_stream(content),
        f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica{font}>>",
        *objects,
    ]
    text = "".join(f"{number} 0 obj\n{body}\nendobj\n" for number, body in enumerate(bodies, 1))
    return f"%PDF-1.7\n{text}trailer<</Root 1 0 R>>\n%%EOF".encode("latin-1")


def build_stream(content, entries=""):
    return f"<<{entries}/Length {len(content)}>>\nstream\n{content}\nendstream"


def build_text(text, y=700, x=72):
    return f"BT /F1 11 Tf {x} {y} Td ({text}) Tj ET "


def build_appearance(text):
    entries = "/Subtype/Form/BBox[0 0 200 18]/Resources<</Font<</F1 5 0 R>>>>"
    return build_stream(build_text(text, 5, 2), entries)


def draw_text(text, x, y, *, size=11, gray=0, alpha=1, degrees=0, mode=0):
    def draw(canvas):
        canvas.saveState()
        canvas.setFillColorRGB(gray, gray, gray, alpha)
        canvas.translate(x, y)
        canvas.rotate(degrees)
        canvas.setFont("Helvetica", size)
        canvas.drawString(0, 0, text, mode=mode)
        canvas.restoreState()

    return draw


def draw_box(x, y, width, height, *, gray=0, alpha=1):
    def draw(canvas):
        canvas.saveState()
        canvas.setFillColorRGB(gray, gray, gray, alpha)
        canvas.rect(x, y, width, height, stroke=0, fill=1)
        canvas.restoreState()

    return draw


def measure_x(text):
    return 72 + pdfmetrics.stringWidth(text, "Helvetica", 11)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("two_columns_right_drawn_first", "this warranty applies only if the buyer has first paid"),
        ("page_rotate_90", "the van stands on level ground"),
        (
            "form_text_fields",
            "Applicant: Robin Example Employer: Harbour Ltd Yearly income: 48,000",
        ),
        ("form_check_boxes", "[ ] Fire [x] Flood [ ] Theft"),
        ("form_value_without_appearance", "Received by: Robin Example"),
        ("typed_on_text_annotation", "Received by: Robin Example, 4 May 2026"),
        ("watermark_tiled", "and unloads them there."),
        ("arabic_lam_alef", "خلال ثلاثة أيام"),
        ("struck_out_words", "a deposit of two months of rent. Pets are allowed"),
        ("minus_sign_without_letter_code", "North | -4.2% | 12 South | 1.8% | 19 West | -0.7%"),
    ],
)
def test_case_file_contains_expected_text(name, expected):
    assert expected in get_words(read_document("a.pdf", (CASES / f"{name}.pdf").read_bytes()))


def build_column(text, x, offset=0):
    return [(700 - 14 * n - offset, line, 11, x) for n, line in enumerate(textwrap.wrap(text, 42))]


@pytest.mark.parametrize("offset", [0, 7])
def test_columns_drawn_row_by_row_are_separated(offset):
    rows = sorted(build_column(FIRST, 72) + build_column(SECOND, 310, offset), key=lambda x: -x[0])
    assert get_words(read_page((760, "Warranty", 16), *rows)) == f"Warranty {FIRST} {SECOND}"


@pytest.mark.parametrize("draw_order", ["rows", "backwards"])
def test_three_columns_are_read_from_left_to_right(draw_order):
    lines = textwrap.wrap(f"{FIRST} {SECOND}", 30)
    items = [(700 - 14 * (n % 5), line, 10, 50 + 170 * (n // 5)) for n, line in enumerate(lines)]
    items.sort(key=lambda item: -item[0 if draw_order == "rows" else 3])
    assert get_words(read_page(*items)) == f"{FIRST} {SECOND}"


def test_table_of_sentences_keeps_its_rows():
    rows = [
        (f"The pump number {n} makes a noise", f"Replace the seal of valve {n}") for n in "ABCD"
    ]
    items = [
        (700 - 14 * index, cell, 11, x)
        for index, row in enumerate(rows)
        for cell, x in zip(row, (72, 310), strict=True)
    ]
    lines = read_page(*items).text.replace(" | ", " ").splitlines()
    assert lines == [" ".join(row) for row in rows]


@pytest.mark.parametrize("page_rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("text_rotation", [0, 90, 180, 270])
def test_rotated_page_keeps_line_order(page_rotation, text_rotation):
    def rotate(canvas):
        canvas.translate(297, 421)
        canvas.rotate(text_rotation)

    lines = [(100 - 14 * n, line, 11, -200) for n, line in enumerate(textwrap.wrap(FIRST, 60))]
    pdf = pypdfium2.PdfDocument(build_pdf([rotate, *lines]))
    pdf[0].set_rotation(page_rotation)
    pdf.save(stream := io.BytesIO())
    assert get_words(read_document("a.pdf", stream.getvalue())) == FIRST


@pytest.mark.parametrize(
    ("base", "exponent", "rest", "expected"),
    [
        ("The fee is $500", "2", " for each year", "The fee is $500^2 for each year"),
        ("The fee is $500", "2", ", paid yearly", "The fee is $500^2, paid yearly"),
        ("The rate is 10", "-3", " per hour", "The rate is 10^-3 per hour"),
        ("The size is 2", "10", "", "The size is 2^10"),
    ],
)
@pytest.mark.parametrize("rise", [2.5, 4])
def test_superscript_is_separated_from_number(base, exponent, rest, expected, rise):
    content = (
        f"BT /F1 11 Tf 72 700 Td ({base}) Tj /F1 7 Tf {rise} Ts ({exponent}) Tj "
        f"/F1 11 Tf 0 Ts ({rest}) Tj ET"
    )
    assert read_document("a.pdf", build_raw_pdf(content)).text == expected


def test_choice_fields_show_selected_option():
    def draw_fields(canvas):
        for value, x in (("monthly", 130), ("yearly", 230)):
            canvas.acroForm.radio(
                name="term", value=value, selected=value == "yearly", x=x, y=697, size=12
            )
        options = [("France", "FR"), ("Norway", "NO")]
        canvas.acroForm.choice(name="country", value="NO", options=options, x=130, y=664, height=18)

    labels = (
        (700, "Billing:"),
        (700, "Monthly", 11, 146),
        (700, "Yearly", 11, 246),
        (670, "Country:"),
    )
    text = get_words(read_page(*labels, draw_fields)).replace(" | ", " ")
    assert text == "Billing: [ ] Monthly [x] Yearly Country: Norway"


def draw_field(value, x, y, **options):
    return lambda canvas: canvas.acroForm.textfield(
        value=value, x=x, y=y, width=100, height=16, **options
    )


def test_values_replace_blanks_within_line():
    label = "Name: ________________ Date: ________________"
    fields = draw_field("Robin", 106, 696), draw_field("4 May", 236, 696)
    assert (
        get_words(read_page((700, label), *fields)).replace(" | ", " ") == "Name: Robin Date: 4 May"
    )


def test_values_follow_labels_above_them():
    labels = (700, "First name", 8), (700, "Last name", 8, 250)
    document = read_page(*labels, draw_field("Robin", 72, 680), draw_field("Example", 250, 680))
    assert get_words(document).replace(" | ", " ") == "First name Robin Last name Example"


def test_password_and_hidden_fields_are_not_read():
    password = draw_field("secret", 130, 696, fieldFlags="password")
    hidden = draw_field("internal", 240, 696, annotationFlags="hidden")
    assert read_page((700, "Code:"), password, hidden).text == "Code:"


def test_flattened_values_follow_their_labels():
    labels = build_lines(700, "Applicant:", "Employer:", "Income:")
    values = [(y, text, 11, 180) for y, text, _ in build_lines(700, "Robin", "Harbour", "48,000")]
    text = get_words(read_page(*labels, *values)).replace(" | ", " ")
    assert text == "Applicant: Robin Employer: Harbour Income: 48,000"


def test_formatted_field_reads_as_displayed():
    widget = (
        "<</Type/Annot/Subtype/Widget/FT/Tx/T(rate)/V(0.15)/Rect[110 695 310 713]/AP<</N 7 0 R>>"
        "/AA<</F<</S/JavaScript/JS(AFPercent_Format\\(0, 0\\))>>>>>>"
    )
    form, objects = "/AcroForm<</Fields[6 0 R]>>", [widget, build_appearance("15%")]
    data = build_raw_pdf(build_text("Rate:"), "6 0 R", form, objects=objects)
    assert read_document("a.pdf", data).text == "Rate: 15%"


@pytest.mark.parametrize(
    "watermark",
    [
        draw_text("DRAFT", 150, 560, size=80, gray=0.8, degrees=45),
        draw_text("DRAFT", 150, 560, size=80, degrees=30, mode=1),
        draw_text("DRAFT", 150, 200, size=80, alpha=0.2, degrees=45),
        draw_text("DRAFT", 150, 660, size=60, gray=0.85),
    ],
)
def test_watermark_is_omitted_and_counted(watermark):
    document = read_page(*BODY[:2], watermark, *BODY[2:])
    assert get_words(document) == f"{FIRST} {SECOND}"
    assert get_notes(document) == {"watermark": 1}


def test_diagonal_chart_labels_and_faint_title_are_read():
    labels = [draw_text(f"Year {2020 + n}", 100 + 60 * n, 300, degrees=45) for n in range(4)]
    document = read_page(draw_text("Terms", 72, 760, size=40, gray=0.7), *BODY, *labels)
    assert document.text.count("Year 202") == 4
    assert document.text.startswith("Terms")
    assert not document.skipped


PRICE = (700, "The price is 500 750 euros.")
STRIKE_LEFT, STRIKE_RIGHT = measure_x("The price is "), measure_x("The price is 500")


@pytest.mark.parametrize(
    "strike",
    [
        lambda canvas: canvas.line(STRIKE_LEFT, 703, STRIKE_RIGHT, 703),
        lambda canvas: canvas.lines([(STRIKE_LEFT, 703, STRIKE_RIGHT, 703), (72, 90, 99, 90)]),
        draw_box(STRIKE_LEFT, 703, STRIKE_RIGHT - STRIKE_LEFT, 0.6),
    ],
)
def test_struck_text_is_omitted_and_counted(strike):
    document = read_page(PRICE, strike)
    assert document.text == "The price is 750 euros."
    assert get_notes(document) == {"struck_text": 1}


def test_struck_part_of_word_leaves_no_space():
    strike = measure_x("Pay $"), 703, measure_x("Pay $500"), 703
    assert read_page((700, "Pay $500750 now"), lambda x: x.line(*strike)).text == "Pay $750 now"


def test_watermark_drawn_letter_by_letter_is_omitted():
    letters = [
        draw_text(letter, 200, 720 - 90 * index, size=120, alpha=0.3, degrees=270)
        for index, letter in enumerate("DRAFT")
    ]
    assert get_words(read_page(*BODY, *letters)) == f"{FIRST} {SECOND}"


def test_right_to_left_tokens_are_ordered_by_position():
    extents = {
        "אחרי": (0, 20),
        "New": (24, 40),
        "York": (44, 60),
        "500": (64, 80),
        "לפני": (84, 99),
    }
    tokens = [Token(text, 9 * n, 9 * n + 4, *extents[text], 0) for n, text in enumerate(extents)]
    assert [cell.text for cell in build_cells(tokens, 10, 8)] == ["לפני 500 New York אחרי"]


def test_strike_out_annotation_omits_text():
    rect = f"{STRIKE_LEFT} 697 {STRIKE_RIGHT} 711"
    data = build_raw_pdf(build_text(PRICE[1]), f"<</Type/Annot/Subtype/StrikeOut/Rect[{rect}]>>")
    assert read_document("a.pdf", data).text == "The price is 750 euros."


@pytest.mark.parametrize(
    "line",
    [(STRIKE_LEFT, 699, STRIKE_RIGHT, 699), (72, 709, 200, 709), (40, 703, 550, 703)],
    ids=["underline", "overline", "grid line"],
)
def test_other_lines_do_not_strike_text(line):
    assert read_page(PRICE, lambda canvas: canvas.line(*line)).text == PRICE[1]


@pytest.mark.parametrize(
    "items",
    [
        [draw_text("Pay nothing", 72, 600, gray=1)],
        [draw_text("Pay nothing", 72, 600, mode=3)],
        [draw_text("Pay nothing", 72, 600, alpha=0)],
        [draw_text("Pay nothing", 72, 900)],
        [draw_text("Pay nothing", 90, 700, gray=1)],
        [(600, "Pay nothing"), draw_box(70, 595, 100, 16)],
        [(600, "Pay nothing"), draw_box(70, 595, 100, 16, gray=1)],
        [draw_box(70, 595, 100, 16), (600, "Pay nothing")],
    ],
)
def test_invisible_text_is_omitted_and_counted(items):
    document = read_page(*items, PRICE)
    assert document.text == PRICE[1]
    assert get_notes(document) == {"hidden_text": 2}


def test_box_over_part_of_line_hides_only_that_part():
    box = draw_box(STRIKE_LEFT - 1, 697, STRIKE_RIGHT - STRIKE_LEFT + 2, 13)
    assert read_page(PRICE, box).text == "The price is 750 euros."


def draw_scan(canvas):
    canvas.drawImage(ImageReader(build_image()), 0, 0, 595, 842)


@pytest.mark.parametrize(
    "items",
    [
        [draw_box(70, 695, 200, 16, gray=0.2), draw_text(PRICE[1], 72, 700, gray=1)],
        [PRICE, draw_box(70, 695, 200, 16, gray=0.5, alpha=0.4)],
        [draw_scan, draw_text(PRICE[1], 72, 700, mode=3)],
        [PRICE, draw_scan],
    ],
    ids=["white on dark", "highlight", "OCR layer", "OCR layer under scan"],
)
def test_visible_text_and_ocr_layer_are_read(items):
    page = extract_first_page(build_pdf(items))
    assert [line.text for line in page.lines] == [PRICE[1]]
    assert not page.omitted_texts


def build_mapped_pdf(content, mapping, font=""):
    pairs = " ".join(f"<{ord(code):02X}> <{ord(char):04X}>" for code, char in mapping.items())
    cmap = (
        "begincmap 1 begincodespacerange <00> <FF> endcodespacerange "
        f"{len(mapping)} beginbfchar {pairs} endbfchar endcmap"
    )
    return build_raw_pdf(content, font=f"{font}/ToUnicode 6 0 R", objects=[build_stream(cmap)])


@pytest.mark.parametrize("shift", [-64, -29, 1, 3, 128])
def test_wrong_font_map_requests_ocr(shift):
    content = "".join(build_text(text, y) for y, text, _ in BODY)
    mapping = {char: chr(ord(char) + shift) for char in set(FIRST + SECOND) if char.islower()}
    page = extract_first_page(build_mapped_pdf(content, mapping))
    assert page.ocr_reason == "has a font that maps to wrong characters."
    assert not page.lines


@pytest.mark.parametrize(
    "text",
    [
        "Strc prst skrz krk, zmrzl vlk zhltl hrst zrn. Szczebrzeszyn bezwzgledny chrzaszcz",
        "QXZ-4471 WHQ-9920 BKDL-68 PQRS-118 XKCD-2210 MNBV-86 ZZTP-6081 GHJK-77 FWD-8",
        "aGVsbG8gd29ybGQgdGhpcyBpcyBiYXNlNjQgZW5jb2RlZA9f8e7d6c5b4a3928171615",
        "Où êtes-vous allé cet été? À côté, près d'Orléans, où naît déjà une forêt ôtée",
    ],
)
@pytest.mark.parametrize("font", ["Times-Italic", "Courier", "Vera"])
def test_other_languages_and_codes_request_no_ocr(text, font):
    pdfmetrics.registerFont(TTFont("Vera", Path(reportlab.__file__).parent / "fonts/Vera.ttf"))
    items = [
        lambda canvas: canvas.setFont(font, 9),
        lambda canvas: canvas.drawString(40, 700, text),
    ]
    page = extract_first_page(build_pdf(items))
    assert (page.ocr_reason, [line.text for line in page.lines]) == (None, [text])


@pytest.mark.parametrize(
    ("glyph", "char", "expected"),
    [("minus", "2", "-14.2%"), ("minus", "\xad", "-14.2%"), ("plusminus", "\x03", "\ufffd14.2%")],
)
def test_sign_with_wrong_code_is_not_dropped(glyph, char, expected):
    content = "BT /F1 11 Tf 72 700 Td (Change ) Tj (~) Tj (14.2%) Tj ET"
    data = build_mapped_pdf(content, {"~": char}, f"/Encoding<</Differences[126/{glyph}]>>")
    assert read_document("a.pdf", data).text == f"Change {expected}"


def test_missing_page_tree_is_rebuilt_and_reported():
    data = build_raw_pdf(build_text(PRICE[1])).replace(b"/Pages 2 0 R", b"/Pages 99 0 R")
    document = read_document("a.pdf", data)
    assert document.text == PRICE[1]
    assert "pages may be missing" in document.skipped[0].reason


@pytest.mark.parametrize(
    ("content", "catalog"),
    [
        (f"q 0 0 50 50 re W n {build_text('Old price 900', 600)} Q", ""),
        ("BT /F1 1 Tf 72 600 Td (Old price 900) Tj ET", ""),
        (f"/OC /L1 BDC {build_text('Old price 900', 600)} EMC", "/D<</OFF[6 0 R]>>"),
    ],
    ids=["clipped", "tiny", "hidden layer"],
)
def test_clipped_tiny_and_layered_text_is_omitted(content, catalog):
    document = read_document("a.pdf", build_layered_pdf(content, catalog))
    assert (document.text, get_notes(document)) == ("The fee is 500.", {"hidden_text": 3})


@pytest.mark.parametrize(
    "content",
    [
        f"q 0 0 130 842 re W n {build_text('Old price 900', 600)} Q",
        f"/OC /L1 BDC {build_text('Old price 900', 600)} EMC",
    ],
    ids=["partly clipped", "visible layer"],
)
def test_partly_clipped_text_and_visible_layer_are_read(content):
    document = read_document("a.pdf", build_layered_pdf(content, "/D<</ON[6 0 R]>>"))
    assert (get_words(document), document.skipped) == ("The fee is 500. Old price 900", ())


def build_layered_pdf(content, configuration):
    data = build_raw_pdf(
        build_text("The fee is 500.") + content,
        catalog=f"/OCProperties<</OCGs[6 0 R]{configuration}>>" * bool(configuration),
        objects=["<</Type/OCG/Name(Draft)>>"],
    )
    return data.replace(b"/Resources<<", b"/Resources<</Properties<</L1 6 0 R>>")


def test_blocks_are_read_from_top_to_bottom():
    document = read_page((100, "Signed by Robin."), *BODY, (780, "Acme Pumps Limited"))
    assert get_words(document) == f"Acme Pumps Limited {FIRST} {SECOND} Signed by Robin."


def test_footer_that_is_drawn_first_does_not_separate_columns():
    left = build_lines(700, *textwrap.wrap(FIRST, 40))
    right = [(*line[:2], 11, 320) for line in build_lines(700, *textwrap.wrap(SECOND, 40))]
    document = read_page((100, "Signed by Robin."), *left, *right)
    assert get_words(document) == f"{FIRST} {SECOND} Signed by Robin."


def test_running_title_beside_prose_is_no_table():
    side_notes = [(698, "Pump", 13, 520), (683, "terms", 13, 520), (BODY[3][0], "163", 13, 520)]
    document = read_page(*BODY, *side_notes)
    assert (get_words(document), document.tables) == (f"{FIRST} {SECOND} Pump terms 163", ())


def build_cell_items(rows, lefts, top=700):
    return [
        (top - 15 * index, text, 11, left)
        for index, row in enumerate(rows)
        for text, left in zip(row, lefts, strict=True)
        if text
    ]


def test_range_is_one_cell_but_dash_under_its_own_header_is_not():
    body = [("Notes", "2020", "–", "2022", "410"), ("Bonds", "2019", "–", "2047", "520")]
    cells = build_cell_items(body, (72, 200, 245, 272, 400))
    header = build_cell_items([("Debt", "Maturities", "Amount")], (72, 225, 400), 720)
    assert "\nNotes | 2020 – 2022 | 410\n" in read_page(*header, *cells).text
    header = build_cell_items([("Debt", "A", "B", "C", "Sum")], (72, 200, 245, 272, 400), 720)
    assert "\nNotes | 2020 | – | 2022 | 410\n" in read_page(*header, *cells).text


def test_rotated_column_names_are_headers():
    rows = [("Pump", "12", "30"), ("Valve", "14", "45"), ("Hose", "16", "60")]
    names = [draw_text(text, x, 716, degrees=90) for text, x in (("Weight", 210), ("Price", 310))]
    document = read_page(*names, *build_cell_items(rows, (72, 200, 300)))
    cell = document.find_cell(document.text.index("45"))
    assert (cell.row, cell.column) == ("Valve", "Price")
