import json
import os
from dataclasses import replace

import pytest

from leadline.core.errors import InputError
from leadline.core.model import Setup
from leadline.profiles import Accuracy, Contrast, DepthResult, LengthResult, Profile, TaskProfile
from leadline.profiles.store import (
    add_profile,
    describe_setup_differences,
    find_profile,
    get_profile_path,
    read_profile_file,
)
from leadline.stats import Estimate, compute_wilson_interval

SETUP = Setup("ollama:../llama3.1:8b", "http://127.0.0.1:11434", template="aa")
RATES = {"pass": 1.0, "undecided": 0.85, "fail": 0.2}


def build_accuracy(rate, trials=20):
    interval = compute_wilson_interval(rate * trials, trials)
    return Accuracy(trials, rate * trials, interval.low, interval.high)


def build_task(name="needle", verdicts=(), control=1.0, **fields):
    lengths = tuple(
        LengthResult(
            n,
            n,
            20,
            build_accuracy(RATES[v]),
            Estimate(0, -1, 1),
            v,
            (DepthResult(0.5, build_accuracy(1)),),
        )
        for n, v in dict(verdicts).items()
    )
    return TaskProfile(name, build_accuracy(control), 200, lengths, **fields)


def build_profile(*tasks):
    return Profile(SETUP, 8192, {task_profile.task: task_profile for task_profile in tasks})


@pytest.mark.parametrize(
    ("verdicts", "bracket", "undecided"),
    [
        ("pass pass", (2, None), []),
        ("pass undecided fail", (1, 3), [2]),
        ("undecided pass fail pass fail", (2, 3), []),
        ("fail pass", (None, 1), []),
        ("undecided", (None, None), [1]),
    ],
)
def test_bracket_follows_verdicts(verdicts, bracket, undecided):
    task_profile = build_task(verdicts=enumerate(verdicts.split(), 1))
    assert ((task_profile.at_least, task_profile.below), task_profile.undecided) == (
        bracket,
        undecided,
    )


def test_low_control_accuracy_gives_no_bracket():
    unmeasurable = build_task(verdicts={1: "pass", 2: "fail"}, control=0.75)
    assert (unmeasurable.measurable, unmeasurable.at_least, unmeasurable.below) == (
        False,
        None,
        None,
    )
    assert build_task(control=0.8).measurable


def test_lookup_task_is_hardest_measurable():
    passed = {1024: "pass"}
    tasks = [
        build_task("needle", passed),
        build_task("lookalike", passed),
        build_task("two-hop", passed, 0.5),
    ]
    assert build_profile(*tasks).lookup_task.task == "lookalike"
    assert build_profile(*tasks, build_task("cases", passed)).lookup_task.task == "cases"
    assert build_profile(*tasks).full_text_task is None
    assert build_profile(build_task("aggregation", passed)).full_text_task.task == "aggregation"


def test_best_order_requires_significant_gain():
    insignificant = Contrast("edges", 99, Estimate(0.3, -0.01, 0.5))
    significant = Contrast("ascending", 99, Estimate(0.2, 0.05, 0.4))
    assert (
        build_profile(build_task(verdicts={1: "pass"}, orders=(insignificant,))).best_order is None
    )
    assert (
        build_profile(
            build_task(verdicts={1: "pass"}, orders=(insignificant, significant))
        ).best_order
        == "ascending"
    )


def test_stored_profile_round_trips_with_private_mode(home):
    stored = build_profile(
        build_task(
            verdicts={1024: "pass"}, orders=(Contrast("edges", 9, compute_wilson_interval(1, 2)),)
        )
    )
    add_profile(stored)
    assert find_profile(SETUP) == stored
    assert get_profile_path(SETUP).parent == home / "profiles"
    assert os.name != "posix" or get_profile_path(SETUP).stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("field", Setup.__slots__)
def test_profile_does_not_match_other_setup(field):
    add_profile(build_profile(build_task()))
    other = replace(SETUP, **{field: "other"})
    assert find_profile(other) is None
    assert [line.split(":")[0] for line in describe_setup_differences(SETUP, other)] == [field]


def test_add_profile_merges_tasks_and_lengths():
    add_profile(
        build_profile(build_task("needle", {1024: "pass", 2048: "pass"}), build_task("two-hop"))
    )
    add_profile(
        build_profile(
            build_task("needle", {2048: "undecided", 4096: "fail"}), build_task("lookalike")
        )
    )
    tasks = find_profile(SETUP).tasks
    assert set(tasks) == {"needle", "two-hop", "lookalike"}
    assert (tasks["needle"].at_least, tasks["needle"].below) == (2048, 4096)
    assert (
        add_profile(build_profile(build_task("needle", {2048: "fail"}))).tasks["needle"].at_least
        == 1024
    )


@pytest.mark.parametrize("incoming", [build_task(material="other cases"), build_task(control=0.1)])
def test_changed_material_or_control_replaces_task(incoming):
    add_profile(build_profile(build_task(verdicts={1024: "pass"})))
    assert add_profile(build_profile(incoming)).tasks["needle"] == incoming


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda text: text[:50], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"pass"', '"maybe"'), "damaged"),
        (lambda text: text.replace("8192", '"wide"'), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"version": 2}), "format 2"),
    ],
)
def test_unreadable_profile_is_replaced_only_if_damaged(corrupt, cause):
    stored = add_profile(build_profile(build_task(verdicts={1024: "pass"})))
    get_profile_path(SETUP).write_text(corrupt(get_profile_path(SETUP).read_text()))
    with pytest.raises(InputError, match=cause):
        find_profile(SETUP)
    if cause == "damaged":
        assert add_profile(stored) == find_profile(SETUP) == stored
    else:  # The file of a newer Leadline must not be overwritten.
        with pytest.raises(InputError, match=cause):
            add_profile(stored)


def test_read_profile_file_rejects_unknown_home_directory():
    with pytest.raises(InputError, match="is not a file"):
        read_profile_file("~nosuchuser/p.json")


def test_integer_count_stays_integer_after_reading():
    add_profile(build_profile(build_task(control=1)))
    assert type(find_profile(SETUP).tasks["needle"].control.correct) is int
