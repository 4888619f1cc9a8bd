"""The index format: blocks of chunks with their terms and flags, and the terms' postings."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leadline.core.document import Document, Section
from leadline.core.table import Table
from leadline.retrieval.index.implied_terms import add_implied_terms
from leadline.retrieval.links import Definition
from leadline.text.segmentation import find_chunk_spans
from leadline.text.terms import TermEncoder, extract_clause_terms, get_term_encoder, pack_term_ids

# Increment this whenever chunks, terms or links change, so that indexes are rebuilt.
ANALYSIS_VERSION = 20
CHUNKS_PER_BLOCK = 32
TERM_DTYPE = np.dtype("<u4")
CHUNK_DTYPE = np.dtype(
    [
        ("start", "<u4"),
        ("end", "<u4"),
        ("terms", "<u2"),
        ("heading_terms", "<u2"),
        ("flags", "u1"),
        ("lower_case_percent", "u1"),
    ]
)
POSTING_DTYPE = np.dtype([("term", TERM_DTYPE), ("block", "<u4"), ("units", "u1")])
"""`units` counts the chunks of `block` that have `term` in their text or headings."""
# Up to about 10 MB of text, scanning every term is as fast as an index lookup.
MAX_SCANNED_BLOCKS = 1500

_MAX_TITLE_CHARS = 200
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")
_NOT_LOWER_CASE = bytes([*range(ord("a")), *range(ord("z") + 1, 128)])


class ChunkFlag(IntEnum):
    """Bits of a chunk's `flags`."""

    STARTS_DOCUMENT = 1  # Or a table of contents, or the text after one.
    STARTS_TOPIC = 2  # A titled section or a definition.
    STARTS_CLAUSE = 4
    STARTS_PARAGRAPH = 8
    STARTS_SENTENCE = 16
    IN_DEFINITION = 32
    IN_TOC = 64
    IN_TABLE = 128


class IndexBlock(NamedTuple):
    """`text` runs from `start` to the next block's. The bytes are CHUNK_ and TERM_DTYPE arrays."""

    start: int
    text: str
    chunks: bytes
    terms: bytes
    heading_terms: bytes


