"""Read a model's RoPE parameters through transformers, and write a scaled configuration."""

import copy
from typing import Any

import transformers

from leadline.core.errors import InputError, UnknownModelError
from leadline.costs.rope import RopeConfig
from leadline.engine.checkpoint import Checkpoint
from leadline.engine.loading import require_supported_architecture
from leadline.engine.memory import get_kv_shape
from leadline.engine.transformers_backend import suppress_transformers_logging

_ALIBI_MODEL_TYPES = ("bloom", "mpt")
_FIXED_ROPE_MODEL_TYPES = ("codegen", "gptj")
# Sliding-window layers attend only nearby, so their separate parameters are not scaled.
_FULL_ATTENTION = "full_attention"


def read_rope_config(checkpoint: Checkpoint) -> RopeConfig:
    """Read the RoPE parameters of `checkpoint`. Raises InputError if they cannot be scaled."""
    require_supported_architecture(checkpoint)
    config = parse_config(checkpoint.config, checkpoint.name).get_text_config()
    settings = _get_full_attention_parameters(_get_rope_parameters(config))
    if not settings or getattr(config, "alibi", False):
        raise InputError(f"{checkpoint.name} {_describe_missing_rope(config)}", kind="no_rope")
    if (kind := settings.get("rope_type", "default")) not in ("default", "linear"):
        raise InputError(
            f"{checkpoint.name}'s RoPE is already scaled ({kind}), and a configuration supports "
            "only one scaling. Extend its base model.",
            kind="already_scaled",
        )
    window_tokens = checkpoint.window_tokens or config.max_position_embeddings
    sliding_tokens = getattr(config, "sliding_window", None) or window_tokens
    if sliding_tokens < window_tokens and _FULL_ATTENTION not in getattr(config, "layer_types", ()):
        raise InputError(
            f"Every layer of {checkpoint.name} has a sliding window of {sliding_tokens:,} tokens, "
            "so no RoPE angle is untrained and scaling would degrade it. Extend another model."
        )
    width = int(get_kv_shape(config)[2] * (settings.get("partial_rotary_factor") or 1))
    factor = settings["factor"] if kind == "linear" else 1
    return RopeConfig(width, float(settings["rope_theta"]), window_tokens, float(factor))


def build_scaled_config(checkpoint: Checkpoint, rope: RopeConfig) -> dict[str, Any]:
    """Build the new config.json, and verify that transformers parses `rope` back from it."""
    original = parse_config(checkpoint.config, checkpoint.name).get_text_config()
    expected = _get_rope_parameters(original)
    scaling: dict[str, Any] = {}
    if rope.linear_factor != 1:
        scaling = {"rope_type": "linear", "factor": rope.linear_factor}
    elif rope.yarn_factor != 1:
        scaling = {"rope_type": "yarn", "factor": rope.yarn_factor}
        scaling["original_max_position_embeddings"] = round(rope.window_tokens / rope.yarn_factor)
    # Update in place: new `rope_parameters` alone would reset `rope_theta` to its default.
    settings = _get_full_attention_parameters(expected)
    settings.update(scaling, rope_theta=rope.base)
    settings.pop("type", None)

    content = copy.deepcopy(checkpoint.config)
    text = content.get("text_config") or content
    text |= {"max_position_embeddings": rope.window_tokens, "rope_parameters": expected}
    # transformers 4 and the converters of other runtimes read only these. 5 prefers them too.
    text |= {"rope_theta": rope.base, "rope_scaling": settings if scaling else None}
    if "rotary_emb_base" in text:
        text["rotary_emb_base"] = rope.base
    read_back = parse_config(content, f"{checkpoint.name} with this scaling").get_text_config()
    if _get_rope_parameters(read_back) != expected:
        raise InputError(
            f"transformers does not preserve this scaling for a {read_back.model_type} model. "
            "Try another `method`."
        )
    return content


def parse_config(content: dict[str, Any], name: str) -> Any:
    try:
        with suppress_transformers_logging():
            kind = transformers.CONFIG_MAPPING[content["model_type"]]
            return kind.from_dict(copy.deepcopy(content))
    except Exception as error:  # transformers' validators raise many exception types.
        cause = " ".join(str(error).split())[:300]
        message = f"transformers rejects {name} ({cause}). Try another model or `method`."
        raise UnknownModelError(message) from error


def _get_rope_parameters(config: Any) -> dict[str, Any]:
    return getattr(config, "rope_parameters", None) or {}


def _get_full_attention_parameters(settings: dict[str, Any]) -> dict[str, Any]:
    return settings if "rope_theta" in settings else settings.get(_FULL_ATTENTION) or {}


def _describe_missing_rope(config: Any) -> str:
    if config.model_type in _FIXED_ROPE_MODEL_TYPES:
        return "has RoPE with fixed settings that no configuration can scale. Extend another model."
    if config.model_type in _ALIBI_MODEL_TYPES or getattr(config, "alibi", False):
        reason = "it uses ALiBi. Try a larger `window_tokens` without scaling"
    elif not get_kv_shape(config)[0]:
        reason = (
            "it is recurrent and has no positions. Use a larger `window_tokens` without scaling"
        )
    else:
        reason = "its position embeddings are learned, or absent. Extend a model with RoPE"
    return f"has no rotary positions (RoPE) to scale: {reason}."
