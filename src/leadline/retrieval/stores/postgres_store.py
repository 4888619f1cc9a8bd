"""The store that several machines share: PostgreSQL."""

import json
import os
import platform
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate

import numpy as np

from leadline.documents.file_status import is_same_file
from leadline.documents.labels.policy import AccessPolicy
from leadline.documents.labels.tables import read_rules
from leadline.documents.paths import iter_path_ancestors
from leadline.retrieval.index.blocks import IndexBlock
from leadline.retrieval.index.store import (
    DocumentAnalysis,
    FileState,
    StoredDocument,
    StructurePart,
)
from leadline.retrieval.stores.postgres_database import (
    UPDATE_VERSION,
    PostgresDatabase,
    require_schema,
)
from leadline.retrieval.stores.postgres_indexes import PostgresInvertedIndex, PostgresVectorIndex

_BLOCK_START_DTYPE = np.dtype("<u4")
# A file that this host cannot open keeps the text that other hosts have read.
# When a path's text changes, the other hosts' signatures for it are deleted.
_UPSERT_FILES = """
WITH incoming AS (
    SELECT incoming.*, first_block FROM jsonb_to_recordset(?::jsonb) AS incoming (
        path bytea, places bytea[], host text, signature text, digest text, reason text, kind text
    ) LEFT JOIN contents USING (digest)
    WHERE first_block IS NOT NULL OR digest IS NULL AND (
        signature IS NOT NULL
        OR EXISTS (SELECT FROM sightings WHERE (path, host) = (incoming.path, incoming.host))
        OR NOT EXISTS (SELECT FROM files WHERE path = incoming.path)
    )
), outdated AS (
    DELETE FROM sightings USING incoming JOIN files USING (path)
    WHERE sightings.path = incoming.path AND sightings.host <> incoming.host
        AND content IS DISTINCT FROM first_block
), upserted AS (
    INSERT INTO files SELECT path, places, first_block, reason, kind FROM incoming
    ON CONFLICT (path) DO UPDATE
    SET (content, reason, kind) = (excluded.content, excluded.reason, excluded.kind)
)
INSERT INTO sightings SELECT path, host, signature FROM incoming
ON CONFLICT (path, host) DO UPDATE SET signature = excluded.signature
"""
# Each host's signature of a missing file, with this host's signatures of the same text.
_SELECT_HOST_SIGNATURES = """
SELECT missing.path, recorded.host, recorded.signature, ARRAY(
    SELECT signature FROM files JOIN sightings USING (path)
    WHERE content = missing.content AND host = ? AND signature IS NOT NULL
) FROM files AS missing JOIN sightings AS recorded USING (path)
WHERE missing.path = ANY(?::bytea[])
"""


class PostgresLabelDatabase:
    """The label tables of a shared store."""

    def __init__(self, database: PostgresDatabase, host: str) -> None:
        self._database = database
        self.host = host

    @contextmanager
    def open_transaction(self, *, writes: bool = False) -> Iterator[PostgresDatabase]:
        with self._database.begin_transaction(writes=writes):
            if writes:
                self._database.execute_script(UPDATE_VERSION)
            yield self._database

    def has_stored_text(self, path: str) -> bool:
        with self._database.begin_transaction():
            query = "SELECT 1 FROM files WHERE places && ?::bytea[] LIMIT 1"
            return bool(self._database.fetch_value(query, [os.fsencode(path)]))


class _TransactionCache(threading.local):
    """Saves the round trips of the reads that one search repeats."""

    def __init__(self) -> None:
        self.blocks: dict[int, IndexBlock] = {}
        self.block_starts: dict[int, bytes] = {}


