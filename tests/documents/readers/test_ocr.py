"""What OCR reads from PDFs and images, with the real Tesseract."""

import pytest
from PIL import Image, ImageChops, ImageOps

from leadline.core.errors import UnreadableError
from leadline.documents import limits, read_document
from tests.documents.samples import build_lines, build_pdf, extract_text, get_page_text
from tests.documents.scans import (
    ENGLISH_LINES,
    GERMAN_LINES,
    build_photograph,
    draw_picture,
    draw_scanned_page,
    encode_image,
    hide_tesseract,
    render_items,
    render_lines,
    requires_tesseract,
    select_languages,
)

ENGLISH_TEXT = "\n".join(ENGLISH_LINES)
PROSE = ("This paragraph is real text, and it is long enough for a body.", "It has two lines here.")
TABLE_ROWS = (
    ("Region", "Revenue", "Cost"),
    ("North", "1,204", "860"),
    ("South", "", "455"),
    ("East", "3,917", "2,048"),
    ("West", "768", "512"),
)


def render_table(is_ruled):
    items = [
        (110 - 20 * row, cell, 12, 25 + 110 * column)
        for row, cells in enumerate(TABLE_ROWS)
        for column, cell in enumerate(cells)
    ]
    if is_ruled:
        items.append(lambda canvas: canvas.grid([20, 130, 240, 350], list(range(24, 125, 20))))
    return render_items(items, (370, 140))


@requires_tesseract
def test_scanned_page_is_read_and_marked():
    data = build_pdf(build_lines(600, *PROSE), [draw_scanned_page()])
    document = read_document("a.pdf", data)
    assert get_page_text(document, 2) == ENGLISH_TEXT
    assert [document.text[a:b] for a, b in document.layout.ocr_spans] == [ENGLISH_TEXT]
    assert document.skipped == ()


@requires_tesseract
def test_picture_of_text_is_read_between_its_paragraphs():
    page = [*build_lines(700, *PROSE), draw_picture(render_lines()), (300, "The last line.")]
    document = read_document("a.pdf", build_pdf(page))
    assert document.text == "\n\n".join(["\n".join(PROSE), ENGLISH_TEXT, "The last line."])
    assert [document.text[a:b] for a, b in document.layout.ocr_spans] == [ENGLISH_TEXT]


@requires_tesseract
@pytest.mark.parametrize("is_ruled", [True, False])
def test_picture_of_table_keeps_rows_and_columns(is_ruled):
    document = read_document("a.pdf", build_pdf([draw_picture(render_table(is_ruled))]))
    rows = [tuple(map(str.strip, line.split("|"))) for line in document.text.split("\n")]
    assert tuple(rows) == TABLE_ROWS
    [table] = document.layout.tables
    assert document.layout.ocr_spans == ((table.start, table.end),)


@requires_tesseract
def test_gap_before_cell_is_not_read_as_minus_sign(shared):
    text = extract_text("a.pdf", (shared / "layouts/single_table.pdf").read_bytes())
    assert "Base 256 | 32,051 | 400.64 (242.04) | N/A\nBase 512 | 16,046 |" in text


@requires_tesseract
def test_clause_number_and_underlined_text_stay_whole():
    items = [(60 - 15 * n, line, 12, 60) for n, line in enumerate(ENGLISH_LINES)]
    items += [(60, "(36)", 12, 15), lambda canvas: canvas.line(60, 58.5, 390, 58.5)]
    assert extract_text("a.png", encode_image(render_items(items))) == f"(36) {ENGLISH_TEXT}"


def build_exif_jpeg():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode_image(render_lines().rotate(90, expand=True), "JPEG", exif=exif)


def build_transparent_png():
    alpha = ImageOps.invert(render_lines())
    return encode_image(Image.merge("LA", [Image.new("L", alpha.size), alpha]))


