"""A loopback server that implements every provider's API, and its fixtures."""

import json
import re
import threading
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import pytest

from leadline.core.model import Prompt
from leadline.models import errors, load_model
from tests.models.dialects import RawResponse, StreamResponse, build_frames

KEY = "sk-test-0123456789abcdef"
NAMES = {
    "openai": "openai:gpt-4o",
    "anthropic": "anthropic:claude-sonnet-4-5",
    "gemini": "gemini:gemini-2.5-flash",
    "compatible": "openai:served",
    "ollama": "ollama:served",
}
HOSTED = ("openai", "anthropic", "gemini")
QUESTION = Prompt("Be brief.", "The sky is blue.\n", "What colour is the sky?")
_DIALECTS = {
    "/chat/completions": "openai",
    "/v1/messages": "anthropic",
    ":streamGenerateContent": "gemini",
    "/api/chat": "ollama",
}
_URLS = Path(__file__).resolve().parents[2] / ".servers" / "urls.json"


def build_document(sentence_count, topic="ship"):
    """Build a text of ten tokens per sentence, for the mock and for real tokenizers."""
    return f"The {topic} came in to the port at dawn. " * sentence_count


@dataclass
class Call:
    path: str
    query: str
    headers: dict
    body: dict | None
    connection: object = None

    @property
    def dialect(self):
        return next((name for end, name in _DIALECTS.items() if self.path.endswith(end)), None)

    @property
    def text(self):
        return "\n".join(_iter_texts(self.body))

    @property
    def tokens(self):
        return len(re.findall(r"\w+|\S", self.text)) + 10

    @property
    def max_output_tokens(self):
        names = "max_tokens|max_completion_tokens|maxOutputTokens|num_predict"
        return int(re.search(rf'"(?:{names})": (\d+)', json.dumps(self.body))[1])


def _iter_texts(value, key=None):
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _iter_texts(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _iter_texts(inner, key)
    elif key in ("content", "text"):
        yield value


class MockServer(ThreadingHTTPServer):
    """`respond` handles completions. `routes` maps other paths to a response or a callable."""

    request_queue_size = 128

    def __init__(self, tls_context=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls_context:
            self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.server_port}"
        self.calls = []
        self.routes = {}
        self.respond = lambda call: StreamResponse()
        self.is_closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    @property
    def completions(self):
        return [call for call in self.calls if call.dialect and call.text]

    def set_responses(self, *responses):
        """Send `responses` in order, then repeat the last one."""
        remaining = list(responses)
        self.respond = lambda call: remaining.pop(0) if len(remaining) > 1 else remaining[0]

    def load_model(self, kind, **options):
        if kind not in HOSTED:
            url = self.url + "/v1" * (kind == "compatible")
            options = {"base_url": url, "window_tokens": 100_000, **options}
        return load_model(options.pop("name", NAMES[kind]), **options)

    def close(self):
        self.is_closing.set()
        self.shutdown()
        self.socket.close()

    def handle_error(self, request, client_address):
        """Ignore errors: clients disconnect deliberately."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        path, _, query = self.path.partition("?")
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(path, query, headers, json.loads(data) if data else None, self.connection)
        self.server.calls.append(call)
        response = self.server.routes.get(path, RawResponse(404, "page not found"))
        if call.dialect and call.text:
            response = self.server.respond
        response = response(call) if callable(response) else response
        if isinstance(response, StreamResponse):
            self._send_stream(call, response)
        else:
            self._send_raw(
                response if isinstance(response, RawResponse) else RawResponse(200, response)
            )

    do_POST = do_GET

    def write_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *arguments):
        pass

    def _send_raw(self, raw):
        is_text = isinstance(raw.body, str)
        data = (raw.body if is_text else json.dumps(raw.body)).encode()
        kind = "text/event-stream" if is_text else "application/json"
        length = raw.claimed_bytes or len(data)
        self._send_headers(
            raw.status, [("content-type", kind), ("content-length", length), *raw.headers]
        )
        self.wfile.write(data)

    def _send_stream(self, call, response):
        if response.prompt_tokens is None:
            response = replace(response, prompt_tokens=call.tokens)
        text, end = build_frames(call.dialect, response)
        self._send_headers(
            200, [("content-type", "text/event-stream"), ("transfer-encoding", "chunked")]
        )
        for frame in text:
            self.write_chunk(frame)
        if response.before_end:
            response.before_end(self)
        for frame in [*end, b""]:
            self.write_chunk(frame)

    def _send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()


@pytest.fixture
def server(monkeypatch):
    """Route every request to the mock. The Host header keeps the original destination."""
    mock = MockServer()
    send, direct = httpx2.HTTPTransport.handle_request, httpx2.HTTPTransport(verify=False)

    def redirect_request(transport, request):
        if request.url.host != "127.0.0.1" or request.url.port == 11434:
            request.url = request.url.copy_with(
                scheme="http", host="127.0.0.1", port=mock.server_port
            )
        return send(direct, request)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", redirect_request)
    monkeypatch.setattr(errors, "INITIAL_BACKOFF_S", 0.001)
    for provider in HOSTED:
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", KEY)
    for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    yield mock
    mock.close()
    direct.close()


@pytest.fixture
def real_servers():
    if not _URLS.is_file():
        pytest.skip("needs real llama.cpp and Ollama: run .ci/servers start")
    return json.loads(_URLS.read_text())


def complete(model, *prompts, max_output_tokens=50, **options):
    results = model.complete(prompts or [QUESTION], max_output_tokens=max_output_tokens, **options)
    return sorted(results, key=lambda result: result.index)
