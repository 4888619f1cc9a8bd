"""The axes, line charts and heatmap colors of every report. `charts.html` draws them as SVG."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil, floor, log2, log10
from typing import NamedTuple

# The plot area, in the units of the SVG view box.
LEFT, RIGHT, TOP, BOTTOM = 56, 368, 10, 182
BLUE, ORANGE, GREEN, GRAY = "#3182ce", "#dd6b20", "#2f9e63", "#8590a2"
MAX_GRIDLINES = 6
_MAX_TICKS = 11
_X_INSET = 14
# Red through pale yellow to blue, which is readable with the common kinds of color blindness.
_HEATMAP_STOPS = ((226, 92, 70), (246, 160, 100), (250, 226, 160), (190, 222, 230), (104, 168, 214))


def get_heatmap_color(rate: float) -> tuple[int, int, int]:
    """Map `rate` in [0, 1] to an RGB background for black text."""
    position = rate * (len(_HEATMAP_STOPS) - 1)
    index = min(int(position), len(_HEATMAP_STOPS) - 2)
    red, green, blue = (
        round(low + (high - low) * (position - index))
        for low, high in zip(_HEATMAP_STOPS[index], _HEATMAP_STOPS[index + 1], strict=True)
    )
    return red, green, blue


def format_length(tokens: float) -> str:
    """Format a token count as 512, 4K or 1M."""
    for unit, scale in (("M", 1024**2), ("K", 1024)):
        if tokens and tokens % scale == 0:
            return f"{tokens // scale:.0f}{unit}"
    return f"{tokens:,.0f}"


@dataclass(frozen=True, slots=True)
class Axis:
    """A linear or logarithmic scale from `low` to `high`, labeled at `ticks`."""

    low: float
    high: float
    ticks: Sequence[float]
    format_value: Callable[[float], str]
    is_log: bool = False

    def normalize(self, value: float) -> float:
        """Map `low` to 0 and `high` to 1. Smaller values map to 0."""
        if self.low == self.high:
            return 0.5
        scale = log2 if self.is_log else float
        return (scale(max(value, self.low)) - scale(self.low)) / (
            scale(self.high) - scale(self.low)
        )


def select_ticks(values: Collection[float]) -> list[float]:
    return sorted(values)[:: ceil(len(values) / _MAX_TICKS)]


def build_length_axis(lengths: Collection[float]) -> Axis:
    """Build a logarithmic axis with ticks at `lengths`."""
    return Axis(min(lengths), max(lengths), select_ticks(lengths), format_length, is_log=True)


def build_value_axis(
    values: Sequence[float], format_value: Callable[[float], str], base: int | None = None
) -> Axis:
    """Build an axis that covers `values`: linear from 0, or with ticks at powers of `base`."""
    if base is None:
        low, high = min(0, *values), max(*values, 1e-9)
        decade = 10.0 ** floor(log10((high - low) / MAX_GRIDLINES))
        steps = (decade * factor for factor in (1, 2, 5, 10))
        step = next(step for step in steps if (high - low) / step < MAX_GRIDLINES)
        ticks = [step * n for n in range(floor(low / step), ceil(high / step - 1e-9) + 1)]
    else:
        powers = [log2(value) / log2(base) for value in values if value > 0] or [0]
        first = floor(min(powers))
        span = max(1, ceil(max(powers)) - first)
        stride = ceil(span / MAX_GRIDLINES)
        ticks = [float(base) ** (first + n) for n in range(0, span + stride, stride)]
    return Axis(ticks[0], ticks[-1], ticks, format_value, is_log=base is not None)


class Point(NamedTuple):
    """A value with its interval. `tooltip` replaces the formatted value."""

    x: float
    value: float
    low: float
    high: float
    tooltip: str = ""


class Series(NamedTuple):
    name: str
    color: str
    points: Sequence[Point]
    is_dashed: bool = False


@dataclass(frozen=True, slots=True)
class Chart:
    """A line chart. `bands` are horizontal reference intervals, and `markers` vertical lines.

    Neighboring series are drawn `series_offset` apart, so that equal ones stay visible.
    """

    title: str
    x_label: str
    x_axis: Axis
    y_axis: Axis
    series: Sequence[Series]
    series_offset: int = 0
    bands: Mapping[str, Point] = field(default_factory=dict)
    markers: Mapping[str, int] = field(default_factory=dict)

    def compute_x(self, value: float) -> float:
        width = RIGHT - LEFT - 2 * _X_INSET
        return round(LEFT + _X_INSET + self.x_axis.normalize(value) * width, 1)

    def compute_y(self, value: float) -> float:
        return round(BOTTOM - self.y_axis.normalize(value) * (BOTTOM - TOP), 1)
