"""Write results to stdout, and errors, progress and log records to stderr."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TextIO

from leadline.core.errors import LeadlineError
from leadline.report.escaping import to_single_line
from leadline.report.flags import replace_parameters, replace_parameters_in_json

_INITIAL_DELAY_S = 0.5
_LOG_INTERVAL_S = 10.0
_REDRAW_INTERVAL_S = 0.1
_ERASE_LINE = "\r\x1b[K"
_DEFAULT_COLUMNS = 80


def print_json(value: Any) -> None:
    """Print `value` on one line, with dataclasses as objects and flags in its messages."""
    import dataclasses
    import json

    line = json.dumps(value, default=dataclasses.asdict)
    if "`" in line:
        line = json.dumps(replace_parameters_in_json(json.loads(line)))
    print(line, flush=True)


def print_error(error: LeadlineError, *, as_json: bool) -> None:
    """Print `error` as JSON on stdout if `as_json` and stdout is writable, else on stderr."""
    try:
        sys.stdout.flush()
        if as_json:
            print_json({"error": {"kind": error.kind, "message": " ".join(str(error).split())}})
            return
    except OSError:
        redirect_to_devnull(sys.stdout)
    print_message(str(error))


def print_message(message: str) -> None:
    """Print one `leadline: ...` line on stderr, above the progress line."""
    line = f"leadline: {to_single_line(replace_parameters(message))}\n"
    progress_text = ProgressLine.drawn_text
    write_stderr(f"{_ERASE_LINE}{line}{progress_text}" if progress_text else line)


def write_stderr(text: str) -> None:
    """Write `text` to stderr. A full or closed stream is discarded, and the command continues."""
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        redirect_to_devnull(sys.stderr)


def redirect_to_devnull(stream: TextIO) -> None:
    """Discard a broken stream's buffer, which Python would otherwise fail to flush at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def save_plot(path: Path, page: str) -> Path | None:
    """Write `page` to `path`. Report a failure and return None, so that the result is not lost."""
    from leadline.core.paths import write_text_atomically

    try:
        path.parent.mkdir(exist_ok=True)
        write_text_atomically(path, page)
    except OSError as error:
        print_message(f"The plot was not written: {error}. Check its directory and the disk space.")
        return None
    return path


@contextmanager
def log_to_stderr(verbosity: int) -> Iterator[None]:
    """Print the `leadline` logger's warnings; at `verbosity` 1 also info, at 2 also debug."""
    import logging

    class StderrHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            message = record.getMessage()
            if record.exc_info and (error := record.exc_info[1]):
                message += f" ({type(error).__name__}: {error})"
            if record.levelno < logging.WARNING:
                module = record.name.removeprefix("leadline.")
                message = f"[{record.relativeCreated / 1000:.2f}s {module}] {message}"
            print_message(message)

    logger, handler = logging.getLogger("leadline"), StderrHandler()
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.setLevel({0: logging.WARNING, 1: logging.INFO}.get(verbosity, logging.DEBUG))
    logger.propagate = False  # A dependency's root handler would print each record again.
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate


class ProgressLine:
    """A progress callback: one line redrawn in a terminal, a periodic line in a log file.

    A short step prints nothing. A step with `total` 0 always prints, since no call may follow.
    """

    drawn_text = ""
    """The line now on the terminal. All instances share it, as they share stderr."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        delay_s = _INITIAL_DELAY_S if self._is_terminal else _LOG_INTERVAL_S
        self._next_update_s = time.monotonic() + delay_s

    def __call__(self, description: str, done: int, total: int) -> None:
        now_s = time.monotonic()
        if total and now_s < self._next_update_s:
            return
        description = to_single_line(replace_parameters(description))
        suffix = f": {done:,} of {total:,}" if total else "..."
        if self._is_terminal:
            from leadline.report.terminal import truncate_to_width

            # A line that wraps cannot be redrawn.
            width = max(0, _get_terminal_columns() - 1 - len(suffix))
            ProgressLine.drawn_text = truncate_to_width(description, width) + suffix
            write_stderr(_ERASE_LINE + ProgressLine.drawn_text)
        else:
            write_stderr(f"{description}{suffix}\n")
        self._next_update_s = now_s + (_REDRAW_INTERVAL_S if self._is_terminal else _LOG_INTERVAL_S)

    @staticmethod
    def clear() -> None:
        """Erase the line. Call this before writing to stdout."""
        if ProgressLine.drawn_text:
            ProgressLine.drawn_text = ""
            write_stderr(_ERASE_LINE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()


def _get_terminal_columns() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or _DEFAULT_COLUMNS
    except OSError:
        return _DEFAULT_COLUMNS
