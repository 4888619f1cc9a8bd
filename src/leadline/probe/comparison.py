"""Detect regressions between two probe runs with a paired test."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple

import numpy as np

from leadline.core.errors import InputError
from leadline.probe import arms
from leadline.probe.analysis import compute_accuracy
from leadline.probe.design import find_case_differences, find_model_differences
from leadline.probe.prompts import CONTROL_LENGTH
from leadline.probe.results import ProbeRun, load_run
from leadline.probe.trials import Trial
from leadline.profiles import Accuracy
from leadline.stats import compute_sign_flip_p_values

# Below 5%, to allow for the false positives of the lost-verdict test.
ALPHA = 0.04
# Early stopping biases a run in a way that the permutation test does not model.
ALPHA_AFTER_EARLY_STOPS = 0.03

THIRDS = ("start", "middle", "end")
_TrialPair = tuple[Trial, Trial]


class _Scope(NamedTuple):
    task: str | None = None
    length: int | None = None
    third: str | None = None
    depth: float | None = None


@dataclass(frozen=True, slots=True)
class AccuracyDifference:
    """The second run's accuracy minus the first's, on their common trials in one scope.

    A scope field that is None covers all values, and a `length` of 0 is the control. `third` pools
    the depths at the `start`, `middle` or `end`. `p_value` is adjusted for multiple comparisons.
    """

    task: str | None
    length: int | None
    third: str | None
    depth: float | None
    first: Accuracy
    second: Accuracy
    difference: float
    p_value: float
    change: Literal["worse", "better", "none"]


@dataclass(frozen=True, slots=True)
class RunComparison:
    """The differences between two runs.

    `incomplete` describes unfinished or unrepeatable work, and `unmatched` what only the first run
    measured. If `has_power` is false, even a regression on every haystack is not significant.
    """

    regression: bool
    differences: list[AccuracyDifference]
    lost_verdicts: list[str]
    setup_differences: list[str]
    incomplete: list[str]
    unmatched: list[str]
    haystacks: int
    has_power: bool

    @property
    def passes(self) -> bool:
        return not self.regression and not self.incomplete


def compare(first: str | Path | ProbeRun, second: str | Path | ProbeRun) -> RunComparison:
    """Test whether the second run is worse: overall, on a task, at a length or at a depth.

    Args:
        first: The baseline run, or its directory.
        second: The candidate run, or its directory.

    Returns:
        The paired differences, and whether any is a regression.

    Raises:
        InputError: A directory has no run, or the runs' trials cannot be paired.
    """
    runs = [run if isinstance(run, ProbeRun) else load_run(run) for run in (first, second)]
    baseline, candidate = runs
    if mismatches := find_case_differences(baseline.design, candidate.design):
        raise InputError(
            f"These runs cannot be paired ({'; '.join(mismatches)}). "
            "Probe both with the same seed, depths, documents and Leadline version.",
            kind="other_setup",
        )
    pairs = list(_match_trials(baseline, candidate))
    if not pairs:
        raise InputError(
            "These runs have no trial in common. Probe both with the same `tasks` and `lengths`."
        )
    is_fixed = all(plan.trials for run in runs for plan in run.design.plans.values())
    alpha = ALPHA if is_fixed else ALPHA_AFTER_EARLY_STOPS
    differences = _compute_differences(pairs, alpha)
    lost = list(_find_lost_verdicts(baseline, candidate))
    incomplete = list(_describe_incomplete_runs(baseline, candidate))
    if incomplete:
        differences = [difference for difference in differences if difference.task is not None]
    haystack_count = len({_get_cluster_key(trial) for trial, _ in pairs})
    return RunComparison(
        regression=bool(lost) or any(difference.change == "worse" for difference in differences),
        differences=differences,
        lost_verdicts=lost,
        setup_differences=find_model_differences(baseline.design, candidate.design),
        incomplete=incomplete,
        unmatched=_find_unmatched_lengths(baseline, pairs),
        haystacks=haystack_count,
        has_power=0.5**haystack_count <= alpha,
    )


def _describe_incomplete_runs(first: ProbeRun, second: ProbeRun) -> Iterator[str]:
    for run in (first, second):
        for task, description in run.missing.items():
            yield f"{run.directory} lacks {task} ({description})"
    for task, before in first.profile.tasks.items():
        if task not in second.tasks:
            continue
        after = second.tasks[task]
        lost = [result.length for result in before.lengths if result.length in after.not_fitting]
        yield from (f"{second.directory} could not fit {task} at {length:,}" for length in lost)
        if before.lengths and not (after.baseline.lengths or lost or task in second.missing):
            yield f"{second.directory} tried no length of {task}, as its control is too weak"


def _match_trials(first: ProbeRun, second: ProbeRun) -> Iterator[_TrialPair]:
    """Pair trials by key. A truncated output counts as wrong; an error is excluded."""
    for baseline in first.trial_log:
        candidate = second.trial_log.get_haystack_trials(
            baseline.task, baseline.arm, baseline.length, baseline.haystack
        ).get(baseline.question_index)
        if candidate is None or not all(
            t.is_scored or t.outcome == "cut_off" for t in (baseline, candidate)
        ):
            continue
        if baseline.arm == arms.BASELINE:
            yield baseline, candidate
        elif baseline.arm == arms.PIPELINE:
            yield replace(baseline, task=arms.PIPELINE), candidate


def _get_cluster_key(trial: Trial) -> tuple[str, int]:
    """Return the cluster of `trial`: a haystack has the same needles at every length."""
    return trial.task, trial.haystack


def _get_scopes(trial: Trial) -> set[_Scope]:
    task, length, depth = trial.task, trial.length, trial.depth
    if trial.arm == arms.PIPELINE:
        return {_Scope(), _Scope(task)}
    if length == CONTROL_LENGTH:
        return {_Scope(task, CONTROL_LENGTH)}
    # Adjacent depths are correlated, so pooling them detects smaller shifts.
    third = None if depth is None else THIRDS[min(2, int(3 * depth))]
    positions = (None, None), (third, None), (None, depth)
    return {_Scope(), *(_Scope(task, n, *x) for n in (None, length) for x in positions)}


def _compute_differences(pairs: Sequence[_TrialPair], alpha: float) -> list[AccuracyDifference]:
    members: dict[_Scope, list[_TrialPair]] = defaultdict(list)
    for pair in pairs:
        for scope in _get_scopes(pair[0]):
            members[scope].append(pair)
    scopes = sorted(members, key=lambda scope: [(part is not None, part or 0) for part in scope])
    clusters = sorted({_get_cluster_key(trial) for trial, _ in pairs})
    rows = {cluster: row for row, cluster in enumerate(clusters)}
    losses = np.zeros((len(rows), len(scopes)))
    for column, scope in enumerate(scopes):
        for baseline, candidate in members[scope]:
            losses[rows[_get_cluster_key(baseline)], column] += baseline.score - candidate.score
    p_worse, p_better = compute_sign_flip_p_values(losses), compute_sign_flip_p_values(-losses)
    differences = []
    for scope, worse, better in zip(scopes, p_worse.tolist(), p_better.tolist(), strict=True):
        scope_pairs = sorted(members[scope], key=lambda pair: _get_cluster_key(pair[0]))
        differences.append(
            AccuracyDifference(
                *scope,
                first=compute_accuracy([baseline for baseline, _ in scope_pairs]),
                second=compute_accuracy([candidate for _, candidate in scope_pairs]),
                difference=fmean(b.score - a.score for a, b in scope_pairs),
                p_value=min(worse, better),
                change="worse" if worse <= alpha else "better" if better <= alpha else "none",
            )
        )
    return differences


def _find_lost_verdicts(first: ProbeRun, second: ProbeRun) -> Iterator[str]:
    """Describe passes that became failures, which stop a run too early for the paired test."""
    for name, before in first.profile.tasks.items():
        after = second.profile.tasks.get(name)
        if after is None or not before.measurable:
            continue
        if not after.measurable and after.control.high < before.control.low:
            yield f"{name} can no longer be done even in a short prompt"
        passed = {r.length: r.accuracy.rate for r in before.lengths if r.verdict == "pass"}
        for result in after.lengths:
            if result.verdict == "fail" and result.accuracy.high < passed.get(result.length, 0):
                yield f"{name} passed at {result.length:,} tokens and now fails"


def _find_unmatched_lengths(first: ProbeRun, pairs: Sequence[_TrialPair]) -> list[str]:
    matched = {(baseline.task, baseline.length) for baseline, _ in pairs}
    return [
        f"{name} at {result.length:,}"
        for name, task in first.profile.tasks.items()
        for result in task.lengths
        if (name, result.length) not in matched
    ]
