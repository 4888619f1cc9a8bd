"""Confidence intervals and paired hypothesis tests.

numpy is imported on first use, since reading a profile needs only `Estimate`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log, sqrt
from statistics import NormalDist
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_Z_95 = NormalDist().inv_cdf(0.975)
# The weight of a pseudo-cluster whose trials all have the same score.
_PSEUDO_CLUSTER_WEIGHT = 0.75
_MAX_ENUMERATED_CLUSTERS = 14
_FLIPS_PER_BLOCK = 2_000
_BLOCK_COUNT = 10
_EPSILON = 1e-9
ALPHA = 0.05
# With this bet, 19 perfect clusters rule out a drop of 0.15. No valid test needs fewer.
_MAX_BET_FRACTION = 0.975
_BISECTION_STEPS = 24


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float


def compute_wilson_interval(correct: float, trials: float) -> Estimate:
    """Compute the 95% Wilson score interval. It is [0, 1] if `trials` is 0."""
    if not trials:
        return Estimate(0.0, 0.0, 1.0)
    rate, shrinkage = correct / trials, _Z_95**2 / trials
    center = (rate + shrinkage / 2) / (1 + shrinkage)
    half_width = sqrt(shrinkage * rate * (1 - rate) + shrinkage**2 / 4) / (1 + shrinkage)
    low = center - half_width if rate > 0 else 0.0
    return Estimate(rate, low, center + half_width if rate < 1 else 1.0)


def compute_clustered_interval(clusters: Sequence[Sequence[float]]) -> Estimate:
    """Compute the Wilson interval on the effective sample size of clustered scores in [0, 1].

    A small sample may miss the rare cluster that fails entirely, and so appear independent. Each
    bound therefore adds a pseudo-cluster on its own side: a perfect sample counts as one trial per
    cluster, and the correction shrinks as clusters with mixed scores are added.
    """
    clusters = [cluster for cluster in clusters if cluster]
    trials = sum(map(len, clusters))
    correct = sum(map(sum, clusters))
    if trials == len(clusters):
        return compute_wilson_interval(correct, trials)
    cluster_count, rate = len(clusters), correct / trials
    mean_cluster_size = trials / cluster_count
    squared_residuals = sum((sum(cluster) - rate * len(cluster)) ** 2 for cluster in clusters)

    def compute_interval(pseudo_score: float) -> Estimate:
        pseudo_variance = _PSEUDO_CLUSTER_WEIGHT * mean_cluster_size * (pseudo_score - rate) ** 2
        independent_variance = trials * rate * (1 - rate) + pseudo_variance
        design_effect = mean_cluster_size
        if independent_variance and cluster_count > 2:
            # n / (n - 2) is the variance of Student's t, since the residuals are estimates too.
            design_effect = (
                squared_residuals * cluster_count / (cluster_count - 2)
                + pseudo_variance * mean_cluster_size
            ) / independent_variance
        effective_trials = trials / min(mean_cluster_size, max(1.0, design_effect))
        return compute_wilson_interval(rate * effective_trials, effective_trials)

    return Estimate(rate, compute_interval(0.0).low, compute_interval(1.0).high)


def compute_sign_flip_p_values(differences: NDArray[np.float64]) -> NDArray[np.float64]:
    """Compute one-sided p-values that each column's mean is positive, adjusted for all columns.

    differences: [clusters, hypotheses]; 0 where a cluster does not apply. Returns [hypotheses].

    Under the null hypothesis a cluster's signs are exchangeable, so each column is ranked against
    the maximum column of every sign flip (Westfall and Young's max-T).
    """
    import numpy as np

    nonzero = differences[np.abs(differences).sum(axis=1) > _EPSILON]
    scaled = nonzero / np.maximum(np.sqrt((nonzero**2).sum(axis=0)), _EPSILON)
    observed, cluster_count = scaled.sum(axis=0), len(scaled)
    if cluster_count <= _MAX_ENUMERATED_CLUSTERS:
        flips = np.arange(2**cluster_count)[:, None] >> np.arange(cluster_count) & 1
        max_statistics = ((1.0 - 2 * flips) @ scaled).max(axis=1)
    else:
        generator = np.random.default_rng(0)
        shape = _FLIPS_PER_BLOCK, cluster_count
        blocks = (generator.choice([-1.0, 1.0], shape) for _ in range(_BLOCK_COUNT))
        max_statistics = np.concatenate([[observed.max()], *((x @ scaled).max(1) for x in blocks)])
    ranks = np.searchsorted(np.sort(max_statistics), observed - _EPSILON)
    return np.asarray(1 - ranks / len(max_statistics), dtype=np.float64)


def is_mean_below(
    values: Sequence[float], candidate: float, *, cluster_size: int = 1, alpha: float = ALPHA
) -> bool:
    """Test at level `alpha` whether the mean of `values` is below `candidate`.

    `values` are in sampling order, and none exceeds 1. `cluster_size` is the number of
    trials that each value averages; it affects power, never validity.
    """
    import numpy as np

    if candidate >= 1:
        return True
    gains = candidate - np.asarray(values, dtype=np.float64)
    # Each bet depends only on earlier clusters and on one optimistic pseudo-cluster.
    prior_gain = np.cumsum(gains) - gains + 0.25
    prior_squared_gain = np.cumsum(gains**2) - gains**2 + 0.25 / cluster_size
    # A single trial often incurs the maximum loss, while an average of many rarely does.
    max_bet_fraction = min(_MAX_BET_FRACTION, 1 - 0.25 / cluster_size**2)
    bets = np.clip(prior_gain / prior_squared_gain, 0, max_bet_fraction / (1 - candidate))
    return bool(np.log1p(bets * gains).sum() >= -log(alpha))


def compute_upper_bound(
    values: Sequence[float], *, cluster_size: int = 1, alpha: float = ALPHA
) -> float:
    """Compute a one-sided upper confidence bound on the mean of `values`, each in [-1, 1]."""
    low, high = sum(values) / len(values) if values else 1.0, 1.0
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        if is_mean_below(values, middle, cluster_size=cluster_size, alpha=alpha):
            high = middle
        else:
            low = middle
    return high


def compute_lower_bound(
    values: Sequence[float], *, cluster_size: int = 1, alpha: float = ALPHA
) -> float:
    negated = [-value for value in values]
    return -compute_upper_bound(negated, cluster_size=cluster_size, alpha=alpha)
