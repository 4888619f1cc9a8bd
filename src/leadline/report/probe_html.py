"""Write the HTML report of one or more probe runs."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import cycle
from math import log2
from pathlib import Path

from leadline.core.errors import InputError
from leadline.core.paths import expand_user_path, write_text_atomically
from leadline.costs.units import format_usd
from leadline.probe import arms
from leadline.probe.prompts import CONTROL_LENGTH
from leadline.probe.results import ProbeRun, TaskResult
from leadline.probe.storage import redact_error_message
from leadline.probe.trials import Trial, TrialLog
from leadline.profiles import Accuracy
from leadline.report import probe
from leadline.report.charts import (
    Axis,
    Chart,
    Point,
    Series,
    build_length_axis,
    format_length,
    select_ticks,
)
from leadline.report.html import render_template

_SERIES_COLORS = ("#2b6cb0", "#c05621", "#2f855a", "#805ad5", "#b83280", "#718096", "#975a16")
_ACCURACY_AXIS = Axis(0, 1, (0, 0.25, 0.5, 0.75, 1), "{:.0%}".format)
_MIN_BAR_TOKENS = 256
_CellKey = tuple[str, str, int, float | None]


class MissedTrials:
    """One run's incorrect trials, grouped by the heatmap cell that links to them."""

    def __init__(self, number: int, run: ProbeRun) -> None:
        self.by_cell: dict[_CellKey, list[Trial]] = {}
        for trial in run.trial_log:
            if trial.outcome != "right":
                depth = None if trial.length == CONTROL_LENGTH else trial.depth
                cell_key = trial.task, trial.arm, trial.length, depth
                self.by_cell.setdefault(cell_key, []).append(trial)
        self._anchors = {
            cell_key: f"misses-{number}-{n}" for n, cell_key in enumerate(self.by_cell)
        }

    def get_anchor(self, task: str, arm: str, length: int, depth: float | None) -> str | None:
        return self._anchors.get((task, arm, length, depth))


def render_report(runs: Sequence[ProbeRun]) -> str:
    runs = [
        ProbeRun(r.directory, r.design, TrialLog(map(redact_error_message, r.trial_log)))
        for r in runs
    ]
    misses = [MissedTrials(number, run) for number, run in enumerate(runs)]
    return render_template(
        "report.html",
        arms=arms,
        probe=probe,
        build_charts=_build_charts,
        entries=list(zip(_get_run_labels(runs), runs, misses, strict=True)),
        tasks=list(dict.fromkeys(task for run in runs for task in run.tasks)),
        axis=_build_window_axis(runs),
        setups=[_build_setup_rows(run) for run in runs],
    )


def write_report(runs: Sequence[ProbeRun], output_path: str | Path) -> Path:
    path = expand_user_path(output_path)
    if path.is_dir() or (path.exists() and path.suffix.lower() not in (".html", ".htm")):
        raise InputError(
            f"{output_path} exists and is not an HTML file. Give --out a name ending in .html."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text_atomically(path.resolve(), render_report(runs))
    return path


def _build_charts(result: TaskResult) -> list[Chart]:
    """Chart each arm's accuracy by length, and by depth."""
    baseline = result.baseline
    if not baseline.lengths:
        return []
    controls = {"control": baseline.control, "closed book": result.closed_book}
    bands = {name: _build_point(0, accuracy) for name, accuracy in controls.items() if accuracy}

    def build_chart(title: str, label: str, axis: Axis, points: dict[str, list[Point]]) -> Chart:
        series = list(map(Series, points, cycle(_SERIES_COLORS), points.values()))
        return Chart(title, label, axis, _ACCURACY_AXIS, series, series_offset=4, bands=bands)

    points = {
        arm: [_build_point(row.length, row.accuracy) for row in profile.lengths]
        for arm, profile in result.arms.items()
    }
    axis = build_length_axis([row.length for row in baseline.lengths])
    charts = [build_chart("By length", "prompt tokens", axis, points)]
    if depths := [depth for depth in probe.list_depths(baseline) if depth is not None]:
        points = {
            arm: [_build_point(cell.depth or 0, cell.accuracy) for cell in cells]
            for arm, cells in result.by_depth.items()
        }
        axis = Axis(0, 1, select_ticks(depths), "{:.2g}".format)
        label = "depth of the evidence, from start to end"
        charts.append(build_chart("By depth, over all lengths", label, axis, points))
    return charts


def _build_point(x: float, accuracy: Accuracy) -> Point:
    return Point(x, accuracy.rate, accuracy.low, accuracy.high, probe.format_accuracy(accuracy))


def _build_window_axis(runs: Sequence[ProbeRun]) -> Axis:
    """Build one logarithmic axis for the claimed and effective lengths of all `runs`."""
    max_tokens = max(2 * _MIN_BAR_TOKENS, *(run.design.limits.window_tokens for run in runs))
    doublings = int(log2(max_tokens / _MIN_BAR_TOKENS))
    ticks = [_MIN_BAR_TOKENS * 2**n for n in range(0, doublings + 1, 1 + doublings // 8)]
    return Axis(_MIN_BAR_TOKENS, max_tokens, ticks, format_length, is_log=True)


def _get_run_labels(runs: Sequence[ProbeRun]) -> list[str]:
    """Label each run with its model, and its directory name if the model is not unique."""
    models = [run.design.setup.model.rsplit("/", 1)[-1] for run in runs]
    return [
        f"{model} ({run.directory.resolve().name})" if models.count(model) > 1 else model
        for model, run in zip(models, runs, strict=True)
    ]


def _build_setup_rows(run: ProbeRun) -> dict[str, str]:
    design, usage = run.design, run.usage
    caps = sorted({plan.output_tokens for plan in design.plans.values()})
    return {name: value or "none" for name, value in asdict(design.setup).items()} | {
        "window": f"{design.limits.window_tokens:,}",
        "output cap": ", ".join(f"{cap:,}" for cap in caps),
        "seed": str(design.seed),
        "margin": f"{design.margin:g}",
        "scorer version": str(design.scorer),
        "started": design.started_at,
        "prompt tokens": _format_token_count(usage.prompt_tokens),
        "of them cached": _format_token_count(usage.cached_tokens),
        "cost": "unknown" if usage.cost_usd is None else format_usd(usage.cost_usd),
    }


def _format_token_count(tokens: int | None) -> str:
    return "unknown" if tokens is None else f"{tokens:,}"
