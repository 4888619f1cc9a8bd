"""Estimate the memory capacity and speed of a model deployed on GPUs."""

import re
from dataclasses import dataclass, replace
from typing import Any

from leadline.core.errors import InputError
from leadline.costs import compute
from leadline.costs.architecture import Architecture
from leadline.costs.config import HuggingFaceConfig
from leadline.costs.layers import ParameterCounts
from leadline.costs.units import require_between

_KV_BITS = {
    **dict.fromkeys(("fp16", "bf16", "float16", "bfloat16", "f16", "half", "auto"), 16),
    **dict.fromkeys(("fp8", "fp8_e4m3", "fp8_e5m2", "float8", "int8"), 8),
    **dict.fromkeys(("fp32", "float32", "f32"), 32),
    **dict.fromkeys(("fp4", "int4"), 4),
}
_SCALE_BITS = 16


def parse_kv_bits(kv_dtype: str) -> int:
    if bits := _KV_BITS.get(kv_dtype.strip().lower()):
        return bits
    raise InputError(f"`kv_dtype` must be fp16, bf16, fp8, int8, int4 or fp32, got {kv_dtype!r}.")


@dataclass(frozen=True, slots=True)
class WeightPrecision:
    """Bits per parameter, scales included. Quantizers leave tables and norms at `other_bits`."""

    name: str
    matrix_bits: float
    expert_bits: float
    other_bits: float

    @classmethod
    def from_bits(cls, bits: float) -> "WeightPrecision":
        return cls(f"{bits:g}-bit", bits, bits, bits)

    def compute_bytes(self, weights: ParameterCounts) -> int:
        bits = weights.matrices * self.matrix_bits + weights.routed * self.expert_bits
        return round((bits + (weights.small + weights.tables) * self.other_bits) / 8)


def read_precision(config: HuggingFaceConfig, bits: float | None = None) -> WeightPrecision | None:
    """Return the precision of `bits`, else of `config`; None if it omits the quantized size."""
    if bits:
        return WeightPrecision.from_bits(bits)
    unquantized_bits = 32 if config.get("dtype") == "float32" else 16
    quantization = config.get_section("quantization_config")
    if not quantization.values:
        return WeightPrecision.from_bits(unquantized_bits)
    method = str(quantization.get("quant_method") or "quantised").lower()
    bits = _read_quantized_bits(quantization, method)
    if bits is None:
        return None
    exclusion_keys = ("modules_to_not_convert", "ignore", "exclude_modules")
    excluded_modules = [quantization.get(key) for key in exclusion_keys]
    excludes_attention = re.search(r"(?<!\d\.)self_attn", str(excluded_modules)) is not None
    is_experts_only = config.get_count("num_experts") > 1 and excludes_attention
    matrix_bits = unquantized_bits if is_experts_only else bits
    return WeightPrecision(f"{method[:20]}, estimated", matrix_bits, bits, unquantized_bits)


def _read_quantized_bits(quantization: HuggingFaceConfig, method: str) -> float | None:
    algorithm = str(quantization.get("quant_algo") or method).lower()
    if bits := {"fp8": 8, "fbgemm_fp8": 8, "mxfp4": 4.25, "nvfp4": 4.5}.get(algorithm):
        return bits
    if quantization.get_flag("load_in_8bit"):
        return 8
    if quantization.get_flag("load_in_4bit"):  # One 32-bit or 8-bit scale per 64 weights.
        return 4.127 if quantization.get_flag("bnb_4bit_use_double_quant") else 4.5
    groups = quantization.get_section("config_groups")
    if len(groups.values) == 1:
        quantization = groups.get_section(next(iter(groups.values))).get_section("weights")
    bits = quantization.get_factor("bits") or quantization.get_factor("num_bits")
    if bits is None or quantization.get("group_size") in (None, -1):
        return bits
    zero_point_bits = bits if method in ("gptq", "awq") else 0
    scale_bits = 8 if quantization.get("type") == "float" and bits == 4 else _SCALE_BITS
    return bits + (scale_bits + zero_point_bits) / quantization.get_size("group_size")


DEFAULT_GPU = "h100"
# Vendors' published memory (GB), dense 16-bit TFLOP/s and bandwidth (GB/s). NVIDIA's data sheets
# quote twice these FLOP/s, for sparse matrices. The a100, h100, h200 and b200 are SXM boards.
GPUS = {
    "t4": (16, 65, 320),
    "l4": (24, 121, 300),
    "a10": (24, 125, 600),
    "rtx-4090": (24, 165, 1008),
    "a100-40gb": (40, 312, 1555),
    "l40s": (48, 362, 864),
    "a100": (80, 312, 2039),
    "h100-pcie": (80, 756, 2000),
    "h100": (80, 989, 3350),
    "h200": (141, 989, 4800),
    "b200": (180, 2250, 8000),
    "mi300x": (192, 1307, 5300),
}


