"""Format a probe run: sentences for the terminal and the HTML report, and the terminal grid."""

import shlex
from collections.abc import Iterator, Sequence

from leadline.costs.units import format_usd
from leadline.probe import arms
from leadline.probe.measurement import Measurement
from leadline.probe.results import EndToEndResult, ProbeRun
from leadline.probe.scheduler import RunEstimate
from leadline.probe.tasks import RULER_TASK_NAMES
from leadline.probe.trials import Trial
from leadline.profiles import LOOKUP_TASKS, MIN_CONTROL_ACCURACY, Accuracy, Contrast, TaskProfile
from leadline.report.charts import get_heatmap_color
from leadline.report.corpus import format_skipped
from leadline.report.escaping import escape_terminal_text, to_single_line
from leadline.report.flags import replace_parameters
from leadline.report.terminal import BOLD, DIM, GREEN, RED, YELLOW, Terminal
from leadline.stats import Estimate
from leadline.text.numerals import format_count

# RULER's pass threshold: the score of Llama-2-7B at 4K.
_RULER_THRESHOLD = 0.856
_FAILURE_STAGE_LABELS = {
    "reading": "in reading (the answer is not in the text that was read)",
    "retrieval": "in retrieval (it was not sent)",
    "model": "by the model (it was sent)",
}
_VERDICT_COLORS = {"pass": GREEN, "fail": RED, "undecided": YELLOW}
_STOP_MESSAGES = {
    "max_cost": "Stopped at the limit of --max-cost.",
    "max_time": "Stopped at the limit of --max-time.",
    "errors": "Stopped after too many errors in a row.",
}


def format_accuracy(accuracy: Accuracy) -> str:
    """Format `accuracy` as "6 of 10 (31-100%), 4 errors"."""
    interval = f"{accuracy.low * 100:.0f}-{accuracy.high:.0%}"
    parts = [f"{round(accuracy.correct, 1):.10g} of {accuracy.trials} ({interval})"]
    if accuracy.errors:
        parts.append(format_count(accuracy.errors, "error"))
    if accuracy.cut_off:
        parts.append(f"{accuracy.cut_off:,} cut off")
    return ", ".join(parts)


def list_depths(profile: TaskProfile) -> list[float | None]:
    depths = {cell.depth for row in profile.lengths for cell in row.cells}
    return sorted(depths, key=lambda depth: depth or 0)


def format_difference(estimate: Estimate) -> str:
    """Format `estimate` as "+12 points (+3 to +20)"."""
    value, low, high = (round(x * 100) for x in (estimate.value, estimate.low, estimate.high))
    return f"{value:+} points ({low:+} to {high:+})"


def format_headline(run: ProbeRun) -> str:
    """Summarize `run` in one sentence. For a partial run, only list what is missing."""
    if run.missing:
        missing = ", ".join(f"{task} ({description})" for task, description in run.missing.items())
        return f"Partial run, with no overall result. Missing: {missing}."
    if run.mean_by_length and set(run.tasks) == set(RULER_TASK_NAMES):
        above = [length for length, mean in run.mean_by_length.items() if mean > _RULER_THRESHOLD]
        where = f"up to {max(above):,} tokens" if above else "at no length tested"
        return (
            f"The mean of RULER's {len(RULER_TASK_NAMES)} configurations is over "
            f"{_RULER_THRESHOLD:.1%} {where}."
        )
    tasks = run.profile.tasks
    measurable = [name for name, task in tasks.items() if task.measurable and task.lengths]
    lookups = [name for name in LOOKUP_TASKS if name in measurable]
    if len(tasks) > 1 and not measurable:
        return "No task could be measured on this model."
    name = next(iter(lookups or sorted(measurable, key=lambda n: tasks[n].at_least or 0) or tasks))
    return f"On {name}, {format_finding(run, name)}"


