"""Send prompts to a model: token counts, prices, cost limit and retry after overflow."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

from leadline.context.budget import TokenLimits, compute_token_limits
from leadline.core.cancellation import get_active_token, raise_if_canceled
from leadline.core.errors import (
    CostLimitError,
    InputError,
    LeadlineError,
    ModelError,
    ServerOverflowError,
    TruncatedError,
)
from leadline.core.model import (
    Completion,
    Failure,
    FinishReason,
    Limits,
    Model,
    ProgressCallback,
    Prompt,
    TokenCount,
    Usage,
)
from leadline.core.user_config import load_user_config
from leadline.costs.units import format_usd

logger = logging.getLogger(__name__)

ZERO_USAGE = Usage(0, 0, 0, 0, 0.0)
DEFAULT_MAX_COST_USD = 1.0
EXPECTED_OUTPUT_TOKENS = 300
_EXPECTED_REASONING_TOKENS = 2000
_REASONING_RESERVE_TOKENS = 16_384
# For a model that states no minimum: every provider caches a prefix of this length.
MIN_CACHEABLE_TOKENS = 4096
# There is one retry, so the margin grows as the server reports less.
_RETRY_FRACTION_WITH_SERVER_COUNT = 0.97
_RETRY_FRACTION_WITHOUT_SERVER_COUNT = 0.8
_FALLBACK_RETRY_FRACTION = 0.5

ChunkCallback = Callable[[str], None]
"""Receives each chunk of a response as it is generated."""


@dataclass(frozen=True, slots=True)
class CountedPrompt:
    """A prompt with its token count."""

    prompt: Prompt
    count: TokenCount


@dataclass(frozen=True, slots=True)
class ModelResponse:
    """The final result of a prompt, and the output cap under which it was requested.

    `notes` reports a retry after an overflow.
    """

    result: Completion | Failure
    output_tokens: int
    notes: tuple[str, ...] = ()

    @property
    def usage(self) -> Usage:
        return self.result.usage if isinstance(self.result, Completion) else Usage()

    @property
    def finish(self) -> FinishReason | None:
        return self.result.finish if isinstance(self.result, Completion) else None

    @property
    def error(self) -> LeadlineError | None:
        return self.result.error if isinstance(self.result, Failure) else None


class ModelClient:
    """The only caller of `Model.complete`.

    Args:
        model: The model to call.
        max_cost_usd: The limit on all calls together. It applies where the price is known.
        max_output_tokens: The output cap. None selects one that suits the window.
        may_store: False keeps all prompts and responses off the disk.
        offline: True never sends text to the server for counting, as a dry run requires.
    """

    def __init__(
        self,
        model: Model,
        max_cost_usd: float = math.inf,
        *,
        max_output_tokens: int | None = None,
        may_store: bool = True,
        offline: bool = False,
    ) -> None:
        self.model = model
        self.max_cost_usd = max_cost_usd
        self.may_store = may_store
        self.spent_usd = 0.0
        self._max_output_tokens = max_output_tokens
        self._offline = offline

    @cached_property
    def limits(self) -> TokenLimits:
        """The current token limits. They decrease when the server rejects or truncates a prompt."""
        return self._divide_window(self.model.limits, on_cpu=self.model.runs_on_cpu)

    @property
    def expected_output_tokens(self) -> int:
        """The response length that cost estimates assume."""
        tokens = _EXPECTED_REASONING_TOKENS if self._uses_reasoning else 0
        return min(self.limits.output_tokens, tokens + EXPECTED_OUTPUT_TOKENS)

    @property
    def remaining_usd(self) -> float:
        """The `max_cost_usd` for a nested request. No limit applies without a price."""
        if not is_priced(self.model):
            return math.inf
        return max(0.0, self.max_cost_usd - self.spent_usd)

    def count_prompt(self, prompt: Prompt, limits: TokenLimits | None = None) -> TokenCount:
        """Count `prompt` locally, and on the server if it fills over half of `limits`.

        The server's count costs a round trip, and cannot change whether a shorter prompt fits.
        """
        count = self.model.count(prompt, offline=True)
        if self._offline or count.tokens <= (limits or self.limits).prompt_tokens // 2:
            return count
        return self.model.count(prompt)

    def is_within_cost_limit(self, usages: Iterable[Usage]) -> bool:
        """Return whether the expected `usages` fit what remains of `max_cost_usd`."""
        cost_usd = self._sum_known_costs(usages)
        return not cost_usd or self.spent_usd + cost_usd <= self.max_cost_usd

    def check_cost_limit(self, usages: Sequence[Usage], hint: str) -> None:
        """Raise CostLimitError, ending in `hint`, unless `usages` are within the cost limit."""
        if self.is_within_cost_limit(usages):
            return
        tokens = sum(usage.prompt_tokens or 0 for usage in usages)
        spent = f" on top of the {format_usd(self.spent_usd)} spent" if self.spent_usd else ""
        raise CostLimitError(
            f"This would cost about {format_usd(self._sum_known_costs(usages))} for {tokens:,} "
            f"prompt tokens{spent}, over the limit of {format_usd(self.max_cost_usd)}. {hint}"
        )

    def complete_prompts[Key](
        self,
        prompts: Mapping[Key, Prompt],
        output_tokens: int,
        on_text: ChunkCallback | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Iterator[tuple[Key, Completion | Failure]]:
        """Send `prompts` as one batch, and yield exactly one result for each key, in any order.

        Nothing is retried. If the model raises LeadlineError or spending exceeds `max_cost_usd`,
        the remaining prompts fail with that error.
        """
        pending_keys = dict(enumerate(prompts))
        batch = [replace(p, may_store=p.may_store and self.may_store) for p in prompts.values()]
        streamed_texts: dict[int, str] = defaultdict(str)

        def on_chunk(index: int, text: str) -> None:
            streamed_texts[index] += text
            raise_if_canceled()
            if on_text:
                on_text(text)

        error: LeadlineError = ModelError("The model returned no response. Try again.")
        try:
            if batch:
                raise_if_canceled()
                self._check_spending()
                logger.info("Sending %d prompts (output_tokens=%d)", len(batch), output_tokens)
                for result in self.model.complete(
                    batch,
                    max_output_tokens=output_tokens,
                    # A custom model can be interrupted only through its callback.
                    on_text=on_chunk if on_text or get_active_token() else None,
                    on_progress=on_progress,
                ):
                    streamed_texts.pop(result.index, None)
                    if isinstance(result, Completion):
                        self._record_cost(batch[result.index], result.text, result.usage.cost_usd)
                    elif result.partial_text:
                        self._record_cost(batch[result.index], result.partial_text)
                    raise_if_canceled()
                    yield pending_keys.pop(result.index), result
                    self._check_spending()
        except LeadlineError as batch_error:
            logger.info("Batch stopped (%s) with %d pending", batch_error.kind, len(pending_keys))
            error = batch_error
        finally:
            for index, text in streamed_texts.items():
                self._record_cost(batch[index], text)
        for index, key in pending_keys.items():
            yield key, Failure(index, error, streamed_texts[index])

    def complete_with_retry[Key](
        self,
        requests: Mapping[Key, CountedPrompt],
        rebuild: Callable[[Key, TokenLimits], CountedPrompt | None],
        on_text: ChunkCallback | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Iterator[tuple[Key, ModelResponse]]:
        """Like `complete_prompts`, but retry once each prompt that the server rejects as too long.

        `rebuild` returns the prompt of a key within lower limits, or None to keep the server's
        error. `self.limits` keeps the lowest limits for later requests.
        """
        initial_limits = self.limits
        retries: dict[Key, CountedPrompt] = {}
        notes: dict[Key, str] = {}
        prompts = {key: request.prompt for key, request in requests.items()}
        output_tokens = initial_limits.output_tokens
        for key, result in self.complete_prompts(prompts, output_tokens, on_text, on_progress):
            rejected_tokens = requests[key].count.tokens
            self._record_truncation(result, rejected_tokens, initial_limits)
            response = ModelResponse(result, output_tokens)
            has_partial_text = isinstance(result, Failure) and result.partial_text
            if isinstance(error := response.error, ServerOverflowError) and not has_partial_text:
                limits = self._reduce_limits(error, rejected_tokens, initial_limits)
                if retry := rebuild(key, limits):
                    retries[key] = retry
                    notes[key] = _format_overflow_note(error, rejected_tokens, retry.count.tokens)
                    continue
            yield key, response

        retry_limits = self.limits
        prompts = {key: request.prompt for key, request in retries.items()}
        output_tokens = retry_limits.output_tokens
        for key, result in self.complete_prompts(prompts, output_tokens, on_text, on_progress):
            self._record_truncation(result, retries[key].count.tokens, retry_limits)
            yield key, ModelResponse(result, output_tokens, (notes[key],))

    @property
    def _uses_reasoning(self) -> bool:
        return bool(getattr(self.model, "uses_reasoning", False))

    def _divide_window(self, limits: Limits, *, on_cpu: bool = False) -> TokenLimits:
        """Reserve the output. By default, a model that reasons gets up to half of the window."""
        output_tokens = self._max_output_tokens
        if output_tokens is None and self._uses_reasoning:
            cap_tokens = limits.output_cap_tokens or _REASONING_RESERVE_TOKENS
            output_tokens = min(_REASONING_RESERVE_TOKENS, cap_tokens, limits.window_tokens // 2)
        return compute_token_limits(limits, output_tokens, on_cpu=on_cpu)

    def _record_truncation(
        self, result: Completion | Failure, counted_tokens: int, limits: TokenLimits
    ) -> None:
        """Treat the length at which the server truncated a prompt as its window."""
        if isinstance(result, Failure) and isinstance(result.error, TruncatedError):
            error = ServerOverflowError("", limit_tokens=result.error.read_tokens)
            self._reduce_limits(error, counted_tokens, limits)

    def _reduce_limits(
        self, error: ServerOverflowError, counted_tokens: int, limits: TokenLimits
    ) -> TokenLimits:
        """Return lower limits, in local tokens, after a prompt of `counted_tokens` was rejected."""
        prompt_tokens, output_tokens = limits.prompt_tokens, limits.output_tokens
        if error.limit_tokens:
            if self._max_output_tokens is None:
                default_tokens = self._divide_window(Limits(error.limit_tokens)).output_tokens
                output_tokens = min(output_tokens, default_tokens)
            prompt_tokens = max(0, min(prompt_tokens, error.limit_tokens - output_tokens))
        fraction = _RETRY_FRACTION_WITHOUT_SERVER_COUNT
        if error.prompt_tokens:
            fraction = _RETRY_FRACTION_WITH_SERVER_COUNT * counted_tokens / error.prompt_tokens
        prompt_tokens = int(prompt_tokens * fraction)
        if prompt_tokens >= counted_tokens:
            prompt_tokens = int(counted_tokens * _FALLBACK_RETRY_FRACTION)
        limits = TokenLimits(prompt_tokens, output_tokens)
        logger.info("The server cannot read %d prompt tokens; using %s", counted_tokens, limits)
        self.limits = TokenLimits(
            min(self.limits.prompt_tokens, prompt_tokens),
            min(self.limits.output_tokens, output_tokens),
        )
        return limits

    def _sum_known_costs(self, usages: Iterable[Usage]) -> float:
        return sum(usage.cost_usd or self.model.price_usd(usage) or 0 for usage in usages)

    def _record_cost(self, prompt: Prompt, text: str, cost_usd: float | None = None) -> None:
        """Add to `spent_usd`. An interrupted response reports no usage, but is still billed."""
        if cost_usd is None and self.model.price_usd(Usage(1, 0, 0, 1)):
            [output_tokens] = self.model.counter.count_texts([text])
            prompt_tokens = self.model.count(prompt, offline=True).tokens
            cost_usd = estimate_usage(self.model, prompt_tokens, output_tokens).cost_usd
        self.spent_usd += cost_usd or 0

    def _check_spending(self) -> None:
        if self.spent_usd > self.max_cost_usd:
            raise CostLimitError(
                f"Stopped after spending {format_usd(self.spent_usd)}, over the limit of "
                f"{format_usd(self.max_cost_usd)}. Raise `max_cost_usd` and repeat the remaining "
                "requests."
            )


def is_priced(model: Model) -> bool:
    return model.price_usd(Usage(1, 0, 0, 1)) is not None


def resolve_cost_limit(model: Model, max_cost_usd: float | None) -> float:
    """Return the limit for a `ModelClient`. None selects the configuration file's, or the default.

    Raises InputError if `max_cost_usd` is negative, or cannot be kept: `model` may charge, and its
    price is unknown. The default needs no price.
    """
    if max_cost_usd is None:
        max_cost_usd = load_user_config().max_cost_usd
    if max_cost_usd is None:
        return DEFAULT_MAX_COST_USD
    if not max_cost_usd >= 0:
        raise InputError(f"`max_cost_usd` must be 0 or more, got {max_cost_usd}.")
    if max_cost_usd < math.inf and not is_priced(model) and getattr(model, "may_charge", False):
        raise InputError(
            f"`max_cost_usd` cannot be kept, since the price of {model.setup.model} at "
            f"{model.setup.endpoint} is unknown. Set `max_cost_usd=inf`, or use a priced model.",
            kind="unknown_price",
        )
    return max_cost_usd


def _format_overflow_note(error: ServerOverflowError, before_tokens: int, after_tokens: int) -> str:
    reported = {"its count": error.prompt_tokens, "its limit": error.limit_tokens}
    details = "; ".join(f"{name}: {tokens:,}" for name, tokens in reported.items() if tokens)
    return (
        f"The server refused the first prompt as too long{details and f' ({details})'}, so it was "
        f"repacked from {before_tokens:,} to {after_tokens:,} tokens."
    )


def describe_finish_reason(completion: Completion, output_tokens: int) -> str:
    """Return the cause and remedy for an incomplete or empty `completion`."""
    if completion.finish == "output_cap":
        message = f"The output was cut off at its cap of {output_tokens:,} tokens"
        if not completion.text.strip():
            message += ", all spent on reasoning"
        elif completion.reasoning_tokens:
            message += f", {completion.reasoning_tokens:,} of them spent on reasoning"
        return f"{message}. Raise `max_output_tokens`."
    if completion.finish == "blocked":
        reason = f" ({completion.block_reason})" if completion.block_reason else ""
        return (
            f"The provider blocked the response{reason}. Reword the question or use another model."
        )
    if completion.finish == "stop":
        return "The model returned no text. Reword the question or use another model."
    return "The response ended before the model had finished. Ask again."


def get_min_cacheable_tokens(model: Model) -> int:
    """Return the length of the shortest prefix that `model` caches."""
    return 0 if model.runs_on_cpu else getattr(model, "cache_min_tokens", MIN_CACHEABLE_TOKENS)


def estimate_usage(model: Model, prompt_tokens: int, output_tokens: int) -> Usage:
    """Return the priced usage of one request that uses no cache."""
    return _add_cost(model, Usage(prompt_tokens, 0, 0, output_tokens))


def estimate_shared_prefix_usages(
    model: Model, prompt_token_counts: Iterable[int], prefix_tokens: int, output_tokens: int
) -> list[Usage]:
    """Return the priced usage of each request in a group that shares `prefix_tokens`.

    The first request writes the prefix to the cache and the others read it, unless the request is
    alone or the prefix is too short for `model` to cache.
    """
    token_counts = list(prompt_token_counts)
    is_cached = len(token_counts) > 1 and prefix_tokens >= get_min_cacheable_tokens(model)
    usages = []
    for index, prompt_tokens in enumerate(token_counts):
        cached_tokens = min(prefix_tokens, prompt_tokens) if is_cached else 0
        read_tokens, write_tokens = (cached_tokens, 0) if index else (0, cached_tokens)
        usage = Usage(prompt_tokens, read_tokens, write_tokens, output_tokens)
        usages.append(_add_cost(model, usage))
    return usages


def sum_usages(usages: Iterable[Usage], *, skip_unknown: bool = False) -> Usage:
    """Sum each field of `usages`. It is None if any value is, or with `skip_unknown` if all are."""
    rows = list(usages)
    columns = [[getattr(usage, field.name) for usage in rows] for field in fields(Usage)]
    if skip_unknown:
        columns = [[value for value in column if value is not None] or column for column in columns]
    return Usage(*(None if None in column else sum(column) for column in columns))


def _add_cost(model: Model, usage: Usage) -> Usage:
    return replace(usage, cost_usd=model.price_usd(usage))
