"""Tiny random models, and transformers' greedy decoding as the reference for the engine."""

import copy
import random

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from leadline.engine.config import GenerationOptions, GenerationOutput
from leadline.engine.generation import Engine

VOCAB_SIZE = 97
WINDOW = {"sliding_window": 37}
ALTERNATING = WINDOW | {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
SHAPE = {
    "vocab_size": VOCAB_SIZE,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 8192,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": 0,
    # At the default of 0.02, a model repeats one token regardless of attention, so no test fails.
    "initializer_range": 0.2,
    "tie_word_embeddings": False,
}
FEATURES = {
    "cohere2": ALTERNATING,
    "gemma2": ALTERNATING | {"attn_logit_softcapping": 2.0, "query_pre_attn_scalar": 9},
    "gemma3_text": ALTERNATING | {"query_pre_attn_scalar": 9},
    "gpt2": {"num_key_value_heads": None, "scale_attn_by_inverse_layer_idx": True},
    "gpt_neox": {"num_key_value_heads": None},
    "granite": {"attention_multiplier": 0.3},
    "ministral": ALTERNATING,
    "mistral": WINDOW,
    "mixtral": WINDOW,
    "olmo3": ALTERNATING,
    "phi3": WINDOW,
    "qwen2": ALTERNATING | {"use_sliding_window": True},
    "qwen2_moe": EXPERTS | {"shared_expert_intermediate_size": 32},
    "qwen3": {"head_dim": 24},
    "qwen3_moe": EXPERTS,
    "smollm3": {"no_rope_layer_interval": 2},
    "starcoder2": WINDOW,
}


def build_tiny_model(family="llama", *, seed=0, **changes):
    torch.manual_seed(seed)
    if family == "gemma3":
        vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
        vision |= {"num_attention_heads": 1, "image_size": 28, "patch_size": 14}
        settings = {"text_config": SHAPE | FEATURES["gemma3_text"], "vision_config": vision}
        settings |= {"mm_tokens_per_image": 4, "initializer_range": 0.2}
        settings |= {"tie_word_embeddings": False}
    else:
        settings = SHAPE | FEATURES.get(family, {}) | changes
        if settings["num_key_value_heads"] is None:
            del settings["num_key_value_heads"], settings["head_dim"]
    config = AutoConfig.for_model(family, **settings)
    attention = {"attn_implementation": "eager"} if family == "gemma2" else {}
    return AutoModelForCausalLM.from_config(config, **attention).eval()


def build_engine(model, device="cpu", **options):
    return Engine(copy.deepcopy(model).to(device), **options)


def sample_tokens(count, seed):
    return random.Random(seed).choices(range(1, VOCAB_SIZE), k=count)


def generate_reference(model, prompt, output_tokens, eos_ids=()):
    ids = torch.tensor([prompt])
    # Dynamic RoPE keeps the frequencies of its longest sequence, so each call needs a new copy.
    output = (
        copy.deepcopy(model)
        .generate(
            ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,
            max_new_tokens=output_tokens,
            eos_token_id=list(eos_ids) or None,
        )[0, len(prompt) :]
        .tolist()
    )
    return [token for token in output if token not in eos_ids]


@torch.inference_mode()
def compute_reference_losses(model, tokens):
    ids = torch.tensor(tokens)
    logits = model(ids[None, :-1]).logits[0]
    return torch.nn.functional.cross_entropy(logits, ids[1:], reduction="none").numpy()


def run_engine(engine, prompts, output_tokens, eos_ids=(), **callbacks):
    options = GenerationOptions(output_tokens, frozenset(eos_ids), **callbacks)
    results = sorted(engine.generate(prompts, options), key=lambda result: result.index)
    assert [result.index for result in results] == list(range(len(prompts)))
    assert all(isinstance(result, GenerationOutput) for result in results), results
    return results


def assert_equals_generate(engine, model, prompts, output_tokens, eos_ids=()):
    results = run_engine(engine, prompts, output_tokens, eos_ids)
    expected = [generate_reference(model, prompt, output_tokens, eos_ids) for prompt in prompts]
    assert [result.token_ids for result in results] == expected
    assert [result.is_truncated for result in results] == [
        len(x) == output_tokens for x in expected
    ]
    return results


def record_passes(engine):
    """Return a list to which each forward pass appends its input token count."""
    pass_sizes = []
    embeddings = engine._model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: pass_sizes.append(inputs[0].numel()))
    return pass_sizes
