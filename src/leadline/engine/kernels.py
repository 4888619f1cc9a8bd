"""Attention over one block of keys, with the log-sum-exp that lets blocks be merged exactly."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor
from torch.backends import cuda
from torch.nn.functional import pad

from leadline.engine.config import get_cpu_flags

_aten = torch.ops.aten
# Finite, so that a fully masked block gets zero weight instead of NaN.
_MASKED_SCORE = -1e6
_TILE_KEYS = 8192
_TILE_SCORES_ON_CPU = 2 << 20
_TILE_SCORES_ON_ACCELERATOR = 64 << 20
_MIN_HEAD_SCORES_FOR_TILES = 16_384
# cuDNN is nearly twice as fast as flash on Hopper, but takes 50 to 700 ms to plan each new shape
# or stride. The key count is therefore fixed, and queries are padded to a multiple of the step.
CUDNN_KEYS = 8192
_CUDNN_QUERY_STEP = 1024
# CUDA's fused kernels require a head dimension that is a multiple of this.
_CUDA_HEAD_ALIGNMENT = 8


class PartialAttention(NamedTuple):
    """output: [batch, heads, queries, dim]. logsumexp: [batch, heads, queries], float32."""

    output: Tensor
    logsumexp: Tensor


@dataclass(frozen=True, slots=True)
class AttentionParams:
    """One layer's attention parameters. `window_tokens` includes the query itself."""

    scale: float
    softcap: float | None = None
    window_tokens: int | None = None


def merge_attention(first: PartialAttention, second: PartialAttention) -> PartialAttention:
    """Return the attention over the keys of both `first` and `second`."""
    weight = torch.sigmoid(second.logsumexp - first.logsumexp).unsqueeze(-1)
    output = torch.lerp(first.output, second.output, weight.to(first.output.dtype))
    return PartialAttention(output, torch.logaddexp(first.logsumexp, second.logsumexp))


def build_causal_bias(
    query_pos: Tensor, key_pos: Tensor, window_tokens: int | None, dtype: torch.dtype
) -> Tensor:
    """Build an additive mask of future keys and of keys outside `window_tokens`.

    query_pos: [batch, queries]. key_pos: [keys]. Returns [batch, 1, queries, keys].
    """
    distance = query_pos[:, None, :, None] - key_pos
    is_masked = (
        distance < 0 if window_tokens is None else (distance < 0) | (distance >= window_tokens)
    )
    return is_masked.to(dtype) * max(_MASKED_SCORE, torch.finfo(dtype).min)


def compute_attention(
    query: Tensor, keys: Tensor, values: Tensor, params: AttentionParams, bias: Tensor | None = None
) -> PartialAttention:
    """Attend to every key that `bias` does not mask.

    query: [batch, heads, queries, dim]. keys, values: [batch, kv_heads, keys, dim].
    bias: [batch, 1, queries, keys]. Heads that share keys are folded into the query dimension, so
    the keys are read once and never repeated.
    """
    if bias is None and _can_use_cudnn(query, keys, params, is_causal=False):
        return _attend_cudnn_chunked(query, keys, values, params)
    batch, heads, queries, dim = query.shape
    group = heads // keys.shape[1]
    folded = query.reshape(batch, keys.shape[1], group * queries, dim)
    if bias is not None:
        bias = bias.expand(-1, -1, group, -1) if queries == 1 else bias.repeat(1, 1, group, 1)
    if _needs_tiles(folded, keys, params):
        output, logsumexp = _attend_in_tiles(folded, keys, values, params, bias)
    else:
        output, logsumexp = _attend_fused(folded, keys, values, params.scale, bias, is_causal=False)
    return PartialAttention(output.reshape(query.shape), logsumexp.reshape(batch, heads, queries))


