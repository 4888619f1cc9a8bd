"""Derive a model's layer types, parameter counts and context window from its config."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from leadline.core.errors import InputError
from leadline.costs.config import MAX_LAYERS, HuggingFaceConfig, MissingKeyError
from leadline.costs.layers import (
    MixerSpec,
    ParameterCounts,
    build_attention_spec,
    build_recurrent_spec,
    count_feed_forward_weights,
)

FULL, SLIDING, CHUNKED = "full_attention", "sliding_attention", "chunked_attention"
RECURRENT, HYBRID = "linear_attention", "hybrid"
_LAYER_TYPE_ALIASES = {
    name: name for name in (FULL, SLIDING, CHUNKED, RECURRENT, HYBRID, "mlp", "moe")
}
_LAYER_TYPE_ALIASES |= {"attention": FULL, "mamba": RECURRENT, "conv": RECURRENT}
_LAYER_TYPE_ALIASES |= {"*": FULL, "M": RECURRENT, "-": "mlp", "E": "moe"}


def _read_layer_types(config: HuggingFaceConfig) -> list[str]:
    pattern = str(config.get("hybrid_override_pattern") or "")
    listed = config.get_list("layer_types") or list(pattern)
    layer_count = config.get_size("num_hidden_layers", len(listed))
    if layer_count > MAX_LAYERS:
        raise config.build_invalid_error("num_hidden_layers", f"at most {MAX_LAYERS:,}")
    if not listed:
        return [_infer_layer_type(config, layer) for layer in range(layer_count)]
    if len(listed) != layer_count:
        expected = f"{len(listed)}, the number of layer types"
        raise config.build_invalid_error("num_hidden_layers", expected)
    for name in map(str, listed):
        if name not in _LAYER_TYPE_ALIASES:
            raise config.build_unsupported_error(f"{name[:40]} layers")
    return [_LAYER_TYPE_ALIASES[name] for name in listed]


def _infer_layer_type(config: HuggingFaceConfig, layer: int) -> str:
    if config.family_name == "falcon_h1":
        return HYBRID
    if config.family.recurrence:
        return FULL if _is_attention_layer(config, layer) else RECURRENT
    if config.get_count("attention_chunk_size"):
        return CHUNKED if _has_rope(config, layer) else FULL
    return SLIDING if _is_sliding_layer(config, layer) else FULL


def _is_attention_layer(config: HuggingFaceConfig, layer: int) -> bool:
    if config.family_name == "jamba":
        return layer % config.get_size("attn_layer_period") == config.get_count("attn_layer_offset")
    if config.family_name == "lfm2":
        listed = config.get_list("full_attn_idxs")
        return listed is None or layer in listed
    if interval := config.get_count("full_attention_interval"):
        return (layer + 1) % interval == 0
    return layer in (config.get_list("attn_layer_indices") or ())


def _has_rope(config: HuggingFaceConfig, layer: int) -> bool:
    # Despite its name, no_rope_layers has a 1 for each layer that does use RoPE.
    if listed := config.get_list("no_rope_layers"):
        return bool(listed[layer % len(listed)])
    return (layer + 1) % config.get_size("no_rope_layer_interval", 4) != 0


def _is_sliding_layer(config: HuggingFaceConfig, layer: int) -> bool:
    if not (config.get_flag("use_sliding_window", True) and config.get_count("sliding_window")):
        return False
    if config.family_name == "gemma4_text" and layer + 1 == config.get_size("num_hidden_layers"):
        return False
    if config.family_name == "smollm3":
        return not _has_rope(config, layer)
    if config.family_name == "qwen2_moe":
        return layer % 2 == 0 and layer < config.get_count("max_window_layers")
    if config.family_name in ("qwen2", "qwen3"):
        return layer >= config.get_count("max_window_layers")
    if period := config.get_count("sliding_window_pattern"):
        return (layer + 1) % period != 0
    return True


def _build_layer_configs(config: HuggingFaceConfig, types: list[str]) -> list[HuggingFaceConfig]:
    """Return one config per layer, with that layer's head counts and sizes overridden."""
    listed = config.get_section("per_layer_config")
    overrides = {str(key).zfill(4): listed.get_section(key).values for key in listed.values}
    first_shared_kv_layer = len(types) - config.get_count("num_kv_shared_layers")
    configs = []
    for layer, layer_type in enumerate(types):
        changes: dict[str, Any] = {}
        if layer_type != FULL:
            changes["attention_k_eq_v"] = False
        elif config.get("per_layer_config") is None and config.get_count("global_head_dim"):
            changes["head_dim"] = config.get_count("global_head_dim")
            if config.get_flag("attention_k_eq_v") and (
                kv_heads := config.get_count("num_global_key_value_heads")
            ):
                changes["num_key_value_heads"] = kv_heads
        if layer >= first_shared_kv_layer and config.get_flag("use_double_wide_mlp"):
            changes["intermediate_size"] = 2 * config.get_size("intermediate_size")
        configs.append(config.override_values({**changes, **overrides.get(f"{layer:04}", {})}))
    return configs


