"""The SQLite database of the index: schema, transactions, checksums and repair."""

import logging
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from leadline.core.errors import InputError
from leadline.core.paths import acquire_file_lock, get_data_directory
from leadline.documents.labels.local_database import (
    LocalLabelDatabase,
    UnwritableHomeError,
    is_unwritable_error,
)
from leadline.retrieval.index.store import InterruptedStoreError, retry_on_disconnect
from leadline.retrieval.stores.sqlite_connections import FilePool, MemoryPool, Transaction

logger = logging.getLogger(__name__)

FORMAT_VERSION = 5
IN_LIST = "IN (SELECT value FROM json_each(?))"
_BLOCK_ID_COLUMNS = {
    "contents": "first_block",
    "structures": "first_block",
    "blocks": "id",
    "vectors": "block",
}
# Migration n upgrades format n to format n + 1.
_MIGRATIONS = (
    """
PRAGMA synchronous = OFF;
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE files (path BLOB PRIMARY KEY, signature TEXT, digest TEXT, reason TEXT) WITHOUT ROWID;
CREATE INDEX files_by_digest ON files (digest);
CREATE TABLE labels (path BLOB, given_to BLOB, label TEXT, UNIQUE (path, given_to, label));
CREATE TABLE marks (mark TEXT, path BLOB, PRIMARY KEY (mark, path)) WITHOUT ROWID;
CREATE TABLE contents (
    digest TEXT UNIQUE, first_block INTEGER PRIMARY KEY, blocks INTEGER, units INTEGER,
    chars INTEGER, language TEXT, unread_pages TEXT
);
CREATE TABLE structures (first_block INTEGER PRIMARY KEY, layout TEXT, links TEXT);
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, start INTEGER, units BLOB, terms BLOB,
    heading_terms BLOB, text TEXT
);
CREATE TABLE segments (first_block INTEGER PRIMARY KEY, end_block INTEGER);
CREATE TABLE postings (bucket INTEGER, segment INTEGER, rows BLOB, UNIQUE (segment, bucket));
CREATE TABLE vectors (
    embedder TEXT, block INTEGER, units INTEGER, rows BLOB, UNIQUE (block, embedder)
);
PRAGMA user_version = 1;
COMMIT;
""",
    "BEGIN; ALTER TABLE files ADD COLUMN kind TEXT; PRAGMA user_version = 2; COMMIT;",
    # The labels have been imported by now. Every stored file is read again, which replaces its
    # rows, so the checksums only have to let its vectors be reused.
    """
BEGIN;
DROP TABLE labels;
DROP TABLE marks;
DELETE FROM segments;
DELETE FROM postings;
ALTER TABLE postings ADD COLUMN checksum INTEGER;
ALTER TABLE files ADD COLUMN checksum INTEGER;
ALTER TABLE contents ADD COLUMN checksum INTEGER;
ALTER TABLE structures ADD COLUMN layout_checksum INTEGER;
ALTER TABLE structures ADD COLUMN links_checksum INTEGER;
ALTER TABLE blocks ADD COLUMN checksum INTEGER;
ALTER TABLE vectors ADD COLUMN checksum INTEGER;
UPDATE files SET checksum = checksum(path, signature, digest, reason, kind);
UPDATE contents
SET checksum = checksum(digest, first_block, blocks, units, chars, language, unread_pages);
UPDATE structures SET layout_checksum = checksum(first_block, layout),
    links_checksum = checksum(first_block, links);
UPDATE blocks SET checksum = checksum(id, start, text, units, terms, heading_terms);
UPDATE vectors SET checksum = checksum(block, units, rows);
PRAGMA user_version = 3;
COMMIT;
""",
    # `tables` is the last column, so reading the others does not follow its overflow pages.
    """
BEGIN;
ALTER TABLE structures ADD COLUMN tables_checksum INTEGER;
ALTER TABLE structures ADD COLUMN tables TEXT;
PRAGMA user_version = 4;
COMMIT;
""",
    # An empty descriptor leaves the checksum of a row unchanged.
    """
BEGIN;
ALTER TABLE contents ADD COLUMN descriptor TEXT DEFAULT '';
PRAGMA user_version = 5;
COMMIT;
""",
)


