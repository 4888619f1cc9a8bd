import json

import pytest

from tests.extraction.contracts import FLOUR, LAW, OATS, write_contracts


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(write_contracts(tmp_path / "contracts", flour=FLOUR))
    return tmp_path / "contracts"


def test_json_has_one_row_a_line_and_an_unread_file_exits_1(cli, directory):
    (directory / "scan.pdf").write_bytes(b"%PDF-1.4 damaged")
    result = cli("extract", ".", "--field", LAW, "--json")
    flour, scan = map(json.loads, result.out.splitlines())
    assert (flour["source"], flour["related_sources"]) == ("./flour.txt", [])
    assert "laws of Ohio" in flour["cells"]["law"]["citations"][0]["quote"]
    assert (scan["cells"]["law"]["status"], result.code) == ("not_read", 1)
    assert "2 cells in 2 rows" in result.err


def test_output_and_fields_files_in_the_directory_are_no_rows(cli, directory):
    (directory / "fields.txt").write_text(LAW)
    command = ("extract", ".", "--fields", "fields.txt", "--out", "a.csv", "--out", "a.html")
    assert cli(*command).code == 0
    (directory / "scan.pdf").write_bytes(b"%PDF-1.4 damaged")
    result = cli(*command)
    assert "2 cells in 2 rows, 1 of them cached" in result.err
    assert "Not read: ./scan.pdf" in result.out
    assert all("Ohio" in (directory / name).read_text() for name in ("a.csv", "a.html"))


def test_cached_cell_cites_the_file_by_this_runs_name(cli, directory):
    cli("extract", directory, "--field", LAW)
    result = cli("extract", "flour.txt", "--field", LAW, "--json")
    assert "1 of them cached" in result.err
    assert result.json["cells"]["law"]["citations"][0]["source"] == "flour.txt"


def test_dry_run_prints_the_estimate(cli, directory):
    write_contracts(directory, oats=OATS)
    result = cli("extract", ".", "--field", LAW, "--dry-run", "--json")
    assert (result.json["cell_count"], result.json["cached_cell_count"]) == (2, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "Give --field or --fields"),
        (["--field", LAW], "Give at least one path"),
        ([".", "--fields", "missing.csv"], "missing.csv"),
        ([".", "--field", LAW, "--out", "table.pdf"], "no known format"),
        (["flour.txt", "--field", LAW, "--out", "flour.txt"], "would replace an input"),
    ],
)
def test_bad_usage_exits_2(cli, arguments, message):
    result = cli("extract", *arguments)
    assert result.code == 2
    assert message in result.err
