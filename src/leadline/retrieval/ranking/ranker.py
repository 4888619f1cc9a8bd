"""Rank a shortlist: a linear first pass, the neural models on its top chunks, then a second pass.

`python -m benchmarks.retrieval.fit` fits the weights of both passes.
"""

import json
import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leadline.retrieval.index.blocks import ChunkFlag
from leadline.retrieval.ranking.candidates import (
    DEFAULT_SHORTLIST_SIZE,
    CandidateSelector,
    Shortlist,
    build_shortlist,
)
from leadline.retrieval.ranking.chunks import IndexArray, RankingScope
from leadline.retrieval.ranking.features import FeatureExtractor, Features
from leadline.retrieval.ranking.financial_terms import add_line_items
from leadline.retrieval.ranking.matches import FloatArray
from leadline.retrieval.ranking.models import MULTILINGUAL_EMBEDDER, RankingModels
from leadline.retrieval.ranking.query import parse_query
from leadline.retrieval.ranking.reranking import build_rerank_features, rerank_candidates

if TYPE_CHECKING:
    from leadline.encoders.inference import Embedder

logger = logging.getLogger(__name__)

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
_MIN_TOKENS_PER_CHUNK = 15
_FILE_NAME_LOGIT = 1.5
_TOC_WEIGHT = 0.05
_CROSS_LANGUAGE_VECTOR_COUNT = 48


@dataclass(frozen=True, slots=True)
class Ranking:
    """Chunks of `scope`, best first. `scores` is their evidence per character, scaled to max 1.

    `term_weights` is [chunks, query words]: the word's weight if the chunk has it, else 0.
    """

    scope: RankingScope
    chunk_indices: IndexArray
    scores: FloatArray
    term_weights: FloatArray
    duplicate_sources: dict[str, str]


class Weights(NamedTuple):
    """Each feature's weight: in the first pass without and with word vectors, and in the second."""

    lexical: dict[str, float]
    semantic: dict[str, float]
    reranked: dict[str, float]


@cache
def load_weights() -> Weights:
    return Weights(**json.loads(WEIGHTS_FILE.read_bytes()))


def compute_logits(features: Features, weights: Mapping[str, float]) -> FloatArray:
    """Compute each chunk's log evidence density, up to a constant."""
    vector = np.array([weights[name] for name in features], np.float32)
    logits: FloatArray = vector @ np.array([*features.values()], np.float32)
    return logits


def rank_chunks(
    selector: CandidateSelector, text: str, models: RankingModels, budget_tokens: int
) -> Ranking | None:
    """Rank enough chunks for the query `text` to fill `budget_tokens`; None if nothing matches."""
    count = max(DEFAULT_SHORTLIST_SIZE, budget_tokens // _MIN_TOKENS_PER_CHUNK)
    if embedder := _load_cross_language_embedder(selector, text, models):
        return _rank_across_languages(selector, text, embedder, count)
    text = add_line_items(text)
    shortlist = build_shortlist(selector, text, models, count)
    if shortlist is None or (logits := _score_shortlist(shortlist, text, models)) is None:
        return None
    return _build_ranking(
        shortlist.extractor, shortlist.chunk_indices, logits, shortlist.duplicate_sources
    )


def _score_shortlist(shortlist: Shortlist, text: str, models: RankingModels) -> FloatArray | None:
    """Compute the logits, or return None if no word matches and the models reject every chunk."""
    scope, indices = shortlist.scope, shortlist.chunk_indices
    name_logits = _FILE_NAME_LOGIT * shortlist.file_name_match
    weights = load_weights()
    first_weights = weights.semantic if models.query_expander else weights.lexical
    logits = _demote_toc(compute_logits(shortlist.features, first_weights), scope, indices)
    scores = rerank_candidates(shortlist, logits + name_logits, text, models)
    if scores.rejects_all and not shortlist.extractor.matched_word_fraction:
        return None
    if scores.is_scored.any():
        features = build_rerank_features(scope.positions[indices], logits, scores)
        logits = compute_logits(features, weights.reranked)
    return logits + name_logits


def _load_cross_language_embedder(
    selector: CandidateSelector, text: str, models: RankingModels
) -> Embedder | None:
    """Load the multilingual embedder if `text` needs it and the corpus is not too large for it."""
    if not (models.load_multilingual_embedder and selector.is_foreign_query(text)):
        return None
    if selector.is_scanned or selector.get_last_embedder() == MULTILINGUAL_EMBEDDER:
        return models.load_multilingual_embedder()
    logger.warning(
        "The question is in another language than the documents, which are too many to search "
        "by meaning at once. Narrow `sources`, or index them with `dense=True` and `embedder` %s.",
        MULTILINGUAL_EMBEDDER,
    )
    return None


def _rank_across_languages(
    selector: CandidateSelector, text: str, embedder: Embedder, count: int
) -> Ranking | None:
    from leadline.retrieval.ranking.cross_language import score_across_languages

    query = parse_query(text, selector.languages, None)
    keys = selector.find_nearest_keys(text, embedder, _CROSS_LANGUAGE_VECTOR_COUNT)
    scope, statistics = selector.build_scope(query, {}, 0, keys)
    vector_matches = selector.get_chunk_indices(scope, keys)
    scored = score_across_languages(scope, text, embedder, vector_matches, count)
    return scored and _build_ranking(FeatureExtractor(scope, query, statistics), *scored, {})


def _build_ranking(
    extractor: FeatureExtractor,
    indices: IndexArray,
    logits: FloatArray,
    duplicate_sources: dict[str, str],
) -> Ranking:
    logits = _demote_toc(logits, extractor.scope, indices)
    order = np.argsort(-logits, kind="stable")
    scores = np.exp(logits[order] - logits.max())
    term_weights = extractor.compute_term_weights(indices)[order]
    return Ranking(extractor.scope, indices[order], scores, term_weights, duplicate_sources)


def _demote_toc(logits: FloatArray, scope: RankingScope, indices: IndexArray) -> FloatArray:
    """Cap the logits in a table of contents, which matches every heading but has no answers."""
    is_toc = scope.flags[indices] & ChunkFlag.IN_TOC > 0
    if is_toc.all():
        return logits
    max_logit = logits[~is_toc].max() + math.log(_TOC_WEIGHT)
    return np.where(is_toc, np.minimum(logits, max_logit), logits)
