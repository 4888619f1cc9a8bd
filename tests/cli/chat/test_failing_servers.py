"""Timeouts and dropped connections, for each adapter, in `ask` and `chat`."""

import json
import socket

import pytest

from leadline.models.scheduler import InFlightRequest
from tests.answering.corpora import QUESTION, write_contract
from tests.models.dialects import StreamResponse
from tests.models.mock_server import HOSTED, NAMES, server  # noqa: F401

# ruff: noqa: F811

PARTIAL_TEXT = "It is reported"


def build_failing_handler(server, failure):
    def wait_until_closed(_):
        server.is_closing.wait()

    def drop_connection(handler):
        handler.connection.shutdown(socket.SHUT_RDWR)

    if failure == "hangs at once":
        return wait_until_closed
    return lambda call: StreamResponse(
        (PARTIAL_TEXT,), before_end=drop_connection if failure == "drops" else wait_until_closed
    )


@pytest.mark.parametrize("kind", NAMES)
@pytest.mark.parametrize("failure", ["hangs at once", "hangs in mid-response", "drops"])
def test_partial_response_is_kept_and_error_kind_is_reported(
    cli, run_chat, server, tmp_path, monkeypatch, kind, failure
):
    record_activity = InFlightRequest._record_activity

    def record_stale_activity(request, text):
        record_activity(request, text)
        request.last_activity_time -= 60 * (text == PARTIAL_TEXT and failure != "drops")

    monkeypatch.setattr(InFlightRequest, "_record_activity", record_stale_activity)
    server.respond = build_failing_handler(server, failure)
    flags = [write_contract(tmp_path, 5), "--fast", "--json", "--model", NAMES[kind]]
    flags += ["--window", "8k", "--timeout", 0.05 if failure == "hangs at once" else 60]
    if kind not in HOSTED:
        flags += ["--base-url", server.url + "/v1" * (kind == "compatible")]
    (questions := tmp_path / "questions.txt").write_text(f"{QUESTION}\nWho pays?")

    results = [
        cli("ask", QUESTION, *flags),
        cli("ask", "--questions", questions, *flags),
        run_chat(QUESTION, *flags),
    ]
    rows = [json.loads(line) for result in results for line in result.out.splitlines()]
    expected_text = "" if failure == "hangs at once" else PARTIAL_TEXT
    expected_kind = "broken_stream" if failure == "drops" else "timeout"
    assert [(row.get("answer", ""), row["error"]["kind"]) for row in rows] == [
        (expected_text, expected_kind)
    ] * 4
    assert [result.code for result in results] == [3, 3, 1 if expected_text else 3]
    if expected_text:
        [history] = run_chat("/history", "--continue", "--fast", "--json").rows
        assert [turn["answer"] for turn in history["turns"]] == [PARTIAL_TEXT]
