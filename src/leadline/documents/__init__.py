"""Find and read files into `Document`s: text, page offsets and sections.

The names load on first use, since each parser worker imports this package and needs none of them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leadline.documents.collection import read_documents, read_whole, require_readable
    from leadline.documents.credentials import contains_credential
    from leadline.documents.paths import STANDARD_INPUT
    from leadline.documents.reading import READER_VERSION, read_bytes, read_document
    from leadline.documents.walk import (
        DiscoveredFile,
        ExcludedPath,
        FileListing,
        escape_file_name,
        find_files,
    )

__all__ = [
    "READER_VERSION",
    "STANDARD_INPUT",
    "DiscoveredFile",
    "ExcludedPath",
    "FileListing",
    "contains_credential",
    "escape_file_name",
    "find_files",
    "read_bytes",
    "read_document",
    "read_documents",
    "read_whole",
    "require_readable",
]

_NAMES_BY_MODULE = {
    "collection": ("read_documents", "read_whole", "require_readable"),
    "credentials": ("contains_credential",),
    "paths": ("STANDARD_INPUT",),
    "reading": ("READER_VERSION", "read_bytes", "read_document"),
    "walk": ("DiscoveredFile", "ExcludedPath", "FileListing", "escape_file_name", "find_files"),
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
