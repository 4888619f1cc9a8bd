"""Recall in a directory, beside recall in the one right file, for Leadline and its peers.

python -m benchmarks.retrieval.directories [cuad] [filings] [--part tuning] [--questions 100]

CUAD's sample has a labelled Parties answer for few contracts, so cuad_parties.json has one
model-labelled party from the opening of each. The peers search the text that Leadline read.
"""

import argparse
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import leadline
from benchmarks.data.loading import load_filing_questions
from benchmarks.retrieval import sets
from leadline.context.budget import select_within_budget

ROOT = Path(__file__).resolve().parents[2]
PARTY_TEMPLATES = (
    "In the {party} agreement: {question}",
    "{question} Answer for the contract with {party}.",
    "For {party}: {question}",
)
BOOTSTRAP_SAMPLES = 2000


@dataclass
class Task:
    """`score` maps the spans that were sent, as (file name, start, end), to a tuple of measures.

    `query` is asked of the directory, and `file_query` of `file_names` alone. The questions of
    one `cluster` are resampled together.
    """

    query: str
    file_query: str
    file_names: list[str]
    score: object
    cluster: str


def load_cuad(part, directory, max_questions):
    labeled = sets.load_set("cuad", "held-out" if part == "test" else part)
    parties = json.loads(Path(__file__).with_name("cuad_parties.json").read_bytes())
    questions = [
        question
        for question in labeled.questions
        if question["doc"] in parties and not question["question"].startswith("Parties:")
    ]
    tasks = [
        Task(
            PARTY_TEMPLATES[index % len(PARTY_TEMPLATES)].format(
                party=parties[question["doc"]], question=question["question"]
            ),
            question["question"],
            [question["doc"]],
            lambda _, spans, question=question: (sets.compute_recall(question, spans),),
            question["doc"],
        )
        for index, question in enumerate(questions[:max_questions])
    ]
    return sorted(labeled.write_files(directory).iterdir()), tasks


def score_figures(question, documents, spans):
    """Return the fractions of figures with one of their pages reached, and sent from that page."""
    texts_by_page = {}
    for name, start, end in spans:
        document = documents[name]
        bounds = (*document.layout.page_starts, len(document.text))
        pages = (document.layout.get_page_number(offset) for offset in (start, end - 1))
        for page in range(next(pages), next(pages) + 1):
            text = document.text[max(start, bounds[page - 1]) : min(end, bounds[page])]
            texts_by_page.setdefault((name, page), []).append(" ".join(text.split()))
    reached, sent = [], []
    for figure in question.figures:
        pages = [(p, texts_by_page.get((p.source.name, p.page), ())) for p in figure.pages]
        reached.append(any(texts for _, texts in pages))
        sent.append(any(page.printed_value in text for page, texts in pages for text in texts))
    return np.mean(reached), np.mean(sent)


def load_filings(part, _directory, max_questions):
    questions = [q for q in load_filing_questions(sets.DATA, part) if q.answers][:max_questions]
    tasks = [
        Task(q.question, q.question, [s.name for s in q.sources], partial(score_figures, q), q.id)
        for q in questions
    ]
    return sorted((sets.DATA / "filings").glob("*.pdf")), tasks


def search_leadline(corpus, paths, queries, budget_tokens):
    paths_by_name = {path.name: path for path in paths}
    for query, names in queries:
        sources = names and [paths_by_name[name] for name in names]
        passages = corpus.search(query, budget_tokens, sets.TOKENIZER, sources)
        yield [(Path(passage.source).name, passage.start, passage.end) for passage in passages]


def search_peers(python, texts, queries, budget_tokens):
    """Fill the budget with each peer's chunks, best first, skipping those that do not fit."""
    request = json.dumps({"texts": texts, "queries": queries})
    command = [python, "-m", "benchmarks.retrieval.directory_peers"]
    output = subprocess.check_output(command, input=request, cwd=ROOT, text=True)
    counter = leadline.load_tokenizer(sets.TOKENIZER)

    def fill_budget(spans):
        token_counts = counter.count_texts([texts[name][start:end] for name, start, end in spans])
        return [spans[index] for index in select_within_budget(token_counts, budget_tokens)]

    return {name: list(map(fill_budget, results)) for name, results in json.loads(output).items()}


def format_means(scores, clusters):
    """Format the mean of each column in percent, with a 95% bootstrap interval over clusters."""
    _, indices = np.unique(clusters, return_inverse=True)
    cluster_count = indices.max() + 1
    generator = np.random.default_rng(0)
    weights = generator.multinomial(
        cluster_count, [1 / cluster_count] * cluster_count, BOOTSTRAP_SAMPLES
    )[:, indices]
    means = 100 * weights @ scores / weights.sum(axis=1, keepdims=True)
    columns = zip(
        100 * scores.mean(axis=0), *np.percentile(means, (2.5, 97.5), axis=0), strict=True
    )
    return " / ".join(f"{mean:.1f} ({low:.1f} to {high:.1f})" for mean, low, high in columns)


BENCHMARKS = {
    "cuad": (load_cuad, 2000, "labelled characters"),
    "filings": (load_filings, 4000, "pages / figures"),
}


def run_benchmark(name, arguments, directory):
    load, budget_tokens, measure = BENCHMARKS[name]
    budget_tokens = arguments.budget or budget_tokens
    paths, tasks = load(arguments.part, directory, arguments.questions)
    queries = [(task.file_query, task.file_names) for task in tasks]
    queries += [(task.query, None) for task in tasks]
    with leadline.Corpus.open(paths, fast=arguments.fast) as corpus:
        documents = {Path(document.source).name: document for document in corpus.documents()}
        results = {"Leadline": list(search_leadline(corpus, paths, queries, budget_tokens))}
    if not arguments.no_peers:
        texts = {name: document.text for name, document in documents.items()}
        results |= search_peers(arguments.peers_python, texts, queries, budget_tokens)
    print(f"\n{name}: {measure} at {budget_tokens:,} tokens, {len(tasks)} questions\n")
    print(f"| system | the right file | all {len(paths)} files | difference |\n|---|---|---|---|")
    for system, spans in results.items():
        scores = np.array([t.score(documents, s) for t, s in zip(tasks * 2, spans, strict=True)])
        alone, together = np.split(scores, 2)
        clusters = [task.cluster for task in tasks]
        cells = (format_means(rows, clusters) for rows in (alone, together, together - alone))
        print(f"| {system} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(BENCHMARKS))
    parser.add_argument("--part", choices=("test", "tuning"), default="test")
    parser.add_argument("--questions", type=int, help="maximum count per set")
    parser.add_argument("--budget", type=int, help="tokens, instead of each set's default")
    parser.add_argument("--fast", action="store_true", help="rank without neural models")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--peers-python", default=ROOT / ".venv" / "peers" / "bin" / "python")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        os.environ["LEADLINE_HOME"] = f"{directory}/home"
        for name in arguments.names or BENCHMARKS:
            run_benchmark(name, arguments, directory)


if __name__ == "__main__":
    main()
