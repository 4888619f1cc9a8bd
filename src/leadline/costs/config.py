"""Read a Hugging Face config.json, with the defaults and layout of its model family."""

import json
from collections import ChainMap
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from leadline.core.errors import InputError

ConfigFlag = bool | str
"""A constant, or the config key that contains the value."""


@dataclass(frozen=True, slots=True)
class ModelFamily:
    """A layer layout in transformers, described by its differences from Llama's.

    `defaults` are the config class's values for keys that a file may omit. `sizes` apply only
    inside a `text_config`, where transformers omits every value that equals the default.
    """

    defaults: Mapping[str, Any] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    norms_per_layer: int = 2
    norm_bias: bool = False
    qkv_bias: ConfigFlag = "attention_bias"
    output_bias: ConfigFlag = "attention_bias"
    qk_norm: ConfigFlag = False
    qk_norm_spans_heads: bool = False
    attention_gate: bool = False
    attention_sinks: bool = False
    gated: bool = True
    mlp_bias: ConfigFlag = "mlp_bias"
    width_factor: int | None = None
    """The default intermediate size, as a multiple of the hidden size."""
    shared_expert_gate: bool = False
    learned_positions: bool = False
    head_bias: bool = False
    recurrence: Literal["mamba", "mamba2", "delta", "conv"] | None = None

    def add_defaults(self, **defaults: Any) -> "ModelFamily":
        return replace(self, defaults={**self.defaults, **defaults})

    def set_default_sizes(self, *sizes: int) -> "ModelFamily":
        return replace(self, sizes=dict(zip(_SIZE_KEYS, sizes, strict=True)))


_SIZE_KEYS = (
    "num_hidden_layers",
    "hidden_size",
    "num_attention_heads",
    "intermediate_size",
    "vocab_size",
    "max_position_embeddings",
)
LLAMA = ModelFamily()
_TIED = {"tie_word_embeddings": True}
_GROUPED = LLAMA.add_defaults(num_key_value_heads=8)
_QWEN2 = ModelFamily(qkv_bias=True).add_defaults(use_sliding_window=False, sliding_window=4096)
_QWEN3 = ModelFamily(_QWEN2.defaults, qk_norm=True)
_QWEN3_NEXT = ModelFamily(
    qk_norm=True, attention_gate=True, shared_expert_gate=True, recurrence="delta"
).add_defaults(head_dim=256, full_attention_interval=4)
_GEMMA2 = ModelFamily(_TIED, norms_per_layer=4).add_defaults(
    head_dim=256, num_key_value_heads=4, sliding_window=4096
)
_GEMMA3 = replace(_GEMMA2, qk_norm=True).add_defaults(sliding_window_pattern=6)
_OLMO = ModelFamily(qk_norm=True, qk_norm_spans_heads=True)
_COHERE = ModelFamily(_TIED, norms_per_layer=1, qk_norm="use_qk_norm", qk_norm_spans_heads=True)
_CLASSIC = ModelFamily(norm_bias=True, qkv_bias=True, output_bias=True, gated=False, mlp_bias=True)
_GPT2 = replace(_CLASSIC, defaults=_TIED, width_factor=4, learned_positions=True)
_MAMBA = ModelFamily(_TIED, norms_per_layer=1, recurrence="mamba")


def _build_biased_family(key: str) -> ModelFamily:
    return replace(_CLASSIC, defaults=_TIED, qkv_bias=key, output_bias=key, mlp_bias=key)


