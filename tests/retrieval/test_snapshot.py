"""Snapshots, concurrent searches and closing, on disk, in memory and in PostgreSQL."""

import io
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import leadline
from leadline.core.document import LinkRelation
from leadline.retrieval.index import catalog
from leadline.retrieval.ranking import ranker
from leadline.retrieval.stores.sqlite_connections import MAX_IDLE_CONNECTIONS
from tests import postgres
from tests.retrieval.texts import build_contract, build_haystack, join_texts, write_file

TIMEOUT_S = 60
CLAUSES = {
    "5.1": "The deposit is due within ten days.",
    "33.1": "Notwithstanding Section 5.1, charities have forty days.",
}
all_stores = pytest.mark.parametrize("store", ["sqlite", "memory", "postgres"], indirect=True)


@pytest.fixture
def directory(tmp_path):
    write_file(tmp_path / "terms.txt", build_contract(CLAUSES))
    write_file(tmp_path / "hr/pay.txt", build_haystack("The deposit of the director is SECRET."))
    write_file(tmp_path / "hr/empty.txt", "")
    leadline.index(tmp_path / "hr", labels="hr")
    return tmp_path


@pytest.fixture
def corpus(directory, store):
    with store.open(directory, fast=True) as opened:
        yield opened


def patch_reranking(monkeypatch, callback):
    """Call `callback(query)` between the two ranking passes of every search."""
    rerank_candidates = ranker.rerank_candidates

    def rerank_after_callback(shortlist, logits, query, models):
        callback(query)
        return rerank_candidates(shortlist, logits, query, models)

    monkeypatch.setattr(ranker, "rerank_candidates", rerank_after_callback)


@contextmanager
def pause_search(monkeypatch, search, corpus, query):
    """Yield the future of a search for `query` that waits inside ranking until the block ends."""
    paused, resumed = threading.Event(), threading.Event()

    def wait_for_resume(current_query):
        if current_query == query:
            paused.set()
            assert resumed.wait(TIMEOUT_S)

    patch_reranking(monkeypatch, wait_for_resume)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(search, corpus, query)
        try:
            assert paused.wait(TIMEOUT_S)
            yield future
        finally:
            resumed.set()


@all_stores
def test_snapshot_scans_files_once(corpus, directory, tokenizer, monkeypatch):
    snapshot, source = corpus.create_snapshot(), str(directory / "terms.txt")
    monkeypatch.delattr(catalog, "find_files")
    rule = snapshot.retrieve("deposit", 100, tokenizer).passages[0]
    assert [file.source for file in snapshot.files] == [source] and snapshot.skipped == []
    assert snapshot.get_full_text(100, tokenizer) is None
    [document] = snapshot.iter_documents()
    assert join_texts(snapshot.get_full_text(10**5, tokenizer).passages) == join_texts([document])
    assert snapshot.get_passage(source, rule.start, rule.end).text == rule.text
    [override] = snapshot.find_overriding_passages(source, rule.start, rule.end)
    assert (override.why, override.link_relation) == ("overrides 5.1", LinkRelation.OVERRIDES)


@pytest.mark.parametrize("method", ["get_passage", "find_overriding_passages"])
def test_snapshot_rejects_hidden_source(corpus, directory, method):
    source = str(directory / "hr/pay.txt")
    getattr(corpus.create_snapshot(labels="hr"), method)(source, 0, 10)
    for filters in ({}, {"labels": "hr", "sources": directory / "terms.txt"}):
        with pytest.raises(leadline.InputError, match="not in this corpus"):
            getattr(corpus.create_snapshot(**filters), method)(source, 0, 10)


def test_snapshot_refreshes_after_replacement_and_erasure(corpus, directory, store, tokenizer):
    snapshot = corpus.create_snapshot(labels=(label for label in ["hr"]))
    public_snapshot = corpus.create_snapshot()
    write_file(directory / "hr/pay.txt", build_haystack("The new deposit is SECRET."))
    for modify_store in (store.index, store.forget):
        modify_store(directory)
        assert "new deposit" in join_texts(snapshot.retrieve("deposit", 200, tokenizer).passages)
        assert "SECRET" not in join_texts(public_snapshot.iter_documents())
        assert "SECRET" not in str(public_snapshot.retrieve("deposit", 200, tokenizer))


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_snapshot_survives_rebuilt_index(corpus, directory, home, tokenizer):
    snapshot = corpus.create_snapshot()
    expected = snapshot.retrieve("deposit", 100, tokenizer)
    shutil.rmtree(home / "index")
    leadline.index(write_file(directory / "hr/a.txt", "SECRET deposit."))  # It reuses block id 1.
    assert snapshot.retrieve("deposit", 100, tokenizer) == expected


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_snapshot_survives_loss_of_all_connections(corpus, store, tokenizer, monkeypatch):
    snapshot, barrier = corpus.create_snapshot(), threading.Barrier(6, timeout=TIMEOUT_S)
    with monkeypatch.context() as patch, ThreadPoolExecutor(barrier.parties) as pool:
        patch_reranking(patch, lambda _: barrier.wait())
        expected, *_ = pool.map(lambda _: snapshot.retrieve("deposit", 100, tokenizer), range(6))
    postgres.run_sql(
        store.url,
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'leadline'",
    )
    assert snapshot.retrieve("deposit", 100, tokenizer) == expected


