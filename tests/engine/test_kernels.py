import pytest
import torch

from leadline.engine import kernels
from leadline.engine.kernels import (
    AttentionParams,
    build_causal_bias,
    compute_attention,
    compute_causal_attention,
    merge_attention,
)


def build_qkv(queries, keys, *, batch=2, dtype=torch.float32, device="cpu"):
    torch.manual_seed(0)
    shapes = [(batch, 6, queries, 16), (batch, 2, keys, 16), (batch, 2, keys, 16)]
    return [torch.randn(shape).to(device, dtype) for shape in shapes]


def attend_reference(query, keys, values, params, bias=0.0):
    keys, values = (x.double().repeat_interleave(3, dim=1) for x in (keys, values))
    scores = query.double() @ keys.mT * params.scale
    if params.softcap:
        scores = torch.tanh(scores / params.softcap) * params.softcap
    scores = scores + bias
    return scores.softmax(-1) @ values, scores.logsumexp(-1)


def assert_close(partial, expected, tolerance=1e-5):
    for actual, reference in zip(partial, expected, strict=True):
        torch.testing.assert_close(actual.double(), reference, atol=tolerance, rtol=0)


@pytest.fixture(params=["fused", "tiles"])
def kernel(request, monkeypatch):
    monkeypatch.setattr(kernels, "_needs_tiles", lambda *_: request.param == "tiles")
    monkeypatch.setattr(kernels, "_TILE_KEYS", 32)
    monkeypatch.setattr(kernels, "_TILE_SCORES_ON_CPU", 200)


@pytest.mark.parametrize("queries", [1, 7])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.04)])
def test_merged_blocks_match_reference(kernel, queries, dtype, tolerance):
    query, keys, values = build_qkv(queries, 90, dtype=dtype)
    params = AttentionParams(0.3)
    halves = [
        compute_attention(query, keys[:, :, s], values[:, :, s], params)
        for s in (slice(9), slice(9, 90))
    ]
    assert_close(merge_attention(*halves), attend_reference(query, keys, values, params), tolerance)


@pytest.mark.parametrize("window_tokens", [None, 5])
def test_causal_attention(kernel, window_tokens):
    query, keys, values = build_qkv(40, 40)
    visible = torch.ones(40, 40).tril().triu(1 - (window_tokens or 40))
    params = AttentionParams(0.3, window_tokens=window_tokens)
    expected = attend_reference(query, keys, values, params, visible.log())
    assert_close(compute_causal_attention(query, keys, values, params), expected)


def test_fully_masked_block_has_zero_weight(kernel):
    query, keys, values = build_qkv(3, 20)
    bias = build_causal_bias(torch.full((2, 3), 100), torch.arange(20), 5, query.dtype)
    unmasked = compute_attention(query, keys, values, AttentionParams(0.3))
    merged = merge_attention(
        unmasked, compute_attention(query, 3 * keys, 3 * values, AttentionParams(0.3), bias)
    )
    assert_close(merged, attend_reference(query, keys, values, AttentionParams(0.3)))


def test_softcap():
    query, keys, values = build_qkv(4, 20)
    params = AttentionParams(1.0, softcap=2.0)
    assert_close(
        compute_attention(query, keys, values, params),
        attend_reference(query, keys, values, params),
    )


def test_tile_size_is_bounded(monkeypatch):
    sizes, softmax = [], torch.Tensor.softmax
    monkeypatch.setattr(
        torch.Tensor, "softmax", lambda x, d: sizes.append(x.numel()) or softmax(x, d)
    )
    compute_attention(*build_qkv(200, 10_000, batch=1), AttentionParams(1.0, softcap=2.0))
    assert sum(sizes) == 6 * 200 * 10_000
    assert max(sizes) <= kernels._TILE_SCORES_ON_CPU * 1.01


def test_cuda_kernel_signatures_and_shapes():
    """The meta device checks torch's signatures and shape rules, without a GPU."""
    query, keys, values = build_qkv(50, 50, dtype=torch.bfloat16, device="meta")
    bias = torch.zeros(2, 1, 50, 50, dtype=torch.bfloat16, device="meta")
    for output, logsumexp in (
        kernels._attend_cudnn(query, keys, values, 0.3, True),
        kernels._attend_flash(query, keys, values, 0.3, True),
        kernels._attend_memory_efficient(query, keys, values, 0.3, None, True),
        kernels._attend_memory_efficient(query, keys, values, 0.3, bias, False),
    ):
        assert output.shape == query.shape
        assert (logsumexp.shape, logsumexp.dtype) == (query.shape[:3], torch.float32)


@pytest.mark.parametrize(("queries", "keys"), [(8, 16), (5, 41), (9, 48)])
def test_chunked_cudnn_attention_matches_reference(queries, keys, monkeypatch):
    shapes = set()

    def attend_fake_cudnn(query, keys, values, scale, is_causal):
        shapes.add((query.shape[2] % 4, keys.shape[2], keys.is_contiguous()))
        return kernels._attend_fused(query, keys, values, scale, None, is_causal)

    monkeypatch.setattr(kernels, "_attend_cudnn", attend_fake_cudnn)
    monkeypatch.setattr(kernels, "CUDNN_KEYS", 16)
    monkeypatch.setattr(kernels, "_CUDNN_QUERY_STEP", 4)
    arguments = (*build_qkv(queries, keys), AttentionParams(0.3))
    assert_close(kernels._attend_cudnn_chunked(*arguments), attend_reference(*arguments))
    assert shapes == {(0, 16, True)}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("tokens", [50, kernels.CUDNN_KEYS, kernels.CUDNN_KEYS + 77])
@pytest.mark.parametrize("window_tokens", [None, 5])
def test_cuda_kernels_match_reference(tokens, window_tokens):
    query, keys, values = build_qkv(tokens, tokens, batch=1, dtype=torch.bfloat16, device="cuda")
    params = AttentionParams(1.0, window_tokens=window_tokens)
    visible = torch.ones(tokens, tokens, device="cuda").tril().triu(1 - (window_tokens or tokens))
    expected = attend_reference(query, keys, values, params, visible.log())
    assert_close(compute_causal_attention(query, keys, values, params), expected, 0.04)
    expected = attend_reference(query, keys, values, params)
    assert_close(compute_attention(query, keys, values, params), expected, 0.04)
