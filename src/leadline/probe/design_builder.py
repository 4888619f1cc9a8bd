"""Build a run's design from the settings, the model and the run being resumed."""

from collections.abc import Sequence
from copy import replace
from datetime import UTC, datetime

from leadline.context.budget import compute_token_limits
from leadline.core.errors import InputError, TooLongError
from leadline.core.model import Model
from leadline.probe import arms
from leadline.probe.cases import CASES_TASK_NAME
from leadline.probe.design import (
    ProbeDesign,
    TaskPlan,
    compute_min_haystacks,
    find_case_differences,
    find_model_differences,
)
from leadline.probe.inputs import ProbeInputs, list_requested_tasks
from leadline.probe.options import MAX_LENGTH_TOKENS, ProbeSettings
from leadline.probe.prompts import CONTROL_LENGTH, ProbePromptBuilder, build_too_short_error
from leadline.probe.scoring import SCORER_VERSION
from leadline.probe.task import Sample, Task
from leadline.profiles import DEFAULT_MARGIN

_DEFAULT_DEPTHS = tuple(step / 10 for step in range(11))
_QUICK_DEPTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
_MIN_DEFAULT_LENGTH_TOKENS = 1024
_MAX_CPU_LENGTH_TOKENS = 2048
_RULER_LENGTHS = tuple(4096 * 2**doubling for doubling in range(6))
_RULER_TRIALS = 50
_MAX_ROUNDS = 3
# Reasoning tokens count towards the output cap.
_MAX_REASONING_TOKENS = 2048
_REASONING_FRACTION = 1 / 32
# The token count of the facts varies between haystacks.
_HEADROOM_FACTOR = 1.1
_SAMPLED_HAYSTACKS = 3
# The distance of depths 0, 0.5 and 1 from a uniform distribution.
_MAX_KOLMOGOROV_DISTANCE = 0.34


def build_design(
    settings: ProbeSettings, model: Model, inputs: ProbeInputs, previous: ProbeDesign | None
) -> ProbeDesign:
    """Build the design. `settings` may extend `previous`, but not change its trials."""
    previous_plans = previous.plans if previous else {}
    preset_depths = _QUICK_DEPTHS if settings.preset == "quick" else _DEFAULT_DEPTHS
    depths = settings.depths or (previous.depths if previous else preset_depths)
    design = ProbeDesign(
        setup=model.setup,
        limits=model.limits,
        seed=previous.seed if previous and settings.seed is None else settings.seed or 0,
        depths=tuple(sorted(set(map(float, depths)))),
        margin=settings.margin or (previous.margin if previous else DEFAULT_MARGIN),
        scorer=SCORER_VERSION,
        plans={},
        started_at=previous.started_at if previous else datetime.now(UTC).isoformat("T", "seconds"),
    )
    requested_tasks = list_requested_tasks(settings, previous)
    for name in inputs.tasks:
        task_settings = settings if name in requested_tasks else ProbeSettings()
        design.plans[name] = _build_task_plan(
            task_settings, design, model, inputs, name, previous_plans.get(name)
        )
    if previous and (
        changes := find_case_differences(previous, design)
        + find_model_differences(previous, design)
    ):
        raise InputError(
            f"{settings.out} contains a run with another setup ({'; '.join(changes)}). "
            "Use the same options and paths to resume it, or another `out`.",
            kind="other_setup",
        )
    for name in design.plans:
        is_default = not settings.lengths and name not in previous_plans
        _validate_lengths(design, model, inputs, name, is_default=is_default)
    return design


