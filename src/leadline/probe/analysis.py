"""Compute accuracies, paired differences and verdicts from trials.

A haystack is one observation, since its questions are correlated. In each confidence bound, an
unscored trial takes the value that widens the interval.
"""

from collections.abc import Sequence
from itertools import groupby
from statistics import fmean

from leadline.context.formatting import PASSAGE_ORDERS
from leadline.probe import arms
from leadline.probe.design import ProbeDesign, compute_min_haystacks
from leadline.probe.prompts import CONTROL_LENGTH
from leadline.probe.trials import HaystackScore, Trial, TrialLog
from leadline.profiles import (
    MIN_CONTROL_ACCURACY,
    Accuracy,
    Contrast,
    DepthResult,
    LengthResult,
    LengthVerdict,
    TaskProfile,
)
from leadline.stats import (
    ALPHA,
    Estimate,
    compute_clustered_interval,
    compute_lower_bound,
    compute_upper_bound,
    is_mean_below,
)

ScorePairs = Sequence[tuple[HaystackScore, HaystackScore]]
"""One haystack's paired scores, at one or more lengths."""

# An estimated count leaves a margin, so the server may have read well under the target.
_MIN_TARGET_FRACTION = 0.97
# If most trials of this many haystacks are unscored, more would not decide the verdict.
_MIN_HAYSTACKS_TO_ABORT = 7


def compute_accuracy(trials: Sequence[Trial]) -> Accuracy:
    """Compute the accuracy and clustered interval of `trials`, which are in haystack order."""
    clusters = [list(group) for _, group in groupby(trials, key=lambda t: (t.task, t.haystack))]
    worst = compute_clustered_interval([[t.score for t in cluster] for cluster in clusters])
    best = compute_clustered_interval([[t.best_score for t in cluster] for cluster in clusters])
    correct = round(sum(trial.score for trial in trials), 4)
    truncated_count = sum(trial.outcome == "cut_off" for trial in trials)
    error_count = sum(not trial.is_scored for trial in trials) - truncated_count
    correct = int(correct) if correct % 1 == 0 else correct
    return Accuracy(len(trials), correct, worst.low, best.high, error_count, truncated_count)


def estimate_difference(
    haystacks: Sequence[ScorePairs], question_count: int, alpha: float = ALPHA
) -> Estimate:
    """Estimate the mean of each pair's first score minus its second."""
    lower_bounds, upper_bounds = _compute_difference_bounds(haystacks)
    return Estimate(
        fmean([a.score - b.score for pairs in haystacks for a, b in pairs] or [0.0]),
        compute_lower_bound(lower_bounds, cluster_size=question_count, alpha=alpha),
        compute_upper_bound(upper_bounds, cluster_size=question_count, alpha=alpha),
    )


def _compute_difference_bounds(haystacks: Sequence[ScorePairs]) -> tuple[list[float], list[float]]:
    """Return the lower and upper bounds of each haystack's mean difference."""
    return (
        [sum(a.score - b.best_score for a, b in pairs) / len(pairs) for pairs in haystacks],
        [sum(a.best_score - b.score for a, b in pairs) / len(pairs) for pairs in haystacks],
    )


