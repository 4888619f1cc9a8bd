"""Measure what each public entry point accumulates over repeated calls with varied inputs.

    python -m benchmarks.memory.growth [--calls 100] [--weights HUB_ID] [PATTERN ...]

A PATTERN is a glob over the case names. Remote models use a mock server in a child process, and
local ones use tiny random weights unless --weights is given. The exit code is 1 if a case grows.
"""

import argparse
import gc
import io
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import psutil

import leadline
from benchmarks.suite import inputs
from benchmarks.suite.jobs import TOKENIZER
from leadline.cli.main import run

WARMUP_CALLS = 10
# Bounded caches are still filling during the measured calls, so the limits are not zero.
MAX_RSS_MB_PER_CALL = 0.3
MAX_OBJECTS_PER_CALL = 20
MAX_EXTRA_HANDLES = 2
REMOTE_PROVIDERS = ("openai", "anthropic", "gemini", "ollama")


class ResourceUsage(NamedTuple):
    rss_mb: float
    object_count: int
    thread_count: int
    descriptor_count: int


class Workload:
    """The inputs of all cases. `index` varies the text of each call."""

    def __init__(self, directory, server_url, weights):
        self.directory, self.server_url, self._weights = directory, server_url, weights

    @cached_property
    def weights(self):
        if not self._weights:
            inputs.write_weights(2048, self.directory / "weights")
        return self._weights or str(self.directory / "weights")

    @cached_property
    def corpus_file(self):
        return self.write_document("corpus", 30_000)

    @cached_property
    def corpus(self):
        return leadline.Corpus.open([self.corpus_file], fast=True)

    @cached_property
    def neural_corpus(self):
        return leadline.Corpus.open([self.write_document("neural", 4000)])

    @cached_property
    def small_corpus(self):
        return leadline.Corpus.open([self.write_document("small", 100)], fast=True)

    @cached_property
    def source(self):
        return self.corpus.files()[0].source

    @cached_property
    def runs(self):
        inputs.write_runs(1, self.directory / "runs")
        return [self.directory / "runs" / name for name in ("first", "second")]

    def write_document(self, seed, length_bytes=3000):
        path = self.create_output_path().with_suffix(".txt")
        path.write_text(inputs.generate_prose(seed, length_bytes))
        return str(path)

    def write_indexed_document(self, seed):
        leadline.index(path := self.write_document(seed))
        return path

    def create_output_path(self):
        return Path(tempfile.mkdtemp(dir=self.directory), "output")

    def load_remote_model(self, provider="openai", name="instant", window_tokens=32_768):
        url = self.server_url + "/v1" * (provider == "openai")
        return leadline.load_model(f"{provider}:{name}", base_url=url, window_tokens=window_tokens)


def build_question(index):
    return f"When is the {' '.join(inputs.generate_prose(index, 200).split()[6:10])} {index}?"


def build_history(index):
    roles = ("user", "assistant")
    return [
        {"role": roles[n % 2], "content": inputs.generate_prose(index + n, 300)} for n in range(9)
    ]


def run_command(*arguments, stdin=""):
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    piped = io.TextIOWrapper(io.BytesIO(stdin.encode()), encoding="utf-8")
    with redirect_stdout(output), redirect_stderr(output), patch("sys.stdin", piped):
        exit_code = run([str(argument) for argument in arguments])
    if exit_code > 1:  # 1 is a verdict, such as a regression or an unsupported answer.
        output.seek(0)
        raise RuntimeError(f"{arguments} returned exit code {exit_code}: {output.read()}")


