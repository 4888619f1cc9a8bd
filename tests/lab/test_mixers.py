"""Attention patterns and recurrences against reference implementations, and their cost."""

from itertools import product

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention, silu, softplus
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from leadline.lab import attention_schemes, mixers
from leadline.lab.config import DEFAULT_DESIGNS, LabSettings, parse_design
from leadline.lab.decoder import compute_vocab_size
from leadline.lab.training import ResourceProfiler, create_decoder, measure_forward_cost

WINDOW, SINKS = 5, 2
SCHEMES = {
    "none": attention_schemes.PositionScheme,
    "alibi": attention_schemes.AlibiPositions,
    "shaw": lambda: attention_schemes.ShawPositions(9, 4),
    "rope": lambda: attention_schemes.RotaryPositions([1, 0.1]),
}
PATTERNS = {
    "full": (attention_schemes.FullPattern(), lambda i, j, global_indices: True),
    "sliding": (
        attention_schemes.SlidingPattern(WINDOW),
        lambda i, j, global_indices: i - j < WINDOW,
    ),
    "sinks": (
        attention_schemes.SinkPattern(WINDOW, SINKS),
        lambda i, j, global_indices: i - j < WINDOW or j < SINKS,
    ),
    "longformer": (
        attention_schemes.LongformerPattern(WINDOW),
        lambda i, j, global_indices: i - j < WINDOW or i in global_indices or j in global_indices,
    ),
}


