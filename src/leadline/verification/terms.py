"""The terms and names of a claim, by which its evidence is found."""

import re
from functools import cache

from leadline.text.numeric_forms import extract_numeric_forms, remove_numeric_values
from leadline.text.terms import extract_content_terms
from leadline.verification.references import extract_references, remove_references

# Words that introduce a claim and are excluded from its terms.
_FRAMING_WORDS = (
    "according answer question based provided given document passage text context source state "
    "say said mention specify indicate note explain describe yes no not also however but therefore "
    "following follows above approximately must shall may being called known refer t"
)
_PROPER_NOUN = re.compile(r"(?<=[\w,] )[A-ZÀ-Þ][^\W\d]+")
_CALENDAR_WORD = re.compile(
    r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:[a-z]*(?:ary|ber)|ch|il|e|y|ust|t)?|FY"
)


def extract_claim_terms(text: str, language: str) -> frozenset[str]:
    """Return the content terms of `text`, without numbers, references and framing words."""
    words = remove_numeric_values(remove_references(text))
    terms = frozenset(extract_content_terms(words, language))
    # In scripts without spaces, unigrams match by chance far more often than bigrams.
    terms = frozenset(term for term in terms if len(term) > 1 or term.isascii()) or terms
    return terms - _get_framing_terms(language)


def extract_search_keys(text: str, language: str) -> frozenset[str]:
    """Return the terms, numbers and references to look up in a `SentenceIndex`."""
    numbers = extract_numeric_forms(remove_references(text))
    return extract_claim_terms(text, language).union(numbers, extract_references(text))


def extract_names(text: str) -> list[str]:
    """Return the capitalized words of `text` that do not start a sentence or name a month."""
    names = _PROPER_NOUN.findall(remove_references(text))
    return [name for name in names if not _CALENDAR_WORD.fullmatch(name)]


@cache
def _get_framing_terms(language: str) -> frozenset[str]:
    return frozenset(extract_content_terms(_FRAMING_WORDS, language))
