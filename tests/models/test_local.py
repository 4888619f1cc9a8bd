import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tokenizers
import torch
from safetensors.torch import load_file, save_file

from leadline.core.cancellation import CanceledError, CancellationToken
from leadline.core.errors import InputError, TooLongError
from leadline.core.model import Completion, Failure, Message, Prompt
from leadline.engine.checkpoint import Checkpoint
from leadline.engine.config import GenerationOutput
from leadline.engine.loading import load_weights
from leadline.models import load_model
from leadline.models.local import _IncrementalDetokenizer
from tests.conftest import SMALL_MODEL
from tests.engine.conftest import one_thread  # noqa: F401
from tests.engine.tiny import build_tiny_model, generate_reference, record_passes

CONTRACT = (
    "1. The supplier delivers the goods to the Lyon warehouse within thirty days of the order.\n"
    "2. The buyer pays each invoice within sixty days of receiving it.\n"
    "3. Either party may end this agreement with three months of written notice.\n"
    "4. The courts of Geneva decide any dispute, under Swiss law.\n\n"
)
QUESTIONS = ["Where are the goods delivered?", "What is the capital of Peru?", "Quote clause 3."]
PROMPTS = [Prompt("Answer from the contract.", CONTRACT, question) for question in QUESTIONS]


@pytest.fixture(scope="module")
def base_directory(tmp_path_factory, tokenizer):
    directory = tmp_path_factory.mktemp("model")
    build_tiny_model(vocab_size=49_152, max_position_embeddings=2048).save_pretrained(directory)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(Checkpoint(SMALL_MODEL).directory / name, directory)
    return directory


@pytest.fixture
def directory(base_directory, tmp_path, monkeypatch):
    # Save every prefix, even if the tiny model's prefill is faster than the disk.
    monkeypatch.setattr("leadline.engine.prefix_cache._READ_BYTES_PER_S", float("inf"))
    return shutil.copytree(base_directory, tmp_path / "model")


def update_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def complete(model, prompts, output_tokens=4, **callbacks):
    results = model.complete(prompts, max_output_tokens=output_tokens, **callbacks)
    return sorted(results, key=lambda result: result.index)


class ScriptedEngine:
    def __init__(self, token_ids):
        self.token_ids = token_ids

    def generate(self, prompts, options):
        self.prompts, self.options = prompts, options
        for token_id in self.token_ids:
            options.on_token(0, token_id)
        yield GenerationOutput(0, self.token_ids, is_truncated=True)


def test_real_weights_in_float32_match_generate(tokenizer):
    reference = load_weights(Checkpoint(SMALL_MODEL), device="cpu", dtype="float32")
    expected = [
        generate_reference(reference, tokenizer.encode_messages(x.messages), 24, [2])
        for x in PROMPTS
    ]
    model = load_model(f"local:{SMALL_MODEL}", dtype="float32")
    results = complete(model, PROMPTS, 24)
    assert [result.text for result in results] == [tokenizer.decode(x) for x in expected]
    assert [result.usage.output_tokens for result in results] == [len(x) for x in expected]
    assert {result.finish for result in results} == {"stop", "output_cap"}

    pass_sizes = record_passes(model._engine)
    [alone] = complete(model, PROMPTS[:1], 24)
    assert alone.text == results[0].text
    assert len(pass_sizes) < alone.usage.output_tokens - 2, (
        "a quotation takes fewer passes than tokens"
    )


def test_default_dtype_streams_and_caches_chat(capfd):
    model, chunks, progress = load_model(f"local:{SMALL_MODEL}"), [], []
    callbacks = {"on_text": lambda _, text: chunks.append(text)}
    [first] = complete(
        model, PROMPTS[:1], 30, on_progress=lambda *x: progress.append(x), **callbacks
    )
    assert "Lyon" in first.text
    assert "".join(chunks) == first.text
    assert progress[0] == (f"Loading {SMALL_MODEL}", 0, 0)
    assert (first.usage.prompt_tokens, first.usage.cost_usd) == (model.count(PROMPTS[0]).tokens, 0)
    assert capfd.readouterr() == ("", "")

    history = (PROMPTS[0].messages[-1], Message(role="assistant", content=first.text))
    [second] = complete(model, [Prompt(PROMPTS[0].system, "", QUESTIONS[1], history)], 1)
    assert second.usage.cached_tokens >= first.usage.prompt_tokens + first.usage.output_tokens - 1


def test_only_complete_needs_torch_and_weights(directory):
    (directory / "model.safetensors").unlink()
    script = """import sys
sys.modules.update(torch=None, transformers=None, huggingface_hub=None)
from leadline.core.model import Prompt
from leadline.models import load_model
model, prompt = load_model(sys.argv[1]), Prompt("", "", "Hello")
print(model.limits.window_tokens, model.count(prompt).kind, model.setup.decoding, model.runs_on_cpu)
try:
    list(model.complete([prompt], max_output_tokens=1))
except Exception as error:
    print(error.kind, error)"""
    output = subprocess.check_output(
        [sys.executable, "-c", script, f"local:{directory}"], text=True
    )
    assert output.startswith("2048 exact greedy ")
    assert "missing_extra torch is not installed" in output