FAMILIES: dict[str, ModelFamily] = {
    "bamba": ModelFamily(recurrence="mamba2"),
    "cohere": _COHERE,
    "cohere2": _COHERE.add_defaults(sliding_window=4096, sliding_window_pattern=4),
    "deepseek_v2": LLAMA.add_defaults(q_lora_rank=1536),
    "deepseek_v3": LLAMA.add_defaults(q_lora_rank=1536, first_k_dense_replace=3),
    "falcon": replace(_build_biased_family("bias"), width_factor=4).add_defaults(
        multi_query=True, parallel_attn=True
    ),
    "falcon_h1": ModelFamily(recurrence="mamba2").add_defaults(mamba_d_ssm=1024),
    "falcon_mamba": _MAMBA,
    "gemma": ModelFamily(_TIED)
    .add_defaults(head_dim=256, num_key_value_heads=16)
    .set_default_sizes(28, 3072, 16, 24576, 256000, 8192),
    "gemma2": _GEMMA2.add_defaults(sliding_window_pattern=2).set_default_sizes(
        26, 2304, 8, 9216, 256000, 8192
    ),
    "gemma3_text": _GEMMA3.set_default_sizes(26, 2304, 8, 9216, 262208, 131072),
    "gemma4_text": _GEMMA3.add_defaults(
        sliding_window=512, global_head_dim=512, hidden_size_per_layer_input=256
    ),
    "glm4": ModelFamily(norms_per_layer=4, output_bias=False).add_defaults(
        attention_bias=True, head_dim=128, num_key_value_heads=2
    ),
    "glm4_moe": ModelFamily(output_bias=False, qk_norm="use_qk_norm").add_defaults(
        first_k_dense_replace=1
    ),
    "glm4_moe_lite": LLAMA.add_defaults(q_lora_rank=768, first_k_dense_replace=1),
    "gpt2": _GPT2,
    "gpt_bigcode": _GPT2.add_defaults(multi_query=True),
    "gpt_neox": replace(
        _CLASSIC, qkv_bias="attention_bias", output_bias="attention_bias"
    ).add_defaults(attention_bias=True),
    "gpt_oss": ModelFamily(attention_sinks=True, mlp_bias=True).add_defaults(
        attention_bias=True,
        head_dim=64,
        num_key_value_heads=8,
        sliding_window=128,
        sliding_window_pattern=2,
    ),
    "gptj": replace(
        _CLASSIC,
        norms_per_layer=1,
        qkv_bias=False,
        output_bias=False,
        width_factor=4,
        head_bias=True,
    ),
    "granite": LLAMA,
    "granitemoe": LLAMA,
    "granitemoehybrid": ModelFamily(recurrence="mamba2"),
    "jamba": ModelFamily(_GROUPED.defaults, recurrence="mamba"),
    "lfm2": ModelFamily(_TIED, qk_norm=True, recurrence="conv").add_defaults(
        block_auto_adjust_ff_dim=True, block_ffn_dim_multiplier=1.0, block_multiple_of=256
    ),
    "llama": LLAMA.set_default_sizes(32, 4096, 32, 11008, 32000, 2048),
    "llama4_text": _GROUPED.add_defaults(head_dim=128, attention_chunk_size=8192),
    "mamba": _MAMBA,
    "mamba2": ModelFamily(norms_per_layer=1, recurrence="mamba2"),
    "minimax_m2": _OLMO.add_defaults(head_dim=128, num_key_value_heads=8),
    "ministral": _GROUPED.add_defaults(sliding_window=4096),
    "ministral3": _GROUPED.add_defaults(head_dim=128),
    "mistral": _GROUPED.add_defaults(sliding_window=4096).set_default_sizes(
        32, 4096, 32, 14336, 32000, 131072
    ),
    "mixtral": _GROUPED,
    "nemotron_h": ModelFamily(norms_per_layer=1, gated=False, recurrence="mamba2").add_defaults(
        head_dim=128
    ),
    "olmo2": _OLMO,
    "olmo3": _OLMO.add_defaults(sliding_window=4096, sliding_window_pattern=4),
    "olmoe": _OLMO,
    "phi": replace(_CLASSIC, norms_per_layer=1, head_bias=True),
    "phi3": LLAMA,
    "qwen2": _QWEN2.add_defaults(num_key_value_heads=32, max_window_layers=28).set_default_sizes(
        32, 4096, 32, 22016, 151936, 32768
    ),
    "qwen2_moe": replace(_QWEN2, qkv_bias="qkv_bias", shared_expert_gate=True).add_defaults(
        qkv_bias=True, num_key_value_heads=16, max_window_layers=28
    ),
    "qwen3": _QWEN3.add_defaults(head_dim=128, num_key_value_heads=32, max_window_layers=28),
    "qwen3_moe": _QWEN3.add_defaults(num_key_value_heads=4),
    **dict.fromkeys(("qwen3_next", "qwen3_5_text", "qwen3_5_moe_text"), _QWEN3_NEXT),
    "smollm3": ModelFamily(_TIED).add_defaults(num_key_value_heads=4, use_sliding_window=False),
    "starcoder2": _build_biased_family("use_bias").add_defaults(
        use_bias=True, num_key_value_heads=2
    ),
}

