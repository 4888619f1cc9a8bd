"""Build the charts of the lab's reports: each shows one quantity by length."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any

from leadline.costs.units import format_bytes, format_flops, format_seconds, format_significant
from leadline.engine.config import SINK_TOKENS
from leadline.lab.attention_analysis import AttentionReport
from leadline.lab.config import RECURRENT_MIXERS, DecoderDesign
from leadline.lab.results import DesignComparison, DesignResult
from leadline.report.charts import (
    BLUE,
    GRAY,
    GREEN,
    ORANGE,
    Chart,
    Point,
    Series,
    build_length_axis,
    build_value_axis,
)
from leadline.stats import Estimate

_SERIES_COLORS = (BLUE, "#d69e2e", GREEN, ORANGE, "#9f6ee8", "#d53f8c", "#17a5b0", "#9c6644")


def format_percent(fraction: float) -> str:
    return f"{format_significant(100 * fraction)}%"


def build_quality_charts(comparison: DesignComparison) -> dict[str, list[Chart]]:
    build_row = partial(_build_chart_row, comparison, lambda outcome: outcome.by_length)
    return {
        "Loss, nats a byte": build_row("loss_nats", format_significant, 2),
        "Recall": build_row("recall", format_percent, None),
    }


def build_cost_charts(comparison: DesignComparison) -> dict[str, list[Chart]]:
    def get_costs(outcome: DesignResult) -> Sequence[Any]:
        # Rescaling does not change the cost, so one RoPE series is enough.
        return () if outcome.design.rope_scaling and has_rope else outcome.costs

    has_rope = any(outcome.design == DecoderDesign() for outcome in comparison.outcomes)
    build_row = partial(_build_chart_row, comparison, get_costs)
    return {
        "Time of a pass": build_row("time_s", format_seconds, 10),
        "Peak memory of a pass": build_row("peak_bytes", format_bytes, 4),
        "FLOPs in matrix products": build_row("flops", format_flops, 10),
        "Cache or state kept for the next token": build_row("kept_bytes", format_bytes, 4),
    }


def build_attention_charts(inspection: AttentionReport) -> list[Chart]:
    """Chart the attention weights. Dashed series are computed, not measured."""

    def build_series(name: str, color: str, field: str, *, is_dashed: bool = False) -> Series:
        return Series(name, color, _get_points(inspection.by_length, field), is_dashed)

    first = [
        build_series("all heads", BLUE, "first_tokens"),
        build_series("equal scores", GRAY, "even_first_tokens", is_dashed=True),
    ]
    needle = [
        build_series("needle heads", ORANGE, "needle"),
        build_series("formula", GREEN, "formula", is_dashed=True),
        build_series("all heads", BLUE, "needle_all_heads"),
        build_series("equal scores", GRAY, "even_needle", is_dashed=True),
    ]
    gap = [
        build_series("needle heads", ORANGE, "gap"),
        build_series("needed for half, ln(T − 1)", GRAY, "gap_for_half", is_dashed=True),
    ]
    return [
        _build_chart(f"On the first {SINK_TOKENS} tokens", first, format_percent),
        _build_chart("On the needle", needle, format_percent, 10),
        _build_chart("Implied gap", gap, format_significant),
    ]


def _build_chart_row(
    comparison: DesignComparison,
    get_records: Callable[[DesignResult], Sequence[Any]],
    field: str,
    format_value: Callable[[float], str],
    base: int | None,
) -> list[Chart]:
    """Chart `field` per design family, on one scale, each with full RoPE attention in gray."""
    families: dict[str, list[Series]] = {}
    colors: dict[str, Iterator[str]] = {}
    baseline = []
    for outcome in comparison.outcomes:
        design, points = outcome.design, _get_points(get_records(outcome), field)
        family = "Recurrent" if design.mixer in RECURRENT_MIXERS else "Attention"
        family = "Positions" if design.mixer == "full" else family
        members = families.setdefault(family, [])
        if design == DecoderDesign():
            baseline.append(Series(design.name, GRAY, points))
        else:
            color = next(colors.setdefault(family, cycle(_SERIES_COLORS)))
            members.append(Series(design.name, color, points, bool(design.rope_scaling)))
    all_series = [series for members in families.values() for series in members]
    return [
        _build_chart(family, baseline + members, format_value, base, all_series)
        for family, members in families.items()
        if any(series.points for series in members or baseline)
    ]


def _build_chart(
    title: str,
    series_list: Sequence[Series],
    format_value: Callable[[float], str],
    base: int | None = None,
    scaled_with: Sequence[Series] = (),
) -> Chart:
    """Chart `series_list`, on a y axis that also covers `scaled_with`."""
    points = [point for series in (*series_list, *scaled_with) for point in series.points]
    bounds = [value for point in points for value in (point.low, point.high)]
    x_axis = build_length_axis({point.x for series in series_list for point in series.points})
    y_axis = build_value_axis(bounds, format_value, base)
    visible = [series for series in series_list if series.points]
    return Chart(title, "tokens", x_axis, y_axis, visible, series_offset=2)


def _get_points(records: Sequence[Any], field: str) -> list[Point]:
    """Read `field`, an `Estimate` or a number, and `tokens` from each record."""
    values = {record.tokens: getattr(record, field) for record in records}
    return [
        Point(x, y.value, y.low, y.high) if isinstance(y, Estimate) else Point(x, y, y, y)
        for x, y in values.items()
    ]