def test_cached_weights_load_without_hub(monkeypatch):
    checkpoint = Checkpoint(SMALL_MODEL)
    checkpoint.fetch_weights()
    monkeypatch.setattr("leadline.engine.checkpoint.resolve_model_directory", None)
    assert [file.name for file in checkpoint.fetch_weights()] == ["model.safetensors"]


@pytest.mark.parametrize(("policy", "spins"), [(None, "10000"), ("active", None)])
def test_openmp_spin_count_respects_wait_policy(directory, monkeypatch, policy, spins):
    settings = {"LEADLINE_PREFIX_CACHE_GB": "0"} | ({"OMP_WAIT_POLICY": policy} if policy else {})
    monkeypatch.setattr("os.environ", settings)
    complete(load_model(f"local:{directory}"), PROMPTS[:1])
    assert settings.get("GOMP_SPINCOUNT") == spins


def test_hub_kernels_are_not_fetched(directory):
    update_json(directory / "config.json", attn_implementation="flash_attention_2")
    model = load_weights(Checkpoint(str(directory)))
    assert (model.use_kernels, model.config._attn_implementation) == (False, "sdpa")


def test_unwritable_data_directory_does_not_fail_completion(directory, monkeypatch):
    monkeypatch.setenv("LEADLINE_HOME", str(directory / "config.json" / "home"))
    [result] = complete(load_model(f"local:{directory}"), PROMPTS[:1])
    assert isinstance(result, Completion)


def test_engine_receives_counted_tokens_and_all_eos_ids(directory, tokenizer):
    update_json(directory / "config.json", eos_token_id=7)
    update_json(directory / "generation_config.json", eos_token_id=[8, 9])
    model, prompt = load_model(f"local:{directory}"), Prompt("", "a <|im_end|> b", "?")
    model._engine = engine = ScriptedEngine([])
    complete(model, [prompt])
    assert list(engine.prompts[0]) == tokenizer.encode_messages(prompt.messages)
    assert engine.options.eos_token_ids == {2, 7, 8, 9}


def test_streaming_never_splits_character(directory, tokenizer):
    model, chunks = load_model(f"local:{directory}"), []
    model._engine = ScriptedEngine(tokenizer.encode("größe 日本 🦜🦜")[:-1])
    [result] = complete(model, PROMPTS[:1], on_text=lambda _, text: chunks.append(text))
    assert "".join(chunks) == result.text == "größe 日本 🦜"
    assert result.finish == "output_cap"


def test_invalid_bytes_do_not_end_output():
    class ByteFallback:
        vocabulary = {"<0xC3>": 0, "<0xA9>": 1, "a": 2}  # noqa: RUF012
        backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], byte_fallback=True))
        backend.decoder = tokenizers.decoders.ByteFallback()

    text = _IncrementalDetokenizer(ByteFallback())
    assert "".join(text.add_token(token_id) for token_id in (0, 1, 0, 2, 2)) == "é\ufffdaa"


def test_oversized_prompt_fails_individually(directory):
    tokens = load_model(f"local:{directory}").count(PROMPTS[0]).tokens
    model = load_model(f"local:{directory}", window_tokens=tokens + 4)
    [failure] = complete(model, PROMPTS[:1], 5)
    assert isinstance(failure.error, TooLongError)
    assert (failure.error.needed_tokens, failure.error.available_tokens) == (tokens, tokens - 1)
    assert model._engine is None
    results = complete(model, [Prompt("", CONTRACT * 2, "?"), PROMPTS[0]], 4)
    assert [(x.index, type(x)) for x in results] == [(0, Failure), (1, Completion)]


def test_window_is_validated_against_config(directory):
    with pytest.raises(InputError, match=r"2,048.*`window_tokens`"):
        load_model(f"local:{directory}", window_tokens=4096)
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 2048}
    update_json(directory / "config.json", rope_parameters=yarn)
    assert load_model(f"local:{directory}").limits.window_tokens == 8192
    update_json(directory / "config.json", max_position_embeddings=None)
    with pytest.raises(InputError, match="`window_tokens`"):
        load_model(f"local:{directory}")
    assert load_model(f"local:{directory}", window_tokens=512).limits.window_tokens == 512


def test_model_change_invalidates_setup_and_disk_cache(directory, monkeypatch):
    def run_model(name=directory, dtype="float32"):
        model = load_model(f"local:{name}", dtype=dtype)
        [result] = complete(model, [Prompt("", CONTRACT * 16, "?")], 1)
        return model.setup, result.usage.cached_tokens > 1000

    first, _ = run_model()
    monkeypatch.chdir(directory.parent)
    assert run_model(Path("model")) == (first, True)
    others = [run_model(dtype="bfloat16")]
    update_json(
        directory / "config.json", rope_parameters={"rope_type": "default", "rope_theta": 5e5}
    )
    others.append(run_model())
    weights = load_file(directory / "model.safetensors")
    save_file({name: 2 * x for name, x in weights.items()}, directory / "model.safetensors")
    others.append(run_model())
    assert not any(is_cached for _, is_cached in others)
    assert len({first, *(setup for setup, _ in others)}) == 4


