import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import leadline
from leadline.documents import file_status
from leadline.retrieval.index import analysis
from tests import postgres
from tests.retrieval.texts import build_haystack, join_texts, read_stored_bytes, write_file


def get_counts(report):
    return report.documents, report.added, report.changed, report.removed


@pytest.mark.parametrize("is_settled", [False, True])
def test_edit_is_detected_at_equal_size_and_mtime(tmp_path, store, search, monkeypatch, is_settled):
    path = write_file(tmp_path / "a.txt", build_haystack("The vault code is 1111."))
    original_stat = path.stat()
    while is_settled and not file_status.is_settled(path.stat()):
        pass
    corpus = store.open(tmp_path, fast=True)
    for code in ("2222", "3333"):
        write_file(path, build_haystack(f"The vault code is {code}."))
        os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
        assert code in search(corpus, "vault")[0].text


def test_only_changed_files_are_parsed(tmp_path, store, search, parsed_sources):
    paths = [
        write_file(tmp_path / f"{name}.txt", build_haystack(f"The {name} is ripe."))
        for name in ("fig", "plum", "pear")
    ]
    assert get_counts(store.index(tmp_path)) == (3, 3, 0, 0)
    assert get_counts(store.index(tmp_path)) == (3, 0, 0, 0)
    corpus = store.open(paths[0].parent, fast=True)
    parsed_sources.clear()
    paths[0].rename(tmp_path / "moved.txt")
    write_file(paths[1], build_haystack("The plum is rotten."))
    paths[2].unlink()
    assert get_counts(store.index(tmp_path)) == (2, 1, 1, 2)
    assert search(corpus, "fig")[0].source == str(tmp_path / "moved.txt")
    assert "rotten" in search(corpus, "plum")[0].text
    assert search(corpus, "pear") == []
    assert parsed_sources == [str(paths[1])]


def test_unreadable_file_is_skipped_and_old_text_removed(tmp_path, store, search):
    write_file(tmp_path / "a.txt", "Kept.")
    path = write_file(tmp_path / "b.txt", "Stale.")
    corpus = store.open(tmp_path, fast=True)
    write_file(path, "")
    assert join_texts(search(corpus, "stale")) == "Kept."
    assert [item.source for item in corpus.skipped()] == [str(path)]


def test_corpus_survives_chdir(tmp_path, store, search, monkeypatch):
    write_file(tmp_path / "docs/a.txt", "Here.")
    monkeypatch.chdir(tmp_path)
    corpus = store.open("docs", fast=True)
    monkeypatch.chdir("/")
    assert join_texts(search(corpus, "here", sources="docs/a.txt")) == "Here."


def test_piped_and_encrypted_text_is_not_stored(tmp_path, store, home, search, monkeypatch):
    from reportlab.pdfgen.canvas import Canvas

    canvas = Canvas(str(tmp_path / "locked.pdf"), encrypt="sesame")
    canvas.drawString(72, 720, "Quillfeather is the password holder.")
    canvas.save()
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(build_haystack("Marrowgate is piped.").encode()))
    )
    corpus = store.open([tmp_path, "-"], password="sesame", fast=True)
    assert search(corpus, "Marrowgate")[0].source == "-"
    assert search(corpus, "Quillfeather")[0].page == 1
    assert b"Marrowgate" not in read_stored_bytes(
        home
    ) and b"Quillfeather" not in read_stored_bytes(home)
    assert not store.url or postgres.run_sql(store.url, "SELECT * FROM leadline.blocks") == []
    with pytest.raises(leadline.InputError, match="`password`") as raised:
        store.open(tmp_path)
    assert raised.value.kind == "encrypted"


def test_deleted_working_directory_raises(tmp_path, store, monkeypatch):
    (tmp_path / "deleted").mkdir()
    monkeypatch.chdir(tmp_path / "deleted")
    (tmp_path / "deleted").rmdir()
    with pytest.raises(leadline.InputError, match="working directory"):
        store.open("docs")


def test_forget_reindexes_only_erased_files(tmp_path, store, search, parsed_sources):
    secret = write_file(tmp_path / "hr/a.txt", build_haystack("Quillfeather earns plenty."))
    write_file(tmp_path / "hr2/a.txt", build_haystack("The canteen opens early."))
    corpus = store.open(tmp_path, fast=True)
    assert [store.forget(secret.parent).removed for _ in range(2)] == [1, 0]
    parsed_sources.clear()
    assert "Quillfeather" in join_texts(search(corpus, "Quillfeather"))
    assert parsed_sources == [str(secret)]


def test_worker_processes_match_single_process(
    tmp_path, store, search, monkeypatch, parsed_sources
):
    for seed in range(20):
        write_file(tmp_path / f"{seed}.txt", build_haystack(f"Marker{seed} is here.", seed, 30))
    write_file(tmp_path / "empty.txt", "")
    expected = search(tmp_path, "Marker7 granite", 500), store.index(tmp_path).skipped
    store.forget(tmp_path)
    parsed_sources.clear()
    monkeypatch.setattr(analysis, "compute_worker_count", lambda *_: 2)
    assert (search(tmp_path, "Marker7 granite", 500), store.index(tmp_path).skipped) == expected
    assert parsed_sources == []


def test_processes_and_threads_share_index(tmp_path, store, search):
    for seed in range(30):
        write_file(tmp_path / f"{seed}.txt", build_haystack(f"Marker{seed} is here.", seed, 30))
    command = [sys.executable, "-m", "leadline", "index", tmp_path]
    command += ["--store", store.url] if store.url else []
    writers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    corpus = store.open(tmp_path, fast=True)
    with ThreadPoolExecutor(4) as pool:
        top_sources = list(
            pool.map(lambda seed: search(corpus, f"Marker{seed}")[0].source, range(30))
        )
    assert top_sources == [str(tmp_path / f"{seed}.txt") for seed in range(30)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert get_counts(store.index(tmp_path)) == (30, 0, 0, 0)
