import subprocess
import sys
from types import SimpleNamespace

import pytest

from leadline.core.errors import InputError, ModelError
from leadline.core.model import Limits, Prompt, TokenCount
from leadline.models import get_published_limits
from leadline.models.errors import MAX_ATTEMPTS
from tests.conftest import SMALL_MODEL
from tests.models.dialects import RawResponse
from tests.models.mock_server import NAMES, QUESTION, complete

ANTHROPIC_MODEL = "/v1/models/claude-sonnet-4-5"


def build_ollama_details(trained_tokens, parameters=""):
    info = {"general.architecture": "llama", "llama.context_length": trained_tokens}
    return {"model_info": info, "parameters": parameters, "details": {"quantization_level": "Q4_0"}}


def test_limits_precedence_is_option_server_table(server):
    assert server.load_model("anthropic").limits == Limits(200_000, None, 64_000)
    server.routes[ANTHROPIC_MODEL] = {"max_input_tokens": None, "max_tokens": None}
    assert server.load_model("anthropic").limits == Limits(200_000, None, 64_000)
    server.routes[ANTHROPIC_MODEL] = {"max_input_tokens": 1_000_000, "max_tokens": 32_000}
    assert server.load_model("anthropic").limits == Limits(1_000_000, None, 32_000)
    assert server.load_model("anthropic", window_tokens=9000).limits == Limits(9000, None, 64_000)


def test_gemini_limits_come_from_server(server):
    server.routes["/v1/models/new"] = {"inputTokenLimit": 5000, "outputTokenLimit": 100}
    assert server.load_model("gemini", name="gemini:models/new").limits == Limits(5000, None, 100)


def test_published_limits_match_snapshots_only():
    assert get_published_limits("openai", "gpt-5-2025-08-07") is None  # It is shut down.
    assert get_published_limits("openai", "gpt-5.2-2025-12-11") == Limits(400_000, 272_000, 128_000)
    assert get_published_limits("anthropic", "claude-haiku-4-5-20251001").window_tokens == 200_000
    assert (
        get_published_limits("openai", "gpt-5-chat-latest")
        is get_published_limits("openai", "gpt-7")
        is None
    )


@pytest.mark.parametrize("kind", NAMES)
def test_unknown_window_error_names_parameter(server, kind):
    name = f"{NAMES[kind].partition(':')[0]}:unlisted"
    with pytest.raises(InputError, match="`window_tokens`"):
        _ = server.load_model(kind, name=name, window_tokens=None).limits


def test_bad_key_is_not_reported_as_unknown_window(server):
    server.routes["/v1/models"] = RawResponse(401, "")
    with pytest.raises(ModelError, match="LEADLINE_API_KEY"):
        _ = server.load_model("compatible", window_tokens=None).limits


def test_vllm_reports_window_models_and_count(server):
    entry = {"id": "served", "owned_by": "vllm", "max_model_len": 8192, "root": "org/model"}
    server.routes |= {"/v1/models": {"data": [entry]}, "/tokenize": {"count": 31}}
    model = server.load_model("compatible", window_tokens=None)
    assert (model.limits, model.setup.revision) == (Limits(8192), "org/model")
    assert model.count(QUESTION) == TokenCount(31, "provider")
    with pytest.raises(InputError, match="does not list other, but served"):
        _ = server.load_model("compatible", name="openai:other", window_tokens=None).limits


@pytest.mark.parametrize("listing", [[], {"data": 7}, {"data": ["served"]}, RawResponse(404, "")])
def test_llama_cpp_is_detected_despite_model_list(server, listing):
    server.routes["/v1/models"] = listing
    server.routes["/props"] = {"default_generation_settings": {"n_ctx": 512}, "n_ctx_train": 8192}
    assert server.load_model("compatible", window_tokens=None).limits == Limits(512)


