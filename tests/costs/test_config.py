"""Parsing of published and of invalid config.json files."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leadline.capacity.planning import plan
from leadline.core.errors import InputError
from leadline.costs.compute import GIB, compute_kv_bytes, compute_kv_bytes_per_token
from leadline.costs.config import HuggingFaceConfig, load_config
from leadline.costs.serving import read_precision
from tests.costs.configs import DEEPSEEK_V3, GPT_OSS_20B, LLAMA_8B, MAMBA, build_architecture


def omit_key(values, key):
    return {name: value for name, value in values.items() if name != key}


def test_nested_config_uses_class_defaults():
    text = {"num_hidden_layers": 34, "hidden_size": 2560, "intermediate_size": 10240}
    text |= {"model_type": "gemma3_text", "sliding_window": 1024}
    model = build_architecture(
        {"model_type": "gemma3", "text_config": text, "vision_config": {"a": 1}}
    )
    assert compute_kv_bytes(model, 131_072) == (5 * 131_072 + 29 * 1024) * 2 * 4 * 256 * 2
    assert (model.weights.total // 10**7, model.window_tokens) == (388, 131_072)
    assert "head_dim 256" in model.notes[0]
    assert "image" in model.notes[1]


def test_top_level_config_has_no_default_sizes():
    with pytest.raises(InputError, match="has no num_hidden_layers"):
        build_architecture(omit_key(LLAMA_8B, "num_hidden_layers"))


@pytest.mark.parametrize(
    "values",
    [
        omit_key(LLAMA_8B, "intermediate_size"),
        omit_key(LLAMA_8B, "vocab_size"),
        LLAMA_8B | {"model_type": "novel", "hidden_act": "relu2"},
        LLAMA_8B | {"model_type": "novel", "num_experts": 8, "num_experts_per_tok": 2},
    ],
)
def test_undetermined_weights_are_none(values):
    model = build_architecture(values)
    assert model.weights is None
    assert "unknown" in model.notes[0]
    assert compute_kv_bytes_per_token(model) == 131_072


def test_unknown_dense_family_notes_llama_assumption():
    model = build_architecture(LLAMA_8B, model_type="novel")
    assert model.weights.total == 8_030_261_248
    assert "assume Llama's layout" in model.notes[0]


def test_disabled_sliding_window_is_ignored():
    off = {"sliding_window": 4096, "use_sliding_window": False, "max_window_layers": 1}
    assert (
        compute_kv_bytes(build_architecture(LLAMA_8B, model_type="qwen2", **off), 131_072)
        == 16 * GIB
    )


def test_legacy_falcon_config_matches_current_format():
    shape = {"n_layer": 60, "hidden_size": 8192, "n_head": 128, "vocab_size": 65024}
    first = build_architecture(shape, model_type="RefinedWeb", n_head_kv=8)
    later = build_architecture(
        shape, model_type="falcon", num_kv_heads=8, new_decoder_architecture=True
    )
    assert compute_kv_bytes_per_token(first) == 60 * 2 * 8 * 64 * 2
    assert (first.mixers, first.weights) == (later.mixers, later.weights)


@pytest.mark.parametrize(
    ("rope", "window_tokens"),
    [
        ({"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}, 131_072),
        ({"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 8192}, 40_960),
        (None, 40_960),
    ],
)
def test_yarn_scales_window(rope, window_tokens):
    model = build_architecture(LLAMA_8B, max_position_embeddings=40_960, rope_scaling=rope)
    assert model.window_tokens == window_tokens


@pytest.mark.parametrize(
    ("quantization", "bits"),
    [
        ({"quant_method": "fp8"}, 8),
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, 4 + 20 / 128),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, 8),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, 4.5),
        ({"quant_method": "bitsandbytes", "load_in_8bit": True}, 8),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, 4.5),
        ({"config_groups": {"group_0": {"weights": {"num_bits": 4, "group_size": 32}}}}, 4.5),
    ],
)
def test_quantization_applies_to_matrices_only(quantization, bits):
    precision = read_precision(
        HuggingFaceConfig({"text_config": {}, "quantization_config": quantization})
    )
    assert (precision.matrix_bits, precision.other_bits) == (bits, 16)


def test_expert_quantization_excludes_attention():
    weight_bytes = read_precision(HuggingFaceConfig(GPT_OSS_20B)).compute_bytes(
        build_architecture(GPT_OSS_20B).weights
    )
    assert round(weight_bytes / GIB, 1) == 12.8


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"num_hidden_layers": 0}, "num_hidden_layers to 0"),
        ({"num_hidden_layers": 10**9}, "at most 4,096"),
        ({"hidden_size": -1}, "hidden_size to -1"),
        ({"hidden_size": "4096"}, "positive integer"),
        ({"head_dim": float("nan")}, "head_dim to NaN"),
        ({"num_key_value_heads": 5}, "divisor"),
        ({"tie_word_embeddings": "no"}, "true or false"),
        ({"layer_types": ["full_attention"]}, "number of layer types"),
        ({"layer_types": ["indexed_attention"] * 32}, "indexed_attention layers"),
        ({"layer_types": ["linear_attention"] * 32}, "unknown design"),
        ({"model_type": "novel", "index_topk": 2048}, "index_topk"),
        ({"model_type": "bert", "architectures": ["BertForMaskedLM"]}, "decoder-only"),
        ({"is_encoder_decoder": True}, "decoder-only"),
    ],
)
def test_invalid_config_raises_input_error(changes, message):
    with pytest.raises(InputError, match=message):
        build_architecture(LLAMA_8B, **changes)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_config_accepts_windows_encodings(tmp_path, encoding):
    path = tmp_path / "config.json"
    path.write_text(json.dumps(LLAMA_8B, indent=2), encoding=encoding, newline="\r\n")
    assert load_config(path).values == LLAMA_8B


@pytest.mark.parametrize("data", [b"", b"[1]", b"\x89PNG", b"[" * 100_000], ids=len)
def test_load_config_rejects_non_json_object(tmp_path, data):
    (tmp_path / "config.json").write_bytes(data)
    with pytest.raises(InputError, match=r"is not (a )?JSON"):
        load_config(tmp_path / "config.json")


_SAMPLES = [LLAMA_8B, GPT_OSS_20B, DEEPSEEK_V3, MAMBA]
_KEYS = {key for sample in _SAMPLES for key in sample}
_KEYS |= {"rope_scaling", "per_layer_config", "text_config", "num_kv_shared_layers", "dtype"}
_EDGE_VALUES = [None, 0, 1, -1, 2.5, 10**30, True, "x", "auto", [], [[]], ["mlp"], {}, {"a": 1}]


@settings(max_examples=300)
@given(
    st.sampled_from(_SAMPLES),
    st.dictionaries(st.sampled_from(sorted(_KEYS)), st.sampled_from(_EDGE_VALUES), max_size=2),
)
def test_arbitrary_values_return_plan_or_input_error(sample, changes):
    try:
        assert plan(config=sample | changes).kv_bytes >= 0
    except InputError as error:
        assert str(error).startswith("The config")
