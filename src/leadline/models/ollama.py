"""`ollama:NAME`, through Ollama's native API."""

import json
import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from ipaddress import IPv6Address
from typing import Any

from leadline.core.errors import InputError
from leadline.core.model import FinishReason, Limits, Setup, Usage
from leadline.models import ModelConfig
from leadline.models.counters import BoundedTokenCounter, HeuristicTokenCounter, VocabularyCounter
from leadline.models.endpoint import Provider
from leadline.models.errors import RetryingRequester, build_stream_error
from leadline.models.remote import RemoteModel, compute_cooldown_s
from leadline.models.request import (
    CompletionRequest,
    Feature,
    StreamChunk,
    iter_response_lines,
    sum_token_counts,
)


class OllamaServer:
    """One model's metadata. The OpenAI adapter also uses it, for Ollama's /v1."""

    def __init__(self, requester: RetryingRequester, root_url: str) -> None:
        self._requester, self.root_url = requester, root_url
        self._endpoint, self._name = requester.endpoint, requester.model
        self._retry_times: dict[str, float] = {}

    @property
    def trained_window_tokens(self) -> int | None:
        """The model's context length. Ollama silently clamps `num_ctx` to it."""
        info = self._model_details.get("model_info") or {}
        return sum_token_counts(info.get(f"{info.get('general.architecture')}.context_length"))

    @property
    def configured_window_tokens(self) -> int | None:
        """The Modelfile's `num_ctx`."""
        match = re.search(r"(?m)^num_ctx +(\d+)", self._model_details.get("parameters") or "")
        return int(match[1]) if match else None

    def fetch_loaded_window_tokens(self) -> int | None:
        return sum_token_counts(self._fetch_model_entry("ps").get("context_length"))

    def preload_model(self) -> None:
        """Load the model with its default options. An empty chat generates nothing."""
        body = {"model": self._name, "messages": []}
        self._endpoint.fetch_json(f"{self.root_url}/api/chat", body)

    @property
    def can_think(self) -> bool:
        details = self._get_optional_property("_model_details") or {}
        return "thinking" in (details.get("capabilities") or ())

    def get_identity(self) -> tuple[str | None, ...]:
        """Return the revision, the quantization and the chat template, or () after a failure."""
        return self._get_optional_property("_identity") or ()

    def _get_optional_property(self, name: str) -> Any:
        """Return the cached property `name`, or None during the cooldown after its failure."""
        if (start_time := time.monotonic()) < self._retry_times.get(name, -math.inf):
            return None
        value = self._requester.call_or_none(lambda: getattr(self, name))
        if value is None:
            end_time = time.monotonic()
            self._retry_times[name] = end_time + compute_cooldown_s(end_time - start_time)
        return value

    @cached_property
    def _identity(self) -> tuple[str | None, ...]:
        quantization = (self._model_details.get("details") or {}).get("quantization_level")
        revision = self._fetch_model_entry("tags").get("digest")
        return revision, quantization, self._model_details.get("template")

    def create_counter(self) -> BoundedTokenCounter:
        def load_vocabulary() -> VocabularyCounter | None:
            details = self._fetch_model_details(verbose=True)
            return VocabularyCounter.from_gguf(details.get("model_info") or {})

        return self._requester.call_or_none(load_vocabulary) or HeuristicTokenCounter()

    @cached_property
    def _model_details(self) -> dict[str, Any]:
        return self._fetch_model_details(verbose=False)

    def _fetch_model_details(self, *, verbose: bool) -> dict[str, Any]:
        body = {"model": self._name, "verbose": verbose}
        return dict(self._endpoint.fetch_metadata(f"{self.root_url}/api/show", body))

    def _fetch_model_entry(self, route: str) -> dict[str, Any]:
        names = (self._name.lower(), f"{self._name.lower()}:latest")
        entries = self._endpoint.fetch_metadata(f"{self.root_url}/api/{route}")["models"] or []
        return next((e for e in entries if (e.get("name") or e["model"]).lower() in names), {})


OLLAMA = Provider("ollama", "http://127.0.0.1:11434")
# Ollama allocates memory for the entire window, so a model's full length can exhaust a laptop's.
_DEFAULT_WINDOW_TOKENS = 16_384
_FINISH_REASONS: dict[str, FinishReason] = {"stop": "stop", "length": "output_cap"}


