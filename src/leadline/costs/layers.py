"""Count the parameters and cache elements of attention, recurrent and feed-forward layers."""

from dataclasses import dataclass
from math import ceil
from typing import Literal

from leadline.costs.config import HuggingFaceConfig

LayerKind = Literal["full", "grouped", "multi-query", "latent", "recurrent"]


@dataclass(frozen=True, slots=True)
class ParameterCounts:
    """Parameter counts, grouped by how a forward pass uses them.

    Every token multiplies `matrices`, and `routed_active` of the `routed` experts' parameters.
    `small` are norms, biases and filters; `tables` are looked up, not multiplied.
    """

    matrices: int = 0
    small: int = 0
    routed: int = 0
    routed_active: int = 0
    tables: int = 0

    def __add__(self, other: "ParameterCounts") -> "ParameterCounts":
        return ParameterCounts(
            *(getattr(self, name) + getattr(other, name) for name in self.__slots__)
        )

    @property
    def total(self) -> int:
        return self.matrices + self.small + self.routed + self.tables

    @property
    def active(self) -> int:
        return self.total - self.routed + self.routed_active


def _count_linear(inputs: int, outputs: int, bias: bool = False) -> ParameterCounts:
    return ParameterCounts(matrices=inputs * outputs, small=outputs * bias)


@dataclass(frozen=True, slots=True)
class MixerSpec:
    """A layer's token mixer (attention or recurrence) and the size of its cache.

    Attention caches `cached_elements` per token, for at most `span_tokens`, and costs `pair_flops`
    per query-key pair. A chunked span restarts at each boundary, while a sliding span moves.
    Recurrence stores a fixed `state_elements`, and `conv_elements` of its latest inputs.
    """

    kind: LayerKind
    weights: ParameterCounts
    cached_elements: int = 0
    kv_heads: int = 1
    span_tokens: int | None = None
    is_chunked: bool = False
    pair_flops: int = 0
    decode_pair_flops: int = 0
    state_elements: int = 0
    conv_elements: int = 0

    def count_cached_tokens(self, tokens: int) -> int:
        return min(tokens, self.span_tokens or tokens)


