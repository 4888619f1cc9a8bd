"""List the files under several paths. This runs before every search, so it avoids `Path`."""

import os
import stat
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Literal, NamedTuple

from leadline.core.document import Skipped
from leadline.documents.credentials import find_credential_files
from leadline.documents.ignore_rules import IgnoreRules, load_parent_rules

_LOCK_PREFIX = "~$"
# Dot files, Word's working copies, and metadata of archivers, interpreters and Windows.
_HIDDEN_PREFIXES = (".", _LOCK_PREFIX, "~WR")
_HIDDEN_NAMES = frozenset({"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"})
_DEPENDENCY_DIRECTORY_NAMES = frozenset(
    {"node_modules", "bower_components", "jspm_packages", "elm-stuff"}
    | {"site-packages", "dist-packages", "__pypackages__"}
)
# A Python virtual environment, a conda environment and Cargo's target directory, under any name.
_DEPENDENCY_MARKER_NAMES = frozenset({"pyvenv.cfg", "conda-meta", ".rustc_info.json"})


class DiscoveredFile(NamedTuple):
    """`source` is the path as the user would write it, `path` the real absolute one."""

    source: str
    path: str
    stat: os.stat_result
    is_named: bool = False  # The user named this file, not only a directory above it.


class ExcludedPath(NamedTuple):
    """A file or an entire directory that a walk excluded. `path` is real and absolute."""

    source: str
    path: str
    kind: Literal["ignored", "dependency", "credential", "symlink"]


class FileListing(NamedTuple):
    """The files to read, the paths that could not be listed, and the paths excluded by rule."""

    files: list[DiscoveredFile]
    skipped: list[Skipped]
    excluded: list[ExcludedPath]


type _WalkResult = DiscoveredFile | Skipped | ExcludedPath


def find_files(paths: Sequence[str | Path], *, ignore: bool = True) -> FileListing:
    """List each file once: `paths` in the order given, and each directory's files sorted.

    A walk excludes credentials and, unless `ignore` is false, ignored files and dependency trees.
    A file or directory in `paths` is never excluded.
    """
    files: dict[str, DiscoveredFile] = {}
    skipped: list[Skipped] = []
    excluded: dict[str, ExcludedPath] = {}
    input_paths = dict.fromkeys(map(str, paths))
    for input_path in input_paths:
        for item in _expand_path(input_path, ignore):
            if isinstance(item, DiscoveredFile):
                first = files.setdefault(item.path, item)
                if item.is_named and not first.is_named:
                    files[item.path] = first._replace(is_named=True)
            elif isinstance(item, Skipped):
                skipped.append(item)
            else:
                excluded.setdefault(item.path, item)
    if excluded and len(input_paths) > 1:  # One path's walk may exclude what another path names.
        links = (str(Path(path).parent.resolve() / Path(path).name) for path in input_paths)
        for path in (*files, *map(os.path.realpath, input_paths), *links):
            excluded.pop(path, None)
    return FileListing(list(files.values()), list(dict.fromkeys(skipped)), [*excluded.values()])


def describe_os_error(error: OSError) -> str:
    """Return the cause and remedy for a path that could not be opened."""
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return "no such file or directory. Check the path."
    return f"cannot be opened ({error.strerror or error}). Check the path and its permissions."


def _expand_path(input_path: str, ignore: bool) -> list[_WalkResult]:
    source = escape_file_name(input_path)
    try:
        status = os.stat(input_path)  # noqa: PTH116
    except OSError as error:
        return [Skipped(source, None, describe_os_error(error))]
    if stat.S_ISDIR(status.st_mode):
        results = list(_walk_directory(source, os.path.realpath(input_path), ignore))
        if all(isinstance(item, ExcludedPath) for item in results):
            results.append(Skipped(source, None, _describe_empty_directory(results)))
        return results
    if Path(input_path).name.startswith(_LOCK_PREFIX):  # A shell's *.docx names these too.
        return [Skipped(source, None, "is Office's lock on an open file. Name that file.")]
    if stat.S_ISREG(status.st_mode):
        return [DiscoveredFile(source, os.path.realpath(input_path), status, is_named=True)]
    if stat.S_ISFIFO(status.st_mode):
        # A shell's <(command) is a link to "pipe:[n]", which is no path.
        return [DiscoveredFile(source, str(Path(input_path).absolute()), status, is_named=True)]
    return [Skipped(source, None, "is a device or socket. Name a file, or pipe the text to -.")]


