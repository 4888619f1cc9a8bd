"""Test that reasoning stays out of answers, and how its effort reaches each provider."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import leadline
from leadline.core.errors import InputError
from leadline.core.model import Prompt
from leadline.models.client import ModelClient
from leadline.models.reasoning import ReasoningFilter, is_reasoning_model
from tests.models.dialects import RawResponse, StreamResponse
from tests.models.mock_server import NAMES, QUESTION, complete

THINKING_DETAILS = {"capabilities": ["completion", "thinking"]}


def stream_text(model, prompt=QUESTION):
    chunks = []
    [result] = complete(model, prompt, on_text=lambda _, text: chunks.append(text))
    return result, "".join(chunks)


@pytest.mark.parametrize(
    ("text", "may_start_in_reasoning", "answer"),
    [
        ("<think>NOT FOUND?</think>\n\nBlue.", False, "Blue."),
        ("\n[THINK]Hmm.[/THINK]Blue.", False, "Blue."),
        ("<think></think>Write </think> last.", True, "Write </think> last."),
        ("A long line of reasoning, then NONE.</think>\nBlue.", True, "Blue."),
        ("No reasoning in this rather long answer.", True, None),
        ("Wrap it in <think> and </think>.", False, None),
        (" <thin", False, None),
        ("[1] Blue.", False, None),
    ],
)
@given(cuts=st.sets(st.integers(0, 50)))
def test_filter_is_independent_of_chunk_boundaries(text, may_start_in_reasoning, answer, cuts):
    reasoning = ReasoningFilter(QUESTION, may_start_in_reasoning=may_start_in_reasoning)
    starts = [0, *sorted(cuts)]
    chunks = [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    streamed = "".join(map(reasoning.add_text, chunks)) + reasoning.finish_response("stop")
    assert streamed == reasoning.answer == (answer or text)


@pytest.mark.parametrize("kind", NAMES)
def test_inline_reasoning_is_removed(server, kind):
    server.set_responses(StreamResponse(("<thi", "nk>NOT FOUND?</th", "ink>\n", "Blue.")))
    result, streamed = stream_text(server.load_model(kind))
    assert (result.text, streamed, result.finish) == ("Blue.", "Blue.", "stop")


def test_unopened_tag_is_removed_and_then_expected(server):
    server.set_responses(StreamResponse(("NOT FOUND?", "</think>", "\nBlue.")))
    model = server.load_model("compatible")
    assert stream_text(model)[0].text == "Blue."
    assert stream_text(model)[1] == "Blue."
    assert stream_text(server.load_model("compatible", name="openai:Qwen/QwQ-32B"))[1] == "Blue."


def test_tag_quoted_from_document_is_kept(server):
    server.set_responses(StreamResponse(("It ends with </think>.",)))
    prompt = Prompt("", "Reasoning ends with </think>.", "How does it end?")
    assert complete(server.load_model("compatible"), prompt)[0].text == "It ends with </think>."


@pytest.mark.parametrize(("name", "text"), [("served", "<think>It is"), ("deepseek-r1", "It is")])
def test_reasoning_cut_by_output_cap_is_no_answer(server, name, text):
    server.set_responses(StreamResponse((text,), finish="output_cap"))
    result, streamed = stream_text(server.load_model("compatible", name=f"openai:{name}"))
    assert (result.text, streamed, result.finish) == ("", "", "output_cap")


def test_separate_reasoning_field_releases_answer_at_once(server):
    events = [{"reasoning_content": "Hmm."}, {"content": "Blue"}]
    body = "".join(f'data: {{"choices": [{{"delta": {event}}}]}}\n\n' for event in events)
    server.set_responses(RawResponse(200, body.replace("'", '"')))
    result, streamed = stream_text(server.load_model("compatible", name="openai:deepseek-r1"))
    assert (result.error.kind, streamed) == ("broken_stream", "Blue")


def test_reasoning_does_not_decide_status_of_answer(server, tmp_path):
    file = tmp_path / "terms.txt"
    file.write_text("The buyer pays within thirty days.")
    answer_text = "The buyer pays within thirty days [1]."
    server.set_responses(StreamResponse(("<think>NOT FOUND? Or 90 days?</think>", answer_text)))
    model, corpus = server.load_model("compatible"), leadline.Corpus.open(file, fast=True)
    answer = leadline.ask("When does the buyer pay?", corpus, model)
    assert (answer.status, answer.answer) == ("answered", answer_text)


@pytest.mark.parametrize(
    ("name", "template", "expected"),
    [
        ("Qwen/Qwen3-8B", None, True),
        ("Qwen/Qwen3-4B-Instruct-2507", None, False),
        ("served", "{% if add_generation_prompt %}assistant<think>\n{% endif %}", True),
        ("served", "{{ text.split('<think>') }}{% if add_generation_prompt %}a{% endif %}", False),
        ("served", "{% if enable_thinking %}a{% endif %}", True),
    ],
)
def test_is_reasoning_model(name, template, expected):
    assert is_reasoning_model(name, template) == expected


@pytest.mark.parametrize(
    ("effort", "think", "temperature", "output_tokens"),
    [(None, None, None, 8192), ("low", "low", None, 8192), ("none", False, 0, 2048)],
)
def test_ollama_thinking_model_keeps_sampling_and_gets_reserve(
    server, effort, think, temperature, output_tokens
):
    server.routes["/api/show"] = THINKING_DETAILS
    model = server.load_model("ollama", window_tokens=16_384, reasoning_effort=effort)
    complete(model)
    body = server.completions[0].body
    assert (body.get("think"), body["options"].get("temperature")) == (think, temperature)
    assert ModelClient(model).limits.output_tokens == output_tokens
    assert ModelClient(model, max_output_tokens=99).limits.output_tokens == 99


def test_ollama_without_thinking_levels_gets_boolean(server):
    rejection = RawResponse(400, {"error": 'think value "low" is not supported for this model'})
    server.respond = lambda call: StreamResponse() if call.body["think"] is True else rejection
    assert complete(server.load_model("ollama", reasoning_effort="low"))[0].finish == "stop"


def build_thinking_config(temperature=None, **fields):
    config = {"maxOutputTokens": 8000, "thinkingConfig": fields}
    return {"generationConfig": config | ({} if temperature is None else {"temperature": 0})}


@pytest.mark.parametrize(
    ("name", "effort", "expected"),
    [
        ("openai:gpt-6-sol", "high", {"reasoning_effort": "high"}),
        ("anthropic:claude-sonnet-5-5", "none", {"thinking": {"type": "disabled"}}),
        (
            "anthropic:claude-sonnet-5-5",
            "low",
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
        ),
        (
            "anthropic:claude-haiku-4-5",
            "medium",
            {"thinking": {"type": "enabled", "budget_tokens": 4000}},
        ),
        ("gemini:gemini-3.8-flash", "none", build_thinking_config(thinking_level="MINIMAL")),
        (
            "gemini:gemini-2.5-flash",
            "low",
            build_thinking_config(temperature=0, thinking_budget=2000),
        ),
    ],
)
def test_effort_is_sent_in_provider_form(server, name, effort, expected):
    model = server.load_model(name.partition(":")[0], name=name, reasoning_effort=effort)
    complete(model, max_output_tokens=8000)
    assert {key: server.completions[0].body.get(key) for key in expected} == expected
    assert model.setup.decoding.endswith(f"reasoning_effort={effort}")


def test_vllm_disables_reasoning_through_template(server):
    server.routes["/v1/models"] = {"data": [{"id": "Qwen3-8B", "max_model_len": 8192}]}
    complete(server.load_model("compatible", name="openai:Qwen3-8B", reasoning_effort="none"))
    body = server.completions[0].body
    assert (body["chat_template_kwargs"]["enable_thinking"], body["temperature"]) == (False, 0)
    assert "reasoning_effort" not in body


def test_invalid_effort_is_rejected():
    with pytest.raises(InputError, match="`reasoning_effort` must be one of none, low"):
        leadline.load_model("ollama:a", reasoning_effort="extreme")


def test_streaming_resumes_for_server_that_hides_reasoning(server):
    model, chunks = server.load_model("compatible", name="openai:gpt-oss-20b"), []
    for _ in range(2):
        complete(model, on_text=lambda _, text: chunks.append(text))
    assert chunks == ["The answer.", "The ", "answer."]


def test_failed_capability_request_is_not_repeated_for_each_prompt(server):
    server.routes["/api/show"] = RawResponse(503, "")
    model = server.load_model("ollama")
    assert [model.uses_reasoning for _ in range(3)] == [False] * 3
    assert len(server.calls) == 1
