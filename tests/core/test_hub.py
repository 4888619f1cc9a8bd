"""Model resolution, against a loopback socket that refuses connections or never responds."""

import json
import socket

import huggingface_hub
import pytest

from leadline.core import hub
from leadline.core.errors import InputError, ModelError
from leadline.core.hub import resolve_model_directory

COMMIT = "c0" * 20
PATTERNS = {"required_pattern": "config.json", "patterns": ["template.*"]}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(tmp_path / "assets"))
    repository = tmp_path / "models--acme--tiny"
    write_file(repository / "snapshots" / COMMIT / "config.json")
    write_file(repository / "refs" / "main", f"{COMMIT}\n")
    return repository


@pytest.fixture(params=["refuses", "hangs"])
def hub_requests(request, monkeypatch):
    """The model names requested from an unreachable hub."""
    requested_names = []
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if request.param == "hangs":
            server.listen()
        api = huggingface_hub.HfApi(f"http://127.0.0.1:{server.getsockname()[1]}", token=False)

        def get_model_info(name, **options):
            requested_names.append(name)
            return api.model_info(name, **options)

        monkeypatch.setattr(huggingface_hub, "model_info", get_model_info)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 0.05)
        monkeypatch.setattr(hub, "_CACHED_MODEL_TIMEOUT_S", 0.05)
        yield requested_names


def write_file(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_listing(repository, *files):
    write_file(repository / "trees" / f"{COMMIT}.json", json.dumps({"files": dict.fromkeys(files)}))


def test_complete_snapshot_needs_no_network(repository, hub_requests):
    write_file(repository / ".no_exist" / COMMIT / "extra.json")
    patterns = PATTERNS | {"patterns": ["extra.json"]}
    assert resolve_model_directory("acme/tiny", **patterns).name == COMMIT
    write_listing(repository, "config.json", "model.safetensors")
    assert resolve_model_directory("acme/tiny", **PATTERNS).name == COMMIT
    assert not hub_requests


def test_incomplete_snapshot_contacts_unreachable_hub_once(repository, hub_requests):
    assert [resolve_model_directory("acme/tiny", **PATTERNS).name for _ in range(3)] == [COMMIT] * 3
    assert hub_requests == ["acme/tiny"]


def test_uncached_model_with_unreachable_hub_raises_model_error(repository, hub_requests):
    with pytest.raises(ModelError, match=r"^Cannot download acme/other \(.+\)\. Check the net.*$"):
        resolve_model_directory("acme/other", **PATTERNS)


def test_missing_file_is_downloaded_from_cached_commit(repository, monkeypatch):
    def download_snapshot(name, *, revision, **_):
        write_file(repository / "snapshots" / (revision or "newer") / "template.jinja")
        return repository / "snapshots" / (revision or "newer")

    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_snapshot)
    write_listing(repository, "config.json", "template.jinja")
    files = {file.name for file in resolve_model_directory("acme/tiny", **PATTERNS).iterdir()}
    assert files == {"config.json", "template.jinja"}


@pytest.mark.parametrize(("name", "cause"), [(".", "has no config"), ("~nobody$/m", "neither")])
def test_invalid_model_path_raises_input_error(tmp_path, monkeypatch, name, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        resolve_model_directory(name, **PATTERNS)


def test_legacy_cache_variable_is_read_and_expanded(tmp_path, monkeypatch):
    repository = tmp_path / "cache" / "models--acme--model"
    snapshot = repository / "snapshots" / "abc"
    snapshot.mkdir(parents=True)
    (snapshot / "config.json").write_text("{}")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc")
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.setenv("CACHE_ROOT", str(tmp_path))
    monkeypatch.setenv("HUGGINGFACE_HUB_CACHE", "$CACHE_ROOT/cache")
    directory = resolve_model_directory("acme/model", required_pattern="config.json", patterns=[])
    assert directory == snapshot