class DamagedIndexError(Exception):
    """A row failed its checksum. `block_id` is in the damaged document, or None if unknown."""

    def __init__(self, block_id: int | None = None) -> None:
        super().__init__(block_id)
        self.block_id = block_id


def compute_checksum(*values: object) -> int:
    """Compute a row's checksum, since SQLite does not detect flipped bits in a value."""
    checksum = 0
    for value in values:
        checksum = zlib.crc32(value if isinstance(value, bytes) else str(value).encode(), checksum)
    return checksum


def append_checksum(*values: object) -> tuple[object, ...]:
    return *values, compute_checksum(*values)


def verify_row[T](row: tuple[T, ...] | None, block_id: int | None = None) -> tuple[T, ...]:
    """Return `row` without its last column, which must be the checksum of the others."""
    if row is None or row[-1] != compute_checksum(*row[:-1]):
        raise DamagedIndexError(block_id)
    return row[:-1]


class _ThreadState(threading.local):
    transaction: Transaction | None = None


class SqliteDatabase:
    """The index is a cache, so damage is repaired by deleting it and reading the files again.

    With `path=None` it is in memory. It moves there if the disk fails, unless `must_persist`.
    Statements run in the calling thread's transaction.
    """

    def __init__(self, path: Path | None, *, must_persist: bool = False) -> None:
        self.path = path
        self._must_persist = must_persist
        self._lock = threading.RLock()
        self._thread = _ThreadState()
        self._pool: FilePool | MemoryPool | None = None
        retry_on_disconnect(self._open_pool)()

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def execute(self, statement: str, *values: Any) -> list[Any]:
        """Return the rows of `statement`. Outside a transaction, it runs in its own."""
        if (transaction := self._thread.transaction) is None:
            with self.begin_transaction():
                return self.execute(statement, *values)
        with transaction.lock:
            return transaction.connection.execute(statement, values).fetchall()

    def fetch_row(self, statement: str, *values: Any) -> Any:
        """Return the first row, or None."""
        return next(iter(self.execute(statement, *values)), None)

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]]) -> int:
        """Run `statement` for each of `rows` in a write transaction. Return the changed count."""
        assert self._thread.transaction
        return max(0, self._thread.transaction.connection.executemany(statement, rows).rowcount)

    def get_version(self) -> object:
        assert self._thread.transaction
        return self._thread.transaction.version

    @contextmanager
    def begin_transaction(self, *, writes: bool = False) -> Iterator[None]:
        pool, version = self._open_pool(), None
        try:
            with pool.open_transaction(writes=writes) as transaction:
                self._thread.transaction, version = transaction, transaction.version
                try:
                    yield
                finally:
                    self._thread.transaction = None
        except (sqlite3.DatabaseError, DamagedIndexError) as error:
            # SQLite's message may quote stored text.
            raise self._recover(error, pool, version) from None

    def truncate_wal(self) -> None:
        """Empty the write-ahead log, which still contains deleted text."""
        if isinstance(pool := self._open_pool(), FilePool):
            try:
                pool.truncate_wal()
            except sqlite3.DatabaseError as error:
                raise self._recover(error, pool) from None

    def _open_pool(self) -> FilePool | MemoryPool:
        with self._lock:
            if self._pool and not self._pool.is_stale():
                return self._pool
            self.close()
            try:
                if self.path:
                    LocalLabelDatabase().create()  # It imports the labels of an earlier format.
                    _create_index_directory(self.path)
                migrate = self._migrate_schema
                self._pool = FilePool(self.path, migrate) if self.path else MemoryPool(migrate)
            except (sqlite3.DatabaseError, UnicodeError, OSError, UnwritableHomeError) as error:
                raise self._recover(error) from None
            return self._pool

    def _migrate_schema(self, connection: sqlite3.Connection) -> None:
        def read_format_version() -> int:
            return int(connection.execute("PRAGMA user_version").fetchone()[0])

        path = self.path
        if read_format_version() < FORMAT_VERSION:
            connection.create_function("checksum", -1, compute_checksum, deterministic=True)
            with acquire_file_lock(path.with_name(f"{path.name}.lock")) if path else nullcontext():
                for migration in _MIGRATIONS[max(0, read_format_version()) :]:
                    connection.executescript(migration)
        if read_format_version() > FORMAT_VERSION:
            raise InputError(
                f"{path} was written by a newer Leadline. "
                "Upgrade, or set LEADLINE_HOME to another directory."
            )
        connection.execute("PRAGMA synchronous = NORMAL")  # It also parses the schema.

    def _recover(
        self, error: Exception, pool: FilePool | MemoryPool | None = None, version: object = None
    ) -> Exception:
        """Repair the cause of `error`, raised in `pool` at `version`. Return the error to raise."""
        error_name = getattr(error, "sqlite_errorname", None) or type(error).__name__
        if error_name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            return InputError(
                f"Another process has locked the index {self.path}. Wait for it, or stop it.",
                kind="index_failed",
            )
        with self._lock:
            if pool and pool.is_stale():
                logger.info("The index %s was replaced during a transaction.", self.path)
            elif not (is_unwritable_error(error) or isinstance(error, UnwritableHomeError)):
                logger.warning("The index %s is damaged (%s); reindexing.", self.path, error_name)
                if not (pool and _delete_damaged_document(error, pool, version)):
                    self.close()
                    try:
                        if self.path:
                            delete_index_files(self.path.parent)
                    except OSError as delete_error:
                        return self._recover(delete_error)
            elif self._must_persist or self.path is None:
                return UnwritableHomeError(
                    f"Cannot use the index {self.path}: {error}. "
                    "Free some disk space, or set LEADLINE_HOME to a writable local directory."
                )
            else:
                logger.warning("Cannot write the index %s; indexing in memory.", self.path)
                self.close()
                self.path = None
        return InterruptedStoreError(
            f"The index {self.path} keeps failing ({error_name}). Check the disk.",
            kind="index_failed",
        )


