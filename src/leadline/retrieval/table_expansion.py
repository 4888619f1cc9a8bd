"""Retrieve a table as a table: rows with their title, headers and unit, or all of it."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from operator import attrgetter, itemgetter

from leadline.core.document import LinkRelation, Passage
from leadline.core.table import Table
from leadline.retrieval.chunk_lookup import ChunkLookup
from leadline.retrieval.index.view import CorpusEntry
from leadline.retrieval.ranking.chunks import Chunk
from leadline.retrieval.selection import ChunkTokenCounts, SelectionCandidate

# A title or unit further above its table is stated in `Passage.why`, and is not sent as text.
_MAX_CAPTION_DISTANCE_CHARS = 600
_MAX_NAME_CHARS = 100
_MAX_TABLE_BUDGET_FRACTION = 0.6
_MAX_CHARS_PER_TOKEN = 5
_MAX_WHOLE_TABLES = 8
# One matching chunk suffices for the rest of a table of this size, at a fraction of its score.
_SMALL_TABLE_CHARS = 800
_SMALL_TABLE_WEIGHT = 0.4
_CAPTION_WEIGHT = 0.6


class TableRegion:
    """A table and its continuations, `parts`, with the caption above the first."""

    def __init__(
        self, entry: CorpusEntry, parts: Sequence[Table], min_offset: int, lookup: ChunkLookup
    ) -> None:
        self.entry = entry
        self.parts = parts
        self._min_offset = max(min_offset, parts[0].start - _MAX_CAPTION_DISTANCE_CHARS)
        self._lookup = lookup

    @cached_property
    def caption(self) -> list[Chunk]:
        """The chunks above the table that state its title and its unit."""
        table = self.parts[0]
        phrases = [_collapse_whitespace(phrase) for phrase in (table.title, table.unit) if phrase]
        if not phrases or self._min_offset >= table.start:
            return []
        chunks = self._get_chunks(self._min_offset, table.start)
        texts = [f"{_collapse_whitespace(chunk.text)} " for chunk in chunks]
        text, ends = "".join(texts), list(accumulate(map(len, texts)))
        caption = []
        for phrase in phrases:
            if (start := text.rfind(phrase)) >= 0:
                first, last = (bisect_right(ends, x) for x in (start, start + len(phrase) - 1))
                caption += chunks[first : last + 1]
        return caption

    @property
    def character_count(self) -> int:
        return sum(part.end - part.start for part in self.parts)

    def list_chunks(self) -> list[Chunk]:
        rows = [chunk for part in self.parts for chunk in self._get_chunks(part.start, part.end)]
        return list(dict.fromkeys(self.caption + rows))

    def find_context(self, chunk: Chunk) -> list[Chunk]:
        """Find the caption, the header rows and the group label of the rows in `chunk`."""
        if (table := self._find_part(chunk.start, chunk.end)) is None:
            return []
        row_index = table.find_row_indexes(chunk.start, chunk.end).start
        headed, last_row = (table, row_index) if table.header_rows else (self.parts[0], 0)
        context = self.caption + self._get_row_chunks(headed, _find_header(headed, last_row))
        group_count = bisect_right(table.row_groups, row_index - 1, key=itemgetter(0))
        for first, end in table.row_groups[:group_count][-1:]:
            if row_index < end:
                context += self._get_row_chunks(table, range(first, first + 1))
        return context

    def annotate_passages(self, passages: Sequence[Passage]) -> list[Passage]:
        """Relate the `passages` of this table, in text order, unless one has all the context."""
        table = self.parts[0]
        text = _collapse_whitespace(" ".join(passage.text for passage in passages))
        is_title_sent = _collapse_whitespace(table.title or "") in text
        is_unit_sent = _collapse_whitespace(table.unit or "") in text
        if len(passages) == 1 and is_title_sent and is_unit_sent:
            return list(passages)
        name = "the table" if is_title_sent else f"“{(table.title or '')[:_MAX_NAME_CHARS]}”"
        name += "" if is_unit_sent else f", {table.unit}"
        body_row = _find_header(table, 0).stop
        body_start = _get_row_offset(table, body_row)
        annotated = []
        for index, passage in enumerate(passages):
            has_rows = index or passage.end > body_start
            relation = LinkRelation.TABLE_ROWS if has_rows else LinkRelation.TABLE_HEADER
            reason = relation.format_reason("the same table" if index else name)
            is_linked = passage.link_relation is not None
            annotated.append(
                passage if is_linked else replace(passage, why=reason, link_relation=relation)
            )
        return annotated

    def _find_part(self, start: int, end: int) -> Table | None:
        index = bisect_right(self.parts, start, key=attrgetter("end"))
        is_inside = index < len(self.parts) and self.parts[index].start < end
        return self.parts[index] if is_inside else None

    def _get_row_chunks(self, table: Table, rows: range) -> list[Chunk]:
        if not rows:
            return []
        return self._get_chunks(*(_get_row_offset(table, row) for row in (rows.start, rows.stop)))

    def _get_chunks(self, start: int, end: int) -> list[Chunk]:
        return self._lookup.find_chunks(self.entry, start, end)


def _get_row_offset(table: Table, row_index: int) -> int:
    offsets = table.cell_index.row_offsets
    return table.start + offsets[row_index] if row_index < len(offsets) else table.end


def _find_header(table: Table, row_index: int) -> range:
    """Find the last run of header rows that starts at or above `row_index`, else the first."""
    rows = table.header_rows
    if not rows:
        return range(0)
    first = last = max(bisect_right(rows, row_index) - 1, 0)
    while first and rows[first - 1] == rows[first] - 1:
        first -= 1
    while last + 1 < len(rows) and rows[last + 1] == rows[last] + 1:
        last += 1
    return range(rows[first], rows[last] + 1)


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


class TableExpander:
    """Finds the tables of one search's chunks."""

    def __init__(self, lookup: ChunkLookup) -> None:
        self._lookup = lookup
        self._regions: dict[tuple[CorpusEntry, int], TableRegion] = {}

    def find_region(self, chunk: Chunk) -> TableRegion | None:
        """Find the first table that has rows or its caption in `chunk`."""
        return next(self._iter_regions(chunk), None)

    def find_context(self, chunk: Chunk) -> list[Chunk]:
        """Find the captions and headers of the table rows in `chunk`."""
        return [c for region in self._iter_regions(chunk) for c in region.find_context(chunk)]

    def build_table_candidates(
        self,
        selected: Iterable[SelectionCandidate],
        token_counts: ChunkTokenCounts,
        budget_tokens: int,
    ) -> list[SelectionCandidate]:
        """Build a candidate for each whole table of which `selected` has the caption or rows.

        A table scores as its second-best chunk, so a question about one row does not select it.
        """
        max_tokens = _MAX_TABLE_BUDGET_FRACTION * budget_tokens
        matches: dict[TableRegion, list[SelectionCandidate]] = {}
        for candidate in selected:
            region = self.find_region(candidate.chunks[0])
            if region and region.character_count <= max_tokens * _MAX_CHARS_PER_TOKEN:
                matches.setdefault(region, []).append(candidate)
        scores = {region: _score_table(region, items) for region, items in matches.items()}
        best = sorted(filter(scores.get, scores), key=scores.__getitem__)[-_MAX_WHOLE_TABLES:]
        tables = [SelectionCandidate(tuple(r.list_chunks()), scores[r]) for r in best]
        token_counts.count_candidates(tables)
        return [t for t in tables if sum(map(token_counts.__getitem__, t.chunks)) <= max_tokens]

    def _iter_regions(self, chunk: Chunk) -> Iterator[TableRegion]:
        tables = chunk.entry.content.tables
        for index in range(bisect_right(tables, chunk.start, key=attrgetter("end")), len(tables)):
            if tables[index].start >= chunk.end + _MAX_CAPTION_DISTANCE_CHARS:
                return
            region = self._get_region(chunk.entry, index)
            if tables[index].start < chunk.end or chunk in region.caption:
                yield region
            if tables[index].end >= chunk.end:
                return

    def _get_region(self, entry: CorpusEntry, index: int) -> TableRegion:
        if (entry, index) not in self._regions:
            tables, first, end = entry.content.tables, index, index + 1
            while first and tables[first].is_continuation:
                first -= 1
            while end < len(tables) and tables[end].is_continuation:
                end += 1
            previous_end = tables[first - 1].end if first else 0
            region = TableRegion(entry, tables[first:end], previous_end, self._lookup)
            self._regions.update(((entry, part), region) for part in range(first, end))
        return self._regions[entry, index]


def _score_table(region: TableRegion, matches: Sequence[SelectionCandidate]) -> float:
    scores = sorted((match.score for match in matches), reverse=True)
    options = [0.0, *scores[1:2]]
    options += [_CAPTION_WEIGHT * m.score for m in matches if m.chunks[0] in region.caption]
    if region.character_count <= _SMALL_TABLE_CHARS:
        options.append(_SMALL_TABLE_WEIGHT * scores[0])
    return max(options)
