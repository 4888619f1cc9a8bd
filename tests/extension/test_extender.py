import gc
import io
import json
import math
import stat
import sys
import weakref

import numpy as np
import pytest
import torch
import transformers
from filelock import FileLock
from safetensors.torch import load_file

import leadline
from leadline.core.errors import InputError
from leadline.engine.checkpoint import Checkpoint
from leadline.engine.config import FinetuningConfig, TokenLosses
from leadline.engine.finetuning import TrainingTokens, sample_sequence
from leadline.engine.model_runner import DENSE_MODEL_TYPES, MOE_MODEL_TYPES
from leadline.engine.rope_scaling import build_scaled_config, parse_config, read_rope_config
from leadline.extension.evaluation import ModelMeasurement, compare_measurements
from leadline.report.extension import format_verdicts
from tests.documents.samples import build_lines, build_pdf
from tests.engine.checkpoints import (
    build_text,
    save_tiny_model,
    tiny_directory,  # noqa: F401
)
from tests.engine.conftest import one_thread  # noqa: F401
from tests.engine.tiny import FEATURES, SHAPE
from tests.lab.full_disk import limit_file_size

# ruff: noqa: F811

FINETUNE_OPTIONS = {"method": "linear", "steps": 6, "train_tokens": 64, "learning_rate": 0.01}
FINETUNE_OPTIONS |= {"dtype": "float32", "recheck": False}


def write_config(directory, family, **changes):
    (directory / "config.json").write_text(json.dumps({"model_type": family} | changes))
    return directory


@pytest.fixture
def book(tmp_path):
    (tmp_path / "book.txt").write_text(build_text(900))
    return tmp_path / "book.txt"


@pytest.mark.parametrize("method", ["linear", "ntk", "yarn"])
def test_transformers_frequencies_match_reported_pairs(tmp_path, method):
    source = save_tiny_model(tmp_path / "source", rope_parameters={"rope_theta": 500.0})
    result = leadline.extend(source, 384, out=tmp_path / "out", method=method, recheck=False)
    rotary = transformers.AutoModelForCausalLM.from_pretrained(result.out).model.rotary_emb
    reported = [pair.scaled_wavelength_tokens for pair in result.scaling.pairs]
    assert (math.tau / rotary.inv_freq).tolist() == pytest.approx(reported, rel=1e-5)
    assert rotary.attention_scaling == pytest.approx(result.scaling.attention_factor)
    assert result.scaling.base == 500
    assert transformers.AutoTokenizer.from_pretrained(result.out).model_max_length == 384
    assert leadline.load_model(f"local:{result.out}").limits.window_tokens == 384


@pytest.mark.parametrize(
    "family", sorted((DENSE_MODEL_TYPES | MOE_MODEL_TYPES) - {"gpt2", "gemma3", "phi3"})
)
def test_scaling_preserves_base_and_sliding_layers(tmp_path, family):
    settings = SHAPE | FEATURES.get(family, {}) | {"rope_theta": 777.0, "rotary_emb_base": 777.0}
    if "layer_types" not in settings:
        settings["sliding_window"] = None
    checkpoint = Checkpoint(str(write_config(tmp_path, family, **settings)))
    before = parse_config(checkpoint.config, "").rope_parameters
    for method in ("linear", "ntk", "yarn"):
        scaled = read_rope_config(checkpoint).scale_to_window(method, 16_384)
        after = parse_config(build_scaled_config(checkpoint, scaled), "").rope_parameters
        assert after.get("sliding_attention") == before.get("sliding_attention")
        global_parameters = after.get("full_attention", after)
        assert global_parameters["rope_type"] == method.replace("ntk", "default")
        assert (global_parameters["rope_theta"] == 777) == (method != "ntk")


def test_nested_linear_scaling_is_compounded(tmp_path):
    text = {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "max_position_embeddings": 8192}
    checkpoint = Checkpoint(str(write_config(tmp_path, "gemma3", text_config=text)))
    content = build_scaled_config(
        checkpoint, read_rope_config(checkpoint).scale_to_window("linear", 16_384)
    )
    assert parse_config(content, "").text_config.rope_parameters["full_attention"]["factor"] == 16


