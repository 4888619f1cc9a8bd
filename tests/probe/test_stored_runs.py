"""`stored_v1` holds a run and a profile as the first release wrote them. Never regenerate it."""

import shutil
from pathlib import Path

import pytest

from leadline.probe.comparison import compare
from leadline.probe.measurement import Probe
from leadline.probe.results import load_run
from leadline.profiles import Accuracy
from leadline.profiles.store import find_profile
from leadline.report.probe_html import render_report
from tests.probe.fake_responders import create_needle_model

STORED_DIRECTORY = Path(__file__).parent / "stored_v1"
OPTIONS = {"tasks": ["needle"], "lengths": [300, 600], "depths": [0, 0.5, 1], "margin": 0.4}


@pytest.fixture
def model():
    return create_needle_model(lambda tokens, depth: float(tokens < 400 or depth > 0.9))


def test_stored_run_loads_completely():
    run = load_run(STORED_DIRECTORY)
    needle = run.profile.tasks["needle"]
    assert (len(list(run.trial_log)), run.missing, run.usage.prompt_tokens) == (126, {}, 41982)
    assert (needle.at_least, needle.below) == (300, 600)
    assert render_report([run]).count('class="reply"') == 36


def test_stored_profile_matches_stored_run(model, home):
    shutil.copytree(STORED_DIRECTORY, home / "profiles")
    stored = find_profile(model.setup).tasks["needle"]
    computed = load_run(STORED_DIRECTORY).profile.tasks["needle"]
    assert stored.lengths[1].accuracy == Accuracy(54, 18, 0.22241416537492578, 0.46639036398870637)
    assert (stored.at_least, stored.below, stored.control) == (300, 600, computed.control)
    for stored_result, computed_result in zip(stored.lengths, computed.lengths, strict=True):
        assert stored_result.cells == computed_result.cells
        assert (stored_result.drop.low, stored_result.drop.high) == pytest.approx(
            (computed_result.drop.low, computed_result.drop.high)
        )


def test_stored_run_resumes_with_identical_prompts(model, tmp_path):
    """If this fails because the prompts changed, increment the tasks' versions."""
    directory = shutil.copytree(STORED_DIRECTORY, tmp_path / "run")
    lines = (STORED_DIRECTORY / "trials.jsonl").read_text().splitlines(keepends=True)
    (directory / "trials.jsonl").write_text("".join(lines[:40]))
    resumed = Probe(model, **OPTIONS, out=directory).run().run
    assert (len(model.prompts), set(resumed.trial_log)) == (
        86,
        set(load_run(STORED_DIRECTORY).trial_log),
    )
    assert compare(STORED_DIRECTORY, resumed).passes
