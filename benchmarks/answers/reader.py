"""Measure `ask` with no model named: how often it is right, and how often `supported` is.

    python -m benchmarks.answers.reader DIRECTORY [--part held-out] [--count 100] [--sets ...]

`reader_sets` has the grading rules. Results are appended to DIRECTORY, so a run is resumable.
"""

import argparse
import json
import time
from functools import lru_cache
from pathlib import Path
from statistics import median

from benchmarks.answers import reader_sets
from leadline import Corpus, ask
from leadline.stats import compute_wilson_interval

open_corpus = lru_cache(1)(Corpus.open)


def measure_case(case):
    corpus = open_corpus(case.paths)
    started_s = time.process_time()
    answer = ask(case.question, corpus, "extractive")
    return {
        "id": case.id,
        "is_answerable": case.is_answerable,
        "is_right": reader_sets.grade_answer(case, answer),
        "is_value_right": reader_sets.grade_value(case, answer),
        "is_supported": answer.supported,
        "status": answer.status,
        "value": answer.value,
        "cpu_s": time.process_time() - started_s,
    }


def format_rate(rows, key):
    if not rows:
        return "none"
    count = sum(row[key] for row in rows)
    rate = compute_wilson_interval(count, len(rows))
    return f"{count}/{len(rows)} {rate.value:.0%} ({rate.low:.0%}-{rate.high:.0%})"


def print_report(name, rows):
    answerable = [row for row in rows if row["is_answerable"]]
    supported = [row for row in rows if row["is_supported"]]
    print(f"{name}: median {median(row['cpu_s'] for row in rows):.2f} s of CPU a question")
    for label, subset, key in [
        ("right", rows, "is_right"),
        ("right, by value too", rows, "is_value_right"),
        ("right, of answerable", answerable, "is_right"),
        ("right, of supported", supported, "is_right"),
        ("right by value, of supported", supported, "is_value_right"),
        ("supported, of right answers", [x for x in answerable if x["is_right"]], "is_supported"),
    ]:
        print(f"  {label:30}{format_rate(subset, key)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--part", choices=("tuning", "held-out"), default="tuning")
    parser.add_argument("--count", type=int, default=100, help="Questions per set, at most.")
    parser.add_argument("--skip", type=int, default=0, help="Questions to pass over in each set.")
    parser.add_argument("--sets", nargs="+", choices=reader_sets.SETS, default=reader_sets.SETS)
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    for name in options.sets:
        cases = reader_sets.load_cases(
            name, options.part, options.directory, options.skip + options.count
        )[options.skip :]
        with (options.directory / f"{options.part}-{name}.jsonl").open("a+", buffering=1) as file:
            file.seek(0)
            rows = {row["id"]: row for row in map(json.loads, file)}
            for case in sorted(cases, key=lambda case: case.paths):
                if case.id not in rows:
                    rows[case.id] = measure_case(case)
                    print(json.dumps(rows[case.id]), file=file)
        print_report(name, [rows[case.id] for case in cases])


if __name__ == "__main__":
    main()
