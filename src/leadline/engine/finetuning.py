"""Resumable LoRA fine-tuning on long sequences."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from leadline.core.errors import DamagedFileError, InputError, ModelError
from leadline.core.model import ProgressCallback
from leadline.core.paths import open_atomic_path
from leadline.engine import memory
from leadline.engine.config import FinetuningConfig
from leadline.engine.transformers_backend import (
    compute_full_pass_losses,
    suppress_transformers_logging,
)

logger = logging.getLogger(__name__)

_STATE_VERSION = 1
_SAVE_INTERVAL_S = 10.0
_WARMUP_FRACTION = 0.1
_MAX_GRADIENT_NORM = 1.0
# A layer's activations and gradients, as a multiple of its memory in a forward pass.
_BACKWARD_COPIES = 4


@dataclass(frozen=True, slots=True)
class TrainingTokens:
    """Every sequence starts with `prefix_ids`, such as BOS."""

    token_ids: Sequence[int]
    prefix_ids: Sequence[int] = ()


def finetune_model(
    model: Any,
    text: TrainingTokens,
    training: FinetuningConfig,
    state_file: Path,
    on_progress: ProgressCallback | None,
) -> tuple[Any, list[float]]:
    """Train `model`, resuming from `state_file`. Return the merged model and each step's loss."""
    _require_memory(model, training.sequence_tokens)
    with suppress_transformers_logging(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(training.seed)
        adapted = get_peft_model(model, _build_lora_config(model, training.rank))
    model.activation_checkpointing_enable({"use_reentrant": False})
    model.train()
    trainer = _LoraTrainer(model, training)
    if state_file.exists():
        trainer.load_state(state_file)
        logger.info("Resuming fine-tuning after step %d", len(trainer.losses))
    next_save_time = 0.0
    for step in range(len(trainer.losses), training.steps):
        if on_progress:
            last = f", loss {trainer.losses[-1]:.3f}" if trainer.losses else ""
            on_progress(f"Fine-tuning step {step + 1:,} of {training.steps:,}{last}", 0, 0)
        try:
            with suppress_transformers_logging():
                trainer.run_step(*sample_sequence(text, training, step))
        except (RuntimeError, MemoryError) as error:
            raise memory.convert_torch_error(error, size_option="`train_tokens`") from error
        if time.monotonic() >= next_save_time or step + 1 == training.steps:
            trainer.save_state(state_file)
            next_save_time = time.monotonic() + _SAVE_INTERVAL_S
    with suppress_transformers_logging():
        return adapted.merge_and_unload().eval(), trainer.losses


def save_weights(model: Any, directory: Path, dtype: str | None) -> None:
    """Save `model` to `directory` in `dtype`, the precision of the original checkpoint."""
    try:
        with suppress_transformers_logging():
            model.to(getattr(torch, dtype or "", model.dtype)).save_pretrained(directory)
    except SafetensorError as error:  # safetensors raises no OSError, even for a full disk.
        raise InputError(
            f"Cannot write the weights in {directory.parent} ({error}). Free disk space, then "
            "repeat the command to resume from the last step."
        ) from error


def sample_sequence(
    text: TrainingTokens, training: FinetuningConfig, step: int
) -> tuple[Tensor, Tensor]:
    """Return token ids [tokens] and the positions of all but the last, seeded by `step`.

    A sequence shorter than the window skips positions at one point, so that every distance in the
    window still occurs (Zhu et al., "PoSE").
    """
    random = Random(f"{training.seed} {step}")
    text_tokens = training.sequence_tokens - len(text.prefix_ids)
    start = random.randint(0, len(text.token_ids) - text_tokens)
    token_ids = torch.tensor([*text.prefix_ids, *text.token_ids[start : start + text_tokens]])
    positions = torch.arange(len(token_ids) - 1)
    skipped_tokens = random.randint(0, training.window_tokens - training.sequence_tokens)
    positions[random.randint(1, len(positions)) :] += skipped_tokens
    return token_ids, positions


class _LoraTrainer:
    def __init__(self, model: Any, training: FinetuningConfig) -> None:
        self._model, self._training = model, training
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._optimizer = torch.optim.AdamW(self._weights, betas=(0.9, 0.95), weight_decay=0)
        self.losses: list[float] = []

    def run_step(self, token_ids: Tensor, positions: Tensor) -> None:
        device, training = self._model.device, self._training
        parts = compute_full_pass_losses(
            self._model,
            token_ids.to(device),
            call_head=partial(checkpoint, use_reentrant=False),
            position_ids=positions[None].to(device),
        )
        loss = torch.cat(list(parts)).mean()
        torch.autograd.backward(loss)
        norm = nn.utils.clip_grad_norm_(self._weights, _MAX_GRADIENT_NORM)
        if not norm.isfinite():
            raise ModelError(
                f"Fine-tuning diverged at step {len(self.losses) + 1}. "
                'Lower `learning_rate` or use `dtype="float32"`, with another `out`.'
            )
        warmup_steps, done_steps = math.ceil(_WARMUP_FRACTION * training.steps), len(self.losses)
        rate_factor = min((done_steps + 1) / warmup_steps, 1 - done_steps / training.steps)
        self._optimizer.param_groups[0]["lr"] = training.learning_rate * rate_factor
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.losses.append(loss.item())

    def save_state(self, file: Path) -> None:
        tensors = {"version": torch.tensor(_STATE_VERSION), "losses": torch.tensor(self.losses)}
        for index, weight in enumerate(self._weights):
            for name, tensor in {"weight": weight, **self._optimizer.state[weight]}.items():
                tensors[f"{index}.{name}"] = tensor.detach().cpu()
        with open_atomic_path(file, is_sole_writer=True) as temporary_path:
            temporary_path.write_bytes(save(tensors))

    def load_state(self, file: Path) -> None:
        state = self._optimizer.state_dict()
        try:
            tensors = load_file(file)
            if tensors.pop("version") != _STATE_VERSION:
                raise KeyError("version")
            self.losses = tensors.pop("losses").tolist()
            for index, weight in enumerate(self._weights):
                weight.data.copy_(tensors.pop(f"{index}.weight"))
        except (SafetensorError, KeyError, RuntimeError) as error:
            raise DamagedFileError(
                f"{file} is corrupt or has another format version. Delete it to restart training."
            ) from error
        for key, tensor in tensors.items():
            parameter_index, name = key.split(".")
            state["state"].setdefault(int(parameter_index), {})[name] = tensor.clone()
        self._optimizer.load_state_dict(state)


def _build_lora_config(model: Any, rank: int) -> LoraConfig:
    """Target the attention projections, since positions affect only attention."""
    attentions = (m for m in model.get_decoder().modules() if "Attention" in type(m).__name__)
    projections = {x for m in attentions for x in m.children() if isinstance(x, nn.Linear)}
    names = [name for name, module in model.named_modules() if module in projections]
    return LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names)


def _require_memory(model: Any, sequence_tokens: int) -> None:
    """Raise unless each layer's checkpointed input and one layer's activations fit in memory."""
    config = model.config.get_text_config()
    token_bytes = config.num_hidden_layers * config.hidden_size * model.dtype.itemsize
    estimator = memory.MemoryEstimator.from_model(model)
    token_bytes += _BACKWARD_COPIES * estimator.activation_token_bytes
    available_bytes = memory.get_free_bytes(model.device)
    if sequence_tokens * token_bytes > available_bytes:
        raise memory.build_out_of_memory_error(
            f"Training on {sequence_tokens:,} tokens at a time",
            sequence_tokens * token_bytes,
            available_bytes,
            f"Lower `train_tokens` to {available_bytes // token_bytes:,} or less.",
        )