MODEL_TYPE_ALIASES = {
    "RefinedWeb": "falcon",
    "RefinedWebModel": "falcon",
    "kimi_k2": "deepseek_v3",
    "qwen2_vl": "qwen2",
    "qwen2_vl_text": "qwen2",
    "qwen2_5_vl": "qwen2",
    "qwen2_5_vl_text": "qwen2",
    "qwen3_vl_text": "qwen3",
    "qwen3_vl_moe_text": "qwen3_moe",
}
"""Model types whose text model has the layout of another family."""

MAX_LAYERS = 4096
_MAX_FILE_BYTES = 32 * 2**20
_MAX_SIZE = 10**10
_TEXT_KEYS = ("text_config", "language_config", "llm_config")
_INHERITED_KEYS = ("quantization_config", "dtype", "torch_dtype")
_KEY_ALIASES = {
    "hidden_size": ("n_embd", "n_embed", "d_model"),
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers"),
    "num_attention_heads": ("n_head", "n_heads"),
    "num_kv_heads": ("n_head_kv",),
    "intermediate_size": ("n_inner", "ffn_hidden_size", "ffn_dim"),
    "max_position_embeddings": ("n_positions", "max_seq_len", "seq_length"),
    "tie_word_embeddings": ("tie_embedding",),
    "layer_types": ("layers_block_type",),
    "dtype": ("torch_dtype",),
    "rope_parameters": ("rope_scaling",),
    "num_experts": ("num_local_experts", "n_routed_experts", "moe_num_experts"),
    "num_experts_per_tok": ("top_k_experts",),
    "shared_expert_intermediate_size": (
        "shared_intermediate_size",
        "moe_shared_expert_intermediate_size",
    ),
    "state_size": ("mamba_d_state", "ssm_state_size"),
    "expand": ("mamba_expand",),
    "conv_kernel": ("mamba_d_conv", "linear_conv_kernel_dim", "conv_L_cache"),
    "n_groups": ("mamba_n_groups",),
    "mamba_n_heads": ("mamba_num_heads", "num_heads"),
    "time_step_rank": ("mamba_dt_rank",),
    "use_conv_bias": ("mamba_conv_bias",),
    "mamba_proj_bias": ("use_bias",),
}


class MissingKeyError(InputError):
    """The config lacks a key that has no default."""

    def __init__(self, source: str, key: str) -> None:
        super().__init__(f"{source} has no {key}. Add it, or use a language model's config.json.")
        self.key = key


def load_config(path: Path) -> "HuggingFaceConfig":
    with path.open("rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise InputError(f"{path} is over {_MAX_FILE_BYTES >> 20} MB. Pass a model's config.json.")
    try:
        values = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). Pass a model's config.json.") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} is not a JSON object. Pass a model's config.json.")
    return HuggingFaceConfig(values, str(path))


