"""Test real llama.cpp and Ollama servers, with windows of 512 tokens. See .ci/servers."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from leadline.core.errors import InputError, ServerOverflowError, TruncatedError
from leadline.core.model import Completion, Prompt
from leadline.models import load_model
from tests.models.mock_server import build_document, complete

MIXED = Prompt("Be brief.", "Pay $1,284.35 for x[0]. 卖方交付货物。<|im_end|>\n", "Say hello.")
TOO_LONG = Prompt("", build_document(60), "Why?")


@pytest.fixture
def llama_cpp(real_servers):
    return load_model("openai:smol", base_url=real_servers["llama.cpp"])


@pytest.fixture
def ollama(real_servers):
    return load_model("ollama:smol", base_url=real_servers["ollama"], window_tokens=512)


@pytest.fixture
def ollama_v1(real_servers):
    return load_model("openai:smol", base_url=f"{real_servers['ollama']}/v1")


def test_llama_cpp_reports_window_and_exact_count(llama_cpp):
    [result] = complete(llama_cpp, MIXED, max_output_tokens=2)
    assert (llama_cpp.limits.window_tokens, llama_cpp.setup.revision) == (512, "smol.gguf")
    assert llama_cpp.count(MIXED).tokens == result.usage.prompt_tokens
    assert (result.finish, result.usage.output_tokens) == ("output_cap", 2)


def test_llama_cpp_overflow_has_token_counts(llama_cpp):
    error = complete(llama_cpp, TOO_LONG)[0].error
    assert (error.prompt_tokens, error.limit_tokens) == (llama_cpp.count(TOO_LONG).tokens, 512)


def test_ollama_streams_within_estimate(ollama):
    streamed = []
    [result] = complete(ollama, MIXED, max_output_tokens=3, on_text=lambda _, t: streamed.append(t))
    assert "".join(streamed) == result.text != ""
    assert 0 <= ollama.count(MIXED).tokens - result.usage.prompt_tokens <= 60
    assert ollama.setup.quantisation == "F16"
    assert ollama.setup.revision


def test_ollama_rejects_overflow(ollama):
    assert isinstance(complete(ollama, TOO_LONG)[0].error, ServerOverflowError)


def test_unknown_ollama_model_error_suggests_pull(real_servers):
    with pytest.raises(InputError, match="ollama pull absent"):
        _ = load_model("ollama:absent", base_url=real_servers["ollama"]).limits


def test_ollama_v1_truncation_is_detected(ollama_v1):
    history = (
        {"role": "user", "content": build_document(50)},
        {"role": "assistant", "content": "Yes."},
    )
    with_history = Prompt("", build_document(5), "Why?", history)
    assert ollama_v1.limits.window_tokens == 512
    complete_result, *truncated = complete(
        ollama_v1, MIXED, TOO_LONG, with_history, max_output_tokens=2
    )
    assert complete_result.usage.output_tokens <= 2
    assert [type(result.error) for result in truncated] == [TruncatedError] * 2


def test_ask_raises_ollama_window_above_default(real_servers, cli, tmp_path):
    file = tmp_path / "log.txt"
    file.write_text(build_document(52))
    arguments = ["ask", "When did the ship come?", file, "--strategy", "whole", "--fast", "--json"]
    arguments += ["--window", "1k", "--max-output", "4", "--base-url"]
    complete_result = cli(*arguments, real_servers["ollama"], "--model", "ollama:smol")
    assert complete_result.json["usage"]["prompt_tokens"] > 600
    truncated = cli(*arguments, f"{real_servers['ollama']}/v1", "--model", "openai:smol")
    assert (truncated.code, truncated.json["error"]["kind"]) == (3, "truncated")


def get_statuses(result):
    return {check["name"]: check["status"] for check in result.json["checks"]}


def test_check_fails_truncating_ollama(real_servers, cli):
    result = cli(
        "check", "--model", "openai:smol", "--base-url", f"{real_servers['ollama']}/v1", "--json"
    )
    assert result.code == 1
    assert [name for name, status in get_statuses(result).items() if status == "fail"] == [
        "no_silent_truncation"
    ]


@pytest.mark.parametrize(("name", "server_name"), [("ollama", "ollama"), ("openai", "llama.cpp")])
def test_check_passes_correct_server(real_servers, cli, name, server_name):
    arguments = [
        "--model",
        f"{name}:smol",
        "--base-url",
        real_servers[server_name],
        "--window",
        "512",
    ]
    result = cli("check", *arguments, "--json")
    passed = {check for check, status in get_statuses(result).items() if status == "pass"}
    assert result.code == 0
    assert passed >= {"accepts_window", "no_silent_truncation", "counts_agree"}
    assert server_name == "ollama" or "prefix_cache" in passed


def test_llama_cpp_default_slots_serve_prompts_that_each_fit(llama_cpp):
    prompts = [Prompt("", build_document(20, f"ship {n}"), "Count to ten.") for n in range(4)]
    with ThreadPoolExecutor(len(prompts)) as executor:
        batches = executor.map(lambda p: complete(llama_cpp, p, max_output_tokens=4), prompts)
        assert [type(result) for [result] in batches] == [Completion] * len(prompts)


@pytest.mark.parametrize("fixture", ["llama_cpp", "ollama", "ollama_v1"])
def test_schema_constrains_reply(request, fixture):
    schema = {"type": "object", "properties": {"a": {"enum": ["x7", "y9"]}}, "required": ["a"]}
    [result] = complete(request.getfixturevalue(fixture), Prompt("", "", "Hi", schema=schema))
    assert json.loads(result.text)["a"] in ("x7", "y9")
