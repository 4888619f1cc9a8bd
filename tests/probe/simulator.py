"""Simulate runs with a known ground truth: the real scheduler and analysis, with random scores."""

from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from leadline.core.model import Limits, Setup
from leadline.probe.design import ProbeDesign, TaskPlan, compute_min_haystacks
from leadline.probe.results import ProbeRun
from leadline.probe.scheduler import schedule_steps
from leadline.probe.trials import Trial, TrialLog, classify_score

MARGIN = 0.15


@dataclass
class GroundTruth:
    """`rates` is the accuracy by length, where 0 is the control.

    `correlation` is the fraction of errors that occur as whole haystacks. `tilt` moves accuracy
    from the start of the text to its end, with the same mean.
    """

    rates: dict
    correlation: float = 0.0
    tilt: float = 0.0
    depths: tuple = field(default=tuple(step / 10 for step in range(11)))

    def sample_scores(self, length, random):
        failure_rate = (1 - self.rates[length]) * self.correlation
        rate = 0 if random.random() < failure_rate else self.rates[length] / (1 - failure_rate)
        tilt = self.tilt * bool(length and rate)
        return [float(random.random() < rate + tilt * (2 * depth - 1)) for depth in self.depths]

    @property
    def effective_length(self):
        return max(n for n, rate in self.rates.items() if self.rates[0] - rate <= MARGIN)


def simulate_run(truth, seed, *, trials=None, batch_size=1):
    questions = len(truth.depths)
    plan = TaskPlan(
        lengths=tuple(length for length in truth.rates if length),
        arms=("document",),
        trials=trials,
        max_trials=3 * compute_min_haystacks(questions, MARGIN),
        stops_at_failure=True,
        has_uniform_depths=True,
        questions=questions,
        output_tokens=8,
        fingerprint="1",
    )
    design = ProbeDesign(
        Setup("fake:dice"), Limits(10**6), 0, truth.depths, MARGIN, 1, {"t": plan}, ""
    )
    trial_log, random = TrialLog(), Random(seed)
    for step in schedule_steps(design, trial_log):
        last = (
            step.max_haystacks
            if trials
            else min(step.max_haystacks, step.completed_haystacks + batch_size)
        )
        for haystack in range(step.completed_haystacks, last):
            for length in (0, step.length):
                if not trial_log.get_haystack_trials("t", "document", length, haystack):
                    for index, score in enumerate(truth.sample_scores(length, random)):
                        key = "t", "document", length, haystack, index
                        depth = truth.depths[index]
                        trial_log.add_trial(
                            Trial(*key, classify_score(score), score, depth, depth, length)
                        )
    return ProbeRun(Path("simulated"), design, trial_log)


def contains_effective_length(task, truth):
    return (task.at_least or 0) <= truth.effective_length < (task.below or float("inf"))


def iter_interval_coverage(task, truth):
    """Yield, per length, whether the accuracy interval and the drop interval cover the truth."""
    for result in task.lengths:
        rate = truth.rates[result.length]
        yield (
            result.accuracy.low <= rate <= result.accuracy.high,
            result.drop.low <= truth.rates[0] - rate <= result.drop.high,
        )
