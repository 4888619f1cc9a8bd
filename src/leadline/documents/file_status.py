"""Identify a file, and detect that it changed, without reading it."""

import os
import stat
import struct
import sys
import time

_SECOND_NS = 1_000_000_000
_CLOCK_TICK_NS = 30_000_000
_COARSE_CLOCK_TICK_NS = 2 * _SECOND_NS
# From statx(2). os.stat omits the birth time on Linux, and os.statx needs Python 3.15.
_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX_SIZE_BYTES = 256
_STATX_MASK_AND_BTIME = struct.Struct("=I76xqI")


def is_same_file(signature: str, other_signature: str) -> bool:
    """Return whether two signatures agree in size, time and inode, as they do after a rename."""
    return signature.split()[-3:] == other_signature.split()[-3:]


def is_settled(status: os.stat_result) -> bool:
    """Return whether another write would change the signature. If not, compare the bytes."""
    tick_ns = _CLOCK_TICK_NS if status.st_ctime_ns % _SECOND_NS else _COARSE_CLOCK_TICK_NS
    # On Windows st_ctime is the time of creation.
    return os.name != "nt" and abs(time.time_ns() - status.st_ctime_ns) > tick_ns


def is_pipe(status: os.stat_result) -> bool:
    return not stat.S_ISREG(status.st_mode)


def read_birth_time_ns(path: str, status: os.stat_result) -> int:
    """Return the creation time, which distinguishes files that reuse an inode; else 0."""
    if sys.platform != "linux":
        return int(getattr(status, "st_birthtime", 0) * _SECOND_NS)
    import ctypes

    buffer = ctypes.create_string_buffer(_STATX_SIZE_BYTES)
    statx = getattr(ctypes.pythonapi, "statx", None)
    if statx is None or statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, buffer):
        return 0
    mask, seconds, nanoseconds = _STATX_MASK_AND_BTIME.unpack_from(buffer.raw)
    return seconds * _SECOND_NS + nanoseconds if mask & _STATX_BTIME else 0