def format_finding(run: ProbeRun, task: str) -> str:
    """Return the clause that follows "On TASK, "."""
    result = run.tasks[task]
    profile, control = result.baseline, result.baseline.control
    if not control.trials:
        return "nothing has been asked yet."
    if not profile.measurable and not result.is_control_decided:
        reason = "lacks scores" if control.unscored else "is unfinished"
        return f"there is no verdict, because the control {reason}: {format_accuracy(control)}."
    if not profile.measurable:
        return (
            f"length cannot be measured: even in a short prompt the model gets only "
            f"{format_accuracy(control)}, under the {MIN_CONTROL_ACCURACY:.0%} that a "
            "verdict needs."
        )
    if not run.design.plans[task].has_uniform_depths:
        return "there is no verdict, because the depths do not cover the text evenly."
    window = f"its {run.design.limits.window_tokens:,}"
    at_least, below = profile.at_least, profile.below
    open_lengths = [f"{tokens:,}" for tokens in profile.undecided]
    undecided = f"undecided at {_join_with_and(open_lengths)}" if open_lengths else ""
    if at_least:
        passed = f"the model holds up to at least {at_least:,} of {window} tokens"
        failed = f"fails at {below:,}" if below else ""
        return f"{_join_with_and([passed, undecided and f'is {undecided}', failed])}."
    if below:
        failed = f"the model fails at {below:,} of {window} tokens"
        return f"{failed}, and is {undecided}." if undecided else f"{failed}, the shortest tested."
    return f"the model is {undecided} tokens." if undecided else "no length has been measured."


def format_effective_length(run: ProbeRun, task: str) -> str:
    """Format the bounds as "at least 2,048, below 4,096"."""
    profile = run.tasks[task].baseline
    if not profile.measurable:
        return "unmeasurable" if run.tasks[task].is_control_decided else "no verdict"
    ends = {"at least": profile.at_least, "below": profile.below}
    return ", ".join(f"{end} {tokens:,}" for end, tokens in ends.items() if tokens) or "undecided"


def format_outcome(trial: Trial) -> str:
    labels = {"cut_off": "output cut off", "partial": f"partly right ({trial.score:.0%})"}
    description = labels.get(trial.outcome, trial.outcome.replace("_", " "))
    reason = (
        f"lost {_FAILURE_STAGE_LABELS[trial.remark]}"
        if trial.remark in _FAILURE_STAGE_LABELS
        else replace_parameters(trial.remark)
    )
    return f"{description}: {reason}" if reason else description


def format_contrast(contrast: Contrast) -> str:
    gain = contrast.gain
    verdict = "worse" if gain.high < 0 else "no difference shown"
    verdict = "better" if contrast.is_significant_gain else verdict
    difference = f"{format_difference(gain)} on {format_count(contrast.trials, 'pair')}"
    return f"Against the usual prompt, {contrast.arm}: {difference}, {verdict}."


def format_end_to_end_result(pipeline: EndToEndResult) -> str:
    misses = [
        f"{count:,} {_FAILURE_STAGE_LABELS[stage]}"
        for stage, count in pipeline.misses.items()
        if count
    ]
    lost = f" Lost: {_join_with_and(misses)}." if misses else ""
    return f"Through the whole of ask: {format_accuracy(pipeline.accuracy)}.{lost}"


def format_task_notes(run: ProbeRun, task: str) -> Iterator[str]:
    result = run.tasks[task]
    if result.closed_book:
        yield f"Closed book, with no document: {format_accuracy(result.closed_book)}."
    yield from map(format_contrast, result.contrasts)
    if result.pipeline:
        yield format_end_to_end_result(result.pipeline)
        if count := result.pipeline.not_located:
            yield (
                f"The grid leaves out {format_count(count, 'case')} whose answer was not found in "
                'the documents. Spell it as they do, or quote its "evidence".'
            )
    for row in result.baseline.lengths:
        if row.prompt_tokens < run.design.get_target_tokens(task, row.length):
            yield (
                f"The server counted only {row.prompt_tokens:,} tokens at the length of "
                f"{row.length:,}, and its count is the one used. Give --tokenizer for "
                "exact lengths."
            )
    for length in result.not_fitting:
        rejections = (
            t.remark for t in run.trial_log if t.outcome == "not_fitting" and t.length == length
        )
        reason = next(
            rejections, f"This model takes {run.design.limits.get_max_prompt_tokens(0):,}."
        )
        yield (
            f"{length:,} tokens do not fit, and were neither cut nor scored. "
            + replace_parameters(reason)
        )


