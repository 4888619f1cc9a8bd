"""Load a checkpoint's weights and build an engine on them."""

import json
import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open

from leadline.core.errors import InputError, LeadlineError, UnknownModelError
from leadline.core.model import ProgressCallback
from leadline.engine import memory
from leadline.engine.checkpoint import Checkpoint
from leadline.engine.config import DEFAULT_CACHE_POLICY, CachePolicy, resolve_placement
from leadline.engine.disk_folder import get_disk_limit_bytes, get_prefix_directory
from leadline.engine.generation import Engine
from leadline.engine.model_runner import SharedWeights
from leadline.engine.prefix_cache import DiskPrefixCache
from leadline.engine.transformers_backend import suppress_transformers_logging
from leadline.engine.weight_cache import WEIGHT_CACHE, clear_weight_cache

logger = logging.getLogger(__name__)


def load_engine(
    checkpoint: Checkpoint,
    *,
    device: str | None = None,
    dtype: str | None = None,
    policy: CachePolicy = DEFAULT_CACHE_POLICY,
    on_progress: ProgressCallback | None = None,
) -> Engine:
    """Build an engine with its own prefix caches, on weights from the process-wide cache."""
    limit_bytes = get_disk_limit_bytes()
    placement = _resolve_device_and_dtype(device, dtype)
    require_supported_architecture(checkpoint)
    checkpoint.fetch_weights(on_progress)
    signature = checkpoint.compute_signature()
    weights = WEIGHT_CACHE.get_or_load(
        (checkpoint.directory, signature, placement),
        lambda: SharedWeights(load_weights(checkpoint, device=device, dtype=dtype)),
    )
    model = weights.model
    setup = [
        checkpoint.name,
        checkpoint.revision,
        signature,
        model.config.to_json_string(use_diff=False),
        model.device.type,
        str(model.dtype),
        torch.__version__,
        transformers.__version__,
    ]
    disk = None
    if limit_bytes:
        try:
            disk = DiskPrefixCache(get_prefix_directory(), json.dumps(setup), limit_bytes)
        except InputError as error:  # The disk is full or read-only.
            logger.info("The disk prefix cache is disabled: %s", str(error))
    return Engine(weights, disk=disk, policy=policy)


def load_weights(
    checkpoint: Checkpoint,
    *,
    device: str | None = None,
    dtype: str | None = None,
    config: Any = None,
    on_progress: ProgressCallback | None = None,
) -> Any:
    """Load an unshared transformers model, which the caller may modify.

    Cached weights are evicted first. A checkpoint's own code is never run.
    """
    torch_device, precision = _resolve_device_and_dtype(device, dtype)
    require_supported_architecture(checkpoint)
    files = checkpoint.fetch_weights(on_progress)
    WEIGHT_CACHE.reserve_slot()
    logger.info("Loading the weights of %s on %s as %s", checkpoint.name, torch_device, precision)
    start_time = time.perf_counter()
    try:
        _require_memory(checkpoint, files, torch_device, precision)
        with suppress_transformers_logging():
            loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
                checkpoint.directory,
                config=config,
                dtype=precision,
                # Load directly to the device, so that the weights need no host memory.
                device_map=None if torch_device.type == "cpu" else torch_device,
                local_files_only=True,
                trust_remote_code=False,
                # Otherwise transformers fetches and runs kernels from the hub: its defaults, and
                # any that config.json names.
                use_kernels=False,
                attn_implementation=None,
                experts_implementation=None,
                use_safetensors=True,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
            )
        model, report = loaded
    except LeadlineError:
        raise
    except SafetensorError as error:
        message = f"{checkpoint.name}'s weights are corrupt ({error}). Download them again."
        raise UnknownModelError(message) from error
    except Exception as error:  # transformers raises many types for an invalid checkpoint.
        cause = " ".join(str(error).split())[:200]
        message = f"transformers cannot load {checkpoint.name} ({cause}). Use another model."
        raise UnknownModelError(message) from error
    # transformers initializes these randomly, and only logs it.
    if missing_keys := [*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])]:
        raise UnknownModelError(
            f"{checkpoint.name} lacks weights that generation requires, such as "
            f"{min(missing_keys)}. Use a complete causal language model."
        )
    logger.info("Loaded %s in %.1f s", checkpoint.name, time.perf_counter() - start_time)
    return model


def require_supported_architecture(checkpoint: Checkpoint) -> None:
    model_type = checkpoint.config.get("model_type")
    if not isinstance(model_type, str) or model_type not in transformers.CONFIG_MAPPING:
        raise UnknownModelError(
            f"transformers {transformers.__version__} does not support {checkpoint.name}'s "
            f"architecture ({model_type}), and Leadline never runs a model's own code. "
            "Upgrade transformers, or serve the model and use openai:NAME with `base_url`."
        )


def _resolve_device_and_dtype(
    device: str | None, dtype: str | None
) -> tuple[torch.device, torch.dtype]:
    placement = resolve_placement(device, dtype, may_use_gpu=torch.cuda.is_available())
    torch_device = torch.device(placement.device)
    backend = getattr(torch, torch_device.type)
    if not backend.is_available() or (torch_device.index or 0) >= backend.device_count():
        raise InputError(
            f"torch {torch.__version__} finds no device {placement.device}. "
            'Use `device="cpu"`, or install a build of torch for this hardware.'
        )
    if torch_device.type == "cuda" and torch_device.index is None:
        torch_device = torch.device("cuda", torch.cuda.current_device())
    is_default_on_cuda = torch_device.type == "cuda" and dtype in (None, "auto")
    if is_default_on_cuda and torch.cuda.get_device_capability(torch_device)[0] < 8:
        return torch_device, torch.float16  # GPUs before Ampere lack bfloat16.
    return torch_device, getattr(torch, placement.dtype)


def _require_memory(
    checkpoint: Checkpoint, files: Sequence[Path], device: torch.device, dtype: torch.dtype
) -> None:
    parameter_count = 0
    for file in files:
        with safe_open(file, "np") as weights:
            names = weights.keys()
            parameter_count += sum(math.prod(weights.get_slice(name).get_shape()) for name in names)
    needed_bytes = parameter_count * dtype.itemsize
    if checkpoint.quantization:
        needed_bytes = sum(file.stat().st_size for file in files)
    if needed_bytes > memory.get_free_bytes(device):
        clear_weight_cache()
    if needed_bytes > (available_bytes := memory.get_free_bytes(device)):
        hint = f"A model of {available_bytes // dtype.itemsize / 1e9:.1f}B parameters would fit"
        if dtype.itemsize > 2 and 2 * parameter_count <= available_bytes:
            hint += ", and so would this one in bfloat16"
        raise memory.build_out_of_memory_error(
            checkpoint.name, needed_bytes, available_bytes, f"{hint}."
        )
