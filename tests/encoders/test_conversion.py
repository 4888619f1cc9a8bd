import errno
import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file

from leadline.core.errors import InputError
from leadline.encoders.assets import ensure_asset_directory
from leadline.encoders.inference import Embedder
from leadline.retrieval.ranking.models import DEFAULT_EMBEDDER, load_embedder

TEXT = "The buyer pays each invoice within sixty days."


@pytest.fixture
def bert(tmp_path, monkeypatch):
    """A tiny BERT, with its configuration saved in `tmp_path`. The test saves the weights."""
    load_embedder(DEFAULT_EMBEDDER).tokenizer.save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.BertConfig(num_hidden_layers=1, initializer_range=0.2, **sizes)
    config.save_pretrained(tmp_path)
    return transformers.BertModel(config).eval()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_conversion_accepts_each_dtype_and_legacy_names(bert, tmp_path, dtype):
    weights = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): w.to(dtype)
        for name, w in bert.state_dict().items()
    }
    save_file(weights | {"position_ids": torch.arange(4)}, tmp_path / "model.safetensors")
    embedder = Embedder(str(tmp_path))
    with torch.no_grad():
        mean = bert(torch.tensor([embedder.tokenizer.encode(TEXT).ids]))[0][0].mean(0).numpy()
    assert embedder.embed([TEXT])[0] @ mean / np.linalg.norm(mean) > 0.99


@pytest.mark.parametrize("defect", ["truncated", "missing weight", "relative positions"])
def test_invalid_checkpoint_is_rejected(bert, tmp_path, defect):
    file, weights = tmp_path / "model.safetensors", bert.state_dict()
    if defect == "missing weight":
        del weights["embeddings.LayerNorm.bias"]
    save_file(weights, file)
    if defect == "truncated":
        file.write_bytes(file.read_bytes()[:-100])
    if defect == "relative positions":
        config = bert.config.to_dict() | {"position_embedding_type": "relative_key"}
        (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=r"Cannot use .*model\.safetensors"):
        Embedder(str(tmp_path))


def test_asset_directory_is_atomic_after_full_disk_and_kill(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path))
    temporary_directories = []

    def raise_disk_full(temporary_directory):
        temporary_directories.append(temporary_directory)
        (temporary_directory / "partial").touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(InputError, match="No space left"):
        ensure_asset_directory("model", raise_disk_full)
    assert not list(tmp_path.rglob("partial"))
    temporary_directories[0].mkdir()
    (temporary_directories[0] / "partial").touch()  # Simulates a killed process.
    directory = ensure_asset_directory(
        "model", lambda temporary_directory: (temporary_directory / "complete").touch()
    )
    assert [file.name for file in directory.iterdir()] == ["complete"]
    assert not list(tmp_path.rglob("partial"))
