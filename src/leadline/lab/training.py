"""Train and evaluate a decoder on next-byte prediction with embedded key-value recall.

A fact is one token that encodes a key and a value. A question is a token that encodes a key, and
its answer is the value. Values are resampled per sequence, so they cannot be memorized. All
designs are evaluated on the same held-out data.
"""

import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy
from torch.utils._python_dispatch import TorchDispatchMode

from leadline.core.errors import InputError
from leadline.lab.attention_schemes import LearnedPositions
from leadline.lab.config import KEY_COUNT, VALUE_COUNT, DecoderDesign, LabSettings
from leadline.lab.decoder import Decoder
from leadline.lab.results import DEPTH_BINS, ForwardCost, LengthScore

VALIDATION_FRACTION = 0.1
IGNORE_INDEX = -100
_WARMUP_FRACTION = 0.05
_COOLDOWN_FRACTION = 0.3
_LOSS_BYTES = 16_384
_RECALL_SEQUENCES = 128
_PAIRS_PER_PASS = 1 << 19
_aten = torch.ops.aten
_MATMUL_OPS = (_aten.mm, _aten.bmm, _aten.addmm, _aten.baddbmm)
_MIN_PASSES = 2
_MIN_TIMING_S = 0.05


class RecallBatch(NamedTuple):
    """tokens, next_bytes: [batch, tokens]. The others: [batch, KEY_COUNT]."""

    tokens: Tensor
    next_bytes: Tensor
    fact_pos: Tensor
    question_pos: Tensor
    answers: Tensor


class RecallTask:
    """Holds out the end of `text`. Questions occur in a sequence's last `question_tokens`."""

    def __init__(self, text: bytes, question_tokens: int) -> None:
        raw = np.frombuffer(text, np.uint8)
        is_used = np.bincount(raw, minlength=256) > 0
        symbols = torch.from_numpy((is_used.cumsum() - 1).astype(np.uint8)[raw])
        split_offset = len(text) - int(len(text) * VALIDATION_FRACTION)
        self.training, self.validation = symbols[:split_offset], symbols[split_offset:]
        self.alphabet = int(is_used.sum())
        self.question_tokens = question_tokens

    def sample_batch(self, text: Tensor, rows: int, tokens: int, random: Generator) -> RecallBatch:
        """Sample excerpts of `text`, and insert one fact and one question per key."""

        def sample_positions(count: int) -> Tensor:
            return torch.rand(rows, count, generator=random).topk(KEY_COUNT).indices

        context_tokens = tokens - self.question_tokens
        fact_pos = sample_positions(context_tokens)
        question_pos = context_tokens + sample_positions(self.question_tokens)
        answers = torch.randint(VALUE_COUNT, (rows, KEY_COUNT), generator=random)
        keys = torch.arange(KEY_COUNT).expand(rows, KEY_COUNT)
        inserted_pos = torch.cat([question_pos, fact_pos], 1)
        inserted = self.alphabet + torch.cat([keys, KEY_COUNT + keys * VALUE_COUNT + answers], 1)

        is_text = torch.ones(rows, tokens, dtype=torch.long).scatter(1, inserted_pos, 0)
        offsets = torch.randint(len(text) - tokens, (rows, 1), generator=random) + is_text.cumsum(1)
        return RecallBatch(
            text[offsets].long().scatter(1, inserted_pos, inserted),
            text[offsets + 1].long().scatter(1, inserted_pos, IGNORE_INDEX),
            fact_pos,
            question_pos,
            answers,
        )


