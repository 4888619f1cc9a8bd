"""The documents of a corpus at one store version, and the subset that one caller may see."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from leadline.core.document import Document, Passage, Skipped
from leadline.core.errors import InputError
from leadline.core.table import TableCell, find_table_cell
from leadline.documents import require_readable
from leadline.documents.access import SkippedPath, filter_permitted
from leadline.documents.labels.policy import AccessPolicy
from leadline.documents.paths import iter_path_ancestors
from leadline.retrieval.descriptors.types import DocumentDescriptor
from leadline.retrieval.index.store import AccessScope, StoredDocument

_VIEW_CACHE_SIZE = 256
_NARROWED_CACHE_SIZE = 32
# A shared store filters by this many paths; above it, the ranker drops the others' postings.
_MAX_SCOPE_PATHS = 500


class CorpusEntry(NamedTuple):
    """A readable file and its stored content."""

    source: str
    path: str
    content: StoredDocument

    @property
    def descriptor(self) -> DocumentDescriptor:
        """The descriptor of the content, completed from this file's name."""
        cache = self.content.descriptors_by_path
        if self.path not in cache:
            from leadline.retrieval.descriptors.file_names import describe_file

            cache[self.path] = describe_file(self.path, self.content.descriptor)
        return cache[self.path]

    def load_document(self) -> Document:
        source, _, content = self
        text = content.read_text(0, content.character_count)
        layout = replace(content.layout, tables=content.tables)
        return Document(source, text, layout, tuple(content.list_skipped_pages(source)))

    def find_cell(self, offset: int) -> TableCell | None:
        return find_table_cell(self.content.tables, self.content, offset)

    def get_passage(self, start: int, end: int, score: float = 0.0) -> Passage:
        text = self.content.read_text(start, end)
        return self.content.layout.build_passage(self.source, start, text, score)


@dataclass(frozen=True, eq=False)
class CorpusView:
    """The files in one access scope. It is reused until they change, so caches compare identity."""

    entries: list[CorpusEntry]
    skipped: list[Skipped]
    access_scope: AccessScope
    parent: CorpusView | None = None
    _narrowed: dict[frozenset[CorpusEntry], CorpusView] = field(default_factory=dict, repr=False)

    @property
    def permitted(self) -> CorpusView:
        """All that the caller may see, if a question narrowed this view. Links use it."""
        return self.parent or self

    @cached_property
    def character_count(self) -> int:
        return sum(entry.content.character_count for entry in self.entries)

    @cached_property
    def chunk_count(self) -> int:
        return sum(entry.content.chunk_count for entry in self.entries)

    @cached_property
    def by_source(self) -> dict[str, CorpusEntry]:
        return {entry.source: entry for entry in self.entries}

    def narrow(self, entries: frozenset[CorpusEntry]) -> CorpusView:
        """Return the view of these permitted `entries`. Equal sets get the same object."""
        permitted = self.permitted
        if len(entries) == len(permitted.entries):
            return permitted
        cache = permitted._narrowed
        if view := cache.get(entries):
            return view
        if len(cache) >= _NARROWED_CACHE_SIZE:
            cache.clear()
        scope = permitted.access_scope
        if len(entries) <= _MAX_SCOPE_PATHS:
            scope = scope._replace(sources=frozenset(entry.path for entry in entries))
        ordered = [entry for entry in permitted.entries if entry in entries]
        # A file that could not be read may be one that the question names.
        return cache.setdefault(entries, CorpusView(ordered, permitted.skipped, scope, permitted))

    def isolate(self, sources: tuple[str, ...]) -> CorpusView:
        """Return a view of these permitted `sources`, whose links reach no other file."""
        entries = [self.by_source[source] for source in sources if source in self.by_source]
        scope = self.access_scope._replace(sources=frozenset(entry.path for entry in entries))
        return CorpusView(entries, [item for item in self.skipped if item.source in sources], scope)

    def get_entry(self, source: str) -> CorpusEntry:
        if source not in self.by_source:
            raise InputError(f"{source} is not in this corpus. Use a passage's source.")
        return self.by_source[source]


@dataclass(frozen=True, eq=False)
class CatalogState:
    """One scan, valid while the store and the labels are at `version`. `view` is unfiltered."""

    version: object
    view: CorpusView
    skipped: list[SkippedPath]
    policy: AccessPolicy
    view_cache: dict[AccessScope, CorpusView] = field(default_factory=dict)

    def filter_view(self, paths: frozenset[str] | None, labels: frozenset[str]) -> CorpusView:
        """Return the files under `paths` (None is all) that `labels` permit."""
        scope = self.view.access_scope._replace(sources=paths, labels=labels)
        if view := self.view_cache.get(scope):
            return view
        if len(self.view_cache) >= _VIEW_CACHE_SIZE:
            self.view_cache.clear()
        entries = [entry for entry in self.view.entries if _is_under(entry.path, paths)]
        skipped = [item for item in self.skipped if _is_under(item.path, paths)]
        view = CorpusView(*filter_permitted(entries, skipped, self.policy, labels), scope)
        return self.view_cache.setdefault(scope, view)

    def require_documents(self) -> None:
        """Raise InputError if the scan found no text. The error names no labeled file."""
        if self.view.entries:
            return
        roots = self.view.access_scope.roots or ()
        named = [item for path, item in self.skipped if path in roots]
        visible = list(dict.fromkeys([*self.filter_view(None, frozenset()).skipped, *named]))
        if visible or not self.skipped:
            require_readable(0, visible)


def _is_under(path: str, roots: frozenset[str] | None) -> bool:
    return roots is None or not roots.isdisjoint(iter_path_ancestors(path))
