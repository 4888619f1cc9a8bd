"""The inverted index (GIN) and the vector index (pgvector) of the PostgreSQL store."""

import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from psycopg.errors import InsufficientPrivilege

from leadline.core.errors import InputError
from leadline.core.model import ProgressCallback
from leadline.documents.labels.tables import build_denied_paths_query
from leadline.retrieval.index.blocks import (
    CHUNKS_PER_BLOCK,
    POSTING_DTYPE,
    TERM_DTYPE,
    IndexBlock,
    build_postings,
)
from leadline.retrieval.index.store import AccessScope, BlockIds, VectorSearch
from leadline.retrieval.stores.postgres_database import (
    LOCK_SCHEMA,
    UPDATE_VERSION,
    USE_SCHEMA,
    PostgresDatabase,
)

if TYPE_CHECKING:
    from leadline.encoders.inference import Embedder

_LEXEME_DTYPE = np.dtype([("term", TERM_DTYPE), ("grade", "u1")])
# Per frequency grade: the minimum and the typical count of a block's chunks that have the term.
_MIN_CHUNKS_BY_GRADE = (1, 2, 3, 6, 13)
_TYPICAL_CHUNKS_BY_GRADE = (1, 2, 4, 8, 19)
_BATCH_BLOCKS = 2048

# Up to this size a scope is scanned exactly, since the graph would visit mostly hidden chunks.
MAX_SCANNED_BLOCKS = 500
_EF_SEARCH = 128
# An iterative scan ends once it has enough permitted rows, or else at one of these limits. With the
# defaults, 20,000 rows and one work_mem, it finds nothing in a small part of a large store.
_MAX_SCAN_TUPLES = 1_000_000
_SCAN_MEMORY_MULTIPLIER = 64
_MAX_HNSW_DIMENSIONS = 4000
_MIN_PGVECTOR_VERSION = (0, 8)
# A model's files differ from machine to machine, and a name's weights can change,
# so a model is identified by its embedding of this text.
_SAMPLE_TEXT = "Either party may end this agreement by giving thirty days' notice."
_SAME_MODEL_COSINE = 0.98
# A role without privileges on a vector table still searches, without those vectors.
_READABLE_EMBEDDERS = "embedders WHERE has_table_privilege(to_regclass('vectors_' || id), 'SELECT')"
_COPY_VECTORS = f"""
WITH matched AS (
    SELECT target, chunk, embedding, units = count(*) OVER (PARTITION BY target) AS is_complete
    FROM jsonb_to_recordset(?::jsonb) AS item (target int, chunk int, units int, key bigint)
    JOIN {{table}} ON (block, unit) = (key / {CHUNKS_PER_BLOCK}, mod(key, {CHUNKS_PER_BLOCK}))
)
INSERT INTO {{table}} SELECT id, chunk, content, embedding FROM matched JOIN blocks ON id = target
WHERE is_complete FOR KEY SHARE OF blocks ON CONFLICT DO NOTHING
"""


class PostgresInvertedIndex:
    """One tsvector per block, whose lexemes are term ids with a frequency grade."""

    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database
        self._has_pending = False

    def add_blocks(self, blocks: Sequence[tuple[int, int, IndexBlock]]) -> None:
        """Index rows of (block id, the document's first block id, block), in ascending order."""
        self._has_pending = True
        with self._database.copy("COPY words FROM STDIN") as copy:
            for first in range(0, len(blocks), _BATCH_BLOCKS):
                batch = blocks[first : first + _BATCH_BLOCKS]
                records = build_postings([(i, *block[2:]) for i, _, block in batch])
                records = records[np.argsort(records["block"], kind="stable")]
                grades = np.searchsorted(_MIN_CHUNKS_BY_GRADE, records["units"], "right") - 1
                starts = np.searchsorted(records["block"], [row[0] for row in batch[1:]])
                lexemes_by_block = np.split(_build_lexemes(records["term"], grades), starts)
                for (block_id, content, _), lexemes in zip(batch, lexemes_by_block, strict=True):
                    copy.write_row((block_id, content, _format_lexemes(lexemes)))

    def update_postings(
        self, digests: Collection[str], on_progress: ProgressCallback | None
    ) -> None:
        if self._has_pending:
            with self._database.begin_transaction(writes=True):
                self._database.execute("SELECT merge_words()")
            self._has_pending = False

    def get_end_block_id(self) -> int:
        return np.iinfo(np.int32).max  # Each block is indexed in the transaction that saves it.

    def lookup_postings(self, terms: Sequence[int], scope: AccessScope) -> Iterator[NDArray[Any]]:
        grades = len(_TYPICAL_CHUNKS_BY_GRADE)
        lexemes = _build_lexemes(np.repeat(terms, grades), np.tile(np.arange(grades), len(terms)))
        permitted, values = _build_permitted_query(scope)
        # The planner underestimates the cost of reading a tsvector, and would scan them all.
        self._database.execute_script("SET LOCAL enable_seqscan = off")
        rows = self._database.execute(
            f"WITH permitted AS MATERIALIZED ({permitted}) "
            "SELECT (SELECT coalesce(string_agg(int4send(block), ''), '') FROM words "
            "WHERE lexemes @@ lexeme AND (content IN (TABLE permitted)) IS TRUE) "
            "FROM unnest(string_to_array(?, ' ')::tsquery[]) "
            "WITH ORDINALITY AS term (lexeme, ordinal) ORDER BY ordinal",
            [*values, _format_lexemes(lexemes)],
        ).fetchall()
        for index, term in enumerate(terms):
            by_grade = [np.frombuffer(row, ">i4") for (row,) in rows[index * grades :][:grades]]
            records = np.empty(sum(map(len, by_grade)), POSTING_DTYPE)
            records["term"], records["block"] = term, np.concatenate(by_grade)
            records["units"] = np.repeat(_TYPICAL_CHUNKS_BY_GRADE, list(map(len, by_grade)))
            yield records


