"""Attention steps: queries attend to shared KV blocks and to their row's tail.

A tail is the part of a row's KV cache that no other row shares. The partial results are merged by
log-sum-exp.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor

from leadline.engine.kernels import (
    AttentionParams,
    PartialAttention,
    build_causal_bias,
    compute_attention,
    compute_causal_attention,
    merge_attention,
)
from leadline.engine.model_runner import StopForward
from leadline.engine.prefix_cache import KVBlock


@dataclass(frozen=True, slots=True)
class SharedBlock:
    block: KVBlock
    rows: range


class StepInput(NamedTuple):
    """Tokens to append to a row. The first has index `column` in the tail, and `position`."""

    row: int
    column: int
    position: int
    token_ids: Sequence[int]


class PrefillStep:
    """Writes the KV states of `span` to `target`, attending to the blocks of `past`."""

    def __init__(
        self, past: Sequence[KVBlock], target: Tensor, positions: Tensor, span: range
    ) -> None:
        """target: [layers, 2, kv_heads, tokens, dim]. positions: [tokens], equal to `span`."""
        self._past, self._target, self._positions, self._span = past, target, positions, span

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, params: AttentionParams
    ) -> Tensor:
        self._target[layer, 0], self._target[layer, 1] = key, value
        if layer == len(self._target) - 1:
            raise StopForward
        result = compute_causal_attention(query, key[None], value[None], params)
        for block in self._past:
            if part := attend_block(block, layer, query, self._positions, self._span, params):
                result = merge_attention(result, part)
        return result.output


def pack_step_inputs(step_inputs: Sequence[StepInput]) -> Tensor:
    """Return [5, tokens]: each token's id, position, row, column and offset in its input."""
    first_row = step_inputs[0].row
    tokens = [
        (token_id, position + offset, row - first_row, column + offset, offset)
        for row, column, position, token_ids in step_inputs
        for offset, token_id in enumerate(token_ids)
    ]
    return torch.tensor(list(zip(*tokens, strict=True)))


class DecodeStep:
    """Appends tokens to several rows. They are packed, so that no layer computes padding.

    Values come from `inputs` and only shapes from `step_inputs`, so a CUDA graph can replay it.
    """

    def __init__(
        self,
        shared: Sequence[SharedBlock],
        tails: Tensor,
        step_inputs: Sequence[StepInput],
        inputs: Tensor,
        extra_tokens: int = 0,
    ) -> None:
        """tails: [layers, 2, rows, kv_heads, columns, dim]. inputs: from `pack_step_inputs`.

        `step_inputs` are in row order. The step stays valid while they advance by `extra_tokens`.
        """
        _, self._positions, self._rows, self._columns, self._offsets = inputs
        lengths = [len(x.token_ids) for x in step_inputs]
        columns = extra_tokens + max(x.column + len(x.token_ids) for x in step_inputs)
        self._tails = tails[:, :, step_inputs[0].row : step_inputs[-1].row + 1, :, :columns]
        self._grid = (self._tails.shape[2], max(lengths))
        self._is_full_grid = sum(lengths) == self._grid[0] * self._grid[1]
        self._biases: dict[int | None, Tensor] = {}
        end = extra_tokens + max(x.position + len(x.token_ids) for x in step_inputs)
        self._span = range(min(x.position for x in step_inputs), end)
        input_rows, offsets = [x.row for x in step_inputs], [0, *accumulate(lengths)]
        self._block_slices = []
        for entry in shared:
            first, last = (bisect_left(input_rows, row) for row in (entry.rows[0], entry.rows.stop))
            if first < last:
                self._block_slices.append((entry.block, slice(offsets[first], offsets[last])))

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, params: AttentionParams
    ) -> Tensor:
        keys, values = self._tails[layer]
        keys[self._rows, :, self._columns] = key.transpose(0, 1)
        values[self._rows, :, self._columns] = value.transpose(0, 1)
        window_tokens = params.window_tokens
        if window_tokens not in self._biases:
            key_columns = torch.arange(keys.shape[2], device=keys.device)
            columns = self._to_grid(self._columns)
            self._biases[window_tokens] = build_causal_bias(
                columns, key_columns, window_tokens, key.dtype
            )
        grid = self._to_grid(query[0].transpose(0, 1)).transpose(1, 2)
        tail_attention = compute_attention(grid, keys, values, params, self._biases[window_tokens])
        result = PartialAttention(
            *(self._from_grid(x.transpose(1, 2)).transpose(0, 1)[None] for x in tail_attention)
        )

        for block, tokens in self._block_slices:
            if tokens.stop - tokens.start == query.shape[2]:
                if part := attend_block(block, layer, query, self._positions, self._span, params):
                    result = merge_attention(result, part)
                continue
            block_queries, positions = query[:, :, tokens], self._positions[tokens]
            if part := attend_block(block, layer, block_queries, positions, self._span, params):
                output, logsumexp = result
                previous = PartialAttention(output[:, :, tokens], logsumexp[:, :, tokens])
                output[:, :, tokens], logsumexp[:, :, tokens] = merge_attention(previous, part)
        return result.output

    def _to_grid(self, packed: Tensor) -> Tensor:
        """Reshape [tokens, ...] to [rows, max input length, ...], padded with zeros."""
        if self._is_full_grid:
            return packed.view(*self._grid, *packed.shape[1:])
        grid = packed.new_zeros(*self._grid, *packed.shape[1:])
        grid[self._rows, self._offsets] = packed
        return grid

    def _from_grid(self, grid: Tensor) -> Tensor:
        return grid.flatten(0, 1) if self._is_full_grid else grid[self._rows, self._offsets]


def attend_block(
    block: KVBlock,
    layer: int,
    query: Tensor,
    positions: Tensor,
    span: range,
    params: AttentionParams,
) -> PartialAttention | None:
    """Attend to a block that precedes the queries. Return None if it is outside every window.

    query: [1, heads, tokens, dim]. positions: [tokens], all within `span`.
    """
    states, bias = block.states[layer], None
    window_tokens = params.window_tokens
    if window_tokens is not None and span.stop - window_tokens > block.start:
        start = max(block.start, span.start - window_tokens + 1)
        if start >= block.end:
            return None
        states = states[:, :, start - block.start :]
        key_positions = torch.arange(start, block.end, device=query.device)
        bias = build_causal_bias(positions[None], key_positions, window_tokens, query.dtype)
    return compute_attention(query, states[:1], states[1:], params, bias)