class PostgresStore:
    """A `CorpusStore` at `url`. A row of `sightings` is a file's signature on one host."""

    is_shared = True

    def __init__(self, url: str, *, may_create: bool) -> None:
        self._database = PostgresDatabase(url)
        self._host = os.environ.get("LEADLINE_HOST") or platform.node()
        require_schema(self._database, self._host, may_create=may_create)
        self.name = self._database.name
        self.label_database = PostgresLabelDatabase(self._database, self._host)
        self.inverted_index = PostgresInvertedIndex(self._database)
        self.vectors = PostgresVectorIndex(self._database)
        self._cache = _TransactionCache()

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def begin_transaction(self, *, writes: bool = False) -> Iterator[None]:
        try:
            with self._database.begin_transaction(writes=writes):
                if writes:
                    self._database.execute_script(UPDATE_VERSION)
                yield
        finally:
            self._cache.blocks, self._cache.block_starts = {}, {}

    def get_version(self) -> object:
        return self._database.fetch_value("SELECT version FROM corpus")

    def read_policy(self) -> AccessPolicy:
        return AccessPolicy(read_rules(self._database).get_rules_by_path())

    def get_file_states(self, roots: Iterable[str] | None) -> dict[str, FileState]:
        root_parameters = [] if roots is None else [list(map(os.fsencode, roots))]
        rows = self._database.execute(
            "SELECT files.path, signature, digest, reason, kind FROM files "
            "LEFT JOIN contents ON first_block = content "
            "LEFT JOIN sightings ON (sightings.path, host) = (files.path, ?) "
            f"{'WHERE places && ?::bytea[]' if root_parameters else ''} ORDER BY files.path",
            [self._host, *root_parameters],
        )
        return {os.fsdecode(path): FileState(*state) for path, *state in rows.fetchall()}

    def get_documents(self, digests: Iterable[str]) -> dict[str, StoredDocument]:
        query = "SELECT * FROM contents WHERE digest IN (SELECT unnest(string_to_array(?, ' ')))"
        rows = self._database.execute(query, (" ".join(digests),)).fetchall()
        return {digest: StoredDocument(self, digest, *row) for digest, *row in rows}

    def read_structure(self, content: StoredDocument, part: StructurePart) -> str:
        query = f"SELECT {part} FROM structures WHERE first_block = ?"
        return str(self._database.fetch_value(query, content.first_block))

    def find_block_id(self, content: StoredDocument, offset: int) -> int:
        first, cache = content.first_block, self._cache.block_starts
        if first not in cache:
            query = "SELECT block_starts FROM structures WHERE first_block = ?"
            cache[first] = self._database.fetch_value(query, first)
        starts = np.frombuffer(cache[first], _BLOCK_START_DTYPE)
        return first + int(np.searchsorted(starts, offset, "right")) - 1

    def read_blocks(self, block_ids: Sequence[int]) -> dict[int, IndexBlock]:
        cache = self._cache.blocks
        if uncached_ids := [block_id for block_id in block_ids if block_id not in cache]:
            rows = self._database.execute(
                "SELECT id, start, text, units, terms, heading_terms FROM blocks "
                "WHERE id = ANY(?::integer[])",
                (uncached_ids,),
            )
            for block_id, start, text, *packed in rows.fetchall():
                cache[block_id] = IndexBlock(start, text.decode(), *packed)
        return {block_id: cache[block_id] for block_id in block_ids if block_id in cache}

    def save_files(
        self, analyses: Collection[DocumentAnalysis], states: Mapping[str, FileState]
    ) -> None:
        by_first_block = self._reserve_ids(analyses)
        with self._database.begin_transaction(writes=True):
            self._insert_documents(by_first_block)
            self._database.execute_script(UPDATE_VERSION)
            rows = [
                {
                    "path": _encode_bytea(path),
                    "places": [*map(_encode_bytea, iter_path_ancestors(path))],
                    "host": self._host,
                    **state._asdict(),
                }
                for path, state in states.items()
            ]
            self._database.execute(_UPSERT_FILES, (json.dumps(rows),))

    def remove_files(self, missing_paths: Collection[str]) -> int:
        """Remove only the files that this host has seen, or has under a new name."""
        with self.begin_transaction():
            values = self._host, [*map(os.fsencode, missing_paths)]
            rows = self._database.execute(_SELECT_HOST_SIGNATURES, values).fetchall()
        local_paths = [
            path
            for path, host, old, signatures in rows
            if host == self._host or any(is_same_file(old or "", new) for new in signatures)
        ]
        return self._delete_files("path = ANY(?::bytea[])", local_paths)

    def erase_files(self, roots: Iterable[str]) -> None:
        self._delete_files("places && ?::bytea[]", list(map(os.fsencode, roots)))

    def _reserve_ids(self, analyses: Collection[DocumentAnalysis]) -> dict[int, DocumentAnalysis]:
        """Map new first block ids to `analyses`, ordered by digest to prevent deadlocks."""
        if not analyses:
            return {}
        ordered = sorted(analyses, key=lambda analysis: analysis.digest)
        *offsets, total = accumulate((len(analysis.blocks) for analysis in ordered), initial=0)
        with self._database.begin_transaction(writes=True):
            reserve = "UPDATE counter SET next_block = next_block + ? RETURNING next_block"
            first = self._database.fetch_value(reserve, total) - total
        return {first + offset: item for offset, item in zip(offsets, ordered, strict=True)}

    def _insert_documents(self, by_first_block: Mapping[int, DocumentAnalysis]) -> None:
        database = self._database
        database.executemany(
            "INSERT INTO contents VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (digest) DO NOTHING",
            [(item.digest, first, *item.summary) for first, item in by_first_block.items()],
        )
        # Another writer may have inserted the same content first.
        query = "SELECT first_block FROM contents WHERE first_block = ANY(?::integer[]) ORDER BY 1"
        rows = database.execute(query, (list(by_first_block),))
        new = {first: by_first_block[first] for (first,) in rows}
        if not new:
            return
        with database.copy("COPY structures FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["integer", "text", "text", "bytea", "text"])
            for first, analysis in new.items():
                starts = np.array([block.start for block in analysis.blocks], _BLOCK_START_DTYPE)
                row = first, analysis.layout, analysis.links, starts.tobytes(), analysis.tables
                copy.write_row(row)
        blocks = [
            (block_id, first, block)
            for first, analysis in new.items()
            for block_id, block in enumerate(analysis.blocks, first)
        ]
        with database.copy("COPY blocks FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(["integer", "integer", "bigint", *["bytea"] * 4])
            for block_id, first, (start, text, *packed) in blocks:
                copy.write_row((block_id, first, start, text.encode(), *packed))
        self.inverted_index.add_blocks(blocks)

    def _delete_files(self, condition: str, paths: list[bytes]) -> int:
        unused = "contents WHERE NOT EXISTS (SELECT FROM files WHERE content = first_block)"
        query = f"SELECT 1 FROM files WHERE {condition} UNION ALL SELECT 1 FROM {unused} LIMIT 1"
        with self.begin_transaction():  # A needless write would make every reader list the files.
            if not self._database.fetch_value(query, paths):
                return 0
        with self.begin_transaction(writes=True):
            removed_count = self._database.fetch_value(
                f"WITH deleted AS (DELETE FROM files WHERE {condition} RETURNING content) "
                "SELECT count(content) FROM deleted",
                paths,
            )
            self._database.execute(f"DELETE FROM {unused}")
        return int(removed_count)


def _encode_bytea(path: str) -> str:
    return f"\\x{os.fsencode(path).hex()}"
