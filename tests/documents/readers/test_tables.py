import json
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest
from openpyxl.comments import Comment
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from leadline.core.errors import UnreadableError
from leadline.documents import read_document
from tests.documents.samples import build_ods, build_workbook, extract_text, list_titles, to_bytes

SCALED = '[>=1000000]0.0,,"M";[>=1000]0.0,"K";0'
HEADER = ["client", "city", "amount"]
ORDERS = [HEADER] + [[f"Client {n}", "Lyon", n] for n in range(40)]
LAST_ORDER = "client: Client 39 | city: Lyon | amount: 39"


def to_csv(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("value", "code", "expected"),
    [
        (0.1 + 0.2, "General", "0.3"),
        (1200.0, "General", "1200"),
        (0.155, "0.0%", "15.5%"),
        (0.07, "0%", "7%"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (-1234.5, "#,##0.00 [$€-407];[Red](#,##0.00)", "(1,234.50)"),
        (-1234.5, "#,##0.00 [$€-407];[Red]#,##0.00 [$€-407]", "-1,234.50 €"),
        (-500, '0.00" Cr";0.00" Dr"', "500.00 Dr"),
        (500, '0.00" Cr";0.00" Dr"', "500.00 Cr"),
        (-500, "0;;", "-500"),
        (-500, "0.0;[Red]0", "-500.0"),
        (0, '_(* #,##0_);_(* (#,##0);_(* "-"??_);_(@_)', "-"),
        (1, '"Yes";"Yes";"No"', "Yes"),
        (7, "@", "7"),
        (7, "???", "7"),
        (12345678, "000-00-0000", "012-34-5678"),
        (2125550100, "[<=9999999]###-####;(###) ###-####", "(212) 555-0100"),
        (1.75, "# ?/?", "1 3/4"),
        (1234.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "$1,234.50"),
        (2.675, "0.00", "2.68"),
        (2.5, "0.0##", "2.5"),
        (501, "00000", "00501"),
        (2_500_000, '0.0,,"m"', "2.5m"),
        (30, '0 "days"', "30 days"),
        (-2.5, 'General" kg"', "-2.5 kg"),
        (2_500_000, SCALED, "2.5M"),
        (2_500, SCALED, "2.5K"),
        (250, SCALED, "250"),
        (0.00004, "0.00", "0.00"),
        (12345.678, "0.00E+00", "1.23E+04"),
        (date(2024, 2, 1), "dd/mm/yyyy", "2024-02-01"),
        (datetime(2024, 2, 1, 9, 30), "m/d/yy h:mm", "2024-02-01 09:30"),
        (time(9, 30, 15), "h:mm:ss", "09:30:15"),
        (timedelta(hours=30), "[h]:mm", "30:00:00"),
        (1e12, "yyyy-mm-dd", "1000000000000"),
        (True, "General", "TRUE"),
        ("=SUM(B1:B2)", "General", "=SUM(B1:B2)"),
        ("two\nlines", "General", "two lines"),
    ],
)
def test_xlsx_cell_uses_number_format(value, code, expected):
    book = build_workbook(S=[[value]])
    book["S"]["A1"].number_format = code
    assert extract_text("a.xlsx", to_bytes(book)) == f"S\n\n{expected}"


def test_xlsx_1904_date_system():
    book = build_workbook(S=[[date(2024, 2, 1)]])
    book.epoch = CALENDAR_MAC_1904
    assert extract_text("a.xlsx", to_bytes(book)).endswith("2024-02-01")


def test_sheets_are_sections_and_hidden_sheets_are_marked():
    book = build_workbook(Orders=ORDERS, Empty=[], Rates=[["VAT", 20]])
    book["Rates"].sheet_state = "hidden"
    document = read_document("a.xlsx", to_bytes(book))
    assert list_titles(document) == ["Orders", "Rates (hidden sheet)"]
    assert LAST_ORDER in document.text


def test_merged_labels_repeat_but_merged_amounts_do_not():
    book = build_workbook(S=[["North", "figs", 500], [None, "limes", None]])
    book["S"].merge_cells("A1:A2")
    book["S"].merge_cells("C1:C2")
    book["S"]["B2"].comment = Comment("Late", "Ann")
    expected = "S\n\nNorth | figs | 500\nNorth | limes [Comment: Late]"
    assert extract_text("a.xlsx", to_bytes(book)) == expected


def test_distant_cell_allocates_no_grid():
    book = build_workbook(S=[["a", "b"]])
    book["S"]["XFD1048576"] = "stray"
    assert extract_text("a.xlsx", to_bytes(book)) == "S\n\na | b\n\nstray"


def build_cell(text="", settings="", note=""):
    note = note and f"<office:annotation><text:p>{note}</text:p></office:annotation>"
    return f"<table:table-cell {settings}>{note}<text:p>{text}</text:p></table:table-cell>"


def test_ods_cells_use_displayed_text():
    first = [
        build_cell("North<text:s/>side", 'table:number-rows-spanned="2"'),
        build_cell("15.5%", 'office:value="0.155" table:number-columns-repeated="2"'),
        build_cell("01/02/24", 'office:date-value="2024-02-01T09:30:00"'),
    ]
    second = ["<table:covered-table-cell/>", build_cell("###", 'office:value="1234"', note="Late")]
    rows = [(1, first), (1, second), (2, [build_cell("same")])]
    assert extract_text("a.ods", build_ods(rows, is_hidden=True)) == (
        "S (hidden sheet)\n\nNorth side | 15.5% | 15.5% | 2024-02-01 09:30\n"
        "North side | 1234 [Comment: Late]\nsame\nsame"
    )


def test_ods_row_limit_ignores_empty_repeats():
    gap = build_cell(settings='table:number-columns-repeated="16383"')
    rows = [
        (1, [build_cell("a"), build_cell("b")]),
        (1_048_574, [gap]),
        (1, [gap, build_cell("stray")]),
    ]
    assert extract_text("a.ods", build_ods(rows)) == "S\n\na | b\n\nstray"
    with pytest.raises(UnreadableError, match="rows"):
        extract_text("a.ods", build_ods([(10**12, [build_cell("a")])]))


@pytest.mark.parametrize("name", ["a.xls", "-"])
def test_xls_cells_use_number_formats(name):
    data = (Path(__file__).parent / "orders.xls").read_bytes()
    assert extract_text(name, data) == (
        "Orders\n\nNorth | 15.5% | $1,234.50 | 2024-02-01 | TRUE | 30:00:00\n"
        "North | Größe [Comment: Late] | 2469\n\nRates (hidden sheet)\n\nVAT | 20"
    )


def test_threaded_comment_notice_is_removed():
    book = build_workbook(S=[["a"]])
    notice = "[Threaded comment]\n\nYour version of Excel allows you to read this.\n\nComment:\n"
    book["S"]["A1"].comment = Comment(f"{notice}  Late?\nReply:\n  Yes", "Ann")
    assert extract_text("a.xlsx", to_bytes(book)) == "S\n\na [Comment: Late? Reply: Yes]"


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|", ", "])
def test_long_table_rows_include_column_names(delimiter):
    assert extract_text("a.csv", to_csv(ORDERS, delimiter)).endswith("\n" + LAST_ORDER)


@pytest.mark.parametrize(
    "rows",
    [
        [["Orders, by client", "", ""], [], *ORDERS],
        [["Exported", "2024-02-01"], [], *ORDERS],
        [["sep=,"], *ORDERS],
        [*ORDERS[:9], [], ["Southern region"], *ORDERS[9:]],
        [["", *row] for row in ORDERS],
        [["item", "count"], *[[f"Item {n}", n] for n in range(9)], [], *ORDERS],
    ],
)
def test_header_is_found_after_titles_gaps_and_other_tables(rows):
    assert extract_text("a.csv", to_csv(rows)).endswith("\n" + LAST_ORDER)


def test_only_years_are_numeric_column_names():
    numeric_rows = [[f"Line {n}", n, n + 1] for n in range(40)]
    assert extract_text("a.csv", to_csv(numeric_rows)).endswith("\nLine 39 | 39 | 40")
    labeled = extract_text("a.csv", to_csv([["", 2023, 2024], *numeric_rows]))
    assert labeled.endswith("\nLine 39 | 2023: 39 | 2024: 40")


def test_csv_values_are_not_parsed():
    text = 'code;price;note\n007;1,50;"a; ""b""\nc"\n008;;x\n'
    assert extract_text("a.csv", text) == 'code | price | note\n007 | 1,50 | a; "b" c\n008 |  | x'


def test_csv_cell_may_exceed_default_field_limit():
    assert extract_text("a.csv", f"a,b\n1,{'x' * 200_000}").count("x") == 200_000


def test_json_records_include_field_names_and_path():
    client = {"name": "Åse", "address": {"city": "Oslo"}, "orders": [{"sum": 5}, {"sum": None}]}
    data = json.dumps({"tags": ["a", "b"], "clients": [client]})
    assert extract_text("a.json", data).split("\n\n") == [
        "tags: a, b",
        "clients[0] | name: Åse | address.city: Oslo",
        "clients[0] (Åse).orders[0] | sum: 5",
        "clients[0] (Åse).orders[1] | sum: null",
    ]


def test_json_preserves_number_text_and_duplicate_keys():
    assert extract_text("a.json", '{"a": 1.50, "a": 1e400, "b": "\\ud83d"}') == (
        "a: 1.50 | a: 1e400 | b: \ufffd"
    )


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_json_lines_preserve_invalid_line(name):
    assert extract_text(name, '{"a": 1}\n\n{"a": 2}\n{"a": ').split() == [
        *("a:", "1", "a:", "2"),
        '{"a":',
    ]


def test_json_array_with_jsonl_suffix():
    assert extract_text("a.jsonl", json.dumps([{"a": 1}, {"a": 2}], indent=2)) == "a: 1\n\na: 2"


def test_single_nul_byte_is_not_binary():
    assert extract_text("a.csv", "a,b\n1\0,2\n") == "a | b\n1 | 2"


def test_invalid_json_is_read_as_text_and_truncation_is_reported():
    commented = read_document("a.json", b'{\n// why\n"a": 1}')
    assert ("// why" in commented.text, commented.skipped) == (True, ())
    assert "truncated" in read_document("a.json", b'[{"a": 1}, {"a"').skipped[0].reason


def test_hidden_xls_row_is_marked():
    data = bytearray((Path(__file__).parent / "orders.xls").read_bytes())
    row_record = data.index(b"\x08\x02\x10\x00\x00\x00")
    data[row_record + 16] |= 0x20  # fDyZero in [MS-XLS] 2.4.221.
    assert "| TRUE | 30:00:00 (hidden row)\n" in extract_text("a.xls", bytes(data))
