import json
import subprocess
import sys

import pytest

from tests.costs.configs import DEEPSEEK_V3, GPT_OSS_20B, LLAMA_8B, MAMBA

PRICES = ("--input-price", 1, "--output-price", 4)
CACHE = ("--cache-read-price", 0.1, "--cache-write-price", 1.25)


@pytest.fixture
def config_flags(tmp_path):
    def write_config(values=LLAMA_8B):
        (tmp_path / "config.json").write_text(json.dumps(values))
        return "--config", tmp_path / "config.json"

    return write_config


def test_json_has_top_level_estimates(cli, config_flags):
    result = cli("plan", *config_flags(), "--tokens", "128k", "--json").json
    assert (result["kv_bytes_per_token"], result["kv_bytes"]) == (131_072, 16 * 2**30)
    assert result["attention_share"] == pytest.approx(0.711, abs=0.001)
    assert result["by_length"][-1]["kv_bytes"] == result["kv_bytes"]


def test_kv_bytes_follow_dtype_and_concurrency(cli, config_flags):
    options = ("--tokens", "128k", "--kv-dtype", "FP8", "--concurrency", 3, "--json")
    result = cli("plan", *config_flags(), *options).json
    assert (result["kv_bytes_per_token"], result["kv_bytes"]) == (65_536, 24 * 2**30)


def test_gpu_flags_define_hardware(cli, config_flags):
    gpu = ("--gpu-memory", 32, "--gpus", 2, "--memory-share", 1, "--weight-bits", 8)
    result = cli("plan", *config_flags(), "--tokens", "8k", *gpu, "--json").json
    assert (result["sequences_paged"], result["sequences_reserved"]) == (56, 3)
    assert result["estimated_first_token_s"] is None


def test_price_flags_work_without_model(cli):
    out = cli("plan", "--tokens", "400,000", *PRICES, *CACHE, "--retrieval-cost", 0.0005).out
    row = next(line for line in out.splitlines() if line.startswith(">"))
    assert row.split() == [">", "400,000", "$0.4014", "$0.0414", "$0.0059", *row.split()[5:]]
    assert "pays back at question 2" in out
    assert "Recommendation at 400,000 tokens: Retrieve." in out


@pytest.mark.parametrize(
    "values",
    [LLAMA_8B, GPT_OSS_20B, DEEPSEEK_V3, MAMBA, LLAMA_8B | {"vocab_size": None}],
    ids=lambda values: values["model_type"],
)
@pytest.mark.parametrize("tokens", ["1", "10m"])
def test_report_fits_80_columns(cli, config_flags, values, tokens):
    options = ("--tokens", tokens, "--gpus", 32, "--question-count", 10**6, *PRICES, *CACHE)
    result = cli("plan", *config_flags(values), *options)
    assert result.code == 0
    assert max(map(len, result.out.splitlines())) <= 80
    assert "None" not in result.out


def test_estimates_are_labeled_and_config_is_escaped(cli, config_flags):
    out = cli("plan", *config_flags(LLAMA_8B | {"model_type": "x\x1b]0;title\x07"})).out
    assert "* Estimates" in out
    assert "\x1b" not in out


POSITIVE = ("tokens", "lengths", "window", "kv-dtype", "concurrency", "weight-bits", "gpu", "gpus")
POSITIVE += ("gpu-memory", "gpu-tflops", "gpu-bandwidth", "memory-share", "efficiency")
POSITIVE += ("block-tokens", "question-count", "per-hour", "question-tokens", "answer-tokens")
POSITIVE += ("budget", "cache-minutes")
NON_NEGATIVE = ("gap", "retrieval-cost", "input-price", "output-price", "cache-read-price")


@pytest.mark.parametrize("flag", [*POSITIVE, *NON_NEGATIVE])
def test_invalid_value_prints_one_line(cli, config_flags, flag):
    for value in ("-1", "nan", "inf", "9" * 400, *(["0"] if flag in POSITIVE else [])):
        result = cli("plan", *config_flags(), "--gpu", "l4", f"--{flag}", value)
        assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
        assert flag in result.err or value in result.err


def test_missing_config_prints_json_error(cli, tmp_path):
    result = cli("plan", "--config", tmp_path / "absent.json", "--json")
    assert result.code == 2
    assert "absent.json" in result.json["error"]["message"]


def test_plan_skips_heavy_imports(config_flags):
    script = (
        "import sys; from leadline.cli.main import run; code = run(sys.argv[1:]);"
        "heavy = {'torch', 'transformers', 'numpy', 'anthropic', 'huggingface_hub'};"
        "sys.exit(code or sorted(heavy & set(sys.modules)) or 0)"
    )
    arguments = ["plan", "--model", "anthropic:claude-sonnet-4-5", *config_flags()]
    process = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")


@pytest.mark.parametrize("lengths", ["4,096", "2k,131,072", "512,4,096", "262,144"])
def test_thousands_separator_in_lengths_is_rejected(cli, config_flags, lengths):
    result = cli("plan", *config_flags(), "--lengths", lengths)
    assert (result.code, "one length or two" in result.err) == (2, True)


def test_oversized_length_error_names_limit(cli, config_flags):
    assert "from 1 to 1,099,511,627,776" in cli("plan", *config_flags(), "--tokens", "9999999m").err


def test_short_lengths_parse_as_list(cli, config_flags):
    result = cli("plan", *config_flags(), "--tokens", "1k", "--lengths", "256,512,2k", "--json")
    assert [row["tokens"] for row in result.json["by_length"]] == [256, 512, 1024, 2048]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param("[" * 100_000, "is not JSON", id="nested"),
        pytest.param(json.dumps(LLAMA_8B) + " " * 2**25, "is over 32 MB", id="huge"),
        pytest.param(
            json.dumps(LLAMA_8B | {"num_experts": 2, "moe_layers": [-1] * 5000}),
            "at most 4,096 entries",
            id="long list",
        ),
    ],
)
def test_config_over_limit_prints_one_line(cli, tmp_path, text, cause):
    (tmp_path / "config.json").write_text(text)
    result = cli("plan", "--config", tmp_path)
    assert (result.code, result.err.count("\n"), cause in result.err) == (2, 1, True)
