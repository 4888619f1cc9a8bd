"""Predictions from config.json alone, against the models that transformers builds from it."""

import json

import pytest

from leadline.costs.architecture import read_architecture
from leadline.costs.compute import compute_attention_flops, compute_kv_bytes, compute_prefill_flops
from leadline.costs.config import FAMILIES, MODEL_TYPE_ALIASES, HuggingFaceConfig
from tests.costs.tiny import TINY_MODELS

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")


def build_model(name, settings, **options):
    config = transformers.AutoConfig.for_model(name, **json.loads(json.dumps(settings)))
    saved = json.loads(config.to_json_string())
    return saved, transformers.AutoModelForCausalLM.from_config(config, **options).eval()


def measure_cache_bytes(model, tokens):
    with torch.no_grad():
        output = model(torch.arange(3, 3 + tokens)[None], use_cache=True)
    cache = output.get("past_key_values") or output.get("cache_params")
    total = 0
    for layer in cache.layers:
        for name in ("keys", "values", "conv_states", "recurrent_states"):
            state = getattr(layer, name, None)
            for tensor in state.values() if isinstance(state, dict) else [state]:
                total += 0 if tensor is None else tensor.nbytes
    return total


@pytest.mark.parametrize("case", TINY_MODELS)
def test_parameters_and_cache_bytes_match_transformers(case):
    name, settings = TINY_MODELS[case]
    saved, model = build_model(name, settings, dtype=torch.bfloat16)
    predicted = read_architecture(HuggingFaceConfig(saved))

    assert predicted.weights.total == sum(p.numel() for p in model.parameters())
    assert compute_kv_bytes(predicted, 5) == measure_cache_bytes(model, 5)
    # Between steps transformers caches one token fewer than the sliding window.
    next_token_bytes = sum(2 * n * m.cached_elements for m, n in predicted.mixers if m.span_tokens)
    assert compute_kv_bytes(predicted, 21) == measure_cache_bytes(model, 21) + next_token_bytes

    # Older files lack what the class now derives or defaults, and must parse identically.
    derived = {"layer_types", "layers_block_type", "mlp_layer_types"}
    derived |= {"per_layer_config", "moe_layers"}
    defaults = {key for key, value in FAMILIES[name].defaults.items() if saved.get(key) == value}
    older = {key: saved[key] for key in saved.keys() - {*derived, *defaults}} | settings
    from_older = read_architecture(HuggingFaceConfig(older))
    assert (from_older.mixers, from_older.weights) == (predicted.mixers, predicted.weights)


@pytest.mark.parametrize("name", FAMILIES)
def test_family_defaults_match_config_class(name):
    family, real = FAMILIES[name], transformers.AutoConfig.for_model(name).to_dict()
    declared = {"tie_word_embeddings": False, **family.defaults, **family.sizes}
    # The class turns these into layer_types or per_layer_config, as the test above checks.
    consumed = {"sliding_window_pattern", "full_attention_interval", "global_head_dim"}
    if name == "glm4_moe_lite":
        consumed.add("first_k_dense_replace")
    if declared.get("use_sliding_window") is False:
        consumed.add("sliding_window")
    assert {key: real[key] for key in declared.keys() - consumed} == {
        key: declared[key] for key in declared.keys() - consumed
    }


@pytest.mark.parametrize("name", [name for name in MODEL_TYPE_ALIASES if name.endswith("_text")])
def test_vision_model_alias_matches_text_layout(name):
    config = transformers.AutoConfig.for_model(name, num_hidden_layers=2)
    with torch.device("meta"):
        headless = transformers.AutoModel.from_config(config)
    predicted = read_architecture(
        HuggingFaceConfig({**config.to_dict(), "tie_word_embeddings": True})
    )
    assert predicted.weights.total == sum(p.numel() for p in headless.parameters())


@pytest.mark.parametrize("case", ["llama-1", "gpt2-0", "mixtral-0", "deepseek_v3-0"])
def test_prefill_flops_match_torch_counter(case):
    from torch.utils.flop_counter import FlopCounterMode

    saved, model = build_model(
        *TINY_MODELS[case], attn_implementation="eager", experts_implementation="eager"
    )
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        model(torch.arange(3, 43)[None], logits_to_keep=1)
    predicted = read_architecture(HuggingFaceConfig(saved))
    # Eager attention also computes the masked half of the score matrix.
    flops = compute_prefill_flops(predicted, predicted.weights, 40) + compute_attention_flops(
        predicted, 40
    )
    assert flops == pytest.approx(counter.get_total_flops(), rel=0.002)
