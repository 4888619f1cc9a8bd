"""Files derived from a model, built once and stored next to the hub cache. No user text."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path

from leadline.core.errors import InputError
from leadline.core.hub import get_assets_directory
from leadline.core.model import ProgressCallback

logger = logging.getLogger(__name__)

_FORMAT_VERSION = 1
build_progress_callback: ContextVar[ProgressCallback | None] = ContextVar("progress", default=None)
"""Notified when a build starts. Models are shared by all corpora, so they own no callback."""


def compute_fingerprint(weights: Path) -> str:
    """Return a hash that changes whenever the `weights` file does."""
    stat = weights.stat()
    identity = f"{weights.resolve()}:{stat.st_size}:{stat.st_mtime_ns}"
    return hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]


def ensure_asset_directory(name: str, build: Callable[[Path], None]) -> Path:
    """Return the asset directory `name`, creating it atomically with `build` if it is missing."""
    directory = get_assets_directory() / f"v{_FORMAT_VERSION}" / name
    if not directory.is_dir():
        logger.info("Building the model asset %s.", directory)
        if on_progress := build_progress_callback.get():
            on_progress("Preparing a model, this once", 0, 0)
        try:
            _build_once(directory, build)
        except OSError as error:
            raise InputError(
                f"Cannot write {directory} ({error.strerror or error}). "
                "Free some disk space, or set HF_ASSETS_CACHE to a writable directory."
            ) from error
    return directory


def _build_once(directory: Path, build: Callable[[Path], None]) -> None:
    from shutil import rmtree

    from filelock import FileLock

    temporary_directory = directory.with_name(f"{directory.name}.draft")
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if directory.is_dir():
            return
        rmtree(temporary_directory, ignore_errors=True)  # Left by a killed process.
        try:
            temporary_directory.mkdir()
            build(temporary_directory)
            temporary_directory.rename(directory)
        finally:
            rmtree(temporary_directory, ignore_errors=True)
