"""The chunks that one search ranks: as flat arrays for scoring, and as objects for selection."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leadline.core.document import Passage
from leadline.retrieval.index.blocks import (
    CHUNK_DTYPE,
    CHUNKS_PER_BLOCK,
    TERM_DTYPE,
    ChunkFlag,
    format_table_context,
)
from leadline.retrieval.index.view import CorpusEntry

IndexArray = NDArray[np.intp]
BlockReference = tuple[CorpusEntry, int]
"""A document and the id of one of its blocks."""

_FILTER_BITS = 0xFFFF
_DOCUMENT_GAP_BYTES = 20_000.0
_WHITESPACE = re.compile(r"\s+")


class TermHits(NamedTuple):
    """Occurrences of query terms: the position in the field, the chunk and the term's index."""

    position: IndexArray
    chunk: IndexArray
    term_index: IndexArray


class TermField:
    """The concatenated term ids of all chunks."""

    def __init__(self, packed: bytes, sizes: NDArray[Any]) -> None:
        self.terms = np.frombuffer(packed, TERM_DTYPE)
        self.sizes = sizes.astype(np.intp)
        self.offsets = np.concatenate([[0], np.cumsum(self.sizes)])
        self._chunk_indices = np.repeat(np.arange(len(sizes), dtype=np.int32), self.sizes)
        self._low_bits = (self.terms & _FILTER_BITS).astype(np.intp)

    def get_terms(self, chunk_indices: IndexArray) -> tuple[NDArray[np.uint32], IndexArray]:
        """Return the terms of `chunk_indices`, and for each its index in `chunk_indices`."""
        sizes = self.sizes[chunk_indices]
        shifts = np.repeat(self.offsets[chunk_indices + 1] - np.cumsum(sizes), sizes)
        return self.terms[np.arange(len(shifts)) + shifts], np.repeat(np.arange(len(sizes)), sizes)

    def find_terms(self, sorted_ids: NDArray[np.uint32]) -> TermHits:
        """Find all occurrences of `sorted_ids`, prefiltered by a table of their low bits."""
        if not len(sorted_ids):
            return TermHits(*np.zeros((3, 0), np.intp))
        slots = np.full(_FILTER_BITS + 1, -1)
        slots[sorted_ids & _FILTER_BITS] = np.arange(len(sorted_ids))
        positions = np.flatnonzero((slots >= 0).take(self._low_bits))
        terms, term_indices = self.terms[positions], slots[self._low_bits[positions]]
        collisions = np.flatnonzero(sorted_ids[term_indices] != terms)  # Ids may share a slot.
        term_indices[collisions] = np.searchsorted(sorted_ids[:-1], terms[collisions])
        matches = sorted_ids[term_indices] == terms
        positions = positions[matches]
        chunk_indices = self._chunk_indices[positions].astype(np.intp)
        return TermHits(positions, chunk_indices, term_indices[matches])