# In an unknown family, these keys indicate a cache that the standard keys do not describe.
_UNSUPPORTED_CACHE_KEYS = re.compile(
    r"mamba|ssm|state_size|^linear_|lru|rescale_every|qk_dim_factor|^index|compress|cross_att"
    r"|kv_shar|block_configs|block_types|attention_layers|attn_config|attn_type|multi_query_"
    r"|^swa_|kv_channels|loop|cycles|cla_share|mem_len|zero_expert|attention_value_scale|dim_head"
)
_EXPERT_KEYS = re.compile(r"expert|moe")
_DECODER_CLASS_PATTERN = re.compile(r"CausalLM|LMHead|Generation")
_SHAPE_KEYS = re.compile(r"(size|heads|dim|layers|position_embeddings|rank)$|^sliding_window$")


@dataclass(frozen=True, slots=True)
class Architecture:
    """A model's structure. `mixers` pairs each distinct mixer with its layer count.

    `weights` is None if the config does not determine it. The output head is counted in
    `weights.tables`, because a prefill multiplies `head_parameters` for the last token only.
    """

    model_type: str
    mixers: tuple[tuple[MixerSpec, int], ...]
    weights: ParameterCounts | None
    head_parameters: int
    window_tokens: int | None
    notes: tuple[str, ...] = ()


def read_architecture(config: HuggingFaceConfig) -> Architecture:
    """Build the `Architecture` of `config`. Raise InputError if it is invalid or unsupported."""
    _require_supported(config)
    types = _read_layer_types(config)
    configs = _build_layer_configs(config, types)
    first_shared_kv_layer = len(types) - config.get_count("num_kv_shared_layers")
    mixers: list[MixerSpec] = []
    for layer, layer_type in enumerate(types):
        reuses_cache = layer >= first_shared_kv_layer
        mixers += _build_layer_mixers(configs[layer], layer_type, reuses_cache=reuses_cache)
    weights, head_parameters, notes = None, 0, []
    if config.is_supported_family or _is_llama_like(config):
        try:
            head_parameters = config.get_size("vocab_size") * config.get_size("hidden_size")
            parts = [count_feed_forward_weights(configs[i], i, t) for i, t in enumerate(types)]
            parts += [mixer.weights for mixer in mixers]
            weights = sum(parts, _count_outer_weights(config, len(types), head_parameters))
        except MissingKeyError as missing:
            notes.append(f"Weights and compute are unknown: the config has no {missing.key}.")
    else:
        notes.append("Weights and compute are unknown: the config does not specify their layout.")
    window_tokens = _read_window_tokens(config)
    notes += _collect_notes(config, has_weights=weights is not None)
    mixer_counts = tuple(Counter(mixers).items())
    return Architecture(
        config.model_type, mixer_counts, weights, head_parameters, window_tokens, tuple(notes)
    )


def _find_matching_key(config: HuggingFaceConfig, pattern: re.Pattern[str]) -> str | None:
    return next((k for k, value in config.values.items() if value and pattern.search(k)), None)


