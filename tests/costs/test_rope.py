import math

import pytest
import torch

from leadline.core.errors import InputError
from leadline.costs.rope import RopeConfig, compare_rope_pairs
from leadline.engine.kv_store import RopeRotation

QUERY = (0.5, -1, 0.8, 0.3, -0.2, 0.9, 0.4, -0.6)
KEY = (1, 0.2, -0.5, 0.7, 0.3, -0.8, 0.6, 0.1)
SMOL = RopeConfig(width=64, base=100_000, window_tokens=8192)


@pytest.mark.parametrize(
    ("pairs_neighbours", "distance", "score"),
    [(True, 6, -0.378019), (True, 3, -0.715210), (False, 6, -0.050790)],
)
@pytest.mark.parametrize("key_position", [0, 11, 1_000_000])
def test_rotated_score_depends_only_on_distance(pairs_neighbours, distance, score, key_position):
    rates = torch.tensor(RopeConfig(8, 10_000, 64).frequencies, dtype=torch.float64)
    rotation = RopeRotation(rates, pairs_neighbours)
    cos_sin = rotation.compute_cos_sin(torch.tensor([key_position + distance, key_position]), "cpu")
    query, key = rotation.apply_rotation(torch.tensor([QUERY, KEY]), *cos_sin)
    assert float(query @ key) == pytest.approx(score, abs=1e-6)


def test_linear_scaling_divides_positions_by_factor():
    scaled = SMOL.scale_to_window("linear", 4 * 8192)
    assert [12_000 * x for x in scaled.frequencies] == pytest.approx(
        [3000 * x for x in SMOL.frequencies]
    )


def test_ntk_keeps_highest_frequency_and_interpolates_lowest():
    scaled = SMOL.scale_to_window("ntk", 4 * 8192)
    assert scaled.base == pytest.approx(100_000 * 4 ** (64 / 62))
    assert (scaled.frequencies[0], scaled.frequencies[-1]) == pytest.approx(
        (1, SMOL.frequencies[-1] / 4)
    )


def test_yarn_interpolates_low_frequencies_and_scales_attention():
    scaled = SMOL.scale_to_window("yarn", 4 * 8192)
    assert scaled.frequencies[:11] == SMOL.frequencies[:11]
    assert scaled.frequencies[20:] == pytest.approx([rate / 4 for rate in SMOL.frequencies[20:]])
    assert scaled.attention_factor == pytest.approx(0.1 * math.log(4) + 1)


@pytest.mark.parametrize(("method", "unseen_count"), [("linear", 0), ("ntk", 11), ("yarn", 0)])
def test_compare_rope_pairs_flags_unseen_angles(method, unseen_count):
    pairs = compare_rope_pairs(SMOL, SMOL.scale_to_window(method, 20_000))
    assert pairs[0].wavelength_tokens == pytest.approx(2 * math.pi)
    assert [x.unseen_before for x in pairs] == [x.wavelength_tokens > 8192 for x in pairs]
    assert sum(pair.unseen_before for pair in pairs) == 12
    assert sum(pair.unseen_after for pair in pairs) == unseen_count


def test_linear_scaling_composes_and_rejects_yarn():
    twice = SMOL.scale_to_window("linear", 16_384)
    assert twice.scale_to_window("linear", 32_768) == SMOL.scale_to_window("linear", 32_768)
    with pytest.raises(InputError, match="already interpolated"):
        twice.scale_to_window("yarn", 32_768)