class RankingScope:
    """The chunks of `references`, in document order. No window spans a gap between blocks."""

    def __init__(self, references: Sequence[BlockReference]) -> None:
        self.block_references = references
        blocks_by_store = {
            store: store.read_blocks([i for entry, i in references if entry.content.store is store])
            for store in {entry.content.store for entry, _ in references}
        }
        blocks = self.blocks = [blocks_by_store[entry.content.store][i] for entry, i in references]
        chunks = self.chunks = np.frombuffer(b"".join([b.chunks for b in blocks]), CHUNK_DTYPE)
        self.body = TermField(b"".join([block.terms for block in blocks]), chunks["terms"])
        heading_terms = b"".join([block.heading_terms for block in blocks])
        self.headings = TermField(heading_terms, chunks["heading_terms"])
        sizes = np.array([len(block.chunks) // CHUNK_DTYPE.itemsize for block in blocks])
        self.block_indices = np.repeat(np.arange(len(sizes)), sizes)
        self.first_chunk_indices = np.cumsum(sizes) - sizes
        self.flags = self.chunks["flags"].copy()
        is_after_gap = np.diff([block_id for _, block_id in references], prepend=-1) != 1
        self.flags[self.first_chunk_indices[is_after_gap]] |= 2 * ChunkFlag.STARTS_PARAGRAPH - 1
        self._groups: dict[ChunkFlag, tuple[IndexArray, IndexArray]] = {}

    def __len__(self) -> int:
        return len(self.chunks)

    @cached_property
    def positions(self) -> NDArray[np.float64]:
        """The midpoint of each chunk in UTF-8 bytes, with a long gap before each document."""
        texts = (block.text for block in self.blocks)
        ratios = [1 if x.isascii() else len(x.encode(errors="replace")) / len(x) for x in texts]
        sizes = (self.chunks["end"] - self.chunks["start"]) * np.array(ratios)[self.block_indices]
        gaps = (self.flags & ChunkFlag.STARTS_DOCUMENT > 0) * _DOCUMENT_GAP_BYTES
        positions: NDArray[np.float64] = np.cumsum(sizes + gaps) - sizes / 2
        return positions

    @cached_property
    def table_starts(self) -> IndexArray:
        """The first chunk of each chunk's table, or the chunk itself outside a table."""
        is_row = self.flags & ChunkFlag.IN_TABLE > 0
        is_continued = is_row & np.roll(is_row, 1) & (self.flags & ChunkFlag.STARTS_PARAGRAPH == 0)
        return np.maximum.accumulate(np.where(is_continued, 0, np.arange(len(self))))

    def get_group_bounds(self, flag: ChunkFlag) -> tuple[IndexArray, IndexArray]:
        """Return the bounds of each chunk's paragraph, clause, topic or document, by `flag`."""
        if flag not in self._groups:
            is_start = self.flags & flag > 0
            bounds = np.append(np.flatnonzero(is_start), len(self))
            number = np.cumsum(is_start)
            self._groups[flag] = bounds[number - 1], bounds[number]
        return self._groups[flag]

    def get_window_bounds(
        self, chunk_indices: IndexArray, before: int, after: int
    ) -> tuple[IndexArray, IndexArray]:
        """Return the bounds of a window around each chunk, clipped to its document."""
        first, end = self.get_group_bounds(ChunkFlag.STARTS_DOCUMENT)
        starts = np.maximum(chunk_indices - before, first[chunk_indices])
        return starts, np.minimum(chunk_indices + after + 1, end[chunk_indices])

    def sum_neighbors(self, values: NDArray[Any], weights: NDArray[Any]) -> NDArray[np.float32]:
        """Sum `values` around each chunk, within its document, with centered `weights`."""
        radius = len(weights) // 2
        slots = np.arange(len(self)) + radius * self._document_numbers
        padded = np.zeros(slots[-1] + radius + 1, np.float32)
        padded[slots] = values
        return np.correlate(padded, weights.astype(np.float32))[slots - radius]

    @cached_property
    def _document_numbers(self) -> IndexArray:
        return np.cumsum(self.flags & ChunkFlag.STARTS_DOCUMENT > 0)

    def get_entry(self, chunk_index: int) -> CorpusEntry:
        return self.block_references[int(self.block_indices[chunk_index])][0]

    def is_from_entry(self, entry: CorpusEntry, chunk_indices: IndexArray) -> NDArray[np.bool]:
        is_block_from_entry = np.array([other is entry for other, _ in self.block_references])
        return is_block_from_entry[self.block_indices[chunk_indices]]

    def get_titled_text(self, chunk_index: int) -> str:
        """Return the input of a neural model: the chunk, after its section's and table's titles."""
        block = self.blocks[int(self.block_indices[chunk_index])]
        start, end, *_ = self.chunks[chunk_index].item()
        text = " ".join(block.text[start - block.start : end - block.start].split())
        sections = self.get_entry(chunk_index).content.layout.find_sections(end - 1)
        title = next((section.title for section in sections if section.title), "")
        if self.flags[chunk_index] & ChunkFlag.IN_TABLE:
            tables = self.get_entry(chunk_index).content.tables
            context = format_table_context(
                tables[bisect_right(tables, start, key=attrgetter("end"))]
            )
            title = context if title in context else f"{title}: {context}"
        return text if title in text[: 2 * len(title) + 30] else f"{title}: {text}"


@dataclass(frozen=True, slots=True)
class Chunk:
    """`index` is the chunk's position in its document."""

    entry: CorpusEntry
    index: int
    start: int = field(compare=False)
    end: int = field(compare=False)
    text: str = field(compare=False)
    starts_topic: bool = field(compare=False)
    trailing_whitespace: str = field(default="", compare=False)


def build_chunks(scope: RankingScope, chunk_indices: IndexArray) -> list[Chunk]:
    blocks, records = scope.block_indices[chunk_indices], scope.chunks[chunk_indices]
    columns = (
        blocks,
        chunk_indices - scope.first_chunk_indices[blocks],
        records["start"],
        records["end"],
        records["flags"] & ChunkFlag.STARTS_TOPIC > 0,
    )
    chunks = []
    rows = zip(*(column.tolist() for column in columns), strict=True)
    for index, index_in_block, start, end, starts_topic in rows:
        (entry, block_id), (offset, text, *_) = scope.block_references[index], scope.blocks[index]
        chunk_index = (block_id - entry.content.first_block) * CHUNKS_PER_BLOCK + index_in_block
        space = match[0] if (match := _WHITESPACE.match(text, end - offset)) else ""
        chunk_text = text[start - offset : end - offset]
        chunks.append(Chunk(entry, chunk_index, start, end, chunk_text, starts_topic, space))
    return chunks


def build_passage(run: Sequence[Chunk], score: float) -> Passage:
    """Join the adjacent chunks of `run` into one passage."""
    first, last = run[0], run[-1]
    text = "".join([chunk.text + chunk.trailing_whitespace for chunk in run[:-1]]) + last.text
    return first.entry.content.layout.build_passage(first.entry.source, first.start, text, score)


def find_chunks_in_span(entry: CorpusEntry, start: int, end: int) -> list[Chunk]:
    """Find the chunks that overlap `start:end`."""
    scope = RankingScope([(entry, i) for i in entry.content.find_block_ids(start, end)])
    chunk_indices = np.flatnonzero((scope.chunks["start"] < end) & (scope.chunks["end"] > start))
    return build_chunks(scope, chunk_indices)
