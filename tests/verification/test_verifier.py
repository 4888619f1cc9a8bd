import pytest

from leadline.core.document import Document, Layout, Section
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.verifier import ClaimVerifier
from tests.verification.judges import AcceptingJudge

TEXT = """4.1 Incidents

The Supplier shall report a security incident to the Customer not later than 72
hours after becoming aware of it. The report names the affected systems.[12]

4.2 Liability

The Supplier is not liable for delays that a carrier causes. Fines may reach 10 000 000 EUR.
The Customer may audit the warehouse twice a year.

4.3 Termination

Either party may terminate with sixty (60) days' notice. Invoices are payable within 30 days.

4.4 Law

This agreement is governed by the laws of Delaware. The head office stands in Texas.

The bank processed 18.9 million transfers in 2023, as the table shows.

Service | Items in 2023 | Cost
Cheques | 3,146,474 | 12.5
Transfers | 18,858,315 | 8,504.9

平原地区的用地不宜超过 3.4 公顷。山区不宜超过 4.0 公顷。"""
STARTS = [TEXT.index(f"4.{n} ") for n in range(1, 5)]
SECTIONS = tuple(
    Section(start, end, *TEXT[start:].split("\n")[0].split())
    for start, end in zip(STARTS, [*STARTS[1:], len(TEXT)], strict=True)
)
DOCUMENT = Document("deal.pdf", TEXT, Layout(tuple(STARTS), ("i", "1", "2", "3"), SECTIONS))
INCIDENT = "How quickly must a security incident be reported?"
NOTICE = "How much notice is needed to terminate?"
LIABLE = "Is the supplier liable for delays?"
LAW = "Which laws govern the agreement?"
ITEMS = "How many transfers were processed in 2023?"


def verify_response(response, question, index):
    return ClaimVerifier().verify_response(response, question, index)


def get_passage(source, start, end):
    return DOCUMENT.get_passage(start, end)


@pytest.fixture(params=["whole", "passages"])
def index(request):
    spans = [(0, len(TEXT))] if request.param == "whole" else [(s.start, s.end) for s in SECTIONS]
    return SentenceIndex([DOCUMENT.get_passage(*span) for span in spans], get_passage)


@pytest.mark.parametrize(
    ("question", "response", "expected_quote", "page"),
    [
        (INCIDENT, "72 hours", "not later than 72\nhours", 1),
        (INCIDENT, "It must be reported within **seventy-two hours**. [1]", "72\nhours", 1),
        (INCIDENT, "Under Section 4.1, within 72 hours [1, page 1].", "72\nhours", 1),
        (INCIDENT, "The answer is:\n1. A 72-hour deadline applies.", "72\nhours", 1),
        (INCIDENT, 'It says "Not later than 72 hours after becoming aware" [1].', "not later", 1),
        ("What is in the report?", "It names the affected systems.[12]", "affected systems", 1),
        (NOTICE, "60 days.", "sixty (60) days", 3),
        (LIABLE, "No, the supplier is not liable for delays.", "is not liable", 2),
        (LIABLE, "No. The Supplier isn't liable when a carrier causes them [1].", "carrier", 2),
        ("How high are fines?", "Up to 10 million EUR.", "10 000 000 EUR", 2),
        (LAW, "Delaware", "laws of Delaware", 4),
        ("Which section covers audits of the warehouse?", "Section 4.2", "may audit", 2),
        ("平原地区的用地上限是多少？", "平原地区的用地不宜超过 3.4 公顷。", "平原地区", 4),
    ],
)
def test_supported_claim_cites_sentence_and_page(index, question, response, expected_quote, page):
    result = verify_response(response, question, index)
    assert result.format_problems() == []
    [citation] = result.citations
    assert citation.verified
    assert expected_quote in citation.quote == TEXT[citation.start : citation.end]
    assert (citation.page, citation.section.split()[0]) == (page, f"4.{page}")


@pytest.mark.parametrize(
    ("question", "response"),
    [
        (INCIDENT, "The Supplier shall report it to the Customer not later than 48 hours [1]."),
        (INCIDENT, "Not later than 72 days after becoming aware of it."),
        (INCIDENT, "Within 7 hours."),
        (INCIDENT, "Section 9.9 says within 72 hours."),
        (INCIDENT, 'It says "every incident is reported within 72 hours" [1].'),
        (INCIDENT, "A security incident must be reported quickly [1]."),
        (INCIDENT, INCIDENT),
        (INCIDENT, "Bananas are an excellent source of potassium [1]."),
        (
            INCIDENT,
            "The Supplier shall tell Interpol not later than 72 hours after becoming aware.",
        ),
        ("Must an incident be reported within 48 hours?", "Yes, it must be reported in 48 hours."),
        (NOTICE, "Either party may terminate with 30 days' notice."),
        (NOTICE, "30 days"),
        (LIABLE, "Yes, the supplier is liable for delays."),
        (LIABLE, "The Supplier is liable for delays that a carrier causes [1]."),
        ("Who may audit?", "The Customer may not audit the warehouse."),
        (LAW, "The agreement is governed by the laws of Texas."),
        (ITEMS, "18,858,316"),
        (ITEMS, "3,146,474"),
        ("How high are fines?", "Up to 10 EUR."),
        (LIABLE, "Yes."),
        (LIABLE, "[1]"),
    ],
)
def test_unsupported_claim_is_not_verified(index, question, response):
    result = verify_response(response, question, index)
    assert not result.supported
    for citation in result.citations:
        assert not citation.verified
        assert citation.problem
        assert citation.quote == TEXT[citation.start : citation.end]


def test_claims_are_verified_separately(index):
    response = "Notice is 60 days [1]. Invoices are payable within 45 days [1]."
    result = verify_response(response, "What are the deadlines?", index)
    assert [citation.verified for citation in result.citations] == [True, False]
    assert "45 days" in result.format_problems()[0]


def test_claim_may_cite_two_sentences(index):
    response = "The Customer may audit the warehouse, and invoices are payable within 30 days."
    result = verify_response(response, "What are the terms?", index)
    assert result.format_problems() == []
    assert sorted(citation.page for citation in result.citations) == [2, 3]


def test_incidental_question_term_does_not_make_claim_off_topic():
    text = "The Swift service was launched in July 2023. " + "The Swift service is fast. " * 5
    document = Document("a.txt", f"{text}Starting soon, fees will rise.")
    index = SentenceIndex(
        [document.get_passage(0, 999)], lambda _, start, end: document.get_passage(start, end)
    )
    assert verify_response("July 2023", "When did the Swift service start?", index).supported


def test_unrelated_text_is_not_cited(index):
    assert verify_response("Potassium.", "Which mineral do bananas report?", index).citations == []


def test_text_outside_passages_is_no_support():
    index = SentenceIndex([DOCUMENT.get_passage(0, STARTS[1])], get_passage)
    result = verify_response('"governed by the laws of Delaware" [1]', LAW, index)
    assert not any(citation.verified for citation in result.citations)


@pytest.mark.parametrize(
    "fragment", ['"', "[1,", "1 ", " ", "not ", "'a ", "\n", "“", "Section 1."]
)
def test_repetitive_response_is_unsupported(index, fragment):
    verifier = ClaimVerifier(judge=AcceptingJudge())
    assert not verifier.verify_response(fragment * 3000, INCIDENT, index).supported
