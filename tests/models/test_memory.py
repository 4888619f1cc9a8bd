"""Weights load once, and reference counting alone frees a dropped model."""

import gc
import json
import os
import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import leadline
from leadline.answering.settings import AskSettings
from leadline.chat.session import Chat
from leadline.core.errors import InputError
from leadline.core.model import Completion, Failure, Prompt
from leadline.engine import loading
from leadline.engine.checkpoint import Checkpoint
from leadline.engine.disk_folder import get_prefix_directory
from leadline.engine.weight_cache import SIZE_VARIABLE, clear_weight_cache
from leadline.models import load_model
from leadline.tokens import clear_tokenizer_cache, load_tokenizer
from tests.engine.checkpoints import build_text, save_tiny_model
from tests.engine.conftest import one_thread  # noqa: F401
from tests.models.dialects import RawResponse
from tests.models.mock_server import NAMES, complete

PROMPT = Prompt("", build_text(60), "?")


@pytest.fixture(autouse=True)
def disable_collector(monkeypatch):
    monkeypatch.delenv(SIZE_VARIABLE, raising=False)
    clear_weight_cache()
    gc.disable()
    yield
    gc.enable()
    clear_weight_cache()


@pytest.fixture
def directory(tmp_path):
    return save_tiny_model(tmp_path / "model", max_position_embeddings=2048)


class LoadRecorder:
    """Records a weak reference to each loaded model, and how many were alive at each load."""

    def __init__(self):
        self.references, self.alive_counts = [], []

    def count_alive(self):
        return sum(reference() is not None for reference in self.references)


@pytest.fixture
def loads(monkeypatch):
    recorder, factory = LoadRecorder(), loading.transformers.AutoModelForCausalLM
    from_pretrained = factory.from_pretrained

    def record_load(*arguments, **options):
        recorder.alive_counts.append(recorder.count_alive())
        model, report = from_pretrained(*arguments, **options)
        recorder.references.append(weakref.ref(model.get_input_embeddings()))
        return model, report

    monkeypatch.setattr(factory, "from_pretrained", record_load)
    return recorder


def run_model(directory, prompt=PROMPT, **options):
    [result] = complete(load_model(f"local:{directory}", **options), prompt, max_output_tokens=8)
    assert isinstance(result, Completion)
    return result


def join_new_threads(previous_threads):
    for thread in set(threading.enumerate()) - previous_threads:
        if "_run_worker" in thread.name:
            thread.join()


def test_entry_points_share_one_load_and_retain_no_model(directory, loads, tmp_path):
    (document := tmp_path / "ships.txt").write_text(build_text(200))
    name, corpus = f"local:{directory}", leadline.Corpus.open([document], fast=True)
    history = [{"role": role, "content": build_text(300)} for role in ("user", "assistant") * 3]
    needle = {"tasks": ["needle"], "lengths": [1024], "depths": [0.5], "trials": 1}
    calls = {
        "ask": lambda: leadline.ask("Which ship?", corpus, name, max_output_tokens=2),
        "ask_many": lambda: leadline.ask_many(["Who?", "Why?"], corpus, name, max_output_tokens=2),
        "check": lambda: leadline.check(name),
        "count": lambda: leadline.count(document, model=name),
        "fit": lambda: leadline.fit(history[:-1], 1000, model=name, strategy="summary"),
        "measure": lambda: leadline.measure(name, **needle),
        "perplexity": lambda: leadline.perplexity(document, name),
    }
    for call_name, call in calls.items():
        call()
        assert loads.alive_counts == [0], call_name
    clear_weight_cache()
    assert loads.count_alive() == 0


@pytest.mark.parametrize("strategy", ["whole", "retrieve", "sweep", "chat"])
def test_answering_retains_neither_model_nor_corpus(directory, tmp_path, strategy):
    (document := tmp_path / "ships.txt").write_text(build_text(200))
    model, corpus = load_model(f"local:{directory}"), leadline.Corpus.open([document], fast=True)
    if strategy == "chat":
        Chat(model, corpus, AskSettings())
    else:
        leadline.ask_many(["Which ship?"], corpus, model, strategy=strategy, max_output_tokens=2)
    references = [weakref.ref(model), weakref.ref(corpus)]
    del model, corpus
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize(
    ("family", "options"),
    [("llama", {}), ("llama", {"cache_tokens": 32, "kv_dtype": "fp8"}), ("olmo", {})],
)
def test_dropped_model_frees_all_modules(tmp_path, monkeypatch, family, options):
    monkeypatch.setenv(SIZE_VARIABLE, "0")
    model = load_model(f"local:{save_tiny_model(tmp_path, family)}", overreach=True, **options)
    complete(model, PROMPT, max_output_tokens=2)
    model.compute_losses([1, 2, 3])
    references = [*map(weakref.ref, (model, model._engine, *model._engine._model.modules()))]
    references += map(weakref.ref, model._engine._model.parameters())
    del model
    assert [type(reference()) for reference in references if reference() is not None] == []


@pytest.mark.parametrize(("size", "expected_counts"), [("1", [0, 0, 0, 0]), ("2", [0, 1, 1])])
def test_eviction_precedes_load(directory, loads, monkeypatch, size, expected_counts):
    monkeypatch.setenv(SIZE_VARIABLE, size)
    for dtype in ("float32", "bfloat16", "float32", "float16"):
        run_model(directory, dtype=dtype)
    assert loads.alive_counts == expected_counts


