import csv
import io
import re
import zipfile

import pytest

import leadline
from leadline import Cell, CellStatus, Citation, ExtractionEstimate, ReviewTable, Row
from leadline.extraction.fields import parse_fields
from leadline.report.review_table import format_review_table

SUPPORTED, UNVERIFIED, NOT_FOUND, NOT_READ = CellStatus
FIELDS = parse_fields(["fee:money=What is the fee?", "start:date=When?", "law=Which law?"])
FORMULAS = ["=1+1", " @SUM(A1)", "-2+3", "+A1", "{=1+1}", "a;=1+1", "<r><t>&</t></r>"]


def build_table(text="Ohio"):
    cited = [Citation("a.pdf", 7, 0, 9, text, True, 1, section=text)]
    found = {
        "fee": Cell(SUPPORTED, -1500.5, "EUR", "EUR -1,500.50", citations=cited),
        "start": Cell(UNVERIFIED, "2021-03-03", citations=cited),
        "law": Cell(SUPPORTED, text, wording=text, reason=text, citations=cited),
    }
    missing = {
        "fee": Cell(NOT_FOUND),
        "start": Cell(SUPPORTED, "03/04/2021", citations=cited),
        "law": Cell(NOT_READ, reason="It is a scan."),
    }
    rows = [Row("a.pdf", ["b.pdf"], found), Row(text, [], missing)]
    return ReviewTable(FIELDS, rows, "fake", ExtractionEstimate(2, 6, 0))


def read_part(path, name):
    with zipfile.ZipFile(path) as archive:
        return archive.read(f"xl/{name}.xml").decode()


def test_csv_has_each_cells_value_status_and_evidence(tmp_path):
    path = leadline.write_table(build_table(), tmp_path / "table.csv")
    first, second = csv.DictReader(io.StringIO(path.read_text("utf-8-sig")))
    keys = ("fee", "fee unit", "fee status", "fee quote", "fee file", "fee page", "related_sources")
    assert [first[x] for x in keys] == [
        "-1500.5",
        "EUR",
        "supported",
        "Ohio",
        "a.pdf",
        "7",
        "b.pdf",
    ]
    assert (second["fee status"], second["law status"]) == ("not_found", "not_read")


def test_xlsx_has_numbers_dates_filters_and_a_frozen_header(tmp_path):
    path = leadline.write_table(build_table(), tmp_path / "table.xlsx")
    sheet = read_part(path, "worksheets/sheet1")
    assert re.search(r'<c r="B2" s="\d+"><v>-1500.5</v>', sheet)
    assert re.search(r'<c r="E2" s="\d+"><v>44258</v>', sheet)
    assert re.search(r'<c r="E3" s="\d+" t="s">', sheet)
    assert 'state="frozen"' in sheet
    assert '<autoFilter ref="A1:I3"/>' in sheet
    styles = {re.search(rf'<c r="{x}" s="(\d+)"', sheet)[1] for x in ("D2", "F2", "D3", "H3")}
    assert len(styles) == len(CellStatus)
    assert "[a.pdf, page 7] “Ohio”" in read_part(path, "comments1")
    assert leadline.read_fields(path) == FIELDS


@pytest.mark.parametrize("text", FORMULAS)
def test_document_text_is_never_a_formula(tmp_path, text):
    table = build_table(text)
    content = leadline.write_table(table, tmp_path / "table.csv").read_text("utf-8-sig")
    for delimiter in ",;":
        cells = [x for row in csv.reader(io.StringIO(content), delimiter=delimiter) for x in row]
        assert {x for x in cells if x.lstrip().startswith(tuple("=+-@"))} <= {"-1500.5"}
    path = leadline.write_table(table, tmp_path / "table.xlsx")
    assert not any("<f" in read_part(path, f"worksheets/sheet{number}") for number in (1, 2, 3))
    [document], _ = leadline.read_whole([path])
    assert text.strip() in document.text


@pytest.mark.parametrize("name", ["table.txt", "missing/table.csv"])
def test_unusable_path_is_rejected(tmp_path, name):
    with pytest.raises(leadline.InputError, match=name):
        leadline.write_table(build_table(), tmp_path / name)


@pytest.mark.parametrize("columns", [40, 200])
def test_terminal_table_marks_each_status_and_fits(monkeypatch, columns):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setenv("NO_COLOR", "1")
    output = "\n".join(format_review_table(build_table("Ohio\x1b[2J")))
    for text in ("✓ -1,500.50 EUR", "? 2021-03-03", "- not found", "! not read", "a.pdf (+1)"):
        assert text in output
    assert "\x1b" not in output
    assert max(map(len, output.splitlines())) < columns


@pytest.mark.parametrize(
    ("value", "unit", "expected"),
    [(1200, "$ per month", "$1,200 per month"), (1, "day", "1 day"), (4.5, "%", "4.5%")],
)
def test_value_is_formatted_with_its_unit(value, unit, expected):
    assert Cell(SUPPORTED, value, unit).format_value() == expected
