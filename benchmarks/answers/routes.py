"""Measure how often the question classifier selects the wrong strategy.

    python -m benchmarks.answers.routes [--misses]

The model-labelled questions are routed by their words alone. The real questions are all lookups;
each "How many" among them is also routed with the passages that it retrieves, as `ask` does.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.answers import sets
from benchmarks.retrieval.sets import DATA, SETS, load_set
from leadline.answering.intent import classify_question, requires_instance_count
from leadline.retrieval import Corpus
from leadline.stats import compute_wilson_interval

BUDGETS_TOKENS = (1_000, 8_192)
QUESTION_FILES = {
    "tuning": Path(__file__).with_name("routes_tuning.txt"),
    "held_out": Path(__file__).with_name("routes_held_out.txt"),
}


def load_labeled_questions(path):
    """Return the questions in `path`, grouped by their correct route."""
    routes = {}
    for line in path.read_text("utf-8").splitlines():
        if line.startswith("["):
            questions = routes.setdefault(line.strip("[]"), [])
        elif line and not line.startswith("#"):
            questions.append(line)
    return routes


def load_real_lookups(part):
    """Return the distinct questions of each labeled set's `part`, "tuning" or "held-out"."""
    lookups = {
        name: [question["question"] for question in load_set(name, part).questions]
        for name in dict.fromkeys(("xquad_en", *SETS))
    }
    with (DATA / "nq_oracle" / "questions.jsonl").open(encoding="utf-8") as lines:
        lookups["nq_oracle"] = [json.loads(x)["question"] for x in lines][part == "held-out" :: 2]
    with gzip.open(DATA / "tatqa" / "questions.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    documents = list(dict.fromkeys(row["doc"] for row in rows))[part == "held-out" :: 2]
    lookups["tatqa"] = [row["question"] for row in rows if row["doc"] in documents]
    return {name: list(dict.fromkeys(questions)) for name, questions in lookups.items()}


def print_error_rate(name, misrouted, total):
    rate = compute_wilson_interval(len(misrouted), total)
    print(f"{name}: {len(misrouted)} of {total:,} ({rate.low:.1%} to {rate.high:.1%})")
    for question in sorted(set(misrouted)) if "--misses" in sys.argv else ():
        print(f"    {question[:150]}")


def find_swept_questions(name, questions, directory):
    """Return the distinct questions that are swept at either default budget, and the total."""
    intents = {question: classify_question(question) for question in questions}
    misrouted = [question for question, intent in intents.items() if intent.needs_full_text]
    count_intents = {q: intent for q, intent in intents.items() if intent.ambiguous_count_noun}
    if count_intents and name != "tatqa":  # Its tables are not files of text.
        corpus = Corpus.open([sets.write_documents(name, directory)], fast=True)
        misrouted += [
            question
            for question, intent in count_intents.items()
            if any(
                requires_instance_count(intent, corpus.search(question, b)) for b in BUDGETS_TOKENS
            )
        ]
    return misrouted, len(intents)


def main():
    for name, path in QUESTION_FILES.items():
        for route, questions in load_labeled_questions(path).items():
            misrouted = [
                q for q in questions if classify_question(q).needs_full_text != (route == "sweep")
            ]
            print_error_rate(f"{name}, {route} missed", misrouted, len(questions))
    with tempfile.TemporaryDirectory() as directory:
        for name, questions in load_real_lookups("held-out").items():
            print_error_rate(f"{name}, swept", *find_swept_questions(name, questions, directory))


if __name__ == "__main__":
    main()