def build_attention_spec(config: HuggingFaceConfig, *, reuses_cache: bool = False) -> MixerSpec:
    """Describe an attention layer. With `reuses_cache`, it reads another layer's KV cache."""
    if config.get_count("kv_lora_rank"):
        return _build_latent_attention_spec(config)
    family = config.family
    width, heads = config.get_size("hidden_size"), config.get_size("num_attention_heads")
    key_width = config.get_size("head_dim", width // heads)
    value_width = config.get_size("v_head_dim", key_width)
    kv_heads = _read_kv_heads(config, heads)
    if heads % kv_heads:
        expected = f"a divisor of the {heads} attention heads"
        raise config.build_invalid_error("num_key_value_heads", expected)

    queries = heads * key_width
    keys = 0 if reuses_cache else kv_heads * key_width
    values = 0 if reuses_cache else kv_heads * value_width
    projected = queries * (1 + family.attention_gate) + keys
    projected += 0 if config.get_flag("attention_k_eq_v") else values
    weights = _count_linear(width, projected, config.get_flag(family.qkv_bias))
    weights += _count_linear(heads * value_width, width, config.get_flag(family.output_bias))
    weights += ParameterCounts(small=heads * family.attention_sinks)
    if config.get_flag(family.qk_norm):
        per_head = key_width * (1 if reuses_cache else 2)
        weights += ParameterCounts(small=queries + keys if family.qk_norm_spans_heads else per_head)

    kind: LayerKind = "full" if kv_heads == heads else "grouped" if kv_heads > 1 else "multi-query"
    pair_flops = 2 * heads * (key_width + value_width)
    return MixerSpec(
        kind, weights, keys + values, kv_heads, pair_flops=pair_flops, decode_pair_flops=pair_flops
    )


def _read_kv_heads(config: HuggingFaceConfig, heads: int) -> int:
    # Early Falcon configs set num_kv_heads=71 for one KV head; later ones also set multi_query.
    if config.get_flag("new_decoder_architecture") or config.model_type == "RefinedWeb":
        return config.get_size("num_kv_heads", heads)
    if config.get_flag("multi_query"):
        return 1
    return config.get_size("num_key_value_heads", config.get_size("num_kv_heads", heads))


def _build_latent_attention_spec(config: HuggingFaceConfig) -> MixerSpec:
    """Describe multi-head latent attention, which caches one compressed vector per token."""
    width, heads = config.get_size("hidden_size"), config.get_size("num_attention_heads")
    rank, query_rank = config.get_size("kv_lora_rank"), config.get_count("q_lora_rank")
    rope_dim, nope_dim = config.get_count("qk_rope_head_dim"), config.get_size("qk_nope_head_dim")
    value_width, bias = config.get_size("v_head_dim"), config.get_flag("attention_bias")
    weights = (
        _count_linear(width, query_rank, bias)
        + _count_linear(query_rank or width, heads * (nope_dim + rope_dim))
        + _count_linear(width, rank + rope_dim, bias)
        + _count_linear(rank, heads * (nope_dim + value_width))
        + _count_linear(heads * value_width, width, bias)
        + ParameterCounts(small=query_rank + rank)
    )
    return MixerSpec(
        "latent",
        weights,
        cached_elements=rank + rope_dim,
        pair_flops=2 * heads * (nope_dim + rope_dim + value_width),
        # Decoding attends in the compressed space, which trades arithmetic for memory traffic.
        decode_pair_flops=2 * heads * (2 * rank + rope_dim),
    )


def build_recurrent_spec(config: HuggingFaceConfig) -> MixerSpec:
    if config.family.recurrence is None:
        raise config.build_unsupported_error("recurrent layers of an unknown design")
    build = {
        "mamba": _compute_mamba_sizes,
        "mamba2": _compute_mamba2_sizes,
        "delta": _compute_gated_delta_sizes,
        "conv": _compute_short_conv_sizes,
    }
    weights, state_elements, channels = build[config.family.recurrence](config)
    taps = channels * config.get_size("conv_kernel")
    weights += ParameterCounts(small=taps)
    return MixerSpec("recurrent", weights, state_elements=state_elements, conv_elements=taps)


# Each returns (weights without the convolution, state elements, convolution channels).


def _compute_mamba_sizes(config: HuggingFaceConfig) -> tuple[ParameterCounts, int, int]:
    width, state = config.get_size("hidden_size"), config.get_size("state_size")
    intermediate_size, bias = config.get_size("expand") * width, config.get_flag("mamba_proj_bias")
    step_rank = config.get_size("time_step_rank", ceil(width / 16))
    selectors, has_conv_bias = step_rank + 2 * state, config.get_flag("use_conv_bias", True)
    weights = (
        _count_linear(width, 2 * intermediate_size, bias)
        + _count_linear(intermediate_size, selectors)
        + _count_linear(step_rank, intermediate_size, bias=True)
        + _count_linear(intermediate_size, width, bias)
        + ParameterCounts(small=intermediate_size * (state + 1 + has_conv_bias))
        + ParameterCounts(small=selectors if config.family_name == "jamba" else 0)
    )
    return weights, intermediate_size * state, intermediate_size


def _compute_mamba2_sizes(config: HuggingFaceConfig) -> tuple[ParameterCounts, int, int]:
    width, state = config.get_size("hidden_size"), config.get_size("state_size")
    heads, bias = config.get_size("mamba_n_heads"), config.get_flag("mamba_proj_bias")
    intermediate_size = (
        config.get_count("mamba_d_ssm")
        or heads * config.get_count("mamba_head_dim")
        or config.get_size("expand") * width
    )
    channels = intermediate_size + 2 * config.get_size("n_groups") * state
    has_norm = config.get_flag("mamba_rms_norm", config.family_name != "falcon_h1")
    weights = (
        _count_linear(width, intermediate_size + channels + heads, bias)
        + _count_linear(intermediate_size, width, bias)
        + ParameterCounts(small=3 * heads + intermediate_size * has_norm)
        + ParameterCounts(small=channels * config.get_flag("use_conv_bias", True))
    )
    return weights, intermediate_size * state, channels


def _compute_gated_delta_sizes(config: HuggingFaceConfig) -> tuple[ParameterCounts, int, int]:
    width, heads = config.get_size("hidden_size"), config.get_size("linear_num_value_heads")
    key_width = config.get_size("linear_key_head_dim")
    value_width = config.get_size("linear_value_head_dim")
    values = heads * value_width
    channels = 2 * config.get_size("linear_num_key_heads") * key_width + values
    weights = _count_linear(width, channels + values + 2 * heads) + _count_linear(values, width)
    return weights + ParameterCounts(small=2 * heads + value_width), values * key_width, channels


def _compute_short_conv_sizes(config: HuggingFaceConfig) -> tuple[ParameterCounts, int, int]:
    width, bias = config.get_size("hidden_size"), config.get_flag("conv_bias")
    return _count_linear(width, 4 * width, bias) + ParameterCounts(small=width * bias), 0, width


def count_feed_forward_weights(
    config: HuggingFaceConfig, layer: int, layer_type: str
) -> ParameterCounts:
    if config.family_name in ("mamba", "mamba2", "falcon_mamba"):
        return ParameterCounts()
    if config.family_name == "nemotron_h":  # Each layer is either a mixer or a feed-forward.
        build = {"mlp": _count_dense_weights, "moe": _count_expert_weights}.get(layer_type)
        return build(config) if build else ParameterCounts()
    if config.family_name == "gemma4_text":
        return _count_gemma4_weights(config)
    if _has_experts(config, layer):
        return _count_expert_weights(config)
    if config.family_name == "granitemoehybrid":
        return _count_mlp_weights(config, config.get_size("shared_expert_intermediate_size"))
    return _count_dense_weights(config)


def _count_mlp_weights(config: HuggingFaceConfig, intermediate_size: int) -> ParameterCounts:
    width, bias = config.get_size("hidden_size"), config.get_flag(config.family.mlp_bias)
    if not intermediate_size:
        return ParameterCounts()
    up_projection = _count_linear(width, intermediate_size * (1 + config.family.gated), bias)
    return up_projection + _count_linear(intermediate_size, width, bias)


def _count_dense_weights(config: HuggingFaceConfig) -> ParameterCounts:
    default_size = (config.family.width_factor or 0) * config.get_size("hidden_size")
    intermediate_size = (
        config.get_count("intermediate_size_mlp")
        or config.get_count("block_ff_dim")
        or config.get_size("intermediate_size", default_size)
    )
    if config.get_flag("block_auto_adjust_ff_dim"):
        intermediate_size = 2 * intermediate_size // 3
        if multiplier := config.get_factor("block_ffn_dim_multiplier"):
            step = config.get_size("block_multiple_of")
            intermediate_size = ceil(int(intermediate_size * multiplier) / step) * step
    return _count_mlp_weights(config, intermediate_size)


def _has_experts(config: HuggingFaceConfig, layer: int) -> bool:
    if config.get_count("num_experts") < 2:
        return False
    if (moe_layers := config.get_list("moe_layers")) is not None:
        return layer in moe_layers
    if kinds := config.get_list("mlp_layer_types"):
        return kinds[layer : layer + 1] == ["sparse"]
    if period := config.get_count("expert_layer_period"):
        return layer % period == config.get_count("expert_layer_offset")
    step = config.get_size("decoder_sparse_step", config.get_size("interleave_moe_layer_step", 1))
    return (
        layer >= config.get_count("first_k_dense_replace")
        and layer not in (config.get_list("mlp_only_layers") or ())
        and (layer + 1) % step == 0
    )


def _count_expert_weights(config: HuggingFaceConfig) -> ParameterCounts:
    width, experts = config.get_size("hidden_size"), config.get_size("num_experts")
    active_experts = config.get_size("num_experts_per_tok")
    if active_experts > experts:
        raise config.build_invalid_error("num_experts_per_tok", f"at most the {experts} experts")
    expert_size = config.get_count("moe_intermediate_size") or config.get_size("intermediate_size")
    latent = config.get_count("moe_latent_size")
    expert_config = config.override_values({"hidden_size": latent or width})
    expert = _count_mlp_weights(expert_config, expert_size).total
    is_llama4 = config.family_name == "llama4_text"
    shared_count = 1 if is_llama4 else config.get_count("n_shared_experts")
    shared_size = config.get_count("shared_expert_intermediate_size") or shared_count * expert_size
    return (
        ParameterCounts(routed=experts * expert, routed_active=active_experts * expert)
        + _count_linear(width, experts, bias=config.family_name == "gpt_oss")
        + _count_linear(width, 2 * latent)
        + _count_mlp_weights(config, shared_size)
        + _count_linear(width, config.family.shared_expert_gate)
    )


def _count_gemma4_weights(config: HuggingFaceConfig) -> ParameterCounts:
    """Count the dense MLP, the optional parallel experts and the per-layer input embedding."""
    width = config.get_size("hidden_size")
    weights = _count_mlp_weights(config, config.get_size("intermediate_size"))
    if config.get_flag("enable_moe_block"):
        weights += _count_expert_weights(config)
        weights += ParameterCounts(small=4 * width + config.get_size("num_experts"))
    if per_layer_size := config.get_count("hidden_size_per_layer_input"):
        rows = config.get_size("vocab_size_per_layer_input")
        weights += _count_linear(width, 3 * per_layer_size)
        weights += ParameterCounts(small=width, tables=rows * per_layer_size)
    return weights
