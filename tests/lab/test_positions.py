"""Position encodings against element-wise reference implementations."""

import math
from itertools import product

import pytest
import torch
from torch.testing import assert_close
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

from leadline.lab import attention_schemes
from leadline.lab.config import LabSettings, parse_design
from leadline.lab.training import create_decoder

QUERY = torch.tensor([[[[0.5, -1, 0.8, 0.3, -0.2, 0.9, 0.4, -0.6]]]])
KEY = torch.tensor([[[[1, 0.2, -0.5, 0.7, 0.3, -0.8, 0.6, 0.1]]]])


def create_scheme(name, scale_factor=1, **sizes):
    decoder = create_decoder(parse_design(name), LabSettings(**sizes), 5, scale_factor=scale_factor)
    return decoder.layers[0].mixer.scheme


def compute_dot_product(scheme, query_pos, key_pos):
    pos = torch.tensor([query_pos]), torch.tensor([key_pos])
    return float(scheme.compute_scores(QUERY, KEY, *pos)) * math.sqrt(8)


def test_sinusoidal_positions_match_formula():
    table = attention_schemes.SinusoidalPositions()(torch.zeros(1, 50, 8))[0]
    for pos, pair in product((0, 1, 49), range(4)):
        angle = pos / 10_000 ** (2 * pair / 8)
        expected = [math.sin(angle), math.cos(angle)]
        assert table[pos, 2 * pair : 2 * pair + 2].tolist() == pytest.approx(expected, abs=1e-5)


def test_learned_positions_add_rows_up_to_trained_length():
    learned = attention_schemes.LearnedPositions(6, 4)
    assert_close(learned(torch.ones(1, 5, 4))[0], 1 + learned.table[:5])
    with pytest.raises(RuntimeError):
        learned(torch.ones(1, 7, 4))


def test_shaw_adds_clipped_distance_to_keys_and_values():
    torch.manual_seed(0)
    shaw, pos = attention_schemes.ShawPositions(3, 4), torch.arange(7)
    query, key, value = torch.randn(3, 1, 1, 7, 4)
    weights = torch.rand(1, 1, 7, 7).tril()
    scores, mixed = (
        shaw.compute_scores(query, key, pos, pos),
        shaw.aggregate_values(weights, value, pos, pos),
    )
    for i in range(7):
        total = 0
        for j in range(i + 1):
            row = min(i - j, 3)
            assert_close(
                scores[0, 0, i, j], query[0, 0, i] @ (key[0, 0, j] + shaw.for_keys[row]) / 2
            )
            total += weights[0, 0, i, j] * (value[0, 0, j] + shaw.for_values[row])
        assert_close(mixed[0, 0, i], total)


@pytest.mark.parametrize(
    ("heads", "inverse_slopes"), [(4, [4, 16, 64, 256]), (8, [2, 4, 8, 16, 32, 64, 128, 256])]
)
def test_alibi_subtracts_slope_times_distance(heads, inverse_slopes):
    ones = torch.ones(1, heads, 1, 4)
    scores = attention_schemes.AlibiPositions().compute_scores(
        ones, ones, torch.tensor([9]), torch.tensor([2])
    )
    assert scores.flatten().tolist() == [2 - 7 / inverse for inverse in inverse_slopes]


@pytest.mark.parametrize("start", [0, 5, 100])
def test_rope_score_depends_only_on_distance(start):
    rope = create_scheme("rope")
    assert compute_dot_product(rope, start + 6, start) == pytest.approx(-0.378019, abs=2e-5)
    assert compute_dot_product(rope, start + 3, start) == pytest.approx(-0.715210, abs=2e-5)


def test_interpolation_divides_positions():
    scaled = compute_dot_product(create_scheme("rope-linear", 4), 12_000, 0)
    assert scaled == pytest.approx(compute_dot_product(create_scheme("rope"), 3_000, 0), abs=1e-3)


def test_ntk_multiplies_base():
    base = 10_000 * 4 ** (8 / 6)
    expected = attention_schemes.RotaryPositions([base ** (-pair / 4) for pair in range(4)])
    assert compute_dot_product(create_scheme("rope-ntk", 4), 90, 3) == pytest.approx(
        compute_dot_product(expected, 90, 3), abs=1e-4
    )


@pytest.mark.parametrize("trained_tokens", [32, 512])
def test_yarn_matches_transformers(trained_tokens):
    rope = {"rope_type": "yarn", "rope_theta": 10_000.0, "factor": 4.0}
    config = LlamaConfig(
        head_dim=8,
        max_position_embeddings=4 * trained_tokens,
        rope_parameters=rope | {"original_max_position_embeddings": trained_tokens},
    )
    pos = torch.arange(100)
    cos, sin = LlamaRotaryEmbedding(config)(torch.zeros(1), pos[None])
    yarn = create_scheme("rope-yarn", 4, trained_tokens=trained_tokens)
    rotated = yarn.apply_rotation(torch.tensor([1.0, 0] * 4).expand(100, 8), pos)
    assert_close(rotated, torch.stack([cos[0, :, :4], sin[0, :, :4]], -1).flatten(1))
    assert float(rotated[0, 0]) == pytest.approx(0.1 * math.log(4) + 1)


def test_none_scheme_ignores_positions():
    assert compute_dot_product(create_scheme("none"), 70, 3) == pytest.approx(
        float((QUERY * KEY).sum())
    )
