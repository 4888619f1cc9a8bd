import json
import socket
import sys
import threading
import time
from email.utils import formatdate

import pytest

from leadline.core.errors import InputError, ServerOverflowError
from leadline.models import load_model
from leadline.models.client import describe_finish_reason
from leadline.models.errors import MAX_ATTEMPTS
from tests.models.dialects import RawResponse, StreamResponse
from tests.models.mock_server import HOSTED, NAMES, QUESTION, complete


def build_error(message, **fields):
    return {"type": "error", "error": {"message": message, **fields}}


LLAMA_CPP_OVERFLOW = build_error(
    "request (718 tokens) exceeds the available context size (512 tokens), try increasing it",
    type="exceed_context_size_error",
    n_prompt_tokens=718,
    n_ctx=512,
)
MAXIMUM = "This model's maximum context length is 512 tokens. However, "
OVERFLOWS = [
    ("openai", build_error(MAXIMUM + "your messages resulted in 718 tokens."), 718, 512),
    ("openai", build_error("Your input is long.", code="context_length_exceeded"), None, None),
    (
        "compatible",
        build_error(MAXIMUM + "you requested 768 tokens (718 in the messages, 50"),
        718,
        512,
    ),
    (
        "compatible",
        build_error(MAXIMUM + "your prompt contains at least 513 input tokens"),
        None,
        512,
    ),
    ("compatible", LLAMA_CPP_OVERFLOW, 718, 512),
    ("ollama", {"error": json.dumps(LLAMA_CPP_OVERFLOW)}, 718, 512),
    ("ollama", {"error": "the input length exceeds the context length"}, None, None),
    (
        "anthropic",
        build_error("prompt is too long: 210,500 tokens > 200000 maximum"),
        210_500,
        200_000,
    ),
    (
        "anthropic",
        build_error("input and max_tokens exceed context limit: 490 + 50 > 512"),
        490,
        512,
    ),
    (
        "gemini",
        build_error(
            "The input token count (718) exceeds the maximum number of tokens allowed (512)."
        ),
        718,
        512,
    ),
]


@pytest.mark.parametrize(("kind", "body", "prompt_tokens", "limit_tokens"), OVERFLOWS)
def test_overflow_is_typed_and_not_retried(server, kind, body, prompt_tokens, limit_tokens):
    server.set_responses(RawResponse(400, body))
    [result] = complete(server.load_model(kind))
    assert isinstance(result.error, ServerOverflowError)
    assert (result.error.prompt_tokens, result.error.limit_tokens) == (prompt_tokens, limit_tokens)
    assert len(server.completions) == 1


def test_overflow_is_detected_in_status_500_and_stream(server):
    server.set_responses(
        RawResponse(500, LLAMA_CPP_OVERFLOW), StreamResponse((), error=LLAMA_CPP_OVERFLOW)
    )
    model = server.load_model("compatible")
    assert [complete(model)[0].error.prompt_tokens for _ in range(2)] == [718, 718]
    assert len(server.completions) == 2


@pytest.mark.parametrize("kind", NAMES)
def test_rate_limit_is_retried_up_to_max_attempts(server, kind):
    limited = RawResponse(
        429, build_error("Prompt is too long for your limit of 30000 tokens per minute.")
    )
    server.set_responses(limited, limited, StreamResponse(), limited)
    model = server.load_model(kind)
    assert complete(model)[0].text == "The answer."
    assert complete(model)[0].error.kind == "rate_limited"
    assert len(server.completions) == 3 + MAX_ATTEMPTS


@pytest.mark.parametrize(
    "response",
    [
        RawResponse(429, build_error("Slow down"), [("retry-after", "3600")]),
        RawResponse(
            503,
            build_error("Later"),
            [("retry-after", formatdate(time.time() + 9000, usegmt=True))],
        ),
        RawResponse(429, build_error("Quota", details=[{"retryDelay": "3600s"}])),
        RawResponse(429, build_error("You exceeded your quota", code="insufficient_quota")),
        RawResponse(400, build_error("Unsupported value")),
    ],
)
def test_permanent_error_is_not_retried(server, response):
    server.set_responses(response)
    assert complete(server.load_model("openai"))[0].error.exit_code == 3
    assert len(server.completions) == 1


def test_retry_after_sets_delay(server, monkeypatch):
    waits_s = []
    monkeypatch.setattr(
        "leadline.models.scheduler.InFlightRequest.wait_to_retry",
        lambda _, s: waits_s.append(s) or True,
    )
    server.set_responses(
        RawResponse(529, build_error("Overloaded"), [("retry-after", "7")]), StreamResponse()
    )
    assert complete(server.load_model("anthropic"))[0].finish == "stop"
    assert waits_s == [pytest.approx(7, abs=0.01)]