def _build_task_plan(
    settings: ProbeSettings,
    design: ProbeDesign,
    model: Model,
    inputs: ProbeInputs,
    name: str,
    previous_plan: TaskPlan | None,
) -> TaskPlan:
    task = inputs.tasks[name]
    questions = task.sample(design.seed, 0, design.depths, CONTROL_LENGTH).questions
    plan = previous_plan or TaskPlan(
        lengths=() if settings.lengths else _get_default_lengths(model, settings.preset),
        arms=(arms.BASELINE,),
        trials=_RULER_TRIALS if settings.preset == "ruler" else None,
        max_trials=compute_min_haystacks(len(questions), design.margin)
        * (1 if settings.preset == "quick" else _MAX_ROUNDS),
        stops_at_failure=True,
        has_uniform_depths=questions[0].depth is None or _is_uniform(design.depths),
        questions=len(questions),
        output_tokens=_get_default_output_tokens(model, task),
        fingerprint="",
        has_closed_book=task.stands_alone,
    )
    if settings.max_output_tokens is not None:
        limits = compute_token_limits(model.limits, settings.max_output_tokens)
        plan = replace(plan, output_tokens=limits.output_tokens)
    placement_arms = [arms.PLACEMENTS[placement] for placement in settings.placements]
    all_arms = [*plan.arms, *settings.orders, *placement_arms, *[arms.SINGLE] * settings.single]
    return replace(
        plan,
        lengths=tuple(sorted({*plan.lengths, *(settings.lengths or ())})),
        arms=tuple(dict.fromkeys(all_arms)),
        trials=None if settings.max_trials else settings.trials or plan.trials,
        max_trials=settings.max_trials or plan.max_trials,
        stops_at_failure=plan.stops_at_failure and not settings.lengths,
        fingerprint=inputs.compute_fingerprint(name),
        pipeline_cases=len(inputs.cases) if name == CASES_TASK_NAME and inputs.corpus else 0,
    )


def _get_default_lengths(model: Model, preset: str | None) -> tuple[int, ...]:
    max_tokens = min(model.limits.get_max_prompt_tokens(0), MAX_LENGTH_TOKENS)
    if preset == "ruler":
        return tuple(length for length in _RULER_LENGTHS if length <= max_tokens) or (max_tokens,)
    if model.runs_on_cpu:
        max_tokens = min(max_tokens, _MAX_CPU_LENGTH_TOKENS)
    factor = 4 if preset == "quick" else 2
    lengths = (_MIN_DEFAULT_LENGTH_TOKENS * factor**n for n in range(max_tokens.bit_length()))
    return (*(length for length in lengths if length * 1.25 <= max_tokens), max_tokens)


def _get_default_output_tokens(model: Model, task: Task) -> int:
    limits = model.limits
    reasoning_tokens = min(_MAX_REASONING_TOKENS, int(limits.window_tokens * _REASONING_FRACTION))
    tokens = task.answer_tokens if model.runs_on_cpu else max(task.answer_tokens, reasoning_tokens)
    return min(tokens, limits.output_cap_tokens or tokens)


def _is_uniform(depths: Sequence[float]) -> bool:
    """Test the Kolmogorov distance, so that a model cannot pass on favorable depths alone."""
    gaps = (max(d - i / len(depths), (i + 1) / len(depths) - d) for i, d in enumerate(depths))
    return max(gaps) <= _MAX_KOLMOGOROV_DISTANCE


def _validate_lengths(
    design: ProbeDesign, model: Model, inputs: ProbeInputs, name: str, *, is_default: bool
) -> None:
    """Reject lengths that are too short for the task, or drop them if `is_default`."""
    plan = design.plans[name]
    if not design.list_supported_lengths(name):
        available_tokens = design.limits.get_max_prompt_tokens(0)
        raise TooLongError(
            f"A length of {plan.lengths[0]:,} tokens does not fit: this model takes "
            f"{available_tokens:,}. Lower `lengths`, or correct `window_tokens`.",
            needed_tokens=plan.lengths[0],
            available_tokens=available_tokens,
        )
    min_tokens = _compute_min_tokens(design, model, inputs, name)
    lengths = tuple(n for n in plan.lengths if design.get_target_tokens(name, n) >= min_tokens)
    if lengths != plan.lengths and not (is_default and lengths):
        target_tokens = design.get_target_tokens(name, plan.lengths[0])
        raise build_too_short_error(name, target_tokens, min_tokens)
    design.plans[name] = replace(plan, lengths=lengths)


def _compute_min_tokens(design: ProbeDesign, model: Model, inputs: ProbeInputs, name: str) -> int:
    builders = [
        inputs.create_prompt_builder(model, design, name, n, CONTROL_LENGTH)
        for n in range(_SAMPLED_HAYSTACKS)
    ]
    if name == CASES_TASK_NAME:
        largest = max(inputs.cases, key=lambda c: len((c.gold_passage + c.case.question).encode()))
        sample = Sample([largest.build_question(0)])
        builders.append(ProbePromptBuilder(model, inputs.tasks[name], sample, ""))
    control_tokens = max(
        prompt.prompt_tokens
        for builder in builders
        for prompt in builder.build_prompts(arms.BASELINE, CONTROL_LENGTH)
    )
    return round(_HEADROOM_FACTOR * control_tokens) + 16
