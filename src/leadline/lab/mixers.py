"""Token mixers: attention, and the recurrences that replace it.

Each maps hidden [batch, tokens, width] to the same shape. `count_state_elements` returns the size
of one sequence's KV cache or recurrent state.
"""

import math
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, silu

from leadline.lab.attention_schemes import (
    FullPattern,
    PositionScheme,
    RotaryPositions,
    compute_distances,
)
from leadline.lab.config import HEAD_COUNT

_RETENTION_CHUNK_TOKENS = 64
_MAMBA_STATES = 8
_MIMETIC_DECAY = 0.003


class TokenMixer(nn.Module):
    def count_state_elements(self, tokens: int) -> int:
        raise NotImplementedError


class Attention(TokenMixer):
    """With fewer `kv_heads` it is grouped (Ainslie et al., 2023); with one, multi-query."""

    def __init__(
        self, width: int, kv_heads: int, scheme: PositionScheme, pattern: FullPattern
    ) -> None:
        super().__init__()
        self.kv_heads, self.dim = kv_heads, width // HEAD_COUNT
        self.project = nn.Linear(width, (HEAD_COUNT + 2 * kv_heads) * self.dim, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.scheme, self.pattern = scheme, pattern

    def forward(self, hidden: Tensor, global_pos: Tensor) -> Any:
        heads = self.project(hidden).unflatten(-1, (-1, self.dim)).transpose(1, 2)
        query, key, value = heads.split([HEAD_COUNT, self.kv_heads, self.kv_heads], 1)
        if self.kv_heads < HEAD_COUNT:
            key, value = (x.repeat_interleave(HEAD_COUNT // self.kv_heads, 1) for x in (key, value))
        mixed = self.pattern(self.scheme, query, key, value, global_pos)
        return self.output(mixed.transpose(1, 2).flatten(2))

    def count_state_elements(self, tokens: int) -> int:
        return 2 * self.kv_heads * self.dim * self.pattern.count_cached_tokens(tokens)


def compute_retention(query: Tensor, key: Tensor, value: Tensor, chunk_tokens: int) -> Tensor:
    """Compute state = decay * state + key' value and output = query state, chunk by chunk.

    All tensors are [batch, heads, tokens, dim]. Head h decays by 1 - 2^(-5-h) per token.
    """
    batch, heads, _, dim = query.shape
    decay = (1 - torch.exp2(-5.0 - torch.arange(heads))).view(heads, 1, 1)
    state, outputs = query.new_zeros(batch, heads, dim, dim), []
    chunks = (torch.split(x, chunk_tokens, 2) for x in (query, key, value))
    for q, k, v in zip(*chunks, strict=True):
        pos = torch.arange(q.shape[2])
        within = (q @ k.mT * (decay ** compute_distances(pos, pos)).tril()) @ v
        outputs.append(within + q @ state * decay ** (pos[:, None] + 1))
        state = decay ** len(pos) * state + (k * decay ** pos.flip(0)[:, None]).mT @ v
    return torch.cat(outputs, 2)


class Retention(TokenMixer):
    """RetNet's gated multi-scale retention (Sun et al., 2023)."""

    def __init__(self, width: int, rotary: RotaryPositions) -> None:
        super().__init__()
        self.dim, self.rotary = width // HEAD_COUNT, rotary
        self.project = nn.Linear(width, 3 * width, bias=False)
        self.gate = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, hidden: Tensor, global_pos: Tensor) -> Any:
        heads = self.project(hidden).unflatten(-1, (-1, self.dim)).transpose(1, 2)
        query, key, value = heads.chunk(3, 1)
        pos = torch.arange(hidden.shape[1])
        query, key = (self.rotary.apply_rotation(x, pos) for x in (query, key))
        retained = compute_retention(query, key * self.dim**-0.5, value, _RETENTION_CHUNK_TOKENS)
        normed = layer_norm(retained, [self.dim]).transpose(1, 2).flatten(2)
        return self.output(silu(self.gate(hidden)) * normed)

    def count_state_elements(self, tokens: int) -> int:
        return HEAD_COUNT * self.dim**2


class Rwkv(TokenMixer):
    """transformers' RWKV-4 time mixing (Peng et al., 2023), initialized as in its own model."""

    def __init__(self, width: int, layer: int, layers: int) -> None:
        super().__init__()
        # Importing transformers takes seconds, and only this design and Mamba need it.
        hf: Any = import_module("transformers")
        # Its initialization divides by one less than the number of layers.
        config = hf.RwkvConfig(vocab_size=1, hidden_size=width, num_hidden_layers=max(2, layers))
        self.width, self.inner = width, hf.RwkvModel(config).blocks[layer].attention

    def forward(self, hidden: Tensor, global_pos: Tensor) -> Any:
        return self.inner(hidden)[0]

    def count_state_elements(self, tokens: int) -> int:
        """Count the last input, and the average's numerator, denominator and scale."""
        return 4 * self.width


class Mamba(TokenMixer):
    """transformers' Mamba (Gu and Dao, 2023), unexpanded so that its size matches attention's."""

    def __init__(self, width: int, *, mimics_attention: bool = False) -> None:
        super().__init__()
        hf: Any = import_module("transformers")
        config = hf.MambaConfig(
            vocab_size=1, hidden_size=width, num_hidden_layers=1, expand=1, state_size=_MAMBA_STATES
        )
        self._state_elements: int = width * (_MAMBA_STATES + config.conv_kernel - 1)
        self.inner = hf.MambaModel(config).layers[0].mixer
        if mimics_attention:
            self._init_as_attention()

    @torch.no_grad()
    def _init_as_attention(self) -> None:
        """Initialize as linear attention (Trockman et al., 2024, "Mimetic Initialization").

        By default the convolution mixes neighboring tokens, the step is small and the output
        projection has a random sign, so a short run learns no recall. Here the convolution is the
        identity, the step is large, the decay is slow, and B equals C.
        """
        inner = self.inner
        inner.conv1d.weight.zero_()[..., -1] = 1
        inner.dt_proj.bias.zero_()
        inner.A_log += math.log(_MIMETIC_DECAY)
        _, input_rows, output_rows = inner.x_proj.weight.split(
            [inner.time_step_rank, _MAMBA_STATES, _MAMBA_STATES]
        )
        output_rows.copy_(input_rows)

    def forward(self, hidden: Tensor, global_pos: Tensor) -> Any:
        return self.inner(hidden)

    def count_state_elements(self, tokens: int) -> int:
        return self._state_elements
