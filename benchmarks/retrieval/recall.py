"""Evidence recall at a budget, for Leadline and its peers, on documents that were not tuned on.

    python -m benchmarks.retrieval.recall --peer-python .venv/peers/bin/python
    python -m benchmarks.retrieval.recall --sets languages --only Leadline

Leadline searches each set with weights that were fitted without it (see `fit`).
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import leadline
from benchmarks.retrieval import peers, sets
from benchmarks.retrieval.fit import LEFT_OUT_WEIGHTS_FILE, get_source_name
from benchmarks.retrieval.model_cache import cache_model_outputs
from leadline.context.budget import select_within_budget
from leadline.retrieval.ranking import ranker
from tests import postgres

BUDGETS = (500, 1000, 2000)
SET_GROUPS = {
    "english": sets.ENGLISH_SETS,
    "languages": sets.LANGUAGE_SETS + sets.CROSS_LANGUAGE_SETS,
}


def iter_postgres_recalls(labeled, directory):
    """Search PostgreSQL by URL alone, like a machine without the files."""
    with postgres.create_database() as url:
        leadline.index(labeled.write_files(directory), store=url)
        yield from iter_leadline_recalls(labeled, directory, fast=False, url=url)


def iter_leadline_recalls(labeled, directory, fast, url=None):
    files = labeled.write_files(directory)
    weights = json.loads(LEFT_OUT_WEIGHTS_FILE.read_bytes())[get_source_name(labeled.name)]
    with (
        patch.object(ranker, "load_weights", lambda: ranker.Weights(**weights)),
        leadline.Corpus.open(url or files, fast=fast) as corpus,
    ):
        for question in labeled.questions:
            sources = [files / question["doc"]] if labeled.searches_one_document else None
            text = question["question"]
            results = (corpus.search(text, budget, sets.TOKENIZER, sources) for budget in BUDGETS)
            spans = ([(Path(p.source).name, p.start, p.end) for p in found] for found in results)
            yield [sets.compute_recall(question, selected) for selected in spans]


def list_queries(labeled):
    """List each question's text, and the one file to search or None for all."""
    is_single = labeled.searches_one_document
    return [(q["question"], q["doc"] if is_single else None) for q in labeled.questions]


def iter_ranking_recalls(labeled, rankings):
    """Fill each budget with a ranking's spans, best first, skipping those that do not fit."""
    counter = leadline.load_tokenizer(sets.TOKENIZER)
    for question, spans in zip(labeled.questions, rankings, strict=True):
        token_counts = counter.count_texts([labeled.texts[name][a:b] for name, a, b in spans])
        yield [
            sets.compute_recall(question, [spans[i] for i in select_within_budget(token_counts, b)])
            for b in BUDGETS
        ]


def iter_recipe_recalls(labeled, directory):
    from benchmarks.retrieval.recipe_c import build_recipe_c

    rankings = peers.rank_queries(build_recipe_c, labeled.texts, list_queries(labeled))
    return iter_ranking_recalls(labeled, rankings)


def iter_peer_recalls(labeled, directory, name, python):
    request = json.dumps([name, labeled.texts, list_queries(labeled)])
    output = subprocess.check_output([python, "-P", peers.__file__], input=request, text=True)
    return iter_ranking_recalls(labeled, json.loads(output))


def format_mean(recalls):
    """Format the mean of the sets at each budget, with its 95% margin."""
    means = np.mean([rows.mean(axis=0) for rows in recalls], axis=0)
    variances = sum(rows.var(axis=0, ddof=1) / len(rows) for rows in recalls) / len(recalls) ** 2
    pairs = zip(means, 1.96 * variances**0.5, strict=True)
    return " / ".join(f"{100 * mean:.1f} ±{100 * margin:.1f}" for mean, margin in pairs)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=("held-out", "tuning", "all"), default="held-out")
    parser.add_argument(
        "--sets", nargs="+", default=["english"], help="english, languages or names"
    )
    parser.add_argument("--questions", type=int, help="maximum count per set")
    parser.add_argument("--only", nargs="+", default=[""], help="prefixes of the systems' names")
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--embedding-peers", action="store_true", help="add those that embed all")
    parser.add_argument("--postgres", action="store_true", help="add that store")
    parser.add_argument("--cache", help="directory that keeps the models' outputs between runs")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    names = [name for group in arguments.sets for name in SET_GROUPS.get(group, [group])]
    labeled = [sets.load_set(name, arguments.part, arguments.questions) for name in names]
    systems = {
        "Leadline, default": partial(iter_leadline_recalls, fast=False),
        "Leadline, `--fast`": partial(iter_leadline_recalls, fast=True),
    }
    if arguments.postgres:
        systems["Leadline, PostgreSQL"] = iter_postgres_recalls
    if set(names) <= set(sets.ENGLISH_SETS):
        systems["Recipe C"] = iter_recipe_recalls
    for name in peers.LEXICAL_PEERS | (peers.EMBEDDING_PEERS if arguments.embedding_peers else {}):
        systems[name] = partial(iter_peer_recalls, name=name, python=arguments.peer_python)

    headers = " | ".join(f"{dataset.name} ({len(dataset.questions)})" for dataset in labeled)
    print(f"| system | mean | {headers} |\n{'|---' * (len(labeled) + 2)}|")
    results = {}
    with tempfile.TemporaryDirectory() as directory, cache_model_outputs(arguments.cache):
        os.environ["LEADLINE_HOME"] = f"{directory}/home"
        for name, system in systems.items():
            if name.startswith(tuple(arguments.only)):
                recalls = results[name] = [np.array([*system(x, directory)]) for x in labeled]
                cells = " | ".join(format_mean([rows]) for rows in recalls)
                print(f"| {name} | {format_mean(recalls)} | {cells} |", flush=True)
    if results.keys() >= {"Leadline, default", "Recipe C"}:
        differences = map(
            np.subtract, results["Leadline, default"], results["Recipe C"], strict=True
        )
        print(f"\nLeadline minus recipe C, paired: {format_mean([*differences])}")


if __name__ == "__main__":
    main()
