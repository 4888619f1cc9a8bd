"""Test Bedrock's messages, gateways' reasoning fields and unknown formats."""

from itertools import pairwise

import pytest

from leadline.core.errors import InputError
from tests.context.history.histories import make_assistant, make_filler, make_user
from tests.context.history.test_fitting import fit


def make_bedrock_turn(call_id):
    call = {"toolUseId": call_id, "name": "look_up", "input": {"note": make_filler(30)}}
    result = {"toolUseId": call_id, "content": [{"json": {"seats": make_filler(30)}}]}
    return [
        {"role": "user", "content": [{"text": "A seat?"}]},
        {"role": "assistant", "content": [{"toolUse": call}]},
        {"role": "user", "content": [{"toolResult": result}, {"cachePoint": {"type": "default"}}]},
        {"role": "assistant", "content": [{"text": "Take 4A."}]},
    ]


def list_ids(message, key):
    return [block[key]["toolUseId"] for block in message["content"] if key in block]


@pytest.mark.parametrize("strategy", ["window", "summary", "retrieve"])
def test_bedrock_history_stays_valid_at_every_budget(strategy):
    messages = [message for call_id in "abcd" for message in make_bedrock_turn(call_id)]
    for budget_tokens in range(80, 640, 20):
        fitted = fit(messages, budget_tokens, strategy=strategy, pinned=["Use euros."])
        assert fitted.tokens <= budget_tokens
        assert [m["role"] for m in fitted.messages] == ["user", "assistant"] * (
            len(fitted.messages) // 2
        )
        assert all(isinstance(message["content"], list) for message in fitted.messages)
        for first, second in pairwise([{"content": []}, *fitted.messages]):
            assert list_ids(first, "toolUse") == list_ids(second, "toolResult")


def test_bedrock_attachments_and_reasoning_are_counted():
    reasoning = {"reasoningText": {"text": make_filler(200), "signature": "x" * 400}}
    messages = [
        {"role": "user", "content": [{"image": {"format": "png", "source": {"bytes": b"\x89"}}}]},
        {"role": "assistant", "content": [{"reasoningContent": reasoning}, {"text": "A cat."}]},
    ]
    result = fit(messages, 10_000, attachment_tokens=1000)
    assert [(item.type, item.tokens) for item in result.assumed] == [
        ("image", 1000),
        ("thinking", 101),
    ]
    assert result.tokens > 1301


@pytest.mark.parametrize(
    ("key", "block"),
    [
        ("thinking_blocks", {"type": "thinking", "thinking": make_filler(300), "signature": "s"}),
        ("reasoning_details", {"type": "reasoning.text", "text": make_filler(300)}),
        ("reasoning_details", {"type": "reasoning.encrypted", "data": "x" * 1200}),
    ],
)
def test_gateway_reasoning_fields_are_counted(key, block):
    question, answer = make_user("Why?"), make_assistant("Because.")
    base_tokens = fit([question, answer], 1000).tokens
    assert fit([question, {**answer, key: [block]}], 1000).tokens >= base_tokens + 300


@pytest.mark.parametrize(
    "block", [{"type": "tool-call", "toolCallId": "a"}, {"functionResponse": {"name": "f"}}]
)
def test_unknown_tool_block_is_refused(block):
    with pytest.raises(InputError, match=r"index 1 .* unknown format"):
        fit([make_user("Why?"), {"role": "assistant", "content": [block]}], 1000)


@pytest.mark.parametrize("strategy", ["window", "summary", "retrieve"])
def test_empty_history_fits_any_budget(strategy):
    result = fit([], 1, strategy=strategy)
    assert (result.messages, result.dropped, result.tokens) == ([], [], 0)
