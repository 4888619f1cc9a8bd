"""The inverted index and the vector index of the SQLite store, which yield candidate blocks."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from leadline.core.errors import require_extra
from leadline.core.model import ProgressCallback
from leadline.core.paths import acquire_file_lock, open_atomic_path
from leadline.retrieval.index import blocks as index_format
from leadline.retrieval.index.blocks import (
    CHUNKS_PER_BLOCK,
    POSTING_DTYPE,
    build_postings,
    find_run_starts,
)
from leadline.retrieval.index.store import AccessScope, BlockIds, VectorSearch
from leadline.retrieval.stores.sqlite_database import (
    IN_LIST,
    SqliteDatabase,
    append_checksum,
    verify_row,
)

if TYPE_CHECKING:
    from leadline.encoders.inference import Embedder

MAX_UNINDEXED_BLOCKS = 128
SEGMENT_BLOCKS = 2048
_BUCKET_SHIFT = 22

MAX_SCANNED_BLOCKS = 1500
_SCAN_BATCH_ROWS = 8192
_HNSW_FORMAT_VERSION = 1
_INSERT_BATCH_BLOCKS = 256
_EF_SEARCH = 128


class SqliteInvertedIndex:
    """Postings in segments of consecutive blocks, bucketed by the high bits of their term."""

    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database

    def update_postings(
        self, digests: Collection[str], on_progress: ProgressCallback | None
    ) -> None:
        """Index all new blocks if these documents are too large to scan and many are unindexed."""
        database = self._database
        with database.begin_transaction():
            block_count, unindexed_count = database.fetch_row(
                "SELECT total(blocks), total(max(0, min(blocks, first_block + blocks - ?))) "
                f"FROM contents WHERE digest {IN_LIST}",
                self.get_end_block_id(),
                json.dumps(list(digests)),
            )
        is_large = block_count > index_format.MAX_SCANNED_BLOCKS
        # One transaction per segment, so that a killed run resumes.
        while is_large and unindexed_count > MAX_UNINDEXED_BLOCKS:
            with database.begin_transaction(writes=True):
                query = "SELECT (SELECT min(id) FROM blocks WHERE id >= ?), max(id) FROM blocks"
                first, last = database.fetch_row(query, self.get_end_block_id())
                if first is None:
                    return
                if on_progress:
                    on_progress("Building the word index", first, last)
                self._build_segment(first, min(first + SEGMENT_BLOCKS, last + 1))

    def get_end_block_id(self) -> int:
        return int(self._database.fetch_row("SELECT coalesce(max(end_block), 0) FROM segments")[0])

    def lookup_postings(self, terms: Sequence[int], scope: AccessScope) -> Iterator[NDArray[Any]]:
        for term in terms:
            rows = self._database.execute(
                "SELECT bucket, segment, rows, checksum FROM segments CROSS JOIN postings "
                "ON segment = first_block AND bucket = ?",
                term >> _BUCKET_SHIFT,
            )
            packed = b"".join([verify_row(row)[2] for row in rows])
            records = np.frombuffer(packed, POSTING_DTYPE)
            yield records[records["term"] == term]

    def drop_empty_segments(self) -> None:
        for (first,) in self._database.execute(
            "SELECT first_block FROM segments WHERE NOT EXISTS "
            "(SELECT 1 FROM blocks WHERE id >= first_block AND id < end_block)"
        ):
            self._drop_segment(first)

    def erase_postings(self, deleted: Sequence[tuple[int, int]]) -> None:
        """Rebuild the segments that still contain terms of the `deleted` block id ranges."""
        for first, end in self._database.execute("SELECT * FROM segments"):
            if any(start < end and first < stop for start, stop in deleted):
                self._drop_segment(first)
                self._build_segment(first, end)

    def _drop_segment(self, segment: int) -> None:
        self._database.execute("DELETE FROM segments WHERE first_block = ?", segment)
        self._database.execute("DELETE FROM postings WHERE segment = ?", segment)

    def _build_segment(self, first: int, end: int) -> None:
        query = (
            "SELECT id, start, text, units, terms, heading_terms, checksum FROM blocks "
            "WHERE id >= ? AND id < ?"
        )
        blocks = (verify_row(row, row[0]) for row in self._database.execute(query, first, end))
        records = build_postings([(block[0], *block[3:]) for block in blocks])
        buckets = np.split(records, find_run_starts(records["term"] >> _BUCKET_SHIFT))[1:]
        rows = [
            append_checksum(int(bucket["term"][0] >> _BUCKET_SHIFT), first, bucket.tobytes())
            for bucket in buckets
        ]
        self._database.execute("INSERT INTO segments VALUES (?, ?)", first, end)
        self._database.executemany("INSERT INTO postings VALUES (?, ?, ?, ?)", rows)


class HnswGraph:
    """A usearch index, limited to the `permitted` blocks that it contains."""

    def __init__(self, index: Any, permitted: BlockIds) -> None:
        self._index = index
        self._index.expansion_search = _EF_SEARCH
        self.blocks = permitted[index.contains((permitted * CHUNKS_PER_BLOCK).astype(np.uint64))]

    def find_nearest(self, vector: NDArray[np.int8], count: int) -> list[int]:
        """Find `count` permitted keys, widening the search since all callers share the graph."""
        search_count = 4 * count
        while True:
            keys = self._index.search(vector, search_count).keys.astype(np.int64)
            nearest = keys[np.isin(keys // CHUNKS_PER_BLOCK, self.blocks)][:count]
            if len(nearest) == count or search_count >= len(self._index) or not len(self.blocks):
                return list(nearest.tolist())
            search_count *= 8


class SqliteVectorIndex:
    """Quantized vectors in the database, with an HNSW graph file if there are too many to scan.

    The graph is a cache: vectors that it lacks are scanned, and its deleted keys are ignored.
    """

    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database

    def get_last_embedder(self, block_ids: Iterable[int]) -> str | None:
        if self._database.fetch_row("SELECT 1 FROM vectors LIMIT 1") is None:
            return None
        query = f"SELECT embedder FROM vectors WHERE block {IN_LIST} ORDER BY rowid DESC LIMIT 1"
        row = self._database.fetch_row(query, json.dumps(list(block_ids)))
        return str(row[0]).partition(" ")[2] if row else None

    def prepare_index(self, embedder: Embedder, block_count: int) -> None:
        if self._get_graph_path(embedder, block_count):
            _import_usearch_index()

    def list_embedded_blocks(self, embedder: Embedder) -> set[int]:
        return set(self._read_embedded_blocks(embedder).tolist())

    def save_vectors(self, embedder: Embedder, vectors: Mapping[int, NDArray[np.float32]]) -> None:
        quantized = {block_id: quantize_vectors(rows) for block_id, rows in vectors.items()}
        with self._database.begin_transaction(writes=True):
            self._write_vectors(_build_embedder_key(embedder), quantized)

    def copy_vectors(self, sources: Mapping[int, Sequence[int]]) -> None:
        old_ids = sorted({key // CHUNKS_PER_BLOCK for keys in sources.values() for key in keys})
        query = f"SELECT embedder FROM vectors WHERE block {IN_LIST} GROUP BY 1 ORDER BY max(rowid)"
        with self._database.begin_transaction(writes=True):
            for (embedder_key,) in self._database.execute(query, json.dumps(old_ids)):
                stored_keys, vectors = self._read_vectors(embedder_key, old_ids)
                rows = {key: row for row, key in enumerate(stored_keys.tolist())}
                copies = {
                    block_id: vectors[[rows[key] for key in keys]]
                    for block_id, keys in sources.items()
                    if rows.keys() >= set(keys)
                }
                self._write_vectors(embedder_key, copies)

    def finish_index(
        self, embedder: Embedder, block_count: int, on_progress: ProgressCallback | None
    ) -> None:
        """Add the blocks that the graph lacks, or rebuild it if most of its keys are deleted."""
        if (path := self._get_graph_path(embedder, block_count)) is None:
            return
        index_class, blocks = _import_usearch_index(), self._read_embedded_blocks(embedder)
        with acquire_file_lock(path.with_name(f"{path.name}.lock")):
            index = index_class.restore(path)
            if index and len(index) > 2 * CHUNKS_PER_BLOCK * len(blocks):
                index = None
            pending = np.setdiff1d(blocks, HnswGraph(index, blocks).blocks) if index else blocks
            for first in range(0, len(pending), _INSERT_BATCH_BLOCKS):
                if on_progress:
                    on_progress("Linking vectors", first, len(pending))
                batch = pending[first : first + _INSERT_BATCH_BLOCKS].tolist()
                with self._database.begin_transaction():
                    keys, vectors = self._read_vectors(_build_embedder_key(embedder), batch)
                if len(keys):
                    index = index or index_class(ndim=vectors.shape[1], metric="cos", dtype="i8")
                    index.add(keys.astype(np.uint64), vectors)
            if index and len(pending):
                with open_atomic_path(path, is_sole_writer=True) as temporary_path:
                    index.save(temporary_path)

    def create_search(
        self, embedder: Embedder, blocks: BlockIds, scope: AccessScope
    ) -> VectorSearch | None:
        """Search the graph for the blocks that it contains, and scan the others."""
        embedded = self._read_embedded_blocks(embedder)
        if not len(embedded) or not len(blocks := np.intersect1d(embedded, blocks)):
            return None
        path = self._get_graph_path(embedder, len(blocks))
        index = path and find_spec("usearch") and _import_usearch_index().restore(path, view=True)
        graph = HnswGraph(index, blocks) if index else None
        unlinked = np.setdiff1d(blocks, graph.blocks) if graph else blocks
        keys, scanned = self._read_vectors(_build_embedder_key(embedder), unlinked.tolist())

        def find_nearest(vector: NDArray[np.float32], count: int) -> list[int]:
            nearest_keys = graph.find_nearest(quantize_vectors(vector), count) if graph else []
            if len(keys):
                parts = np.array_split(scanned, len(keys) // _SCAN_BATCH_ROWS + 1)
                scores = np.concatenate([part.astype(np.float32) @ vector for part in parts])
                nearest_keys += keys[np.argsort(-scores)[:count]].tolist()
            return nearest_keys

        return find_nearest

    def _get_graph_path(self, embedder: Embedder, block_count: int) -> Path | None:
        """Return None in memory, or if `block_count` is small enough to scan."""
        if (path := self._database.path) is None or block_count <= MAX_SCANNED_BLOCKS:
            return None
        return path.with_name(f"hnsw-v{_HNSW_FORMAT_VERSION}-{embedder.fingerprint}.usearch")

    def _read_embedded_blocks(self, embedder: Embedder) -> BlockIds:
        query = "SELECT block FROM vectors WHERE embedder = ? ORDER BY block"
        rows = self._database.execute(query, _build_embedder_key(embedder))
        return np.array([block for (block,) in rows], np.int64)

    def _write_vectors(self, embedder_key: str, vectors: Mapping[int, NDArray[np.int8]]) -> None:
        self._database.executemany(
            "REPLACE INTO vectors SELECT ?1, id, ?3, ?4, ?5 FROM blocks WHERE id = ?2",
            [
                (embedder_key, *append_checksum(block_id, len(rows), rows.tobytes()))
                for block_id, rows in vectors.items()
            ],
        )

    def _read_vectors(
        self, embedder_key: str, block_ids: Sequence[int]
    ) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
        """Return the chunk keys of `block_ids`, and their vectors."""
        query = f"SELECT block, units, rows, checksum FROM vectors WHERE block {IN_LIST}"
        query += " AND embedder = ?"
        stored = self._database.execute(query, json.dumps(block_ids), embedder_key)
        rows = [verify_row(row, row[0]) for row in stored]
        keys = [block * CHUNKS_PER_BLOCK + i for block, count, _ in rows for i in range(count)]
        vectors = np.frombuffer(b"".join([packed for _, _, packed in rows]), np.int8)
        return np.array(keys, np.int64), vectors.reshape(len(keys), -1 if keys else 0)


def quantize_vectors(vectors: NDArray[np.float32]) -> NDArray[np.int8]:
    """Quantize unit vectors to int8, clipped at 5 times the typical component, 1/sqrt(width)."""
    scale = 127 * np.sqrt(vectors.shape[-1]) / 5
    quantized: NDArray[np.int8] = np.round(np.clip(vectors * scale, -127, 127)).astype(np.int8)
    return quantized


def _build_embedder_key(embedder: Embedder) -> str:
    return f"{embedder.fingerprint} {embedder.name}"


def _import_usearch_index() -> Any:
    with require_extra("hnsw"):
        from usearch.index import Index
    return Index
