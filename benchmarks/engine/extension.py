"""Compare each RoPE scaling method with no scaling, on real weights, beyond the trained length.

    python -m benchmarks.engine.extension BOOK DIRECTORY [--to 16384] [--trials N] [--finetune TEXT]

BOOK and TEXT are plain text files. Models and losses are saved in DIRECTORY, so a second run
measures only what is missing. `--trials` adds that many haystacks of the new length, with needles
in their last twelfth: a small model retrieves few earlier ones, with or without scaling, and late
needles share one prefill.
"""

import argparse
import gc
from pathlib import Path

import numpy as np

from benchmarks.engine.bounded_cache import MODEL, read_book_tokens
from leadline.costs.rope import SCALING_METHODS
from leadline.extension.extender import extend
from leadline.models import load_model
from leadline.probe.measurement import Probe

FINETUNE = {"method": "linear", "steps": 40, "train_tokens": 1024}
DEPTHS = (0.92, 0.94, 0.96, 0.98, 1.0)


def measure_model(name: str, model: str, arguments: argparse.Namespace) -> None:
    gc.collect()
    loaded = load_model(f"local:{model}", window_tokens=arguments.to, overreach=True)
    trained_tokens = load_model(f"local:{arguments.model}").limits.window_tokens
    saved = arguments.directory / f"{name}-{arguments.book.stem}-{arguments.to}.npy"
    if not saved.exists():
        np.save(
            saved, loaded.compute_losses(read_book_tokens(arguments.book, model, arguments.to)).nats
        )
    original, new = np.split(np.load(saved), [trained_tokens - 1])
    parts = {"original": original, "new": new, "last quarter of new": np.array_split(new, 4)[-1]}
    columns = [f"{part} {np.exp(nats.mean()):.2f}" for part, nats in parts.items()]
    if arguments.trials:
        probe = Probe(
            loaded,
            tasks=["needle"],
            lengths=[arguments.to],
            depths=DEPTHS,
            trials=arguments.trials,
            out=arguments.directory / f"{name}-needles",
            save_profile=False,
        )
        task = probe.run().run.profile.tasks["needle"]
        scores = {"control": task.control} | {at.length: at.accuracy for at in task.lengths}
        columns += [
            f"needles at {at} {x.correct:g}/{x.trials} ({x.low:.0%} to {x.high:.0%})"
            for at, x in scores.items()
        ]
    print(f"{name}: {', '.join(columns)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("book", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--to", type=int, default=16_384)
    parser.add_argument("--trials", type=int, default=0)
    parser.add_argument("--finetune", type=Path)
    parser.add_argument("--only", nargs="+", choices=["none", *SCALING_METHODS, "finetuned"])
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for name in arguments.only or [
        "none",
        *SCALING_METHODS,
        *["finetuned"] * bool(arguments.finetune),
    ]:
        out = arguments.model if name == "none" else str(arguments.directory / name)
        if name != "none":
            tuned = FINETUNE | {"finetune": arguments.finetune, "text": arguments.book}
            options = tuned if name == "finetuned" else {"method": name}
            extend(arguments.model, arguments.to, out, recheck=False, **options)
        measure_model(name, out, arguments)


if __name__ == "__main__":
    main()
