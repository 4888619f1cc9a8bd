"""Select candidates: the blocks to score (all, in a small corpus), then a shortlist of chunks."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from leadline.retrieval.index import blocks as index_format
from leadline.retrieval.index.blocks import CHUNKS_PER_BLOCK, TERM_DTYPE
from leadline.retrieval.index.implied_terms import iter_date_terms
from leadline.retrieval.index.store import BlockIds, CorpusStore, VectorSearch
from leadline.retrieval.index.view import CorpusEntry, CorpusView
from leadline.retrieval.ranking.chunks import BlockReference, IndexArray, RankingScope, TermField
from leadline.retrieval.ranking.features import (
    CorpusStatistics,
    FeatureExtractor,
    Features,
    compute_bm25_term_weight,
    compute_idf,
    select_top_k,
)
from leadline.retrieval.ranking.matches import FloatArray
from leadline.retrieval.ranking.models import RankingModels
from leadline.retrieval.ranking.query import ParsedQuery, parse_query
from leadline.text.languages import LanguageMatch, compare_language
from leadline.text.terms import get_term_encoder

if TYPE_CHECKING:
    from leadline.encoders.inference import Embedder


CANDIDATE_BLOCK_COUNT = 256
DEFAULT_SHORTLIST_SIZE = 256
_MAX_EXACT_TERMS = 64
_MAX_EXPANDED_TERMS = 24
_TOPIC_CANDIDATE_COUNT = 48
_VECTOR_CANDIDATE_COUNT = 8
# Names and numbers occur in any language, so a foreign question matches some words.
_MAX_FOREIGN_MATCH_FRACTIONS = {
    LanguageMatch.SAME: 0,
    LanguageMatch.UNCERTAIN: 0.25,
    LanguageMatch.DIFFERENT: 0.75,
}


class CandidateSelector:
    """Selects blocks from one view, so that no block outside it affects a score.

    A block's position is its index among all blocks of the view's distinct documents.
    """

    def __init__(self, view: CorpusView, store: CorpusStore) -> None:
        self.view = view
        self._store = store
        self._vector_search: tuple[object, VectorSearch | None] | None = None
        # Of files with identical bytes, only the first is ranked.
        self._entries = list({entry.content: entry for entry in view.entries[::-1]}.values())[::-1]
        self._contents = [entry.content for entry in self._entries]
        self._first_positions = np.cumsum([0, *(content.block_count for content in self._contents)])
        self._block_count = int(self._first_positions[-1])
        self._chunk_count = sum(content.chunk_count for content in self._contents)

    @cached_property
    def languages(self) -> list[str]:
        """The documents' languages, by descending character count."""
        character_counts = Counter[str]()
        for content in self._contents:
            character_counts[content.language] += content.character_count
        return [language for language, _ in character_counts.most_common()]

    @property
    def is_scanned(self) -> bool:
        """Whether the view is small enough that a search scores all its chunks."""
        return self._block_count <= index_format.MAX_SCANNED_BLOCKS

    def is_foreign_query(self, text: str) -> bool:
        """Return whether `text` is in another language than most of the documents' text."""
        if not (
            max_fraction := _MAX_FOREIGN_MATCH_FRACTIONS[compare_language(text, self.languages[0])]
        ):
            return False
        query = parse_query(text, self.languages, None)
        scope, statistics = self.build_scope(query, {}, 0, ())
        return FeatureExtractor(scope, query, statistics).matched_word_fraction < max_fraction

    def list_stored_blocks(self) -> list[BlockReference]:
        """List every block that is not piped or password-protected."""
        return self._get_block_references(np.flatnonzero(self._block_ids))

    def score_file_names(self, query: ParsedQuery) -> dict[CorpusEntry, float]:
        """Score how specifically `query` matches each file's or its directory's name, up to 1."""
        hits, entries = self._file_name_field.find_terms(query.exact.ids), self.view.entries
        scores: dict[CorpusEntry, float] = {}
        for term_index in set(hits.term_index.tolist()):
            file_indices = set(hits.chunk[hits.term_index == term_index].tolist())
            if len(file_indices) < len(entries):
                idf = 1 - np.log(len(file_indices)) / np.log(len(entries))
                for index in file_indices:
                    scores[entries[index]] = min(1, scores.get(entries[index], 0) + idf)
        return scores

    def get_last_embedder(self) -> str | None:
        """Return the model that `index(dense=True)` last used on these documents, if any."""
        stored = (content.first_block for content in self._contents if content.store is self._store)
        name = self._store.vectors.get_last_embedder(stored)
        # A model's directory may be on another machine.
        return None if name and Path(name).is_absolute() and not Path(name).is_dir() else name

    def find_nearest_keys(self, query: str, embedder: Embedder | None, count: int) -> list[int]:
        """Find the keys of about `count` embedded chunks that are nearest to `query`."""
        if embedder is None:
            return []
        cache_key, cached = (embedder, self._store.get_version()), self._vector_search
        if cached is None or cached[0] != cache_key:
            blocks = self._block_ids[self._block_ids > 0]
            search = self._store.vectors.create_search(embedder, blocks, self.view.access_scope)
            cached = self._vector_search = cache_key, search
        keys = cached[1](embedder.embed_query(query), count) if cached[1] else []
        return [k for k in keys if self._positions.take(k // CHUNKS_PER_BLOCK, mode="clip") >= 0]

    def get_chunk_indices(self, scope: RankingScope, keys: Sequence[int]) -> IndexArray:
        """Convert chunk `keys` to indices in `scope`, which must contain their blocks."""
        references = self._get_block_references(self._get_key_positions(keys))
        first_indices = scope.first_chunk_indices[[*map(scope.block_references.index, references)]]
        return first_indices + np.array(keys, np.intp) % CHUNKS_PER_BLOCK

    def build_scope(
        self,
        query: ParsedQuery,
        name_scores: Mapping[CorpusEntry, float],
        min_blocks: int,
        extra_keys: Sequence[int],
    ) -> tuple[RankingScope, CorpusStatistics | None]:
        """Select the blocks to score. Statistics are None if the scope is the entire view."""
        if self.is_scanned:
            return self._full_scope, None
        scores, document_frequency = self._score_blocks(query)
        for entry, name_score in name_scores.items():
            if entry.content.store is self._store:
                scores[self._positions[entry.content.block_ids]] *= 1 + name_score
        # Blocks that the inverted index does not cover are always scanned.
        end_block_id = self._store.inverted_index.get_end_block_id()
        is_selected = (self._block_ids == 0) | (self._block_ids >= end_block_id)
        is_selected[select_top_k(scores, max(CANDIDATE_BLOCK_COUNT, min_blocks))] = True
        is_selected[self._get_key_positions(extra_keys)] = True
        is_selected[0] |= not is_selected.any()
        scope = RankingScope(self._get_block_references(np.flatnonzero(is_selected)))
        return scope, CorpusStatistics(self._chunk_count, document_frequency)

    def _score_blocks(self, query: ParsedQuery) -> tuple[FloatArray, FloatArray]:
        """Return the BM25 score at each position, and each query word's document frequency."""
        limits = (query.exact, _MAX_EXACT_TERMS), (query.expanded, _MAX_EXPANDED_TERMS)
        terms = [
            (group, index)
            for group, count in limits
            for index in np.lexsort((group.word_indices, -group.similarities))[:count]
        ]
        ids = [int(group.ids[index]) for group, index in terms]
        postings_lists = self._store.inverted_index.lookup_postings(ids, self.view.access_scope)
        scores = np.zeros(self._block_count, np.float32)
        document_frequency = np.zeros(query.word_count, np.float32)
        for (group, index), records in zip(terms, postings_lists, strict=True):
            positions = self._positions.take(records["block"], mode="clip")
            counts = records["units"][positions >= 0].astype(np.float32)
            word = group.word_indices[index]
            weight = group.similarities[index] * compute_idf(counts.sum(), self._chunk_count)
            if group is query.exact:
                document_frequency[word] += counts.sum()
            else:
                weight = min(weight, compute_idf(document_frequency[word], self._chunk_count)) / 3
            scores[positions[positions >= 0]] += weight * compute_bm25_term_weight(counts, 0.5)
        return scores, document_frequency

    def _get_block_references(self, positions: IndexArray) -> list[BlockReference]:
        entry_indices = np.searchsorted(self._first_positions, positions, "right") - 1
        entries = map(self._entries.__getitem__, entry_indices.tolist())
        offsets = (positions - self._first_positions[entry_indices]).tolist()
        return [(e, e.content.first_block + i) for e, i in zip(entries, offsets, strict=True)]

    def _get_key_positions(self, keys: Sequence[int]) -> IndexArray:
        return self._positions[[key // CHUNKS_PER_BLOCK for key in keys]]

    @cached_property
    def _block_ids(self) -> BlockIds:
        """The block id at each position, or 0 for a block that is not in the store."""
        sizes = np.diff(self._first_positions)
        shifts = np.array([c.first_block for c in self._contents]) - self._first_positions[:-1]
        is_stored = np.array([content.store is self._store for content in self._contents])
        ids: BlockIds = np.arange(self._block_count) + np.repeat(shifts, sizes)
        ids[~np.repeat(is_stored, sizes)] = 0
        return ids

    @cached_property
    def _positions(self) -> IndexArray:
        """The position of each block id, or -1. The last element is -1, for clipped lookups."""
        positions = np.full(self._block_ids.max() + 2, -1)
        positions[self._block_ids] = np.arange(self._block_count)
        positions[0] = -1
        return positions

    @cached_property
    def _file_name_field(self) -> TermField:
        encoder = get_term_encoder(self.languages[0])
        suffixes = (entry.path.rsplit(os.sep, 2)[-2:] for entry in self.view.entries)
        texts = (" ".join(parts).rsplit(".", 1)[0] for parts in suffixes)
        names = [
            encoder.encode_text(text) + b"".join(terms for _, terms in iter_date_terms(text))
            for text in texts
        ]
        return TermField(b"".join(names), np.array([*map(len, names)]) // TERM_DTYPE.itemsize)

    @cached_property
    def _full_scope(self) -> RankingScope:
        return RankingScope(self._get_block_references(np.arange(self._block_count)))


@dataclass(frozen=True, slots=True)
class Shortlist:
    """The chunks to rank. `chunk_indices` is ascending; the later arrays have a row for each."""

    scope: RankingScope
    extractor: FeatureExtractor
    duplicate_sources: dict[str, str]
    chunk_indices: IndexArray
    features: Features
    file_name_match: FloatArray
    is_vector_match: NDArray[np.bool]


def build_shortlist(
    selector: CandidateSelector,
    text: str,
    models: RankingModels,
    count: int = DEFAULT_SHORTLIST_SIZE,
) -> Shortlist | None:
    """Select about `count` chunks for the query `text`. Return None if nothing matches."""
    query = parse_query(text, selector.languages, models.query_expander)
    name_scores = selector.score_file_names(query)
    nearest_keys = selector.find_nearest_keys(text, models.embedder, _VECTOR_CANDIDATE_COUNT)
    min_blocks = 4 * count // CHUNKS_PER_BLOCK
    scope, statistics = selector.build_scope(query, name_scores, min_blocks, nearest_keys)
    extractor = FeatureExtractor(scope, query, statistics)
    # Files with identical bytes are ranked once, and cited by the name that best matches the query.
    best_named = {e.content: e for e in sorted(name_scores, key=name_scores.__getitem__)}
    cited = {entry: best_named.get(entry.content, entry) for entry, _ in scope.block_references}
    block_scores = [name_scores.get(cited[entry], 0) for entry, _ in scope.block_references]
    name_match = np.array(block_scores, np.float32)[scope.block_indices]
    vector_matches = selector.get_chunk_indices(scope, nearest_keys)

    is_listed = np.zeros(len(scope), bool)
    is_listed[extractor.select_candidates(count, 1 + name_match)] = True
    is_listed[select_top_k(extractor.topic_scores, _TOPIC_CANDIDATE_COUNT)] = True
    is_listed[vector_matches] = True
    if not len(indices := np.flatnonzero(is_listed)):
        return None
    is_vector_match = (indices[:, None] == vector_matches).any(axis=1)
    sources = {entry.source: other.source for entry, other in cited.items() if other is not entry}
    features = extractor.extract_features(
        indices, _compute_cosines(scope, indices, text, selector.languages[0], models)
    )
    return Shortlist(
        scope, extractor, sources, indices, features, name_match[indices], is_vector_match
    )


def _compute_cosines(
    scope: RankingScope,
    indices: IndexArray,
    text: str,
    language: str,
    models: RankingModels,
) -> FloatArray:
    """Compare the word vectors of each chunk and its headings with the query `text`."""
    if models.query_expander is None:
        return np.zeros(len(indices), np.float32)
    fields = (field.get_terms(indices) for field in (scope.body, scope.headings))
    terms, owners = map(np.concatenate, zip(*fields, strict=True))
    return models.query_expander.compute_cosines(text, terms, owners, len(indices), language)