def load_adapter(name: str, options: ModelConfig) -> RemoteModel:
    if host := (options.base_url or os.environ.get(OLLAMA.url_variable, "")).strip("\"' "):
        options = replace(options, base_url=_expand_host(host))
    return OllamaModel(OLLAMA, name, options)


def _expand_host(host: str) -> str:
    """Complete an address without a scheme as Ollama does: HTTP, 127.0.0.1 and port 11434."""
    if host == "ollama.com":
        return f"https://{host}"
    with suppress(ValueError):
        host = f"[{IPv6Address(host)}]"
    match = re.fullmatch(r"(\[[\w:.]+\]|[\w.-]*)(:\d+)?(/.*)?", host)
    if not match:
        return host
    return f"http://{match[1] or '127.0.0.1'}{match[2] or ':11434'}{match[3] or ''}"


class OllamaModel(RemoteModel):
    may_charge = False
    _max_cached_prefixes = 1
    _adds_schema_to_prompt = False

    @property
    def setup(self) -> Setup:
        return self._build_setup(*self._server.get_identity())

    @property
    def _reasons_by_default(self) -> bool:
        return self._server.can_think

    @property
    def _is_greedy(self) -> bool:
        """Greedy decoding makes reasoning loop, so such a model keeps its Modelfile's sampling."""
        return not self.uses_reasoning

    @property
    def _features(self) -> set[Feature]:
        return super()._features | {Feature.THINKING_LEVELS}

    @property
    def _truncation_hint(self) -> str:
        return "Upgrade Ollama, whose older versions always truncate, or lower `budget_tokens`."

    def _fetch_limits(self) -> Limits | None:
        server = self._server
        if not (trained_tokens := server.trained_window_tokens):
            return None
        loaded_tokens = self._requester.call_if_supported(server.fetch_loaded_window_tokens)
        default_tokens = max(_DEFAULT_WINDOW_TOKENS, loaded_tokens or 0)
        requested_tokens = server.configured_window_tokens or default_tokens
        return Limits(min(requested_tokens, trained_tokens))

    def _create_counter(self) -> BoundedTokenCounter:
        return self._server.create_counter()

    def _get_server_window_tokens(self) -> int:
        return self.limits.window_tokens

    def _prepare_client(self) -> None:
        trained_tokens = self._requester.call_or_none(lambda: self._server.trained_window_tokens)
        if self.limits.window_tokens > (trained_tokens or self.limits.window_tokens):
            raise InputError(
                f"Ollama limits {self.name} to a window of at most {trained_tokens:,} tokens. "
                f"Lower `window_tokens` from {self.limits.window_tokens:,}."
            )

    def _stream_completion(self, request: CompletionRequest) -> Iterator[StreamChunk]:
        body: dict[str, Any] = {
            "model": self.name,
            "messages": request.prompt.messages,
            "stream": True,
            "truncate": False,
            "shift": False,
            "options": {
                "num_ctx": self.limits.window_tokens,
                "num_predict": request.max_output_tokens,
            },
        }
        if Feature.TEMPERATURE in request.features:
            body["options"]["temperature"] = 0
        if effort := self._options.reasoning_effort:
            has_level = effort != "none" and Feature.THINKING_LEVELS in request.features
            body["think"] = effort if has_level else effort != "none"
        if request.schema is not None:
            body["format"] = request.schema
        url = f"{self._server.root_url}/api/chat"
        with self._endpoint.client.stream("POST", url, json=body) as response:
            for line in iter_response_lines(response):
                yield _parse_stream_chunk(json.loads(line))

    @cached_property
    def _server(self) -> OllamaServer:
        return OllamaServer(self._requester, re.sub(r"/(v1|api)$", "", self._endpoint.url))


def _parse_stream_chunk(event: dict[str, Any]) -> StreamChunk:
    if "error" in event:
        raise build_stream_error(event)
    message = event.get("message") or {}
    chunk = StreamChunk(message.get("content") or "", is_reasoning=bool(message.get("thinking")))
    if not event["done"]:
        return chunk
    usage = Usage(
        prompt_tokens=sum_token_counts(event.get("prompt_eval_count")),
        cached_tokens=sum_token_counts(event.get("prompt_eval_cached_count")),
        output_tokens=sum_token_counts(event.get("eval_count")),
    )
    reason = event.get("done_reason")
    finish = _FINISH_REASONS.get(reason, "other") if reason else None
    return replace(chunk, finish=finish, usage=usage, is_last=True)
