"""Build time, peak memory and warm search time as the corpus grows.

    python -m benchmarks.retrieval.scale 6 60 600
    python -m benchmarks.retrieval.scale 200 --postgres    # after .ci/postgresql start

The text is runs of real sentences drawn at random, with made-up names mixed in so that the
vocabulary keeps growing. It includes one labeled set, to measure how recall falls with size.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import leadline
from benchmarks.retrieval import sets
from benchmarks.retrieval.speed import measure_process
from leadline.retrieval.ranking import ranker
from leadline.retrieval.ranking.models import RankingModels
from leadline.retrieval.ranking.reranking import rerank_candidates
from tests import postgres

FILE_CHARS = 200_000
RUN_CHARS = 2000


def write_corpus(directory, megabytes, labeled_set):
    files = labeled_set.write_files(directory)
    texts = [sets.read_book("moby_dick"), sets.read_book("pride_and_prejudice")]
    pool = "\n\n".join(
        [*texts, *sets.load_set("cuad").texts.values(), *sets.load_set("maud").texts.values()]
    )
    generator = random.Random(0)
    for index in range(
        (megabytes * 10**6 - sum(map(len, labeled_set.texts.values()))) // FILE_CHARS
    ):
        starts = (
            generator.randrange(len(pool) - RUN_CHARS) for _ in range(FILE_CHARS // RUN_CHARS)
        )
        runs = (
            pool[start : start + RUN_CHARS]
            .partition(". ")[2]
            .replace(" any ", f" N{generator.getrandbits(20):x} ")
            for start in starts
        )
        text = "\n\n".join(runs)
        (files / f"filler{index}.txt").write_text((text + text)[:FILE_CHARS], encoding="utf-8")
    return files


def measure_search(corpus, questions):
    corpus.search("warm up", tokenizer=sets.TOKENIZER)
    times_ms, recalls = [], []
    for question in questions:
        started_s = time.perf_counter()
        passages = corpus.search(question["question"], tokenizer=sets.TOKENIZER)
        times_ms.append(1000 * (time.perf_counter() - started_s))
        recalls.append(
            sets.compute_recall(question, [(Path(p.source).name, p.start, p.end) for p in passages])
        )
    return f"{statistics.median(times_ms):.0f} ms", f"{100 * statistics.mean(recalls):.1f}"


def skip_reranking(shortlist, logits, text, models):
    """Replace `rerank_candidates`, so that the default search runs no model on its chunks."""
    return rerank_candidates(shortlist, logits, text, RankingModels())


def measure_row(files, data_directory, questions, url):
    """Measure one table row. With `url`, searches use the store alone, without the files."""
    command = Path(sys.executable).with_name("leadline")
    target = url or files
    build_s, peak_mb = measure_process(
        [command, "index", files, *([url] if url else [])], data_directory
    )
    if url:
        [(size_bytes,)] = postgres.run_sql(url, "SELECT pg_database_size(current_database())")
    else:
        size_bytes = sum(file.stat().st_size for file in Path(data_directory).rglob("*"))
    fast, _ = measure_search(leadline.Corpus.open(target, fast=True), questions)
    with patch.object(ranker, "rerank_candidates", skip_reranking):
        unranked, _ = measure_search(leadline.Corpus.open(target), questions)
    default, recall = measure_search(leadline.Corpus.open(target), questions)
    command_s, _ = measure_process(
        [command, "search", questions[0]["question"], target], data_directory
    )
    return (
        f"| {'PostgreSQL' if url else 'embedded'} | {build_s:.1f} s | {peak_mb:.0f} MB "
        f"| {size_bytes / 10**6:.0f} MB | {fast} | {unranked} | {default} | {recall} "
        f"| {command_s:.2f} s |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", type=int, nargs="+")
    parser.add_argument("--postgres", action="store_true", help="time that store as well")
    parser.add_argument("--questions", type=int, default=60)
    arguments = parser.parse_args()
    labeled_set = sets.load_set("chunking_eval", "held-out", arguments.questions)
    print("| text | store | build | memory | size | `--fast` | unranked | default | recall | CLI |")
    print("|---" * 10 + "|")
    for megabytes in arguments.megabytes:
        with tempfile.TemporaryDirectory() as temporary_directory:
            data_directory = os.environ["LEADLINE_HOME"] = f"{temporary_directory}/home"
            files = write_corpus(temporary_directory, megabytes, labeled_set)
            print(
                f"| {megabytes} MB",
                measure_row(files, data_directory, labeled_set.questions, None),
                flush=True,
            )
            if arguments.postgres:
                with postgres.create_database() as url:
                    print(
                        f"| {megabytes} MB",
                        measure_row(files, data_directory, labeled_set.questions, url),
                        flush=True,
                    )


if __name__ == "__main__":
    main()
