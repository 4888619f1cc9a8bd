"""The names by which a client knows the served files. No name is ever opened as a path."""

import os
import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import cached_property

from leadline.context.formatting import escape_prompt_text, truncate_text
from leadline.core.errors import InputError
from leadline.documents import escape_file_name

_UNSAFE_CHARACTER = re.compile('[%"<>\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]')
_MAX_SUGGESTIONS = 3
_MAX_SUGGESTION_CANDIDATES = 5000
_MAX_ECHOED_CHARS = 120


class ToolError(InputError):
    """A call cannot be answered. The message names tools and arguments, and no flags."""


def quote_argument(value: str) -> str:
    return repr(truncate_text(value, _MAX_ECHOED_CHARS))


class SourceNamer:
    """Names each source by its path below the directory that contains all of `paths`."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._directory = os.getcwd()  # noqa: PTH109
        absolute = [os.path.abspath(path) for path in paths]  # noqa: PTH100
        directories = [p if os.path.isdir(p) else os.path.dirname(p) for p in absolute]  # noqa: PTH112, PTH120
        root = escape_file_name(os.path.commonpath(directories)) if directories else None
        self._prefix = os.path.join(root, "") if root else ""  # noqa: PTH118
        self._names: dict[str, str] = {}

    def get_name(self, source: str) -> str:
        if source not in self._names:
            name = self.get_absolute_path(source).removeprefix(self._prefix)
            # Percent-encoding keeps the names distinct, and no name can forge a line or a tag.
            name = _UNSAFE_CHARACTER.sub(lambda match: f"%{ord(match[0]):02X}", name)
            self._names[source] = escape_prompt_text(name)
        return self._names[source]

    def get_absolute_path(self, source: str) -> str:
        return os.path.normpath(os.path.join(self._directory, source))  # noqa: PTH118


class SourceResolver:
    """Matches a client's names against `sources`, which are all that it may read."""

    def __init__(self, namer: SourceNamer, sources: Sequence[str]) -> None:
        self._namer = namer
        self._sources = sources

    @cached_property
    def _by_name(self) -> dict[str, str]:
        return {self._namer.get_name(source): source for source in self._sources}

    def find_sources(self, name: str) -> list[str]:
        """Find the file `name`, else the files below that directory, else those of that suffix."""
        if name in self._by_name:
            return [self._by_name[name]]
        if not name.strip():
            return []
        if (name := os.path.normpath(name)) == os.curdir:
            return list(self._sources)
        if os.path.isabs(name):  # noqa: PTH117
            paths = {self._namer.get_absolute_path(source): source for source in self._sources}
        else:
            paths = self._by_name
        below = [s for path, s in paths.items() if f"{path}{os.sep}".startswith(name + os.sep)]
        return below or [s for path, s in paths.items() if path.endswith(os.sep + name)]

    def format_suggestions(self, name: str) -> str:
        """Return a sentence with the most similar names, or ""."""
        candidates = list(self._by_name)[:_MAX_SUGGESTION_CANDIDATES]
        similar = get_close_matches(name[:_MAX_ECHOED_CHARS], candidates, _MAX_SUGGESTIONS)
        return f" Similar names: {', '.join(similar)}." if similar else ""
