import re

import pytest

from leadline.core.errors import InputError, ModelError
from leadline.probe.checks import check
from tests.conftest import SMALL_MODEL
from tests.models.dialects import RawResponse, StreamResponse
from tests.models.mock_server import server  # noqa: F401

CHECK_NAMES = [
    "accepts_window",
    "no_silent_truncation",
    "counts_agree",
    "output_reserve",
    "prefix_cache",
]
OVERFLOW = RawResponse(400, {"error": {"code": "context_length_exceeded"}})


class FakeServer:
    """A correct server with perfect recall. Each argument injects one fault."""

    def __init__(
        self,
        window_tokens=4096,
        *,
        truncates=False,
        reports_full_usage=False,
        has_usage=True,
        visible_chars=None,
        caches=True,
        get_output=lambda cap_tokens: (cap_tokens, "output_cap"),
    ):
        vars(self).update({name: value for name, value in locals().items() if name != "self"})
        self.cached_prefixes = set()

    def __call__(self, call):
        text, tokens = call.text, call.tokens
        if tokens + call.max_output_tokens > self.window_tokens and not self.truncates:
            return OVERFLOW
        if tokens > self.window_tokens:
            text = text[-len(text) * self.window_tokens // tokens :]
            tokens = tokens if self.reports_full_usage else self.window_tokens
        prefix = call.text.partition("The closing")[0]
        cached_tokens = max(0, tokens - 40) if self.caches and prefix in self.cached_prefixes else 0
        self.cached_prefixes.add(prefix)
        markers = re.findall(r"password is (\w+)", text[-(self.visible_chars or len(text)) :])
        output_tokens, finish = (
            self.get_output(call.max_output_tokens) if "1, 2, 3" in text else (3, "stop")
        )
        return StreamResponse(
            (f"They are {' and '.join(markers)}.",),
            finish,
            prompt_tokens=tokens,
            cached_tokens=None if self.caches is None else cached_tokens,
            output_tokens=output_tokens,
            has_usage=self.has_usage,
        )


@pytest.fixture
def mock(request):
    return request.getfixturevalue("server")


def get_nonpassing_checks(mock, fake_server, kind="compatible", **options):
    mock.respond = fake_server
    report = check(mock.load_model(kind, **{"window_tokens": 4096, **options}))
    assert [result.name for result in report.checks] == CHECK_NAMES
    assert report.has_failed == any(result.status == "fail" for result in report.checks)
    return {result.name: result.status for result in report.checks if result.status != "pass"}


@pytest.mark.parametrize("kind", ["compatible", "ollama", "anthropic", "gemini"])
def test_correct_server_passes_with_nearly_full_window(mock, kind):
    assert get_nonpassing_checks(mock, FakeServer(), kind) == {}
    total_tokens = [
        call.tokens + call.max_output_tokens for call in mock.completions if call.tokens < 4096
    ]
    assert 0.97 * 4096 < max(total_tokens) <= 4096
    assert len(mock.completions) <= 7


def test_prompts_are_deterministic(mock):
    get_nonpassing_checks(mock, FakeServer())
    first = sorted(call.text for call in mock.completions)
    get_nonpassing_checks(mock, FakeServer())
    assert sorted(call.text for call in mock.completions[len(first) :]) == first


def test_truncation_past_window_fails_one_check(mock):
    assert get_nonpassing_checks(mock, FakeServer(truncates=True)) == {
        "no_silent_truncation": "fail"
    }


def test_truncation_inside_window_fails_two_checks(mock):
    statuses = get_nonpassing_checks(mock, FakeServer(512, truncates=True))
    assert statuses["accepts_window"] == statuses["no_silent_truncation"] == "fail"


def test_smaller_window_is_not_reported_as_truncation(mock):
    assert get_nonpassing_checks(mock, FakeServer(2048)) == {
        "accepts_window": "fail",
        "output_reserve": "unknown",
        "prefix_cache": "unknown",
    }


@pytest.mark.parametrize("kind", ["compatible", "ollama"])
def test_larger_window_passes(mock, kind):
    assert get_nonpassing_checks(mock, FakeServer(100_000), kind) == {}


def test_markers_detect_truncation_without_usage(mock):
    assert (
        get_nonpassing_checks(mock, FakeServer(truncates=True, has_usage=False))[
            "no_silent_truncation"
        ]
        == "fail"
    )


def test_markers_detect_truncation_with_false_usage(mock):
    fake_server = FakeServer(truncates=True, reports_full_usage=True)
    assert get_nonpassing_checks(mock, fake_server) == {"no_silent_truncation": "fail"}


def test_constant_usage_is_not_reported_as_truncation(mock):
    mock.set_responses(StreamResponse(prompt_tokens=10))
    statuses = get_nonpassing_checks(mock, mock.respond)
    assert [name for name, status in statuses.items() if status == "fail"] == ["counts_agree"]


def test_truncation_is_detected_with_wrong_tokenizer(mock):
    statuses = get_nonpassing_checks(mock, FakeServer(2000, truncates=True), tokenizer=SMALL_MODEL)
    assert statuses["no_silent_truncation"] == "fail"


def test_lost_marker_without_usage_fails_window_check(mock):
    fake_server = FakeServer(100_000, visible_chars=2000, has_usage=False)
    assert get_nonpassing_checks(mock, fake_server)["accepts_window"] == "fail"


@pytest.mark.parametrize(("visible_chars", "has_usage"), [(1, True), (1, False), (2000, True)])
def test_weak_model_fails_no_check(mock, visible_chars, has_usage):
    fake_server = FakeServer(
        100_000, visible_chars=visible_chars, has_usage=has_usage, get_output=lambda _: (5, "stop")
    )
    statuses = get_nonpassing_checks(mock, fake_server)
    assert set(statuses.values()) == {"unknown"}
    assert "output_reserve" in statuses


def test_wrong_tokenizer_fails_only_count_check(mock):
    statuses = get_nonpassing_checks(mock, FakeServer(), tokenizer=SMALL_MODEL)
    assert [name for name, status in statuses.items() if status == "fail"] == ["counts_agree"]


@pytest.mark.parametrize("output", [(100, "output_cap"), (900, "stop")])
def test_short_or_excess_output_fails_reserve_check(mock, output):
    assert get_nonpassing_checks(mock, FakeServer(get_output=lambda _: output)) == {
        "output_reserve": "fail"
    }


def test_cache_check_fails_only_on_reported_miss_of_cacheable_prefix(mock):
    assert get_nonpassing_checks(mock, FakeServer(caches=False)) == {"prefix_cache": "fail"}
    assert get_nonpassing_checks(mock, FakeServer(caches=None)) == {"prefix_cache": "unknown"}
    statuses = get_nonpassing_checks(mock, FakeServer(caches=False), "gemini", window_tokens=2048)
    assert statuses == {"prefix_cache": "unknown"}


def test_estimate_over_cost_limit_raises_before_first_request(mock):
    with pytest.raises(InputError, match=r"about \$\d.*`max_cost_usd`"):
        check(mock.load_model("anthropic"))
    assert mock.completions == []


def test_cost_is_below_estimate(mock):
    mock.respond = FakeServer()
    spent_usd = check(mock.load_model("anthropic", window_tokens=4096)).usage.cost_usd
    with pytest.raises(InputError, match="`max_cost_usd`"):
        check(mock.load_model("anthropic", window_tokens=4096), max_cost_usd=spent_usd)


def test_unresponsive_server_raises_error(mock):
    mock.set_responses(RawResponse(401, ""))
    with pytest.raises(ModelError, match="refused the key"):
        check(mock.load_model("compatible"))


def test_too_small_window_is_rejected(mock):
    with pytest.raises(InputError, match="`window_tokens` from 256"):
        check(mock.load_model("compatible", window_tokens=100))
