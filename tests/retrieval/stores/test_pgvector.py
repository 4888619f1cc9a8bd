"""Test pgvector's limits: the privilege to enable it, the dimensions and the filtered scan."""

from types import SimpleNamespace

import numpy as np
import pytest

import leadline
from leadline.retrieval.index.store import AccessScope
from leadline.retrieval.stores import open_store, postgres_indexes
from tests import postgres
from tests.retrieval.stores.test_postgres import role  # noqa: F401
from tests.retrieval.texts import write_file

pytestmark = pytest.mark.parametrize("store", ["postgres"], indirect=True)


def create_embedder(dimensions):
    return SimpleNamespace(name="fake", embed=lambda _: np.eye(1, dimensions, dtype=np.float32))


def test_database_owner_is_told_to_ask_superuser(tmp_path, store, role):  # noqa: F811
    name, url = role
    [(database,)] = postgres.run_sql(store.url, "SELECT current_database()")
    postgres.run_sql(store.url, f"GRANT ALL ON DATABASE {database} TO {name}")
    leadline.index(write_file(tmp_path / "a.txt", "Text."), store=url)
    with pytest.raises(leadline.InputError, match=r"superuser .* CREATE EXTENSION vector"):
        open_store(url).vectors.prepare_index(create_embedder(4), 1)


def test_dimensions_are_limited(tmp_path, store):
    store.index(write_file(tmp_path / "a.txt", "Text."))
    vectors = open_store(store.url).vectors
    vectors.prepare_index(create_embedder(4000), 1)
    with pytest.raises(leadline.InputError, match=r"4,001 dimensions.*`embedder`"):
        vectors.prepare_index(create_embedder(4001), 1)


def test_filtered_scan_passes_nearer_forbidden_rows(tmp_path, store, monkeypatch):
    monkeypatch.setattr(postgres_indexes, "MAX_SCANNED_BLOCKS", -1)
    store.index(write_file(tmp_path / "open.txt", "Public."))
    shared, embedder = open_store(store.url), create_embedder(4)
    shared.vectors.prepare_index(embedder, 1)
    # A low default limit stands in for a store with over 20,000 nearer rows.
    shared = open_store(f"{store.url}?options=-c%20hnsw.max_scan_tuples%3D10")
    generator = np.random.default_rng(0)
    vectors = generator.normal(size=(1000, 4))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    farthest = np.argsort(vectors[:, 0])[:20]
    rows = ",".join(
        f"({unit}, {unit in farthest}, '{vector.tolist()}')" for unit, vector in enumerate(vectors)
    )
    postgres.run_sql(
        store.url,
        "INSERT INTO leadline.vectors_1 SELECT id, unit, content * is_permitted::int, "
        "embedding::halfvec FROM leadline.blocks, "
        f"(VALUES {rows}) AS item (unit, is_permitted, embedding)",
    )
    with shared.begin_transaction():
        find_nearest = shared.vectors.create_search(
            embedder, [], AccessScope(None, None, frozenset())
        )
        assert len(find_nearest(embedder.embed([""])[0], 8)) == 8
