"""Labels follow files through renames, copies and edits, in both stores."""

import shutil
import time

import pytest

import leadline
from leadline.documents.labels import propagation, records
from tests.retrieval.texts import build_haystack, write_file

SECRET_TEXT = build_haystack("The salary of the director is SECRET.", seed=1, sentences=20)
SHORT_SECRET_TEXT = "The SECRET salary of the director is 91,000 crowns a year.\n"


@pytest.fixture(params=[SECRET_TEXT, SHORT_SECRET_TEXT], ids=["long", "short"])
def root(request, tmp_path, store):
    """d/pub.txt is public; d/hr has the label hr and contains pay.txt."""
    write_file(
        tmp_path / "d/pub.txt", build_haystack("The canteen opens early.", seed=2, sentences=20)
    )
    write_file(tmp_path / "d/hr/pay.txt", request.param)
    assign_labels(store, tmp_path / "d/hr", "hr")
    return tmp_path / "d"


def assign_labels(store, path, labels):
    wait_for_clock_tick()
    store.index(path, labels=labels)


def wait_for_clock_tick():
    time.sleep(0.012)


def list_names(store, path, labels=None):
    files = store.open(path, fast=True).files(labels=labels)
    return sorted(file.path.rpartition("/")[2] for file in files)


def list_withheld(store, path, labels=None):
    skipped = store.open(path, fast=True).skipped(labels=labels)
    return [item.source.rpartition("/")[2] for item in skipped if item.kind == "withheld"]


def replace_file(path, text):
    """Save as editors do: a new inode under the old name."""
    write_file(path.with_name("draft.tmp"), text).replace(path)


@pytest.mark.parametrize("save", [write_file, replace_file])
def test_renamed_directory_hides_rewritten_files(root, store, save):
    (root / "hr").rename(root / "people")
    save(root / "people/pay.txt", "An entirely new figure.")
    assert list_names(store, root) == ["pub.txt"]
    assert store.open(root).skipped() == []
    assert list_names(store, root, "hr") == ["pay.txt", "pub.txt"]


def test_moved_subdirectory_hides_new_files(root, store):
    write_file(root / "hr/2026/a.txt", "First.")
    store.index(root)
    (root / "hr/2026").rename(root / "2026")
    write_file(root / "2026/b.txt", "Second.")
    assert list_names(store, root) == ["pub.txt"]


def test_moved_file_stays_hidden_after_rewrite_in_place(root, store):
    write_file((root / "hr/pay.txt").rename(root / "other.txt"), "An entirely new figure.")
    assert list_names(store, root) == ["pub.txt"]


def test_moved_and_replaced_file_is_withheld_until_released(root, store):
    path = (root / "hr/pay.txt").rename(root / "pay.txt")
    replace_file(path, path.read_text().replace("director", "chairman"))
    assert (list_names(store, root), list_withheld(store, root)) == (["pub.txt"], ["pay.txt"])
    assert "--unlabel" in store.open(root).skipped()[0].reason
    store.index(path, labels=[])
    replace_file(path, path.read_text() + "Approved.")
    assert list_names(store, root) == ["pay.txt", "pub.txt"]


def test_copy_is_hidden_while_original_stays(root, store):
    shutil.copy2(root / "hr/pay.txt", root / "copy.md")
    write_file(root / "new.txt", "Unrelated.")
    assert (list_names(store, root), list_withheld(store, root)) == (["new.txt", "pub.txt"], [])
    assert "copy.md" in list_names(store, root, "hr")


def test_copy_over_public_file_is_hidden(root, store):
    write_file(root / "other.txt", "Unrelated.")
    shutil.copy2(root / "hr/pay.txt", root / "pub.txt")
    assert list_names(store, root) == ["other.txt"]


def test_copy_of_unindexed_file_is_hidden_when_only_the_copy_is_searched(root, store):
    original = write_file(root / "hr/new.txt", "A new SECRET.")
    wait_for_clock_tick()
    write_file(root / "out/copy.txt", original.read_text())
    write_file(root / "out/other.txt", "Unrelated.")
    assert list_names(store, root / "out") == ["other.txt"]


def test_copy_in_another_format_is_withheld(root, store):
    write_file(root / "copy.html", f"<html><p>{(root / 'hr/pay.txt').read_text()}</p></html>")
    assert list_withheld(store, root) == ["copy.html"]


@pytest.mark.parametrize("searched", ["e", "e/hr/new.txt"])
def test_restored_tree_hides_added_file(root, store, searched):
    shutil.copytree(root, root.with_name("e"))
    write_file(root.parent / "e/hr/new.txt", "Added later.")
    expected = ["pub.txt"] if searched == "e" else []
    assert list_names(store, root.parent / searched) == expected
    assert list_withheld(store, root.parent / searched) == ["hr"]
    store.index(root.parent / "e/hr", labels=[])
    assert "new.txt" in list_names(store, root.parent / searched)


