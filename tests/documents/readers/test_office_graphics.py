"""White text and pictures of text in Word, PowerPoint, OpenDocument and RTF files."""

import io

import docx
import pptx
import pytest
from pptx.dml.color import RGBColor

from leadline.documents import read_document
from tests.documents.samples import build_zip, to_bytes
from tests.documents.scans import (
    ENGLISH_LINES,
    build_photograph,
    encode_image,
    hide_tesseract,
    render_lines,
    requires_tesseract,
)

INTRODUCTION = "The lease follows."


def build_odt(body, styles="", **parts):
    content = (
        f"<d><automatic-styles>{styles}</automatic-styles><body><text>{body}</text></body></d>"
    )
    mime_type = "application/vnd.oasis.opendocument.text"
    return build_zip({"mimetype": mime_type, "content.xml": content, **parts})


def build_slide(text):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[6])
    frame = slide.shapes.add_textbox(0, 0, 3_000_000, 500_000).text_frame
    frame.text = text
    return deck, slide, frame


def build_file_with_picture(suffix, png):
    if suffix == "docx":
        word = docx.Document()
        word.add_paragraph(INTRODUCTION)
        word.add_picture(io.BytesIO(png))
        return to_bytes(word)
    if suffix == "pptx":
        deck, slide, _ = build_slide(INTRODUCTION)
        slide.shapes.add_picture(io.BytesIO(png), 0, 1_000_000)
        return to_bytes(deck)
    if suffix == "odt":
        body = f'<p>{INTRODUCTION}</p><p><frame><image href="a.png"/></frame></p>'
        return build_odt(body, **{"a.png": png})
    return rf"{{\rtf1 {INTRODUCTION}\par{{\*\shppict{{\pict\pngblip {png.hex()}}}}}\par}}".encode()


@requires_tesseract
@pytest.mark.parametrize("suffix", ["docx", "pptx", "odt", "rtf"])
def test_picture_of_text_is_read_with_ocr(suffix):
    data = build_file_with_picture(suffix, encode_image(render_lines()))
    document = read_document(f"a.{suffix}", data)
    assert document.text == f"{INTRODUCTION}\n\n" + "\n".join(ENGLISH_LINES)
    assert document.layout.ocr_spans == ((len(INTRODUCTION) + 2, len(document.text)),)


@pytest.mark.parametrize("suffix", ["docx", "pptx", "odt", "rtf"])
def test_picture_of_text_without_tesseract_is_listed_but_photograph_is_not(monkeypatch, suffix):
    hide_tesseract(monkeypatch)
    data = build_file_with_picture(suffix, encode_image(render_lines()))
    (skipped,) = read_document(f"a.{suffix}", data).skipped
    assert skipped.reason.startswith("has a picture of text. ")
    assert skipped.page == (1 if suffix == "pptx" else None)
    data = build_file_with_picture(suffix, encode_image(build_photograph()))
    assert read_document(f"a.{suffix}", data).skipped == ()


@requires_tesseract
def test_cropped_part_of_picture_is_not_read():
    deck, slide, _ = build_slide(INTRODUCTION)
    png = encode_image(render_lines((*ENGLISH_LINES, "", "The old rent was 900 dollars.")))
    slide.shapes.add_picture(io.BytesIO(png), 0, 1_000_000).crop_bottom = 0.35
    assert read_document("a.pptx", to_bytes(deck)).text.endswith(ENGLISH_LINES[-1])


@pytest.mark.parametrize("backdrop", [None, "distant shape", "shape", "background"])
def test_white_text_on_slide_is_read_only_over_fill(backdrop):
    deck, slide, frame = build_slide("Fee 500")
    run = frame.paragraphs[0].add_run()
    run.text, run.font.color.rgb = " or 900", RGBColor(255, 255, 255)
    if backdrop == "background":
        slide.background.fill.solid()
        slide.background.fill.fore_color.rgb = RGBColor(0, 0, 80)
    elif backdrop:
        slide.shapes.add_shape(1, 0, 0 if backdrop == "shape" else 2_000_000, 3_000_000, 500_000)
    expected = "Fee 500 or 900" if backdrop in ("shape", "background") else "Fee 500"
    assert read_document("a.pptx", to_bytes(deck)).text == expected


@pytest.mark.parametrize(
    ("fill", "expected"), [("#ffffff", "Fee 500"), ("#000050", "Fee 500 or 900")]
)
def test_white_text_in_odt_is_read_only_over_fill(fill, expected):
    styles = (
        '<style family="text" name="W"><text-properties color="#FFFFFF"/></style>'
        f'<style family="section" name="S"><section-properties background-color="{fill}"/></style>'
    )
    body = '<section style-name="S"><p>Fee 500<span style-name="W"> or 900</span></p></section>'
    assert read_document("a.odt", build_odt(body, styles)).text == expected


@pytest.mark.parametrize(
    ("fill", "expected"),
    [("", "Fee 500"), (r"\cbpat2", "Fee 500 or 900"), (r"\highlight2", "Fee 500 or 900")],
)
def test_white_text_in_rtf_is_read_only_over_fill(fill, expected):
    colors = r"{\colortbl;\red255\green255\blue255;\red0\green0\blue80;}"
    data = rf"{{\rtf1{colors}\pard{fill} Fee 500{{\cf1  or 900}}\par}}".encode()
    assert read_document("a.rtf", data).text == expected
