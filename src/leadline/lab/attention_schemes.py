"""Position encodings and attention patterns.

Absolute encodings are added to the input. Relative ones change the query-key score. In those,
query: [batch, heads, ..., queries, dim] and key, value: [batch, heads, ..., keys, dim];
query_pos: [..., queries] and key_pos: [..., keys] broadcast against them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad


def compute_distances(query_pos: Tensor, key_pos: Tensor) -> Tensor:
    """Return query position minus key position: [..., queries, keys]."""
    return query_pos[..., :, None] - key_pos[..., None, :]


class SinusoidalPositions(nn.Module):
    """Vaswani et al., 2017."""

    def forward(self, hidden: Tensor) -> Tensor:
        _, tokens, width = hidden.shape
        angles = torch.arange(tokens)[:, None] * 10_000 ** (-torch.arange(0, width, 2) / width)
        return hidden + torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)


class LearnedPositions(nn.Module):
    """GPT-2's position embeddings, which have no row past the trained length."""

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(tokens, width) / 4)

    def forward(self, hidden: Tensor) -> Tensor:
        return hidden + self.table[: hidden.shape[1]]


class PositionScheme(nn.Module):
    """Position-independent scaled dot products. Each relative scheme overrides a step."""

    def compute_scores(
        self, query: Tensor, key: Tensor, query_pos: Tensor, key_pos: Tensor
    ) -> Tensor:
        """Return the scores: [batch, heads, ..., queries, keys]."""
        scores: Tensor = query * query.shape[-1] ** -0.5 @ key.mT
        return scores

    def aggregate_values(
        self, weights: Tensor, value: Tensor, query_pos: Tensor, key_pos: Tensor
    ) -> Tensor:
        """Return the weighted sum of `value`: [batch, heads, ..., queries, dim]."""
        return weights @ value


class ShawPositions(PositionScheme):
    """Shaw et al., 2018: an embedding of the clipped distance is added to key and value."""

    def __init__(self, clip_tokens: int, dim: int) -> None:
        super().__init__()
        self.for_keys = nn.Parameter(torch.randn(clip_tokens + 1, dim) / 4)
        self.for_values = nn.Parameter(torch.randn(clip_tokens + 1, dim) / 4)

    def compute_scores(
        self, query: Tensor, key: Tensor, query_pos: Tensor, key_pos: Tensor
    ) -> Tensor:
        scores = super().compute_scores(query, key, query_pos, key_pos)
        by_distance = super().compute_scores(query, self.for_keys, query_pos, key_pos)
        indices = self._clip_distances(query_pos, key_pos).expand_as(scores)
        return scores + by_distance.gather(-1, indices)

    def aggregate_values(
        self, weights: Tensor, value: Tensor, query_pos: Tensor, key_pos: Tensor
    ) -> Tensor:
        rows = self._clip_distances(query_pos, key_pos).expand_as(weights)
        by_distance = weights.new_zeros(*weights.shape[:-1], len(self.for_values))
        return weights @ value + by_distance.scatter_add(-1, rows, weights) @ self.for_values

    def _clip_distances(self, query_pos: Tensor, key_pos: Tensor) -> Tensor:
        return compute_distances(query_pos, key_pos).clamp(0, len(self.for_keys) - 1)


class AlibiPositions(PositionScheme):
    """Press et al., 2022: head h of H subtracts 2^(-8h/H) for each token of distance."""

    def compute_scores(
        self, query: Tensor, key: Tensor, query_pos: Tensor, key_pos: Tensor
    ) -> Tensor:
        heads = query.shape[1]
        slopes = torch.exp2(-8 * torch.arange(1, heads + 1) / heads)
        distances = compute_distances(query_pos, key_pos)
        penalty = slopes.view(heads, *[1] * (query.ndim - 2)) * distances
        return super().compute_scores(query, key, query_pos, key_pos) - penalty


class RotaryPositions(PositionScheme):
    """Su et al., 2021: each adjacent pair rotates by its frequency times the position.

    Interpolation, NTK and YaRN change `frequencies`; YaRN also scales queries and keys by `gain`.
    """

    def __init__(self, frequencies: Sequence[float], gain: float = 1.0) -> None:
        super().__init__()
        self._frequencies, self._gain = torch.tensor(frequencies), torch.tensor(gain)

    def apply_rotation(self, vectors: Tensor, pos: Tensor) -> Tensor:
        pairs = torch.view_as_complex(torch.unflatten(vectors.contiguous(), -1, (-1, 2)))
        rotations = torch.polar(self._gain, pos[..., None] * self._frequencies)
        return torch.view_as_real(pairs * rotations).flatten(-2)

    def compute_scores(
        self, query: Tensor, key: Tensor, query_pos: Tensor, key_pos: Tensor
    ) -> Tensor:
        rotated = self.apply_rotation(query, query_pos), self.apply_rotation(key, key_pos)
        return super().compute_scores(*rotated, query_pos, key_pos)


class KeyGroup(NamedTuple):
    """Keys and values, with their positions and their attention mask."""

    key: Tensor
    value: Tensor
    query_pos: Tensor
    key_pos: Tensor
    is_visible: Tensor


