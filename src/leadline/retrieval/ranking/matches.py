"""A sparse [query words, chunks] matrix of match counts, with sums over ranges of chunks."""

import numpy as np
from numpy.typing import NDArray

from leadline.retrieval.index.blocks import find_run_starts
from leadline.retrieval.ranking.chunks import IndexArray

FloatArray = NDArray[np.float32]


class MatchTable:
    """The cells that have a match, sorted by word and chunk. Results are [words, queried chunks].

    Its cost depends on the number of matches, and not on the size of the corpus.
    """

    def __init__(
        self, cells: IndexArray, counts: FloatArray, word_count: int, positions: NDArray[np.float64]
    ) -> None:
        """`cells` is word index * chunk count + chunk index, and `positions` locates each chunk."""
        order = np.argsort(cells, kind="stable")
        starts = find_run_starts(cells[order])
        self.cells: IndexArray = cells[order[starts]]
        self.counts: FloatArray = np.add.reduceat(counts[order], starts) if len(cells) else counts
        self.words, self.chunks = np.divmod(self.cells, len(positions))
        self._positions = positions
        self._row_starts = np.arange(word_count)[:, None] * len(positions)
        self._count_sums = _compute_prefix_sums(self.counts)
        self._moment_sums = _compute_prefix_sums(self.counts * positions[self.chunks])

    def sum_ranges(self, first: IndexArray, end: IndexArray) -> FloatArray:
        """Sum the counts in each range `first:end` of chunks."""
        sums = self._count_sums
        totals: FloatArray = (sums[self._find(end)] - sums[self._find(first)]).astype(np.float32)
        return totals

    def sum_windows(self, indices: IndexArray, radius: float) -> FloatArray:
        """Sum the counts around each of `indices`, weighted by 1 - distance / `radius`."""
        centers = self._positions[indices]
        first = self._find(np.searchsorted(self._positions, centers - radius))
        end = self._find(np.searchsorted(self._positions, centers + radius))
        middle, sums, moments = self._find(indices), self._count_sums, self._moment_sums
        before, after = sums[middle] - sums[first], sums[end] - sums[middle]
        distances = centers * (before - after) + moments[first] + moments[end] - 2 * moments[middle]
        totals: FloatArray = np.maximum(before + after - distances / radius, 0).astype(np.float32)
        return totals

    def _find(self, indices: IndexArray) -> IndexArray:
        return np.searchsorted(self.cells, self._row_starts + indices)


def _compute_prefix_sums(values: NDArray[np.floating]) -> NDArray[np.float64]:
    totals = np.zeros(len(values) + 1)
    np.cumsum(values, out=totals[1:])
    return totals