def _is_llama_like(config: HuggingFaceConfig) -> bool:
    """Return whether the model is dense and uses SiLU, which nearly always implies a gated MLP."""
    activation = config.get("hidden_act") or config.get("activation_function")
    return activation in (None, "silu", "swish") and not _find_matching_key(config, _EXPERT_KEYS)


def _require_supported(config: HuggingFaceConfig) -> None:
    classes = config.root_values.get("architectures")
    is_unknown = not config.is_supported_family
    is_encoder = is_unknown and classes and not _DECODER_CLASS_PATTERN.search(str(classes))
    if is_encoder or config.get_flag("is_encoder_decoder"):
        raise InputError(
            f"{config.source} describes an encoder or an encoder-decoder. "
            "Use a decoder-only language model.",
            kind="unsupported_model",
        )
    if is_unknown and (key := _find_matching_key(config, _UNSUPPORTED_CACHE_KEYS)):
        raise config.build_unsupported_error(f"layers of an unknown design ({key[:40]})")


def _build_layer_mixers(
    config: HuggingFaceConfig, layer_type: str, *, reuses_cache: bool
) -> list[MixerSpec]:
    if layer_type in ("mlp", "moe"):
        return []
    if layer_type == RECURRENT:
        return [build_recurrent_spec(config)]
    mixer = build_attention_spec(config, reuses_cache=reuses_cache)
    if layer_type == SLIDING:
        return [replace(mixer, span_tokens=config.get_size("sliding_window"))]
    if layer_type == CHUNKED:
        chunk_tokens = config.get_size("attention_chunk_size")
        return [replace(mixer, span_tokens=chunk_tokens, is_chunked=True)]
    return [mixer, build_recurrent_spec(config)] if layer_type == HYBRID else [mixer]


def _count_outer_weights(
    config: HuggingFaceConfig, layer_count: int, table_parameters: int
) -> ParameterCounts:
    """Count the embeddings, the output head and the layer norms."""
    family, width = config.family, config.get_size("hidden_size")
    norms_per_layer = family.norms_per_layer
    if config.get_flag("parallel_attn"):
        is_new = config.get_flag("new_decoder_architecture") or config.model_type == "RefinedWeb"
        norms_per_layer = config.get_size("num_ln_in_parallel_attn", 2 if is_new else 1)
    positions = config.get_size("max_position_embeddings") if family.learned_positions else 0
    is_tied = (
        config.get_flag("tie_word_embeddings")
        or config.root_values.get("tie_word_embeddings") is True
    )
    return ParameterCounts(
        tables=table_parameters * (1 if is_tied else 2) + positions * width,
        small=(layer_count * norms_per_layer + 1) * width * (1 + family.norm_bias)
        + config.get_size("vocab_size") * family.head_bias
        + config.get_count("hidden_size_per_layer_input"),
    )


def _read_window_tokens(config: HuggingFaceConfig) -> int | None:
    """Return the window, scaled by YaRN, which often leaves max_position_embeddings unchanged."""
    window_tokens = config.get_count("max_position_embeddings")
    rope = config.get_section("rope_parameters")
    if "yarn" in (rope.get("rope_type"), rope.get("type")):
        trained_tokens = rope.get_count("original_max_position_embeddings") or window_tokens
        window_tokens = max(window_tokens, int(trained_tokens * (rope.get_factor("factor") or 1)))
    return window_tokens or None


def _collect_notes(config: HuggingFaceConfig, *, has_weights: bool) -> list[str]:
    notes = []
    if not config.is_supported_family:
        subject = f"The family {config.model_type[:40]}" if config.model_type else "The family"
        assumed = ", and weights and compute assume Llama's layout" if has_weights else ""
        notes.append(f"{subject} is unknown: the cache follows the standard keys{assumed}.")
    used = [f"{k} {v}" for k, v in config.defaults_used.items() if _SHAPE_KEYS.search(k)]
    if used:
        notes.append(f"Absent from the config, so transformers' defaults apply: {', '.join(used)}.")
    if any(config.root_values.get(key) for key in ("vision_config", "audio_config")):
        notes.append("Estimates are for the text model, without its image or audio encoder.")
    if config.get_count("num_nextn_predict_layers"):
        notes.append("The layers for speculative decoding are excluded.")
    return notes
