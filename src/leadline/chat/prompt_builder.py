"""Build the prompt of one chat turn, ordered from stable to volatile for prefix caching:

instructions, pins | full text | statements, summary | recent turns | excerpts, passages, question
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from leadline.answering.budget_policy import build_budget_policy, load_profile_limits
from leadline.answering.planning import RequestPlan, RequestPlanner
from leadline.answering.settings import AskSettings
from leadline.chat.fitting import get_token_counter
from leadline.chat.memory import MemoryStrategy, retrieve_history, select_statements
from leadline.chat.query_rewriting import ChatQuery, asks_elaboration, select_evidence
from leadline.chat.transcript import Turn
from leadline.context.budget import Budget, Draft, fit_prompt
from leadline.context.formatting import ASK_TEMPLATE, escape_prompt_text, format_passages
from leadline.context.history.counting import RequestTokenCounter, truncate_over_budget
from leadline.context.history.fitting import (
    EXCERPTS_HEADING,
    MEMORY_FRACTION,
    SUMMARY_HEADING,
    USER_STATEMENTS_HEADING,
    HistoryFitter,
    HistoryMessage,
    SummarizeCallback,
    build_context_messages,
    format_requirements,
    format_section,
)
from leadline.context.history.messages import Conversation
from leadline.core.errors import TooLongError
from leadline.core.model import Message, Prompt, TokenCount
from leadline.models.client import CountedPrompt, ModelClient
from leadline.tokens.escaping import sanitize_unicode

_INSTRUCTIONS = "You are a helpful assistant."
_ELABORATION_TEMPLATE = replace(ASK_TEMPLATE, task="Answer from the documents above.")
_NO_MATCH_PREFIX = "No passage of the documents matches this message.\n\n"
_TOO_LONG_HINT = "Shorten it, or save long text to a file and chat about that file."
# In a small window, passages leave this fraction to the history.
_HISTORY_FRACTION = 1 / 3
_STATEMENT_FRACTION = 0.25
_MAX_STATEMENT_TOKENS = 1_000
_LABEL_OVERHEAD_FACTOR = 1.3
_CONTEXT_OVERHEAD_TOKENS = 40
# A long message alone can reach a low profile limit.
_MIN_CONTENT_TOKENS = 200
_CITATION_MARKER = re.compile(r" ?\[\d{1,6}(?:[,;–-] ?\d{1,6}){0,20}\]")


@dataclass(frozen=True, slots=True)
class TurnInput:
    """The inputs of one prompt. `query` is None if the documents are not searched."""

    message: str
    query: ChatQuery | None
    turns: Sequence[Turn]
    pins: Sequence[str]
    planner: RequestPlanner | None
    summarize: SummarizeCallback


class ChatHistory(NamedTuple):
    """The part of the conversation in a prompt. It omits the first `evicted_count` turns."""

    messages: list[Message]
    excerpts: list[str]
    budget_tokens: int
    evicted_count: int


@dataclass(frozen=True, slots=True)
class ChatPrompt:
    """`plan.request` is the prompt. It can have the full text even if there was no search."""

    plan: RequestPlan
    count: TokenCount
    history: ChatHistory
    has_full_text: bool


class ChatPromptBuilder:
    """Divides the prompt between evidence and history. `history_tokens` overrides the default."""

    def __init__(
        self,
        client: ModelClient,
        settings: AskSettings,
        history_tokens: int | None,
        memory: MemoryStrategy,
        *,
        has_documents: bool,
    ) -> None:
        self._client, self._model, self._memory = client, client.model, memory
        self._has_documents = has_documents
        profile = load_profile_limits(client.model, settings.profile)
        defaults = build_budget_policy(client.model, profile)
        policy = build_budget_policy(client.model, profile, settings.budget_tokens)
        self.full_text_tokens = defaults.full_text_budget.tokens
        self._history_tokens = history_tokens or (
            defaults.retrieval_budget.tokens // 2 if has_documents else self.full_text_tokens
        )
        self._evidence_tokens = int(policy.retrieval_budget.tokens * _LABEL_OVERHEAD_FACTOR)
        is_capped = policy.profile_limit.may_lower or policy.retrieval_budget.basis == "profile"
        is_capped &= not history_tokens
        self._profile_tokens = policy.profile_limit.prompt_tokens if is_capped else None

    def get_prompt_budget(self) -> Budget:
        """Return the limit on the complete prompt: the window's, or a lower one from a profile."""
        window_tokens = self._client.limits.prompt_tokens
        if self._profile_tokens is None:
            return Budget(window_tokens, "window")
        return Budget(self._profile_tokens, "profile").clamp_tokens(window_tokens)

    def check_message_fits(self, message: str, pins: Sequence[str]) -> None:
        """Raise TooLongError for an oversized `message`, without tokenizing all of it."""
        limits = self._client.limits
        prefix = truncate_over_budget(message, limits.prompt_tokens, self._model.counter)
        prompt = Prompt(self._build_system_prompt(pins), "", prefix)
        if len(prefix) < len(message):
            tokens = self._model.count(prompt, offline=True).tokens
            raise limits.build_too_long_error(tokens, "This message needs over", _TOO_LONG_HINT)
        self._count_overhead_tokens(prompt, pins)

    def build_prompt(self, turn: TurnInput, *, may_sweep: bool) -> ChatPrompt:
        """Fit the prompt to the client's limits. Raises TooLongError if the message cannot fit."""
        limits = self._client.limits
        suffix = escape_prompt_text(turn.message) if self._has_documents else turn.message
        if turn.query:
            template = _ELABORATION_TEMPLATE if asks_elaboration(turn.message) else ASK_TEMPLATE
            suffix = template.render_prompt(turn.message, "").suffix
        base = Prompt(self._build_system_prompt(turn.pins), "", suffix)
        overhead_tokens = self._count_overhead_tokens(base, turn.pins)
        prompt_budget = self.get_prompt_budget()

        def render(budget: Budget) -> Draft[ChatPrompt]:
            plan, prompt, used_tokens = self._add_evidence(base, turn, budget.tokens, may_sweep)
            has_full_text = bool(prompt.history)
            history = self._select_history(turn, budget.tokens - used_tokens)
            excerpts = format_section(EXCERPTS_HEADING, history.excerpts)
            prefix = f"{excerpts}\n\n{prompt.prefix}" if excerpts else prompt.prefix
            prompt = replace(prompt, history=(*prompt.history, *history.messages), prefix=prefix)
            count = self._client.count_prompt(prompt)
            if plan.budget.basis == "window":
                plan = replace(plan, budget=Budget(plan.budget.tokens, prompt_budget.basis))
            plan = replace(plan, request=CountedPrompt(prompt, count))
            content_tokens = count.tokens - overhead_tokens + _CONTEXT_OVERHEAD_TOKENS
            result = ChatPrompt(plan, count, history, has_full_text)
            return Draft(result, count.tokens, content_tokens)

        tokens = max(_MIN_CONTENT_TOKENS, prompt_budget.tokens - overhead_tokens)
        budget = Budget(min(tokens, limits.prompt_tokens - overhead_tokens), prompt_budget.basis)
        return fit_prompt(render, budget, limits, overhead_tokens, description="This message needs")

    def _build_system_prompt(self, pins: Sequence[str]) -> str:
        instructions = ASK_TEMPLATE.instructions if self._has_documents else _INSTRUCTIONS
        return f"{instructions}\n\n{format_requirements(pins)}".strip()

    def _count_overhead_tokens(self, prompt: Prompt, pins: Sequence[str]) -> int:
        tokens = self._client.count_prompt(prompt).tokens
        description = "This message and the pins (see /pin) need" if pins else "This message needs"
        self._client.limits.require_fit(tokens, description, _TOO_LONG_HINT)
        return tokens

    def _add_evidence(
        self, prompt: Prompt, turn: TurnInput, budget_tokens: int, may_sweep: bool
    ) -> tuple[RequestPlan, Prompt, int]:
        """Return the plan, `prompt` with its evidence, and the tokens to reserve for that.

        The reserve does not depend on the retrieved passages, so the history window stays stable.
        """
        reason, model_name = "no document was consulted", self._model.setup.model
        plan = RequestPlan("", model_name, "whole", reason, Budget(0, "default"), "document")
        if turn.planner is None:
            return plan, prompt, 0
        budget_tokens -= min(self._history_tokens, int(budget_tokens * _HISTORY_FRACTION))
        reserved_tokens = min(budget_tokens, self._evidence_tokens)
        if turn.query:
            plan = evidence = select_evidence(turn.planner, turn.query, budget_tokens, may_sweep)
        # A full text that fits is sent even without a search, so that it stays in the prefix cache.
        elif full_text := turn.planner.select_full_text(budget_tokens):
            evidence = full_text
        else:
            return plan, prompt, reserved_tokens
        text = format_passages(evidence.passages)
        [tokens] = self._model.counter.count_texts([text])
        if evidence.strategy == "whole" and text:
            prompt = replace(prompt, history=tuple(build_context_messages(text.rstrip())))
            return plan, prompt, tokens + _CONTEXT_OVERHEAD_TOKENS
        return plan, replace(prompt, prefix=text or _NO_MATCH_PREFIX), max(reserved_tokens, tokens)

    def _select_history(self, turn: TurnInput, available_tokens: int) -> ChatHistory:
        """Select the recent turns, and the memory that replaces the evicted ones."""
        counter = self._model.counter
        budget_tokens = max(0, min(self._history_tokens, available_tokens))
        messages = [message for previous in turn.turns for message in self._format_turn(previous)]
        questions = [message["content"] for message in messages[::2]]
        memory_tokens = statement_tokens = 0
        if self._memory != "window":
            memory_tokens = int(budget_tokens * MEMORY_FRACTION)
            statement_tokens = self._count_statement_tokens(questions, budget_tokens)
        reserved_tokens = memory_tokens + statement_tokens
        start = self._find_window_start(
            messages, budget_tokens - reserved_tokens, available_tokens - reserved_tokens
        )
        statement_tokens -= _CONTEXT_OVERHEAD_TOKENS
        memory_tokens -= _CONTEXT_OVERHEAD_TOKENS

        statements = select_statements(questions[: start // 2], statement_tokens, counter)
        evicted = [HistoryMessage(m["role"], m["content"]) for m in messages[:start]]
        summary, excerpts = [], []
        if evicted and memory_tokens > 0 and self._memory == "summary":
            summary = turn.summarize(evicted, memory_tokens)
        elif evicted and memory_tokens > 0:
            query = turn.query.text if turn.query else turn.message
            excerpts = retrieve_history(query, evicted, memory_tokens, counter)
        context = build_context_messages(
            format_section(USER_STATEMENTS_HEADING, statements),
            format_section(SUMMARY_HEADING, summary),
        )
        return ChatHistory([*context, *messages[start:]], excerpts, budget_tokens, start // 2)

    def _count_statement_tokens(self, questions: Sequence[str], history_tokens: int) -> int:
        """Count the tokens that the user's statements will need once their turns are evicted."""
        max_tokens = min(_MAX_STATEMENT_TOKENS, int(history_tokens * _STATEMENT_FRACTION))
        counter = self._model.counter
        lines = select_statements(questions, max_tokens - _CONTEXT_OVERHEAD_TOKENS, counter)
        tokens = sum(counter.count_texts([f"{line}\n" for line in lines]))
        return tokens and tokens + _CONTEXT_OVERHEAD_TOKENS

    def _format_turn(self, turn: Turn) -> list[Message]:
        question, response = turn.question, sanitize_unicode(turn.response)
        if self._has_documents:
            question = escape_prompt_text(question)
            # That turn's passages are not sent again, so its [2] would refer to another passage.
            response = escape_prompt_text(_CITATION_MARKER.sub("", response) or response)
        if not turn.is_complete:
            response += " (cut off)"
        return [Message(role="user", content=question), Message(role="assistant", content=response)]

    def _find_window_start(
        self, messages: list[Message], budget_tokens: int, max_tokens: int
    ) -> int:
        """Return the index of the first message to keep. The last turn may use `max_tokens`."""
        # The new message is already counted, so the fitter gets a placeholder for it.
        conversation = Conversation([*messages, Message(role="user", content="?")])
        counter = RequestTokenCounter(conversation, get_token_counter(self._model))
        end = len(messages)
        overhead_tokens = counter.count_request([end]).tokens
        last_turn_tokens = counter.count_request(range(max(0, end - 2), end + 1)).tokens
        tokens = max(budget_tokens + overhead_tokens, last_turn_tokens)
        fitter = HistoryFitter(counter, min(tokens, max_tokens + overhead_tokens))
        try:
            return len(fitter.fit_history().dropped)
        except TooLongError:
            return end