def attend_key_groups(scheme: PositionScheme, query: Tensor, *key_groups: KeyGroup) -> Tensor:
    """Attend to all `key_groups` with one softmax."""
    scores = [
        scheme.compute_scores(query, group.key, group.query_pos, group.key_pos).add_(
            torch.where(group.is_visible, 0.0, -torch.inf)
        )
        for group in key_groups
    ]
    if len(key_groups) == 1:  # Concatenating would copy the largest tensor.
        weights = [scores[0].softmax(-1)]
    else:
        sizes = [x.shape[-1] for x in scores]
        weights = [*torch.split(torch.cat(scores, -1).softmax(-1), sizes, -1)]
    first, *others = (
        scheme.aggregate_values(part, group.value, group.query_pos, group.key_pos)
        for part, group in zip(weights, key_groups, strict=True)
    )
    return sum(others, first)


def _build_causal_keys(key: Tensor, value: Tensor, query_pos: Tensor) -> KeyGroup:
    key_pos = torch.arange(key.shape[2])
    return KeyGroup(key, value, query_pos, key_pos, compute_distances(query_pos, key_pos) >= 0)


class FullPattern:
    """Full causal attention."""

    def __call__(
        self, scheme: PositionScheme, query: Tensor, key: Tensor, value: Tensor, global_pos: Tensor
    ) -> Tensor:
        keys = _build_causal_keys(key, value, torch.arange(query.shape[2]))
        return attend_key_groups(scheme, query, keys)

    def count_cached_tokens(self, tokens: int) -> int:
        """Return how many keys must be cached to continue after `tokens`."""
        return tokens


@dataclass(frozen=True)
class SlidingPattern(FullPattern):
    """Attention to the last `window_tokens`, including the query."""

    window_tokens: int

    def __call__(
        self, scheme: PositionScheme, query: Tensor, key: Tensor, value: Tensor, global_pos: Tensor
    ) -> Tensor:
        window, tokens = self.window_tokens, query.shape[2]

        def split_blocks(x: Tensor) -> Tensor:
            return torch.unflatten(pad(x, (0, 0, 0, -tokens % window)), 2, (-1, window))

        def prepend_previous_block(x: Tensor) -> Tensor:
            return torch.cat([pad(x, (0, 0, 0, 0, 1, -1)), x], 3)

        query_pos = torch.arange(tokens + -tokens % window).view(-1, window)
        key_pos = torch.cat([query_pos - window, query_pos], 1)
        distance = compute_distances(query_pos, key_pos)
        is_visible = (distance >= 0) & (distance < window) & (key_pos[:, None] >= 0)
        local_key, local_value = (prepend_previous_block(split_blocks(x)) for x in (key, value))
        local_group = KeyGroup(local_key, local_value, query_pos, key_pos, is_visible)
        global_groups = self._get_global_keys(key, value, query_pos, global_pos)
        output = attend_key_groups(scheme, split_blocks(query), local_group, *global_groups)
        return output.flatten(2, 3)[:, :, :tokens]

    def count_cached_tokens(self, tokens: int) -> int:
        return min(tokens, self.window_tokens)

    def _get_global_keys(
        self, key: Tensor, value: Tensor, query_pos: Tensor, global_pos: Tensor
    ) -> list[KeyGroup]:
        """Return the keys that are visible outside the window. query_pos: [blocks, window]."""
        return []


@dataclass(frozen=True)
class SinkPattern(SlidingPattern):
    """Xiao et al., 2023: the first tokens stay visible, and positions are cache-relative."""

    sink_tokens: int

    def count_cached_tokens(self, tokens: int) -> int:
        return min(tokens, self.sink_tokens + self.window_tokens)

    def _get_global_keys(
        self, key: Tensor, value: Tensor, query_pos: Tensor, global_pos: Tensor
    ) -> list[KeyGroup]:
        sink_pos = torch.arange(min(self.sink_tokens, key.shape[2]))
        pos_in_cache = query_pos.clamp(max=self.sink_tokens + self.window_tokens - 1)
        is_outside_window = compute_distances(query_pos, sink_pos) >= self.window_tokens
        sinks = key[:, :, None, : self.sink_tokens], value[:, :, None, : self.sink_tokens]
        return [KeyGroup(*sinks, pos_in_cache, sink_pos, is_outside_window)]


class LongformerPattern(SlidingPattern):
    """Causal Longformer (Beltagy et al., 2020), with shared local and global projections.

    A global token attends to all earlier tokens, and all later tokens attend to it.
    """

    def __call__(
        self, scheme: PositionScheme, query: Tensor, key: Tensor, value: Tensor, global_pos: Tensor
    ) -> Tensor:
        local_output = super().__call__(scheme, query, key, value, global_pos)
        keys = _build_causal_keys(key, value, global_pos[:, None])
        output = attend_key_groups(scheme, _gather_positions(query, global_pos), keys)
        return local_output.scatter(2, global_pos[:, None, :, None].expand_as(output), output)

    def count_cached_tokens(self, tokens: int) -> int:
        """Return `tokens`, because a later global token attends to all of them."""
        return tokens

    def _get_global_keys(
        self, key: Tensor, value: Tensor, query_pos: Tensor, global_pos: Tensor
    ) -> list[KeyGroup]:
        key_pos = global_pos[:, None, None]
        is_outside_window = compute_distances(query_pos, key_pos) >= self.window_tokens
        key, value = (_gather_positions(x, global_pos)[:, :, None] for x in (key, value))
        return [KeyGroup(key, value, query_pos, key_pos, is_outside_window)]


def _gather_positions(vectors: Tensor, pos: Tensor) -> Tensor:
    _, heads, _, dim = vectors.shape
    return vectors.gather(2, pos[:, None, :, None].expand(-1, heads, -1, dim))