def create_decoder(
    design: DecoderDesign,
    settings: LabSettings,
    alphabet: int,
    *,
    seed: int = 0,
    scale_factor: int = 1,
) -> Decoder:
    """Create a decoder from `seed`, preserving the global random state."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Decoder(design, settings, alphabet, scale_factor)


def train_decoder(
    design: DecoderDesign,
    settings: LabSettings,
    task: RecallTask,
    seed: int,
    on_step: Callable[[int], None],
) -> Decoder:
    """Train a decoder. For one `seed`, all designs get the same batches in the same order."""
    decoder = create_decoder(design, settings, task.alphabet, seed=seed)
    parameters = list(decoder.parameters())
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), fused=True)
    random = torch.Generator().manual_seed(seed)
    for step in range(settings.steps):
        progress = (step + 0.5) / settings.steps
        rate_factor = min(progress / _WARMUP_FRACTION, 1, (1 - progress) / _COOLDOWN_FRACTION)
        optimizer.param_groups[0]["lr"] = settings.learning_rate * rate_factor
        batch = task.sample_batch(task.training, settings.batch, settings.trained_tokens, random)
        next_bytes, answers = decoder(batch.tokens, batch.question_pos)
        loss = cross_entropy(
            next_bytes.flatten(0, 1), batch.next_bytes.flatten(), ignore_index=IGNORE_INDEX
        ) + cross_entropy(answers.flatten(0, 1), batch.answers.flatten())
        if not loss.isfinite():
            raise InputError(
                f"Training {design.name} diverged at step {step + 1:,}. Lower `learning_rate`.",
                kind="diverged",
            )
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimizer.step()
        on_step(step + 1)
    return decoder


@torch.inference_mode()
def evaluate_decoder(
    decoder: Decoder, task: RecallTask, tokens: int, max_tokens: int
) -> LengthScore:
    decoder.eval()
    rows = max(1, _PAIRS_PER_PASS // tokens**2)
    batch = task.sample_batch(
        task.validation, _RECALL_SEQUENCES, tokens, torch.Generator().manual_seed(0)
    )
    passes = zip(*(torch.split(x, rows) for x in (batch.tokens, batch.question_pos)), strict=True)
    is_correct = torch.cat([decoder(*inputs)[1].argmax(-1) for inputs in passes]) == batch.answers
    depth_bins = batch.fact_pos * DEPTH_BINS // (tokens - task.question_tokens)

    def count_by_depth(bins: Tensor) -> tuple[int, ...]:
        return tuple(torch.bincount(bins, minlength=DEPTH_BINS).tolist())

    loss_nats = _compute_loss_nats(decoder, task.validation, tokens, max_tokens, rows)
    correct, trials = count_by_depth(depth_bins[is_correct]), count_by_depth(depth_bins.flatten())
    return LengthScore(tokens, loss_nats, correct, trials)


def _compute_loss_nats(
    decoder: Decoder, text: Tensor, tokens: int, max_tokens: int, rows: int
) -> float:
    """Return the mean loss over non-overlapping sequences of plain text, as in Press et al.

    Excerpts are `max_tokens` long, so that every length scores the same bytes.
    """
    excerpts = text.unfold(0, max_tokens + 1, max_tokens)
    excerpt_count = max(1, _LOSS_BYTES // max_tokens)
    excerpts = excerpts[:: max(1, len(excerpts) // excerpt_count)][:excerpt_count].long()
    inputs, targets = excerpts[:, :-1].reshape(-1, tokens), excerpts[:, 1:].reshape(-1, tokens)
    total_nats = 0.0
    for input_ids, target_ids in zip(
        torch.split(inputs, rows), torch.split(targets, rows), strict=True
    ):
        logits, _ = decoder(input_ids, input_ids[:, :0])
        total_nats += float(cross_entropy(logits.mT, target_ids, reduction="sum"))
    return total_nats / targets.numel()


class ResourceProfiler(TorchDispatchMode):
    """Counts matmul FLOPs and the peak bytes of newly allocated tensors."""

    def __init__(self, existing: Iterable[Tensor] = ()) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.flops = self.peak_bytes = self._live_bytes = 0
        self._seen = {tensor.untyped_storage().data_ptr() for tensor in existing}

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if func.overloadpacket in _MATMUL_OPS:
            self.flops += 2 * result.numel() * args[-1].shape[-2]
        for output in result if isinstance(result, tuple | list) else [result]:
            if isinstance(output, Tensor):
                self._track_storage(output.untyped_storage())
        return result

    def _track_storage(self, storage: torch.UntypedStorage) -> None:
        address, size_bytes = storage.data_ptr(), storage.nbytes()
        if address not in self._seen:
            self._seen.add(address)
            self._live_bytes += size_bytes
            self.peak_bytes = max(self.peak_bytes, self._live_bytes)
            weakref.finalize(storage, self._release_storage, address, size_bytes)

    def _release_storage(self, address: int, size_bytes: int) -> None:
        self._seen.remove(address)
        self._live_bytes -= size_bytes


@torch.no_grad()
def measure_forward_cost(
    design: DecoderDesign, settings: LabSettings, alphabet: int, tokens: int
) -> ForwardCost:
    """Measure one forward pass. Learned position embeddings are resized to `tokens`."""
    decoder = create_decoder(design, settings, alphabet).eval()
    if isinstance(decoder.place, LearnedPositions):
        decoder.place = LearnedPositions(tokens, settings.width)
    inputs = torch.arange(tokens)[None] % alphabet, torch.arange(tokens - KEY_COUNT, tokens)[None]
    with ResourceProfiler([*decoder.parameters(), *inputs]) as profiler:
        decoder(*inputs)
    # Thread CPU time excludes other processes.
    start_s, passes = time.thread_time(), 0
    while (elapsed_s := time.thread_time() - start_s) < _MIN_TIMING_S or passes < _MIN_PASSES:
        decoder(*inputs)
        passes += 1
    cache_bytes = decoder.compute_cache_bytes(tokens)
    return ForwardCost(tokens, elapsed_s / passes, profiler.peak_bytes, profiler.flops, cache_bytes)
