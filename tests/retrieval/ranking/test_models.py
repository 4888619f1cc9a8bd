import os
import subprocess
import sys

import numpy as np
import pytest

import leadline
from leadline.retrieval import indexing
from leadline.retrieval.query_expansion import QueryExpander
from leadline.retrieval.ranking.models import DEFAULT_EMBEDDER, load_embedder
from leadline.retrieval.stores.sqlite_indexes import quantize_vectors
from tests.retrieval.texts import build_haystack, join_texts, write_file

TEXTS = ["The physician's salary is ninety thousand a year.", "Ducks dabble.", "a"]
QUESTION = "How much does the doctor earn?"


@pytest.mark.parametrize("models", [{}, {"reranker": "none"}])
def test_semantic_search_matches_without_shared_terms(tmp_path, store, search, models):
    path = write_file(tmp_path / "a.txt", build_haystack(TEXTS[0], sentences=5000))
    assert search(path, QUESTION) == []
    assert TEXTS[0] in search(store.open(path, **models), QUESTION)[0].text


def test_dense_indexing_resumes_after_interrupt(tmp_path, store, monkeypatch):
    path = write_file(tmp_path / "a.txt", build_haystack(TEXTS[0], sentences=100))
    monkeypatch.setattr(indexing, "EMBEDDING_BATCH_BLOCKS", 1)
    steps = []

    def raise_interrupt(description, done_count, total):
        if description.startswith("Embedding"):
            steps.append(done_count)
            if steps == [0, 1]:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.index(path, dense=True, on_progress=raise_interrupt)
    store.index(path, dense=True, on_progress=raise_interrupt)
    assert steps[:4] == [0, 1, 1, 2]


@pytest.mark.parametrize("scanned_blocks", [1000, 1])
def test_vector_search_returns_only_permitted_chunks(
    tmp_path, store, home, search, monkeypatch, scanned_blocks
):
    for kind in ("sqlite", "postgres"):
        monkeypatch.setattr(
            f"leadline.retrieval.stores.{kind}_indexes.MAX_SCANNED_BLOCKS", scanned_blocks
        )
    monkeypatch.setattr(QueryExpander, "find_neighbors", lambda *_: [[]])  # Only vectors match.
    public = write_file(tmp_path / "a.txt", build_haystack(TEXTS[0], 1, 60))
    write_file(tmp_path / "b.txt", build_haystack("A surgeon's wages are SECRET.", 2, 60))
    assert search(tmp_path, QUESTION, fast=False) == []
    store.index(tmp_path, dense=True)
    assert bool(list(home.rglob("*.usearch"))) == (scanned_blocks == 1 and not store.url)
    assert "SECRET" in join_texts(search(tmp_path, QUESTION, fast=False))
    text = join_texts(search(tmp_path, QUESTION, fast=False, sources=[public]))
    assert TEXTS[0] in text and "SECRET" not in text
    store.index(tmp_path / "b.txt", labels="hr")
    text = join_texts(search(tmp_path, QUESTION, fast=False))
    assert TEXTS[0] in text and "SECRET" not in text
    store.forget(tmp_path / "b.txt")
    assert not list(home.rglob("*.usearch"))
    assert TEXTS[0] in join_texts(search(public, QUESTION, fast=False))


def test_vectors_are_reused_after_upgrade_and_edit(tmp_path, store, search, monkeypatch):
    def run_dense_indexing():
        steps = []
        store.index(path, dense=True, on_progress=lambda *step: steps.append(step))
        return [
            (done_count, total)
            for description, done_count, total in steps
            if description.startswith("Embedding")
        ]

    monkeypatch.setattr(QueryExpander, "find_neighbors", lambda *_: [[]])  # Only vectors match.
    path = write_file(tmp_path / "a.txt", text := build_haystack(TEXTS[0], sentences=100))
    [(done_count, block_count)] = run_dense_indexing()
    assert done_count == 0 and block_count > 3
    monkeypatch.setattr("leadline.retrieval.index.analysis.ANALYSIS_VERSION", "next")
    assert store.index(path).changed == 1 and run_dense_indexing() == []
    write_file(
        path, f"{'This new opening paragraph moves every unit along by one place. ' * 2}\n\n{text}"
    )
    assert TEXTS[0] in join_texts(search(path, QUESTION, fast=False))
    assert run_dense_indexing() == [(block_count - 1, block_count)]


def test_search_is_lexical_without_onnx_runtime(tmp_path, store, search, monkeypatch):
    monkeypatch.setattr("leadline.retrieval.ranking.models._has_onnxruntime", lambda: False)
    path = write_file(tmp_path / "a.txt", build_haystack(TEXTS[0]))
    assert search(path, "salary", fast=False) == search(path, "salary", fast=True) != []
    with pytest.raises(leadline.InputError, match="ONNX Runtime"):
        store.index(path, dense=True)


def run_python(code, *arguments, environment=None):
    command = [sys.executable, "-c", code, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize(("flags", "line_count"), [([], 1), (["--fast"], 0)])
def test_missing_onnx_runtime_warns_once_on_stderr(tmp_path, flags, line_count):
    path = write_file(tmp_path / "a.txt", build_haystack(TEXTS[0]))
    code = """
import sys
sys.modules["onnxruntime"] = None
from leadline.cli.main import run
for query in ("salary", "physician"):
    assert run(["search", query, *sys.argv[1:], "--budget", "100", "--json"]) == 0
"""
    result = run_python(code, path, *flags)
    lines = result.stderr.splitlines()
    assert len(lines) == line_count and "ONNX" not in result.stdout
    assert all("words alone" in line and "pip install" in line for line in lines)


def test_telemetry_is_disabled_before_onnx_runtime_is_imported(tmp_path):
    """The finder aborts an import with telemetry on, so even a failing run uploads nothing."""
    code = """
import os, sys

class TelemetryCheck:
    def find_spec(self, name, *_):
        if name == "onnxruntime" and os.environ["ORT_DISABLE_TELEMETRY"] != "1":
            sys.exit("onnxruntime was imported without ORT_DISABLE_TELEMETRY=1")

sys.meta_path.insert(0, TelemetryCheck())
import leadline.encoders.inference
assert "onnxruntime" in sys.modules
"""
    # A minimal environment, since CI, GITHUB_ACTIONS and others also disable the telemetry.
    environment = {"HOME": str(tmp_path), "ORT_DISABLE_TELEMETRY": "0"}
    run_python(code, environment=environment | {"PYTHONPATH": os.pathsep.join(sys.path)})
    assert list(tmp_path.rglob("*")) == []  # With telemetry on, it holds a device id.


def test_query_with_undecodable_bytes_is_searched(tmp_path, search):
    path = write_file(tmp_path / "a.txt", build_haystack(TEXTS[0]))
    assert TEXTS[0] in join_texts(search(path, "caf\udce9 salary", fast=False))


def test_quantization_preserves_cosines():
    vectors = load_embedder(DEFAULT_EMBEDDER).embed([QUESTION, *TEXTS])
    quantized = quantize_vectors(vectors).astype(float)
    quantized /= np.linalg.norm(quantized, axis=1, keepdims=True)
    assert quantized @ quantized[0] == pytest.approx(vectors @ vectors[0], abs=0.02)
