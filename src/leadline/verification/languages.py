"""Detect a claim or evidence that is not in English, which the default models cannot judge."""

from leadline.text.languages import (
    ENGLISH,
    STOP_WORDS,
    UNKNOWN_LANGUAGE,
    detect_language,
    select_language,
)
from leadline.text.terms import extract_terms, split_words
from leadline.verification.premises import Premise
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.terms import extract_claim_terms

# English prose of this many lowercase words has a stop word.
_MIN_PROSE_WORDS = 10
_MIN_SHARED_FRACTION = 0.5


def find_foreign_language(claim: str, premise: Premise, index: SentenceIndex) -> str | None:
    """Return the language of `premise` or of `claim`, if either is not English."""
    source = " ".join(sentence.text for sentence in premise.sentences)
    passage = index.passages[premise.sentences[0].number - 1]
    for text in (passage.text, source, claim):
        if (language := detect_prose_language(text)) != ENGLISH:
            return language
    # A short claim has too few stop words to detect, but a translation shares few terms.
    terms = extract_claim_terms(claim, ENGLISH)
    if len(terms.intersection(extract_terms(source))) >= _MIN_SHARED_FRACTION * len(terms):
        return None
    language = select_language(split_words(claim), STOP_WORDS)
    return None if language == ENGLISH or len(terms) < 2 else language


def detect_prose_language(text: str) -> str:
    """Like `detect_language`, but prose without English stop words is of an unknown language."""
    if (language := detect_language(text)) != ENGLISH:
        return language
    words = [word for word in text[:2000].split() if len(word) > 1 and word.islower()]
    is_unknown = len(words) >= _MIN_PROSE_WORDS and STOP_WORDS[ENGLISH].isdisjoint(words)
    return UNKNOWN_LANGUAGE if is_unknown and "|" not in text else ENGLISH
