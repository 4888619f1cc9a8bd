"""Open OLE compound files, the container of DOC, PPT, XLS and Outlook MSG."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import olefile

from leadline.documents.readers.base import build_corruption_error

_PARSE_ERRORS = (OSError, ValueError, LookupError, ArithmeticError, AttributeError, struct.error)


@contextmanager
def open_ole_file(data: bytes) -> Iterator[Any]:
    """Yield an `olefile.OleFileIO`, and translate its errors to DocumentParseError."""
    try:
        with olefile.OleFileIO(io.BytesIO(data)) as ole:
            yield ole
    except _PARSE_ERRORS as error:
        raise build_corruption_error("invalid OLE data") from error
