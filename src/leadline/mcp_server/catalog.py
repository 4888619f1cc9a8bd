"""`BackgroundCatalog`: serves the indexed files while another process indexes the rest."""

import threading
import time
from collections.abc import Sequence

from leadline.core.document import Skipped
from leadline.documents import DiscoveredFile, FileListing
from leadline.mcp_server.config import ServerConfig
from leadline.mcp_server.indexer import IndexerProcess
from leadline.retrieval.index.analysis import compute_signature
from leadline.retrieval.index.catalog import Catalog
from leadline.retrieval.stores import open_store

PENDING_KIND = "pending"
# A scan indexes this much itself, which is faster than starting a process.
MAX_INLINE_BYTES = 300_000
_FILE_OVERHEAD_BYTES = 3_000
_PENDING_REASON = "is not indexed yet."
_FAILED_REASON = (
    "was not indexed, because the indexer failed. Ask the user to run `leadline index` on it."
)


class BackgroundCatalog(Catalog):
    """A scan lists each file that awaits the indexer as skipped, with the kind `PENDING_KIND`."""

    def __init__(self, config: ServerConfig) -> None:
        store = open_store(config.store, may_create=bool(config.paths))
        super().__init__(
            store, config.paths or None, config.password, config.encoding, ignore=config.ignore
        )
        self._config = config
        self._indexer: IndexerProcess | None = None
        self._indexer_lock = threading.Lock()
        self._is_stopped = False
        self._ready_signatures: dict[str, str | None] = {}
        self._failed_signatures: dict[str, str] = {}

    @property
    def has_label_rules(self) -> bool:
        """Whether a file that was not read yet may prove to be a copy of a labeled one."""
        return bool(self._state.policy.rules_by_path)

    def wait_for_indexer(self, timeout_s: float, *, is_from_start: bool) -> bool:
        """Wait until `timeout_s` from now, or from the indexer's start. Return whether it ended."""
        if (indexer := self._indexer) is None:
            return True
        elapsed_s = time.monotonic() - indexer.started_s if is_from_start else 0
        return indexer.finished.wait(max(0, timeout_s - elapsed_s))

    def stop_indexer(self) -> None:
        with self._indexer_lock:
            self._is_stopped = True
            if self._indexer:
                self._indexer.terminate()

    def list_files(self) -> FileListing:
        listing = super().list_files()
        signatures = {file.path: compute_signature(file, self._encoding) for file in listing.files}
        stale = self._find_stale_files(listing.files, signatures)
        failed = [f for f in stale if self._failed_signatures.get(f.path) == signatures[f.path]]
        failed_paths = {file.path for file in failed}
        pending = _select_deferred_files([f for f in stale if f.path not in failed_paths])
        if not (pending or failed):
            return listing
        with self._indexer_lock:
            if pending and not (self._indexer or self._is_stopped):
                required = {file.path: signatures[file.path] for file in pending}
                self._indexer = IndexerProcess(self._config, required)
        omitted_paths = failed_paths | {file.path for file in pending}
        skipped = [Skipped(file.source, None, _PENDING_REASON, PENDING_KIND) for file in pending]
        skipped += [Skipped(file.source, None, _FAILED_REASON, "unindexed") for file in failed]
        return listing._replace(
            files=[file for file in listing.files if file.path not in omitted_paths],
            skipped=[*listing.skipped, *skipped],
        )

    def _find_stale_files(
        self, files: Sequence[DiscoveredFile], signatures: dict[str, str]
    ) -> list[DiscoveredFile]:
        """Return the `files` that are not indexed, and that no finished pass has read."""
        ready = self._ready_signatures
        if (indexer := self._indexer) and indexer.finished.is_set():
            # A file that is unreadable, or was written a moment before, has no stored signature.
            (self._failed_signatures if indexer.has_failed else ready).update(indexer.signatures)
            self._indexer = None
        if stale := [file for file in files if ready.get(file.path) != signatures[file.path]]:
            with self.store.begin_transaction():
                states = self.store.get_file_states(self.resolve_roots())
            ready |= {
                file.path: states[file.path].signature for file in stale if file.path in states
            }
        return [file for file in stale if ready.get(file.path) != signatures[file.path]]


def _select_deferred_files(stale: Sequence[DiscoveredFile]) -> list[DiscoveredFile]:
    """Return the files that exceed `MAX_INLINE_BYTES`, which the latest edits use first."""
    deferred, available_bytes = [], MAX_INLINE_BYTES
    for file in sorted(stale, key=lambda file: -file.stat.st_ctime_ns):
        if (size_bytes := file.stat.st_size + _FILE_OVERHEAD_BYTES) <= available_bytes:
            available_bytes -= size_bytes
        else:
            deferred.append(file)
    return sorted(deferred, key=lambda file: file.source)
