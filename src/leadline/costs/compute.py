"""Compute FLOPs (two per multiply-add), memory and attention dilution at a sequence length."""

from bisect import bisect_left
from functools import partial
from math import ceil, exp, log

from leadline.costs.architecture import Architecture
from leadline.costs.layers import MixerSpec, ParameterCounts
from leadline.costs.units import MAX_TOKENS

GIB = 2**30
_STATE_FLOPS = 4  # One multiply-add to update an element of a recurrent state, one to read it.
# A recurrent state accumulates over the sequence, so it is not quantized with the KV cache.
_STATE_BYTES = 4
_CONV_BYTES = 2
_SCORE_BYTES = 2


def compute_linear_flops_per_token(model: Architecture, weights: ParameterCounts) -> int:
    """Return the length-independent FLOPs: matrices, active experts and recurrent states."""
    states = sum(layers * mixer.state_elements for mixer, layers in model.mixers)
    return 2 * (weights.matrices + weights.routed_active) + _STATE_FLOPS * states


def compute_attention_flops(model: Architecture, tokens: int) -> float:
    """Return the FLOPs of the QK and AV products in a causal prefill of `tokens`."""
    return sum(
        layers * mixer.pair_flops * _count_attention_pairs(mixer, tokens)
        for mixer, layers in model.mixers
    )


def _count_attention_pairs(mixer: MixerSpec, tokens: int) -> float:
    span = mixer.count_cached_tokens(tokens)
    if mixer.is_chunked:
        chunks, rest = divmod(tokens, span)
        return (chunks * span**2 + rest**2) / 2
    return span * tokens - span**2 / 2


def compute_prefill_flops(model: Architecture, weights: ParameterCounts, tokens: int) -> float:
    """Return the FLOPs to prefill `tokens`. The output head runs only on the last token."""
    linear = tokens * compute_linear_flops_per_token(model, weights)
    return linear + compute_attention_flops(model, tokens) + 2 * model.head_parameters


def compute_decode_flops(model: Architecture, weights: ParameterCounts, tokens: int) -> int:
    """Return the FLOPs to decode one token after a context of `tokens`."""
    attention = sum(
        layers * mixer.decode_pair_flops * mixer.count_cached_tokens(tokens)
        for mixer, layers in model.mixers
    )
    return compute_linear_flops_per_token(model, weights) + attention + 2 * model.head_parameters


def compute_attention_fraction(model: Architecture, weights: ParameterCounts, tokens: int) -> float:
    """Return attention's fraction of the layers' FLOPs in a prefill of `tokens`."""
    attention = compute_attention_flops(model, tokens)
    total = attention + tokens * compute_linear_flops_per_token(model, weights)
    return attention / total


def find_crossover_tokens(model: Architecture, weights: ParameterCounts) -> int | None:
    """Return the length at which attention reaches half of the FLOPs, or None."""
    lengths = range(1, MAX_TOKENS)
    index = bisect_left(lengths, 0.5, key=partial(compute_attention_fraction, model, weights))
    return lengths[index] if index < len(lengths) else None


def compute_key_weight(tokens: int, gap: float) -> float:
    """Return the softmax weight of a key whose score exceeds `tokens - 1` equal ones by `gap`."""
    return 1 / (1 + (tokens - 1) * exp(-gap))


def compute_gap_for_half_weight(tokens: int) -> float:
    """Return the score gap at which one of `tokens` keys has a softmax weight of 0.5."""
    return log(max(tokens - 1, 1))


def compute_kv_bytes_per_token(
    model: Architecture, bits: int = 16, *, windows_full: bool = False
) -> int:
    """Return the cache growth per token. `windows_full` excludes sliding and chunked layers."""
    elements = sum(
        layers * mixer.cached_elements
        for mixer, layers in model.mixers
        if not (windows_full and mixer.span_tokens)
    )
    return elements * bits // 8


def compute_state_bytes(model: Architecture) -> int:
    """Return the size of one sequence's recurrent state, which is independent of length."""
    return sum(
        layers * (mixer.state_elements * _STATE_BYTES + mixer.conv_elements * _CONV_BYTES)
        for mixer, layers in model.mixers
    )


def compute_kv_bytes(
    model: Architecture, tokens: int, bits: int = 16, *, block_tokens: int = 1, gpus: int = 1
) -> int:
    """Return the size of one sequence's KV cache and recurrent state, summed over layers.

    Paged engines allocate complete blocks, and a full sliding window may span one more. Tensor
    parallelism splits a cache by head, so `gpus` beyond the number of KV heads store copies.
    """
    elements = 0
    for mixer, layers in model.mixers:
        blocks = ceil(tokens / block_tokens)
        if mixer.span_tokens:
            blocks = min(blocks, ceil((mixer.span_tokens - 1) / block_tokens) + 1)
        allocated_heads = gpus * ceil(mixer.kv_heads / gpus)
        per_token = mixer.cached_elements // mixer.kv_heads * allocated_heads
        elements += layers * blocks * block_tokens * per_token
    return elements * bits // 8 + compute_state_bytes(model)


def compute_score_matrix_bytes(tokens: int) -> int:
    """Return the size of one head's 16-bit score matrix, which FlashAttention never stores."""
    return tokens * tokens * _SCORE_BYTES
