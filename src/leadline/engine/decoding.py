"""The decode loop of a batch, with speculative decoding and CUDA graph replay."""

import logging
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from operator import eq

import numpy as np
import torch
from torch import Tensor

from leadline.engine.attention import DecodeStep, SharedBlock, StepInput, pack_step_inputs
from leadline.engine.batching import DecodeBatch, PrefillResult
from leadline.engine.config import GenerationOptions, GenerationOutput
from leadline.engine.model_runner import ModelRunner
from leadline.engine.prefix_cache import KVBlock, MemoryPrefixCache, TokenIds

logger = logging.getLogger(__name__)

_MAX_MATCH_TOKENS = 8
_MIN_MATCH_TOKENS = 2
_CONFIDENT_MATCH_TOKENS = 4
_SHORT_PROPOSAL_TOKENS = 3
_LONG_PROPOSAL_TOKENS = 7
# In decode steps: the cost of verifying one token, and the net loss at which proposals pause.
_PROPOSED_TOKEN_COST = 0.08
_MAX_PENALTY = 1.5
_PENALTY_DECAY_PER_STEP = 0.03


class NgramProposer:
    """Prompt lookup: proposes the tokens that followed an earlier occurrence of the last n-gram.

    It pauses while proposals cost more steps than they save. The penalty is computed from counts,
    not from time, so that decoding is deterministic.
    """

    def __init__(self) -> None:
        self._penalty = 0.0

    def propose_tokens(self, token_ids: TokenIds) -> list[int]:
        """Return the continuation of the last, longest match of the suffix of `token_ids`."""
        if self._penalty > _MAX_PENALTY:
            return []
        ends, matched_tokens = np.flatnonzero(token_ids[:-1] == token_ids[-1]), 1
        while matched_tokens < min(_MAX_MATCH_TOKENS, len(token_ids)):
            longer = ends[ends >= matched_tokens]
            longer = longer[token_ids[longer - matched_tokens] == token_ids[-1 - matched_tokens]]
            if not len(longer):
                break
            ends, matched_tokens = longer, matched_tokens + 1
        if matched_tokens < _MIN_MATCH_TOKENS:
            return []
        is_confident = matched_tokens >= _CONFIDENT_MATCH_TOKENS
        length = _LONG_PROPOSAL_TOKENS if is_confident else _SHORT_PROPOSAL_TOKENS
        proposed_ids: list[int] = token_ids[ends[-1] + 1 :][:length].tolist()
        return proposed_ids

    def record_acceptance(self, proposed_count: int, accepted_count: int) -> None:
        penalty = self._penalty + proposed_count * _PROPOSED_TOKEN_COST - accepted_count
        self._penalty = max(0.0, penalty - _PENALTY_DECAY_PER_STEP)


GraphCapture = Callable[[Callable[[], Tensor], torch.device], Callable[[], Tensor]]
"""Records the tensor operations of a function, and returns a function that replays them."""

# torch allows one capture at a time per process.
_capture_lock = threading.Lock()
# Streams are reused, since cuBLAS allocates a 32 MB workspace per stream, which a graph uses.
_idle_streams: dict[torch.device, list[torch.cuda.Stream]] = defaultdict(list)


