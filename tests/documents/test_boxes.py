"""The boxes of a span on the pages of its PDF."""

import io
from dataclasses import astuple

import pypdfium2
import pytest
from PIL import Image
from reportlab.pdfbase.pdfmetrics import stringWidth

import leadline
from leadline.documents import boxes as boxes_module
from leadline.documents.page_images import render_page
from tests.documents.samples import build_lines, build_pdf
from tests.documents.scans import draw_picture, encode_image, render_lines, requires_tesseract
from tests.fakes import FakeModel

LINES = build_lines(
    700, "The fee is 500 euros, and the obli-", "gation to pay 500 euros ends in May."
)


def read_pdf(path, data, **options):
    path.write_bytes(data)
    return next(leadline.read_documents([path], **options))


def select_passage(document, text, start=0):
    start = document.text.index(text, start)
    return document.get_passage(start, start + len(text))


def assert_box(box, page, x, y, text):
    """Assert that `box` encloses `text`, drawn at (`x`, `y`) in 11-point Helvetica."""
    expected = page, x, 842 - y - 10, x + stringWidth(text, "Helvetica", 11), 842 - y + 2.5
    assert astuple(box) == pytest.approx(expected, abs=0.9)


def test_repeated_words_get_box_of_their_own_occurrence(tmp_path):
    document = read_pdf(tmp_path / "a.pdf", build_pdf(LINES))
    (box,) = leadline.find_boxes(select_passage(document, "500 euros", 20))
    assert_box(
        box, 1, 72 + stringWidth("gation to pay ", "Helvetica", 11), LINES[1][0], "500 euros"
    )


def test_span_gets_one_box_for_each_line_on_each_page(tmp_path):
    document = read_pdf(tmp_path / "a.pdf", build_pdf(LINES, [], [(400, "Signed by Robin.")]))
    boxes = leadline.find_boxes(document.get_passage(0, len(document.text)))
    assert [box.page for box in boxes] == [1, 1, 3]
    assert_box(boxes[1], 1, 72, *LINES[1][:2])
    assert_box(boxes[2], 3, 72, 400, "Signed by Robin.")


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_box_encloses_ink_of_rotated_and_cropped_page(tmp_path, rotation):
    pdf = pypdfium2.PdfDocument(build_pdf([(700, "Payment by the buyer")]))
    pdf[0].set_cropbox(30, 50, 500, 800)
    pdf[0].set_rotation(rotation)
    pdf.save(stream := io.BytesIO())
    document = read_pdf(tmp_path / "a.pdf", stream.getvalue())
    (box,) = leadline.find_boxes(document.get_passage(0, len(document.text)))
    ink = pdf[0].render().to_pil().convert("L").point(lambda value: value < 200).getbbox()
    assert astuple(box)[1:] == pytest.approx(ink, abs=3)


def test_form_value_gets_box_of_its_field(tmp_path):
    def draw_field(canvas):
        canvas.acroForm.textfield(value="Robin Example", x=130, y=696, width=100, height=16)

    document = read_pdf(tmp_path / "a.pdf", build_pdf([(700, "Name:"), draw_field]))
    boxes = leadline.find_boxes(select_passage(document, "Robin Example"))
    assert boxes == (leadline.PageBox(1, 130, 130, 230, 146),)


def test_changed_file_raises_input_error(tmp_path):
    passage = select_passage(read_pdf(tmp_path / "a.pdf", build_pdf(LINES)), "500 euros")
    (tmp_path / "a.pdf").write_bytes(build_pdf([(700, "The fee is now 750 euros.")]))
    with pytest.raises(leadline.InputError, match="has changed") as error:
        leadline.find_boxes(passage)
    assert error.value.kind == "changed"


def test_encrypted_file_needs_password(tmp_path):
    document = read_pdf(tmp_path / "a.pdf", build_pdf(LINES, encrypt="key"), password="key")
    passage = select_passage(document, "fee")
    with pytest.raises(leadline.InputError, match="is encrypted"):
        leadline.find_boxes(passage)
    assert len(leadline.find_boxes(passage, password="key")) == 1