@pytest.mark.parametrize(
    ("show", "loaded_tokens", "window_tokens"),
    [
        (build_ollama_details(131_072), 4096, 16_384),
        (build_ollama_details(131_072), 65_536, 65_536),
        (build_ollama_details(8192), None, 8192),
        (build_ollama_details(131_072, "stop  x\nnum_ctx      2048"), 4096, 2048),
        (build_ollama_details(8192, "num_ctx 99999"), None, 8192),
    ],
)
def test_ollama_request_uses_reported_window(server, show, loaded_tokens, window_tokens):
    server.routes["/api/show"] = show
    server.routes["/api/ps"] = {
        "models": [{"name": "served:latest", "context_length": loaded_tokens}]
    }
    model = server.load_model("ollama", window_tokens=None)
    complete(model)
    assert model.limits.window_tokens == window_tokens
    assert server.completions[0].body["options"]["num_ctx"] == window_tokens


def test_ollama_rejects_window_above_trained_length(server):
    server.routes["/api/show"] = build_ollama_details(8192)
    with pytest.raises(InputError, match="at most 8,192"):
        complete(server.load_model("ollama", window_tokens=16_384))


@pytest.mark.parametrize(
    ("name", "path", "body"),
    [
        ("openai:gpt-6-sol", "/v1/responses/input_tokens", {"input_tokens": 33}),
        (NAMES["anthropic"], "/v1/messages/count_tokens", {"input_tokens": 33}),
        (NAMES["gemini"], "/v1/models/gemini-2.5-flash:countTokens", {"totalTokens": 33}),
    ],
)
def test_provider_count_is_cached(server, name, path, body):
    kind = name.partition(":")[0]
    assert server.load_model(kind, name=name).count(QUESTION).kind == "estimated"
    server.calls.clear()
    server.routes[path] = body
    model = server.load_model(kind, name=name)
    assert model.count(QUESTION) == model.count(QUESTION) == TokenCount(33, "provider")
    [call] = server.calls
    assert QUESTION.system in call.text


@pytest.mark.parametrize("status", [401, 500])
def test_count_failure_does_not_fail_completion(server, status):
    server.routes["/v1/models"] = {"data": [{"id": "served", "max_model_len": 8192}]}
    server.routes["/tokenize"] = RawResponse(status, "")
    model = server.load_model("compatible")
    assert complete(model)[0].finish == "stop"
    assert model.count(QUESTION).kind == "estimated"


@pytest.fixture
def clock(monkeypatch):
    """The adapter's clock, which advances only when a test changes `now_s`."""
    clock = SimpleNamespace(now_s=0.0, monotonic=lambda: clock.now_s)
    monkeypatch.setattr("leadline.models.remote.time", clock)
    monkeypatch.setattr("leadline.models.detection.time", clock)
    return clock


@pytest.fixture
def vllm(server):
    server.routes["/v1/models"] = {"data": [{"id": "served", "max_model_len": 8192}]}
    return server.load_model("compatible")


@pytest.mark.parametrize(
    ("status", "attempt_count"), [(500, MAX_ATTEMPTS), (429, MAX_ATTEMPTS), (400, 1), (200, 1)]
)
def test_counting_resumes_after_transient_failure(
    server, vllm, clock, caplog, status, attempt_count
):
    caplog.set_level("INFO", "leadline")
    server.routes["/tokenize"] = RawResponse(status, "")
    assert vllm.count(QUESTION).kind == "estimated"
    assert "counting locally for 30 s" in caplog.text
    server.routes["/tokenize"], clock.now_s = {"count": 31}, 29
    assert vllm.count(QUESTION).kind == "estimated"
    assert sum(call.path == "/tokenize" for call in server.calls) == attempt_count
    clock.now_s = 31
    assert vllm.count(QUESTION) == TokenCount(31, "provider")


