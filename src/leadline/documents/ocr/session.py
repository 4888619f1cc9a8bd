"""The caller's OCR settings, and the limit and counters that forked indexer workers share."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from leadline.core.model import ProgressCallback

_PROGRESS_DESCRIPTION = "Reading pages with OCR"


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


# The threads of a server share these.
_THREAD_SLOTS = threading.Semaphore(count_cores())


class OcrScheduler:
    """Allows one Tesseract process per core, and counts pages.

    With a multiprocessing `context`, it is shared with the processes that are forked later.
    """

    def __init__(self, context: Any = None) -> None:
        self.slots = context.Semaphore(count_cores()) if context else _THREAD_SLOTS
        self._lock = (context or threading).Lock()
        # The pages done, the pages requested, and whether the work is cancelled.
        self._state = context.RawArray("q", 3) if context else [0, 0, 0]

    @property
    def is_cancelled(self) -> bool:
        return bool(self._state[2])

    def cancel(self) -> None:
        self._state[2] = 1

    def count_pages(self, *, done: int = 0, requested: int = 0) -> None:
        with self._lock:
            self._state[0] += done
            self._state[1] += requested

    def report_progress(self, on_progress: ProgressCallback | None) -> None:
        if on_progress and self._state[1]:
            on_progress(_PROGRESS_DESCRIPTION, self._state[0], self._state[1])


class OcrSettings(NamedTuple):
    """`may_cache` is true only for a regular file that is read without a password."""

    may_cache: bool = False
    on_progress: ProgressCallback | None = None


# Context variables reach a PDF inside an archive inside a message, through any reader.
ocr_settings = ContextVar("ocr_settings", default=OcrSettings())  # noqa: B039
shared_scheduler: ContextVar[OcrScheduler | None] = ContextVar("shared_scheduler", default=None)


@contextmanager
def configure_ocr(
    *, may_cache: bool, on_progress: ProgressCallback | None = None
) -> Iterator[None]:
    """Apply these settings to the files that are read in the block."""
    with ocr_settings.set(OcrSettings(may_cache, on_progress)):
        yield
