"""The PostgreSQL database of a store: connection pool, error translation and schema."""

import logging
import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, cast

import psycopg
from psycopg import errors
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import PGconn, Ping

from leadline.core.errors import InputError, ModelError
from leadline.documents.labels.migration import import_index_labels
from leadline.documents.labels.tables import CREATE_RECORD_TABLES
from leadline.retrieval.index.store import InterruptedStoreError, retry_on_disconnect

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 8
_RESTART_TIMEOUT_S = 30
_RECONNECT_INTERVAL_S = 0.2
# TCP keepalives detect a dead server after about a minute.
_CONNECTION_DEFAULTS = {
    "fallback_application_name": "leadline",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
}
_CONNECT_TIMEOUT_S = 10
_LOCK_TIMEOUT_S = 180
_READ_TIMEOUT_S = 120
_WRITE_TIMEOUT_S = 600
# Every setting is local to its transaction, so that a pooler may reuse the connection.
USE_SCHEMA = (
    "SELECT set_config('search_path', concat_ws(', ', 'leadline', "
    "(SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector')), true)"
)
# With less memory, the planner stops hashing the list of permitted files at about 100,000.
_BEGIN_READING = (
    "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; "
    f"SET LOCAL jit = off; SET LOCAL work_mem = '64MB'; {USE_SCHEMA}"
)
# A hung writer must not block the others indefinitely.
_BEGIN_WRITING = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '{lock_timeout_s}s'; "
    f"SET LOCAL idle_in_transaction_session_timeout = '2min'; {USE_SCHEMA}"
)
_reachable_addresses: set[tuple[object, object]] = set()
"""Addresses that have answered this process. If one is down now, it is probably restarting."""


class _ReadTimeoutError(psycopg.OperationalError):
    pass