@pytest.mark.parametrize(
    ("family", "changes", "cause"),
    [
        ("gpt2", {}, "embeddings are learned"),
        ("bloom", {}, "ALiBi"),
        ("falcon", {"alibi": True}, "ALiBi"),
        ("mamba", {}, "recurrent"),
        ("gptj", {}, "fixed settings"),
        ("mistral", {"sliding_window": 4096}, "sliding window of 4,096"),
        ("phi3", {}, "transformers rejects"),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2.0}}, "already scaled (dynamic)"),
        ("llama", {"max_position_embeddings": 1 << 20}, "Raise --to;"),
        ("homemade", {}, "does not support"),
    ],
)
def test_unscalable_model_is_rejected_with_cause(cli, tmp_path, family, changes, cause):
    model = write_config(tmp_path, family, **changes)
    result = cli("extend", model, "--to", "256k", "--method", "linear", "--out", tmp_path / "out")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert cause in result.err
    assert not (tmp_path / "out").exists()


def test_existing_directory_is_not_overwritten(tiny_directory, tmp_path, book):
    for out in (tiny_directory, tmp_path, book):
        with pytest.raises(InputError, match="not an empty directory"):
            leadline.extend(tiny_directory, 256, out)
    leadline.extend(f"local:{tiny_directory}", 256, tmp_path / "out", recheck=False)
    with pytest.raises(InputError, match="differs in `method`"):
        leadline.extend(tiny_directory, 256, tmp_path / "out", method="ntk")
    with FileLock(tmp_path / "out/.leadline-extend.lock"), pytest.raises(InputError, match="Wait"):
        leadline.extend(tiny_directory, 256, tmp_path / "out")


