import pytest

from tests.conftest import SMALL_MODEL
from tests.retrieval.texts import build_contract, build_haystack, write_file

FAST_FLAGS = ("--fast", "--tokenizer", SMALL_MODEL)


def test_json_has_documented_keys(cli, tmp_path):
    text = build_haystack("The ferry leaves at dawn.")
    write_file(tmp_path / "a.txt", text)
    write_file(tmp_path / "empty.txt", "")
    result = cli("search", "ferry", tmp_path, "--budget", "0.25k", "--json", *FAST_FLAGS).json
    passage = result["passages"][0]
    assert {"source", "start", "end", "page", "page_end", "section", "text", "score"} <= set(
        passage
    )
    assert "ferry" in passage["text"] == text[passage["start"] : passage["end"]]
    assert (result["status"], result["skipped"][0]["source"]) == (
        "found",
        str(tmp_path / "empty.txt"),
    )
    assert 128 < result["tokens"] <= 256


def test_output_shows_sources_and_links_without_escapes(cli, tmp_path):
    clauses = {
        "5.1": "The ferry \x1b[2J leaves at dawn.",
        "30.1": "Section 5.1 does not apply in May.",
    }
    out = cli(
        "search",
        "ferry",
        write_file(tmp_path / "a.txt", build_contract(clauses)),
        "--budget",
        200,
        *FAST_FLAGS,
    ).out
    assert out.startswith(f"[1] {tmp_path / 'a.txt'}, 5") and "\x1b" not in out
    assert "Linked: overrides 5.1" in out and "of 200 tokens · about" in out


def test_no_match_prints_message(cli, tmp_path):
    result = cli("search", "zebra", write_file(tmp_path / "a.txt", build_haystack("")), *FAST_FLAGS)
    assert (result.code, result.out[:15]) == (0, "Nothing matches")


def test_index_applies_label_unlabel_and_forget(cli, tmp_path):
    write_file(tmp_path / "a.txt", "The ferry leaves at dawn.")
    report = cli("index", tmp_path, "--label", "crew", "--json").json
    assert (
        report | {"documents": 1, "added": 1, "changed": 0, "removed": 0, "skipped": []} == report
    )
    assert "No document is permitted" in cli("search", "ferry", tmp_path, *FAST_FLAGS).out
    assert "dawn" in cli("search", "ferry", tmp_path, "--label", "crew", *FAST_FLAGS).out
    assert (
        cli("index", tmp_path, "--unlabel").out
        == "1 document indexed: 0 added, 0 changed, 0 removed.\n"
    )
    assert "dawn" in cli("search", "ferry", tmp_path, *FAST_FLAGS).out
    assert cli("index", tmp_path, "--forget").out == "Erased the stored text of 1 document.\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["search", "ferry", "missing.txt"], "no such file"),
        (["search", "ferry", "a.txt", "--source", "b.txt"], "b.txt does not exist"),
        (["search", "ferry", "a.txt", "--budget", "lots"], "not a length"),
        (["search", "ferry", "a.txt", "--embedder", "./nowhere"], "neither a directory"),
        (["index", "missing.txt"], "no such file"),
        (["index", "-"], "never stored"),
        (["index", "a.txt", "--label", " "], "label is empty"),
        (["index", "a.txt", "--forget", "--dense"], "contradict"),
    ],
)
def test_bad_input_prints_one_line(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write_file(tmp_path / "a.txt", build_haystack("The ferry leaves at dawn."))
    result = cli(*arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
