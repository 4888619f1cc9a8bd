"""The output directory of `extend`. config.json is written last, so a partial model never loads."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from leadline.core.errors import InputError
from leadline.core.hub import resolve_model_directory
from leadline.core.paths import (
    acquire_file_lock,
    expand_user_path,
    open_atomic_path,
    write_text_atomically,
)
from leadline.core.serialization import read_record, write_record
from leadline.engine.checkpoint import Checkpoint
from leadline.engine.config import FinetuningConfig

_FORMAT_VERSION = 1
_FILE_PREFIX = "leadline-extend."
_MANIFEST_FILE, _LOCK_FILE = f"{_FILE_PREFIX}json", f".{_FILE_PREFIX}lock"
_HINT = "Use another `out`."
# The files that a model needs besides its weights, and its license. Never code or pickles.
_AUXILIARY_FILE_PATTERNS = (
    *("tokenizer*.json", "*.model", "vocab.*", "merges.txt", "*_tokens*.json", "chat_template.*"),
    *("generation_config.json", "*processor_config.json", "LICENSE*", "NOTICE*"),
)


@dataclass(frozen=True, slots=True)
class ExtensionSpec:
    """The inputs that determine the output model. `text` is a digest of the training text."""

    model: str
    revision: str
    method: str
    to_tokens: int
    training: FinetuningConfig | None = None
    text: str | None = None


class _ExtensionManifest(Struct, frozen=True):
    spec: ExtensionSpec = field(name="recipe")
    losses: tuple[float, ...] = ()


class ExtensionDirectory:
    def __init__(self, path: str | Path, spec: ExtensionSpec) -> None:
        """Validate that `path` is new, empty or was started with `spec`. Write nothing."""
        self.path, self._spec = expand_user_path(path), spec
        self._manifest_path = self.path / _MANIFEST_FILE
        self.state_file = self.path / "finetune-state.safetensors"
        self._require_usable()

    @property
    def is_finished(self) -> bool:
        return (self.path / "config.json").exists()

    @property
    def losses(self) -> tuple[float, ...]:
        return self._read_manifest().losses

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        busy_error = InputError(
            f"Another extension is writing {self.path}. Wait, or use another `out`."
        )
        with acquire_file_lock(self.path / _LOCK_FILE, busy_error=busy_error):
            self._require_usable()
            if not self.is_finished:
                self._write_manifest(())
            yield

    def copy_weights(self, files: list[Path], *, is_private: bool) -> None:
        for file in [*files, *files[0].parent.glob("model.safetensors.index.json")]:
            self._copy_file(file, is_private=is_private)

    @contextmanager
    def stage_weights(self, losses: list[float], *, is_private: bool) -> Iterator[Path]:
        """Yield a directory to save a model in, and keep only its weights, if the save succeeds."""
        staging = self.path / ".merged"
        try:
            staging.mkdir(mode=0o700, exist_ok=True)
            yield staging
            # safetensors ignores the umask, and a server often runs as another user.
            mode = 0o600 if is_private else (staging / "config.json").stat().st_mode
            for file in staging.glob("model*.safetensors*"):
                file.chmod(mode)
                file.replace(self.path / file.name)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        self._write_manifest(tuple(losses))

    def finalize_checkpoint(self, source: Checkpoint, config: dict[str, Any]) -> None:
        origin = resolve_model_directory(
            source.name, required_pattern="config.json", patterns=_AUXILIARY_FILE_PATTERNS
        )
        for file in {file for pattern in _AUXILIARY_FILE_PATTERNS for file in origin.glob(pattern)}:
            if file.is_file():
                self._copy_file(file)
        if (file := self.path / "tokenizer_config.json").exists():
            # transformers pipelines truncate their input at this length.
            settings = json.loads(file.read_bytes())
            if (settings.get("model_max_length") or float("inf")) < self._spec.to_tokens:
                _write_json(file, settings | {"model_max_length": self._spec.to_tokens})
        _write_json(self.path / "config.json", config)
        self.state_file.unlink(missing_ok=True)

    def _copy_file(self, file: Path, *, is_private: bool = False) -> None:
        """Copy, since a link would break with the hub cache or allow writes into it."""
        path = self.path / file.name
        with open_atomic_path(path, private=is_private, is_sole_writer=True) as temporary_path:
            shutil.copyfile(file, temporary_path)

    def _read_manifest(self) -> _ExtensionManifest:
        return read_record(self._manifest_path, _ExtensionManifest, _FORMAT_VERSION, hint=_HINT)

    def _write_manifest(self, losses: tuple[float, ...]) -> None:
        write_record(self._manifest_path, _ExtensionManifest(self._spec, losses), _FORMAT_VERSION)

    def _require_usable(self) -> None:
        if self._manifest_path.exists():
            stored_spec = self._read_manifest().spec
            # A directory without output, as after a validation error, accepts any spec.
            if stored_spec != self._spec and not self._is_unused:
                stored, requested = _flatten_spec(stored_spec), _flatten_spec(self._spec)
                changed = ", ".join(key for key in requested if stored[key] != requested[key])
                raise InputError(
                    f"{self.path} contains an extension that differs in {changed}. "
                    "Use the same options to resume it, or another `out`.",
                    kind="other_setup",
                )
        elif self.path.exists() and not (self.path.is_dir() and self._is_unused):
            raise InputError(f"{self.path} exists and is not an empty directory. {_HINT}")

    @property
    def _is_unused(self) -> bool:
        """Whether it contains only the manifest, the lock and their temporary files."""
        return all(file.name.lstrip(".").startswith(_FILE_PREFIX) for file in self.path.iterdir())


def has_private_weights(files: list[Path]) -> bool:
    """Return whether `files` are weights that an earlier extension restricted to their owner."""
    return files[0].with_name(_MANIFEST_FILE).exists() and not files[0].stat().st_mode & 0o077


def _flatten_spec(spec: ExtensionSpec) -> dict[str, object]:
    """Return the values of `spec` by the names that an error message shows."""
    training = spec.training
    return {
        "the model": (spec.model, spec.revision),
        "`method`": spec.method,
        "`to_tokens`": spec.to_tokens,
        "the training text (`finetune`, except any held-out part)": spec.text,
        "`train_tokens`": training and training.sequence_tokens,
        "`steps`": training and training.steps,
        "`learning_rate`": training and training.learning_rate,
        "`rank`": training and training.rank,
    }


def _write_json(file: Path, content: dict[str, Any]) -> None:
    write_text_atomically(file, json.dumps(content, indent=2) + "\n", private=False)
