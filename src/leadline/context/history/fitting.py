"""Fit a conversation into a token budget, with a summary or excerpts of the dropped messages."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from typing import Any, NamedTuple

from leadline.context.history.counting import AssumedTokens, RequestPart, RequestTokenCounter
from leadline.context.history.messages import MessageGroup
from leadline.core.errors import InputError, TooLongError
from leadline.core.model import CountKind, Message, TokenCount

REQUIREMENTS_HEADING = (
    "Standing requirements from the user. Follow them in every reply; a later one wins:"
)
SUMMARY_HEADING = "Notes on the earlier part of this conversation:"
USER_STATEMENTS_HEADING = "Earlier in this conversation, the user said:"
EXCERPTS_HEADING = "Excerpts from earlier in this conversation, for reference only:"
_ACKNOWLEDGMENT = "Understood."
DEFAULT_STEP = 0.5
MEMORY_FRACTION = 0.2
_TYPICAL_CHARS_PER_TOKEN = 4
# The sum of the per-message counts only approximates the count of the rendered request.
_TOKEN_SUM_TOLERANCE = 1.1
_MAX_LATER_SYSTEM_FRACTION = 0.25
_COUNT_BATCH_SIZE = 16


class HistoryMessage(NamedTuple):
    role: str
    text: str

    @property
    def line(self) -> str:
        """The message on one line, so that a tool result cannot impersonate the user."""
        return f"{self.role.capitalize()}: {' '.join(self.text.split())}"


@dataclass(frozen=True, slots=True)
class HistorySummary:
    """A model's summary of a conversation prefix. `covers` is the digest of those messages."""

    text: str
    covers: str


def format_section(heading: str, lines: Sequence[str]) -> str:
    return "\n".join([heading, *lines]) if lines else ""


def format_requirements(requirements: Iterable[str]) -> str:
    return format_section(REQUIREMENTS_HEADING, [f"- {text}" for text in requirements])


def build_context_messages(*texts: str) -> list[Message]:
    """Wrap `texts` in a user message and an acknowledgment.

    Roles then still alternate, and earlier text does not gain the system prompt's authority.
    """
    content = "\n\n".join(filter(None, texts))
    acknowledgment = Message(role="assistant", content=_ACKNOWLEDGMENT)
    return [Message(role="user", content=content), acknowledgment] if content else []


SummarizeCallback = Callable[[Sequence[HistoryMessage], int], list[str]]
"""Maps the messages before the window and a token budget to lines within that budget."""
RecallCallback = Callable[[str, Sequence[HistoryMessage], int], list[str]]
"""Maps the latest question, the dropped messages and a token budget to lines within it."""


@dataclass(frozen=True, slots=True)
class FitResult:
    """The result of `fit`. `messages` has the caller's objects, plus any added context messages.

    `tokens` counts the complete request, including `system` and `tools`. It is exact or an upper
    bound, according to `kind`, except for the items in `assumed`, which cannot be counted locally.
    """

    messages: list[Any]
    dropped: list[Any]
    tokens: int
    kind: CountKind
    dropped_indices: list[int]
    assumed: list[AssumedTokens] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    summary: HistorySummary | None = None


