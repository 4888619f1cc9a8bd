"""`leadline report`."""

from leadline.cli.options import OutputOptions
from leadline.cli.parameters import REQUIRED, OptionGroup, declare_argument, declare_option
from leadline.report.escaping import to_single_line


class _Options(OptionGroup):
    runs: list[str] = declare_argument("RUN...", "Directories that probe wrote.", REQUIRED)
    out: str = declare_option("--out", "FILE", "The HTML file to write.", "leadline-report.html")


def run(options: _Options, output: OutputOptions) -> None:
    """Plot probe runs side by side, in one offline HTML file."""
    from leadline.probe.results import load_run
    from leadline.report.probe_html import write_report

    runs = [load_run(directory) for directory in options.runs]
    path = write_report(runs, options.out)
    partial_runs = ", ".join(str(run.directory) for run in runs if run.missing)
    message = f"Wrote {path} (partial: {partial_runs})" if partial_runs else f"Wrote {path}"
    result = {"out": str(path), "runs": [run.to_json() for run in runs]} if output.as_json else None
    output.print_result(result, [to_single_line(message)])
