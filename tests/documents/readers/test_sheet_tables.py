"""The tables of workbooks, CSV files and Markdown."""

import io
import zipfile
from pathlib import Path

import pytest

from leadline.documents import read_document
from leadline.documents.readers.cell_references import shift_formula
from tests.documents.samples import build_workbook, build_zip, extract_text, to_bytes
from tests.documents.test_table_model import find_cell

CASES = Path(__file__).parents[1] / "cases"


def read_path(path):
    return read_document(path.name, path.read_bytes())


def read_rows(rows):
    return read_document("a.xlsx", to_bytes(build_workbook(S=rows)))


def test_stacked_tables_have_their_own_year():
    document = read_path(CASES / "two_tables_on_one_sheet.xlsx")
    cell = find_cell(document, "7500")
    assert (cell.title, cell.row, cell.column) == ("Results", "Ashford", "Year 2024 / Sales")
    assert (cell.unit, cell.scale) == ("In thousands of euros", 1000)
    assert find_cell(document, "7000").column == "Year 2025 / Sales"


def test_side_by_side_tables_are_separate():
    document = read_rows(
        [
            ["Depot", "Vans", None, "Driver", "Hours"],
            ["Leeds", 41, None, "Ann", 38],
            ["Truro", 9, None, "Bo", 35],
        ]
    )
    assert document.text.endswith("Truro | 9\n\nDriver | Hours\nAnn | 38\nBo | 35")
    cell = find_cell(document, "35")
    assert (cell.row, cell.column, cell.column_index) == ("Bo", "Hours", 1)


def test_spacer_column_does_not_split_a_table():
    document = read_rows([["Depot", "Vans", None, "Cars", "Bikes"], ["Leeds", 41, None, 7, 38]])
    assert find_cell(document, "38").row == "Leeds"


def test_blank_row_does_not_split_a_long_table_of_text():
    people = [[f"Person {n}", "Lyon", "Sales"] for n in range(40)]
    document = read_rows([["name", "city", "team"], *people, [], ["Zoe", "Oslo", "Legal"]])
    assert document.text.endswith("name: Zoe | city: Oslo | team: Legal")


def test_merged_years_are_part_of_each_column_name():
    rows = [[f"Depot {n}", n, n + 100, n + 200, n + 300] for n in range(40)]
    header = [["Depot", 2024, None, 2025], [None, "Revenue", "Cost", "Revenue", "Cost"]]
    book = build_workbook(S=header + rows)
    for cells in ("A1:A2", "B1:C1", "D1:E1"):
        book["S"].merge_cells(cells)
    assert extract_text("a.xlsx", to_bytes(book)).endswith(
        "Depot: Depot 39 | 2024 / Revenue: 39 | 2024 / Cost: 139 | "
        "2025 / Revenue: 239 | 2025 / Cost: 339"
    )


def test_hidden_rows_and_columns_are_marked():
    book = build_workbook(S=[["item", "cost", "price"], ["Lamp", 25, 40], ["Pump", 60, 100]])
    book["S"].row_dimensions[3].hidden = book["S"].column_dimensions["B"].hidden = True
    document = read_document("a.xlsx", to_bytes(book))
    assert document.text.split("\n")[2:] == [
        "item | cost (hidden column) | price",
        "Lamp | 25 | 40",
        "Pump | 60 | 100 (hidden row)",
    ]
    assert find_cell(document, "25").column == "cost (hidden column)"


def test_text_box_is_read():
    text = read_path(CASES / "sheet_with_text_box.xlsx").text
    assert text.endswith("[Text box] All prices exclude tax and expire on 30 June.")


def test_placeholder_value_is_not_a_formula_result():
    assert "Total | =B2*2" in read_path(CASES / "formula_never_calculated.xlsx").text


def test_shared_formula_without_value_is_shifted():
    output = io.BytesIO(to_bytes(build_workbook(S=[[None, "=A1*$C$1"], [None, "=COPY"]])))
    edited = io.BytesIO()
    with zipfile.ZipFile(output) as source, zipfile.ZipFile(edited, "w") as target:
        for name in source.namelist():
            data = source.read(name).replace(b"<f>COPY</f>", b'<f t="shared" si="0"/>')
            target.writestr(name, data.replace(b"<f>", b'<f t="shared" ref="B1:B2" si="0">'))
    assert extract_text("a.xlsx", edited.getvalue()) == "S\n\n=A1*$C$1\n=A2*$C$1"


