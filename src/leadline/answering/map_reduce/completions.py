"""Fetch the completions of a sweep through a disk cache, so that a rerun repeats only failures."""

import hashlib
import json
import logging
import os
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

from leadline.core.errors import InputError
from leadline.core.model import Completion, Failure, FinishReason, ProgressCallback, Prompt, Usage
from leadline.core.paths import COMPLETION_CACHE_NAME, get_data_directory
from leadline.core.serialization import read_record, write_record
from leadline.models.client import ZERO_USAGE, CountedPrompt, ModelClient

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
MAX_CACHE_BYTES = 128 << 20
# A provider can change a hosted model without renaming it.
CACHE_TTL_S = 7 * 24 * 3600
_BLOCK_BYTES = 4096


@dataclass(frozen=True, slots=True)
class CachedCompletion:
    """A stored completion. `output_tokens` is the output cap of its request."""

    text: str
    finish: FinishReason
    output_tokens: int


class CompletionCache:
    """Stores one file per record. An I/O error or a damaged record is only a cache miss."""

    @cached_property
    def _directory(self) -> Path:
        return get_data_directory(COMPLETION_CACHE_NAME)

    def read_entry[T](self, name: str, record_type: type[T]) -> T | None:
        try:
            path = self._directory / f"{name}.json"
            if time.time() - path.stat().st_mtime < CACHE_TTL_S:
                return read_record(path, record_type, FORMAT_VERSION, hint="")
        except FileNotFoundError:
            pass
        except (InputError, OSError) as error:
            logger.debug("Cannot read from the completion cache: %s", error)
        return None

    def write_entry(self, name: str, record: object) -> None:
        try:
            write_record(self._directory / f"{name}.json", record, FORMAT_VERSION)
        except (InputError, OSError) as error:
            logger.info("Cannot write to the completion cache: %s", error)

    def evict_entries(self) -> None:
        """Delete expired entries, and the oldest entries beyond `MAX_CACHE_BYTES`."""
        try:
            files = []
            for entry in os.scandir(self._directory):
                with suppress(OSError):  # Another process may have deleted it.
                    files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
            total_bytes = 0
            for modified_time, size_bytes, path in sorted(files, reverse=True):
                total_bytes += max(size_bytes, _BLOCK_BYTES)
                if total_bytes > MAX_CACHE_BYTES or time.time() - modified_time >= CACHE_TTL_S:
                    Path(path).unlink(missing_ok=True)
        except (InputError, OSError) as error:
            logger.info("Cannot evict from the completion cache: %s", error)


@dataclass(frozen=True, slots=True)
class SweepRequest(CountedPrompt):
    """`cache_key` hashes the model setup and the entire prompt, so it matches no other text."""

    cache_key: str


class CompletionFetcher:
    """Serves the sweeps of one batch. Prompts that contain `private_sources` are never cached."""

    def __init__(
        self, client: ModelClient, private_sources: set[str], on_progress: ProgressCallback | None
    ) -> None:
        self.model, self.output_tokens = client.model, client.limits.output_tokens
        self.cache = CompletionCache()
        self.can_cache_all = client.may_store and not private_sources
        self.uncached_tokens = 0
        self._client, self._private_sources = client, private_sources
        self._on_progress = on_progress
        self._results: dict[str, Completion | Failure] = {}
        self._unreported_usages: dict[str, Usage] = {}
        self._cache_hits: set[str] = set()

    def build_request(self, prompt: Prompt, sources: Iterable[str]) -> SweepRequest:
        may_store = self._client.may_store and self._private_sources.isdisjoint(sources)
        prompt = replace(prompt, may_store=may_store)
        serialized = json.dumps([asdict(self.model.setup), prompt.messages])
        key = hashlib.sha256(serialized.encode()).hexdigest()[:40]
        # Counting on the server would cost a round trip per shard.
        return SweepRequest(prompt, self.model.count(prompt, offline=True), key)

    def is_cached(self, request: SweepRequest) -> bool:
        """Return whether the disk cache has a completion for `request`, and load it if so."""
        key = request.cache_key
        if request.prompt.may_store and key not in self._results:
            cached = self.cache.read_entry(key, CachedCompletion)
            if cached and (cached.finish == "stop" or cached.output_tokens >= self.output_tokens):
                self._results[key] = Completion(0, cached.text, cached.finish, ZERO_USAGE)
                self._cache_hits.add(key)
        return key in self._cache_hits

    def fetch_completions(self, requests: Collection[SweepRequest], description: str) -> None:
        """Send the `requests` that have no result as one batch, and cache each completion."""
        pending = {
            request.cache_key: request
            for request in requests
            if not self.is_cached(request) and request.cache_key not in self._results
        }
        completed_count = len(requests) - len(pending)

        def report_progress(step: str = "", step_index: int = 0, step_count: int = 0) -> None:
            if self._on_progress and pending and not step:
                self._on_progress(description, completed_count, len(requests))
            elif self._on_progress and step_count != len(pending):
                # A local model prefills many shards before it completes one.
                status = f"{description}: {completed_count:,} of {len(requests):,}. {step}"
                self._on_progress(status, step_index, step_count)

        report_progress()
        prompts = {key: request.prompt for key, request in pending.items()}
        results = self._client.complete_prompts(prompts, self.output_tokens, None, report_progress)
        for key, result in results:
            self._results[key] = result
            if isinstance(result, Completion):
                self._record_completion(pending[key], result)
            completed_count += 1
            report_progress()

    def get_result(self, request: SweepRequest) -> tuple[Completion | Failure, Usage]:
        """Return the result of a fetched `request`. Its usage is reported only the first time."""
        key = request.cache_key
        return self._results[key], self._unreported_usages.pop(key, ZERO_USAGE)

    def _record_completion(self, request: SweepRequest, result: Completion) -> None:
        self._unreported_usages[request.cache_key] = result.usage
        self.uncached_tokens += request.count.tokens
        is_usable = result.text.strip() and result.finish in ("stop", "output_cap")
        if is_usable and request.prompt.may_store:
            record = CachedCompletion(result.text, result.finish, self.output_tokens)
            self.cache.write_entry(request.cache_key, record)