def _describe_empty_directory(results: Sequence[_WalkResult]) -> str:
    kinds = {item.kind for item in results if isinstance(item, ExcludedPath)}
    if not kinds:
        return "the directory contains no visible files. Check the path."
    if kinds == {"symlink"}:
        return "the directory contains only symbolic links, which are not followed. Name them."
    if kinds == {"credential"}:
        return (
            "all files in the directory are excluded as keys or credentials, "
            "even with `ignore=False`. Name a file to read it."
        )
    return (
        "all files in the directory are excluded as ignored files, dependencies or credentials. "
        "Pass `ignore=False` to read ignored files and dependencies, or name a file."
    )


def _walk_directory(source: str, root: str, ignore: bool) -> Iterator[_WalkResult]:
    """Yield a directory's files, then those of its subdirectories.

    No symbolic link is followed: its target is outside the directory, hidden, or listed anyway.
    """
    rules = load_parent_rules(root) if ignore else IgnoreRules()
    pending: list[tuple[str, str, IgnoreRules, Set[str]]] = [(source, root, rules, set())]
    while pending:
        directory_source, directory, rules, sibling_names = pending.pop()
        try:
            entries, file_names, subdirectory_names = _scan_directory(directory)
        except OSError as error:
            yield Skipped(directory_source, None, describe_os_error(error))
            continue
        if ignore:
            name = directory.rpartition(os.sep)[2]
            if directory != root and _is_dependency_tree(name, entries.keys(), sibling_names):
                yield ExcludedPath(directory_source, directory, "dependency")
                continue
            rules = rules.enter_directory(directory, entries)
        prefix = os.path.join(directory_source, "")  # noqa: PTH118
        ignored_names = rules.find_ignored(directory, file_names, is_directory=False)
        credential_names = find_credential_files(directory, file_names)
        for name in file_names:
            entry = entries[name]
            entry_source = prefix + (name if name.isascii() else escape_file_name(name))
            if entry.is_symlink():
                yield ExcludedPath(entry_source, entry.path, "symlink")
            elif name in credential_names:
                yield ExcludedPath(entry_source, entry.path, "credential")
            elif name in ignored_names:
                yield ExcludedPath(entry_source, entry.path, "ignored")
            else:
                try:
                    yield DiscoveredFile(entry_source, entry.path, entry.stat())
                except OSError as error:
                    yield Skipped(entry_source, None, describe_os_error(error))
        ignored_names = rules.find_ignored(directory, subdirectory_names, is_directory=True)
        subdirectories = []
        for name in subdirectory_names:
            entry_source, path = prefix + escape_file_name(name), entries[name].path
            if ignore and name in _DEPENDENCY_DIRECTORY_NAMES:
                yield ExcludedPath(entry_source, path, "dependency")
            elif name in ignored_names:
                yield ExcludedPath(entry_source, path, "ignored")
            else:
                subdirectories.append((entry_source, path, rules, entries.keys()))
        pending.extend(reversed(subdirectories))


def classify_entry(name: str, entry_names: Set[str], sibling_names: Set[str]) -> str | None:
    """Return why a walk excludes `name`, if by name. `entry_names` is empty for a file."""
    if name.startswith(_HIDDEN_PREFIXES) or name in _HIDDEN_NAMES:
        return "ignored"
    is_dependency = entry_names and (
        name in _DEPENDENCY_DIRECTORY_NAMES or _is_dependency_tree(name, entry_names, sibling_names)
    )
    return "dependency" if is_dependency else None


def _is_dependency_tree(name: str, entry_names: Set[str], sibling_names: Set[str]) -> bool:
    """Return whether a package manager's marker files identify the directory called `name`.

    A name such as "vendor" or "env" is not sufficient: it may be a directory of contracts.
    """
    if name == "vendor":
        is_go = "modules.txt" in entry_names and "go.mod" in sibling_names
        is_composer = "autoload.php" in entry_names and "composer" in entry_names
        is_bundler = "bundle" in entry_names and "Gemfile" in sibling_names
        if is_go or is_composer or is_bundler:
            return True
    if name == "Pods" and "Manifest.lock" in entry_names:
        return True
    return not entry_names.isdisjoint(_DEPENDENCY_MARKER_NAMES)


def _scan_directory(directory: str) -> tuple[dict[str, os.DirEntry[str]], list[str], list[str]]:
    """Return all entries by name, and sorted names of visible files (or links) and directories."""
    with os.scandir(directory) as listing:
        entries = {entry.name: entry for entry in listing}
    file_names, subdirectory_names = [], []
    for name in sorted(entries):
        if name.startswith(_HIDDEN_PREFIXES) or name in _HIDDEN_NAMES:
            continue
        if entries[name].is_file(follow_symlinks=False) or entries[name].is_symlink():
            file_names.append(name)
        elif entries[name].is_dir(follow_symlinks=False):
            subdirectory_names.append(name)
    return entries, file_names, subdirectory_names


def escape_file_name(name: str) -> str:
    """Escape bytes that are not UTF-8 as \\xe9, so that the name can be printed and stored."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")
