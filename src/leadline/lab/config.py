"""Training hyperparameters and decoder designs. Does not import torch."""

from dataclasses import dataclass, replace

from leadline.core.errors import InputError

HEAD_COUNT = 4
ROPE_BASE = 10_000.0
KEY_COUNT = 4
VALUE_COUNT = 16


def require_range(name: str, value: float, low: float, high: float) -> None:
    """Raise InputError unless the parameter `name` has a `value` from `low` to `high`."""
    if not low <= value <= high:
        raise InputError(f"`{name}` must be in [{low:,}, {high:,}], got {value:,}.")


@dataclass(frozen=True, slots=True)
class LabSettings:
    """Hyperparameters shared by all designs. `window_tokens` includes the query token."""

    trained_tokens: int = 32
    window_tokens: int = 16
    width: int = 32
    layers: int = 2
    steps: int = 1500
    batch: int = 16
    learning_rate: float = 0.01

    def __post_init__(self) -> None:
        ranges = {
            "trained_tokens": (16, 1024),
            "window_tokens": (1, self.trained_tokens),
            "width": (16, 1024),
            "layers": (1, 24),
            "steps": (1, 1_000_000),
            "batch": (1, 1024),
            "learning_rate": (1e-6, 1),
        }
        for name, (low, high) in ranges.items():
            require_range(name, getattr(self, name), low, high)
        if self.width % (2 * HEAD_COUNT):
            raise InputError(
                f"`width` must be a multiple of {2 * HEAD_COUNT}, because RoPE rotates pairs in "
                f"{HEAD_COUNT} heads, got {self.width}."
            )

    @property
    def head_width(self) -> int:
        return self.width // HEAD_COUNT


POSITION_SCHEMES = {
    "sinusoidal": "sines and cosines added to the input",
    "learned": "a trained table added to the input",
    "shaw": "a trained vector for each distance, up to a clip",
    "alibi": "a penalty that grows with distance",
    "rope": "queries and keys turned by their position",
    "rope-linear": "the rope model, with positions interpolated",
    "rope-ntk": "the rope model, with a larger base",
    "rope-yarn": "the rope model, with its slow pairs interpolated",
    "none": "the causal mask alone",
}
ATTENTION_MIXERS = {
    "full": "every earlier token",
    "grouped": "pairs of heads share keys and values",
    "multi-query": "all heads share keys and values",
    "sliding": "a recent window",
    "longformer": "a recent window; questions see, and are seen by, all",
    "sinks": "a recent window and the first tokens",
}
RECURRENT_MIXERS = {
    "retnet": "attention without softmax, kept as a decaying state",
    "rwkv": "RWKV-4's decaying average of values",
    "mamba": "a selective state space, whose first layer starts out like attention",
    "mamba-plain": "the same, started as transformers starts it; only when named",
}


@dataclass(frozen=True, slots=True)
class DecoderDesign:
    """A position scheme and a token mixer. Recurrent mixers encode order themselves."""

    positions: str = "rope"
    mixer: str = "full"

    @property
    def name(self) -> str:
        if self.mixer == "full":
            return self.positions
        if self.mixer in RECURRENT_MIXERS or self.positions == "rope":
            return self.mixer
        return f"{self.positions}+{self.mixer}"

    @property
    def summary(self) -> str:
        descriptions = POSITION_SCHEMES | ATTENTION_MIXERS | RECURRENT_MIXERS
        return "; ".join(descriptions[part] for part in self.name.split("+"))

    @property
    def rope_scaling(self) -> str | None:
        return self.positions.partition("rope-")[2] or None

    @property
    def is_windowed(self) -> bool:
        """Whether attention is limited to the window and the sinks, for questions too."""
        return self.mixer in ("sliding", "sinks")

    @property
    def training_design(self) -> DecoderDesign:
        """The design to train. RoPE variants share one, since scaling follows training."""
        return replace(self, positions="rope") if self.rope_scaling else self


def parse_design(name: str) -> DecoderDesign:
    """Parse a name such as `alibi`, `sliding` (with RoPE), `alibi+sliding` or `mamba`."""
    parts = name.lower().replace("_", "-").split("+")
    if len(parts) == 1 and parts[0] in RECURRENT_MIXERS:
        return DecoderDesign("none", parts[0])
    positions = [part for part in parts if part in POSITION_SCHEMES]
    mixers = [part for part in parts if part in ATTENTION_MIXERS]
    if len(positions) > 1 or len(mixers) > 1 or len(positions) + len(mixers) < len(parts):
        raise InputError(
            f"{name!r} is not a design. Use a position scheme ({', '.join(POSITION_SCHEMES)}), "
            f"an attention pattern ({', '.join(ATTENTION_MIXERS)}), one of each as in "
            f"alibi+sliding, or one of {', '.join(RECURRENT_MIXERS)}."
        )
    return DecoderDesign(*positions or ["rope"], *mixers)


_NAMES = (*POSITION_SCHEMES, *ATTENTION_MIXERS, *RECURRENT_MIXERS)
DEFAULT_DESIGNS = tuple(dict.fromkeys(parse_design(x) for x in _NAMES if x != "mamba-plain"))
