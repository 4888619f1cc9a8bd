"""`leadline check`."""

from typing import Annotated

from leadline.cli.options import CostOptions, ModelOptions, OutputOptions
from leadline.cli.output import ProgressLine
from leadline.cli.parameters import Subset

_MODEL_FIELDS = Subset(exclude=["concurrency", "cache", "cache_tokens", "kv_dtype"])


def run(
    model_options: Annotated[ModelOptions, _MODEL_FIELDS],
    options: CostOptions,
    output: OutputOptions,
) -> int:
    """Check that a server accepts its window and truncates no prompt."""
    from shutil import get_terminal_size

    from leadline.probe.checks import check
    from leadline.report.checks import format_check_report

    model = model_options.load_model()
    with ProgressLine() as progress:
        report = check(model, max_cost_usd=options.max_cost_usd, on_progress=progress)
    output.print_result(report, format_check_report(report, get_terminal_size((100, 24)).columns))
    return int(report.has_failed or not report.is_complete)
