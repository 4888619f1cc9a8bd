"""Summaries and findings derived from scores, and plot coordinates."""

from pathlib import Path

import pytest

from leadline.costs.compute import compute_key_weight
from leadline.lab.attention_analysis import (
    aggregate_by_length,
    compute_implied_gap,
    select_needle_heads,
)
from leadline.lab.config import LabSettings, parse_design
from leadline.lab.results import (
    AttentionWeights,
    DesignComparison,
    DesignResult,
    LengthScore,
    SeedResult,
)
from leadline.report import lab


def build_result(name, *losses_by_seed, correct=10):
    def build_seed_result(seed, losses):
        scores = (
            LengthScore(32 << n, x, (correct - seed,) * 4, (10,) * 4) for n, x in enumerate(losses)
        )
        return SeedResult(seed, 1, 1.0, tuple(scores))

    return DesignResult(
        parse_design(name),
        tuple(map(build_seed_result, range(9), losses_by_seed, strict=False)),
        (),
    )


def build_comparison(*outcomes, seeds=1):
    return DesignComparison(Path(), LabSettings(), seeds, outcomes, ())


def test_holds_to_tokens_uses_worst_seed():
    assert build_result("rope", [1, 0.9, 1.1, 1]).holds_to_tokens == 256
    assert build_result("rope", [1, 1, 1, 1], [0.5, 0.5, 0.6, 0.5]).holds_to_tokens == 64
    assert build_result("rope").holds_to_tokens is None


def test_intervals_span_seeds():
    (summary,) = build_result("learned", [1], [2], [6]).by_length
    assert (summary.loss_nats.value, summary.loss_nats.low, summary.loss_nats.high) == (3, 1, 6)
    assert (summary.recall.value, summary.recall.low, summary.recall.high) == pytest.approx(
        (0.9, 0.6524, 1), 1e-4
    )
    assert (summary.trials, summary.recall_by_depth) == (120, (0.9,) * 4)


def test_findings_report_both_outcomes_and_require_all_seeds():
    flat, rising = [1, 1, 1, 1], [1, 2, 3, 4]
    expected = build_comparison(
        build_result("alibi", flat), build_result("rope", rising), build_result("learned", [1])
    )
    assert [finding.is_reproduced for finding in expected.findings] == [True] * 3
    contrary = build_comparison(build_result("alibi", rising), build_result("sinusoidal", flat))
    assert [line[:14] for line in lab.format_findings(contrary)] == ["Not reproduced"] * 2
    partial = build_comparison(build_result("alibi", flat), seeds=2)
    assert not partial.findings
    assert lab.build_quality_table(partial)[1][0] == "alibi (1 seed)"


def test_unlearned_recall_is_reported():
    (caution,) = lab.format_warnings(
        build_comparison(build_result("rwkv", [1], correct=3), build_result("rope", [1]))
    )
    assert "trained length for rwkv, so" in caution


def test_windowed_design_is_judged_on_last_depth_bin():
    trials = (SeedResult(0, 1, 1.0, (LengthScore(32, 1.0, (1, 1, 9, 10), (10,) * 4),)),)
    assert DesignResult(parse_design("sliding"), trials, ()).has_learned_recall
    assert not DesignResult(parse_design("longformer"), trials, ()).has_learned_recall


@pytest.mark.parametrize(("tokens", "weight"), [(100, 0.5999), (1000, 0.1293), (100_000, 0.0015)])
def test_implied_gap_inverts_key_weight(tokens, weight):
    assert compute_implied_gap(tokens, weight) == pytest.approx(5, abs=0.02)


def test_formula_uses_gap_at_shortest_length():
    def build_weights(weight):
        return AttentionWeights(
            ((0.2, 0.4), (0.6, 0.8)), ((0, 0), (weight, 0)), is_correct=weight > 0.55
        )

    assert select_needle_heads(build_weights(0.5))[0] == (1, 0)
    short, long = aggregate_by_length(
        {1000: [build_weights(0.5)], 100: [build_weights(compute_key_weight(100, 5))]}, ((1, 0),)
    )
    assert (short.formula, long.formula) == pytest.approx((0.5999, 0.1293), abs=1e-4)
    assert (long.needle.value, long.gap) == pytest.approx((0.5, long.gap_for_half))
    assert long.first_tokens_by_layer == pytest.approx((0.3, 0.7))
    assert (long.needle_all_heads.value, short.recall.value, long.recall.value) == (0.125, 1, 0)
