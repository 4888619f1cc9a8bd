from contextlib import contextmanager

import pytest


@contextmanager
def limit_file_size(size_bytes):
    """Make writes past `size_bytes` fail as on a full disk, in native code too."""
    resource = pytest.importorskip("resource")
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
