"""Error rates against a known ground truth, with the real scheduler and early stopping."""

from itertools import pairwise
from statistics import fmean

import pytest

from leadline.probe.comparison import compare
from tests.probe.simulator import (
    GroundTruth,
    contains_effective_length,
    iter_interval_coverage,
    simulate_run,
)

FIVE_DEPTHS = (0, 0.25, 0.5, 0.75, 1)
TRUTHS = {
    "gradual": GroundTruth({0: 0.97, 1024: 0.9, 2048: 0.55}, correlation=0.2, depths=FIVE_DEPTHS),
    "borderline": GroundTruth({0: 1, 1024: 0.86, 2048: 0.84}, correlation=1, depths=(0, 0.5, 1)),
}


@pytest.fixture(scope="module", params=TRUTHS)
def simulated_runs(request):
    truth = TRUTHS[request.param]
    return truth, [simulate_run(truth, seed, batch_size=4) for seed in range(200)]


def test_intervals_cover_ground_truth(simulated_runs):
    truth, runs = simulated_runs
    accuracy, drop = zip(
        *(c for run in runs for c in iter_interval_coverage(run.profile.tasks["t"], truth)),
        strict=True,
    )
    assert min(fmean(accuracy), fmean(drop)) >= 0.93


def test_bracket_contains_effective_length(simulated_runs):
    truth, runs = simulated_runs
    assert fmean(contains_effective_length(run.profile.tasks["t"], truth) for run in runs) >= 0.93


def test_compare_false_positive_rate_is_bounded(simulated_runs):
    _, runs = simulated_runs
    assert fmean(compare(*pair).regression for pair in pairwise(runs[:120])) <= 0.05


def test_gradual_decline_is_bracketed_on_both_sides():
    truth = GroundTruth({0: 0.98, 1024: 0.96, 2048: 0.55}, correlation=0.1)
    tasks = [simulate_run(truth, seed).profile.tasks["t"] for seed in range(20)]
    assert fmean((task.at_least, task.below) == (1024, 2048) for task in tasks) >= 0.9


def test_compare_detects_depth_shift_with_equal_mean():
    rates = {0: 1, 1024: 0.7, 2048: 0.7}
    comparisons = [
        compare(
            simulate_run(GroundTruth(rates), s, trials=30),
            simulate_run(GroundTruth(rates, tilt=0.3), ~s, trials=30),
        )
        for s in range(10)
    ]
    assert abs(fmean(comparison.differences[0].difference for comparison in comparisons)) < 0.03
    assert sum(comparison.regression for comparison in comparisons) >= 8


def test_multiple_borderline_lengths_keep_false_pass_rate_bounded():
    lengths = dict.fromkeys((1024, 2048, 4096, 8192, 16384), 0.84)
    truth = GroundTruth({0: 1, **lengths}, correlation=1, depths=(0, 0.5, 1))
    tasks = [simulate_run(truth, seed, batch_size=8).profile.tasks["t"] for seed in range(60)]
    assert fmean(contains_effective_length(task, truth) for task in tasks) >= 0.93
