"""A damaged, deleted or unwritable index never loses a label or changes a result."""

import random
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import leadline
from leadline.documents import read_whole
from leadline.retrieval.index.analysis import open_worker_pool
from tests.retrieval.texts import build_haystack, read_stored_bytes, write_file

PUBLIC_TEXT = build_haystack("The fee is 91,000 crowns.", seed=1, sentences=40)
FIXTURE_ROOT = Path("/tmp/leadline-fixture-3")


@pytest.fixture
def root(tmp_path):
    write_file(tmp_path / "d/pub.txt", PUBLIC_TEXT)
    write_file(tmp_path / "d/hr/pay.txt", "The salary of Quillfeather is SECRET.")
    leadline.index(tmp_path / "d/hr", labels="hr")
    leadline.index(tmp_path / "d")
    return tmp_path / "d"


def read_texts(path, labels=None):
    corpus = leadline.Corpus.open(path, fast=True)
    return [document.text for document in corpus.documents(labels=labels)]


def restore_released_index(home, root):
    dump = (Path(__file__).parents[2] / "fixtures/v0_2_0/index.sql").read_text()
    (home / "index").mkdir()
    with closing(sqlite3.connect(home / "index/index.sqlite")) as connection:
        old, new = (bytes(directory).hex().upper() for directory in (FIXTURE_ROOT, root))
        connection.executescript(dump.replace(old, new))


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
def test_labels_survive_loss_of_index(root, home, content):
    (home / "index/index.sqlite").write_bytes(content)
    assert read_texts(root) == [PUBLIC_TEXT]
    assert len(read_texts(root, "hr")) == 2


@pytest.mark.parametrize("damage", ["truncate", "flip"])
def test_damaged_labels_refuse_every_read(root, home, damage):
    path = home / "labels/labels.sqlite"
    path.write_bytes(b"" if damage == "truncate" else path.read_bytes().replace(b"d/hr", b"d/hs"))
    for read in (read_texts, read_whole):
        with pytest.raises(leadline.InputError, match="Cannot read the access labels"):
            read(root)


def test_flipped_digit_is_read_again_from_file(root, home, caplog):
    path = home / "index/index.sqlite"
    assert b"91,000" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"91,000", b"11,000"))
    assert read_texts(root) == [PUBLIC_TEXT]
    assert "damaged" in caplog.text


def test_random_bit_flips_never_change_results(root, home, tokenizer, caplog):
    def search_index():
        return leadline.Corpus.open(root, fast=True).search("fee crowns", 100, tokenizer)

    expected = search_index()
    path = home / "index/index.sqlite"
    intact = path.read_bytes()
    # Offsets 60 to 63 hold the format version, and a higher one is refused by design.
    offsets = [i for i, byte in enumerate(intact) if byte and not 60 <= i < 64]
    generator = random.Random(0)
    for offset in generator.sample(offsets, 150):
        damaged = bytearray(intact)
        damaged[offset] ^= 1 << generator.randrange(8)
        path.write_bytes(damaged)
        assert (search_index(), read_texts(root)) == (expected, [PUBLIC_TEXT]), offset
    assert "district" not in caplog.text


@pytest.mark.parametrize("is_edited", [False, True])
def test_forget_erases_text_stored_under_earlier_name(root, home, is_edited):
    renamed = root.rename(root.with_name("e"))
    if is_edited:
        write_file(renamed / "hr/pay.txt", "Revised.")
    leadline.index(renamed)
    assert leadline.forget(renamed).removed == 2
    assert b"Quillfeather" not in read_stored_bytes(home) and b"91,000" not in read_stored_bytes(
        home
    )


def test_forget_reports_retained_paths(root, home, cli):
    copy = shutil.copy(root / "pub.txt", root.with_name("copy.txt"))
    leadline.index(copy)
    write_file(home / "chats/first.jsonl", "{}")
    assert cli("index", "--forget", root).out.split()[-2:] == [str(copy), str(home / "chats")]


def test_commands_work_without_home_directory(tmp_path, monkeypatch, cli):
    path = write_file(tmp_path / "a.txt", PUBLIC_TEXT)
    monkeypatch.setenv("LEADLINE_HOME", str(path / "home"))
    assert "91,000" in cli("search", "fee", path, "--fast").out
    assert "91,000" in cli("ask", "What is the fee?", path, "--fast", "--dry-run").out
    assert cli("index", "--forget", path).code == 0
    assert cli("index", path).code == 2


def test_search_and_forget_work_on_full_disk(root, home):
    def run_command(*arguments):
        return subprocess.run(
            [sys.executable, "-B", "-m", "leadline", *arguments],
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        )

    write_file(root / "new.txt", "The salary list is late.")
    shutil.copy(root / "hr/pay.txt", root / "copy.txt")
    result = run_command("search", "salary", root, "--fast", "--budget", "100")
    assert "late" in result.stdout and "SECRET" not in result.stdout, result.stderr
    assert run_command("index", "--forget", root).returncode == 0
    assert b"Quillfeather" not in read_stored_bytes(home)
    assert len(read_texts(root)) == 2


@pytest.mark.parametrize("read", [read_texts, lambda root: [d.text for d in read_whole(root)[0]]])
def test_labels_of_release_0_2_0_are_migrated(tmp_path, home, read):
    restore_released_index(home, tmp_path)
    for name in ("hr/new.txt", "settlement.txt", "public/merger.txt", "public/open.txt"):
        write_file(tmp_path / "docs" / name, name)
    write_file(tmp_path / "docs/public/moved.txt", "The bonus pool is SECRET.\n")
    assert read(tmp_path) == ["public/open.txt"]
    assert len(read_texts(tmp_path, "hr")) == 4
    assert "settlement.txt" in read_texts(tmp_path, "board")


def test_damaged_index_of_release_0_2_0_is_refused(tmp_path, home):
    write_file(home / "index/index.sqlite", "")
    with pytest.raises(leadline.InputError, match="may have contained access labels"):
        read_texts(write_file(tmp_path / "a.txt", "Text."))


def test_worker_pool_runs_jobs_without_semaphores(monkeypatch):
    def raise_no_space(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("concurrent.futures.process.ProcessPoolExecutor", raise_no_space)
    with open_worker_pool(2) as submit:
        assert submit(lambda: 7)() == 7


@pytest.mark.parametrize("name", ["a b?c#d%41", "Größe", "caf\udce9"])
def test_home_path_may_contain_uri_characters(tmp_path, monkeypatch, name):
    monkeypatch.setenv("LEADLINE_HOME", str(tmp_path / name))
    leadline.index(write_file(tmp_path / "d/a.txt", "Text."), labels="hr")
    assert (read_texts(tmp_path / "d"), read_texts(tmp_path / "d", "hr")) == ([], ["Text."])
    assert {path.name for path in tmp_path.iterdir()} == {"d", name}
