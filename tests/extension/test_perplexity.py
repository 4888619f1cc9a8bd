import math

import numpy as np
import pytest

import leadline
from leadline.engine.checkpoint import Checkpoint
from leadline.engine.loading import load_weights
from leadline.tokens import load_tokenizer
from tests.engine.checkpoints import (
    BOS,
    build_text,
    save_tiny_model,
    tiny_directory,  # noqa: F401
)
from tests.engine.conftest import one_thread  # noqa: F401
from tests.engine.tiny import compute_reference_losses
from tests.lab.full_disk import limit_file_size


@pytest.fixture
def book(tmp_path):
    (tmp_path / "book.txt").write_text(build_text(300))
    return tmp_path / "book.txt"


@pytest.fixture
def run_perplexity(cli, tiny_directory):  # noqa: F811
    model = ("--model", f"local:{tiny_directory}", "--dtype", "float32")
    return lambda *arguments: cli("perplexity", *model, *arguments)


@pytest.mark.parametrize("has_bos", [False, True])
def test_long_text_is_split_and_each_token_scored_once(tmp_path, book, has_bos):
    directory = save_tiny_model(tmp_path / "model", has_bos=has_bos)
    ids = load_tokenizer(str(directory)).encode(book.read_text())
    windows = [ids[:128], ids[127:255], ids[254:]]
    if has_bos:
        windows = [[BOS, *ids[first : first + 127]] for first in (0, 127, 254)]
    reference_model = load_weights(Checkpoint(str(directory)), dtype="float32")
    expected = [compute_reference_losses(reference_model, window) for window in windows]
    model = leadline.load_model(f"local:{directory}", dtype="float32")
    result = leadline.perplexity(book, model, bins=4)
    assert (result.tokens, result.sequences) == (299 + has_bos, 3)
    assert result.perplexity == pytest.approx(math.exp(np.concatenate(expected).mean()), rel=1e-4)
    second = result.by_position[1]
    nats = np.concatenate([losses[31:63] for losses in expected])
    assert (second.start, second.end, second.tokens) == (32, 64, len(nats))
    assert second.perplexity == pytest.approx(math.exp(nats.mean()), rel=1e-4)


def test_bounded_cache_streams_past_window(run_perplexity, book):
    full, sinks, window = (
        run_perplexity(book, "--json", "--bins", 10, *flags).json
        for flags in (
            ["--window", 300],
            ["--cache-tokens", 32],
            ["--cache", "window", "--cache-tokens", 32, "--kv-dtype", "fp8"],
        )
    )
    assert (sinks["cache"], sinks["sequences"], sinks["by_position"][-1]["end"]) == (
        "sinks",
        1,
        300,
    )
    expected = pytest.approx(full["by_position"][0]["perplexity"], rel=1e-4)
    assert sinks["by_position"][0]["perplexity"] == expected
    assert len({round(x["perplexity"]) for x in (full, sinks, window)}) == 3
    assert full["cache_bytes"] * 32 == sinks["cache_bytes"] * 300 == window["cache_bytes"] * 1200


def test_unread_text_is_reported_and_escaped_in_plot(run_perplexity, book, tmp_path):
    (tmp_path / "<b>empty.txt").touch()
    result = run_perplexity(
        tmp_path, "--tokens", 200, "--window", 160, "--out", tmp_path / "a" / "plot.html"
    )
    page = (tmp_path / "a" / "plot.html").read_text()
    for text in (result.out, page):
        for expected_text in (
            "last 100 tokens unread",
            "empty.txt",
            "from 128 on",
            "over 199 tokens",
        ):
            assert expected_text in text
    assert "<b>empty" not in page
    assert "book.txt</h1>" in page
    assert page.count("<circle") == sum("#" in line for line in result.out.splitlines()) == 20


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--cache", "ring"], "--cache must be one of"),
        (["--cache", "full", "--cache-tokens", 64], "no size"),
        (["--cache-tokens", 4], "from 16"),
        (["--cache-tokens", "1k"], "the window of 128"),
        (["--kv-dtype", "int4"], "--kv-dtype must be fp8"),
        (["--tokens", 1], "at least 2"),
        (["--window", 1], "Raise --window"),
        (["--out", "book.txt"], ".html"),
        (["--model", "ollama:any"], "local:NAME"),
    ],
)
def test_invalid_input_prints_one_line(run_perplexity, book, arguments, cause):
    result = run_perplexity(book, *arguments)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert cause in result.err


def test_one_token_is_rejected_and_two_are_scored(run_perplexity, book):
    book.write_text("a")
    assert "longer text" in run_perplexity(book).err
    book.write_text("ab")
    assert [
        position_bin["tokens"]
        for position_bin in run_perplexity(book, "--json").json["by_position"]
    ] == [1]


def test_full_disk_preserves_result_and_existing_plot(run_perplexity, book, tmp_path):
    (plot := tmp_path / "plot.html").write_text("earlier")
    with limit_file_size(100):
        result = run_perplexity(book, "--out", plot, "--json")
    assert (result.code, result.json["tokens"], plot.read_text()) == (1, 299, "earlier")
    assert "The plot was not written" in result.err
