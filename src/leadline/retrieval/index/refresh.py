"""Update the store from the files, reading only those that changed."""

import logging
import os
import time
from collections.abc import Container, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field

import numpy as np

from leadline.core.model import ProgressCallback
from leadline.documents import DiscoveredFile, escape_file_name
from leadline.documents.paths import iter_path_ancestors
from leadline.retrieval.index.analysis import analyze_files, compute_signature
from leadline.retrieval.index.blocks import CHUNK_DTYPE, CHUNKS_PER_BLOCK, TERM_DTYPE
from leadline.retrieval.index.store import CorpusStore, DocumentAnalysis, FileState, StoredDocument

logger = logging.getLogger(__name__)

COMMIT_INTERVAL_CHARS = 8_000_000
_COMMIT_INTERVAL_S = 2.0
_EmbeddingInput = tuple[str, bytes]
"""A chunk's text and heading terms, which determine its vector."""


@dataclass(slots=True)
class IndexChanges:
    added: int = 0
    changed: int = 0
    removed: int = 0
    elsewhere: list[str] = field(default_factory=list)


class IndexRefresher:
    """One pass over the files. It commits periodically, so a killed pass keeps most of its work."""

    def __init__(self, store: CorpusStore, encoding: str | None, changes: IndexChanges) -> None:
        self._store = store
        self._encoding = encoding
        self._changes = changes
        self._states: dict[str, FileState] = {}
        self._pending: dict[str, FileState] = {}
        self._analyses: dict[str, DocumentAnalysis] = {}
        self._pending_chars = 0
        self._has_written = False
        self._deadline_s = time.monotonic() + _COMMIT_INTERVAL_S

    def index_files(
        self,
        roots: Sequence[str],
        files: Sequence[DiscoveredFile],
        excluded_paths: Set[str],
        on_progress: ProgressCallback | None,
    ) -> dict[str, FileState]:
        """Index `files`, remove the others under `roots`, and return the states by path."""
        store = self._store
        with store.begin_transaction():
            states = self._states = store.get_file_states(roots)
        stale = [
            file
            for file in files
            if file.path not in states
            or states[file.path].signature != compute_signature(file, self._encoding)
        ]
        logger.info("Indexing %d of %d files.", len(stale), len(files))
        done_count = 0
        batches = analyze_files(stale, self._encoding, self._filter_indexed, on_progress)
        for results, analyses in batches:
            done_count += len(results)
            if on_progress:
                on_progress("Indexing files", done_count, len(stale))
            self._pending |= {f.path: state for f, state in results if state != states.get(f.path)}
            self._analyses |= {analysis.digest: analysis for analysis in analyses}
            self._pending_chars += sum(analysis.character_count for analysis in analyses)
            if self._pending_chars > COMMIT_INTERVAL_CHARS or time.monotonic() > self._deadline_s:
                self._commit()
        self._commit()

        unlisted = states.keys() - {file.path for file in files}
        # A hidden file that was indexed by name is not listed with its directory, but still exists.
        missing = [
            path
            for path in unlisted
            if not (os.path.isfile(path) and excluded_paths.isdisjoint(iter_path_ancestors(path)))  # noqa: PTH113
        ]
        # A missing directory may be an unmounted share, whose text other machines still search.
        absent = {r for r in roots if store.is_shared and not _has_directory(r, states)}
        removable = [path for path in missing if absent.isdisjoint(iter_path_ancestors(path))]
        if self._has_written or removable:
            self._changes.removed += store.remove_files(removable)
        with store.begin_transaction():
            remaining = store.get_file_states(missing) if missing else {}
        self._changes.elsewhere = [*map(escape_file_name, remaining)]
        digests = {states[file.path].digest for file in files}
        store.inverted_index.update_postings(set(filter(None, digests)), on_progress)
        return states

    def _filter_indexed(self, digests: Iterable[str]) -> set[str]:
        with self._store.begin_transaction():
            return self._store.get_documents(digests).keys() | self._analyses.keys()

    def _commit(self) -> None:
        if self._pending or self._analyses:
            self._store.save_files(self._analyses.values(), self._pending)
            digest_pairs = []
            for path, state in self._pending.items():
                previous = self._states.get(path)
                if state.digest and not (previous and previous.digest):
                    self._changes.added += 1
                elif previous and previous.digest != state.digest:
                    self._changes.changed += 1
                    if previous.digest and state.digest:
                        digest_pairs.append((previous.digest, state.digest))
            _reuse_embeddings(self._store, digest_pairs)
            self._states |= self._pending
            self._has_written = True
        self._pending, self._analyses, self._pending_chars = {}, {}, 0
        self._deadline_s = time.monotonic() + _COMMIT_INTERVAL_S


def _has_directory(root: str, files: Container[str]) -> bool:
    return os.path.isdir(os.path.dirname(root) if root in files else root)  # noqa: PTH112, PTH120


def _reuse_embeddings(store: CorpusStore, digest_pairs: Sequence[tuple[str, str]]) -> None:
    """Copy vectors from each old digest to its new one, for blocks with only unchanged chunks."""
    if not digest_pairs:
        return
    with store.begin_transaction():
        contents = store.get_documents({digest for pair in digest_pairs for digest in pair})
        pairs = [(contents[a], contents[b]) for a, b in digest_pairs if {a, b} <= contents.keys()]
        if not store.vectors.get_last_embedder(i for old, _ in pairs for i in old.block_ids):
            return
    for old, new in pairs:
        with store.begin_transaction():
            keys = {
                embedding_input: block * CHUNKS_PER_BLOCK + index_in_block
                for block, embedding_inputs in _iter_embedding_inputs(old)
                for index_in_block, embedding_input in enumerate(embedding_inputs)
            }
            sources = {
                block: [keys[embedding_input] for embedding_input in embedding_inputs]
                for block, embedding_inputs in _iter_embedding_inputs(new)
                if all(embedding_input in keys for embedding_input in embedding_inputs)
            }
        store.vectors.copy_vectors(sources)


def _iter_embedding_inputs(content: StoredDocument) -> Iterator[tuple[int, list[_EmbeddingInput]]]:
    for block_id, block in content.store.read_blocks(content.block_ids).items():
        embedding_inputs, offset = [], 0
        for start, end, _, heading_terms, *_ in np.frombuffer(block.chunks, CHUNK_DTYPE).tolist():
            heading = block.heading_terms[offset : offset + heading_terms * TERM_DTYPE.itemsize]
            embedding_inputs.append((block.text[start - block.start : end - block.start], heading))
            offset += len(heading)
        yield block_id, embedding_inputs
