"""Find Tesseract and its language data, and name the packages that are missing."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

# Relative to the executable's directory: Debian, Fedora, conda-forge and Homebrew, Windows.
_DATA_PATTERNS = (
    "../share/tesseract-ocr/*/tessdata",
    "../share/tesseract/tessdata",
    "../share/tessdata",
    "tessdata",
)
_LIST_TIMEOUT_S = 10.0
_PROGRAM_NAME = "Tesseract"


class Tesseract(NamedTuple):
    """`command` starts the program. `languages` has Tesseract's codes, and "osd" if installed."""

    command: tuple[str, ...]
    languages: tuple[str, ...]


def find_tesseract() -> Tesseract | None:
    """Return the Tesseract on PATH, or None if there is none with data for a language."""
    from shutil import which

    if not (executable := which("tesseract")):
        return None
    # Every search calls this, and listing a directory is much faster than starting the program.
    directory = Path(executable).resolve().parent
    candidates = [path for pattern in _DATA_PATTERNS for path in directory.glob(pattern)]
    if prefix := os.environ.get("TESSDATA_PREFIX"):
        candidates = [Path(prefix)]
    if len(candidates) == 1:
        languages = [path.stem for path in candidates[0].glob("*.traineddata")]
        command: tuple[str, ...] = (executable, "--tessdata-dir", str(candidates[0]))
    else:
        languages, command = _list_languages(executable), (executable,)
    return Tesseract(command, tuple(sorted(languages))) if set(languages) - {"osd"} else None


def _list_languages(executable: str) -> list[str]:
    import subprocess

    try:
        listing = subprocess.run(
            [executable, "--list-langs"], capture_output=True, timeout=_LIST_TIMEOUT_S
        )
    except OSError, subprocess.TimeoutExpired:
        return []
    return listing.stdout.decode(errors="replace").splitlines()[1:]


@cache
def get_ocr_fingerprint() -> str:
    """Return the installed languages as one word. Each scan of a corpus clears this cache."""
    tesseract = find_tesseract()
    return "+".join(tesseract.languages) if tesseract else "none"


def format_install_hint(language: str | None = None) -> str:
    """Return the sentence that tells how to install Tesseract, or its data for `language`."""
    if sys.platform == "darwin":
        command = f"brew install tesseract{'-lang' if language else ''}"
    elif sys.platform == "linux":
        command = f"apt install tesseract-ocr{'-' + language.replace('_', '-') if language else ''}"
    else:
        command = "conda install -c conda-forge tesseract"
    subject = f"{_PROGRAM_NAME}'s language data" if language else f"{_PROGRAM_NAME} for OCR"
    return f"Install {subject}: {command}"


def is_installation_dependent(skip_reason: str) -> bool:
    """Return whether installing Tesseract or a language may remove the cause of `skip_reason`."""
    return _PROGRAM_NAME in skip_reason
