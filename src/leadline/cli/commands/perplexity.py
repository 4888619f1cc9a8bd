"""`leadline perplexity`."""

from pathlib import Path
from typing import Annotated

from leadline.cli.options import PATHS_HELP, FileOptions, ModelOptions, OutputOptions
from leadline.cli.output import ProgressLine, save_plot
from leadline.cli.parameters import REQUIRED, Subset, declare_argument, declare_option
from leadline.core.errors import InputError

_MODEL_FIELDS = Subset(exclude=["base_url", "tokenizer", "timeout_s", "concurrency"])


class _LocalModelOptions(ModelOptions):
    model: str | None = declare_option(
        "--model", "local:MODEL", "Default: $LEADLINE_MODEL, else a small one."
    )
    window_tokens: int | None = declare_option(
        "--window",
        "TOKENS",
        "A full cache restarts here; may exceed the default, the trained length.",
    )


class _Options(FileOptions):
    paths: list[str] = declare_argument("PATH...", PATHS_HELP, REQUIRED)
    max_tokens: int | None = declare_option(
        "--tokens", "TOKENS", "Read only this many tokens from the start."
    )
    bins: int = declare_option("--bins", "N", "Table rows and plot points.", 20, min=1, max=1000)
    out: str | None = declare_option("--out", "FILE", "Also plot to this HTML file.")


def run(
    model_options: Annotated[_LocalModelOptions, _MODEL_FIELDS],
    options: _Options,
    output: OutputOptions,
) -> int:
    """Measure a local model's perplexity on a text, by position."""
    from leadline.extension.perplexity import perplexity, require_local_model
    from leadline.report.perplexity import format_perplexity_report, render_perplexity_page
    from leadline.report.terminal import Terminal

    require_local_model(model_options.model)
    path = _prepare_plot_path(options.out) if options.out else None
    with ProgressLine() as progress:
        result = perplexity(
            options.paths,
            model_options.load_model(overreach=True),
            max_tokens=options.max_tokens,
            bins=options.bins,
            on_progress=progress,
            **options.build_read_options(),
        )
    plot_path = save_plot(path, render_perplexity_page(result)) if path else None
    output.print_result(result, format_perplexity_report(result, Terminal(), plot_path))
    return int(plot_path != path)


def _prepare_plot_path(output_path: str) -> Path:
    """Validate `output_path` and create its directory, before the slow measurement."""
    from leadline.core.paths import expand_user_path

    path = expand_user_path(output_path)
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out must be a file whose name ends in .html, got {output_path}.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