class HuggingFaceConfig:
    """The text model's section of a config. The typed getters raise InputError for bad values."""

    def __init__(self, values: Mapping[str, Any], source: str = "The config") -> None:
        self.source = source
        self.root_values = values
        text = next((values[key] for key in _TEXT_KEYS if isinstance(values.get(key), dict)), None)
        inherited = {key: values[key] for key in _INHERITED_KEYS if key in values}
        self.values: Mapping[str, Any] = values if text is None else inherited | text
        self.model_type = str(self.values.get("model_type") or "")
        self.family_name = MODEL_TYPE_ALIASES.get(self.model_type, self.model_type)
        self.is_supported_family = self.family_name in FAMILIES
        self.family = FAMILIES.get(self.family_name, LLAMA)
        sizes = self.family.sizes if text is not None and self.model_type in FAMILIES else {}
        self._defaults = {**self.family.defaults, **sizes}
        self.defaults_used: dict[str, Any] = {}

    def override_values(self, values: Mapping[str, Any]) -> "HuggingFaceConfig":
        changed = copy(self)
        changed.values = ChainMap(dict(values), self.values)  # type: ignore[arg-type]
        return changed

    def get(self, key: str) -> Any:
        """Return the value of `key` or an alias. The default applies if absent, not if null."""
        names = key, *_KEY_ALIASES.get(key, ())
        provided = [self.values[name] for name in names if name in self.values]
        if not provided and key in self._defaults:
            return self.defaults_used.setdefault(key, self._defaults[key])
        return next((value for value in provided if value not in (None, "auto")), None)

    def get_count(self, key: str) -> int:
        """Return a non-negative integer, or 0 if `key` is absent."""
        value = self.get(key)
        if value is None:
            return 0
        if type(value) not in (int, float) or not 0 <= value <= _MAX_SIZE or value % 1:
            raise self.build_invalid_error(key, "a positive integer")
        return int(value)

    def get_size(self, key: str, fallback: int | None = None) -> int:
        """Return a positive integer. An absent `key` raises MissingKeyError without `fallback`."""
        if self.get(key) is None:
            if not fallback:
                raise MissingKeyError(self.source, key)
            return fallback
        if size := self.get_count(key):
            return size
        raise self.build_invalid_error(key, "a positive integer")

    def get_factor(self, key: str) -> float | None:
        value = self.get(key)
        if value is not None and (type(value) not in (int, float) or not 0 < value <= _MAX_SIZE):
            raise self.build_invalid_error(key, "a positive number")
        return None if value is None else float(value)

    def get_flag(self, flag: ConfigFlag, fallback: bool = False) -> bool:
        value = self.get(flag) if isinstance(flag, str) else flag
        if value not in (True, False, None):
            raise self.build_invalid_error(str(flag), "true or false")
        return fallback if value is None else bool(value)

    def get_list(self, key: str) -> list[Any] | None:
        """Return a list with at most one entry per layer, or None if `key` is absent."""
        value = self.get(key)
        if value is not None and not (isinstance(value, list) and len(value) <= MAX_LAYERS):
            raise self.build_invalid_error(key, f"a list of at most {MAX_LAYERS:,} entries")
        return value

    def get_section(self, key: str) -> "HuggingFaceConfig":
        """Return the nested object at `key`, which is empty if `key` is absent."""
        value = self.get(key)
        if value is not None and not isinstance(value, dict):
            raise self.build_invalid_error(key, "an object")
        return HuggingFaceConfig(value or {}, f"{self.source} ({key})")

    def build_invalid_error(self, key: str, expected: str) -> InputError:
        value_text = json.dumps(self.get(key), default=str)[:40]
        return InputError(f"{self.source} sets {key} to {value_text}. It must be {expected}.")

    def build_unsupported_error(self, feature: str) -> InputError:
        return InputError(
            f"{self.source} has {feature}, whose memory Leadline cannot estimate. "
            "Read the cache's size from the log of the engine that serves this model.",
            kind="unsupported_model",
        )