def capture_cuda_graph(run: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """Capture `run`. This thread must have run the model, since libraries initialize lazily."""
    # The outer stream is restored here, since torch does not restore it when a capture fails.
    with _capture_lock, torch.cuda.device(device), torch.cuda.stream(torch.cuda.current_stream()):
        idle = _idle_streams[device]
        stream = idle.pop() if idle else torch.cuda.Stream()  # type: ignore[no-untyped-call]
        graph = torch.cuda.CUDAGraph()
        weakref.finalize(graph, idle.append, stream)
        # The disk cache's writer thread may be copying from the device concurrently.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            output = run()

    def replay() -> Tensor:
        graph.replay()
        return output

    return replay


class CapturedStep:
    """A replayable step: one token for each of a fixed set of rows, over their full tails.

    A finished row repeats its last step, which rewrites identical KV states.
    """

    def __init__(
        self,
        runner: ModelRunner,
        shared: Sequence[SharedBlock],
        tails: Tensor,
        step_inputs: Sequence[StepInput],
        capture: GraphCapture,
    ) -> None:
        self._tails = tails
        self._step_inputs = {step_input.row: step_input for step_input in step_inputs}
        self._inputs = inputs = pack_step_inputs(step_inputs).to(runner.device)
        extra_tokens = tails.shape[4] - min(step_input.column for step_input in step_inputs)

        def run() -> Tensor:
            step = DecodeStep(shared, tails, step_inputs, inputs, extra_tokens)
            return runner.predict_tokens(step, inputs[0], inputs[1], len(step_inputs))

        self._replay = capture(run, runner.device)

    def can_replay(self, tails: Tensor, step_inputs: Sequence[StepInput]) -> bool:
        """Return False once `tails` is reallocated or three quarters of the rows have finished."""
        return tails is self._tails and 4 * len(step_inputs) > len(self._step_inputs)

    def predict_next_tokens(self, step_inputs: Sequence[StepInput]) -> list[int]:
        self._step_inputs |= {step_input.row: step_input for step_input in step_inputs}
        self._inputs.copy_(pack_step_inputs(list(self._step_inputs.values())))
        by_row = dict(zip(self._step_inputs, self._replay().tolist(), strict=True))
        return [by_row[step_input.row] for step_input in step_inputs]


_INITIAL_OUTPUT_COLUMNS = 64
# A capture costs about two steps, so short outputs skip it.
_MIN_STEPS_TO_CAPTURE = 8


@dataclass(slots=True)
class _SequenceState:
    """A row whose tail starts at `start`. After a step, all but its last token are cached."""

    row_index: int
    prompt: TokenIds
    start: int
    output_ids: list[int] = field(default_factory=list)
    is_finished: bool = False

    def build_step_input(self, proposed_ids: Sequence[int] = ()) -> StepInput:
        if not self.output_ids:
            return StepInput(self.row_index, 0, self.start, self.prompt[self.start :].tolist())
        position = len(self.prompt) + len(self.output_ids) - 1
        token_ids = [self.output_ids[-1], *proposed_ids]
        return StepInput(self.row_index, position - self.start, position, token_ids)

    def get_token_ids(self) -> TokenIds:
        return np.concatenate([self.prompt, np.array(self.output_ids, dtype=np.int32)])


class BatchDecoder:
    def __init__(
        self,
        runner: ModelRunner,
        memory_cache: MemoryPrefixCache,
        batch: DecodeBatch,
        prefilled: PrefillResult,
        options: GenerationOptions,
        *,
        speculates: bool,
        capture: GraphCapture | None,
    ) -> None:
        self._runner, self._memory_cache = runner, memory_cache
        self._batch, self._options = batch, options
        self._prefilled, self._capture = prefilled, capture
        self._proposer = NgramProposer() if speculates else None
        self._graph: CapturedStep | None = None
        self._rows = [
            _SequenceState(row_index, row.token_ids, chain[-1].end if chain else 0)
            for row_index, (row, chain) in enumerate(zip(batch.rows, prefilled.chains, strict=True))
        ]
        tail_tokens = max(len(row.prompt) - row.start for row in self._rows)
        self._max_columns = tail_tokens + options.max_output_tokens
        self._tails = runner.allocate_kv_states(0, len(self._rows))
        self._grow_tails(tail_tokens + _INITIAL_OUTPUT_COLUMNS)

    def generate_outputs(self) -> Iterator[GenerationOutput]:
        running: list[_SequenceState] = []
        for rows in self._iter_prompt_chunks():
            predicted_ids = self._predict_next_tokens([row.build_step_input() for row in rows])
            running += yield from self._append_tokens(rows, predicted_ids)
        while running:
            if self._proposer and len(running) == 1:
                predicted_ids = [self._run_speculative_step(self._proposer, running[0])]
            else:
                predicted_ids = self._run_decode_step(running)
            running = yield from self._append_tokens(running, predicted_ids)

    def _iter_prompt_chunks(self) -> Iterator[list[_SequenceState]]:
        first = tokens = 0
        for row in self._rows:
            tail_tokens = len(row.prompt) - row.start
            if tokens and tokens + tail_tokens > self._runner.chunk_tokens:
                yield self._rows[first : row.row_index]
                first, tokens = row.row_index, 0
            tokens += tail_tokens
        yield self._rows[first:]

    def _append_tokens(
        self, rows: Sequence[_SequenceState], predicted_ids: Sequence[Sequence[int]]
    ) -> Generator[GenerationOutput, None, list[_SequenceState]]:
        """Append each row's tokens, yield the finished outputs, and return the running rows."""
        running, options = [], self._options
        for row, token_ids in zip(rows, predicted_ids, strict=True):
            index = self._batch.rows[row.row_index].index
            for token_id in token_ids:
                if token_id in options.eos_token_ids:
                    row.is_finished = True
                    break
                row.output_ids.append(token_id)
                if options.on_token:
                    options.on_token(index, token_id)
            if not row.is_finished and len(row.output_ids) < options.max_output_tokens:
                running.append(row)
                continue
            if len(self._rows) == 1:
                self._cache_sequence(row)
            cached_tokens = self._prefilled.cached_tokens[row.row_index]
            yield GenerationOutput(index, row.output_ids, not row.is_finished, cached_tokens)
        return running

    def _cache_sequence(self, row: _SequenceState) -> None:
        """Cache the prompt and its output, which are the prefix of a chat's next prompt."""
        token_ids = row.get_token_ids() if row.is_finished else row.get_token_ids()[:-1]
        states = self._tails[:, :, 0, :, : len(token_ids) - row.start].clone()
        chain = [*self._prefilled.chains[0], KVBlock(row.start, states)]
        self._memory_cache.add_prefix(token_ids, chain)

    def _run_decode_step(self, rows: Sequence[_SequenceState]) -> list[list[int]]:
        step_inputs = [row.build_step_input() for row in rows]
        if self._capture is None or self._options.max_output_tokens < _MIN_STEPS_TO_CAPTURE:
            return self._predict_next_tokens(step_inputs)
        self._ensure_capacity(step_inputs)
        if self._graph is None or not self._graph.can_replay(self._tails, step_inputs):
            self._graph = None  # Free its memory before the next capture.
            try:
                self._graph = CapturedStep(
                    self._runner, self._prefilled.shared, self._tails, step_inputs, self._capture
                )
            except RuntimeError as error:  # An error that is not due to the capture recurs below.
                logger.info("CUDA graph capture failed; decoding eagerly: %s", str(error))
                self._capture = None
                return self._predict_next_tokens(step_inputs)
        return [[token_id] for token_id in self._graph.predict_next_tokens(step_inputs)]

    def _run_speculative_step(self, proposer: NgramProposer, row: _SequenceState) -> list[int]:
        """Return the accepted proposals and one more token. Later steps overwrite the rest."""
        remaining_tokens = self._options.max_output_tokens - len(row.output_ids) - 1
        proposed_ids = proposer.propose_tokens(row.get_token_ids())[:remaining_tokens]
        step_input = row.build_step_input(proposed_ids)
        predicted_ids = self._run_forward([step_input], keep=len(proposed_ids) + 1)
        accepted = sum(takewhile(bool, map(eq, proposed_ids, predicted_ids)))
        proposer.record_acceptance(len(proposed_ids), accepted)
        return predicted_ids[: accepted + 1]

    def _predict_next_tokens(self, step_inputs: Sequence[StepInput]) -> list[list[int]]:
        ends = torch.tensor(list(accumulate(len(x.token_ids) for x in step_inputs)))
        predicted_ids = self._run_forward(step_inputs, (ends - 1).to(self._runner.device))
        return [[token_id] for token_id in predicted_ids]

    def _run_forward(self, step_inputs: Sequence[StepInput], keep: torch.Tensor | int) -> list[int]:
        self._ensure_capacity(step_inputs)
        inputs = pack_step_inputs(step_inputs).to(self._runner.device)
        step = DecodeStep(self._prefilled.shared, self._tails, step_inputs, inputs)
        return self._runner.predict_tokens(step, inputs[0], inputs[1], keep).tolist()

    def _ensure_capacity(self, step_inputs: Sequence[StepInput]) -> None:
        columns = max(x.column + len(x.token_ids) for x in step_inputs)
        if columns > self._tails.shape[4]:
            self._grow_tails(2 * columns)

    def _grow_tails(self, columns: int) -> None:
        """Reallocate the tails. They grow on demand, since most outputs end far below the cap."""
        columns = min(columns, self._max_columns)
        # Zeroed, since masked columns still enter the matrix products.
        grown = self._runner.allocate_kv_states(columns, len(self._rows)).zero_()
        grown[..., : self._tails.shape[4], :] = self._tails
        self._tails = grown
