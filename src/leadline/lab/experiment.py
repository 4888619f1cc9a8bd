"""Run the pending training, evaluation and timing jobs, saving each result as it finishes."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from leadline.core.errors import DamagedFileError, InputError
from leadline.core.model import ProgressCallback
from leadline.core.paths import open_atomic_path
from leadline.engine import memory
from leadline.engine.transformers_backend import suppress_transformers_logging
from leadline.lab.config import HEAD_COUNT, RECURRENT_MIXERS, DecoderDesign, LabSettings
from leadline.lab.results import (
    FORMAT_VERSION,
    SCALE_FACTORS,
    DesignComparison,
    DesignResult,
    ForwardCost,
    LabRunDirectory,
    LengthScore,
    SeedResult,
)
from leadline.lab.training import (
    VALIDATION_FRACTION,
    RecallTask,
    create_decoder,
    evaluate_decoder,
    measure_forward_cost,
    train_decoder,
)

logger = logging.getLogger(__name__)

# Float32 each: the score, its softmax weight, its bias and its distance.
_BYTES_PER_SCORE = 16
# Activations saved for the backward pass, in float32 vectors of the model's width.
_BYTES_PER_CHANNEL = 128
_QUADRATIC_MIXERS = ("full", "grouped", "multi-query")
# Format 1 already stores the default-initialized Mamba under the name "mamba".
_FILE_STEMS = {"mamba": "mamba-mimetic", "mamba-plain": "mamba"}


@dataclass
class Experiment:
    """A resumable run. Designs, seeds and cost lengths can be added; the rest is fixed."""

    settings: LabSettings
    text: bytes
    designs: Sequence[DecoderDesign]
    seeds: int
    cost_lengths: Sequence[int]
    out: str | Path | None
    on_progress: ProgressCallback

    def __post_init__(self) -> None:
        self._max_tokens = SCALE_FACTORS[-1] * self.settings.trained_tokens
        self._require_text()
        self._require_memory()
        self._task = RecallTask(self.text, question_tokens=self.settings.trained_tokens // 4)
        digest = sha256(self.text).hexdigest()[:12]
        parameters = {"command": "lab", **asdict(self.settings), "documents": digest}
        self.directory = LabRunDirectory(self.out, parameters)

    def run(self, max_time_s: float | None = None) -> DesignComparison:
        """Start jobs until `max_time_s`, in seed order, so that a partial run stays balanced."""
        deadline_s = time.monotonic() + (math.inf if max_time_s is None else max_time_s)
        with _use_single_thread(), suppress_transformers_logging():
            for name, run_job in self._list_pending_jobs().items():
                if time.monotonic() >= deadline_s:
                    break
                logger.info("Running lab job: %s", name)
                run_job()
        outcomes = tuple(map(self._load_design_result, self.designs))
        missing = tuple(self._list_pending_jobs())
        return DesignComparison(self.directory.path, self.settings, self.seeds, outcomes, missing)

    def _list_pending_jobs(self) -> dict[str, Callable[[], None]]:
        trials = {
            f"{design.name}, seed {seed}": partial(self._evaluate_design, design, seed)
            for seed in range(self.seeds)
            for design in self.designs
            if not self.directory.read_result(_build_trial_name(design, seed), SeedResult)
        }
        return trials | {
            f"{design.name}, costs at {tokens:,}": partial(self._benchmark_design, design, tokens)
            for design in dict.fromkeys(design.training_design for design in self.designs)
            for tokens in self.cost_lengths
            if not self.directory.read_result(_build_cost_name(design, tokens), ForwardCost)
        }

    def _load_design_result(self, design: DecoderDesign) -> DesignResult:
        read = self.directory.read_result
        trials = (read(_build_trial_name(design, n), SeedResult) for n in range(self.seeds))
        costs = (read(_build_cost_name(design, n), ForwardCost) for n in self.cost_lengths)
        return DesignResult(design, tuple(filter(None, trials)), tuple(filter(None, costs)))

    def _evaluate_design(self, design: DecoderDesign, seed: int) -> None:
        stem = _get_file_stem(design.training_design)
        path = self.directory.prepare_path(f"weights/{stem}-{seed}.safetensors")
        if not path.exists():
            self._train_design(design.training_design, seed, path)
        scores: list[LengthScore] = []
        factors = SCALE_FACTORS[:1] if design.positions == "learned" else SCALE_FACTORS
        for factor in factors:
            self.on_progress(f"Testing {design.name}, seed {seed}", len(scores), len(factors))
            decoder = create_decoder(
                design, self.settings, self._task.alphabet, scale_factor=factor
            )
            training_s = _load_weights(decoder, path)
            tokens = factor * self.settings.trained_tokens
            scores.append(evaluate_decoder(decoder, self._task, tokens, self._max_tokens))
        parameters = sum(parameter.numel() for parameter in decoder.parameters())
        trial = SeedResult(seed, parameters, training_s, tuple(scores))
        self.directory.write_result(_build_trial_name(design, seed), trial)

    def _train_design(self, design: DecoderDesign, seed: int, path: Path) -> None:
        def on_step(step: int) -> None:
            self.on_progress(f"Training {design.name}, seed {seed}", step, self.settings.steps)

        start_s = time.thread_time()
        decoder = train_decoder(design, self.settings, self._task, seed, on_step)
        metadata = {"version": str(FORMAT_VERSION), "training_s": str(time.thread_time() - start_s)}
        with open_atomic_path(path) as temporary_path:
            temporary_path.write_bytes(save(decoder.state_dict(), metadata))

    def _benchmark_design(self, design: DecoderDesign, tokens: int) -> None:
        self.on_progress(f"Timing {design.name}", tokens, max(self.cost_lengths))
        cost = measure_forward_cost(design, self.settings, self._task.alphabet, tokens)
        self.directory.write_result(_build_cost_name(design, tokens), cost)

    def _require_text(self) -> None:
        needed_bytes = math.ceil(2 * self._max_tokens / VALIDATION_FRACTION)
        if len(self.text) < needed_bytes:
            raise InputError(
                f"The text has {len(self.text):,} bytes, and testing at {self._max_tokens:,} "
                f"tokens needs {needed_bytes:,}. Add `documents`, or lower `trained_tokens`."
            )

    def _require_memory(self) -> None:
        settings, tokens = self.settings, max([self._max_tokens, *self.cost_lengths])

        def estimate_layer_bytes(tokens: int) -> int:
            keys = max(_count_scored_keys(design, settings, tokens) for design in self.designs)
            score_bytes = HEAD_COUNT * keys * _BYTES_PER_SCORE
            return tokens * (score_bytes + settings.width * _BYTES_PER_CHANNEL)

        layer_bytes = estimate_layer_bytes(settings.trained_tokens)
        step_bytes = settings.batch * settings.layers * layer_bytes
        free_bytes = memory.get_free_bytes(torch.device("cpu"))
        for description, needed_bytes, hint in (
            ("A training step", step_bytes, "Lower `batch`, `trained_tokens` or `width`."),
            (f"A pass of {tokens:,} tokens", estimate_layer_bytes(tokens), "Use shorter lengths."),
        ):
            if needed_bytes > free_bytes:
                raise memory.build_out_of_memory_error(description, needed_bytes, free_bytes, hint)


def _count_scored_keys(design: DecoderDesign, settings: LabSettings, tokens: int) -> int:
    if design.mixer in RECURRENT_MIXERS:
        return 0
    return tokens if design.mixer in _QUADRATIC_MIXERS else 2 * settings.window_tokens


def _get_file_stem(design: DecoderDesign) -> str:
    return _FILE_STEMS.get(design.name, design.name)


def _build_trial_name(design: DecoderDesign, seed: int) -> str:
    return f"scores/{_get_file_stem(design)}-{seed}"


def _build_cost_name(design: DecoderDesign, tokens: int) -> str:
    return f"costs/{_get_file_stem(design.training_design)}-{tokens}"


def _load_weights(decoder: torch.nn.Module, path: Path) -> float:
    """Load `decoder`'s weights from `path`, and return the training time in seconds."""
    try:
        with safe_open(path, "pt") as file:
            decoder.load_state_dict(load_file(path))
            return float(file.metadata()["training_s"])
    except (SafetensorError, RuntimeError, KeyError, TypeError) as error:
        message = f"{path} is damaged. Delete it to retrain that model."
        raise DamagedFileError(message) from error


@contextmanager
def _use_single_thread() -> Iterator[None]:
    """Limit torch to one thread, which is deterministic and no slower at these sizes."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
