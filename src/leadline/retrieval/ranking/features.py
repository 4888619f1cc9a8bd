"""Ranking features of a chunk: BM25 at several scales, phrases, headings, and word vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from leadline.retrieval.index.blocks import ChunkFlag, find_run_starts
from leadline.retrieval.ranking.chunks import IndexArray, RankingScope, TermField, TermHits
from leadline.retrieval.ranking.matches import FloatArray, MatchTable
from leadline.retrieval.ranking.query import ParsedQuery

Features = dict[str, FloatArray]
"""Each feature's value for each chunk, by the name of its weight."""

_K1, _B = 1.2, 0.75
_MAX_SCORED_WORDS = 48
_PHRASE_GAP_TERMS = 3
_CANDIDATE_WINDOW = np.array([0.1, 0.15, 0.2, 0.3, 0.45, 1, 0.35, 0.2, 0.1, 0.05, 0.0])
_WINDOW = np.array([0.25, 0.5, 0.75, 1, 0.75, 0.5, 0.25])
_PRECEDING_CHUNKS = 5
_SENTENCE_RADIUS_BYTES = 600
# A short clause beside the matches is often the answer, and costs few tokens.
_CLAUSE_LENGTH_FACTOR = 3
# A radius in bytes, and the relative length that sets BM25's saturation.
_NEAR_WINDOW = (1000, 1.0)
_FAR_WINDOW = (16_000, 3.0)
_EPSILON = np.float32(1e-6)


@dataclass(frozen=True, slots=True)
class CorpusStatistics:
    """Each query word's document frequency in the entire view, when a scope is only part of it."""

    chunk_count: int
    document_frequency: FloatArray


def compute_idf(document_frequency: NDArray[np.number], chunk_count: int) -> FloatArray:
    """Compute BM25's inverse document frequency."""
    odds = (chunk_count - document_frequency + 0.5) / (document_frequency + 0.5)
    idf: FloatArray = np.log1p(odds).astype(np.float32)
    return idf


def compute_bm25_term_weight(counts: FloatArray, relative_length: FloatArray | float) -> FloatArray:
    """Compute BM25's term frequency weight, scaled to [0, 1)."""
    weights: FloatArray = counts / (counts + _K1 * (1 - _B + _B * relative_length))
    return weights


def scale_to_unit_range(values: FloatArray) -> FloatArray:
    scaled: FloatArray = (values - values.min()) / np.maximum(np.ptp(values), _EPSILON)
    return scaled


def select_top_k(scores: FloatArray, count: int) -> IndexArray:
    """Return the indices of the `count` highest positive `scores`, unordered."""
    positive = np.flatnonzero(scores > 0)
    if len(positive) <= count:
        return positive
    return positive[np.argpartition(scores[positive], -count)[-count:]]


