import io
import json
import subprocess
import sys

import pytest

from leadline.core.document import Skipped
from leadline.core.errors import ModelError
from leadline.report.answer import AnswerView
from leadline.report.corpus import format_skipped
from tests.answering.corpora import FACT, QUESTION, write_contract
from tests.conftest import SMALL_MODEL
from tests.fakes import FailedResponse, FakeModel, IncompleteResponse


@pytest.fixture
def ask(cli, tmp_path, monkeypatch):
    """Run `ask` on a directory with a contract in it, and a model that gives `reply`."""
    (tmp_path / "files").mkdir()
    write_contract(tmp_path / "files", 5)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LEADLINE_MODEL", "fake:model")

    def run_ask(reply, *arguments):
        monkeypatch.setattr("leadline.models.load_model", lambda *_, **__: FakeModel(reply))
        return cli("ask", *arguments, "files", "--fast")

    return run_ask


def test_json_has_documented_keys(ask):
    result = ask("Within 72 hours [1].", QUESTION, "--json")
    answer = result.json
    assert (result.code, answer["question"], answer["status"]) == (0, QUESTION, "answered")
    assert {"answer", "strategy", "reason", "passages", "skipped"} <= answer.keys()
    assert answer["budget"] == {"tokens": 4096, "basis": "default"}
    assert answer["left_out"] == {"passages": 0, "tokens": 0}
    assert {"source", "page", "start", "end", "quote", "verified"} <= answer["citations"][0].keys()
    assert list(answer["usage"]) == [
        *("prompt_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "cost_usd")
    ]
    assert not {"messages", "error"} & answer.keys()


def test_output_order_is_reply_citations_summary(ask, tmp_path):
    (tmp_path / "files" / "empty.txt").touch()
    lines = ask("Within 72 hours.", QUESTION).out.splitlines()
    assert lines[:5] == [
        "Within 72 hours.",
        "",
        "[1] files/deal.md, line 11, Crate 2",
        f"    “{FACT}”",
        "",
    ]
    assert lines[5].startswith("supported · whole: the text fits the budget · ")
    assert lines[5].endswith("of 4,096 tokens (default) · nothing left out · 1 file not read")
    assert lines[6].startswith("Not read: files/empty.txt: ")


def test_unsupported_answer_is_marked(ask):
    out = ask("Within 48 hours.", QUESTION).out
    assert "Not verified" in out
    assert "state 48 hours" in out


def test_escapes_and_markup_are_inert(ask, tmp_path):
    (tmp_path / "files" / "\x1b[2J.txt").write_text("The alarm is [bold]\u202eloud[/bold].")
    out = ask("\x1b]0;x\x07 It is [bold]loud[/bold].", "How is the alarm?").out
    assert "[bold]loud[/bold]" in out
    assert "[2J.txt" in out
    assert not set("\x1b\x07\u202e") & set(out)


@pytest.mark.parametrize(
    ("reply", "code", "expected"),
    [
        ("The documents do not say.", 0, "not found · "),
        (IncompleteResponse("Within 72"), 1, "Incomplete: The output was cut off"),
        (FailedResponse("Within", ModelError("Lost.")), 3, "Within\n\nIncomplete: Lost."),
        (ModelError("Down."), 3, "leadline: Down.\n"),
    ],
)
def test_exit_code_matches_outcome(ask, reply, code, expected):
    result = ask(reply, QUESTION)
    assert result.code == code
    assert expected in result.out + result.err


def test_questions_file_prints_json_lines(ask, tmp_path):
    (tmp_path / "q.csv").write_text(f"id;question\n1;Fail?\n2;{QUESTION}\n")

    def build_reply(prompt):
        return ModelError("No.") if "Fail" in prompt.suffix else "72 hours"

    result = ask(build_reply, "--questions", "q.csv", "--json")
    failed, answered = map(json.loads, result.out.splitlines())
    assert (result.code, failed["error"]["kind"]) == (1, "model_failed")
    assert (answered["question"], answered["status"]) == (QUESTION, "answered")
    assert f"\n\n2. {QUESTION}\n72 hours\n" in ask(build_reply, "--questions", "q.csv").out
    assert ask(ModelError("No."), "--questions", "q.csv").code == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "at least one path"),
        ((" ",), "question is empty"),
        (("files/deal.md",), "question comes first"),
        (("why " * 9000,), "prompt limit is 7,168"),
        ((QUESTION, "--strategy", "skim"), "--strategy"),
        ((QUESTION, "--max-output", "8k"), "--max-output"),
        ((QUESTION, "--max-cost", "nan"), "--max-cost"),
        ((QUESTION, "--source", "dael.md"), "dael.md does not exist"),
        (("--questions", "none.txt"), "none.txt"),
        (("--questions", "-", "-"), "Standard input"),
    ],
)
def test_bad_input_prints_one_error(ask, arguments, cause):
    result = ask("Unused.", *arguments, "--json")
    assert result.code == 2
    assert cause in result.json["error"]["message"]