def build_api_cases(workload):
    """Map each case name to a function of the call index."""
    w = workload
    needle = {"tasks": ["needle"], "trials": 1, "depths": [0.5], "save_profile": False}

    def ask_provider(provider):
        return lambda n: leadline.ask(build_question(n), w.corpus, w.load_remote_model(provider))

    return {f"ask.{provider}": ask_provider(provider) for provider in REMOTE_PROVIDERS} | {
        "ask.sweep": lambda n: leadline.ask(
            build_question(n), w.corpus, w.load_remote_model(), strategy="sweep"
        ),
        "ask_many": lambda n: leadline.ask_many(
            [build_question(n), build_question(-n)], w.corpus, w.load_remote_model()
        ),
        "check": lambda n: leadline.check(w.load_remote_model("openai", 4096 + n, 4096 + n)),
        "compare": lambda n: leadline.compare(*w.runs),
        "count": lambda n: leadline.count(w.write_document(n), model=f"local:{TOKENIZER}"),
        "fit": lambda n: leadline.fit(build_history(n), 400, model=f"local:{TOKENIZER}"),
        "forget": lambda n: leadline.forget(w.write_indexed_document(n)),
        "index": w.write_indexed_document,
        "load_model": lambda n: leadline.load_model(f"local:{TOKENIZER}", window_tokens=512 + n),
        "load_tokenizer": lambda n: leadline.load_tokenizer(TOKENIZER).count_texts([f"{n}"]),
        "measure": lambda n: leadline.measure(w.load_remote_model(), lengths=[1024 + n], **needle),
        "pack": lambda n: leadline.pack(
            build_question(n), [inputs.generate_prose(n, 2000)], w.load_remote_model()
        ),
        "plan": lambda n: leadline.plan(TOKENIZER, lengths=[1024 + n]),
        "Corpus.open": lambda n: leadline.Corpus.open([w.write_document(n)], fast=True).files(),
        "Corpus.search": lambda n: w.neural_corpus.search(build_question(n), 300, TOKENIZER),
        "Corpus.retrieve": lambda n: w.corpus.retrieve(build_question(n), 500 + n, TOKENIZER),
        "CorpusSnapshot.get_full_text": lambda n: w.corpus.create_snapshot().get_full_text(
            20_000 + n, leadline.load_tokenizer(TOKENIZER)
        ),
        "Corpus.files": lambda n: w.corpus.files(labels=[f"team{n}"]),
        "Corpus.documents": lambda n: list(w.corpus.documents(labels=[f"team{n}"])),
        "Corpus.skipped": lambda n: w.corpus.skipped(labels=[f"team{n}"]),
        "CorpusSnapshot.get_passage": lambda n: w.corpus.create_snapshot().get_passage(
            w.source, n, n + 500
        ),
        "CorpusSnapshot.find_overriding_passages": lambda n: (
            w.corpus.create_snapshot().find_overriding_passages(w.source, n, n + 500)
        ),
        "local.ask": lambda n: leadline.ask(
            build_question(n), w.small_corpus, f"local:{w.weights}", max_output_tokens=2
        ),
        "local.measure": lambda n: leadline.measure(
            f"local:{w.weights}", lengths=[1024 + n], **needle
        ),
        "local.perplexity": lambda n: leadline.perplexity(
            w.write_document(n), f"local:{w.weights}", max_tokens=100 + n
        ),
        "local.extend": lambda n: leadline.extend(
            w.weights,
            16_384 + n,
            w.create_output_path(),
            finetune=[w.corpus_file],
            steps=1,
            train_tokens=64,
            recheck=False,
        ),
    }


