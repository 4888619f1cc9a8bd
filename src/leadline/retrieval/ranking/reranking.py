"""Run the neural models on the best chunks of a shortlist, and convert their scores to features."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leadline.retrieval.ranking.candidates import Shortlist
from leadline.retrieval.ranking.features import Features, scale_to_unit_range, select_top_k
from leadline.retrieval.ranking.matches import FloatArray
from leadline.retrieval.ranking.models import RankingModels

BoolArray = NDArray[np.bool]

# Chunk counts: by first-pass logit, then by word vectors, then by topic score.
_RERANK_COUNTS = (15, 2, 1)
_UNCERTAIN_EMBED_COUNTS = (32, 12, 12)
_RERANK_BY_COSINE_COUNT = 5
_MIN_CONFIDENT_MATCH_FRACTION = 0.7
_UNRELATED_LOGIT = -10.0
_UNRELATED_COSINE = 0.32
_LOGIT_SCALE = 10
_NEIGHBOR_RADIUS_BYTES = 1500


@dataclass(frozen=True, slots=True)
class RerankScores:
    """The reranker's logits and the embedder's cosines, NaN for chunks that were not scored."""

    relevance: FloatArray
    cosines: FloatArray

    @property
    def is_scored(self) -> BoolArray:
        is_scored: BoolArray = ~(np.isnan(self.relevance) & np.isnan(self.cosines))
        return is_scored

    @property
    def rejects_all(self) -> bool:
        is_related = (self.relevance > _UNRELATED_LOGIT) | (self.cosines > _UNRELATED_COSINE)
        return bool(self.is_scored.any() and not is_related.any())


def rerank_candidates(
    shortlist: Shortlist, logits: FloatArray, text: str, models: RankingModels
) -> RerankScores:
    """Score the top chunks by `logits`. If confidence is low, the embedder scores more."""
    indices, extractor = shortlist.chunk_indices, shortlist.extractor
    relevance, cosines = np.full((2, len(indices)), np.nan, np.float32)
    if not (models.embedder or models.reranker):
        return RerankScores(relevance, cosines)
    orders = (
        logits - logits.min() + 1,
        shortlist.features["vector"],
        extractor.topic_scores[indices],
    )

    def select_chunks(counts: tuple[int, int, int]) -> BoolArray:
        mask = shortlist.is_vector_match.copy()
        for scores, count in zip(orders, counts, strict=True):
            mask[select_top_k(scores * ~mask, count)] = True
        return mask

    def get_texts(mask: BoolArray) -> list[str]:
        return [shortlist.scope.get_titled_text(index) for index in indices[mask].tolist()]

    is_top = select_chunks(_RERANK_COUNTS)
    if models.reranker:
        relevance[is_top] = models.reranker.score(text, get_texts(is_top))
    matched_fraction = extractor.compute_term_weights(indices).sum(axis=1).max()
    is_uncertain = matched_fraction < _MIN_CONFIDENT_MATCH_FRACTION and not (relevance > 0).any()
    if models.embedder and (is_uncertain or not models.reranker):
        mask = is_top | select_chunks(_UNCERTAIN_EMBED_COUNTS) if is_uncertain else is_top
        cosines[mask] = models.embedder.compute_similarities(text, get_texts(mask))
        is_added = np.zeros_like(is_top)
        is_added[select_top_k(np.nan_to_num(cosines), _RERANK_BY_COSINE_COUNT)] = True
        if models.reranker and (is_added := is_added & ~is_top).any():
            relevance[is_added] = models.reranker.score(text, get_texts(is_added))
    return RerankScores(relevance, cosines)


def build_rerank_features(
    positions: NDArray[np.float64], logits: FloatArray, scores: RerankScores
) -> Features:
    """Build the second pass's features of the chunks at `positions`, from the first's `logits`."""
    # Cosines differ in scale from model to model; cross-encoders' logits are comparable.
    cosines, relevance = _scale_scored(scores.cosines), scores.relevance / _LOGIT_SCALE
    is_reranked = ~np.isnan(relevance)
    best = np.maximum(cosines, _scale_scored(relevance))
    if is_reranked.any():
        relevance = relevance - relevance[is_reranked].mean()
    distances = np.abs(positions[:, None] - positions[best > 0])
    proximities = np.maximum(1 - distances / _NEIGHBOR_RADIUS_BYTES, 0)
    return {
        "first_pass": logits - logits.max(),
        "reranker": np.nan_to_num(relevance),
        "embedder": cosines**2,
        "best_neighbor": (proximities * best[best > 0]).max(axis=1, initial=0).astype(np.float32),
    }


def _scale_scored(scores: FloatArray) -> FloatArray:
    """Scale `scores` to [0, 1], with 0 for NaN."""
    scaled, is_scored = np.zeros_like(scores), ~np.isnan(scores)
    if is_scored.any():
        scaled[is_scored] = scale_to_unit_range(scores[is_scored])
    return scaled
