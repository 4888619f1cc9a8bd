"""Serialize a mock response in each provider's streaming format."""

import json
from dataclasses import dataclass

FINISHES = {
    "openai": {"stop": "stop", "output_cap": "length", "blocked": "content_filter"},
    "anthropic": {"stop": "end_turn", "output_cap": "max_tokens", "blocked": "refusal"},
    "gemini": {"stop": "STOP", "output_cap": "MAX_TOKENS", "blocked": "SAFETY"},
    "ollama": {"stop": "stop", "output_cap": "length"},
}


@dataclass
class StreamResponse:
    """`prompt_tokens=None` uses the mock's count. `before_end` is called after the text is sent."""

    chunks: tuple = ("The ", "answer.")
    finish: str = "stop"
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int = 2
    reasoning_tokens: int | None = None
    has_usage: bool = True
    before_end: object = None
    error: dict | None = None
    ends_early: bool = False


@dataclass
class RawResponse:
    status: int
    body: object
    headers: tuple = ()
    claimed_bytes: int | None = None


def build_frames(dialect, response):
    """Return the frames that contain the text, and those that end the stream."""
    finish = FINISHES[dialect].get(response.finish, response.finish)
    text, end = _EVENT_BUILDERS[dialect](response, finish)
    if response.error or response.ends_early:
        end = [response.error] if response.error else []
    return [[_encode_frame(dialect, event) for event in events] for events in (text, end)]


def _encode_frame(dialect, event):
    data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
    name = f"event: {event['type']}\n" if dialect == "anthropic" else ""
    return (f"{data}\n" if dialect == "ollama" else f"{name}data: {data}\n\n").encode()


def _build_openai_events(response, finish):
    details = {
        "cached_tokens": response.cached_tokens,
        "cache_write_tokens": response.cache_write_tokens,
    }
    usage = {
        "prompt_tokens": response.prompt_tokens,
        "completion_tokens": response.output_tokens,
        "prompt_tokens_details": None if response.cached_tokens is None else details,
        "completion_tokens_details": {"reasoning_tokens": response.reasoning_tokens},
    }
    return [{"choices": [{"delta": {"content": chunk}}]} for chunk in response.chunks], [
        {"choices": [{"delta": {}, "finish_reason": finish}]},
        *([{"choices": [], "usage": usage}] if response.has_usage else []),
        "[DONE]",
    ]


def _build_anthropic_events(response, finish):
    start_usage = {
        "input_tokens": response.prompt_tokens
        - (response.cached_tokens or 0)
        - (response.cache_write_tokens or 0),
        "cache_read_input_tokens": response.cached_tokens,
        "cache_creation_input_tokens": response.cache_write_tokens,
        "output_tokens": 1,
    }
    end_usage = {
        "input_tokens": None,
        "output_tokens": response.output_tokens,
        "output_tokens_details": {"thinking_tokens": response.reasoning_tokens},
    }
    if not response.has_usage:
        start_usage = end_usage = None
    deltas = [{"type": "thinking_delta", "thinking": "Hmm."}]
    deltas += [{"type": "text_delta", "text": chunk} for chunk in response.chunks]
    return [
        {"type": "message_start", "message": {"usage": start_usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
    ], [
        {"type": "message_delta", "delta": {"stop_reason": finish}, "usage": end_usage},
        {"type": "message_stop"},
    ]


def _build_gemini_events(response, finish):
    usage = {
        "promptTokenCount": response.prompt_tokens,
        "cachedContentTokenCount": response.cached_tokens,
        "candidatesTokenCount": response.output_tokens - (response.reasoning_tokens or 0),
        "thoughtsTokenCount": response.reasoning_tokens,
    }
    parts = [{"text": "Hmm.", "thought": True}, *({"text": chunk} for chunk in response.chunks)]
    last = {"candidates": [{"finishReason": finish}]}
    return [{"candidates": [{"content": {"parts": [part]}}]} for part in parts], [
        last | ({"usageMetadata": usage} if response.has_usage else {})
    ]


def _build_ollama_events(response, finish):
    usage = {
        "prompt_eval_count": response.prompt_tokens,
        "prompt_eval_cached_count": response.cached_tokens,
        "eval_count": response.output_tokens,
    }
    return [{"message": {"content": chunk}, "done": False} for chunk in response.chunks], [
        {"done": True, "done_reason": finish} | (usage if response.has_usage else {})
    ]


_EVENT_BUILDERS = {
    "openai": _build_openai_events,
    "anthropic": _build_anthropic_events,
    "gemini": _build_gemini_events,
    "ollama": _build_ollama_events,
}