def build_cli_cases(workload):
    """Map each case name to a function of the call index."""
    w = workload
    server = ("--model", "openai:instant", "--base-url", f"{w.server_url}/v1", "--window", "32k")
    needle = ("--tasks", "needle", "--trials", 1)
    lab = ("--designs", "rope", "--seeds", 1, "--cost-lengths", "none", "--steps", 1)
    # fmt: off
    arguments = {
        "ask": lambda n: (build_question(n), w.corpus_file, "--fast", *server),
        "chat": lambda n: (w.corpus_file, "--fast", "--json", *server),
        "check": lambda n: (*server[:4], "--window", 4096 + n),
        "compare": lambda n: w.runs,
        "count": lambda n: (w.write_document(n), "--tokenizer", TOKENIZER),
        "extend": lambda n: (
            w.weights, "--to", 16_384 + n, "--out", w.create_output_path(), "--no-recheck"),
        "index": lambda n: (w.write_document(n),),
        "lab": lambda n: (*lab, "--out", w.create_output_path()),
        "perplexity": lambda n: (
            w.write_document(n), "--tokens", 100 + n, "--cache-tokens", 64,
            "--model", f"local:{w.weights}"),
        "plan": lambda n: ("--model", TOKENIZER),
        "probe": lambda n: ("--lengths", 1024 + n, *needle, *server),
        "profiles": lambda n: (),
        "report": lambda n: (*w.runs, "--out", w.create_output_path().with_suffix(".html")),
        "search": lambda n: (build_question(n), w.corpus_file, "--fast", "--tokenizer", TOKENIZER),
    }
    # fmt: on

    def build_case(command):
        return lambda n: run_command(command, *arguments[command](n), stdin=build_question(n))

    return {f"cli.{command}": build_case(command) for command in arguments}


def sample_usage():
    """Count handles before collecting cycles, so that those held by garbage are included."""
    process = psutil.Process()
    thread_count, descriptor_count = threading.active_count(), process.num_fds()
    gc.collect()
    rss_mb = process.memory_info().rss / 1e6
    return ResourceUsage(rss_mb, len(gc.get_objects()), thread_count, descriptor_count)


def count_object_types():
    return Counter(type(value).__name__ for value in gc.get_objects())


def measure_growth(call, call_count):
    """Return the change in usage over `call_count` calls, and the types that grew most."""
    for index in range(WARMUP_CALLS):
        call(index)
    gc.collect()
    types_before, before = count_object_types(), sample_usage()
    for index in range(WARMUP_CALLS, WARMUP_CALLS + call_count):
        call(index)
    after = sample_usage()
    growth = ResourceUsage(*(end - start for start, end in zip(before, after, strict=True)))
    return growth, (count_object_types() - types_before).most_common(3)


def exceeds_limits(growth, call_count):
    return (
        growth.rss_mb > MAX_RSS_MB_PER_CALL * call_count
        or growth.object_count > MAX_OBJECTS_PER_CALL * call_count
        or max(growth.thread_count, growth.descriptor_count) > MAX_EXTRA_HANDLES
    )


def serve_requests(connection):
    from tests.docs.server import configure_instant_responses
    from tests.models.mock_server import MockServer

    connection.send(configure_instant_responses(MockServer()).url)
    connection.recv()


@contextmanager
def start_server():
    context = multiprocessing.get_context("spawn")
    connection, child_connection = context.Pipe()
    process = context.Process(target=serve_requests, args=(child_connection,), daemon=True)
    process.start()
    try:
        yield connection.recv()
    finally:
        connection.send(None)
        process.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--weights")
    options, has_growth = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as directory, start_server() as server_url:
        os.environ |= {"LEADLINE_HOME": f"{directory}/home", "BENCH_SERVER": f"{server_url}/v1"}
        workload = Workload(Path(directory), server_url, options.weights)
        print("| Case | RSS, MB | Objects | Threads | Descriptors | ms per call | Growing types |")
        print("|---|--:|--:|--:|--:|--:|---|")
        for name, call in (build_api_cases(workload) | build_cli_cases(workload)).items():
            if not any(fnmatchcase(name, pattern) for pattern in options.patterns):
                continue
            started_s = time.perf_counter()
            growth, types = measure_growth(call, options.calls)
            call_ms = 1000 * (time.perf_counter() - started_s) / (WARMUP_CALLS + options.calls)
            is_growing = exceeds_limits(growth, options.calls)
            has_growth |= is_growing
            cells = [name, *(f"{round(value):+,}" for value in growth), f"{call_ms:.0f}"]
            print("|", " | ".join(cells), "|", types if is_growing else "", "|", flush=True)
    return int(has_growth)


if __name__ == "__main__":
    sys.exit(main())
