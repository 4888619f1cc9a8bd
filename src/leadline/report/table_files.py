"""Save a review table to a spreadsheet file, in the format that its suffix names."""

import os
from pathlib import Path

from leadline.core.errors import InputError
from leadline.core.paths import expand_user_path, open_atomic_path
from leadline.extraction.table import ReviewTable
from leadline.report.spreadsheets import format_csv, format_xlsx

_FORMATTERS = {".xlsx": format_xlsx, ".csv": format_csv}


def check_table_path(path: str | os.PathLike[str]) -> Path:
    """Return `path`, or raise InputError if a table cannot be written to it."""
    target = expand_user_path(path)
    if target.suffix.lower() not in _FORMATTERS:
        raise InputError(f"{target} is not a spreadsheet's name. End it with .xlsx or .csv.")
    if target.is_dir() or not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise InputError(f"Cannot write {target}. Name a file in a writable directory.")
    return target


def write_table(table: ReviewTable, path: str | os.PathLike[str]) -> Path:
    """Write `table` as a spreadsheet that only its owner can read, replacing any earlier file.

    Args:
        table: The result of `extract_fields`.
        path: A file name that ends with .xlsx or .csv.

    Returns:
        The path of the file.

    Raises:
        InputError: `path` has another suffix, or cannot be written.
    """
    target = check_table_path(path)
    data = _FORMATTERS[target.suffix.lower()](table)
    try:
        with open_atomic_path(target) as temporary_path:
            temporary_path.write_bytes(data)
    except OSError as error:
        raise InputError(
            f"Cannot write {target} ({error.strerror}). Close it in other programs, and check the "
            "disk space."
        ) from error
    return target
