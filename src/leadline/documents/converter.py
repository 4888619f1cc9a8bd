"""Locate LibreOffice. A scan of the corpus imports this, so it imports no reader."""

import os
import shutil
import sys
import time
from functools import lru_cache

_INSTALL_COMMANDS = {
    "darwin": "brew install --cask libreoffice",
    "win32": "winget install TheDocumentFoundation.LibreOffice",
}
_INSTALL_COMMAND = _INSTALL_COMMANDS.get(
    sys.platform, "sudo apt install libreoffice-writer libreoffice-impress"
)
MISSING_CONVERTER_MESSAGE = (
    "is in an old Office format, which needs LibreOffice. Save it as DOCX or PPTX, "
    f"or run: {_INSTALL_COMMAND}"
)
# The files that may be or contain a DOC or PPT.
CONVERTED_SUFFIXES = frozenset(
    {".doc", ".dot", ".ppt", ".pps", ".pot", ".docx", ".pptx", ".rtf"}
    | {".zip", ".eml", ".mbox", ".msg", ".pdf", ""}
)
# The installers for macOS and Windows do not add LibreOffice to PATH.
_DEFAULT_PATHS = {
    "darwin": "/Applications/LibreOffice.app/Contents/MacOS/soffice",
    "win32": r"C:\Program Files\LibreOffice\program\soffice.com",
}


def find_libreoffice() -> str | None:
    """Return the path of LibreOffice's executable, or None. A result is reused for a second."""
    return _search_executable(os.environ.get("PATH", os.defpath), int(time.monotonic()))


@lru_cache(1)
def _search_executable(search_path: str, _time_s: int) -> str | None:
    names = filter(None, (_DEFAULT_PATHS.get(sys.platform), "soffice", "libreoffice"))
    return next(filter(None, (shutil.which(name, path=search_path) for name in names)), None)
