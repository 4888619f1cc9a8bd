"""The engine: generates outputs and token losses, in batches that fit in memory."""

import logging
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from leadline.core.errors import InputError, LeadlineError
from leadline.core.model import Failure
from leadline.engine import memory
from leadline.engine.batching import (
    DecodeBatch,
    Prefiller,
    SequenceRequest,
    plan_batch,
    sort_by_prefix,
    take_next_batch,
)
from leadline.engine.config import (
    DEFAULT_CACHE_POLICY,
    CachePolicy,
    GenerationOptions,
    GenerationOutput,
    TokenLosses,
)
from leadline.engine.decoding import BatchDecoder, GraphCapture, capture_cuda_graph
from leadline.engine.model_runner import SharedWeights
from leadline.engine.prefix_cache import DiskPrefixCache, MemoryPrefixCache, TokenIds
from leadline.engine.streaming import StreamDecoder, StreamingCache
from leadline.engine.transformers_backend import (
    compute_full_pass_losses,
    generate_with_transformers,
)

logger = logging.getLogger(__name__)

_CPU_BATCH_LIMITS = {"max_rows": 64, "max_tokens": 16_384}
_ACCELERATOR_BATCH_LIMITS = {"max_rows": 256, "max_tokens": 262_144}
_MAX_CACHE_BYTES_ON_CPU = 1 << 30


