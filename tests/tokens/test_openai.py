import threading

import pytest
import tiktoken
from hypothesis import given

from leadline.core.errors import InputError, ModelError
from leadline.tokens import load_tokenizer
from tests.tokens.test_huggingface import LONG_TEXTS


@pytest.mark.parametrize("name", ["o200k_base", "cl100k_base"])
@given(LONG_TEXTS)
def test_counts_match_tiktoken(name, text):
    expected = len(tiktoken.get_encoding(name).encode_ordinary(text))
    assert load_tokenizer(name).count_texts([text]) == [expected]


def test_parallel_count_matches_tiktoken():
    text = "".join(f"Clause {number} of the größe 日本 deed. " for number in range(20_000))
    expected = len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))
    assert load_tokenizer("gpt-4o").count_texts([text]) == [expected]


def test_control_token_is_counted_as_text():
    assert load_tokenizer("o200k_base").count_texts(["<|endoftext|>"]) == [7]


@pytest.mark.parametrize("character", [" ", "a"])
def test_long_character_run_is_counted(character):
    [tokens] = load_tokenizer("o200k_base").count_texts([character * 1_000_000])
    assert 5_000 < tokens < 200_000


def test_count_messages_adds_frame_tokens():
    messages = [{"role": "system", "content": "Hello"}, {"role": "user", "content": "Hello"}]
    assert load_tokenizer("o200k_base").count_messages(messages) == 2 * (3 + 1 + 1) + 3


def test_unknown_name_raises_input_error():
    with pytest.raises(InputError, match="o200k_base"):
        load_tokenizer("tiktoken:no-such-model")


@pytest.mark.parametrize("hangs", [True, False])
def test_download_timeout_or_bad_checksum_raises_model_error(monkeypatch, tmp_path, hangs):
    test_finished = threading.Event()

    def download_file(url):
        test_finished.wait(30 * hangs)
        return b"<html>Sign in to use this network.</html>"

    monkeypatch.setattr("tiktoken.load.read_file", download_file)
    monkeypatch.setattr("leadline.tokens.openai._DOWNLOAD_TIMEOUT_S", 0.1 if hangs else 30)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    with pytest.raises(ModelError, match="TIKTOKEN_CACHE_DIR"):
        load_tokenizer("p50k_base")
    test_finished.set()
