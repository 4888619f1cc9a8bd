"""Measure a model: estimate the cost, run or resume the trials, and update its profile."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from leadline.core.document import Skipped
from leadline.core.errors import InputError
from leadline.core.model import Model, ProgressCallback
from leadline.core.paths import acquire_file_lock, expand_user_path, get_data_directory
from leadline.models import resolve_model
from leadline.models.client import ModelClient, resolve_cost_limit, sum_usages
from leadline.probe.design import ProbeDesign
from leadline.probe.design_builder import build_design
from leadline.probe.inputs import has_private_input, load_inputs
from leadline.probe.options import ProbeOptions, ProbeSettings
from leadline.probe.results import ProbeRun, load_run
from leadline.probe.runner import EndToEndRunner, StopReason, TrialRunner
from leadline.probe.scheduler import RunEstimate, estimate_run
from leadline.probe.storage import (
    INTERRUPTED_FILE,
    create_redactor,
    lock_run_directory,
    open_trial_recorder,
    read_design,
    read_trials,
)
from leadline.probe.trials import TrialLog
from leadline.profiles import Profile
from leadline.profiles.store import add_profile, build_setup_name, get_profile_path

logger = logging.getLogger(__name__)

# Including model loading and the last haystack, a default run takes under ten minutes.
_DEFAULT_CPU_TIME_LIMIT_S = 480.0


@dataclass(frozen=True, slots=True)
class Measurement:
    """`stop_reason` is None for a finished run, and `profile_path` if no profile was saved."""

    run: ProbeRun
    stop_reason: StopReason | None
    skipped: list[Skipped]
    profile_path: Path | None


def measure(
    model: Model | str | None = None,
    *,
    on_progress: ProgressCallback | None = None,
    **options: Unpack[ProbeOptions],
) -> Profile:
    """Measure the effective context length of `model`, and add the result to its stored profile.

    Args:
        model: A model or its name. None selects the default.
        options: The fields of `ProbeSettings`, such as `tasks`, `lengths`, `cases` and
            `max_cost_usd`. `out` is the run directory; repeating the call resumes it.

    Returns:
        The profile from this run only. `Probe` also gives the estimate, trials and stop reason.

    Raises:
        InputError: An option is invalid, or the estimate exceeds `max_cost_usd`.
        ModelError: The model answered no trial.
    """
    return Probe(model, on_progress=on_progress, **options).run().run.profile


class Probe:
    """Validates the options and designs a run. Only `run` sends prompts or writes trials."""

    def __init__(
        self,
        model: Model | str | None = None,
        *,
        on_progress: ProgressCallback | None = None,
        **options: Unpack[ProbeOptions],
    ) -> None:
        self._started_s = time.monotonic()
        self._settings = settings = ProbeSettings(**options)
        self._model = resolve_model(model)
        self._on_progress = on_progress
        out = None if settings.out is None else expand_user_path(settings.out)
        self._previous_design = read_design(out) if out else None
        self._inputs = load_inputs(settings, self._previous_design, on_progress)
        is_private = has_private_input(settings, self._inputs)
        self._redact = create_redactor(self._inputs.cases, is_private=is_private)
        design = build_design(settings, self._model, self._inputs, self._previous_design)
        self._requested_design = design
        self.directory, self.design = (out, design) if out else _select_run_directory(design)

    def estimate_cost(self) -> RunEstimate:
        trial_log = self._load_trial_log()
        grid = estimate_run(self.design, trial_log, self._model, self._inputs)
        usages = self._create_case_runner(ModelClient(self._model), trial_log).estimate_usages()
        trial_count = grid.trial_count + len(usages)
        return replace(grid, trial_count=trial_count, usage=sum_usages([grid.usage, *usages]))

    def run(self, on_start: Callable[[RunEstimate], None] | None = None) -> Measurement:
        """Run the trials. Raise CostLimitError, or the error of a model that never replies."""
        settings, on_progress, estimate = self._settings, self._on_progress, self.estimate_cost()
        # No haystack is sent twice, so storing its prefix would only evict useful ones.
        limit_usd = resolve_cost_limit(self._model, settings.max_cost_usd)
        client = ModelClient(self._model, limit_usd, may_store=False)
        client.check_cost_limit([estimate.usage], estimate.format_cost_hint(limit_usd))
        deadline_s = self._compute_deadline()
        with self._lock_directory():
            directory, design, trial_log = self.directory, self.design, self._load_trial_log()
            logger.info("Running about %d trials in %s", estimate.trial_count, directory)
            with open_trial_recorder(directory, design, trial_log, self._redact) as record:
                if on_start:
                    on_start(estimate)
                runner = TrialRunner(client, design, self._inputs, trial_log, record, on_progress)
                stop_reason, error = runner.run_trials(deadline_s), runner.last_error
                if error and not any(t.is_scored or t.outcome == "cut_off" for t in trial_log):
                    raise error
                # Save the profile first, so that `ask` uses it for the cases.
                grid_run = ProbeRun(directory, design, trial_log)
                saved_path = _save_profile(grid_run) if settings.save_profile else None
                if not stop_reason:
                    case_runner = self._create_case_runner(client, trial_log)
                    stop_reason = case_runner.run_cases(record, deadline_s)
            if not stop_reason:
                (directory / INTERRUPTED_FILE).unlink(missing_ok=True)
        run = ProbeRun(directory, design, trial_log)
        return Measurement(run, stop_reason, list(self._inputs.skipped), saved_path)

    @contextmanager
    def _lock_directory(self) -> Iterator[None]:
        """Lock the run directory, which another probe may have written since `__init__`."""
        with ExitStack() as lock_stack:
            if self._settings.out is None:
                with acquire_file_lock(get_data_directory("runs") / ".lock"):
                    self.directory, self.design = _select_run_directory(self._requested_design)
                    lock_stack.enter_context(lock_run_directory(self.directory))
            else:
                lock_stack.enter_context(lock_run_directory(self.directory))
                if read_design(self.directory) not in (self._previous_design, self.design):
                    raise InputError(
                        f"Another probe has just written to {self.directory}. "
                        "Run this one again to add to it, or use another `out`.",
                        kind="other_setup",
                    )
            yield

    def _load_trial_log(self) -> TrialLog:
        """Load the stored trials, except those that ended in an error, which are repeated."""
        previous_trials = read_trials(self.directory) if read_design(self.directory) else ()
        return TrialLog(trial for trial in previous_trials if trial.outcome != "error")

    def _create_case_runner(self, client: ModelClient, trial_log: TrialLog) -> EndToEndRunner:
        output_tokens = self._settings.max_output_tokens
        return EndToEndRunner(client, self._inputs, trial_log, output_tokens, self._on_progress)

    def _compute_deadline(self) -> float:
        settings = self._settings
        is_sized = settings.lengths or settings.trials or settings.max_trials or settings.cases
        is_capped = self._model.runs_on_cpu and not is_sized and settings.preset != "ruler"
        default_s = _DEFAULT_CPU_TIME_LIMIT_S if is_capped else math.inf
        return self._started_s + (default_s if settings.max_time_s is None else settings.max_time_s)


def _select_run_directory(design: ProbeDesign) -> tuple[Path, ProbeDesign]:
    """Select the latest run with this `design` if it is unfinished, else a new directory."""
    runs_directory, name = get_data_directory("runs"), build_setup_name(design.setup)
    suffixes = (directory.name.rpartition("-")[2] for directory in runs_directory.glob(f"{name}-*"))
    numbers = sorted((int(suffix) for suffix in suffixes if suffix.isdecimal()), reverse=True)
    for directory in (runs_directory / f"{name}-{number}" for number in numbers):
        try:
            previous = read_design(directory)
            if previous and previous == replace(design, started_at=previous.started_at):
                if (directory / INTERRUPTED_FILE).exists() or load_run(directory).missing:
                    return directory, previous
                break
        except InputError as error:
            logger.info("Cannot resume %s: %s", directory, error)
    return runs_directory / f"{name}-{max(numbers, default=0) + 1}", design


def _save_profile(run: ProbeRun) -> Path | None:
    """Save the tasks that have a decided control and uniform depths."""
    tasks = {
        name: result.baseline
        for name, result in run.tasks.items()
        if run.design.plans[name].has_uniform_depths and result.is_control_decided
    }
    if not tasks:
        return None
    add_profile(replace(run.profile, tasks=tasks))
    return get_profile_path(run.design.setup)
