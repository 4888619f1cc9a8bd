"""Behavior specific to the PostgreSQL store. The other modules test both stores."""

import os
import shutil
import signal
import socket
import sys
import uuid
from pathlib import Path

import psycopg
import pytest
from psycopg.pq import Ping

import leadline
from leadline.core.errors import UnreadableError
from leadline.retrieval import Corpus
from leadline.retrieval.index import analysis, refresh
from leadline.retrieval.index import blocks as index_format
from leadline.retrieval.index.store import AccessScope
from leadline.retrieval.ranking.models import DEFAULT_EMBEDDER, load_embedder
from leadline.retrieval.stores import open_store, postgres_database, postgres_indexes
from leadline.retrieval.stores.postgres_indexes import PostgresInvertedIndex
from leadline.text.terms import get_term_encoder
from tests import postgres
from tests.retrieval.texts import (
    build_contract,
    build_haystack,
    join_texts,
    read_stored_bytes,
    write_file,
)

pytestmark = pytest.mark.parametrize("store", ["postgres"], indirect=True)


@pytest.fixture
def set_host(monkeypatch):
    return lambda name: monkeypatch.setenv("LEADLINE_HOST", name)


def get_backend_pid(corpus):
    database = corpus._catalog.store._database
    with database.begin_transaction():
        return database.fetch_value("SELECT pg_backend_pid()")


def read_texts(store, **filters):
    return [document.text for document in Corpus.open(store.url).documents(**filters)]


def test_store_without_files_returns_same_passages(tmp_path, home, store, tokenizer):
    clauses = {
        "4.2": "The ferry fare is forty crowns.",
        "31.1": "Notwithstanding Section 4.2, pensioners travel free.",
    }
    write_file(tmp_path / "docs/terms.txt", build_contract(clauses))
    write_file(tmp_path / "docs/日本.txt", build_haystack("Größe 🦜 of the ferry."))
    store.index(tmp_path / "docs")
    assert b"crowns" not in read_stored_bytes(home)
    expected = Corpus.open(tmp_path / "docs").retrieve("ferry fare", 300, tokenizer)
    shutil.rmtree(tmp_path / "docs")
    assert Corpus.open(store.url).retrieve("ferry fare", 300, tokenizer) == expected
    assert "overrides 4.2" in [passage.why for passage in expected.passages]


def test_commands_accept_store_url(tmp_path, store, cli):
    docs = write_file(tmp_path / "docs/a.txt", build_haystack("The ferry leaves at dawn.")).parent
    assert cli("index", docs, "--store", store.url, "--json").json["added"] == 1
    shutil.rmtree(docs)
    for arguments in (["--store", store.url], [store.url, "--source", docs]):
        assert "dawn" in cli("search", "ferry", *arguments, "--fast").out
        assert "dawn" in cli("ask", "The ferry?", *arguments, "--fast", "--dry-run").out
    mistyped = cli("search", "ferry", store.url, "--source", f"{docs}s")
    assert mistyped.code == 2 and "does not exist" in mistyped.err
    assert cli("index", docs, "--forget", "--store", store.url, "--json").json["removed"] == 1
    assert "no documents" in cli("search", "ferry", store.url).err
    assert postgres.run_sql(store.url, "SELECT * FROM leadline.blocks") == []


def test_index_keeps_files_of_other_hosts(tmp_path, store, set_host):
    set_host("first")
    first = write_file(tmp_path / "a.txt", "From the first.")
    store.index(tmp_path)
    set_host("second")
    first.unlink()
    second = write_file(tmp_path / "b.txt", "From the second.")
    report = store.index(tmp_path)
    assert (report.added, report.removed, report.elsewhere) == (1, 0, [str(first)])
    assert read_texts(store) == ["From the first.", "From the second."]
    second.unlink()
    assert store.index(tmp_path).removed == 1
    assert read_texts(store) == ["From the first."]


def test_shared_files_are_parsed_once(tmp_path, store, set_host, parsed_sources):
    path = write_file(tmp_path / "a.txt", "Shared.")
    write_file(tmp_path / "b.txt", "Kept.")
    for name, added in (("first", 2), ("second", 0)):
        set_host(name)
        assert store.index(tmp_path).added == added
    assert len(parsed_sources) == 2
    path.unlink()
    assert store.index(tmp_path).removed == 1


