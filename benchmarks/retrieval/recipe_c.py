"""Recipe C, an unfitted baseline: BM25 with neighborhoods, static vectors and a cross-encoder.

Units are whole sentences of about 64 tokens. BM25 on the unit, plus 2 x a window of 256 tokens and
0.5 x one of 1,024, passes 0.2 to the next unit and 0.05 to the previous. Static vectors add half
as much, and the cross-encoder adds as much for the top 30. Each term is min-max scaled.
"""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from leadline.retrieval.ranking.features import (
    compute_bm25_term_weight,
    compute_idf,
    scale_to_unit_range,
)
from leadline.retrieval.ranking.models import DEFAULT_RERANKER, load_reranker
from leadline.text.segmentation import find_chunk_spans
from leadline.text.terms import extract_content_terms, extract_terms

STATIC_MODEL = "minishlab/potion-base-8M"
CHARS_PER_TOKEN = 4.4
UNIT_CHARS = 64 * CHARS_PER_TOKEN
WINDOW_WEIGHTS = {256: 2, 1024: 0.5}
RERANKED_COUNT = 30
RETURNED_COUNT = 120


@cache
def _load_static_model():
    tokenizer = Tokenizer.from_file(hf_hub_download(STATIC_MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer, load_file(hf_hub_download(STATIC_MODEL, "model.safetensors"))["embeddings"]


def _embed_texts(texts):
    tokenizer, table = _load_static_model()
    encodings = tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    vectors = np.array([table[encoding.ids].sum(axis=0) for encoding in encodings], np.float32)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9)


def _split_units(name, text):
    units = []
    for start, end in find_chunk_spans(text):
        if units and end - units[-1][1] <= UNIT_CHARS:
            start = units.pop()[1]
        units.append((name, start, end))
    return units


def build_recipe_c(texts):
    """Return a function from an English query to (file name, start, text), best first."""
    units = [unit for name, text in texts.items() for unit in _split_units(name, text)]
    unit_texts = [texts[name][start:end] for name, start, end in units]
    postings, lengths = defaultdict(dict), []
    for index, terms in enumerate(map(extract_terms, unit_texts)):
        lengths.append(len(terms))
        for term, count in Counter(terms).items():
            postings[term][index] = count
    lengths, vectors = np.array(lengths, float), _embed_texts(unit_texts)
    offsets = {name: index * 10**8 for index, name in enumerate(texts)}
    centers = np.array([offsets[name] + (a + b) / 2 for name, a, b in units]) / CHARS_PER_TOKEN

    def sum_window(values, radius_tokens):
        totals = values.copy()
        for step in range(1, len(units)):
            weights = np.maximum(1 - (centers[step:] - centers[:-step]) / radius_tokens, 0)
            if not weights.any():
                break
            totals[..., step:] += weights * values[..., :-step]
            totals[..., :-step] += weights * values[..., step:]
        return totals

    window_lengths = {radius: sum_window(lengths, radius) for radius in WINDOW_WEIGHTS}

    def rank_units(query):
        terms = sorted(postings.keys() & extract_content_terms(query))
        counts = np.zeros((len(terms), len(units)))
        for row, term in zip(counts, terms, strict=True):
            row[list(postings[term])] = list(postings[term].values())
        idf = compute_idf((counts > 0).sum(axis=1), len(units))

        def score_bm25(counts, sizes):
            return scale_to_unit_range(idf @ compute_bm25_term_weight(counts, sizes / sizes.mean()))

        scores = score_bm25(counts, lengths)
        for radius, weight in WINDOW_WEIGHTS.items():
            scores += weight * score_bm25(sum_window(counts, radius), window_lengths[radius])
        scores = scale_to_unit_range(np.convolve(scores, [0.05, 1, 0.2])[1:-1])
        scores += 0.5 * scale_to_unit_range(vectors @ _embed_texts([query])[0])
        top = np.argsort(-scores)[:RERANKED_COUNT]
        relevance = load_reranker(DEFAULT_RERANKER).score(query, [unit_texts[i] for i in top])
        scores[top] += scale_to_unit_range(relevance)
        return [(*units[i][:2], unit_texts[i]) for i in np.argsort(-scores)[:RETURNED_COUNT]]

    return rank_units