def compute_causal_attention(
    query: Tensor, keys: Tensor, values: Tensor, params: AttentionParams
) -> PartialAttention:
    """Attend from query i to keys 0 to i. Shapes as in `compute_attention`; keys = queries."""
    queries = query.shape[2]
    is_within_window = queries <= (params.window_tokens or queries)
    if is_within_window and not _needs_tiles(query, keys, params):
        if queries == CUDNN_KEYS and _can_use_cudnn(query, keys, params, is_causal=True):
            return _attend_cudnn(query, keys, values, params.scale, is_causal=True)
        return _attend_fused(query, keys, values, params.scale, None, is_causal=True)
    positions = torch.arange(queries, device=query.device)
    bias = build_causal_bias(positions[None], positions, params.window_tokens, query.dtype)
    return compute_attention(query, keys, values, params, bias)


def _needs_tiles(query: Tensor, keys: Tensor, params: AttentionParams) -> bool:
    if params.softcap is not None:
        return True
    if not query.is_cpu:
        return not query.is_cuda or query.shape[3] % _CUDA_HEAD_ALIGNMENT > 0
    # Without AMX, torch's CPU kernel leaves the bfloat16 instructions unused; oneDNN uses them.
    return (
        query.dtype == torch.bfloat16
        and query.shape[2] * keys.shape[2] >= _MIN_HEAD_SCORES_FOR_TILES
        and "avx512_bf16" in get_cpu_flags()
        and "amx_bf16" not in get_cpu_flags()
    )


