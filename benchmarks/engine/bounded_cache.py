"""Measure the perplexity, memory and speed of bounded KV caches on real weights, over a book.

    python -m benchmarks.engine.bounded_cache kinds|fp8|speed BOOK [--model HUB_ID]
    python -m benchmarks.engine.bounded_cache stream|recompute BOOK DIRECTORY [--model HUB_ID]

BOOK is a text file, optionally gzipped. `recompute` compares the losses that `stream` saved in
DIRECTORY with those of a window that is recomputed for each token.
"""

import argparse
import gzip
import random
import time
from pathlib import Path

import numpy as np
import psutil
import torch

from leadline.engine.checkpoint import Checkpoint
from leadline.engine.config import CachePolicy, GenerationOptions
from leadline.engine.generation import Engine
from leadline.engine.loading import load_weights
from leadline.engine.model_runner import ModelRunner
from leadline.engine.streaming import StreamingCache
from leadline.tokens.huggingface import HubTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STREAM_TOKENS, CACHE_TOKENS, TIMED_SAMPLES = 50_000, 1024, 8
POSITIONS = random.Random(0).sample(range(STREAM_TOKENS * 9 // 10, STREAM_TOKENS), 200)


def read_book_tokens(path: Path, model: str, tokens: int) -> list[int]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        token_ids = HubTokenizer(model).encode(file.read(8 * tokens))
    if len(token_ids) < tokens:
        raise SystemExit(f"{path} has fewer than {tokens:,} tokens.")
    return token_ids[:tokens]


def build_engine(model: str, policy: CachePolicy) -> Engine:
    return Engine(load_weights(Checkpoint(model)), policy=policy)


def measure_stream(book: Path, model: str, directory: Path) -> None:
    """Stream the book. Times are CPU time over all threads, so other processes have no effect."""
    token_ids = read_book_tokens(book, model, STREAM_TOKENS)
    engine = build_engine(model, CachePolicy("sinks", CACHE_TOKENS))
    process, clock_s, chunks = psutil.Process(), [time.process_time()], []

    def record_chunk(tokens: int) -> None:
        clock_s.append(time.process_time())
        chunks.append((tokens, clock_s[-1] - clock_s[-2], process.memory_info().rss / 1e6))

    losses = engine.compute_losses(token_ids, record_chunk)
    np.save(directory / "stream.npy", losses.nats)
    print(f"cache: {losses.cache_bytes:,} bytes\ntenth  perplexity  ms a token  resident MB")
    tenths = zip(np.array_split(losses.nats, 10), np.array_split(chunks, 10), strict=True)
    for tenth, (nats, part) in enumerate(tenths, start=1):
        tokens, seconds, _ = part.sum(axis=0)
        columns = f"{np.exp(nats.mean()):12.2f}{1000 * seconds / tokens:12.3f}"
        print(f"{tenth:5}{columns}{part[:, 2].max():13.0f}", flush=True)

    started_s = time.process_time()
    for position in POSITIONS[:TIMED_SAMPLES]:
        recompute_loss(engine, token_ids, position)
    recompute_s = (time.process_time() - started_s) / TIMED_SAMPLES
    speed_up = recompute_s * len(losses.nats) / (clock_s[-1] - clock_s[0])
    print(
        f"recomputed window: {1000 * recompute_s:.0f} ms a token, {speed_up:.0f} times the stream's"
    )
    generated_s: list[float] = []
    options = GenerationOptions(33, on_token=lambda *_: generated_s.append(time.process_time()))
    list(engine.generate([token_ids[: 2 * CACHE_TOKENS]], options))
    token_s = np.diff(generated_s).mean()
    print(
        f"generating past the cache: {1000 * token_s:.1f} ms a token, {recompute_s / token_s:.0f}x"
    )


def compare_recomputed(book: Path, model: str, directory: Path) -> None:
    """Save each position's loss separately, so that runs resume and can run in parallel."""
    token_ids, engine = (
        read_book_tokens(book, model, STREAM_TOKENS),
        build_engine(model, CachePolicy()),
    )
    for position in random.sample(POSITIONS, len(POSITIONS)):
        if not (file := directory / f"fresh-{position}").exists():
            file.write_text(str(recompute_loss(engine, token_ids, position)))
    recomputed = np.array(
        [float((directory / f"fresh-{position}").read_text()) for position in POSITIONS]
    )
    streamed = np.load(directory / "stream.npy")[np.array(POSITIONS) - 1]
    half_width = 1.96 * (streamed - recomputed).std(ddof=1) / len(POSITIONS) ** 0.5
    low, ratio, high = np.exp(
        (streamed - recomputed).mean() + np.array([-half_width, 0, half_width])
    )
    print(
        f"sinks {np.exp(streamed.mean()):.2f}, recomputed windows {np.exp(recomputed.mean()):.2f}"
    )
    print(f"ratio {ratio:.3f} (95%: {low:.3f} to {high:.3f})")


@torch.inference_mode()
def recompute_loss(engine: Engine, token_ids: list[int], position: int) -> float:
    """Compute one loss at minimum cost: only the last chunk runs the last layer and the head."""
    window = np.array(token_ids[position - CACHE_TOKENS : position])
    cache = StreamingCache(engine._prefiller.runner, CachePolicy())
    cache.reserve_slots(CACHE_TOKENS)
    for arguments in cache.iter_chunks(window):
        if cache.processed_tokens < CACHE_TOKENS:
            cache.runner.run_prefill(*arguments)
    logits = cache.runner.compute_logits(*arguments, 1)[0]
    return -float(logits.float().log_softmax(-1)[token_ids[position]])


@torch.inference_mode()
def measure_speed(book: Path, model: str) -> None:
    """Time streams at three offsets, interleaved on the same chunks so that the load is equal."""
    runner = ModelRunner(load_weights(Checkpoint(model)))
    filling, timed = np.split(np.array(read_book_tokens(book, model, 5120)), [2 * CACHE_TOKENS])
    streams = {}
    for skipped_tokens in (0, STREAM_TOKENS, 1_000_000):
        cache = streams[skipped_tokens] = StreamingCache(runner, CachePolicy("sinks", CACHE_TOKENS))
        cache.reserve_slots(CACHE_TOKENS)
        for arguments in cache.iter_chunks(filling[:CACHE_TOKENS]):
            runner.run_prefill(*arguments)
        cache.processed_tokens += skipped_tokens
        for arguments in cache.iter_chunks(filling[CACHE_TOKENS:]):
            runner.run_prefill(*arguments)
    elapsed_s = dict.fromkeys(streams, 0.0)
    for chunk in np.split(timed, 12):
        for skipped_tokens, cache in streams.items():
            started_s = time.process_time()
            for arguments in cache.iter_chunks(chunk):
                runner.compute_logits(*arguments, len(arguments[1]))
            elapsed_s[skipped_tokens] += time.process_time() - started_s
    for skipped_tokens, seconds in elapsed_s.items():
        start = skipped_tokens + len(filling)
        print(f"from {start:,}: {1000 * seconds / len(timed):.3f} ms a token")


def compare_policies(book: Path, model: str, tokens: int, policies: list[CachePolicy]) -> None:
    token_ids = read_book_tokens(book, model, tokens)
    for policy in policies:
        losses = build_engine(model, policy).compute_losses(token_ids)
        perplexity = np.exp(losses.nats.mean())
        print(f"{policy}: perplexity {perplexity:.2f}, {losses.cache_bytes:,} bytes", flush=True)


def compare_kinds(book: Path, model: str) -> None:
    bounded = [CachePolicy(kind, 256) for kind in ("sinks", "window")]
    compare_policies(
        book, model, 1019, [CachePolicy(), *bounded, CachePolicy("sinks", 256, is_fp8=True)]
    )


def compare_fp8(book: Path, model: str) -> None:
    compare_policies(book, model, 4096, [CachePolicy(), CachePolicy(is_fp8=True)])


if __name__ == "__main__":
    measures = {
        "stream": measure_stream,
        "recompute": compare_recomputed,
        "kinds": compare_kinds,
        "fp8": compare_fp8,
        "speed": measure_speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("book", type=Path)
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--model", default=MODEL)
    arguments = parser.parse_args()
    if (arguments.measure in ("stream", "recompute")) != bool(arguments.directory):
        parser.error("stream and recompute take a DIRECTORY, and the others none")
    directories = [arguments.directory] if arguments.directory else []
    for directory in directories:
        directory.mkdir(parents=True, exist_ok=True)
    measures[arguments.measure](arguments.book, arguments.model, *directories)
