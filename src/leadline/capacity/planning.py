"""Plan the memory, latency and price of a context length, and recommend a strategy."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Any

from leadline.capacity.estimation import (
    CapacityEstimator,
    CapacityPlan,
    LengthEstimate,
    Recommendation,
)
from leadline.core.errors import InputError
from leadline.core.hub import resolve_model_directory
from leadline.core.model import Limits, parse_token_length
from leadline.core.paths import expand_user_path
from leadline.costs.architecture import read_architecture
from leadline.costs.config import HuggingFaceConfig, load_config
from leadline.costs.money import StrategyCosts, Workload
from leadline.costs.serving import DEFAULT_GPU, Deployment, Hardware, parse_kv_bits, read_precision
from leadline.costs.tariff import PRICED_PROVIDERS, PriceListing, Prices, Tariff, find_price_listing
from leadline.costs.units import (
    MAX_TOKENS,
    format_bytes,
    format_seconds,
    format_significant,
    format_usd,
    require_between,
)
from leadline.models import get_default_language_model_name, get_published_limits, split_model_name
from leadline.text.numerals import format_count

_DEFAULT_TOKENS = 32 * 1024
# Retrieval can miss a passage, so it is recommended only if it is cheaper by this factor.
_MIN_RETRIEVAL_SAVING_FACTOR = 2.0
_GPU_COUNTS = (1, 2, 4, 8, 16, 32, 64)
_GPUS_PER_SERVER = 8
_PROBE_HINT = "`leadline probe` measures whether the model really uses that length."

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


def plan(
    model: str | None = None,
    *,
    config: ConfigSource | None = None,
    tokens: int | str | None = None,
    lengths: Sequence[int | str] | None = None,
    window_tokens: int | None = None,
    kv_dtype: str = "fp16",
    concurrency: int = 1,
    weight_bits: float | None = None,
    gpu: str | Hardware = DEFAULT_GPU,
    gap: float = 5.0,
    workload: Workload | None = None,
    prices: Prices | None = None,
) -> CapacityPlan:
    """Estimate memory, compute, latency and price without loading or calling the model.

    Args:
        model: A hub name or directory, with or without `local:`, or a hosted model, which has
            a price and no config.
        config: A config.json, its directory or its parsed contents.
        tokens: The prompt or corpus length, such as 8192 or "8k". Default: 32k, or half of a
            smaller window.
        lengths: Other lengths to estimate in `by_length`.
        window_tokens: Overrides the model's context window.
        kv_dtype: The element type of the KV cache.
        concurrency: The number of sequences in memory at once.
        weight_bits: Overrides the config's bits per parameter.
        gpu: A listed GPU's name, or a `Hardware`.
        gap: One key's attention score minus the others', for `key_weight`.
        workload: The questions to price.
        prices: Overrides the provider's list prices.

    Returns:
        The estimates and a recommendation. Values that cannot be determined are None.

    Raises:
        InputError: An argument or the config is invalid, or the model is unsupported.
    """
    require_between("concurrency", concurrency, 1, 10**9, integer=True)
    require_between("window_tokens", window_tokens, 1, MAX_TOKENS, integer=True)
    require_between("weight_bits", weight_bits, 1, 64)
    require_between("gap", gap, 0, 100)
    hardware = Hardware.named(gpu) if isinstance(gpu, str) else gpu
    kv_bits = parse_kv_bits(kv_dtype)
    workload, prices = workload or Workload(), prices or Prices()
    requested_tokens = None if tokens is None else _parse_token_length("tokens", tokens)
    other_tokens = [_parse_token_length("lengths", length) for length in lengths or ()]

    has_prices = bool(prices.rate_overrides)
    provider, name = _resolve_model_name(model, use_default=config is None and not has_prices)
    model_config = _find_config(provider, name, config, has_prices=has_prices)
    architecture = read_architecture(model_config) if model_config else None
    listing = find_price_listing(provider, name)
    tariff = None
    if has_prices or listing or model_config is None:
        tariff = Tariff(provider, listing, prices)
    limits = None
    if window_tokens := window_tokens or (architecture.window_tokens if architecture else None):
        limits = Limits(window_tokens)
    elif limits := _get_hosted_limits(provider, name, listing):
        window_tokens = limits.window_tokens
    notes = [*(architecture.notes if architecture else ()), *(tariff.notes if tariff else ())]
    if tariff is None and (provider in PRICED_PROVIDERS or workload != Workload()):
        notes.append("No price is known; for costs, set the prices `input` and `output`.")
    if window_tokens is None:
        notes.append("The window is unknown, so no length is ruled out; see `window_tokens`.")

    deployment = None
    if model_config and architecture and architecture.weights:
        if precision := read_precision(model_config, weight_bits):
            weights = architecture.weights
            deployment = Deployment(architecture, weights, precision, kv_bits, hardware)
        else:
            notes.append("The config omits the quantized weights' size; see `weight_bits`.")

    estimator = CapacityEstimator(
        architecture, deployment, tariff, workload, limits, kv_bits, concurrency, gap
    )
    if requested_tokens is None:
        requested_tokens = min(_DEFAULT_TOKENS, max(1, (window_tokens or MAX_TOKENS) // 2))
    estimate = estimator.estimate_at_length(requested_tokens)
    other_tokens = other_tokens or estimator.list_default_lengths(requested_tokens)
    all_tokens = sorted({requested_tokens, *other_tokens})
    return CapacityPlan(
        **vars(estimate),
        **estimator.compute_model_metrics(),
        model=_format_model_label(provider, name, model_config),
        window_tokens=window_tokens,
        input_cap_tokens=limits.input_cap_tokens if limits else None,
        concurrency=concurrency,
        kv_bits=kv_bits,
        gap=gap,
        workload=workload if tariff else None,
        prompt_cache=tariff.cache if tariff else None,
        recommendation=_recommend_strategy(estimate, estimator),
        notes=tuple(notes),
        by_length=tuple(map(estimator.estimate_at_length, all_tokens)),
    )


def _parse_token_length(parameter: str, length: int | str) -> int:
    tokens = parse_token_length(length) if isinstance(length, str) else length
    require_between(parameter, tokens, 1, MAX_TOKENS, integer=True)
    return tokens


def _resolve_model_name(model: str | None, *, use_default: bool) -> tuple[str, str]:
    """Return the provider and the name, both empty without `model` and `use_default`."""
    if not model:
        if not use_default:
            return "", ""
        model = get_default_language_model_name()
    if model and (":" not in model or Path(model).exists()):
        return "local", model
    return split_model_name(model)


def _find_config(
    provider: str, name: str, config: ConfigSource | None, *, has_prices: bool
) -> HuggingFaceConfig | None:
    if provider == "local":
        if config is not None:
            raise InputError("`model` and `config` both name a config.json. Pass one of them.")
        config = expand_user_path(name)
        if not config.is_file():
            config = resolve_model_directory(name, required_pattern="config.json", patterns=())
    if config is None:
        if provider in PRICED_PROVIDERS or has_prices:
            return None
        raise InputError(
            f"{provider}:{name} has no config.json and no price. "
            "Pass the model's hub name, or its config.json as `config`."
        )
    if isinstance(config, Mapping):
        return HuggingFaceConfig(config)
    path = expand_user_path(config)
    return load_config(path / "config.json" if path.is_dir() else path)


def _get_hosted_limits(provider: str, name: str, listing: PriceListing | None) -> Limits | None:
    """Return the published limits, else the window in the price list, which has no caps."""
    if limits := get_published_limits(provider, name.removeprefix("models/")):
        return limits
    return Limits(listing.window_tokens) if listing and listing.window_tokens else None


def _format_model_label(provider: str, name: str, config: HuggingFaceConfig | None) -> str | None:
    if not provider:
        return config.source if config else None
    return name if provider == "local" else f"{provider}:{name}"


def _recommend_strategy(estimate: LengthEstimate, estimator: CapacityEstimator) -> Recommendation:
    """Recommend a strategy by the first constraint that applies: window, GPU memory, price."""
    limits, deployment, workload = estimator.limits, estimator.deployment, estimator.workload
    tokens, costs = estimate.tokens, estimate.money
    if limits and not estimate.fits_window:
        reason = f"{tokens:,} tokens{', a question and its answer' if costs else ''} "
        reason += f"do not fit the {limits.window_tokens:,}-token window"
        if limits.input_cap_tokens:
            reason += f", of which {limits.input_cap_tokens:,} is for input"
        if costs:
            reason += f". Retrieval costs {_format_total_cost(costs.retrieve_total_usd, workload)}"
        return Recommendation("retrieve", f"{reason}.")
    if deployment and deployment.count_max_sequences(tokens) < estimator.concurrency:
        return _recommend_by_memory(tokens, deployment, estimator.concurrency, workload)
    if costs:
        return _recommend_by_price(tokens, costs, workload)
    if deployment is None:
        return Recommendation("unknown", "Without the weights' size, the memory fit is unknown.")
    capacity = format_count(deployment.count_max_sequences(tokens), "sequence")
    reason = f"Memory holds {capacity} of this length."
    if estimate.estimated_first_token_s:
        latency = format_seconds(estimate.estimated_first_token_s)
        reason += f" With a prefix cache, only the first question waits about {latency} to start."
    return Recommendation("whole_cached", f"{reason} {_PROBE_HINT}")


def _recommend_by_memory(
    tokens: int, deployment: Deployment, concurrency: int, workload: Workload
) -> Recommendation:
    hint = _describe_required_gpus(tokens, deployment, concurrency)
    if deployment.free_bytes <= 0:
        excess = format_bytes(-deployment.free_bytes)
        return Recommendation("more_memory", f"The weights alone are {excess} too large. {hint}")
    capacity = format_count(deployment.count_max_sequences(tokens), "sequence")
    reason = f"Memory holds {capacity} of this length, and you need {concurrency:,}."
    if (count := replace(deployment, kv_bits=8).count_max_sequences(tokens)) >= concurrency:
        return Recommendation("fp8_cache", f'{reason} With `kv_dtype="fp8"` it holds {count:,}.')
    request_tokens = workload.retrieved_tokens + workload.question_tokens + workload.answer_tokens
    if (count := deployment.count_max_sequences(request_tokens)) >= concurrency:
        reason += f" With {workload.retrieved_tokens:,} tokens of passages it holds {count:,}."
        return Recommendation("retrieve", f"{reason} For the whole text: {hint}")
    return Recommendation("more_memory", f"{reason} {hint}")


def _describe_required_gpus(tokens: int, deployment: Deployment, concurrency: int) -> str:
    """Describe a single server that suffices, else the fewest GPUs across model replicas."""
    gpu = deployment.hardware
    options = []
    for count in _GPU_COUNTS:
        resized = replace(deployment, hardware=replace(gpu, count=count))
        if capacity := resized.count_max_sequences(tokens):
            replicas = ceil(concurrency / capacity)
            is_one_server = replicas == 1 and count <= _GPUS_PER_SERVER
            options.append((not is_one_server, replicas * count, count, replicas))
    if not options:
        return f"Even {_GPU_COUNTS[-1]} x {gpu.name} would not hold one sequence."
    *_, count, replicas = min(options)
    prefix = f"{replicas:,} replicas of " if replicas > 1 else ""
    return f"{prefix}{count} x {gpu.name} would suffice (`count={count}`)."


def _recommend_by_price(tokens: int, costs: StrategyCosts, workload: Workload) -> Recommendation:
    cached_usd, retrieve_usd = costs.cached_total_usd, costs.retrieve_total_usd
    is_cached = cached_usd is not None and cached_usd < costs.whole_total_usd
    full_text_usd = min(costs.whole_total_usd, cached_usd or costs.whole_total_usd)
    if full_text_usd > _MIN_RETRIEVAL_SAVING_FACTOR * retrieve_usd:
        ratio = format_significant(round(full_text_usd / retrieve_usd, 1))
        return Recommendation(
            "retrieve",
            f"It costs {_format_total_cost(retrieve_usd, workload)}. The whole text costs "
            f"{format_usd(full_text_usd, compact=True)}"
            f"{' even with the cache' if is_cached else ''}, {ratio} times as much: "
            "keep that for questions about all of it, such as counts and summaries.",
        )
    reason = f"It costs {_format_total_cost(full_text_usd, workload)}, "
    if tokens <= workload.retrieved_tokens:
        reason += "and is no longer than the passages that retrieval would send."
    else:
        retrieval_cost = format_usd(retrieve_usd, compact=True)
        reason += f"against {retrieval_cost} for retrieval, which can miss a passage."
    if cached_usd is not None and not is_cached:
        reason += " The cache would not pay back."
    return Recommendation("whole_cached" if is_cached else "whole", reason)


def _format_total_cost(usd: float, workload: Workload) -> str:
    return f"{format_usd(usd, compact=True)} for {format_count(workload.questions, 'question')}"
