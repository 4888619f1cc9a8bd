import copy
import gzip
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import leadline
from leadline.core.errors import InputError, TooLongError
from tests.context.history.histories import (
    SYSTEM,
    as_anthropic,
    find_protocol_errors,
    make_assistant,
    make_call,
    make_filler,
    make_history,
    make_result,
    make_user,
)
from tests.fakes import FakeModel, WordTokenizer

TOKENIZER = WordTokenizer()


def fit(messages, budget_tokens, **options):
    return leadline.fit(messages, max_prompt_tokens=budget_tokens, tokenizer=TOKENIZER, **options)


def test_fit_drops_tool_call_with_its_result():
    messages = [
        make_user("A seat?"),
        make_call("a", note=make_filler(60)),
        make_result("a"),
        make_assistant("Take 4A."),
    ]
    result = fit(messages, 60)
    assert result.messages == [messages[0], messages[3]]
    assert (result.dropped, result.dropped_indices) == (messages[1:3], [1, 2])


def test_fit_returns_copy_of_history_within_budget():
    function = {"role": "function", "name": "look_up", "content": "Free."}
    messages = [SYSTEM, make_user("A seat?"), make_assistant("Checking."), function]
    before = copy.deepcopy(messages)
    result = fit(messages, 1_000_000)
    assert result.messages == messages == before
    assert result.messages is not messages
    assert result.dropped == result.notes == []


def test_too_long_error_reports_needed_and_available_tokens():
    with pytest.raises(TooLongError, match=r"126 tokens.* 100 ") as raised:
        fit([{"role": "system", "content": make_filler(80)}, make_user(make_filler(40))], 100)
    assert (raised.value.needed_tokens, raised.value.available_tokens) == (126, 100)


def test_history_may_fill_budget_exactly():
    messages = make_history(30, tokens=40)
    tokens = TOKENIZER.count_messages(messages)
    assert (fit(messages, tokens).messages, fit(messages, tokens).tokens) == (messages, tokens)
    assert fit(messages, tokens - 1).dropped


def test_tokenized_length_is_bounded_by_budget():
    class RecordingTokenizer(WordTokenizer):
        chars = 0

        def count_texts(self, texts):
            self.chars += sum(map(len, texts))
            return super().count_texts(texts)

    tokenizer = RecordingTokenizer()
    messages = make_history(1000, tokens=400)
    assert leadline.fit(messages, 8000, tokenizer).tokens <= 8000
    assert tokenizer.chars < sum(len(message["content"]) for message in messages) / 10

    tokenizer.chars = 0
    pasted = [make_user("A long line. " * 1_500_000), make_assistant("Read."), make_user("Next?")]
    assert leadline.fit(pasted, 1000, tokenizer).dropped_indices == [0, 1]
    assert tokenizer.chars < 100_000


@pytest.mark.parametrize("strategy", ["window", "summary"])
def test_prefix_is_stable_across_stateless_calls(strategy):
    history = make_history(300, tokens=30)
    prompts = [fit(history[:end], 2000, strategy=strategy) for end in range(120, 280, 2)]
    prefix_change_count = sum(
        b.messages[: len(a.messages)] != a.messages for a, b in pairwise(prompts)
    )
    assert 0 < prefix_change_count <= len(prompts) / 7
    assert all(len(a.dropped) <= len(b.dropped) for a, b in pairwise(prompts))
    assert all(1000 < result.tokens <= 2000 for result in prompts)


def test_step_zero_keeps_all_messages_that_fit():
    for turns in range(100, 110):
        assert fit(make_history(turns), 1000, step=0).tokens > 1000 - 25


def test_pinned_index_keeps_position_and_response():
    messages = make_history(100)
    assert fit(messages, 200, pinned=[3]).messages[:3] == [SYSTEM, messages[3], messages[4]]


def test_pinned_text_is_added_only_if_missing():
    requirement = "Never  mention prices!"
    messages = [SYSTEM, make_user(requirement), make_assistant("Fine."), *make_history(50)[1:]]
    assert fit(messages, 10_000, pinned=[requirement]).messages == messages
    for result in (
        fit(messages, 200, pinned=[requirement]),
        fit(make_history(1), 200, pinned=requirement),
    ):
        assert result.messages[0] is SYSTEM
        assert requirement in result.messages[1]["content"]
        assert not find_protocol_errors(result.messages)


def test_later_system_message_is_kept_unless_in_every_turn():
    later = {"role": "developer", "content": "Answer in French."}
    messages = make_history(100)
    assert later in fit([*messages[:5], later, *messages[5:]], 200).messages
    interleaved = [
        m for message in messages for m in ([later] * (message["role"] == "user") + [message])
    ]
    assert fit(interleaved, 200).messages[-2:] == [later, messages[-1]]


