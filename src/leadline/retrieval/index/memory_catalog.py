"""`MemoryCatalog`: a fixed set of documents with ids, metadata and labels, indexed in memory."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

from leadline.core.document import Skipped
from leadline.core.errors import InputError
from leadline.core.model import ProgressCallback
from leadline.documents import require_readable
from leadline.documents.labels.policy import Rule, parse_labels
from leadline.documents.ocr.session import configure_ocr
from leadline.retrieval.index.analysis import analyze_file, compute_digest
from leadline.retrieval.index.catalog import Catalog
from leadline.retrieval.index.store import FileState
from leadline.retrieval.index.view import CatalogState, CorpusEntry, CorpusView
from leadline.retrieval.input_document import InputDocument
from leadline.retrieval.metadata import (
    Metadata,
    MetadataFilter,
    matches_filter,
    require_known_keys,
)
from leadline.retrieval.stores.sqlite_store import SqliteStore

_VIEW_CACHE_SIZE = 256


class _Record(NamedTuple):
    """`entry` is None if the document is unreadable. `data` is kept only to locate boxes."""

    entry: CorpusEntry | None
    skipped: list[Skipped]
    rule: Rule
    metadata: Metadata
    data: bytes | None


class MemoryCatalog(Catalog):
    """Filters by whole ids. Unlike a directory, the id "a" does not contain "a/b"."""

    may_store_text = False

    def __init__(self, password: str | None, on_progress: ProgressCallback | None) -> None:
        super().__init__(SqliteStore(None), [], password, None, on_progress)
        self._records: dict[str, _Record] = {}
        self._metadata_keys: set[str] = set()
        self._views: dict[tuple[str, ...], CorpusView] = {}

    def load_documents(self, documents: Iterable[InputDocument]) -> None:
        """Index `documents`, one at a time. Raise InputError if none is readable."""
        total = len(documents) if isinstance(documents, Sequence) else 0
        for document in documents:
            if not isinstance(document, InputDocument):
                raise InputError(
                    f"`documents` must contain InputDocument, got {type(document).__name__}."
                )
            if document.id in self._records:
                raise InputError(f"Two documents have the `id` {document.id!r}. Make ids unique.")
            with configure_ocr(may_cache=False, on_progress=self.on_progress):
                self._records[document.id] = self._index_document(document)
            self._metadata_keys.update(document.metadata)
            if self.on_progress:
                self.on_progress("Indexing documents", len(self._records), total)
        if not self._records:
            raise InputError("`documents` is empty. Pass at least one InputDocument.")
        view = self._get_view(tuple(self._records))
        require_readable(len(view.entries), view.skipped)
        digests = {entry.content.digest for entry in view.entries}
        self.store.inverted_index.update_postings(digests, self.on_progress)
        self._state = replace(self._state, view=view)

    def filter_state(
        self,
        state: CatalogState,
        sources: Sequence[str] | None,
        labels: frozenset[str],
        where: MetadataFilter | None,
    ) -> CorpusView:
        require_known_keys(where or {}, self._metadata_keys)
        ids = self._records if sources is None else set(sources)
        return self._get_view(
            tuple(
                document_id
                for document_id, record in self._records.items()
                if document_id in ids
                and not (record.rule and record.rule.isdisjoint(labels))
                and (where is None or matches_filter(record.metadata, where))
            )
        )

    def get_metadata(self, entry: CorpusEntry) -> Metadata:
        return deepcopy(self._records[entry.source].metadata)

    def read_indexed_file(self, entry: CorpusEntry) -> tuple[bytes, str | None] | None:
        data = self._records[entry.source].data
        return (data, self._password) if data else None

    def close(self) -> None:
        super().close()
        self._records, self._views = {}, {}

    def _scan(self, transaction: ExitStack) -> CatalogState:
        transaction.enter_context(self.begin_transaction())
        if (version := (self.store.get_version(), self._names)) != self._state.version:
            self._state = replace(self._state, version=version)
        return self._state

    def _get_view(self, ids: tuple[str, ...]) -> CorpusView:
        """Return the view of `ids`. Equal filters get the same object, and so share caches."""
        if view := self._views.get(ids):
            return view
        if len(self._views) >= _VIEW_CACHE_SIZE:
            self._views.clear()
        records = [self._records[document_id] for document_id in ids]
        entries = [record.entry for record in records if record.entry]
        skipped = [item for record in records for item in record.skipped]
        view = CorpusView(entries, skipped, self._state.view.access_scope)
        return self._views.setdefault(ids, view)

    def _index_document(self, document: InputDocument) -> _Record:
        source, content, name = document.id, document.content, f"document{document.suffix}"
        if isinstance(content, str):
            data, encoding = content.encode(errors="replace"), "utf-8"
        else:
            data, encoding = content, None
        rule, metadata = parse_labels(document.labels), deepcopy(dict(document.metadata))
        digest = compute_digest(name, data, encoding)
        result = analyze_file(name, data, digest, encoding, self._password)
        if isinstance(result, FileState):
            skipped = Skipped(source, None, result.reason or "", result.kind or "unreadable")
            return _Record(None, [skipped], rule, metadata, None)
        self.store.save_files([result], {})
        with self.store.begin_transaction():
            stored = self.store.get_documents([result.digest])[result.digest]
        # Selection reads words and directories from a path, which must be absolute.
        entry = CorpusEntry(source, os.sep + source, stored)
        paged_data = data if stored.page_count else None
        return _Record(entry, stored.list_skipped_pages(source), rule, metadata, paged_data)
