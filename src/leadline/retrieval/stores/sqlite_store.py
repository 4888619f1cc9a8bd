"""The store of one machine: a SQLite file under LEADLINE_HOME."""

import json
import os
from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from leadline.documents.labels.policy import AccessPolicy
from leadline.retrieval.index.blocks import IndexBlock
from leadline.retrieval.index.store import (
    DocumentAnalysis,
    FileState,
    StoredDocument,
    StructurePart,
)
from leadline.retrieval.stores.sqlite_database import (
    IN_LIST,
    DamagedIndexError,
    SqliteDatabase,
    append_checksum,
    compute_checksum,
    delete_documents,
    delete_index_files,
    verify_row,
)
from leadline.retrieval.stores.sqlite_indexes import SqliteInvertedIndex, SqliteVectorIndex

_FILES_QUERY = (
    "SELECT path, signature, digest, reason, kind, files.checksum, first_block "
    "FROM files LEFT JOIN contents USING (digest)"
)
_CONTENT_COLUMNS = (
    "digest, first_block, blocks, units, chars, language, unread_pages, descriptor, checksum"
)
_BLOCK_COLUMNS = "id, start, CAST(text AS BLOB), units, terms, heading_terms, checksum"


class SqliteStore:
    """A `CorpusStore` in `directory`. With None it is in memory, and writes nothing to disk."""

    is_shared = False
    label_database = None

    def __init__(self, directory: Path | None, *, must_persist: bool = False) -> None:
        path = directory and directory / "index.sqlite"
        self._database = SqliteDatabase(path, must_persist=must_persist)
        self._execute = self._database.execute
        self.name = str(self._database.path)
        self.inverted_index = SqliteInvertedIndex(self._database)
        self.vectors = SqliteVectorIndex(self._database)

    def close(self) -> None:
        self._database.close()

    def begin_transaction(self, *, writes: bool = False) -> AbstractContextManager[None]:
        return self._database.begin_transaction(writes=writes)

    def get_version(self) -> object:
        return self._database.get_version()

    def read_policy(self) -> AccessPolicy:
        return AccessPolicy()

    def get_file_states(self, roots: Iterable[str] | None) -> dict[str, FileState]:
        rows = self._execute(f"{_FILES_QUERY} ORDER BY path") if roots is None else []
        for root in roots or ():
            directory = os.fsencode(os.path.join(root, ""))  # noqa: PTH118
            range_end = directory[:-1] + bytes([directory[-1] + 1])
            query = f"{_FILES_QUERY} WHERE path = ? OR (path >= ? AND path < ?)"
            rows += self._execute(query, os.fsencode(root), directory, range_end)
        states = {}
        for row in rows:
            path, signature, digest, reason, kind = verify_row(row[:-1])
            # Another process may have deleted the text. Without a signature, it is read again.
            has_text = digest is None or row[-1]
            states[os.fsdecode(path)] = FileState(has_text and signature, digest, reason, kind)
        return states

    def get_documents(self, digests: Iterable[str]) -> dict[str, StoredDocument]:
        query = f"SELECT {_CONTENT_COLUMNS} FROM contents WHERE digest {IN_LIST}"
        rows = self._execute(query, json.dumps(list(digests)))
        return {row[0]: StoredDocument(self, *verify_row(row)) for row in rows}

    def read_structure(self, content: StoredDocument, part: StructurePart) -> str:
        query = f"SELECT first_block, {part}, {part}_checksum FROM structures WHERE first_block = ?"
        row = self._database.fetch_row(query, content.first_block)
        return str(verify_row(row, content.first_block)[1])

    def find_block_id(self, content: StoredDocument, offset: int) -> int:
        def read_start(block_id: int) -> int:
            query = "SELECT CAST(start AS INTEGER) FROM blocks WHERE id = ?"
            return int((self._database.fetch_row(query, block_id) or [0])[0] or 0)

        # The search reads no checksums, so its result is checked against the verified block.
        block_id = content.first_block + bisect_right(content.block_ids, offset, key=read_start) - 1
        block = block_id in content.block_ids and self.read_blocks([block_id]).get(block_id)
        offset = min(offset, content.character_count - 1)
        if not block or not block.start <= offset < block.start + len(block.text):
            raise DamagedIndexError(content.first_block)
        return block_id

    def read_blocks(self, block_ids: Sequence[int]) -> dict[int, IndexBlock]:
        query = f"SELECT {_BLOCK_COLUMNS} FROM blocks WHERE id {IN_LIST}"
        blocks = {}
        for row in self._execute(query, json.dumps(list(block_ids))):
            block_id, start, text, *packed = verify_row(row, row[0])
            blocks[block_id] = IndexBlock(start, text.decode(), *packed)
        for block_id in set(block_ids) - blocks.keys():
            query = "SELECT 1 FROM contents WHERE first_block <= ?1 AND ?1 < first_block + blocks"
            if self._execute(query, block_id):
                raise DamagedIndexError
        return blocks

    def save_files(
        self, analyses: Collection[DocumentAnalysis], states: Mapping[str, FileState]
    ) -> None:
        with self.begin_transaction(writes=True):
            stored = self.get_documents(analysis.digest for analysis in analyses)
            for analysis in analyses:
                if analysis.digest not in stored:
                    self._insert_document(analysis)
            self._database.executemany(
                "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)",
                [append_checksum(os.fsencode(path), *state) for path, state in states.items()],
            )

    def remove_files(self, missing_paths: Collection[str]) -> int:
        with self.begin_transaction(writes=True):
            return self._delete_files(missing_paths)[0]

    def erase_files(self, roots: Iterable[str]) -> None:
        with self.begin_transaction(writes=True):
            _, block_ranges = self._delete_files(self.get_file_states(roots))
            self.inverted_index.erase_postings(block_ranges)
        if block_ranges and self._database.path:
            delete_index_files(self._database.path.parent, "*hnsw-*")
        self._database.truncate_wal()

    def _insert_document(self, analysis: DocumentAnalysis) -> None:
        query = "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'blocks'"
        first_block = self._database.fetch_row(query)[0]
        self._database.executemany(
            "INSERT INTO blocks (id, start, text, units, terms, heading_terms, checksum) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (append_checksum(i, *block) for i, block in enumerate(analysis.blocks, first_block)),
        )
        self._execute(
            f"INSERT INTO contents ({_CONTENT_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *append_checksum(analysis.digest, first_block, *analysis.summary),
        )
        parts = analysis.layout, analysis.links, analysis.tables
        row = first_block, *parts, *(compute_checksum(first_block, part) for part in parts)
        self._execute(
            "INSERT INTO structures (first_block, layout, links, tables, layout_checksum, "
            "links_checksum, tables_checksum) VALUES (?, ?, ?, ?, ?, ?, ?)",
            *row,
        )

    def _delete_files(self, paths: Iterable[str]) -> tuple[int, list[tuple[int, int]]]:
        """Delete `paths`, and the documents that no file refers to.

        Return the count of readable files, and the documents' first and end block ids.
        """
        rows = [(os.fsencode(path),) for path in paths]
        delete = "DELETE FROM files WHERE path = ?"
        readable_count = self._database.executemany(f"{delete} AND digest IS NOT NULL", rows)
        self._database.executemany(delete, rows)
        unused = self._execute(
            "SELECT first_block, first_block + blocks FROM contents "
            "WHERE NOT EXISTS (SELECT 1 FROM files WHERE files.digest = contents.digest)"
        )
        delete_documents(self._database, unused)
        self.inverted_index.drop_empty_segments()
        return readable_count, unused
