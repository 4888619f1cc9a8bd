import copy
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AttentionInterface

from leadline.core.errors import InputError
from leadline.engine.config import CachePolicy, GenerationOptions
from leadline.engine.kv_store import Fp8KVStore
from leadline.engine.model_runner import DENSE_MODEL_TYPES, MOE_MODEL_TYPES, ModelRunner
from tests.engine.tiny import (
    assert_equals_generate,
    build_engine,
    build_tiny_model,
    compute_reference_losses,
    record_passes,
    run_engine,
    sample_tokens,
)

SINKS = CachePolicy("sinks", 40)
WINDOW = CachePolicy("window", 40)
FP8 = CachePolicy(is_fp8=True)


@torch.inference_mode()
def compute_stepwise_losses(model, tokens, policy):
    """Compute losses token by token, caching unrotated keys and rotating them at every step."""
    model, kv_cache = copy.deepcopy(model), {}
    llama = sys.modules[type(model).__module__]

    def attend_with_eviction(module, query, key, value, mask, scaling, **_):
        past = [*kv_cache.get(module.layer_idx, []), (key, value)]
        if len(past) > policy.tokens:
            del past[policy.sink_tokens]
        kv_cache[module.layer_idx] = past
        keys, values = (torch.cat(part, dim=2) for part in zip(*past, strict=True))
        cos, sin = model.model.rotary_emb(keys, torch.arange(len(past))[None])
        keys, _ = llama.apply_rotary_pos_emb(keys, keys, cos, sin)
        query, _ = llama.apply_rotary_pos_emb(query, query, cos[:, -1:], sin[:, -1:])
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(query, keys, values, scale=scaling, enable_gqa=True).transpose(1, 2), None

    AttentionInterface.register("by_definition", attend_with_eviction)
    model.set_attn_implementation("by_definition")
    logits = [model(torch.tensor([[token]]), use_cache=False).logits[0] for token in tokens[:-1]]
    target_ids = torch.tensor(tokens[1:])
    return torch.nn.functional.cross_entropy(
        torch.cat(logits), target_ids, reduction="none"
    ).numpy()


@pytest.mark.parametrize("policy", [SINKS, WINDOW])
def test_any_chunk_size_matches_reference(llama, policy):
    tokens = sample_tokens(90, seed=1)
    expected = compute_stepwise_losses(llama, tokens, policy)
    assert np.abs(expected - compute_reference_losses(llama, tokens))[45:].mean() > 0.1
    for chunk_tokens in (7, 256):
        engine = build_engine(llama, policy=policy)
        engine._prefiller.runner.chunk_tokens = chunk_tokens
        assert engine.compute_losses(tokens).nats == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize(
    "family", sorted((DENSE_MODEL_TYPES | MOE_MODEL_TYPES) - {"gpt2", "gemma3"})
)
def test_sinks_and_recent_tokens_are_contiguous_in_every_family(family):
    """With one layer, keys do not depend on earlier tokens, so a recomputed window is exact."""
    kinds = {"cohere2": "sliding", "olmo3": "full"}
    kinds |= {"gemma2": "full", "gemma3_text": "sliding", "ministral": "sliding", "qwen2": "full"}
    changes = {"layer_types": [f"{kinds[family]}_attention"]} if family in kinds else {}
    model, tokens = (
        build_tiny_model(family, num_hidden_layers=1, **changes),
        sample_tokens(120, seed=1),
    )
    losses = build_engine(model, policy=SINKS).compute_losses(tokens).nats
    for end in (41, 77, 119):
        expected = compute_reference_losses(model, tokens[:4] + tokens[end - 36 : end + 1])
        assert losses[end - 1] == pytest.approx(expected[-1], abs=2e-4)


