import pytest

from leadline import Corpus, ModelError
from leadline.retrieval.ranking import cross_language, models
from tests.retrieval.texts import build_haystack, write_file

VACATION = (
    "Der Urlaub beträgt jährlich mindestens 24 Werktage, und er ist zusammenhängend zu gewähren."
)
STATUTE = "\n\n".join(
    [
        *(
            f"Die Behörde prüft den Antrag {n} auf Genehmigung und erteilt einen Bescheid."
            for n in range(20)
        ),
        VACATION,
        "Die Kündigung des Arbeitsverhältnisses bedarf zu ihrer Wirksamkeit der Schriftform.",
    ]
)
QUESTION = "How much vacation is granted per year?"


@pytest.fixture
def statute_path(tmp_path):
    return write_file(tmp_path / "gesetz.txt", STATUTE)


@pytest.fixture
def requested_embedders(monkeypatch):
    """The names of the embedders that a search requests. The multilingual one fails to load."""
    names, load_embedder = [], models.load_embedder

    def record_name(name):
        names.append(name)
        if name == models.MULTILINGUAL_EMBEDDER:
            raise ModelError("The hub is unreachable.")
        return load_embedder(name)

    monkeypatch.setattr(models, "load_embedder", record_name)
    return names


def test_english_question_finds_german_clause(statute_path, tokenizer, monkeypatch):
    monkeypatch.setattr(cross_language, "EMBEDDED_CHUNK_COUNT", 4)  # Token vectors must select it.
    with Corpus.open(statute_path) as corpus:
        assert VACATION in corpus.search(QUESTION, 60, tokenizer)[0].text
        assert corpus.search("Which birds have the longest feathers?", 60, tokenizer) == []


def test_unavailable_embedder_is_a_warning(statute_path, tokenizer, requested_embedders, caplog):
    with Corpus.open(statute_path) as corpus:
        passages = corpus.search("What is said about Urlaub and holidays?", 60, tokenizer)
    assert VACATION in passages[0].text
    assert "another language" in caplog.text and "unreachable" in caplog.text


def test_large_corpus_names_dense_indexing(
    statute_path, tokenizer, requested_embedders, monkeypatch, caplog
):
    monkeypatch.setattr("leadline.retrieval.index.blocks.MAX_SCANNED_BLOCKS", 0)
    with Corpus.open(statute_path) as corpus:
        assert corpus.search(QUESTION, 60, tokenizer) == []
    assert requested_embedders == [] and "`dense=True`" in caplog.text


@pytest.mark.parametrize(
    ("text", "query", "options"),
    [
        (STATUTE, QUESTION, {"fast": True}),
        (STATUTE, "Wie lang ist die Probezeit?", {}),
        (STATUTE, "Urlaub Werktage", {}),
        (build_haystack("Alpha."), "de minimis", {}),
    ],
    ids=["fast", "same_language", "matching_keywords", "loanword"],
)
def test_multilingual_embedder_is_not_loaded(
    tmp_path, tokenizer, requested_embedders, text, query, options
):
    with Corpus.open(write_file(tmp_path / "a.txt", text), **options) as corpus:
        corpus.search(query, 60, tokenizer)
    assert models.MULTILINGUAL_EMBEDDER not in requested_embedders
