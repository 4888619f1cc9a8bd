"""Run a batch's requests concurrently, in an order that reuses the server's prompt cache."""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, chain
from queue import Empty, SimpleQueue

from leadline.core import errors
from leadline.core.cancellation import (
    POLL_INTERVAL_S,
    CancellationToken,
    raise_if_canceled,
    sleep_unless_canceled,
)
from leadline.core.model import (
    Completion,
    Failure,
    FinishReason,
    ProgressCallback,
    Prompt,
    TextCallback,
    TextCounter,
    Usage,
)
from leadline.models.admission import AdmissionQueue
from leadline.models.counters import HeuristicTokenCounter
from leadline.models.endpoint import Endpoint
from leadline.models.errors import BrokenStreamError, build_timeout_error
from leadline.models.reasoning import ReasoningFilter
from leadline.models.request import StreamChunk, get_cacheable_parts, join_surrogate_pairs

logger = logging.getLogger(__name__)

_PREFIX_HISTORY_SIZE = 1024


class PromptCachePlanner:
    """Cache writes cost extra, so only a prefix that is likely to recur is cached."""

    def __init__(self) -> None:
        self._recent_hashes: deque[int] = deque(maxlen=_PREFIX_HISTORY_SIZE)
        self._lock = threading.Lock()

    def group_prompts(
        self, prompts: Sequence[Prompt], counter: TextCounter, min_tokens: int
    ) -> list[tuple[int, list[int]]]:
        """Group `prompts` by prefix. Return each group's cached part count and prompt indices.

        A prompt without a cacheable prefix forms its own group, and so waits for no other.
        """
        parts = [get_cacheable_parts(prompt) for prompt in prompts]
        # By prompt, the hash of its first 0, 1, 2, ... parts.
        all_hashes = [list(accumulate(x, lambda *pair: hash(pair), initial=0)) for x in parts]
        use_counts = Counter(chain.from_iterable(all_hashes))
        with self._lock:
            use_counts.update(set(self._recent_hashes))
            self._recent_hashes.extend({hashes[-1] for hashes in all_hashes})

        is_cacheable: dict[int, bool] = {}
        groups: dict[tuple[int, int], list[int]] = {}
        for index, hashes in enumerate(all_hashes):
            depth = max(d for d, value in enumerate(hashes) if d == 0 or use_counts[value] > 1)
            if len(prompts) == 1:
                # The next question reuses the prefix; a chat's next turn reuses the history.
                is_prefix_unique = bool(prompts[0].history) or not prompts[0].may_repeat
                depth = max(depth, len(parts[index]) - is_prefix_unique)
            if (prefix_hash := hashes[depth]) not in is_cacheable:
                prefix_tokens = sum(counter.count_texts(parts[index][:depth]))
                is_cacheable[prefix_hash] = prefix_tokens >= min_tokens
            key = (depth, prefix_hash) if is_cacheable[prefix_hash] else (0, index)
            groups.setdefault(key, []).append(index)
        return [(depth, indices) for (depth, _), indices in groups.items()]


_MAX_CHARS_PER_TOKEN = 1000

EventQueue = SimpleQueue[tuple["InFlightRequest", str | Completion | Failure | BaseException]]


