"""Tokenize long texts in slices: in parallel, in bounded memory, and once for a shared prefix.

A tokenizer treats the two ends of a text specially, so the counts of adjacent slices do not add
up. Overlapping ones do: subtracting the overlap's own count cancels both ends' effects, provided
that tokens break somewhere inside it. Each overlap is therefore centered on the end of a word.
The ids of two slices are joined at a token of their overlap on which both agree.
"""

import re
import threading
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from operator import eq, itemgetter

from leadline.core.batching import batch_by_size

CountBatch = Callable[[list[str]], list[int]]
EncodeBatch = Callable[[list[str]], list[list[int]]]

_SLICE_CHARS = 4096
_MARGIN_CHARS = 48
# Text with no word end within this length is split anyway, which can miscount by a token or two.
_MAX_SLICE_CHARS = 1 << 20
_BATCH_CHARS = 1 << 19
_SLICE_CACHE_SIZE = 2048
_WORD_END = re.compile(r"(?<=[^\W_])[\s,.;:/=)\]\"，。、]")


class SlicedCounter:
    def __init__(self, count_batch: CountBatch) -> None:
        self._counts = _TokenizationCache(count_batch)

    def count_texts(self, texts: Sequence[str]) -> list[int]:
        totals = [0] * len(texts)
        slices = (
            (index, sign, text_slice)
            for index, text in enumerate(texts)
            for sign, text_slice in _iter_slices(text)
        )
        for (index, sign, _), tokens in self._counts.tokenize_items(slices, itemgetter(2)):
            totals[index] += sign * tokens
        return totals


class SlicedEncoder:
    """Returns exactly the ids of the full text, which it encodes if two slices disagree."""

    def __init__(self, encode_batch: EncodeBatch) -> None:
        self._encode_batch = encode_batch
        self._ids = _TokenizationCache(
            lambda texts: [array("i", ids) for ids in encode_batch(texts)]
        )

    def encode(self, text: str) -> "array[int]":
        encoded = (ids for _, ids in self._ids.tokenize_items(_iter_slices(text), itemgetter(1)))
        token_ids = array("i", next(encoded))
        for overlap, next_ids in zip(encoded, encoded, strict=True):
            common_suffix_tokens = _count_common_prefix(reversed(token_ids), reversed(overlap))
            common_prefix_tokens = _count_common_prefix(next_ids, overlap)
            if common_suffix_tokens + common_prefix_tokens <= len(overlap):
                return array("i", self._encode_batch([text])[0])
            del token_ids[len(token_ids) - (len(overlap) - common_prefix_tokens) :]
            token_ids += next_ids[common_prefix_tokens:]
        return token_ids


class _TokenizationCache[T]:
    """Tokenizes in bounded batches. Keys are a text's length and hash, so no text is retained."""

    def __init__(self, tokenize: Callable[[list[str]], list[T]]) -> None:
        self._tokenize = tokenize
        self._cache: dict[tuple[int, int], T] = {}
        self._lock = threading.Lock()

    def tokenize_items[Item](
        self, items: Iterable[Item], get_text: Callable[[Item], str]
    ) -> Iterator[tuple[Item, T]]:
        for batch in batch_by_size(items, lambda item: len(get_text(item)), _BATCH_CHARS):
            yield from zip(batch, self._tokenize_batch([*map(get_text, batch)]), strict=True)

    def _tokenize_batch(self, texts: list[str]) -> list[T]:
        keys = [(len(text), hash(text)) for text in texts]
        with self._lock:
            if len(self._cache) > _SLICE_CACHE_SIZE:
                self._cache.clear()
            uncached = {k: t for k, t in zip(keys, texts, strict=True) if k not in self._cache}
            if uncached:
                results = self._tokenize(list(uncached.values()))
                self._cache.update(zip(uncached, results, strict=True))
            return [self._cache[key] for key in keys]


def _count_common_prefix(first: Iterable[int], second: Iterable[int]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def _iter_slices(text: str) -> Iterator[tuple[int, str]]:
    """Yield `(1, slice)` and `(-1, overlap)`. A boundary depends only on the text before it."""
    start = 0
    while len(text) - start > _SLICE_CHARS + _MARGIN_CHARS:
        word_end = _WORD_END.search(text, start + _SLICE_CHARS, start + _MAX_SLICE_CHARS)
        boundary = word_end.start() if word_end else start + _MAX_SLICE_CHARS
        if boundary + _MARGIN_CHARS >= len(text):
            break
        yield 1, text[start : boundary + _MARGIN_CHARS]
        start = boundary - _MARGIN_CHARS
        yield -1, text[start : boundary + _MARGIN_CHARS]
    yield 1, text[start:]
