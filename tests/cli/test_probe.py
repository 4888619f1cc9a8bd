import io
import json
import shlex
import sys
from dataclasses import replace

import pytest

from leadline.cli.main import run
from leadline.core.errors import ModelError
from leadline.core.model import Prompt
from tests.fakes import FakeModel
from tests.models.dialects import StreamResponse
from tests.models.mock_server import server  # noqa: F401
from tests.probe.fake_responders import create_collapsing_model, create_needle_model, read_code

SMALL_GRID = ["--tasks", "needle", "--lengths", "400,800", "--depths", "0,0.5,1"]


@pytest.fixture
def patch_model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return lambda model: monkeypatch.setattr("leadline.models.load_model", lambda *_, **__: model)


@pytest.fixture
def probe(cli, patch_model):
    def invoke(model, *arguments):
        patch_model(model)
        return cli("probe", *SMALL_GRID, *arguments)

    return invoke


def test_json_has_documented_keys(probe):
    result = probe(create_collapsing_model(600), "--json")
    assert result.code == 0
    assert "price unknown" in result.err
    assert result.json["cells"][0].keys() >= {
        "task",
        "length",
        "depth",
        "trials",
        "correct",
        "low",
        "high",
    }
    assert result.json["effective_length"] == {
        "needle": {"at_least": 400, "below": 800, "measurable": True}
    }
    assert result.json["usage"]["cost_usd"] is None


