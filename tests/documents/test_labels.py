"""Label propagation for short texts, restored timestamps, migrated labels and damaged storage."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

import leadline
from leadline.core.document import Document
from leadline.documents import read_documents
from leadline.documents.labels.local_database import LocalLabelDatabase
from leadline.documents.labels.migration import import_index_labels
from tests.retrieval.texts import build_haystack, write_file

SECRET_TEXT = build_haystack("The salary is 91000.", seed=1, sentences=20)
SECOND_NS = 1_000_000_000


@pytest.fixture
def root(tmp_path):
    """pub.txt is public; hr has the label hr and contains pay.txt."""
    write_file(tmp_path / "pub.txt", "The canteen opens early.")
    assign_label(write_file(tmp_path / "hr/pay.txt", SECRET_TEXT).parent)
    return tmp_path


def wait_for_clock_tick():
    time.sleep(0.012)


def assign_label(path):
    wait_for_clock_tick()
    leadline.index(path, labels="hr")


def replace_file(path, text):
    """Save as editors do: a new inode under the old name."""
    wait_for_clock_tick()
    write_file(path.with_name("draft.tmp"), text).replace(path)


def list_names(root):
    """Return the names of the readable files and of the withheld paths."""
    names = {"document": [], "withheld": []}
    for item in read_documents([root]):
        kind = "document" if isinstance(item, Document) else item.kind
        names.get(kind, []).append(item.source.rpartition("/")[2])
    return sorted(names["document"]), sorted(names["withheld"])


def add_labeled_file(root, name, text):
    path = write_file(root / "hr" / name, text)
    list_names(root)
    return path


def test_short_file_is_withheld_after_move_and_replacement(root):
    path = add_labeled_file(root, "ann.txt", "Salary: 91000\n").rename(root / "ann.txt")
    replace_file(path, "Salary: 95000\n")
    assert list_names(root) == (["pub.txt"], ["ann.txt"])


def test_moved_short_file_does_not_withhold_other_file_with_same_name(root):
    add_labeled_file(root, "index.txt", "Salary: 91000\n")
    (root / "hr").rename(root / "people")
    write_file(root / "index.txt", "Opening hours")
    assert list_names(root) == (["index.txt", "pub.txt"], [])


def test_labeled_file_is_withheld_after_parent_rename_and_replacement(root):
    path = write_file(root / "a/bonus.txt", build_haystack("Bonus.", seed=2, sentences=20))
    assign_label(path)
    replace_file(path.parent.rename(root / "b") / "bonus.txt", "An entirely new figure.")
    assert list_names(root) == (["pub.txt"], ["bonus.txt"])


def test_copy_with_rounded_mtime_over_public_file_is_not_readable(root):
    mtime_ns = (root / "hr/pay.txt").stat().st_mtime_ns // SECOND_NS * SECOND_NS
    write_file(root / "pub.txt", SECRET_TEXT)
    os.utime(root / "pub.txt", ns=(mtime_ns, mtime_ns))
    assert list_names(root)[0] == []


def test_copy_of_edit_is_withheld_after_original_is_saved_again(root):
    text = f"{SECRET_TEXT} Approved."
    write_file(root / "hr/pay.txt", text)
    write_file(root / "copy.txt", text)
    replace_file(root / "hr/pay.txt", text)
    assert list_names(root) == (["pub.txt"], ["copy.txt"])


def test_ambiguous_public_original_is_reported(root):
    shutil.copy2(root / "pub.txt", root / "hr")
    wait_for_clock_tick()
    (root / "pub.txt").chmod(0o600)
    assert list_names(root) == ([], ["pub.txt"])


@pytest.mark.parametrize(
    ("labeled_text", "public_text"),
    [
        ("Confidential\n", "The lunch menu is not confidential."),
        ("The salary review is confidential until March.", "# Confidential\n"),
    ],
)
def test_shared_word_does_not_withhold_file(root, labeled_text, public_text):
    add_labeled_file(root, "a.txt", labeled_text)
    write_file(root / "b.txt", public_text)
    assert list_names(root) == (["b.txt", "pub.txt"], [])


@pytest.mark.parametrize(("text", "expected_withheld"), [("\n", []), ("TODO\n", ["index.md"])])
def test_identical_placeholder_does_not_label_directory(root, text, expected_withheld):
    add_labeled_file(root, "index.md", text)
    write_file(root / "site/hr/index.md", text)
    write_file(root / "site/hr/jobs.txt", "We are hiring.")
    assert list_names(root) == (["jobs.txt", "pub.txt"], expected_withheld)


def import_marks(directory, marks, text=""):
    """Import a label on `directory` without a labeling time, as from PostgreSQL schema 1."""
    encoded_path = os.fsencode(directory)
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE TABLE labels AS SELECT ?1, ?1, 'hr'", [encoded_path])
        index.execute("CREATE TABLE marks (mark, path)")
        index.executemany(
            "INSERT INTO marks VALUES (?, ?)", [(m, encoded_path + b"/pay.txt") for m in marks]
        )
        index.execute("CREATE TABLE contents AS SELECT 'abc' digest, 1 first_block, 1 blocks")
        index.execute("CREATE TABLE blocks AS SELECT 1 id, ? text", [text])
        with LocalLabelDatabase().open_transaction(writes=True) as connection:
            import_index_labels(index, connection, "", labeled_ns=0)


def test_migration_withholds_file_restored_before_upgrade(tmp_path):
    write_file(tmp_path / "restored.txt", SECRET_TEXT)
    wait_for_clock_tick()
    import_marks(tmp_path / "hr", ["file 0 10 5", "abc"], SECRET_TEXT)
    assert list_names(tmp_path) == ([], ["restored.txt"])


def test_migration_reports_file_with_reused_inode(tmp_path):
    inode = write_file(tmp_path / "new.txt", "Unrelated text.").stat().st_ino
    import_marks(tmp_path / "hr", [f"file {inode} 10 5"])
    assert list_names(tmp_path) == ([], ["new.txt"])


@pytest.mark.parametrize(
    "statement",
    [
        *(
            f"UPDATE label_records SET {column} = 'x' || {column} || rowid"
            for column in ("rules", "identity", "digest", "fingerprint", "labeled_ns")
        ),
        "DELETE FROM label_records",
        "DELETE FROM label_version",
    ],
)
def test_damaged_records_refuse_every_read(root, home, statement):
    with closing(sqlite3.connect(home / "labels/labels.sqlite")) as connection, connection:
        assert connection.execute(statement).rowcount
    with pytest.raises(leadline.InputError, match="Cannot read the access labels"):
        list_names(root)
