"""Choose between the extractive reader and a language model, from the model options."""

from typing import TYPE_CHECKING

from leadline.cli.options import ModelOptions

if TYPE_CHECKING:
    from leadline.core.model import Model

# Without a model's name, these configure the default local model, and so select it.
_LOCAL_MODEL_OPTIONS = (
    *("base_url", "window_tokens", "tokenizer", "reasoning_effort", "device", "dtype"),
    *("cache", "cache_tokens", "kv_dtype"),
)


def select_model(options: ModelOptions) -> Model | str | None:
    """Return a loaded language model, the reader's name, or None if no model is named."""
    from leadline.answering.reader_requests import is_reader_name
    from leadline.core.user_config import get_default_model_name

    name = options.model or get_default_model_name()
    is_configured = any(getattr(options, option) for option in _LOCAL_MODEL_OPTIONS)
    if is_reader_name(name) or not (name or is_configured):
        return name
    return options.load_model()
