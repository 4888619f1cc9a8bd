"""The CPU time of indexing many short contracts, and of searches that do and do not name a party.

python -m benchmarks.retrieval.selection_speed [--documents 10000] [--fast]

It also runs on an earlier checkout, with that one's `src` as PYTHONPATH.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

import leadline
from benchmarks.retrieval import sets

SYLLABLES = ("bar", "cor", "del", "fen", "gal", "hol", "kin", "lum", "mor", "nev", "qui", "tar")
BODY_CHARS = 3000
QUERY_COUNT = 15
QUESTIONS = {
    "party": "Which law governs the {name} agreement?",
    "unknown party": "Which law governs the {name}x agreement?",
    "party to all": "Can Northwind terminate within {index} days?",
    "no party": "Is {index} days' notice needed to terminate?",
}


def write_contracts(directory, count):
    generator = random.Random(0)
    text = " ".join(sets.load_set("cuad").texts.values())
    names = ["".join(generator.choices(SYLLABLES, k=5)).title() for _ in range(count)]
    for index, name in enumerate(names):
        start = generator.randrange(len(text) - BODY_CHARS)
        (directory / f"{index:05}.txt").write_text(
            f"SUPPLY AGREEMENT\n\nIt is made on May {index % 28 + 1}, {2000 + index % 25}"
            f' between Northwind Ltd ("Customer") and {name} Inc. ("Supplier").\n\n1. Terms\n\n'
            + text[start : start + BODY_CHARS]
        )
    return names


def measure_cpu_ms(function, *arguments):
    start_s = time.process_time() + sum(os.times()[2:4])
    function(*arguments)
    return 1000 * (time.process_time() + sum(os.times()[2:4]) - start_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=10_000)
    parser.add_argument("--fast", action="store_true", help="rank without neural models")
    arguments = parser.parse_args()
    counter = leadline.load_tokenizer(sets.TOKENIZER)
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as directory:
        os.environ["LEADLINE_HOME"] = home
        names = write_contracts(Path(directory), arguments.documents)
        time.sleep(3)  # A file that has just changed is read again by every search.
        print(f"index: {measure_cpu_ms(leadline.index, directory):.0f} ms")
        snapshot = leadline.Corpus.open(directory, fast=arguments.fast).create_snapshot()
        for label, template in QUESTIONS.items():
            queries = [template.format(name=n, index=i) for i, n in enumerate(names[:QUERY_COUNT])]
            times = [measure_cpu_ms(snapshot.retrieve, query, 500, counter) for query in queries]
            print(f"{label}: first {times[0]:.0f} ms, median {statistics.median(times):.1f} ms")


if __name__ == "__main__":
    main()
