import pytest

from tests.models.dialects import RawResponse
from tests.models.mock_server import server  # noqa: F401
from tests.probe.test_checks import CHECK_NAMES, FakeServer


@pytest.fixture
def check(cli, request):
    mock = request.getfixturevalue("server")

    def run_check(respond, *arguments):
        mock.respond = respond
        return cli("check", "--model", "openai:served", "--base-url", f"{mock.url}/v1", *arguments)

    return run_check


def test_json_lists_checks_and_usage(check):
    result = check(FakeServer(), "--window", "4k", "--json")
    assert result.code == 0
    assert [(c["name"], c["status"]) for c in result.json["checks"]] == [
        (n, "pass") for n in CHECK_NAMES
    ]
    assert all(c["detail"] for c in result.json["checks"])
    assert result.json["usage"]["prompt_tokens"] > 7000
    assert result.json["usage"]["cost_usd"] is None
    assert "unknown price" in result.err


def test_failed_check_exits_1(check):
    result = check(FakeServer(truncates=True), "--window", "4k")
    assert result.code == 1
    assert "FAIL     no_silent_truncation" in result.out
    assert "4 passed, 1 failed, 0 unknown." in result.out


def test_unknown_status_exits_0(check):
    assert check(FakeServer(caches=None), "--window", "4k").code == 0


def test_unknown_window_is_input_error(check):
    result = check(FakeServer(), "--json")
    assert (result.code, result.json["error"]["kind"]) == (2, "unknown_window")


@pytest.mark.parametrize(
    ("reply", "code", "cause"),
    [
        (RawResponse(401, {"error": "Bad key"}), 3, "LEADLINE_API_KEY"),
        (RawResponse(404, {"error": "model 'served' not found"}), 2, "no model named served"),
        (RawResponse(200, "data: {oops\n\n"), 3, "does not follow the openai API"),
        (RawResponse(400, {"error": "\x1b[2Jtwo\nlines"}), 3, "two lines"),
    ],
)
def test_server_error_prints_one_line(check, reply, code, cause):
    result = check(lambda call: reply, "--window", "4k")
    assert (result.code, result.out) == (code, "")
    [line] = result.err.splitlines()
    assert cause in line
    assert "\x1b" not in result.err


def test_oversized_window_is_rejected_before_requests(check):
    result = check(lambda call: pytest.fail("sent"), "--window", "999m")
    assert (result.code, "to 16m" in result.err) == (2, True)


def test_rate_limited_long_prompt_is_incomplete(check):
    fake_server, busy = FakeServer(), RawResponse(429, {"error": {"message": "Slow down."}})
    result = check(lambda call: busy if call.tokens > 2000 else fake_server(call), "--window", "4k")
    assert (result.code, "0 failed" in result.out, "Incomplete" in result.out) == (1, True, True)
