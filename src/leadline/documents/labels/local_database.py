"""The labels of this machine: a SQLite file under LEADLINE_HOME, apart from the index."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from leadline.core.errors import InputError
from leadline.core.paths import (
    acquire_file_lock,
    format_sqlite_uri,
    get_data_directory,
    get_home_path,
    open_atomic_path,
)
from leadline.documents.labels.migration import import_index_labels
from leadline.documents.labels.tables import CREATE_RECORD_TABLES

FORMAT_VERSION = 1
_FIRST_INDEX_VERSION_WITHOUT_LABELS = 3
_BUSY_TIMEOUT_S = 600
_UNWRITABLE_ERROR_CODES = frozenset(
    {sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_IOERR}
)
# The default rollback journal, unlike a write-ahead log, can be read on a read-only disk.
_SCHEMA = f"""
PRAGMA synchronous = OFF;
BEGIN;
CREATE TABLE labels (path BLOB, given_to BLOB, label TEXT, UNIQUE (path, given_to, label));
CREATE TABLE checksum (value INTEGER);
INSERT INTO checksum VALUES (0);
{CREATE_RECORD_TABLES}
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class UnwritableHomeError(InputError):
    """LEADLINE_HOME is full or read-only."""

    kind = "index_failed"


def is_unwritable_error(error: Exception) -> bool:
    """Return whether SQLite or the system failed because a disk is full or read-only."""
    error_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, OSError) or error_code in _UNWRITABLE_ERROR_CODES


class LocalLabelDatabase:
    """Opens the file for each transaction, so that it notices a replaced or damaged one."""

    host = ""

    def __init__(self) -> None:
        self.path = get_home_path("labels") / "labels.sqlite"
        self._index_path = get_home_path("index") / "index.sqlite"
        self._verified_status: tuple[int, int] | None = None
        self._unsaved_database: sqlite3.Connection | None = None
        self._migrate_index_labels()

    def has_stored_text(self, path: str) -> bool:
        return False

    def create(self) -> None:
        """Create the file in one step, so that an empty file always means damage."""
        if self.path.exists():
            return
        try:
            with acquire_file_lock(get_data_directory("labels") / "lock"):
                if not self.path.exists():
                    with (
                        open_atomic_path(self.path) as temporary_path,
                        closing(sqlite3.connect(temporary_path)) as database,
                    ):
                        database.executescript(_SCHEMA)
        except (InputError, OSError, sqlite3.Error) as error:
            raise self._build_unwritable_error(error) from error

    @contextmanager
    def open_transaction(self, *, writes: bool = False) -> Iterator[sqlite3.Connection | None]:
        if writes:
            self.create()
        elif self._unsaved_database is not None:
            yield self._unsaved_database
            return
        try:
            status = self.path.stat()
        except FileNotFoundError, NotADirectoryError:
            yield None
            return
        except OSError as error:
            raise self._build_unreadable_error(error.strerror) from error
        try:
            with closing(_connect(self.path)) as connection, connection:
                connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                if writes or self._verified_status != (status.st_ctime_ns, status.st_size):
                    self._verify(connection)
                    self._verified_status = status.st_ctime_ns, status.st_size
                yield connection
                if writes:
                    checksum = _compute_checksum(connection)
                    connection.execute("UPDATE checksum SET value = ?", (checksum,))
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            if writes and is_unwritable_error(error):
                raise self._build_unwritable_error(error) from error
            raise self._build_unreadable_error(getattr(error, "sqlite_errorname", None)) from error

    def _verify(self, connection: sqlite3.Connection) -> None:
        if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
            raise InputError(
                f"{self.path} was written by a newer Leadline. "
                "Upgrade, or set LEADLINE_HOME to another directory."
            )
        if connection.execute("SELECT value FROM checksum").fetchall() != [
            (_compute_checksum(connection),)
        ]:
            raise self._build_unreadable_error("checksum mismatch")

    def _migrate_index_labels(self) -> None:
        """Import the labels that versions 0.1.0 and 0.2.0 stored inside the index."""
        try:
            if not self._index_path.exists():
                return
            with closing(_connect_read_only(self._index_path)) as index:
                version = index.execute("PRAGMA user_version").fetchone()[0]
                if version >= _FIRST_INDEX_VERSION_WITHOUT_LABELS:
                    return
                index.execute("SELECT * FROM labels").fetchall()
                self._import_labels(index)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            # Since the labels file is created before any new index, only an old one precedes it.
            if not self.path.exists():
                raise InputError(
                    f"The index {self._index_path} is damaged, and may have contained access "
                    "labels. Restore it from a backup, or delete it and assign any labels again.",
                    kind="index_failed",
                ) from error

    def _import_labels(self, index: sqlite3.Connection) -> None:
        labeled_ns = self._index_path.stat().st_mtime_ns
        try:
            is_new = not self.path.exists()
            try:
                with self.open_transaction(writes=True) as connection:
                    assert connection is not None
                    import_index_labels(index, connection, self.host, labeled_ns)
            except BaseException:
                if is_new and self.path.exists():  # Its existence marks a finished import.
                    self.path.unlink()
                raise
        except UnwritableHomeError:
            self._unsaved_database = sqlite3.connect(":memory:", check_same_thread=False)
            self._unsaved_database.executescript(_SCHEMA)
            if self.path.exists():
                with closing(_connect(self.path)) as connection:
                    connection.backup(self._unsaved_database)
            import_index_labels(index, self._unsaved_database, self.host, labeled_ns)

    def _build_unwritable_error(self, error: Exception) -> UnwritableHomeError:
        return UnwritableHomeError(
            f"Cannot write the access labels {self.path}: {error}. "
            "Free some disk space, or set LEADLINE_HOME to a writable local directory."
        )

    def _build_unreadable_error(self, cause: str | None) -> InputError:
        return InputError(
            f"Cannot read the access labels {self.path} ({cause or 'invalid data'}), so no file is "
            "read. Restore it from a backup, or delete it and assign the labels again.",
            kind="labels_failed",
        )


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_BUSY_TIMEOUT_S, isolation_level=None)


def _connect_read_only(path: Path) -> sqlite3.Connection:
    """Without a write-ahead log the file is complete, and can be read on a read-only disk."""
    has_log = path.with_name(f"{path.name}-wal").exists()
    uri = format_sqlite_uri(path, "mode=ro" if has_log else "immutable=1")
    return sqlite3.connect(uri, timeout=_BUSY_TIMEOUT_S, uri=True)


def _compute_checksum(connection: sqlite3.Connection) -> int:
    """Hash every row of the label tables, so that a changed or lost one is detected."""
    checksum = -zlib.crc32(b"[0, 0]")  # A new database, with only that version row, has 0.
    for table in ("labels", "label_records", "label_version"):
        for row in connection.execute(f"SELECT * FROM {table} NOT INDEXED"):
            # The length and CRC of a fingerprint are much faster to compute than its repr.
            values = [(len(v), zlib.crc32(v)) if isinstance(v, bytes) else v for v in row]
            checksum += zlib.crc32(ascii(values).encode())
    return checksum