@pytest.fixture(autouse=True)
def seeded_no_grad():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.mark.parametrize(("name", "scheme"), list(product(PATTERNS, SCHEMES)))
@pytest.mark.parametrize("tokens", [3, 18])
def test_pattern_matches_per_query_reference(name, scheme, tokens):
    (pattern, is_visible), scheme = PATTERNS[name], SCHEMES[scheme]()
    query, key, value = torch.randn(3, 2, 4, tokens, 4)
    global_pos = torch.tensor([[1, tokens - 1], [2 * tokens // 3, 0]])
    output = pattern(scheme, query, key, value, global_pos)
    for row, i in product(range(2), range(tokens)):
        visible = [j for j in range(i + 1) if is_visible(i, j, global_pos[row].tolist())]
        key_pos = torch.arange(len(visible)) if name == "sinks" else torch.tensor(visible)
        q, k, v = query[[row]][:, :, [i]], key[[row]][:, :, visible], value[[row]][:, :, visible]
        weights = scheme.compute_scores(q, k, key_pos[-1:], key_pos).softmax(-1)
        assert_close(
            output[row, :, i], scheme.aggregate_values(weights, v, key_pos[-1:], key_pos)[0, :, 0]
        )


@pytest.mark.parametrize("kv_heads", [4, 2, 1])
def test_grouped_attention_matches_torch(kv_heads):
    attention = mixers.Attention(
        16, kv_heads, attention_schemes.PositionScheme(), attention_schemes.FullPattern()
    )
    hidden = torch.randn(2, 9, 16)
    parts = attention.project(hidden).split([16, 4 * kv_heads, 4 * kv_heads], -1)
    heads = (part.view(2, 9, -1, 4).transpose(1, 2) for part in parts)
    mixed = scaled_dot_product_attention(*heads, is_causal=True, enable_gqa=True)
    assert_close(attention(hidden, None), attention.output(mixed.transpose(1, 2).flatten(2)))


@pytest.mark.parametrize("chunk_tokens", [1, 4, 64])
def test_retention_matches_recurrence(chunk_tokens):
    query, key, value = torch.randn(3, 1, 4, 11, 2)
    output = mixers.compute_retention(query, key, value, chunk_tokens)
    for head, decay in enumerate([31 / 32, 63 / 64, 127 / 128, 255 / 256]):
        state = torch.zeros(2, 2)
        for n in range(11):
            state = decay * state + key[0, head, n].outer(value[0, head, n])
            assert_close(output[0, head, n], query[0, head, n] @ state)


def test_rwkv_matches_decaying_average():
    mixer, hidden = mixers.Rwkv(8, 0, 1), torch.randn(1, 6, 8)
    inner = mixer.inner
    (gate,), (key,), (value,), _ = inner.extract_key_value(hidden)
    for t in range(6):
        past = [key[i] - (t - 1 - i) * inner.time_decay.exp() for i in range(t)]
        weights = torch.stack([*past, key[t] + inner.time_first]).softmax(0)
        expected = inner.output(gate[t] * (weights * value[: t + 1]).sum(0))
        assert_close(mixer(hidden, None)[0, t], expected)


def test_mamba_matches_selective_state_space():
    mixer, hidden = mixers.Mamba(16), torch.randn(1, 6, 16)
    inner, state = mixer.inner, torch.zeros(16, 8)
    inputs, gates = inner.in_proj(hidden[0]).chunk(2, -1)
    for t, x in enumerate(silu(inner.conv1d(inputs.T)[:, :6]).T):
        step, b, c = inner.x_proj(x).split([1, 8, 8])
        step = softplus(inner.dt_proj(step))[:, None]
        state = (-step * inner.A_log.exp()).exp() * state + step * x.outer(b)
        expected = inner.out_proj((state @ c + inner.D * x) * silu(gates[t]))
        assert_close(mixer(hidden, None)[0, t], expected, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("design", DEFAULT_DESIGNS, ids=lambda design: design.name)
def test_decoder_is_causal(design):
    decoder = create_decoder(design, LabSettings(72, 5, width=16), 9, scale_factor=2).eval()
    tokens = torch.randint(compute_vocab_size(9) - 1, (1, 72)).repeat(4, 1)
    changed_pos = [2, 30, 66]
    tokens[[1, 2, 3], changed_pos] += 1
    logits, _ = decoder(tokens, torch.tensor([[20, 30, 50]] * 4))
    for row, pos in enumerate(changed_pos, 1):
        assert_close(logits[row, :pos], logits[0, :pos], atol=1e-6, rtol=0)
        assert (logits[row, pos + 1] - logits[0, pos + 1]).abs().max() > 1e-5


def count_flops(pattern, tokens):
    vectors = torch.zeros(1, 4, tokens, 4)
    with FlopCounterMode(display=False) as counter:
        pattern(
            attention_schemes.PositionScheme(), vectors, vectors, vectors, torch.tensor([[3, 7]])
        )
    return counter.get_total_flops()


@pytest.mark.parametrize(
    ("name", "keys"),
    [("full", None), ("sliding", 10), ("sinks", 10 + SINKS), ("longformer", 10 + 2 + 2)],
)
@pytest.mark.parametrize("tokens", [40, 400])
def test_local_patterns_skip_masked_flops(name, keys, tokens):
    """Each scored pair costs two matmuls of two FLOPs for each of 16 channels."""
    assert count_flops(PATTERNS[name][0], tokens) == 2 * 2 * 16 * tokens * (keys or tokens)


@pytest.mark.parametrize("name", ["sliding", "shaw+sinks", "alibi+longformer", "retnet", "full"])
def test_only_full_attention_scales_superlinearly(name):
    short, long = (
        measure_forward_cost(parse_design(name), LabSettings(), 9, n) for n in (256, 512)
    )
    assert (long.peak_bytes > 2.1 * short.peak_bytes) == (name == "full")
    assert (long.flops > 2.1 * short.flops) == (name == "full")


def test_profiler_counts_matmuls_and_excludes_freed_tensors():
    weight = torch.ones(10, 100)
    with ResourceProfiler([weight]) as profiler:
        for _ in range(3):
            (weight.T @ weight).view(-1)
    assert (profiler.flops, profiler.peak_bytes) == (3 * 2 * 100 * 100 * 10, 4 * 100 * 100)


@pytest.mark.parametrize(
    ("name", "elements_per_layer"),
    {
        "full": 2 * 32 * 1000,
        "grouped": 32 * 1000,
        "multi-query": 16 * 1000,
        "sliding": 2 * 32 * 16,
        "sinks": 2 * 32 * 20,
        "longformer": 2 * 32 * 1000,
        "retnet": 4 * 8 * 8,
        "rwkv": 4 * 32,
        "mamba": 32 * (8 + 3),
    }.items(),
)
def test_cache_bytes_by_design(name, elements_per_layer):
    decoder = create_decoder(parse_design(name), LabSettings(), 9)
    assert decoder.compute_cache_bytes(1000) == 2 * 4 * elements_per_layer


def test_only_mimetic_mamba_retains_first_token_at_init():
    hidden = torch.randn(2, 24, 32)
    hidden[1, 1:] = hidden[0, 1:]

    def measure_first_token_effect(name):
        last = (
            create_decoder(parse_design(name), LabSettings(), 9)
            .layers[0]
            .mixer(hidden, None)[:, -1]
        )
        return (last[0] - last[1]).norm() / last.norm()

    assert measure_first_token_effect("mamba") > 100 * measure_first_token_effect("mamba-plain") > 0