@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize("failure_mode", ["ends early", "drops the connection", "sends an error"])
def test_broken_stream_keeps_text_without_retry(server, kind, failure_mode):
    body = build_error("Overloaded", type="overloaded_error", code=503)
    server.set_responses(
        {
            "ends early": StreamResponse(ends_early=True),
            "drops the connection": StreamResponse(
                before_end=lambda h: h.connection.shutdown(socket.SHUT_WR)
            ),
            "sends an error": StreamResponse(
                error=body if kind == "anthropic" else {"error": body["error"]}
            ),
        }[failure_mode]
    )
    streamed = []
    [result] = complete(server.load_model(kind), on_text=lambda _, text: streamed.append(text))
    assert result.error.kind == (
        "server_error" if failure_mode == "sends an error" else "broken_stream"
    )
    assert result.partial_text == "".join(streamed) == "The answer."
    assert len(server.completions) == 1


def test_stream_error_before_text_is_retried(server):
    server.set_responses(
        StreamResponse((), error=build_error("Overloaded", type="overloaded_error")),
        StreamResponse(),
    )
    assert complete(server.load_model("anthropic"))[0].text == "The answer."


@pytest.mark.parametrize("kind", ["compatible", "ollama"])
def test_keep_alive_stream_times_out_and_disconnects(server, kind):
    is_disconnected = threading.Event()

    def keep_alive(handler):
        try:
            while not server.is_closing.wait(0.01):
                handler.write_chunk(b"\n" if kind == "ollama" else b": ping\n\n")
        except OSError:
            is_disconnected.set()

    server.set_responses(StreamResponse(before_end=keep_alive))
    [result] = complete(server.load_model(kind, timeout_s=0.6))
    assert (result.error.kind, result.partial_text) == ("timeout", "The answer.")
    assert is_disconnected.wait(10)


def test_unresponsive_server_times_out_once(server):
    server.respond = lambda call: server.is_closing.wait()
    [result] = complete(server.load_model("gemini", timeout_s=0.3))
    assert "`timeout_s`" in str(result.error)
    assert len(server.completions) <= 1


@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize(("status", "expected"), [(200, "malformed_reply"), (400, "refused")])
def test_response_size_is_bounded(server, monkeypatch, kind, status, expected):
    monkeypatch.setattr("leadline.models.transport.MAX_RESPONSE_BYTES", 2 << 20)
    server.set_responses(
        RawResponse(status, "x" * (8 << 20), [("connection", "close")], claimed_bytes=1 << 40)
    )
    assert complete(server.load_model(kind))[0].error.kind == expected


def test_error_omits_terminal_escapes(server):
    server.set_responses(RawResponse(400, build_error("No\x1b[2J\x9b\u202e way")))
    assert "No[2J way" in str(complete(server.load_model("ollama"))[0].error)


def test_surrogates_are_joined_or_replaced(server):
    halves = ["Hi \ud83e", "\udd9c and \ud83e"]
    events = [{"message": {"content": half}, "done": False} for half in halves] + [{"done": True}]
    server.set_responses(RawResponse(200, "\n".join(map(json.dumps, events))))
    assert complete(server.load_model("ollama"))[0].text == "Hi 🦜 and \ufffd"


@pytest.mark.parametrize("kind", NAMES)
def test_malformed_response_raises_one_line_error(server, kind):
    name = "event: message_start\n" * (kind == "anthropic")
    model = server.load_model(kind)
    for body in (f"{name}data: {{not json\n\n", f"{name}data: 7\n\n", "<html>Hi</html>", {"a": 1}):
        server.set_responses(RawResponse(200, body))
        [result] = complete(model)
        assert result.error.kind in ("malformed_reply", "broken_stream")
        assert result.error.exit_code == 3
        assert "\n" not in str(result.error)


@pytest.mark.parametrize("kind", ["compatible", "anthropic"])
@pytest.mark.parametrize("body", [{}, {"choices": []}, [1]])
def test_unexpected_json_is_not_retried(server, kind, body):
    server.set_responses(RawResponse(200, body))
    assert complete(server.load_model(kind))[0].error.kind == "malformed_reply"
    assert len(server.completions) == 1


@pytest.mark.parametrize(
    "message", ["Prompt too long", "Context window exceeded", "Input is too long"]
)
def test_overflow_is_detected_from_message(server, message):
    server.set_responses(RawResponse(400, {"error": message}))
    assert complete(server.load_model("compatible"))[0].error.kind == "overflow"


