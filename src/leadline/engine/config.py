"""Engine settings and result types, and their validation. Does not import torch."""

import os
import re
import shutil
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from leadline.core.errors import InputError
from leadline.core.model import ProgressCallback

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


_DTYPES = ("float32", "bfloat16", "float16")
_DTYPE_ALIASES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


@dataclass(frozen=True, slots=True)
class Placement:
    device: str
    dtype: str


def resolve_placement(
    device: str | None = None, dtype: str | None = None, *, may_use_gpu: bool = True
) -> Placement:
    """Validate `device` and `dtype`. The defaults are CUDA and bfloat16, where supported."""
    if device in (None, "auto"):
        device = "cuda" if may_use_gpu and _is_cuda_installed() else "cpu"
    if not re.fullmatch(r"cpu|(cuda|mps|xpu)(:[0-9]{1,3})?", device):
        raise InputError(f"`device` must be cpu, cuda, cuda:N, mps or xpu, got {device!r}.")
    if dtype in (None, "auto"):
        has_bfloat16 = device != "cpu" or get_cpu_flags() & {"avx512_bf16", "amx_bf16"}
        dtype = "bfloat16" if has_bfloat16 else "float32"
    dtype = _DTYPE_ALIASES.get(dtype, dtype)
    if dtype not in _DTYPES:
        raise InputError(f"`dtype` must be one of {', '.join(_DTYPES)}, got {dtype!r}.")
    return Placement(device, dtype)


def limit_openmp_spin_wait() -> None:
    """Limit OpenMP spin-waiting, which starves workers on busy cores. Call before torch loads."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")


def limit_kernel_caches() -> None:
    """Bound torch's two oneDNN kernel caches. Call before the first forward pass.

    Each new input length adds entries of about 0.5 MB, and the default capacity is 1,024.
    """
    for variable in ("LRU_CACHE_CAPACITY", "ONEDNN_PRIMITIVE_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "64")


@cache
def get_cpu_flags() -> frozenset[str]:
    """Return the CPU feature flags that Linux reports on x86. Empty on other platforms."""
    try:
        with Path("/proc/cpuinfo").open(encoding="utf-8") as lines:
            return frozenset(next((x for x in lines if x.startswith("flags")), "").split()[2:])
    except OSError:
        return frozenset()


def _is_cuda_installed() -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    has_driver = Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi")
    torch = find_spec("torch") if has_driver else None
    return bool(torch and torch.origin and any(Path(torch.origin).parent.glob("lib/*torch_cuda*")))


_CACHE_KINDS = ("full", "window", "sinks")
SINK_TOKENS = 4
_DEFAULT_CACHE_TOKENS = 1024
_MIN_CACHE_TOKENS = 16
_FP8_NAMES = ("fp8", "float8", "fp8_e4m3", "float8_e4m3fn")


@dataclass(frozen=True, slots=True)
class CachePolicy:
    """`tokens` is the cache size, including the sinks and the current token. None is unbounded."""

    kind: str = "full"
    tokens: int | None = None
    is_fp8: bool = False

    @property
    def sink_tokens(self) -> int:
        return SINK_TOKENS if self.kind == "sinks" else 0

    @property
    def is_default(self) -> bool:
        return self.tokens is None and not self.is_fp8

    def count_cached_tokens(self, sequence_tokens: int) -> int:
        return min(sequence_tokens, self.tokens or sequence_tokens)

    def __str__(self) -> str:
        size = f" of {self.tokens:,} tokens" if self.tokens else ""
        return f"{self.kind} cache{size}{' in FP8' if self.is_fp8 else ''}"


DEFAULT_CACHE_POLICY = CachePolicy()


def resolve_cache_policy(
    kind: str | None, tokens: int | None, kv_dtype: str | None, *, window_tokens: int, dtype: str
) -> CachePolicy:
    """Validate the cache options. `kind` defaults to sinks: a window alone degrades most models."""
    kind = kind or ("full" if tokens is None else "sinks")
    if kind not in _CACHE_KINDS:
        raise InputError(f"`cache` must be one of {', '.join(_CACHE_KINDS)}, got {kind!r}.")
    precision = (kv_dtype or "auto").lower()
    if _DTYPE_ALIASES.get(precision, precision) not in ("auto", dtype, *_FP8_NAMES):
        raise InputError(f"`kv_dtype` must be fp8 or the model's {dtype}, got {kv_dtype!r}.")
    if kind == "full":
        if tokens is not None:
            raise InputError(
                'A full cache has no size. Omit `cache_tokens`, or use `cache="sinks"`.'
            )
    elif tokens is None:
        tokens = min(_DEFAULT_CACHE_TOKENS, window_tokens)
    elif not _MIN_CACHE_TOKENS <= tokens <= window_tokens:
        raise InputError(
            f"`cache_tokens` must be from {_MIN_CACHE_TOKENS} to the window of {window_tokens:,} "
            f"tokens, got {tokens:,}."
        )
    return CachePolicy(kind, tokens, precision in _FP8_NAMES)


TokenCallback = Callable[[int, int], None]
"""Takes a prompt's index in the batch and the id of its next output token."""


@dataclass(frozen=True, slots=True)
class GenerationOptions:
    """Settings for every prompt of a batch."""

    max_output_tokens: int
    eos_token_ids: Set[int] = frozenset()
    on_token: TokenCallback | None = None
    on_progress: ProgressCallback | None = None
    may_store: bool = True


@dataclass(frozen=True, slots=True)
class GenerationOutput:
    """`token_ids` excludes EOS. `cached_tokens` were reused from a cache or another prompt."""

    index: int
    token_ids: list[int]
    is_truncated: bool
    cached_tokens: int = 0


@dataclass(frozen=True, slots=True)
class TokenLosses:
    """nats, seconds: [tokens - 1], for each token but the first. `cache_bytes` is as allocated."""

    nats: "NDArray[np.float32]"
    seconds: "NDArray[np.float32]"
    cache_bytes: int | None


@dataclass(frozen=True, slots=True)
class FinetuningConfig:
    """Each step trains on one sequence, with positions below `window_tokens`. `rank` is LoRA's."""

    window_tokens: int
    sequence_tokens: int
    steps: int = 100
    learning_rate: float = 5e-4
    rank: int = 16
    seed: int = 0

    def __post_init__(self) -> None:
        if not 16 <= self.sequence_tokens <= self.window_tokens:
            raise InputError(
                f"`train_tokens` must be from 16 to the new window of {self.window_tokens:,} "
                f"tokens, got {self.sequence_tokens:,}."
            )
        if self.steps < 1:
            raise InputError(f"`steps` must be at least 1, got {self.steps}.")
        if not 1 <= self.rank <= 1024:
            raise InputError(f"`rank` must be from 1 to 1,024, got {self.rank}.")
        if not 0 < self.learning_rate < 1:
            raise InputError(f"`learning_rate` must be in (0, 1), got {self.learning_rate}.")
