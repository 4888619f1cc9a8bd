"""Time `leadline mcp` on over 1,000 pages, through the SDK's client.

python -m benchmarks.mcp.latency

No query is repeated, so no model output is cached. The CPU time is the server's, in all threads.
"""

import argparse
import asyncio
import os
import sys
import time

import numpy as np
import psutil
from mcp import Client, StdioServerParameters

from benchmarks.data.loading import load_filing_questions
from benchmarks.retrieval.lay_questions import LAY_QUESTIONS
from benchmarks.retrieval.sets import DATA
from leadline import Corpus

FILES = DATA.parent / "files"
PATHS = [
    DATA / "filings",
    FILES / "gdpr-council-position.pdf",
    FILES / "fed-annual-report-2023.pdf",
]
WARM_UP_CALLS = 3
CALLS = 20


async def measure_calls(flags):
    arguments = ["-m", "leadline", "mcp", *map(str, PATHS), *flags]
    parameters = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    question_sets = {
        "names a company": [q.question for q in load_filing_questions(DATA, "tuning")],
        "searches all pages": list(LAY_QUESTIONS.values()),
    }
    started_s = time.perf_counter()
    async with Client(parameters, mode="legacy") as client:
        print(f"initialize, with process start: {time.perf_counter() - started_s:.2f} s")
        (server,) = (p for p in psutil.Process().children() if "mcp" in p.cmdline())
        for name, questions in question_sets.items():
            wall_s, cpu_s = [], []
            for query in questions[: WARM_UP_CALLS + CALLS]:
                started_s, started_cpu_s = time.perf_counter(), sum(server.cpu_times()[:2])
                result = await client.call_tool("search_documents", {"query": query})
                wall_s.append(time.perf_counter() - started_s)
                cpu_s.append(sum(server.cpu_times()[:2]) - started_cpu_s)
                assert not result.is_error, result.content
            wall_ms, cpu_ms = (1000 * np.array(x[WARM_UP_CALLS:]) for x in (wall_s, cpu_s))
            print(
                f"{name} (n={len(wall_ms)}): median {np.median(wall_ms):.0f} ms, "
                f"90th percentile {np.percentile(wall_ms, 90):.0f} ms, "
                f"median CPU {np.median(cpu_ms):.0f} ms"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fast", action="store_true", help="Rank without neural models.")
    options = parser.parse_args()
    with Corpus.open(PATHS) as corpus:
        print(f"{sum(file.descriptor.page_count or 0 for file in corpus.files()):,} pages")
    asyncio.run(measure_calls(["--fast"] * options.fast))


if __name__ == "__main__":
    main()
