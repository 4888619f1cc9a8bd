"""The results of a run, and its remaining work, computed from its design and trials."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from leadline.core.errors import InputError
from leadline.core.model import Usage
from leadline.core.paths import expand_user_path
from leadline.core.serialization import to_builtins
from leadline.models.client import sum_usages
from leadline.probe import arms
from leadline.probe.analysis import TaskAnalysis, compute_accuracy
from leadline.probe.design import ProbeDesign
from leadline.probe.prompts import CONTROL_LENGTH
from leadline.probe.scheduler import iter_pending_steps
from leadline.probe.storage import DESIGN_FILE, read_design, read_trials
from leadline.probe.trials import FAILURE_STAGES, TrialLog
from leadline.profiles import Accuracy, Contrast, DepthResult, Profile, TaskProfile


@dataclass(frozen=True, slots=True)
class EndToEndResult:
    """The cases' results through `ask`. `misses` counts wrong answers by failure stage.

    `not_located` counts the cases without evidence in the documents, which the grid excludes.
    """

    accuracy: Accuracy
    misses: dict[str, int]
    not_located: int


@dataclass(frozen=True, slots=True)
class TaskResult:
    """One task's results. `arms` starts with the baseline; `not_fitting` lengths are unscored.

    The control is undecided while it is incomplete, or while unscored trials could change its
    verdict.
    """

    arms: dict[str, TaskProfile]
    by_depth: dict[str, tuple[DepthResult, ...]]
    contrasts: list[Contrast]
    closed_book: Accuracy | None
    pipeline: EndToEndResult | None
    not_fitting: list[int]
    is_control_decided: bool

    @property
    def baseline(self) -> TaskProfile:
        return self.arms[arms.BASELINE]


@dataclass(eq=False, repr=False)
class ProbeRun:
    directory: Path
    design: ProbeDesign
    trial_log: TrialLog

    @cached_property
    def tasks(self) -> dict[str, TaskResult]:
        return {task: self._build_task_result(task) for task in self.design.plans}

    @cached_property
    def profile(self) -> Profile:
        """The profile from this run only."""
        tasks = {task: result.baseline for task, result in self.tasks.items()}
        return Profile(self.design.setup, self.design.limits.window_tokens, tasks)

    @cached_property
    def usage(self) -> Usage:
        """The total of what was reported. A trial may omit a field, or all if it failed."""
        return sum_usages((trial.usage for trial in self.trial_log), skip_unknown=True)

    @cached_property
    def missing(self) -> dict[str, str]:
        """The remaining work by task. Empty if the run is complete."""
        missing = {}
        errors = Counter(trial.task for trial in self.trial_log if trial.outcome == "error")
        for task, plan in self.design.plans.items():
            steps = iter_pending_steps(self.design, self.trial_log, task, plan.max_trials)
            lengths = [step.length for step in steps]
            parts = ["the control"] * (CONTROL_LENGTH in lengths)
            if longer := [f"{length:,}" for length in lengths if length != CONTROL_LENGTH]:
                parts.append(f"trials at {', '.join(longer)} tokens")
            end_to_end_trials = self.trial_log.get_trials(task, arms.PIPELINE, CONTROL_LENGTH)
            if len(end_to_end_trials) < plan.pipeline_cases:
                parts.append("the pipeline")
            if errors[task]:
                parts.append(f"{errors[task]:,} that ended in an error")
            if parts:
                has_started = self.trial_log.get_trials(task, arms.BASELINE, CONTROL_LENGTH)
                missing[task] = "; ".join(parts) if has_started else "not begun"
        return missing

    @cached_property
    def mean_by_length(self) -> dict[int, float] | None:
        """The mean accuracy over tasks. None unless the run is complete, with fixed trials."""
        plans = self.design.plans.values()
        if self.missing or len(plans) < 2 or not all(plan.trials for plan in plans):
            return None
        scores: dict[int, list[float]] = {}
        for task in self.profile.tasks.values():
            for result in task.lengths:
                if not result.accuracy.unscored:
                    scores.setdefault(result.length, []).append(result.accuracy.rate)
        return {n: fmean(rates) for n, rates in sorted(scores.items()) if len(rates) == len(plans)}

    def to_json(self) -> dict[str, Any]:
        """Return the object that `leadline probe --json` prints."""
        cells, controls, lengths = [], [], []
        for task, result in self.tasks.items():
            for arm, profile in result.arms.items():
                key = {"task": task, "arm": arm}
                control = to_builtins(profile.control)
                controls.append({**key, "prompt_tokens": profile.control_tokens, **control})
                for row in to_builtins(profile.lengths):
                    cells += [
                        {**key, "length": row["length"], "depth": cell["depth"], **cell["accuracy"]}
                        for cell in row.pop("cells")
                    ]
                    lengths.append(key | row)
        results = self.tasks.items()
        fields = {
            "run": self.directory,
            "status": "partial" if self.missing else "complete",
            "missing": [{"task": task, "what": text} for task, text in self.missing.items()],
            "cells": cells,
            "effective_length": {
                task: {"at_least": p.at_least, "below": p.below, "measurable": p.measurable}
                for task, p in self.profile.tasks.items()
            },
            "controls": controls,
            "lengths": lengths,
            "contrasts": [{"task": t, **to_builtins(c)} for t, r in results for c in r.contrasts],
            "best_order": self.profile.best_order,
            "closed_book": {task: r.closed_book for task, r in results if r.closed_book},
            "pipeline": next((r.pipeline for _, r in results if r.pipeline), None),
            "not_fitting": [{"task": t, "length": n} for t, r in results for n in r.not_fitting],
            "mean_by_length": self.mean_by_length,
            "usage": self.usage,
            "design": self.design,
        }
        return dict(to_builtins(fields))

    def _build_task_result(self, task: str) -> TaskResult:
        analysis = TaskAnalysis(self.design, self.trial_log, task)
        closed_book = analysis.get_trials(CONTROL_LENGTH, arms.CLOSED_BOOK)
        end_to_end = None
        if trials := analysis.get_trials(CONTROL_LENGTH, arms.PIPELINE):
            misses = {stage: sum(t.remark == stage for t in trials) for stage in FAILURE_STAGES}
            not_located = sum(not trial.evidence for trial in trials)
            end_to_end = EndToEndResult(compute_accuracy(trials), misses, not_located)
        return TaskResult(
            arms={arm: analysis.build_profile(arm) for arm in analysis.plan.arms},
            by_depth={arm: analysis.compute_depth_cells(arm) for arm in analysis.plan.arms},
            contrasts=analysis.compute_contrasts(),
            closed_book=compute_accuracy(closed_book) if closed_book else None,
            pipeline=end_to_end,
            not_fitting=[
                length
                for length in analysis.plan.lengths
                if not self.design.fits_window(length) or analysis.is_rejected(length)
            ],
            is_control_decided=analysis.is_control_decided(),
        )


def load_run(directory: str | Path) -> ProbeRun:
    path = expand_user_path(directory)
    design = read_design(path)
    if design is None:
        raise InputError(
            f"{directory} is not a probe run: it has no {DESIGN_FILE}. "
            "Pass the directory that leadline probe wrote.",
            kind="not_a_run",
        )
    return ProbeRun(path, design, read_trials(path))
