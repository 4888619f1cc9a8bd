import io

import pytest

import leadline
from leadline.core.errors import InputError, TooLongError
from leadline.core.model import Completion, Prompt
from tests.engine.checkpoints import (
    build_text,
    save_tiny_model,
    tiny_directory,  # noqa: F401
)
from tests.engine.conftest import one_thread  # noqa: F401

# ruff: noqa: F811


def test_prompt_exceeds_cache_only_with_overreach(tiny_directory):
    def complete_prompt(prefix, **options):
        model = leadline.load_model(
            f"local:{tiny_directory}", cache="window", cache_tokens=32, **options
        )
        return next(model.complete([Prompt("", prefix, build_text(70))], max_output_tokens=8))

    assert isinstance(complete_prompt("a").error, TooLongError)
    first, second = (complete_prompt(x * 30, overreach=True, dtype="float32") for x in "ab")
    assert isinstance(first, Completion)
    assert first.text == second.text


def test_cache_policy_changes_setup(tiny_directory):
    def get_setup(**options):
        return leadline.load_model(f"local:{tiny_directory}", **options).setup

    bounded = [{"cache": kind, "cache_tokens": n} for kind in ("window", "sinks") for n in (32, 64)]
    assert len({get_setup(**options) for options in [{}, {"kv_dtype": "fp8"}, *bounded]}) == 6
    assert get_setup(cache="full", kv_dtype="auto") == get_setup()
    assert get_setup(cache="sinks", overreach=True) == get_setup(cache="sinks")


def test_remote_model_rejects_cache_options():
    with pytest.raises(InputError, match="for local: models"):
        leadline.load_model("openai:any", base_url="not a URL", kv_dtype="fp8")


def test_cache_size_limits_ask_and_chat_but_not_probe(cli, tmp_path, monkeypatch):
    directory = save_tiny_model(
        tmp_path / "model", max_position_embeddings=8192, num_hidden_layers=1
    )
    flags = ["--model", f"local:{directory}", "--cache-tokens", 1024, "--max-output", 4, "--json"]
    (book := tmp_path / "book.txt").write_text("The ship sails at dawn.\n\n" + build_text(2000))
    full_text = cli(
        "ask", "When does the ship sail?", book, "--strategy", "whole", "--fast", *flags
    )
    assert full_text.json["error"]["kind"] == "too_long"
    monkeypatch.setattr(
        "sys.stdin", io.TextIOWrapper(io.BytesIO(build_text(1500).encode() + b"\n"))
    )
    assert "too_long" in cli("chat", "--no-save", *flags).out
    sizes = ["--tasks", "needle", "--lengths", 1500, "--depths", "0,1", "--trials", 1]
    run = cli("probe", *sizes, "--kv-dtype", "fp8", *flags).json
    assert [(cell["length"], cell["trials"]) for cell in run["cells"]] == [(1500, 1)] * 2
    assert run["design"]["setup"]["decoding"] == "greedy, sinks cache of 1,024 tokens in FP8"
