"""Find words similar to a query's words, in a table of word vectors distilled from the embedder.

Expanding the query keeps the index lexical, so indexing needs no model.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from leadline.encoders.assets import ensure_asset_directory
from leadline.encoders.inference import Embedder, FloatArray, normalize_vectors
from leadline.retrieval.index.blocks import TERM_DTYPE, find_run_starts
from leadline.text.languages import get_stop_words
from leadline.text.terms import get_stem, pack_term_ids
from leadline.tokens.huggingface import HubTokenizer

_MAX_VOCABULARY_SIZE = 60_000
_EMBEDDING_DIMENSIONS = 192
_MIN_IDF = 0.3


class QueryExpander:
    """The vocabulary is the single-token words of `embedder` and of `extra_tokenizer`."""

    def __init__(self, embedder: Embedder, extra_tokenizer: str | None = None) -> None:
        self._embedder = embedder
        self._extra_tokenizer = extra_tokenizer
        directory = ensure_asset_directory(f"{embedder.fingerprint}-thesaurus", self._build_table)
        self._words: list[str] = json.loads((directory / "words.json").read_bytes())
        self._rows = {word: row for row, word in enumerate(self._words)}
        self._term_rows: dict[str, tuple[NDArray[np.uint32], NDArray[np.intp]]] = {}
        self._mean, self._axes, self._vectors = (
            np.load(directory / f"{name}.npy", mmap_mode="r")
            for name in ("mean", "axes", "vectors")
        )

    def find_neighbors(self, words: Sequence[str], count: int) -> list[list[tuple[str, float]]]:
        """Find `count` (word, cosine) pairs for the sum of `words`, then for each word."""
        by_word = {word: self._vectors[self._rows[word]] for word in words if word in self._rows}
        if missing := [word for word in words if word not in by_word]:  # Only these run the model.
            embedded = self._project_vectors(self._embedder.embed(missing))
            by_word.update(zip(missing, embedded, strict=True))
        word_vectors = np.stack([by_word[word] for word in words])
        vectors = np.vstack([normalize_vectors(word_vectors.sum(axis=0)), word_vectors])
        count = min(count, len(self._words))
        neighbors = []
        for cosines in vectors @ self._vectors.T:
            nearest = np.argpartition(cosines, -count)[-count:]
            nearest_words = [self._words[index] for index in nearest.tolist()]
            neighbors.append(list(zip(nearest_words, cosines[nearest].tolist(), strict=True)))
        return neighbors

    def compute_cosines(
        self,
        query: str,
        terms: NDArray[np.uint32],
        chunk_indices: NDArray[np.intp],
        chunk_count: int,
        language: str,
    ) -> FloatArray:
        """Compute the cosine of the embedded `query` to each chunk's sum of word vectors.

        `chunk_indices` has the chunk of each of `terms`. A term in many chunks weighs less.
        """
        vocabulary, rows = self._get_term_rows(language)
        positions = np.searchsorted(vocabulary[:-1], terms)
        cells = chunk_indices * len(self._words) + rows[positions]
        cells = np.sort(cells[vocabulary[positions] == terms])
        sums = np.zeros((chunk_count, self._vectors.shape[1]), np.float32)
        owners, word_rows = np.divmod(cells[find_run_starts(cells)], len(self._words))
        if len(owners):
            frequency = np.bincount(word_rows)[word_rows]
            weights = np.sqrt(np.log((chunk_count + 1) / frequency) + _MIN_IDF, dtype=np.float32)
            vectors, starts = self._vectors[word_rows] * weights[:, None], find_run_starts(owners)
            sums[owners[starts]] = np.add.reduceat(vectors, starts)
        query_vector = self._project_vectors(self._embedder.embed_query(query))
        cosines: FloatArray = normalize_vectors(sums) @ query_vector
        return cosines

    def _project_vectors(self, vectors: FloatArray) -> FloatArray:
        """Project the embedder's `vectors` onto the table's axes."""
        return normalize_vectors((vectors - self._mean) @ self._axes)

    def _get_term_rows(self, language: str) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
        """Return the ascending term ids of the content words, and the first row of each."""
        if language not in self._term_rows:
            stop_words = get_stop_words(language)
            rows = [row for row, word in enumerate(self._words) if word not in stop_words]
            stems = (get_stem(self._words[row], language) for row in rows)
            ids = np.frombuffer(pack_term_ids(stems), TERM_DTYPE)
            order = np.argsort(ids, kind="stable")
            self._term_rows[language] = ids[order], np.array(rows)[order]
        return self._term_rows[language]

    def _build_table(self, directory: Path) -> None:
        vocabulary = _list_single_token_words(self._embedder.tokenizer)
        if self._extra_tokenizer:
            vocabulary += _list_single_token_words(HubTokenizer(self._extra_tokenizer).backend)
        vocabulary = list(dict.fromkeys(vocabulary))[:_MAX_VOCABULARY_SIZE]
        vectors = self._embedder.embed(vocabulary)
        # Centering gives every model's cosines about the same scale.
        mean = vectors.mean(axis=0)
        vectors -= mean
        axes = np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -_EMBEDDING_DIMENSIONS:]
        np.save(directory / "mean.npy", mean)
        np.save(directory / "axes.npy", axes)
        np.save(directory / "vectors.npy", normalize_vectors(vectors @ axes))
        (directory / "words.json").write_text(json.dumps(vocabulary), encoding="ascii")


def _list_single_token_words(tokenizer: Tokenizer) -> list[str]:
    ids = [[index] for index in range(tokenizer.get_vocab_size())]
    texts = dict.fromkeys(text.strip().lower() for text in tokenizer.decode_batch(ids))
    words = [text for text in texts if text.isalpha() and len(text.encode()) > 2]
    encodings = tokenizer.encode_batch_fast([f" {w}" for w in words], add_special_tokens=False)
    return [word for word, tokens in zip(words, encodings, strict=True) if len(tokens) == 1]