def _attend_in_tiles(
    query: Tensor, keys: Tensor, values: Tensor, params: AttentionParams, bias: Tensor | None
) -> PartialAttention:
    """Compute attention with matmuls, on one bounded tile of the score matrix at a time."""
    if keys.shape[2] > _TILE_KEYS:
        halves = (slice(keys.shape[2] // 2), slice(keys.shape[2] // 2, None))
        biases = (None if bias is None else bias[..., half] for half in halves)
        return merge_attention(
            *(
                _attend_in_tiles(query, keys[:, :, half], values[:, :, half], params, half_bias)
                for half, half_bias in zip(halves, biases, strict=True)
            )
        )
    shape = query.shape
    if bias is not None:
        bias = bias.expand(*shape[:3], -1).flatten(0, 1)
    query, keys, values = (x.flatten(0, 1) for x in (query * params.scale, keys, values))
    tile_scores = _TILE_SCORES_ON_CPU if query.is_cpu else _TILE_SCORES_ON_ACCELERATOR
    head_scores = shape[2] * keys.shape[1]
    outputs, top_scores, top_weights = [], [], []
    for heads in _split_evenly(len(query), max(1, tile_scores // head_scores)):
        for rows in _split_evenly(shape[2], tile_scores // keys.shape[1]):
            scores = torch.bmm(query[heads, rows], keys[heads].mT)
            if params.softcap is not None:
                scores.div_(params.softcap).tanh_().mul_(params.softcap)
            if bias is not None:
                scores += bias[heads, rows]
            top_scores.append(scores.amax(-1).flatten())
            weights = scores.softmax(-1)
            top_weights.append(_get_max_weights(weights).flatten())
            outputs.append(torch.bmm(weights, values[heads]).flatten(0, 1))
    # A weight is exp(score - logsumexp). The largest is used because it cannot underflow.
    logsumexp = torch.cat(top_scores).float() - torch.cat(top_weights).float().log()
    return PartialAttention(torch.cat(outputs).view(shape), logsumexp.view(shape[:3]))


def _split_evenly(length: int, max_length: int) -> list[slice]:
    step = math.ceil(length / math.ceil(length / max_length))
    return [slice(first, first + step) for first in range(0, length, step)]


def _get_max_weights(weights: Tensor) -> Tensor:
    """Return row maxima. Positive floats order like their bits, which a CPU compares 5x faster."""
    bits = weights.view(torch.int16 if weights.itemsize == 2 else torch.int32)
    return bits.amax(-1).view(weights.dtype)


def _attend_fused(
    query: Tensor, keys: Tensor, values: Tensor, scale: float, bias: Tensor | None, is_causal: bool
) -> PartialAttention:
    """Call the kernels of `scaled_dot_product_attention`, which discards the log-sum-exp."""
    if query.is_cpu:
        return PartialAttention(
            *_aten._scaled_dot_product_flash_attention_for_cpu(
                query, keys, values, is_causal=is_causal, attn_mask=bias, scale=scale
            )
        )
    if bias is None and cuda.can_use_flash_attention(_build_sdpa_params(query, keys, is_causal)):
        return _attend_flash(query, keys, values, scale, is_causal)
    return _attend_memory_efficient(query, keys, values, scale, bias, is_causal)


def _build_sdpa_params(query: Tensor, keys: Tensor, is_causal: bool) -> cuda.SDPAParams:
    is_grouped = query.shape[1] != keys.shape[1]
    return cuda.SDPAParams(query, keys, keys, None, 0.0, is_causal, is_grouped)


def _can_use_cudnn(
    query: Tensor, keys: Tensor, params: AttentionParams, *, is_causal: bool
) -> bool:
    """Require many queries: cuDNN does not split keys across cores, so few would idle most."""
    return (
        query.is_cuda
        and query.shape[2] >= _CUDNN_QUERY_STEP
        and keys.shape[2] >= CUDNN_KEYS
        and not _needs_tiles(query, keys, params)
        and torch.cuda.get_device_capability(query.device)[0] >= 9
        and cuda.can_use_cudnn_attention(_build_sdpa_params(query, keys, is_causal))
    )


def _attend_cudnn_chunked(
    query: Tensor, keys: Tensor, values: Tensor, params: AttentionParams
) -> PartialAttention:
    """Copy the keys chunk by chunk, since their strides depend on the document's length."""
    queries, padded = query.shape[2], query
    if missing := -queries % _CUDNN_QUERY_STEP:
        padded = pad(query.transpose(1, 2), (0, 0, 0, 0, 0, missing)).transpose(1, 2)

    def attend_chunk(first: int) -> PartialAttention:
        chunk_keys, chunk_values = (x[:, :, first : first + CUDNN_KEYS] for x in (keys, values))
        if chunk_keys.shape[2] < CUDNN_KEYS:
            return _attend_fused(query, chunk_keys, chunk_values, params.scale, None, False)
        result = _attend_cudnn(
            padded, chunk_keys.contiguous(), chunk_values.contiguous(), params.scale, False
        )
        return PartialAttention(*(x[:, :, :queries] for x in result))

    return reduce(merge_attention, map(attend_chunk, range(0, keys.shape[2], CUDNN_KEYS)))


def _attend_cudnn(
    query: Tensor, keys: Tensor, values: Tensor, scale: float, is_causal: bool
) -> PartialAttention:
    output, logsumexp, *_ = _aten._scaled_dot_product_cudnn_attention(
        query, keys, values, None, True, is_causal=is_causal, scale=scale
    )
    return PartialAttention(output, logsumexp.reshape(query.shape[:3]))


def _attend_flash(
    query: Tensor, keys: Tensor, values: Tensor, scale: float, is_causal: bool
) -> PartialAttention:
    output, logsumexp, *_ = _aten._scaled_dot_product_flash_attention(
        query, keys, values, is_causal=is_causal, scale=scale
    )
    return PartialAttention(output, logsumexp)


def _attend_memory_efficient(
    query: Tensor, keys: Tensor, values: Tensor, scale: float, bias: Tensor | None, is_causal: bool
) -> PartialAttention:
    """Call the kernel that accepts a bias and float32. It lacks GQA, and pads the log-sum-exp."""
    if (group := query.shape[1] // keys.shape[1]) > 1:
        keys, values = (x.repeat_interleave(group, dim=1) for x in (keys, values))
    if bias is not None:
        length = keys.shape[2]
        aligned = pad(bias, (0, -length % 16)).contiguous()[..., :length]
        bias = aligned.expand(*query.shape[:3], length)
    output, logsumexp, *_ = _aten._scaled_dot_product_efficient_attention(
        query, keys, values, bias, True, is_causal=is_causal, scale=scale
    )
    return PartialAttention(output, logsumexp[:, :, : query.shape[2]])
