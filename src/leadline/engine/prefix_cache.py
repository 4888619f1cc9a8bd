"""LRU caches of KV blocks, in memory and on disk, keyed by token prefix."""

import hashlib
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock, Thread
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from leadline.core.errors import LeadlineError
from leadline.core.paths import open_atomic_path
from leadline.engine.disk_folder import PREFIX_FILE_SUFFIX, acquire_write_lock, evict_prefix_files

logger = logging.getLogger(__name__)

TokenIds = NDArray[np.int32]


def count_common_prefix(first: TokenIds, second: TokenIds) -> int:
    """Return the length of the longest common prefix of `first` and `second`."""
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length


@dataclass(frozen=True, slots=True, eq=False)
class KVBlock:
    """states: [layers, 2, kv_heads, tokens, dim], keys then values, from position `start`.

    A filled block is immutable, so rows, batches and caches share it without copying.
    """

    start: int
    states: Tensor

    @property
    def token_count(self) -> int:
        return self.states.shape[3]

    @property
    def end(self) -> int:
        return self.start + self.token_count


def slice_blocks(chain: Sequence[KVBlock], start: int, end: int) -> list[KVBlock]:
    """Return views of positions [`start`, `end`) in a `chain` of consecutive blocks."""
    overlaps = ((block, max(start, block.start), min(end, block.end)) for block in chain)
    return [
        KVBlock(first, block.states.narrow(3, first - block.start, last - first))
        for block, first, last in overlaps
        if first < last
    ]


def count_allocated_bytes(blocks: Iterable[KVBlock]) -> int:
    """Sum the storage that `blocks` keep alive. Views of one tensor count it once, in full."""
    storages = (block.states.untyped_storage() for block in blocks)
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


_MAX_ENTRIES = 256


class _PrefixCacheEntry(NamedTuple):
    token_ids: TokenIds
    chain: Sequence[KVBlock]