def test_repointed_link_hides_new_target(root, store):
    write_file(root / "v1/a.txt", "First.")
    write_file(root / "v2/b.txt", "Second.")
    (link := root / "current").symlink_to("v1")
    assign_labels(store, link, "hr")
    corpus = store.open(root, fast=True)
    assert len(corpus.files()) == 2
    link.unlink()
    link.symlink_to("v2")
    assert list_names(store, link) == [] and len(corpus.files()) == 1


@pytest.mark.parametrize("is_labeled_first", [True, False])
def test_public_original_of_labeled_copy_stays_public(root, store, is_labeled_first):
    original = write_file(
        root / "rules.txt", build_haystack("Holidays are in August.", seed=3, sentences=20)
    )
    wait_for_clock_tick()
    write_file(root / ("hr" if is_labeled_first else "legal") / "copy.txt", original.read_text())
    if not is_labeled_first:
        assign_labels(store, root / "legal", "legal")
    assert list_names(store, root) == ["pub.txt", "rules.txt"]
    replace_file(original, original.read_text() + "And in December.")
    assert list_names(store, root) == ["pub.txt", "rules.txt"]
    original.rename(root / "renamed.txt")
    assert list_names(store, root) == ["pub.txt", "renamed.txt"]


def test_new_files_inherit_nothing_from_reused_inode_or_path(root, store):
    moved = (root / "hr/pay.txt").rename(root / "moved.txt")
    assert list_names(store, root) == ["pub.txt"]
    moved.unlink()
    assert list_names(store, root) == ["pub.txt"]
    write_file(moved, "Unrelated.")
    assert list_names(store, root) == ["moved.txt", "pub.txt"]


def test_moved_file_is_withheld_without_birth_times(tmp_path, store, monkeypatch):
    for module in (propagation, records):
        monkeypatch.setattr(module, "read_birth_time_ns", lambda *_: 0)
    write_file(tmp_path / "pub.txt", "Public.")
    assign_labels(store, write_file(tmp_path / "hr/pay.txt", SECRET_TEXT).parent, "hr")
    write_file((tmp_path / "hr/pay.txt").rename(tmp_path / "other.txt"), "An entirely new figure.")
    assert list_withheld(store, tmp_path) == ["other.txt"]


def test_copy_under_another_label_needs_both(root, store):
    assign_labels(store, write_file(root / "staff/a.txt", "For staff.").parent, "staff")
    shutil.copy(root / "hr/pay.txt", root / "staff/copy.txt")
    assert list_names(store, root, "staff") == ["a.txt", "pub.txt"]
    assert list_withheld(store, root, "staff") == ["copy.txt"]
    assert "copy.txt" in list_names(store, root, ["staff", "hr"])


def test_explicit_label_decides_for_identical_file_of_another_tenant(root, store):
    write_file(root / "tenant/terms.txt", (root / "hr/pay.txt").read_text())
    assign_labels(store, root / "tenant", "tenant")
    assert list_names(store, root, "tenant") == ["pub.txt", "terms.txt"]
    assert list_names(store, root, "hr") == ["pay.txt", "pub.txt"]


def test_label_on_parent_keeps_label_of_copy(root, store):
    shutil.copy(root / "hr/pay.txt", root / "copy.txt")
    assign_labels(store, root, "staff")
    assert list_names(store, root, "staff") == ["pub.txt"]


def test_copies_follow_new_label_of_original(root, store):
    shutil.copy(root / "hr/pay.txt", root / "copy.txt")
    assert list_names(store, root) == ["pub.txt"]
    assign_labels(store, root / "hr", "people")
    assert list_names(store, root, "hr") == ["pub.txt"]
    assert list_names(store, root, "people") == ["copy.txt", "pay.txt", "pub.txt"]
    store.index(root / "hr", labels=[])
    assert list_names(store, root) == ["copy.txt", "pay.txt", "pub.txt"]


def test_releasing_copy_leaves_original_labeled(root, store):
    store.index(shutil.copy(root / "hr/pay.txt", root / "copy.txt"), labels=[])
    assert list_names(store, root) == ["copy.txt", "pub.txt"]


def test_mistyped_path_changes_no_label(root, store):
    with pytest.raises(leadline.InputError, match="hR: no such file") as raised:
        store.index([root / "hR", root / "pub.txt"], labels="hr")
    assert raised.value.exit_code == 2 and list_names(store, root) == ["pub.txt"]


def test_local_label_reaches_shared_store(tmp_path, postgres_url):
    write_file(tmp_path / "pub.txt", "Public.")
    leadline.index(write_file(tmp_path / "hr/pay.txt", SECRET_TEXT).parent, labels="hr")
    leadline.index(tmp_path, store=postgres_url)
    corpus = leadline.Corpus.open(postgres_url)
    assert (len(corpus.files()), len(corpus.files(labels="hr"))) == (1, 2)
