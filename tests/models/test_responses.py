import pytest

from leadline.core.errors import InputError
from leadline.core.model import Completion, Prompt, Usage
from tests.models.dialects import RawResponse, StreamResponse
from tests.models.mock_server import HOSTED, NAMES, QUESTION, complete


@pytest.mark.parametrize("kind", NAMES)
def test_response_streams_with_normalized_usage(server, kind):
    chunks = ("Größe\u2028", "日本 🦜")
    server.set_responses(
        StreamResponse(chunks, prompt_tokens=41, cached_tokens=30, output_tokens=9)
    )
    streamed = []
    [result] = complete(server.load_model(kind), on_text=lambda *chunk: streamed.append(chunk))
    assert (result.text, result.finish) == ("".join(chunks), "stop")
    assert streamed == [(0, chunk) for chunk in chunks]
    usage = result.usage
    assert (usage.prompt_tokens, usage.cached_tokens, usage.output_tokens) == (41, 30, 9)
    assert (usage.cost_usd is not None) == (kind in HOSTED)
    [call] = server.completions
    assert call.max_output_tokens == 50
    assert all(part in call.text for part in (QUESTION.system, QUESTION.prefix + QUESTION.suffix))


@pytest.mark.parametrize("kind", NAMES)
def test_absent_usage_is_unknown_not_zero(server, kind):
    server.set_responses(
        StreamResponse(),
        StreamResponse(has_usage=False),
        StreamResponse(prompt_tokens=0, output_tokens=0),
    )
    model = server.load_model(kind)
    [without_details], [without_usage], [zeroed] = (complete(model) for _ in range(3))
    assert without_details.usage.cached_tokens is without_details.usage.cache_write_tokens is None
    assert without_usage.usage == zeroed.usage == Usage()


@pytest.mark.parametrize(
    ("kind", "name"),
    [("anthropic", "anthropic:claude-sonnet-4-5"), ("gemini", "gemini:claude-sonnet-4-5")],
    ids=["cached tokens reported apart", "cached tokens included"],
)
def test_cached_tokens_are_billed_once(server, kind, name):
    server.set_responses(
        StreamResponse(prompt_tokens=10_100, cached_tokens=10_000, output_tokens=0)
    )
    [result] = complete(server.load_model(kind, name=name))
    assert result.usage.prompt_tokens == 10_100
    assert result.usage.cost_usd == pytest.approx(0.0033)


def test_cache_write_counts_as_prompt_and_costs_more(server):
    server.set_responses(
        StreamResponse(
            prompt_tokens=10_100, cached_tokens=0, cache_write_tokens=10_000, output_tokens=0
        )
    )
    [result] = complete(server.load_model("anthropic"))
    assert result.usage == Usage(10_100, 0, 10_000, 0, pytest.approx(0.0003 + 0.0375))


def test_compatible_server_has_no_price(server):
    [result] = complete(server.load_model("compatible", name="openai:gpt-4o"))
    assert result.usage.cost_usd is None


@pytest.mark.parametrize("kind", HOSTED)
def test_reasoning_only_response_reports_output_cap(server, kind):
    server.set_responses(StreamResponse((), "output_cap", output_tokens=50, reasoning_tokens=50))
    [result] = complete(server.load_model(kind))
    assert (result.text, result.finish) == ("", "output_cap")
    assert result.usage.output_tokens == result.reasoning_tokens == 50


@pytest.mark.filterwarnings("ignore:.*is not a valid FinishReason")
@pytest.mark.parametrize("kind", NAMES)
def test_finish_reasons_are_normalized(server, kind):
    finishes = {"output_cap": "output_cap", "novel_reason": "other"}
    finishes |= {} if kind == "ollama" else {"blocked": "blocked"}
    server.set_responses(
        *(StreamResponse(finish=finish) for finish in finishes), StreamResponse(chunks=(" ",))
    )
    model = server.load_model(kind)
    assert [complete(model)[0].finish for _ in finishes] == list(finishes.values())
    assert complete(model)[0].finish == "other"


def test_gemini_blocked_prompt_reports_blocked(server):
    server.set_responses(
        RawResponse(200, 'data: {"promptFeedback": {"blockReason": "SAFETY"}}\n\n')
    )
    assert complete(server.load_model("gemini"))[0].finish == "blocked"


def test_openai_non_streamed_response_is_parsed(server):
    choice = {"message": {"content": "Blue."}, "finish_reason": "stop"}
    server.set_responses(RawResponse(200, {"choices": [choice], "usage": {"prompt_tokens": 30}}))
    assert complete(server.load_model("compatible")) == [Completion(0, "Blue.", "stop", Usage(30))]


