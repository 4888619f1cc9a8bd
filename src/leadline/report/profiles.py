"""Format stored profiles for the terminal and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from leadline.answering.budget_policy import compute_profile_limits
from leadline.profiles import Accuracy, TaskProfile
from leadline.profiles.store import ProfileEntry
from leadline.report.escaping import escape_terminal_text
from leadline.report.flags import replace_parameters
from leadline.report.terminal import format_table


def build_summary_json(entry: ProfileEntry) -> dict[str, Any]:
    values: dict[str, Any] = {"name": entry.name, "path": str(entry.path)}
    if (profile := entry.profile) is None:
        return values | {"problem": entry.problem}
    limits = compute_profile_limits(profile, profile.window_tokens)
    return values | {
        "model": profile.setup.model,
        "setup": asdict(profile.setup),
        "window_tokens": profile.window_tokens,
        "effective_length": {
            name: {"at_least": task.at_least, "below": task.below}
            for name, task in profile.tasks.items()
        },
        "lookup": {"prompt_tokens": limits.lookup.prompt_tokens, "why": limits.lookup.reason},
        "whole_text": {
            "prompt_tokens": limits.full_text.prompt_tokens,
            "why": limits.full_text.reason,
        },
        "order": limits.order or "document",
    }


def format_profile_list(entries: Sequence[ProfileEntry]) -> Iterator[str]:
    if not entries:
        yield "No profile is stored. Make one with: leadline probe"
    for index, entry in enumerate(entries):
        yield from [""] * bool(index)
        yield from (
            escape_terminal_text(replace_parameters(line)) for line in _format_summary(entry)
        )


def format_profile_details(entry: ProfileEntry) -> Iterator[str]:
    tasks = entry.require_profile().tasks.values()
    yield from format_profile_list([entry])
    yield from (escape_terminal_text(line) for task in tasks for line in ("", *_format_task(task)))


def _format_summary(entry: ProfileEntry) -> Iterator[str]:
    yield entry.name
    if (profile := entry.profile) is None:
        yield f"  {entry.problem}"
        return
    limits = compute_profile_limits(profile, profile.window_tokens)
    setup = [f"{key} {value}" for key, value in asdict(profile.setup).items() if value]
    yield f"  Valid for    {', '.join(setup)}"
    yield f"  Tasks        {', '.join(profile.tasks) or 'none'}"
    yield f"  Lookups      {limits.lookup.reason}"
    yield f"  Whole text   {limits.full_text.reason}"
    yield f"  Order        {limits.order or 'document'}"


def _format_task(task: TaskProfile) -> Iterator[str]:
    yield task.task + (f", measured {task.measured_at[:10]}" if task.measured_at else "")
    rows = [["tokens", "right", "95% interval", ""]]
    control_label = "control" if task.measurable else "control, too hard"
    rows.append(_build_cells(task.control_tokens, task.control, control_label))
    for row in task.lengths:
        rows.append(_build_cells(row.prompt_tokens, row.accuracy, row.verdict * task.measurable))
    yield from (f"  {line}" for line in format_table(rows, ">>><", min_widths=(9, 11)))
    for contrast in task.orders:
        gain = contrast.gain
        yield (
            f"  {contrast.arm} against document order: {100 * gain.value:+.0f} points "
            f"({100 * gain.low:+.0f} to {100 * gain.high:+.0f}) in {contrast.trials:,} trials"
        )


def _build_cells(tokens: int, accuracy: Accuracy, verdict: str) -> list[str]:
    right = f"{accuracy.correct:.4g} of {accuracy.trials}"
    interval = f"{accuracy.low:.0%}-{accuracy.high:.0%}"
    unscored = f" ({accuracy.unscored} not scored)" if accuracy.unscored else ""
    return [f"{tokens:,}", right, interval, verdict + unscored]