class InFlightRequest:
    """The state of one request, shared by its worker thread and the scheduler."""

    def __init__(self, index: int, events: EventQueue, admission: AdmissionQueue) -> None:
        self.index = index
        self.text_chunks: list[str] = []
        self.has_started = False
        self.last_activity_time = math.inf  # The timeout starts on admission.
        self.token = CancellationToken()
        self._events, self._admission = events, admission

    def suspend_timeout(self) -> None:
        self.last_activity_time = math.inf

    def start_timeout(self) -> None:
        self.last_activity_time = time.monotonic()

    def collect_completion(
        self, chunks: Iterator[StreamChunk], max_output_tokens: int, reasoning: ReasoningFilter
    ) -> Completion:
        finish: FinishReason | None = None
        usage, reasoning_tokens, character_count, has_ended = Usage(), None, 0, False
        raw_texts, block_reason = [], None
        for chunk in join_surrogate_pairs(chunks):
            raise_if_canceled()
            character_count += len(chunk.text) or chunk.is_reasoning
            if character_count > _MAX_CHARS_PER_TOKEN * max_output_tokens:
                finish = "output_cap"  # The server ignores the cap, and might never stop.
                break
            if chunk.is_reasoning:
                reasoning.mark_separate_reasoning()
            if chunk.text or chunk.is_reasoning:
                raw_texts.append(chunk.text)
                self._record_activity(reasoning.add_text(chunk.text))
            finish, has_ended = finish or chunk.finish, has_ended or chunk.is_last
            block_reason = block_reason or chunk.block_reason
            if chunk.usage and chunk.usage.prompt_tokens != 0:  # 0 means unreported.
                usage, reasoning_tokens = chunk.usage, chunk.reasoning_tokens
        if finish is None:
            if not has_ended:
                raise BrokenStreamError
            # Without a finish reason, only the length shows whether the cap was reached.
            [estimated_tokens] = HeuristicTokenCounter().count_texts(["".join(raw_texts)])
            is_short = (usage.output_tokens or estimated_tokens) < max_output_tokens
            finish = "stop" if is_short else "output_cap"
        self._record_activity(reasoning.finish_response(finish))
        text = reasoning.answer
        if finish == "stop" and not text.strip():
            finish = "other"
        return Completion(self.index, text, finish, usage, reasoning_tokens, block_reason)

    def _record_activity(self, text: str) -> None:
        """Record output from the model. Empty `text` denotes reasoning."""
        self.last_activity_time = self._admission.last_output_time = time.monotonic()
        if text:
            self.text_chunks.append(text)
        if text or not self.has_started:
            self.has_started = True
            self._events.put((self, text))

    def wait_to_retry(self, wait_s: float) -> bool:
        """Sleep for `wait_s`. Return False at once if a retry would repeat emitted text."""
        if self.text_chunks:
            return False
        self.suspend_timeout()
        sleep_unless_canceled(wait_s)
        return True

    def create_follow_up(self) -> "InFlightRequest":
        """Create a request whose output is discarded. The server may queue it again."""
        self.has_started, self.last_activity_time = False, time.monotonic()
        return InFlightRequest(self.index, SimpleQueue(), self._admission)


# These would recur for every prompt, so the rest of the batch is not sent.
_FATAL_ERRORS = (
    errors.AuthenticationError,
    errors.NoCreditError,
    errors.APINotServedError,
    errors.UnknownModelError,
    errors.ServerUnreachableError,
)
_TRANSIENT_ERRORS = (
    errors.StreamInterruptedError,
    errors.MalformedResponseError,
    errors.RateLimitError,
    errors.InternalServerError,
    errors.RequestTimeoutError,
)
_MAX_CONSECUTIVE_ERRORS = 16
_WAIT_NOTICE_DELAY_S = 5.0


