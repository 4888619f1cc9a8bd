import pytest

from leadline.context.budget import (
    Budget,
    Draft,
    TokenLimits,
    compute_token_limits,
    fit_prompt,
    select_within_budget,
)
from leadline.core.errors import InputError, TooLongError
from leadline.core.model import Limits


def test_select_within_budget_skips_oversized_items():
    assert select_within_budget([391, 326, 521, 261, 456, 391], 1186) == [0, 1, 3]
    assert select_within_budget([5, 5], 10) == [0, 1]


@pytest.mark.parametrize(("output_tokens", "prompt_tokens"), [(100, 700), (400, 600)])
def test_prompt_limit_is_minimum_of_window_and_input_cap(output_tokens, prompt_tokens):
    assert compute_token_limits(Limits(1000, 700), output_tokens).prompt_tokens == prompt_tokens


def test_output_tokens_respect_output_cap():
    assert compute_token_limits(Limits(200_000, output_cap_tokens=1000)).output_tokens == 1000
    with pytest.raises(InputError, match="from 1 to 1,000"):
        compute_token_limits(Limits(200_000, output_cap_tokens=1000), 1001)


OVERHEAD_TOKENS = 20


def render_with_labels(budget):
    """Fill `budget`, with one token of labels per two tokens of content."""
    return Draft(budget, OVERHEAD_TOKENS + budget.tokens * 3 // 2, budget.tokens)


@pytest.mark.parametrize(
    ("prompt_tokens", "expected"), [(170, Budget(100, "flag")), (95, Budget(50, "window"))]
)
def test_fit_prompt_scales_budget_to_limits(prompt_tokens, expected):
    limits = TokenLimits(prompt_tokens, 10)
    assert fit_prompt(render_with_labels, Budget(100, "flag"), limits, OVERHEAD_TOKENS) == expected


def test_fit_prompt_applies_max_budget():
    budget = fit_prompt(
        render_with_labels,
        Budget(100, "default"),
        TokenLimits(1000, 10),
        get_max_budget=lambda overhead_tokens: Budget(130 - overhead_tokens, "profile"),
    )
    assert budget == Budget(60, "profile")


def test_fit_prompt_raises_when_empty_prompt_exceeds_limits():
    with pytest.raises(TooLongError, match="needs 20 tokens"):
        fit_prompt(render_with_labels, Budget(100, "flag"), TokenLimits(19, 10), OVERHEAD_TOKENS)
