"""Load an extension's training and evaluation text, and compare the model before and after."""

import logging
import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from random import Random
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from leadline.core.document import Document, Skipped
from leadline.core.errors import InputError, TooLongError
from leadline.core.model import ProgressCallback
from leadline.documents.collection import (
    GENERATED_TEXT_NAME,
    ReadOptions,
    TextPaths,
    describe_documents,
    read_documents,
    read_training_documents,
)
from leadline.engine.config import TokenLosses
from leadline.extension.perplexity import (
    DEFAULT_BINS,
    PositionBin,
    bin_by_position,
    score_sequences,
)
from leadline.models.local import LocalModel
from leadline.probe.comparison import ALPHA, RunComparison, compare
from leadline.probe.inputs import is_piped
from leadline.probe.measurement import Probe
from leadline.probe.results import ProbeRun
from leadline.profiles.store import build_setup_name
from leadline.stats import compute_sign_flip_p_values
from leadline.text.filler import generate_paragraphs
from leadline.tokens.huggingface import HubTokenizer

logger = logging.getLogger(__name__)

_MIN_TOKENS_PER_PARAGRAPH = 32
# The minimum for which a regression on every haystack is significant.
DEFAULT_TRIALS = 5
_DEPTHS = (0.0, 0.25, 0.5, 0.75, 1.0)
# Losses of adjacent tokens are correlated, so the test uses contiguous clusters.
_CLUSTER_COUNT = 32
# With thousands of paired tokens any change is significant, so smaller ones are ignored.
PERPLEXITY_TOLERANCE = 0.02
_COLLAPSE_RATIO = 1.5
_ENDING_TOKENS = 2048

ChangeDirection = Literal["worse", "better", "none"]


@dataclass(frozen=True, slots=True)
class ExtensionDataset:
    """Token ids for fine-tuning and for the recheck.

    `recheck_ids` is None if prose is to be generated, and `recheck_name` describes the recheck
    text. `is_private` is true if any training text is password-protected, piped or labeled.
    """

    prefix_ids: Sequence[int]
    training_ids: array[int]
    recheck_ids: array[int] | None
    recheck_name: str
    skipped: list[Skipped]
    is_private: bool


