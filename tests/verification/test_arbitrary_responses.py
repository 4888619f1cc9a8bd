"""Property tests: for any model response, each citation is a slice of the document."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from leadline.answering.intent import classify_question
from leadline.answering.map_reduce.findings import parse_findings, verify_findings
from leadline.answering.map_reduce.shards import DocumentSpan, Shard
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.verifier import ClaimVerifier
from tests.verification.judges import AcceptingJudge
from tests.verification.test_verifier import DOCUMENT, INCIDENT, STARTS, TEXT, get_passage

INDEX = SentenceIndex(
    [DOCUMENT.get_passage(0, STARTS[2]), DOCUMENT.get_passage(STARTS[2], len(TEXT))], get_passage
)
SHARD = Shard((DocumentSpan(DOCUMENT, 0, len(TEXT)),), 200)
SYMBOLS = [
    *"\"“”„«»'‘’「」[]【】():|*>_-—.…,\n\x00\u200b\u0301İß²①٣",
    *("[1]", "[0]", "[2-1]", "[1, 99]", "[^2]", ': "', '" ', "...", "Section 4.2", "page 3"),
    *("not ", "No, ", "ten million", "1,000.50", "1.2.3 million", "9" * 40, " days", "- ", "1. "),
]
SLICES = st.builds(
    lambda start, n: TEXT[start : start + n], st.integers(0, len(TEXT)), st.integers(1, 60)
)
FRAGMENTS = st.sampled_from(SYMBOLS) | SLICES | st.text(max_size=4)
PROSE = st.lists(FRAGMENTS, max_size=12).map("".join)
RESPONSES = st.lists(PROSE | st.builds('{}: "{}"'.format, PROSE, PROSE), max_size=3).map("\n".join)


@given(response=RESPONSES, question=st.just(INCIDENT) | PROSE)
def test_verify_response_cites_document_slices(response, question):
    result = ClaimVerifier(judge=AcceptingJudge()).verify_response(response, question, INDEX)
    assert all(c.quote and c.quote == TEXT[c.start : c.end] for c in result.citations)
    assert result.format_problems() or all(claim.citations for claim in result.claims)


@pytest.mark.parametrize(
    "question", ["List every deadline.", "How often is a report mentioned?", "Summarise this."]
)
@given(response=RESPONSES)
@example(response='A mark: "™"')
def test_verify_findings_quotes_document_slices(question, response):
    intent = classify_question(question)
    lines = parse_findings(response, is_truncated=False, is_enumeration=intent.is_enumeration)
    quotes = [q for finding in verify_findings(lines, SHARD, intent)[0] for q in finding.quotes]
    assert all(quote.text and quote.text == TEXT[quote.start : quote.end] for quote in quotes)