def format_run_notes(run: ProbeRun) -> Iterator[str]:
    if run.mean_by_length:
        means = ", ".join(f"{mean:.1%} at {n:,}" for n, mean in run.mean_by_length.items())
        yield f"Mean of the {len(run.tasks)} tasks: {means}."
    if truncated_trials := [trial for trial in run.trial_log if trial.outcome == "cut_off"]:
        cap_tokens = max(run.design.plans[trial.task].output_tokens for trial in truncated_trials)
        yield (
            f"Output cut off in {format_count(len(truncated_trials), 'trial')}, at the cap of "
            f"{cap_tokens:,} tokens: "
            "these are not wrong answers. Probe again with a larger --max-output."
        )


def _join_with_and(parts: list[str]) -> str:
    *others, last = filter(None, parts)
    return f"{', '.join(others)} and {last}" if others else last


def format_run_estimate(estimate: RunEstimate) -> str:
    usage = estimate.usage
    if not estimate.trial_count:
        return "The first round of trials is done."
    cost = format_usd(usage.cost_usd) if usage.cost_usd else "no charge"
    cost = "price unknown" if usage.cost_usd is None else cost
    return (
        f"About {format_count(estimate.trial_count, 'trial')} and {usage.prompt_tokens:,} prompt "
        f"tokens ({usage.cached_tokens:,} cached), {cost}. A close call takes more."
    )


def format_measurement(
    measurement: Measurement, resume_arguments: Sequence[str], terminal: Terminal
) -> Iterator[str]:
    """Format a finished probe. `resume_arguments` are those that its directory does not store."""
    run = measurement.run
    window = f"window of {run.design.limits.window_tokens:,} tokens"
    yield terminal.apply_style(to_single_line(f"{run.design.setup.model}, {window}"), BOLD)
    for task, result in run.tasks.items():
        yield ""
        for arm, profile in result.arms.items():
            if profile.lengths:
                yield from _format_grid(
                    task if arm == arms.BASELINE else f"{task}, {arm}", profile, terminal
                )
        if len(run.tasks) > 1 or run.missing:
            yield terminal.wrap_text(f"On {task}, {format_finding(run, task)}")
        yield from map(terminal.wrap_text, format_task_notes(run, task))
    yield ""
    yield from map(terminal.wrap_text, format_run_notes(run))
    yield from map(terminal.format_warning, _format_warnings(measurement))
    yield terminal.format_paragraph(format_headline(run), BOLD)
    yield ""
    command = shlex.join(["leadline", "probe", *resume_arguments, "--out", str(run.directory)])
    yield from map(escape_terminal_text, _format_next_steps(run, command))
    yield terminal.format_paragraph(_format_usage_summary(measurement), DIM)
    yield terminal.apply_style(
        escape_terminal_text(f"See every trial: leadline report {shlex.quote(str(run.directory))}"),
        DIM,
    )


