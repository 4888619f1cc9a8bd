"""Format perplexity by position, as terminal bars or an HTML plot, on a logarithmic axis."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from math import ceil, log2
from pathlib import Path

from leadline.extension.perplexity import PerplexityResult, PositionBin
from leadline.report.charts import (
    BLUE,
    MAX_GRIDLINES,
    ORANGE,
    Axis,
    Chart,
    Point,
    Series,
    format_length,
)
from leadline.report.corpus import format_skipped
from leadline.report.html import render_template
from leadline.report.terminal import BOLD, DIM, Terminal, format_table

_BAR_CHARS = 32


def _build_perplexity_axis(perplexities: Sequence[float]) -> Axis:
    """Span at least two whole doublings, so that noise does not look like a trend."""
    first = max(0, ceil(log2(min(perplexities))) - 1)
    span = max(2, ceil(log2(max(perplexities))) - first)
    step = ceil(span / MAX_GRIDLINES)
    ticks = [2 ** (first + power) for power in range(0, span + step, step)]
    return Axis(ticks[0], ticks[-1], ticks, "{:,}".format, is_log=True)


def format_perplexity(perplexity: float) -> str:
    return f"{perplexity:,.2f}" if perplexity < 1000 else f"{perplexity:,.0f}"


def format_bar_chart(curve: Sequence[PositionBin]) -> Iterator[str]:
    axis = _build_perplexity_axis([row.perplexity for row in curve])
    rows = [["positions", "perplexity", "ms a token", ""]]
    for row in curve:
        bar = "#" * max(1, round(_BAR_CHARS * axis.normalize(row.perplexity)))
        values = format_perplexity(row.perplexity), f"{row.ms_per_token:.2f}"
        rows.append([f"{row.start:,}-{row.end - 1:,}", *values, bar])
    yield from format_table(rows, ">>><", min_widths=[19])


def render_perplexity_plot(
    title: str,
    sentences: Sequence[str],
    curves: Mapping[str, Sequence[PositionBin]],
    markers: Mapping[str, int | None],
) -> str:
    """Render `curves` as a page. `markers` label positions, such as the trained length."""
    end = max(curve[-1].end for curve in curves.values())
    step = 2 ** max(0, ceil(log2(end / MAX_GRIDLINES)))
    points = [list(map(_build_point, curve)) for curve in curves.values()]
    chart = Chart(
        "Perplexity, on a log scale; lower is better",
        "position in tokens",
        Axis(0, end, range(0, end + 1, step), format_length),
        _build_perplexity_axis([row.perplexity for curve in curves.values() for row in curve]),
        list(map(Series, curves, cycle([BLUE, ORANGE]), points)),
        markers={name: offset for name, offset in markers.items() if offset and offset < end},
    )
    return render_template(
        "perplexity.html", title=title, sentences=sentences, curves=curves, chart=chart
    )


def _build_point(row: PositionBin) -> Point:
    value = row.perplexity
    return Point((row.start + row.end) / 2, value, value, value, format_perplexity(value))


def format_perplexity_report(
    result: PerplexityResult, terminal: Terminal, plot_path: Path | None
) -> Iterator[str]:
    yield terminal.format_paragraph(f"{result.model}, {_describe_cache(result)}", BOLD)
    yield ""
    yield from format_bar_chart(result.by_position)
    yield ""
    yield from map(terminal.wrap_text, _format_notes(result))
    yield from map(terminal.format_warning, format_skipped(result.skipped))
    yield terminal.format_paragraph(_format_headline(result), BOLD)
    if plot_path:
        yield terminal.format_paragraph(f"Wrote {plot_path}", DIM)


def render_perplexity_page(result: PerplexityResult) -> str:
    sentences = [_format_headline(result), *_format_notes(result), *format_skipped(result.skipped)]
    markers = {"trained length": result.trained_tokens}
    if result.cache_tokens:
        markers = {"cache is full": result.cache_tokens}
    title = f"Perplexity of {result.model} on {result.text}"
    return render_perplexity_plot(
        title, sentences, {_describe_cache(result): result.by_position}, markers
    )


def _describe_cache(result: PerplexityResult) -> str:
    size = f" of {result.cache_tokens:,} tokens" if result.cache_tokens else ""
    return f"{result.cache} cache{size} in {result.kv_dtype}"


def _format_headline(result: PerplexityResult) -> str:
    memory = f" The cache took {result.cache_bytes / 1e6:,.2f} MB." if result.cache_bytes else ""
    return (
        f"Perplexity {format_perplexity(result.perplexity)} over {result.tokens:,} tokens, "
        f"at {result.tokens_per_s:,.0f} a second.{memory}"
    )


def _format_notes(result: PerplexityResult) -> Iterator[str]:
    max_tokens = result.by_position[-1].end
    if result.sequences > 1:
        yield (
            f"The text was read as {result.sequences:,} sequences of up to {max_tokens:,} "
            "tokens, each from an empty cache. A position is a place in its sequence."
        )
    if result.cache_tokens and max_tokens > result.cache_tokens:
        yield (
            f"Text over {result.cache_tokens:,} tokens back is gone, however low the perplexity; "
            "leadline probe shows what that costs."
        )
    elif result.trained_tokens and max_tokens > result.trained_tokens:
        yield f"Positions from {result.trained_tokens:,} on are past the model's window."
    if result.left_out_tokens:
        yield f"--tokens left the last {result.left_out_tokens:,} tokens unread."