@all_stores
@pytest.mark.parametrize("labels", [("hr", "hr"), (None, "hr")])
def test_threads_rank_concurrently(corpus, search, monkeypatch, labels):
    expected = [search(corpus, "deposit", labels=label) for label in labels]
    assert ["SECRET" in join_texts(passages) for passages in expected] == [*map(bool, labels)]
    barrier = threading.Barrier(2, timeout=TIMEOUT_S)
    patch_reranking(monkeypatch, lambda _: barrier.wait())
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda label: search(corpus, "deposit", labels=label), labels * 3)
        assert list(results) == expected * 3


def test_threads_rank_piped_text_concurrently(store, search, monkeypatch):
    text = build_contract(CLAUSES)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    corpus, barrier = store.open("-", fast=True), threading.Barrier(2, timeout=TIMEOUT_S)
    patch_reranking(monkeypatch, lambda _: barrier.wait())
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: search(corpus, "deposit"), range(2))
    assert first == second and "forty days" in join_texts(first)


@all_stores
def test_search_reads_one_state_during_replacement(corpus, directory, search, monkeypatch):
    with pause_search(monkeypatch, search, corpus, "deposit") as paused_search:
        write_file(directory / "terms.txt", build_haystack("The deposit was abolished.", seed=1))
        assert "abolished" in join_texts(search(corpus, "abolished"))
    # Link expansion read the override after the other thread had deleted the document.
    assert "forty days" in join_texts(paused_search.result())


@all_stores
def test_close_lets_running_search_finish(corpus, search, monkeypatch):
    with pause_search(monkeypatch, search, corpus, "deposit") as paused_search:
        corpus.close()
    assert "forty days" in join_texts(paused_search.result())


def test_closed_corpus_raises_and_has_no_connections(directory, store, tokenizer):
    descriptor_count = len(os.listdir("/dev/fd"))  # noqa: PTH208
    with store.open(directory, fast=True) as corpus:
        snapshot = corpus.create_snapshot()
    corpus.close()
    assert len(os.listdir("/dev/fd")) <= descriptor_count  # noqa: PTH208
    for read in (
        corpus.files,
        lambda: corpus.search("deposit", 100, tokenizer),
        lambda: list(snapshot.iter_documents()),
        lambda: snapshot.retrieve("deposit", 100, tokenizer),
    ):
        with pytest.raises(leadline.InputError, match="corpus is closed"):
            read()


@all_stores
@pytest.mark.parametrize("read", ["retrieve", "iter_documents", "files"])
def test_snapshot_applies_later_label(corpus, directory, store, tokenizer, read):
    snapshot = corpus.create_snapshot()
    assert snapshot.files
    store.index(directory / "terms.txt", labels="legal")
    if read == "retrieve":
        assert snapshot.retrieve("deposit", 100, tokenizer).status == "nothing_permitted"
    else:
        assert list(snapshot.files if read == "files" else snapshot.iter_documents()) == []


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_forked_process_commits_after_parent_closes_index(tmp_path):
    path = write_file(tmp_path / "a.txt", "Old text.")
    corpus, (reader, writer) = leadline.Corpus.open(path, fast=True), os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.read(reader, 1)
            os._exit(join_texts(corpus.documents()) != "New text.")
        finally:
            os._exit(2)
    corpus.close()  # As the only holder of a file lock, it deletes the write-ahead log.
    write_file(path, "New text.")
    os.write(writer, b"1")
    os.close(reader)
    os.close(writer)
    assert os.waitpid(child, 0)[1] == 0
    assert leadline.index(path).changed == 0


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_pool_closes_surplus_idle_connections(corpus, search, monkeypatch):
    barrier = threading.Barrier(MAX_IDLE_CONNECTIONS + 4, timeout=TIMEOUT_S)
    patch_reranking(monkeypatch, lambda _: barrier.wait())
    with ThreadPoolExecutor(barrier.parties) as pool:
        assert all(pool.map(lambda _: search(corpus, "deposit"), range(barrier.parties)))
    assert len(corpus._catalog.store._database._pool._idle) == MAX_IDLE_CONNECTIONS
