"""The provider registry: model names, published limits, and `load_model` with its options.

Each provider's module defines `load_adapter`.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from importlib import import_module
from typing import Any

from leadline.core.errors import InputError, UnknownModelError, require_choice
from leadline.core.model import Limits, Model
from leadline.core.user_config import get_config_path, get_default_model_name, load_user_config
from leadline.tokens import DEFAULT_TOKENIZER

DEFAULT_MODEL = f"local:{DEFAULT_TOKENIZER}"
PROVIDERS = ("local", "openai", "anthropic", "gemini", "ollama")
READER_PROVIDER = "extractive"
URL_VARIABLES = {
    "openai": "OPENAI_BASE_URL",
    "anthropic": "ANTHROPIC_BASE_URL",
    "gemini": "GOOGLE_GEMINI_BASE_URL",
    "ollama": "OLLAMA_HOST",
}
REASONING_EFFORTS = ("none", "low", "medium", "high")
# Models that are past their announced shutdown date are omitted.
_LIMITS_BY_PROVIDER = {
    "openai": {
        r"gpt-6-(astra|sol|luna)|gpt-6\.1-(sol|terra)|gpt-6\.2-(astra|sol)|gpt-6\.3-astra"
        r"|gpt-5\.6(-sol|-terra|-luna)?|gpt-5\.[45](-pro)?": Limits(1_050_000, 922_000, 128_000),
        r"gpt-5\.[12]|gpt-5\.4-(mini|nano)": Limits(400_000, 272_000, 128_000),
        r"gpt-4\.1(-mini)?": Limits(1_047_576, None, 32_768),
        r"gpt-4o(-mini)?": Limits(128_000, None, 16_384),
    },
    "anthropic": {
        r"claude-(opus|sonnet|haiku)-4-5": Limits(200_000, None, 64_000),
        r"claude-(opus-4-[678]|sonnet-4-6|(opus|sonnet)-5(-5)?|haiku-5-5"
        r"|(fable|mythos)-5(-[12])?)": Limits(1_000_000, None, 128_000),
        r"claude-(opus|sonnet)-5-6": Limits(1_000_000),
    },
    "gemini": {
        r"gemini-(2\.5-(pro|flash|flash-lite)|3-flash-preview|3\.1-(pro-preview|flash-lite)"
        r"|3\.5-flash-lite|3\.[5-8]-flash)": Limits(1_048_576, None, 65_536),
        r"gemini-4-(argon|carbon|hydrogen|neon)": Limits(1_048_576),
    },
}
_SNAPSHOT_DATE = re.compile(r"-20\d\d-?\d\d-?\d\d$")


def get_published_limits(provider: str, name: str) -> Limits | None:
    base_name = _SNAPSHOT_DATE.sub("", name)
    families = _LIMITS_BY_PROVIDER.get(provider, {})
    matches = (limits for pattern, limits in families.items() if re.fullmatch(pattern, base_name))
    return next(matches, None)


def get_default_language_model_name() -> str:
    """Return the user's default model, or `DEFAULT_MODEL` if that is unset or is the reader."""
    name = get_default_model_name()
    return DEFAULT_MODEL if not name or name.partition(":")[0] == READER_PROVIDER else name


def split_model_name(model: str | None) -> tuple[str, str]:
    """Split `model` into provider and name. None selects the default language model."""
    model = model or get_default_language_model_name()
    provider, _, name = model.partition(":")
    if provider not in PROVIDERS or not name:
        raise UnknownModelError(
            f"{model!r} is not a model name. Use PROVIDER:NAME, where PROVIDER is one of "
            f"{', '.join(PROVIDERS)}; for example {DEFAULT_MODEL}."
        )
    return provider, name


@dataclass(frozen=True, slots=True)
class ModelConfig:
    """The options of `load_model`, which documents them."""

    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    reasoning_effort: str | None = None
    window_tokens: int | None = None
    tokenizer: str | None = None
    timeout_s: float = 600.0
    concurrency: int = 8
    device: str | None = None
    dtype: str | None = None
    cache: str | None = None
    cache_tokens: int | None = None
    kv_dtype: str | None = None
    overreach: bool = False

    def describe_decoding(self, decoding: str) -> str:
        """Add the reasoning effort to `decoding`, since a profile is valid for only one."""
        effort = self.reasoning_effort
        return f"{decoding}, reasoning_effort={effort}" if effort else decoding