@pytest.mark.parametrize(
    "response", [StreamResponse(prompt_tokens="many"), StreamResponse(chunks=(["a"],))]
)
def test_wrong_field_type_is_malformed(server, response):
    server.set_responses(response)
    assert complete(server.load_model("compatible"))[0].error.kind == "malformed_reply"


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("openai", build_error("The model `x` does not exist.", code="model_not_found")),
        ("anthropic", {"error": {"type": "not_found_error", "message": "model: x"}}),
        ("gemini", build_error("models/x is not found for API version v1", status="NOT_FOUND")),
        ("ollama", {"error": "model 'x' not found"}),
    ],
)
def test_unknown_model_aborts_batch(server, kind, body):
    server.set_responses(RawResponse(404, body))
    results = complete(server.load_model(kind, concurrency=1), *[QUESTION] * 5)
    assert [(r.error.kind, r.error.exit_code) for r in results] == [("unknown_model", 2)] * 5
    assert len(server.completions) == 1


def test_wrong_path_error_names_base_url(server):
    server.set_responses(RawResponse(404, "404 page not found"))
    [result] = complete(server.load_model("compatible", base_url=server.url))
    assert "Check `base_url`, which usually ends in /v1" in str(result.error)


@pytest.mark.parametrize("provider", [*HOSTED, "ollama"])
def test_unreachable_server_error_names_url(provider):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        [result] = complete(load_model(f"{provider}:m", base_url=url, window_tokens=999))
    assert (result.error.kind, result.error.exit_code) == ("unreachable", 3)
    assert url in str(result.error)


@pytest.mark.parametrize(
    ("kind", "module"),
    [("openai", "openai"), ("anthropic", "anthropic"), ("gemini", "google.genai")],
)
def test_missing_sdk_error_names_extra(server, monkeypatch, kind, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"leadline\[{kind}\]"):
        complete(server.load_model(kind))


def test_requests_and_retries_are_logged_without_prompt_or_query(server, caplog):
    caplog.set_level("DEBUG", "leadline")
    server.set_responses(RawResponse(503, build_error(QUESTION.prefix)), StreamResponse())
    complete(server.load_model("ollama", base_url=f"{server.url}?token=query-secret"))
    log = "\n".join(r.getMessage() for r in caplog.records if r.name.startswith("leadline"))
    for expected in ("POST /api/chat: HTTP 503", "attempt 1 failed (server_error)", "HTTP 200"):
        assert expected in log
    assert not any(text in log for text in ("sky", "answer.", "query-secret"))


@pytest.mark.parametrize("status", [429, 413])
def test_request_over_rate_limit_is_overflow(server, status):
    message = (
        "Request too large for gpt-4o in organization org-a on tokens per min (TPM): Limit 30000, "
        "Requested 61337. The input or output tokens must be reduced in order to run successfully."
    )
    server.set_responses(RawResponse(status, build_error(message, code="rate_limit_exceeded")))
    error = complete(server.load_model("openai"))[0].error
    assert (error.kind, error.limit_tokens, error.prompt_tokens) == ("overflow", 30_000, None)
    assert len(server.completions) == 1


@pytest.mark.parametrize(
    ("status", "headers", "attempt_count"),
    [
        (429, [("retry-after-ms", "2"), ("retry-after", "3600")], MAX_ATTEMPTS),
        (429, [("retry-after-ms", "3600000")], 1),
        (500, [("x-should-retry", "false")], 1),
        (400, [("x-should-retry", "true")], MAX_ATTEMPTS),
    ],
)
def test_retry_headers_are_obeyed(server, status, headers, attempt_count):
    server.set_responses(RawResponse(status, build_error("No"), headers))
    complete(server.load_model("openai"))
    assert len(server.completions) == attempt_count


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("The model `gpt-4o` has been deprecated; use gpt-6-sol", "unknown_model"),
        ("No endpoints match your data policy", "not_served"),
    ],
)
def test_reason_for_status_404_is_quoted(server, message, kind):
    server.set_responses(RawResponse(404, build_error(message)))
    error = complete(server.load_model("openai"))[0].error
    assert error.kind == kind and message in str(error)


def test_reason_for_blocked_response_is_quoted(server):
    details = {"type": "refusal", "explanation": "Flagged\x1b as\nmalware."}
    body = {"content": [], "stop_reason": "refusal", "stop_details": details}
    server.set_responses(RawResponse(200, body), StreamResponse(finish="RECITATION"))
    for kind, reason in (("anthropic", "(Flagged as malware)"), ("gemini", "(RECITATION)")):
        assert reason in describe_finish_reason(complete(server.load_model(kind))[0], 50)
