"""Helpers for the PostgreSQL server that `.ci/postgresql start` runs."""

import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
from filelock import FileLock

_ROOT = Path(__file__).resolve().parents[1]
URL_FILE = _ROOT / ".servers/postgresql/url"
# One test restarts the server, so parallel workers use it in turn.
_SERVER_LOCK = FileLock(URL_FILE.with_name("tests.lock"))


def run_sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def create_database():
    server, name = URL_FILE.read_text().strip(), f"scratch_{uuid.uuid4().hex}"
    with _SERVER_LOCK:
        run_sql(server, f"CREATE DATABASE {name}")
        try:
            yield f"{server.rpartition('/')[0]}/{name}"
        finally:
            run_sql(server, f"DROP DATABASE {name} WITH (FORCE)")


def crash_and_restart_server():
    subprocess.run([_ROOT / ".ci/postgresql", "restart"], check=True)
