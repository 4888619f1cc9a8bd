"""Group prompts into batches with a tree of shared prefixes, and prefill those prefixes."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch

from leadline.core.model import ProgressCallback
from leadline.engine.attention import PrefillStep, SharedBlock
from leadline.engine.model_runner import ModelRunner
from leadline.engine.prefix_cache import (
    DiskPrefixCache,
    KVBlock,
    MemoryPrefixCache,
    TokenIds,
    count_common_prefix,
    slice_blocks,
)

logger = logging.getLogger(__name__)

# The maximum number of prompt tokens in a row's tail. Tails are padded to one length.
MAX_TAIL_TOKENS = 256
# A span adds an attention call per layer and step, so it must save this many prefill tokens.
_MIN_SAVED_TOKENS = 128


@dataclass(frozen=True, slots=True)
class SequenceRequest:
    """The prompt at `index`. Its first `shared_tokens` equal those of the preceding row."""

    index: int
    token_ids: TokenIds
    shared_tokens: int


@dataclass(frozen=True, slots=True)
class SharedSpan:
    """Positions [`start`, `end`), at which `rows` of a batch have identical tokens."""

    start: int
    end: int
    rows: range


@dataclass(frozen=True, slots=True)
class DecodeBatch:
    """`spans` form a tree, parents first. No span includes the last token of a row."""

    rows: Sequence[SequenceRequest]
    spans: Sequence[SharedSpan]

    def count_peak_kv_tokens(self, output_tokens: int) -> int:
        """Count the KV cache's peak size in tokens. Tails count twice, since growth copies them."""
        unshared_tokens = [len(row.token_ids) for row in self.rows]
        for span in self.spans:
            # The end of a single row's span may move to its tail.
            movable_tokens = MAX_TAIL_TOKENS if len(span.rows) == 1 < len(self.rows) else 0
            for row in span.rows:
                unshared_tokens[row] -= max(0, span.end - span.start - movable_tokens)
        tail_tokens = len(self.rows) * (max(unshared_tokens) + output_tokens)
        return sum(span.end - span.start for span in self.spans) + 2 * tail_tokens


def sort_by_prefix(prompts: Mapping[int, TokenIds]) -> list[SequenceRequest]:
    """Sort `prompts` so that those with a common prefix are adjacent."""
    order = sorted(prompts, key=lambda index: prompts[index].tobytes())
    shared = [0, *(count_common_prefix(prompts[a], prompts[b]) for a, b in pairwise(order))]
    return [
        SequenceRequest(i, prompts[i], tokens) for i, tokens in zip(order, shared, strict=False)
    ]


def take_next_batch(
    rows: Sequence[SequenceRequest], *, max_rows: int, max_tokens: int
) -> Sequence[SequenceRequest]:
    """Select the next rows. Past `max_tokens`, only short suffixes join, to bound latency."""
    tokens = len(rows[0].token_ids)
    for count, row in enumerate(rows[1:max_rows], start=1):
        new_tokens = len(row.token_ids) - row.shared_tokens
        tokens += new_tokens
        if tokens > max_tokens and new_tokens > MAX_TAIL_TOKENS:
            return rows[:count]
    return rows[:max_rows]


def plan_batch(rows: Sequence[SequenceRequest]) -> DecodeBatch:
    spans = []
    branches = [(range(len(rows)), 0)]
    while branches:
        members, start = branches.pop()
        shared = [rows[member].shared_tokens for member in members[1:]]
        end = min([*shared, *(len(rows[member].token_ids) - 1 for member in members)])
        tokens = end - start
        is_worthwhile = tokens > MAX_TAIL_TOKENS or tokens * len(shared) >= _MIN_SAVED_TOKENS
        # The prefix of all rows is always a span, since the caches supply only spans.
        if is_worthwhile or (tokens > 0 and len(members) == len(rows)):
            spans.append(SharedSpan(start, end, members))
            start = end
        if shared:
            fork_tokens = min(shared)
            forks = [member for member in members[1:] if rows[member].shared_tokens == fork_tokens]
            edges = [members.start, *forks, members.stop]
            branches += [(range(*edge), start) for edge in reversed(list(pairwise(edges)))]
    return DecodeBatch(rows, spans)


# Shorter cached blocks are copied into one, which saves an attention call per step.
_MIN_VIEW_TOKENS = 1024


@dataclass(frozen=True, slots=True)
class PrefillResult:
    """By row: `chains`, its blocks from position 0, and `cached_tokens`, the tokens it reused."""

    shared: list[SharedBlock]
    chains: list[list[KVBlock]]
    cached_tokens: list[int]


