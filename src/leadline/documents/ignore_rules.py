"""Match directory entries against .gitignore and .leadlineignore files, as git does."""

import codecs
import functools
import logging
import os
import re
import sys
import warnings
from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

logger = logging.getLogger(__name__)

GITIGNORE = ".gitignore"
LEADLINEIGNORE = ".leadlineignore"

# pathspec also matches every descendant of a matching path, whereas git tests each entry alone.
# This last segment, appended to pattern and path alike, restricts a match to the entry itself.
_END_SEGMENT = "/\0"
_NON_LITERAL = re.compile(r"\[.*\]|[*?\\/]")
# git supports these inside a character class, and pathspec does not.
_POSIX_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
_TRAILING_SPACES = re.compile(r"(?<![\\ ]) +$|(?<=\\ ) +$")


class IgnoreRule(NamedTuple):
    """One line of an ignore file."""

    base_prefix: str  # The absolute directory that `pattern` is relative to, with its separator.
    pattern: str  # Without "!" and without leading or trailing "/". Unanchored ones start "**/".
    # Substrings of every match's name and directory, which are tested before `pattern`.
    name_literal: str
    directory_literal: str
    is_negated: bool
    is_directory_only: bool

    def matches_path(self, path: str) -> bool:
        """Return whether `pattern` matches the absolute `path`, which is below `base_prefix`."""
        regex = _compile_pattern(self.pattern)
        relative_path = path[len(self.base_prefix) :].replace(os.sep, "/")
        return regex is not None and regex.search(relative_path + _END_SEGMENT) is not None


class IgnoreRules(NamedTuple):
    """The rules in effect in one directory. The last matching rule wins."""

    git: tuple[IgnoreRule, ...] = ()
    leadline: tuple[IgnoreRule, ...] = ()

    def enter_directory(self, directory: str, names: Container[str]) -> IgnoreRules:
        """Return these rules plus those of the ignore files among the `names` in `directory`."""
        git, leadline = self
        if ".git" in names:  # The rules of an enclosing repository do not apply in a nested one.
            git = _read_rules(_find_git_directory(directory) / "info" / "exclude", directory)
        if GITIGNORE in names:
            git += _read_rules(Path(directory, GITIGNORE), directory)
        if LEADLINEIGNORE in names:
            leadline += _read_rules(Path(directory, LEADLINEIGNORE), directory)
        return IgnoreRules(git, leadline)

    def find_ignored(self, directory: str, names: Sequence[str], *, is_directory: bool) -> set[str]:
        """Return the ignored `names`, which are all files or all subdirectories of `directory`."""
        ignored: set[str] = set()
        if not names or not (self.git or self.leadline):
            return ignored
        prefix = os.path.join(directory, "")  # noqa: PTH118
        joined_names = "/".join(names)
        for rule in self.git + self.leadline:
            if (
                (is_directory or not rule.is_directory_only)
                and (literal := rule.name_literal) in joined_names
                and rule.directory_literal in directory
            ):
                matches = [n for n in names if literal in n and rule.matches_path(prefix + n)]
                if rule.is_negated:
                    ignored.difference_update(matches)
                else:
                    ignored.update(matches)
        return ignored


def load_parent_rules(root: str) -> IgnoreRules:
    """Load the rules that the named directory `root` inherits, except those that ignore it.

    A parent's .gitignore applies up to the repository root, and a .leadlineignore at any level.
    """
    rules = IgnoreRules()
    is_in_repository = False
    child_paths = [Path(root), *Path(root).parents][-2::-1]
    for child in child_paths:
        parent = str(child.parent)
        names = {
            name
            for name in (".git", GITIGNORE, LEADLINEIGNORE)
            if os.path.lexists(f"{parent}/{name}")
        }
        is_in_repository = is_in_repository or ".git" in names
        rules = rules.enter_directory(parent, names if is_in_repository else names - {GITIGNORE})
        if rules.find_ignored(parent, [child.name], is_directory=True):
            rules = IgnoreRules(*(_drop_matching_rules(group, str(child)) for group in rules))
    return IgnoreRules(*(_drop_content_rules(group, root) for group in rules))


def _drop_matching_rules(rules: Sequence[IgnoreRule], directory: str) -> tuple[IgnoreRule, ...]:
    return tuple(rule for rule in rules if rule.is_negated or not rule.matches_path(directory))


def _drop_content_rules(rules: Sequence[IgnoreRule], root: str) -> tuple[IgnoreRule, ...]:
    """Drop `root/*` and `root/**`, unless a negation such as `!root/a.pdf` makes an allowlist."""
    negated_patterns = [rule.pattern for rule in rules if rule.is_negated]

    def ignores_contents(rule: IgnoreRule) -> bool:
        parent, _, name = rule.pattern.rpartition("/")
        return (
            name in ("*", "**")
            and parent not in ("", "**")
            and not (rule.is_negated or rule.is_directory_only)
            and rule._replace(pattern=parent).matches_path(root)
            and not any(
                pattern.startswith(("**/", f"{parent}/")) and "/." not in pattern
                for pattern in negated_patterns
            )
        )

    return tuple(rule for rule in rules if not ignores_contents(rule))


def _find_git_directory(repository: str) -> Path:
    """Return the directory that contains info/exclude, also for a worktree or a submodule."""
    git_directory = Path(repository, ".git")
    if link := _read_text(git_directory).removeprefix("gitdir:").strip():
        git_directory = Path(repository, link)
        git_directory /= _read_text(git_directory / "commondir").strip()
    return git_directory


def _read_text(path: Path) -> str:
    """Decode a regular file as file names are decoded. An unreadable one is empty, as in git."""
    try:
        data = path.read_bytes() if path.is_file() else b""
    except OSError as error:
        logger.info("Cannot read %s: %s", path, error)
        return ""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8).decode(sys.getfilesystemencoding(), "surrogateescape")


def _read_rules(path: Path, directory: str) -> tuple[IgnoreRule, ...]:
    base_prefix = os.path.join(directory, "")  # noqa: PTH118
    rules = []
    for raw_line in re.split(r"[\r\n]+", _read_text(path)):
        line = _TRAILING_SPACES.sub("", raw_line)
        pattern = line.removeprefix("!").removesuffix("/")
        if not pattern or line.startswith("#"):
            continue
        pattern = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
        parent, _, name = pattern.rpartition("/")
        rules.append(
            IgnoreRule(
                base_prefix,
                pattern,
                name_literal=max(_NON_LITERAL.split(name), key=len),
                directory_literal=max(_NON_LITERAL.split(parent), key=len),
                is_negated=line.startswith("!"),
                is_directory_only=line.endswith("/"),
            )
        )
    return tuple(rules)


@functools.lru_cache(maxsize=4096)
def _compile_pattern(pattern: str) -> re.Pattern[str] | None:
    """Compile `pattern`, or return None if it is invalid: git lets such a line match nothing."""
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    if pattern.rpartition("/")[2] == "**":  # "a/**" matches the contents of "a", not "a" itself.
        pattern += "/*"
    for name, characters in _POSIX_CLASSES.items():
        pattern = pattern.replace(f"[:{name}:]", characters)
    try:
        # `re` warns of possible set operations in valid globs such as "[[]".
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            regex, _ = GitIgnoreSpecPattern.pattern_to_regex(f"/{pattern}{_END_SEGMENT}")
            # In git, a negated character class does not match "/".
            return re.compile(re.sub(r"\[\^(?!/)", "(?!/)[^", regex)) if regex else None
    except ValueError, re.PatternError:
        return None
