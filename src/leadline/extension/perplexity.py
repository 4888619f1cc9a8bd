"""A local model's perplexity on documents, by position."""

import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from leadline.core.document import Skipped
from leadline.core.errors import InputError, ModelError
from leadline.core.model import Model, ProgressCallback
from leadline.documents import read_whole
from leadline.documents.collection import TextPaths, describe_documents
from leadline.documents.labels.policy import Labels
from leadline.engine.config import TokenLosses
from leadline.models import load_model, split_model_name
from leadline.models.local import LocalModel

DEFAULT_BINS = 20


@dataclass(frozen=True, slots=True)
class PositionBin:
    """Results for the `tokens` at sequence positions in [`start`, `end`)."""

    start: int
    end: int
    tokens: int
    perplexity: float
    ms_per_token: float


@dataclass(frozen=True, slots=True)
class PerplexityResult:
    """`loss` is in nats per token. `cache_bytes` is the peak size of the KV cache."""

    model: str
    text: str
    perplexity: float
    loss: float
    tokens: int
    sequences: int
    by_position: list[PositionBin]
    cache: str
    cache_tokens: int | None
    kv_dtype: str
    cache_bytes: int | None
    trained_tokens: int | None
    tokens_per_s: float
    left_out_tokens: int
    skipped: list[Skipped]


def perplexity(
    paths: TextPaths,
    model: Model | str | None = None,
    *,
    max_tokens: int | None = None,
    bins: int = DEFAULT_BINS,
    labels: Labels = None,
    ignore: bool = True,
    password: str | None = None,
    encoding: str | None = None,
    on_progress: ProgressCallback | None = None,
) -> PerplexityResult:
    """Measure a local model's perplexity on the documents at `paths`, by position.

    A bounded cache reads each document as one sequence. A full cache restarts at the end of each
    window, so positions are relative to the window.

    Args:
        paths: Files or directories, read with `labels`, `ignore`, `password` and `encoding`.
        model: A local model or its name.
        max_tokens: How many tokens to read from the start. Default: all.
        bins: The number of position bins.

    Returns:
        The overall and per-bin perplexity, the cache size and the throughput.

    Raises:
        InputError: The model is remote, or the text has fewer than two tokens.
        ModelError: The logits are not finite.
    """
    if model is None or isinstance(model, str):
        model = load_model(require_local_model(model))
    if not isinstance(model, LocalModel):
        raise _build_no_logits_error(model.setup.model)
    if bins < 1:
        raise InputError(f"`bins` must be at least 1, got {bins}.")
    if max_tokens is not None and max_tokens < 2:
        raise InputError(f"`max_tokens` must be at least 2, got {max_tokens}.")
    documents, skipped = read_whole(
        paths, labels=labels, ignore=ignore, password=password, encoding=encoding
    )
    texts = [model.counter.encode_to_array(document.text) for document in documents]
    selected = list(_take_first_tokens(texts, max_tokens))
    window_tokens = None if model.cache.tokens else model.limits.window_tokens
    prefix_ids = model.counter.prefix_token_ids
    sequences = [
        part for ids in selected for part in split_sequences(ids, prefix_ids, window_tokens)
    ]
    if not sequences:
        raise InputError("Perplexity requires at least two tokens. Use a longer text.")

    # Per position: the token count, the total loss in nats and the total time in seconds.
    sums, cache_bytes = np.zeros((3, max(map(len, sequences)))), 0
    for losses in score_sequences(model, sequences, "Scoring tokens", on_progress):
        sums[:, 1 : len(losses.nats) + 1] += np.ones_like(losses.nats), losses.nats, losses.seconds
        cache_bytes = max(cache_bytes, losses.cache_bytes or 0)
    tokens, nats, seconds = sums.sum(axis=1).tolist()
    return PerplexityResult(
        model=model.setup.model,
        text=describe_documents(documents),
        perplexity=math.exp(nats / tokens),
        loss=nats / tokens,
        tokens=int(tokens),
        sequences=len(sequences),
        by_position=bin_by_position(sums, bins),
        cache=model.cache.kind,
        cache_tokens=model.cache.tokens,
        kv_dtype="fp8" if model.cache.is_fp8 else model.dtype,
        cache_bytes=cache_bytes or None,
        trained_tokens=model.declared_window_tokens,
        tokens_per_s=tokens / seconds,
        left_out_tokens=sum(map(len, texts)) - sum(map(len, selected)),
        skipped=skipped,
    )


def require_local_model(model: str | None) -> str:
    """Return the full name of `model`. Raise InputError, without a request, if it is remote."""
    provider, name = split_model_name(model)
    if provider != "local":
        raise _build_no_logits_error(f"{provider}:{name}")
    return f"local:{name}"


def split_sequences(
    token_ids: Sequence[int], prefix_ids: Sequence[int], window_tokens: int | None
) -> Iterator[Sequence[int]]:
    """Yield sequences that score each token once. Without `prefix_ids` they overlap by one."""
    overlap_tokens = 0 if prefix_ids else 1
    step = window_tokens - len(prefix_ids) - overlap_tokens if window_tokens else len(token_ids)
    if window_tokens and step < 1:
        raise InputError("The window has no position to score. Raise `window_tokens`.")
    for first in range(overlap_tokens, len(token_ids), max(1, step)):
        yield array("i", prefix_ids) + array("i", token_ids[first - overlap_tokens : first + step])


def score_sequences(
    model: LocalModel,
    sequences: Sequence[Sequence[int]],
    description: str,
    on_progress: ProgressCallback | None,
) -> Iterator[TokenLosses]:
    done_tokens, total_tokens = 0, sum(len(sequence) - 1 for sequence in sequences)

    def report_progress(tokens: int) -> None:
        nonlocal done_tokens
        done_tokens += tokens
        if on_progress:
            on_progress(description, done_tokens, total_tokens)

    for sequence in sequences:
        losses = model.compute_losses(sequence, report_progress, on_progress)
        if not np.isfinite(losses.nats).all():
            raise ModelError("The model's logits overflowed. Use `dtype='bfloat16'` or float32.")
        yield losses


def bin_by_position(sums: np.ndarray, bins: int) -> list[PositionBin]:
    """Aggregate `sums` into `bins`. sums: [3, positions], the token count, nats and seconds."""
    edges = np.unique(np.linspace(0, sums.shape[1], min(bins, sums.shape[1]) + 1).round())
    totals = ((a, b, *sums[:, a:b].sum(axis=1).tolist()) for a, b in pairwise(map(int, edges)))
    return [
        PositionBin(start, end, int(tokens), math.exp(nats / tokens), 1000 * seconds / tokens)
        for start, end, tokens, nats, seconds in totals
        if tokens
    ]


def _build_no_logits_error(name: str) -> InputError:
    return InputError(
        f"Perplexity needs a model's logits, which {name} does not return. "
        "Use `model='local:NAME'`."
    )


def _take_first_tokens(
    texts: Sequence[Sequence[int]], max_tokens: int | None
) -> Iterator[Sequence[int]]:
    for token_ids in texts:
        yield token_ids[:max_tokens]
        max_tokens = None if max_tokens is None else max(0, max_tokens - len(token_ids))
