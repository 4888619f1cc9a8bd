"""Read a checkpoint's configuration and locate its weights, without importing torch."""

import hashlib
import json
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from leadline.core.errors import InputError
from leadline.core.hub import resolve_model_directory
from leadline.core.model import ProgressCallback
from leadline.core.paths import compute_file_signature, expand_user_path

_WINDOW_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "n_ctx")
_GENERATION_CONFIG_FILE = "generation_config.json"
_WEIGHTS_GLOB = "model*.safetensors"
_SHARD_INDEX_FILE = "model.safetensors.index.json"


class Checkpoint:
    """A hub repository or a directory in transformers' layout. Weights are fetched on demand."""

    def __init__(self, name: str) -> None:
        self._is_directory = expand_user_path(name).is_dir()
        # An absolute path identifies the model from any working directory.
        self.name = str(expand_user_path(name).resolve()) if self._is_directory else name
        self.directory = resolve_model_directory(
            self.name, required_pattern="config.json", patterns=[_GENERATION_CONFIG_FILE]
        )
        self.config = _read_json(self.directory / "config.json")
        self.text_config: dict[str, Any] = self.config.get("text_config") or self.config

    @property
    def window_tokens(self) -> int | None:
        """The context length that the configuration declares, or None."""
        declared = (self.text_config.get(key) for key in _WINDOW_KEYS)
        window_tokens = next((n for n in declared if isinstance(n, int) and n > 0), None)
        scaling = self._rope_scaling
        # Configurations often enable YaRN with a factor and leave the declared length as is.
        if window_tokens and scaling.get("rope_type", scaling.get("type")) == "yarn":
            trained_tokens = scaling.get("original_max_position_embeddings") or 0
            return max(window_tokens, int(trained_tokens * (scaling.get("factor") or 1)))
        return window_tokens

    @property
    def rope(self) -> str | None:
        """The RoPE parameters as canonical JSON."""
        theta = self.text_config.get("rope_theta")
        settings = ({"rope_theta": theta} if theta else {}) | self._rope_scaling
        return json.dumps(settings, sort_keys=True) if settings else None

    @property
    def quantization(self) -> str | None:
        method: str | None = (self.config.get("quantization_config") or {}).get("quant_method")
        return method

    @cached_property
    def eos_token_ids(self) -> frozenset[int]:
        file = self.directory / _GENERATION_CONFIG_FILE
        sources = [self.config, self.text_config, _read_json(file) if file.is_file() else {}]
        entries = [source.get("eos_token_id") for source in sources]
        ids = [i for entry in entries for i in (entry if isinstance(entry, list) else [entry])]
        return frozenset(i for i in ids if isinstance(i, int))

    @property
    def revision(self) -> str:
        """The hub commit, or for a directory a digest of its configuration and file stats."""
        if not self._is_directory:
            return self.directory.name
        digest = hashlib.sha256(json.dumps(self.config, sort_keys=True).encode())
        for file in sorted(self.directory.glob(_WEIGHTS_GLOB)):
            stat = file.stat()
            digest.update(f"{file.name} {stat.st_size} {stat.st_mtime_ns}".encode())
        return digest.hexdigest()[:16]

    def compute_signature(self) -> tuple[object, ...]:
        """Identify a directory's current files. Empty for a hub commit, which is immutable."""
        if not self._is_directory:
            return ()
        names = ("config.json", _GENERATION_CONFIG_FILE, _SHARD_INDEX_FILE)
        files = [self.directory / name for name in names]
        files += sorted(self.directory.glob(_WEIGHTS_GLOB))
        return tuple(map(compute_file_signature, files))

    def fetch_weights(self, on_progress: ProgressCallback | None = None) -> list[Path]:
        """Download missing weight files. Only safetensors are used: pickles can execute code."""
        patterns = ["config.json", _GENERATION_CONFIG_FILE, _SHARD_INDEX_FILE, _WEIGHTS_GLOB]
        while missing := self._find_missing_weights():
            if on_progress and not self._is_directory:
                on_progress(f"Downloading {self.name}", 0, 0)
            self.directory = resolve_model_directory(
                self.name, required_pattern=missing, patterns=patterns
            )
        return sorted(self.directory.glob(_WEIGHTS_GLOB))

    def _find_missing_weights(self) -> str | None:
        """Return the name or glob of a missing file, as after an interrupted download."""
        index = self.directory / _SHARD_INDEX_FILE
        shards = _read_json(index).get("weight_map", {}).values() if index.is_file() else ()
        names = [_WEIGHTS_GLOB, *sorted({Path(shard).name for shard in shards})]
        if not index.is_file() and any(self.directory.glob("model-*-of-*.safetensors")):
            return _SHARD_INDEX_FILE
        return next((name for name in names if not any(self.directory.glob(name))), None)

    @property
    def _rope_scaling(self) -> dict[str, Any]:
        config = self.text_config
        scaling: dict[str, Any] = config.get("rope_parameters") or config.get("rope_scaling") or {}
        return scaling


def open_local_checkpoint(model: str, reason: str) -> Checkpoint:
    """Open `model`, which may start with `local:`. For a remote one, raise with `reason`."""
    name = model.removeprefix("local:")
    if re.match(r"[a-z]{2,}:", name) and not Path(name).is_dir():
        raise InputError(f"{reason}, but {model} is on a server. Use a hub name or a directory.")
    return Checkpoint(name)


def _read_json(file: Path) -> dict[str, Any]:
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{file} is not readable JSON ({error}). Download it again.") from error
    if not isinstance(content, dict):
        raise InputError(f"{file} is not a JSON object. Download it again.")
    return content
