import base64
import logging
import traceback
from contextlib import closing

import pytest

from leadline.core.errors import InputError
from leadline.models import load_model
from tests.models.dialects import RawResponse
from tests.models.mock_server import HOSTED, KEY, NAMES, QUESTION, MockServer, complete

CUSTOM_KEY = "own-key-9876543210"
AMBIENT = {
    "OPENAI_ORG_ID": "ambient-org",
    "OPENAI_PROJECT_ID": "ambient-project",
    "OPENAI_ADMIN_KEY": "ambient-admin",
    "OPENAI_CUSTOM_HEADERS": "X-Token: ambient\nAuthorization: Bearer ambient",
    "ANTHROPIC_AUTH_TOKEN": "ambient-token",
    "ANTHROPIC_CUSTOM_HEADERS": "X-Api-Key: ambient",
    "GOOGLE_API_KEY": "ambient-google",
    "GOOGLE_GENAI_USE_VERTEXAI": "true",
}


@pytest.mark.parametrize(
    ("kind", "host", "header", "value"),
    [
        ("openai", "api.openai.com", "authorization", f"Bearer {KEY}"),
        ("anthropic", "api.anthropic.com", "authorization", f"Bearer {KEY}"),
        ("gemini", "generativelanguage.googleapis.com", "x-goog-api-key", KEY),
    ],
)
def test_provider_receives_only_its_key(server, monkeypatch, kind, host, header, value):
    monkeypatch.setenv("LEADLINE_API_KEY", CUSTOM_KEY)
    monkeypatch.setenv(f"{kind.upper()}_API_KEY", f" {KEY}\n")
    model = server.load_model(kind)
    _ = model.limits, model.count(QUESTION), complete(model)
    assert {(call.headers["host"], call.headers[header]) for call in server.calls} == {
        (host, value)
    }
    assert CUSTOM_KEY not in str(server.calls)
    assert "placeholder" not in str(server.calls)


@pytest.mark.parametrize("kind", [*HOSTED, "ollama"])
@pytest.mark.parametrize("custom_key", ["", CUSTOM_KEY])
def test_custom_server_receives_no_provider_credentials(server, monkeypatch, kind, custom_key):
    for name, value in {**AMBIENT, "LEADLINE_API_KEY": custom_key}.items():
        monkeypatch.setenv(name, value)
    model = server.load_model(kind, base_url=server.url)
    _ = model.limits, model.count(QUESTION)
    assert complete(model)[0].finish == "stop"
    for call in server.calls:
        assert not any(secret in str(call) for secret in (KEY, "ambient", "placeholder"))
        assert (CUSTOM_KEY in str(call.headers)) == bool(custom_key)


@pytest.mark.parametrize(
    ("kind", "variable"),
    [
        ("openai", "OPENAI_BASE_URL"),
        ("anthropic", "ANTHROPIC_BASE_URL"),
        ("gemini", "GOOGLE_GEMINI_BASE_URL"),
    ],
)
def test_sdk_url_variable_sets_base_url(server, monkeypatch, kind, variable):
    monkeypatch.setenv(variable, server.url)
    model = server.load_model(kind)
    assert complete(model)[0].finish == "stop"
    assert model.setup.endpoint == server.url
    assert KEY not in str(server.calls)


@pytest.mark.parametrize(
    ("url", "gets_key"),
    [
        ("https://api.openai.com/v1/", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://api.openai.com@gateway.example/v1", False),
    ],
)
def test_provider_key_requires_provider_host(server, url, gets_key):
    complete(server.load_model("openai", base_url=url))
    assert (KEY in str(server.calls)) == gets_key


@pytest.mark.parametrize("kind", NAMES)
def test_echoed_key_is_redacted(server, monkeypatch, caplog, kind):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "leadline")
    monkeypatch.setenv("LEADLINE_API_KEY", KEY)
    model = server.load_model(kind)
    for status in (401, 403, 400, 500):
        server.set_responses(
            RawResponse(status, {"error": {"message": f"{'x' * 225} {KEY} is wrong"}})
        )
        error = complete(model)[0].error
        output = "".join(traceback.format_exception(error)) + repr(
            (model, model.setup, vars(model))
        )
        assert KEY[:10] not in output + caplog.text
        assert (error.kind == "bad_key") == (status in (401, 403))
        assert error.exit_code == 3


def test_gemini_status_400_names_key_variable(server):
    server.set_responses(
        RawResponse(400, {"error": {"message": "API key not valid.", "code": 400}})
    )
    assert "GEMINI_API_KEY" in str(complete(server.load_model("gemini"))[0].error)


def test_url_credentials_are_sent_and_redacted(server):
    url = server.url.replace("//", "//ann:p%40ssword@") + "/v1?token=query-secret"
    server.respond = lambda call: RawResponse(
        400, {"error": f"{call.query} p@ssword {call.headers}"}
    )
    model = server.load_model("compatible", base_url=url)
    output = repr((complete(model), model, model.setup, vars(model)))
    basic = base64.b64encode(b"ann:p@ssword").decode()
    assert not any(secret in output for secret in ("ssword", "query-secret", basic))
    [call] = server.completions
    assert (call.headers["authorization"], call.query) == (f"Basic {basic}", "token=query-secret")


@pytest.mark.parametrize("kind", NAMES)
def test_redirect_is_not_followed(server, kind):
    server.set_responses(RawResponse(307, "", [("location", f"{server.url}/elsewhere")]))
    assert complete(server.load_model(kind))[0].error.kind == "not_served"
    assert "/elsewhere" not in [call.path for call in server.calls]


@pytest.mark.parametrize("key", ["", "sk-left\nright", "sk-“quoted”"])
def test_invalid_key_raises_before_any_request(server, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    with pytest.raises(InputError, match="OPENAI_API_KEY") as raised:
        complete(server.load_model("openai"))
    assert "sk-" not in str(raised.value)
    assert server.calls == []


@pytest.mark.parametrize(
    "url",
    ["ftp://h", "http://", "http://ann:secret/x@h", "http://a b", "http://[::1", "http://a..b"],
)
def test_invalid_url_error_omits_url(url):
    with pytest.raises(InputError, match="`base_url` is not a URL") as raised:
        load_model("openai:m", base_url=url)
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://0.0.0.0:11434"),
        ("box:8080", "http://box:8080"),
        (":8080", "http://127.0.0.1:8080"),
        ("https://box/", "https://box"),
    ],
)
def test_ollama_host_is_parsed_like_ollama(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert repr(load_model("ollama:m")) == f"<ollama:m at {url}>"


def test_loopback_request_bypasses_proxy(monkeypatch):
    with closing(MockServer()) as target, closing(MockServer()) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        assert complete(target.load_model("ollama"))[0].finish == "stop"
    assert proxy.calls == []
