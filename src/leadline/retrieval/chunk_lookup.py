"""Find the chunks of a span, without a store query where a search has loaded them already."""

from functools import cached_property

import numpy as np

from leadline.retrieval.index.view import CorpusEntry
from leadline.retrieval.ranking.chunks import Chunk, RankingScope, build_chunks, find_chunks_in_span


class ChunkLookup:
    """Looks up spans in `scope` first, and caches the results for one search."""

    def __init__(self, scope: RankingScope) -> None:
        self._scope = scope
        self._cache: dict[tuple[CorpusEntry, int, int], list[Chunk]] = {}

    def find_chunks(self, entry: CorpusEntry, start: int, end: int) -> list[Chunk]:
        """Find the chunks that overlap `start:end`."""
        key = entry, start, end
        if key not in self._cache:
            self._cache[key] = self._find_in_scope(*key) or find_chunks_in_span(*key)
        return self._cache[key]

    @cached_property
    def _block_ranges(self) -> dict[CorpusEntry, tuple[int, int]]:
        """The first and last position of each entry's blocks, which are adjacent in the scope."""
        positions = list(enumerate(entry for entry, _ in self._scope.block_references))
        first = {entry: position for position, entry in reversed(positions)}
        return {entry: (first[entry], position) for position, entry in positions}

    def _find_in_scope(self, entry: CorpusEntry, start: int, end: int) -> list[Chunk]:
        """Return no chunks unless the scope has every block of the span."""
        if entry not in self._block_ranges:
            return []
        scope, (first, last) = self._scope, self._block_ranges[entry]
        low, high = np.searchsorted(scope.block_indices, (first, last + 1)).tolist()
        records = scope.chunks[low:high]
        indices = low + np.flatnonzero((records["start"] < end) & (records["end"] > start))
        if not len(indices):
            return []
        blocks = scope.blocks[
            scope.block_indices[indices[0]] : scope.block_indices[indices[-1]] + 1
        ]
        loaded_end = blocks[0].start + sum(len(block.text) for block in blocks)
        is_contiguous = loaded_end == blocks[-1].start + len(blocks[-1].text)
        is_loaded = is_contiguous and blocks[0].start <= start and end <= loaded_end
        return build_chunks(scope, indices) if is_loaded else []
