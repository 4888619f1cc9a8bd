"""What verification reads about a passage beyond its text: its document, tables and overrides."""

import logging
from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import PurePath
from typing import TYPE_CHECKING

from leadline.core.document import Passage, Validity
from leadline.core.errors import LeadlineError
from leadline.core.source_table import SourceTable
from leadline.retrieval.descriptors.types import DocumentDescriptor, Party

if TYPE_CHECKING:
    from leadline.retrieval import CorpusSnapshot

logger = logging.getLogger(__name__)

_MAX_LABEL_DIRECTORIES = 2
_SELECTION_CACHE_SIZE = 64


class SourceLookup:
    """Reads from `snapshot`, if there is one. A failed read must not discard a completed answer."""

    def __init__(self, snapshot: CorpusSnapshot | None) -> None:
        self._snapshot = snapshot
        self._overrides: dict[tuple[str, int, int], list[Passage] | None] = {}
        self._descriptors: dict[str, DocumentDescriptor] = {}
        self._roles: dict[str, dict[str, str]] = {}
        self._select_documents = lru_cache(_SELECTION_CACHE_SIZE)(
            lambda query: self._read(lambda snapshot: snapshot.select_documents(query))
        )

    def get_headings(self, source: str) -> list[str]:
        """Return what describes the document `source`: its parties, year, title and path."""
        descriptor, path = self._get_descriptor(source), PurePath(source)
        headings = []
        for party in descriptor.parties:
            aliases = ", ".join(filter(None, (*party.short_names, party.role, party.ticker)))
            headings.append(f"{party.name} ({aliases})" if aliases else party.name)
        headings += [f"Fiscal {descriptor.fiscal_year}"] if descriptor.fiscal_year else []
        directories = path.parent.parts[self._root_depth :][-_MAX_LABEL_DIRECTORIES:]
        path_words = " ".join([*directories, path.stem]).replace("_", " ")
        return list(filter(None, [*headings, descriptor.title, path_words]))

    def get_roles(self, source: str) -> dict[str, str]:
        """Map the names of the parties to `source` to their roles: "Acme" to "Supplier".

        A schedule or an amendment may leave it to its agreement to define them.
        """
        if source not in self._roles:
            family = self._read(lambda snapshot: snapshot.get_family(source)) or []
            parties = (p for s in [*family[:1], source] for p in self._get_descriptor(s).parties)
            self._roles[source] = {
                name: party.role for party in parties if party.role for name in _list_names(party)
            }
        return self._roles[source]

    def find_uncovered_subjects(self, query: str) -> list[str]:
        """Return the companies and years that `query` is about, but that no document is about."""
        selection = self._select_documents(query)
        return [*selection.non_party_names, *selection.missing_periods] if selection else []

    def find_tables(self, source: str, start: int, end: int) -> list[SourceTable]:
        return self._read(lambda snapshot: snapshot.find_tables(source, start, end)) or []

    def get_passage(self, source: str, start: int, end: int) -> Passage | None:
        return self._read(lambda snapshot: snapshot.get_passage(source, start, end))

    def find_targets(self, quote: Passage) -> list[Passage]:
        """Return the clauses that `quote` overrides."""
        span = quote.source, quote.start, quote.end
        return self._read(lambda snapshot: snapshot.find_overridden_passages(*span)) or []

    def find_overrides(self, quote: Passage) -> list[Passage] | None:
        """Return the signed clauses that override `quote`, or None if its file has changed."""
        if self._snapshot is None:
            return []
        span = quote.source, quote.start, quote.end
        if span not in self._overrides:
            current, clauses = self.get_passage(*span), None
            if current and current.text == quote.text:
                clauses = self._read(lambda snapshot: snapshot.find_overriding_passages(*span))
            signed = clauses and [c for c in clauses if c.validity is not Validity.DRAFT]
            self._overrides[span] = signed
        return self._overrides[span]

    @cached_property
    def _root_depth(self) -> int:
        """Count the directories that all documents share, whose names must not sway a verdict."""
        files = self._read(lambda snapshot: snapshot.files) or []
        levels = zip(*{PurePath(file.source).parent.parts for file in files}, strict=False)
        return sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, levels))

    def _get_descriptor(self, source: str) -> DocumentDescriptor:
        if source not in self._descriptors:
            descriptor = self._read(lambda snapshot: snapshot.get_descriptor(source))
            self._descriptors[source] = descriptor or DocumentDescriptor()
        return self._descriptors[source]

    def _read[Result](self, read: Callable[[CorpusSnapshot], Result]) -> Result | None:
        try:
            return read(self._snapshot) if self._snapshot else None
        except LeadlineError as error:
            logger.info("Cannot read a cited document again (%s).", error.kind)
            return None


def _list_names(party: Party) -> list[str]:
    """Return the short names of `party`, and each start of its full name: "Acme", "Acme Steel"."""
    words = party.name.removeprefix("The ").split()
    starts = (" ".join(words[:count]).rstrip(",") for count in range(1, len(words) + 1))
    return [name for name in (*party.short_names, *starts) if len(name) > 1]