def test_labeled_file_needs_label(tmp_path):
    passage = select_passage(read_pdf(tmp_path / "a.pdf", build_pdf(LINES)), "fee")
    leadline.index([tmp_path / "a.pdf"], labels=["legal"])
    with pytest.raises(leadline.InputError, match="need `labels`"):
        leadline.find_boxes(passage)
    assert len(leadline.find_boxes(passage, labels=["legal"])) == 1


def test_text_file_has_no_boxes(tmp_path):
    document = read_pdf(tmp_path / "a.txt", b"The fee is 500 euros.")
    assert leadline.find_boxes(select_passage(document, "fee")) == ()


@pytest.mark.parametrize("password", [None, "key"])
def test_citation_has_boxes_on_request(tmp_path, password):
    (tmp_path / "a.pdf").write_bytes(build_pdf([(700, "The fee is 500 euros.")], encrypt=password))
    corpus = leadline.Corpus.open([tmp_path / "a.pdf"], fast=True, password=password)
    answer = leadline.ask("What is the fee?", corpus, FakeModel("500 euros"), boxes=True)
    assert_box(*answer.citations[0].boxes, 1, 72, 700, "The fee is 500 euros.")
    assert list(answer.to_json()["citations"][0]["boxes"][0]) == ["page", "x0", "y0", "x1", "y1"]
    assert not leadline.ask("What is the fee?", corpus, FakeModel("500 euros")).citations[0].boxes


def test_unique_span_is_found_without_reading_other_pages(tmp_path, monkeypatch):
    pages = LINES, [(400, "Signed by Robin.")], [(400, "Annex")]
    document = read_pdf(tmp_path / "a.pdf", build_pdf(*pages))
    monkeypatch.delattr(boxes_module, "read_document")
    start = document.text.index("ends in May")
    boxes = leadline.find_boxes(document.get_passage(start, document.text.index("Robin.") + 6))
    assert [box.page for box in boxes] == [1, 2]
    assert_box(boxes[1], 2, 72, 400, "Signed by Robin.")


def measure_ink(image):
    """Return the bounds in points of the dark pixels of a `PageImage`."""
    pixels = Image.open(io.BytesIO(image.data)).convert("L")
    bounds = pixels.point(lambda value: value < 160).getbbox()
    return [value * image.width_points / pixels.width for value in bounds]


def merge_boxes(boxes):
    _, lefts, tops, rights, bottoms = zip(*map(astuple, boxes), strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


@requires_tesseract
@pytest.mark.parametrize(("name", "degrees"), [("a.pdf", 90), ("a.png", 184)])
def test_boxes_of_turned_scan_enclose_ink_of_rendered_page(tmp_path, name, degrees):
    scan = Image.new("L", (2480, 3508), 255)
    scan.paste(render_lines().rotate(degrees, Image.BICUBIC, True, fillcolor=255), (200, 500))
    data = build_pdf([draw_picture(scan, 0, 0)]) if name == "a.pdf" else encode_image(scan)
    document = read_pdf(tmp_path / name, data)
    boxes = leadline.find_boxes(document.get_passage(0, len(document.text)))
    assert merge_boxes(boxes) == pytest.approx(measure_ink(render_page(tmp_path / name)), abs=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"page": 2}, r"`page` must be in \[1, 1\]"),
        ({"page": 0}, "no page 0"),
        ({"dpi": 0}, "`dpi`"),
    ],
)
def test_render_page_rejects_values_out_of_range(tmp_path, options, message):
    (tmp_path / "a.pdf").write_bytes(build_pdf(LINES))
    with pytest.raises(leadline.InputError, match=message):
        render_page(tmp_path / "a.pdf", **options)


def test_render_page_needs_label_of_labeled_file(tmp_path):
    (tmp_path / "a.pdf").write_bytes(build_pdf(LINES))
    leadline.index([tmp_path / "a.pdf"], labels=["legal"])
    with pytest.raises(leadline.InputError, match="need `labels`"):
        render_page(tmp_path / "a.pdf")
    assert render_page(tmp_path / "a.pdf", labels=["legal"]).height_points == 842
