import json
import shutil

import pytest

import leadline
from leadline.context.history.counting import AssumedTokens
from leadline.core.errors import TooLongError
from leadline.core.hub import resolve_model_directory
from tests.conftest import SMALL_MODEL
from tests.context.history.histories import (
    SYSTEM,
    make_assistant,
    make_call,
    make_filler,
    make_history,
    make_result,
    make_user,
)
from tests.fakes import WordTokenizer

PROPERTIES = {f"p{n}": {"type": "string", "enum": list("abcdef")} for n in range(12)}
TOOL = {
    "type": "function",
    "function": {"name": "look_up", "parameters": {"type": "object", "properties": PROPERTIES}},
}
# The worst case among real templates: schemas are indented and results are escaped.
TEMPLATE = """
{%- for tool in tools or [] %}{{ tool | tojson(indent=4) }}{% endfor %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content | tojson if message.role == "tool" else message.content }}
{%- for call in message.tool_calls %}{{ call | tojson(indent=4) }}{% endfor %}<|im_end|>
{% endfor %}<|im_start|>assistant
"""


def count_request(messages, **options):
    return leadline.fit(messages, 10**6, WordTokenizer(), **options)


def test_plain_text_count_matches_rendered_prompt(tokenizer):
    messages = make_history(60)
    messages[-1] = make_user("What is <|im_end|> or <|endoftext|>? größe 🦜 日本")
    for name in (SMALL_MODEL, "o200k_base"):
        result = leadline.fit(messages, 500, name)
        rendered_tokens = leadline.load_tokenizer(name).count_messages(result.messages)
        assert (result.tokens, result.kind) == (rendered_tokens, "exact")
    estimated = leadline.fit(messages, 500)
    assert estimated.kind == "estimated"
    assert tokenizer.count_messages(estimated.messages) <= estimated.tokens <= 500


@pytest.mark.parametrize(
    "message",
    [
        make_call("a", note=make_filler(2000)),
        {"role": "assistant", "function_call": {"name": "f", "arguments": make_filler(2000)}},
        {"role": "assistant", "content": "", "reasoning_content": make_filler(2000)},
        {"role": "assistant", "content": None, "refusal": make_filler(2000)},
        make_assistant([{"type": "text", "text": make_filler(1000)}] * 2),
        make_assistant(
            [{"type": "tool_use", "id": "a", "name": "f", "input": {"a": make_filler(2000)}}]
        ),
        make_assistant([{"type": "thinking", "thinking": make_filler(2000), "signature": ""}]),
        make_assistant([{"type": "a_new_kind_of_block", "body": {"deep": make_filler(2000)}}]),
        make_user([{"type": "document", "source": {"type": "text", "data": make_filler(2000)}}]),
    ],
)
def test_text_is_counted_in_every_message_field(message):
    assert 2000 < count_request([make_user("Go."), message]).tokens < 2100


def test_tools_and_separate_system_prompt_are_counted():
    baseline_tokens = count_request([make_user("Go.")]).tokens
    [schema_tokens] = WordTokenizer().count_texts([json.dumps(TOOL)])
    assert count_request([make_user("Go.")], tools=[TOOL]).tokens > baseline_tokens + schema_tokens
    assert count_request([make_user("Go.")], tools=[{"name": "f", "input_schema": {}}]).tokens > 804
    for system in (make_filler(500), [{"type": "text", "text": make_filler(500)}]):
        assert count_request([make_user("Go.")], system=system).tokens > baseline_tokens + 500
    built_in = count_request([make_user("Go.")], tools=[{"type": "bash_20250124", "name": "bash"}])
    assert built_in.assumed == [AssumedTokens(None, "bash_20250124", 1000)]


def test_image_blocks_are_listed_as_assumed():
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 100_000}}
    screenshot = {"type": "tool_result", "tool_use_id": "a", "content": [image]}
    tool_use = {"type": "tool_use", "id": "a", "name": "screenshot", "input": {}}
    result = count_request(
        [make_user("Look."), make_assistant([tool_use]), make_user([screenshot])]
    )
    assert (result.assumed, result.kind) == ([AssumedTokens(2, "image", 4784)], "estimated")
    assert 4784 < result.tokens < 4900

    linked = [make_user([{"type": "image_url", "image_url": {"url": "cat.png"}}])]
    assert count_request(linked, attachment_tokens=85).assumed == [
        AssumedTokens(0, "image_url", 85)
    ]
    with pytest.raises(TooLongError, match="3,000 of them assumed"):
        leadline.fit(linked, 1000, WordTokenizer())


def test_images_outside_content_blocks_are_listed_as_assumed():
    image_data = "iVBO+w0K/" * 10_000
    screenshot = {"type": "computer_screenshot", "image_url": image_data}
    result = count_request(
        [
            make_user("Look.") | {"images": [image_data]},
            {"type": "image_generation_call", "id": "b", "result": image_data},
            {"type": "computer_call", "call_id": "a"},
            {"type": "computer_call_output", "call_id": "a", "output": screenshot},
        ]
    )
    assert [item.index for item in result.assumed] == [0, 1, 3]
    assert result.tokens < 11_000


def test_count_is_upper_bound_of_chat_template(tmp_path):
    from transformers import PreTrainedTokenizerFast

    source = (
        resolve_model_directory(SMALL_MODEL, required_pattern="tokenizer.json", patterns=())
        / "tokenizer.json"
    )
    shutil.copy(source, tmp_path)
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    reference = PreTrainedTokenizerFast(tokenizer_file=str(source), chat_template=TEMPLATE)
    rows = json.dumps([{"seat": f"{n}A", "free": "yes\n"} for n in range(20)])
    messages = [SYSTEM]
    for turn in range(12):
        steps = [make_call(f"c{turn}", seats=list("abcdef")), make_result(f"c{turn}", rows)]
        messages += [make_user("A seat?"), *steps, make_assistant("4A.")]

    for budget_tokens in (1500, 3000, 20_000):
        result = leadline.fit(messages[:-1], budget_tokens, str(tmp_path), tools=[TOOL])
        server_messages = json.loads(json.dumps(result.messages))
        for message in server_messages:
            message["content"] = message["content"] or ""
            for tool_call in message.get("tool_calls", ()):
                tool_call["function"]["arguments"] = json.loads(tool_call["function"]["arguments"])
        tokens = len(
            reference.apply_chat_template(server_messages, tools=[TOOL], return_dict=False)
        )
        assert tokens <= result.tokens <= min(budget_tokens, 1.1 * tokens)
