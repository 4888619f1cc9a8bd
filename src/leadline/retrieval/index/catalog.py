"""`Catalog`: scans the files of a corpus, and keeps the store and the listing up to date."""

import logging
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from leadline.core.document import Skipped
from leadline.core.errors import InputError, UnreadableError
from leadline.core.model import ProgressCallback
from leadline.documents import (
    STANDARD_INPUT,
    DiscoveredFile,
    FileListing,
    escape_file_name,
    find_files,
    read_bytes,
)
from leadline.documents.access import SkippedPath
from leadline.documents.file_status import is_pipe, is_settled
from leadline.documents.labels.local_database import LocalLabelDatabase
from leadline.documents.labels.policy import AccessPolicy, Rule
from leadline.documents.labels.tables import read_version
from leadline.documents.labels.tracker import LabelTracker
from leadline.documents.ocr.installation import get_ocr_fingerprint
from leadline.documents.ocr.session import configure_ocr
from leadline.documents.paths import get_working_directory, iter_path_ancestors, resolve_path
from leadline.documents.reading import read_storable_text
from leadline.retrieval.index.analysis import (
    analyze_file,
    build_error_state,
    compute_digest,
    compute_signature,
    derive_incomplete_digest,
)
from leadline.retrieval.index.refresh import IndexChanges, IndexRefresher
from leadline.retrieval.index.store import (
    AccessScope,
    CorpusStore,
    DocumentAnalysis,
    FileState,
    StoredDocument,
)
from leadline.retrieval.index.view import CatalogState, CorpusEntry, CorpusView
from leadline.retrieval.metadata import Metadata, MetadataFilter, require_known_keys

logger = logging.getLogger(__name__)

_MAX_ATTEMPTS = 5


class CorpusLabels:
    """The access labels of this machine, merged with those of a shared store."""

    def __init__(self, store: CorpusStore, encoding: str | None) -> None:
        self._store = store
        self._encoding = encoding
        self._shared = LabelTracker(store.label_database) if store.label_database else None

    @cached_property
    def _local_database(self) -> LocalLabelDatabase:
        return LocalLabelDatabase()

    @cached_property
    def _local(self) -> LabelTracker:
        return LabelTracker(self._local_database)

    @property
    def tracker(self) -> LabelTracker:
        """The tracker in which labels are assigned."""
        return self._shared or self._local

    def read_local_version(self) -> object:
        """Read the version of this machine's labels. Unlike the trackers, this is thread-safe."""
        with self._local_database.open_transaction() as connection:
            return connection and read_version(connection)

    def get_revision(self) -> object:
        return self._local.get_revision(), self._shared and self._shared.get_revision()

    def update_policy(
        self, files: Sequence[DiscoveredFile], states: Mapping[str, FileState]
    ) -> AccessPolicy:
        """Return the policy for `files`. Those in `states` are indexed, and not parsed again."""
        read_text = partial(self._read_text, states)
        policy = self._local.update_policy(files, read_text)
        if self._shared is None:
            return policy
        if policy.rules_by_path:  # A file that is labeled here must not be public in the store.
            paths = {ancestor for file in files for ancestor in iter_path_ancestors(file.path)}
            self._shared.add_rules({p: r for p, r in policy.rules_by_path.items() if p in paths})
        return policy.merge(self._shared.update_policy(files, read_text))

    def assign_labels(self, paths: set[str], rule: Rule, files: Sequence[DiscoveredFile]) -> None:
        self.tracker.assign_labels(paths, rule, files, partial(self._read_text, {}))

    def _read_text(self, states: Mapping[str, FileState], file: DiscoveredFile) -> str:
        if (state := states.get(file.path)) and state.digest:
            with self._store.begin_transaction():
                if content := self._store.get_documents([state.digest]).get(state.digest):
                    return content.read_text(0, content.character_count)
        return read_storable_text(file, self._encoding)