def load_dataset(
    tokenizer: HubTokenizer,
    *,
    finetune: TextPaths,
    text: TextPaths,
    window_tokens: int,
    sequence_tokens: int,
    read_options: ReadOptions,
    out: str | Path,
) -> ExtensionDataset:
    """Tokenize `finetune` and `text`, which defaults to the end of `finetune`, else to prose."""
    skipped: list[Skipped] = []

    def read_token_ids(
        paths: TextPaths, parameter: str, min_tokens: int, hint: str
    ) -> tuple[array[int], list[Document]]:
        documents, skipped_files = read_training_documents(paths, out, read_options)
        encoded = [tokenizer.encode_to_array(document.text) for document in documents]
        skipped.extend(skipped_files)
        if (tokens := sum(map(len, encoded))) < min_tokens:
            raise InputError(
                f"`{parameter}` has {tokens:,} tokens and needs {min_tokens:,}. "
                f"Add text, or {hint}."
            )
        return array("i", chain.from_iterable(encoded)), documents

    training, is_private = array("i"), False
    recheck: array[int] | None
    if finetune:
        hint = "lower `train_tokens`"
        training, documents = read_token_ids(finetune, "finetune", sequence_tokens, hint)
        is_private = _has_private_text(finetune, documents, read_options)
    if text:
        recheck, documents = read_token_ids(text, "text", window_tokens, "omit it")
        name = describe_documents(documents)
        excerpt = recheck[window_tokens // 4 : window_tokens // 2]
        if training and excerpt.tobytes() in training.tobytes():
            raise InputError(
                "`text` overlaps `finetune`, which would bias the recheck. "
                "Use other text, or omit `text` to hold out the end of `finetune`."
            )
    elif len(training) >= window_tokens + sequence_tokens:
        training, recheck = training[:-window_tokens], training[-window_tokens:]
        name = f"the end of {describe_documents(documents)}, held out"
    else:
        recheck, name = None, GENERATED_TEXT_NAME
    prefix_ids = tokenizer.prefix_token_ids
    return ExtensionDataset(prefix_ids, training, recheck, name, skipped, is_private)


def _has_private_text(paths: TextPaths, documents: list[Document], options: ReadOptions) -> bool:
    """Return whether any of `documents` was piped, or is unreadable without password and labels."""
    if any(map(is_piped, [paths] if isinstance(paths, str | Path) else paths)):
        return True
    if not (options.get("password") or options.get("labels")):
        return False
    anonymous_options: ReadOptions = {**options, "password": None, "labels": None}
    items = read_documents(paths, outline=False, **anonymous_options)
    public_sources = {item.source for item in items if isinstance(item, Document)}
    return any(document.source not in public_sources for document in documents)


def build_recheck_ids(
    dataset: ExtensionDataset, tokenizer: HubTokenizer, window_tokens: int
) -> Sequence[int]:
    """Return exactly `window_tokens` token ids of the recheck text."""
    token_ids = dataset.recheck_ids
    if token_ids is None:
        paragraph_count = window_tokens // _MIN_TOKENS_PER_PARAGRAPH + 1
        prose = islice(generate_paragraphs(Random(0)), paragraph_count)
        token_ids = tokenizer.encode_to_array("\n\n".join(prose))
    return (array("i", dataset.prefix_ids) + token_ids)[:window_tokens]


@dataclass(frozen=True, slots=True)
class ModelMeasurement:
    """`ending` has the losses on the end of the text, scored without the preceding context."""

    losses: TokenLosses
    ending: TokenLosses
    needles: ProbeRun | None


@dataclass(frozen=True, slots=True)
class PerplexityChange:
    """Perplexity before and after extension, over positions in [`start`, `end`)."""

    start: int
    end: int
    unextended: float
    extended: float
    p_value: float
    change: ChangeDirection


@dataclass(frozen=True, slots=True)
class RecheckResult:
    """The extended model compared with the unextended one.

    The unextended model degrades past its window, so it is a weak baseline there. `ending`
    therefore compares the end of the new window with that model given only the text's end, and
    `collapses` is true if the extended model is far worse. In `needles` and `runs`, the unextended
    model is first.
    """

    text: str
    original: PerplexityChange
    new: PerplexityChange
    ending: PerplexityChange
    collapses: bool
    by_position: dict[str, list[PositionBin]]
    needles: RunComparison | None
    runs: list[str]

    @property
    def regression(self) -> bool:
        is_worse = "worse" in (self.original.change, self.new.change)
        return is_worse or self.collapses or bool(self.needles and self.needles.regression)


def measure_model(
    model: LocalModel,
    token_ids: Sequence[int],
    lengths: Sequence[int],
    trials: int,
    runs: Path,
    on_progress: ProgressCallback | None,
) -> ModelMeasurement:
    """Measure losses and needle accuracy. The model is causal, so one pass covers all lengths."""

    def report_progress(description: str, done: int, total: int) -> None:
        if on_progress:
            on_progress(f"Rechecking {Path(model.setup.model).name}, {description}", done, total)

    prefix_ids = model.counter.prefix_token_ids
    last_ids = [*prefix_ids, *token_ids[len(prefix_ids) - min(_ENDING_TOKENS, *lengths) :]]
    losses, ending = score_sequences(model, [token_ids, last_ids], "tokens scored", report_progress)
    if not trials:
        return ModelMeasurement(losses, ending, None)
    try:
        probe = Probe(
            model,
            tasks=["needle"],
            lengths=lengths,
            depths=_DEPTHS,
            trials=trials,
            out=runs / build_setup_name(model.setup),
            save_profile=False,
            on_progress=report_progress,
        )
    except TooLongError as error:  # The original window is too short for a haystack.
        logger.info("Skipping the needle recheck: %s", error)
        return ModelMeasurement(losses, ending, None)
    return ModelMeasurement(losses, ending, probe.run().run)


def compare_measurements(
    text: str, unextended: ModelMeasurement, extended: ModelMeasurement, trained_tokens: int
) -> RecheckResult:
    before, after = unextended.losses.nats, extended.losses.nats
    end, ending_tokens = len(after) + 1, len(unextended.ending.nats) // 2
    ending = _compute_perplexity_change(
        unextended.ending.nats[-ending_tokens:], after[-ending_tokens:], end
    )
    runs = [run for run in (unextended.needles, extended.needles) if run]
    split = trained_tokens - 1
    is_far_worse = ending.extended > _COLLAPSE_RATIO * ending.unextended
    return RecheckResult(
        text=text,
        original=_compute_perplexity_change(before[:split], after[:split], trained_tokens),
        new=_compute_perplexity_change(before[split:], after[split:], end),
        ending=ending,
        collapses=ending.change == "worse" and is_far_worse,
        by_position={
            "unextended": _compute_perplexity_curve(unextended.losses),
            "extended": _compute_perplexity_curve(extended.losses),
        },
        needles=compare(*runs) if len(runs) == 2 else None,
        runs=[str(run.directory) for run in runs],
    )


def _compute_perplexity_change(
    before: NDArray[np.float32], after: NDArray[np.float32], end: int
) -> PerplexityChange:
    loss_increases = np.array(
        [[cluster.sum()] for cluster in np.array_split(after - before, _CLUSTER_COUNT)], dtype=float
    )
    unextended, extended = math.exp(before.mean()), math.exp(after.mean())
    is_higher = extended > unextended
    p_value = float(compute_sign_flip_p_values(loss_increases if is_higher else -loss_increases)[0])
    change: ChangeDirection = "worse" if is_higher else "better"
    if p_value > ALPHA or abs(extended / unextended - 1) <= PERPLEXITY_TOLERANCE:
        change = "none"
    return PerplexityChange(end - len(after), end, unextended, extended, p_value, change)


def _compute_perplexity_curve(losses: TokenLosses) -> list[PositionBin]:
    sums = np.array([np.ones_like(losses.nats), losses.nats, losses.seconds], dtype=float)
    return bin_by_position(np.pad(sums, ((0, 0), (1, 0))), DEFAULT_BINS)
