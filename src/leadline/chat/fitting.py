"""The public `fit`: connects `HistoryFitter` to a tokenizer, a model and a memory strategy."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from leadline.answering.budget_policy import build_budget_policy, load_profile_limits
from leadline.chat.memory import (
    MEMORY_STRATEGIES,
    IncrementalSummarizer,
    MemoryStrategy,
    extract_summary,
    retrieve_history,
)
from leadline.context.budget import compute_token_limits
from leadline.context.history.counting import RequestTokenCounter
from leadline.context.history.fitting import DEFAULT_STEP, FitResult, HistoryFitter, HistorySummary
from leadline.context.history.messages import Conversation
from leadline.core.errors import InputError, require_choice
from leadline.core.model import Model, Setup, TextCounter
from leadline.models import load_model
from leadline.models.client import ModelClient, resolve_cost_limit
from leadline.models.counters import HeuristicTokenCounter, TokenizerCounter
from leadline.tokens import load_tokenizer

# Without a tokenizer, the count must be an upper bound for the least efficient one.
_WORST_CASE_COUNTER = HeuristicTokenCounter(tokens_per_byte=0.52, scale=1.35)
# Lets a stateless caller pay for each summary once. A hit needs the same model and messages.
_summary_cache: deque[tuple[Setup, HistorySummary]] = deque(maxlen=1024)


def fit(
    messages: Iterable[Any],
    max_prompt_tokens: int | None = None,
    tokenizer: str | TextCounter | None = None,
    *,
    model: Model | str | None = None,
    system: str | Sequence[Any] | None = None,
    tools: Sequence[Any] | None = None,
    pinned: Iterable[int | str] | None = None,
    strategy: MemoryStrategy = "window",
    summary: HistorySummary | None = None,
    step: float = DEFAULT_STEP,
    attachment_tokens: int | None = None,
    max_output_tokens: int | None = None,
    max_cost_usd: float | None = None,
) -> FitResult:
    """Fit OpenAI, Anthropic or Bedrock messages, with `system` and `tools`, into a token budget.

    The system prompt, the latest question and the pins are always kept. Pass the complete history
    in every turn: the window then moves in steps, and the prompt's prefix stays cacheable.

    Args:
        messages: Dicts or SDK objects. They are not modified.
        max_prompt_tokens: The budget. Optional with `model`, whose window also caps it.
        tokenizer: A tokenizer name, path or `TextCounter`. The default is `model`'s, or else an
            upper-bound estimate.
        model: Supplies the token counter and the limit. It receives text only to write a summary.
        system: Anthropic's separate system prompt. It is counted, but not returned.
        tools: Tool schemas. They are counted, but not returned.
        pinned: Indices of messages to keep, or requirements as text.
        strategy: What replaces dropped turns: nothing ("window"), a "summary" (extractive without
            `model`), or excerpts that match the latest question ("retrieve").
        summary: An earlier result's `summary`, to continue in another process.
        step: The largest fraction of the window that one move leaves unused.
        attachment_tokens: Overrides the allowance for each image, file or audio clip.
        max_output_tokens: The part of `model`'s window reserved for the response.
        max_cost_usd: The cost limit for the summary, per call. None is 1 USD where priced.

    Returns:
        The messages to send, the dropped messages, and the token count of the request.

    Raises:
        TooLongError: If the messages that are always kept exceed the budget.
        InputError: If an argument is invalid, or the summary would exceed `max_cost_usd`.
        ModelError: If the summary request fails.
    """
    require_choice("strategy", strategy, MEMORY_STRATEGIES)
    if not 0 <= step < 1:
        raise InputError(f"`step` must be in [0, 1), got {step}.")
    if attachment_tokens is not None and attachment_tokens < 1:
        raise InputError(f"`attachment_tokens` must be positive, got {attachment_tokens}.")
    model = load_model(model) if isinstance(model, str) else model
    budget_tokens = _resolve_budget_tokens(max_prompt_tokens, model, max_output_tokens)
    counter = load_tokenizer(tokenizer) if isinstance(tokenizer, str) else tokenizer
    counter = counter or (get_token_counter(model) if model else _WORST_CASE_COUNTER)
    if not hasattr(counter, "count_texts"):
        raise InputError(
            f"A {type(counter).__name__} is not a tokenizer that Leadline can use. Set `tokenizer` "
            "to a name, such as o200k_base or a hub name, or to the path of a tokenizer.json."
        )
    request_counter = RequestTokenCounter(
        Conversation(messages),
        counter,
        system=system,
        tools=tools,
        attachment_tokens=attachment_tokens,
        is_anthropic=bool(model and model.setup.model.startswith("anthropic:")),
    )
    pins = [pinned] if isinstance(pinned, str | int) else list(pinned or ())
    fitter = HistoryFitter(request_counter, budget_tokens, pins)
    if strategy == "window":
        return fitter.fit_history(step)
    if strategy == "retrieve":
        return fitter.fit_history(step, recall=partial(retrieve_history, counter=counter))
    if model is None:
        return fitter.fit_history(step, summarize=partial(extract_summary, counter=counter))
    # Iterate over a copy, since another thread may append.
    cached = [entry for setup, entry in _summary_cache.copy() if setup == model.setup]
    policy = build_budget_policy(model, load_profile_limits(model))
    summarizer = IncrementalSummarizer(
        ModelClient(model, resolve_cost_limit(model, max_cost_usd), may_store=False),
        [*cached, summary] if summary else cached,
        max_input_tokens=policy.full_text_budget.tokens,
        cost_hint="Raise `max_cost_usd` or choose another `strategy`.",
    )
    result = fitter.fit_history(step, summarize=summarizer.summarize)
    if summarizer.latest and summarizer.latest not in cached:
        _summary_cache.append((model.setup, summarizer.latest))
    return replace(result, summary=summarizer.latest)


def get_token_counter(model: Model) -> TextCounter:
    """Return the tokenizer of `model`, with its chat template, or else its estimating counter."""
    counter = model.counter
    if isinstance(counter, TokenizerCounter) and counter.kind == "exact":
        return counter.tokenizer
    return counter


def _resolve_budget_tokens(
    tokens: int | None, model: Model | None, output_tokens: int | None
) -> int:
    if tokens is not None and not (isinstance(tokens, int) and tokens > 0):
        raise InputError(f"`max_prompt_tokens` must be a positive integer, got {tokens!r}.")
    if model is None:
        if tokens is None:
            raise InputError("fit has no limit to fit to. Pass `max_prompt_tokens` or `model`.")
        return tokens
    limits = compute_token_limits(model.limits, output_tokens, on_cpu=model.runs_on_cpu)
    return min(limits.prompt_tokens, tokens or limits.prompt_tokens)
