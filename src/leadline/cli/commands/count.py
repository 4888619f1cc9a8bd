"""`leadline count`."""

from typing import Annotated

from leadline.cli.options import PATHS_HELP, FileOptions, ModelOptions, OutputOptions
from leadline.cli.output import ProgressLine
from leadline.cli.parameters import REQUIRED, Subset, declare_argument

_MODEL_FIELDS = Subset(["model", "tokenizer", "window_tokens", "base_url", "timeout_s"])


class _Options(FileOptions):
    paths: list[str] = declare_argument("PATH...", PATHS_HELP, REQUIRED)


def run(
    model_options: Annotated[ModelOptions, _MODEL_FIELDS], options: _Options, output: OutputOptions
) -> None:
    """Count each file's tokens, and report whether they fit the model."""
    from leadline.capacity.token_count import count
    from leadline.report.corpus import format_token_counts

    needs_model = model_options.model or model_options.base_url or not model_options.tokenizer
    with ProgressLine() as progress:
        result = count(
            options.paths,
            model_options.load_model() if needs_model else None,
            tokenizer=model_options.tokenizer,
            window_tokens=model_options.window_tokens,
            on_progress=progress,
            **options.build_read_options(),
        )
    output.print_result(result, format_token_counts(result))
