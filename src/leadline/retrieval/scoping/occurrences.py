"""Find the documents of a view in which words occur, from the stored terms."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from leadline.retrieval.index.blocks import TERM_DTYPE
from leadline.retrieval.index.store import CorpusStore
from leadline.retrieval.index.view import CorpusEntry, CorpusView
from leadline.retrieval.ranking.chunks import BlockReference, IndexArray, RankingScope
from leadline.text.terms import get_stem, pack_term_ids, split_words

_MAX_CACHED_WORDS = 2_000
_MAX_CASE_SAMPLE_BLOCKS = 48
MAX_INSPECTED_BLOCKS = 400


class OccurrenceIndex:
    """The blocks of one view, by word. Use it inside a read transaction.

    A block's position is its index among the blocks of all entries.
    """

    def __init__(self, view: CorpusView, store: CorpusStore) -> None:
        self._view, self._store = view, store
        contents = [entry.content for entry in view.entries]
        self._languages = sorted({content.language for content in contents})
        sizes = np.array([content.block_count for content in contents], np.intp)
        first_blocks = np.array([content.first_block for content in contents], np.intp)
        self._entry_indices = np.repeat(np.arange(len(contents)), sizes)
        shifts = first_blocks - (np.cumsum(sizes) - sizes)
        self._block_ids = np.arange(sizes.sum()) + shifts[self._entry_indices]
        self._positions_by_word: dict[str, IndexArray] = {}
        self._lowercase_words: dict[str, bool] = {}

    @cached_property
    def general_entries(self) -> list[CorpusEntry]:
        """The documents that are about no party, such as policies and notes."""
        descriptors = ((entry, entry.content.descriptor) for entry in self._view.entries)
        return [
            entry
            for entry, item in descriptors
            if not (item.parties or (item.kind and item.kind.has_parties))
        ]

    def find_blocks(self, text: str) -> list[BlockReference]:
        """Find the blocks that have every word of `text`, in any order."""
        positions = [self._find_positions(word) for word in split_words(text)]
        return self._get_references(reduce(np.intersect1d, positions)) if positions else []

    def find_mentions(self, phrase: str) -> list[CorpusEntry]:
        blocks = filter_by_phrase(self.find_blocks(phrase), phrase)
        return list(dict.fromkeys(entry for entry, _ in blocks))

    def find_entries_with_any(self, words: Sequence[str]) -> set[CorpusEntry]:
        has_word = np.zeros(len(self._view.entries), bool)
        for word in words:
            has_word[self._entry_indices[self._find_positions(word)]] = True
        return {self._view.entries[index] for index in np.flatnonzero(has_word).tolist()}

    def select_best_blocks(
        self, references: Sequence[BlockReference], words: Sequence[str]
    ) -> list[BlockReference]:
        """Keep the MAX_INSPECTED_BLOCKS of `references` that have most of `words`, in order."""
        if len(references) <= MAX_INSPECTED_BLOCKS:
            return list(references)
        block_ids = np.array([block_id for _, block_id in references])
        counts = np.zeros(len(references))
        for word in words:
            counts += np.isin(block_ids, self._block_ids[self._find_positions(word)])
        best = np.argsort(-counts, kind="stable")[:MAX_INSPECTED_BLOCKS]
        return [references[index] for index in np.sort(best).tolist()]

    def has_word(self, word: str) -> bool:
        return all(len(self._find_positions(part)) for part in split_words(word))

    def is_ordinary_word(self, word: str) -> bool:
        """Return whether the documents write `word` in lowercase, outside an address."""
        word = word.lower()
        if (is_ordinary := self._lowercase_words.get(word)) is None:
            pattern = re.compile(rf"(?<![^\s(]){re.escape(word)}s?(?![\w@/-]|\.\w)")
            positions = self._find_positions(word)
            sample = self._get_references(
                positions[:: len(positions) // _MAX_CASE_SAMPLE_BLOCKS + 1]
            )
            texts = (text for _, text in _iter_block_texts(sample))
            is_ordinary = any(word in text and pattern.search(text) for text in texts)
            self._lowercase_words[word] = is_ordinary
        return is_ordinary

    def compute_coverage(
        self, references: Sequence[BlockReference], words: Sequence[str], anchor: str = ""
    ) -> dict[CorpusEntry, float]:
        """Return each document's largest fraction of `words` in three consecutive chunks.

        With `anchor`, only the chunks that have all its words count, with their neighbors.
        """
        if not references:
            return {}
        scope = RankingScope(references)
        counts = np.zeros(len(scope))
        for word in words:
            is_near = self._mark_chunks(scope, word)
            counts += np.convolve(is_near, np.ones(3))[1:-1] > 0
        is_counted = np.ones(len(scope), bool)
        for word in split_words(anchor):
            is_counted &= self._mark_chunks(scope, word)
        fractions = np.where(is_counted, counts / len(words) if words else 1, -1)
        maxima = np.maximum.reduceat(fractions, scope.first_chunk_indices).tolist()
        coverage: dict[CorpusEntry, float] = {}
        for (entry, _), fraction in zip(references, maxima, strict=True):
            if fraction >= coverage.get(entry, 0):
                coverage[entry] = fraction
        return coverage

    def _mark_chunks(self, scope: RankingScope, word: str) -> NDArray[np.bool]:
        is_marked, term_ids = np.zeros(len(scope), bool), self._get_term_ids(word)
        for term_field in (scope.body, scope.headings):
            is_marked[term_field.find_terms(term_ids).chunk] = True
        return is_marked

    def _get_term_ids(self, word: str) -> NDArray[np.uint32]:
        stems = (get_stem(word, language) for language in self._languages)
        return np.unique(np.frombuffer(pack_term_ids(stems), TERM_DTYPE))

    def _find_positions(self, word: str) -> IndexArray:
        if (positions := self._positions_by_word.get(word)) is not None:
            return positions
        if len(self._positions_by_word) > _MAX_CACHED_WORDS:
            self._positions_by_word, self._lowercase_words = {}, {}
        term_ids = self._get_term_ids(word)
        is_scanned, terms, block_ends = self._scanned_terms
        has_word = np.zeros(len(self._block_ids), bool)
        if not is_scanned.all():
            index, scope = self._store.inverted_index, self._view.access_scope
            for postings in index.lookup_postings(term_ids.tolist(), scope):
                has_word |= np.isin(self._block_ids, postings["block"]) & ~is_scanned
        for term_id in term_ids:
            hits = np.searchsorted(block_ends, np.flatnonzero(terms == term_id), "right")
            has_word[np.flatnonzero(is_scanned)[hits]] = True
        positions = self._positions_by_word[word] = np.flatnonzero(has_word)
        return positions

    @cached_property
    def _scanned_terms(self) -> tuple[NDArray[np.bool], NDArray[np.uint32], IndexArray]:
        """The blocks that the inverted index lacks, their terms, and where each block's end."""
        is_stored = np.array([entry.content.store is self._store for entry in self._view.entries])
        is_scanned = self._block_ids >= self._store.inverted_index.get_end_block_id()
        is_scanned |= ~is_stored[self._entry_indices]
        references = self._get_references(np.flatnonzero(is_scanned))
        blocks = {
            store: store.read_blocks([i for entry, i in references if entry.content.store is store])
            for store in {entry.content.store for entry, _ in references}
        }
        packed = [blocks[entry.content.store][i].terms for entry, i in references]
        block_ends = np.cumsum([0, *map(len, packed)])[1:] // TERM_DTYPE.itemsize
        return is_scanned, np.frombuffer(b"".join(packed), TERM_DTYPE), block_ends

    def _get_references(self, positions: IndexArray) -> list[BlockReference]:
        entries = map(self._view.entries.__getitem__, self._entry_indices[positions].tolist())
        return list(zip(entries, self._block_ids[positions].tolist(), strict=True))


def list_blocks(entries: Iterable[CorpusEntry]) -> list[BlockReference]:
    return [(entry, block_id) for entry in entries for block_id in entry.content.block_ids]


def filter_by_phrase(
    references: Sequence[BlockReference], phrase: str, max_chars: int | None = None
) -> list[BlockReference]:
    """Keep the blocks that have the words of `phrase` in sequence, or all if there are too many.

    With `max_chars`, the phrase must be that close to the start of the block.
    """
    words = split_words(phrase)
    if (
        (len(words) == 1 and not max_chars)
        or len(references) > MAX_INSPECTED_BLOCKS
        or not phrase.isascii()
    ):
        return list(references)
    pattern = re.compile(r"[\W_]{0,20}".join(map(re.escape, words)), re.I)
    return [
        reference
        for reference, text in _iter_block_texts(references)
        if pattern.search(text[:max_chars])
    ]


def _iter_block_texts(references: Sequence[BlockReference]) -> Iterator[tuple[BlockReference, str]]:
    for store in {entry.content.store for entry, _ in references}:
        in_store = [reference for reference in references if reference[0].content.store is store]
        blocks = store.read_blocks([block_id for _, block_id in in_store])
        yield from ((reference, blocks[reference[1]].text) for reference in in_store)
