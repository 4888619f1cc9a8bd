"""Test gateways and compatible servers: parameters, prices, detection and the Responses API."""

import json
import math

import pytest

import leadline
from leadline.core.errors import CostLimitError, InputError
from leadline.core.model import Prompt, Usage
from leadline.models.client import resolve_cost_limit
from tests.models.dialects import RawResponse, StreamResponse
from tests.models.mock_server import QUESTION, build_document, complete
from tests.models.test_errors import build_error
from tests.models.test_limits import clock  # noqa: F401
from tests.models.test_schemas import SCHEMA

OPENROUTER = {"name": "openai:anthropic/claude-haiku-4.5", "base_url": "https://openrouter.ai/v1"}
LLAMA_CPP_PROPS = {"default_generation_settings": {"n_ctx": 512}, "total_slots": 2}


def test_azure_deployment_adapts_parameters_once(server):
    def reject_legacy_parameters(call):
        if "max_tokens" in call.body:
            message = "'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            return RawResponse(400, build_error(message, param="max_tokens"))
        if "temperature" in call.body:
            return RawResponse(400, build_error("'temperature' does not support 0 with this model"))
        return StreamResponse()

    server.respond = reject_legacy_parameters
    model = server.load_model("compatible", name="openai:contracts-prod")
    assert [complete(model)[0].finish for _ in range(2)] == ["stop"] * 2
    assert len(server.completions) == 4
    assert server.completions[-1].body["max_completion_tokens"] == 50


def test_feature_is_kept_if_omitting_it_does_not_help(server):
    rejection = RawResponse(400, build_error("The word temperature is not allowed"))
    server.set_responses(rejection, rejection, StreamResponse())
    model = server.load_model("compatible")
    assert complete(model)[0].error.kind == "refused"
    complete(model)
    assert ["temperature" in call.body for call in server.completions] == [True, False, True]


@pytest.mark.parametrize(
    ("base_url", "name"),
    [
        ("https://openrouter.ai/api/v1", "anthropic/claude-haiku-4.5"),
        ("https://acme.openai.azure.com/openai/v1", "gpt-5.4"),
        ("https://api.deepseek.com", "deepseek-chat"),
        ("https://api.groq.com/openai/v1", "llama-3.3-70b-versatile"),
        ("https://api.mistral.ai/v1", "mistral-large-latest"),
    ],
)
def test_gateway_is_priced_by_host(server, base_url, name):
    model = server.load_model("compatible", name=f"openai:{name}", base_url=base_url)
    assert 0 < complete(model)[0].usage.cost_usd < 0.001


@pytest.mark.parametrize(("options", "error"), [(OPENROUTER, CostLimitError), ({}, InputError)])
def test_zero_cost_limit_sends_nothing(server, tmp_path, options, error):
    file = tmp_path / "log.txt"
    file.write_text(build_document(3))
    model, corpus = (
        server.load_model("compatible", **options),
        leadline.Corpus.open(file, fast=True),
    )
    with pytest.raises(error, match="`max_cost_usd`"):
        leadline.ask("When did the ship come?", corpus, model, max_cost_usd=0)
    assert server.completions == []


def test_cost_limit_needs_no_price_by_default_or_on_own_server(server):
    generic = server.load_model("compatible")
    assert [resolve_cost_limit(generic, limit) for limit in (None, math.inf)] == [1, math.inf]
    server.routes["/props"] = LLAMA_CPP_PROPS
    for kind in ("compatible", "ollama"):
        assert resolve_cost_limit(server.load_model(kind), 0) == 0


def test_claude_behind_gateway_gets_cache_marker(server):
    prompt = Prompt("Be brief.", build_document(500), "Why?")
    complete(server.load_model("compatible", **OPENROUTER), prompt)
    body = server.completions[0].body
    document, question = body["messages"][-1]["content"]
    assert (document["cache_control"], question["text"]) == ({"type": "ephemeral"}, "Why?")
    assert "cache_control" not in question and "temperature" not in body


def test_mistral_content_parts_are_read(server):
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]},
        {"type": "text", "text": "Blue."},
    ]
    body = {"choices": [{"message": {"content": parts}, "finish_reason": "stop"}]}
    server.set_responses(RawResponse(200, body))
    assert complete(server.load_model("compatible"))[0].text == "Blue."


def test_vllm_lora_has_window_of_parent(server):
    base = {"id": "base", "max_model_len": 8192}
    adapter = {"id": "served", "max_model_len": None, "parent": "base", "root": "/loras/legal"}
    server.routes["/v1/models"] = {"data": [base, adapter]}
    model = server.load_model("compatible", window_tokens=None)
    assert (model.limits.window_tokens, model.setup.revision) == (8192, "/loras/legal")


