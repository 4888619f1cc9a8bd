"""Schedule a run's remaining haystacks, and estimate their cost.

The schedule depends only on the design and the recorded trials, so a resumed run is identical.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from itertools import accumulate

from leadline.core.model import Model, Usage
from leadline.models.client import estimate_shared_prefix_usages, sum_usages
from leadline.probe import arms
from leadline.probe.analysis import TaskAnalysis
from leadline.probe.design import ProbeDesign
from leadline.probe.inputs import ProbeInputs
from leadline.probe.prompts import CONTROL_LENGTH
from leadline.probe.trials import TrialLog

# The total error probability allowed for all passes above an undecided length.
_CONFIRMATION_ALPHA = 0.02
# The approximate length of the uncached end of a prompt.
_SUFFIX_TOKENS = 40


@dataclass(frozen=True, slots=True)
class ProbeStep:
    """A length with `completed_haystacks` done, of at most `max_haystacks`."""

    task: str
    length: int
    completed_haystacks: int
    max_haystacks: int


def iter_pending_steps(
    design: ProbeDesign, trial_log: TrialLog, task: str, max_haystacks: int = 0
) -> Iterator[ProbeStep]:
    """Yield the remaining steps by priority, up to `max_haystacks` (default: the first round)."""
    analysis = TaskAnalysis(design, trial_log, task)
    plan, first_round = analysis.plan, analysis.first_round
    max_haystacks = max_haystacks or first_round

    def build_step(length: int, target_count: int) -> Iterator[ProbeStep]:
        length_arms = plan.get_arms(length)
        completed_count = min(len(analysis.get_haystack_scores(length, arm)) for arm in length_arms)
        # Finish every started haystack, whatever the verdict.
        started = (trial_log.count_started_haystacks(task, arm, length) for arm in length_arms)
        target_count = max(target_count, *started)
        if completed_count < target_count and not analysis.is_rejected(length):
            yield ProbeStep(task, length, completed_count, target_count)

    if plan.trials:
        for length in (CONTROL_LENGTH, *design.list_supported_lengths(task)):
            yield from build_step(length, plan.trials)
        return
    has_failed = analysis.is_control_below_threshold() or analysis.is_mostly_unscored()
    yield from build_step(CONTROL_LENGTH, 0 if has_failed else first_round)
    if has_failed or analysis.is_control_weak():
        return
    lengths = design.list_supported_lengths(task)
    verdicts = {length: analysis.compute_verdict(length) for length in lengths}
    failed = (n for n in lengths if verdicts[n] == "fail" or analysis.is_rejected(n))
    failed_length = min(failed, default=math.inf)
    candidates = [length for length in lengths if length <= failed_length]
    passed_length = max((length for length in candidates if verdicts[length] == "pass"), default=0)
    for length in lengths:
        if verdicts[length] != "undecided" or analysis.is_mostly_unscored(length):
            yield from build_step(length, 0)
        elif length in candidates:
            # After the first round, sample only lengths that could change the bracket.
            yield from build_step(length, max_haystacks if length > passed_length else first_round)
        else:
            yield from build_step(length, 0 if plan.stops_at_failure else first_round)


def schedule_steps(design: ProbeDesign, trial_log: TrialLog) -> Iterator[ProbeStep]:
    """Yield steps, all first rounds first. The caller adds each step's trials to `trial_log`."""
    for task in design.plans:
        while step := next(iter_pending_steps(design, trial_log, task), None):
            yield step
    for task, plan in design.plans.items():
        while step := (
            next(iter_pending_steps(design, trial_log, task, plan.max_trials), None)
            or _get_confirmation_step(design, trial_log, task)
        ):
            yield step


