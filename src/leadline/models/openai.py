"""`openai:NAME`, for OpenAI and for compatible servers."""

import hashlib
import logging
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from leadline.core.errors import (
    LeadlineError,
    SharedWindowFullError,
    UnknownModelError,
    require_extra,
)
from leadline.core.model import JSONSchema, Limits, Prompt, Setup, Usage
from leadline.models import ModelConfig
from leadline.models.anthropic import CACHE_MARKER
from leadline.models.counters import BoundedTokenCounter, HeuristicTokenCounter, TokenizerCounter
from leadline.models.detection import ServerDetector, ServerInfo
from leadline.models.endpoint import PLACEHOLDER_KEY, Endpoint, Provider
from leadline.models.errors import classify_error, sanitize_message
from leadline.models.ollama import OllamaServer
from leadline.models.openai_protocols import (
    convert_to_responses_body,
    parse_chat_response,
    parse_responses_response,
)
from leadline.models.reasoning import build_template_variables, is_reasoning_model
from leadline.models.remote import DEFAULT_CACHE_MIN_TOKENS, RemoteModel
from leadline.models.request import (
    CompletionRequest,
    Feature,
    StreamChunk,
    get_cacheable_parts,
    sum_token_counts,
)
from leadline.models.schemas import build_openai_format
from leadline.tokens import load_tokenizer

if TYPE_CHECKING:
    from openai import OpenAI
    from openai.types.responses import EasyInputMessageParam


logger = logging.getLogger(__name__)

OPENAI = Provider("openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",))
_TEMPERATURE_MODELS = re.compile(r"(ft:)?(gpt-[34]|chatgpt-4)")
_CACHE_BREAKPOINT_MODELS = re.compile(r"(ft:)?gpt-(5\.[6-9]|[6-9])")
_UNLISTED_MARGIN = 0.1


def load_adapter(name: str, options: ModelConfig) -> RemoteModel:
    if Endpoint(OPENAI, options).is_hosted:
        return OpenAIModel(OPENAI, name, options)
    return OpenAICompatibleModel(OPENAI, name, options)


