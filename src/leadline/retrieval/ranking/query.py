"""Parse a query into weighted terms. It has no syntax: quotes, colons and AND are plain text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from leadline.retrieval.index.blocks import TERM_DTYPE
from leadline.retrieval.index.implied_terms import format_period_term
from leadline.text.dates import DateMention, find_dates
from leadline.text.languages import ENGLISH, get_stop_words, select_language
from leadline.text.segmentation import is_chunked_by_clause
from leadline.text.terms import (
    extract_clause_terms,
    extract_identifiers,
    find_mixed_case_words,
    get_stem,
    get_stem_affixes,
    list_unaccented_stems,
    pack_term_ids,
    split_mixed_case_words,
    split_words,
)

if TYPE_CHECKING:
    from leadline.retrieval.query_expansion import QueryExpander

Neighbors = list[tuple[str, float]]
_TermRow = tuple[str, int, float]
"""A term, the index of its query word, and their similarity."""

_MAX_QUERY_WORDS = 1024
_MAX_EXPANDED_WORDS = 24
_NEIGHBOR_COUNT = 300
_OFF_TOPIC_COSINE = 0.2
_UNRELATED_COSINE = 0.35
_AFFIX_SIMILARITY = 0.7
_UNACCENTED_SIMILARITY = 0.9
# An identifier, a date or a clause number must outweigh its own parts in another order.
_SPECIFIC_TERM_BOOST = 2
# A Thai word yields several n-gram terms, and a Latin name or a number beside it only one.
_WHOLE_WORD_BOOST = 4


@dataclass(frozen=True, slots=True)
class WeightedTerms:
    """Ascending term ids, each with the index of its query word and a similarity in [0, 1]."""

    ids: NDArray[np.uint32]
    word_indices: NDArray[np.intp]
    similarities: NDArray[np.float32]


@dataclass(frozen=True, slots=True)
class ParsedQuery:
    """`expanded` has the terms similar to one query word; `topic` those similar to the query.

    `word_boosts` has one factor of the IDF for each query word.
    """

    word_boosts: NDArray[np.float32]
    exact: WeightedTerms
    expanded: WeightedTerms
    topic: WeightedTerms
    is_chunked_by_clause: bool

    @property
    def word_count(self) -> int:
        return len(self.word_boosts)


def parse_query(
    text: str, languages: Sequence[str], query_expander: QueryExpander | None
) -> ParsedQuery:
    """Stem and expand each word of `text` in each of `languages`, the most frequent first."""
    dates = find_dates(text)
    periods = [period for mention in dates for period in mention.periods]
    query_words = split_words(_remove_numeric_dates(text, dates))
    stop_word_set = get_stop_words(select_language(query_words, [*languages, ENGLISH]))
    content = [word for word in query_words if word not in stop_word_set] or query_words
    content += [word for word in split_mixed_case_words(text) if word not in stop_word_set]
    content += [str(period.year) for period in periods if period.year]  # "FY20" implies "2020".
    identifiers = extract_identifiers(text, allow_space=True)
    content += identifiers
    by_stem = {get_stem(word, languages[0]): word for word in dict.fromkeys(content)}
    content = list(by_stem.values())[:_MAX_QUERY_WORDS]
    exact = [(get_stem(w, name), i, 1.0) for i, w in enumerate(content) for name in languages]
    # Most numbers in a question name no clause; those terms then match nothing.
    literals = [*extract_clause_terms(text), *map(format_period_term, periods)]
    literals = [term for term in dict.fromkeys(literals) if term not in by_stem][:_MAX_QUERY_WORDS]
    exact += [(term, word_index, 1.0) for word_index, term in enumerate(literals, len(content))]

    expanded = [
        (part, word_index, _AFFIX_SIMILARITY)
        for word_index, word in enumerate(content)
        for name in languages
        for part in get_stem_affixes(get_stem(word, name), name)
    ]
    expanded += [
        (stem, word_index, _UNACCENTED_SIMILARITY)
        for word_index, word in enumerate(content)
        for name in languages
        for stem in list_unaccented_stems(word, name)
    ]
    topic: list[_TermRow] = []

    def list_matches(neighbors: Neighbors, word_index: int, min_cosine: float) -> list[_TermRow]:
        return [
            (get_stem(word, name), word_index, (cosine - min_cosine) / (1 - min_cosine))
            for word, cosine in neighbors
            if cosine > min_cosine and word not in stop_word_set
            for name in languages
        ]

    if query_expander and content:
        query_neighbors, *word_neighbors = query_expander.find_neighbors(
            content[:_MAX_EXPANDED_WORDS], _NEIGHBOR_COUNT
        )
        topic += list_matches(query_neighbors, 0, _OFF_TOPIC_COSINE)
        for word_index, neighbors in enumerate(word_neighbors):
            expanded += list_matches(neighbors, word_index, _UNRELATED_COSINE)
    exact_terms = {term for term, _, _ in exact}
    expanded = [row for row in expanded if row[0] not in exact_terms]
    specific = {*identifiers, *literals, *split_words(" ".join(find_mixed_case_words(text)))}
    is_specific = np.array([word in specific for word in (*content, *literals)], bool)
    boosts = np.where(is_specific, _SPECIFIC_TERM_BOOST, 1).astype(np.float32)
    if is_clausal := is_chunked_by_clause(text):
        boosts[[not is_chunked_by_clause(w) for w in (*content, *literals)]] *= _WHOLE_WORD_BOOST
    exact_ids, expanded_ids, topic_ids = map(_build_weighted_terms, (exact, expanded, topic))
    return ParsedQuery(boosts, exact_ids, expanded_ids, topic_ids, is_clausal)


def _remove_numeric_dates(text: str, dates: Sequence[DateMention]) -> str:
    """Remove each date such as 2025-04-09, whose "04" and "09" would match other dates too."""
    parts, end = [], 0
    for mention in dates:
        if mention.periods[0].day and not any(map(str.isalpha, mention.text)):
            parts.append(text[end : mention.start])
            end = mention.end
    return " ".join([*parts, text[end:]])


def _build_weighted_terms(rows: Sequence[_TermRow]) -> WeightedTerms:
    """Assign each term to its most similar query word."""
    closest = {pack_term_ids([row[0]]): row for row in sorted(rows, key=lambda row: row[2])}
    ids = np.frombuffer(b"".join(closest), TERM_DTYPE)
    word = np.array([row[1] for row in closest.values()], np.intp)
    similarities = np.array([row[2] for row in closest.values()], np.float32)
    order = np.argsort(ids)
    return WeightedTerms(ids[order], word[order], similarities[order])
