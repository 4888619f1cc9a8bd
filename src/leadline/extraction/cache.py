"""Store each cell on disk, so that a later run computes only the missing ones."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace

from leadline.answering.map_reduce.completions import CompletionCache
from leadline.core.document import Citation
from leadline.extraction.table import Cell, CellStatus, Field
from leadline.retrieval import CorpusFile

CELL_VERSION = 2
"""Increment this when the same documents, field and settings can give another cell."""


@dataclass(frozen=True, slots=True)
class _StoredCell:
    """`sources` are the names that the row's files had in the run that computed `cell`."""

    sources: list[str]
    cell: Cell


class CellCache:
    """Keeps the cells for one model and its `settings` among the completions that `forget` erases.

    A key covers every file of the row, so a caller who may not read them all never gets its cell.
    """

    def __init__(self, settings: object, digests: Mapping[str, str]) -> None:
        self._settings, self._digests = settings, digests
        self._entries = CompletionCache()

    def read_cell(self, files: Sequence[CorpusFile], field: Field) -> Cell | None:
        key = self._compute_key(files, field)
        if not (key and (stored := self._entries.read_entry(key, _StoredCell))):
            return None
        sources = [file.source for file in files]
        if stored.sources == sources:
            return stored.cell
        return _rename_sources(stored.cell, dict(zip(stored.sources, sources, strict=True)))

    def write_cell(self, files: Sequence[CorpusFile], field: Field, cell: Cell) -> None:
        if cell.status is not CellStatus.NOT_READ and (key := self._compute_key(files, field)):
            self._entries.write_entry(key, _StoredCell([file.source for file in files], cell))

    def evict_entries(self) -> None:
        self._entries.evict_entries()

    def _compute_key(self, files: Sequence[CorpusFile], field: Field) -> str | None:
        """Return None for piped or password-protected text, which must not reach the disk."""
        if not all(file.is_stored for file in files):
            return None
        contents = [(file.path, self._digests.get(file.source)) for file in files]
        serialized = json.dumps([CELL_VERSION, self._settings, contents, astuple(field)])
        return f"cell-{hashlib.sha256(serialized.encode()).hexdigest()[:40]}"


def _rename_sources(cell: Cell, names: Mapping[str, str]) -> Cell:
    def rename_citation(citation: Citation) -> Citation:
        also_in = tuple(names.get(source, source) for source in citation.also_in)
        return replace(citation, source=names[citation.source], also_in=also_in)

    return cell.map_citations(rename_citation)
