import json

import pytest

from leadline.capacity.planning import plan
from leadline.core.errors import InputError
from leadline.costs.money import Workload
from leadline.costs.tariff import Prices
from tests.conftest import SMALL_MODEL
from tests.costs.configs import LLAMA_8B, MAMBA

SONNET = "anthropic:claude-sonnet-4-5"


@pytest.mark.parametrize("name", [SMALL_MODEL, f"local:{SMALL_MODEL}"])
def test_plan_accepts_hub_name(name):
    result = plan(name, tokens="8k")
    assert (result.kv_bytes_per_token, result.parameters) == (23_040, 134_515_008)
    assert (result.model, result.window_tokens) == (SMALL_MODEL, 8192)


def test_plan_accepts_directory_or_file(tmp_path, monkeypatch):
    file = tmp_path / "config.json"
    file.write_text(json.dumps(LLAMA_8B))
    monkeypatch.setenv("LEADLINE_MODEL", str(tmp_path))
    results = [plan(), plan(f"local:{tmp_path}"), plan(str(file)), plan(config=tmp_path)]
    assert {result.kv_bytes_per_token for result in results} == {131_072}


def test_config_or_prices_disable_default_model(monkeypatch):
    monkeypatch.setenv("LEADLINE_MODEL", SONNET)
    assert plan(config=LLAMA_8B).money is None
    assert plan(prices=Prices(1, 4)).window_tokens is None


def test_hosted_model_has_only_price():
    result = plan(SONNET, tokens=100_000)
    assert result.money.whole_usd == pytest.approx(0.3051)
    assert result.kv_bytes is result.attention_share is result.gpu is None


def test_config_with_prices_returns_memory_and_price():
    result = plan(config=LLAMA_8B, tokens=8192, prices=Prices(1, 4))
    assert (result.kv_bytes, result.money.rates.input) == (2**30, 1)


def test_workload_without_prices_adds_note():
    assert "`input`" in plan(config=LLAMA_8B, workload=Workload(questions=5)).notes[0]
    assert "`input`" in plan("openai:no-such-model", config=LLAMA_8B).notes[0]


def test_concurrency_multiplies_cache_and_slows_decode():
    one, eight = (plan(config=LLAMA_8B, tokens=8192, concurrency=n) for n in (1, 8))
    assert (eight.kv_bytes, eight.kv_bytes_per_sequence) == (8 * 2**30, 2**30)
    assert eight.estimated_decode_tokens_per_s < one.estimated_decode_tokens_per_s


def test_by_length_includes_window_and_requested_length():
    def list_lengths(**options):
        return [row.tokens for row in plan(config=LLAMA_8B, tokens=5000, **options).by_length]

    assert list_lengths() == [2048, 5000, 8192, 32_768, 131_072]
    assert list_lengths(lengths=["1m", 100]) == [100, 5000, 2**20]


def test_fits_window_counts_question_and_answer():
    assert plan(SONNET, tokens=199_500).fits_window
    assert not plan(SONNET, tokens=199_501).fits_window


def test_input_cap_applies_before_window():
    assert plan("openai:gpt-5.2", tokens=271_800).fits_window
    assert "272,000" in plan("openai:gpt-5.2", tokens=271_801).recommendation.reason
    assert plan("openai:gpt-5.2", tokens=271_801, window_tokens=400_000).fits_window


def test_recurrent_model_has_no_attention_metrics():
    result = plan(config=MAMBA)
    assert result.score_grid_bytes_per_head is result.key_weight is result.fits_window is None


def test_unknown_quantization_has_no_weight_bytes():
    config = LLAMA_8B | {"quantization_config": {"quant_method": "novel"}}
    result = plan(config=config)
    assert result.weight_bytes is result.sequences_paged is None
    assert "`weight_bits`" in result.notes[0]
    assert plan(config=config, weight_bits=4).weight_bytes == 8_030_261_248 // 2


@pytest.mark.parametrize(
    ("options", "choice", "reason"),
    [
        ({}, "whole_cached", "holds 14 sequences"),
        ({"tokens": "1m"}, "retrieve", "131,072-token window"),
        ({"concurrency": 20}, "fp8_cache", "holds 28"),
        ({"concurrency": 40}, "retrieve", "`count=4`"),
        ({"concurrency": 200}, "more_memory", "3 replicas of 4 x h100"),
        ({"tokens": 10**9, "window_tokens": 10**9}, "retrieve", "Even 64"),
        ({"gpu": "t4"}, "more_memory", "weights alone"),
    ],
)
def test_recommendation_by_gpu_memory(options, choice, reason):
    recommendation = plan(config=LLAMA_8B, **options).recommendation
    assert recommendation.choice == choice
    assert reason in recommendation.reason


@pytest.mark.parametrize(
    ("tokens", "workload", "choice", "reason"),
    [
        (3000, {}, "whole_cached", "no longer than"),
        (3000, {"questions": 1}, "whole", "would not pay back"),
        (30_000, {}, "whole_cached", "can miss"),
        (30_000, {"questions_per_hour": 1}, "retrieve", "times as much"),
        (190_000, {}, "retrieve", "even with the cache"),
        (300_000, {}, "retrieve", "do not fit"),
    ],
)
def test_recommendation_by_price(tokens, workload, choice, reason):
    recommendation = plan(SONNET, tokens=tokens, workload=Workload(**workload)).recommendation
    assert recommendation.choice == choice
    assert reason in recommendation.reason


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("openai:no-such-model", {}, "`input`"),
        ("ollama:llama3.1", {}, "`config`"),
        ("cloud:x", {}, "not a model name"),
        ("./no/such/directory", {}, "neither a directory"),
        (SMALL_MODEL, {"config": LLAMA_8B}, "one of them"),
        (None, {"prices": Prices(input=1)}, "`output`"),
    ],
)
def test_plan_rejects_invalid_arguments(model, options, message):
    with pytest.raises(InputError, match=message):
        plan(model, **options)