class OpenAIModel(RemoteModel):
    @property
    def _is_greedy(self) -> bool:
        return bool(_TEMPERATURE_MODELS.match(self.name))

    @property
    def _features(self) -> set[Feature]:
        return super()._features | {Feature.CHAT_COMPLETIONS}

    def _create_counter(self) -> BoundedTokenCounter:
        return _load_counter(self.name)

    def _fetch_token_count(self, prompt: Prompt) -> int | None:
        if self.counter.kind == "exact":
            return None
        messages = cast("list[EasyInputMessageParam]", prompt.messages)
        response = self._sdk.responses.input_tokens.count(model=self.name, input=messages)
        return sum_token_counts(response.input_tokens)

    def _prepare_client(self) -> None:
        _ = self._sdk

    def _stream_completion(self, request: CompletionRequest) -> Iterator[StreamChunk]:
        from openai import Stream

        path, body, parse = "/chat/completions", self._build_body(request), parse_chat_response
        if Feature.CHAT_COMPLETIONS not in request.features:
            path, body = "/responses", convert_to_responses_body(body)
            parse = parse_responses_response
        # Request dictionaries: building an SDK object per token is slow.
        stream = self._sdk.post(
            path, body=body, cast_to=object, stream=True, stream_cls=Stream[Any]
        )
        yield from parse(stream.response)

    def _build_body(self, request: CompletionRequest) -> dict[str, Any]:
        body = self._build_base_body(request)
        body["store"] = False
        if request.cached_part_count:
            # Requests with the same key are routed to one cache. A growing chat keeps its key.
            parts = get_cacheable_parts(request.prompt)[: request.cached_part_count]
            prefix_text = "\0".join(parts[:2])
            body["prompt_cache_key"] = hashlib.sha256(prefix_text.encode()).hexdigest()[:32]
        if _CACHE_BREAKPOINT_MODELS.match(self.name):
            # Otherwise every prompt is written to the cache, question included, at a surcharge.
            body["prompt_cache_options"] = {"mode": "explicit"}
            messages = request.build_messages({"prompt_cache_breakpoint": {"mode": "explicit"}})
            body["messages"] = messages
        return body

    def _build_base_body(self, request: CompletionRequest) -> dict[str, Any]:
        body: dict[str, Any] = {
            "model": self.name,
            "messages": request.prompt.messages,
            "max_completion_tokens": request.max_output_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if Feature.TEMPERATURE in request.features:
            body["temperature"] = 0
        if effort := self._options.reasoning_effort:
            body["reasoning_effort"] = effort
        if request.schema is not None and (fields := self._build_schema_format(request.schema)):
            body["response_format"] = {"type": "json_schema", "json_schema": fields}
        return body

    def _build_schema_format(self, schema: JSONSchema) -> dict[str, Any] | None:
        return build_openai_format(schema)

    @cached_property
    def _sdk(self) -> "OpenAI":
        with require_extra("openai"):
            from openai import OpenAI
        return OpenAI(
            api_key=PLACEHOLDER_KEY,
            base_url=self._endpoint.url,
            http_client=self._endpoint.client,
            max_retries=0,
        )


def _load_counter(model: str | None = None) -> BoundedTokenCounter:
    """Load the tokenizer of `model`. For None or an unlisted one, use o200k_base with a margin."""
    name, margin = (f"tiktoken:{model}", 0.0) if model else ("o200k_base", _UNLISTED_MARGIN)
    try:
        return TokenizerCounter(load_tokenizer(name), margin)
    except LeadlineError as error:
        if model and isinstance(error, UnknownModelError):
            return _load_counter()
        logger.info("Estimating token counts, since %s is unavailable: %s", name, str(error))
        return HeuristicTokenCounter(tokens_per_byte=0.4)


_OPENAI_NAME = re.compile(r"gpt-[3-9]|o\d")
_MAX_LISTED_NAMES = 5
# By default, llama.cpp has this many slots in one window. An explicit count divides the window.
_LLAMA_CPP_SHARED_SLOTS = 4


class OpenAICompatibleModel(OpenAIModel):
    def __init__(self, provider: Provider, name: str, options: ModelConfig) -> None:
        super().__init__(provider, name, options)
        self._detector = ServerDetector(self._requester)
        self._ollama = OllamaServer(self._requester, self._detector.root_url)
        self._has_reported_full_window = False

    @property
    def setup(self) -> Setup:
        if self._server.software == "ollama":
            return self._build_setup(*self._ollama.get_identity())
        return self._build_setup(self._server.revision, None, self._server.template)

    @property
    def cache_min_tokens(self) -> int:
        if self._is_claude_gateway:
            from leadline.costs.tariff import get_cache_min_tokens

            return get_cache_min_tokens("anthropic", self.name.replace(".", "-"))
        return super().cache_min_tokens if self._is_openai_gateway else DEFAULT_CACHE_MIN_TOKENS

    @property
    def may_charge(self) -> bool:
        return self._server.software is None

    def price_usd(self, usage: Usage) -> float | None:
        """Return the list price at a known gateway's host, and None for any other server."""
        if not self._endpoint.url.startswith("https:") or not self.may_charge:
            return None
        from leadline.costs.tariff import compute_price_usd, find_provider_by_url

        provider = find_provider_by_url(self._endpoint.url)
        return compute_price_usd(provider, self.name, usage) if provider else None

    @property
    def _server(self) -> ServerInfo:
        return self._detector.get_server()

    @property
    def _is_identified(self) -> bool:
        return self._detector.detected_server is not None

    @property
    def _is_openai_gateway(self) -> bool:
        """Whether the server appears to be a proxy for an OpenAI model."""
        return bool(_OPENAI_NAME.match(self.name)) and self._server.software is None

    @property
    def _is_claude_gateway(self) -> bool:
        return "claude-" in self.name and self._server.software is None

    @property
    def _reasons_by_default(self) -> bool:
        if self._server.software == "ollama":
            return self._ollama.can_think
        return is_reasoning_model(f"{self.name} {self._server.revision}", self._server.template)

    @property
    def _is_greedy(self) -> bool:
        if self._is_openai_gateway:
            return super()._is_greedy
        return not (self.uses_reasoning or self._is_claude_gateway)

    @property
    def _features(self) -> set[Feature]:
        features = super()._features | {Feature.STREAM_OPTIONS}
        # OpenAI's reasoning models reject `max_tokens`; Ollama silently ignores the newer name.
        if self._is_greedy or not self._is_openai_gateway:
            features.add(Feature.MAX_TOKENS)
        if self._is_claude_gateway:
            features.add(Feature.CACHE_MARKERS)
        return features

    @property
    def _adds_schema_to_prompt(self) -> bool:
        return self._server.software is None

    @property
    def _shared_window_tokens(self) -> int | None:
        server = self._server
        is_shared = server.slots == _LLAMA_CPP_SHARED_SLOTS or self._has_reported_full_window
        return server.window_tokens if is_shared else None

    @property
    def _template_fields(self) -> dict[str, Any]:
        """The request fields that select the reasoning effort in the server's chat template."""
        variables = build_template_variables(self._options.reasoning_effort)
        has_template = self._server.software in ("llama.cpp", "vllm")
        return {"chat_template_kwargs": variables} if variables and has_template else {}

    @property
    def _is_counting_free(self) -> bool:
        return self._server.software in ("llama.cpp", "vllm")

    @property
    def _max_cached_prefixes(self) -> int:
        return self._server.slots or self._options.concurrency

    @property
    def _truncation_hint(self) -> str:
        if self._server.software == "ollama":
            return (
                f'Use `model="ollama:{self.name}"`, which sets the window and disables truncation.'
            )
        return super()._truncation_hint

    def _fetch_limits(self) -> Limits | None:
        server = self._detector.require_server()
        window_tokens = server.window_tokens
        if server.software == "ollama":
            self._ollama.preload_model()
            window_tokens = self._get_server_window_tokens()
        elif server.served_model_names and not window_tokens:
            served_names = ", ".join(server.served_model_names[:_MAX_LISTED_NAMES])
            raise UnknownModelError(
                f"{self._endpoint.url} does not list {self.name}, but "
                f"{sanitize_message(served_names, self._endpoint)}. "
                "Check the name; if it is correct, set `window_tokens`."
            )
        return Limits(window_tokens) if window_tokens else None

    def _get_server_window_tokens(self) -> int | None:
        if self._server.software == "ollama":
            return self._requester.call_or_none(self._ollama.fetch_loaded_window_tokens)
        return self._server.window_tokens if self._server.software else None

    def _create_counter(self) -> BoundedTokenCounter:
        if self._server.software == "ollama":
            return self._ollama.create_counter()
        return _load_counter() if self._is_openai_gateway else HeuristicTokenCounter()

    def _fetch_token_count(self, prompt: Prompt) -> int | None:
        # A failure pauses counting; None disables it.
        software = self._detector.require_server().software
        fetch, root_url = self._endpoint.fetch_json, self._detector.root_url
        chat = {"model": self.name, "messages": prompt.messages, **self._template_fields}
        if software == "vllm":
            return sum_token_counts(fetch(f"{root_url}/tokenize", chat)["count"])
        if software == "llama.cpp":
            rendered = fetch(f"{root_url}/apply-template", chat)["prompt"]
            text = {"model": self.name, "content": rendered, "add_special": True}
            return len(fetch(f"{root_url}/tokenize", text)["tokens"])
        return None

    def _stream_completion(self, request: CompletionRequest) -> Iterator[StreamChunk]:
        try:
            yield from super()._stream_completion(request)
        except Exception as exception:
            error = classify_error(exception, self._endpoint, self.name).error
            if isinstance(error, SharedWindowFullError):
                self._has_reported_full_window = True
            raise

    def _build_body(self, request: CompletionRequest) -> dict[str, Any]:
        body = self._build_base_body(request) | self._template_fields
        if Feature.MAX_TOKENS in request.features:
            body["max_tokens"] = body.pop("max_completion_tokens")
        if Feature.STREAM_OPTIONS not in request.features:
            del body["stream_options"]
        if Feature.CACHE_MARKERS in request.features and request.cached_part_count:
            body["messages"] = request.build_messages(CACHE_MARKER)
        if self._template_fields and body["reasoning_effort"] == "none":
            del body["reasoning_effort"]  # Older versions of vLLM reject this level.
        return body

    def _build_schema_format(self, schema: JSONSchema) -> dict[str, Any] | None:
        if self._server.software:  # These compile any schema to a grammar.
            return {"name": "reply", "schema": schema}
        return super()._build_schema_format(schema)