def load_model(
    model: str | None = None,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    headers: Mapping[str, str] | None = None,
    reasoning_effort: str | None = None,
    window_tokens: int | None = None,
    tokenizer: str | None = None,
    timeout_s: float | None = None,
    concurrency: int | None = None,
    device: str | None = None,
    dtype: str | None = None,
    cache: str | None = None,
    cache_tokens: int | None = None,
    kv_dtype: str | None = None,
    overreach: bool = False,
) -> Model:
    """Open a model. Local weights load at the first completion.

    For the model in the configuration file, an option that is None takes the value there.

    Args:
        model: `PROVIDER:NAME`. None selects LEADLINE_MODEL, then the configuration file's model,
            then the default local model.
        base_url: The server's URL, in place of the provider's default.
        api_key: The key for this object's requests. None reads it from the environment.
        headers: Further HTTP headers for this object's requests.
        reasoning_effort: "none", "low", "medium" or "high". None keeps the model's default.
        window_tokens: The context window, in place of the one that the model or server reports.
        tokenizer: A hub name or file, for exact local token counts.
        timeout_s: How long a response may make no progress. The default is 600.
        concurrency: The maximum number of simultaneous requests of all threads. The default is 8.
        device, dtype: Where and in which precision a local model runs.
        cache, cache_tokens, kv_dtype: A local model's KV cache policy, size and precision.
        overreach: Allow prompts longer than a local model's cache, and `window_tokens` above its
            trained length, to measure the resulting loss.

    Returns:
        The provider's `Model` adapter.

    Raises:
        InputError: `model` is unknown, or an option is invalid for it.
    """
    provider, name = split_model_name(model)
    if provider != "local" and (cache or cache_tokens is not None or kv_dtype):
        raise InputError(
            "`cache`, `cache_tokens` and `kv_dtype` are for local: models, but the server manages "
            f"the cache of {provider}:{name}. Omit them."
        )
    arguments = {
        "base_url": base_url,
        "api_key": api_key,
        "headers": headers,
        "reasoning_effort": reasoning_effort,
        "window_tokens": window_tokens,
        "tokenizer": tokenizer,
        "timeout_s": timeout_s,
        "concurrency": concurrency,
        "device": device,
        "dtype": dtype,
        "cache": cache,
        "cache_tokens": cache_tokens,
        "kv_dtype": kv_dtype,
        "overreach": overreach,
    }
    options = _merge_configured_options(provider, name, arguments)
    if options.reasoning_effort is not None:
        require_choice("reasoning_effort", options.reasoning_effort, REASONING_EFFORTS)
    adapter: Model = import_module(f"leadline.models.{provider}").load_adapter(name, options)
    return adapter


def _merge_configured_options(provider: str, name: str, arguments: dict[str, Any]) -> ModelConfig:
    """Fill `arguments` from the configuration file, if it describes this model on this server."""
    values = {key: value for key, value in arguments.items() if value is not None}
    configured = load_user_config().model
    if not configured or configured.name != f"{provider}:{name}":
        return ModelConfig(**values)
    url = values.get("base_url") or os.environ.get(URL_VARIABLES.get(provider, ""))
    if url and url.rstrip("/") != (configured.base_url or "").rstrip("/"):
        return ModelConfig(**values)
    defaults = {key: value for key, value in asdict(configured).items() if value is not None}
    del defaults["name"]
    if (variable := defaults.pop("api_key_variable", None)) and "api_key" not in values:
        if not os.environ.get(variable):
            # The name is not quoted, since a user may have written the key in its place.
            raise InputError(
                f"The variable that api_key_variable names in {get_config_path()} is not set. "
                "Set it to your key.",
                kind="missing_key",
            )
        defaults["api_key"] = os.environ[variable]
    return ModelConfig(**defaults | values)


def resolve_model(model: Model | str | None) -> Model:
    """Return `model` if it is loaded, or else load it with the default options."""
    return load_model(model) if model is None or isinstance(model, str) else model