def test_terminal_shows_colored_grid_and_one_verdict(patch_model, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("COLUMNS", "101")
    monkeypatch.delenv("NO_COLOR", raising=False)
    patch_model(create_collapsing_model(600))
    run(["probe", *SMALL_GRID])
    assert terminal.getvalue().count("48;5;") == 6
    assert terminal.getvalue().count("at least 400 of its 8,192 tokens and fails at 800.") == 1


def test_trial_errors_are_shown_and_exit_1(probe):
    def build_reply(prompt):
        code, depth = read_code(prompt)
        return ModelError("Timed out.") if len(prompt.prefix) > 3000 and depth < 0.2 else code

    result = probe(FakeModel(build_reply), "--trials", "5")
    assert result.code == 1
    assert "10 of 15 (" in result.out
    assert "5 errors" in result.out
    assert "Partial run" in result.out


def test_undecided_run_prints_working_resume_command(probe, cli):
    result = probe(create_needle_model(), "--trials", "3")
    assert "undecided at 400 and 800" in result.out
    command = result.out.split("To decide what is open: leadline ")[1].splitlines()[0]
    assert "at least 800" in cli(*shlex.split(command)).out


def test_dry_run_sends_and_writes_nothing(probe, tmp_path):
    model = create_needle_model()
    assert probe(model, "--dry-run", "--json", "--out", "run").json["trials"] == 3 * 3 * 19
    assert not model.prompts
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--tasks", "neddle"], "Choose from aggregation"),
        (["--lengths", "50"], "at least"),
        (["--lengths", "4,096"], "one length or two"),
        (["--lengths", "999m"], "from 1 to 16m"),
        (["--trials", "9" * 30], "from 1"),
        (["--max-time", "nan"], "time"),
        (["--depths", "50"], "from 0"),
        (["--depths", "nan"], "from 0"),
        (["--depths", "top"], "--depths takes"),
        (["--trials", "0"], "from 1"),
        (["--orders", "random"], "no order"),
        (["--margin", "15"], "margin"),
        (["--max-output", "9k"], "--max-output"),
        (["--cases", "none.csv"], "none.csv"),
        (["none.pdf"], "none.pdf"),
    ],
)
def test_bad_input_prints_one_line(probe, arguments, cause):
    result = probe(create_needle_model(), *arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err


def test_url_password_is_omitted_from_results(server, cli, tmp_path):  # noqa: F811
    server.respond = lambda call: StreamResponse((read_code(Prompt("", call.text, call.text))[0],))
    url = server.url.replace("//", "//user:hunter2@") + "/v1"
    model = ["--model", "openai:served", "--base-url", url, "--window", "8k"]
    result = cli("probe", *SMALL_GRID, *model, "--trials", "1", "--out", tmp_path)
    assert (result.code, len(server.completions)) == (0, 9)
    assert result.out.count("3 of 3") == 3
    assert "hunter2" not in result.out + result.err + (tmp_path / "run.json").read_text()


def test_compare_detects_depth_regression_with_equal_mean(probe, cli):
    probe(
        create_needle_model(lambda n, depth: float(n < 100 or depth < 0.7)),
        "--trials",
        "8",
        "--out",
        "a",
    )
    probe(
        create_needle_model(lambda n, depth: float(n < 100 or depth > 0.3)),
        "--trials",
        "8",
        "--out",
        "b",
    )
    result = cli("compare", "a", "b", "--json")
    assert (result.code, result.json["regression"]) == (1, True)
    assert result.json["differences"][0]["difference"] == 0
    assert {d["depth"] for d in result.json["differences"] if d["change"] == "worse"} == {0, None}
    assert "Regression" in cli("compare", "a", "b").out
    assert cli("compare", "a", "a").code == 0


@pytest.mark.parametrize("worse", [create_collapsing_model(600), FakeModel("No.")])
def test_compare_detects_collapse_in_early_stopped_run(probe, cli, worse):
    probe(create_needle_model(), "--out", "a")
    probe(worse, "--out", "b")
    assert cli("compare", "a", "b", "--json").json["regression"]
    assert not cli("compare", "b", "a", "--json").json["regression"]


def test_compare_reports_setup_difference_and_rejects_other_cases(probe, cli, tmp_path):
    model = create_needle_model()
    model.setup = replace(model.setup, template="new")
    probe(create_needle_model(), "--trials", "1", "--out", "a")
    probe(model, "--trials", "1", "--out", "b", "--max-output", "64")
    probe(create_needle_model(), "--trials", "1", "--out", "c", "--seed", "1")
    output = cli("compare", "a", "b").out
    assert "template: none against new; output cap: 256 against 64" in output
    assert "Too few haystacks" in output
    assert not cli("compare", "a", "b", "--json").json["has_power"]
    design = json.loads((tmp_path / "b/run.json").read_text())
    (tmp_path / "b/run.json").write_text(json.dumps(design | {"scorer": 0}))
    for other, cause in (("c", "seed: 0 against 1"), ("b", "scorer"), ("d", "not a probe run")):
        result = cli("compare", "a", other)
        assert (result.code, cause in result.err) == (2, True)


def test_compare_fails_partial_run(probe, cli, tmp_path):
    for name in "ab":
        probe(create_needle_model(), "--trials", "6", "--out", name)
    log = tmp_path / "b/trials.jsonl"
    log.write_text("\n".join(log.read_text().splitlines()[:40]))
    result = cli("compare", "a", "b")
    assert (result.code, "Partial comparison" in result.out) == (1, True)
    assert "overall" not in result.out


def test_compare_fails_run_with_untested_lengths(probe, cli):
    probe(create_needle_model(lambda tokens, depth: 0.86), "--max-trials", "19", "--out", "a")
    probe(create_needle_model(lambda tokens, depth: 0.68 * (tokens < 100)), "--out", "b")
    result = cli("compare", "a", "b")
    assert (result.code, "tried no length of needle" in result.out) == (1, True)


def test_compare_fails_smaller_window(probe, cli):
    probe(create_needle_model(), "--trials", "6", "--out", "a")
    probe(create_needle_model(window_tokens=700), "--trials", "6", "--out", "b")
    result = cli("compare", "a", "b")
    assert (result.code, "could not fit needle at 800" in result.out) == (1, True)
    assert cli("compare", "b", "b").code == 0


def test_escapes_and_markup_are_inert_in_all_outputs(cli, patch_model, tmp_path):
    payload = "\x1b]0;x\x07\x1b[2J<img src=x>\u202e"
    case = {
        "question": f"Who {payload}?",
        "answer": f"Ivo {payload}",
        "passage": f"Ivo {payload} pays.",
    }
    (tmp_path / f"{payload}.jsonl").write_text(json.dumps(case))
    patch_model(
        FakeModel(
            lambda p: payload if len(p.prefix) < 900 else ModelError(payload),
            name=f"fake:{payload}",
        )
    )
    options = ["--cases", f"{payload}.jsonl", "--lengths", "400", "--trials", "1", "--out", payload]
    results = [cli("probe", *options), cli("compare", payload, payload), cli("report", payload)]
    page = (tmp_path / "leadline-report.html").read_text()
    assert [result.code for result in results] == [1, 1, 0]
    for text in (page, *(result.out + result.err for result in results)):
        assert not set(text) & set("\x1b\x07\u202e")
    assert ("<img" in page, "&lt;img" in page) == (False, True)


def test_report_writes_html_and_preserves_other_files(probe, cli, tmp_path):
    probe(create_needle_model(), "--trials", "1", "--out", "a")
    assert cli("report", "a", "--out", "site/r.html", "--json").json["out"].endswith("r.html")
    assert (tmp_path / "site/r.html").read_text().startswith("<!doctype html>")
    assert cli("report", "a", "--out", "a/trials.jsonl").code == 2
