"""Time every command and Python entry point against its peers. docs/speed.md gives the method.

Each row is saved when it finishes, and is timed again only after the source has changed.
"""

import argparse
import json
import sys
import time
from fnmatch import fnmatch
from hashlib import sha256
from pathlib import Path

from benchmarks.suite import tables
from benchmarks.suite.jobs import JOBS
from benchmarks.suite.runner import ROOT, JobError, open_runner
from benchmarks.suite.timing import Timing

_SUITE = Path(__file__).parent
_PAGE = ROOT / "docs" / "speed.md"


def _parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.suite", description=__doc__)
    names = " ".join(job.name for job in JOBS)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"Names or globs, of: {names}")
    parser.add_argument("--peer-python", help="A Python with LlamaIndex and LangChain.")
    parser.add_argument("--directory", type=Path, default=ROOT / "build" / "bench")
    parser.add_argument("--force", action="store_true", help="Also rerun up-to-date rows.")
    parser.add_argument("--cpu", action="store_true", help="Show CPU time, on a busy machine.")
    parser.add_argument("--write", action="store_true", help="Put the tables in docs/speed.md.")
    arguments = parser.parse_args()
    for pattern in arguments.jobs:
        if not any(fnmatch(job.name, pattern) for job in JOBS):
            parser.error(f"There is no job {pattern}. Choose from: {names}")
    return arguments


def _hash_files(*files):
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _run_jobs(jobs, stored, results_file, arguments):
    """Add the timings of `jobs` to `stored`, and return whether every row succeeded."""
    source_hash = _hash_files(*sorted([*(ROOT / "src").rglob("*.py"), *_SUITE.glob("*.py")]))
    input_directory = arguments.directory.resolve() / f"inputs-{_hash_files(_SUITE / 'inputs.py')}"
    all_succeeded = True
    with open_runner(input_directory, arguments.peer_python) as runner:
        for job in jobs:
            rows = stored.setdefault(job.name, {})
            for row, line in (job.leadline_rows | job.peers).items():
                is_current = rows.get(row, {}).get("source") == source_hash and not arguments.force
                if is_current or (line.startswith("peer ") and not arguments.peer_python):
                    continue
                rows.pop(row, None)
                started_s = time.monotonic()
                try:
                    rows[row] = {"source": source_hash, "timings": runner.time_row(job, line)}
                except JobError as error:
                    print(error, file=sys.stderr)
                    all_succeeded = False
                print(f"{job.name}, {row}: {time.monotonic() - started_s:.0f} s", file=sys.stderr)
                temporary_path = results_file.with_suffix(".tmp")
                temporary_path.write_text(json.dumps(stored))
                temporary_path.replace(results_file)
    return all_succeeded


def _parse_timings(stored):
    return {
        job.name: {
            row: [Timing(*values) for values in stored[job.name][row]["timings"]]
            for row in job.leadline_rows | job.peers
            if row in stored.get(job.name, {})
        }
        for job in JOBS
    }


def _format_sections(jobs, results, clock):
    bullets = [f"- {finding}" for finding in tables.iter_findings(jobs, results, clock)]
    return {
        "commands": tables.format_table([job for job in jobs if not job.is_call], results, clock),
        "calls": tables.format_table([job for job in jobs if job.is_call], results, clock),
        "findings": "\n".join(bullets) or "Nothing grows faster than its job or trails a peer.",
    }


def main():
    arguments = _parse_arguments()
    jobs = [j for j in JOBS if any(fnmatch(j.name, name) for name in arguments.jobs or ["*"])]
    arguments.directory.mkdir(parents=True, exist_ok=True)
    results_file = arguments.directory / "results.json"
    stored = json.loads(results_file.read_text()) if results_file.exists() else {}
    all_succeeded = _run_jobs(jobs, stored, results_file, arguments)
    results = _parse_timings(stored)
    print(
        *_format_sections(jobs, results, "cpu_s" if arguments.cpu else "wall_s").values(),
        sep="\n\n",
    )
    if not all_succeeded:
        sys.exit("Some rows failed; see above.")
    if arguments.write:
        if missing := [
            j.name for j in JOBS if len(results[j.name]) < len(j.leadline_rows | j.peers)
        ]:
            sys.exit(f"{_PAGE.name} is unchanged, since these have no results: {' '.join(missing)}")
        page = _PAGE.read_text(encoding="utf-8")
        for name, text in _format_sections(JOBS, results, "wall_s").items():
            page = tables.replace_section(page, name, text)
        _PAGE.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