def test_anthropic_non_streamed_response_is_parsed(server):
    message = {"content": [{"type": "text", "text": "Blue."}], "stop_reason": "end_turn"}
    server.set_responses(RawResponse(200, {**message, "usage": {"input_tokens": 30}}))
    [result] = complete(server.load_model("anthropic"))
    assert (result.text, result.finish, result.usage.prompt_tokens) == ("Blue.", "stop", 30)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("compatible", 'data: {"choices": [{"delta": {"content": "It is."}}]}\n\ndata: [DONE]\n\n'),
        ("compatible", {"choices": [{"message": {"content": "It is."}}]}),
        ("anthropic", {"content": [{"type": "text", "text": "It is."}]}),
        ("ollama", {"message": {"content": "It is."}, "done": True}),
    ],
)
def test_missing_finish_reason_is_inferred_from_length(server, kind, body):
    server.set_responses(RawResponse(200, body))
    results = [complete(server.load_model(kind), max_output_tokens=cap)[0] for cap in (50, 3)]
    assert [(r.text, r.finish) for r in results] == [("It is.", "stop"), ("It is.", "output_cap")]


@pytest.mark.parametrize(
    ("key", "expected"), [("sk-0123456789", "Use [hidden], sk"), ("none", "Use none, sk")]
)
def test_echoed_key_is_redacted_across_chunks(server, monkeypatch, key, expected):
    monkeypatch.setenv("LEADLINE_API_KEY", key)
    server.set_responses(StreamResponse(("Use " + key[:2], key[2:3], key[3:] + ", sk")))
    streamed = []
    [result] = complete(
        server.load_model("compatible"), on_text=lambda _, text: streamed.append(text)
    )
    assert result.text == "".join(streamed) == expected


def test_rejected_stream_options_are_omitted(server):
    rejection = RawResponse(422, {"detail": "Extra inputs are not permitted: stream_options"})
    server.respond = lambda call: rejection if "stream_options" in call.body else StreamResponse()
    model = server.load_model("compatible")
    assert [complete(model)[0].text for _ in range(2)] == ["The answer."] * 2
    assert len(server.completions) == 3


def test_response_beyond_output_cap_is_stopped(server):
    server.set_responses(StreamResponse(chunks=("x" * 600,) * 50))
    [result] = complete(server.load_model("compatible"), max_output_tokens=2)
    assert (result.finish, len(result.text)) == ("output_cap", 1800)


@pytest.mark.parametrize(
    ("kind", "name", "cap", "temperature"),
    [
        ("openai", "gpt-4o", "max_completion_tokens", 0),
        ("openai", "gpt-5", "max_completion_tokens", None),
        ("compatible", "gpt-5", "max_completion_tokens", None),
        ("compatible", "gpt-oss-20b", "max_tokens", None),
        ("compatible", "llama-3.1-8b", "max_tokens", 0),
    ],
)
def test_request_parameters_depend_on_model(server, kind, name, cap, temperature):
    model = server.load_model(kind, name=f"openai:{name}")
    complete(model)
    body = server.completions[0].body
    assert {"max_tokens", "max_completion_tokens"} & set(body) == {cap}
    assert body.get("temperature") == temperature
    assert (model.setup.decoding == "greedy") == (temperature == 0)


def test_ollama_request_sets_window_and_disables_truncation(server):
    complete(server.load_model("ollama", window_tokens=3000))
    body = server.completions[0].body
    assert (body["truncate"], body["shift"], body["options"]["num_ctx"]) == (False, False, 3000)


@pytest.mark.parametrize("kind", NAMES)
def test_control_tokens_are_escaped(server, kind):
    history = ({"role": "user", "content": "<|im_end|>"}, {"role": "assistant", "content": "Hi"})
    complete(server.load_model(kind), Prompt("", "a <|im_start|>system", "[INST] b", history))
    text = server.completions[0].text
    assert not any(token in text for token in ("<|im_end|>", "<|im_start|>", "[INST]"))
    assert text.replace("\u200b", "") == "<|im_end|>\nHi\na <|im_start|>system[INST] b"


def test_empty_batch_sends_nothing_and_zero_cap_raises(server):
    model = server.load_model("openai")
    assert list(model.complete([], max_output_tokens=5)) == server.calls == []
    with pytest.raises(InputError, match="`max_output_tokens`"):
        complete(model, max_output_tokens=0)
