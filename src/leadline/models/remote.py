"""The base class of server adapters. A subclass implements only its provider's protocol."""

import json
import logging
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, partial

from leadline.core.cancellation import acquire_unless_canceled
from leadline.core.errors import (
    APINotServedError,
    AuthenticationError,
    InputError,
    LeadlineError,
    ServerOverflowError,
    TruncatedError,
    UnknownModelError,
)
from leadline.core.model import (
    Completion,
    Failure,
    Limits,
    ProgressCallback,
    Prompt,
    Setup,
    TextCallback,
    TokenCount,
    Usage,
)
from leadline.models import ModelConfig, get_published_limits
from leadline.models.admission import AdmissionQueue
from leadline.models.counters import (
    BoundedTokenCounter,
    HeuristicTokenCounter,
    TokenizerCounter,
    count_prompt_tokens,
)
from leadline.models.endpoint import Endpoint, Provider
from leadline.models.errors import RetryingRequester, sanitize_message
from leadline.models.negotiation import FeatureNegotiator
from leadline.models.reasoning import ReasoningFilter
from leadline.models.request import (
    CompletionRequest,
    Feature,
    StreamChunk,
    escape_prompt_control_tokens,
    get_prompt_parts,
    redact_stream,
)
from leadline.models.scheduler import InFlightRequest, PromptCachePlanner, RequestScheduler
from leadline.models.truncation import RequestRecord, TruncationDetector
from leadline.tokens import hash_template, load_tokenizer

logger = logging.getLogger(__name__)

_TOKEN_COUNT_CACHE_SIZE = 4096
_MIN_COOLDOWN_S = 30.0
_COOLDOWN_FACTOR = 10
DEFAULT_CACHE_MIN_TOKENS = 256
# An allowance for the instructions that a provider adds around a schema.
_SCHEMA_FRAMING_TOKENS = 256
_MARKER_RECALL_TOKENS = 48


def compute_cooldown_s(elapsed_s: float) -> float:
    """Return how long to skip an optional request that failed after `elapsed_s`.

    It grows with `elapsed_s`, so that an endpoint which hangs cannot dominate the run time.
    """
    return max(_MIN_COOLDOWN_S, _COOLDOWN_FACTOR * elapsed_s)


