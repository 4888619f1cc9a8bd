"""The `Model` protocol, with its request, result and usage types."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, TypedDict

from leadline.core.errors import InputError, LeadlineError

JSONSchema = Mapping[str, Any]


class Message(TypedDict):
    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Prompt:
    """A request, split at the prompt cache boundary. The last user message is `prefix + suffix`.

    `system`, `history` and `prefix` are the stable part, which a batch shares and a cache stores;
    `suffix` varies with the question. If `may_repeat` is false, no later request is expected to
    have this prefix, so no cache write is paid for. If `may_store` is false, Leadline writes no
    part of the prompt to disk. `schema` constrains the reply where the backend supports that. Set
    it with `attach_schema`, and validate the reply: a model may ignore it.
    """

    system: str
    prefix: str
    suffix: str
    history: tuple[Message, ...] = ()
    may_repeat: bool = True
    may_store: bool = True
    schema: JSONSchema | None = field(default=None, hash=False)

    def attach_schema(self, schema: JSONSchema) -> "Prompt":
        """Return a prompt that requests a JSON reply which is valid under `schema`.

        The suffix also states the schema, since constrained decoding does not show it to the model,
        and some backends have none. Raises InputError if `schema` is not a JSON object.
        """
        try:
            text = json.dumps(dict(schema), ensure_ascii=False, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"`schema` is not a JSON Schema object ({error}). Fix it.") from None
        instruction = f"\n\nReply with JSON only, valid under this JSON Schema:\n{text}"
        return replace(self, suffix=self.suffix + instruction, schema=json.loads(text))

    @property
    def messages(self) -> list[Message]:
        system_messages = [Message(role="system", content=self.system)] if self.system else []
        user_message = Message(role="user", content=self.prefix + self.suffix)
        return [*system_messages, *self.history, user_message]


CountKind = Literal["exact", "provider", "estimated"]
FinishReason = Literal["stop", "output_cap", "blocked", "other"]
TextCallback = Callable[[int, str], None]
"""Receives a prompt's index in the batch and the next chunk of its completion."""
ProgressCallback = Callable[[str, int, int], None]
"""Receives a description, the completed step count and the total step count (0 if unknown)."""


@dataclass(frozen=True, slots=True)
class Limits:
    """A model's token limits. A cap of None means that only `window_tokens` applies."""

    window_tokens: int
    input_cap_tokens: int | None = None
    output_cap_tokens: int | None = None

    def get_max_prompt_tokens(self, output_tokens: int) -> int:
        """Return the maximum prompt length when `output_tokens` are reserved."""
        available_tokens = self.window_tokens - output_tokens
        return min(available_tokens, self.input_cap_tokens or available_tokens)


@dataclass(frozen=True, slots=True)
class TokenCount:
    """A token count and its source. An `estimated` count includes a safety margin."""

    tokens: int
    kind: CountKind


@dataclass(frozen=True, slots=True)
class Usage:
    """Billed tokens. `prompt_tokens` includes cache reads and writes. None is unknown, not zero."""

    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


@dataclass(frozen=True, slots=True)
class Completion:
    """The output for the prompt at `index`. It is incomplete unless `finish` is "stop".

    `block_reason` is the provider's explanation for a `finish` of "blocked".
    """

    index: int
    text: str
    finish: FinishReason
    usage: Usage
    reasoning_tokens: int | None = None
    block_reason: str | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    """The error for the prompt at `index`. The rest of its batch continues."""

    index: int
    error: LeadlineError
    partial_text: str = ""


@dataclass(frozen=True, slots=True)
class Setup:
    """The settings that determine a model's output. `model` is a full name: `ollama:llama3.1`."""

    model: str
    endpoint: str | None = None
    revision: str | None = None
    quantisation: str | None = None
    rope: str | None = None
    template: str | None = None
    decoding: str = "greedy"


class TextCounter(Protocol):
    """Counts tokens of plain text locally, without a chat template or special tokens."""

    @property
    def kind(self) -> CountKind: ...

    def count_texts(self, texts: Sequence[str]) -> list[int]: ...


class Model(Protocol):
    """A language model, local or remote. Implement this protocol to use any other backend."""

    @property
    def setup(self) -> Setup: ...

    @property
    def limits(self) -> Limits: ...

    @property
    def counter(self) -> TextCounter: ...

    @property
    def runs_on_cpu(self) -> bool:
        """Whether this process runs the model on a CPU, where long prompts are slow."""

    def count(self, prompt: Prompt, *, offline: bool = False) -> TokenCount:
        """Count the tokens of the rendered `prompt`. With `offline`, send no text to a server."""

    def price_usd(self, usage: Usage) -> float | None:
        """Return the cost of `usage`, or None if the price is unknown."""

    def complete(
        self,
        prompts: Sequence[Prompt],
        *,
        max_output_tokens: int,
        on_text: TextCallback | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Iterator[Completion | Failure]:
        """Yield one result per prompt, in any order. Equal prefixes share their cost."""


_TOKEN_LENGTH_PATTERN = re.compile(
    r"([0-9]{1,12}|[0-9]{1,3}(?:[,_][0-9]{3}){1,3})(\.[0-9]{1,6})?\s*([km]?)"
)
_MULTIPLIERS = {"": 1, "k": 1024, "m": 1024**2}


def parse_token_length(text: str) -> int:
    """Parse a token count such as `4096`, `4,096`, `4k` (4,096) or `1m` (1,048,576)."""
    if match := _TOKEN_LENGTH_PATTERN.fullmatch(text.strip().lower()):
        digits, fraction, suffix = match.groups(default="")
        tokens = round(float(digits.replace(",", "") + fraction) * _MULTIPLIERS[suffix])
        if tokens > 0 and (suffix or not fraction):
            return tokens
    raise InputError(f"{text!r} is not a length. Use a positive count: 4096, 4k or 1m.")
