import pytest

from leadline.capacity.token_count import count
from leadline.core.model import TokenCount
from tests.answering.corpora import build_contract, write_contract
from tests.conftest import SMALL_MODEL
from tests.fakes import FakeModel, WordTokenizer


@pytest.fixture
def directory(tmp_path):
    write_contract(tmp_path, 5, "a.md")
    write_contract(tmp_path, 2000, "b.md")
    (tmp_path / "c.txt").touch()
    return tmp_path


def test_counts_match_single_pass_encoding(cli, directory, tokenizer):
    result = cli("count", directory, "--model", f"local:{SMALL_MODEL}", "--json").json
    expected = [len(tokenizer.encode(build_contract(clauses))) for clauses in (5, 2000)]
    assert [file["tokens"] for file in result["files"]] == expected
    assert (result["tokens"], result["kind"]) == (sum(expected), "exact")
    assert [file["fits"] for file in result["files"]] == [True, False]
    assert result["skipped"][0]["source"].endswith("c.txt")


def test_tokenizer_without_window_reports_no_fit(cli, directory):
    arguments = ("count", directory, "--tokenizer", "o200k_base", "--json")
    assert cli(*arguments).json["fits"] is None
    assert cli(*arguments, "--window", "1m").json["fits"] is True


def test_table_lists_files_and_skipped(cli, directory):
    lines = cli("count", directory, "--tokenizer", "o200k_base", "--window", "4k").out.splitlines()
    assert lines[0].split() == ["tokens", "fits", "file"]
    assert [line.split()[1] for line in lines[1:4]] == ["yes", "no", "no"]
    assert lines[-1].startswith(f"Not read: {directory / 'c.txt'}")


def test_no_readable_file_is_input_error(cli, directory):
    result = cli("count", directory / "c.txt", "--tokenizer", "o200k_base")
    assert (result.code, result.out) == (2, "")
    assert "c.txt" in result.err


def test_provider_counts_small_files_and_estimates_large_ones(directory):
    class HostedModel(FakeModel):
        def count(self, prompt, *, offline=False):
            return TokenCount(7 + len(prompt.suffix), "estimated" if offline else "provider")

    estimator = WordTokenizer()
    estimator.kind = "estimated"
    result = count(directory, HostedModel(tokenizer=estimator))
    assert [file.kind for file in result.files] == ["provider", "estimated"]
    assert (result.files[0].tokens, result.kind) == (len(build_contract(5)), "estimated")
