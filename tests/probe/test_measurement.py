import json
import subprocess
import sys
from dataclasses import replace
from itertools import count
from unittest.mock import Mock

import pytest

from leadline.core.errors import (
    AuthenticationError,
    InputError,
    ModelError,
    RequestTimeoutError,
    TooLongError,
    TruncatedError,
)
from leadline.core.model import TokenCount, Usage
from leadline.probe.measurement import Probe, measure
from leadline.probe.results import ProbeRun, load_run
from leadline.probe.storage import lock_run_directory
from leadline.probe.task import Fact, Question, Sample, Task
from leadline.probe.trials import Trial, TrialLog
from leadline.profiles.store import find_profile
from leadline.report.probe import format_headline, format_run_notes, format_task_notes
from tests.fakes import FakeModel, IncompleteResponse
from tests.probe.fake_responders import create_collapsing_model, create_needle_model, read_code

SMALL_RUN = {"tasks": ["needle"], "lengths": [400], "depths": [0, 0.5, 1], "trials": 4}
TEN_TRIALS = SMALL_RUN | {"depths": [0.5], "trials": 10}


def run_probe(model, **options):
    return Probe(model, **options).run().run


def read_trial_lines(directory):
    return (directory / "trials.jsonl").read_text().splitlines()


def is_long(prompt):
    return len(prompt.prefix) > 1000


def test_default_run_uses_minimum_haystacks():
    model = create_collapsing_model(3000, window_tokens=16384, runs_on_cpu=False)
    needle = measure(model, tasks=["needle"]).tasks["needle"]
    assert (needle.at_least, needle.below) == (2048, 4096)
    assert [
        (length_result.length, length_result.haystacks) for length_result in needle.lengths
    ] == [(1024, 19), (2048, 19), (4096, 8)]
    assert find_profile(model.setup).tasks["needle"] == needle


def test_cpu_run_uses_single_haystack_batches_up_to_2k():
    model = create_collapsing_model(1500, runs_on_cpu=True)
    needle = measure(model, tasks=["needle"]).tasks["needle"]
    assert [
        (length_result.length, length_result.haystacks) for length_result in needle.lengths
    ] == [(1024, 19), (2048, 6)]
    assert all(len({prompt.prefix for prompt in batch}) == 1 for batch in model.batches)


def test_extra_trials_go_to_undecided_length():
    model = create_needle_model(lambda tokens, depth: 0.85 if tokens > 600 else 1.0)
    needle = measure(model, tasks=["needle"], lengths=[400, 800], max_trials=30).tasks["needle"]
    assert [
        (length_result.haystacks, length_result.verdict) for length_result in needle.lengths
    ] == [(19, "pass"), (30, "undecided")]


def test_failed_control_sends_no_long_prompt():
    model = FakeModel("No idea.")
    profile = measure(model)
    assert list(profile.tasks) == ["needle", "lookalike", "two-hop", "aggregation"]
    assert not any(task.measurable or task.lengths for task in profile.tasks.values())
    assert max(model.count(prompt).tokens for prompt in model.prompts) < 700


def test_nonuniform_depths_give_no_verdict_or_profile():
    model = create_needle_model(lambda tokens, depth: float(tokens < 100 or depth > 0.7))
    result = run_probe(model, **SMALL_RUN | {"depths": [0.9, 1], "trials": 25})
    assert result.profile.tasks["needle"].lengths[0].accuracy.rate == 1
    assert result.profile.tasks["needle"].at_least is None
    assert find_profile(model.setup) is None


def test_paired_test_selects_best_order():
    model = create_needle_model(lambda tokens, depth: float(tokens < 100 or depth > 0.6))
    options = SMALL_RUN | {"trials": 12, "orders": ["relevance", "ascending"]}
    assert measure(model, **options).best_order == "ascending"
    assert measure(create_needle_model(), **options).best_order is None


def test_single_arm_reports_gain_over_shared_haystack():
    model = FakeModel(lambda p: read_code(p)[0] if p.prefix.count("code") == 1 else "Unsure.")
    [contrast] = (
        run_probe(model, **SMALL_RUN | {"trials": 8, "single": True}).tasks["needle"].contrasts
    )
    assert (contrast.arm, contrast.gain.value, contrast.is_significant_gain) == ("single", 1, True)


