import re

import pytest

from leadline.core.errors import TruncatedError
from leadline.core.model import Completion, Prompt
from leadline.tokens import load_tokenizer
from tests.conftest import SMALL_MODEL
from tests.models.dialects import StreamResponse
from tests.models.mock_server import NAMES, build_document, complete

PROMPT_2K = Prompt("", build_document(200), "Why?")


def truncate_prompts(server, tokens):
    server.respond = lambda call: StreamResponse(prompt_tokens=min(call.tokens, tokens))


def emulate_ollama(server, window_tokens):
    server.routes["/api/version"] = {"version": "0.24.0"}
    server.routes["/api/ps"] = {
        "models": [{"name": "served:latest", "context_length": window_tokens}]
    }


@pytest.mark.parametrize("kind", NAMES)
def test_truncation_to_512_tokens_fails(server, kind):
    truncate_prompts(server, 512)
    [result] = complete(server.load_model(kind), PROMPT_2K)
    assert isinstance(result.error, TruncatedError)
    assert (result.error.read_tokens, result.partial_text) == (512, "")
    assert result.error.sent_tokens >= 2000
    assert len(server.completions) == 1


@pytest.mark.parametrize(
    ("text", "limit_tokens"),
    [
        (build_document(206), 2048),
        (build_document(206), 2000),
        (build_document(200), 1500),
        ("合同 " * 1500, 1234),
    ],
    ids=["by 1%", "at a decimal limit", "by a quarter", "Chinese, at no round number"],
)
def test_truncation_within_estimate_margin_is_detected(server, text, limit_tokens):
    truncate_prompts(server, limit_tokens)
    [result] = complete(server.load_model("compatible"), Prompt("", text, "Why?"))
    assert result.error.read_tokens == limit_tokens


def test_round_prompt_length_is_confirmed_once(server):
    server.respond = lambda call: StreamResponse(prompt_tokens=call.tokens + 36)
    streamed = []
    model = server.load_model("compatible")
    [result] = complete(model, PROMPT_2K, on_text=lambda _, text: streamed.append(text))
    assert (result.usage.prompt_tokens, "".join(streamed)) == (2048, "The answer.")
    assert complete(model, PROMPT_2K)[0].finish == "stop"
    assert len(server.completions) == 3


def test_limit_that_depends_on_output_cap_is_detected(server):
    server.respond = lambda call: StreamResponse(
        prompt_tokens=min(call.tokens, 2048 - call.max_output_tokens)
    )
    [result] = complete(server.load_model("compatible"), PROMPT_2K, max_output_tokens=77)
    assert result.error.read_tokens == 1971


def test_typical_response_needs_no_follow_up(server):
    [result] = complete(server.load_model("compatible"), Prompt("", build_document(213), "Why?"))
    assert isinstance(result, Completion)
    assert len(server.completions) == 1


def test_tokenizer_detects_small_truncation(server):
    count = load_tokenizer(SMALL_MODEL).count_messages
    server.respond = lambda call: StreamResponse(
        prompt_tokens=min(count(call.body["messages"]), 1830)
    )
    [result] = complete(server.load_model("compatible", tokenizer=SMALL_MODEL), PROMPT_2K)
    assert "`tokenizer`" in str(result.error)


@pytest.mark.parametrize(
    ("limit_tokens", "is_truncated"), [(10_000, False), (1536, True), (700, True)]
)
def test_mismatched_tokenizer_is_ignored(server, limit_tokens, is_truncated):
    server.respond = lambda call: StreamResponse(
        prompt_tokens=min(len(call.text.split()), limit_tokens)
    )
    [result] = complete(server.load_model("compatible", tokenizer=SMALL_MODEL), PROMPT_2K)
    assert isinstance(result, Completion) != is_truncated


def test_mismatched_tokenizer_does_not_fail_hosted_request(server):
    server.set_responses(StreamResponse(prompt_tokens=1700))
    model = server.load_model("anthropic", tokenizer="o200k_base")
    assert complete(model, Prompt("", build_document(200), "When?"))[0].finish == "stop"


def test_truncation_by_characters_is_detected(server):
    server.set_responses(StreamResponse(prompt_tokens=1536), StreamResponse(prompt_tokens=1539))
    [result] = complete(server.load_model("compatible"), Prompt("", build_document(170), "Why?"))
    assert isinstance(result.error, TruncatedError)


def test_server_count_detects_small_truncation(server):
    server.routes["/v1/models"] = {"data": [{"id": "served", "max_model_len": 8192}]}
    server.routes["/tokenize"] = lambda call: {"count": call.tokens}
    truncate_prompts(server, 1900)
    [result] = complete(server.load_model("compatible"), PROMPT_2K)
    assert (result.error.sent_tokens, result.error.read_tokens) == (2012, 1900)


@pytest.mark.parametrize(
    "response", [StreamResponse(prompt_tokens=1990), StreamResponse(has_usage=False)]
)
def test_older_ollama_truncation_is_detected(server, response):
    server.set_responses(response)
    [result] = complete(server.load_model("ollama", window_tokens=1990), PROMPT_2K)
    assert "Upgrade Ollama" in str(result.error)


def test_ollama_v1_context_shift_is_detected(server):
    emulate_ollama(server, 2030)
    server.set_responses(StreamResponse(output_tokens=19), StreamResponse(output_tokens=50))
    model = server.load_model("compatible")
    assert complete(model, PROMPT_2K)[0].finish == "stop"
    assert '`model="ollama:served"`' in str(complete(model, PROMPT_2K)[0].error)


def test_ollama_dropped_message_is_detected(server):
    emulate_ollama(server, 2080)
    truncate_prompts(server, 2013)
    history = (
        {"role": "user", "content": build_document(8)},
        {"role": "assistant", "content": "Yes"},
    )
    [result] = complete(
        server.load_model("compatible"), Prompt("", build_document(200), "Why?", history)
    )
    assert isinstance(result.error, TruncatedError)


def serve_without_usage(server, get_visible_text):
    def repeat_markers(call):
        markers = re.findall(r"password is (\w+)", get_visible_text(call.text))
        return StreamResponse((" ".join(markers) or "NOT FOUND",), has_usage=False)

    server.respond = repeat_markers
    return server.load_model("compatible")


@pytest.mark.parametrize("visible", [slice(-4000, None), slice(4000)], ids=["start", "end"])
def test_truncation_without_usage_is_detected_and_remembered(server, visible):
    model = serve_without_usage(server, lambda text: text[visible])
    [result] = complete(model, PROMPT_2K)
    assert (type(result.error), result.partial_text) == (TruncatedError, "")
    server.calls.clear()
    assert isinstance(complete(model, PROMPT_2K)[0].error, TruncatedError)
    assert len(server.completions) == 1
    assert complete(model, Prompt("", build_document(60), "Why?"))[0].finish == "stop"


def test_intact_length_without_usage_is_tested_once(server):
    model = serve_without_usage(server, str)
    assert [result.text for result in complete(model, *[PROMPT_2K] * 6)] == ["NOT FOUND"] * 6
    assert len(server.completions) == 7


def test_model_that_repeats_no_marker_is_not_blamed(server, caplog):
    model = serve_without_usage(server, lambda _: "")
    assert [complete(model, PROMPT_2K)[0].finish for _ in range(2)] == ["stop"] * 2
    assert caplog.text.count("undetectable") == 1
