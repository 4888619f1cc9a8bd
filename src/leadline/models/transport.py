"""Extensions of the HTTP client: cancellation of a request, and a size limit for its response."""

import socket
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from leadline.core.cancellation import get_active_token

if TYPE_CHECKING:
    import httpx2

# 128,000 tokens, streamed one per event, take about 40 MB.
MAX_RESPONSE_BYTES = 256 << 20
_MAX_ERROR_BYTES = 1 << 20

_thread_local = threading.local()


class RequestCanceler:
    """A `trace` extension that shuts down a request's socket when the active token is canceled.

    That unblocks the reader and stops the server's generation. A server may send no headers until
    its first token, so the socket is identified when the request is written, not from the response.
    """

    def __init__(self) -> None:
        self._token = get_active_token()
        self._socket: socket.socket | None = None

    def __call__(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith((".connect_tcp.complete", ".start_tls.complete")):
            _report_writes(info["return_value"])
        elif event.endswith(".send_request_headers.started"):
            _thread_local.canceler = self
        elif event.endswith(".response_closed.started"):
            _thread_local.canceler = None
            if self._token:  # The connection returns to the pool, for other callers.
                self._token.remove_callback(self._shut_down_socket)

    def attach_stream(self, stream: Any) -> None:
        if self._token:
            self._socket = stream.get_extra_info("socket")
            self._token.add_callback(self._shut_down_socket)

    def _shut_down_socket(self) -> None:
        if self._socket:
            with suppress(OSError):
                # SSLSocket's override would drop the TLS state that the reader is using.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def _report_writes(stream: Any) -> None:
    """Attach `stream` to each request that writes to it: no trace event names a reused one."""
    write, stream_proxy = weakref.WeakMethod(stream.write), weakref.proxy(stream)

    def attach_and_write(buffer: bytes, timeout: float | None = None) -> None:
        if canceler := getattr(_thread_local, "canceler", None):
            canceler.attach_stream(stream_proxy)
        cast("Callable[..., None]", write())(buffer, timeout)

    stream.write = attach_and_write


@cache
def define_bounded_stream() -> "Callable[[httpx2.Response], httpx2.SyncByteStream]":
    """Define the class on first use, since its base class requires the slow import of httpx2."""
    import httpx2

    class BoundedByteStream(httpx2.SyncByteStream):
        """Raises past `MAX_RESPONSE_BYTES`. Truncates an error body, whose start suffices."""

        def __init__(self, response: httpx2.Response) -> None:
            self._stream = cast(httpx2.SyncByteStream, response.stream)
            self._is_error = not response.is_success

        def __iter__(self) -> Iterator[bytes]:
            read_bytes = 0
            for data in self._stream:
                read_bytes += len(data)
                if read_bytes > MAX_RESPONSE_BYTES:
                    raise ValueError(f"The response body exceeds {MAX_RESPONSE_BYTES:,} bytes.")
                yield data
                if self._is_error and read_bytes > _MAX_ERROR_BYTES:
                    return

        def close(self) -> None:
            # The stream references the response. Dropping it frees the request body at once.
            stream, self._stream = self._stream, httpx2.ByteStream(b"")
            stream.close()

    return BoundedByteStream