def test_measure_accepts_custom_task():
    def generate(draw):
        return Sample([Question("Who?", [["Ivo"]], [Fact("It was Ivo.", 0.5)], None)])

    profile = measure(FakeModel("Ivo"), tasks=[Task("who", "", generate)], lengths=[300])
    assert profile.tasks["who"].at_least == 300


def test_length_over_window_is_not_truncated_or_scored():
    model = create_needle_model(window_tokens=4096)
    result = run_probe(model, **SMALL_RUN | {"lengths": [4096, 8000], "max_output_tokens": 200})
    assert result.to_json()["not_fitting"] == [{"task": "needle", "length": 8000}]
    [length_result] = result.profile.tasks["needle"].lengths
    assert (length_result.length, length_result.prompt_tokens) == (4096, 3896)
    assert all(3858 <= model.count(p).tokens <= 3896 for p in model.prompts if is_long(p))
    with pytest.raises(TooLongError, match="does not fit"):
        Probe(model, lengths=[8000])


def test_truncated_prompt_is_not_scored():
    error = TruncatedError("The server read 512.", sent_tokens=800, read_tokens=512)
    model = FakeModel(lambda prompt: error if len(prompt.prefix) > 2500 else read_code(prompt)[0])
    result = run_probe(model, **SMALL_RUN | {"lengths": [400, 800], "trials": 8})
    assert result.tasks["needle"].not_fitting == [800]
    assert {cell["length"] for cell in result.to_json()["cells"]} == {400}


def test_errors_count_as_trials_and_repeat_on_resume(tmp_path):
    counter = count()

    def build_response(prompt):
        is_timeout = is_long(prompt) and next(counter) < 4
        return RequestTimeoutError("No reply in time.") if is_timeout else read_code(prompt)[0]

    first = run_probe(FakeModel(build_response), **TEN_TRIALS, out=tmp_path)
    [cell] = first.to_json()["cells"]
    assert (cell["correct"], cell["trials"], cell["errors"]) == (6, 10, 4)
    assert first.missing == {"needle": "4 that ended in an error"}
    assert first.usage.prompt_tokens == sum(t.prompt_tokens for t in first.trial_log if t.is_scored)

    for requests in (4, 0):
        model = create_needle_model()
        [cell] = run_probe(model, **TEN_TRIALS, out=tmp_path).to_json()["cells"]
        assert (len(model.prompts), cell["correct"], cell["errors"]) == (requests, 10, 0)
        assert len(read_trial_lines(tmp_path)) == 20


def test_errors_leave_verdict_undecided():
    def build_response(prompt):
        code, depth = read_code(prompt)
        return ModelError("Overloaded.") if is_long(prompt) and depth < 0.7 else code

    [length_result] = (
        measure(FakeModel(build_response), **SMALL_RUN | {"trials": 40}).tasks["needle"].lengths
    )
    assert (length_result.haystacks, length_result.verdict) == (40, "undecided")


def test_measure_raises_error_of_failing_server():
    model = FakeModel(AuthenticationError("The key was refused."))
    with pytest.raises(ModelError, match="key was refused"):
        measure(model)
    assert len(model.batches) == 1


@pytest.mark.parametrize(
    "response",
    [IncompleteResponse("", reasoning_tokens=64), IncompleteResponse("<think>Let me look")],
)
def test_reasoning_up_to_output_cap_is_unscored(response):
    model = FakeModel(response)
    result = run_probe(model, tasks=["needle"], max_output_tokens=64)
    assert {trial.outcome for trial in result.trial_log} == {"cut_off"}
    assert "larger --max-output" in next(format_run_notes(result))
    assert "no verdict" in format_headline(result)
    assert find_profile(model.setup) is None


def test_repetition_up_to_output_cap_is_wrong():
    assert {
        t.outcome
        for t in run_probe(FakeModel(IncompleteResponse("the " * 256)), **SMALL_RUN).trial_log
    } == {"wrong"}


