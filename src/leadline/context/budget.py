"""Divide the context window into token limits, and fit content within a budget."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from leadline.core.errors import InputError, TooLongError
from leadline.core.model import Limits

BudgetBasis = Literal["flag", "profile", "default", "window"]

# Reasoning tokens count against the output cap, so the default far exceeds an answer's length.
_DEFAULT_OUTPUT_TOKENS = 4096
_DEFAULT_CPU_OUTPUT_TOKENS = 256
_MAX_OUTPUT_FRACTION = 1 / 8


@dataclass(frozen=True, slots=True)
class Budget:
    """A limit on passage text, excluding labels and instructions. `basis` is what set it."""

    tokens: int
    basis: BudgetBasis

    def clamp_tokens(self, available_tokens: int) -> Budget:
        return self if self.tokens <= available_tokens else Budget(available_tokens, "window")


@dataclass(frozen=True, slots=True)
class TokenLimits:
    """The maximum length of a rendered prompt, and the tokens reserved for output."""

    prompt_tokens: int
    output_tokens: int

    def require_fit(self, needed_tokens: int, description: str, hint: str) -> None:
        if needed_tokens > self.prompt_tokens:
            raise self.build_too_long_error(needed_tokens, description, hint)

    def build_too_long_error(self, needed_tokens: int, description: str, hint: str) -> TooLongError:
        return TooLongError(
            f"{description} {needed_tokens:,} tokens, but the prompt limit is "
            f"{self.prompt_tokens:,} with {self.output_tokens:,} reserved for output. {hint}",
            needed_tokens=needed_tokens,
            available_tokens=self.prompt_tokens,
        )

    def get_evidence_tokens(self, overhead_tokens: int) -> int:
        """Return the tokens left for labeled passages after `overhead_tokens`."""
        hint = "Shorten the question, lower `max_output_tokens` or use a larger window."
        self.require_fit(overhead_tokens, "The question and instructions need", hint)
        return self.prompt_tokens - overhead_tokens


def compute_token_limits(
    limits: Limits, output_tokens: int | None = None, *, on_cpu: bool = False
) -> TokenLimits:
    """Divide the window, reserving `output_tokens` or a default that suits its size."""
    max_tokens = min(limits.output_cap_tokens or limits.window_tokens, limits.window_tokens - 1)
    if output_tokens is None:
        default_tokens = _DEFAULT_CPU_OUTPUT_TOKENS if on_cpu else _DEFAULT_OUTPUT_TOKENS
        fraction_tokens = max(1, int(limits.window_tokens * _MAX_OUTPUT_FRACTION))
        output_tokens = min(default_tokens, fraction_tokens, max_tokens)
    elif not 0 < output_tokens <= max_tokens:
        raise InputError(
            f"`max_output_tokens` must be from 1 to {max_tokens:,} for this model (its window is "
            f"{limits.window_tokens:,}), got {output_tokens:,}."
        )
    return TokenLimits(limits.get_max_prompt_tokens(output_tokens), output_tokens)


def select_within_budget(token_counts: Iterable[int], budget_tokens: int) -> list[int]:
    """Return the indices of the `token_counts` that fit `budget_tokens`, taken greedily."""
    selected = []
    for index, token_count in enumerate(token_counts):
        if token_count <= budget_tokens:
            selected.append(index)
            budget_tokens -= token_count
    return selected


@dataclass(frozen=True, slots=True)
class Draft[T]:
    """One rendering of a prompt.

    `value` is the caller's result, and `prompt_tokens` the length of the rendered prompt.
    `content_tokens` is how much of the budget it used.
    """

    value: T
    prompt_tokens: int
    content_tokens: int


def fit_prompt[T](
    render: Callable[[Budget], Draft[T]],
    budget: Budget,
    limits: TokenLimits,
    overhead_tokens: int = 0,
    *,
    get_max_budget: Callable[[int], Budget] | None = None,
    description: str = "The prompt needs",
    hint: str = "Shorten it, or use a model with a larger window.",
) -> T:
    """Call `render` with decreasing budgets, and return the value of the first draft that fits.

    A budget counts content alone, so labels and escapes can take a prompt over `limits`. The budget
    is then scaled down by the excess, and its basis becomes "window".

    Args:
        render: Builds and counts the prompt for a budget.
        budget: The first budget to try.
        limits: The limits that the rendered prompt must fit.
        overhead_tokens: The length of the prompt without any content.
        get_max_budget: A further cap, such as a profile's. It maps the tokens of a draft that are
            not content to the largest budget allowed.
        description: The start of the error message.
        hint: The remedy in the error message.

    Raises:
        TooLongError: If the prompt does not fit with a budget of 0.
    """
    available_tokens = limits.prompt_tokens - overhead_tokens
    while True:
        draft = render(budget)
        if draft.prompt_tokens > limits.prompt_tokens:
            if budget.tokens <= 0:
                limits.require_fit(draft.prompt_tokens, description, hint)
            used_tokens = min(draft.content_tokens, budget.tokens)
            rendered_tokens = max(1, draft.prompt_tokens - overhead_tokens)
            scaled_tokens = used_tokens * available_tokens // rendered_tokens
            budget = Budget(max(0, min(used_tokens - 1, scaled_tokens)), "window")
            continue
        if get_max_budget is None:
            return draft.value
        max_budget = get_max_budget(draft.prompt_tokens - draft.content_tokens)
        if min(draft.content_tokens, budget.tokens) <= max_budget.tokens:
            return draft.value
        budget = max_budget