class TaskAnalysis:
    """A live view of one task's trials in `trial_log`."""

    def __init__(self, design: ProbeDesign, trial_log: TrialLog, task: str) -> None:
        self.task, self.plan = task, design.plans[task]
        self._design, self._trial_log = design, trial_log
        # The number of haystacks per length if every answer is correct.
        self.first_round = self.plan.trials or min(
            self.plan.max_trials, compute_min_haystacks(self.plan.questions, design.margin)
        )

    def get_trials(self, length: int, arm: str = arms.BASELINE) -> list[Trial]:
        return self._trial_log.get_trials(self.task, arm, length)

    def get_haystack_scores(self, length: int, arm: str = arms.BASELINE) -> Sequence[HaystackScore]:
        return self._trial_log.get_haystack_scores(self.task, arm, length, self.plan.questions)

    def is_passing(self, length: int, arm: str = arms.BASELINE, alpha: float = ALPHA) -> bool:
        _, upper_bounds = _compute_difference_bounds(self._get_control_pairs(length, arm))
        return is_mean_below(
            upper_bounds, self._design.margin, cluster_size=self.plan.questions, alpha=alpha
        )

    def compute_verdict(self, length: int, arm: str = arms.BASELINE) -> LengthVerdict:
        if self.is_passing(length, arm):
            return "pass"
        lower_bounds, _ = _compute_difference_bounds(self._get_control_pairs(length, arm))
        margin, question_count = self._design.margin, self.plan.questions
        gains = [-drop for drop in lower_bounds]
        return "fail" if is_mean_below(gains, -margin, cluster_size=question_count) else "undecided"

    def is_rejected(self, length: int) -> bool:
        """Return whether the server rejected or truncated a prompt within its stated window."""
        return any(trial.outcome == "not_fitting" for trial in self.get_trials(length))

    def is_control_below_threshold(self) -> bool:
        means = [haystack.best_score for haystack in self.get_haystack_scores(CONTROL_LENGTH)]
        return is_mean_below(means, MIN_CONTROL_ACCURACY, cluster_size=self.plan.questions)

    def is_control_weak(self) -> bool:
        scores = [haystack.score for haystack in self.get_haystack_scores(CONTROL_LENGTH)]
        return len(scores) >= self.first_round and round(fmean(scores), 9) < MIN_CONTROL_ACCURACY

    def is_mostly_unscored(self, length: int = CONTROL_LENGTH) -> bool:
        trials = self.get_trials(length)
        has_enough = len(trials) >= _MIN_HAYSTACKS_TO_ABORT * self.plan.questions
        return has_enough and 2 * sum(trial.is_scored for trial in trials) < len(trials)

    def is_control_decided(self) -> bool:
        control = compute_accuracy(self.get_trials(CONTROL_LENGTH))
        could_pass = control.correct + control.unscored >= MIN_CONTROL_ACCURACY * control.trials
        is_complete = len(self.get_haystack_scores(CONTROL_LENGTH)) >= self.first_round
        is_ambiguous = could_pass and control.rate < MIN_CONTROL_ACCURACY
        return self.is_control_below_threshold() or (is_complete and not is_ambiguous)

    def list_measured_lengths(self) -> list[int]:
        return [n for n in self.plan.lengths if self.get_trials(n) and not self.is_rejected(n)]

    def build_profile(self, arm: str = arms.BASELINE) -> TaskProfile:
        control = self.get_trials(CONTROL_LENGTH, arm)
        scores = compute_accuracy(control)
        can_judge = self.plan.has_uniform_depths and scores.rate >= MIN_CONTROL_ACCURACY
        lengths = (n for n in self.list_measured_lengths() if self.get_trials(n, arm))
        contrasts = self.compute_contrasts() if arm == arms.BASELINE else ()
        return TaskProfile(
            task=self.task,
            control=scores,
            control_tokens=round(fmean(t.prompt_tokens for t in control)) if control else 0,
            lengths=tuple(self._build_length_result(length, arm, can_judge) for length in lengths),
            orders=tuple(c for c in contrasts if c.arm in PASSAGE_ORDERS),
            margin=self._design.margin,
            material=self.plan.fingerprint,
            measured_at=self._design.started_at,
        )

    def compute_depth_cells(self, arm: str) -> tuple[DepthResult, ...]:
        """Compute the accuracy by depth, pooled over all lengths."""
        trials = (t for n in self.list_measured_lengths() for t in self.get_trials(n, arm))
        return _build_cells(sorted(trials, key=lambda trial: trial.haystack))

    def compute_contrasts(self) -> list[Contrast]:
        """Compare each arm with the baseline over all lengths. The orders share one alpha."""
        orders = [arm for arm in self.plan.arms if arm in PASSAGE_ORDERS[1:]]
        contrasts = []
        for arm in self.plan.arms[1:]:
            haystacks: dict[int, list[tuple[HaystackScore, HaystackScore]]] = {}
            for length in self.list_measured_lengths():
                scores = self.get_haystack_scores(length, arm), self.get_haystack_scores(length)
                for index, pair in enumerate(zip(*scores, strict=False)):
                    haystacks.setdefault(index, []).append(pair)
            if haystacks:
                alpha = ALPHA / len(orders) if arm in orders else ALPHA
                gain = estimate_difference(list(haystacks.values()), self.plan.questions, alpha)
                trials = self.plan.questions * sum(map(len, haystacks.values()))
                contrasts.append(Contrast(arm, trials, gain))
        return contrasts

    def _get_control_pairs(self, length: int, arm: str) -> list[ScorePairs]:
        scores = (self.get_haystack_scores(n, arm) for n in (CONTROL_LENGTH, length))
        return [[pair] for pair in zip(*scores, strict=False)]

    def _build_length_result(self, length: int, arm: str, can_judge: bool) -> LengthResult:
        trials = self.get_trials(length, arm)
        target_tokens = self._design.get_target_tokens(self.task, length)
        server_tokens = max(trial.prompt_tokens for trial in trials)
        is_on_target = server_tokens >= _MIN_TARGET_FRACTION * target_tokens
        return LengthResult(
            length=length,
            prompt_tokens=target_tokens if is_on_target else server_tokens,
            haystacks=len(self.get_haystack_scores(length, arm)),
            accuracy=compute_accuracy(trials),
            drop=estimate_difference(self._get_control_pairs(length, arm), self.plan.questions),
            verdict=self.compute_verdict(length, arm) if can_judge else "undecided",
            cells=_build_cells(trials),
        )


def _build_cells(trials: Sequence[Trial]) -> tuple[DepthResult, ...]:
    depths = sorted({trial.depth for trial in trials}, key=lambda depth: depth or 0)
    return tuple(
        DepthResult(d, compute_accuracy([trial for trial in trials if trial.depth == d]))
        for d in depths
    )
