"""Capture a real model's attention for one token, without materializing the full score matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache

from leadline.core.errors import InputError, UnknownModelError
from leadline.engine import memory
from leadline.engine.config import SINK_TOKENS
from leadline.engine.memory import convert_torch_error
from leadline.engine.transformers_backend import suppress_transformers_logging
from leadline.lab.results import AttentionWeights

_CHUNK_TOKENS = 512


def require_memory(model: Any, tokens: int) -> None:
    estimator = memory.MemoryEstimator.from_model(model)
    # A growing cache is copied, so part of it briefly exists twice.
    needed_bytes = estimator.estimate_bytes(
        cached_tokens=2 * tokens, active_tokens=_CHUNK_TOKENS, rows=1
    )
    if needed_bytes > (free_bytes := memory.get_free_bytes(model.device)):
        description = f"A prompt of {tokens:,} tokens"
        raise memory.build_out_of_memory_error(
            description, needed_bytes, free_bytes, "Lower `lengths`."
        )


def measure_attention(
    model: Any, token_ids: Sequence[int], needle_pos: int, on_prefill: Callable[[int], None]
) -> AttentionWeights:
    """Measure the sink and needle weights, and whether the needle token is predicted."""
    try:
        weights, logits = compute_last_token_attention(model, token_ids, on_prefill)
    except (RuntimeError, MemoryError) as error:
        raise convert_torch_error(error, size_option="`lengths`") from error
    if not weights.isfinite().all():
        raise InputError("The model's attention overflowed. Use `dtype='float32'`.")

    def round_weights(values: Tensor) -> tuple[tuple[float, ...], ...]:
        return tuple(tuple(float(f"{x:.4g}") for x in layer) for layer in values.tolist())

    is_correct = int(logits.argmax()) == token_ids[needle_pos]
    on_first = weights[..., :SINK_TOKENS].sum(-1)
    return AttentionWeights(
        round_weights(on_first), round_weights(weights[..., needle_pos]), is_correct
    )


@torch.inference_mode()
def compute_last_token_attention(
    model: Any, token_ids: Sequence[int], on_prefill: Callable[[int], None]
) -> tuple[Tensor, Tensor]:
    """Return the last token's weights [attention layers, heads, tokens] and logits [vocabulary].

    Earlier tokens use the model's fast kernel. Only the last uses the eager one, which returns
    weights and applies the model's own masks, caps and biases.
    """
    tokens = torch.tensor(token_ids, device=model.device)[None]
    original_implementation = model.config._attn_implementation
    cache = DynamicCache(config=model.config)
    with suppress_transformers_logging():
        for start in range(0, len(token_ids) - 1, _CHUNK_TOKENS):
            on_prefill(start)
            chunk = tokens[:, :-1][:, start : start + _CHUNK_TOKENS]
            model.base_model(chunk, past_key_values=cache, use_cache=True)
        model.set_attn_implementation("eager")
        try:
            output = model(
                tokens[:, -1:], past_key_values=cache, use_cache=True, output_attentions=True
            )
        finally:
            model.set_attn_implementation(original_implementation)
    rows = [x[0, :, -1].float() for x in getattr(output, "attentions", None) or () if x is not None]
    if not rows or len({len(row) for row in rows}) > 1:
        raise UnknownModelError(
            "transformers returns no attention matrix for this model. Use another model."
        )
    # A sliding-window layer returns weights for its cached keys only.
    weights = torch.stack([pad(row, (len(token_ids) - row.shape[-1], 0)) for row in rows])
    return weights, output.logits[0, -1]