def _format_grid(title: str, profile: TaskProfile, terminal: Terminal) -> Iterator[str]:
    depths = list_depths(profile)
    labels = ["all" if depth is None else f"{depth:.2g}".replace("0.", ".") for depth in depths]
    width = max(4, *(len(label) + 1 for label in labels))
    yield terminal.apply_style(to_single_line(title), BOLD) + terminal.apply_style(
        ", % right by depth", DIM
    )
    heading = "".join(label.rjust(width) for label in labels)
    first = max(len("control"), len(f"{profile.lengths[-1].length:,}"))
    yield terminal.apply_style(f"{'tokens':>{first}}{heading} right (95% interval)", DIM)
    size, grid_width = f", {profile.control_tokens:,} tokens", width * len(depths)
    yield (
        f"{'control':>{first}}{size * (len(size) <= grid_width):{grid_width}} "
        f"{format_accuracy(profile.control)}"
    )
    accuracy_width = max(len(format_accuracy(row.accuracy)) for row in profile.lengths)
    for row in profile.lengths:
        scores = {cell.depth: cell.accuracy for cell in row.cells}
        cells = "".join(_format_cell(scores.get(depth), width, terminal) for depth in depths)
        verdict = (
            terminal.apply_style(row.verdict, _VERDICT_COLORS[row.verdict]) * profile.measurable
        )
        yield (
            f"{row.length:{first},}{cells} {format_accuracy(row.accuracy):{accuracy_width}} "
            f"{verdict}"
        ).rstrip()


def _format_cell(accuracy: Accuracy | None, width: int, terminal: Terminal) -> str:
    if accuracy is None or accuracy.unscored == accuracy.trials:
        return ("" if accuracy is None else "?").rjust(width)
    # Use the 6 x 6 x 6 color cube, since not every terminal supports 24-bit color.
    red, green, blue = (
        max(0, round((part - 55) / 40)) for part in get_heatmap_color(accuracy.rate)
    )
    color = f"38;5;16;48;5;{16 + 36 * red + 6 * green + blue}"
    return terminal.apply_style(f"{accuracy.rate * 100:{width}.0f}", color)


def _format_warnings(measurement: Measurement) -> Iterator[str]:
    yield from format_skipped(measurement.skipped)
    if measurement.stop_reason:
        yield _STOP_MESSAGES[measurement.stop_reason]
    if errors := [trial for trial in measurement.run.trial_log if trial.outcome == "error"]:
        yield f"{format_count(len(errors), 'trial')} ended in an error: {errors[-1].remark}"


def _format_next_steps(run: ProbeRun, command: str) -> Iterator[str]:
    if run.missing:
        yield f"To finish: {command}"
        return
    measurable = [task for task in run.profile.tasks.values() if task.measurable and task.lengths]
    plans = [run.design.plans[task.task] for task in measurable]
    if any(
        task.undecided and plan.has_uniform_depths
        for task, plan in zip(measurable, plans, strict=True)
    ):
        max_trials = max(30, *(2 * (plan.trials or plan.max_trials) for plan in plans))
        yield f"To decide what is open: {command} --max-trials {max_trials}"
    if all(task.is_control_decided and not task.baseline.lengths for task in run.tasks.values()):
        yield f"To see the grid even so: {command} --trials 10"
    if lengths := _find_untested_lengths(run, measurable):
        yield f"To go further: {command} --lengths {','.join(map(str, lengths))}"


def _find_untested_lengths(run: ProbeRun, measurable: Sequence[TaskProfile]) -> list[int]:
    """Return the next two doublings that fit the window, if some task has not failed."""
    max_length = max((task.lengths[-1].length for task in measurable if not task.below), default=0)
    doubled = (max_length * 2**times for times in (1, 2))
    return [length for length in doubled if length and run.design.fits_window(length)]


def _format_usage_summary(measurement: Measurement) -> str:
    usage = measurement.run.usage
    parts = [format_count(sum(1 for _ in measurement.run.trial_log), "trial")]
    if usage.prompt_tokens:
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        parts.append(f"{usage.prompt_tokens:,} prompt tokens{cached}")
    if usage.cost_usd:
        parts.append(format_usd(usage.cost_usd))
    saved = (
        "The model's profile is updated." if measurement.profile_path else "No profile was written."
    )
    return f"{', '.join(parts)}. {saved}"
