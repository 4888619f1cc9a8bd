"""Storage for the streaming KV cache, and the RoPE rotation that repositions its keys.

Model families differ in which layers use RoPE, in its frequencies, in the rotated fraction of a
head and in how dimensions are paired. A small forward pass detects all four, and rejects any other
scheme. The same pass calibrates the FP8 scales.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from leadline.core.errors import InputError
from leadline.engine.kernels import AttentionParams
from leadline.engine.model_runner import ModelRunner

_SAMPLED_TOKENS = 32
_FAR_POSITION = 997
# Relative to the keys' norm. bfloat16 rounding is below 0.01; a wrong scheme yields about 1.
_MAX_RELATIVE_ERROR = 0.05


@dataclass(frozen=True, slots=True, eq=False)
class RopeRotation:
    """frequencies: [pairs], radians per token, float64 on the CPU. Empty without RoPE."""

    frequencies: Tensor
    is_interleaved: bool

    def compute_cos_sin(self, positions: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return cos and sin, [tokens, pairs]. float32 angles lose precision past 100,000."""
        angles = positions[:, None] * self.frequencies
        return angles.cos().float().to(device), angles.sin().float().to(device)

    def apply_rotation(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """Rotate x: [..., tokens, dim]."""
        pairs = len(self.frequencies)
        first, second = slice(0, pairs), slice(pairs, 2 * pairs)
        if self.is_interleaved:
            first, second = slice(0, 2 * pairs, 2), slice(1, 2 * pairs, 2)
        real, imaginary, rotated = x[..., first].float(), x[..., second].float(), x.clone()
        rotated[..., first] = torch.addcmul(real * cos, imaginary, sin, value=-1)
        rotated[..., second] = torch.addcmul(imaginary * cos, real, sin)
        return rotated


class _IsolatedTokenStep:
    """Each token attends only to itself, so that only the rotation depends on its position."""

    def __init__(self, states: Tensor) -> None:
        self._states = states

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, params: AttentionParams
    ) -> Tensor:
        self._states[layer, 0], self._states[layer, 1] = key, value
        return value.repeat_interleave(query.shape[1] // len(value), dim=0)[None]


# `perplexity` creates a stream per document, and many documents are shorter than these passes.
_rotation_cache: WeakKeyDictionary[ModelRunner, list[RopeRotation]] = WeakKeyDictionary()
_sample_cache: WeakKeyDictionary[ModelRunner, Tensor] = WeakKeyDictionary()


def detect_rotations(runner: ModelRunner) -> list[RopeRotation]:
    """Return the rotation of each layer. Raises InputError if RoPE does not explain the keys."""
    if runner in _rotation_cache:
        return _rotation_cache[runner]
    if not runner.rope_frequencies:
        raise InputError(
            "This model uses learned position embeddings instead of RoPE, so cached tokens cannot "
            'be repositioned. Use `cache="full"`.',
            kind="no_rope",
        )
    candidates = [RopeRotation(torch.empty(0, dtype=torch.float64), False)]
    for frequencies in runner.rope_frequencies:
        candidates += [RopeRotation(frequencies.cpu().double(), layout) for layout in (False, True)]
    near = sample_kv_states(runner)[:, 0].cpu()
    far = _compute_kv_states(runner, _FAR_POSITION)[:, 0].cpu()
    _rotation_cache[runner] = [
        _select_rotation(candidates, *keys) for keys in zip(near, far, strict=True)
    ]
    return _rotation_cache[runner]


def sample_kv_states(runner: ModelRunner) -> Tensor:
    """Return [layers, 2, kv_heads, tokens, dim], float32, for sample tokens at position 0."""
    if runner not in _sample_cache:
        _sample_cache[runner] = _compute_kv_states(runner, 0)
    return _sample_cache[runner].clone()


def _compute_kv_states(runner: ModelRunner, position: int) -> Tensor:
    token_ids = torch.arange(_SAMPLED_TOKENS) * runner.vocab_size // _SAMPLED_TOKENS
    token_ids, states = token_ids.to(runner.device), runner.allocate_kv_states(_SAMPLED_TOKENS)
    runner.run_prefill(_IsolatedTokenStep(states), token_ids, torch.full_like(token_ids, position))
    return states.float()


def _select_rotation(candidates: Sequence[RopeRotation], near: Tensor, far: Tensor) -> RopeRotation:
    def compute_relative_error(rotation: RopeRotation) -> float:
        cos_sin = rotation.compute_cos_sin(torch.tensor([_FAR_POSITION]), near.device)
        return float((rotation.apply_rotation(near, *cos_sin) - far).norm() / far.norm())

    best = min(candidates, key=compute_relative_error)
    if not compute_relative_error(best) <= _MAX_RELATIVE_ERROR:
        raise InputError(
            "A bounded cache does not support the position encoding of this model. "
            'Use `cache="full"`.',
            kind="no_rope",
        )
    return best


_FP8 = torch.float8_e4m3fn
_FP8_MAX = torch.finfo(_FP8).max
# Range above the sampled maximum. Larger values saturate instead of becoming NaN.
_HEADROOM = 8
# Keeps a scale within float16.
_MIN_SCALE_RANGE = 0.1


class KVStore:
    """states: [layers, 2, kv_heads, slots, dim]."""

    def __init__(self, runner: ModelRunner) -> None:
        self.states = runner.allocate_kv_states(0)

    @property
    def allocated_bytes(self) -> int:
        return self.states.untyped_storage().nbytes()

    def resize_slots(self, slots: int, used_slots: int) -> None:
        shape = self.states.shape
        resized = self.states.new_empty(*shape[:3], slots, shape[4])
        resized[:, :, :, :used_slots] = self.states[:, :, :, :used_slots]
        self.states = resized

    def pack_kv(self, layer: int, key: Tensor, value: Tensor) -> Tensor:
        """Encode key, value: [kv_heads, tokens, dim], as stored: [2, kv_heads, tokens, dim]."""
        return torch.stack([key, value])

    def unpack_kv(self, layer: int, stored: Tensor) -> Tensor:
        return stored

    def transform_query(self, query: Tensor) -> Tensor:
        """Transform `query` to the basis of the unpacked keys."""
        return query


class Fp8KVStore(KVStore):
    """E4M3 states with one scale per head. A layer is dequantized only while it is in use.

    Queries and keys have a few outlier channels, whose rounding error dominates a score. A Hadamard
    transform spreads them over all channels and preserves every score (Shah et al.,
    "FlashAttention-3").
    """

    def __init__(self, runner: ModelRunner) -> None:
        # Stored as int8, which every device can index and copy.
        self.states = runner.allocate_kv_states(0).to(torch.int8)
        sample = sample_kv_states(runner)
        mixing = _build_hadamard_matrix(sample.shape[-1]).to(sample)
        sample[:, 0] @= mixing
        self._key_mixing = mixing.to(runner.dtype)
        self._query_mixing = self._key_mixing / mixing[0].abs().sum()
        max_magnitude = sample.abs().amax(dim=(3, 4), keepdim=True).clamp(min=_MIN_SCALE_RANGE)
        # A power of two scales without rounding.
        self._scales = (max_magnitude * _HEADROOM / _FP8_MAX).log2().ceil().exp2().to(runner.dtype)

    def transform_query(self, query: Tensor) -> Tensor:
        return query @ self._query_mixing

    def pack_kv(self, layer: int, key: Tensor, value: Tensor) -> Tensor:
        scaled = torch.stack([key @ self._key_mixing, value]).div_(self._scales[layer])
        return scaled.clamp_(-_FP8_MAX, _FP8_MAX).to(_FP8).view(torch.int8)

    def unpack_kv(self, layer: int, stored: Tensor) -> Tensor:
        # E4M3 bits shifted into a float16 equal the value / 256. torch's cast is far slower.
        halves = stored.to(torch.int16).bitwise_left_shift_(7).bitwise_and_(~0x4000)
        scales = self._scales[layer]
        return halves.view(torch.float16).to(scales.dtype).mul_(scales * 256)


def _build_hadamard_matrix(dim: int) -> Tensor:
    """Return [dim, dim]: blocks of ±1, sized by the largest power of two that divides `dim`."""
    if dim % 2:
        return torch.eye(dim)
    return torch.kron(_build_hadamard_matrix(dim // 2), torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
