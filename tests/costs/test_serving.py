from dataclasses import replace

import pytest

from leadline.core.errors import InputError
from leadline.costs.compute import compute_kv_bytes
from leadline.costs.serving import Deployment, Hardware, WeightPrecision, resolve_hardware
from tests.costs.configs import DEEPSEEK_V3, GPT_OSS_20B, LLAMA_8B, build_architecture

IDEAL = Hardware("ideal", 80, tflops=1000, bandwidth_gb_s=2000, efficiency=1)


def build_deployment(values, **hardware):
    model = build_architecture(values)
    return Deployment(
        model, model.weights, WeightPrecision.from_bits(16), 16, replace(IDEAL, **hardware)
    )


def test_max_sequences_fill_free_memory():
    deployment = build_deployment(LLAMA_8B)
    assert deployment.free_bytes == 72 * 2**30 - 2 * 8_030_261_248
    assert (
        deployment.count_max_sequences(8192),
        deployment.count_max_sequences(131_072, paged=False),
    ) == (
        57,
        3,
    )
    assert build_deployment(LLAMA_8B, memory_gib=8).count_max_sequences(1) == 0


def test_paged_cache_rounds_up_to_blocks():
    assert compute_kv_bytes(build_architecture(LLAMA_8B), 17, block_tokens=16) == 32 * 131_072
    assert (
        compute_kv_bytes(build_architecture(GPT_OSS_20B), 1024, block_tokens=16)
        == (1024 + 144) * 24_576
    )


@pytest.mark.parametrize(
    ("values", "gpus", "copies"), [(LLAMA_8B, 8, 1), (LLAMA_8B, 16, 2), (DEEPSEEK_V3, 8, 8)]
)
def test_gpus_beyond_kv_heads_replicate_cache(values, gpus, copies):
    model = build_architecture(values)
    assert compute_kv_bytes(model, 1000, gpus=gpus) == copies * compute_kv_bytes(model, 1000)


def test_long_prefill_is_compute_bound():
    flops = 2 * 6.98e9 * 8192 + 32 * 2 * 4096 * 8192**2
    assert build_deployment(LLAMA_8B).estimate_first_token_s(8192) == pytest.approx(
        flops / 1e15, rel=0.001
    )
    halved = build_deployment(LLAMA_8B, efficiency=0.5)
    assert halved.estimate_first_token_s(8192) == pytest.approx(flops / 5e14, rel=0.001)


def test_decode_step_reads_weights_once_and_every_cache():
    read_bytes = 2 * (8_030_261_248 - 128_256 * 4096) + 4 * 2**30
    assert build_deployment(LLAMA_8B).estimate_decode_tokens_per_s(8192, 4) == pytest.approx(
        2e12 / read_bytes
    )


def test_larger_batch_reads_more_experts():
    deployment = build_deployment(GPT_OSS_20B)
    assert deployment.estimate_decode_tokens_per_s(1, 1) == pytest.approx(
        2e12 / (2 * 3.61e9), rel=0.01
    )
    assert deployment.estimate_decode_tokens_per_s(1, 64) == pytest.approx(
        2e12 / (2 * 20.3e9), rel=0.01
    )


@pytest.mark.parametrize("name", ["a100", "A100-80GB", "NVIDIA A100"])
def test_gpu_name_is_normalized(name):
    assert Hardware.named(name).memory_gib == 80


def test_resolve_hardware_overrides_only_named_gpu():
    assert resolve_hardware("l4", memory_gib=22).tflops == 121
    assert resolve_hardware(None, memory_gib=22).estimate_time_s(1, 1) is None
    with pytest.raises(InputError, match="`memory_gib`"):
        resolve_hardware(None, tflops=100, bandwidth_gb_s=900)
