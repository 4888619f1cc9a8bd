"""Detect responses that do not answer: abstentions, and guesses on a topic that the text lacks."""

import re

from leadline.text.languages import ENGLISH, STOP_WORDS
from leadline.verification.cases import is_interrogative
from leadline.verification.entailment_judge import EntailmentJudge
from leadline.verification.hypotheses import has_abstention_phrase, split_yes_no_prefix
from leadline.verification.languages import detect_prose_language
from leadline.verification.relevance import find_question_text
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.sources import SourceLookup
from leadline.verification.statements import split_statements
from leadline.verification.terms import extract_claim_terms

_NEGATIVE_WORD = re.compile(
    r"\b(?:no|not|none|nothing|never|cannot|silent|lacks?|(?:un|in|im)\w+(?:ble|ar|wn|ed|nt))\b|n['’]t",
    re.IGNORECASE,
)
_MAX_CHECKED_SENTENCES = 4
_MAX_UNRELATED_COVERAGE = 0.4


def is_abstention(response: str, *, has_support: bool = False) -> bool:
    """Return whether `response` says that the documents lack the answer. "No, ..." is an answer.

    So is a response that `has_support`: a claim that the documents confirm or refute.
    """
    statements = split_statements(response)[:_MAX_CHECKED_SENTENCES]
    if has_support or not statements or split_yes_no_prefix(statements[0].text)[0] is not None:
        return False
    # In "It sets no cap: liability is unlimited [1]", the cited clause is the answer.
    sentences = [
        statement.text
        for statement, following in zip(statements, [*statements[1:], None], strict=True)
        if not (statement.markers and following and following.markers == statement.markers)
        and statement.text.rstrip(".").lower() != "none"
    ]
    if any(map(has_abstention_phrase, sentences)):
        return True
    return EntailmentJudge().has_abstention(list(filter(_could_be_abstention, sentences)))


def is_guess(response: str, question: str, index: SentenceIndex) -> bool:
    """Return whether `response` cites nothing, and no sentence of `index` answers `question`.

    That can be judged only in English: a question in another language matches no term.
    """
    languages = {index.language, *map(detect_prose_language, (question, response))}
    if languages != {ENGLISH} or not is_interrogative(question):
        return False
    statements = split_statements(response, index.contains_text)
    if any(0 < number <= len(index.passages) for s in statements for number in s.cited_numbers):
        return False
    terms = extract_claim_terms(question, ENGLISH)
    shared_count = max((len(terms & s.context_terms) for s in index.sentences), default=0)
    if not terms or shared_count > _MAX_UNRELATED_COVERAGE * len(terms):
        return False
    text = find_question_text(f"{question} {response}", index, SourceLookup(None))
    return not text or EntailmentJudge().is_unanswerable(question, text)


def _could_be_abstention(sentence: str) -> bool:
    """Spare the model the sentences that deny nothing, some of which it would misjudge."""
    is_english = not STOP_WORDS[ENGLISH].isdisjoint(sentence.lower().split())
    if is_english and detect_prose_language(sentence) == ENGLISH:
        return _NEGATIVE_WORD.search(sentence) is not None
    return not re.search(r"\d", sentence) and (" " in sentence or not sentence.isascii())