def test_shift_formula_keeps_strings_functions_and_absolute_references():
    formula = "LOG10(Z1)&\"A1\"&'Q1 A1'!$B2&C$3"
    assert shift_formula(formula, 2, 1) == "LOG10(AA3)&\"A1\"&'Q1 A1'!$B4&D$3"


@pytest.mark.parametrize("last_row", ["Pump,7", '"Pump",7'])
def test_unclosed_csv_quote_ends_at_its_line(last_row):
    document = read_document("a.csv", f'item,count\n"a\nb",1\n"Lamp,40\n{last_row}\n'.encode())
    assert document.text.endswith('a b | 1\n"Lamp | 40\nPump | 7')
    (skipped,) = document.skipped
    assert "unclosed quote on line 4," in skipped.reason


def test_text_after_a_closing_quote_is_not_reported():
    document = read_document("a.csv", b'item,count\n"Big" lamp,40\n')
    assert (document.text, document.skipped) == ("item | count\nBig lamp | 40", ())


def test_markdown_table_is_recorded_as_written():
    text = (
        "## Fleet (in thousands)\n\n| Depot | **Vans** | Cars |\n|:--|--:|--|\n"
        "| Leeds \\| York | | 12 |\n| Truro | 96 | 3 |\n\n```\na | b\n--|--\n1 | 2\n```\n# End\n"
    )
    document = read_document("a.md", text.encode())
    (table,) = document.tables
    assert document.text == text
    assert [cell.text for cell in table.get_row(text, 1)] == ["Leeds \\| York", "", "12"]
    cell = find_cell(document, "96")
    assert (cell.title, cell.row, cell.column) == ("Fleet (in thousands)", "Truro", "Vans")
    assert cell.scale == 1000
    assert document.layout.sections[-1].title == "End"


def test_real_workbook_has_one_table_per_period(shared):
    document = read_path(shared / "layouts" / "2023-half-year-analyses-by-segment.xlsx")
    cell = find_cell(document, "12,138")
    assert (cell.row, cell.column) == ("Zone NA", "January–June 2022 / Sales (a)")
    assert (cell.title, cell.unit) == ("Revenue and results", "In millions of CHF")


def test_csv_header_has_two_levels():
    document = read_document(
        "a.csv", b"Client,,Values\nname,city,amount\nAcme,Lyon,5\nBolt,Oslo,7\n"
    )
    assert find_cell(document, "7").column == "Values / amount"


def test_ods_spans_hidden_cells_and_text_boxes():
    def build_row(*texts, settings=""):
        cells = "".join(f"<t:table-cell><x:p>{text}</x:p></t:table-cell>" for text in texts)
        return f"<t:table-row {settings}>{cells}</t:table-row>"

    table = (
        "<t:shapes><d:custom-shape><x:p>Net of tax</x:p></d:custom-shape></t:shapes>"
        '<t:table-column t:number-columns-repeated="2"/><t:table-column t:visibility="collapse"/>'
        '<t:table-row><t:table-cell/><t:table-cell t:number-columns-spanned="2"><x:p>Fleet</x:p>'
        "</t:table-cell><t:covered-table-cell/></t:table-row>"
        + build_row("", "Vans", "Cars")
        + build_row("Leeds", 41, 7, settings='t:visibility="filter"')
    )
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for prefix, name in (("t", "table"), ("x", "text"), ("d", "drawing"))
    )
    content = f'<body {namespaces}><t:table t:name="S">{table}</t:table></body>'
    kind = "application/vnd.oasis.opendocument.spreadsheet"
    document = read_document("a.ods", build_zip({"mimetype": kind, "content.xml": content}))
    assert document.text.endswith("Leeds | 41 | 7 (hidden row)\n\n[Text box] Net of tax")
    assert find_cell(document, "7").column == "Fleet / Cars (hidden column)"


def test_two_upper_headers_are_no_preamble():
    names = [None, "Sales", "Share", "Sales", "Share"]
    document = read_rows([[None, "North", None, "South"], names, ["Vans", 41, 3, 52, 4]])
    assert find_cell(document, "52").column == "South / Sales"
