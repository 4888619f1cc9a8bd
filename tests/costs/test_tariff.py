import pytest

from leadline.core.model import Usage
from leadline.costs.tariff import compute_price_usd

SONNET = ("anthropic", "claude-sonnet-4-5")


def test_cached_tokens_are_billed_once():
    usage = Usage(prompt_tokens=10_100, cached_tokens=10_000, output_tokens=0)
    assert compute_price_usd(*SONNET, usage) == pytest.approx(0.0033)


def test_cache_write_uses_write_rate():
    usage = Usage(prompt_tokens=10_100, cache_write_tokens=10_000, output_tokens=10)
    assert compute_price_usd(*SONNET, usage) == pytest.approx(0.0003 + 0.0375 + 0.00015)


def test_unknown_cached_tokens_get_no_discount():
    assert compute_price_usd(*SONNET, Usage(1000, None, None, 0)) == pytest.approx(0.003)


@pytest.mark.parametrize(("tokens", "usd"), [(200_000, 0.60), (200_001, 1.200006)])
def test_tier_applies_to_entire_request(tokens, usd):
    assert compute_price_usd(*SONNET, Usage(tokens, output_tokens=0)) == pytest.approx(
        usd, abs=1e-9
    )


@pytest.mark.parametrize(
    ("provider", "name", "usd"),
    [
        ("openai", "gpt-4o-2024-08-06", 0.0125),
        ("gemini", "gemini-2.0-flash-001", 0.0005),
        ("gemini", "models/gemini-2.0-flash-001", 0.0005),
    ],
)
def test_compute_price_supports_each_provider(provider, name, usd):
    assert compute_price_usd(provider, name, Usage(1000, output_tokens=1000)) == pytest.approx(usd)


@pytest.mark.parametrize(
    ("provider", "name", "usage"),
    [
        ("openai", "no-such-model", Usage(10, output_tokens=1)),
        ("ollama", "gpt-4o", Usage(10, output_tokens=1)),
        (*SONNET, Usage()),
        (*SONNET, Usage(prompt_tokens=10)),
        (*SONNET, Usage(output_tokens=10)),
        (*SONNET, Usage(10, cached_tokens=20, output_tokens=1)),
        (*SONNET, Usage(-1, output_tokens=1)),
    ],
)
def test_unknown_model_or_usage_has_no_price(provider, name, usage):
    assert compute_price_usd(provider, name, usage) is None
