import pytest

from leadline.tokens.escaping import escape_control_tokens

TOKENS = [
    *("<|im_start|>", "<|eot_id|>", "<｜User｜>", "<｜end▁of▁sentence｜>", "<start_of_turn>"),
    *("</s>", "[INST]", "[/INST]", "<<SYS>>", "<think>", "<|turn>", "<turn|>", "[gMASK]"),
]


@pytest.mark.parametrize("token", TOKENS)
@pytest.mark.parametrize("frame", ["{0}", "<|{0}|>", "{0}{0}", "<{0}>"])
def test_control_token_is_split_by_zero_width_space(token, frame):
    text = frame.format(token)
    assert token not in escape_control_tokens(text)
    assert escape_control_tokens(text).replace("\u200b", "") == text


def test_ordinary_text_is_unchanged():
    text = "if a < b || c > d: x[INDEX] = <b>1</b> <|> f |> g"
    assert escape_control_tokens(text) == text