class _TimeoutConnection(psycopg.Connection[Any]):
    """Adds a read timeout, since libpq waits indefinitely for a reachable, unresponsive server."""

    read_timeout_s: float = _READ_TIMEOUT_S

    def wait[T](self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        try:
            return super().wait(self._apply_timeout(gen), *arguments, **options)
        except _ReadTimeoutError:
            self.close()
            raise

    def _apply_timeout[T](self, steps: PQGen[T]) -> PQGen[T]:
        """Time out `steps`, which psycopg resumes periodically even if the socket has no event."""
        last_activity_time = time.monotonic()
        try:
            wait_event = next(steps)
            while True:
                if ready := (yield wait_event):
                    last_activity_time = time.monotonic()
                elif time.monotonic() - last_activity_time > self.read_timeout_s:
                    raise _ReadTimeoutError(f"no response for {self.read_timeout_s:g} s")
                wait_event = steps.send(ready)
        except StopIteration as end:
            return cast(T, end.value)


class _LeasedConnection(threading.local):
    connection: _TimeoutConnection


class PostgresDatabase:
    """Each transaction leases one of at most `MAX_CONNECTIONS` connections for its thread.

    Parameters are marked with `?`, as in SQLite, so that the label tables share their statements.
    """

    def __init__(self, url: str) -> None:
        self._reset_pool()
        self._thread = _LeasedConnection()
        self._is_closed = False
        self._settings = _parse_connection_url(url)
        self._idle.append(connection := self._connect())
        info = connection.info
        self.name = f"The store {info.host}:{info.port}/{info.dbname}"

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        """Close the idle connections now, and each of the others when its transaction ends."""
        self._is_closed = True
        if self._pid == os.getpid():
            self._close_idle_connections()

    def execute(self, statement: str, values: Sequence[Any] = (), /) -> psycopg.Cursor[Any]:
        return self._thread.connection.execute(
            _convert_placeholders(statement), values, binary=True
        )

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> None:
        self._thread.connection.cursor().executemany(_convert_placeholders(statement), rows)

    def execute_script(self, script: str) -> None:
        self._thread.connection.execute(script.encode())

    def fetch_value(self, statement: str, *values: Any) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        return (self.execute(statement, values).fetchone() or [None])[0]

    def copy(self, statement: str) -> AbstractContextManager[psycopg.Copy]:
        return self._thread.connection.cursor().copy(statement.encode())

    @contextmanager
    def begin_transaction(self, *, writes: bool = False) -> Iterator[None]:
        if self._pid != os.getpid():  # A forked process must not use its parent's sockets.
            self._reset_pool()
        begin = _BEGIN_WRITING.format(lock_timeout_s=_LOCK_TIMEOUT_S) if writes else _BEGIN_READING
        with self._semaphore:
            connection = self._thread.connection = self._pop_idle_connection() or self._connect()
            connection.read_timeout_s = _WRITE_TIMEOUT_S if writes else _READ_TIMEOUT_S
            try:
                self.execute_script(begin)
                yield
                connection.commit()
            except psycopg.Error as error:
                raise self._translate_error(error, connection) from error
            finally:
                del self._thread.connection
                self._release_connection(connection)

    def _reset_pool(self) -> None:
        self._idle: list[_TimeoutConnection] = []
        self._semaphore = threading.Semaphore(MAX_CONNECTIONS)
        self._pid = os.getpid()  # Last, so that no other thread leases an inherited connection.

    def _pop_idle_connection(self) -> _TimeoutConnection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _release_connection(self, connection: _TimeoutConnection) -> None:
        try:
            connection.rollback()
        except psycopg.Error as error:
            logger.debug("Rollback failed (%s); closing the connection.", type(error).__name__)
            connection.close()
        if not connection.closed:
            self._idle.append(connection)
        # If one connection was lost, the server has probably dropped the idle ones too.
        if connection.closed or self._is_closed:
            self._close_idle_connections()

    def _close_idle_connections(self) -> None:
        while connection := self._pop_idle_connection():
            connection.close()

    def _connect(self) -> _TimeoutConnection:
        """Connect, retrying while the server restarts but not after a wrong address or password."""
        address = (self._settings.get("host"), self._settings.get("port"))
        deadline, state = time.monotonic() + _RESTART_TIMEOUT_S, None
        while True:
            try:
                connection = _TimeoutConnection.connect(
                    **self._settings, autocommit=True, prepare_threshold=None
                )
            except psycopg.Error as error:
                previous_state, state = state, self._get_server_state(error)
                if state == Ping.REJECT:
                    _reachable_addresses.add(address)
                # The server may have started just after it refused the connection.
                should_retry = (
                    state != previous_state if state == Ping.OK else address in _reachable_addresses
                )
                if not should_retry or time.monotonic() > deadline:
                    raise ModelError(
                        f"Cannot reach the store ({_get_first_line(error)}). "
                        "Check that PostgreSQL is running, and the URL's host, database and user.",
                        kind="store_failed",
                    ) from error
                time.sleep(_RECONNECT_INTERVAL_S)
            else:
                _reachable_addresses.add(address)
                return connection

    def _get_server_state(self, error: psycopg.Error) -> int:
        if isinstance(error, errors.ConnectionTimeout):
            return Ping.NO_RESPONSE
        return PGconn.ping(make_conninfo(**self._settings).encode())

    def _translate_error(self, error: psycopg.Error, connection: _TimeoutConnection) -> Exception:
        cause = _get_first_line(error)
        if isinstance(error, _ReadTimeoutError | errors.LockNotAvailable):
            return ModelError(
                f"{self.name} timed out ({cause}). Check pg_stat_activity for a blocking session.",
                kind="store_failed",
            )
        is_conflict = isinstance(error, errors.DeadlockDetected | errors.SerializationFailure)
        if connection.closed or is_conflict:
            return InterruptedStoreError(f"{self.name} aborted a transaction ({cause}). Try again.")
        if isinstance(error, errors.InsufficientPrivilege | errors.ReadOnlySqlTransaction):
            return InputError(
                f"{self.name} refused: {cause}. Connect to the primary server, "
                "as a user with these privileges.",
                kind="store_refused",
            )
        return ModelError(
            f"{self.name} failed: {cause}. No partial write remains; fix the cause and retry.",
            kind="store_failed",
        )


def _parse_connection_url(url: str) -> dict[str, Any]:
    # libpq's own message would quote the URL, including the password.
    malformed_error = InputError(
        "The store's URL is malformed. Write postgresql://user:password@host:port/database, "
        "with any @, / or % in the password as %40, %2F or %25."
    )
    try:
        url_settings = conninfo_to_dict(url)
    except psycopg.Error, UnicodeError:
        raise malformed_error from None
    if any("@" in str(url_settings.get(part, "")) for part in ("host", "port", "dbname")):
        raise malformed_error
    timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", _CONNECT_TIMEOUT_S)}
    return {**_CONNECTION_DEFAULTS, **timeout, **url_settings, "client_encoding": "UTF8"}


def _convert_placeholders(statement: str) -> bytes:
    return statement.replace("?", "%b").encode()


def _get_first_line(error: psycopg.Error) -> str:
    return " ".join(str(error).partition("\n")[0].split()).rstrip(".")


FORMAT_VERSION = 4
LOCK_SCHEMA = "SELECT pg_advisory_xact_lock(hashtext('leadline schema'))"
# Also the write lock: it waits for other writers, and blocks them until the commit.
UPDATE_VERSION = "UPDATE corpus SET version = gen_random_uuid()"

# Paths and text are bytes, since PostgreSQL's text cannot hold every file's name or content.
_SCHEMA = f"""
SET LOCAL search_path = leadline;
CREATE TABLE corpus (format integer NOT NULL, version uuid NOT NULL);
INSERT INTO corpus VALUES ({FORMAT_VERSION}, gen_random_uuid());
CREATE TABLE counter (next_block integer NOT NULL);
INSERT INTO counter VALUES (1);

CREATE TABLE contents (
    digest text COLLATE "C" UNIQUE NOT NULL, first_block integer PRIMARY KEY, blocks integer,
    units integer, chars bigint, language text, unread_pages text, descriptor text
);
CREATE TABLE structures (
    first_block integer PRIMARY KEY REFERENCES contents ON DELETE CASCADE,
    layout text, links text, block_starts bytea, tables text
);
CREATE TABLE blocks (
    id integer PRIMARY KEY, content integer NOT NULL REFERENCES contents ON DELETE CASCADE,
    start bigint, text bytea, units bytea, terms bytea, heading_terms bytea
);
CREATE INDEX ON blocks (content);
-- Every search reads these; decompressing them would take longer than ranking them.
ALTER TABLE blocks ALTER text SET STORAGE EXTERNAL, ALTER terms SET STORAGE EXTERNAL,
    ALTER units SET STORAGE EXTERNAL, ALTER heading_terms SET STORAGE EXTERNAL;

CREATE TABLE files (
    path bytea PRIMARY KEY, places bytea[] NOT NULL, content integer REFERENCES contents,
    reason text, kind text
);
CREATE INDEX ON files (content);
CREATE INDEX ON files USING gin (places) WITH (fastupdate = off);
CREATE TABLE sightings (
    path bytea REFERENCES files ON DELETE CASCADE, host text, signature text,
    PRIMARY KEY (path, host)
);
CREATE TABLE labels (path bytea, given_to bytea, label text, UNIQUE (path, given_to, label));
{CREATE_RECORD_TABLES}
CREATE TABLE words (
    block integer PRIMARY KEY REFERENCES blocks ON DELETE CASCADE, content integer NOT NULL,
    lexemes tsvector NOT NULL
);
ALTER TABLE words ALTER lexemes SET STORAGE EXTERNAL;
CREATE INDEX words_by_lexeme ON words USING gin (lexemes);
-- Only an index's owner may merge its pending list, which every lookup would otherwise scan.
CREATE FUNCTION merge_words() RETURNS bigint LANGUAGE sql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp
    AS $$ SELECT gin_clean_pending_list('leadline.words_by_lexeme') $$;

CREATE TABLE embedders (
    id integer PRIMARY KEY GENERATED ALWAYS AS IDENTITY, name text NOT NULL,
    sample bytea NOT NULL, used timestamptz NOT NULL DEFAULT now()
);
"""


@retry_on_disconnect
def require_schema(database: PostgresDatabase, host: str, *, may_create: bool) -> None:
    """Check the format version. With `may_create`, create or migrate the schema as needed."""
    with database.begin_transaction():
        format_version = _get_format_version(database)
    if format_version is None and may_create:
        with database.begin_transaction(writes=True):
            database.execute_script(LOCK_SCHEMA)
            if (format_version := _get_format_version(database)) is None:
                # IF NOT EXISTS would require the CREATE privilege even if the schema exists.
                if not database.fetch_value("SELECT to_regnamespace('leadline')::text"):
                    database.execute_script("CREATE SCHEMA leadline")
                database.execute_script(_SCHEMA)
                return
    if format_version is None:
        raise InputError(
            f"{database.name} contains no corpus. Create one: leadline index PATH --store URL"
        )
    if format_version > FORMAT_VERSION:
        raise InputError(f"{database.name} was written by a newer Leadline. Upgrade this one.")
    # A search without paths reads only tables that both versions have.
    if format_version < FORMAT_VERSION and may_create:
        _migrate_schema(database, host, format_version)


def _migrate_schema(database: PostgresDatabase, host: str, format_version: int) -> None:
    try:
        with database.begin_transaction(writes=True):
            database.execute_script(LOCK_SCHEMA)
            database.execute_script(UPDATE_VERSION)
            if _get_format_version(database) == 1:
                database.execute_script(CREATE_RECORD_TABLES)
                import_index_labels(database, database, host, labeled_ns=0)
                database.execute_script("DROP TABLE marks; UPDATE corpus SET format = 2")
            if _get_format_version(database) == 2:
                database.execute_script(
                    "ALTER TABLE structures ADD COLUMN tables text; UPDATE corpus SET format = 3"
                )
            if _get_format_version(database) == 3:
                database.execute_script(
                    "ALTER TABLE contents ADD COLUMN descriptor text; UPDATE corpus SET format = 4"
                )
    except InputError as error:
        raise InputError(
            f"{database.name} has schema {format_version}, and this user cannot upgrade it. "
            "Run `leadline index PATH --store URL` once as the owner of the schema.",
            kind=error.kind,
        ) from error


def _get_format_version(database: PostgresDatabase) -> int | None:
    exists = "SELECT 1 FROM pg_tables WHERE schemaname = 'leadline' AND tablename = 'corpus'"
    if not database.fetch_value(exists):
        return None
    return int(database.fetch_value("SELECT format FROM leadline.corpus"))