@dataclass(frozen=True, slots=True)
class Prefiller:
    runner: ModelRunner
    memory_cache: MemoryPrefixCache
    disk_cache: DiskPrefixCache | None

    def find_cached_blocks(self, batch: DecodeBatch) -> list[list[KVBlock]]:
        """Return each span's blocks from the memory cache. The references survive eviction."""
        match_prefix = self.memory_cache.match_prefix
        return [
            slice_blocks(match_prefix(batch.rows[span.rows[0]].token_ids), span.start, span.end)
            for span in batch.spans
        ]

    def prefill_batch(
        self,
        batch: DecodeBatch,
        cached_by_span: list[list[KVBlock]],
        on_progress: ProgressCallback | None,
    ) -> PrefillResult:
        """Prefill every span. Consumes `cached_by_span`, so that copied blocks can be freed."""
        result = PrefillResult([], [[] for _ in batch.rows], [0] * len(batch.rows))
        total_tokens = sum(span.end - span.start for span in batch.spans)
        done_tokens = 0

        def report_progress(tokens: int) -> None:
            nonlocal done_tokens
            done_tokens += tokens
            if on_progress:
                on_progress("Reading tokens", done_tokens, total_tokens)

        for span in batch.spans:
            token_ids = batch.rows[span.rows[0]].token_ids[: span.end]
            cached_blocks = self._extend_from_disk(token_ids, span.start, cached_by_span.pop(0))
            cached_end = _get_end_position(cached_blocks, span.start)
            # A single row's last tokens move to its tail, whose forward pass runs anyway.
            if len(span.rows) == 1 and span.end - cached_end <= MAX_TAIL_TOKENS:
                token_ids = token_ids[:cached_end]
            prefill_tokens = len(token_ids) - cached_end
            done_tokens += span.end - span.start - prefill_tokens
            logger.debug(
                "Prefix cache has %d tokens; prefilling %d", cached_end - span.start, prefill_tokens
            )

            past, start_time = result.chains[span.rows[0]], time.perf_counter()
            blocks = self._compute_blocks(past, cached_blocks, token_ids, report_progress)
            if blocks:
                self.memory_cache.add_prefix(token_ids, past + blocks)
            if self.disk_cache and prefill_tokens:
                prefill_s = time.perf_counter() - start_time
                self.disk_cache.save_if_worthwhile(
                    token_ids, past + blocks, prefill_tokens=prefill_tokens, prefill_s=prefill_s
                )
            result.shared.extend(SharedBlock(block, span.rows) for block in blocks)
            for row in span.rows:
                result.chains[row] += blocks
                result.cached_tokens[row] += len(token_ids) - span.start
            result.cached_tokens[span.rows[0]] -= prefill_tokens
        return result

    def _extend_from_disk(
        self, token_ids: TokenIds, start: int, cached_blocks: list[KVBlock]
    ) -> list[KVBlock]:
        cached_end = _get_end_position(cached_blocks, start)
        if self.disk_cache is None or len(token_ids) - cached_end <= MAX_TAIL_TOKENS:
            return cached_blocks
        matched = self.disk_cache.match_prefix(token_ids, cached_end)
        saved = slice_blocks(matched, cached_end, len(token_ids))
        return cached_blocks + [KVBlock(x.start, x.states.to(self.runner.device)) for x in saved]

    def _compute_blocks(
        self,
        past: Sequence[KVBlock],
        cached_blocks: list[KVBlock],
        token_ids: TokenIds,
        report_progress: Callable[[int], None],
    ) -> list[KVBlock]:
        """Return blocks from the end of `past` to the end of `token_ids`, reusing the cached."""
        end = len(token_ids)
        cached_end = _get_end_position(cached_blocks, _get_end_position(past, 0))
        views: list[KVBlock] = []
        for cached in cached_blocks:
            # Each view is longer than all that follows it, which keeps a chat's chain short.
            if cached.end < end and cached.token_count < max(_MIN_VIEW_TOKENS, end - cached.end):
                break
            views.append(cached)
        past = [*past, *views]
        start = _get_end_position(past, 0)
        if start == end:
            return views

        runner = self.runner
        block = KVBlock(start, runner.allocate_kv_states(end - start))
        for cached in cached_blocks[len(views) :]:
            slice_blocks([block], cached.start, cached.end)[0].states.copy_(cached.states)
        for first in range(cached_end, end, runner.chunk_tokens):
            span = range(first, min(first + runner.chunk_tokens, end))
            chunk = torch.tensor(token_ids[first : span.stop], device=runner.device).long()
            positions = torch.arange(first, span.stop, device=runner.device)
            [target] = slice_blocks([block], first, span.stop)
            step = PrefillStep(
                past + slice_blocks([block], 0, first), target.states, positions, span
            )
            runner.run_prefill(step, chunk, positions)
            if runner.device.type != "cpu":
                # Synchronizing the device would fail while another thread captures a graph.
                torch.accelerator.current_stream(runner.device).synchronize()
            report_progress(len(span))
        return [*views, block]


def _get_end_position(chain: Sequence[KVBlock], default: int) -> int:
    return chain[-1].end if chain else default
