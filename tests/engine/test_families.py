import pytest

from leadline.engine.config import GenerationOptions
from leadline.engine.model_runner import DENSE_MODEL_TYPES, MOE_MODEL_TYPES
from tests.engine.tiny import (
    assert_equals_generate,
    build_engine,
    build_tiny_model,
    generate_reference,
    run_engine,
    sample_tokens,
)


@pytest.mark.parametrize("family", sorted(DENSE_MODEL_TYPES | MOE_MODEL_TYPES))
def test_prefix_sharing_matches_generate(family, device):
    model = build_tiny_model(family)
    engine = build_engine(model, device)
    assert engine.shares_prefixes
    engine._prefiller.runner.chunk_tokens = 50
    document = sample_tokens(130, seed=1)
    prompts = [document + sample_tokens(length, seed=length) for length in (1, 9, 45)]
    results = assert_equals_generate(engine, model, prompts, 10)
    assert len({tuple(result.token_ids) for result in results}) == len(prompts)
    assert_equals_generate(engine, model, [document[:100] + sample_tokens(5, seed=2)], 10)


@pytest.mark.parametrize("rope_type", ["linear", "yarn", "llama3"])
def test_scaled_rope_shares_prefix(rope_type):
    rope = {"rope_type": rope_type, "rope_theta": 1e4, "factor": 4.0}
    if rope_type != "linear":
        rope["original_max_position_embeddings"] = 64
    if rope_type == "llama3":
        rope |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    model = build_tiny_model(rope_parameters=rope, max_position_embeddings=256)
    engine = build_engine(model)
    assert engine.shares_prefixes
    document = sample_tokens(150, seed=1)
    assert_equals_generate(engine, model, [[*document, 5], [*document, 6, 7]], 8)


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("mamba", {"num_key_value_heads": None, "state_size": 4}),
        ("bloom", {"num_key_value_heads": None}),
        ("lfm2", {"layer_types": ["conv", "full_attention", "conv"]}),
        (
            "llama",
            {
                "rope_parameters": {"rope_type": "dynamic", "rope_theta": 1e4, "factor": 4.0},
                "max_position_embeddings": 32,
            },
        ),
    ],
)
def test_other_architectures_use_generate_fallback(family, changes, device):
    model = build_tiny_model(family, **changes)
    engine = build_engine(model, device)
    assert not engine.shares_prefixes
    prompts = [sample_tokens(40, seed=1) + sample_tokens(n, seed=n) for n in (3, 7)]
    results = assert_equals_generate(engine, model, prompts, 6)
    eos_id = results[0].token_ids[3]
    assert not assert_equals_generate(engine, model, prompts, 6, [eos_id])[0].is_truncated


def test_fallback_streams_and_ignores_sampling_defaults():
    model = build_tiny_model("bloom", num_key_value_heads=None)
    prompt = sample_tokens(200, seed=1)
    greedy = generate_reference(model, prompt, 8)
    model.generation_config.repetition_penalty = 5.0
    assert generate_reference(model, prompt, 8) != greedy
    streamed = []
    [output] = run_engine(
        build_engine(model), [prompt], 8, on_token=lambda _, t: streamed.append(t)
    )
    assert output.token_ids == streamed == greedy


def test_fallback_memory_estimate_includes_score_matrix(monkeypatch):
    monkeypatch.setattr("leadline.engine.memory.get_free_bytes", lambda _: 100_000_000)
    prompts = [sample_tokens(2000, seed=1)]
    [failure] = build_engine(build_tiny_model("bloom", num_key_value_heads=None)).generate(
        prompts, GenerationOptions(1)
    )
    assert failure.error.kind == "out_of_memory"
    run_engine(build_engine(build_tiny_model("gemma2")), prompts, 1)