@pytest.mark.parametrize("status", [401, 403, 404, 405, 501])
def test_counting_stops_if_endpoint_is_unavailable(server, vllm, clock, caplog, status):
    caplog.set_level("INFO", "leadline")
    server.routes["/tokenize"] = RawResponse(status, "")
    assert vllm.count(QUESTION).kind == "estimated"
    clock.now_s = 1e9
    assert vllm.count(QUESTION).kind == "estimated"
    assert sum(call.path == "/tokenize" for call in server.calls) == 1
    assert caplog.text.count("counting locally from now on") == 1


def test_slow_count_failure_extends_cooldown_and_keeps_cached_counts(server, vllm, clock):
    def fail_slowly(call):
        clock.now_s += 60
        return RawResponse(400, "")

    other = Prompt("", "Other.", "?")
    server.routes["/tokenize"] = {"count": 31}
    vllm.count(QUESTION)
    server.routes["/tokenize"] = fail_slowly
    vllm.count(other)
    server.routes["/tokenize"], clock.now_s = {"count": 7}, 659
    assert (vllm.count(QUESTION).kind, vllm.count(other).kind) == ("provider", "estimated")
    clock.now_s = 661
    assert vllm.count(other) == TokenCount(7, "provider")


@pytest.mark.parametrize("status", [429, 503])
def test_server_detection_resumes_after_transient_failure(server, vllm, clock, status):
    listing = server.routes["/v1/models"]
    server.routes |= {"/v1/models": RawResponse(status, ""), "/tokenize": {"count": 31}}
    assert vllm.count(QUESTION).kind == "estimated"
    server.calls.clear()
    server.routes["/v1/models"], clock.now_s = listing, 29
    assert complete(vllm)[0].finish == "stop"
    assert vllm.count(QUESTION).kind == "estimated"
    assert server.calls == server.completions
    clock.now_s = 31
    assert vllm.count(QUESTION) == TokenCount(31, "provider")


def test_completion_repeats_failed_server_detection_once(server, vllm, clock):
    listing = server.routes["/v1/models"]
    server.routes["/v1/models"] = RawResponse(503, "")
    complete(vllm)
    server.routes["/v1/models"], clock.now_s = listing, 31
    complete(vllm)
    clock.now_s = 1e9
    complete(vllm)
    paths = [call.path for call in server.calls]
    assert (paths.count("/v1/models"), paths.count("/tokenize")) == (2, 1)


def test_count_with_bad_key_raises(server):
    server.routes["/v1/messages/count_tokens"] = RawResponse(401, "")
    with pytest.raises(ModelError, match="ANTHROPIC_API_KEY"):
        server.load_model("anthropic").count(QUESTION)


def test_known_tokenizer_counts_exactly(server, tokenizer):
    assert server.load_model("openai").count(QUESTION) == TokenCount(25, "exact")
    count = server.load_model("compatible", tokenizer=SMALL_MODEL).count(QUESTION)
    assert count == TokenCount(tokenizer.count_messages(QUESTION.messages), "exact")


@pytest.mark.parametrize("kind", NAMES)
def test_offline_counting_sends_no_text(server, kind):
    server.routes["/v1/models"] = {"data": [{"id": "served", "max_model_len": 8192}]}
    model = server.load_model(kind)
    assert model.count(QUESTION, offline=True).tokens > model.counter.count_texts(["sky"])[0] > 0
    assert "sky" not in str(server.calls)


def test_published_model_needs_no_key_sdk_or_connection():
    script = """
import sys
import leadline

sys.modules.update(dict.fromkeys(["openai", "anthropic", "google.genai", "httpx2"]))
for name in sys.argv[1:]:
    model = leadline.load_model(name)
    assert model.limits.window_tokens and model.count(leadline.Prompt("", "a", "b")).tokens
    assert model.setup.model == name
"""
    names = [NAMES["openai"], NAMES["anthropic"], NAMES["gemini"], "openai:gpt-6-sol"]
    subprocess.run([sys.executable, "-c", script, *names], check=True)
