"""Filter files by the caller's labels. Every command and entry point uses this filter."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from leadline.core.document import Skipped
from leadline.documents.labels.policy import AccessPolicy
from leadline.documents.walk import ExcludedPath, escape_file_name

_WITHHELD_REASON = (
    "withheld, since it may be a copy or an edit of a labeled file. Label it with "
    "`leadline index --label LABEL PATH`, or release it with `leadline index --unlabel PATH`."
)
EXCLUSION_REASONS = {
    "ignored": "excluded by .gitignore or .leadlineignore. Name it, or pass `ignore=False`.",
    "dependency": "excluded as a dependency tree. Name it, or pass `ignore=False`.",
    "symlink": "is a symbolic link, which is not followed. Name it to read its target.",
    "credential": "excluded as a key or credential. Name the file to read it.",
    "picture": "is a picture in which no text was found. If it has text, scan it at 300 dpi.",
}


class HasPath(Protocol):
    @property
    def source(self) -> str: ...
    @property
    def path(self) -> str: ...


class SkippedPath(NamedTuple):
    """A `Skipped` entry with the real path that decides who may see it."""

    path: str
    skipped: Skipped

    @classmethod
    def from_excluded(cls, excluded: ExcludedPath) -> SkippedPath:
        source, path, kind = excluded
        return cls(path, Skipped(source, None, EXCLUSION_REASONS[kind], kind))


def filter_permitted[T: HasPath](
    files: Iterable[T],
    skipped: Iterable[SkippedPath],
    policy: AccessPolicy,
    labels: frozenset[str],
) -> tuple[list[T], list[Skipped]]:
    """Return the files and the skipped entries that a caller with `labels` may see.

    A denied labeled file is not reported. A withheld possible copy is reported as skipped.
    """
    permitted: list[T] = []
    withheld: dict[str, Skipped] = {}
    for file in files:
        if policy.is_permitted(file.path, labels):
            permitted.append(file)
        elif policy.uncertain_paths and (path := policy.find_uncertain_ancestor(file.path, labels)):
            source = file.source if path == file.path else escape_file_name(path)
            withheld[path] = Skipped(source, None, _WITHHELD_REASON, "withheld")
    visible = [item for path, item in skipped if policy.is_permitted(path, labels)]
    return permitted, [*visible, *withheld.values()]
