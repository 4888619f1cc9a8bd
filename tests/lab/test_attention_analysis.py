"""`leadline lab attention`: its prompts, and its weights against the full attention matrix."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from leadline.engine import loading
from leadline.lab import attention_capture
from leadline.lab.attention_analysis import build_needle_prompt
from tests.engine.tiny import build_tiny_model, sample_tokens


@pytest.mark.parametrize("family", ["llama", "gemma2", "mistral", "gpt2"])
def test_last_token_attention_matches_full_matrix(family, monkeypatch):
    monkeypatch.setattr(attention_capture, "_CHUNK_TOKENS", 32)
    model, token_ids = build_tiny_model(family), sample_tokens(90, seed=0)
    kernel = model.config._attn_implementation
    weights, logits = attention_capture.compute_last_token_attention(model, token_ids, int)
    assert model.config._attn_implementation == kernel
    model.set_attn_implementation("eager")
    with torch.no_grad():
        expected = model(torch.tensor([token_ids]), output_attentions=True)
    rows = torch.stack([layer[0, :, -1] for layer in expected.attentions])
    assert_close(weights, rows, atol=1e-4, rtol=1e-3)
    assert_close(logits, expected.logits[0, -1], atol=1e-4, rtol=1e-3)
    sample = attention_capture.measure_attention(model, token_ids, 70, int)
    assert_close(torch.tensor(sample.on_first), rows[..., :4].sum(-1), atol=1e-4, rtol=1e-3)
    assert_close(torch.tensor(sample.on_needle), rows[..., 70], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("depth", [0, 0.5, 1])
@pytest.mark.parametrize("tokens", [64, 1000])
def test_needle_prompt_has_exact_length_and_repeats_stem(tokenizer, tokens, depth):
    token_ids, needle_pos = build_needle_prompt(tokenizer, tokens, depth, "seed")
    assert len(token_ids) == tokens
    assert token_ids[needle_pos - 6 : needle_pos] == token_ids[-6:]
    assert tokenizer.decode([token_ids[needle_pos]]).strip().istitle()
    assert needle_pos > 4
    assert abs(needle_pos - depth * tokens) < 45


@pytest.fixture(scope="module")
def model(tmp_path_factory, tokenizer):
    directory = tmp_path_factory.mktemp("models") / "a<b>&c"
    sizes = {"hidden_size": 8, "vocab_size": tokenizer.backend.get_vocab_size()}
    build_tiny_model(max_position_embeddings=256, **sizes).save_pretrained(directory)
    tokenizer.backend.save(str(directory / "tokenizer.json"))
    return directory


def test_run_fits_window_and_resumes_without_loading_model(cli, model, monkeypatch):
    command = ("lab", "attention", f"local:{model}", "--trials", 2, "--dtype", "float32")
    result = cli(*command, "--json").json
    assert [(stats["tokens"], stats["trials"]) for stats in result["by_length"]] == [
        (128, 2),
        (256, 2),
    ]
    page = Path(result["report"]).read_text(encoding="utf-8")
    assert page.count("<svg") == 3
    assert "a&lt;b&gt;&amp;c" in page
    assert "a<b>" not in page
    monkeypatch.setattr(loading, "load_weights", None)
    assert cli(*command, "--json").json == result


def test_invalid_length_text_or_model_is_rejected(cli, model, tmp_path):
    assert "window, 256 tokens" in cli("lab", "attention", model, "--lengths", "1k").err
    (tmp_path / "short.txt").write_text("Too little to fill a prompt.")
    short = cli("lab", "attention", model, "--text", tmp_path / "short.txt")
    assert "Add --text" in short.err
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mamba"}))
    assert "no attention heads" in cli("lab", "attention", tmp_path).err