def test_system_prompt_after_greeting_is_kept():
    system = {"role": "system", "content": make_filler(100)}
    assert (
        fit([make_assistant("Welcome!"), system, *make_history(100)[1:]], 200).messages[0] is system
    )


def test_tool_call_sequence_keeps_question_thinking_and_last_result():
    steps = [
        m for n in range(60) for m in (make_call(f"c{n}"), make_result(f"c{n}", make_filler(50)))
    ]
    system, messages = as_anthropic([SYSTEM, make_user("Book it."), *steps])
    messages[1]["content"].insert(0, {"type": "thinking", "thinking": "Hmm.", "signature": "abcd"})
    result = fit(messages, 800, system=system)
    assert result.messages[:3] == messages[:3]
    assert result.messages[-2:] == messages[-2:]
    assert result.dropped
    assert not find_protocol_errors(result.messages)


def test_leading_greeting_is_dropped_only_for_anthropic():
    messages = [make_assistant("Welcome!"), make_user("Hello.")]
    assert fit(messages, 100).messages == messages
    result = fit(messages, 100, system="Be brief.")
    assert result.messages == messages[1:]
    assert "before the first user message" in result.notes[0]


def test_unpaired_calls_and_results_are_dropped_with_notes():
    messages = [
        make_result("x"),
        make_user("One?"),
        make_call("a", "b"),
        make_result("a"),
        make_assistant("Yes."),
        make_user("2?"),
    ]
    result = fit(messages, 1000)
    assert result.dropped_indices == [0, 2, 3]
    assert len(result.notes) == 2
    with pytest.raises(InputError, match="index 1 is a tool result without its call"):
        fit([make_user("One?"), make_result("x")], 1000)


