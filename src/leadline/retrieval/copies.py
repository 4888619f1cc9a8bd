"""Find the other files of a view that contain a passage's text."""

from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

from leadline.retrieval.descriptors.types import DocumentStatus
from leadline.retrieval.index.store import StoredDocument
from leadline.retrieval.index.view import CorpusEntry, CorpusView
from leadline.retrieval.ranking.chunks import Chunk, build_chunks
from leadline.retrieval.ranking.ranker import Ranking

_EntriesByContent = dict[StoredDocument, list[CorpusEntry]]
_entries_by_content: WeakKeyDictionary[CorpusView, _EntriesByContent] = WeakKeyDictionary()


def list_identical_files(view: CorpusView, entry: CorpusEntry) -> list[CorpusEntry]:
    """List the files of `view` that have the bytes of `entry`, including `entry`."""
    if (table := _entries_by_content.get(view)) is None:
        table = {}
        for other in view.entries:
            table.setdefault(other.content, []).append(other)
        _entries_by_content[view] = table
    return table.get(entry.content, [entry])


def select_preferred_file(view: CorpusView, entry: CorpusEntry) -> CorpusEntry:
    """Select the first of the files identical to `entry` that is signed, or else is no draft."""
    files = list_identical_files(view, entry)
    return entry if len(files) == 1 else min(files, key=get_status_rank)


def get_status_rank(entry: CorpusEntry) -> int:
    status = entry.descriptor.status
    return (status is DocumentStatus.DRAFT) - (status is DocumentStatus.SIGNED)


class CopyFinder:
    """Compares chunks with the shortlist of one search, on which a copy ranks like its original."""

    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking

    def find_chunks(self, chunk: Chunk) -> list[Chunk]:
        """Find the chunks of other documents that have the text of `chunk`."""
        others = self._chunks_by_text.get(_build_key(chunk), ()) if self._chunks_by_text else ()
        return [other for other in others if other.entry.content is not chunk.entry.content]

    def find_entries(self, chunks: Sequence[Chunk]) -> frozenset[CorpusEntry]:
        """Find the other documents that contain all of `chunks`, which are from one document."""
        entries = [{other.entry for other in self.find_chunks(chunk)} for chunk in chunks]
        return frozenset(set.intersection(*entries))

    @cached_property
    def _chunks_by_text(self) -> dict[str, list[Chunk]]:
        scope = self._ranking.scope
        table: dict[str, list[Chunk]] = {}
        if scope.block_references[0][0] is not scope.block_references[-1][0]:
            for chunk in build_chunks(scope, self._ranking.chunk_indices):
                table.setdefault(_build_key(chunk), []).append(chunk)
        return table


def _build_key(chunk: Chunk) -> str:
    return " ".join(chunk.text.split())
