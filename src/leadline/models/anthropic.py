"""`anthropic:NAME`, through the Messages API."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from leadline.core.errors import InputError, require_extra
from leadline.core.model import FinishReason, JSONSchema, Limits, Prompt, Usage
from leadline.models import ModelConfig
from leadline.models.counters import BoundedTokenCounter, HeuristicTokenCounter
from leadline.models.endpoint import PLACEHOLDER_KEY, Provider
from leadline.models.errors import build_stream_error
from leadline.models.reasoning import compute_thinking_budget_tokens
from leadline.models.remote import RemoteModel
from leadline.models.request import (
    CompletionRequest,
    StreamChunk,
    parse_limits,
    read_json_body,
    sum_token_counts,
)
from leadline.models.schemas import copy_schema, has_open_object

if TYPE_CHECKING:
    from anthropic import Anthropic

ANTHROPIC = Provider(
    "anthropic",
    "https://api.anthropic.com",
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
)
CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}
_API_VERSION = "2026-10-21"
_FINISH_REASONS: dict[str, FinishReason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "stop",
    "max_tokens": "output_cap",
    "model_context_window_exceeded": "output_cap",
    "refusal": "blocked",
}
_THINKING_BUDGET_MODELS = re.compile(r"claude-(3|\w+-4-[0-5])")
_MIN_THINKING_TOKENS = 1024
_LEGACY_TOKENIZER_MODELS = re.compile(r"claude-(3|\w+-4-[0-6])")


def load_adapter(name: str, options: ModelConfig) -> RemoteModel:
    return AnthropicModel(ANTHROPIC, name, options)


class AnthropicModel(RemoteModel):
    _is_greedy = False

    def _create_counter(self) -> BoundedTokenCounter:
        # From Opus 4.7 on, the same text takes about 30% more tokens.
        scale = 1.05 if _LEGACY_TOKENIZER_MODELS.match(self.name) else 1.35
        return HeuristicTokenCounter(tokens_per_byte=0.5, scale=scale)

    def _fetch_limits(self) -> Limits | None:
        # Bypass the SDK, whose import is too slow for a dry run.
        url = f"{self._endpoint.url}/v1/models/{self.name}"
        info = self._endpoint.fetch_metadata(url, headers={"anthropic-version": _API_VERSION})
        return parse_limits(info.get("max_input_tokens"), info.get("max_tokens"))

    def _fetch_token_count(self, prompt: Prompt) -> int | None:
        response = self._sdk.messages.count_tokens(**self._build_body(CompletionRequest(prompt, 1)))
        return sum_token_counts(response.input_tokens)

    def _prepare_client(self) -> None:
        _ = self._sdk

    def _stream_completion(self, request: CompletionRequest) -> Iterator[StreamChunk]:
        from anthropic import APIStatusError, Stream

        body = self._build_body(request)
        body |= {"max_tokens": request.max_output_tokens, "stream": True}
        body |= self._build_thinking_fields(request.max_output_tokens)
        if request.schema is not None and (schema := _convert_schema(request.schema)):
            body.setdefault("output_config", {})["format"] = {
                "type": "json_schema",
                "schema": schema,
            }
        # Request dictionaries: building an SDK object per token is slow.
        events = self._sdk.post(
            "/v1/messages", body=body, cast_to=object, stream=True, stream_cls=Stream[Any]
        )
        try:
            json_body = read_json_body(events.response)
            yield from _parse_stream_events(
                iter(events) if json_body is None else _convert_message_to_events(json_body)
            )
        except APIStatusError as error:
            raise build_stream_error(error.body) from None

    def _build_body(self, request: CompletionRequest) -> dict[str, Any]:
        turns = request.build_messages(CACHE_MARKER)
        messages = [m for m in turns if m["role"] != "system" and m["content"][0]["text"].strip()]
        system = [block for m in turns if m["role"] == "system" for block in m["content"]]
        return {"model": self.name, "messages": messages} | ({"system": system} if system else {})

    def _build_thinking_fields(self, max_output_tokens: int) -> dict[str, Any]:
        effort = self._options.reasoning_effort
        if effort is None:
            return {}
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
        if not _THINKING_BUDGET_MODELS.match(self.name):
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
        if max_output_tokens <= _MIN_THINKING_TOKENS:
            raise InputError(
                f"{self.name} needs `max_output_tokens` above {_MIN_THINKING_TOKENS:,} "
                f"to reason, got {max_output_tokens:,}. Raise it, or omit `reasoning_effort`."
            )
        tokens = max(
            _MIN_THINKING_TOKENS, compute_thinking_budget_tokens(effort, max_output_tokens)
        )
        return {"thinking": {"type": "enabled", "budget_tokens": tokens}}

    @cached_property
    def _sdk(self) -> "Anthropic":
        with require_extra("anthropic"):
            from anthropic import Anthropic
        return Anthropic(
            api_key=PLACEHOLDER_KEY,
            base_url=self._endpoint.url,
            http_client=self._endpoint.client,
            max_retries=0,
        )


def _convert_schema(schema: JSONSchema) -> dict[str, Any] | None:
    """Reduce `schema` to the subset that the API accepts. Return None if it has no such form."""
    from anthropic import transform_schema

    try:
        return None if has_open_object(schema) else transform_schema(copy_schema(schema))
    except (ValueError, TypeError):  # A subschema has no type.
        return None


def _convert_message_to_events(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Convert a non-streamed `message` to the equivalent stream events."""
    if message.get("error"):
        raise build_stream_error(message)
    for block in message["content"]:
        yield {"type": "content_block_start", "content_block": block}
    yield {"type": "message_delta", "delta": message, "usage": message.get("usage")}
    yield {"type": "message_stop"}


def _parse_stream_events(events: Iterator[dict[str, Any]]) -> Iterator[StreamChunk]:
    usage_fields: dict[str, Any] = {}
    for event in events:
        if event["type"] == "message_start":
            usage_fields = event["message"].get("usage") or {}
        elif event["type"] == "content_block_start":
            yield StreamChunk(event["content_block"].get("text", ""), is_reasoning=True)
        elif event["type"] == "content_block_delta":
            delta = event["delta"]
            yield StreamChunk(delta.get("text", ""), is_reasoning="text" not in delta)
        elif event["type"] == "message_stop":
            yield StreamChunk(is_last=True)
        elif event["type"] == "message_delta":
            # These counts are cumulative, and null if unchanged.
            usage_fields |= {k: v for k, v in (event.get("usage") or {}).items() if v is not None}
            reason = event["delta"].get("stop_reason")
            stop_details = event["delta"].get("stop_details") or {}
            details = usage_fields.get("output_tokens_details") or {}
            yield StreamChunk(
                finish=reason and _FINISH_REASONS.get(reason, "other"),
                usage=_parse_usage(usage_fields),
                reasoning_tokens=sum_token_counts(details.get("thinking_tokens")),
                block_reason=stop_details.get("explanation") or stop_details.get("category"),
            )


def _parse_usage(fields: dict[str, Any]) -> Usage:
    read_tokens = fields.get("cache_read_input_tokens")
    write_tokens = fields.get("cache_creation_input_tokens")
    prompt_tokens = sum_token_counts(fields.get("input_tokens"), read_tokens, write_tokens)
    output_tokens = sum_token_counts(fields.get("output_tokens"))
    return Usage(prompt_tokens, read_tokens, write_tokens, output_tokens)
