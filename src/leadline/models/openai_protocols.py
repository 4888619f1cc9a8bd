"""The wire formats of OpenAI's Chat Completions and Responses APIs."""

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from leadline.core.model import FinishReason, Usage
from leadline.models.errors import build_stream_error
from leadline.models.request import (
    StreamChunk,
    iter_response_lines,
    read_json_body,
    sum_token_counts,
)

if TYPE_CHECKING:
    import httpx2

_FINISH_REASONS: dict[str, FinishReason] = {
    **dict.fromkeys(("stop", "eos", "tool_calls", "completed"), "stop"),
    **dict.fromkeys(("length", "model_length", "max_output_tokens"), "output_cap"),
    "content_filter": "blocked",
}
_SHARED_BODY_KEYS = ("model", "stream", "temperature", "prompt_cache_key", "prompt_cache_options")


def parse_chat_response(response: "httpx2.Response") -> Iterator[StreamChunk]:
    if (json_body := read_json_body(response)) is not None:
        yield _parse_chat_event(json_body)
        yield StreamChunk(is_last="message" in json_body["choices"][0])
        return
    for event in _iter_events(response):
        yield StreamChunk(is_last=True) if event is None else _parse_chat_event(event)


def convert_to_responses_body(chat_body: Mapping[str, Any]) -> dict[str, Any]:
    """Convert a Chat Completions request to the equivalent Responses request."""
    body = {key: chat_body[key] for key in _SHARED_BODY_KEYS if key in chat_body}
    body["input"] = [_convert_message(message) for message in chat_body["messages"]]
    body["max_output_tokens"] = chat_body.get("max_completion_tokens") or chat_body["max_tokens"]
    body["store"] = False
    if effort := chat_body.get("reasoning_effort"):
        body["reasoning"] = {"effort": effort}
    if response_format := chat_body.get("response_format"):
        body["text"] = {"format": {"type": "json_schema", **response_format["json_schema"]}}
    return body


def parse_responses_response(response: "httpx2.Response") -> Iterator[StreamChunk]:
    if (json_body := read_json_body(response)) is not None:
        items = (item for item in json_body.get("output") or () if item["type"] == "message")
        for part in (part for item in items for part in item["content"]):
            is_refusal = part["type"] == "refusal"
            text = part["refusal"] if is_refusal else part["text"]
            yield StreamChunk(text, finish="blocked" if is_refusal else None)
        yield _parse_final_response(json_body)
        return
    for event in filter(None, _iter_events(response)):
        kind = event.get("type", "error")
        if kind == "error":
            raise build_stream_error(event)
        if kind == "response.output_text.delta":
            yield StreamChunk(event["delta"])
        elif kind == "response.refusal.delta":
            yield StreamChunk(event["delta"], finish="blocked")
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            yield _parse_final_response(event["response"])
        elif kind.startswith(("response.reasoning", "response.output_item")):
            yield StreamChunk(is_reasoning=True)


def _iter_events(response: "httpx2.Response") -> Iterator[dict[str, Any] | None]:
    """Yield None for the final [DONE], which the SDK cannot tell from a dropped connection."""
    for line in iter_response_lines(response):
        field, _, data = line.partition(b":")
        if field == b"data" and data.strip() == b"[DONE]":
            yield None
            return
        if field == b"data" and data.strip():
            yield dict(json.loads(data))


def _parse_chat_event(event: dict[str, Any]) -> StreamChunk:
    if event.get("error"):
        raise build_stream_error(event)
    usage_fields = event.get("usage")
    choices = event.get("choices") if usage_fields else event["choices"]
    choice = choices[0] if choices else {}
    delta = choice.get("delta") or choice.get("message") or {}
    reason = "content_filter" if delta.get("refusal") else choice.get("finish_reason")
    text = delta.get("content") or delta.get("refusal") or ""
    is_reasoning = bool(delta.get("reasoning_content") or delta.get("reasoning"))
    if isinstance(text, list):  # Mistral sends typed parts.
        is_reasoning |= any(part["type"] == "thinking" for part in text)
        text = "".join(part["text"] for part in text if part["type"] == "text")
    cached_tokens = (event.get("timings") or {}).get("cache_n")
    usage, reasoning_tokens = _parse_usage(usage_fields, "prompt", "completion", cached_tokens)
    finish = _FINISH_REASONS.get(reason, "other") if reason else None
    return StreamChunk(text, is_reasoning, finish, usage, reasoning_tokens)


def _parse_final_response(response: dict[str, Any]) -> StreamChunk:
    if response.get("error"):
        raise build_stream_error({"error": response["error"]})
    reason = (response.get("incomplete_details") or {}).get("reason") or response["status"]
    usage, reasoning_tokens = _parse_usage(response.get("usage"), "input", "output")
    finish = _FINISH_REASONS.get(reason, "other")
    return StreamChunk("", False, finish, usage, reasoning_tokens, is_last=True)


def _parse_usage(
    fields: dict[str, Any] | None, input_name: str, output_name: str, cached_tokens: Any = None
) -> tuple[Usage | None, int | None]:
    """Return the usage and the reasoning tokens. The two APIs differ only in field names."""
    if not fields:
        return None, None
    input_details = fields.get(f"{input_name}_tokens_details") or {}
    output_details = fields.get(f"{output_name}_tokens_details") or {}
    usage = Usage(
        prompt_tokens=sum_token_counts(fields.get(f"{input_name}_tokens")),
        cached_tokens=sum_token_counts(input_details.get("cached_tokens", cached_tokens)),
        cache_write_tokens=sum_token_counts(input_details.get("cache_write_tokens")),
        output_tokens=sum_token_counts(fields.get(f"{output_name}_tokens")),
    )
    return usage, sum_token_counts(output_details.get("reasoning_tokens"))


def _convert_message(message: Mapping[str, Any]) -> Mapping[str, Any]:
    role, blocks = message["role"], message["content"]
    if isinstance(blocks, str):
        return message
    if role == "assistant":  # Only input text takes a cache breakpoint.
        return {"role": role, "content": "".join(block["text"] for block in blocks)}
    return {"role": role, "content": [block | {"type": "input_text"} for block in blocks]}