class HistoryFitter:
    def __init__(
        self, counter: RequestTokenCounter, budget_tokens: int, pinned: Sequence[int | str] = ()
    ) -> None:
        self._conversation, self._counter = counter.conversation, counter
        self._groups, self._budget_tokens = counter.conversation.groups, budget_tokens
        self._requirements = [pin for pin in pinned if isinstance(pin, str)]
        indices = [pin for pin in pinned if not isinstance(pin, str)]
        self._invalid_groups = _find_invalid_groups(self._groups, counter.is_anthropic)
        self._pinned_groups = _find_pinned_groups(indices, counter, budget_tokens)
        self._latest_groups = _find_latest_groups(self._groups) if self._groups else set()
        self._required_groups = self._pinned_groups | self._latest_groups
        if conflicts := self._invalid_groups.keys() & self._required_groups:
            raise InputError(
                f"{self._describe_invalid_group(min(conflicts))}, and it cannot be dropped. "
                "Pass the untruncated history as `messages`."
            )
        self._window = _HistoryWindow(
            counter, budget_tokens, self._pinned_groups, self._invalid_groups.keys()
        )

    def fit_history(
        self,
        step: float = DEFAULT_STEP,
        summarize: SummarizeCallback | None = None,
        recall: RecallCallback | None = None,
    ) -> FitResult:
        """Select the messages to send. Raises TooLongError if the required ones do not fit."""
        if self._may_fit_entirely():
            requirements = [r for r in self._requirements if not self._is_in_history(r)]
            parts = self._build_parts(self._select_groups(0), requirements)
            if (count := self._counter.count_request(parts)).tokens <= self._budget_tokens:
                return self._build_result(parts, count)

        min_tokens = self._count_groups(self._required_groups).tokens
        self._require_fit(min_tokens)
        memory_tokens = 0
        if summarize or recall:
            remaining_tokens = (self._budget_tokens - min_tokens) // 2
            memory_tokens = min(int(self._budget_tokens * MEMORY_FRACTION), remaining_tokens)
        start, count = self._find_start(min_tokens, self._budget_tokens - memory_tokens, step)
        selected = self._select_groups(start)

        lines: list[str] = []
        heading = SUMMARY_HEADING if summarize else EXCERPTS_HEADING
        if memory_tokens:
            memory_tokens -= self._count_groups(self._required_groups, heading).tokens - min_tokens
        if memory_tokens > 0 and summarize:
            lines = summarize(self._get_history_messages(range(start)), memory_tokens)
        elif memory_tokens > 0 and recall:
            questions = [n for n in self._latest_groups if self._groups[n].has_question]
            query = " ".join(message.text for message in self._get_history_messages(questions))
            dropped = self._get_history_messages(n for n in range(start) if n not in selected)
            lines = recall(query, dropped, memory_tokens)
        while lines:
            section = format_section(heading, lines)
            summary, excerpts = (section, "") if summarize else ("", section)
            parts = self._build_parts(selected, self._requirements, summary, excerpts)
            if (with_lines := self._counter.count_request(parts)).tokens <= self._budget_tokens:
                return self._build_result(parts, with_lines)
            lines = lines[:-1]
        return self._build_result(self._build_parts(selected, self._requirements), count)

    def _may_fit_entirely(self) -> bool:
        contents = map(self._counter.get_content, range(len(self._conversation.messages)))
        lengths = (len(content.text) for content in contents)
        if all(n <= self._budget_tokens * _TYPICAL_CHARS_PER_TOKEN for n in accumulate(lengths)):
            return True
        max_tokens = int(self._budget_tokens * _TOKEN_SUM_TOLERANCE)
        return 0 in self._window.count_suffix_tokens(max_tokens)

    def _find_start(
        self, min_tokens: int, budget_tokens: int, step: float
    ) -> tuple[int, TokenCount]:
        latest = self._get_message_indices(self._latest_groups - self._pinned_groups)
        latest_tokens = sum(self._counter.count_message_tokens(latest, self._budget_tokens))
        available_tokens = budget_tokens - min_tokens + latest_tokens
        while True:
            start = self._window.find_start(available_tokens, step)
            count = self._count_groups(self._select_groups(start))
            if count.tokens <= budget_tokens:
                return start, count
            suffix_tokens = self._window.count_suffix_tokens(available_tokens).get(start, 0)
            excess_tokens = count.tokens - budget_tokens
            available_tokens = min(available_tokens - excess_tokens, suffix_tokens - 1)

    def _select_groups(self, start: int) -> set[int]:
        selected = {*range(start, len(self._groups)), *self._required_groups}
        if start and (turn_start := self._groups[start].turn_start) is not None:
            selected.add(turn_start)
        elif start:  # The conversation must not start in the middle of a greeting.
            optional = selected - self._required_groups
            selected -= {n for n in optional if self._groups[n].turn_start is None}
        return selected - self._invalid_groups.keys()

    def _build_parts(
        self, selected: Iterable[int], pins: Sequence[str], summary: str = "", excerpts: str = ""
    ) -> list[RequestPart]:
        """Order the request for prefix caching: `summary` rarely changes, `excerpts` every turn."""
        indices = self._get_message_indices(selected)
        roles = [self._conversation.roles[index] for index in indices]
        positions = [n for n, role in enumerate(roles) if role == "user"] or [
            next((n for n, role in enumerate(roles) if role != "system"), len(roles))
        ]
        first, last = positions[0], positions[-1]
        return [
            *indices[:first],
            *build_context_messages(format_requirements(pins), summary),
            *indices[first:last],
            *build_context_messages(excerpts),
            *indices[last:],
        ]

    def _count_groups(self, selected: Iterable[int], memory: str = "") -> TokenCount:
        # As a separate exchange, `memory` has the largest overhead of a summary or of excerpts.
        parts = self._build_parts(selected, self._requirements, excerpts=memory)
        return self._counter.count_request(parts)

    def _get_message_indices(self, group_indices: Iterable[int]) -> list[int]:
        return [index for n in sorted(group_indices) for index in self._groups[n].message_indices]

    def _get_history_messages(self, group_indices: Iterable[int]) -> list[HistoryMessage]:
        roles, get_content = self._conversation.roles, self._counter.get_content
        selected = [n for n in group_indices if self._groups[n].role != "system"]
        indices = self._get_message_indices(selected)
        return [HistoryMessage(roles[i], " ".join(get_content(i).quotable_texts)) for i in indices]

    def _is_in_history(self, requirement: str) -> bool:
        selected = [n for n in self._select_groups(0) if self._groups[n].role in ("system", "user")]
        contents = map(self._counter.get_content, self._get_message_indices(selected))
        return any(requirement in content.text for content in contents)

    def _require_fit(self, needed_tokens: int) -> None:
        if needed_tokens <= self._budget_tokens:
            return
        indices = self._get_message_indices(self._required_groups)
        assumed_tokens = sum(item.tokens for item in self._counter.list_assumed_tokens(indices))
        detail = f", {assumed_tokens:,} of them assumed (see `attachment_tokens`)"
        raise TooLongError(
            f"The system prompt, tools, pins and latest turn need {needed_tokens:,} tokens"
            f"{detail if assumed_tokens else ''}, but only {self._budget_tokens:,} are available. "
            "Shorten one of them or raise `max_prompt_tokens`.",
            needed_tokens=needed_tokens,
            available_tokens=self._budget_tokens,
        )

    def _describe_invalid_group(self, index: int) -> str:
        return f"The message at index {self._groups[index].start} {self._invalid_groups[index]}"

    def _get_message(self, part: RequestPart) -> Any:
        if isinstance(part, int):
            return self._conversation.messages[part]
        # Bedrock accepts only a list of blocks as content.
        is_bedrock = self._conversation.is_bedrock
        return {**part, "content": [{"text": part["content"]}]} if is_bedrock else part

    def _build_result(self, parts: Sequence[RequestPart], count: TokenCount) -> FitResult:
        messages = self._conversation.messages
        selected = [part for part in parts if isinstance(part, int)]
        dropped = sorted(set(range(len(messages))).difference(selected))
        descriptions = map(self._describe_invalid_group, self._invalid_groups)
        return FitResult(
            messages=[self._get_message(part) for part in parts],
            dropped=[messages[index] for index in dropped],
            tokens=count.tokens,
            kind=count.kind,
            dropped_indices=dropped,
            assumed=self._counter.list_assumed_tokens(selected),
            notes=[f"{description}, so it was dropped." for description in descriptions],
        )