def build_blocks(
    document: Document, definitions: Sequence[Definition], language: str
) -> Iterator[IndexBlock]:
    text, sections = document.text, document.layout.sections
    term_encoder = get_term_encoder(language)
    section_starts = [section.start for section in sections]
    definition_starts = [definition.start for definition in definitions]
    toc_boundaries = [edge for span in document.layout.contents for edge in span]
    tables = document.layout.tables
    table_ends = [table.end for table in tables]
    hard_boundaries = toc_boundaries + [edge for t in tables for edge in _list_table_boundaries(t)]
    spans = find_chunk_spans(text, section_starts + definition_starts, hard_boundaries)
    spelled_terms = [term_encoder.encode_text(text[start:end]) for start, end in spans]
    chunk_terms = add_implied_terms(text, spans, spelled_terms, term_encoder)
    table_terms = [term_encoder.encode_text(format_table_context(table)) for table in tables]
    ends = np.array([end for _, end in spans])
    # A chunk belongs to the last section or definition that starts in it or before it.
    section_indices = (np.searchsorted(section_starts, ends) - 1).tolist()
    definition_indices = (np.searchsorted(definition_starts, ends) - 1).tolist()
    is_in_toc = (np.searchsorted(toc_boundaries, ends) % 2).tolist()
    headings = _HeadingTerms(sections, term_encoder)

    previous = (-2, -2, -2)
    previous_end = 0
    for first in range(0, len(spans), CHUNKS_PER_BLOCK):
        chunks, terms, heading_terms = [], [], []
        for index, (start, end) in enumerate(spans[first : first + CHUNKS_PER_BLOCK], first):
            clause, topic, heading = headings.find_section(section_indices[index], start)
            definition = definition_indices[index]
            if definition >= 0 and start < definitions[definition].end:
                heading = term_encoder.encode_text(definitions[definition].term[:_MAX_TITLE_CHARS])
            else:
                definition = -1
            flags = ChunkFlag.IN_TOC * is_in_toc[index]
            flags |= ChunkFlag.IN_DEFINITION * (definition >= 0)
            table_index = bisect_left(table_ends, start + 1)
            if table_index < len(tables) and tables[table_index].start < end:
                flags |= ChunkFlag.IN_TABLE
                heading += table_terms[table_index]
            if index == 0 or is_in_toc[index] != is_in_toc[index - 1]:
                flags |= 2 * ChunkFlag.STARTS_SENTENCE - 1
            elif (topic, definition) != previous[1:]:
                flags |= 2 * ChunkFlag.STARTS_SENTENCE - ChunkFlag.STARTS_TOPIC
            elif clause != previous[0]:
                flags |= ChunkFlag.STARTS_CLAUSE | ChunkFlag.STARTS_PARAGRAPH
            elif _BLANK_LINE.search(text, previous_end, start):
                flags |= ChunkFlag.STARTS_PARAGRAPH
            if text[previous_end - 1] in '.!?。！？"”)':
                flags |= ChunkFlag.STARTS_SENTENCE
            previous, previous_end = (clause, topic, definition), end

            chunk_text = text[start:end]
            raw = chunk_text.encode(errors="replace")
            lower_case_percent = 100 * len(raw.translate(None, _NOT_LOWER_CASE)) // len(raw)
            terms.append(chunk_terms[index])
            heading_terms.append(heading)
            sizes = (len(terms[-1]) // TERM_DTYPE.itemsize, len(heading) // TERM_DTYPE.itemsize)
            chunks.append((start, end, *sizes, flags, lower_case_percent))
        block_start = spans[first][0] if first else 0
        next_first = first + CHUNKS_PER_BLOCK
        block_end = spans[next_first][0] if next_first < len(spans) else len(text)
        yield IndexBlock(
            block_start,
            text[block_start:block_end],
            np.array(chunks, CHUNK_DTYPE).tobytes(),
            b"".join(terms),
            b"".join(heading_terms),
        )


def _list_table_boundaries(table: Table) -> list[int]:
    """Return the offsets of the start, the first row after the headers, and the end."""
    offsets = table.cell_index.row_offsets
    data_row = next((i for i in range(len(offsets)) if i not in table.header_rows), 0)
    return [table.start, table.start + offsets[data_row], table.end]


def format_table_context(table: Table) -> str:
    """Return the title and the distinct column headers, without which a row has no meaning."""
    headers = dict.fromkeys(header for column in table.columns for header in column.headers)
    return (
        f"{(table.title or '')[-_MAX_TITLE_CHARS:]} {' '.join(headers)[:_MAX_TITLE_CHARS]}".strip()
    )


class _HeadingTerms:
    """The terms of each section's title and number, and of those of its titled ancestor."""

    def __init__(self, sections: Sequence[Section], term_encoder: TermEncoder) -> None:
        self._sections = sections
        self._topics: list[int] = []
        self._terms: list[bytes] = []
        titles: list[bytes] = []
        numbers: list[bytes] = []
        for index, section in enumerate(sections):
            parent = section.parent
            ancestor = -1 if parent is None else self._topics[parent]
            titles.append(term_encoder.encode_text(section.title[:_MAX_TITLE_CHARS]))
            numbers.append(pack_term_ids(extract_clause_terms(section.number)))
            if section.title:
                self._topics.append(index)
                inherited = titles[ancestor] + numbers[ancestor] if ancestor >= 0 else b""
            else:
                self._topics.append(ancestor)
                inherited = self._terms[ancestor] if ancestor >= 0 else b""
            self._terms.append(titles[index] + numbers[index] + inherited)

    def find_section(self, last_opened: int, offset: int) -> tuple[int, int, bytes]:
        """Find the innermost section that contains `offset`, its titled section and its terms."""
        index: int | None = last_opened
        while index is not None and index >= 0:
            if offset < self._sections[index].end:
                return index, self._topics[index], self._terms[index]
            index = self._sections[index].parent
        return -1, -1, b""


def build_postings(blocks: Sequence[tuple[int, bytes, bytes, bytes]]) -> NDArray[Any]:
    """Build postings, sorted by term and block, from ascending (id, chunks, terms, headings)."""
    ids, packed_chunks, terms, headings = zip(*blocks, strict=True)
    records = np.frombuffer(b"".join(packed_chunks), CHUNK_DTYPE)
    sizes = [len(packed) // CHUNK_DTYPE.itemsize for packed in packed_chunks]
    chunk_keys = np.concatenate(
        [np.arange(size, dtype=np.uint64) + i * CHUNKS_PER_BLOCK for i, size in enumerate(sizes)]
    )
    # One sort of (term, chunk) keys groups the terms and exposes the duplicates.
    keys = np.concatenate(
        [
            np.frombuffer(b"".join(packed), TERM_DTYPE).astype(np.uint64) << 32
            | np.repeat(chunk_keys, records[size])
            for packed, size in ((terms, "terms"), (headings, "heading_terms"))
        ]
    )
    keys.sort()
    keys = keys[find_run_starts(keys)]
    starts = find_run_starts(keys // CHUNKS_PER_BLOCK)
    postings = np.empty(len(starts), POSTING_DTYPE)
    postings["term"] = keys[starts] >> 32
    postings["block"] = np.array(ids)[(keys[starts] & 0xFFFFFFFF) // CHUNKS_PER_BLOCK]
    postings["units"] = np.diff(starts, append=len(keys))
    return postings


def find_run_starts(values: NDArray[Any]) -> NDArray[np.intp]:
    is_new = np.ones(len(values), bool)
    is_new[1:] = values[1:] != values[:-1]
    return np.flatnonzero(is_new)
