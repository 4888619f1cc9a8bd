"""Format the lab's results as tables and sentences, for the terminal and the HTML reports."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from leadline.core.paths import write_text_atomically
from leadline.costs.units import format_bytes, format_flops, format_seconds
from leadline.engine.config import SINK_TOKENS
from leadline.lab import config, results
from leadline.lab.attention_analysis import AttentionReport
from leadline.lab.config import ATTENTION_MIXERS, POSITION_SCHEMES, RECURRENT_MIXERS
from leadline.lab.results import MIN_LEARNED_RECALL, DesignComparison, DesignResult
from leadline.report import lab_plots
from leadline.report.html import render_template
from leadline.report.lab_plots import format_percent
from leadline.report.terminal import BOLD, Terminal, format_table
from leadline.text.numerals import format_count

TableRows = list[list[str]]
"""The first row is the heading."""

DESIGN_GROUPS = {
    "positions": POSITION_SCHEMES,
    "attention": ATTENTION_MIXERS,
    "recurrent": RECURRENT_MIXERS,
}
_MAX_LISTED_MISSING = 4


def format_design_list() -> Iterator[str]:
    for group, designs in DESIGN_GROUPS.items():
        yield group.capitalize()
        yield from (f"  {name:13}{description}" for name, description in designs.items())
    yield "Attention alone has RoPE. Join one of each of the first two kinds as in alibi+sliding."


def format_design_comparison(comparison: DesignComparison, terminal: Terminal) -> list[str]:
    lines = [terminal.wrap_text(format_settings(comparison))]
    for table in (build_quality_table(comparison), build_cost_table(comparison)):
        lines += ["", *_format_table(table, terminal)] if len(table) > 1 else []
    lines += ["", *map(terminal.wrap_text, format_findings(comparison))]
    return lines + [terminal.format_warning(text) for text in format_warnings(comparison)]


def format_inspection(inspection: AttentionReport, terminal: Terminal) -> list[str]:
    table = _format_table(build_attention_table(inspection), terminal)
    return [*map(terminal.wrap_text, format_attention_findings(inspection)), "", *table, ""]


def write_comparison_report(comparison: DesignComparison) -> Path:
    return _write_page("lab_designs.html", comparison.directory, comparison=comparison)


def write_inspection_report(inspection: AttentionReport) -> Path:
    return _write_page("lab_attention.html", inspection.folder, inspection=inspection)


def _write_page(template: str, directory: Path, **result: Any) -> Path:
    modules = {
        "lab": sys.modules[__name__],
        "plots": lab_plots,
        "results": results,
        "config": config,
    }
    write_text_atomically(directory / "report.html", render_template(template, **modules, **result))
    return directory / "report.html"


def format_settings(comparison: DesignComparison) -> str:
    settings = comparison.settings
    return (
        f"{format_count(settings.layers, 'layer')} of width {settings.width}, trained on "
        f"{comparison.text} for {format_count(settings.steps, 'step')} at "
        f"{settings.trained_tokens:,} tokens; local patterns see {settings.window_tokens:,}. "
        f"Means over {format_count(comparison.seeds, 'seed')}."
    )


def build_quality_table(comparison: DesignComparison) -> TableRows:
    def build_row(outcome: DesignResult) -> list[str]:
        absent = ["-"] * (len(comparison.lengths) - len(outcome.by_length))
        seeds = len(outcome.trials)
        partial = f" ({format_count(seeds, 'seed')})" if seeds < comparison.seeds else ""
        return [
            outcome.design.name + partial,
            *(f"{row.loss_nats.value:.2f}" for row in outcome.by_length),
            *absent,
            f"{outcome.holds_to_tokens:,}",
            *(f"{row.recall.value:.0%}" for row in outcome.by_length),
            *absent,
        ]

    trained, *longer = (f"{tokens:,}" for tokens in comparison.lengths)
    heading = ["Design", f"Loss: {trained}", *longer, "Holds to", f"Recall: {trained}", *longer]
    return [heading, *(build_row(outcome) for outcome in comparison.outcomes if outcome.trials)]


def build_cost_table(comparison: DesignComparison) -> TableRows:
    costs = [(x.design.training_design.name, cost) for x in comparison.outcomes for cost in x.costs]
    tokens = max((cost.tokens for _, cost in costs), default=0)
    return [[f"At {tokens:,} tokens", "Time", "Peak memory", "FLOPs", "Cache"]] + [
        [
            name,
            format_seconds(cost.time_s),
            format_bytes(cost.peak_bytes),
            format_flops(cost.flops),
            format_bytes(cost.kept_bytes),
        ]
        for name, cost in dict.fromkeys(costs)
        if cost.tokens == tokens
    ]


def format_findings(comparison: DesignComparison) -> list[str]:
    return [
        f"{'Reproduced' if x.is_reproduced else 'Not reproduced'}: {x.published} ({x.found})."
        for x in comparison.findings
    ]


def format_warnings(comparison: DesignComparison) -> list[str]:
    notes = []
    if weak := [x for x in comparison.outcomes if x.trials and not x.has_learned_recall]:
        notes.append(
            f"Recall is under {MIN_LEARNED_RECALL:.0%} at the trained length for "
            f"{', '.join(x.design.name for x in weak)}, so its fall with length says little. "
            "More --steps may help."
        )
    if windowed := [x for x in comparison.outcomes if x.trials and x.design.is_windowed]:
        notes.append(
            f"For {', '.join(x.design.name for x in windowed)}, recall counts the facts that "
            "have left the window too. The report shows it by the position of the fact."
        )
    if missing := comparison.missing:
        more = len(missing) - _MAX_LISTED_MISSING
        notes.append(
            f"Partial. Not measured yet: {'; '.join(missing[:_MAX_LISTED_MISSING])}"
            f"{f'; and {more:,} more' if more > 0 else ''}. The same command resumes."
        )
    return notes


def build_attention_table(inspection: AttentionReport) -> TableRows:
    heading = ["Tokens", f"First {SINK_TOKENS}", "If equal", "Needle", "Formula", "Gap", "Recalled"]
    return [heading] + [
        [
            f"{row.tokens:,}",
            *map(format_percent, (row.first_tokens.value, row.even_first_tokens)),
            *map(format_percent, (row.needle.value, row.formula)),
            f"{row.gap:.1f}",
            f"{round(row.recall.value * row.trials)} of {row.trials}",
        ]
        for row in inspection.by_length
    ]


def format_attention_findings(inspection: AttentionReport) -> list[str]:
    first, last = inspection.by_length[0], inspection.by_length[-1]
    needle = (
        f"The {format_count(len(inspection.needle_heads), 'head')} that look most at the needle "
        f"give it {format_percent(first.needle.value)} at {first.tokens:,} tokens"
    )
    if last is not first:
        needle += (
            f" and {format_percent(last.needle.value)} at {last.tokens:,}, where dilution "
            f"with a fixed gap of {first.gap:.1f} would leave {format_percent(last.formula)}"
        )
    return [
        f"At {last.tokens:,} tokens, {inspection.model} puts "
        f"{format_percent(last.first_tokens.value)} of its attention on the first {SINK_TOKENS}; "
        f"equal scores would put {format_percent(last.even_first_tokens)}.",
        f"{needle}.",
    ]


def _format_table(table: Sequence[Sequence[str]], terminal: Terminal) -> list[str]:
    heading, *rows = format_table(table, "<")
    return [terminal.apply_style(heading, BOLD), *rows]
