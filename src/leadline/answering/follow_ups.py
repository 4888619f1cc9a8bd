"""Later requests for one question: searches that the model asks for, and the text in force."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from operator import attrgetter
from typing import Self

from leadline.answering.answer import Answer
from leadline.answering.retrieval import RetrieveCallback
from leadline.context.budget import select_within_budget
from leadline.context.formatting import ASK_TEMPLATE, PromptTemplate, escape_prompt_text
from leadline.core.document import OmittedCounts, Passage
from leadline.core.model import Model, TextCounter, Usage
from leadline.models.client import ZERO_USAGE, ModelResponse, sum_usages
from leadline.retrieval import Evidence

_MAX_QUERIES_PER_ROUND = 3
_MAX_QUERY_CHARS = 300
_RETAINED_BUDGET_FRACTION = 0.4
# A smaller share may hold no sentence. If the results exceed the budget, each one's best go first.
_MIN_SHARE_TOKENS = 100
_MIN_CAPABLE_PARAMETERS = 3e9
_PARAMETER_COUNT = re.compile(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([mb])(?![a-z\d])", re.IGNORECASE)
SEARCH_KEYWORD = "SEARCH:"
LIST_MARKUP = " \t\n-*`"
_SEARCH_LINE = re.compile(rf"^[ \t*`-]*{SEARCH_KEYWORD}[ \t*]*(.+)$", re.MULTILINE)
_MARKER = re.compile(r"\[(\d{1,4})\]")

_SEARCH_TEMPLATE = replace(
    ASK_TEMPLATE,
    task=(
        f"{ASK_TEMPLATE.task} They are excerpts. If they lack a fact that you need, do not answer "
        f"yet: write only up to {_MAX_QUERIES_PER_ROUND} lines of the form "
        f"`{SEARCH_KEYWORD} query`, each ending with the numbers of the passages that you still "
        "need, such as [2]."
    ),
)
_IN_FORCE_TEMPLATE = replace(
    ASK_TEMPLATE,
    task=f"{ASK_TEMPLATE.task} Where one clause amends or overrides another, use the one in force.",
)


@dataclass(frozen=True, slots=True)
class FollowUp:
    """What the earlier responses to a question lead to. The default is the first request.

    `searches` has the queries of each round. `retained` are passages to send again, the most
    needed first. If `uncorrected` is set, it came from a superseded clause, and `retained` is
    the text in force.
    """

    searches: tuple[tuple[str, ...], ...] = ()
    retained: tuple[Passage, ...] = ()
    uncorrected: Answer | None = None
    sweep: Answer | None = None
    """The result of a sweep, whose quotes in `retained` are to be written under a schema."""
    is_retry: bool = False
    earlier_usage: Usage = ZERO_USAGE
    notes: tuple[str, ...] = ()

    @property
    def is_correction(self) -> bool:
        return self.uncorrected is not None

    @property
    def queries(self) -> list[str]:
        return [query for queries in self.searches for query in queries]

    def select_template(self, *, may_search: bool) -> PromptTemplate:
        if self.is_correction:
            return _IN_FORCE_TEMPLATE
        return _SEARCH_TEMPLATE if may_search else ASK_TEMPLATE

    def add_response(self, response: ModelResponse) -> Self:
        """Add the usage and the notes of a `response` that is not the last."""
        usage = sum_usages([self.earlier_usage, response.usage])
        return replace(self, earlier_usage=usage, notes=(*self.notes, *response.notes))

    def add_searches(self, response: str, sent: Sequence[Passage]) -> Self | None:
        """Add the round of searches that `response` requests. Return None if it requests none."""
        lines = _SEARCH_LINE.findall(response)
        queries = (_MARKER.sub("", line).strip(f'{LIST_MARKUP}",') for line in lines)
        distinct = dict.fromkeys(query[:_MAX_QUERY_CHARS] for query in queries if query)
        if not distinct:
            return None
        numbers = map(int, _MARKER.findall(response))
        needed = [sent[number - 1] for number in numbers if 1 <= number <= len(sent)]
        ranked = sorted(sent, key=attrgetter("score"), reverse=True)
        return replace(
            self,
            searches=(*self.searches, tuple(distinct)[:_MAX_QUERIES_PER_ROUND]),
            retained=tuple(dict.fromkeys([*needed, *ranked])),
        )

    def collect_evidence(
        self, retrieve: RetrieveCallback, budget_tokens: int, counter: TextCounter
    ) -> Evidence:
        """Fill `budget_tokens` with `retained` and an equal share for each new query."""
        if first := self.uncorrected:
            passages, tokens = _select_passages(self.retained, budget_tokens, counter)
            omitted_tokens = max(0, first.left_out.tokens + first.evidence_tokens - tokens)
            omitted_count = max(0, first.left_out.passages + len(first.passages) - len(passages))
            return Evidence(passages, tokens, False, OmittedCounts(omitted_count, omitted_tokens))
        if self.sweep:
            passages, tokens = _select_passages(self.retained, budget_tokens, counter)
            return Evidence(
                passages, tokens, False, OmittedCounts(len(self.retained) - len(passages))
            )
        retained_budget_tokens = int(budget_tokens * _RETAINED_BUDGET_FRACTION)
        retained, tokens = _select_passages(self.retained, retained_budget_tokens, counter)
        share_tokens = (budget_tokens - tokens) // len(self.searches[-1])
        share_tokens = max(1, share_tokens, min(budget_tokens, _MIN_SHARE_TOKENS))
        results = [retrieve(query, share_tokens) for query in self.searches[-1]]
        rows = zip_longest(*(result.passages for result in results))
        found = [passage for row in rows for passage in row if passage]
        candidates = _merge_overlapping([*retained, *found, *self.retained])
        passages, tokens = _select_passages(candidates, budget_tokens, counter)
        return replace(results[0], passages=passages, tokens=tokens, is_full_text=False)


def add_instructions(template: PromptTemplate, instructions: str | None) -> PromptTemplate:
    """Append the caller's `instructions` to the system message, below Leadline's rules."""
    if not instructions:
        return template
    text = f"Within those rules, also follow this: {escape_prompt_text(instructions)}"
    return replace(template, instructions=f"{template.instructions}\n\n{text}")


def is_capable_model(model: Model) -> bool:
    """Return whether `model` can write searches. Only a size in its name shows that it cannot."""
    sizes = _PARAMETER_COUNT.findall(model.setup.model)
    counts = [float(number) * (1e9 if unit in "bB" else 1e6) for number, unit in sizes]
    return not counts or max(counts) >= _MIN_CAPABLE_PARAMETERS


def _select_passages(
    passages: Sequence[Passage], budget_tokens: int, counter: TextCounter
) -> tuple[list[Passage], int]:
    token_counts = counter.count_texts([passage.text for passage in passages])
    indexes = select_within_budget(token_counts, budget_tokens)
    return [passages[index] for index in indexes], sum(token_counts[index] for index in indexes)


def _merge_overlapping(passages: Iterable[Passage]) -> list[Passage]:
    """Join passages that share text, at the position of the earliest in `passages`."""
    merged: list[Passage] = []
    for passage in passages:
        indexes = [index for index, other in enumerate(merged) if passage.has_overlap(other)]
        for index in reversed(indexes):
            first, second = sorted((merged.pop(index), passage), key=attrgetter("start"))
            passage = first
            if second.end > first.end:
                text = first.text + second.text[first.end - second.start :]
                passage = replace(first, end=second.end, page_end=second.page_end, text=text)
        merged.insert(indexes[0] if indexes else len(merged), passage)
    return merged
