"""Extend a local model's window by RoPE scaling, and measure the effect on quality."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from leadline.core.document import Skipped
from leadline.core.errors import InputError, require_extra
from leadline.core.model import ProgressCallback
from leadline.costs.rope import RopePair, compare_rope_pairs
from leadline.documents.collection import ReadOptions, TextPaths
from leadline.engine.checkpoint import open_local_checkpoint
from leadline.engine.config import FinetuningConfig, limit_openmp_spin_wait, resolve_placement
from leadline.extension.evaluation import (
    DEFAULT_TRIALS,
    ExtensionDataset,
    ModelMeasurement,
    RecheckResult,
    build_recheck_ids,
    compare_measurements,
    load_dataset,
    measure_model,
)
from leadline.extension.output_directory import (
    ExtensionDirectory,
    ExtensionSpec,
    has_private_weights,
)
from leadline.models import ModelConfig
from leadline.models.local import LocalModel
from leadline.probe.options import MAX_LENGTH_TOKENS

logger = logging.getLogger(__name__)

# On a CPU, one step over a long window takes minutes.
_TRAIN_TOKENS_ON_CPU = 1024


class ExtendOptions(ReadOptions, total=False):
    """The keyword arguments of `extend`."""

    method: str
    finetune: TextPaths
    steps: int | None
    train_tokens: int | None
    learning_rate: float | None
    rank: int | None
    recheck: bool
    text: TextPaths
    trials: int
    device: str | None
    dtype: str | None


@dataclass(frozen=True, slots=True)
class RopeScaling:
    """The effect of a scaling method. `base` is what transformers calls `rope_theta`."""

    model: str
    method: str
    trained_tokens: int
    to_tokens: int
    factor: float
    base: float
    scaled_base: float
    attention_factor: float
    pairs: list[RopePair]


@dataclass(frozen=True, slots=True)
class ExtensionResult:
    """`regression` is None without a recheck. `losses` has one entry per fine-tuning step."""

    scaling: RopeScaling
    out: str
    training: FinetuningConfig | None
    losses: tuple[float, ...]
    recheck: RecheckResult | None
    regression: bool | None
    skipped: list[Skipped]


def extend(
    model: str | Path,
    to_tokens: int,
    out: str | Path,
    *,
    on_progress: ProgressCallback | None = None,
    **options: Unpack[ExtendOptions],
) -> ExtensionResult:
    """Write a copy of `model` with a longer window. Repeating the call resumes it.

    Args:
        model: A hub name or a directory.
        to_tokens: The new window.
        out: A new or empty directory, or that of an interrupted call.
        options: `method` is "linear", "ntk" or "yarn". `finetune` has paths to train on, with
            `steps`, `train_tokens`, `learning_rate` and `rank`. `recheck` compares both models on
            `text` and on `trials` haystacks per length.

    Returns:
        The scaling, the training losses and the result of the recheck.

    Raises:
        InputError: The model cannot be scaled, or an option or the directory is invalid.
    """
    return ContextExtender(model, to_tokens, **options).run(out, on_progress)


class ContextExtender:
    """Computes the scaling from the model's configuration. Only `run` writes files."""

    def __init__(self, model: str | Path, to_tokens: int, **options: Unpack[ExtendOptions]) -> None:
        if unknown := options.keys() - ExtendOptions.__annotations__.keys():
            raise TypeError(f"extend has no option {min(unknown)!r}")
        if to_tokens > MAX_LENGTH_TOKENS:
            raise InputError(
                f"`to_tokens` must be at most {MAX_LENGTH_TOKENS:,}, got {to_tokens:,}."
            )
        self._options, self._training = options, _build_finetuning_config(to_tokens, options)
        self._checkpoint = open_local_checkpoint(str(model), "extend rewrites a model's files")
        if self._training and self._checkpoint.quantization:
            raise InputError(
                f"{self._checkpoint.name} is quantized, so adapters cannot be merged into it. "
                "Fine-tune the model that it was derived from."
            )
        limit_openmp_spin_wait()
        with require_extra("local"):
            from leadline.engine.rope_scaling import build_scaled_config, read_rope_config
        method, trained = options.get("method", "yarn"), read_rope_config(self._checkpoint)
        scaled = trained.scale_to_window(method, to_tokens)
        self._config = build_scaled_config(self._checkpoint, scaled)
        self.scaling = RopeScaling(
            model=f"local:{self._checkpoint.name}",
            method=method,
            trained_tokens=trained.window_tokens,
            to_tokens=to_tokens,
            factor=to_tokens / trained.window_tokens,
            base=trained.base,
            scaled_base=scaled.base,
            attention_factor=scaled.attention_factor,
            pairs=compare_rope_pairs(trained, scaled),
        )

    def run(self, out: str | Path, on_progress: ProgressCallback | None = None) -> ExtensionResult:
        options, source, training = self._options, self._checkpoint, self._training
        dataset = load_dataset(
            self._open_model(source.name).counter,
            finetune=options.get("finetune", ()),
            text=options.get("text", ()),
            window_tokens=self.scaling.to_tokens,
            sequence_tokens=training.sequence_tokens if training else 0,
            read_options=ReadOptions(
                labels=options.get("labels"),
                ignore=options.get("ignore", True),
                password=options.get("password"),
                encoding=options.get("encoding"),
            ),
            out=out,
        )
        digest = hashlib.sha256(dataset.training_ids).hexdigest()[:16] if training else None
        method, to_tokens = self.scaling.method, self.scaling.to_tokens
        spec = ExtensionSpec(source.name, source.revision, method, to_tokens, training, digest)
        directory = ExtensionDirectory(out, spec)
        with directory.acquire_lock():
            if not directory.is_finished:
                files = source.fetch_weights(on_progress)
                # A model can reproduce its training text, and so can any model derived from it.
                is_private = dataset.is_private or has_private_weights(files)
                if training:
                    self._finetune_model(training, dataset, directory, is_private, on_progress)
                else:
                    directory.copy_weights(files, is_private=is_private)
                directory.finalize_checkpoint(source, self._config)
            should_recheck = options.get("recheck", True)
            recheck = self._run_recheck(dataset, directory, on_progress) if should_recheck else None
        path, regression = str(directory.path), recheck.regression if recheck else None
        return ExtensionResult(
            self.scaling, path, training, directory.losses, recheck, regression, dataset.skipped
        )

    def _finetune_model(
        self,
        training: FinetuningConfig,
        dataset: ExtensionDataset,
        directory: ExtensionDirectory,
        is_private: bool,
        on_progress: ProgressCallback | None,
    ) -> None:
        with require_extra("local"):
            from leadline.engine.finetuning import TrainingTokens, finetune_model, save_weights
            from leadline.engine.loading import load_weights
            from leadline.engine.rope_scaling import parse_config
        model = load_weights(
            self._checkpoint,
            device=self._options.get("device"),
            dtype=self._options.get("dtype"),
            config=parse_config(self._config, self._checkpoint.name),
            on_progress=on_progress,
        )
        text = TrainingTokens(dataset.training_ids, dataset.prefix_ids)
        model, losses = finetune_model(model, text, training, directory.state_file, on_progress)
        stored_dtype = self._config.get("dtype") or self._config.get("torch_dtype")
        with directory.stage_weights(losses, is_private=is_private) as staging:
            save_weights(model, staging, stored_dtype)

    def _run_recheck(
        self,
        dataset: ExtensionDataset,
        out: ExtensionDirectory,
        on_progress: ProgressCallback | None,
    ) -> RecheckResult:
        lengths = [self.scaling.trained_tokens, self.scaling.to_tokens]
        trials, runs = self._options.get("trials", DEFAULT_TRIALS), out.path / "recheck"

        def measure_checkpoint(name: str) -> ModelMeasurement:
            logger.info("Rechecking %s", name)
            model = self._open_model(name)
            token_ids = build_recheck_ids(dataset, model.counter, self.scaling.to_tokens)
            return measure_model(model, token_ids, lengths, trials, runs, on_progress)

        before, after = map(measure_checkpoint, (self._checkpoint.name, str(out.path)))
        return compare_measurements(dataset.recheck_name, before, after, lengths[0])

    def _open_model(self, name: str) -> LocalModel:
        options = ModelConfig(
            window_tokens=self.scaling.to_tokens,
            device=self._options.get("device"),
            dtype=self._options.get("dtype"),
            overreach=True,
        )
        return LocalModel(name, options)


def _build_finetuning_config(to_tokens: int, options: ExtendOptions) -> FinetuningConfig | None:
    provided = {
        "steps": options.get("steps"),
        "sequence_tokens": options.get("train_tokens"),
        "learning_rate": options.get("learning_rate"),
        "rank": options.get("rank"),
    }
    overrides = {name: value for name, value in provided.items() if value is not None}
    if options.get("finetune"):
        is_cpu = resolve_placement(options.get("device"), options.get("dtype")).device == "cpu"
        default_tokens = min(to_tokens, _TRAIN_TOKENS_ON_CPU) if is_cpu else to_tokens
        return FinetuningConfig(to_tokens, **{"sequence_tokens": default_tokens} | overrides)  # type: ignore[arg-type]
    if overrides:
        raise InputError(
            "`steps`, `train_tokens`, `learning_rate` and `rank` apply only to fine-tuning. "
            "Add `finetune`, or omit them."
        )
    return None
