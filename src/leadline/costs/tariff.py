"""List prices of hosted models, from the data bundled with genai-prices. No network is used."""

import logging
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from leadline.core.errors import InputError
from leadline.core.model import Usage
from leadline.costs.money import PromptCache, TokenRates
from leadline.costs.units import require_between

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice, PriceCalculation


logger = logging.getLogger(__name__)

PRICED_PROVIDERS = {"openai": "openai", "anthropic": "anthropic", "gemini": "google"}
_FREE_PROVIDERS = ("local", "ollama")


@lru_cache(maxsize=64)
def find_provider_by_url(url: str) -> str | None:
    """Return the price list's id for the gateway at `url`, which `compute_price_usd` accepts."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return None


def compute_price_usd(provider: str, name: str, usage: Usage) -> float | None:
    """Return the price of one request, or None if the model or the usage is unknown.

    Tokens not known to be cached are billed as uncached. A tier applies to the entire request,
    so sum the prices of several requests, not their usages.
    """
    calculation = _calculate_price(provider, name, usage)
    return None if calculation is None else float(calculation.total_price)


@dataclass(frozen=True, slots=True)
class PriceListing:
    """A model's entry in the price list. Its window may be rounded."""

    model_id: str
    window_tokens: int | None
    prices: "ModelPrice"

    def get_rate(self, price_key: str, prompt_tokens: int) -> float | None:
        """Return USD per million tokens, in the tier that `prompt_tokens` selects."""
        from genai_prices.types import calc_unit_price

        price = getattr(self.prices, price_key)
        return None if price is None else float(calc_unit_price(price, 1, prompt_tokens, per=1))

    def get_rates(self, prompt_tokens: int) -> TokenRates:
        keys = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
        input_rate, output, read, write = (self.get_rate(key, prompt_tokens) for key in keys)
        return TokenRates(input_rate or 0.0, output or 0.0, read, write)


def find_price_listing(provider: str, name: str) -> PriceListing | None:
    calculation = _calculate_price(provider, name, Usage(prompt_tokens=0, output_tokens=0))
    if calculation is None:
        return None
    model = calculation.model
    return PriceListing(model.id, model.context_window, calculation.model_price)


def _calculate_price(provider: str, name: str, usage: Usage) -> "PriceCalculation | None":
    if provider in _FREE_PROVIDERS or None in (usage.prompt_tokens, usage.output_tokens):
        return None
    import genai_prices

    try:
        counts = genai_prices.Usage(
            input_tokens=usage.prompt_tokens,
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
        )
        calculation = genai_prices.calc_price(
            counts,
            name.removeprefix("models/"),
            provider_id=PRICED_PROVIDERS.get(provider, provider),
        )
    except (LookupError, ValueError) as error:  # An unlisted model, or inconsistent counts.
        logger.debug("No price for %s:%s: %s", provider, name, error)
        return None
    # Some entries have no token price, and would appear to be free.
    return None if calculation.model_price.input_mtok is None else calculation


# The minimum cacheable prefix, by provider and model. The first match applies.
_CACHE_MIN_TOKENS_RULES = (
    ("anthropic", r"opus-5|fable|mythos|(sonnet|haiku)-5-[5-9]", 512),
    ("anthropic", r"opus-4-7|3(-5)?-haiku", 2048),
    ("anthropic", r"opus-4-[56]|haiku-4-5", 4096),
    ("anthropic", "", 1024),
    ("openai", "", 1024),
    ("gemini", "", 4096),
)
_DEFAULT_CACHE_MINUTES = 5.0


def get_cache_min_tokens(provider: str, name: str) -> int:
    """Return the minimum cacheable prefix of a model, or 0 if the provider has no minimum."""
    rules = (rule for rule in _CACHE_MIN_TOKENS_RULES if rule[0] == provider)
    return next((tokens for _, names, tokens in rules if re.search(names, name)), 0)


@dataclass(frozen=True, slots=True)
class Prices:
    """Overrides of a provider's rates (USD per million tokens) and prompt-cache lifetime.

    None keeps the listed value. Raises InputError for a value out of range.
    """

    input: float | None = None
    output: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    cache_minutes: float | None = None

    def __post_init__(self) -> None:
        for name, rate in self.rate_overrides.items():
            require_between(name, rate, 0, 100_000)
        require_between("cache_minutes", self.cache_minutes, 0.01, 1_000_000)

    @property
    def rate_overrides(self) -> dict[str, float]:
        rates = {name: getattr(self, name) for name in TokenRates.__slots__}
        return {name: rate for name, rate in rates.items() if rate is not None}


class Tariff:
    """The effective rates and prompt cache of one model. `notes` lists the assumptions."""

    def __init__(self, provider: str, listing: PriceListing | None, overrides: Prices) -> None:
        if listing is None and (overrides.input is None or overrides.output is None):
            raise InputError(
                "This model has no list price. Check its name, or set the prices `input` and "
                "`output`, in USD per million tokens.",
                kind="unknown_price",
            )
        self._listing, self._overrides = listing, overrides
        self.notes: list[str] = []
        self._uses_hourly_cache = False
        minimum_tokens = get_cache_min_tokens(provider, listing.model_id) if listing else 0
        self.cache = PromptCache(self._resolve_lifetime_minutes(provider), minimum_tokens)

    def get_rates(self, prompt_tokens: int) -> TokenRates:
        if self._listing is None:
            return TokenRates(**self._overrides.rate_overrides)
        list_rates = self._listing.get_rates(prompt_tokens)
        if self._uses_hourly_cache:
            hourly = self._listing.get_rate("cache_write_1h_mtok", prompt_tokens)
            list_rates = replace(list_rates, cache_write=hourly)
        return replace(list_rates, **self._overrides.rate_overrides)

    def _resolve_lifetime_minutes(self, provider: str) -> float:
        requested_minutes, listing = self._overrides.cache_minutes, self._listing
        if listing is None or listing.get_rate("cache_write_mtok", 0) is None:
            # Caches that are free to write are automatic, with no guaranteed lifetime.
            if requested_minutes is None and self.get_rates(0).cache_read is not None:
                self.notes.append("The cache is assumed to last 5 minutes; see `cache_minutes`.")
            return requested_minutes or _DEFAULT_CACHE_MINUTES
        default_minutes = 30.0 if provider == "openai" else _DEFAULT_CACHE_MINUTES
        if (
            requested_minutes is None
            or requested_minutes <= default_minutes
            or self._overrides.cache_write is not None
        ):
            return requested_minutes or default_minutes
        if requested_minutes <= 60 and listing.get_rate("cache_write_1h_mtok", 0) is not None:
            self._uses_hourly_cache = True
            return 60.0
        raise InputError(
            f"{listing.model_id} has no list price for a cache that lasts {requested_minutes:g} "
            "minutes. Set the price `cache_write`, or omit `cache_minutes`.",
            kind="unknown_price",
        )
