import pytest
from docx import Document

from leadline.documents import read_document
from tests.documents.samples import build_slides, extract_text, list_titles, to_bytes

ROWS = [
    ("Year", "Month", "Sales", ""),
    ("", "", "North", "South"),
    ("2024", "May", "310", "12"),
    ("", "June", "", "14"),
]
MERGES = [((0, 0), (1, 0)), ((0, 1), (1, 1)), ((0, 2), (0, 3)), ((2, 0), (3, 0))]


def fill_table(table):
    for first, last in MERGES:
        table.cell(*first).merge(table.cell(*last))
    for row_index, row in enumerate(ROWS):
        for column_index, text in enumerate(row):
            if text:
                table.cell(row_index, column_index).text = text


def build_word_table():
    word = Document()
    word.add_paragraph("Orders by month and region (in thousands)", "Caption")
    fill_table(word.add_table(4, 4))
    return to_bytes(word)


def build_slide_table():
    deck = build_slides(("Orders by month and region (in thousands)", ""))
    fill_table(deck.slides[0].shapes.add_table(4, 4, 0, 0, 9, 9).table)
    return to_bytes(deck)


def build_html_table():
    return (
        b"<table><caption>Orders by month and region (in thousands)</caption><thead>"
        b"<tr><td rowspan=2>Year<td rowspan=9>Month<td colspan=2>Sales<tr><td>North<td>South"
        b"<tbody><tr><th rowspan=0>2024<tr><td>May<td>310<td>12<tr><td>June<td><td>14</table>"
    )


@pytest.mark.parametrize(
    ("name", "build_file"),
    [("a.docx", build_word_table), ("a.pptx", build_slide_table), ("a.html", build_html_table)],
)
def test_merged_cells_give_labels_and_headers(name, build_file):
    document = read_document(name, build_file())
    assert document.text.endswith("South\n2024 | May | 310 | 12\n2024 | June |  | 14")
    cell = document.find_cell(document.text.index("14"))
    assert (cell.row, cell.column, cell.scale) == ("2024 / June", "Sales / South", 1000)
    assert cell.title.startswith("Orders")


@pytest.mark.parametrize(
    "rows",
    [
        # Figures without a sign span the sign's column, and spacer columns separate the years.
        "<tr><td colspan=3><td colspan=3>2024<td colspan=3><td colspan=3>2023"
        "<tr><td colspan=3>Sales<td>$<td>1,200&nbsp;<td><td colspan=3><td>$<td>(900<td>)"
        "<tr><td colspan=3>Margin<td colspan=2>(5<td>)%<td colspan=3><td colspan=2>7<td>%",
        # Headers cover only the sign and the figure.
        "<tr><td><td><td colspan=2>2024<td><td><td colspan=2>2023<td>"
        "<tr><td>Sales<td><td>$<td>1,200<td><td><td>$<td>(900<td>)"
        "<tr><td>Margin<td><td><td>(5<td>)%<td><td><td>7<td>%",
        # No cell is merged.
        "<tr><td><td><td>2024<td><td><td>2023<td>"
        "<tr><td>Sales<td>$<td>1,200<td><td>$<td>(900<td>)"
        "<tr><td>Margin<td><td>(5<td>)%<td><td>7<td>%",
    ],
)
def test_filing_amounts_are_joined(rows):
    expected = "| 2024 | 2023\nSales | $1,200 | $(900)\nMargin | (5)% | 7%"
    assert extract_text("a.html", f"<table>{rows}</table>") == expected


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ("<tr><td>a<td><s>1</s><td>2<tr><td>b<td>3<td>4", "a |  | 2\nb | 3 | 4"),
        ("<tr><td>a<td style='visibility:hidden'>1<td>2", "a |  | 2"),
        ("<tr><td>a<td hidden>1<td>2", "a | 2"),
        ("<tfoot><tr><td>Total<td>3<tbody><tr><td>a<td>3", "a | 3\nTotal | 3"),
        ("<tr><th>Name<th>Unit<th>Fee<tr><td>a<td>$<td>3", "Name | Unit | Fee\na | $ | 3"),
        ("<tr><td>a<td><table><tr><td>1</table><tr><td>b<td>2", "a | 1\nb | 2"),
        (
            "<tr><th>Plan<th>Fees<tr><td>A<td><table><tr><td>x<td>1<tr><td>y<td>2</table>",
            "Plan | Fees\nA | x / 1; y / 2",
        ),
    ],
)
def test_cells_stay_in_their_columns(rows, text):
    assert extract_text("a.html", f"<table>{rows}</table>") == text


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ("<tr><td>One<tr><td>Two", "One\n\nTwo"),
        ("<tr><td><p>One<p>Two<td>Three", "One\n\nTwo\n\nThree"),
        ("<tr><td><td>•<td>One<tr><td><td>•<td>Two", "• One\n\n• Two"),
        ("<tr><td>(a)<td><p>Pay the fee.<p>Then sign.", "(a) Pay the fee.\n\nThen sign."),
    ],
)
def test_layout_table_is_prose(rows, text):
    document = read_document("a.html", f"<table>{rows}</table>".encode())
    assert (document.text, document.tables) == (text, ())


def test_data_table_inside_layout_table_is_recorded():
    inner = "<table><tr><th>City<th>Fee<tr><td>Lyon<td>12</table>"
    document = read_document("a.html", f"<table><tr><td>Menu<td><h2>Fees</h2>{inner}".encode())
    assert document.text == "Menu\n\nFees\n\nCity | Fee\nLyon | 12"
    assert list_titles(document) == ["Fees"]
    assert document.find_cell(document.text.index("12")).column == "Fee"
