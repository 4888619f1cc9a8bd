"""Measure `verify_claims` on labelled texts, and its latency.

    python -m benchmarks.answers.verification replies|wice|latency [--part tuning] [--verifier NAME]

`replies` are model-labelled minimal pairs, and their intervals are clustered by document. `latency`
needs an idle machine: it verifies right replies of three or more claims, with the models loaded.
"""

import argparse
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import astuple
from pathlib import Path

import leadline
from benchmarks.answers import verification_sets as sets
from leadline.answering.verifier import ResponseVerifier
from leadline.stats import compute_clustered_interval
from leadline.text.segmentation import split_sentences


def open_documents(text, directory):
    """Write the documents of `text` below `directory`, under names that give no hint."""
    root = Path(tempfile.mkdtemp(dir=directory)) / "a" / "b"
    root.mkdir(parents=True)
    for name, content in text.documents.items():
        (root / name).write_text(content, encoding="utf-8")
    return leadline.Corpus.open(root)


def verify_texts(texts, verifier):
    """Return whether each of `texts` is supported."""
    verdicts = []
    with tempfile.TemporaryDirectory() as directory:
        for text in texts:
            with open_documents(text, directory) as corpus:
                result = leadline.verify_claims(text.text, corpus, text.question, verifier=verifier)
            verdicts.append(result.supported)
    return verdicts


def estimate_rate(texts, verdicts, label):
    clusters = defaultdict(list)
    for text, verdict in zip(texts, verdicts, strict=True):
        if text.is_supported == label:
            clusters[text.cluster].append(float(verdict))
    return astuple(compute_clustered_interval(list(clusters.values()))), sum(
        map(len, clusters.values())
    )


def print_rates(name, texts, verdicts):
    """Print both rates. The interval of their balanced accuracy adds their errors in quadrature."""
    rates = [estimate_rate(texts, verdicts, label) for label in (True, False)]
    for kind, ((mean, low, high), count) in zip(("right", "wrong"), rates, strict=True):
        print(f"{name}, {kind} supported: {mean:.1%} ({low:.1%} to {high:.1%}), n={count}")
    (right, *_), (wrong, *_) = (rate for rate, _ in rates)
    error = sum((high - low) ** 2 for (_, low, high), _ in rates) ** 0.5 / 4
    print(f"{name}, balanced accuracy: {(1 + right - wrong) / 2:.1%} ± {error:.1%}", flush=True)


def measure_replies(part, verifier):
    texts = sets.load_scripted_replies(part)
    verdicts = verify_texts(texts, verifier)
    print_rates("All", texts, verdicts)
    subsets = {
        "Contracts": lambda text: "contract.txt" in text.documents,
        "Tables": lambda text: "report.md" in text.documents,
        "Long": lambda text: text.is_long,
    }
    pairs = list(zip(texts, verdicts, strict=True))
    for name, is_member in subsets.items():
        print_rates(name, *zip(*(pair for pair in pairs if is_member(pair[0])), strict=True))
    errors = Counter(text.kind for text, verdict in pairs if verdict != text.is_supported)
    print("Errors by kind:", dict(errors.most_common()))


def measure_wice(part, verifier):
    texts = sets.load_wice_claims(part)
    print_rates("WiCE", texts, verify_texts(texts, verifier))


def measure_latency(part, verifier):
    wall_times_ms, cpu_times_ms = [], []
    texts = [t for t in sets.load_scripted_replies(part) if t.is_long and t.is_supported]
    with tempfile.TemporaryDirectory() as directory:
        for text in texts:
            with open_documents(text, directory) as corpus:
                snapshot = corpus.create_snapshot()
                passages = [d.get_passage(0, len(d.text)) for d in snapshot.iter_documents()]
                response = " ".join(split_sentences(text.text)[:3])
                checker = ResponseVerifier(snapshot, verifier=verifier)
                wall_s, cpu_s = time.perf_counter(), time.process_time()
                checker.verify_text(response, text.question, passages)
                wall_times_ms.append(1000 * (time.perf_counter() - wall_s))
                cpu_times_ms.append(1000 * (time.process_time() - cpu_s))
    # The first reply loads the models.
    wall_ms, cpu_ms = (statistics.median(times[1:]) for times in (wall_times_ms, cpu_times_ms))
    print(f"Three sentences: median {wall_ms:.0f} ms, {cpu_ms:.0f} ms of CPU, n={len(texts) - 1}")


if __name__ == "__main__":
    measures = {"replies": measure_replies, "wice": measure_wice, "latency": measure_latency}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--part", choices=["tuning", "test"], default="test")
    parser.add_argument("--verifier")
    arguments = parser.parse_args()
    measures[arguments.measure](arguments.part, arguments.verifier)
