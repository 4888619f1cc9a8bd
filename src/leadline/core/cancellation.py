"""Cancel model calls from another thread.

The token is a context variable, so no function between the caller and the adapter passes it on,
and the `Model` protocol has no parameter for it.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

POLL_INTERVAL_S = 0.05


class CanceledError(BaseException):
    """The active `CancellationToken` was canceled.

    Like KeyboardInterrupt, it is not an Exception, so no handler converts it to a failed answer.
    """


class CancellationToken:
    """Stops the model calls that run within `activate`. All methods are thread-safe."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.RLock()
        self._callbacks: set[Callable[[], None]] = set()

    @property
    def is_canceled(self) -> bool:
        return self._event.is_set()

    def cancel(self) -> None:
        """Close the open requests, and make the calls raise CanceledError. Does not block."""
        with self._lock:
            self._event.set()
            while self._callbacks:
                self._callbacks.pop()()

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Apply this token to the current thread or task, and to copies of its context."""
        reset_token = _active_token.set(self)
        try:
            yield
        finally:
            _active_token.reset(reset_token)

    def add_callback(self, callback: Callable[[], None]) -> None:
        """Call `callback` on cancellation, or at once if that has happened. It must not block."""
        with self._lock:
            self._callbacks.add(callback)
            if self.is_canceled:
                self.cancel()

    def remove_callback(self, callback: Callable[[], None]) -> None:
        """Remove `callback`. After this returns, it is not running and will not run."""
        with self._lock:
            self._callbacks.discard(callback)


_active_token: ContextVar[CancellationToken | None] = ContextVar("cancellation", default=None)


def get_active_token() -> CancellationToken | None:
    return _active_token.get()


def raise_if_canceled() -> None:
    """Raise CanceledError if the active token was canceled."""
    if (token := _active_token.get()) and token.is_canceled:
        raise CanceledError


def sleep_unless_canceled(duration_s: float) -> None:
    """Sleep for `duration_s`. Raise CanceledError as soon as the active token is canceled."""
    if token := _active_token.get():
        token._event.wait(duration_s)
        raise_if_canceled()
    else:
        time.sleep(duration_s)


@contextmanager
def acquire_unless_canceled(lock: "threading.RLock") -> Iterator[None]:
    """Hold `lock`. Raise CanceledError if the active token is canceled during the wait."""
    while not lock.acquire(timeout=POLL_INTERVAL_S):
        raise_if_canceled()
    try:
        raise_if_canceled()
        yield
    finally:
        lock.release()
