"""Lock, bound and clear the directory of the disk prefix cache. Does not import torch."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from stat import S_ISDIR

from leadline.core.errors import InputError, LeadlineError
from leadline.core.paths import acquire_file_lock, get_data_directory

logger = logging.getLogger(__name__)

PREFIX_FILE_SUFFIX = ".safetensors"
_LOCK_NAME = "lock"
_LIMIT_VARIABLE = "LEADLINE_PREFIX_CACHE_GB"
_DEFAULT_LIMIT_GB = 2


def get_prefix_directory() -> Path:
    return get_data_directory("prefixes")


def get_disk_limit_bytes() -> int:
    setting = os.environ.get(_LIMIT_VARIABLE) or _DEFAULT_LIMIT_GB
    try:
        limit_gb = float(setting)
    except ValueError:
        limit_gb = math.nan
    if not 0 <= limit_gb < 1e9:
        raise InputError(f"{_LIMIT_VARIABLE} must be 0 or more gigabytes, got {setting!r}.")
    return int(limit_gb * 1e9)


def forget_prefixes() -> int:
    """Delete the cached prefixes of every model, and return their count.

    Raises InputError, after deleting every other file, if cached text may remain.
    """
    try:
        directory = get_prefix_directory()
    except InputError as error:
        if _is_path_absent(error.__cause__):
            return 0
        raise
    with ExitStack() as stack:
        try:
            stack.enter_context(acquire_file_lock(directory / _LOCK_NAME))
        except OSError as error:  # A full or read-only file system cannot create the lock file.
            logger.info("Deleting prefixes without a lock: %s", error.strerror)
        deleted_count, errors = _delete_cache_files(directory)
    if errors:
        raise InputError(
            f"Cannot delete the cached prefixes in {directory} ({errors[0].strerror}), which "
            "contain document text. Make the directory writable and repeat the command."
        ) from errors[0]
    return deleted_count


def _is_path_absent(error: BaseException | None) -> bool:
    """Tell whether the path of a failed `mkdir` is absent, as opposed to inaccessible."""
    if not isinstance(error, OSError) or error.filename is None:
        return False
    try:
        return not S_ISDIR(Path(error.filename).stat().st_mode)
    except OSError as stat_error:
        return isinstance(stat_error, FileNotFoundError | NotADirectoryError)


def _delete_cache_files(directory: Path) -> tuple[int, list[OSError]]:
    """Delete finished and partial files. Return the count of finished ones, and the errors."""
    try:
        files = [file for file in directory.iterdir() if file.name != _LOCK_NAME and file.is_file()]
    except OSError as error:
        return 0, [error]
    deleted_count, errors = 0, []
    for file in files:
        try:
            file.unlink(missing_ok=True)
            deleted_count += file.suffix == PREFIX_FILE_SUFFIX
        except OSError as error:
            errors.append(error)
    return deleted_count, errors


@contextmanager
def acquire_write_lock(directory: Path, *, busy: LeadlineError | None = None) -> Iterator[None]:
    """Lock `directory` for writing, and delete the partial files of killed writers."""
    with acquire_file_lock(directory / _LOCK_NAME, busy_error=busy):
        _remove_partial_files(directory)
        try:
            yield
        finally:
            _remove_partial_files(directory)


def evict_prefix_files(directory: Path, max_bytes: int) -> None:
    """Delete the least recently used files until the rest fit `max_bytes`."""
    files = [(file.stat(), file) for file in directory.glob(f"*{PREFIX_FILE_SUFFIX}")]
    total_bytes = 0
    for stat, file in sorted(files, key=lambda entry: -entry[0].st_mtime_ns):
        total_bytes += stat.st_size
        if total_bytes > max_bytes:
            file.unlink(missing_ok=True)


def _remove_partial_files(directory: Path) -> None:
    for file in directory.iterdir():
        if file.suffix != PREFIX_FILE_SUFFIX and file.name != _LOCK_NAME and file.is_file():
            file.unlink()