class MemoryPrefixCache:
    """An LRU cache that compares token ids, not hashes."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._entries: list[_PrefixCacheEntry] = []
        self._lock = Lock()

    @property
    def allocated_bytes(self) -> int:
        return count_allocated_bytes(block for entry in self._entries for block in entry.chain)

    def match_prefix(self, token_ids: TokenIds) -> list[KVBlock]:
        """Return the blocks of the longest cached prefix of `token_ids`."""
        with self._lock:
            lengths = [count_common_prefix(entry.token_ids, token_ids) for entry in self._entries]
            if not any(lengths):
                return []
            best = max(range(len(lengths)), key=lambda index: (lengths[index], index))
            self._entries.append(self._entries.pop(best))
            return slice_blocks(self._entries[-1].chain, 0, lengths[best])

    def add_prefix(self, token_ids: TokenIds, chain: Sequence[KVBlock]) -> None:
        """Add an entry. Even an oversized one stays until `trim_to_limit`, for the next batch."""
        with self._lock:
            retained = [
                entry
                for entry in self._entries[1 - _MAX_ENTRIES :]
                if count_common_prefix(entry.token_ids, token_ids) < len(entry.token_ids)
            ]
            self._entries = [*retained, _PrefixCacheEntry(token_ids.copy(), tuple(chain))]
            self._evict_entries(self._limit_bytes, min_entries=1)

    def trim_to_limit(self, limit_bytes: int | None = None) -> None:
        with self._lock:
            self._evict_entries(self._limit_bytes if limit_bytes is None else limit_bytes)

    def _evict_entries(self, limit_bytes: int, min_entries: int = 0) -> None:
        while len(self._entries) > min_entries and self.allocated_bytes > limit_bytes:
            del self._entries[0]


FORMAT_VERSION = "2"
# Shorter prefixes are neither saved nor looked up, since their prefill is fast.
_MIN_SAVED_TOKENS = 1024
# File names start with a hash of this many tokens, so that a lookup opens few files.
_FILE_KEY_TOKENS = 512
_READ_BYTES_PER_S = 1e9


class DiskPrefixCache:
    """A best-effort cache: a full disk or a corrupt file causes a miss, never an error."""

    def __init__(self, directory: Path, setup: str, limit_bytes: int) -> None:
        """`setup` must identify everything besides the tokens that determines the KV states."""
        self._directory, self._limit_bytes = directory, limit_bytes
        self._metadata = {"version": FORMAT_VERSION, "setup": _hash_bytes(setup.encode())}
        self._writer: Thread | None = None

    def match_prefix(self, token_ids: TokenIds, more_than_tokens: int) -> list[KVBlock]:
        """Load the longest saved prefix of `token_ids` to the CPU, if over `more_than_tokens`."""
        if len(token_ids) < _MIN_SAVED_TOKENS:
            return []
        matches = [
            (count_common_prefix(ids, token_ids), file)
            for file, ids in self._iter_saved_prefixes(token_ids)
        ]
        tokens, file = max(matches, default=(0, self._directory))
        if tokens <= more_than_tokens:
            return []
        try:
            if (states := _load_verified_states(file, tokens)) is None:
                logger.info("Deleting the corrupt prefix file %s", file)
                file.unlink()
                return []
        except OSError as error:
            logger.info("Cannot read the prefix file %s: %s", file, error.strerror)
            return []
        with suppress(OSError):  # A read-only cache is still usable.
            os.utime(file)
        logger.debug("Disk prefix cache hit: %d tokens", tokens)
        return [KVBlock(0, states)]

    def save_if_worthwhile(
        self,
        token_ids: TokenIds,
        chain: Sequence[KVBlock],
        *,
        prefill_tokens: int,
        prefill_s: float,
    ) -> None:
        """Save `chain` in a background thread, if loading it would take less than `prefill_s`."""
        token_bytes = chain[0].states.nbytes // chain[0].token_count
        if (
            prefill_tokens >= _MIN_SAVED_TOKENS
            and prefill_s > prefill_tokens * token_bytes / _READ_BYTES_PER_S
            and len(token_ids) * token_bytes < self._limit_bytes
        ):
            self.wait_for_writer()
            writer = Thread(target=self._save_prefix, args=(token_ids, tuple(chain)))
            writer.start()
            self._writer = writer

    def wait_for_writer(self) -> None:
        if self._writer is not None:
            self._writer.join()

    def _save_prefix(self, token_ids: TokenIds, chain: Sequence[KVBlock]) -> None:
        # Do not wait for the lock: its owner may be suspended, which would block this exit.
        busy = LeadlineError("Another process is saving a prefix.")
        try:
            with acquire_write_lock(self._directory, busy=busy):
                self._write_file(token_ids, chain)
        except (OSError, SafetensorError, RuntimeError, MemoryError, LeadlineError) as error:
            logger.info("Cannot save a prefix of %d tokens: %s", len(token_ids), str(error))

    def _write_file(self, token_ids: TokenIds, chain: Sequence[KVBlock]) -> None:
        size_bytes = sum(block.states.nbytes for block in chain) + 2 * token_ids.nbytes
        if shutil.disk_usage(self._directory).free < 2 * size_bytes:
            raise LeadlineError("The disk is nearly full.")
        parts = [block.states.cpu() for block in chain]
        states = parts[0].contiguous() if len(parts) == 1 else torch.cat(parts, dim=3)
        for file, saved_ids in list(self._iter_saved_prefixes(token_ids)):
            if count_common_prefix(saved_ids, token_ids) == len(saved_ids):
                file.unlink()
        evict_prefix_files(self._directory, self._limit_bytes - size_bytes)
        tensors = {"token_ids": torch.tensor(token_ids), "states": states}
        tensors["checksums"] = _compute_checksums(states)
        stem = f"{self._build_file_stem(token_ids)}-{_hash_bytes(token_ids.tobytes())}"
        file = self._directory / f"{stem}{PREFIX_FILE_SUFFIX}"
        with open_atomic_path(file, is_sole_writer=True) as temporary_path:
            save_file(tensors, temporary_path, self._metadata)
            temporary_path.chmod(0o600)  # safetensors replaces the file, and so its mode.

    def _iter_saved_prefixes(self, token_ids: TokenIds) -> Iterator[tuple[Path, TokenIds]]:
        pattern = f"{self._build_file_stem(token_ids)}-*{PREFIX_FILE_SUFFIX}"
        for file in self._directory.glob(pattern):
            try:
                with safe_open(file, "np") as saved:
                    if saved.metadata() == self._metadata:
                        yield file, saved.get_tensor("token_ids")
            except (OSError, SafetensorError) as error:
                logger.debug("Skipping the prefix file %s: %s", file, str(error))

    def _build_file_stem(self, token_ids: TokenIds) -> str:
        return _hash_bytes(repr(self._metadata).encode() + token_ids[:_FILE_KEY_TOKENS].tobytes())


def _load_verified_states(file: Path, tokens: int) -> Tensor | None:
    """Load the states of the first `tokens` tokens. Return None if their checksums differ."""
    with suppress(SafetensorError), safe_open(file, "pt") as saved:
        states: Tensor = saved.get_tensor("states")[:, :, :, :tokens]
        if _compute_checksums(states).equal(saved.get_tensor("checksums")[:tokens]):
            return states
    return None


def _compute_checksums(states: Tensor) -> Tensor:
    """Return one checksum per token, so that a prefix is verified without reading the rest."""
    words = states.view(torch.int16).flatten(0, 2)
    return words.sum(0, dtype=torch.int16).sum(1, dtype=torch.int16)


def _hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