class InMemoryDocuments:
    """Piped text, password-protected text and credentials, which must not be stored."""

    def __init__(self, password: str | None, encoding: str | None) -> None:
        self._password = password
        self._encoding = encoding
        self._states: dict[str, FileState] = {}

    def can_read(self, file: DiscoveredFile, state: FileState) -> bool:
        """Return whether `file` may be read here, though its text must not be stored."""
        if state.kind == "credential":
            return file.is_named
        return bool(self._password) and state.kind == "encrypted"

    def read_file(self, source: str, path: str | None, signature: str = "") -> FileState:
        """Index `source` once per `signature`, since a pipe can be read only once."""
        if source not in self._states or self._states[source].signature != signature:
            self._states[source] = self._index_file(source, path)._replace(signature=signature)
        return self._states[source]

    def get_documents(self, digests: Iterable[str]) -> dict[str, StoredDocument]:
        return self._store.get_documents(digests) if self._states else {}

    def _index_file(self, source: str, path: str | None) -> FileState:
        try:
            data = read_bytes(source, path)
        except UnreadableError as error:
            return build_error_state(error)
        digest = compute_digest(source, data, self._encoding)
        result = analyze_file(source, data, digest, self._encoding, self._password)
        if not isinstance(result, DocumentAnalysis):
            return result
        self._store.save_files([result], {})
        return FileState(None, result.digest)

    @cached_property
    def _store(self) -> CorpusStore:
        from leadline.retrieval.stores.sqlite_store import SqliteStore

        return SqliteStore(None)