@pytest.mark.parametrize("family", ["cohere2", "gemma3", "olmo3", "smollm3"])
def test_rope_is_detected_per_layer(family):
    model, tokens = build_tiny_model(family), sample_tokens(100, seed=1)
    windowed = copy.deepcopy(model)
    age = torch.arange(99)[:, None] - torch.arange(99)
    mask = ((age >= 0) & (age < 20))[None, None]
    with torch.inference_mode():
        logits = windowed(torch.tensor([tokens[:-1]]), attention_mask=mask).logits[0]
    expected = -logits.log_softmax(-1)[range(99), tokens[1:]]
    losses = build_engine(model, policy=CachePolicy("window", 20)).compute_losses(tokens)
    assert losses.nats == pytest.approx(expected.numpy(), abs=5e-4)


def test_precision_is_stable_after_billion_tokens(llama):
    tokens, engine = sample_tokens(200, seed=1), build_engine(llama, policy=SINKS)
    with torch.inference_mode():
        last = []
        for skipped_tokens in (0, 36 * 30_000_000):
            stream = engine._create_stream()
            stream.reserve_slots(200)
            for arguments in stream.iter_chunks(np.array(tokens[:40])):
                stream.runner.run_prefill(*arguments)
            stream.processed_tokens += skipped_tokens
            chunks = stream.iter_chunks(np.array(tokens[40:]))
            last.append([stream.runner.compute_logits(*arguments, 1) for arguments in chunks][-1])
    assert last[0].numpy() == pytest.approx(last[1].numpy(), abs=1e-4)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("llama", {}),
        ("gemma2", {"final_logit_softcapping": 2.0}),
        ("mamba", {"num_key_value_heads": None, "state_size": 4}),
        ("opt", {"num_key_value_heads": None, "ffn_dim": 32}),
        ("falcon_h1", {"lm_head_multiplier": 0.5, "mamba_d_ssm": 32, "mamba_n_heads": 4}),
    ],
)
def test_losses_match_reference_with_bounded_logits(family, changes):
    small_scan = {"mamba_d_state": 4, "mamba_chunk_size": 16} if family == "falcon_h1" else {}
    model, tokens = build_tiny_model(family, **changes, **small_scan), sample_tokens(300, seed=1)
    engine, rows, steps = build_engine(model), [], []
    head = engine._model.get_output_embeddings()
    head.register_forward_hook(lambda _, __, logits: rows.append(logits.shape[1]))
    losses = engine.compute_losses(tokens, steps.append)
    assert losses.nats == pytest.approx(compute_reference_losses(model, tokens), abs=5e-4)
    assert rows == steps == [256, 43]


def test_cache_size_is_constant_and_halved_by_fp8(llama):
    model = copy.deepcopy(llama).bfloat16()
    token_bytes = 2 * 3 * 2 * 16 * 2

    def get_cache_bytes(policy, tokens):
        return (
            build_engine(model, policy=policy)
            .compute_losses(sample_tokens(tokens, seed=1))
            .cache_bytes
        )

    assert get_cache_bytes(SINKS, 50) == get_cache_bytes(SINKS, 500) == 40 * token_bytes
    assert get_cache_bytes(CachePolicy(), 100) == 2 * get_cache_bytes(FP8, 100) == 100 * token_bytes
    assert get_cache_bytes(CachePolicy("sinks", 40, is_fp8=True), 500) == 20 * token_bytes


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_fp8_decoding_matches_torch_and_saturates(llama, dtype):
    with torch.inference_mode():
        store = Fp8KVStore(ModelRunner(copy.deepcopy(llama).to(dtype)))
        codes = torch.tensor([c for c in range(-128, 127) if c != -1], dtype=torch.int8)
        codes = codes.expand(2, 2, 1, -1)
        unpacked, huge = store.unpack_kv(0, codes), torch.full((2, 1, 16), 6e4, dtype=dtype)
        assert torch.equal(unpacked, codes.view(torch.float8_e4m3fn).to(dtype) * store._scales[0])
        assert torch.equal(store.pack_kv(0, huge, unpacked[1, ..., :16])[1], codes[1, ..., :16])
        assert (
            store.unpack_kv(0, store.pack_kv(0, huge, huge))[1] == 448 * store._scales[0, 1]
        ).all()