def test_unreadable_file_keeps_text_of_other_host(tmp_path, store, set_host, monkeypatch):
    def raise_unreadable(source, path):
        raise UnreadableError(source, "cannot be opened.")

    store.index(write_file(tmp_path / "a.txt", "Readable."))
    set_host("second")
    monkeypatch.setattr(analysis, "read_bytes", raise_unreadable)
    with pytest.raises(leadline.InputError, match="cannot be opened"):
        store.index(tmp_path)
    assert read_texts(store) == ["Readable."]


def test_postings_query_applies_access_scope(tmp_path, store):
    for name in ("open", "hr", "hr/board"):
        write_file(tmp_path / name / "a.txt", f"The bonus of {name}.")
    store.index(tmp_path / "hr", labels=["hr", "audit"])
    store.index(tmp_path / "hr/board", labels="board")
    store.index(tmp_path)
    shared, term = (
        open_store(store.url),
        int.from_bytes(get_term_encoder("english").encode_text("bonus"), "little"),
    )

    def count_blocks(labels, sources=None):
        scope = AccessScope(
            None, sources and frozenset([str(tmp_path / sources)]), frozenset(labels)
        )
        with shared.begin_transaction():
            return sum(map(len, shared.inverted_index.lookup_postings([term], scope)))

    assert [count_blocks(labels) for labels in ([], ["board"], ["audit"], ["hr", "board"])] == [
        1,
        1,
        2,
        3,
    ]
    assert [count_blocks(["hr"], source) for source in ("hr", "h", "hr/board")] == [1, 0, 0]


def test_moved_file_is_labeled_before_commit(tmp_path, store, monkeypatch):
    write_file(tmp_path / "open.txt", "Public.")
    store.index(write_file(tmp_path / "hr/pay.txt", "SECRET.").parent, labels="hr")
    (tmp_path / "hr/pay.txt").rename(tmp_path / "moved.txt")
    observed_texts, commit = [], refresh.IndexRefresher._commit
    monkeypatch.setattr(
        refresh.IndexRefresher,
        "_commit",
        lambda self: (commit(self), observed_texts.append(read_texts(store))),
    )
    store.index(tmp_path)
    assert observed_texts[-1] == ["Public."]


def test_failed_replacement_keeps_old_document(tmp_path, store, monkeypatch):
    path = write_file(tmp_path / "a.txt", old := build_haystack("Old."))
    store.index(path)
    write_file(path, build_haystack("New."))
    monkeypatch.setattr(
        PostgresInvertedIndex, "add_blocks", lambda self, _: self._database.execute("SELECT 1 / 0")
    )
    with pytest.raises(leadline.ModelError, match="division by zero") as raised:
        store.index(path)
    assert raised.value.kind == "store_failed" and read_texts(store) == [old]
    assert postgres.run_sql(store.url, "SELECT count(*) FROM leadline.contents") == [(1,)]


def test_read_only_role_can_search(tmp_path, store, search, monkeypatch):
    monkeypatch.setattr(index_format, "MAX_SCANNED_BLOCKS", 1)
    path = write_file(tmp_path / "a.txt", build_haystack("The ferry leaves at dawn."))
    store.index(path)
    reader = f"{store.url}?options=-c%20role%3Dpg_read_all_data"
    assert "dawn" in join_texts(search(Corpus.open(reader, fast=True), "ferry"))
    with pytest.raises(leadline.InputError, match="permission denied"):
        leadline.index(write_file(path, "Changed."), store=reader)


def test_forked_process_opens_own_connection(tmp_path, store):
    store.index(write_file(tmp_path / "a.txt", "Text."))
    corpus = Corpus.open(store.url)
    parent_backend = get_backend_pid(corpus)
    if (child := os.fork()) == 0:
        try:
            os._exit(len(corpus.files()) != 1 or get_backend_pid(corpus) == parent_backend)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert corpus.files() and get_backend_pid(corpus) == parent_backend


def test_open_creates_no_schema_and_rejects_newer_format(tmp_path, store):
    with pytest.raises(leadline.InputError, match="contains no corpus"):
        Corpus.open(store.url)
    assert postgres.run_sql(store.url, "SELECT to_regnamespace('leadline')") == [(None,)]
    store.index(write_file(tmp_path / "a.txt", "Text."))
    postgres.run_sql(store.url, "UPDATE leadline.corpus SET format = 999")
    with pytest.raises(leadline.InputError, match="newer Leadline"):
        store.index(tmp_path)


