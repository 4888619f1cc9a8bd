"""Estimate the memory that inference needs, and measure the memory that is free."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

from leadline.core.errors import InputError, ModelError

_CGROUP = Path("/sys/fs/cgroup")
_USABLE_FRACTION = 0.9
# Simultaneous copies of the widest activation, and of one row's logits.
_LIVE_ACTIVATIONS = 4
_LIVE_LOGITS = 2
# A score and its weight, in float32.
_SCORE_BYTES = 8
_LAYERS_WITHOUT_KEYS = ("conv", "linear_attention", "mamba")


def get_free_bytes(device: torch.device) -> int:
    """Return the free memory of `device`, less a margin for fragmentation and other processes."""
    if device.type in ("cuda", "xpu"):
        backend = getattr(torch, device.type)
        idle_bytes = backend.memory_reserved(device) - backend.memory_allocated(device)
        available_bytes = backend.mem_get_info(device)[0] + idle_bytes
    else:
        available_bytes = min(psutil.virtual_memory().available, _get_container_free_bytes())
    return int(available_bytes * _USABLE_FRACTION)


def _get_container_free_bytes() -> float:
    try:
        limit_bytes = int((_CGROUP / "memory.max").read_text())
        usage = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        return limit_bytes - int(usage["anon"]) - int(usage["shmem"])
    except (OSError, ValueError, KeyError):  # No container, or its limit is "max".
        return math.inf


def get_kv_shape(config: Any) -> tuple[int, int, int]:
    """Return (attention layers, KV heads, head dimension), or zeros without attention."""
    heads = getattr(config, "num_attention_heads", None)
    if not isinstance(heads, int):
        return 0, 0, 0
    kv_heads = getattr(config, "num_key_value_heads", None) or heads
    dim = getattr(config, "head_dim", None) or config.hidden_size // heads
    kinds = getattr(config, "layer_types", None) or ()
    keyless_layers = sum(kind in _LAYERS_WITHOUT_KEYS for kind in kinds)
    return config.num_hidden_layers - keyless_layers, kv_heads, dim


@dataclass(frozen=True, slots=True)
class MemoryEstimator:
    """Bytes besides the weights: per cached token, active token, pair of active tokens and row."""

    kv_token_bytes: int
    activation_token_bytes: int
    score_pair_bytes: int
    row_bytes: int

    @classmethod
    def from_model(cls, model: Any, *, is_fp8: bool = False) -> "MemoryEstimator":
        config, item_bytes = model.config.get_text_config(), model.dtype.itemsize
        inner_width = getattr(config, "intermediate_size", None)
        inner_width = inner_width if isinstance(inner_width, int) else 0
        # Without custom kernels, a state-space layer materializes a state for every token.
        width = max(4 * config.hidden_size, inner_width * getattr(config, "state_size", 1))
        layers, kv_heads, dim = get_kv_shape(config)
        builds_score_grid = layers > 0 and config._attn_implementation == "eager"
        return cls(
            kv_token_bytes=2 * layers * kv_heads * dim * (1 if is_fp8 else item_bytes),
            activation_token_bytes=_LIVE_ACTIVATIONS * width * item_bytes,
            score_pair_bytes=config.num_attention_heads * _SCORE_BYTES if builds_score_grid else 0,
            row_bytes=_LIVE_LOGITS * config.vocab_size * item_bytes,
        )

    def estimate_bytes(self, *, cached_tokens: int, active_tokens: int, rows: int) -> int:
        return (
            cached_tokens * self.kv_token_bytes
            + active_tokens * self.activation_token_bytes
            + active_tokens**2 * self.score_pair_bytes
            + rows * self.row_bytes
        )


def _format_size(size_bytes: float) -> str:
    return f"{size_bytes / 1e9:,.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:,.0f} MB"


def build_out_of_memory_error(
    description: str, needed_bytes: int, available_bytes: int, hint: str
) -> InputError:
    return InputError(
        f"{description} needs {_format_size(needed_bytes)} of memory, and "
        f"{_format_size(max(available_bytes, 0))} is free. {hint}",
        kind="out_of_memory",
    )


def convert_torch_error(error: Exception, *, size_option: str = "`budget_tokens`") -> ModelError:
    """Convert `error`. If memory ran out, advise lowering `size_option`, a name in backticks."""
    # The CPU's allocator raises a plain RuntimeError.
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "allocate memory" in str(error):
        message = f"Out of memory. Lower {size_option}, free memory or use a smaller model."
        return ModelError(message, kind="out_of_memory")
    cause = " ".join(str(error).split())[:200]
    return ModelError(f"The model failed ({cause}). Try another `device`, `dtype` or model.")
