"""The provider-independent form of a completion request and of its response stream."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import TYPE_CHECKING, Any

from leadline.core.model import FinishReason, JSONSchema, Limits, Message, Prompt, Usage
from leadline.models.endpoint import REDACTED
from leadline.tokens.escaping import escape_control_tokens

if TYPE_CHECKING:
    import httpx2


class Feature(Enum):
    """A part of a request that some servers reject, and that has a substitute or can be omitted."""

    CHAT_COMPLETIONS = "/chat/completions"
    STREAM_OPTIONS = "stream_options"
    MAX_TOKENS = "max_tokens"
    TEMPERATURE = "temperature"
    CACHE_MARKERS = "cache markers"
    THINKING_LEVELS = "thinking levels"
    SCHEMA = "the JSON Schema"


@dataclass(frozen=True, slots=True)
class CompletionRequest:
    """`cached_part_count` is the number of `get_cacheable_parts(prompt)` that should be cached."""

    prompt: Prompt
    max_output_tokens: int
    cached_part_count: int = 0
    features: frozenset[Feature] = frozenset()

    @property
    def schema(self) -> JSONSchema | None:
        """The schema to send as the provider's structured output."""
        return self.prompt.schema if Feature.SCHEMA in self.features else None

    def build_messages(self, cache_marker: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the messages as text blocks, with `cache_marker` in at most four breakpoints."""

        def build_block(text: str, is_breakpoint: bool = False) -> dict[str, Any]:
            return {"type": "text", "text": text} | (cache_marker if is_breakpoint else {})

        *history, _ = self.prompt.messages
        # A provider checks only breakpoints, so a chat repeats the one from its previous turn.
        breakpoints = {0, len(history) - 3, len(history) - 1, len(history)}
        breakpoints &= set(range(self.cached_part_count))
        messages = [
            {"role": m["role"], "content": [build_block(m["content"], i in breakpoints)]}
            for i, m in enumerate(history)
        ]
        prefix, suffix = self.prompt.prefix, self.prompt.suffix
        blocks = [build_block(prefix + suffix)]
        # Providers reject whitespace-only blocks.
        if len(history) in breakpoints and prefix.strip() and (suffix.strip() or not suffix):
            blocks = [build_block(prefix, is_breakpoint=True)]
            blocks += [build_block(suffix)] if suffix else []
        return [*messages, {"role": "user", "content": blocks}]


@dataclass(frozen=True, slots=True)
class StreamChunk:
    """One stream event. `usage` is cumulative, and `is_reasoning` only signals activity.

    `is_last` marks the end of the response, for servers that send no finish reason.
    """

    text: str = ""
    is_reasoning: bool = False
    finish: FinishReason | None = None
    usage: Usage | None = None
    reasoning_tokens: int | None = None
    is_last: bool = False
    block_reason: str | None = None


def get_cacheable_parts(prompt: Prompt) -> tuple[str, ...]:
    """Return the system prompt, each history message and the prefix."""
    system = [prompt.system] if prompt.system else []
    return (*system, *(message["content"] for message in prompt.history), prompt.prefix)


def get_prompt_parts(prompt: Prompt) -> tuple[str, ...]:
    """Return the cacheable parts and the suffix, unjoined so that counts are cached by part."""
    return (*get_cacheable_parts(prompt), prompt.suffix)


def sum_token_counts(*counts: Any) -> int | None:
    """Validate and sum the `counts` that a server reported. Return None if all are None."""
    provided = [count for count in counts if count is not None]
    if not all(type(count) is int and count >= 0 for count in provided):
        raise TypeError("A token count must be a non-negative integer.")
    return sum(provided) if provided else None


def parse_limits(window: Any, output_cap: Any) -> Limits | None:
    """Validate the token limits that a server reported. Return None without a `window`."""
    window_tokens, output_cap_tokens = sum_token_counts(window), sum_token_counts(output_cap)
    return Limits(window_tokens, None, output_cap_tokens or None) if window_tokens else None


def escape_prompt_control_tokens(prompt: Prompt) -> Prompt:
    """Escape the control tokens in `prompt`, which servers would parse from message text."""
    history = (
        Message(role=m["role"], content=escape_control_tokens(m["content"])) for m in prompt.history
    )
    return replace(
        prompt,
        system=escape_control_tokens(prompt.system),
        prefix=escape_control_tokens(prompt.prefix),
        suffix=escape_control_tokens(prompt.suffix),
        history=tuple(history),
    )


def read_json_body(response: "httpx2.Response") -> Any:
    """Return a non-streamed JSON body, or None for a stream. HTML raises ValueError."""
    content_type = response.headers.get("content-type", "")
    if "json" not in content_type and "html" not in content_type:
        return None
    response.read()
    return dict(response.json())


def iter_response_lines(response: "httpx2.Response") -> Iterator[bytes]:
    """Split on LF only. `iter_lines` also splits on Unicode line separators in a JSON string."""
    buffer = bytearray()
    for data in response.iter_bytes():
        buffer += data
        if b"\n" in data:
            *complete_lines, buffer = buffer.split(b"\n")
            yield from (bytes(line) for line in complete_lines if line.strip())
    if buffer.strip():
        yield bytes(buffer)


def join_surrogate_pairs(chunks: Iterator[StreamChunk]) -> Iterator[StreamChunk]:
    """Join surrogate pairs that span chunks. Replace lone surrogates, which UTF-8 cannot encode."""
    decoder = codecs.getincrementaldecoder("utf-16-le")(errors="replace")
    for chunk in chunks:
        text = decoder.decode(chunk.text.encode("utf-16-le", "surrogatepass"))
        yield chunk if text == chunk.text else replace(chunk, text=text)
    yield StreamChunk(decoder.decode(b"", final=True))


def redact_stream(chunks: Iterator[StreamChunk], secrets: Sequence[str]) -> Iterator[StreamChunk]:
    """Redact `secrets` from `chunks`. Text that may start a secret waits for the next chunk."""
    secret_prefixes = {secret[:chars] for secret in secrets for chars in range(1, len(secret))}
    max_secret_chars, buffered = max(map(len, secrets)), ""
    for chunk in chunks:
        text = buffered + chunk.text
        for secret in secrets:
            text = text.replace(secret, REDACTED)
        starts = range(max(0, len(text) - max_secret_chars), len(text))
        split_offset = next((i for i in starts if text[i:] in secret_prefixes), len(text))
        buffered = text[split_offset:]
        yield replace(chunk, text=text[:split_offset])
    yield StreamChunk(buffered)
