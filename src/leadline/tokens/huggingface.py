"""Hugging Face tokenizers: a tokenizer.json with its chat template."""

import json
import re
import threading
import weakref
from array import array
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import tokenizers

from leadline.core.errors import InputError
from leadline.core.hub import resolve_model_directory
from leadline.core.model import CountKind, Message
from leadline.core.paths import expand_user_path
from leadline.tokens import CONFIG_FILES
from leadline.tokens.escaping import (
    compile_control_pattern,
    escape_control_tokens,
    sanitize_unicode,
)
from leadline.tokens.slicing import SlicedCounter, SlicedEncoder

if TYPE_CHECKING:
    from leadline.tokens.chat_template import ChatTemplate


class HubTokenizer:
    """Its message counts equal the length of `encode_messages`, the input of a local model."""

    kind: CountKind = "exact"

    def __init__(self, name: str) -> None:
        path = expand_user_path(name)
        if not path.is_file():
            directory = resolve_model_directory(
                name, required_pattern="tokenizer.json", patterns=CONFIG_FILES
            )
            path = directory / "tokenizer.json"
        self._directory = path.parent
        try:
            self.backend = tokenizers.Tokenizer.from_file(str(path))
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(
                f"{path} is not a tokenizer ({error}). Pass a hub name or a tokenizer.json."
            ) from error
        self.backend.no_padding()
        self.backend.no_truncation()
        # `encode_special_tokens` is state on the backend, and adapters count from several threads.
        self._lock = threading.Lock()
        proxy = weakref.proxy(self)  # A strong reference would form a cycle.
        self._text_counter = SlicedCounter(lambda texts: [*map(len, proxy._encode_raw(texts))])
        self._chat_counter = SlicedCounter(lambda texts: [*map(len, proxy._encode_chat(texts))])
        self._text_encoder = SlicedEncoder(lambda texts: [e.ids for e in proxy._encode_raw(texts)])
        self._chat_encoder = SlicedEncoder(lambda texts: [e.ids for e in proxy._encode_chat(texts)])

    def encode(self, text: str) -> list[int]:
        """Encode plain `text`, without adding or recognizing special tokens."""
        return self._encode_raw([text])[0].ids

    def encode_to_array(self, text: str) -> "array[int]":
        """Return the ids of `encode` as an array, using four bytes per token for any length."""
        return self._text_encoder.encode(text)

    @cached_property
    def prefix_token_ids(self) -> list[int]:
        """The tokens that the model expects before plain text, such as BOS."""
        [encoding] = self._encode(["a"], is_raw_text=True, adds_bos=True)
        return encoding.ids[: encoding.special_tokens_mask.index(0)]

    def decode(self, token_ids: Sequence[int]) -> str:
        text: str = self.backend.decode(list(token_ids), skip_special_tokens=True)
        return text

    def count_texts(self, texts: Sequence[str]) -> list[int]:
        return self._text_counter.count_texts(texts)

    def render(
        self, messages: Sequence[Message], variables: Mapping[str, Any] | None = None
    ) -> str:
        """Render `messages` with the chat template, which also receives `variables`."""
        escaped_messages = self._escape_messages(messages)
        if self._template is None:
            return "\n\n".join(message["content"] for message in escaped_messages) + "\n"
        return self._template.render(escaped_messages, variables=variables)

    def encode_messages(
        self, messages: Sequence[Message], variables: Mapping[str, Any] | None = None
    ) -> list[int]:
        return self._chat_encoder.encode(self.render(messages, variables)).tolist()

    def count_messages(
        self, messages: Sequence[Message], variables: Mapping[str, Any] | None = None
    ) -> int:
        return self._chat_counter.count_texts([self.render(messages, variables)])[0]

    def count_with_tools(
        self, messages: Sequence[Mapping[str, Any]], tools: Sequence[Mapping[str, Any]]
    ) -> int:
        """Count `messages` and `tools` as the template renders them; 0 without tool support."""
        if self._template is None or "tool" not in (self.template_source or ""):
            return 0
        text = self._template.render(self._escape_messages(messages), tools)
        return self._chat_counter.count_texts([text])[0]

    @cached_property
    def template_source(self) -> str | None:
        file = self._directory / "chat_template.jinja"
        if file.is_file():
            return file.read_text(encoding="utf-8")
        source = self._config.get("chat_template")
        if isinstance(source, list):
            return {entry["name"]: str(entry["template"]) for entry in source}.get("default")
        return source

    @cached_property
    def special_tokens(self) -> dict[str, str]:
        """The special tokens by role, such as `eos_token`."""
        return {
            role: token["content"] if isinstance(token, dict) else token
            for role, token in self._config.items()
            if role.endswith("_token") and isinstance(token, str | dict)
        }

    def _escape_messages(self, messages: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
        return [
            {**m, "content": escape_control_tokens(m["content"], self._control_pattern)}
            for m in messages
        ]

    def _encode_raw(self, texts: Sequence[str]) -> list[tokenizers.Encoding]:
        return self._encode(texts, is_raw_text=True, adds_bos=False)

    def _encode_chat(self, texts: Sequence[str]) -> list[tokenizers.Encoding]:
        # A template writes its own BOS; without one, the tokenizer adds it.
        return self._encode(texts, is_raw_text=False, adds_bos=self._template is None)

    def _encode(
        self, texts: Sequence[str], *, is_raw_text: bool, adds_bos: bool
    ) -> list[tokenizers.Encoding]:
        encodable = [sanitize_unicode(text) for text in texts]
        with self._lock:
            self.backend.encode_special_tokens = is_raw_text
            return self.backend.encode_batch_fast(encodable, add_special_tokens=adds_bos)

    @cached_property
    def _config(self) -> dict[str, Any]:
        config: dict[str, Any] = {}
        for name in ("special_tokens_map.json", "tokenizer_config.json"):
            if (file := self._directory / name).is_file():
                try:
                    config |= json.loads(file.read_bytes())
                except (ValueError, TypeError, RecursionError) as error:
                    raise InputError(f"{file} is not JSON ({error}). Download it again.") from error
        return config

    @cached_property
    def _control_pattern(self) -> re.Pattern[str]:
        added = self.backend.get_added_tokens_decoder().values()
        return compile_control_pattern(token.content for token in added if token.special)

    @cached_property
    def _template(self) -> "ChatTemplate | None":
        if self.template_source is None:
            return None
        from leadline.tokens.chat_template import ChatTemplate

        return ChatTemplate(self.template_source, self.special_tokens)
