"""The result of one measurement, and its repetition."""

import statistics
import sys
import time
from typing import NamedTuple

_MAX_REPEATS = 9
_TIME_BUDGET_S = 0.7
_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


class Timing(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float

    @classmethod
    def from_usage(cls, wall_s, cpu_s, usage):
        return cls(wall_s, cpu_s, usage.ru_maxrss * _MAXRSS_UNIT_BYTES / 1e6)


def measure_median(measure):
    """Call `measure` until `_TIME_BUDGET_S` or `_MAX_REPEATS`, and return the medians."""
    deadline_s, timings = time.monotonic() + _TIME_BUDGET_S, []
    while not timings or (len(timings) < _MAX_REPEATS and time.monotonic() < deadline_s):
        timings.append(measure())
    return Timing(*map(statistics.median, zip(*timings, strict=True)))