def test_insufficient_memory_evicts_cached_weights(directory, loads, monkeypatch):
    monkeypatch.setenv(SIZE_VARIABLE, "2")
    run_model(directory, dtype="float32")
    monkeypatch.setattr(
        loading.memory, "get_free_bytes", lambda _: 0 if loads.count_alive() else 10**9
    )
    loading.load_weights(Checkpoint(str(directory)))
    assert loads.alive_counts == [0, 0]


def test_evicted_weights_are_shared_while_referenced(directory, loads):
    complete(model := load_model(f"local:{directory}"), PROMPT, max_output_tokens=1)
    clear_weight_cache()
    run_model(directory)
    assert len(loads.references) == 1
    del model


def test_weight_load_and_cache_hit_are_logged(directory, caplog):
    caplog.set_level("DEBUG", "leadline")
    run_model(directory)
    run_model(directory)
    assert caplog.text.count("Loading the weights of") == caplog.text.count("Weight cache hit") == 1


def test_concurrent_models_load_once(directory, loads):
    with ThreadPoolExecutor(4) as pool:
        texts = {result.text for result in pool.map(run_model, [directory] * 4)}
    assert (len(texts), len(loads.references)) == (1, 1)


def test_rewritten_weights_with_equal_size_and_mtime_are_reloaded(directory, loads, tmp_path):
    file, original_text = directory / "model.safetensors", run_model(directory).text
    stat, other = file.stat(), save_tiny_model(tmp_path / "other", seed=1)
    shutil.copyfile(other / file.name, file)
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert run_model(directory).text != original_text
    assert loads.alive_counts == [0, 0]


def test_changed_tokenizer_files_are_reloaded(directory):
    first = load_tokenizer(str(directory))
    assert load_tokenizer(str(directory)) is first
    (directory / "tokenizer_config.json").write_text(json.dumps({"chat_template": "changed"}))
    assert load_tokenizer(str(directory)).template_source == "changed"


def test_models_share_no_prefixes_or_cache_policy(directory, loads, monkeypatch):
    monkeypatch.setattr("leadline.engine.prefix_cache._READ_BYTES_PER_S", float("inf"))
    private = run_model(directory, Prompt("", build_text(1500), "?", may_store=False))
    assert not list(get_prefix_directory().glob("*.safetensors"))
    run_model(directory, cache_tokens=32, overreach=True)
    public = run_model(directory, Prompt("", build_text(1500), "?"))
    assert (public.text, public.usage.cached_tokens) == (private.text, 0)
    assert list(get_prefix_directory().glob("*.safetensors"))
    assert len(loads.references) == 1


def test_dynamic_rope_state_does_not_reach_other_models(tmp_path):
    rope = {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 1e4}
    name, token_ids = (
        f"local:{save_tiny_model(tmp_path, rope_parameters=rope)}",
        [*range(1, 250)] * 3,
    )
    expected = load_model(name).compute_losses(token_ids[:200]).nats
    load_model(name).compute_losses(token_ids)
    assert load_model(name).compute_losses(token_ids[:200]).nats.tolist() == expected.tolist()


def test_load_weights_returns_unshared_model(directory, monkeypatch):
    monkeypatch.setenv(SIZE_VARIABLE, "2")
    expected_text = run_model(directory).text
    with torch.no_grad():
        loading.load_weights(Checkpoint(str(directory))).get_input_embeddings().weight.zero_()
    assert run_model(directory).text == expected_text


@pytest.mark.parametrize("setting", ["-1", "many", "1.5"])
def test_invalid_cache_size_raises_input_error(directory, monkeypatch, setting):
    monkeypatch.setenv(SIZE_VARIABLE, setting)
    with pytest.raises(InputError, match=f"{SIZE_VARIABLE}.*{setting}"):
        run_model(directory)


def test_kernel_cache_capacity_has_default_and_keeps_override(directory, monkeypatch):
    environment = {"LEADLINE_PREFIX_CACHE_GB": "0", "LRU_CACHE_CAPACITY": "7"}
    monkeypatch.setattr("os.environ", environment)
    run_model(directory)
    assert environment["LRU_CACHE_CAPACITY"] == "7"
    assert environment["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] == "64"


def test_evicted_tokenizers_are_freed(directory):
    references = [weakref.ref(load_tokenizer(name)) for name in (str(directory), "o200k_base")]
    assert all(reference().count_texts(["ship"]) for reference in references)
    clear_tokenizer_cache()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("status", [200, 400, 500])
@pytest.mark.parametrize("kind", NAMES)
def test_dropped_remote_model_is_freed_and_closes_client(server, kind, status):
    if status != 200:
        server.set_responses(RawResponse(status, {"error": {"message": "Request failed."}}))
    complete(server.load_model(kind))  # A first import may retain the frames of its caller.
    previous_threads, model = set(threading.enumerate()), server.load_model(kind)
    [result] = complete(model)
    assert isinstance(result, Completion if status == 200 else Failure)
    join_new_threads(previous_threads)
    reference, client = weakref.ref(model), model._endpoint.client
    del model
    assert reference() is None
    assert client.is_closed
