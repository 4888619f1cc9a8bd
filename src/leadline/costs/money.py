"""Price a workload under three strategies: full text, cached full text and retrieval."""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, floor

from leadline.costs.units import MAX_TOKENS, require_between


@dataclass(frozen=True, slots=True)
class TokenRates:
    """USD per million tokens. `cache_read` is None if there is no prompt cache."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    """None if a cache write costs the same as uncached input."""


@dataclass(frozen=True, slots=True)
class Workload:
    """A series of `questions` about one corpus. Raises InputError for a value out of range.

    `questions_per_hour` is None for consecutive questions. With retrieval, each question sends
    `retrieved_tokens` of passages and costs `retrieval_usd` for the search.
    """

    questions: int = 100
    questions_per_hour: float | None = None
    question_tokens: int = 200
    answer_tokens: int = 300
    retrieved_tokens: int = 4000
    retrieval_usd: float = 0.0

    def __post_init__(self) -> None:
        require_between("questions", self.questions, 1, 10**12, integer=True)
        require_between("questions_per_hour", self.questions_per_hour, 0.0001, 10**9)
        require_between("question_tokens", self.question_tokens, 1, MAX_TOKENS, integer=True)
        require_between("answer_tokens", self.answer_tokens, 1, MAX_TOKENS, integer=True)
        require_between("retrieved_tokens", self.retrieved_tokens, 1, MAX_TOKENS, integer=True)
        require_between("retrieval_usd", self.retrieval_usd, 0, 1000)


@dataclass(frozen=True, slots=True)
class PromptCache:
    """A prompt cache for prefixes of at least `minimum_tokens`. Each use restarts its lifetime."""

    lifetime_minutes: float = 5.0
    minimum_tokens: int = 0

    def compute_hit_rate(self, questions_per_hour: float | None) -> float:
        """Return the probability that the next Poisson arrival is within `lifetime_minutes`."""
        if questions_per_hour is None:
            return 1.0
        return 1 - exp(-questions_per_hour * self.lifetime_minutes / 60)


@dataclass(frozen=True, slots=True)
class StrategyCosts:
    """USD per question and in total. The cache fields are None if there is no prompt cache.

    `cold_usd` writes the cache and `warm_usd` reads it. `payback_question` is the first by which
    the cache has saved more than its writes cost; None if it never does.
    """

    rates: TokenRates
    whole_usd: float
    retrieve_usd: float
    whole_total_usd: float
    retrieve_total_usd: float
    cold_usd: float | None = None
    warm_usd: float | None = None
    cached_total_usd: float | None = None
    hit_rate: float | None = None
    payback_question: int | None = None


def compute_strategy_costs(
    tokens: int, get_rates: Callable[[int], TokenRates], workload: Workload, cache: PromptCache
) -> StrategyCosts:
    """Price a corpus of `tokens`. `get_rates` takes the prompt length, which selects the tier."""

    def compute_question_usd(text_tokens: int, text_rate: float | None = None) -> float:
        rates = get_rates(text_tokens + workload.question_tokens)
        cost = text_tokens * (rates.input if text_rate is None else text_rate)
        cost += workload.question_tokens * rates.input
        return (cost + workload.answer_tokens * rates.output) / 1e6

    rates, count = get_rates(tokens + workload.question_tokens), workload.questions
    full_usd = compute_question_usd(tokens)
    retrieve_usd = compute_question_usd(min(tokens, workload.retrieved_tokens))
    retrieve_usd += workload.retrieval_usd
    uncached = rates, full_usd, retrieve_usd, count * full_usd, count * retrieve_usd
    if rates.cache_read is None or tokens < cache.minimum_tokens:
        return StrategyCosts(*uncached)

    miss_usd = compute_question_usd(tokens, rates.cache_write)
    hit_usd = compute_question_usd(tokens, rates.cache_read)
    hit_rate = cache.compute_hit_rate(workload.questions_per_hour)
    expected_usd = hit_rate * hit_usd + (1 - hit_rate) * miss_usd
    payback = None
    if expected_usd < full_usd:
        # Rounding makes an exact tie independent of floating-point error.
        payback = max(1, floor(round((miss_usd - full_usd) / (full_usd - expected_usd), 9)) + 2)
    total_usd = miss_usd + (count - 1) * expected_usd
    return StrategyCosts(*uncached, miss_usd, hit_usd, total_usd, hit_rate, payback)
