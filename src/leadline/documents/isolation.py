"""Run a parser in worker processes, so that a hang or a crash terminates only the worker.

multiprocessing is unsuitable: forking is unsafe with threads, spawning runs the caller's script
again, and a pool's worker may do neither. Idle workers are reused for the next file.
"""

import atexit
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from leadline.core.errors import LeadlineError
from leadline.documents import limits
from leadline.documents.readers.base import DocumentParseError

_WORKER_SCRIPT = (
    f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m.serve_requests()"
)
_PACKAGE_DIRECTORY = str(Path(__file__).parents[2])
# A page allocates many small objects and few cycles, so frequent collections only cost time.
_GC_THRESHOLD = 100_000
_IN_PROCESS_LOCK = threading.Lock()


class WorkerCrashedError(Exception):
    """A worker crashed, or exceeded its time or memory limit, before its next result."""


def run_isolated(module: str, calls: Sequence[tuple[object, ...]]) -> Generator[Any]:
    """Run the generator `iter_parts` of `module` concurrently, once for each of `calls`.

    Yields the calls' results round-robin. A worker's `DocumentParseError` is raised again here.
    """
    if "python" not in Path(sys.executable or "").name.lower():
        # A frozen program or an embedding server has no interpreter to start.
        with _IN_PROCESS_LOCK:
            streams = [import_module(module).iter_parts(*call) for call in calls]
            results = list(_merge_round_robin(streams))
        yield from results
        return
    workers: list[_ParserWorker] = []
    try:
        workers.extend(_pop_idle_worker() or _ParserWorker() for _ in calls)
        for worker, call in zip(workers, calls, strict=True):
            worker.start(module, call)
        yield from _merge_round_robin([worker.iter_results() for worker in workers])
    except BaseException:
        for worker in workers:
            if worker.is_busy:
                worker.stop()
        raise
    finally:
        _idle_workers.extend(worker for worker in workers if not worker.is_busy)


def _merge_round_robin(streams: list[Iterator[Any]]) -> Iterator[Any]:
    while streams:
        stream = streams.pop(0)
        if (result := next(stream, None)) is not None:
            yield result
            streams.append(stream)


class _ParserWorker:
    def __init__(self) -> None:
        search_paths = [*map(str, sys.path), _PACKAGE_DIRECTORY]
        # A separate process group receives no Ctrl-C, which would look like a crash.
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-P", "-c", _WORKER_SCRIPT, *search_paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        assert self._process.stdin and self._process.stdout
        self._requests, self._responses = self._process.stdin, self._process.stdout
        self.is_busy = False

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def start(self, module: str, call: tuple[object, ...]) -> None:
        self.is_busy = True
        with suppress(OSError):  # `iter_results` reports that the worker exited.
            pickle.dump((module, limits.MAX_PART_CPU_S, call), self._requests)
            self._requests.flush()

    def iter_results(self) -> Iterator[Any]:
        try:
            self._receive()
        except WorkerCrashedError as error:
            message = f"{sys.executable} could not start a reader process. Reinstall Leadline."
            raise LeadlineError(message) from error
        while not isinstance(result := self._receive(), DocumentParseError | None):
            yield result
        self.is_busy = False
        if result:
            raise result

    def stop(self) -> None:
        self._process.kill()
        with suppress(OSError), self._process:  # Closes the pipes and waits.
            pass

    def _receive(self) -> Any:
        try:
            return pickle.load(self._responses)
        except (EOFError, pickle.UnpicklingError) as error:
            raise WorkerCrashedError from error


_idle_workers: list[_ParserWorker] = []


def _pop_idle_worker() -> _ParserWorker | None:
    with suppress(IndexError):
        while not (worker := _idle_workers.pop()).is_alive():
            worker.stop()
        return worker
    return None


@atexit.register
def _stop_idle_workers() -> None:
    while worker := _pop_idle_worker():
        worker.stop()


if sys.platform != "win32":
    # In a forked child the workers appear to have exited, so it only closes its pipe copies.
    os.register_at_fork(after_in_child=_stop_idle_workers)


def serve_requests() -> None:
    """Run a worker's main loop, until EOF or any error other than `DocumentParseError`."""
    _limit_memory()
    gc.set_threshold(_GC_THRESHOLD)
    while True:
        _handle_request(*pickle.load(sys.stdin.buffer))


def _handle_request(module: str, cpu_s: float, call: tuple[object, ...]) -> None:
    def send(result: object, next_cpu_s: float) -> None:
        pickle.dump(result, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        if sys.platform != "win32":
            # SIGPROF terminates the process. The timer counts CPU time, regardless of system load.
            signal.setitimer(signal.ITIMER_PROF, next_cpu_s)

    iter_parts = import_module(module).iter_parts
    send("started", cpu_s)
    try:
        for result in iter_parts(*call):
            send(result, cpu_s)
    except DocumentParseError as parse_error:
        send(parse_error, 0)
    else:
        send(None, 0)


def _limit_memory() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would contain the text.
        with suppress(ValueError):  # The existing hard limit is lower.
            resource.setrlimit(resource.RLIMIT_DATA, (limits.MAX_WORKER_MEMORY_BYTES,) * 2)