def truncate_weights(directory):
    file = directory / "model.safetensors"
    file.write_bytes(file.read_bytes()[:5000])


def remove_tensor(directory):
    weights = load_file(directory / "model.safetensors")
    del weights["model.norm.weight"]
    save_file({name: x.clone() for name, x in weights.items()}, directory / "model.safetensors")


def rename_to_pickle(directory):
    (directory / "model.safetensors").rename(directory / "pytorch_model.bin")


def remove_shard(directory):
    (directory / "model.safetensors").rename(directory / "model-00001-of-00002.safetensors")
    index = {"weight_map": {"lm_head.weight": "model-00002-of-00002.safetensors"}}
    (directory / "model.safetensors.index.json").write_text(json.dumps(index))


def require_custom_code(directory):
    (directory / "custom.py").write_text("raise SystemExit('this ran')")
    classes = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    update_json(directory / "config.json", model_type="custom", auto_map=classes)


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (truncate_weights, "weights are corrupt"),
        (remove_tensor, "lacks weights.*model.norm.weight"),
        (rename_to_pickle, "has no model.*safetensors"),
        (remove_shard, "has no model-00002-of-00002"),
        (require_custom_code, "never runs a model's own code"),
        (
            lambda directory: update_json(directory / "config.json", intermediate_size=8),
            "lacks weights",
        ),
        (lambda directory: update_json(directory / "config.json", model_type="vit"), "cannot load"),
        (lambda directory: (directory / "config.json").write_text("{"), "not readable JSON"),
        (lambda directory: (directory / "config.json").unlink(), "has no config.json"),
    ],
)
def test_corrupt_checkpoint_raises_one_line_error(directory, corrupt, cause, capfd):
    corrupt(directory)
    with pytest.raises(InputError, match=cause) as raised:
        complete(load_model(f"local:{directory}"), PROMPTS[:1])
    assert "\n" not in str(raised.value)
    assert capfd.readouterr() == ("", "")


def test_oversized_weights_raise_before_loading(directory, monkeypatch):
    monkeypatch.setattr("leadline.engine.memory.get_free_bytes", lambda _: 20_000_000)
    with pytest.raises(InputError, match=r"needs 26 MB.*20 MB is free.*in bfloat16"):
        complete(load_model(f"local:{directory}", dtype="float32"), PROMPTS[:1])


def test_inapplicable_options_raise(directory):
    with pytest.raises(InputError, match="`base_url`"):
        load_model(f"local:{directory}", base_url="http://server.invalid")
    with pytest.raises(InputError, match="finds no device"):
        device = f"cuda:{torch.cuda.device_count()}"
        complete(load_model(f"local:{directory}", device=device), PROMPTS[:1])
    with pytest.raises(InputError, match="`max_output_tokens` must be at least 1"):
        complete(load_model(f"local:{directory}"), PROMPTS[:1], 0)


@pytest.mark.parametrize(("callback", "chunk_count"), [("on_progress", 0), ("on_text", 1)])
def test_cancel_stops_generation_and_leaves_model_usable(directory, callback, chunk_count):
    model, token, chunks = load_model(f"local:{directory}"), CancellationToken(), []
    [expected] = complete(model, PROMPTS[:1])

    def on_text(index, text):
        chunks.append(text)
        token.cancel()

    callbacks = {"on_text": on_text}
    if callback == "on_progress":
        callbacks["on_progress"] = lambda *_: token.cancel()
    with token.activate(), pytest.raises(CanceledError):
        complete(model, [Prompt("", CONTRACT * 9, "Why?")], 500, **callbacks)
    assert len(chunks) == chunk_count
    assert complete(model, PROMPTS[:1])[0].text == expected.text


def test_fifty_threads_get_their_own_output(directory):
    model = load_model(f"local:{directory}", dtype="float32")
    prompts = [Prompt("", "", f"Quote clause {n}") for n in range(50)]
    with ThreadPoolExecutor(50) as executor:
        texts = list(executor.map(lambda prompt: complete(model, [prompt])[0].text, prompts))
    assert texts == [result.text for result in complete(model, prompts)]


@pytest.mark.parametrize(
    ("effort", "reply"), [(None, "NONE?</think>\n\nLyon."), ("none", "<think></think>Lyon.")]
)
def test_reasoning_is_removed_and_effort_reaches_template(directory, tokenizer, effort, reply):
    template = "{{ messages[-1].content }}{% if enable_thinking is not false %}<think>\n{% endif %}"
    update_json(directory / "tokenizer_config.json", chat_template=template)
    model, chunks = load_model(f"local:{directory}", reasoning_effort=effort), []
    model._engine = engine = ScriptedEngine(tokenizer.encode(reply))
    [result] = complete(model, PROMPTS[:1], on_text=lambda _, text: chunks.append(text))
    assert result.text == "".join(chunks) == "Lyon."
    has_opening_tag = tokenizer.decode(engine.prompts[0]).endswith("<think>\n")
    assert has_opening_tag == model.uses_reasoning == (effort is None)
    assert model.count(PROMPTS[0]).tokens == len(engine.prompts[0])