def test_connection_errors_name_cause_without_password(store, cli):
    address = store.url.partition("@")[2]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener_port = listener.getsockname()[1]
        cases = [
            (f"postgresql://leadline:hunter2@{address}", 3, "authentication failed"),
            (f"postgresql+psycopg://leadline:hunter2@{address}", 3, "authentication failed"),
            (f"postgresql://leadline:x@hunter2@{address}", 2, "%40"),
            (f"postgresql://leadline:hunter2/x@{address}", 2, "%2F"),
            (f"postgresql://leadline:hunter2%@{address}", 2, "%25"),
            (f"{store.url}_missing", 3, "does not exist"),
            (f"postgres://a:hunter2@127.0.0.1:{listener_port}/b?connect_timeout=2", 3, "timeout"),
            ("mysql://a:hunter2@127.0.0.1/b", 2, "postgresql://"),
        ]
        for url, code, cause in cases:
            result = cli("search", "ferry", "--store", url)
            assert (result.code, result.err.count("\n")) == (code, 1), url
            assert cause in result.err and "hunter2" not in result.err
    misplaced = cli("count", f"postgresql://leadline:hunter2@{address}")
    assert "leadline:***@" in misplaced.err


def test_connect_waits_for_server_restart(tmp_path, store, monkeypatch):
    def connect(**settings):
        if len(states) > 1:
            states.pop()
            raise psycopg.OperationalError("the database system is shutting down")
        return original_connect(**settings)

    states, original_connect = (
        [Ping.OK, Ping.NO_RESPONSE, Ping.REJECT, None],
        postgres_database._TimeoutConnection.connect,
    )
    monkeypatch.setattr(postgres_database, "_reachable_addresses", set())
    monkeypatch.setattr(postgres_database._TimeoutConnection, "connect", connect)
    monkeypatch.setattr(
        postgres_database.PostgresDatabase, "_get_server_state", lambda *_: states[-1]
    )
    assert store.index(write_file(tmp_path / "a.txt", "Text.")).added == 1


