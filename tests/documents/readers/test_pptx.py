import io

from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.oxml import parse_xml

from leadline.documents import read_document
from tests.documents.samples import (
    build_image,
    build_slides,
    extract_text,
    get_page_text,
    list_titles,
    to_bytes,
)


def test_slides_are_pages_in_presentation_order():
    deck = build_slides(("Later", "Costs fell"), ("First", "Sales rose\nStaff grew"))
    deck.slides[1].notes_slide.notes_text_frame.text = "Mention Lyon."
    order = deck.slides._sldIdLst
    order.insert(0, order[1])
    document = read_document("a.pptx", to_bytes(deck))
    expected = "First\n\nSales rose\n\nStaff grew\n\nSpeaker notes: Mention Lyon.\n\n"
    assert get_page_text(document, 1) == expected
    assert list_titles(document) == ["First", "Later"]


def test_tables_charts_and_groups():
    deck = build_slides(("Results", ""))
    shapes = deck.slides[0].shapes
    table = shapes.add_table(1, 2, 0, 0, 9, 9).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Lyon", "12"
    data = CategoryChartData(number_format="0%")
    data.categories = ["Q1", "Q2"]
    data.add_series("Margin", (0.1, 0.25))
    shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, data)
    shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    expected = "Results\n\nLyon | 12\n\nMargin | Q1: 10% | Q2: 25%\n\nGrouped"
    assert extract_text("a.pptx", to_bytes(deck)) == expected


def test_auto_numbered_bullets_include_numbers():
    deck = build_slides(("Steps", "Plan\nBuild"))
    for paragraph in deck.slides[0].placeholders[1].text_frame.paragraphs:
        properties = paragraph._p.get_or_add_pPr()
        tag = properties.tag.replace("pPr", "buAutoNum")
        properties.append(properties.makeelement(tag, {"type": "alphaLcParenR"}))
    assert extract_text("a.pptx", to_bytes(deck)) == "Steps\n\na) Plan\n\nb) Build"
    first_run = deck.slides[0].placeholders[1].text_frame.paragraphs[0].runs[0]
    first_run._r.get_or_add_rPr().set("strike", "dblStrike")
    assert extract_text("a.pptx", to_bytes(deck)) == "Steps\n\nb) Build"


def test_image_only_slide_is_skipped_but_blank_slide_is_not():
    deck, image = build_slides(("One", ""), ("", ""), ("", ""), ("Four", "")), io.BytesIO()
    build_image().save(image, "PNG")
    deck.slides[1].shapes.add_picture(image, 0, 0)
    document = read_document("a.pptx", to_bytes(deck))
    assert [item.page for item in document.skipped] == [2]
    assert document.layout.get_page_number(document.text.index("Four")) == 4


def test_struck_runs_and_hidden_shapes_are_omitted_and_raised_runs_are_marked():
    deck = build_slides(("Fees", "$"))
    paragraph = deck.slides[0].placeholders[1].text_frame.paragraphs[0]
    runs = [("50", "strike", "sngStrike"), ("75", "strike", "noStrike"), ("2", "baseline", "30000")]
    for text, name, value in runs:
        run = paragraph.add_run()
        run.text = text
        run._r.get_or_add_rPr().set(name, value)
    box = deck.slides[0].shapes.add_textbox(0, 0, 9, 9)
    box.text = "Old price"
    box._element.nvSpPr.cNvPr.set("hidden", "1")
    document = read_document("a.pptx", to_bytes(deck))
    assert document.text == "Fees\n\n$75^2"
    assert [note.kind for note in document.skipped] == ["struck_text", "hidden_text"]


def test_equations_stay_apart():
    deck = build_slides(("Sizes", "So"))
    root = "<rad><deg/><e><r><t>49</t></r></e></rad>"
    equations = f"<m><oMath><r><t>𝑠=</t></r>{root}</oMath><oMath><r><t>y=5</t></r></oMath></m>"
    deck.slides[0].placeholders[1].text_frame.paragraphs[0]._p.append(parse_xml(equations))
    assert extract_text("a.pptx", to_bytes(deck)) == "Sizes\n\nSo s=√(49) y=5"
