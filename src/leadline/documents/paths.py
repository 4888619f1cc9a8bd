"""Convert between the paths that callers pass and the real paths that are stored."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from leadline.core.errors import InputError

type Paths = str | Path | Iterable[str | Path]

STANDARD_INPUT = "-"


def parse_paths(paths: Paths) -> list[str]:
    """Return one path or several as a list of strings."""
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    if "" in names:  # It would resolve to the working directory, and so permit every file.
        raise InputError("A path is empty. Check the variable that should contain it.")
    return names


def get_working_directory() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError as error:
        raise InputError("The working directory was deleted. Change to another one.") from error


def resolve_path(name: str, directory: Path) -> str:
    """Return the real path of `name`, relative to `directory`."""
    return name if name == STANDARD_INPUT else os.path.realpath(directory / name)


def iter_path_ancestors(path: str) -> Iterator[str]:
    """Yield a real path, then each directory above it."""
    while True:
        yield path
        path, child = os.path.dirname(path), path  # noqa: PTH120
        if path == child:
            return


def is_inside(path: str, root: str) -> bool:
    """Return whether the real path `path` is `root` or is below it."""
    return path == root or path.startswith(root.rstrip(os.sep) + os.sep)