def test_responses_api_items_are_grouped():
    def make_turn(n):
        return [
            make_user(f"Question {n}?"),
            {"type": "reasoning", "summary": [], "encrypted_content": "x" * 40},
            {"type": "function_call", "call_id": f"c{n}", "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": f"c{n}", "output": make_filler(30)},
            make_assistant("Done."),
        ]

    for budget_tokens in range(100, 600, 20):
        selected = fit([item for n in range(9) for item in make_turn(n)], budget_tokens).messages
        kinds = "".join(
            {"reasoning": "r", "function_call": "c"}.get(m.get("type"), "") or "o" * ("output" in m)
            for m in selected
        )
        assert kinds == "rco" * (len(kinds) // 3)


@pytest.mark.parametrize(
    ("call_item", "result_item"),
    [
        ({"type": "shell_call", "call_id": "a"}, {"type": "shell_call_output", "call_id": "a"}),
        (
            {"type": "local_shell_call", "call_id": "a"},
            {"type": "local_shell_call_output", "id": "a"},
        ),
        (
            {"type": "tool_search_call", "call_id": "a"},
            {"type": "tool_search_output", "call_id": "a"},
        ),
        ({"type": "mcp_approval_request", "id": "a"}, {"type": "mcp_approval_response"}),
    ],
)
def test_responses_api_call_types_keep_their_results(call_item, result_item):
    messages = [
        make_user("Go."),
        call_item | {"action": make_filler(200)},
        result_item,
        make_assistant("Done."),
    ]
    assert fit(messages, 1000).messages == messages
    assert fit(messages, 150).dropped_indices == [1, 2]


def test_sdk_objects_are_returned_unchanged():
    from anthropic.types import ToolUseBlock
    from openai.types.chat import ChatCompletionMessage

    sdk_message = ChatCompletionMessage(**make_call("a", note=make_filler(300)))
    result = fit([make_user("A seat?"), sdk_message, make_result("a")], 1000)
    assert result.messages[1] is sdk_message
    block = ToolUseBlock(type="tool_use", id="a", name="f", input={"note": make_filler(300)})
    answer = make_user([{"type": "tool_result", "tool_use_id": "a", "content": "Free."}])
    assert (
        min(result.tokens, fit([make_user("A?"), make_assistant([block]), answer], 1000).tokens)
        > 300
    )


def test_model_supplies_counter_and_caps_budget():
    model = FakeModel(window_tokens=1000, input_cap_tokens=700)
    assert 600 < leadline.fit(make_history(99), 5000, model=model, step=0).tokens <= 700
    assert (
        500
        < leadline.fit(make_history(99), model=model, max_output_tokens=400, step=0).tokens
        <= 600
    )
    assert not model.batches


def build_nested_value(wrap):
    value = "The core."
    for _ in range(20_000):
        value = wrap(value)
    return value


def test_deep_nesting_raises_input_error():
    schema = build_nested_value(lambda inner: {"type": "object", "properties": {"a": inner}})
    blocks = build_nested_value(lambda inner: [{"type": "text", "text": inner}])
    use = {"type": "tool_use", "id": "a", "name": "f", "input": schema}
    for messages, options in [
        (make_history(1), {"tools": [{"name": "f", "input_schema": schema}]}),
        (make_history(1), {"system": blocks}),
        ([make_user(blocks)], {}),
        ([make_user("Go."), make_assistant([use])], {}),
    ]:
        with pytest.raises(InputError, match="levels deep"):
            fit(messages, 1000, **options)


@pytest.mark.parametrize(
    ("messages", "options", "message"),
    [
        (None, {}, "list of messages"),
        (make_history(1), {"pinned": [1.5]}, "no message 1.5"),
        ("Hello", {}, "list of messages"),
        (["Hello"], {}, "index 0 cannot be read"),
        ([{"content": "Hello"}], {}, "lacks 'role'"),
        ([{"role": "human", "content": "Hi"}], {}, "'human' is not a role"),
        ([{"role": "user", "parts": ["Hi"]}], {}, "parts"),
        ([make_user([7])], {}, "index 0 cannot be read"),
        (make_history(1), {"pinned": [9]}, "no message 9"),
        (make_history(1), {"strategy": "newest"}, "window, summary, retrieve"),
        (make_history(1), {"tools": [print]}, "tools"),
        (make_history(1), {"step": 1}, "step"),
        (make_history(1), {"max_prompt_tokens": 0}, "positive"),
        (make_history(1), {"max_prompt_tokens": None}, "no limit"),
        (make_history(1), {"tokenizer": len}, "not a tokenizer"),
    ],
)
def test_invalid_arguments_raise_input_error(messages, options, message):
    with pytest.raises(InputError, match=message):
        leadline.fit(messages, **{"max_prompt_tokens": 100, "tokenizer": TOKENIZER} | options)


@st.composite
def generate_history(draw):
    sizes = st.integers(1, 60)
    messages = [SYSTEM]
    for turn in range(draw(st.integers(1, 12))):
        messages.append(make_user(f"Question {turn} {make_filler(draw(sizes))}"))
        for step in range(draw(st.integers(0, 3))):
            ids = [f"c{turn}_{step}_{n}" for n in range(draw(st.integers(1, 3)))]
            messages += [
                make_call(*ids),
                *(make_result(call_id, make_filler(draw(sizes))) for call_id in ids),
            ]
        messages.append(make_assistant(f"Reply {turn} {make_filler(draw(sizes))}"))
    return messages[:-1]


@given(
    generate_history(),
    st.integers(20, 1500),
    st.sampled_from(["window", "summary", "retrieve"]),
    st.booleans(),
    st.lists(st.integers(0, 99), max_size=2),
)
def test_arbitrary_history_fits_without_protocol_errors(
    history, budget_tokens, strategy, is_anthropic, pins
):
    system, messages = as_anthropic(history) if is_anthropic else (None, history)
    before = copy.deepcopy(messages)
    pinned = [pin % len(messages) for pin in pins]
    options = {"system": system, "strategy": strategy, "pinned": pinned}
    try:
        result = fit(messages, budget_tokens, **options)
    except TooLongError as error:
        assert error.needed_tokens > budget_tokens
        budget_tokens = error.needed_tokens
        result = fit(messages, budget_tokens, **options)
    assert messages == before
    assert not find_protocol_errors(result.messages)
    assert fit(result.messages, 10**6, system=system).tokens == result.tokens <= budget_tokens
    question = max(i for i, message in enumerate(messages) if "Question" in str(message))
    assert not {question, len(messages) - 1, *pinned} & set(result.dropped_indices)
    original_messages = [
        message for message in result.messages if any(message is m for m in messages)
    ]
    assert original_messages == [
        m for i, m in enumerate(messages) if i not in result.dropped_indices
    ]


def test_real_agent_chats_fit_without_protocol_errors(shared):
    with gzip.open(shared / "data/chats/chats.jsonl.gz") as file:
        chats = [json.loads(line)["messages"] for line in file][::10]
    trimmed_count = 0
    for messages in chats:
        for budget_tokens in range(1500, 6000, 250):
            try:
                result = leadline.fit(messages, budget_tokens, "o200k_base")
            except TooLongError as error:
                assert error.needed_tokens > budget_tokens
                continue
            assert result.tokens <= budget_tokens
            assert not find_protocol_errors(result.messages)
            assert (result.messages[0], result.messages[-1]) == (messages[0], messages[-1])
            trimmed_count += bool(result.dropped)
    assert trimmed_count > 50
