import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import leadline
from leadline.retrieval import Corpus
from tests.retrieval.texts import build_haystack, join_texts, read_stored_bytes, write_file

pytestmark = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def test_forget_erases_text_and_keeps_other_documents(tmp_path, home, search, parsed_sources):
    secret = write_file(tmp_path / "hr/a.txt", build_haystack("Quillfeather earns plenty."))
    other = write_file(tmp_path / "hr2/a.txt", build_haystack("The canteen opens early."))
    corpus = Corpus.open(tmp_path, fast=True)
    assert b"Quillfeather" in read_stored_bytes(home)
    assert leadline.forget(secret.parent).removed == 1
    assert b"Quillfeather" not in read_stored_bytes(home)
    parsed_sources.clear()
    assert search(other, "canteen") and not parsed_sources
    assert "Quillfeather" in join_texts(search(corpus, "Quillfeather"))


def test_index_is_private_and_outside_corpus(tmp_path, home, store):
    corpus = Corpus.open(write_file(tmp_path / "a.txt", "Text."))
    assert corpus and list(tmp_path.iterdir()) == [tmp_path / "a.txt"]
    assert [path for path in home.rglob("*") if path.stat().st_mode & 0o077] == []


KILL_DURING_WRITE_SCRIPT = """
import os, sys, leadline
from leadline.retrieval.index import analysis, refresh
from leadline.retrieval.stores.sqlite_store import SqliteStore
refresh.COMMIT_INTERVAL_CHARS = 0
analysis.BATCH_BYTES = 0
analysis.compute_worker_count = lambda *_: 2
insert_document, calls = SqliteStore._insert_document, []
def insert_then_kill(*arguments):
    insert_document(*arguments)
    calls.append(1)
    if len(calls) == 3:
        os.kill(os.getpid(), 9)
SqliteStore._insert_document = insert_then_kill
leadline.index(sys.argv[1])
"""


def test_killed_indexer_keeps_committed_files(tmp_path, search, parsed_sources):
    for seed in range(5):
        write_file(tmp_path / f"{seed}.txt", build_haystack(f"Marker{seed} is here.", seed))
    # The pipes close only once the orphaned workers have ended too.
    assert (
        subprocess.run(
            [sys.executable, "-c", KILL_DURING_WRITE_SCRIPT, tmp_path],
            capture_output=True,
            timeout=120,
        ).returncode
        == -signal.SIGKILL
    )
    assert all(f"Marker{seed}" in search(tmp_path, f"Marker{seed}")[0].text for seed in range(5))
    assert len(parsed_sources) == 3


def test_second_corpus_keeps_file_locks_of_first(tmp_path, home, search):
    first = Corpus.open(write_file(tmp_path / "a.txt", "Text."), fast=True)
    Corpus.open(tmp_path)
    subprocess.run([sys.executable, "-m", "leadline", "index", tmp_path], check=True)
    # The last process to close removes the log; the child must have detected our lock.
    assert (home / "index" / "index.sqlite-wal").exists()
    assert join_texts(search(first, "text")) == "Text."


def test_format_1_index_opens_with_labels(tmp_path, home, search):
    write_file(tmp_path / "docs/pay.txt", "The bonus pool is SECRET.\n")
    dump = Path(__file__).with_name("index_v1.sql").read_text()
    (home / "index").mkdir()
    with closing(sqlite3.connect(home / "index" / "index.sqlite")) as connection:
        directories = (
            bytes(directory).hex().upper()
            for directory in (Path("/tmp/leadline-fixture"), tmp_path)
        )
        connection.executescript(dump.replace(*directories))
    assert search(tmp_path, "bonus") == []
    assert "SECRET" in join_texts(search(tmp_path, "bonus", labels=["hr"]))


def test_newer_index_is_refused(tmp_path, home, store):
    path = write_file(tmp_path / "a.txt", "Text.")
    leadline.index(path)
    with closing(sqlite3.connect(home / "index" / "index.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 999")
    with pytest.raises(leadline.InputError, match="newer Leadline"):
        Corpus.open(path)


def test_full_disk_raises_and_keeps_index(tmp_path, search):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000))

    first = write_file(tmp_path / "a.txt", build_haystack("The ferry leaves at dawn."))
    leadline.index(first, labels="crew")
    write_file(
        tmp_path / "b.txt", build_haystack("The canteen opens early.", seed=1, sentences=5000)
    )
    command = [sys.executable, "-B", "-m", "leadline", "index", tmp_path, "--json"]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert result.returncode == 2 and "Free some disk space" in result.stdout
    assert search(first, "ferry") == [] and "dawn" in join_texts(
        search(first, "ferry", labels="crew")
    )
    assert "canteen" in join_texts(search(tmp_path, "canteen"))
