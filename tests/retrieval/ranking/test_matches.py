import numpy as np
import pytest

from leadline.retrieval.ranking.matches import MatchTable


@pytest.mark.parametrize("match_count", [0, 1, 200])
def test_match_table_equals_dense_sums(match_count):
    generator = np.random.default_rng(0)
    positions = np.cumsum(generator.uniform(10, 400, 50))
    cells = generator.integers(3 * 50, size=match_count)
    counts = generator.random(match_count, np.float32)
    dense = np.bincount(cells, counts, 3 * 50).reshape(3, 50)
    table, indices = MatchTable(cells, counts, 3, positions), np.arange(50)
    kernel = np.maximum(1 - np.abs(positions[:, None] - positions) / 900, 0)
    assert table.sum_windows(indices, 900) == pytest.approx(dense @ kernel, abs=1e-4)
    assert table.sum_ranges(indices * 0, indices + 1) == pytest.approx(dense.cumsum(1), abs=1e-4)
