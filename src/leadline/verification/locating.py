"""Find the sentences that a text draws on, by terms alone.

A sweep has too many notes to judge each with a model. Only its final answer gets verdicts.
"""

import re

from leadline.text.numeric_forms import parse_numeric_values
from leadline.text.terms import extract_content_terms
from leadline.verification.premises import PremiseSelector, SearchKeys
from leadline.verification.references import remove_references
from leadline.verification.sentence_index import PassageSpan, SentenceIndex
from leadline.verification.sources import SourceLookup
from leadline.verification.terms import extract_claim_terms, extract_search_keys

_NEGATION = re.compile(
    r"(?:\b(?:not|no|never|cannot|nicht|keine?[mnrs]?|pas)|n['’]t)\s+"
    r"(?!(?:\w+\s+)?(?:only|later|earlier|more|less|fewer|longer|exceed\w*)\b)"
    r"(?=((?:[\w-]+\s*){1,4}))",
    re.IGNORECASE,
)
_NEGATIVE_SENSE = re.compile(
    r"\b(?:not|no|never|cannot|neither|nor|none|nothing|unless|unable|only|nicht|kein\w*|pas|non"
    r"|(?:exempt|exclu|prohibit|forbid|waive|disclaim)\w*)\b|n['’]t",
    re.IGNORECASE,
)
_NEGATION_SCOPE_TERMS = 2
_MIN_TERM_OVERLAP = 0.6
# A number or a citation already ties a text to its source.
_MIN_ANCHORED_TERM_OVERLAP = 0.4


def locate_sources(
    text: str, cited_numbers: frozenset[int], index: SentenceIndex
) -> list[PassageSpan]:
    """Return the sentences that have every number of `text` and most of its terms, if any do."""
    selector = PremiseSelector(index, SourceLookup(None))
    keys = SearchKeys(extract_search_keys(text, index.language), frozenset(), cited_numbers)
    if not (ranked := selector.rank_sentences(keys)):
        return []
    sentences = [index.sentences[position] for position in selector.select_covering(ranked, keys)]
    found_keys = frozenset().union(*(sentence.keys for sentence in sentences))
    values = parse_numeric_values(remove_references(text))
    terms = extract_claim_terms(text, index.language)
    is_anchored = values or sentences[0].span.number in cited_numbers
    min_overlap = _MIN_ANCHORED_TERM_OVERLAP if is_anchored else _MIN_TERM_OVERLAP
    has_terms = len(terms & found_keys) >= min_overlap * len(terms)
    has_values = all(value.normalized_forms & found_keys for value in values)
    source = " ".join(sentence.text for sentence in sentences)
    if not (has_terms and has_values) or has_negation_mismatch(text, source, index.language):
        return []
    return [sentence.span for sentence in sentences]


def has_negation_mismatch(claim: str, source: str, language: str) -> bool:
    """Return whether one text negates a term that the other contains without any negation."""
    return _has_negated_term(claim, source, language) or _has_negated_term(source, claim, language)


def _has_negated_term(negative: str, positive: str, language: str) -> bool:
    if _NEGATIVE_SENSE.search(positive):
        return False
    negated = {
        term
        for match in _NEGATION.finditer(negative)
        for term in extract_content_terms(match[1], language)[:_NEGATION_SCOPE_TERMS]
    }
    # A term that also occurs without negation, in another clause, is ambiguous.
    negative_terms = extract_content_terms(negative, language)
    return any(
        negative_terms.count(term) == 1
        for term in negated.intersection(extract_content_terms(positive, language))
    )