class Engine:
    """Greedy decoding on `SharedWeights`, or on a transformers model, which it modifies."""

    def __init__(
        self,
        model: Any,
        *,
        disk: DiskPrefixCache | None = None,
        cache_bytes: int | None = None,
        speculates: bool | None = None,
        capture: GraphCapture | None = capture_cuda_graph,
        policy: CachePolicy = DEFAULT_CACHE_POLICY,
    ) -> None:
        """By default, speculative decoding is enabled on the CPU, and graph capture on CUDA."""
        self._weights = model if isinstance(model, SharedWeights) else SharedWeights(model)
        model = self._weights.model
        self._model, self._device, self._policy = model, model.device, policy
        self._vocab_size = model.get_input_embeddings().num_embeddings
        is_cpu = self._device.type == "cpu"
        self._batch_limits = _CPU_BATCH_LIMITS if is_cpu else _ACCELERATOR_BATCH_LIMITS
        self._speculates = is_cpu if speculates is None else speculates
        self._prefiller, self._capture = None, None
        if runner := self._weights.runner:
            if cache_bytes is None:
                cache_bytes = memory.get_free_bytes(self._device) // 2
                cache_bytes = min(cache_bytes, _MAX_CACHE_BYTES_ON_CPU) if is_cpu else cache_bytes
            self._prefiller = Prefiller(runner, MemoryPrefixCache(cache_bytes), disk)
            needs_cuda = capture is capture_cuda_graph
            if runner.can_be_captured and (self._device.type == "cuda" or not needs_cuda):
                self._capture = capture
        self._memory_estimator = memory.MemoryEstimator.from_model(model, is_fp8=policy.is_fp8)
        self._stream_decoder = None if policy.is_default else StreamDecoder(self._create_stream())

    @property
    def shares_prefixes(self) -> bool:
        return self._prefiller is not None

    @torch.inference_mode()
    def generate(
        self, prompts: Sequence[Sequence[int]], options: GenerationOptions
    ) -> Iterator[GenerationOutput | Failure]:
        """Yield one result per prompt as it finishes. Validation failures are yielded first."""
        arrays = [np.asarray(prompt, dtype=np.int32) for prompt in prompts]
        available_bytes = self._get_available_bytes()
        runnable = {}
        for index, prompt in enumerate(arrays):
            if error := self._validate_prompt(prompt, options.max_output_tokens, available_bytes):
                yield Failure(index, error)
            else:
                runnable[index] = prompt
        if self._prefiller is None:
            for index, prompt in runnable.items():
                yield from _catch_torch_errors([index], self._run_fallback(index, prompt, options))
            return
        if self._stream_decoder:
            outputs = self._stream_decoder.generate_outputs(sort_by_prefix(runnable), options)
            yield from _catch_torch_errors(list(runnable), outputs)
            return
        try:
            rows = sort_by_prefix(runnable)
            while rows:
                batch = self._plan_next_batch(rows, options)
                rows = rows[len(batch.rows) :]
                outputs = self._run_batch(self._prefiller, batch, options)
                yield from _catch_torch_errors([row.index for row in batch.rows], outputs)
        finally:
            self._prefiller.memory_cache.trim_to_limit()
            if self._prefiller.disk_cache:
                self._prefiller.disk_cache.wait_for_writer()

    @torch.inference_mode()
    def compute_losses(
        self, tokens: Sequence[int], on_tokens_scored: Callable[[int], None] | None = None
    ) -> TokenLosses:
        """Compute each token's loss. `on_tokens_scored` receives the size of each scored chunk."""
        token_ids = np.asarray(tokens, dtype=np.int32)
        if self._prefiller:
            self._prefiller.memory_cache.trim_to_limit(0)
        if rejection := self._validate_prompt(token_ids, 0, self._get_available_bytes()):
            raise rejection
        nats, seconds = np.empty((2, len(token_ids) - 1), dtype=np.float32)
        span, stream, cleanup = slice(0), None, ExitStack()
        try:
            if self._prefiller:
                stream = self._create_stream()
                parts = stream.compute_losses(token_ids)
            else:
                model = cleanup.enter_context(self._weights.lock_model())
                input_ids = torch.tensor(token_ids).long().to(self._device)
                parts = compute_full_pass_losses(model, input_ids)
            start_time = time.perf_counter()
            for part in parts:
                span = slice(span.stop, span.stop + len(part))
                nats[span] = part.cpu().numpy()
                seconds[span] = (time.perf_counter() - start_time) / len(part)
                if on_tokens_scored:
                    on_tokens_scored(len(part))
                start_time = time.perf_counter()
        except (RuntimeError, MemoryError) as error:
            raise memory.convert_torch_error(error, size_option="`window_tokens`") from error
        finally:
            cleanup.close()
        return TokenLosses(nats, seconds, stream.store.allocated_bytes if stream else None)

    @torch.inference_mode()
    def _create_stream(self) -> StreamingCache:
        if self._prefiller is None:
            raise InputError(
                f"Leadline cannot bound the cache of this {self._model.config.model_type} model: "
                "it runs through transformers' generate. Omit `cache` and `kv_dtype`.",
                kind="unsupported_cache",
            )
        return StreamingCache(self._prefiller.runner, self._policy)

    def _run_fallback(
        self, index: int, prompt: TokenIds, options: GenerationOptions
    ) -> Iterator[GenerationOutput]:
        with self._weights.lock_model() as model:
            output = generate_with_transformers(model, index, prompt, options)
        yield output

    def _plan_next_batch(
        self, rows: Sequence[SequenceRequest], options: GenerationOptions
    ) -> DecodeBatch:
        available_bytes = self._get_available_bytes()
        batch = plan_batch(take_next_batch(rows, **self._batch_limits))
        while len(batch.rows) > 1 and self._estimate_batch_bytes(batch, options) > available_bytes:
            batch = plan_batch(batch.rows[: len(batch.rows) * 3 // 4])
        return batch

    def _run_batch(
        self, prefiller: Prefiller, batch: DecodeBatch, options: GenerationOptions
    ) -> Iterator[GenerationOutput]:
        cached_by_span = prefiller.find_cached_blocks(batch)
        cached_tokens = sum(block.token_count for blocks in cached_by_span for block in blocks)
        cached_bytes = cached_tokens * self._memory_estimator.kv_token_bytes
        new_bytes = self._estimate_batch_bytes(batch, options) - cached_bytes
        if new_bytes > memory.get_free_bytes(self._device):
            prefiller.memory_cache.trim_to_limit(0)
        logger.debug("Running a batch of %d rows with %d spans", len(batch.rows), len(batch.spans))
        if not options.may_store:
            prefiller = replace(prefiller, disk_cache=None)
        prefilled = prefiller.prefill_batch(batch, cached_by_span, options.on_progress)
        yield from BatchDecoder(
            prefiller.runner,
            prefiller.memory_cache,
            batch,
            prefilled,
            options,
            speculates=self._speculates,
            capture=self._capture,
        ).generate_outputs()

    def _get_available_bytes(self) -> int:
        cached_bytes = self._prefiller.memory_cache.allocated_bytes if self._prefiller else 0
        return memory.get_free_bytes(self._device) + cached_bytes

    def _estimate_batch_bytes(self, batch: DecodeBatch, options: GenerationOptions) -> int:
        kv_tokens = batch.count_peak_kv_tokens(options.max_output_tokens)
        return self._estimate_bytes(kv_tokens, len(batch.rows))

    def _estimate_bytes(self, kv_tokens: int, rows: int = 1) -> int:
        chunk_tokens = self._prefiller.runner.chunk_tokens if self._prefiller else kv_tokens
        return self._memory_estimator.estimate_bytes(
            cached_tokens=kv_tokens, active_tokens=min(kv_tokens, chunk_tokens), rows=rows
        )

    def _validate_prompt(
        self, prompt: TokenIds, output_tokens: int, available_bytes: int
    ) -> LeadlineError | None:
        if not len(prompt):
            return InputError("The prompt is empty. It must have at least one token.")
        if prompt.max() >= self._vocab_size:
            return InputError(
                f"Token id {prompt.max():,} is outside the model's vocabulary of "
                f"{self._vocab_size:,}. Use the model's own tokenizer."
            )

        config = self._model.config.get_text_config()
        table_tokens = getattr(config, "max_position_embeddings", None) or len(prompt)
        if len(prompt) > table_tokens and not getattr(config, "rope_parameters", None):
            return InputError(
                f"This model has no RoPE, and no positions past {table_tokens:,}. "
                "Lower `window_tokens`.",
                kind="no_rope",
            )

        def estimate_prompt_bytes(prompt_tokens: int) -> int:
            total_tokens = prompt_tokens + 1 + 2 * output_tokens
            # An evicting cache is copied where prompts fork.
            kv_tokens = min(total_tokens, 2 * self._policy.count_cached_tokens(total_tokens))
            return self._estimate_bytes(kv_tokens)

        if estimate_prompt_bytes(len(prompt)) <= available_bytes:
            return None
        hint, lengths = "No prompt would fit: lower `max_output_tokens`", range(1, len(prompt))
        if max_tokens := bisect_right(lengths, available_bytes, key=estimate_prompt_bytes):
            hint = f"A prompt of {max_tokens:,} tokens would fit: "
            hint += "lower `budget_tokens` or `window_tokens`"
        return memory.build_out_of_memory_error(
            f"A prompt of {len(prompt):,} tokens with {output_tokens:,} of output",
            estimate_prompt_bytes(len(prompt)),
            available_bytes,
            f"{hint}, or use a smaller model.",
        )


def _catch_torch_errors(
    indices: Sequence[int], outputs: Iterator[GenerationOutput]
) -> Iterator[GenerationOutput | Failure]:
    """Convert a torch error, such as out of memory, to failures, so that later batches run."""
    pending = set(indices)
    try:
        for output in outputs:
            pending.remove(output.index)
            yield output
        return
    except (RuntimeError, MemoryError) as error:
        # Keep only the message: the traceback would keep the batch's tensors alive.
        failure = memory.convert_torch_error(error)
    yield from (Failure(index, failure) for index in sorted(pending))