class PostgresVectorIndex:
    """One table and one HNSW index per embedder."""

    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database

    def get_last_embedder(self, block_ids: Iterable[int]) -> str | None:
        embedders = self._database.execute(
            f"SELECT id, name FROM {_READABLE_EMBEDDERS} ORDER BY used DESC"
        ).fetchall()
        block_id_list = list(block_ids) if embedders else []
        for embedder_id, name in embedders:
            query = f"SELECT 1 FROM vectors_{embedder_id:d} WHERE block = ANY(?::integer[]) LIMIT 1"
            if self._database.fetch_value(query, block_id_list):
                return str(name)
        return None

    def prepare_index(self, embedder: Embedder, block_count: int) -> None:
        sample = embedder.embed([_SAMPLE_TEXT])[0]
        if len(sample) > _MAX_HNSW_DIMENSIONS:
            raise InputError(
                f"{embedder.name} has {len(sample):,} dimensions, but pgvector indexes at most "
                f"{_MAX_HNSW_DIMENSIONS:,}. Choose another `embedder`.",
                kind="store_refused",
            )
        with self._database.begin_transaction(writes=True):
            self._database.execute_script(LOCK_SCHEMA)
            if embedder_id := self._get_embedder_id(embedder):
                statement = "UPDATE embedders SET used = now() WHERE id = ?"
                self._database.execute(statement, (embedder_id,))
                return
            self._require_pgvector()
            embedder_id = self._database.fetch_value(
                "INSERT INTO embedders (name, sample) VALUES (?, ?) RETURNING id",
                embedder.name,
                sample.astype("<f4").tobytes(),
            )
            self._database.execute_script(
                f"CREATE TABLE vectors_{embedder_id:d} ("
                "block integer REFERENCES blocks ON DELETE CASCADE, unit smallint, "
                f"content integer NOT NULL, embedding halfvec({len(sample):d}) NOT NULL, "
                "PRIMARY KEY (block, unit)); "
                f"CREATE INDEX ON vectors_{embedder_id:d} (content); "
                f"CREATE INDEX ON vectors_{embedder_id:d} USING hnsw (embedding halfvec_ip_ops)"
            )
        with self._database.begin_transaction(writes=True):  # Open corpora must find the table.
            self._database.execute_script(UPDATE_VERSION)

    def list_embedded_blocks(self, embedder: Embedder) -> set[int]:
        with self._database.begin_transaction():
            query = f"SELECT block FROM vectors_{self._get_embedder_id(embedder):d} WHERE unit = 0"
            return {block for (block,) in self._database.execute(query)}

    def save_vectors(self, embedder: Embedder, vectors: Mapping[int, NDArray[np.float32]]) -> None:
        with self._database.begin_transaction(writes=True):
            self._database.executemany(
                f"INSERT INTO vectors_{self._get_embedder_id(embedder):d} "
                "SELECT id, unit - 1, content, embedding::halfvec FROM blocks, "
                "unnest(?::text[]) WITH ORDINALITY AS item (embedding, unit) "
                "WHERE id = ? FOR KEY SHARE OF blocks ON CONFLICT DO NOTHING",
                [(list(map(_format_vector, rows)), block_id) for block_id, rows in vectors.items()],
            )

    def copy_vectors(self, sources: Mapping[int, Sequence[int]]) -> None:
        rows = [
            {"target": block_id, "chunk": chunk_index, "units": len(keys), "key": key}
            for block_id, keys in sources.items()
            for chunk_index, key in enumerate(keys)
        ]
        with self._database.begin_transaction(writes=True):
            is_writable = "has_table_privilege('vectors_' || id, 'INSERT')"
            query = f"SELECT id FROM {_READABLE_EMBEDDERS} AND {is_writable}"
            for (embedder_id,) in self._database.execute(query).fetchall():
                statement = _COPY_VECTORS.format(table=f"vectors_{embedder_id:d}")
                self._database.execute(statement, (json.dumps(rows),))

    def finish_index(
        self, embedder: Embedder, block_count: int, on_progress: ProgressCallback | None
    ) -> None:
        """Do nothing, since PostgreSQL updates the graph at each insert."""

    def create_search(
        self, embedder: Embedder, blocks: BlockIds, scope: AccessScope
    ) -> VectorSearch | None:
        if not (embedder_id := self._get_embedder_id(embedder)):
            return None
        permitted, values = _build_permitted_query(scope)
        if len(blocks) <= MAX_SCANNED_BLOCKS:
            # Adding zero prevents the planner from using the HNSW index.
            condition = f"content = ANY(ARRAY({permitted})) ORDER BY (embedding <#> ?::halfvec) + 0"
        else:
            condition = f"(content IN ({permitted})) IS TRUE ORDER BY embedding <#> ?::halfvec"

        def find_nearest(vector: NDArray[np.float32], count: int) -> list[int]:
            self._database.execute_script(
                "SET LOCAL enable_seqscan = off; SET LOCAL hnsw.iterative_scan = relaxed_order; "
                f"SET LOCAL hnsw.ef_search = {_EF_SEARCH}; "
                f"SET LOCAL hnsw.max_scan_tuples = {_MAX_SCAN_TUPLES}; "
                f"SET LOCAL hnsw.scan_mem_multiplier = {_SCAN_MEMORY_MULTIPLIER}"
            )
            rows = self._database.execute(
                f"SELECT block, unit FROM vectors_{embedder_id:d} WHERE {condition} LIMIT ?",
                [*values, _format_vector(vector), count],
            )
            return [block * CHUNKS_PER_BLOCK + chunk_index for block, chunk_index in rows]

        return find_nearest

    def _get_embedder_id(self, embedder: Embedder) -> int:
        """Return the id of the embedder's table, or 0 if it has none."""
        query = f"SELECT id, sample FROM {_READABLE_EMBEDDERS} AND name = ? ORDER BY id"
        for embedder_id, packed in self._database.execute(query, (embedder.name,)).fetchall():
            stored, sample = np.frombuffer(packed, "<f4"), embedder.embed([_SAMPLE_TEXT])[0]
            if len(stored) == len(sample) and stored @ sample > _SAME_MODEL_COSINE:
                return int(embedder_id)
        return 0

    def _require_pgvector(self) -> None:
        version = self._database.fetch_value(
            "SELECT coalesce(installed_version, default_version) FROM pg_available_extensions "
            "WHERE name = 'vector'"
        )
        if not version or tuple(map(int, version.split(".")[:2])) < _MIN_PGVECTOR_VERSION:
            raise InputError(
                f"{self._database.name} needs pgvector 0.8 or newer for `dense=True`, and has "
                f"{version or 'none'}. Install it on the server, or index without it.",
                kind="store_refused",
            )
        try:
            self._database.execute_script("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        except InsufficientPrivilege:
            raise InputError(
                f"{self._database.name} needs pgvector for `dense=True`, and only a superuser may "
                "enable it. Have one run in this database: CREATE EXTENSION vector",
                kind="store_refused",
            ) from None
        self._database.execute_script(USE_SCHEMA)


def _build_permitted_query(scope: AccessScope) -> tuple[str, list[Any]]:
    """Build the SQL and parameters that select the contents of the files in `scope`."""
    denied, labels = build_denied_paths_query(scope.labels)
    # `places` is a file's path and ancestors. Unlike `places && ARRAY(...)`, this IN is hashed.
    statement = (
        f"WITH denied AS MATERIALIZED ({denied}) SELECT content FROM files WHERE content > 0 AND "
        "(NOT EXISTS (TABLE denied) OR NOT EXISTS "
        "(SELECT FROM unnest(places) AS ancestor WHERE (ancestor IN (TABLE denied)) IS TRUE))"
    )
    values: list[Any] = list(labels)
    for paths in (scope.roots, scope.sources):
        if paths is not None:
            statement += " AND places && ?::bytea[]"
            values.append(list(map(os.fsencode, paths)))
    return statement, values


def _build_lexemes(terms: NDArray[Any], grades: NDArray[Any]) -> NDArray[Any]:
    lexemes = np.empty(len(terms), _LEXEME_DTYPE)
    lexemes["term"], lexemes["grade"] = terms, grades
    return lexemes


def _format_lexemes(lexemes: NDArray[Any]) -> str:
    return lexemes.tobytes().hex(" ", _LEXEME_DTYPE.itemsize)


def _format_vector(vector: NDArray[np.float32]) -> str:
    return str(vector.astype(float).round(5).tolist())
