"""The options of a probe, and their validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

from leadline.context.formatting import PASSAGE_ORDERS
from leadline.core.errors import InputError
from leadline.probe.arms import PLACEMENTS
from leadline.probe.task import Task

PRESETS = ("quick", "ruler")
MAX_LENGTH_TOKENS = 16 * 2**20
"""Bounds the memory of a prompt, and exceeds every model's window."""
_MAX_DEPTHS = 41
_MAX_TRIALS = 10_000


class ProbeOptions(TypedDict, total=False):
    """The fields of `ProbeSettings`, as keyword arguments."""

    tasks: Sequence[str | Task] | None
    preset: str | None
    lengths: Sequence[int] | None
    depths: Sequence[float] | None
    trials: int | None
    max_trials: int | None
    orders: Sequence[str]
    placements: Sequence[str]
    single: bool
    seed: int | None
    margin: float | None
    max_output_tokens: int | None
    cases: str | Path | None
    paths: Sequence[str | Path]
    labels: str | Sequence[str] | None
    ignore: bool
    password: str | None
    encoding: str | None
    fast: bool
    out: str | Path | None
    max_cost_usd: float | None
    max_time_s: float | None
    save_profile: bool


@dataclass(frozen=True, slots=True)
class ProbeSettings:
    """A field that is None comes from the resumed run, else from the preset or the default."""

    tasks: Sequence[str | Task] | None = None
    preset: str | None = None
    lengths: Sequence[int] | None = None
    depths: Sequence[float] | None = None
    trials: int | None = None
    max_trials: int | None = None
    orders: Sequence[str] = ()
    placements: Sequence[str] = ()
    single: bool = False
    seed: int | None = None
    margin: float | None = None
    max_output_tokens: int | None = None
    cases: str | Path | None = None
    paths: Sequence[str | Path] = ()
    labels: str | Sequence[str] | None = None
    ignore: bool = True
    password: str | None = None
    encoding: str | None = None
    fast: bool = False
    out: str | Path | None = None
    max_cost_usd: float | None = None
    max_time_s: float | None = None
    save_profile: bool = True

    def __post_init__(self) -> None:
        for name in ("tasks", "lengths", "depths", "orders", "placements", "paths"):
            if isinstance(getattr(self, name), str | int | float | Path):
                raise InputError(f"`{name}` takes a list, got {getattr(self, name)!r}.")
        validate_choices("preset", [self.preset] if self.preset else [], PRESETS)
        validate_choices("order", self.orders, PASSAGE_ORDERS)
        validate_choices("placement", self.placements, list(PLACEMENTS))
        for length in self.lengths or ():
            if type(length) is not int or not 0 < length <= MAX_LENGTH_TOKENS:
                raise InputError(f"`lengths` must be integers from 1 to 16m, got {length!r}.")
        for depth in self.depths or ():
            if not 0 <= depth <= 1:
                raise InputError(f"`depths` must be from 0 (start) to 1 (end), got {depth}.")
        if (depth_count := len(self.depths or ())) > _MAX_DEPTHS:
            raise InputError(
                f"`depths` takes at most {_MAX_DEPTHS} values, got {depth_count}. "
                "Raise `trials` instead."
            )
        for name, count in (("trials", self.trials), ("max_trials", self.max_trials)):
            if count is not None and not 0 < count <= _MAX_TRIALS:
                raise InputError(f"`{name}` must be from 1 to {_MAX_TRIALS:,}, got {count}.")
        if self.trials and self.max_trials:
            raise InputError("`trials` and `max_trials` are mutually exclusive. Set only one.")
        if self.margin is not None and not 0.01 <= self.margin <= 0.9:
            raise InputError(f"`margin` must be from 0.01 to 0.9, got {self.margin}.")
        for name, limit in (("max_cost_usd", self.max_cost_usd), ("max_time_s", self.max_time_s)):
            if limit is not None and not limit >= 0:
                raise InputError(f"`{name}` must be at least 0, got {limit}.")


def validate_choices(option_name: str, values: Sequence[str], choices: Sequence[str]) -> None:
    for name in values:
        if name not in choices:
            raise InputError(
                f"There is no {option_name} {name!r}. Choose from {', '.join(choices)}."
            )
