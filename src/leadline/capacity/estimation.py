"""The result types of `plan`, and the estimator that fills them. Unknown values are None."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from leadline.core.model import Limits
from leadline.costs import compute
from leadline.costs.architecture import Architecture
from leadline.costs.layers import LayerKind
from leadline.costs.money import PromptCache, StrategyCosts, Workload, compute_strategy_costs
from leadline.costs.serving import Deployment, Hardware
from leadline.costs.tariff import Tariff


@dataclass(frozen=True, kw_only=True)
class LengthEstimate:
    """Memory, compute and price at one sequence length.

    `kv_bytes` covers all concurrent sequences, recurrent state included. `sequences_paged` fit
    with block allocation, `sequences_reserved` if each sequence reserves the full window. Speeds
    are None if the sequences do not fit. `key_weight` is the attention weight of one key whose
    score exceeds all others by the plan's `gap`.
    """

    tokens: int
    fits_window: bool | None
    kv_bytes: int | None = None
    kv_bytes_per_sequence: int | None = None
    attention_share: float | None = None
    prefill_flops: float | None = None
    score_grid_bytes_per_head: int | None = None
    key_weight: float | None = None
    gap_for_half: float | None = None
    sequences_paged: int | None = None
    sequences_reserved: int | None = None
    estimated_first_token_s: float | None = None
    estimated_decode_tokens_per_s: float | None = None
    money: StrategyCosts | None = None


@dataclass(frozen=True, slots=True)
class LayerGroup:
    """Layers with the same cache layout. `span_tokens` is the sliding window or chunk size."""

    kind: LayerKind
    layers: int
    kv_heads: int | None
    span_tokens: int | None
    is_chunked: bool


@dataclass(frozen=True, slots=True)
class Recommendation:
    choice: Literal["whole", "whole_cached", "retrieve", "fp8_cache", "more_memory", "unknown"]
    reason: str


@dataclass(frozen=True, kw_only=True)
class CapacityPlan(LengthEstimate):
    """The estimate at the requested length, the model's properties, and estimates `by_length`.

    `kv_bytes_per_token` counts every attention layer; `kv_growth_bytes_per_token` only those that
    continue to grow once the sliding windows are full.
    """

    model: str | None
    window_tokens: int | None
    input_cap_tokens: int | None
    concurrency: int
    kv_bits: int
    gap: float
    recommendation: Recommendation
    notes: tuple[str, ...]
    by_length: tuple[LengthEstimate, ...]
    model_type: str | None = None
    layers: tuple[LayerGroup, ...] = ()
    kv_bytes_per_token: int | None = None
    kv_growth_bytes_per_token: int | None = None
    state_bytes_per_sequence: int | None = None
    parameters: int | None = None
    active_parameters: int | None = None
    weight_bytes: int | None = None
    weight_format: str | None = None
    crossover_tokens: int | None = None
    gpu: Hardware | None = None
    free_bytes: int | None = None
    workload: Workload | None = None
    prompt_cache: PromptCache | None = None


_DEFAULT_LENGTHS = tuple(1024 * k for k in (2, 8, 32, 128, 512, 2048))


@dataclass(frozen=True, slots=True)
class CapacityEstimator:
    """The resolved inputs of `plan`, which can be evaluated at any length."""

    model: Architecture | None
    deployment: Deployment | None
    tariff: Tariff | None
    workload: Workload
    limits: Limits | None
    kv_bits: int
    concurrency: int
    gap: float

    @property
    def max_tokens(self) -> int | None:
        """The maximum length. With a tariff it is the corpus's, without question and answer."""
        if self.limits is None:
            return None
        if self.tariff is None:
            return self.limits.window_tokens
        prompt_tokens = self.limits.get_max_prompt_tokens(self.workload.answer_tokens)
        return prompt_tokens - self.workload.question_tokens

    def list_default_lengths(self, requested_tokens: int) -> list[int]:
        max_tokens = self.max_tokens or max(requested_tokens, _DEFAULT_LENGTHS[3])
        steps = [tokens for tokens in _DEFAULT_LENGTHS if tokens < max_tokens]
        return [*steps, max_tokens] if max_tokens > 0 else []

    def estimate_at_length(self, tokens: int) -> LengthEstimate:
        metrics: dict[str, Any] = {}
        if model := self.model:
            sequence_bytes = compute.compute_kv_bytes(model, tokens, self.kv_bits)
            metrics["kv_bytes"] = self.concurrency * sequence_bytes
            metrics["kv_bytes_per_sequence"] = sequence_bytes
            if spans := [m.count_cached_tokens(tokens) for m, _ in model.mixers if m.pair_flops]:
                metrics["score_grid_bytes_per_head"] = compute.compute_score_matrix_bytes(tokens)
                metrics["key_weight"] = compute.compute_key_weight(max(spans), self.gap)
                metrics["gap_for_half"] = compute.compute_gap_for_half_weight(max(spans))
            if weights := model.weights:
                fraction = compute.compute_attention_fraction(model, weights, tokens)
                metrics["attention_share"] = fraction
                metrics["prefill_flops"] = compute.compute_prefill_flops(model, weights, tokens)
        if deployment := self.deployment:
            metrics["sequences_paged"] = max_sequences = deployment.count_max_sequences(tokens)
            if self.limits:
                window = max(tokens, self.limits.window_tokens)
                metrics["sequences_reserved"] = deployment.count_max_sequences(window, paged=False)
            if max_sequences:
                metrics["estimated_first_token_s"] = deployment.estimate_first_token_s(tokens)
            if max_sequences >= self.concurrency:
                speed = deployment.estimate_decode_tokens_per_s(tokens, self.concurrency)
                metrics["estimated_decode_tokens_per_s"] = speed
        if self.tariff:
            metrics["money"] = compute_strategy_costs(
                tokens, self.tariff.get_rates, self.workload, self.tariff.cache
            )
        fits_window = None if self.max_tokens is None else tokens <= self.max_tokens
        return LengthEstimate(tokens=tokens, fits_window=fits_window, **metrics)

    def compute_model_metrics(self) -> dict[str, Any]:
        """Return the fields of a `CapacityPlan` that do not depend on length."""
        if (model := self.model) is None:
            return {}
        metrics: dict[str, Any] = {
            "model_type": model.model_type or None,
            "layers": _group_layers(model),
            "kv_bytes_per_token": compute.compute_kv_bytes_per_token(model, self.kv_bits),
            "kv_growth_bytes_per_token": compute.compute_kv_bytes_per_token(
                model, self.kv_bits, windows_full=True
            ),
            "state_bytes_per_sequence": compute.compute_state_bytes(model),
        }
        if model.weights:
            metrics["parameters"] = model.weights.total
            metrics["active_parameters"] = model.weights.active
            metrics["crossover_tokens"] = compute.find_crossover_tokens(model, model.weights)
        if deployment := self.deployment:
            metrics["weight_bytes"] = deployment.precision.compute_bytes(deployment.weights)
            metrics["weight_format"] = deployment.precision.name
            metrics["gpu"] = deployment.hardware
            metrics["free_bytes"] = deployment.free_bytes
        return metrics


def _group_layers(model: Architecture) -> tuple[LayerGroup, ...]:
    layers: Counter[tuple[Any, ...]] = Counter()
    for mixer, count in model.mixers:
        kv_heads = None if mixer.kind in ("latent", "recurrent") else mixer.kv_heads
        layers[mixer.kind, kv_heads, mixer.span_tokens, mixer.is_chunked] += count
    return tuple(LayerGroup(kind, count, *rest) for (kind, *rest), count in layers.items())