@dataclass(frozen=True, slots=True)
class Hardware:
    """The specifications of one GPU, and the `count` of them that share the model.

    Weights and caches may fill `memory_share`; the rest is for activations and the runtime.
    `efficiency` is the achieved fraction of peak FLOP/s and bandwidth, and `block_tokens` the
    page size of the KV cache. Raises InputError for a value out of range.
    """

    name: str
    memory_gib: float
    tflops: float | None = None
    bandwidth_gb_s: float | None = None
    count: int = 1
    memory_share: float = 0.9
    efficiency: float = 0.6
    block_tokens: int = 16

    def __post_init__(self) -> None:
        require_between("memory_gib", self.memory_gib, 0.01, 100_000)
        require_between("tflops", self.tflops, 0.001, 1_000_000)
        require_between("bandwidth_gb_s", self.bandwidth_gb_s, 1, 1_000_000)
        require_between("count", self.count, 1, 4096, integer=True)
        require_between("memory_share", self.memory_share, 0.01, 1)
        require_between("efficiency", self.efficiency, 0.01, 1)
        require_between("block_tokens", self.block_tokens, 1, 65_536, integer=True)

    @classmethod
    def named(cls, name: str, count: int = 1) -> "Hardware":
        """Return `count` GPUs of the type `name`. Raise InputError if it is not in GPUS."""
        normalized_name = name.lower().replace("nvidia", "").replace("-", "").replace(" ", "")
        for gpu_name, specs in GPUS.items():
            compact_name = gpu_name.replace("-", "")
            if normalized_name in (compact_name, f"{compact_name}{specs[0]}gb"):
                return cls(gpu_name, *specs, count)
        raise InputError(
            f"`gpu` must be one of {', '.join(GPUS)}, got {name!r}. "
            "For other hardware, set `memory_gib`, `tflops` and `bandwidth_gb_s` instead."
        )

    @property
    def usable_bytes(self) -> int:
        return int(self.count * self.memory_gib * compute.GIB * self.memory_share)

    def estimate_time_s(self, flops: float, read_bytes: float) -> float | None:
        """Return the roofline time: the slower of arithmetic and memory traffic, which overlap."""
        if self.tflops is None or self.bandwidth_gb_s is None:
            return None
        at_peak_s = max(flops / (self.tflops * 1e12), read_bytes / (self.bandwidth_gb_s * 1e9))
        return at_peak_s / (self.count * self.efficiency)


def resolve_hardware(name: str | None, **specs: Any) -> Hardware:
    """Return the GPU `name` with `specs` overridden, or a custom GPU if `name` is None."""
    provided = {key: value for key, value in specs.items() if value is not None}
    if name is not None or not provided.keys() & {"memory_gib", "tflops", "bandwidth_gb_s"}:
        return replace(Hardware.named(DEFAULT_GPU if name is None else name), **provided)
    if "memory_gib" not in provided or ("tflops" in provided) != ("bandwidth_gb_s" in provided):
        raise InputError(
            "A custom GPU needs `memory_gib`, and for speeds both `tflops` and `bandwidth_gb_s`. "
            "Add the missing values, or select a listed one with `gpu`."
        )
    return Hardware("GPU", **provided)


@dataclass(frozen=True, slots=True)
class Deployment:
    model: Architecture
    weights: ParameterCounts
    precision: WeightPrecision
    kv_bits: int
    hardware: Hardware

    @property
    def free_bytes(self) -> int:
        """The memory available for caches. Negative if the weights do not fit."""
        return self.hardware.usable_bytes - self.precision.compute_bytes(self.weights)

    def count_max_sequences(self, tokens: int, *, paged: bool = True) -> int:
        """Count the sequences of `tokens` that fit in memory without prefix sharing."""
        block_tokens = self.hardware.block_tokens if paged else 1
        return max(self.free_bytes, 0) // max(self._compute_cache_bytes(tokens, block_tokens), 1)

    def estimate_first_token_s(self, tokens: int) -> float | None:
        """Estimate the prefill time of one request on an idle server, with no cached prefix."""
        read_bytes = self._compute_weight_read_bytes(tokens) + self._compute_cache_bytes(tokens)
        flops = compute.compute_prefill_flops(self.model, self.weights, tokens)
        return self.hardware.estimate_time_s(flops, read_bytes)

    def estimate_decode_tokens_per_s(self, tokens: int, sequences: int = 1) -> float | None:
        """Estimate the speed per sequence. A step reads the weights once, and every cache."""
        flops = sequences * compute.compute_decode_flops(self.model, self.weights, tokens)
        read_bytes = self._compute_weight_read_bytes(sequences)
        read_bytes += sequences * self._compute_cache_bytes(tokens)
        step_s = self.hardware.estimate_time_s(flops, read_bytes)
        return step_s and 1 / step_s

    def _compute_cache_bytes(self, tokens: int, block_tokens: int = 1) -> int:
        return compute.compute_kv_bytes(
            self.model, tokens, self.kv_bits, block_tokens=block_tokens, gpus=self.hardware.count
        )

    def _compute_weight_read_bytes(self, batch_tokens: int) -> int:
        """Return the weight bytes that one batch reads, assuming uniform routing to experts."""
        weights = self.weights
        idle_fraction = (1 - weights.routed_active / max(weights.routed, 1)) ** batch_tokens
        routed = round(weights.routed * (1 - idle_fraction))
        read = replace(weights, routed=routed, tables=self.model.head_parameters)
        return self.precision.compute_bytes(read)
