import pytest

from leadline import ask
from leadline.answering.intent import classify_question
from leadline.retrieval import Corpus
from tests.fakes import FakeModel


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Summarise the contract.", True),
        ("List all the deadlines", True),
        ("What are the key findings?", True),
        ("How many times is the whale mentioned?", True),
        ("Which contracts have a non-compete?", True),
        ("What is this document about?", True),
        ("How many days' notice is needed?", False),
        ("Who keeps the list of subprocessors?", False),
        ("Does a copy count as an original?", False),
        ("When is summary judgment available?", False),
    ],
)
def test_classify_question_detects_full_text_questions(question, expected):
    assert classify_question(question).needs_full_text is expected


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Which contracts mention insurance?", ("list", "document", "insurance", None, ())),
        ("List all dates in each contract.", ("list", "item", "dates", None, ())),
        ("How many times is Ahab mentioned?", ("count", "occasion", "ahab", "Ahab", ())),
        ("Which clauses cite Article 6?", ("list", "section", "cite article 6", None, ())),
        ("Boil this down to three bullets.", ("summary", "item", "", None, ())),
        ("Walk me through the whole document.", ("summary", "item", "", None, ())),
        ("Explain the refund policy.", ("lookup", "item", "refund policy", None, ())),
        ("Summarise chapters 3 to 5.", ("summary", "item", "", None, (("chapter", "3 to 5"),))),
    ],
)
def test_classify_question_returns_intent_fields(question, expected):
    intent = classify_question(question)
    assert (
        intent.kind,
        intent.unit,
        intent.topic,
        intent.literal,
        intent.section_references,
    ) == expected


@pytest.mark.parametrize(
    ("total", "strategy"), [("", "sweep"), ("40 ships were late.", "retrieve")]
)
def test_ambiguous_count_is_lookup_when_total_is_stated(tmp_path, total, strategy):
    days = [f"The ship Tern {day} was late by a tide. The crew ate bread." for day in range(40)]
    (tmp_path / "log.txt").write_text("\n\n".join([*days, total]))
    corpus = Corpus.open([tmp_path], fast=True)
    answer = ask("How many ships were late?", corpus, FakeModel(), budget_tokens=200, dry_run=True)
    assert answer.strategy == strategy


def test_named_section_is_swept_only_when_over_budget(tmp_path):
    chapters = [
        f"# Chapter {number}\n\n" + f"The {animal} sleeps all day long. " * sentence_count
        for number, animal, sentence_count in (
            ("I", "owl", 5),
            ("II", "fox", 90),
            ("III", "elk", 90),
        )
    ]
    (tmp_path / "book.md").write_text("\n\n".join(chapters))
    corpus, model = Corpus.open([tmp_path], fast=True), FakeModel()
    answer = ask("Summarise chapter 2.", corpus, model, budget_tokens=200)
    assert (answer.strategy, answer.evidence_tokens) == ("sweep", 3 + 90 * 7)
    assert answer.left_out.tokens > 0
    assert not {"owl", "elk"} & set(str(model.prompts).split())
    assert ask("Summarise chapter 1.", corpus, model, budget_tokens=200).strategy == "retrieve"


@pytest.mark.parametrize("question", ["?", "…", "12", "ж" * 5000])
def test_question_without_known_words_is_lookup(question):
    assert classify_question(question).kind == "lookup"
