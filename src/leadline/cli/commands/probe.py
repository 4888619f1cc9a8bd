"""`leadline probe`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from leadline.cli.options import CorpusOptions, GenerationOptions, ModelOptions, OutputOptions
from leadline.cli.output import ProgressLine, write_stderr
from leadline.cli.parameters import (
    Subset,
    declare_argument,
    declare_flag,
    declare_option,
    parse_lengths,
    parse_list,
)
from leadline.core.errors import InputError, ModelError

if TYPE_CHECKING:
    from leadline.core.model import Model
    from leadline.probe.measurement import Measurement
    from leadline.probe.options import ProbeOptions
    from leadline.probe.scheduler import RunEstimate

_CORPUS_FIELDS = Subset(exclude=["store", "sources", "embedder", "reranker"])


class _Options(GenerationOptions):
    paths: list[str] | None = declare_argument(
        "[PATH...]", "Your documents, as filler and for --cases."
    )
    tasks: list[str] | None = declare_option(
        "--tasks", "LIST", "See --list-tasks. Default: needle,lookalike,two-hop,aggregation."
    )
    preset: Literal["quick", "ruler"] | None = declare_option(
        "--preset", None, "The needle at few lengths, or RULER's 13 configurations."
    )
    cases: str | None = declare_option(
        "--cases", "FILE", "Your questions and answers: CSV or JSON Lines."
    )
    lengths: list[str] | None = declare_option(
        "--lengths",
        "LIST",
        "Such as 2k,8k. Default: doubling from 1k to the window; to 2k on a CPU.",
    )
    depths: list[str] | None = declare_option(
        "--depths", "LIST", "Evidence positions, from 0 to 1. Default: every tenth."
    )
    trials: int | None = declare_option(
        "--trials", "N", "Exactly this many at each length and depth. Default: until decided."
    )
    max_trials: int | None = declare_option(
        "--max-trials", "N", "Maximum at each length and depth, while undecided."
    )
    orders: list[str] | None = declare_option(
        "--orders", "LIST", "Compare with document order: relevance,edges,ascending."
    )
    placements: list[str] | None = declare_option(
        "--placements", "LIST", "Compare instructions at: start,end,question-first."
    )
    single: bool = declare_flag("--single", "Also ask each question with its own needle alone.")
    seed: int | None = declare_option("--seed", "N", "Random seed of the cases. Default: 0.")
    margin: float | None = declare_option(
        "--margin", "X", "Maximum accuracy drop of a passing length. Default: 0.15."
    )
    max_time_s: float | None = declare_option(
        "--max-time", "SECONDS", "Stop after this time; the run can be resumed.", min=0
    )
    out: str | None = declare_option("--out", "RUN", "The run's directory, new or to resume.")
    no_profile: bool = declare_flag("--no-profile", "Do not update the model's stored profile.")
    dry_run: bool = declare_flag("--dry-run", "Show the estimate; send nothing.")
    list_tasks: bool = declare_flag("--list-tasks", "Show the tasks and exit.")

    def build_probe_options(self, corpus: CorpusOptions) -> ProbeOptions:
        return {
            "tasks": parse_list(self.tasks),
            "preset": self.preset,
            "lengths": parse_lengths(self.lengths),
            "depths": _parse_depths(self.depths),
            "trials": self.trials,
            "max_trials": self.max_trials,
            "orders": parse_list(self.orders),
            "placements": parse_list(self.placements),
            "single": self.single,
            "seed": self.seed,
            "margin": self.margin,
            "max_output_tokens": self.max_output_tokens,
            "cases": self.cases,
            "paths": self.paths or (),
            "labels": corpus.labels,
            "ignore": not corpus.no_ignore,
            "password": corpus.password,
            "encoding": corpus.encoding,
            "fast": corpus.fast,
            "out": self.out,
            "max_cost_usd": self.max_cost_usd,
            "max_time_s": self.max_time_s,
            "save_profile": not self.no_profile,
        }


def run(
    options: _Options,
    model_options: ModelOptions,
    corpus_options: Annotated[CorpusOptions, _CORPUS_FIELDS],
    output: OutputOptions,
) -> int:
    """Measure how much of its window a model really uses.

    Asks questions at several lengths and depths, and in a short control. The result is stored as
    the model's profile, which ask then follows. The same command resumes an interrupted run.
    """
    from leadline.core.serialization import to_builtins
    from leadline.probe.measurement import Probe
    from leadline.report.escaping import to_single_line
    from leadline.report.probe import format_measurement, format_run_estimate
    from leadline.report.terminal import Terminal

    if options.list_tasks:
        return _print_tasks(output)
    probe_options = options.build_probe_options(corpus_options)
    is_bounded = bool(model_options.cache_tokens or model_options.cache in ("window", "sinks"))
    # Cases also go through `ask`, which may send only what the cache holds.
    model = model_options.load_model(overreach=is_bounded and not options.cases)

    def on_start(estimate: RunEstimate) -> None:
        progress.clear()
        notice = (
            f"Trials are saved in {probe.directory}; the same command resumes an interrupted run."
        )
        write_stderr(f"{format_run_estimate(estimate)}\n{to_single_line(notice)}\n")

    with ProgressLine() as progress:
        probe = Probe(model, on_progress=progress, **probe_options)
        if options.dry_run:
            estimate = probe.estimate_cost()
            progress.clear()
            result = {
                "trials": estimate.trial_count,
                "usage": estimate.usage,
                "design": to_builtins(probe.design),
            }
            output.print_result(result, [format_run_estimate(estimate)])
            return 0
        measurement = probe.run(on_start)
    result = measurement.run.to_json() | {
        "stopped": measurement.stop_reason,
        "profile": measurement.profile_path and str(measurement.profile_path),
        "skipped": measurement.skipped,
    }
    arguments = _build_resume_arguments(options, model_options, corpus_options, model)
    output.print_result(result, format_measurement(measurement, arguments, Terminal()))
    return _get_exit_code(measurement, has_time_limit=options.max_time_s is not None)


def _parse_depths(values: Sequence[str] | None) -> list[float]:
    try:
        return [float(x[:-1]) / 100 if x.endswith("%") else float(x) for x in parse_list(values)]
    except ValueError:
        raise InputError("--depths takes numbers from 0 to 1, as in 0,0.5,1.") from None


def _print_tasks(output: OutputOptions) -> int:
    from leadline.probe.tasks import BUILTIN_TASKS

    tasks = sorted(BUILTIN_TASKS.items(), key=lambda entry: entry[0].startswith("ruler"))
    result = {"tasks": [{"name": name, "summary": task.summary} for name, task in tasks]}
    output.print_result(result, (f"{name:19}{task.summary}" for name, task in tasks))
    return 0


def _build_resume_arguments(
    options: _Options, model_options: ModelOptions, corpus: CorpusOptions, model: Model
) -> list[str]:
    """Return the arguments that resuming needs and the run directory does not store."""
    values = {
        "--model": model_options.model,
        # The typed URL may contain a password; the endpoint does not.
        "--base-url": model_options.base_url and model.setup.endpoint,
        "--window": model_options.window_tokens,
        "--tokenizer": model_options.tokenizer,
        "--device": model_options.device,
        "--dtype": model_options.dtype,
        "--cache": model_options.cache,
        "--cache-tokens": model_options.cache_tokens,
        "--kv-dtype": model_options.kv_dtype,
        "--reasoning-effort": model_options.reasoning_effort,
        "--cases": options.cases,
        "--encoding": corpus.encoding,
    }
    pairs = [*values.items(), *(("--label", label) for label in corpus.labels or ())]
    arguments = [part for flag, value in pairs if value for part in (flag, str(value))]
    arguments += ["--no-ignore"] * corpus.no_ignore + ["--fast"] * corpus.fast
    return arguments + ["--no-profile"] * options.no_profile + (options.paths or [])


def _get_exit_code(measurement: Measurement, *, has_time_limit: bool) -> int:
    """Return the exit code. An undecided length, or a CPU's default time limit, is no failure."""
    run = measurement.run
    if measurement.stop_reason == "errors":
        return ModelError.exit_code
    if any(trial.outcome in ("error", "not_fitting") for trial in run.trial_log):
        return 1
    if measurement.stop_reason == "max_time" and not has_time_limit:
        return 0
    return int(bool(run.missing) or not all(task.is_control_decided for task in run.tasks.values()))
