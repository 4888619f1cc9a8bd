"""Measure the error rates of intervals, brackets and comparisons against a known ground truth.

    python -m benchmarks.probe.simulations [RUNS]

Each run uses the real scheduler, which tests after every haystack and stops early.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise, repeat
from statistics import fmean

from leadline.probe.comparison import compare
from tests.probe.simulator import (
    GroundTruth,
    contains_effective_length,
    iter_interval_coverage,
    simulate_run,
)

TRUTHS = {
    "flawless, then collapses": GroundTruth({0: 1, 1024: 1, 2048: 1, 4096: 0.1}),
    "fades": GroundTruth({0: 0.97, 1024: 0.93, 2048: 0.87, 4096: 0.6}, correlation=0.1),
    "either side of the margin": GroundTruth({0: 1, 1024: 0.86, 2048: 0.84}),
    "the same, whole haystacks failing": GroundTruth({0: 1, 1024: 0.86, 2048: 0.84}, correlation=1),
    "half the misses together": GroundTruth({0: 0.98, 1024: 0.9, 2048: 0.7}, correlation=0.5),
    "three depths": GroundTruth(
        {0: 0.95, 1024: 0.85, 2048: 0.6}, correlation=0.2, depths=(0, 0.5, 1)
    ),
    "five lengths just past the margin": GroundTruth(
        {0: 1, **{1024 * 2**n: 0.84 for n in range(5)}}, correlation=1, depths=(0, 0.5, 1)
    ),
}


def format_row(name: str, run_count: int) -> str:
    truth = TRUTHS[name]
    runs = [simulate_run(truth, seed) for seed in range(run_count)]
    tasks = [run.profile.tasks["t"] for run in runs]
    accuracy, drop = map(
        fmean, zip(*(c for t in tasks for c in iter_interval_coverage(t, truth)), strict=True)
    )
    bracket = fmean(contains_effective_length(task, truth) for task in tasks)
    error_rate = fmean(compare(*pair).regression for pair in pairwise(runs))
    haystacks = fmean(result.haystacks for task in tasks for result in task.lengths)
    rates = f"{accuracy:8.1%} {drop:6.1%} {bracket:8.1%} {error_rate:13.1%}"
    return f"{name:34} {rates} {haystacks:19.1f}"


def detect_tilt(seed: int) -> bool:
    rates = {0: 1, 1024: 0.7, 2048: 0.7}
    flat = simulate_run(GroundTruth(rates), seed, trials=30)
    return compare(flat, simulate_run(GroundTruth(rates, tilt=0.3), ~seed, trials=30)).regression


def main(run_count: int) -> None:
    print(f"{'truth':34} accuracy   drop  bracket  false alarms  haystacks a length")
    with ProcessPoolExecutor() as pool:
        for line in pool.map(format_row, TRUTHS, repeat(run_count)):
            print(line, flush=True)
        recall = fmean(pool.map(detect_tilt, range(run_count)))
    print(f"A flat 70% that tilts to run from 40% to 100%, 30 haystacks: caught in {recall:.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