def delete_index_files(directory: Path, pattern: str = "*") -> None:
    """Delete the database, its log and the vector graphs, whose keys are its block ids."""
    for path in directory.iterdir() if directory.is_dir() else ():
        if path.suffix != ".lock" and path.match(pattern):
            path.unlink(missing_ok=True)


def _create_index_directory(path: Path) -> None:
    try:
        get_data_directory(path.parent.name)
    except InputError as error:
        raise UnwritableHomeError(str(error)) from error


def delete_documents(
    connection: sqlite3.Connection | SqliteDatabase, ranges: Sequence[tuple[int, int]]
) -> None:
    """Delete the documents with these first and end block ids, inside a transaction."""
    for table, column in _BLOCK_ID_COLUMNS.items():
        connection.executemany(f"DELETE FROM {table} WHERE {column} >= ? AND {column} < ?", ranges)


def _delete_damaged_document(
    error: Exception, pool: FilePool | MemoryPool, version: object
) -> bool:
    """Delete the document that `error` names. Return False if the damage may be elsewhere."""
    if not isinstance(error, DamagedIndexError) or error.block_id is None:
        return False
    try:
        is_modified = pool.get_version() != version  # Another reader may have deleted it first.
        with pool.open_transaction(writes=True) as (connection, _, _):
            block_ranges = connection.execute(
                "SELECT first_block, first_block + blocks FROM contents "
                "WHERE first_block <= ?1 AND ?1 < first_block + blocks",
                (error.block_id,),
            ).fetchall()
            delete_documents(connection, block_ranges)
    except sqlite3.DatabaseError:
        logger.debug("Cannot delete the document of block %d.", error.block_id)
        return False
    return bool(block_ranges) or is_modified