KILLED_SCRIPT = """
import os, signal, sys
from itertools import count
from leadline.probe.measurement import measure
from tests.probe.fake_responders import create_collapsing_model
calls = count()
def kill_process(description, done, total):
    if next(calls) == 75:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
measure(create_collapsing_model(600), tasks=["needle"], lengths=[400, 800], depths=[0, 0.5, 1],
        out=sys.argv[1], on_progress=kill_process)
"""


def test_killed_run_resumes_without_duplicate_or_lost_trials(tmp_path, pytestconfig):
    killed, complete = tmp_path / "killed", tmp_path / "whole"
    subprocess.run([sys.executable, "-c", KILLED_SCRIPT, killed], cwd=pytestconfig.rootpath)
    saved = read_trial_lines(killed)
    assert len(saved) == 76
    with (killed / "trials.jsonl").open("a") as file:
        file.write(saved[0][:60])
    assert "Partial run" in format_headline(load_run(killed))

    model = create_collapsing_model(600)
    resumed = run_probe(model, out=killed)
    uninterrupted = run_probe(
        create_collapsing_model(600),
        **SMALL_RUN | {"lengths": [400, 800], "trials": None},
        out=complete,
    )
    assert sorted(read_trial_lines(killed)) == sorted(read_trial_lines(complete))
    assert len(model.prompts) == len(read_trial_lines(complete)) - 76
    assert resumed.to_json()["cells"] == uninterrupted.to_json()["cells"]


def test_load_run_reports_damaged_line(tmp_path):
    run_probe(create_needle_model(), **SMALL_RUN, out=tmp_path)
    (tmp_path / "trials.jsonl").write_text("\n".join(["{", *read_trial_lines(tmp_path)]))
    with pytest.raises(InputError, match="Line 1 of"):
        load_run(tmp_path)


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"seed": 1}, "seed"), ({"max_output_tokens": 99}, "output cap"), ({"depths": [0]}, "depths")],
)
def test_resume_rejects_changed_options(tmp_path, change, expected):
    run_probe(create_needle_model(), **SMALL_RUN, out=tmp_path)
    with pytest.raises(InputError, match=expected):
        run_probe(create_needle_model(), **SMALL_RUN | change, out=tmp_path)


