"""The table model, and the structure that `ContentWriter.write_table` infers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leadline import Document, Layout, TableCell
from leadline.documents import read_document
from leadline.documents.readers.base import ContentWriter, GridCell
from leadline.documents.readers.omissions import build_omission_notes


def build_document(writer: ContentWriter) -> Document:
    content = writer.build_content()
    spans, tables = tuple(content.ocr_spans), tuple(content.tables)
    layout = Layout(tuple(content.page_starts), ocr_spans=spans, tables=tables)
    return Document("a", content.text, layout)


def find_cell(document: Document, text: str) -> TableCell:
    cell = document.find_cell(document.text.index(text))
    assert cell is not None
    assert document.text[cell.start : cell.end] == cell.text
    return cell


def test_find_cell_returns_title_labels_and_unit() -> None:
    writer = ContentWriter()
    writer.write("Results by region")
    writer.write("(in millions, except per share amounts)")
    writer.write_table(
        [
            ["", GridCell("2024", column_span=2), GridCell("2025", column_span=2)],
            ["", "Revenue", "Cost", "Revenue", "Cost"],
            ["Europe:"],
            ["Lyon", "410", "", "520", "77"],
            ["Total", "411", "12%", "521", "78"],
            ["Earnings per share", "1.25"],
        ]
    )
    document = build_document(writer)
    assert "\nLyon | 410 | | 520 | 77\n" in document.text.replace("  ", " ")
    cell = find_cell(document, "520")
    assert (cell.title, cell.section, cell.row) == ("Results by region", "Europe", "Lyon")
    assert (cell.column, cell.scale) == ("2025 / Revenue", 10**6)
    assert find_cell(document, "12%").unit == "%"
    cell = find_cell(document, "1.25")
    assert (cell.section, cell.unit, cell.scale) == (None, None, 1)
    row = document.tables[0].get_row(document.text, 3)
    assert [cell.text for cell in row] == ["Lyon", "410", "", "520", "77"]
    assert document.find_cell(0) is None


def test_table_continues_across_pages_and_other_text() -> None:
    writer = ContentWriter()
    writer.start_page()
    header = ["Depot", "Vans"]
    grid = [header, ["Leeds", "410"], header, ["Truro", "96"]]
    writer.write_table(grid, page_breaks=[2], running_header="Fleet (in thousands)")
    writer.write("A footnote.")
    writer.write_table([["York", "55"]], is_continuation=True)
    document = build_document(writer)
    assert document.tables[0].header_rows == (0, 2)
    assert document.layout.get_page_number(find_cell(document, "96").start) == 2
    cell = find_cell(document, "55")
    assert (cell.row, cell.column, cell.unit) == ("York", "Vans", "in thousands")


def test_row_span_repeats_a_year_but_no_amount() -> None:
    writer = ContentWriter()
    first_row = [GridCell("2024", row_span=2), "May", GridCell("300", row_span=2), "1"]
    writer.write_table([["Year", "Month", "Fee", "Count"], first_row, ["June", "7"]])
    document = build_document(writer)
    assert document.text.endswith("2024 | June |  | 7")
    assert find_cell(document, "7").row == "2024 / June"


def test_embedded_content_keeps_tables_and_ocr_spans() -> None:
    inner, outer = ContentWriter(), ContentWriter()
    inner.is_ocr = True
    inner.write_table([["Depot", "Vans"], ["Leeds", "410"]])
    outer.write("Typed.")
    outer.write_content(inner.build_content())
    document = build_document(outer)
    assert find_cell(document, "410").column == "Vans"
    assert document.layout.ocr_spans == ((8, len(document.text)),)
    assert not document.layout.has_ocr_text(0, 8)
    assert document.layout.has_ocr_text(0, 9)


def test_omitted_text_becomes_one_note_per_kind() -> None:
    writer = ContentWriter()
    writer.count_omitted_text("struck_text", "thirty days", page=2)
    writer.count_omitted_text("struck_text", "500", page=4)
    (note,) = build_omission_notes("a", writer.build_content().omitted_texts)
    assert (note.kind, note.page, note.is_note) == ("struck_text", None, True)
    assert note.reason.startswith("has 3 words of struck-out or deleted text on pages 2, 4")


def write_document(grid: list[list[str | GridCell]], preceding_text: str = "") -> Document:
    writer = ContentWriter()
    writer.write(preceding_text)
    writer.write_table(grid)
    return build_document(writer)


def test_detached_signs_join_their_figures() -> None:
    years = [GridCell("2024", column_span=3), GridCell("2025", column_span=3)]
    document = write_document(
        [
            ["", *years],
            ["Sales", "$", "410", "", "$", "(52", ")"],
            ["Margin", "", "12", "%", GridCell("—", column_span=3)],
            ["Other", "", "", "", "", "7", ""],
        ]
    )
    lines = ["| 2024 | 2025", "Sales | $410 | $(52)", "Margin | 12% | —", "Other |  | 7"]
    assert document.text.split("\n") == lines
    assert find_cell(document, "7").column == "2025"


def test_named_currency_column_is_kept() -> None:
    document = write_document([["Item", "Currency", "Price"], ["Lamp", "$", "40"]])
    assert document.text.endswith("Lamp | $ | 40")


@pytest.mark.parametrize(
    ("upper", "lower", "expected"),
    [
        (["Home", "", "Abroad", ""], ["2019", "2018"] * 2, ["Home", "Home", "Abroad", "Abroad"]),
        (["", "Year ended", "", ""], ["A", "B", "C", "D"], ["Year ended"] * 4),
        (["F19", "F18", "", ""], ["A", "B", "C", "D"], ["F19", "F18", None, None]),
        (["", "", "", "Average"], ["A", "B", "C", "D"], [None, None, None, "Average"]),
        (["", "Change", "", ""], ["2019", "B", "C", "2018"], [None, "Change", "Change", None]),
    ],
)
def test_undeclared_header_spans_are_inferred(upper, lower, expected) -> None:
    document = write_document([["", *upper], ["", *lower], ["Sales", "1", "2", "3", "4"]])
    columns = document.tables[0].columns[1:]
    assert [x.headers[0] if len(x.headers) > 1 else None for x in columns] == expected


def test_second_header_in_a_grid_starts_a_table() -> None:
    grid = [
        ["", "2025", "Change"],
        ["Sales", "41", "3"],
        ["", "2024", "Change"],
        ["Sales", "38", "2"],
    ]
    document = write_document(grid, "Sales were as follows (in thousands):")
    cell = find_cell(document, "38")
    assert (cell.column, cell.scale) == ("2024", 1000)


@pytest.mark.parametrize(
    ("section", "label", "expected"),
    [
        ("Operations:", "Net income", 10**6),
        ("Earnings per share:", "Basic", 1),
        ("Shares used in computing earnings per share:", "Basic", 10**3),
        ("Equity:", "Common stock, $0.01 par value: 500 shares authorized", 10**6),
        ("Equity:", "Dividends declared ($0.20 per share)", 10**6),
        ("Other:", "Backlog (in billions)", 10**9),
    ],
)
def test_scale_follows_the_exceptions_of_the_unit(section, label, expected) -> None:
    note = "(In millions, except shares which are reflected in thousands and per share amounts)"
    document = write_document([["", "2024", "2025"], [section], [label, "77", "88"]], note)
    assert find_cell(document, "88").scale == expected


@pytest.mark.parametrize(
    ("preceding_text", "expected"),
    [
        ("Sales rose by $5 million, as the table shows:", 1),
        ("Costs are in millions. The staff are listed below:", 1),
        ("Staff costs (£m)", 10**6),
        (
            "Table 5. " + "Operating expenses, " * 5 + "2023\nMillions of dollars, except as noted",
            10**6,
        ),
        ("Umsatz in TEUR", 10**3),
        ("Revenue, $'000", 10**3),
    ],
)
def test_scale_is_read_from_the_sentence_above(preceding_text, expected) -> None:
    document = write_document([["", "2024", "2025"], ["Leeds", "77", "88"]], preceding_text)
    assert document.tables[0].scale == expected


TEXTS = st.sampled_from(
    ["", "", "a", "b | c", "2024", "5", "$", ")", "—", "(in millions)", "Total"]
)
CELLS = st.builds(GridCell, TEXTS, st.integers(0, 3), st.integers(0, 3), st.booleans())


@given(st.lists(st.lists(TEXTS | CELLS, max_size=6), max_size=8), st.booleans())
def test_any_grid_keeps_its_text_and_cell_offsets(grid, is_continuation) -> None:
    writer = ContentWriter()
    writer.write_table([["x", "y"], ["z", "1"]])
    writer.write_table(grid, page_breaks=[1, 20], is_continuation=is_continuation)
    document = build_document(writer)
    cells = [x for table in document.tables for row in table.iter_rows(document.text) for x in row]
    assert all(document.text[cell.start : cell.end] == cell.text for cell in cells)
    assert all(document.find_cell(cell.start) == cell for cell in cells if cell.text)
    texts = [getattr(item, "text", item) for row in grid for item in row]
    assert document.text.count("5") == texts.count("5")
    assert all(text in document.text for text in texts)
    assert len(document.layout.page_starts) == 2


def test_unit_is_read_across_a_line_break_and_a_subheading() -> None:
    first_line = (
        "The following tables show the details of the balance sheet in both years (net income in"
    )
    text = f"{first_line}\nmillions and shares in thousands):\n\nEarnings"
    grid = [["", "2024", "2025"], ["Net income", "41", "52"], ["Diluted shares", "77", "88"]]
    document = write_document(grid, text)
    assert (find_cell(document, "52").title, find_cell(document, "52").scale) == ("Earnings", 10**6)
    assert find_cell(document, "88").scale == 10**3


def test_adjacent_table_with_the_same_names_has_the_same_unit() -> None:
    writer = ContentWriter()
    writer.write("Securities (in millions)")
    writer.write_table([["", "Cost", "Value"], ["Bonds", "41", "52"]])
    writer.write_table([["", "Cost", "Value"], ["Bonds", "63", "74"]])
    writer.write_table([["", "Staff", "Sites"], ["Leeds", "85", "96"]])
    assert [table.scale for table in build_document(writer).tables] == [10**6, 10**6, 1]


def test_unit_note_applies_to_the_table_below_it_or_else_above_it() -> None:
    writer = ContentWriter()
    writer.write_table([["", "Staff", "Sites"], ["Leeds", "85", "96"]])
    writer.write("(in millions)")
    writer.write_table([["", "Cost", "Value"], ["Bonds", "41", "52"]])
    writer.write("Fees")
    writer.write_table([["", "Paid", "Due"], ["Audit", "63", "74"]])
    writer.write("Thousands of dollars")
    assert [table.scale for table in build_document(writer).tables] == [1, 10**6, 10**3]


def test_unnamed_columns_share_the_year_to_their_left() -> None:
    document = write_document(
        [["", "2019", "", "2018", ""], ["Licenses", "75", "99%", "82", "98%"]]
    )
    assert find_cell(document, "98%").column == "2018"


def test_row_that_unit_statement_excepts_is_not_scaled():
    header = b'"(in thousands, except TCE rate per day and par value)",2024\n'
    data = header + b"Stock at par value $1,410\nTCE Rate per day,9520\n"
    document = read_document("a.csv", data)
    scales = [document.find_cell(document.text.index(value)).scale for value in ("410", "9520")]
    assert scales == [1000, 1]
