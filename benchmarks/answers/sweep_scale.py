"""Measure a sweep's time and memory without the model's, and check that every sentence is sent.

    python -m benchmarks.answers.sweep_scale [--tokens 1500000] [--budget 1000] [--files 1]

The model responds immediately with two findings per shard. The text is real contracts and novels.
"""

import argparse
import os
import resource
import tempfile
import time
from itertools import cycle
from pathlib import Path

from benchmarks.retrieval import sets
from leadline import Corpus, ask, load_tokenizer
from leadline.context.formatting import escape_prompt_text
from leadline.text.segmentation import find_sentence_spans
from tests.fakes import FakeModel

CHARS_PER_TOKEN = 4.6
QUESTIONS = ("List every obligation.", "Summarise these documents.")


def write_text(directory, tokens, files):
    texts = [sets.read_book("moby_dick"), sets.read_book("pride_and_prejudice")]
    sentences, chars = [], 0
    for text in cycle([*texts, *sets.load_set("cuad").texts.values()]):
        if chars >= tokens * CHARS_PER_TOKEN:
            break
        # A number makes each sentence, and so each shard, unique.
        for start, end in find_sentence_spans(text):
            sentences.append(f"No{len(sentences)} {' '.join(text[start:end].split())}")
        chars += len(text)
    step = -(-len(sentences) // files)
    for first in range(0, len(sentences), step):
        Path(directory, f"{first:09}.txt").write_text("\n\n".join(sentences[first : first + step]))


def generate_response(prompt):
    lines = [line.split() for line in prompt.prefix.splitlines() if len(line.split()) > 8]
    if "notes" in prompt.suffix:
        return "\n".join(" ".join(words) for words in lines[:4])
    quotes = [" ".join(words[:10]) for words in lines if '"' not in "".join(words[:10])]
    return "\n".join(f'- {quote}: "{quote}"' for quote in quotes[:2]) or "None"


def count_unsent_sentences(corpus, prompts, counter, budget_tokens):
    """Count all sentences, those that fit a shard but were not sent intact, and longer ones."""
    sent = "".join(prompt.prefix for prompt in prompts)
    total, missing, position = 0, [], 0
    for text in (document.text for document in corpus.documents()):
        for start, end in find_sentence_spans(text):
            total += 1
            sentence = escape_prompt_text(f"x {text[start:end]}")[2:]
            offset = sent.find(sentence.lstrip("["), position, position + 200_000)
            position = max(position, offset)
            missing += [sentence] * (offset < 0)
    too_long = sum(tokens > budget_tokens for tokens in counter.count_texts(missing))
    return total, len(missing) - too_long, too_long


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=1_500_000)
    parser.add_argument("--budget", type=int, default=1_000)
    parser.add_argument("--files", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryDirectory() as home:
        os.environ["LEADLINE_HOME"] = home
        write_text(directory, options.tokens, options.files)
        corpus, tokenizer = Corpus.open([directory], fast=True), load_tokenizer(sets.TOKENIZER)
        for question in QUESTIONS:
            model = FakeModel(generate_response, window_tokens=32_768, tokenizer=tokenizer)
            started_s = time.perf_counter()
            answer = ask(question, corpus, model, budget_tokens=options.budget)
            seconds, sweep = time.perf_counter() - started_s, answer.sweep
            peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            total, missing, split_count = count_unsent_sentences(
                corpus, model.batches[0], tokenizer, options.budget
            )
            print(
                f"{question} {answer.status}: {answer.evidence_tokens:,} tokens, {sweep.shards:,} "
                f"shards, {len(sweep.findings):,} findings, {sweep.levels} levels, "
                f"{seconds:.1f} s, peak {peak_mb:.0f} MB. Of {total:,} sentences, {missing} were "
                f"not sent and {split_count} were longer than a shard and went in parts."
            )


if __name__ == "__main__":
    main()
