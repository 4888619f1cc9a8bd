"""Index the served paths in a child process.

A process without threads can fork parser workers, and a crash in it does not end the server.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

from leadline.core.errors import LeadlineError
from leadline.documents.labels.local_database import UnwritableHomeError
from leadline.mcp_server.config import ServerConfig
from leadline.retrieval.indexing import index

logger = logging.getLogger(__name__)

# The pass has then stored each file's reason, which the server reports.
_NOTHING_READABLE_KINDS = ("unreadable", "encrypted", "credential", "picture")


class IndexerProcess:
    """One pass over the paths of `config`. `signatures` are those of the files that require it."""

    def __init__(self, config: ServerConfig, signatures: dict[str, str]) -> None:
        self.signatures = signatures
        self.started_s = time.monotonic()
        self.finished = threading.Event()
        # -P keeps the working directory, which may be a served one, out of the import path.
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        # The store's URL may contain a password, which a command line would show.
        options = {key: getattr(config, key) for key in ("paths", "store", "ignore", "encoding")}
        threading.Thread(target=self._wait_for_exit, args=[options], daemon=True).start()

    @property
    def has_failed(self) -> bool:
        return bool(self._process.returncode)

    def terminate(self) -> None:
        """End the process. The files that it has committed stay indexed."""
        self._process.terminate()
        self.finished.wait()

    def _wait_for_exit(self, options: dict[str, object]) -> None:
        with suppress(OSError):
            self._process.communicate(json.dumps(options).encode())
        if self._process.wait() > 0:
            logger.warning("The indexer exited with code %d.", self._process.returncode)
        self.finished.set()


def _run_indexer() -> None:
    parent_pid = os.getppid()
    options = json.load(sys.stdin)

    def exit_if_orphaned(*_: object) -> None:
        if os.getppid() != parent_pid:
            sys.exit(1)

    try:
        index(**options, on_progress=exit_if_orphaned)
    except UnwritableHomeError:
        pass  # The server then indexes the files in its own memory.
    except LeadlineError as error:
        if error.kind not in _NOTHING_READABLE_KINDS:
            sys.exit(f"leadline: {error}")
    except KeyboardInterrupt:
        sys.exit(1)


if __name__ == "__main__":
    _run_indexer()
