"""Merge selected chunks into passages, keep a table's passages together, and drop duplicates."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from leadline.core.document import Passage
from leadline.retrieval.copies import CopyFinder, get_status_rank
from leadline.retrieval.index.view import CorpusEntry
from leadline.retrieval.ranking.chunks import Chunk, build_passage
from leadline.retrieval.selection import SelectionCandidate
from leadline.retrieval.table_expansion import TableExpander, TableRegion
from leadline.text.matching import find_duplicates

_PARAGRAPH_END_CHARACTERS = (".", ";", "。", "”", '"')


@dataclass(eq=False, slots=True)
class PassageGroup:
    """One passage, or the passages of one table in text order. `copies` have the same text."""

    passages: list[Passage]
    chunks: list[Chunk]
    copies: set[CorpusEntry]
    is_table: bool = False

    @property
    def entry(self) -> CorpusEntry:
        return self.chunks[0].entry


def build_groups(
    selected: Mapping[Chunk, SelectionCandidate], tables: TableExpander, copies: CopyFinder
) -> list[PassageGroup]:
    """Merge the adjacent `selected` chunks under one heading. Return the groups, best first."""
    groups = []
    table_runs: dict[TableRegion, list[list[Chunk]]] = {}
    for region, run in _iter_runs(selected, tables):
        if region:
            table_runs.setdefault(region, []).append(run)
            continue
        # A clause that other files share is a passage of its own, so that it is sent once.
        for entries, paragraphs in groupby(_split_paragraphs(run), copies.find_entries):
            chunks = [chunk for paragraph in paragraphs for chunk in paragraph]
            groups.append(PassageGroup([_merge_run(chunks, selected)], chunks, set(entries)))
    for region, runs in table_runs.items():
        passages = [_merge_run(run, selected) for run in runs]
        score = max(passage.score for passage in passages)
        passages = region.annotate_passages([replace(p, score=score) for p in passages])
        groups.append(PassageGroup(passages, [c for run in runs for c in run], set(), True))
    return sorted(groups, key=lambda group: -group.passages[0].score)


def _iter_runs(
    chunks: Collection[Chunk], tables: TableExpander
) -> Iterator[tuple[TableRegion | None, list[Chunk]]]:
    ordered = sorted(chunks, key=lambda chunk: (chunk.entry.source, chunk.index))
    for region, members in groupby(ordered, tables.find_region):
        run: list[Chunk] = []
        for chunk in members:
            is_next = run and (chunk.entry, chunk.index) == (run[-1].entry, run[-1].index + 1)
            if run and (not is_next or (chunk.starts_topic and not region)):
                yield region, run
                run = []
            run.append(chunk)
        yield region, run


def _split_paragraphs(run: Sequence[Chunk]) -> Iterator[list[Chunk]]:
    paragraph = []
    for chunk in run:
        paragraph.append(chunk)
        ends_line = "\n" in chunk.trailing_whitespace
        if chunk is run[-1] or (ends_line and chunk.text.endswith(_PARAGRAPH_END_CHARACTERS)):
            yield paragraph
            paragraph = []


def _merge_run(run: Sequence[Chunk], selected: Mapping[Chunk, SelectionCandidate]) -> Passage:
    candidates = [selected[chunk] for chunk in run]
    best = max(candidates, key=lambda candidate: candidate.score)
    passage = build_passage(run, round(best.score, 6))
    overriding = (c for c in candidates if c.overridden_chunk and c.overridden_chunk not in run)
    link = next(overriding, best).link
    return link.annotate_passage(passage) if link else passage


class DuplicateFilter:
    """Drops duplicate groups, and remembers them so that a refill selects other text."""

    def __init__(self) -> None:
        self._normalized: dict[str, list[str]] = {}
        self._copies: dict[tuple[Chunk, Chunk], set[CorpusEntry]] = {}
        self._dropped_chunks: set[Chunk] = set()
        self._dropped_texts: set[str] = set()
        self._retained_chunks: set[Chunk] = set()

    def filter_groups(
        self, groups: Sequence[PassageGroup], overridden: set[Chunk]
    ) -> list[PassageGroup]:
        """Return the `groups` that repeat no other, each with the documents that repeat it.

        A clause with a chunk in `overridden` is not a duplicate of the same text elsewhere.
        """
        compared = [group for group in groups if overridden.isdisjoint(group.chunks)]
        compared.sort(key=lambda group: get_status_rank(group.entry) > 0)  # Drafts go last.
        texts = [
            replace(group.passages[0], text="\n\n".join(p.text for p in group.passages))
            for group in compared
        ]
        dropped = set()
        for group, match in zip(compared, find_duplicates(texts, self._normalized), strict=True):
            if match:
                dropped.add(group)
                self._dropped_chunks.update(group.chunks)
                # Equal rows under other headers are not duplicates.
                self._dropped_texts.update(c.text for c in group.chunks if not group.is_table)
            if match and match.is_identical:
                compared[match.original_index].copies |= {group.entry, *group.copies}
        retained = [group for group in groups if group not in dropped]
        for group in retained:
            key = group.chunks[0], group.chunks[-1]
            group.copies = self._copies[key] = group.copies | self._copies.get(key, set())
        self._retained_chunks = overridden.union(*(group.chunks for group in retained))
        return retained

    def list_excluded(self, chunks: Iterable[Chunk]) -> set[Chunk]:
        """List those of `chunks` that repeat retained text."""
        if not self._dropped_chunks:
            return set()
        repeated = {chunk for chunk in chunks if chunk.text in self._dropped_texts}
        return (repeated | self._dropped_chunks) - self._retained_chunks
