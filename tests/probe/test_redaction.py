"""A run stores no text of a password-protected or piped document."""

import io
import json
import os
import sys
from pathlib import Path

import pytest

from leadline.core.errors import ModelError, ServerOverflowError
from leadline.probe.measurement import Probe
from leadline.probe.results import load_run
from leadline.report.probe_html import write_report
from tests.documents.samples import build_lines, build_pdf
from tests.fakes import FakeModel

MARKER = "zymurgy"
SHIPS = ["Albatross", "Bittern", "Cormorant", "Dunlin"]
PAGES = [
    [
        f"The {ship} is berthed at {MARKER} pier {700 + index}.",
        *(f"The {MARKER} lock {index}{n} was inspected and found sound." for n in range(40)),
    ]
    for index, ship in enumerate(SHIPS)
]
TEXT = "\n\n".join(" ".join(page) for page in PAGES)
CASES = [
    *(
        {"question": f"Where is the {ship} berthed?", "answer": f"{MARKER} pier {700 + index}"}
        for index, ship in enumerate(SHIPS)
    ),
    {"question": f"Who owns {MARKER} lock 11?", "answer": "Nobody"},
]
OPTIONS = {"fast": True, "lengths": [700], "depths": [0, 0.5, 1], "trials": 2, "out": "run"}


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, CASES)))
    Path("plain.txt").write_text(TEXT)
    Path("locked.pdf").write_bytes(
        build_pdf(*(build_lines(780, *page) for page in PAGES), encrypt="sesame")
    )


def create_quoting_model():
    """Create a model that answers one case, and otherwise quotes the documents."""
    return FakeModel(
        lambda prompt: f"{MARKER} pier 700" if "Albatross" in prompt.suffix else f"{MARKER} lock",
        window_tokens=1000,
    )


def pipe_text(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))


def find_files_with_marker(*directories):
    files = (path for directory in directories for path in Path(directory).rglob("*"))
    return [path.name for path in files if path.is_file() and MARKER.encode() in path.read_bytes()]


@pytest.mark.parametrize("source", ["locked.pdf", "-"])
@pytest.mark.parametrize("cases", ["cases.jsonl", None])
def test_private_run_stores_no_document_text_and_resumes(source, cases, home, monkeypatch):
    options = OPTIONS | {"paths": [source], "cases": cases, "tasks": ["needle"]}
    options["password"] = "sesame" if source == "locked.pdf" else None
    pipe_text(monkeypatch, TEXT)
    model = create_quoting_model()
    run = Probe(model, **options).run().run
    write_report([run], "run/from-memory.html")
    write_report([load_run("run")], "run/from-disk.html")
    assert any(MARKER in prompt.prefix for prompt in model.prompts)
    assert find_files_with_marker("run", home) == []
    assert "(not stored)" in Path("run/from-disk.html").read_text()

    trial_lines = Path("run/trials.jsonl").read_text().splitlines(keepends=True)
    Path("run/trials.jsonl").write_text("".join(trial_lines[:4]))
    pipe_text(monkeypatch, TEXT)
    resumed = Probe(create_quoting_model(), **options).run().run
    assert {(t.task, t.question, t.score) for t in resumed.trial_log} == {
        (t.task, t.question, t.score) for t in run.trial_log
    }
    assert find_files_with_marker("run", home) == []


def test_redaction_keeps_scores_and_numbers_the_cases(monkeypatch):
    pipe_text(monkeypatch, TEXT)
    Probe(create_quoting_model(), cases="cases.jsonl", paths=["-"], **OPTIONS).run()
    public_options = OPTIONS | {"out": "public", "password": "unused"}
    Probe(create_quoting_model(), cases="cases.jsonl", paths=["plain.txt"], **public_options).run()
    private, public = load_run("run"), load_run("public")
    assert private.to_json()["cells"] == public.to_json()["cells"]
    assert private.to_json()["pipeline"] == public.to_json()["pipeline"]
    assert private.tasks["cases"].pipeline.not_located == 1
    assert {trial.question for trial in private.trial_log} == {f"Case {n}" for n in range(1, 6)}
    assert find_files_with_marker("public") == ["trials.jsonl"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/fd")
def test_piped_cases_are_not_stored(home):
    cases = [case | {"passage": page[0]} for case, page in zip(CASES, PAGES, strict=False)]
    read_fd, write_fd = os.pipe()
    os.write(write_fd, "\n".join(map(json.dumps, cases)).encode())
    os.close(write_fd)
    Probe(create_quoting_model(), cases=f"/dev/fd/{read_fd}", **OPTIONS).run()
    os.close(read_fd)
    assert find_files_with_marker("run", home) == []


@pytest.mark.parametrize("error_type", [ServerOverflowError, ModelError])
def test_error_message_that_echoes_the_prompt_stays_in_memory(error_type, home, monkeypatch):
    def build_response(prompt):
        if prompt.prefix.count(MARKER) > 5:
            return error_type(f"Rejected input: {prompt.prefix}")
        return "0"

    pipe_text(monkeypatch, TEXT)
    run = Probe(FakeModel(build_response), tasks=["needle"], paths=["-"], **OPTIONS).run().run
    write_report([run], "run/report.html")
    assert any(MARKER in trial.remark for trial in run.trial_log)
    assert find_files_with_marker("run", home) == []


def test_resuming_redacts_trials_that_were_stored_with_text(monkeypatch):
    options = OPTIONS | {"cases": "cases.jsonl"}
    Probe(create_quoting_model(), paths=["plain.txt"], **options).run()
    assert find_files_with_marker("run") == ["trials.jsonl"]
    pipe_text(monkeypatch, TEXT)
    model = create_quoting_model()
    Probe(model, paths=["-"], **options).run()
    assert (model.prompts, find_files_with_marker("run")) == ([], [])
