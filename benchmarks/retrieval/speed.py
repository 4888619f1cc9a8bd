"""Whole-process time and peak memory, first run and with a saved index, compared with the peers.

    python -m benchmarks.retrieval.speed --peer-python .venv-peers/bin/python

Give the peers an environment without torch, which they would otherwise spend seconds importing.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.retrieval import sets

CORPUS_BYTES = 6_000_000
PDF = sets.DATA.parent / "files" / "gdpr-council-position.pdf"
PYTHON_SCRIPT = "import sys, leadline; print(leadline.Corpus.open(sys.argv[2]).search(sys.argv[1]))"


def measure_process(command, data_directory):
    """Run `command`, and return its seconds and peak megabytes."""
    started_s = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"LEADLINE_HOME": str(data_directory)},
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"failed: {command}")
    return time.perf_counter() - started_s, usage.ru_maxrss / 1024


def write_corpus(directory):
    """Write a novel, articles, reports and contracts."""
    directory.mkdir()
    texts = [sets.read_book("moby_dick"), *sets.load_set("chunking_eval").texts.values()]
    texts += sets.load_set("cuad").texts.values()
    remaining_bytes = CORPUS_BYTES
    for index, text in enumerate(texts):
        if remaining_bytes > 0:
            remaining_bytes -= (directory / f"{index:03}.txt").write_bytes(text.encode())
    return directory


def iter_jobs(directory, peer_python):
    leadline = Path(sys.executable).with_name("leadline")

    def build_peer_commands(*arguments):
        script = Path(__file__).with_name("peer_commands.py")
        return {
            name: [peer_python, script, name.lower(), *arguments, "SAVED"]
            for name in (("LlamaIndex", "LangChain") if peer_python else ())
        }

    question = "How quickly must a data breach be reported?"
    ask = [leadline, "ask", question, PDF, "--dry-run", "--json"]
    yield (
        "261-page PDF to a prompt",
        {"`ask`": ask, "`ask --fast`": [*ask, "--fast"]}
        | build_peer_commands("prompt", question, PDF),
    )

    question = "Who must pay for the insurance of the goods?"
    search = [leadline, "search", question, directory, "--json"]
    commands = {"`search`": search, "`search --fast`": [*search, "--fast"]}
    commands["`Corpus.search`"] = [sys.executable, "-c", PYTHON_SCRIPT, question, directory]
    yield "6 MB to the first result", commands | build_peer_commands("search", question, directory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    print("| job | system | first run | saved index | peak memory |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary_directory:
        for job, commands in iter_jobs(
            write_corpus(Path(temporary_directory, "texts")), arguments.peer_python
        ):
            measurements = {name: [] for name in commands}
            for _ in range(arguments.runs):  # Interleaved, so that drift affects all equally.
                for name, command in commands.items():
                    data_directory = Path(tempfile.mkdtemp(dir=temporary_directory))
                    command = [
                        data_directory / "saved" if part == "SAVED" else part for part in command
                    ]
                    measurements[name].append(
                        (
                            *measure_process(command, data_directory),
                            *measure_process(command, data_directory),
                        )
                    )
            for name, runs in measurements.items():
                cold_s, peak_mb, warm_s, _ = map(statistics.median, zip(*runs, strict=True))
                print(f"| {job} | {name} | {cold_s:.2f} s | {warm_s:.2f} s | {peak_mb:.0f} MB |")


if __name__ == "__main__":
    main()
