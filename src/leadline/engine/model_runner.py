"""Run a transformers model with its attention calls routed to the engine.

The model keeps no cache. Each forward pass takes a flat sequence of tokens, their positions and an
`AttentionStep`, which stores the new keys and values and selects the keys to attend to.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from leadline.engine.fused_layers import optimize_layers
from leadline.engine.kernels import CUDNN_KEYS, AttentionParams
from leadline.engine.memory import get_kv_shape

_ATTENTION_NAME = "leadline"
_CHUNK_TOKENS_ON_CPU = 256
_CHUNK_TOKENS_ON_ACCELERATOR = CUDNN_KEYS
# A sliding window needs a mask with one row per token of the chunk.
_CHUNK_TOKENS_WITH_WINDOW = 1024

# Each is tested against `generate`. A family qualifies if its tokens interact only through causal
# or sliding attention, and it takes positions only from `position_ids`.
DENSE_MODEL_TYPES = frozenset({
    "cohere", "cohere2", "gemma", "gemma2", "gemma3", "gemma3_text", "glm4", "gpt2", "gpt_neox",
    "granite", "llama", "ministral", "mistral", "olmo2", "olmo3", "phi", "phi3", "qwen2", "qwen3",
    "smollm3", "starcoder2",
})  # fmt: skip
MOE_MODEL_TYPES = frozenset({"mixtral", "qwen2_moe", "qwen3_moe"})
# These rotate a key by an angle that depends on the sequence length.
_LENGTH_DEPENDENT_ROPE = ("dynamic", "longrope")


def can_share_prefix(config: Any) -> bool:
    text_config = config.get_text_config()
    rope = getattr(text_config, "rope_parameters", None) or {}
    settings = [rope, *(value for value in rope.values() if isinstance(value, dict))]
    return (
        config.model_type in DENSE_MODEL_TYPES | MOE_MODEL_TYPES
        and getattr(text_config, "is_causal", True)
        and not getattr(text_config, "use_bidirectional_attention", False)
        and not any(entry.get("rope_type") in _LENGTH_DEPENDENT_ROPE for entry in settings)
    )


class AttentionStep(Protocol):
    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, params: AttentionParams
    ) -> Tensor:
        """Return attention shaped like query: [1, heads, tokens, dim].

        key, value: [kv_heads, tokens, dim].
        """


class StopForward(Exception):
    """Raised by a step to skip the rest of a forward pass, whose output it does not need."""


class ModelRunner:
    def __init__(self, model: Any) -> None:
        """Modify `model` in place, after which it runs only with an `AttentionStep`."""
        AttentionInterface.register(_ATTENTION_NAME, _dispatch_attention)
        AttentionMaskInterface.register(_ATTENTION_NAME, _get_mask_window)
        model.set_attn_implementation(_ATTENTION_NAME)
        self.device: torch.device = model.device
        self.dtype: torch.dtype = model.dtype
        # Expert routing is data-dependent, which a graph cannot replay.
        self.can_be_captured = model.config.model_type in DENSE_MODEL_TYPES
        config = model.config.get_text_config()
        self._kv_shape = get_kv_shape(config)
        self.vocab_size: int = model.get_input_embeddings().num_embeddings
        self.rope_frequencies: list[Tensor] = [
            buffer for name, buffer in model.named_buffers() if name.endswith("inv_freq")
        ]
        is_cpu = self.device.type == "cpu"
        self.chunk_tokens = _CHUNK_TOKENS_ON_CPU if is_cpu else _CHUNK_TOKENS_ON_ACCELERATOR
        if getattr(config, "sliding_window", None):
            self.chunk_tokens = min(self.chunk_tokens, _CHUNK_TOKENS_WITH_WINDOW)
        optimize_layers(model)
        self._model = model

    def allocate_kv_states(self, tokens: int, *rows: int) -> Tensor:
        """Return an uninitialized [layers, 2, *rows, kv_heads, tokens, dim]."""
        layers, kv_heads, dim = self._kv_shape
        shape = (layers, 2, *rows, kv_heads, tokens, dim)
        return torch.empty(shape, dtype=self.dtype, device=self.device)

    def run_prefill(self, step: AttentionStep, token_ids: Tensor, positions: Tensor) -> None:
        """Run the model only until `step` has stored its states. token_ids, positions: [tokens]."""
        with suppress(StopForward):
            self.compute_logits(step, token_ids, positions, 1)

    def predict_tokens(
        self, step: AttentionStep, token_ids: Tensor, positions: Tensor, keep: Tensor | int
    ) -> Tensor:
        """Return the greedy next token at each position of `keep`."""
        # On a CPU, `argmax` takes five times as long.
        return self.compute_logits(step, token_ids, positions, keep).max(-1).indices

    def compute_logits(
        self, step: AttentionStep, token_ids: Tensor, positions: Tensor, keep: Tensor | int
    ) -> Tensor:
        """Return [kept, vocabulary]. `keep` is token indices, or a count from the end."""
        output = self._model(
            input_ids=token_ids[None],
            position_ids=positions[None],
            # Without a mask, transformers copies the positions to the host to detect packing.
            attention_mask=torch.ones_like(token_ids, dtype=torch.bool)[None],
            use_cache=False,
            logits_to_keep=keep,
            leadline_step=step,
        )
        logits: Tensor = output.logits[0]
        return logits


class SharedWeights:
    """A transformers model prepared for inference. It stores no prompt, cache or cache policy.

    `runner` is stateless, so threads may use it concurrently. It is None for an architecture
    that runs through transformers' `generate`, which requires `lock_model`.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self.runner = ModelRunner(model) if can_share_prefix(model.config) else None
        self._lock = threading.RLock()

    @contextmanager
    def lock_model(self) -> Iterator[Any]:
        """Yield `model` for exclusive use, and restore its rotary embeddings afterwards.

        Length-dependent RoPE stores the frequencies of the longest sequence in its module.
        """
        with self._lock:
            snapshots = [
                (state, state.copy())
                for module in self.model.modules()
                if hasattr(module, "max_seq_len_cached")
                for state in (vars(module), module._buffers)
            ]
            try:
                yield self.model
            finally:
                for state, snapshot in snapshots:
                    state.clear()
                    state.update(snapshot)


def _get_mask_window(*, local_size: int | None = None, **_: Any) -> int | None:
    """Return the sliding window size in place of a layer's mask: a step needs nothing else."""
    return local_size


def _dispatch_attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: int | None,
    *,
    leadline_step: AttentionStep,
    scaling: float | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    params = AttentionParams(scaling or query.shape[-1] ** -0.5, softcap, attention_mask)
    output = leadline_step.attend(module.layer_idx, query, key[0], value[0], params)
    return output.transpose(1, 2).contiguous(), None
