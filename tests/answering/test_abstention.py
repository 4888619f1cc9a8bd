import pytest

from leadline import Corpus, ask
from leadline.answering.abstention import is_abstention
from tests.answering.corpora import FACT, QUESTION, open_contract
from tests.fakes import FakeModel


@pytest.mark.parametrize(
    "response",
    [
        *("Not found.", "NOT_FOUND", "**Not found** in the documents.", "Unknown", "I don't know."),
        "Not specified.",
        "The documents do not mention a specific decision not to visit Kenya in 2013.",
        "The documents do not provide information about the subsoil.",
        "The provided text doesn’t explicitly state who the chief executive is.",
        "I'm sorry, but the passages provided do not contain the answer.",
        "I couldn't find that in the documents, but I can help with something else.",
        "I am unable to answer this from the context.",
        "There is no information about salaries in the given context.",
        "No relevant information was found in the documents.",
        "The salary is not mentioned in the provided excerpts.",
        "The answer is not in the documents.",
        "This cannot be determined from the information given.",
        "None of the passages addresses parental leave.",
        "The agreement is silent on parental leave.",
        "The contract does not specify a price.",
        "The documents don't say. They only cover data protection [1].",
        "Die Dokumente enthalten keine Informationen dazu.",
        "文档中没有提到这一点。",
    ],
)
def test_is_abstention_detects_refusals(response):
    assert is_abstention(response)


@pytest.mark.parametrize(
    "response",
    [
        *("No.", "None.", "No notice is required.", "Not later than 72 hours."),
        "No, the supplier is not liable.",
        "No, the agreement does not mention any right to a refund; sales are final.",
        "The supplier does not provide a warranty.",
        "The agreement does not cover flood damage.",
        "The warranty is not available in Canada.",
        "The server returns 404 Not Found.",
        "The weapon was not found until March.",
        "The documents say that the supplier does not provide support.",
        "No information may be shared with third parties.",
        "Personal information does not include anonymous statistics.",
    ],
)
def test_is_abstention_accepts_negative_answers(response):
    assert not is_abstention(response)


@pytest.mark.parametrize(
    ("question", "response", "status"),
    [
        ("What is in the log files?", "The log files do not contain passwords.", "answered"),
        ("What caused the fire?", "The cause of the fire is unknown.", "answered"),
        (
            "When did it launch?",
            "The documents do not give the day, but it launched in July 2023 [1].",
            "answered",
        ),
        (
            "When did it launch?",
            "It launched in July 2023 [1]. The documents do not give the day.",
            "answered",
        ),
        (
            "What is the cap?",
            "The contract does not specify a cap: liability is unlimited [1]",
            "answered",
        ),
        (
            "Who is the chief executive?",
            "The documents don't say. It launched in July 2023 [1].",
            "not_found",
        ),
    ],
)
def test_negative_or_partial_answer_keeps_its_citation(tmp_path, question, response, status):
    text = (
        "The service launched in July 2023. The log files do not contain passwords. "
        "The cause of the fire is unknown. The Supplier's liability is unlimited."
    )
    (tmp_path / "a.txt").write_text(text)
    answer = ask(question, Corpus.open(tmp_path, fast=True), FakeModel(response))
    assert (answer.status, answer.answer) == (status, response)
    assert any(citation.verified for citation in answer.citations) == (status == "answered")


OFF_TOPIC_QUESTION = "Which bank holds the supplier's escrow deposit?"
HALLUCINATION = "The escrow deposit is held by Norland Savings."


@pytest.fixture(params=[3, 400], ids=["whole", "retrieved"])
def corpus(tmp_path, request):
    return open_contract(tmp_path, request.param)


def test_hallucination_returns_not_found_with_note(corpus):
    answer = ask(OFF_TOPIC_QUESTION, corpus, FakeModel(HALLUCINATION))
    assert (answer.status, answer.answer) == ("not_found", "Not found in the documents.")
    assert HALLUCINATION in answer.notes[0] and answer.citations == []


@pytest.mark.parametrize(
    ("question", "response", "is_supported"),
    [
        (OFF_TOPIC_QUESTION, f"{HALLUCINATION} [1]", False),
        (QUESTION, "Inside of four days.", False),
        ("What does the supplier do after a hack or leak?", FACT, False),
        (QUESTION, f"{FACT} [1]", True),
    ],
    ids=["cited", "on topic", "true but doubtful as an answer", "supported"],
)
def test_citation_topic_match_or_support_keeps_answer(tmp_path, question, response, is_supported):
    answer = ask(question, open_contract(tmp_path, 3), FakeModel(response))
    assert (answer.status, answer.answer, answer.supported) == ("answered", response, is_supported)


def test_paraphrased_summary_is_not_hallucination(tmp_path):
    answer = ask(
        "Summarise this for me.", open_contract(tmp_path, 3), FakeModel("It is logistics.")
    )
    assert (answer.status, answer.supported) == ("answered", False)
