"""Run a job's rows as child processes.

This module imports little, because a child's peak RSS starts at that of its parent.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from zlib import crc32

from benchmarks.suite.timing import Timing, measure_median

ROOT = Path(__file__).resolve().parents[2]
_SERVER_SCRIPT = (
    "import sys; from tests.docs.server import configure_instant_responses;"
    "from tests.models.mock_server import MockServer;"
    "print(configure_instant_responses(MockServer()).url, flush=True); sys.stdin.read()"
)
# Random weights leave an answer incomplete, and the mock server may fail a check.
_SUCCESS_EXIT_CODES = (0, 1)


class JobError(Exception):
    pass


@contextmanager
def open_runner(input_directory, peer_python):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        subprocess.Popen(
            [sys.executable, "-c", _SERVER_SCRIPT], cwd=ROOT, text=True, **pipes
        ) as server,
    ):
        url = f"{server.stdout.readline().strip()}/v1"
        yield Runner(input_directory, Path(temp_directory), url, peer_python)


class Runner:
    def __init__(self, input_directory, temp_directory, server_url, peer_python):
        self._input_directory, self._temp_directory, self._url = (
            input_directory,
            temp_directory,
            server_url,
        )
        self._programs = {
            "leadline": str(Path(sys.executable).with_name("leadline")),
            "python": sys.executable,
            "peer": peer_python,
        }
        self._environment = {
            "TIKTOKEN_CACHE_DIR": str(Path(sys.prefix, "tiktoken_cache")),
            **{name: value for name, value in os.environ.items() if "LEADLINE" not in name},
            "BENCH_SERVER": server_url,
            "TMPDIR": str(temp_directory),
            "PYTHONDONTWRITEBYTECODE": "",  # An installed package has its modules compiled.
        }
        self._populated_states = set()
        self._warm_lines = set()
        self._stdout_path = temp_directory / "stdout"

    def time_row(self, job, line):
        """Return one Timing for each of `job.sizes`."""
        if not job.is_call:
            return [self._time_command(job, line, size) for size in job.sizes]
        state = Path(tempfile.mkdtemp(dir=self._temp_directory))
        lines = [self._build_arguments(line, size, state) for size in job.sizes]
        python, function = lines[0][:2]
        sizes = json.dumps([arguments[2:] for arguments in lines])
        self._run_process([python, "-m", "benchmarks.suite.calls", function, sizes], state)
        return [Timing(*values) for values in json.loads(self._stdout_path.read_text())]

    def _time_command(self, job, line, size):
        state = self._temp_directory / f"{crc32(line.encode()):08x}-{size}"
        arguments = self._build_arguments(line, size, state)

        def run_once():
            if not job.is_saved:
                shutil.rmtree(state, ignore_errors=True)
            state.mkdir(exist_ok=True)
            return self._run_process(arguments, state)

        # A first run also downloads and converts models, and compiles modules.
        if line not in self._warm_lines or (job.is_saved and state not in self._populated_states):
            run_once()
        self._warm_lines.add(line)
        self._populated_states.add(state)
        return measure_median(run_once)

    def _build_arguments(self, line, size, state):
        def expand_placeholders(argument):
            argument = argument.replace("{n}", str(size)).replace("{state}", str(state))
            argument = argument.replace("{server}", self._url)
            return re.sub(
                r"\{(\w+):(\d+)\}", lambda match: self._ensure_input(*match.groups()), argument
            )

        return [
            self._programs.get(argument) or expand_placeholders(argument)
            for argument in shlex.split(line)
        ]

    def _ensure_input(self, kind, size):
        path = self._input_directory / f"{kind}-{size}{'.pdf' * (kind == 'pdf')}"
        if not path.exists():
            self._input_directory.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._input_directory) as staging_directory:
                staged_path = Path(staging_directory, path.name)
                command = [
                    sys.executable,
                    "-m",
                    "benchmarks.suite.inputs",
                    kind,
                    size,
                    str(staged_path),
                ]
                self._run_process(command, Path(staging_directory))
                staged_path.rename(path)
        return str(path)

    def _run_process(self, arguments, state):
        arguments, stdin_path = (
            (arguments[:-2], arguments[-1]) if "<" in arguments else (arguments, os.devnull)
        )
        environment = self._environment | {"LEADLINE_HOME": str(state)}
        if arguments[0] == self._programs["peer"]:
            environment["PYTHONPATH"] = str(ROOT / "src")
        stderr_path = self._temp_directory / "stderr"
        with (
            Path(stdin_path).open() as stdin,
            self._stdout_path.open("w") as out,
            stderr_path.open("w") as err,
        ):
            started_s = time.perf_counter()
            process = subprocess.Popen(
                arguments, stdin=stdin, stdout=out, stderr=err, env=environment, cwd=ROOT
            )
            _, status, usage = os.wait4(process.pid, 0)
            wall_s = time.perf_counter() - started_s
        process.returncode = os.waitstatus_to_exitcode(status)
        output = stderr_path.read_text() + self._stdout_path.read_text()[-1000:]
        if process.returncode not in (
            _SUCCESS_EXIT_CODES if arguments[0] == self._programs["leadline"] else (0,)
        ):
            raise JobError(
                f"{shlex.join(arguments)} exited with code {process.returncode}:\n{output[-2000:]}"
            )
        return Timing.from_usage(wall_s, usage.ru_utime + usage.ru_stime, usage)
