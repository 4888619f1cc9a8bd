"""Estimate the cost and duration of a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from leadline.answering.answer import SweepEstimate
from leadline.answering.map_reduce.completions import CompletionCache
from leadline.core.model import Model
from leadline.costs.units import format_usd
from leadline.models.client import EXPECTED_OUTPUT_TOKENS, estimate_usage, sum_usages
from leadline.profiles.store import build_setup_name
from leadline.text.numerals import format_count

# Defaults for a model's first sweep, including output: the default model on two cores, and a server
# with eight concurrent requests.
_CPU_S_PER_TOKEN = 1 / 300
_SERVER_S_PER_TOKEN = 1 / 8_000
_MIN_TIMED_DURATION_S = 5


@dataclass(frozen=True, slots=True)
class Throughput:
    s_per_token: float


def estimate_sweep(
    model: Model,
    prompt_token_counts: Sequence[int],
    output_cap_tokens: int,
    *,
    cached_shard_count: int = 0,
    has_reduce_step: bool = False,
) -> SweepEstimate:
    """Estimate a sweep. `prompt_token_counts` are the lengths of its uncached shard prompts."""
    shard_count = len(prompt_token_counts)
    output_tokens = min(output_cap_tokens, EXPECTED_OUTPUT_TOKENS)
    mean_tokens = ceil(sum(prompt_token_counts) / (shard_count or 1))
    reduce_count = 0
    if has_reduce_step:
        # The first reduce level reads all findings, and later levels read about half as much.
        reduce_count = ceil(1.5 * shard_count * min(0.5, output_tokens / (mean_tokens or 1)))
    request_count = shard_count + reduce_count
    prompt_tokens = sum(prompt_token_counts) + reduce_count * mean_tokens
    request_usd = estimate_usage(model, mean_tokens, output_tokens).cost_usd
    throughput = CompletionCache().read_entry(_get_throughput_key(model), Throughput)
    default_throughput = Throughput(_CPU_S_PER_TOKEN if model.runs_on_cpu else _SERVER_S_PER_TOKEN)
    return SweepEstimate(
        shards=shard_count + cached_shard_count,
        saved_shards=cached_shard_count,
        prompt_tokens=prompt_tokens,
        output_tokens=request_count * output_tokens,
        cost_usd=None if request_usd is None else request_count * request_usd,
        seconds=round(prompt_tokens * (throughput or default_throughput).s_per_token, 1),
        is_timed=throughput is not None,
    )


def save_throughput(model: Model, prompt_tokens: int, seconds: float) -> None:
    if prompt_tokens and seconds >= _MIN_TIMED_DURATION_S:
        throughput = Throughput(seconds / prompt_tokens)
        CompletionCache().write_entry(_get_throughput_key(model), throughput)


def sum_estimates(estimates: Sequence[SweepEstimate]) -> SweepEstimate:
    return SweepEstimate(
        shards=sum(estimate.shards for estimate in estimates),
        saved_shards=sum(estimate.saved_shards for estimate in estimates),
        prompt_tokens=sum(estimate.prompt_tokens for estimate in estimates),
        output_tokens=sum(estimate.output_tokens for estimate in estimates),
        cost_usd=sum_usages(estimate.usage for estimate in estimates).cost_usd,
        seconds=sum(estimate.seconds for estimate in estimates),
        is_timed=all(estimate.is_timed for estimate in estimates),
    )


def format_estimate(estimate: SweepEstimate) -> str:
    """Format as in `42 shards, about 51,000 prompt tokens, about 2 minutes and $0.21`."""
    cached_clause = f" ({estimate.saved_shards:,} already read)" if estimate.saved_shards else ""
    cost = "an unknown price" if estimate.cost_usd is None else format_usd(estimate.cost_usd)
    return (
        f"{format_count(estimate.shards, 'shard')}{cached_clause}, "
        f"about {estimate.prompt_tokens:,} prompt tokens, "
        f"{'about' if estimate.is_timed else 'perhaps'} {_format_duration(estimate.seconds)} "
        f"and {'no charge' if estimate.cost_usd == 0 else cost}"
    )


def _format_duration(seconds: float) -> str:
    for unit_s, unit in ((3600, "hour"), (60, "minute")):
        if seconds >= 1.5 * unit_s:
            return format_count(round(seconds / unit_s), unit)
    return format_count(max(1, round(seconds)), "second")


def _get_throughput_key(model: Model) -> str:
    return f"pace-{build_setup_name(model.setup)}"
