"""Tests that need a GPU. Tests that use the `device` fixture also run on one if available."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from leadline.engine import kernels
from leadline.engine.config import GenerationOptions
from leadline.engine.model_runner import DENSE_MODEL_TYPES, MOE_MODEL_TYPES
from tests.engine.tiny import (
    assert_equals_generate,
    build_engine,
    build_tiny_model,
    generate_reference,
    record_passes,
    run_engine,
    sample_tokens,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

DOCUMENTS = [sample_tokens(140, seed) for seed in (1, 2)]
PROMPTS = [text + sample_tokens(length, seed=length) for text in DOCUMENTS for length in (2, 9, 20)]


@pytest.mark.parametrize("family", sorted(DENSE_MODEL_TYPES))
def test_graph_replay_matches_generate(family):
    model = build_tiny_model(family)
    engine = build_engine(model, "cuda")
    pass_sizes = record_passes(engine)
    assert_equals_generate(engine, model, PROMPTS[1:4], 70)
    assert len(pass_sizes) < 10


def test_graph_replay_handles_finished_and_single_rows(llama):
    engine = build_engine(llama, "cuda")
    eos_ids = [generate_reference(llama, PROMPTS[row], 9)[step] for row, step in ((1, 2), (4, 5))]
    assert_equals_generate(engine, llama, PROMPTS, 60, eos_ids)
    [output] = assert_equals_generate(engine, llama, PROMPTS[:1], 20)
    assert_equals_generate(engine, llama, [[*PROMPTS[0], *output.token_ids, 5]], 20)


@torch.inference_mode()
def compute_mean_regret(model, prompts, results):
    """Return the mean gap between the float32 model's top logit and each chosen token's logit."""
    exact, regrets = copy.deepcopy(model).cuda(), []
    for prompt, result in zip(prompts, results, strict=True):
        token_ids = torch.tensor(prompt + result.token_ids, device="cuda")
        logits = exact(token_ids[None, :-1]).logits[0, len(prompt) - 1 :]
        regrets.append(logits.amax(1) - logits.gather(1, token_ids[len(prompt) :, None])[:, 0])
    return float(torch.cat(regrets).mean() / logits.std())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("family", "changes"),
    [
        *(
            (family, {})
            for family in ("gemma2", "gemma3_text", "gpt2", "qwen2", *sorted(MOE_MODEL_TYPES))
        ),
        *(("llama", {"head_dim": dim}) for dim in (20, 64, 128, 256)),
    ],
)
def test_half_precision_matches_float32_ranking(family, changes, dtype):
    """Flash and cuDNN do not support float32. The regret of a wrong token is about 2."""
    model = build_tiny_model(
        family, **changes, initializer_range=0.1, max_position_embeddings=32_768
    )
    half = copy.deepcopy(model)
    for weight, rounded in zip(model.parameters(), half.parameters(), strict=True):
        rounded.data = weight.data.to(dtype)
        weight.data = rounded.data.float()
    document = sample_tokens(19_000 if family == "llama" else 3000, seed=1)
    prompts = [document + sample_tokens(length, seed=length) for length in (2, 9, 200)]
    engine = build_engine(half, "cuda")
    assert compute_mean_regret(model, prompts, run_engine(engine, prompts, 24)) < 0.1
    assert compute_mean_regret(model, prompts[:1], run_engine(engine, prompts[:1], 24)) < 0.1


def test_failed_capture_leaves_gpu_usable(llama):
    engine, stream = build_engine(llama, "cuda"), torch.cuda.current_stream()
    hook = engine._model.get_input_embeddings().register_forward_pre_hook(
        lambda *_: torch.cuda.current_stream().synchronize()
    )
    assert_equals_generate(engine, llama, PROMPTS, 12)
    assert torch.cuda.current_stream() == stream
    hook.remove()
    pass_sizes = record_passes(engine)
    assert_equals_generate(engine, llama, PROMPTS, 12)
    assert len(pass_sizes) < 10
    assert torch.rand(4, device="cuda").isfinite().all()


def test_engine_is_thread_safe(llama):
    engine = build_engine(llama, "cuda", cache_bytes=0)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda prompt: run_engine(engine, [prompt], 12), PROMPTS * 4))
    assert [x.token_ids for [x] in results] == [
        generate_reference(llama, x, 12) for x in PROMPTS
    ] * 4


def test_cudnn_shape_count_is_independent_of_length(monkeypatch):
    shapes, cudnn = set(), kernels._attend_cudnn

    def record_shapes(query, keys, *arguments, **options):
        shapes.add((query.shape, query.stride(), keys.shape, keys.stride()))
        return cudnn(query, keys, *arguments, **options)

    monkeypatch.setattr(kernels, "_attend_cudnn", record_shapes)
    engine = build_engine(build_tiny_model(head_dim=64).bfloat16(), "cuda")
    for tokens in (18_000, 18_111, 26_222):
        run_engine(engine, [sample_tokens(tokens, seed=tokens)], 1)
    assert len(shapes) == (3 if torch.cuda.get_device_capability()[0] >= 9 else 0)


def test_reserved_memory_is_stable_across_calls(llama):
    engine, reserved_bytes = build_engine(llama, "cuda", cache_bytes=0), []
    for _ in range(20):
        run_engine(engine, PROMPTS, 12)
        reserved_bytes.append(torch.cuda.memory_reserved())
    assert reserved_bytes[-1] <= reserved_bytes[2]


def test_oversized_request_fails_before_forward_pass(llama):
    engine = build_engine(llama, "cuda")
    pass_sizes = record_passes(engine)
    [failure] = engine.generate(PROMPTS[:1], GenerationOptions(10**9))
    assert (failure.error.kind, pass_sizes) == ("out_of_memory", [])
