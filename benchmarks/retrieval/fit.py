"""Fit the ranker's weights on the tuning part of every set, and again without each set.

    python -m benchmarks.retrieval.fit [--questions 110] [--cache DIRECTORY]

The loss is the cross-entropy between the distribution of a question's evidence and the predicted
one. The product gets the weights from all sets; `recall` measures each set with those from the
others. The first pass has one set of weights with word vectors, and one for `fast=True`.
"""

import argparse
import json
import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.retrieval import sets
from benchmarks.retrieval.model_cache import cache_model_outputs
from leadline.retrieval.index.catalog import Catalog
from leadline.retrieval.ranking import ranker
from leadline.retrieval.ranking.candidates import CandidateSelector, Shortlist, build_shortlist
from leadline.retrieval.ranking.chunks import build_chunks
from leadline.retrieval.ranking.models import RankingModelConfig, RankingModels
from leadline.retrieval.ranking.reranking import build_rerank_features, rerank_candidates
from leadline.retrieval.stores import open_store

LEFT_OUT_WEIGHTS_FILE = Path(__file__).with_name("left_out_weights.json")
FITTED_SETS = (*sets.ENGLISH_SETS, "xquad_de", "xquad_zh", "xquad_th")
FIRST_WEIGHT_DECAY = 0.01
SECOND_WEIGHT_DECAY = 0.003
NEWTON_STEPS = 10


@dataclass
class Example:
    set_name: str
    text: str
    models: RankingModels
    shortlist: Shortlist
    features: dict[str, np.ndarray]
    evidence: np.ndarray  # each chunk's fraction of the labeled characters
    chars: np.ndarray


def get_source_name(set_name):
    """Return the name that sets with the same documents or questions share, such as "cuad"."""
    return set_name.partition("_")[0]


def iter_examples(labeled, directory):
    files = labeled.write_files(directory)
    catalog, selectors = Catalog(open_store(None), [str(files)]), {}
    with catalog.refresh() as state:
        for question in labeled.questions:
            sources = [files / question["doc"]] if labeled.searches_one_document else None
            paths = sources and catalog.resolve_sources(sources, state.view)
            view = state.filter_view(paths, frozenset())
            selector = selectors.setdefault(view, CandidateSelector(view, catalog.store))
            default = RankingModelConfig().load_models(selector.languages[0])
            for models in [RankingModels(), default][: 1 + bool(default.embedder)]:
                text = question["question"]
                if shortlist := build_shortlist(selector, text, models):
                    targets = compute_targets(question, shortlist)
                    yield Example(
                        labeled.name, text, models, shortlist, shortlist.features, *targets
                    )


def compute_targets(question, shortlist):
    chunks = build_chunks(shortlist.scope, shortlist.chunk_indices)
    starts, ends = np.array([(chunk.start, chunk.end) for chunk in chunks]).T
    is_expected_document = [chunk.entry.source.endswith(question["doc"]) for chunk in chunks]
    spans = question["spans"]
    overlap = sum(
        np.maximum(0, np.minimum(ends, end) - np.maximum(starts, start)) for start, end in spans
    )
    return overlap * is_expected_document / sum(end - start for start, end in spans), ends - starts


def fit_weights(examples, weight_decay):
    """Minimize the loss by Newton's method. Each set has the same total weight."""
    names, set_names = list(examples[0].features), [example.set_name for example in examples]
    matrices = [np.column_stack([example.features[n] for n in names]) for example in examples]
    fractions = [1 / set_names.count(name) / len(set(set_names)) for name in set_names]
    weights = np.zeros(len(names))
    for _ in range(NEWTON_STEPS):
        gradient, hessian = weight_decay * weights, weight_decay * np.eye(len(names))
        for example, matrix, fraction in zip(examples, matrices, fractions, strict=True):
            predicted = example.chars * np.exp(matrix @ weights)
            predicted /= predicted.sum()
            centered = matrix - predicted @ matrix
            gradient -= fraction * example.evidence @ centered
            hessian += fraction * example.evidence.sum() * (centered.T * predicted) @ centered
        step = np.linalg.solve(hessian, gradient)
        weights -= step / max(1, 1.2 * np.sqrt(step @ gradient))
    return dict(zip(names, weights.round(2).tolist(), strict=True))


def fit_passes(examples, rerank_scores):
    lexical = fit_weights([x for x in examples if not x.models.embedder], FIRST_WEIGHT_DECAY)
    semantic = fit_weights([x for x in examples if x.models.embedder], FIRST_WEIGHT_DECAY)
    reranked = []
    for example in examples:
        if scores := rerank_scores.get(id(example)):
            positions = example.shortlist.scope.positions[example.shortlist.chunk_indices]
            logits = ranker.compute_logits(example.features, semantic)
            features = build_rerank_features(positions, logits, scores)
            reranked.append(replace(example, features=features))
    return ranker.Weights(lexical, semantic, fit_weights(reranked, SECOND_WEIGHT_DECAY))._asdict()


def compute_rerank_scores(examples):
    """Run the models once, on the chunks that a first pass fitted on all sets selects."""
    examples = [x for x in examples if x.models.reranker]
    first = fit_weights(examples, FIRST_WEIGHT_DECAY)
    return {
        id(x): rerank_candidates(
            x.shortlist, ranker.compute_logits(x.features, first), x.text, x.models
        )
        for x in examples
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=110, help="maximum count per set")
    parser.add_argument("--cache", help="directory that keeps the models' outputs between runs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, cache_model_outputs(arguments.cache):
        os.environ["LEADLINE_HOME"] = f"{directory}/home"
        labeled_sets = (sets.load_set(name, "tuning", arguments.questions) for name in FITTED_SETS)
        examples = [x for labeled in labeled_sets for x in iter_examples(labeled, directory)]
        scores = compute_rerank_scores(examples)
    left_out = {
        source: fit_passes([x for x in examples if get_source_name(x.set_name) != source], scores)
        for source in dict.fromkeys(map(get_source_name, FITTED_SETS))
    }
    LEFT_OUT_WEIGHTS_FILE.write_text(json.dumps(left_out, indent=1) + "\n")
    ranker.WEIGHTS_FILE.write_text(json.dumps(fit_passes(examples, scores), indent=1) + "\n")


if __name__ == "__main__":
    main()
