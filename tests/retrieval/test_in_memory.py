"""`Corpus.from_documents` and the `where` filter."""

import pytest

import leadline
from leadline import Corpus, InputDocument, InputError
from tests.documents import samples
from tests.fakes import FakeModel, WordTokenizer
from tests.mcp_server.deal import AGREEMENT, AMENDMENT, build_log

DOCUMENTS = [
    InputDocument("a", "The fee is 10 euros.", {"team": "red", "year": 2023, "tags": ["x", "y"]}),
    InputDocument("a/b", "The fee is 20 euros.", {"team": "blue", "year": 2025}),
    InputDocument("/c.pdf", "The fee is 30 euros.", {"team": "red", "year": 2025}, labels=["hr"]),
    InputDocument("https://example.test/d", "The fee is 40 euros."),
]


@pytest.fixture
def corpus():
    with Corpus.from_documents(iter(DOCUMENTS), fast=True) as opened:
        yield opened


def search_sources(corpus, **filters):
    return sorted(x.source for x in corpus.search("fee", 500, WordTokenizer(), **filters))


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, ["a", "a/b", "https://example.test/d"]),
        ({"sources": "a"}, ["a"]),
        ({"sources": ["/c.pdf", "absent"]}, []),
        ({"where": {"team": "red"}}, ["a"]),
        ({"where": {"team": "red"}, "labels": "hr"}, ["/c.pdf", "a"]),
        ({"where": {"team": ["red", "blue"], "year": 2025}}, ["a/b"]),
        ({"where": {"year": lambda year: year < 2024}}, ["a"]),
        ({"where": {"tags": "y"}}, ["a"]),
        ({"where": {"team": "green"}}, []),
        ({"where": {"team": []}}, []),
        ({"where": {"team": None}}, []),
        ({"where": {"team": "blue"}, "sources": ["a"]}, []),
    ],
)
def test_filters_intersect(corpus, filters, expected):
    assert search_sources(corpus, **filters) == expected
    assert sorted(file.source for file in corpus.files(**filters)) == expected


@pytest.mark.parametrize("where", [{"tema": "red"}, {}, "red", {"year": {"$gt": 2020}}])
def test_invalid_filter_raises(corpus, where):
    with pytest.raises(InputError, match="`where`"):
        search_sources(corpus, where=where)


def test_filter_on_files_raises(tmp_path):
    (tmp_path / "a.txt").write_text("The fee is 10 euros.")
    with pytest.raises(InputError, match="no document has"):
        leadline.ask("What is the fee?", tmp_path, FakeModel(), where={"team": "red"})


def test_later_changes_to_arguments_do_not_widen_access():
    metadata, where = {"teams": ["red"]}, {"teams": ["blue"]}
    corpus = Corpus.from_documents([InputDocument("a", "A fee.", metadata)], fast=True)
    snapshot = corpus.create_snapshot(where=where)
    metadata["teams"].append("blue")
    where["teams"].append("red")
    corpus.create_snapshot().get_metadata("a")["teams"].append("blue")
    snapshot.refresh()
    assert snapshot.files == []


def test_ask_and_verify_claims_read_only_matching_documents(corpus):
    model = FakeModel("The fee is 20 euros. [1]")
    answer = leadline.ask("What is the fee?", corpus, model, where={"team": "blue"}, verifier=model)
    assert "20 euros" in model.prompts[0].prefix and "10 euros" not in model.prompts[0].prefix
    assert {citation.source for citation in answer.citations} == {"a/b"}
    text, judge = "The fee is 20 euros.", FakeModel()
    for team, expected in [("blue", True), ("red", False), ("green", False)]:
        result = leadline.verify_claims(text, corpus, verifier=judge, where={"team": team})
        assert result.supported is expected


def test_ranking_links_and_boxes_write_nothing_to_disk(home):
    pdf = samples.build_pdf(samples.build_lines(700, "The hoist is inspected weekly."))
    contents = {"17": pdf, "msa": AGREEMENT, "change": AMENDMENT, "log": build_log(300)}
    corpus = Corpus.from_documents([InputDocument(*x) for x in contents.items()], fast=True)
    passages = corpus.search("When must Borealis Freight pay?", 500, WordTokenizer())
    assert [x.source for x in passages if x.validity == "superseded"] == ["msa"]
    passage = corpus.search("hoist", 100, WordTokenizer())[0]
    [citation] = corpus.create_snapshot().add_boxes([leadline.Citation.from_passage(passage, 1)])
    assert (citation.source, [box.page for box in citation.boxes]) == ("17", [1])
    assert not any(file.is_stored for file in corpus.files())
    assert list(home.rglob("*")) == []
    corpus.close()
    with pytest.raises(InputError, match="closed"):
        corpus.files()


def test_hidden_copy_and_unreadable_document_are_not_named():
    documents = [
        InputDocument("public", "The fee is 10 euros."),
        InputDocument("copy", "The fee is 10 euros.", labels="hr"),
        InputDocument("broken.pdf", b"not a PDF", labels="hr"),
    ]
    corpus = Corpus.from_documents(documents, fast=True)
    [passage] = corpus.search("fee", 500, WordTokenizer())
    assert (passage.source, passage.also_in, corpus.skipped()) == ("public", (), [])
    assert [item.source for item in corpus.skipped(labels="hr")] == ["broken.pdf"]


def test_format_selects_the_reader():
    markup = "<p>Größe <b>5</b></p>"
    documents = [InputDocument("a.html", markup), InputDocument("b", markup, format="html")]
    texts = [document.text.strip() for document in Corpus.from_documents(documents).documents()]
    assert texts == [markup, "Größe 5"]


@pytest.mark.parametrize(
    ("build_documents", "message"),
    [
        (list, "is empty"),
        (lambda: ["text"], "must contain InputDocument"),
        (lambda: [InputDocument("a", "x")] * 2, "unique"),
        (lambda: [InputDocument(7, "x")], "`id` must be a string"),
        (lambda: [InputDocument("a", None)], "str or bytes"),
        (lambda: [InputDocument("a", "x", format="text/html")], "`format`"),
        (lambda: [InputDocument("a", " ")], "a: contains no text"),
    ],
)
def test_invalid_documents_raise(build_documents, message):
    with pytest.raises(InputError, match=message):
        Corpus.from_documents(build_documents())
