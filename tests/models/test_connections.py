"""Test each model object's credentials, and the environment's addresses, proxies and TLS."""

import logging
import shutil
import ssl
import subprocess
import sys
from dataclasses import asdict

import pytest

from leadline.core.errors import InputError
from leadline.models import ModelConfig, load_model
from tests.models.dialects import RawResponse, StreamResponse
from tests.models.mock_server import KEY, NAMES, MockServer, complete

TENANT_KEY = "tenant-key-0123456789"
TENANT_TOKEN = "tenant-token-abcdefghij"
TENANT = {"api_key": TENANT_KEY, "headers": {"X-Gateway-Auth": f"Bearer {TENANT_TOKEN}"}}


@pytest.mark.parametrize("kind", NAMES)
def test_each_model_sends_only_its_own_credentials(server, monkeypatch, kind):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-operator")
    monkeypatch.setenv("LEADLINE_API_KEY", KEY)
    tenant, operator = server.load_model(kind, **TENANT), server.load_model(kind)
    complete(tenant)
    tenant_calls, server.calls = server.calls, []
    complete(operator)
    for call in tenant_calls:
        assert TENANT_KEY in str(call.headers)
        assert call.headers["x-gateway-auth"] == f"Bearer {TENANT_TOKEN}"
    assert tenant_calls and KEY not in str(tenant_calls) and "org-operator" not in str(tenant_calls)
    assert KEY in str(server.calls) and "tenant" not in str(server.calls)


@pytest.mark.parametrize("kind", NAMES)
def test_credentials_appear_in_no_repr_log_error_or_setup(server, caplog, kind):
    caplog.set_level(logging.DEBUG)
    echo = {"error": {"message": f"Bad request from {TENANT_KEY} with {TENANT_TOKEN}"}}
    server.set_responses(RawResponse(400, echo))
    model = server.load_model(kind, **TENANT)
    [failure] = complete(model)
    assert "Bad request from [hidden] with [hidden]" in str(failure.error)
    shown = (model, vars(model), asdict(model.setup), failure, caplog.text, ModelConfig(**TENANT))
    assert TENANT_KEY not in repr(shown) and TENANT_TOKEN not in repr(shown)


def test_only_secret_headers_are_redacted_from_responses(server):
    server.set_responses(StreamResponse((f"Acme Corporation: {TENANT_TOKEN}",)))
    headers = TENANT["headers"] | {"X-Title": "Acme Corporation"}
    [result] = complete(server.load_model("compatible", headers=headers))
    assert result.text == "Acme Corporation: [hidden]"


def test_empty_api_key_does_not_fall_back_to_environment(server):
    with pytest.raises(InputError, match="`api_key` is not set"):
        complete(server.load_model("openai", api_key=""))
    assert server.calls == []


@pytest.mark.parametrize(
    "headers", [{"X-Key": "sec\r\nret"}, {"Bad secret": "a"}, {"Host": "a"}, {"a": 1}, ["secret"]]
)
def test_invalid_headers_are_rejected_without_quoting(headers):
    with pytest.raises(InputError, match="`headers`") as caught:
        load_model("ollama:a", headers=headers)
    assert "sec" not in str(caught.value)


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("[::1]", "http://[::1]:11434"),
        ("::1", "http://[::1]:11434"),
        ("[::1]:8080", "http://[::1]:8080"),
        (' "gpu-box" ', "http://gpu-box:11434"),
        ("gpu-box/ollama", "http://gpu-box:11434/ollama"),
        (":8080", "http://127.0.0.1:8080"),
        ("https://gpu-box", "https://gpu-box"),
        ("ollama.com", "https://ollama.com"),
    ],
)
def test_ollama_host_is_parsed_as_ollama_does(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert repr(load_model("ollama:a")) == f"<ollama:a at {url}>"


@pytest.mark.parametrize(
    ("name", "variable", "version"),
    [
        ("gemini-3.8-flash", "", "v1"),
        ("gemini-flash-latest", "", "v1beta"),
        ("gemini-3.8-flash", "beta", "v1beta"),
        ("gemini-flash-latest", "v1alpha", "v1alpha"),
    ],
)
def test_gemini_api_version(server, monkeypatch, name, variable, version):
    monkeypatch.setenv("GOOGLE_GENAI_API_VERSION", variable)
    server.routes[f"/{version}/models/{name}"] = {"inputTokenLimit": 5000}
    model = server.load_model("gemini", name=f"gemini:{name}")
    assert (model.limits.window_tokens, complete(model)[0].finish) == (5000, "stop")
    assert {call.path.split("/")[1] for call in server.calls} == {version}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to create a certificate")
def test_loopback_https_uses_certificate_file_and_skips_proxy(monkeypatch, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    arguments = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    tls_server, proxy = MockServer(context), MockServer()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("https_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    try:
        assert complete(tls_server.load_model("ollama"))[0].text == "The answer."
    finally:
        tls_server.close()
        proxy.close()


@pytest.mark.parametrize(
    ("variable", "value", "expected"),
    [
        ("all_proxy", "socks5://user:secret@{address}", "SOCKS proxy, which requires the socksio"),
        ("all_proxy", "ftp://user:secret@{address}", "proxy is not an http, https or socks5 URL"),
        ("SSL_CERT_FILE", "absent.pem", "Check SSL_CERT_FILE"),
    ],
)
def test_unusable_environment_is_named(server, monkeypatch, variable, value, expected):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv(variable, value.format(address=server.url.removeprefix("http://")))
    with pytest.raises(InputError, match=expected) as caught:
        complete(server.load_model("openai"))
    assert "secret" not in str(caught.value)
