"""Decode one sequence with a KV cache of bounded size or reduced precision.

A token attends to the sinks and to the most recent tokens, itself included, as if they were
contiguous from position 0 (Xiao et al., "Efficient Streaming Language Models with Attention
Sinks"). Once the cache is full, every token enters the model at the cache's last position, so its
distance to the sinks is constant. For the recent tokens, query and key are then rotated by the
number of evicted tokens. A stored key is thus never rotated again, and processing a chunk equals
processing its tokens one by one.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor

from leadline.engine.attention import attend_block
from leadline.engine.batching import MAX_TAIL_TOKENS, SequenceRequest
from leadline.engine.config import CachePolicy, GenerationOptions, GenerationOutput
from leadline.engine.kernels import (
    AttentionParams,
    build_causal_bias,
    compute_attention,
    compute_causal_attention,
    merge_attention,
)
from leadline.engine.kv_store import Fp8KVStore, KVStore, RopeRotation, detect_rotations
from leadline.engine.model_runner import AttentionStep, ModelRunner
from leadline.engine.prefix_cache import KVBlock, TokenIds, count_common_prefix
from leadline.engine.transformers_backend import compute_cross_entropy

# The sizes of a chunk's mask and logits are proportional to its length.
_MAX_CHUNK_TOKENS = 1024


class StreamingCache:
    """Slots fill in order. Once all are used, those after the sinks form a ring buffer."""

    def __init__(self, runner: ModelRunner, policy: CachePolicy) -> None:
        self.runner, self.policy = runner, policy
        self.store = Fp8KVStore(runner) if policy.is_fp8 else KVStore(runner)
        self._rotations = detect_rotations(runner) if policy.tokens else []
        self.processed_tokens = 0

    @property
    def has_evicted(self) -> bool:
        return self.policy.count_cached_tokens(self.processed_tokens) < self.processed_tokens

    def reserve_slots(self, total_tokens: int) -> None:
        """Allocate slots for a sequence of `total_tokens`, preserving the stored states."""
        slots = self.policy.count_cached_tokens(total_tokens)
        if slots > self.store.states.shape[3]:
            self.store.resize_slots(slots, self.processed_tokens)

    def iter_chunks(self, token_ids: TokenIds) -> Iterator[tuple[AttentionStep, Tensor, Tensor]]:
        """Yield the arguments of each forward pass. Run each pass before requesting the next."""
        device, cache_tokens = self.runner.device, self.policy.tokens
        max_chunk_tokens = min(self.runner.chunk_tokens, _MAX_CHUNK_TOKENS)
        while len(token_ids):
            start, tokens = self.processed_tokens, min(max_chunk_tokens, len(token_ids))
            step: AttentionStep
            if cache_tokens is None or start < cache_tokens:
                span = range(start, self.policy.count_cached_tokens(start + tokens))
                positions = torch.arange(span.start, span.stop, device=device)
                step = _FillingStep(self.store, positions, span)
            else:
                span = range(start, start + min(tokens, cache_tokens - self.policy.sink_tokens))
                positions = torch.full((len(span),), cache_tokens - 1, device=device)
                step = _EvictingStep(self.store, self._rotations, self.policy.sink_tokens, span)
            self.processed_tokens = span.stop
            yield step, torch.tensor(token_ids[: len(span)], device=device).long(), positions
            token_ids = token_ids[len(span) :]

    def compute_losses(self, token_ids: TokenIds) -> Iterator[Tensor]:
        """Yield the loss of each token but the first, one chunk at a time."""
        self.reserve_slots(len(token_ids))
        for step, chunk, positions in self.iter_chunks(token_ids[:-1]):
            logits = self.runner.compute_logits(step, chunk, positions, len(chunk))
            end = self.processed_tokens + 1
            target_ids = torch.tensor(token_ids[end - len(chunk) : end], device=chunk.device)
            yield compute_cross_entropy(logits, target_ids.long())


class _FillingStep:
    def __init__(self, store: KVStore, positions: Tensor, span: range) -> None:
        self._store, self._positions, self._span = store, positions, span

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, params: AttentionParams
    ) -> Tensor:
        store, span = self._store, self._span
        stored = store.states[layer, :, :, : span.stop]
        stored[:, :, span.start :] = store.pack_kv(layer, key, value)
        query = store.transform_query(query)
        past, current = store.unpack_kv(layer, stored).split_with_sizes(
            [span.start, len(span)], dim=2
        )
        result = compute_causal_attention(query, current[:1], current[1:], params)
        if span.start and (
            part := attend_block(KVBlock(0, past[None]), 0, query, self._positions, span, params)
        ):
            result = merge_attention(result, part)
        return result.output


class _EvictingStep:
    """Attention with a full cache. `span` must not be longer than the ring buffer."""

    def __init__(
        self, store: KVStore, rotations: list[RopeRotation], sink_tokens: int, span: range
    ) -> None:
        self._store, self._rotations, self._sink_tokens = store, rotations, sink_tokens
        device, cache_tokens = store.states.device, store.states.shape[3]
        self._ring_tokens = ring_tokens = cache_tokens - sink_tokens
        positions, newest = torch.arange(span.start, span.stop), span.start - 1
        self._slots = (sink_tokens + (positions - sink_tokens) % ring_tokens).to(device)
        ring_positions = newest - (newest - torch.arange(sink_tokens, cache_tokens)) % ring_tokens
        self._get_cos_sin = cache(
            lambda rotation: rotation.compute_cos_sin(positions - cache_tokens + 1, device)
        )
        self._get_bias = cache(
            lambda visible_tokens, dtype: build_causal_bias(
                positions[None].to(device), ring_positions.to(device), visible_tokens, dtype
            )
        )

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, params: AttentionParams
    ) -> Tensor:
        store, rotation, sink_tokens = self._store, self._rotations[layer], self._sink_tokens
        cos_sin = self._get_cos_sin(rotation)
        rotated_query = store.transform_query(rotation.apply_rotation(query, *cos_sin))
        packed = store.pack_kv(layer, rotation.apply_rotation(key, *cos_sin), value)
        current, past = store.unpack_kv(layer, packed), store.unpack_kv(layer, store.states[layer])
        # A layer's sliding window still applies, if it is smaller.
        window_tokens = params.window_tokens or past.shape[2]
        bias = self._get_bias(min(window_tokens, self._ring_tokens), query.dtype)
        result = merge_attention(
            compute_causal_attention(rotated_query, current[:1], current[1:], params),
            compute_attention(
                rotated_query, past[:1, :, sink_tokens:], past[1:, :, sink_tokens:], params, bias
            ),
        )
        if (first := max(0, past.shape[2] - window_tokens)) < sink_tokens:
            visible = past[:, :, first:sink_tokens]
            query = store.transform_query(query)
            sink_attention = compute_attention(query, visible[:1], visible[1:], params)
            result = merge_attention(result, sink_attention)
        store.states[layer].index_copy_(2, self._slots, packed)
        return result.output


_EMPTY_TOKEN_IDS: TokenIds = np.empty(0, dtype=np.int32)


class StreamDecoder:
    """Reuses a prefix by rewinding the cache or, after eviction, from a copy at the fork."""

    def __init__(self, stream: StreamingCache) -> None:
        self._stream = stream
        self._processed_ids = _EMPTY_TOKEN_IDS
        self._fork: tuple[TokenIds, Tensor] | None = None

    def generate_outputs(
        self, rows: Sequence[SequenceRequest], options: GenerationOptions
    ) -> Iterator[GenerationOutput]:
        try:
            for index, row in enumerate(rows):
                yield self._generate_output(row, _count_fork_tokens(rows[index + 1 :]), options)
        finally:
            self._fork = None

    def _generate_output(
        self, row: SequenceRequest, fork_tokens: int, options: GenerationOptions
    ) -> GenerationOutput:
        stream, prompt = self._stream, row.token_ids
        cached_tokens = self._restore_prefix(prompt[:-1])
        total_tokens = len(prompt) + options.max_output_tokens
        stream.reserve_slots(total_tokens)
        fork_tokens = min(fork_tokens, len(prompt) - 1)
        will_evict = stream.policy.count_cached_tokens(total_tokens) < total_tokens
        if will_evict and fork_tokens > (len(self._fork[0]) if self._fork else 0):
            self._fork = None  # Free it before the next copy.
            self._prefill_tokens(prompt[:fork_tokens], len(prompt), options)
            self._fork = prompt[: stream.processed_tokens], stream.store.states.clone()
        self._prefill_tokens(prompt[:-1], len(prompt), options)

        output_ids: list[int] = []
        token_id = int(prompt[-1])
        while len(output_ids) < options.max_output_tokens:
            [arguments] = stream.iter_chunks(np.array([token_id], dtype=np.int32))
            token_id = int(stream.runner.predict_tokens(*arguments, keep=1))
            if token_id in options.eos_token_ids:
                break
            output_ids.append(token_id)
            if options.on_token:
                options.on_token(row.index, token_id)
        token_ids = np.append(prompt, np.array(output_ids, dtype=np.int32))
        self._processed_ids = token_ids[: stream.processed_tokens]
        is_truncated = len(output_ids) == options.max_output_tokens
        return GenerationOutput(row.index, output_ids, is_truncated, cached_tokens)

    def _restore_prefix(self, token_ids: TokenIds) -> int:
        """Restore the longest available prefix of `token_ids`, and return its length."""
        stream = self._stream
        cached_tokens = count_common_prefix(self._processed_ids, token_ids)
        if stream.has_evicted and cached_tokens < stream.processed_tokens:
            cached_tokens = 0
        if self._fork and count_common_prefix(self._fork[0], token_ids) < len(self._fork[0]):
            self._fork = None
        if self._fork and len(self._fork[0]) > cached_tokens:
            cached_tokens = len(self._fork[0])
            stream.store.states.copy_(self._fork[1])
        # The slots stay invalid until the output is complete, in case generation fails.
        self._processed_ids, stream.processed_tokens = _EMPTY_TOKEN_IDS, cached_tokens
        return cached_tokens

    def _prefill_tokens(
        self, token_ids: TokenIds, prompt_tokens: int, options: GenerationOptions
    ) -> None:
        stream = self._stream
        for arguments in stream.iter_chunks(token_ids[stream.processed_tokens :]):
            stream.runner.run_prefill(*arguments)
            if options.on_progress:
                options.on_progress("Reading tokens", stream.processed_tokens, prompt_tokens)


def _count_fork_tokens(remaining_rows: Sequence[SequenceRequest]) -> int:
    """Count the prefix shared with `remaining_rows`, without tokens that only questions share."""
    if not remaining_rows:
        return 0
    shared_tokens = remaining_rows[0].shared_tokens
    min_tokens = max(shared_tokens // 2, shared_tokens - MAX_TAIL_TOKENS)
    return min(takewhile(min_tokens.__le__, (row.shared_tokens for row in remaining_rows)))
