"""Measure the time to first token in a first process, and in later ones with a disk cache hit.

python -m benchmarks.engine.second_process [--shape NAME] [--document-tokens N]

Random weights, no network. Each process asks another question.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

from benchmarks.engine.shapes import SHAPES, Workload, build_random_model
from leadline.engine.checkpoint import Checkpoint
from leadline.engine.config import GenerationOptions, GenerationOutput
from leadline.engine.loading import load_engine

PROCESSES = 4


def measure_first_token(directory: str, workload: Workload, question: int) -> None:
    document, questions = workload.sample_tokens()
    engine, times_s = load_engine(Checkpoint(directory)), []
    started_s = time.perf_counter()
    options = GenerationOptions(
        workload.output_tokens, on_token=lambda *_: times_s.append(time.perf_counter())
    )
    [output] = engine.generate([document + questions[question]], options)
    assert isinstance(output, GenerationOutput)
    print(json.dumps([times_s[0] - started_s, output.cached_tokens]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="smollm2-135m")
    parser.add_argument("--document-tokens", type=int, default=4096)
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    workload = Workload(options.shape, options.document_tokens, PROCESSES, 24, 4)
    if options.child:
        measure_first_token(options.child[0], workload, int(options.child[1]))
        return
    with tempfile.TemporaryDirectory() as directory:
        build_random_model(workload.shape, "cpu", "bfloat16").save_pretrained(f"{directory}/model")
        command = [sys.executable, "-m", "benchmarks.engine.second_process", *sys.argv[1:]]
        for number in range(PROCESSES):
            output = subprocess.check_output(
                [*command, "--child", f"{directory}/model", str(number)],
                env=os.environ | {"LEADLINE_HOME": f"{directory}/home"},
            )
            elapsed_s, cached_tokens = json.loads(output)
            print(f"process {number + 1}: {elapsed_s:.3f} s, {cached_tokens:,} tokens cached")


if __name__ == "__main__":
    main()
