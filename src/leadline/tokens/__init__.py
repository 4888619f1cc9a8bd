"""Load tokenizers and count tokens."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from leadline.core.model import Message, TextCounter
from leadline.core.paths import compute_file_signature, expand_user_path

DEFAULT_TOKENIZER = "HuggingFaceTB/SmolLM2-360M-Instruct"
CONFIG_FILES = ("tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja")
_TIKTOKEN_NAME = re.compile(r"tiktoken:.*|([a-z]+\d+k_|gpt-\d|o\d)[\w.-]*")


class Tokenizer(TextCounter, Protocol):
    """Counts text and chats. Text that resembles a control token is encoded as ordinary text."""

    def count_messages(self, messages: Sequence[Message]) -> int:
        """Count the tokens of the rendered `messages`, including the generation prompt."""


def load_tokenizer(name: str) -> Tokenizer:
    """Load a tokenizer. The last eight are cached; a local one is reloaded when its files change.

    Args:
        name: A hub name, a directory, a tokenizer.json, a tiktoken encoding or an OpenAI model.

    Returns:
        A tokenizer with `count_texts` and `count_messages`.

    Raises:
        InputError: `name` is unknown, or its files are not a tokenizer.
        ModelError: The download failed.
    """
    path = expand_user_path(name)
    if compute_file_signature(path) is None:
        return _load_cached_tokenizer(name, ())
    file = path / "tokenizer.json" if path.is_dir() else path
    files = [file, *(file.parent / config_name for config_name in CONFIG_FILES)]
    return _load_cached_tokenizer(name, tuple(map(compute_file_signature, files)))


def hash_template(template: str | None) -> str | None:
    """Return the digest that identifies a chat `template` in a `Setup`."""
    import hashlib  # Lazy: token counting does not need it.

    return hashlib.sha256(template.encode()).hexdigest()[:16] if template else None


def clear_tokenizer_cache() -> None:
    """Drop the cached tokenizers, with the token counts that they have memoized."""
    _load_cached_tokenizer.cache_clear()


@lru_cache(maxsize=8)
def _load_cached_tokenizer(name: str, signature: tuple[object, ...]) -> Tokenizer:
    """Load `name`. `signature` is only part of the cache key."""
    if _TIKTOKEN_NAME.fullmatch(name) and not Path(name).exists():
        from leadline.tokens.openai import TiktokenTokenizer

        return TiktokenTokenizer(name.removeprefix("tiktoken:"))
    from leadline.tokens.huggingface import HubTokenizer

    return HubTokenizer(name)
