"""SQLite connection pools that give each concurrent reader one consistent state."""

import os
import sqlite3
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from leadline.core.paths import create_private_file, format_sqlite_uri
from leadline.retrieval.index.store import InterruptedStoreError

MAX_IDLE_CONNECTIONS = 8
_BUSY_TIMEOUT_S = 600

Migrator = Callable[[sqlite3.Connection], None]


class Transaction(NamedTuple):
    """`version` identifies the state that `connection` reads. Statements run under `lock`."""

    connection: sqlite3.Connection
    version: object
    lock: AbstractContextManager[object] = nullcontext()


class FilePool:
    """Connections to one file, one per transaction. The write-ahead log isolates them."""

    def __init__(self, path: Path, migrate: Migrator) -> None:
        self._path = create_private_file(path)
        self._uri = format_sqlite_uri(path, "mode=rw")
        self._inode = path.stat().st_ino
        self._pid = os.getpid()
        self._id = object()
        self._lock = threading.Lock()
        self._idle: list[sqlite3.Connection] = []
        self._is_closed = False
        # `data_version` is comparable only within one connection, and omits that one's writes.
        self._monitor = _connect(self._uri)
        try:
            migrate(self._monitor)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the idle connections now, and each of the others when its transaction ends."""
        with self._lock:
            self._is_closed = True
            while self._idle:
                self._idle.pop().close()
            self._monitor.close()

    def is_stale(self) -> bool:
        """Return whether the pool is closed, or another process deleted or replaced its file."""
        if self._pid != os.getpid():  # A forked process inherits connections without their locks.
            return True
        try:
            return self._is_closed or self._path.stat().st_ino != self._inode
        except OSError:
            return True

    def get_version(self) -> object:
        with self._lock:
            return self._id, self._monitor.execute("PRAGMA data_version").fetchall()

    @contextmanager
    def open_transaction(self, *, writes: bool) -> Iterator[Transaction]:
        with self._lease_connection() as connection, connection:
            version = self.get_version()
            connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            connection.execute("PRAGMA user_version").fetchall()  # The first read fixes the state.
            # After a commit between the two checks, the state may have either version.
            yield Transaction(connection, version if version == self.get_version() else object())

    def truncate_wal(self) -> None:
        with self._lease_connection() as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    @contextmanager
    def _lease_connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            connection = self._idle.pop() if self._idle else None
        is_new = connection is None
        if connection is None:
            connection = _connect(self._uri)
            if self.is_stale():  # In a new file, the same block ids belong to other documents.
                connection.close()
                raise InterruptedStoreError(f"The index {self._path} was replaced. Try again.")
        try:
            if is_new:
                connection.execute("PRAGMA synchronous = NORMAL")
            yield connection
        finally:
            with self._lock:
                if self._is_closed or len(self._idle) >= MAX_IDLE_CONNECTIONS:
                    connection.close()
                else:
                    self._idle.append(connection)


class MemoryPool:
    """One in-memory database. Readers share its connection, and lock it for each statement.

    SQLite cannot isolate readers in memory, so a writer that finds any switches to a copy.
    """

    def __init__(self, migrate: Migrator) -> None:
        self._lock = threading.RLock()
        self._connection = _connect(":memory:")
        self._reference_counts = Counter([self._connection])
        self._version = object()
        self._is_closed = False
        migrate(self._connection)

    def close(self) -> None:
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                self._release_connection(self._connection)

    def is_stale(self) -> bool:
        return self._is_closed

    def get_version(self) -> object:
        return self._version

    @contextmanager
    def open_transaction(self, *, writes: bool) -> Iterator[Transaction]:
        if writes:
            with self._lock:
                if self._reference_counts[original := self._connection] > 1:
                    original.backup(copy := _connect(":memory:"))
                    self._connection, self._reference_counts[copy] = copy, 1
                    self._release_connection(original)
                self._version = object()
                with self._connection:
                    self._connection.execute("BEGIN")
                    yield Transaction(self._connection, self._version)
            return
        with self._lock:
            transaction = Transaction(self._connection, self._version, self._lock)
            self._reference_counts[self._connection] += 1
        try:
            yield transaction
        finally:
            self._release_connection(transaction.connection)

    def _release_connection(self, connection: sqlite3.Connection) -> None:
        with self._lock:
            self._reference_counts -= Counter([connection])
            if connection not in self._reference_counts:
                connection.close()


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, timeout=_BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False, uri=True
    )
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("PRAGMA temp_store = MEMORY")
    return connection
