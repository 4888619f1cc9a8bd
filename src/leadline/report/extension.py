"""Format the result of `extend`: the scaled RoPE pairs and the recheck."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from leadline.costs.rope import RopePair
from leadline.documents.collection import GENERATED_TEXT_NAME
from leadline.extension.evaluation import PerplexityChange, RecheckResult
from leadline.extension.extender import ExtensionResult, RopeScaling
from leadline.probe.prompts import CONTROL_LENGTH
from leadline.profiles import MIN_CONTROL_ACCURACY
from leadline.report.comparison import format_run_comparison
from leadline.report.corpus import format_skipped
from leadline.report.escaping import to_single_line
from leadline.report.perplexity import format_perplexity, render_perplexity_plot
from leadline.report.terminal import BOLD, DIM, Terminal, format_table

_CHANGE_LABELS = {"worse": "worse", "better": "better", "none": "no clear change"}


def format_scaling(scaling: RopeScaling, terminal: Terminal) -> Iterator[str]:
    yield terminal.format_paragraph(_format_title(scaling), BOLD)
    yield ""
    yield terminal.apply_style(f"{'':4}{'wavelength in tokens':>28}    unseen angles", DIM)
    rows = [
        ["pair", "before", "after", "", "before", "after"],
        *map(_build_pair_cells, scaling.pairs),
    ]
    header, *lines = format_table(rows, ">>>><<", min_widths=(4, 12, 12))
    yield terminal.apply_style(header, DIM)
    yield from lines
    yield ""
    before = sum(pair.unseen_before for pair in scaling.pairs)
    after = sum(pair.unseen_after for pair in scaling.pairs)
    yield terminal.wrap_text(
        f"Within {scaling.to_tokens:,} tokens, {before} of {len(scaling.pairs)} pairs would meet "
        f"angles that they never met in training. After scaling, {after or 'none'} will."
    )
    if scaling.scaled_base != scaling.base:
        yield f"The base goes from {scaling.base:,.0f} to {scaling.scaled_base:,.0f}."
    if scaling.attention_factor != 1:
        yield f"Queries and keys are each multiplied by {scaling.attention_factor:.4f}."


def format_extension(
    extension: ExtensionResult, terminal: Terminal, plot_path: Path | None
) -> Iterator[str]:
    yield ""
    yield from map(terminal.format_warning, format_skipped(extension.skipped))
    if extension.training:
        sample_size = max(1, len(extension.losses) // 10)
        yield terminal.wrap_text(
            f"Fine-tuned for {len(extension.losses):,} steps of "
            f"{extension.training.sequence_tokens:,} tokens. The loss went from "
            f"{fmean(extension.losses[:sample_size]):.2f} to "
            f"{fmean(extension.losses[-sample_size:]):.2f}."
        )
    if recheck := extension.recheck:
        yield from _format_recheck(recheck, terminal)
        yield from (terminal.format_paragraph(line, BOLD) for line in format_verdicts(recheck))
        if recheck.regression:
            more = "more --steps" if extension.training else "--finetune"
            yield terminal.wrap_text(f"Try another --method, a shorter --to, or {more}.")
    else:
        yield terminal.format_warning(
            "Not rechecked: the same command without --no-recheck does that."
        )
    yield ""
    yield to_single_line(f"Use it with: --model {shlex.quote(f'local:{extension.out}')}")
    if plot_path:
        yield terminal.apply_style(to_single_line(f"Perplexity by position: {plot_path}"), DIM)
    if recheck and recheck.runs:
        command = shlex.join(["leadline", "report", *recheck.runs])
        yield terminal.apply_style(to_single_line(f"See every needle: {command}"), DIM)


def render_recheck_page(scaling: RopeScaling, recheck: RecheckResult) -> str:
    sentences = [*format_verdicts(recheck), f"Measured on {recheck.text}."]
    markers = {"trained length": scaling.trained_tokens}
    return render_perplexity_plot(_format_title(scaling), sentences, recheck.by_position, markers)


def format_verdicts(recheck: RecheckResult) -> Iterator[str]:
    yield _format_verdict("original", recheck.original, recheck)
    yield _format_verdict("new", recheck.new, recheck)
    if recheck.collapses:
        yield (
            "At the end of the new window, more text does it harm: its perplexity is "
            f"{format_perplexity(recheck.ending.extended)}, against "
            f"{format_perplexity(recheck.ending.unextended)} "
            "for the unextended model given only the end of the text."
        )
    if recheck.needles and recheck.needles.regression:
        yield "It finds fewer needles than the unextended model."


def _format_verdict(length_label: str, span: PerplexityChange, recheck: RecheckResult) -> str:
    changes = []
    if span.change != "none":
        before, after = map(format_perplexity, (span.unextended, span.extended))
        changes.append(f"{span.change} in perplexity ({before} to {after})")
    for row in recheck.needles.differences if recheck.needles else ():
        if row.length == span.end and row.depth is None and row.change != "none":
            changes.append(f"{row.change} in needles {row.first.rate:.0%} to {row.second.rate:.0%}")
    verdict = "; ".join(changes) or "not shown to be worse"
    return f"At the {length_label} length, {span.end:,} tokens, the extended model is {verdict}."


def _format_recheck(recheck: RecheckResult, terminal: Terminal) -> Iterator[str]:
    yield terminal.format_paragraph(f"Perplexity on {recheck.text}", BOLD)
    rows = [["positions", "unextended", "extended", "change", "p", ""]]
    for span, footnote in ((recheck.original, ""), (recheck.new, ""), (recheck.ending, " *")):
        perplexities = map(format_perplexity, (span.unextended, span.extended))
        change = f"{span.extended / span.unextended - 1:+.1%}", f"{span.p_value:.3f}"
        label = _CHANGE_LABELS[span.change] + footnote
        rows.append([f"{span.start:,}-{span.end - 1:,}", *perplexities, *change, label])
    header, *lines = format_table(rows, ">>>>><", min_widths=(19, 10, 10, 7))
    yield terminal.apply_style(header, DIM)
    yield from lines
    yield terminal.apply_style("* The unextended model reads only the end of the text here.", DIM)
    if recheck.text == GENERATED_TEXT_NAME:
        yield terminal.wrap_text(
            "Generated prose is repetitive. For your kind of text, give --text."
        )
    yield ""
    if recheck.needles:
        yield terminal.apply_style("Needles: the unextended model first, the extended second", BOLD)
        yield from format_run_comparison(replace(recheck.needles, setup_differences=[]), terminal)
        controls = (
            row.first for row in recheck.needles.differences if row.length == CONTROL_LENGTH
        )
        if any(control.rate < MIN_CONTROL_ACCURACY for control in controls):
            yield terminal.format_warning(
                "This model misses needles even in a short prompt, so they say little."
            )
    else:
        yield terminal.wrap_text("No needles were run: --trials is 0, or the window is too short.")
    yield ""


def _format_title(scaling: RopeScaling) -> str:
    return (
        f"{scaling.model} from {scaling.trained_tokens:,} to {scaling.to_tokens:,} tokens, "
        f"by {scaling.method} with a factor of {scaling.factor:.4g}"
    )


def _build_pair_cells(pair: RopePair) -> list[str]:
    wavelengths = (f"{pair.wavelength_tokens:,.1f}", f"{pair.scaled_wavelength_tokens:,.1f}")
    before, after = ("yes" if unseen else "-" for unseen in (pair.unseen_before, pair.unseen_after))
    return [str(pair.pair), *wavelengths, "", before, after]