def test_interrupted_finetuning_resumes_to_identical_weights(tiny_directory, tmp_path, book):
    def raise_interrupt(description, *_):
        if "step 4" in description:
            raise KeyboardInterrupt

    options = FINETUNE_OPTIONS | {"finetune": book}
    uninterrupted = leadline.extend(tiny_directory, 256, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        leadline.extend(
            tiny_directory, 256, tmp_path / "cut", on_progress=raise_interrupt, **options
        )
    assert not (tmp_path / "cut/config.json").exists()
    reported = []
    resumed = leadline.extend(
        tiny_directory,
        256,
        tmp_path / "cut",
        on_progress=lambda x, *_: reported.append(x),
        **options,
    )
    assert not any("step 1" in description for description in reported)
    assert resumed.losses == uninterrupted.losses
    original, first, second = (
        load_file(directory / "model.safetensors")
        for directory in (tiny_directory, tmp_path / "whole", tmp_path / "cut")
    )
    assert all(torch.equal(first[name], second[name]) for name in original)
    assert (
        len({(tmp_path / "cut" / x).stat().st_mode for x in ("model.safetensors", "config.json")})
        == 1
    )
    changed = {name for name in original if not torch.equal(first[name], original[name])}
    assert changed == {name for name in original if "self_attn" in name}


def test_finetuning_improves_held_out_text_with_checkpointing(tiny_directory, tmp_path, book):
    passes = []
    hook = torch.nn.modules.module.register_module_forward_pre_hook(
        lambda module, _: passes.append(type(module).__name__) if module.training else None
    )
    options = FINETUNE_OPTIONS | {"finetune": book, "recheck": True, "trials": 0}
    try:
        result = leadline.extend(tiny_directory, 256, tmp_path / "out", **options)
    finally:
        hook.remove()
    assert passes.count("LlamaAttention") == 2 * 2 * FINETUNE_OPTIONS["steps"]
    assert "held out" in result.recheck.text
    assert (result.recheck.original.change, result.recheck.new.change) == ("better", "better")
    assert result.regression is False


def test_short_sequences_skip_positions_to_span_window():
    text, training = (
        TrainingTokens(range(500), [9]),
        FinetuningConfig(window_tokens=256, sequence_tokens=32),
    )
    samples = [sample_sequence(text, training, step) for step in range(200)]
    assert all(len(ids) == 32 and ids[0] == 9 and positions[0] == 0 for ids, positions in samples)
    assert all((positions.diff() > 1).sum() <= 1 for _, positions in samples)
    assert 245 < max(positions[-1] for _, positions in samples) < 256


def test_command_prints_pairs_then_rechecks_both_lengths(cli, tmp_path, book):
    source = save_tiny_model(tmp_path / "source", max_position_embeddings=700, num_hidden_layers=1)
    command = ["extend", source, "--to", 800, "--out", tmp_path / "out", "--dtype", "float32"]
    assert len(cli(*command, "--dry-run", "--json").json["scaling"]["pairs"]) == 8
    assert not (tmp_path / "out").exists()
    out = cli(*command, "--trials", 1).out
    assert (
        out.index("wavelength") < out.index("original length, 700") < out.index("new length, 800")
    )
    result = cli(*command, "--trials", 1, "--text", book, "--json")
    assert result.code == result.json["regression"]
    assert {row["length"] for row in result.json["recheck"]["needles"]["differences"]} >= {700, 800}
    assert (tmp_path / "out/recheck/perplexity.html").read_text().count("<polyline") == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--steps", 3], "Add --finetune"),
        (["BOOK"], "is ambiguous"),
        (["--finetune", "BOOK", "--train-tokens", 512], "from 16 to the new window"),
        (["--finetune", "BOOK", "--learning-rate", 1], "must be in (0, 1)"),
        (["--finetune", "BOOK", "--text", "BOOK"], "bias the recheck"),
        (["--finetune", "BOOK", "--to", "1k"], "has 900 tokens and needs 1,024"),
        (["--finetune", "BOOK", "--to", "8k", "--device", "cpu"], "needs 1,024"),
        (["--finetune", "BOOK", "BOOK2", "--to", "1k"], "has 950 tokens"),
        (["--text", "BOOK", "--to", "1k"], "has 900 tokens and needs 1,024"),
    ],
)
def test_invalid_input_is_rejected_before_writing(cli, tiny_directory, book, arguments, cause):
    paths = {"BOOK": book, "BOOK2": book.with_name("other.txt")}
    paths["BOOK2"].write_text(build_text(50))
    out = book.with_name("out")
    result = cli(
        "extend",
        tiny_directory,
        "--to",
        256,
        "--out",
        out,
        *map(paths.get, arguments, arguments, strict=True),
    )
    assert (result.code, result.err.count("\n"), out.exists()) == (2, 1, False)
    assert cause in result.err


@pytest.mark.parametrize(
    ("original_delta", "new_delta", "changes", "is_regression", "expected"),
    [
        (
            0.0,
            -2.0,
            ("none", "better"),
            False,
            "original length, 1,000 tokens, the extended model is not",
        ),
        (0.01, -2.0, ("none", "better"), False, "is better in perplexity"),
        (0.1, -2.0, ("worse", "better"), True, "1,000 tokens, the extended model is worse"),
        (0.0, 0.5, ("none", "worse"), True, "2,000 tokens, the extended model is worse"),
        (0.0, -0.5, ("none", "better"), True, "more text does it harm"),
    ],
)
def test_verdict_names_regressed_length(
    original_delta, new_delta, changes, is_regression, expected
):
    random = np.random.default_rng(0)
    before = random.exponential(3, 1999) + np.repeat([0, 2], [999, 1000])
    after = (
        before + np.repeat([original_delta, new_delta], [999, 1000]) + random.normal(0, 0.02, 1999)
    )
    ending = TokenLosses(before[-500:] - 2, np.ones(500), None)
    measured = (
        ModelMeasurement(TokenLosses(x, np.ones(1999), None), ending, None) for x in (before, after)
    )
    recheck = compare_measurements("text", *measured, trained_tokens=1000)
    assert (recheck.original.change, recheck.new.change) == changes
    assert recheck.regression == is_regression
    assert expected in " ".join(format_verdicts(recheck))


