"""Fixtures for the store contract: a test that takes `search` or `store` runs on each store."""

from functools import partial

import pytest

import leadline
from leadline.retrieval import Corpus
from leadline.retrieval.index import analysis
from leadline.retrieval.stores.sqlite_store import SqliteStore


class StoreClient:
    """`Corpus.open`, `index` and `forget`, bound to the store at `url`."""

    def __init__(self, url):
        self.url = url
        self.open = partial(Corpus.open, store=url)
        self.index = partial(leadline.index, store=url)
        self.forget = partial(leadline.forget, store=url)


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, monkeypatch):
    """The indirect parameter "memory" selects the index that a read-only disk falls back to."""
    if request.param == "memory":
        monkeypatch.setattr(
            "leadline.retrieval.corpus.open_store", lambda *_, **__: SqliteStore(None)
        )
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    return StoreClient(url)


@pytest.fixture
def search(tokenizer, store):
    """A function that searches a path or a corpus; lexically, unless `fast=False`."""

    def run_search(target, query, budget_tokens=200, *, fast=True, **filters):
        corpus = target if isinstance(target, Corpus) else store.open(target, fast=fast)
        return corpus.search(query, budget_tokens, tokenizer, **filters)

    return run_search


@pytest.fixture
def parsed_sources(monkeypatch):
    """The sources that the indexer parses."""
    sources, read_document = [], analysis.read_document

    def record_source(source, *arguments, **options):
        sources.append(source)
        return read_document(source, *arguments, **options)

    monkeypatch.setattr(analysis, "read_document", record_source)
    return sources
