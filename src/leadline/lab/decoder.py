"""A small pre-norm decoder. Designs differ only in its position encoding and token mixer."""

from typing import Any

from torch import Tensor, nn

from leadline.costs.rope import RopeConfig
from leadline.engine.config import SINK_TOKENS
from leadline.lab import attention_schemes as schemes
from leadline.lab import mixers
from leadline.lab.config import (
    HEAD_COUNT,
    KEY_COUNT,
    ROPE_BASE,
    VALUE_COUNT,
    DecoderDesign,
    LabSettings,
)


class DecoderLayer(nn.Module):
    def __init__(self, width: int, mixer: mixers.TokenMixer) -> None:
        super().__init__()
        self.norm, self.mixer = nn.LayerNorm(width), mixer
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )

    def forward(self, hidden: Tensor, global_pos: Tensor) -> Any:
        hidden = hidden + self.mixer(self.norm(hidden), global_pos)
        return hidden + self.feed_forward(hidden)


class Decoder(nn.Module):
    """`scale_factor` is the RoPE scaling factor, which does not affect the weights."""

    def __init__(
        self, design: DecoderDesign, settings: LabSettings, alphabet: int, scale_factor: int = 1
    ) -> None:
        super().__init__()
        width = settings.width
        self.embed = nn.Embedding(compute_vocab_size(alphabet), width)
        self.norm = nn.LayerNorm(width)
        self.next_byte, self.answer = nn.Linear(width, alphabet), nn.Linear(width, VALUE_COUNT)
        self.layers = nn.ModuleList(
            DecoderLayer(width, _build_mixer(design, settings, layer, scale_factor))
            for layer in range(settings.layers)
        )
        self.place = _build_absolute_positions(design, settings)  # A key of stored weights.

    def forward(self, tokens: Tensor, question_pos: Tensor) -> tuple[Tensor, Tensor]:
        """Return next-byte logits [batch, tokens, alphabet] and answer logits.

        tokens: [batch, tokens]. question_pos: [batch, questions].
        The answer logits are [batch, questions, VALUE_COUNT].
        """
        hidden = self.place(self.embed(tokens))
        for layer in self.layers:
            hidden = layer(hidden, question_pos)
        hidden = self.norm(hidden)
        question_states = hidden.gather(1, question_pos[..., None].expand(-1, -1, hidden.shape[-1]))
        return self.next_byte(hidden), self.answer(question_states)

    def compute_cache_bytes(self, tokens: int) -> int:
        """Return the size of one sequence's KV cache or recurrent state."""
        modules = (x for x in self.modules() if isinstance(x, mixers.TokenMixer))
        return sum(x.count_state_elements(tokens) for x in modules) * self.embed.weight.itemsize


def _build_absolute_positions(design: DecoderDesign, settings: LabSettings) -> nn.Module:
    if design.positions == "learned":
        return schemes.LearnedPositions(settings.trained_tokens, settings.width)
    return schemes.SinusoidalPositions() if design.positions == "sinusoidal" else nn.Identity()


def _build_relative_positions(
    design: DecoderDesign, settings: LabSettings, scale_factor: int
) -> schemes.PositionScheme:
    match design.training_design.positions:
        case "shaw":
            return schemes.ShawPositions(settings.trained_tokens // 4, settings.head_width)
        case "alibi":
            return schemes.AlibiPositions()
        case "rope":
            return _build_rotary(settings, design.rope_scaling, scale_factor)
    return schemes.PositionScheme()


def _build_rotary(
    settings: LabSettings, method: str | None = None, scale_factor: int = 1
) -> schemes.RotaryPositions:
    rope = RopeConfig(settings.head_width, ROPE_BASE, settings.trained_tokens)
    if method and scale_factor > 1:
        rope = rope.scale_to_window(method, scale_factor * settings.trained_tokens)
    return schemes.RotaryPositions(rope.frequencies, rope.attention_factor)


def _build_mixer(
    design: DecoderDesign, settings: LabSettings, layer: int, scale_factor: int
) -> mixers.TokenMixer:
    width, window_tokens = settings.width, settings.window_tokens
    match design.mixer:
        case "retnet":
            return mixers.Retention(width, _build_rotary(settings))
        case "rwkv":
            return mixers.Rwkv(width, layer, settings.layers)
        case "mamba" | "mamba-plain":
            return mixers.Mamba(width, mimics_attention=design.mixer == "mamba" and layer == 0)
    kv_heads = {"grouped": HEAD_COUNT // 2, "multi-query": 1}.get(design.mixer, HEAD_COUNT)
    pattern = {
        "sliding": schemes.SlidingPattern(window_tokens),
        "longformer": schemes.LongformerPattern(window_tokens),
        "sinks": schemes.SinkPattern(window_tokens, SINK_TOKENS),
    }.get(design.mixer, schemes.FullPattern())
    return mixers.Attention(
        width, kv_heads, _build_relative_positions(design, settings, scale_factor), pattern
    )


def compute_vocab_size(alphabet: int) -> int:
    """Count the token ids: bytes first, then questions, then facts."""
    return alphabet + KEY_COUNT + KEY_COUNT * VALUE_COUNT