def test_full_disk_prints_one_line_and_command_resumes(cli, tiny_directory, book):
    tuning = ["--finetune", book, "--steps", 2, "--train-tokens", 32, "--rank", 1]
    weights_bytes = (tiny_directory / "model.safetensors").stat().st_size
    for name, flags, limits in [
        ("copied", [], [10, weights_bytes // 2]),
        ("tuned", tuning, [1000, weights_bytes // 2]),
    ]:
        out = book.with_name(name)
        command = ["extend", tiny_directory, "--to", 256, "--out", out, "--no-recheck", *flags]
        for limit_bytes in limits:
            with limit_file_size(limit_bytes):
                result = cli(*command)
            assert result.code == 2
            assert "disk space" in result.err.splitlines()[-1]
            assert not [*out.glob("config.json"), *out.glob("model*"), *out.glob(".*[dp]")]
        resumed = cli(*command)
        assert (resumed.code, "step 1" in resumed.err) == (0, False)
        assert transformers.AutoConfig.from_pretrained(out).max_position_embeddings == 256


def test_leftover_temporary_manifest_is_ignored(tiny_directory, tmp_path):
    (tmp_path / ".leadline-extend.json.0a1b2c3d.tmp").write_text("{")
    leadline.extend(tiny_directory, 256, tmp_path, recheck=False)
    assert (tmp_path / "config.json").exists()


def test_output_directory_is_excluded_from_training_text(tiny_directory, tmp_path, book):
    options = FINETUNE_OPTIONS | {"finetune": tmp_path, "steps": 1}
    first, resumed = (
        leadline.extend(tiny_directory, 256, tmp_path / "out", **options) for _ in "12"
    )
    assert first == resumed


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX file modes")
@pytest.mark.parametrize("source", ["locked.pdf", "-", "labeled.txt", "book.txt"])
def test_only_weights_trained_on_private_text_are_owner_only(
    cli, tiny_directory, tmp_path, book, source, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(book.read_bytes())))
    page = build_lines(780, *(f"Lock {n} was inspected and found sound." for n in range(10)))
    (tmp_path / "locked.pdf").write_bytes(build_pdf(page, encrypt="sesame"))
    (tmp_path / "labeled.txt").write_text("The salaries of the staff are confidential. " * 10)
    assert cli("index", "labeled.txt", "--label", "hr").code == 0
    options = FINETUNE_OPTIONS | {"steps": 1, "password": "sesame", "labels": "hr"}
    leadline.extend(tiny_directory, 256, "tuned", finetune=source, **options)
    leadline.extend("./tuned", 512, "derived", method="linear", recheck=False)
    for directory in (tmp_path / "tuned", tmp_path / "derived"):
        weights_mode, default_mode = (
            stat.S_IMODE(path.stat().st_mode) for path in (directory / "model.safetensors", book)
        )
        assert weights_mode == (default_mode if source == "book.txt" else 0o600)


def test_recheck_frees_previous_weights_without_cycle_collector(tmp_path, book, monkeypatch):
    source = save_tiny_model(tmp_path / "source", max_position_embeddings=700, num_hidden_layers=1)
    references, load_pretrained = [], transformers.AutoModelForCausalLM.from_pretrained

    def load_and_track(*arguments, **options):
        assert [reference() is None for reference in references] == [True] * len(references)
        model, report = load_pretrained(*arguments, **options)
        references.append(weakref.ref(model.get_decoder().layers[0].self_attn.q_proj.weight))
        return model, report

    monkeypatch.setattr(transformers.AutoModelForCausalLM, "from_pretrained", load_and_track)
    options = FINETUNE_OPTIONS | {"finetune": book, "steps": 1, "recheck": True, "trials": 1}
    gc.disable()
    try:
        leadline.extend(source, 800, tmp_path / "out", **options)
    finally:
        gc.enable()
    assert len(references) == 3