def test_resume_rejects_changed_template_or_scorer(tmp_path):
    run_probe(create_needle_model(), **SMALL_RUN, out=tmp_path)
    design = json.loads((tmp_path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(design | {"scorer": 0}))
    model = create_needle_model()
    model.setup = replace(model.setup, template="new")
    with pytest.raises(
        InputError, match=r"scorer version: 0 against 1; template: none against new"
    ):
        run_probe(model, out=tmp_path)


def test_resume_adds_lengths(tmp_path):
    run_probe(create_needle_model(), **SMALL_RUN, out=tmp_path)
    model = create_needle_model()
    extended = run_probe(model, lengths=[600], out=tmp_path)
    assert [length_result.length for length_result in extended.profile.tasks["needle"].lengths] == [
        400,
        600,
    ]
    assert len(model.prompts) == 12


def test_default_directory_resumes_only_unfinished_run():
    stopped, finished, new = (
        run_probe(create_needle_model(), **SMALL_RUN, max_time_s=s) for s in (0, None, None)
    )
    assert stopped.missing
    assert stopped.directory == finished.directory != new.directory


def test_locked_directory_rejects_second_probe(tmp_path):
    with lock_run_directory(tmp_path), pytest.raises(InputError, match="Another probe"):
        run_probe(create_needle_model(), **SMALL_RUN, out=tmp_path)


def test_partial_suite_has_no_mean_score(tmp_path):
    tasks = ["needle", "two-hop", "coverage", "no-overlap", "aggregation"]
    options = SMALL_RUN | {"tasks": tasks, "lengths": [600], "out": tmp_path}

    def build_response(prompt):
        if "Who " in prompt.suffix and "money" not in prompt.suffix:
            raise KeyboardInterrupt
        return "No."

    with pytest.raises(KeyboardInterrupt):
        run_probe(FakeModel(build_response), **options)
    partial = load_run(tmp_path)
    assert partial.missing == {"no-overlap": "not begun", "aggregation": "not begun"}
    assert (partial.to_json()["status"], partial.mean_by_length) == ("partial", None)
    assert run_probe(FakeModel("No."), **options).mean_by_length == {600: 0}


def test_estimate_over_cost_limit_raises_before_first_call(tmp_path):
    model = create_needle_model(usd_per_token=3e-6)
    model.cache_min_tokens = 1024
    with pytest.raises(InputError, match=r"about \$\d.*use `lengths` 1024\b") as exc_info:
        run_probe(model, tasks=["needle"], out=tmp_path / "run")
    assert exc_info.value.kind == "over_max_cost"
    assert not model.batches
    assert not (tmp_path / "run").exists()


def test_underestimated_run_stops_at_cost_limit():
    model = create_needle_model(usd_per_token=1e-5)
    model.cache_min_tokens = 1024
    probe = Probe(model, tasks=["needle"], lengths=[2048], max_cost_usd=2)
    assert probe.estimate_cost().usage.cost_usd < 2  # It assumes cache hits, which never occur.
    measurement = probe.run()
    assert (measurement.stop_reason, bool(measurement.run.missing)) == ("max_cost", True)
    assert measurement.run.usage.cost_usd <= 2


def test_estimate_matches_usage_of_passing_model():
    probe = Probe(create_needle_model(), tasks=["needle"], lengths=[500, 1000], placements=["end"])
    expected, result = probe.estimate_cost(), probe.run().run
    assert expected.trial_count == len(list(result.trial_log))
    assert expected.usage.prompt_tokens == pytest.approx(result.usage.prompt_tokens, rel=0.02)
    assert expected.usage.cost_usd is None


def test_existing_file_is_not_overwritten(tmp_path):
    (tmp_path / "trials.jsonl").write_text("mine")
    for out in (tmp_path, tmp_path / "trials.jsonl"):
        with pytest.raises(InputError, match="`out`"):
            run_probe(create_needle_model(), **SMALL_RUN, out=out)
    assert read_trial_lines(tmp_path) == ["mine"]


def test_length_uses_server_reported_tokens():
    model = create_needle_model(reported_tokens=lambda tokens: tokens * 4 // 5)
    result = run_probe(model, **SMALL_RUN | {"trials": 19})
    assert 316 <= result.profile.tasks["needle"].at_least <= 320
    assert "--tokenizer" in next(format_task_notes(result, "needle"))


def test_length_uses_provider_count_over_estimate():
    model = create_needle_model()
    count_exactly = model.count

    def count(prompt, *, offline=False):
        tokens = count_exactly(prompt).tokens
        return (
            TokenCount(tokens * 5 // 4, "estimated") if offline else TokenCount(tokens, "provider")
        )

    model.count = count
    run_probe(model, **SMALL_RUN | {"lengths": [2000]})
    assert {1980 <= count_exactly(p).tokens <= 2000 for p in model.prompts if is_long(p)} == {True}


def test_cost_limit_inside_batch_leaves_trials_pending():
    model = create_needle_model(usd_per_token=1e-5, reported_tokens=lambda tokens: 100 * tokens)
    measurement = Probe(model, **SMALL_RUN, max_cost_usd=0.2).run()
    trials = list(measurement.run.trial_log)
    assert (measurement.stop_reason, all(t.is_scored for t in trials)) == ("max_cost", True)
    assert 0 < sum(t.usage.cost_usd for t in trials[:-1]) <= 0.2


def test_model_load_error_is_raised_on_resume(tmp_path):
    run_probe(create_needle_model(), **SMALL_RUN, out=tmp_path)
    model = create_needle_model()
    model.complete = Mock(side_effect=InputError("The weights are damaged."))
    with pytest.raises(InputError, match="weights are damaged"):
        run_probe(model, lengths=[600], out=tmp_path)
    assert model.complete.call_count == 1


def test_run_usage_sums_fields_that_only_some_trials_report(tmp_path):
    trials = [
        Trial("needle", "document", 0, haystack, 0, "right", 1.0, usage=usage)
        for haystack, usage in enumerate([Usage(100), Usage(100, 64), Usage()])
    ]
    design = Probe(FakeModel(), out=tmp_path).design
    assert ProbeRun(tmp_path, design, TrialLog(trials)).usage == Usage(200, 64)
