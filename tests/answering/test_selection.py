import json

import pytest

from leadline import Corpus, InputDocument, InputError, ask, verify_claims
from leadline.answering.selection import answer_from_selection
from leadline.retrieval.scoping.types import DocumentSelection, SelectedDocument, SelectionBasis
from tests.fakes import FakeModel

SENTENCE = "Total net sales were $274 million."


@pytest.fixture
def corpus():
    documents = [
        InputDocument(
            f"report{sales}",
            f"FORM 10-K\n\nFor the fiscal year ended December 31, 2020\n\n{company}\n"
            "(Exact name of Registrant as specified in its charter)\n\n"
            f"The Company competes with Microsoft.\n\nTotal net sales were ${sales} million.",
        )
        for company, sales in [("Apple Inc.", 274), ("Boeing Corporation", 58), ("Nike Inc.", 37)]
    ]
    return Corpus.from_documents(documents, fast=True)


@pytest.mark.parametrize("schema", [None, {"type": "object"}])
@pytest.mark.parametrize(
    ("question", "is_supported"),
    [
        ("What were Apple's total net sales in 2020?", True),
        ("What were Apple's total net sales in 2015?", False),
        ("What were Microsoft's total net sales?", False),
        ("What were the total net sales of Apple and Tesla?", False),
    ],
)
def test_figure_of_other_subject_is_not_supported(corpus, schema, question, is_supported):
    reply = json.dumps({"total_net_sales": "$274 million"}) if schema else SENTENCE
    answer = ask(question, corpus, FakeModel(reply), schema=schema)
    assert answer.supported is is_supported
    assert any(claim.verdict == "supported" for claim in answer.claims) is is_supported


@pytest.mark.parametrize(("company", "is_supported"), [("Apple", True), ("Microsoft", False)])
def test_verify_claims_checks_subject_of_question(corpus, company, is_supported):
    question = f"What were {company}'s total net sales?"
    assert verify_claims(SENTENCE, corpus, question).supported is is_supported


def test_page_count_needs_every_named_document_and_no_schema():
    documents = (SelectedDocument("a.pdf", SelectionBasis.FILE, "named", 12),)
    selection = DocumentSelection(documents, asks_page_count=True)
    assert answer_from_selection(selection).supported
    assert answer_from_selection(selection, has_schema=True) is None
    incomplete = DocumentSelection(documents, unknown_names=("Tesla",), asks_page_count=True)
    assert not answer_from_selection(incomplete).supported


def test_model_name_is_checked_before_paths_are_read(tmp_path):
    with pytest.raises(InputError, match="not a model name"):
        ask("What were the sales?", tmp_path / "missing", "gpt-4o")


@pytest.mark.parametrize(
    ("question", "corpus", "message"),
    [(None, "a.txt", "must be a string"), ("Who?", [InputDocument("a", "b")], "from_documents")],
)
def test_argument_of_wrong_type_raises_input_error(question, corpus, message):
    with pytest.raises(InputError, match=message):
        ask(question, corpus, FakeModel())
