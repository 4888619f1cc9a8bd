"""Resolve a model name to a local directory, downloading from the Hugging Face hub if needed."""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from leadline.core.errors import LeadlineError, ModelError, UnknownModelError
from leadline.core.paths import expand_user_path

logger = logging.getLogger(__name__)

# Timeout and retry interval for completing a cached model that is already usable.
_CACHED_MODEL_TIMEOUT_S = 2.0
_RETRY_AFTER_S = 600.0


def get_hub_directory() -> Path:
    cache = _get_path_variable("XDG_CACHE_HOME") or expand_user_path("~/.cache")
    return _get_path_variable("HF_HOME") or cache / "huggingface"


def get_assets_directory() -> Path:
    """Return the hub's cache directory for files that Leadline derives from models."""
    assets = _get_path_variable("HF_ASSETS_CACHE", "HUGGINGFACE_ASSETS_CACHE")
    return (assets or get_hub_directory() / "assets") / "leadline"


def _get_path_variable(*names: str) -> Path | None:
    """Return the first of the variables `names` that is set, expanded as huggingface_hub does."""
    value = next(filter(None, map(os.environ.get, names)), None)
    return expand_user_path(os.path.expandvars(value)) if value else None


def resolve_model_directory(name: str, *, required_pattern: str, patterns: Sequence[str]) -> Path:
    """Return the directory of the hub name or local path `name`, downloading missing files.

    `required_pattern` is a glob that must match a file. `patterns` are globs of optional files.
    """
    directory = expand_user_path(name)
    if not directory.is_dir():
        patterns = [required_pattern, *patterns]
        snapshot = _find_cached_snapshot(name)
        if snapshot and any(snapshot.glob(required_pattern)):
            if not _is_snapshot_complete(snapshot, patterns):
                _try_complete_snapshot(name, snapshot, patterns)
            return snapshot
        directory = _download_snapshot(name, patterns)
    if not any(directory.glob(required_pattern)):
        raise UnknownModelError(f"{name} has no {required_pattern}. Name a model that has one.")
    return directory


def _find_cached_snapshot(name: str) -> Path | None:
    # Importing huggingface_hub takes longer than a whole search, so read its documented layout.
    cache = (
        _get_path_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE") or get_hub_directory() / "hub"
    )
    repository = cache / f"models--{name.replace('/', '--')}"
    try:
        return repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
    except OSError:
        return None


def _is_snapshot_complete(snapshot: Path, patterns: Sequence[str]) -> bool:
    """Return whether every file in `patterns` is either cached or known not to exist.

    The cache records absent files in its listing of the commit, or with one marker per file.
    """
    repository, commit = snapshot.parents[1], snapshot.name
    absent = repository / ".no_exist" / commit
    if all((snapshot / file).exists() or (absent / file).exists() for file in patterns):
        return True
    try:
        listing = json.loads((repository / "trees" / f"{commit}.json").read_bytes())["files"]
    except (OSError, ValueError, KeyError):
        return False
    files = (file for file in listing if any(fnmatchcase(file, glob) for glob in patterns))
    return all((snapshot / file).exists() for file in files)


def _try_complete_snapshot(name: str, snapshot: Path, patterns: Sequence[str]) -> None:
    """Download missing files from the same commit; a newer one would not match the weights."""
    failure_marker_path = get_assets_directory() / "hub-failed"
    with suppress(OSError):
        if 0 <= time.time() - failure_marker_path.stat().st_mtime < _RETRY_AFTER_S:
            return
    try:
        _download_snapshot(name, patterns, snapshot.name, _CACHED_MODEL_TIMEOUT_S)
    except ModelError as error:
        logger.info("Using the cached files of %s: %s", name, error)
        with suppress(OSError):
            failure_marker_path.parent.mkdir(parents=True, exist_ok=True)
            failure_marker_path.touch()
    except LeadlineError:
        logger.info("Using the cached files of %s, which is now private or gated.", name)


def _download_snapshot(
    name: str, patterns: Sequence[str], commit: str | None = None, timeout_s: float | None = None
) -> Path:
    unknown_model_error = UnknownModelError(
        f"{name} is neither a directory nor an accessible model on the hub. "
        "Check the name; for a gated model, run: hf auth login"
    )
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise unknown_model_error

    from httpx2 import HTTPError
    from huggingface_hub import constants, errors, model_info, snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class DelayedProgressBar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            overrides = {"delay": 1, "leave": False, "disable": not sys.stderr.isatty()}
            super().__init__(*arguments, **options | overrides)  # type: ignore[no-untyped-call]

    logger.info("Downloading %s from the Hugging Face hub.", name)
    try:
        # The first request of snapshot_download has no timeout.
        model_info(name, timeout=timeout_s or constants.HF_HUB_ETAG_TIMEOUT)
        directory = snapshot_download(
            name, revision=commit, allow_patterns=list(patterns), tqdm_class=DelayedProgressBar
        )
        return Path(directory)
    except (OSError, HTTPError, errors.HFValidationError) as error:
        response = getattr(error, "response", getattr(error.__cause__, "response", None))
        if isinstance(error, ValueError) or (response and response.status_code in (401, 403, 404)):
            raise unknown_model_error from error
        cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise ModelError(
            f"Cannot download {name} ({cause}). "
            "Check the network and the free disk space, or pass the model's local directory.",
            kind="download_failed",
        ) from error
