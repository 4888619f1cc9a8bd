"""`leadline compare`."""

from leadline.cli.options import OutputOptions
from leadline.cli.parameters import REQUIRED, OptionGroup, declare_argument


class _Options(OptionGroup):
    first: str = declare_argument("FIRST_RUN", "Directory of the baseline run.", REQUIRED)
    second: str = declare_argument("SECOND_RUN", "Directory of the run to evaluate.", REQUIRED)


def run(options: _Options, output: OutputOptions) -> int:
    """Test whether a second probe run is worse than a first.

    Exits 1 if it is worse overall or at some depth, or if a run is unfinished.
    Probe both with the same --lengths and --trials 30.
    """
    from leadline.probe.comparison import compare
    from leadline.report.comparison import format_run_comparison
    from leadline.report.terminal import Terminal

    comparison = compare(options.first, options.second)
    output.print_result(comparison, format_run_comparison(comparison, Terminal()))
    return int(not comparison.passes)