class _HistoryWindow:
    """Counts groups lazily from the end. Pinned groups count as 0: the caller reserves them."""

    def __init__(
        self, counter: RequestTokenCounter, budget_tokens: int, pinned: Set[int], invalid: Set[int]
    ) -> None:
        self._groups, self._counter = counter.conversation.groups, counter
        self._budget_tokens, self._uncounted_groups = budget_tokens, pinned | invalid
        # Starting at one of these would include an earlier question without its response.
        system_groups = {n for n, group in enumerate(self._groups) if group.role == "system"}
        self._invalid_starts = (system_groups | invalid) - {0}
        self._group_tokens: dict[int, int] = {}

    def count_suffix_tokens(self, available_tokens: int) -> dict[int, int]:
        """Return the tokens of each suffix that fits, by start, including its turn's question."""
        suffix_tokens = {}
        total_tokens = 0
        for group_index in reversed(range(len(self._groups))):
            total_tokens += self._count_group_tokens(group_index, batch_size=_COUNT_BATCH_SIZE)
            turn_start = self._groups[group_index].turn_start
            tokens = total_tokens
            if turn_start is not None and turn_start != group_index:
                tokens += self._count_group_tokens(turn_start, batch_size=1)
            if tokens > available_tokens:
                break
            if group_index not in self._invalid_starts:
                suffix_tokens[group_index] = tokens
        return suffix_tokens

    def find_start(self, available_tokens: int, step: float) -> int:
        """Return the first group to keep, leaving at most the fraction `step` of the tokens unused.

        The index with the most trailing zero bits wins, so the start is stable as messages arrive.
        """
        suffix_tokens = self.count_suffix_tokens(available_tokens)
        earliest = min(suffix_tokens, default=len(self._groups) - 1)
        min_tokens = available_tokens * (1 - step)
        candidates = [n for n, tokens in suffix_tokens.items() if tokens >= min_tokens]
        return max(candidates, key=lambda n: n & -n, default=earliest) if earliest else 0

    def _count_group_tokens(self, group_index: int, *, batch_size: int) -> int:
        if group_index not in self._group_tokens:
            first = max(0, group_index - batch_size + 1)
            batch = [n for n in range(first, group_index + 1) if n not in self._group_tokens]
            counted = [n for n in batch if n not in self._uncounted_groups]
            owners = {index: n for n in counted for index in self._groups[n].message_indices}
            counts = self._counter.count_message_tokens(list(owners), self._budget_tokens)
            self._group_tokens |= dict.fromkeys(batch, 0)
            for n, tokens in zip(owners.values(), counts, strict=True):
                self._group_tokens[n] += tokens
        return self._group_tokens[group_index]


