from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leadline.core.errors import InputError
from leadline.core.model import Usage
from leadline.costs.money import PromptCache, TokenRates, Workload, compute_strategy_costs
from leadline.costs.tariff import Prices, Tariff, compute_price_usd, find_price_listing

RATES = TokenRates(input=1, output=4, cache_read=0.1, cache_write=1.25)


def compute_costs(rates=RATES, tokens=400_000, **workload):
    return compute_strategy_costs(tokens, lambda _: rates, Workload(**workload), PromptCache())


def build_tariff(provider, name, **overrides):
    return Tariff(provider, find_price_listing(provider, name), Prices(**overrides))


def test_strategy_costs_match_worked_example():
    money = compute_costs(retrieved_tokens=8 * 500, retrieval_usd=0.0005)
    assert (money.whole_usd, money.warm_usd, money.retrieve_usd) == pytest.approx(
        (0.4014, 0.0414, 0.0059)
    )
    assert money.cached_total_usd == pytest.approx(0.5014 + 99 * 0.0414)
    assert money.payback_question == 2


def test_low_question_rate_has_no_payback():
    money = compute_costs(questions_per_hour=1)
    assert money.hit_rate == pytest.approx(0.07996, abs=1e-5)
    assert money.payback_question is None
    assert money.cached_total_usd > money.whole_total_usd


@given(st.floats(1, 3), st.floats(0.5, 100))
def test_payback_is_first_question_with_lower_cached_total(write, per_hour):
    def compute_saving(questions):
        money = compute_costs(rates, questions=questions, questions_per_hour=per_hour)
        return money.whole_total_usd - money.cached_total_usd

    rates = replace(RATES, cache_write=write)
    payback = compute_costs(rates, questions_per_hour=per_hour).payback_question
    if payback is None:
        assert compute_saving(10**6) <= 0
    else:
        assert compute_saving(payback - 1) <= 1e-9 and compute_saving(payback) > 0


def test_missing_cache_read_rate_disables_cache():
    assert compute_costs(TokenRates(1, 4)).cached_total_usd is None


@pytest.mark.parametrize("tokens", [199_800, 199_801])
def test_planned_price_matches_billed_price_at_tier_boundary(tokens):
    model = ("anthropic", "claude-sonnet-4-5")
    money = compute_strategy_costs(
        tokens, build_tariff(*model).get_rates, Workload(), PromptCache()
    )
    billed = [
        compute_price_usd(*model, Usage(tokens + 200, 0, 0, 300)),
        compute_price_usd(*model, Usage(tokens + 200, 0, tokens, 300)),
        compute_price_usd(*model, Usage(tokens + 200, tokens, 0, 300)),
        compute_price_usd(*model, Usage(4200, 0, 0, 300)),
    ]
    planned = [money.whole_usd, money.cold_usd, money.warm_usd, money.retrieve_usd]
    assert planned == pytest.approx(billed)


@pytest.mark.parametrize(
    ("provider", "name", "minutes", "minimum_tokens", "write_factor"),
    [
        ("anthropic", "claude-opus-5", 5, 512, 1.25),
        ("anthropic", "claude-haiku-5-5", 5, 512, 1.25),
        ("anthropic", "claude-sonnet-5", 5, 1024, 1.25),
        ("anthropic", "claude-opus-4-8", 5, 1024, 1.25),
        ("anthropic", "claude-opus-4-7", 5, 2048, 1.25),
        ("anthropic", "claude-haiku-4-5-20251001", 5, 4096, 1.25),
        ("openai", "gpt-5", 5, 1024, 1),
        ("openai", "gpt-6-sol", 30, 1024, 1.25),
        ("gemini", "gemini-3.5-flash", 5, 4096, 1),
    ],
)
def test_tariff_uses_provider_cache_rules(provider, name, minutes, minimum_tokens, write_factor):
    tariff = build_tariff(provider, name)
    rates = tariff.get_rates(1000)
    assert tariff.cache == PromptCache(minutes, minimum_tokens)
    assert (rates.cache_write or rates.input) == pytest.approx(write_factor * rates.input)
    short = compute_strategy_costs(minimum_tokens - 1, tariff.get_rates, Workload(), tariff.cache)
    assert short.warm_usd is None


def test_longer_cache_lifetime_raises_write_rate():
    hourly = build_tariff("anthropic", "claude-sonnet-4-5", cache_minutes=45)
    assert (hourly.cache.lifetime_minutes, hourly.get_rates(1000).cache_write) == (60, 6)
    with pytest.raises(InputError, match="`cache_write`"):
        build_tariff("openai", "gpt-6-sol", cache_minutes=720)
    overridden = build_tariff("openai", "gpt-6-sol", cache_minutes=720, cache_write=5)
    assert overridden.get_rates(1).cache_write == 5


def test_price_override_replaces_only_its_rate():
    assert build_tariff("anthropic", "claude-sonnet-4-5", input=0).get_rates(1) == TokenRates(
        0, 15, 0.3, 3.75
    )
