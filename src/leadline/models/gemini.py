"""`gemini:NAME`, through the Gemini Developer API, which caches without breakpoints."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from leadline.core.errors import require_extra
from leadline.core.model import FinishReason, Limits, Message, Prompt, Usage
from leadline.models import ModelConfig
from leadline.models.counters import BoundedTokenCounter, HeuristicTokenCounter
from leadline.models.endpoint import PLACEHOLDER_KEY, Provider
from leadline.models.errors import build_stream_error
from leadline.models.reasoning import compute_thinking_budget_tokens
from leadline.models.remote import RemoteModel
from leadline.models.request import (
    CompletionRequest,
    Feature,
    StreamChunk,
    parse_limits,
    sum_token_counts,
)

if TYPE_CHECKING:
    from google.genai import Client, types

GEMINI = Provider(
    "gemini",
    "https://generativelanguage.googleapis.com",
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    key_headers=("x-goog-api-key",),
)
_MAX_THINKING_TOKENS = 24_576
_FINISH_REASONS: dict[str, FinishReason] = {"STOP": "stop", "MAX_TOKENS": "output_cap"}
_BLOCKED_REASONS = re.compile(r"SAFETY|RECITATION|BLOCKLIST|PROHIBITED|SPII|MODEL_ARMOR|LANGUAGE")


def load_adapter(name: str, options: ModelConfig) -> RemoteModel:
    return GeminiModel(GEMINI, name.removeprefix("models/"), options)


class GeminiModel(RemoteModel):
    @property
    def _is_greedy(self) -> bool:
        return self.name.startswith(("gemini-2", "gemma"))

    @cached_property
    def _api_version(self) -> str:
        """The version that the SDK's variable selects. The -latest aliases exist only in v1beta."""
        default_version = "beta" if self.name.endswith("-latest") else "v1"
        version = os.environ.get("GOOGLE_GENAI_API_VERSION") or default_version
        return "v1beta" if version == "beta" else version

    def _create_counter(self) -> BoundedTokenCounter:
        return HeuristicTokenCounter(tokens_per_byte=0.4)

    def _fetch_limits(self) -> Limits | None:
        # Bypass the SDK, whose import is too slow for a dry run.
        url = f"{self._endpoint.url}/{self._api_version}/models/{self.name}"
        info = self._endpoint.fetch_metadata(url)
        return parse_limits(info.get("inputTokenLimit"), info.get("outputTokenLimit"))

    def _fetch_token_count(self, prompt: Prompt) -> int | None:
        # This endpoint accepts no system instruction, so it is counted as a user turn.
        contents = _build_contents(prompt.messages)
        response = self._sdk.models.count_tokens(model=self.name, contents=contents)
        return sum_token_counts(response.total_tokens)

    def _prepare_client(self) -> None:
        _ = self._sdk

    def _stream_completion(self, request: CompletionRequest) -> Iterator[StreamChunk]:
        from google.genai.errors import APIError

        messages = request.prompt.messages
        system = "\n\n".join(m["content"] for m in messages if m["role"] == "system")
        chunks = self._sdk.models.generate_content_stream(
            model=self.name,
            contents=_build_contents([m for m in messages if m["role"] != "system"]),
            config={
                "system_instruction": system or None,
                "max_output_tokens": request.max_output_tokens,
                "temperature": 0 if Feature.TEMPERATURE in request.features else None,
                "response_mime_type": None if request.schema is None else "application/json",
                "response_json_schema": request.schema,
                "thinking_config": self._build_thinking_config(request.max_output_tokens),
                "automatic_function_calling": {"disable": True},
                # Otherwise the SDK sends further billable requests automatically.
                "automatic_continuation": False,
            },
        )
        try:
            yield from map(_parse_stream_chunk, chunks)
        except APIError as error:
            raise build_stream_error(error.details) from None

    def _build_thinking_config(self, max_output_tokens: int) -> "types.ThinkingConfigDict | None":
        from google.genai.types import ThinkingLevel

        if (effort := self._options.reasoning_effort) is None:
            return None
        if self.name.startswith("gemini-2"):
            tokens = compute_thinking_budget_tokens(effort, max_output_tokens)
            return {"thinking_budget": min(tokens, _MAX_THINKING_TOKENS)}
        return {"thinking_level": ThinkingLevel("MINIMAL" if effort == "none" else effort.upper())}

    @cached_property
    def _sdk(self) -> "Client":
        with require_extra("gemini"):
            import google.genai
        return google.genai.Client(
            vertexai=False,
            api_key=PLACEHOLDER_KEY,
            http_options=google.genai.types.HttpOptions(
                base_url=self._endpoint.url,
                api_version=self._api_version,
                httpx_client=self._endpoint.client,
            ),
        )


def _build_contents(messages: list[Message]) -> "list[types.ContentUnionDict]":
    return [
        {"role": "model" if m["role"] == "assistant" else "user", "parts": [{"text": m["content"]}]}
        for m in messages
        if m["content"]
    ]


def _parse_stream_chunk(chunk: "types.GenerateContentResponse") -> StreamChunk:
    candidate = chunk.candidates[0] if chunk.candidates else None
    parts = (candidate and candidate.content and candidate.content.parts) or []
    finish: FinishReason | None = None
    reason = None
    if chunk.prompt_feedback and chunk.prompt_feedback.block_reason:
        finish, reason = "blocked", chunk.prompt_feedback.block_reason.value
    elif candidate and candidate.finish_reason:
        reason = candidate.finish_reason.value
        is_blocked = _BLOCKED_REASONS.search(reason)
        finish = _FINISH_REASONS.get(reason, "blocked" if is_blocked else "other")
    text = "".join(part.text or "" for part in parts if not part.thought)
    is_reasoning = any(part.thought for part in parts)
    parsed = StreamChunk(
        text, is_reasoning, finish, block_reason=reason if finish == "blocked" else None
    )
    if (counts := chunk.usage_metadata) is None:
        return parsed
    usage = Usage(
        prompt_tokens=sum_token_counts(counts.prompt_token_count),
        cached_tokens=sum_token_counts(counts.cached_content_token_count),
        output_tokens=sum_token_counts(counts.candidates_token_count, counts.thoughts_token_count),
    )
    return replace(parsed, usage=usage, reasoning_tokens=counts.thoughts_token_count)
