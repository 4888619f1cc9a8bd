"""Worked values for memory, arithmetic and dilution."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leadline.costs import compute
from leadline.costs.compute import GIB
from leadline.costs.layers import ParameterCounts
from leadline.costs.serving import WeightPrecision
from tests.costs.configs import DEEPSEEK_V3, GPT_OSS_20B, LLAMA_8B, MAMBA, build_architecture

CLASSIC = {"model_type": "gpt2", "n_layer": 32, "n_embd": 4096, "n_head": 32, "n_positions": 1024}


def build_gqa_model(layers, kv_heads):
    heads = max(kv_heads, 32)
    return build_architecture(
        {"num_hidden_layers": layers, "num_key_value_heads": kv_heads},
        num_attention_heads=heads,
        hidden_size=heads * 128,
    )


@pytest.mark.parametrize(
    ("layers", "kv_heads", "expected"),
    [(32, 32, 524_288), (32, 8, 131_072), (40, 40, 819_200), (80, 8, 327_680), (80, 64, 2_621_440)],
)
def test_kv_bytes_per_token(layers, kv_heads, expected):
    assert compute.compute_kv_bytes_per_token(build_gqa_model(layers, kv_heads)) == expected


@pytest.mark.parametrize(
    ("layers", "kv_heads", "tokens", "bits", "gib"),
    [
        (32, 32, 8192, 16, 4),
        (32, 32, 131_072, 16, 64),
        (32, 32, 131_072, 8, 32),
        (32, 8, 131_072, 16, 16),
        (80, 8, 8192, 16, 2.5),
        (80, 8, 1_000_000, 16, 305.18),
        (80, 64, 131_072, 16, 320),
    ],
)
def test_kv_bytes_total(layers, kv_heads, tokens, bits, gib):
    assert (
        round(compute.compute_kv_bytes(build_gqa_model(layers, kv_heads), tokens, bits) / GIB, 2)
        == gib
    )


def test_explicit_head_dim_overrides_derived_value():
    qwen3_32b = {"num_hidden_layers": 64, "hidden_size": 5120, "num_attention_heads": 64}
    model = build_architecture(LLAMA_8B, **qwen3_32b, model_type="qwen3", head_dim=128)
    assert compute.compute_kv_bytes_per_token(model) == 262_144


def test_latent_cache_is_not_doubled():
    assert compute.compute_kv_bytes_per_token(build_architecture(DEEPSEEK_V3)) == 70_272


def test_sliding_window_cache_stops_growing():
    model = build_architecture(GPT_OSS_20B)
    assert compute.compute_kv_bytes(model, 131_072) == 3075 * 2**20
    assert compute.compute_kv_bytes(model, 100) == 100 * compute.compute_kv_bytes_per_token(model)
    growth = compute.compute_kv_bytes(model, 1001) - compute.compute_kv_bytes(model, 1000)
    assert compute.compute_kv_bytes_per_token(model, windows_full=True) == growth == 24_576


def test_recurrent_state_ignores_length_and_kv_bits():
    model = build_architecture(MAMBA)
    expected = 24 * 1536 * (16 * 4 + 4 * 2)
    assert (
        compute.compute_kv_bytes(model, 1) == compute.compute_kv_bytes(model, 10**6, 8) == expected
    )
    assert (
        compute.compute_kv_bytes_per_token(model)
        == compute.compute_attention_fraction(model, model.weights, 99)
        == 0
    )


def test_weight_bytes():
    assert (
        round(WeightPrecision.from_bits(16).compute_bytes(ParameterCounts(7 * 10**9)) / GIB, 2)
        == 13.04
    )


def test_active_parameters_exclude_unselected_experts():
    weights = build_architecture(DEEPSEEK_V3).weights
    assert (weights.total // 10**9, weights.active // 10**9) == (671, 37)


def test_score_matrix_bytes():
    assert compute.compute_score_matrix_bytes(8192) / GIB == 0.125
    assert round(compute.compute_score_matrix_bytes(1_000_000) / GIB, 2) == 1862.65


def test_gpt2_layer_flops_and_crossover():
    model = build_architecture(CLASSIC, vocab_size=50_257)
    assert compute.compute_linear_flops_per_token(model, model.weights) == 32 * 24 * 4096**2
    assert compute.compute_attention_flops(model, 8000) / 8000 == 32 * 2 * 4096 * 8000
    assert compute.find_crossover_tokens(model, model.weights) == 49_152
    shares = [
        compute.compute_attention_fraction(model, model.weights, k * 1000) for k in (8, 16, 32, 64)
    ]
    assert [round(100 * share, 1) for share in shares] == [14.0, 24.6, 39.4, 56.6]


def test_sliding_window_model_has_no_crossover():
    model = build_architecture(LLAMA_8B, model_type="mistral", sliding_window=4096)
    assert compute.find_crossover_tokens(model, model.weights) is None


@given(st.integers(1, 60), st.integers(1, 20), st.booleans())
def test_local_attention_flops_match_mask(tokens, span, is_chunked):
    local = {"attention_chunk_size" if is_chunked else "sliding_window": span}
    model = build_architecture(LLAMA_8B, num_hidden_layers=1, **local)
    pairs = sum(
        key // span == query // span if is_chunked else query - key < span
        for query in range(tokens)
        for key in range(query + 1)
    )
    # As in T^2 / 2, the diagonal counts half.
    assert 0 <= pairs - compute.compute_attention_flops(model, tokens) / (4 * 4096) <= tokens / 2


@pytest.mark.parametrize(("tokens", "weight"), [(100, 0.5999), (1000, 0.1293), (100_000, 0.0015)])
def test_key_weight_and_gap_for_half_weight(tokens, weight):
    assert round(compute.compute_key_weight(tokens, 5), 4) == weight
    assert compute.compute_key_weight(
        tokens, compute.compute_gap_for_half_weight(tokens)
    ) == pytest.approx(0.5)