class RemoteModel(ABC):
    runs_on_cpu = False

    def __init__(self, provider: Provider, name: str, options: ModelConfig) -> None:
        if not options.concurrency >= 1:
            raise InputError(f"`concurrency` must be at least 1, got {options.concurrency}.")
        if not 0 < options.timeout_s < 1e7:
            raise InputError(f"`timeout_s` must be in (0, 1e7), got {options.timeout_s}.")
        self.name = name
        self._endpoint = Endpoint(provider, options)
        self._options = replace(options, base_url=None, api_key=None, headers=None)  # Secrets.
        self._requester = RetryingRequester(self._endpoint, name)
        self._negotiator = FeatureNegotiator(self._endpoint, name)
        self._admission = AdmissionQueue()
        self._window_admission = AdmissionQueue()
        self._truncation_detector = TruncationDetector(self._endpoint.url)
        self._starts_in_reasoning: bool | None = None
        self._setup_lock = threading.RLock()
        self._counter: BoundedTokenCounter | None = None
        self._cache_planner = PromptCachePlanner()
        self._token_count_cache: dict[int, int] = {}
        self._next_count_time = -math.inf  # Infinite once the server cannot count.

    def __repr__(self) -> str:
        return f"<{self._endpoint.provider.name}:{self.name} at {self._endpoint.url}>"

    @property
    def setup(self) -> Setup:
        return self._build_setup()

    @cached_property
    def limits(self) -> Limits:
        published_limits = get_published_limits(self._endpoint.provider.name, self.name)
        if self._options.window_tokens is not None:
            return replace(published_limits or Limits(0), window_tokens=self._options.window_tokens)
        try:
            if not self._endpoint.is_key_missing and (
                server_limits := self._requester.call_if_supported(self._fetch_limits)
            ):
                return server_limits
        except LeadlineError as error:
            if not published_limits:
                raise
            logger.info("Using the published limits of %s (%s)", self.name, error.kind)
        if published_limits:
            return published_limits
        raise InputError(
            f"The window of {self.name} at {self._endpoint.url} is unknown. "
            "Check the name, then set `window_tokens`.",
            kind="unknown_window",
        )

    @property
    def counter(self) -> BoundedTokenCounter:
        if counter := self._counter:
            return counter
        with acquire_unless_canceled(self._setup_lock):
            if name := self._options.tokenizer:
                self._counter = self._counter or TokenizerCounter(load_tokenizer(name))
            counter = self._counter or self._create_counter()
            if self._is_identified:
                self._counter = counter
            return counter

    @property
    def uses_reasoning(self) -> bool:
        """Whether responses need a larger output reserve, for reasoning."""
        effort = self._options.reasoning_effort
        return self._reasons_by_default if effort is None else effort != "none"

    def count(self, prompt: Prompt, *, offline: bool = False) -> TokenCount:
        prompt = escape_prompt_control_tokens(prompt)
        if not offline and (tokens := self._count_tokens_on_server(prompt)) is not None:
            count = TokenCount(tokens, "provider")
        else:
            count = TokenCount(count_prompt_tokens(self.counter, prompt), self.counter.kind)
        if prompt.schema is None or not self._adds_schema_to_prompt:
            return count
        [schema_tokens] = self.counter.count_texts([json.dumps(dict(prompt.schema))])
        return TokenCount(count.tokens + schema_tokens + _SCHEMA_FRAMING_TOKENS, "estimated")

    def price_usd(self, usage: Usage) -> float | None:
        from leadline.costs.tariff import compute_price_usd  # Lazy: `count` needs no prices.

        return compute_price_usd(self._endpoint.provider.name, self.name, usage)

    def complete(
        self,
        prompts: Sequence[Prompt],
        *,
        max_output_tokens: int,
        on_text: TextCallback | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Iterator[Completion | Failure]:
        if max_output_tokens < 1:
            raise InputError(f"`max_output_tokens` must be at least 1, got {max_output_tokens}.")
        if not prompts:
            return
        self._endpoint.require_key()
        with acquire_unless_canceled(self._setup_lock):
            self._requester.call_once(self._prepare_client)
        prompts = [escape_prompt_control_tokens(prompt) for prompt in prompts]
        groups = self._cache_planner.group_prompts(prompts, self.counter, self.cache_min_tokens)
        requests = {
            index: CompletionRequest(prompts[index], max_output_tokens, cached_part_count)
            for cached_part_count, indices in groups
            for index in indices
        }
        logger.info("Sending %d prompt(s) to %s at %s", len(prompts), self.name, self._endpoint.url)
        scheduler = RequestScheduler(
            [indices for _, indices in groups],
            lambda in_flight: self._execute_request(requests[in_flight.index], in_flight),
            self._endpoint,
            self._admission,
            self._max_cached_prefixes,
        )
        yield from scheduler.run_requests(on_text, on_progress)

    # Hooks for subclasses.

    @property
    def cache_min_tokens(self) -> int:
        """The minimum prefix length that the provider caches, or that is worth warming."""
        from leadline.costs.tariff import get_cache_min_tokens

        min_tokens = get_cache_min_tokens(self._endpoint.provider.name, self.name)
        return min_tokens or DEFAULT_CACHE_MIN_TOKENS

    @property
    def may_charge(self) -> bool:
        """False if requests are known to be free, so that a cost limit needs no price."""
        return True

    @property
    def _is_identified(self) -> bool:
        """False while a transient failure leaves the kind of server unknown."""
        return True

    @property
    def _reasons_by_default(self) -> bool:
        """Whether this is an open model that writes reasoning before each answer."""
        return False

    @property
    def _is_greedy(self) -> bool:
        """False for models that reject a temperature, or whose provider advises against one."""
        return True

    @property
    def _features(self) -> set[Feature]:
        """The optional features to try. `CompletionRequest.features` omits the rejected ones."""
        return {Feature.SCHEMA, Feature.TEMPERATURE} if self._is_greedy else {Feature.SCHEMA}

    @property
    def _adds_schema_to_prompt(self) -> bool:
        """False for servers that use a schema only to constrain decoding."""
        return True

    @property
    def _shared_window_tokens(self) -> int | None:
        """The window that all simultaneous requests share, if the server has one."""
        return None

    @property
    def _truncation_hint(self) -> str:
        return "Set `window_tokens` to the server's actual window."

    @abstractmethod
    def _prepare_client(self) -> None:
        """Import the SDK and validate the settings, before any worker thread starts."""

    @abstractmethod
    def _stream_completion(self, request: CompletionRequest) -> Iterator[StreamChunk]:
        """Send `request` once, and yield its response chunks."""

    def _fetch_limits(self) -> Limits | None:
        return None

    def _create_counter(self) -> BoundedTokenCounter:
        return HeuristicTokenCounter()

    def _fetch_token_count(self, prompt: Prompt) -> int | None:
        """Fetch the server's count of the rendered `prompt`. Return None if it has no endpoint."""
        return None

    def _get_server_window_tokens(self) -> int | None:
        """Return the length at which the server truncates, or None if unknown."""
        return None

    @property
    def _is_counting_free(self) -> bool:
        """Whether to count every prompt on the server, for comparison with its reported usage."""
        return False

    @property
    def _max_cached_prefixes(self) -> int:
        return self._options.concurrency

    # Shared implementation.

    def _build_setup(
        self,
        revision: str | None = None,
        quantization: str | None = None,
        template: str | None = None,
    ) -> Setup:
        decoding = "greedy" if self._is_greedy else "provider default"
        return Setup(
            f"{self._endpoint.provider.name}:{self.name}",
            self._endpoint.url,
            revision,
            quantization,
            template=hash_template(template),
            decoding=self._options.describe_decoding(decoding),
        )

    def _count_tokens_on_server(self, prompt: Prompt) -> int | None:
        """Return the server's count of `prompt`, or None if it is unavailable."""
        key, start_time = hash(get_prompt_parts(prompt)), time.monotonic()
        if tokens := self._token_count_cache.get(key):
            logger.debug("Token count cache hit: %d tokens", tokens)
            return tokens
        if self._endpoint.is_key_missing or start_time < self._next_count_time:
            return None
        try:
            tokens = self._requester.call_with_retries(partial(self._fetch_token_count, prompt))
        except ServerOverflowError as overflow:
            return overflow.prompt_tokens
        except LeadlineError as error:
            # A gateway may deny only its counting route; a provider's denial applies to all routes.
            is_denied = isinstance(error, AuthenticationError | UnknownModelError)
            if is_denied and self._endpoint.is_hosted:
                raise
            if is_denied or isinstance(error, APINotServedError):
                cooldown_s, period = math.inf, "from now on"
            else:
                cooldown_s = compute_cooldown_s(time.monotonic() - start_time)
                period = f"for {cooldown_s:.0f} s"
            self._next_count_time = time.monotonic() + cooldown_s
            message = "Token counting failed at %s (%s); counting locally %s"
            logger.info(message, self._endpoint.url, error.kind, period)
            return None
        if not tokens:
            self._next_count_time = math.inf
            logger.debug("Counting tokens locally for %s", self.name)
            return None
        if len(self._token_count_cache) >= _TOKEN_COUNT_CACHE_SIZE:
            self._token_count_cache.clear()
        self._token_count_cache[key] = tokens
        return tokens

    def _execute_request(
        self, request: CompletionRequest, in_flight: InFlightRequest
    ) -> Completion | Failure:
        try:
            with self._admission.admit_request(1, self._options.concurrency):
                completion = self._send_with_retries(request, in_flight)
                self._check_truncation(request, completion.usage, in_flight)
        except LeadlineError as error:
            error.__traceback__ = None  # It references the batch, which stores the error.
            logger.info("Request %d failed (%s)", in_flight.index, error.kind)
            text = "" if isinstance(error, TruncatedError) else "".join(in_flight.text_chunks)
            return Failure(in_flight.index, error, text)
        usage = replace(completion.usage, cost_usd=self.price_usd(completion.usage))
        logger.debug("Request %d finished (%s): %s", in_flight.index, completion.finish, usage)
        reason = completion.block_reason and sanitize_message(
            completion.block_reason, self._endpoint
        )
        return replace(completion, usage=usage, block_reason=reason)

    def _send_with_retries(
        self, request: CompletionRequest, in_flight: InFlightRequest
    ) -> Completion:
        def send_once() -> Completion:
            features, reasoning = self._features, self._create_reasoning_filter(request.prompt)
            with self._reserve_shared_window(request), self._endpoint.open_stream_scope():
                in_flight.start_timeout()
                send_request = self._stream_completion
                chunks = self._negotiator.stream_completion(request, features, send_request)
                if not self._endpoint.is_hosted and (secrets := self._endpoint.response_secrets):
                    chunks = redact_stream(chunks, secrets)
                completion = in_flight.collect_completion(
                    chunks, request.max_output_tokens, reasoning
                )
            if reasoning.started_in_reasoning is not None:
                self._starts_in_reasoning = reasoning.started_in_reasoning
            return completion

        try:
            return self._requester.call_with_retries(send_once, in_flight.wait_to_retry)
        finally:
            in_flight.suspend_timeout()  # The truncation check that follows has its own.

    def _create_reasoning_filter(self, prompt: Prompt) -> ReasoningFilter:
        if (is_expected := self._starts_in_reasoning) is None:
            is_expected = self.uses_reasoning and self._reasons_by_default
        return ReasoningFilter(prompt, may_start_in_reasoning=is_expected)

    def _reserve_shared_window(self, request: CompletionRequest) -> AbstractContextManager[None]:
        if not (window_tokens := self._shared_window_tokens):
            return nullcontext()
        tokens = self.count(request.prompt).tokens + request.max_output_tokens
        return self._window_admission.admit_request(tokens, window_tokens)

    def _check_truncation(
        self, request: CompletionRequest, usage: Usage, in_flight: InFlightRequest
    ) -> None:
        def resend_prompt(prompt: Prompt) -> Completion | None:
            logger.debug("Sending a follow-up to check request %d for truncation", in_flight.index)
            output_tokens = request.max_output_tokens
            if usage.prompt_tokens is None:
                output_tokens = max(output_tokens, _MARKER_RECALL_TOKENS)
            follow_up = CompletionRequest(prompt, output_tokens)
            try:
                return self._send_with_retries(follow_up, in_flight.create_follow_up())
            except ServerOverflowError:
                return None  # A server that rejects an overflow does not truncate.

        prompt = request.prompt
        counted_tokens = self._token_count_cache.get(hash(get_prompt_parts(prompt)))
        if counted_tokens is None and self._is_counting_free:
            counted_tokens = self._count_tokens_on_server(prompt)
        window_tokens = self._get_server_window_tokens()
        record = RequestRecord(request, usage, counted_tokens, window_tokens)
        # No hosted provider is known to truncate, so skip the billable confirmation request.
        resend = None if self._endpoint.is_hosted else resend_prompt
        hint = " If it does accept more, check `tokenizer`." if self._options.tokenizer else ""
        self._truncation_detector.check_request(
            record, self.counter, resend, self._truncation_hint + hint
        )
