import pytest

from leadline.core.errors import InputError
from leadline.core.model import Prompt, parse_token_length


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("4096", 4096), ("4k", 4096), ("1M", 1_048_576), ("4,096", 4096), (" 1.5k ", 1536)],
)
def test_parse_token_length(text, tokens):
    assert parse_token_length(text) == tokens


@pytest.mark.parametrize("text", ["", "0", "-4", "4.096", "1,5k", "k", "nan", "9" * 400])
def test_parse_token_length_rejects_invalid_text(text):
    with pytest.raises(InputError, match="4k"):
        parse_token_length(text)


def test_prompt_converts_to_messages():
    history = ({"role": "assistant", "content": "Hello"},)
    assert [m["content"] for m in Prompt("S", "P", "Q", history).messages] == ["S", "Hello", "PQ"]
    assert Prompt("", "P", "Q").messages == [{"role": "user", "content": "PQ"}]