class FeatureExtractor:
    """One query's matches in one scope. Matrices are [query words, chunks]."""

    def __init__(
        self, scope: RankingScope, query: ParsedQuery, statistics: CorpusStatistics | None
    ) -> None:
        self.scope, self._query = scope, query
        exact, word_count = query.exact, query.word_count
        self._hits = scope.body.find_terms(exact.ids)
        heading_hits = scope.headings.find_terms(exact.ids)
        frequency = self._count_chunks(self._hits, exact.word_indices, word_count)
        heading_frequency = self._count_chunks(heading_hits, exact.word_indices, word_count)
        frequency = np.where(frequency > 0, frequency, heading_frequency)
        self.matched_word_fraction = int(np.count_nonzero(frequency)) / max(word_count, 1)
        if statistics:
            corpus_frequency = np.maximum(frequency, statistics.document_frequency)
            idf = compute_idf(corpus_frequency, statistics.chunk_count)
        else:
            idf = compute_idf(frequency, len(scope))

        # A word that occurs nowhere still counts if it has expansions.
        is_expanded = np.bincount(query.expanded.word_indices, minlength=word_count) > 0
        match_bonus = (frequency > 0) * (word_count > _MAX_SCORED_WORDS) * 100
        priorities = idf * ((frequency > 0) | is_expanded) + match_bonus
        scored_words = np.sort(select_top_k(priorities, _MAX_SCORED_WORDS))
        # All other words share a last row of weight 0.
        self._row = np.full(word_count, len(scored_words))
        self._row[scored_words] = np.arange(len(scored_words))
        self._idf = np.append(idf[scored_words], np.float32(0))
        boosts = np.where(frequency > 0, query.word_boosts, 1)[scored_words]
        weights = np.append(self._idf[:-1] * boosts, np.float32(0))
        self._weights = weights / np.maximum(weights.sum(), _EPSILON)

        self._exact, self._body = self._build_tables(scope.body, self._hits)
        self._exact_headings, self._headings = self._build_tables(scope.headings, heading_hits)

    def select_candidates(self, count: int, boosts: FloatArray) -> IndexArray:
        """Select `count` chunks by a cheap score that favors matches and their neighbors."""
        body, heading = (
            np.bincount(t.chunks, np.minimum(t.counts, 1) * self._weights[t.words], len(self.scope))
            for t in (self._body, self._headings)
        )
        scores = self.scope.sum_neighbors(body, _CANDIDATE_WINDOW) + heading + self.topic_scores / 4
        return select_top_k((scores * boosts).astype(np.float32), count)

    @cached_property
    def topic_scores(self) -> FloatArray:
        """Each chunk's similarity to the query as a whole, in [0, 1)."""
        terms, scope = self._query.topic, self.scope
        if not len(terms.ids):
            return np.zeros(len(scope), np.float32)
        hits, term_count = scope.body.find_terms(terms.ids), len(terms.ids)
        idf = compute_idf(self._count_chunks(hits, np.arange(term_count), term_count), len(scope))
        weights = (terms.similarities * idf)[hits.term_index] / np.log1p(len(scope))
        totals = np.bincount(hits.chunk, weights, len(scope)) / np.sqrt(scope.body.sizes / 30 + 1)
        topic_scores: FloatArray = (totals / (totals + 1)).astype(np.float32)
        return topic_scores

    def compute_term_weights(self, indices: IndexArray) -> FloatArray:
        """Return [chunks, query words]: the word's weight if the chunk has it, else 0."""
        tables = self._exact, self._exact_headings
        has_word = sum(table.sum_ranges(indices, indices + 1) for table in tables) > 0
        weights: FloatArray = np.transpose(has_word) * self._weights
        return weights

    def extract_features(self, indices: IndexArray, cosines: FloatArray) -> Features:
        """Describe the chunks at `indices`, whose word vectors have `cosines` to the query's.

        No feature is specific to a word, language or genre.
        """
        scope, own = self.scope, (indices, indices + 1)
        paragraph = (x[indices] for x in scope.get_group_bounds(ChunkFlag.STARTS_PARAGRAPH))
        section_starts = scope.get_group_bounds(ChunkFlag.STARTS_TOPIC)[0][indices]
        in_heading = self._headings.sum_ranges(*own)
        lengths = np.log1p(scope.body.sizes[indices]) / 4
        if self._query.is_chunked_by_clause:
            lengths *= _CLAUSE_LENGTH_FACTOR
            in_sentence = self._body.sum_windows(indices, _SENTENCE_RADIUS_BYTES)
        else:
            in_sentence = self._body.sum_ranges(*own)
        vector_scores = np.zeros(len(scope), np.float32)
        vector_scores[indices] = scale_to_unit_range(cosines)
        # A row's distance from its table's title means nothing, so it has that context too.
        anchors = scope.table_starts[indices]
        rows = np.flatnonzero(anchors < indices)
        both = np.concatenate([indices, anchors[rows]])
        context = {
            "phrases": np.sqrt(scope.sum_neighbors(self._score_phrases(), _WINDOW)[both]),
            "preceding": self._score_bm25(*scope.get_window_bounds(both, _PRECEDING_CHUNKS, 0)),
            "near": self._score_window(both, *_NEAR_WINDOW),
            "far": self._score_window(both, *_FAR_WINDOW),
            "vector_near": scope.sum_neighbors(vector_scores**2, _WINDOW)[both],
        }
        for values in context.values():
            values[rows] = np.maximum(values[rows], values[len(indices) :])
        matches = {name: values[: len(indices)] for name, values in context.items()} | {
            "coverage": self._weights @ np.minimum(in_sentence + in_heading, 1),
            "heading": self._weights @ np.minimum(in_heading, 1),
            "paragraph": self._score_bm25(*paragraph),
            "vector": vector_scores[indices],
        }
        heading_match_counts = self._exact_headings.sum_ranges(*own).sum(axis=0)
        return {name: x / np.maximum(x.max(), _EPSILON) for name, x in matches.items()} | {
            "heading_precision": heading_match_counts / (scope.headings.sizes[indices] + 1),
            "length": lengths,
            "section_depth": np.log1p(anchors - section_starts) / 4,
        }

    def _score_window(
        self, indices: IndexArray, radius_bytes: int, saturation: float
    ) -> FloatArray:
        counts = self._body.sum_windows(indices, radius_bytes)
        scores: FloatArray = self._weights @ compute_bm25_term_weight(counts, saturation)
        return scores

    def _count_chunks(self, hits: TermHits, words: IndexArray, word_count: int) -> IndexArray:
        """Count the chunks that contain each word. `words` maps a term index to its word."""
        pairs = _deduplicate_sorted(words[hits.term_index] * len(self.scope) + hits.chunk)
        return np.bincount(pairs // len(self.scope), minlength=word_count)

    def _build_tables(self, field: TermField, hits: TermHits) -> tuple[MatchTable, MatchTable]:
        """Build the table of the exact `hits` in `field`, and one that adds the expansions.

        A chunk's best expansion of a word is a fraction of a match, by its similarity and IDF.
        """
        chunk_count, shape = len(self.scope), (len(self._idf), self.scope.positions)
        cells = (
            self._row[self._query.exact.word_indices][hits.term_index] * chunk_count + hits.chunk
        )
        exact = MatchTable(cells, np.ones(len(cells), np.float32), *shape)
        terms = self._query.expanded
        hits, rows = field.find_terms(terms.ids), self._row[terms.word_indices]
        if not len(hits.chunk):
            return exact, exact
        frequency = np.minimum(np.bincount(hits.term_index, minlength=len(rows)), chunk_count)
        idf_ratios = compute_idf(frequency, chunk_count) / np.maximum(self._idf[rows], 1e-6)
        weights = terms.similarities * np.minimum(1, idf_ratios)
        cells = rows[hits.term_index] * chunk_count + hits.chunk
        order = np.argsort(cells)
        starts = find_run_starts(cells[order])
        counts = np.maximum.reduceat(weights[hits.term_index[order]], starts)
        cells = np.concatenate([exact.cells, cells[order[starts]]])
        return exact, MatchTable(cells, np.concatenate([exact.counts, counts]), *shape)

    def _score_phrases(self) -> FloatArray:
        """Sum, for each chunk, the weights of the word pairs that it has in the query's order."""
        hits, word_count = self._hits, self._query.word_count
        word = self._query.exact.word_indices[hits.term_index]
        is_pair = (np.diff(word) == 1) & (np.diff(hits.position) <= _PHRASE_GAP_TERMS)
        pairs = _deduplicate_sorted(hits.chunk[1:][is_pair] * word_count + word[1:][is_pair])
        indices, second = np.divmod(pairs, word_count)
        weights = self._weights[self._row]
        pair_weights = (weights[second] + weights[second - 1]) / 2
        return np.bincount(indices, pair_weights, len(self.scope)).astype(np.float32)

    def _score_bm25(self, first: IndexArray, end: IndexArray) -> FloatArray:
        """Score each range `first:end` of chunks in [0, 1)."""
        offsets = self.scope.body.offsets
        lengths = (offsets[end] - offsets[first]).astype(np.float32)
        lengths /= max(float(lengths.mean()), 1)
        scores: FloatArray = self._weights @ compute_bm25_term_weight(
            self._body.sum_ranges(first, end), lengths
        )
        return scores


def _deduplicate_sorted(values: IndexArray) -> IndexArray:
    # np.unique would spend longer importing numpy.ma than a whole search takes.
    ordered = np.sort(values)
    return ordered[find_run_starts(ordered)]