@pytest.mark.parametrize(("gain", "dim", "size"), [(1, 24, None), (1000, 16, 40), (0.01, 16, None)])
def test_fp8_error_is_independent_of_value_scale(gain, dim, size):
    model, tokens = build_tiny_model(head_dim=dim), sample_tokens(150, seed=1)
    policy = CachePolicy("sinks" if size else "full", size)
    exact = build_engine(model, policy=policy).compute_losses(tokens).nats
    for layer in model.model.layers:
        layer.self_attn.v_proj.weight.data *= gain
        layer.self_attn.o_proj.weight.data /= gain
    error = (
        build_engine(model, policy=replace(policy, is_fp8=True)).compute_losses(tokens).nats - exact
    )
    assert 0.001 < np.abs(error).mean() < 0.25
    assert abs(error.mean()) < 0.06


def test_prompts_within_cache_size_match_generate(llama):
    engine, document = build_engine(llama, policy=CachePolicy("sinks", 100)), sample_tokens(70, 1)
    prompts = [document + sample_tokens(n, seed=n + 1) for n in (1, 9, 20)]
    results = assert_equals_generate(engine, llama, prompts, 10)
    assert sorted(result.cached_tokens for result in results) == [0, 70, 70]
    assert assert_equals_generate(engine, llama, [document], 10)[0].cached_tokens == 69


@pytest.mark.parametrize("policy", [SINKS, WINDOW, FP8])
def test_batch_prefills_once_and_matches_single_prompts(llama, policy):
    first, second = sample_tokens(600, seed=1), sample_tokens(25, seed=2)
    endings = [[5], [5, 6, 7], [5, 6, 8], [9] * 30, []]
    prompts = [document + ending for ending in endings for document in (first, second)]
    engine = build_engine(llama, policy=policy)
    pass_sizes = record_passes(engine)
    batched = [output.token_ids for output in run_engine(engine, prompts, 4)]
    assert sum(pass_sizes) < 625 + 250
    unbatched = [
        run_engine(build_engine(llama, policy=policy), [x], 4)[0].token_ids for x in prompts
    ]
    assert batched == unbatched
    assert len({tuple(output) for output in batched}) > 5


def test_output_after_eviction_is_greedy_and_reusable(llama):
    engine, prompt = build_engine(llama, policy=SINKS), sample_tokens(35, seed=1)
    [output] = run_engine(engine, [prompt], 12)
    for index in (0, 11):
        before = prompt + output.token_ids[:index]
        losses = [engine.compute_losses([*before, token]).nats[-1] for token in output.token_ids]
        assert losses[index] == min(losses)
    turn = [*prompt, *output.token_ids, 3, 4]
    [later] = run_engine(engine, [turn], 3)
    assert later.cached_tokens == 46
    assert later.token_ids == run_engine(build_engine(llama, policy=SINKS), [turn], 3)[0].token_ids


def test_interrupt_leaves_stream_consistent(llama):
    engine, prompt = build_engine(llama, policy=FP8), sample_tokens(50, seed=1)
    [expected] = run_engine(engine, [prompt], 5)

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(
            engine.generate(
                [sample_tokens(50, seed=2)], GenerationOptions(5, on_token=raise_interrupt)
            )
        )
    assert run_engine(engine, [prompt], 5)[0].token_ids == expected.token_ids


def test_bounded_cache_fits_where_full_cache_does_not(llama, monkeypatch):
    monkeypatch.setattr("leadline.engine.memory.get_free_bytes", lambda _: 1_200_000)
    prompt = sample_tokens(600, seed=1)
    [failure] = build_engine(llama).generate([prompt], GenerationOptions(1))
    assert failure.error.kind == "out_of_memory"
    run_engine(build_engine(llama, policy=SINKS), [prompt], 1)


def test_unsupported_models_raise_with_cause():
    with pytest.raises(InputError, match="learned position embeddings"):
        build_engine(build_tiny_model("gpt2"), policy=SINKS)
    with pytest.raises(InputError, match="mamba"):
        build_engine(build_tiny_model("mamba", num_key_value_heads=None), policy=FP8)
    with pytest.raises(InputError, match="no positions past 32"):
        build_engine(build_tiny_model("gpt2", max_position_embeddings=32)).compute_losses(
            sample_tokens(40, 1)
        )