def build_shadowed_jpeg():
    image = render_lines()
    light = Image.linear_gradient("L").rotate(90).point(lambda value: 80 + value * 2 // 3)
    return encode_image(ImageChops.multiply(image, light.resize(image.size)), "JPEG")


IMAGE_BUILDERS = {
    "exif": build_exif_jpeg,
    "transparent": build_transparent_png,
    "sideways": lambda: encode_image(render_lines().rotate(90, expand=True)),
    "upside down": lambda: encode_image(render_lines().rotate(180)),
    "inverted": lambda: encode_image(ImageOps.invert(render_lines())),
    "skewed": lambda: encode_image(
        render_lines().rotate(4, Image.Resampling.BICUBIC, expand=True, fillcolor=255)
    ),
    "shadow": build_shadowed_jpeg,
    "16 bits": lambda: encode_image(
        render_lines().convert("I").point(lambda value: value * 257).convert("I;16"), "TIFF"
    ),
}


@requires_tesseract
@pytest.mark.parametrize("kind", IMAGE_BUILDERS)
def test_image_is_read(kind):
    assert extract_text("image", IMAGE_BUILDERS[kind]()) == ENGLISH_TEXT


@requires_tesseract
def test_tiff_pages_are_read_in_their_languages():
    others = [Image.new("L", (900, 600), 255), render_lines(GERMAN_LINES)]
    data = encode_image(render_lines(), "TIFF", save_all=True, append_images=others)
    document = read_document("a.tif", data)
    pages = [get_page_text(document, page).strip() for page in (1, 2, 3)]
    assert (pages, document.skipped) == ([ENGLISH_TEXT, "", "\n".join(GERMAN_LINES)], ())


@requires_tesseract
def test_missing_language_is_named(monkeypatch, tmp_path):
    select_languages(monkeypatch, tmp_path, "eng")
    [skipped] = read_document("a.png", encode_image(render_lines(GERMAN_LINES))).skipped
    assert "German" in skipped.reason and "Install Tesseract's language data" in skipped.reason


def test_pages_are_named_without_tesseract(monkeypatch):
    hide_tesseract(monkeypatch)
    data = build_pdf(
        [*build_lines(700, *PROSE), draw_picture(render_lines())], [draw_scanned_page()]
    )
    skipped = read_document("a.pdf", data).skipped
    assert [(item.page, item.reason.split(". ")[0]) for item in skipped] == [
        (1, "has a picture of text"),
        (2, "is scanned or an image, with no text layer"),
    ]
    assert all("Install Tesseract for OCR: " in item.reason for item in skipped)


def test_scan_under_banner_is_named(monkeypatch):
    hide_tesseract(monkeypatch)
    scan = build_pdf([draw_scanned_page(ENGLISH_LINES * 8), *build_lines(720, *PROSE)])
    assert [item.page for item in read_document("a.pdf", scan).skipped] == [1]
    background = build_pdf([draw_scanned_page(()), *build_lines(720, *PROSE)])
    assert read_document("a.pdf", background).skipped == ()


def test_logo_and_photographs_add_no_text_or_warning(monkeypatch):
    hide_tesseract(monkeypatch)
    logo = render_items([(15, "ACME", 44, 10)], (160, 60))
    pictures = [draw_picture(logo, y=600), draw_picture(build_photograph())]
    cover = draw_picture(build_photograph((1240, 1750)).resize((2480, 3500)), 0, 0)
    document = read_document("a.pdf", build_pdf([cover], [*build_lines(700, *PROSE), *pictures]))
    assert (document.text, document.skipped) == ("\n".join(PROSE), ())


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("MAX_IMAGE_PIXELS", 399, "limit of 399 pixels"), ("MAX_IMAGE_PAGES", 2, "limit of 2 pages")],
)
def test_image_past_limit_is_refused(monkeypatch, limit, value, cause):
    monkeypatch.setattr("sys.executable", "frozen")  # Decodes in this process, with these limits.
    monkeypatch.setattr(limits, limit, value)
    frame = Image.new("L", (20, 20))
    data = encode_image(frame, "TIFF", save_all=True, append_images=[frame, frame])
    with pytest.raises(UnreadableError, match=cause):
        read_document("a.tif", data)


@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "TIFF"])
def test_truncated_image_is_refused(image_format):
    data = encode_image(render_lines(), image_format)
    with pytest.raises(UnreadableError, match="damaged"):
        read_document("image", data[: len(data) // 2])
