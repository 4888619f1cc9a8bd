"""Leadline's data directory, atomic writes, file locks and file signatures."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from leadline.core.errors import InputError, LeadlineError

COMPLETION_CACHE_NAME = "sweeps"
OCR_CACHE_NAME = "ocr"


def expand_user_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~` in `path`. Unlike `Path.expanduser`, never raise for `~$draft.docx`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def get_home_path(name: str) -> Path:
    """Return the path of `name` under LEADLINE_HOME, without creating anything."""
    data_root = os.environ.get("LEADLINE_HOME")
    if not data_root:
        from platformdirs import user_data_dir

        data_root = user_data_dir("leadline", appauthor=False)
    return expand_user_path(data_root) / name


def get_data_directory(name: str) -> Path:
    """Create and return the directory `name` under LEADLINE_HOME, with mode 0700."""
    directory = get_home_path(name)
    try:
        directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot create {directory} ({error.strerror}). "
            "Set LEADLINE_HOME to a writable directory."
        ) from error
    return directory


def create_private_file(path: Path) -> Path:
    """Create `path` with mode 0600 if it does not exist, and return it."""
    # An existing file is not opened: closing it would drop this process's SQLite locks on it.
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_RDONLY, 0o600))
    return path


@contextmanager
def open_atomic_path(
    path: Path, *, private: bool = True, is_sole_writer: bool = False
) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` atomically on success and is deleted on failure.

    A `private` file has mode 0600. Pass `is_sole_writer` while holding a lock: the temporary name
    is then fixed, so that killed processes do not accumulate files.
    """
    unique_suffix = "" if is_sole_writer else f".{os.urandom(4).hex()}"
    temporary_path = path.with_name(f".{path.name}{unique_suffix}.tmp")
    try:
        temporary_path.unlink(missing_ok=True)
        temporary_path.touch(0o600 if private else 0o666, exist_ok=False)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary_path)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def format_signature(status: os.stat_result) -> str:
    """Return a string that changes with every write, since no program can reset `st_ctime`.

    Indexes and labels store it, so its format is fixed.
    """
    return f"{status.st_ctime_ns} {status.st_size} {status.st_mtime_ns} {status.st_ino}"


def compute_file_signature(path: Path) -> str | None:
    """Return the signature of the file at `path`, or None if `stat` fails."""
    try:
        return format_signature(path.stat())
    except OSError:
        return None


def write_text_atomically(path: Path, text: str, *, private: bool = True) -> None:
    with open_atomic_path(path, private=private) as temporary_path:
        temporary_path.write_bytes(text.encode())


@contextmanager
def acquire_file_lock(
    lock_path: Path, *, busy_error: LeadlineError | None = None
) -> Iterator[None]:
    """Hold an exclusive lock on `lock_path`. The system releases it if the process is killed.

    If another process holds the lock, wait, or raise `busy_error` if it is given.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(lock_path, mode=0o600, thread_local=False)
    try:
        lock.acquire(blocking=busy_error is None)
    except Timeout as error:
        raise busy_error or error from None
    try:
        yield
    finally:
        lock.release()


def clear_ocr_cache() -> int:
    """Delete every cached OCR result, since none records its file. Return the count."""
    return _delete_cache_files(OCR_CACHE_NAME)


def clear_completion_cache() -> int:
    """Delete every cached sweep completion, since none records its files. Return the count."""
    return _delete_cache_files(COMPLETION_CACHE_NAME)


def _delete_cache_files(cache_name: str) -> int:
    paths = [path for path in get_home_path(cache_name).glob("*") if path.is_file()]
    for path in paths:
        path.unlink(missing_ok=True)
    return len(paths)


def format_sqlite_uri(path: Path, query: str) -> str:
    """Return SQLite's URI for `path`. Path.as_uri would spend 15 ms importing urllib.request."""
    name = path.resolve().as_posix().replace("%", "%25").replace("?", "%3F").replace("#", "%23")
    return f"file:{name}?{query}"