class RequestScheduler:
    def __init__(
        self,
        groups: Sequence[Sequence[int]],
        execute_request: Callable[[InFlightRequest], Completion | Failure],
        endpoint: Endpoint,
        admission: AdmissionQueue,
        max_prefixes: int,
    ) -> None:
        """`max_prefixes` is the number of prefixes that the server warms without evicting one."""
        self._pending_groups = deque(list(group) for group in groups)
        self._request_count = sum(map(len, groups))
        self._execute_request = execute_request
        self._endpoint, self._admission, self._max_prefixes = endpoint, admission, max_prefixes
        self._events: EventQueue = SimpleQueue()
        self._active_requests: set[InFlightRequest] = set()
        self._followers: dict[InFlightRequest, list[int]] = {}
        self._consecutive_errors = 0
        self._first_timeout_time = math.inf
        self._wait_notice_time = time.monotonic() + _WAIT_NOTICE_DELAY_S
        self._fatal_error: errors.LeadlineError | None = None

    def run_requests(
        self, on_text: TextCallback | None, on_progress: ProgressCallback | None
    ) -> Iterator[Completion | Failure]:
        try:
            for completed_count in range(1, self._request_count + 1):
                result = self._wait_for_result(on_text, on_progress)
                if on_progress and self._request_count > 1 and isinstance(result, Completion):
                    on_progress("Asking the model", completed_count, self._request_count)
                yield result
        finally:
            for request in self._active_requests:
                request.token.cancel()

    def _wait_for_result(
        self, on_text: TextCallback | None, on_progress: ProgressCallback | None
    ) -> Completion | Failure:
        while True:
            raise_if_canceled()
            if self._fatal_error and self._pending_groups:
                index, *rest = self._pending_groups.popleft()
                self._pending_groups.extendleft([other] for other in rest)
                return Failure(index, self._fatal_error)
            self._start_pending_requests()
            if self._events.empty() and (timed_out := self._find_timed_out_request()):
                timed_out.token.cancel()
                logger.info("Request %d timed out", timed_out.index)
                error, text = build_timeout_error(self._endpoint), "".join(timed_out.text_chunks)
                return self._finish_request(timed_out, Failure(timed_out.index, error, text))
            try:
                request, event = self._events.get(timeout=POLL_INTERVAL_S)
            except Empty:
                if on_progress and time.monotonic() > self._wait_notice_time:
                    self._wait_notice_time = math.inf
                    on_progress("Waiting for the model", 0, 0)
                continue
            if request not in self._active_requests:
                continue
            if isinstance(event, BaseException):
                raise event
            if not isinstance(event, str):
                return self._finish_request(request, event)
            self._enqueue_followers(request)  # The prefix is cached once output has started.
            if on_text and event:
                self._wait_notice_time = math.inf
                on_text(request.index, event)

    def _start_pending_requests(self) -> None:
        while self._pending_groups and len(self._active_requests) < self._endpoint.concurrency:
            if len(self._followers) >= self._max_prefixes:
                return
            leader, *followers = self._pending_groups.popleft()
            request = InFlightRequest(leader, self._events, self._admission)
            self._active_requests.add(request)
            if followers:
                self._followers[request] = followers
            threading.Thread(target=self._run_worker, args=(request,), daemon=True).start()

    def _run_worker(self, request: InFlightRequest) -> None:
        try:
            with request.token.activate():
                self._events.put((request, self._execute_request(request)))
        except BaseException as error:
            self._events.put((request, error))

    def _enqueue_followers(self, leader: InFlightRequest) -> None:
        followers = self._followers.pop(leader, [])
        self._pending_groups.extendleft([index] for index in reversed(followers))

    def _finish_request(
        self, request: InFlightRequest, result: Completion | Failure
    ) -> Completion | Failure:
        self._active_requests.remove(request)
        if isinstance(result, Completion):
            self._consecutive_errors = 0
            self._first_timeout_time = self._wait_notice_time = math.inf
            self._enqueue_followers(request)
            return result
        if request in self._followers:  # Nothing was cached, so promote the next follower.
            self._pending_groups.appendleft(self._followers.pop(request))
        if self._should_abort_batch(result.error):
            logger.info("Aborting the batch (%s)", result.error.kind)
            self._fatal_error = result.error
        return result

    def _should_abort_batch(self, error: errors.LeadlineError) -> bool:
        self._consecutive_errors += isinstance(error, _TRANSIENT_ERRORS)
        if isinstance(error, errors.RequestTimeoutError):
            # One timeout may be due to its prompt. A second, later one is due to the server.
            self._first_timeout_time = min(self._first_timeout_time, time.monotonic())
            if time.monotonic() - self._first_timeout_time >= self._endpoint.timeout_s:
                return True
        has_repeated_errors = self._consecutive_errors >= _MAX_CONSECUTIVE_ERRORS
        return has_repeated_errors or isinstance(error, _FATAL_ERRORS)

    def _find_timed_out_request(self) -> InFlightRequest | None:
        """Find an expired request. An unstarted one may be queued, so it waits while others run."""
        cutoff_time = time.monotonic() - self._endpoint.timeout_s
        is_serving = self._admission.last_output_time >= cutoff_time
        expired = (r for r in self._active_requests if r.last_activity_time < cutoff_time)
        return next((r for r in expired if r.has_started or not is_serving), None)
