"""`leadline lab`, from the command line to the files."""

import json
import re
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from selectolax.lexbor import LexborHTMLParser

from leadline.engine import memory
from leadline.lab import experiment, training
from leadline.lab.config import LabSettings
from leadline.lab.results import STORED_KEYS
from tests.lab.full_disk import limit_file_size

TINY_COMMAND = ("lab", "--length", 16, "--width", 16, "--layers", 1, "--steps", 3)
ONE_DESIGN_COMMAND = (*TINY_COMMAND, "--designs", "alibi", "--seeds", 1, "--cost-lengths", "none")


@pytest.fixture(autouse=True)
def trained_models(monkeypatch):
    """The name and seed of each model trained, with a shortened evaluation."""
    monkeypatch.setattr(training, "_LOSS_BYTES", 256)
    monkeypatch.setattr(training, "_RECALL_SEQUENCES", 12)
    calls, train = [], experiment.train_decoder

    def record_training(design, settings, task, seed, on_step):
        calls.append((design.name, seed))
        return train(design, settings, task, seed, on_step)

    monkeypatch.setattr(experiment, "train_decoder", record_training)
    return calls


def test_all_designs_are_trained_evaluated_timed_and_plotted(cli, trained_models):
    result = cli(*TINY_COMMAND, "--seeds", 1, "--cost-lengths", "16,32", "--json")
    assert (result.code, result.json["missing"]) == (0, [])
    assert "transformers" not in result.err
    designs = {design["name"]: design for design in result.json["designs"]}
    assert (len(designs), len(trained_models)) == (17, 14)
    for name, design in designs.items():
        lengths = [summary["tokens"] for summary in design["by_length"]]
        assert lengths == ([16] if name == "learned" else [16, 32, 64, 128])
        assert [cost["tokens"] for cost in design["costs"]] == [16, 32]
    variants = [designs[name]["by_length"] for name in designs if name.startswith("rope")]
    at_trained, *_, at_longest = zip(*variants, strict=True)
    assert len({summary["loss_nats"]["value"] for summary in at_trained}) == 1
    assert len({summary["loss_nats"]["value"] for summary in at_longest}) == 4
    page = LexborHTMLParser(Path(result.json["report"]).read_text(encoding="utf-8"))
    assert len(page.css("svg")) == 6 * 3
    assert {title.text().split()[0] for title in page.css("circle title")} == set(designs)


def test_interrupted_run_resumes_to_identical_scores(cli, trained_models, monkeypatch, tmp_path):
    command = (
        *TINY_COMMAND,
        "--designs",
        "alibi,rope-yarn",
        "--seeds",
        2,
        "--cost-lengths",
        "none",
    )
    with monkeypatch.context() as patch:

        def evaluate_or_interrupt(*arguments):
            if len(trained_models) == 3:
                raise KeyboardInterrupt
            return training.evaluate_decoder(*arguments)

        patch.setattr(experiment, "evaluate_decoder", evaluate_or_interrupt)
        assert cli(*command).code == 130
    partial = cli(*command, "--max-time", 0)
    assert partial.code == 1
    assert "Partial. Not measured yet: alibi, seed 1; rope-yarn, seed 1." in partial.out
    resumed = cli(*command, "--json").json
    assert cli(*command).code == 0
    assert trained_models == [("alibi", 0), ("rope", 0), ("alibi", 1), ("rope", 1)]
    uninterrupted = cli(*command, "--json", "--out", tmp_path).json
    assert [x["by_length"] for x in resumed["designs"]] == [
        x["by_length"] for x in uninterrupted["designs"]
    ]


def test_empty_run_prints_report(cli):
    result = cli(*TINY_COMMAND, "--max-time", 0)
    assert result.code == 1
    assert "more. The same command resumes." in result.out


def test_directory_rejects_changed_settings_and_damaged_files(cli, tmp_path):
    command = (*ONE_DESIGN_COMMAND, "--out", tmp_path)
    assert cli(*command).code == 0
    assert "created with --batch 16, not 2" in cli(*command, "--batch", 2).err
    scores = tmp_path / "scores/alibi-0.json"
    scores.write_text(json.dumps(json.loads(scores.read_text()) | {"version": 99}))
    assert "has format 99" in cli(*command).err
    scores.unlink()
    (tmp_path / "weights/alibi-0.safetensors").write_bytes(b"torn")
    assert "alibi-0.safetensors is damaged. Delete it" in cli(*command).err