def test_missing_extra_is_reported(store, cli, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("leadline.retrieval.stores.pos")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    result = cli("search", "ferry", store.url)
    assert result.code == 2 and "[postgres]" in result.err


def test_each_host_reindexes_own_file_at_shared_path(tmp_path, store, set_host, monkeypatch):
    """Each host has a different file at this path, whose signature never changes."""
    path = tmp_path / "report.txt"
    for module in ("analysis", "refresh"):
        monkeypatch.setattr(
            f"leadline.retrieval.index.{module}.compute_signature", lambda *_: "unchanged"
        )
    monkeypatch.setattr(analysis, "is_settled", lambda _: True)
    for name in ("first", "second", "first"):
        set_host(name)
        corpus = store.open(write_file(path, f"From the {name}."))
        assert [document.text for document in corpus.documents()] == [f"From the {name}."]


def test_missing_directory_is_kept_and_can_be_labeled(tmp_path, store):
    store.index(write_file(tmp_path / "share/a.txt", "Kept.").parent, labels="hr")
    store.index(single := write_file(tmp_path / "b.txt", "Deleted."))
    (tmp_path / "share").rename(tmp_path / ".unmounted")
    single.unlink()
    assert store.index(single).removed == 1
    for job in (store.open, store.index):
        with pytest.raises(leadline.InputError, match="no such file"):
            job(tmp_path / "share")
    assert (read_texts(store), read_texts(store, labels="hr")) == ([], ["Kept."])
    assert store.index(tmp_path / "share", labels=[]).elsewhere == [str(tmp_path / "share/a.txt")]
    assert read_texts(store) == ["Kept."]


def test_move_is_detected_after_host_rename(tmp_path, store, set_host, monkeypatch):
    monkeypatch.setattr(analysis, "is_settled", lambda _: True)
    path = write_file(tmp_path / "pay.txt", "SECRET.")
    store.index(write_file(tmp_path / "hr/a.txt", "Other.").parent, labels="hr")
    store.index(tmp_path)
    set_host("the next container")
    path.rename(tmp_path / "hr/pay.txt")
    assert store.index(tmp_path).removed == 1 and read_texts(store) == []


@pytest.fixture
def role(store):
    """A new role without privileges, and the URL that connects as it."""
    name = f"user_{uuid.uuid4().hex}"
    postgres.run_sql(store.url, f"CREATE ROLE {name}")
    yield name, f"{store.url}?options=-c%20role%3D{name}"
    postgres.run_sql(store.url, f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


def test_precreated_schema_and_pgvector_are_used(tmp_path, store, role):
    name, url = role
    postgres.run_sql(
        store.url,
        f"CREATE SCHEMA leadline AUTHORIZATION {name}; CREATE SCHEMA extensions; "
        f"CREATE EXTENSION vector SCHEMA extensions; GRANT USAGE ON SCHEMA extensions TO {name}",
    )
    leadline.index(write_file(tmp_path / "a.txt", "Text."), store=url, dense=True)
    assert postgres.run_sql(store.url, "SELECT count(*) FROM leadline.vectors_1") == [(1,)]


def test_unusable_vectors_are_ignored(tmp_path, store, role, search):
    name, url = role
    store.index(
        path := write_file(
            tmp_path / "a.txt", build_haystack("The ferry leaves at dawn.", sentences=20)
        )
    )
    grants = f"GRANT USAGE ON SCHEMA leadline TO {name}; "
    postgres.run_sql(store.url, f"{grants} GRANT SELECT ON ALL TABLES IN SCHEMA leadline TO {name}")
    store.index(path, dense=True)
    assert "dawn" in join_texts(search(Corpus.open(url), "ferry"))
    postgres.run_sql(store.url, "UPDATE leadline.embedders SET name = '/models/of/another/machine'")
    assert "dawn" in join_texts(search(Corpus.open(store.url), "ferry"))


@pytest.mark.parametrize("scanned_blocks", [1000, -1])
def test_vector_query_applies_access_scope(tmp_path, store, monkeypatch, scanned_blocks):
    monkeypatch.setattr(postgres_indexes, "MAX_SCANNED_BLOCKS", scanned_blocks)
    write_file(tmp_path / "open.txt", "Public.")
    store.index(write_file(tmp_path / "pay.txt", "SECRET."), labels="hr")
    store.index(tmp_path, dense=True)
    shared, embedder = open_store(store.url), load_embedder(DEFAULT_EMBEDDER)
    for labels, count in (([], 1), (["hr"], 2)):
        with shared.begin_transaction():
            nearest = shared.vectors.create_search(
                embedder, [], AccessScope(None, None, frozenset(labels))
            )
            assert len(nearest(embedder.embed_query("secret"), 8)) == count


def test_unresponsive_server_and_blocked_writer_time_out(tmp_path, store, monkeypatch):
    monkeypatch.setattr(postgres_database, "_LOCK_TIMEOUT_S", 0.2)
    store.index(path := write_file(tmp_path / "a.txt", "Old."))
    with psycopg.connect(store.url) as blocking_connection:
        blocking_connection.execute("UPDATE leadline.corpus SET format = format")
        with pytest.raises(leadline.ModelError, match=r"timed out .*lock timeout"):
            store.index(write_file(path, "New."))
    corpus = Corpus.open(store.url)
    backend = get_backend_pid(corpus)
    os.kill(backend, signal.SIGSTOP)
    try:
        with (
            monkeypatch.context() as patch,
            pytest.raises(leadline.ModelError, match="no response"),
        ):
            patch.setattr(postgres_database, "_READ_TIMEOUT_S", 0.3)
            corpus.files()
    finally:
        os.kill(backend, signal.SIGCONT)
    assert [document.text for document in corpus.documents()] == ["Old."]


def test_format_1_store_opens_and_accepts_writes(tmp_path, store, search, monkeypatch):
    monkeypatch.setattr(index_format, "MAX_SCANNED_BLOCKS", 0)
    postgres.run_sql(store.url, Path(__file__).with_name("postgres_v1.sql").read_text())
    store.index(write_file(tmp_path / "new.txt", "New."))
    corpus = Corpus.open(store.url, fast=True)
    assert [len(read_texts(store, labels=labels)) for labels in ([], ["hr"])] == [2, 3]
    assert [Path(item.source).name for item in corpus.skipped()] == ["empty.txt"]
    rule, *others = search(corpus, "ferry fare", 80)
    assert "forty crowns" in rule.text and "overrides 1.2" in [passage.why for passage in others]