def _find_pinned_groups(
    pinned: Iterable[int], counter: RequestTokenCounter, budget_tokens: int
) -> set[int]:
    """Return system messages and `pinned` messages, with the first and last group of their turn."""
    groups, selected = counter.conversation.groups, _find_system_groups(counter, budget_tokens)
    starts, message_count = [group.start for group in groups], groups[-1].end if groups else 0
    for index in pinned:
        if not isinstance(index, int) or not -message_count <= index < message_count:
            raise InputError(
                f"There is no message {index} to pin. `pinned` takes indices below "
                f"{message_count}, or requirements as text."
            )
        group_index = last = bisect_right(starts, index % message_count) - 1
        selected.add(group_index)
        turn_start = groups[group_index].turn_start
        if turn_start is not None and groups[group_index].role != "system":
            while last + 1 < len(groups) and groups[last + 1].turn_start == turn_start:
                last += 1
            selected |= {turn_start, last}
    return selected


def _find_system_groups(counter: RequestTokenCounter, budget_tokens: int) -> set[int]:
    """Return the leading system messages, and the later ones unless they are per-turn context."""
    groups = counter.conversation.groups
    leading_count = len(list(takewhile(lambda group: group.role == "system", groups)))
    indices = [n for n, group in enumerate(groups) if group.role == "system"]
    available_tokens = budget_tokens * _MAX_LATER_SYSTEM_FRACTION
    for n in indices[leading_count:]:
        available_tokens -= counter.count_message_tokens([groups[n].start], budget_tokens)[0]
        if available_tokens < 0:
            # Without a leading one, the first is the system prompt, after a greeting.
            return set(indices[: leading_count or 1])
    return set(indices)


def _find_latest_groups(groups: list[MessageGroup]) -> set[int]:
    """Return the groups of the latest question and of the last message."""
    end = len(groups) - 1
    last = next((n for n in range(end, -1, -1) if groups[n].role != "system"), end)
    question = next((n for n in range(last, -1, -1) if groups[n].has_question), last)
    selected = {question, *range(last, end + 1)}
    if (turn_start := groups[last].turn_start) is not None:
        selected.add(turn_start)
        # Anthropic rejects a sequence of tool calls without its initial thinking block.
        if turn_start < last and groups[turn_start + 1].has_reasoning:
            selected.add(turn_start + 1)
    return selected


def _find_invalid_groups(groups: list[MessageGroup], is_anthropic: bool) -> dict[int, str]:
    """Return the groups that a provider would reject, each with the reason."""
    invalid = {}
    for n, group in enumerate(groups):
        if group.has_orphan_result:
            invalid[n] = "is a tool result without its call"
        elif group.pending_call_ids and n < len(groups) - 1:  # The last call may not have run yet.
            invalid[n] = "is a tool call without its result"
    if is_anthropic:  # Its conversations must start with a user message.
        for n, group in enumerate(takewhile(lambda group: group.turn_start is None, groups)):
            if group.role != "system":
                invalid.setdefault(n, "comes before the first user message")
    return invalid