class Catalog:
    """The files under `names`. With `names=None` it lists the store, and scans no files.

    The lock covers scanning and indexing only. It is never requested inside a transaction.
    """

    may_store_text = True

    def __init__(
        self,
        store: CorpusStore,
        names: Sequence[str] | None,
        password: str | None = None,
        encoding: str | None = None,
        on_progress: ProgressCallback | None = None,
        *,
        ignore: bool = True,
    ) -> None:
        self.store = store
        self.on_progress = on_progress
        self.changes = IndexChanges()
        self.labels = CorpusLabels(store, encoding)
        self.is_entire_store = names is None
        self._is_piped = STANDARD_INPUT in (names or ())
        self._names = [name for name in names or () if name != STANDARD_INPUT]
        self._directory = get_working_directory()
        self._encoding = encoding
        self._password = password
        self._ignore = ignore
        self._in_memory = InMemoryDocuments(password, encoding)
        self._lock = threading.RLock()
        self._is_closed = False
        self._listing_key: object = None
        self._state = _build_empty_state()

    def read_indexed_file(self, entry: CorpusEntry) -> tuple[bytes, str | None] | None:
        """Return the bytes of `entry` and the password, or None if its file has changed."""
        if entry.source == STANDARD_INPUT or not Path(entry.path).is_file():
            return None
        try:
            data = read_bytes(entry.source, entry.path)
        except UnreadableError:
            return None
        digest = compute_digest(entry.source, data, self._encoding)
        is_current = entry.content.digest in (digest, derive_incomplete_digest(digest))
        return (data, self._password) if is_current else None

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._state = _build_empty_state()
            self._in_memory = InMemoryDocuments(None, None)
            self.store.close()

    def _require_open(self) -> None:
        if self._is_closed:
            raise InputError("The corpus is closed. Call Corpus.open() again.")

    def begin_transaction(self) -> AbstractContextManager[None]:
        self._require_open()
        return self.store.begin_transaction()

    @contextmanager
    def refresh(self) -> Iterator[CatalogState]:
        """Scan the files, index the changes, and yield the state inside its read transaction."""
        with ExitStack() as transaction:
            with self._lock:
                state = self._scan(transaction)
            yield state

    @contextmanager
    def open_state(self, preferred: CatalogState | None = None) -> Iterator[CatalogState]:
        """Yield `preferred` or the latest state if store and labels are unchanged, else scan."""
        with self.begin_transaction():
            version = self.store.get_version(), self._names and self.labels.read_local_version()
            for state in (preferred, self._state):
                if state and state.version == version:
                    yield state
                    return
        with self.refresh() as state:
            yield state

    def resolve_roots(self) -> tuple[str, ...]:
        return tuple(resolve_path(name, self._directory) for name in self._names)

    def filter_state(
        self,
        state: CatalogState,
        sources: Sequence[str] | None,
        labels: frozenset[str],
        where: MetadataFilter | None,
    ) -> CorpusView:
        """Return the view of `state` that a caller's filters leave. Files have no metadata."""
        require_known_keys(where or {}, ())
        paths = None if sources is None else self.resolve_sources(sources, state.view)
        return state.filter_view(paths, labels)

    def get_metadata(self, entry: CorpusEntry) -> Metadata:
        return {}

    def resolve_sources(self, names: Sequence[str], view: CorpusView) -> frozenset[str]:
        """Resolve local paths, passage sources and paths on the indexing machine to real paths."""
        paths = {resolve_path(name, self._directory) for name in names}
        paths |= {entry.path for name in names if (entry := view.by_source.get(name))}
        if self.is_entire_store:
            paths |= {name.rstrip("/") for name in names}
        return frozenset(paths)

    def list_files(self) -> FileListing:
        if self._names and get_working_directory() != self._directory:
            return find_files([self._directory / name for name in self._names], ignore=self._ignore)
        return find_files(self._names, ignore=self._ignore)

    def _scan(self, transaction: ExitStack) -> CatalogState:
        """Return the current state, and leave its read transaction open in `transaction`."""
        self._require_open()
        get_ocr_fingerprint.cache_clear()
        for _ in range(_MAX_ATTEMPTS):
            label_version = self._names and self.labels.read_local_version()
            listing = self.list_files()
            listing_key = (
                [(file.path, compute_signature(file, self._encoding)) for file in listing.files],
                listing.skipped,
                listing.excluded,
                self._names and self.labels.get_revision(),
            )
            if listing_key == self._listing_key:
                transaction.enter_context(self.store.begin_transaction())
                if (self.store.get_version(), label_version) == self._state.version:
                    return self._state
                transaction.close()
            are_settled = all(is_settled(file.stat) for file in listing.files)
            with configure_ocr(may_cache=False, on_progress=self.on_progress):
                states, policy = self._index_files(listing) if self._names else ({}, AccessPolicy())
                if self._is_piped:
                    states[STANDARD_INPUT] = self._in_memory.read_file(STANDARD_INPUT, None)
            transaction.enter_context(self.store.begin_transaction())
            version = self.store.get_version(), label_version
            if state := self._load_state(listing, states, policy, version):
                self._state, self._listing_key = state, listing_key if are_settled else None
                return state
            transaction.close()  # Another process deleted a document; index its file again.
        raise InputError("Another process keeps changing these files' index. Let it finish first.")

    def _index_files(self, listing: FileListing) -> tuple[dict[str, FileState], AccessPolicy]:
        regular = [file for file in listing.files if not is_pipe(file.stat)]
        if self.store.is_shared:  # Other machines must never see a moved file without its labels.
            self.labels.update_policy(regular, {})
        refresher = IndexRefresher(self.store, self._encoding, self.changes)
        excluded = {item.path for item in listing.excluded}
        states = refresher.index_files(self.resolve_roots(), regular, excluded, self.on_progress)
        policy = self.labels.update_policy(regular, states)
        for file in listing.files:
            if is_pipe(file.stat):
                states[file.path] = self._in_memory.read_file(file.source, file.path)
            elif self._in_memory.can_read(file, states[file.path]):
                signature = compute_signature(file, self._encoding)
                states[file.path] = self._in_memory.read_file(file.source, file.path, signature)
        return states, policy

    def _load_state(
        self,
        listing: FileListing,
        states: dict[str, FileState],
        policy: AccessPolicy,
        version: object,
    ) -> CatalogState | None:
        """Read the state of the listed files. Return None if the store lacks one's document."""
        previous = self._state
        policy = policy.merge(self.store.read_policy())
        if self.is_entire_store:
            states = self.store.get_file_states(None)
            files = [(escape_file_name(path), path) for path in states]
        else:
            files = [(STANDARD_INPUT, STANDARD_INPUT)] * self._is_piped
            files += [(file.source, file.path) for file in listing.files]
        digests = {digest for _, path in files if (digest := states[path].digest)}
        contents = self._in_memory.get_documents(digests) | self.store.get_documents(digests)
        if len(contents) < len(digests):
            return None
        for _, _, old in previous.view.entries:  # Keep the layouts and links already parsed.
            if old.digest in contents and contents[old.digest].first_block == old.first_block:
                contents[old.digest] = old

        entries = []
        skipped = [SkippedPath(resolve_path(s.source, self._directory), s) for s in listing.skipped]
        for source, path in files:
            _, digest, reason, kind = states[path]
            if digest:
                entries.append(CorpusEntry(source, path, contents[digest]))
                items = contents[digest].list_skipped_pages(source)
            else:
                items = [Skipped(source, None, reason or "", kind or "unreadable")]
            skipped += [SkippedPath(path, item) for item in items]
        skipped += map(SkippedPath.from_excluded, listing.excluded)
        if (entries, skipped, policy) == (previous.view.entries, previous.skipped, previous.policy):
            return replace(previous, version=version)
        roots = None if self.is_entire_store else self.resolve_roots()
        scope = AccessScope(roots, None, frozenset())
        view = CorpusView(entries, [item for _, item in skipped], scope)
        logger.debug("Scanned the corpus: %d documents, %d skipped.", len(entries), len(skipped))
        return CatalogState(version, view, skipped, policy)


def _build_empty_state() -> CatalogState:
    view = CorpusView([], [], AccessScope(None, None, frozenset()))
    return CatalogState(object(), view, [], AccessPolicy())
