import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from leadline.stats import compute_clustered_interval, compute_wilson_interval


@pytest.mark.parametrize(
    ("correct", "low", "high"), [(40, 0.9124, 1.0), (32, 0.6524, 0.8950), (14, 0.2213, 0.5049)]
)
def test_wilson_interval_matches_reference_values(correct, low, high):
    interval = compute_wilson_interval(correct, 40)
    assert (interval.low, interval.high) == pytest.approx((low, high), abs=5e-5)


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilson_interval_matches_scipy(trials, fraction):
    correct = round(fraction * trials)
    actual, expected = (
        compute_wilson_interval(correct, trials),
        binomtest(correct, trials).proportion_ci(method="wilson"),
    )
    assert (actual.low, actual.high) == pytest.approx(expected, abs=1e-9)


def test_empty_sample_gives_unit_interval():
    assert (compute_clustered_interval([]).low, compute_clustered_interval([]).high) == (0, 1)


def test_single_trial_clusters_equal_wilson_interval():
    assert compute_clustered_interval([[1]] * 7 + [[0]] * 3) == compute_wilson_interval(7, 10)


def test_fully_correlated_clusters_count_as_one_trial():
    interval = compute_clustered_interval([[1] * 11] * 14 + [[0] * 11] * 6)
    assert (interval.low, interval.high) == pytest.approx(
        (compute_wilson_interval(14, 20).low, compute_wilson_interval(14, 20).high)
    )
    assert compute_clustered_interval([[1] * 11] * 19).low == pytest.approx(
        compute_wilson_interval(19, 19).low
    )


def test_mixed_clusters_give_narrow_interval():
    interval, independent = (
        compute_clustered_interval([[1] * 7 + [0] * 4] * 40),
        compute_wilson_interval(280, 440),
    )
    assert interval.high - interval.low < 1.05 * (independent.high - independent.low)


@pytest.mark.parametrize("cluster_count", [6, 19, 40])
@pytest.mark.parametrize(
    ("rate", "correlation", "cluster_failure_rate"),
    [(0.5, 0.01, 0), (0.85, 0.1, 0), (0.95, 0.3, 0), (0.6, 0.5, 0), (0.999, 0.01, 0.1)],
)
def test_clustered_interval_covers_true_accuracy(
    cluster_count, rate, correlation, cluster_failure_rate
):
    rng, run_count = np.random.default_rng(0), 600
    weight = 1 / correlation - 1
    rates = rng.beta(rate * weight, (1 - rate) * weight, (run_count, cluster_count, 1))
    rates *= rng.random(rates.shape) >= cluster_failure_rate
    intervals = map(
        compute_clustered_interval, (rng.random((run_count, cluster_count, 11)) < rates).tolist()
    )
    true_rate = rate * (1 - cluster_failure_rate)
    assert np.mean([interval.low <= true_rate <= interval.high for interval in intervals]) >= 0.93
