"""Compute RoPE frequencies, with linear, NTK or YaRN scaling for a longer context window."""

import math
from dataclasses import dataclass, replace

from leadline.core.errors import InputError

SCALING_METHODS = ("linear", "ntk", "yarn")
# Rotations in the trained length above which YaRN keeps a pair, and below which it interpolates.
_YARN_BETA_FAST, _YARN_BETA_SLOW = 32, 1
_EPSILON = 1e-9


@dataclass(frozen=True, slots=True)
class RopeConfig:
    """`width` is the number of rotary dimensions per head. The factors are already applied."""

    width: int
    base: float
    window_tokens: int
    linear_factor: float = 1.0
    yarn_factor: float = 1.0

    @property
    def frequencies(self) -> list[float]:
        """Radians per token for each dimension pair, highest first."""
        frequencies = []
        for pair in range(self.width // 2):
            frequency = self.base ** (-2 * pair / self.width) / self.linear_factor
            yarn_scale = 1 - self._compute_yarn_ramp(pair) * (1 - 1 / self.yarn_factor)
            frequencies.append(frequency * yarn_scale)
        return frequencies

    @property
    def attention_factor(self) -> float:
        """The factor by which YaRN multiplies both queries and keys."""
        return 0.1 * math.log(self.yarn_factor) + 1

    def scale_to_window(self, method: str, window_tokens: int) -> "RopeConfig":
        """Return this config scaled to `window_tokens` by one of SCALING_METHODS."""
        if method not in SCALING_METHODS:
            methods = ", ".join(SCALING_METHODS)
            raise InputError(f"`method` must be one of {methods}, got {method!r}.")
        if window_tokens <= self.window_tokens:
            raise InputError(
                f"The model already has positions for {self.window_tokens:,} tokens. "
                "Raise `to_tokens`; to reduce the window, use `window_tokens` or `cache`."
            )
        factor = window_tokens / self.window_tokens
        extended = replace(self, window_tokens=window_tokens)
        if method == "linear":
            return replace(extended, linear_factor=self.linear_factor * factor)
        if method == "ntk":
            return replace(extended, base=self.base * factor ** (self.width / (self.width - 2)))
        if self.linear_factor != 1:
            raise InputError(
                "This model's positions are already interpolated, and YaRN cannot be added. "
                'Use `method="linear"` or `method="ntk"`.'
            )
        return replace(extended, yarn_factor=factor)

    def _compute_yarn_ramp(self, pair: int) -> float:
        """Return YaRN's ramp for `pair`, with integer bounds as in the reference code."""
        trained_tokens = self.window_tokens / self.yarn_factor
        fast, slow = (
            self.width
            * math.log(trained_tokens / (rotations * math.tau))
            / (2 * math.log(self.base))
            for rotations in (_YARN_BETA_FAST, _YARN_BETA_SLOW)
        )
        first, last = max(0, math.floor(fast)), min(self.width - 1, math.ceil(slow))
        return min(1.0, max(0.0, (pair - first) / max(last - first, _EPSILON)))


@dataclass(frozen=True, slots=True)
class RopePair:
    """A dimension pair. `unseen_*`: whether the new window reaches angles absent from training."""

    pair: int
    wavelength_tokens: float
    scaled_wavelength_tokens: float
    unseen_before: bool
    unseen_after: bool


def compare_rope_pairs(trained: RopeConfig, scaled: RopeConfig) -> list[RopePair]:
    """Compare each dimension pair's wavelength and angle range before and after scaling."""
    pairs = []
    for pair, (old, new) in enumerate(zip(trained.frequencies, scaled.frequencies, strict=True)):
        trained_radians = old * trained.window_tokens
        max_radians = trained_radians * (1 + _EPSILON) if trained_radians < math.tau else math.inf
        before, after = (frequency * scaled.window_tokens > max_radians for frequency in (old, new))
        pairs.append(RopePair(pair, math.tau / old, math.tau / new, before, after))
    return pairs
