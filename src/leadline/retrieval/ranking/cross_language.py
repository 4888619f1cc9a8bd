"""Rank documents for a question in another language, with the multilingual embedder.

Embedding a corpus takes minutes. The embedder's input vectors for tokens are aligned across
languages and cost only a lookup, so they select the chunks that the whole model reads.
"""

from functools import lru_cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from leadline.core.hub import resolve_model_directory
from leadline.retrieval.index.blocks import find_run_starts
from leadline.retrieval.ranking.chunks import IndexArray, RankingScope, build_chunks
from leadline.retrieval.ranking.features import compute_idf
from leadline.retrieval.ranking.matches import FloatArray

if TYPE_CHECKING:
    from leadline.encoders.inference import Embedder

EMBEDDED_CHUNK_COUNT = 128
_MAX_QUERY_TOKENS = 64
# A token matches if its cosine is this many standard deviations above the mean.
_MIN_TOKEN_Z_SCORE, _MAX_TOKEN_Z_SCORE = 2, 8
_NEIGHBOR_WEIGHTS = np.array([0.3, 1, 0.3])
_TOKEN_SCORE_WEIGHT = 0.5
_UNRELATED_COSINE = 0.25


class _ScopeTokens(NamedTuple):
    """`rows` has the tokens of all chunks, as indices of `vectors`; `starts` delimits them."""

    rows: IndexArray
    starts: IndexArray
    vectors: FloatArray
    weights: FloatArray


_scope_tokens: WeakKeyDictionary[RankingScope, _ScopeTokens] = WeakKeyDictionary()


def score_across_languages(
    scope: RankingScope, text: str, embedder: Embedder, vector_matches: IndexArray, count: int
) -> tuple[IndexArray, FloatArray] | None:
    """Return `count` chunks and `vector_matches`, and their logits; None if none is related."""
    token_scores = scope.sum_neighbors(_score_tokens(scope, text, embedder), _NEIGHBOR_WEIGHTS)
    token_scores = _standardize(token_scores)
    ranked = [*vector_matches.tolist(), *np.argsort(-token_scores)[:count].tolist()]
    indices = np.array([*dict.fromkeys(ranked)])
    texts = [scope.get_titled_text(index) for index in indices[:EMBEDDED_CHUNK_COUNT].tolist()]
    cosines = embedder.compute_similarities(text, texts)
    if cosines.max() < _UNRELATED_COSINE:
        return None
    logits = np.pad(_standardize(cosines), (0, len(indices) - len(cosines)), "minimum")
    return indices, logits + _TOKEN_SCORE_WEIGHT * token_scores[indices]


def _score_tokens(scope: RankingScope, text: str, embedder: Embedder) -> FloatArray:
    """Sum, for each chunk, the similarity of its closest token to each token of `text`."""
    if (tokens := _scope_tokens.get(scope)) is None:
        tokens = _scope_tokens[scope] = _tokenize_scope(scope, embedder)
    query_ids = [*dict.fromkeys(embedder.tokenizer.encode(text, add_special_tokens=False).ids)]
    scores = np.zeros(len(scope), np.float32)
    for vector in _read_token_vectors(embedder, query_ids[:_MAX_QUERY_TOKENS]):
        z_scores = _standardize(tokens.vectors @ vector).clip(
            _MIN_TOKEN_Z_SCORE, _MAX_TOKEN_Z_SCORE
        )
        similarities = (z_scores - _MIN_TOKEN_Z_SCORE) * tokens.weights
        best = np.maximum.reduceat(similarities[tokens.rows], tokens.starts)
        scores += best / (1 + 3 * best.mean())  # A token that matches everywhere counts less.
    return scores


def _tokenize_scope(scope: RankingScope, embedder: Embedder) -> _ScopeTokens:
    texts = [chunk.text for chunk in build_chunks(scope, np.arange(len(scope)))]
    # The special tokens guarantee that no chunk is empty; being everywhere, they weigh nothing.
    token_ids = [set(encoding.ids) for encoding in embedder.tokenizer.encode_batch_fast(texts)]
    ids = np.fromiter(chain.from_iterable(token_ids), np.intp)
    ordered = np.sort(ids)
    run_starts = find_run_starts(ordered)
    vocabulary = ordered[run_starts]
    idf = compute_idf(np.diff(run_starts, append=len(ids)), len(scope))
    return _ScopeTokens(
        np.searchsorted(vocabulary, ids),
        np.cumsum([0, *map(len, token_ids[:-1])]),
        _read_token_vectors(embedder, vocabulary.tolist()),
        np.sqrt(idf / idf.max()),
    )


def _read_token_vectors(embedder: Embedder, token_ids: list[int]) -> FloatArray:
    """Read the unit vectors of `token_ids`, and not the whole table of 380 MB."""
    from leadline.encoders.inference import normalize_vectors

    table = _open_token_table(embedder.name)
    rows = [table[token_id : token_id + 1][0] for token_id in token_ids]
    return normalize_vectors(np.array(rows, np.float32).reshape(-1, table.get_shape()[1]))


@lru_cache(1)
def _open_token_table(name: str) -> Any:
    from safetensors import safe_open

    file_name = "model.safetensors"
    directory = resolve_model_directory(name, required_pattern=file_name, patterns=())
    tensors: Any = safe_open(directory / file_name, "numpy")
    names = tensors.keys()
    return tensors.get_slice(next(name for name in names if "word_embeddings" in name))


def _standardize(values: FloatArray) -> FloatArray:
    z_scores: FloatArray = (values - values.mean()) / (values.std() + np.float32(1e-6))
    return z_scores
