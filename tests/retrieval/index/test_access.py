import shutil

import pytest

import leadline
from tests.retrieval.texts import build_haystack, join_texts, write_file


@pytest.fixture
def docs(tmp_path):
    write_file(tmp_path / "open.txt", build_haystack("The bonus is announced in spring.", 1))
    write_file(
        tmp_path / "hr/pay.txt",
        build_haystack("The bonus pool is SECRET, and the bonus is large.", 2),
    )
    write_file(tmp_path / "hr/empty.txt", "")
    return tmp_path


@pytest.mark.parametrize("budget", [200, 100_000])
def test_sources_restrict_search(docs, search, budget):
    assert "SECRET" in join_texts(search(docs, "bonus", budget))
    assert search(docs, "bonus", budget, sources=[]) == []
    assert search(docs, "bonus", budget, sources=[docs / "h"]) == []
    assert {p.source for p in search(docs, "bonus", budget, sources=[docs / "open.txt"])} == {
        str(docs / "open.txt")
    }
    assert {p.source for p in search(docs, "bonus", budget, sources=docs / "hr")} == {
        str(docs / "hr/pay.txt")
    }


def test_hidden_file_does_not_affect_results(docs, store, search, tokenizer):
    alone = store.open(docs / "open.txt", fast=True).retrieve("bonus granite", 300, tokenizer)
    store.index(docs / "hr", labels=["hr"])
    corpus = store.open(docs, fast=True)
    assert corpus.retrieve("bonus granite", 300, tokenizer) == alone
    assert corpus.skipped() == [] and len(corpus.skipped(labels=["hr"])) == 1
    assert [document.source for document in corpus.documents()] == [str(docs / "open.txt")]
    assert "SECRET" not in join_texts(search(corpus, "bonus", labels=["sales", "h"]))
    assert search(corpus, "bonus", sources=[docs / "hr"]) == []
    assert "SECRET" in join_texts(search(corpus, "bonus", labels="hr"))


def test_labels_apply_to_open_corpus_until_removed(docs, store, search):
    corpus = store.open(docs, fast=True)
    assert "SECRET" in join_texts(search(corpus, "bonus"))
    store.index(docs / "hr", labels=["hr"])
    write_file(docs / "hr/new.txt", "A SECRET bonus, added later.")
    store.index(docs)
    store.forget(docs)
    assert "SECRET" not in join_texts(search(corpus, "bonus"))
    store.index(docs / "hr", labels=[])
    assert "SECRET" in join_texts(search(corpus, "bonus"))


def test_nested_labels_are_all_required(docs, store, search):
    store.index(docs / "hr", labels=["hr"])
    store.index(docs, labels=["staff", "board"])
    assert "SECRET" not in join_texts(search(docs, "bonus", labels=["staff"]))
    assert "SECRET" in join_texts(search(docs, "bonus", labels=["staff", "hr"]))


@pytest.mark.parametrize("labeled_path", ["hr", "hr/pay.txt"])
@pytest.mark.parametrize("name", ["moved.txt", "moved.md"])
@pytest.mark.parametrize("next_action", ["nothing", "search", "forget", "replace"])
def test_moved_file_keeps_label(docs, store, search, labeled_path, name, next_action):
    store.index(docs / labeled_path, labels=["hr"])
    (docs / "hr/pay.txt").rename(docs / name)
    if next_action == "forget":
        store.forget(docs)
    elif next_action != "nothing":
        write_file(docs / "hr" / ("pay.txt" if next_action == "replace" else "other.txt"), "New.")
        search(docs / "hr", "bonus")
    assert "SECRET" not in join_texts(search(docs, "bonus"))
    assert "SECRET" in join_texts(search(docs, "bonus", labels=["hr"]))
    store.index(docs / name, labels=[])
    assert "SECRET" in join_texts(search(docs, "bonus"))


def test_file_moved_by_copy_keeps_all_rules(docs, store, search):
    store.index(docs / "hr", labels=["hr"])
    store.index(docs / "hr/pay.txt", labels=["board"])
    write_file(docs / "moved.txt", (docs / "hr/pay.txt").read_text())
    (docs / "hr/pay.txt").unlink()
    for labels in ([], ["hr"], ["board"]):
        assert "SECRET" not in join_texts(search(docs, "bonus", labels=labels))
    assert "SECRET" in join_texts(search(docs, "bonus", labels=["hr", "board"]))


def test_renamed_directory_labels_new_files(docs, store, search):
    store.index(docs / "hr", labels=["hr"])
    (docs / "hr").rename(docs / "people")
    assert search(write_file(docs / "people/new.txt", "A SECRET bonus."), "bonus") == []
    assert store.open(docs).skipped() == []


def test_new_directory_does_not_inherit_from_deleted_directory(docs, store, search):
    store.index(docs / "hr", labels=["hr"])
    shutil.rmtree(docs / "hr")
    assert join_texts(search(write_file(docs / "news/a.txt", "Public."), "public")) == "Public."


def test_label_generator_applies_to_all_paths(docs, store, search):
    store.index([docs / "open.txt", docs / "hr"], labels=(label for label in ["hr"]))
    assert search(docs, "bonus") == []


@pytest.mark.parametrize("sources", ["", [""]])
def test_empty_source_is_rejected(docs, search, sources):
    with pytest.raises(leadline.InputError, match="empty"):
        search(docs, "bonus", sources=sources)


def test_symlink_does_not_bypass_label(docs, store, search):
    store.index(docs / "hr", labels=["hr"])
    (docs / "alias.txt").symlink_to(docs / "hr/pay.txt")
    assert search(docs / "alias.txt", "bonus") == []


@pytest.mark.parametrize("label", ["hr' OR '1'='1", '%s ? {"a",b} \\', "Größe 日本"])
def test_label_is_matched_literally(docs, store, search, label):
    store.index(docs / "hr", labels=label)
    assert "SECRET" not in join_texts(search(docs, "bonus", labels=[label[:-1], "%", "NULL"]))
    assert "SECRET" in join_texts(search(docs, "bonus", labels=label))


@pytest.mark.parametrize("label", [" ", "a\0", "caf\udce9"])
def test_invalid_label_is_rejected(docs, store, label):
    with pytest.raises(leadline.InputError, match="access label"):
        store.index(docs, labels=label)


def test_passage_source_with_special_characters_filters_search(tmp_path, search):
    write_file(tmp_path / "other.txt", "Tea.")
    write_file(tmp_path / "caf\udce9 '%s' {a,b}?.txt", "Coffee.")
    source = search(tmp_path, "coffee")[0].source
    assert join_texts(search(tmp_path, "coffee", sources=source)) == "Coffee."