@pytest.mark.parametrize(
    ("path", "body", "revision"),
    [
        ("/props", LLAMA_CPP_PROPS | {"model_path": "/m/a.gguf"}, "a.gguf"),
        ("/api/version", {"version": "0.24.0"}, "digest"),
    ],
)
def test_transient_detection_failure_is_not_cached(server, clock, path, body, revision):  # noqa: F811
    vocabulary = {"tokenizer.ggml.tokens": ["a", "Ġthe"]}
    server.routes["/api/show"] = {"model_info": vocabulary}
    server.routes["/api/tags"] = {"models": [{"name": "served", "digest": "digest"}]}
    server.routes[path] = RawResponse(503, build_error("Loading model"))
    model = server.load_model("compatible")
    generic_counter = model.counter
    assert (complete(model)[0].finish, model.setup.revision) == ("stop", None)
    server.routes[path], clock.now_s = body, 31
    assert model.setup.revision == revision
    assert (model.counter == generic_counter) == (path == "/props")


def test_denied_detection_route_means_generic_server(server):
    server.routes["/props"] = server.routes["/api/version"] = RawResponse(403, "")
    model = server.load_model("compatible", name="openai:other", window_tokens=None)
    with pytest.raises(InputError, match=r"window of other .* is unknown"):
        _ = model.limits


def test_full_shared_window_is_retried_and_then_respected(server):
    server.routes["/props"] = LLAMA_CPP_PROPS
    full = build_error("Context size has been exceeded.", code=500, type="server_error")
    server.set_responses(RawResponse(500, full), StreamResponse((), error=full), StreamResponse())
    model = server.load_model("compatible")
    assert model._shared_window_tokens is None
    assert complete(model)[0].finish == "stop"
    assert model._shared_window_tokens == 512


def serve_responses_only(server, *events):
    message = "This model is only supported in v1/responses and not in v1/chat/completions."
    server.set_responses(RawResponse(404, build_error(message, param="model")))
    frames = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
    server.routes["/v1/responses"] = RawResponse(200, frames)
    return server.load_model("openai", name="openai:gpt-6-cyber", reasoning_effort="low")


def build_final_event(status, **fields):
    return {"type": f"response.{status}", "response": {"status": status, **fields}}


def test_responses_only_model_uses_responses_api(server):
    usage = {
        "input_tokens": 2300,
        "input_tokens_details": {"cached_tokens": 2048, "cache_write_tokens": 0},
        "output_tokens": 9,
        "output_tokens_details": {"reasoning_tokens": 7},
    }
    model = serve_responses_only(
        server,
        {"type": "response.reasoning_summary_text.delta", "delta": "Hmm."},
        {"type": "response.output_text.delta", "delta": "{}"},
        build_final_event("completed", usage=usage),
    )
    history = ({"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"})
    prompt = Prompt("Be brief.", build_document(200), "Why?", history).attach_schema(SCHEMA)
    [_], [result] = complete(model, prompt), complete(model, prompt)
    assert (result.text, result.finish, result.reasoning_tokens) == ("{}", "stop", 7)
    assert result.usage == Usage(2300, 2048, 0, 9, result.usage.cost_usd)
    assert len(server.completions) == 1
    body = server.calls[-1].body
    assert (body["max_output_tokens"], body["store"]) == (50, False)
    assert body["reasoning"] == {"effort": "low"}
    assert body["text"]["format"] == {
        "type": "json_schema",
        "name": "reply",
        "schema": SCHEMA,
        "strict": True,
    }
    assert body["input"][2] == history[1]
    assert body["input"][3]["content"][0] == {
        "type": "input_text",
        "text": prompt.prefix,
        "prompt_cache_breakpoint": {"mode": "explicit"},
    }


@pytest.mark.parametrize(
    ("event", "outcome"),
    [
        (
            build_final_event("incomplete", incomplete_details={"reason": "max_output_tokens"}),
            "output_cap",
        ),
        (
            build_final_event("incomplete", incomplete_details={"reason": "content_filter"}),
            "blocked",
        ),
        (build_final_event("failed", error={"code": "server_error"}), "server_error"),
        ({"type": "error", "code": "context_length_exceeded", "message": "Long"}, "overflow"),
        ({"type": "response.in_progress"}, "broken_stream"),
    ],
)
def test_responses_api_outcomes(server, event, outcome):
    [result] = complete(serve_responses_only(server, event), QUESTION)
    assert (getattr(result, "finish", None) or result.error.kind) == outcome