def test_nonempty_directory_is_not_modified(cli, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert "contains other files" in cli(*ONE_DESIGN_COMMAND, "--out", tmp_path).err
    assert "is a file" in cli(*ONE_DESIGN_COMMAND, "--out", tmp_path / "report.html").err
    assert (tmp_path / "report.html").read_text() == "mine"


def test_custom_text_is_used_and_skipped_files_are_reported(cli, tmp_path):
    (tmp_path / "empty.txt").touch()
    (tmp_path / "own.txt").write_text("日本 größe. " * 20, encoding="utf-8")
    assert "needs 2,560. Add --text" in cli(*ONE_DESIGN_COMMAND, "--text", tmp_path).err
    (tmp_path / "own.txt").write_text("日本 größe. " * 200, encoding="utf-8")
    custom, generated = (
        cli(*ONE_DESIGN_COMMAND, "--text", tmp_path, "--json").json,
        cli(*ONE_DESIGN_COMMAND, "--json").json,
    )
    assert [Path(item["source"]).name for item in custom["skipped"]] == ["empty.txt"]
    assert custom["folder"] != generated["folder"]
    assert custom["designs"][0]["by_length"] != generated["designs"][0]["by_length"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--designs t5", "is not a design"),
        ("--seeds 0", "--seeds must be in [1, 100]"),
        ("--length 8", "--length must be in [16, 1,024], got 8"),
        ("--window 33", "--window must be in [1, 32]"),
        ("--width 20", "multiple of 8"),
        ("--learning-rate 2", "--learning-rate must be in"),
        ("--cost-lengths 2", "--cost-lengths must be in [16,"),
        ("--text absent.txt", "absent.txt"),
        ("book.txt", "Documents go after --text"),
        ("attention", "attention and one model"),
        ("--lengths 1k", "--lengths is an option of lab attention"),
        ("attention MODEL --learning-rate 1", "--learning-rate is an option of lab without"),
        ("attention openai:gpt-5", "openai:gpt-5 is on a server"),
        ("attention MODEL --depth 50", "--depth must be in [0, 1]"),
        ("attention MODEL --trials 0", "--trials must be in"),
    ],
)
def test_invalid_input_prints_one_line(cli, arguments, expected):
    result = cli("lab", *arguments.split())
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert expected in result.err


def test_insufficient_memory_is_rejected_before_training(cli, trained_models, monkeypatch):
    monkeypatch.setattr(memory, "get_free_bytes", lambda _: 10**9)
    assert "A pass of 16,384 tokens needs" in cli(*TINY_COMMAND, "--cost-lengths", "16k").err
    assert not trained_models


def test_missing_extra_is_reported(cli, monkeypatch):
    monkeypatch.delitem(sys.modules, "leadline.lab.experiment")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "leadline[local]" in cli("lab").err
    assert "longformer" in cli("lab", "--list-designs").out


def test_help_matches_defaults(cli):
    text = " ".join(cli("lab", "--help").out.split())
    for field, value in asdict(LabSettings()).items():
        default = re.search(rf"{STORED_KEYS[field]} [A-Z]+ .*?Default: (\S+)", text)[1].rstrip(".")
        assert default == ("half" if field == "window_tokens" else str(value))


def test_full_disk_prints_one_line_and_leaves_no_partial_file(cli, tmp_path):
    for limit_bytes in (10, 1000):
        with limit_file_size(limit_bytes):
            result = cli(*ONE_DESIGN_COMMAND, "--out", tmp_path)
        assert result.code == 2
        assert "disk space" in result.err.splitlines()[-1]
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["lab.json"]
    assert cli(*ONE_DESIGN_COMMAND, "--out", tmp_path).code == 0


def test_run_inside_text_directory_resumes_and_escapes_name(cli, trained_models, tmp_path):
    (tmp_path / "<i>own\x1b[2J.txt").write_text("Some words of my own. " * 200)
    command = (*ONE_DESIGN_COMMAND, "--text", tmp_path, "--out", tmp_path / "run")
    first, resumed = cli(*command), cli(*command)
    assert (resumed.code, resumed.out, len(trained_models)) == (0, first.out, 1)
    page = LexborHTMLParser((tmp_path / "run/report.html").read_text(encoding="utf-8"))
    for text in (first.out, page.css_first(".headline").text()):
        assert "<i>own\ufffd[2J.txt" in text


def test_stored_plain_mamba_is_distinct_from_mimetic(cli, trained_models, tmp_path):
    command = (*TINY_COMMAND, "--seeds", 1, "--cost-lengths", "none", "--out", tmp_path, "--json")
    assert cli(*command, "--designs", "mamba", "--max-time", 0).code == 1
    score = {"tokens": 16, "loss_nats": 0.37, "correct": [1] * 4, "trials": [16] * 4}
    stored = {"version": 1, "seed": 0, "parameters": 1, "training_s": 1.0, "scores": [score]}
    (tmp_path / "scores").mkdir()
    (tmp_path / "scores/mamba-0.json").write_text(json.dumps(stored))
    plain, _ = cli(*command, "--designs", "mamba-plain,mamba").json["designs"]
    assert (plain["by_seed"][0]["scores"], trained_models) == ([score], [("mamba", 0)])
