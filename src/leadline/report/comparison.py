"""Format a comparison of two probe runs."""

from collections.abc import Iterator, Sequence

from leadline.probe.comparison import THIRDS, AccuracyDifference, RunComparison
from leadline.report.escaping import to_single_line
from leadline.report.terminal import BOLD, DIM, GREEN, RED, Terminal, format_table

_CHANGE_COLORS = {"worse": RED, "better": GREEN}


def format_run_comparison(comparison: RunComparison, terminal: Terminal) -> Iterator[str]:
    if comparison.setup_differences:
        yield terminal.format_warning(
            f"The setups differ in {'; '.join(comparison.setup_differences)}."
        )
        yield ""
    rows = _select_rows(comparison.differences)
    heading = ["", "pairs", "first", "second", "change", "p", ""]
    header, *lines = format_table([heading, *map(_build_cells, rows)], "<>>>>><")
    yield terminal.apply_style(header, DIM)
    for row, line in zip(rows, lines, strict=True):
        color = _CHANGE_COLORS.get(row.change)
        yield terminal.apply_style(line, color) if color else line
    yield ""
    if comparison.unmatched:
        yield terminal.format_warning(f"Only the first run has {', '.join(comparison.unmatched)}.")
    if comparison.incomplete:
        yield terminal.format_warning(f"Partial comparison: {'; '.join(comparison.incomplete)}.")
    yield terminal.format_paragraph(_format_verdict(comparison), BOLD)


def _build_cells(row: AccuracyDifference) -> list[str]:
    scope, change = to_single_line(_format_scope(row)), row.change * (row.change in _CHANGE_COLORS)
    rates = [f"{row.first.rate:.0%}", f"{row.second.rate:.0%}", f"{round(row.difference * 100):+}"]
    return [scope, f"{row.first.trials:,}", *rates, f"{row.p_value:.3f}", change]


def _select_rows(rows: Sequence[AccuracyDifference]) -> list[AccuracyDifference]:
    """Select every task and length, and each changed position: per length only if not overall."""
    changed = [row for row in rows if _has_position(row) and row.change != "none"]
    explained = {(row.task, row.change) for row in changed if row.length is None}
    position_rows = [r for r in changed if r.length is None or (r.task, r.change) not in explained]
    position_rows.sort(
        key=lambda row: (row.task, row.length or 0, (*THIRDS, None).index(row.third))
    )
    return [row for row in rows if not _has_position(row)] + position_rows


def _has_position(row: AccuracyDifference) -> bool:
    return row.depth is not None or row.third is not None


def _format_scope(row: AccuracyDifference) -> str:
    parts = [row.task or "overall"]
    if row.length is not None:
        parts.append(f"{row.length:,} tokens" if row.length else "control")
    if row.third:
        parts.append(f"{row.third} of the text")
    if row.depth is not None:
        parts.append(f"depth {row.depth:g}")
    return ", ".join(parts)


def _format_verdict(comparison: RunComparison) -> str:
    if comparison.regression:
        worse = [row for row in comparison.differences if row.change == "worse"]
        most_significant = sorted(worse, key=lambda row: (row.p_value, -row.first.trials))[:1]
        regressions = [
            f"worse by {-row.difference * 100:.0f} points ({_format_scope(row)})"
            for row in most_significant
        ]
        return (
            f"Regression in the second run: {'; '.join([*comparison.lost_verdicts, *regressions])}."
        )
    if not comparison.has_power:
        return "Too few haystacks to show any difference. Probe both again with more --trials."
    if comparison.incomplete:
        return "No regression so far. Finish the runs, with --trials if a control is weak."
    return "No regression: the second run is not shown to be worse overall or at any depth."