def test_stream_wraps_at_word_boundaries(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdout", terminal)
    monkeypatch.setenv("COLUMNS", "41")
    text = "The Supplier’s naïve déclaration is streamed a letter at a time. " * 3
    view = AnswerView()
    for letter in text:
        view.stream_text(letter)
    view.end_stream()
    assert terminal.getvalue().split() == text.split()
    assert 30 < max(map(len, terminal.getvalue().splitlines())) <= 40


def test_skipped_pages_print_as_ranges():
    skipped = [Skipped("a.pdf", page, "is scanned.") for page in (1, 2, 3, 7)]
    assert list(format_skipped(skipped)) == ["Not read: a.pdf, pages 1-3, 7: is scanned."]


def test_local_dry_run_skips_heavy_imports(tmp_path):
    script = (
        "import sys; from leadline.cli.main import run; code = run(sys.argv[1:]);"
        "sys.exit(code or ' '.join({'torch', 'transformers', 'rich'} & set(sys.modules)) or 0)"
    )
    arguments = ["ask", QUESTION, write_contract(tmp_path, 200), "--model", f"local:{SMALL_MODEL}"]
    command = [sys.executable, "-c", script, *arguments, "--dry-run", "--fast", "--json"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert FACT in json.loads(process.stdout)["messages"][-1]["content"]


def test_listed_sentence_is_not_repeated_as_quote(ask):
    out = ask("It is all about crates.", "List every deadline.", "--strategy", "sweep").out
    assert out.count("within 72 hours") == 1 and "[1] files/deal.md" in out


def test_sweep_prints_estimate_and_exits_1_on_shard_failure(ask, tmp_path):
    write_contract(tmp_path / "files", 60)

    def build_reply(prompt):
        return ModelError("Lost.") if "crate 59" in prompt.prefix else 'Report: "report a security"'

    result = ask(build_reply, "List every incident rule.", "--budget", "300")
    assert (result.code, result.err[:15]) == (1, "Sweep: 4 shards")
    assert result.out.startswith("At least 1 found:\n- Report [1]\n\n[1] files/deal.md, line 123,")
    assert "Shard 4 (files/deal.md, characters " in result.out
    assert "Incomplete: 1 of 4 shards failed. Ask again to repeat only" in result.out


@pytest.mark.parametrize(
    ("stdin_text", "is_terminal", "flags", "code"),
    [("y\n", True, (), 0), ("\n", True, (), 2), ("", True, ("--yes",), 0), ("", False, (), 0)],
)
def test_long_sweep_prompts_only_in_terminal(
    ask, monkeypatch, stdin_text, is_terminal, flags, code
):
    monkeypatch.setattr("leadline.cli.options.CONFIRMATION_DURATION_S", -1)
    monkeypatch.setattr(sys, "stdin", io.StringIO(stdin_text))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: is_terminal)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    result = ask("None", QUESTION, "--strategy", "sweep", *flags)
    assert (result.code, "Go on?" in result.err) == (code, bool(stdin_text))
