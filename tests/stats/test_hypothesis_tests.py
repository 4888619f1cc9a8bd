import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import permutation_test

from leadline.stats import (
    compute_lower_bound,
    compute_sign_flip_p_values,
    compute_upper_bound,
    is_mean_below,
)


def test_upper_bound_needs_19_perfect_clusters_for_margin():
    assert (
        compute_upper_bound([0] * 19, cluster_size=11)
        <= 0.15
        < compute_upper_bound([0] * 18, cluster_size=11)
    )


def test_lower_bound_needs_6_failed_clusters_for_margin():
    assert (
        compute_lower_bound([1] * 6, cluster_size=11)
        > 0.15
        >= compute_lower_bound([1] * 5, cluster_size=11)
    )


@given(st.lists(st.floats(-1, 1), max_size=40), st.integers(1, 11))
def test_bounds_enclose_mean(values, cluster_size):
    low, high = (
        compute_lower_bound(values, cluster_size=cluster_size),
        compute_upper_bound(values, cluster_size=cluster_size),
    )
    assert -1 <= low <= sum(values) / max(1, len(values)) <= high <= 1


@pytest.mark.parametrize("is_correlated", [True, False])
def test_sequential_testing_controls_false_pass_rate(is_correlated):
    rng = np.random.default_rng(1)
    runs = (rng.random((500, 45, 1 if is_correlated else 11)) < 0.15).mean(axis=2)
    passes = [any(is_mean_below(r[:n], 0.15, cluster_size=11) for n in range(19, 46)) for r in runs]
    assert np.mean(passes) <= 0.06  # 0.05 plus the sampling error of 500 runs.


def test_single_column_matches_exact_permutation_test():
    differences = np.random.default_rng(2).normal(0.4, 1, 10)
    exact = permutation_test(
        (differences,), np.mean, permutation_type="samples", alternative="greater"
    )
    assert compute_sign_flip_p_values(differences[:, None]) == pytest.approx([exact.pvalue])


def test_familywise_error_rate_is_controlled():
    rng = np.random.default_rng(3)
    rejections = [
        compute_sign_flip_p_values(rng.normal(size=(9, 30))).min() <= 0.05 for _ in range(1000)
    ]
    assert 0.03 <= np.mean(rejections) <= 0.065


def test_shifted_column_is_detected():
    differences = np.random.default_rng(4).normal(size=(40, 20))
    differences[:, 7] += 1
    assert list(np.flatnonzero(compute_sign_flip_p_values(differences) <= 0.01)) == [7]


def test_zero_differences_give_p_value_of_one():
    assert list(compute_sign_flip_p_values(np.zeros((5, 2)))) == [1, 1]
