"""Compare a real model's last-token attention with the dilution formula. Imports torch lazily."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from math import log
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from leadline.core.document import Document
from leadline.core.errors import InputError, require_extra
from leadline.core.model import ProgressCallback
from leadline.core.serialization import to_builtins
from leadline.costs.compute import compute_gap_for_half_weight, compute_key_weight
from leadline.engine.checkpoint import Checkpoint, open_local_checkpoint
from leadline.engine.config import SINK_TOKENS, limit_openmp_spin_wait, resolve_placement
from leadline.lab.config import require_range
from leadline.lab.results import AttentionWeights, LabRunDirectory, summarize_range
from leadline.stats import Estimate, compute_wilson_interval
from leadline.text import filler
from leadline.tokens.huggingface import HubTokenizer

NEEDLE_HEAD_COUNT = 5
_MIN_WEIGHT = 1e-9
DEFAULT_TRIALS = 4
DEFAULT_LENGTHS = (128, 256, 512, 1024, 2048, 4096)
_MIN_TOKENS = 64
_MAX_TRIALS = 1000
# Heads are selected on a held-out trial, to avoid selection bias at its length.
_HEAD_SELECTION_TRIAL = 0

HeadIndex = tuple[int, int]
"""Zero-based (layer, head)."""


@dataclass(frozen=True, slots=True)
class AttentionStats:
    """Mean weights, bounded by their range over trials. `even_*` is for uniform attention."""

    tokens: int
    first_tokens: Estimate
    even_first_tokens: float
    first_tokens_by_layer: tuple[float, ...]
    needle: Estimate
    needle_all_heads: Estimate
    needle_by_layer: tuple[float, ...]
    even_needle: float
    formula: float
    gap: float
    gap_for_half: float
    recall: Estimate
    trials: int


@dataclass(frozen=True, slots=True)
class AttentionReport:
    """Each `formula` is the weight predicted from the logit gap at the shortest length."""

    model: str
    folder: Path
    depth: float
    needle_heads: tuple[HeadIndex, ...]
    by_length: tuple[AttentionStats, ...]

    def to_json(self) -> dict[str, Any]:
        return dict(to_builtins(self))


def select_needle_heads(sample: AttentionWeights) -> tuple[HeadIndex, ...]:
    weights = {(i, j): x for i, layer in enumerate(sample.on_needle) for j, x in enumerate(layer)}
    return tuple(sorted(weights, key=lambda head: -weights[head])[:NEEDLE_HEAD_COUNT])


def compute_implied_gap(tokens: int, weight: float) -> float:
    """Return the logit gap at which `compute_key_weight` equals `weight`."""
    weight = min(max(weight, _MIN_WEIGHT), 1 - _MIN_WEIGHT)
    return compute_gap_for_half_weight(tokens) + log(weight / (1 - weight))


def aggregate_by_length(
    samples_by_length: dict[int, list[AttentionWeights]], heads: tuple[HeadIndex, ...]
) -> tuple[AttentionStats, ...]:
    needle = {
        tokens: summarize_range([fmean(x.on_needle[i][j] for i, j in heads) for x in samples])
        for tokens, samples in samples_by_length.items()
    }
    first_gap = compute_implied_gap(min(needle), needle[min(needle)].value)

    def compute_stats(tokens: int) -> AttentionStats:
        samples = samples_by_length[tokens]
        first = [[fmean(layer) for layer in sample.on_first] for sample in samples]
        best = [[max(layer) for layer in sample.on_needle] for sample in samples]
        return AttentionStats(
            tokens=tokens,
            first_tokens=summarize_range([fmean(layers) for layers in first]),
            even_first_tokens=SINK_TOKENS / tokens,
            first_tokens_by_layer=tuple(map(fmean, zip(*first, strict=True))),
            needle=needle[tokens],
            needle_all_heads=summarize_range([fmean(map(fmean, x.on_needle)) for x in samples]),
            needle_by_layer=tuple(map(fmean, zip(*best, strict=True))),
            even_needle=compute_key_weight(tokens, 0),
            formula=compute_key_weight(tokens, first_gap),
            gap=compute_implied_gap(tokens, needle[tokens].value),
            gap_for_half=compute_gap_for_half_weight(tokens),
            recall=compute_wilson_interval(sum(x.is_correct for x in samples), len(samples)),
            trials=len(samples),
        )

    return tuple(map(compute_stats, sorted(samples_by_length)))


class NeedlePrompt(NamedTuple):
    """A plain-text prompt whose correct next token is the one at `needle_pos`."""

    token_ids: list[int]
    needle_pos: int


def build_needle_prompt(
    tokenizer: HubTokenizer, tokens: int, depth: float, seed: str, sentences: Sequence[str] = ()
) -> NeedlePrompt:
    """Build a prompt of exactly `tokens`. `seed` fixes needle and filler across lengths."""
    random = Random(seed)
    location = f"{random.choice(filler.ADJECTIVES)} {random.choice(filler.NOUNS)}"
    name = random.choice(filler.NAMES)
    stem = f"The keeper of the {location} is named"
    needle = tokenizer.encode(f" {stem} {name}.")
    question = tokenizer.encode(f"\n\nWho is the keeper of the {location}? {stem}")
    bos = tokenizer.backend.token_to_id(tokenizer.special_tokens.get("bos_token", ""))
    prefix_ids = [] if bos is None else [bos]
    filler_tokens = tokens - len(prefix_ids) - len(needle) - len(question)
    if filler_tokens < SINK_TOKENS:
        raise InputError(f"{tokens} tokens cannot contain the needle. Raise `lengths`.")
    units = (
        filler.iter_filler_excerpts(sentences, random, [name])
        if sentences
        else filler.generate_sentences(random)
    )
    haystack_ids, boundaries = _build_haystack(tokenizer, units, filler_tokens)
    # Insert at a sentence boundary after the sink tokens, which are measured separately.
    offsets = [n for n in boundaries if SINK_TOKENS <= n < filler_tokens] + [filler_tokens]
    offset = min(offsets, key=lambda n: abs(n - depth * filler_tokens))
    needle_pos = len(prefix_ids) + offset + len(tokenizer.encode(f" {stem}"))
    token_ids = [*prefix_ids, *haystack_ids[:offset], *needle, *haystack_ids[offset:], *question]
    return NeedlePrompt(token_ids, needle_pos)


def _build_haystack(
    tokenizer: HubTokenizer, units: Iterator[str], tokens: int
) -> tuple[list[int], list[int]]:
    """Return the token ids and the offsets of the sentence boundaries."""
    token_ids: list[int] = []
    boundaries: list[int] = []
    for unit in units:
        token_ids += tokenizer.encode(f" {unit}" if token_ids else unit)
        if len(token_ids) >= tokens:
            return token_ids[:tokens], boundaries
        boundaries.append(len(token_ids))
    raise InputError(
        f"The text fills {len(token_ids):,} of {tokens:,} tokens. "
        "Add `documents`, or lower `lengths`."
    )


def inspect_attention(
    model: str,
    *,
    lengths: Sequence[int] = (),
    depth: float = 0.5,
    trials: int = DEFAULT_TRIALS,
    documents: Sequence[Document] = (),
    device: str | None = None,
    dtype: str | None = None,
    out: str | Path | None = None,
    on_progress: ProgressCallback = lambda *_: None,
) -> AttentionReport:
    """Measure attention by length. `model` is a hub name or a directory; `local:` is optional."""
    require_range("depth", depth, 0, 1)
    require_range("trials", trials, 1, _MAX_TRIALS)
    checkpoint = open_local_checkpoint(model, "This reads a model's attention weights")
    if not any("head" in key and key != "head_dim" for key in checkpoint.text_config):
        raise InputError(f"{model} has no attention heads. Use a transformer model.")
    lengths = _validate_lengths(lengths, checkpoint)
    tokenizer, sentences = HubTokenizer(checkpoint.name), filler.extract_filler_sentences(documents)

    def build_trial_prompt(tokens: int, trial: int) -> NeedlePrompt:
        return build_needle_prompt(tokenizer, tokens, depth, f"lab {trial}", sentences)

    build_trial_prompt(lengths[-1], 1)  # Reject insufficient text before loading the model.
    parameters = {
        "command": "lab attention",
        "model": checkpoint.name,
        "revision": checkpoint.revision,
        "dtype": resolve_placement(device, dtype).dtype,
        "documents": filler.compute_digest(sentences),
        "depth": f"{depth:g}",
    }
    limit_openmp_spin_wait()
    with require_extra("local"):
        from leadline.engine.loading import load_weights
        from leadline.lab.attention_capture import measure_attention, require_memory
    directory = LabRunDirectory(out, parameters)

    @cache
    def load_cached_weights() -> Any:
        loaded = load_weights(checkpoint, device=device, dtype=dtype, on_progress=on_progress)
        require_memory(loaded, lengths[-1])
        return loaded

    def get_sample(tokens: int, trial: int) -> AttentionWeights:
        name = f"gazes/{tokens}-{trial}"  # The directory name is part of the stored format.
        description = f"Reading tokens, trial {trial} of {trials}" if trial else "Choosing heads"
        if not (sample := directory.read_result(name, AttentionWeights)):
            sample = measure_attention(
                load_cached_weights(),
                *build_trial_prompt(tokens, trial),
                lambda n: on_progress(description, n, tokens),
            )
            directory.write_result(name, sample)
        return sample

    heads = select_needle_heads(get_sample(lengths[0], _HEAD_SELECTION_TRIAL))
    samples: dict[int, list[AttentionWeights]] = {tokens: [] for tokens in lengths}
    for trial, tokens in product(range(1, trials + 1), lengths):
        samples[tokens].append(get_sample(tokens, trial))
    by_length = aggregate_by_length(samples, heads)
    return AttentionReport(checkpoint.name, directory.path, depth, heads, by_length)


def _validate_lengths(lengths: Sequence[int], checkpoint: Checkpoint) -> list[int]:
    window_tokens = checkpoint.window_tokens or max([*lengths, *DEFAULT_LENGTHS])
    lengths = lengths or [min(tokens, window_tokens) for tokens in DEFAULT_LENGTHS]
    if min(lengths) < _MIN_TOKENS or max(lengths) > window_tokens:
        raise InputError(
            f"`lengths` must be from {_MIN_TOKENS} to {checkpoint.name}'s window, "
            f"{window_tokens:,} tokens, got {list(lengths)}."
        )
    return sorted(set(lengths))