def _get_confirmation_step(design: ProbeDesign, trial_log: TrialLog, task: str) -> ProbeStep | None:
    """Return a step for the longest passed length, if the lengths just below are undecided.

    Each length near the margin is another chance of a false pass, so such a pass is sampled until
    it also holds at a stricter alpha.
    """
    analysis = TaskAnalysis(design, trial_log, task)
    if analysis.plan.trials or analysis.is_control_weak():
        return None
    passed_length = skipped_count = undecided_count = 0
    for length in analysis.list_measured_lengths():
        verdict = analysis.compute_verdict(length)
        if verdict == "fail":
            break
        if verdict == "pass":
            passed_length, skipped_count = length, undecided_count
        undecided_count = 0 if verdict == "pass" else undecided_count + 1
    alpha = _CONFIRMATION_ALPHA / 2**skipped_count
    if not skipped_count or analysis.is_passing(passed_length, alpha=alpha):
        return None
    completed_count = len(analysis.get_haystack_scores(passed_length))
    step = ProbeStep(task, passed_length, completed_count, analysis.plan.max_trials)
    return step if completed_count < step.max_haystacks else None


@dataclass(frozen=True, slots=True)
class RunEstimate:
    """The remaining work if every length passes. Failures and borderline results change it."""

    trial_count: int
    usage: Usage
    cost_by_length: dict[int, float]

    def format_cost_hint(self, max_cost_usd: float) -> str:
        """Return the remedy for an estimate over `max_cost_usd`, with the lengths that fit it."""
        lengths = sorted(self.cost_by_length)
        totals = zip(lengths, accumulate(self.cost_by_length[n] for n in lengths), strict=True)
        affordable = [str(n) for n, usd in totals if n != CONTROL_LENGTH and usd <= max_cost_usd]
        if not affordable:
            return "Raise `max_cost_usd`, or use fewer `tasks` and `lengths`."
        return f"Raise `max_cost_usd`, or use `lengths` {','.join(affordable)}."


def estimate_group_usages(
    model: Model, prompt_tokens: int, prompt_count: int, output_tokens: int
) -> list[Usage]:
    """Estimate the usage of `prompt_count` questions about one haystack."""
    token_counts = [prompt_tokens] * prompt_count
    prefix_tokens = max(0, prompt_tokens - _SUFFIX_TOKENS)
    return estimate_shared_prefix_usages(model, token_counts, prefix_tokens, output_tokens)


def estimate_run(
    design: ProbeDesign, trial_log: TrialLog, model: Model, inputs: ProbeInputs
) -> RunEstimate:
    usages: list[Usage] = []
    cost_by_length: dict[int, float] = defaultdict(float)
    trial_count = 0
    for task, plan in design.plans.items():
        output_tokens = min(plan.output_tokens, inputs.tasks[task].answer_tokens)
        builder = inputs.create_prompt_builder(model, design, task, 0, CONTROL_LENGTH)
        controls = builder.build_prompts(arms.BASELINE, CONTROL_LENGTH)
        control_tokens = max(control.prompt_tokens for control in controls)
        for step in iter_pending_steps(design, trial_log, task):
            target_tokens = design.get_target_tokens(task, step.length)
            prompt_tokens = target_tokens or control_tokens
            for arm in plan.get_arms(step.length):
                sizes = [len(group) for group in builder.group_questions(arm, target_tokens)]
                haystack_usage = sum_usages(
                    usage
                    for size in (sizes if arm in arms.SHARED_PREFIX_ARMS else [1] * plan.questions)
                    for usage in estimate_group_usages(model, prompt_tokens, size, output_tokens)
                )
                completed_count = len(trial_log.get_trials(task, arm, step.length))
                remaining_count = max(0, plan.questions * step.max_haystacks - completed_count)
                usages.append(_scale_usage(haystack_usage, remaining_count / plan.questions))
                trial_count += remaining_count
                cost_by_length[step.length] += usages[-1].cost_usd or 0
    return RunEstimate(trial_count, sum_usages(usages), dict(cost_by_length))


def _scale_usage(usage: Usage, factor: float) -> Usage:
    *tokens, cost_usd = astuple(usage)
    prompt, cached, written, output = (round(factor * count) for count in tokens)
    return Usage(prompt, cached, written, output, cost_usd and factor * cost_usd)
