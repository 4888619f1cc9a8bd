"""The entry point: run a command, and convert each failure to one line and an exit code."""

import errno
import gc
import os
import sys
from collections.abc import Sequence

from leadline.cli.output import print_error, redirect_to_devnull
from leadline.core.errors import InputError, LeadlineError

# A shell reports 128 plus the signal's number for a process killed by SIGINT or SIGPIPE.
_EXIT_INTERRUPTED, _EXIT_BROKEN_PIPE = 130, 141
_EXIT_INTERNAL_ERROR = 70
"""EX_SOFTWARE, so that a script can distinguish a crash from a failed check."""
# Errors that the dynamic loader, `threading` and C++ libraries raise instead of MemoryError.
_OUT_OF_MEMORY_MESSAGES = ("failed to map segment", "can't start new thread", "bad_alloc")


def run(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit code. Unexpected exceptions propagate."""
    try:
        from leadline.cli.root import dispatch_command

        exit_code = dispatch_command(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # Exit silently, as for `leadline ... | head`.
        redirect_to_devnull(sys.stdout)
        return _EXIT_BROKEN_PIPE
    except (Exception, KeyboardInterrupt) as failure:
        if (error := _translate_exception(failure)) is None:
            raise
    else:
        return exit_code
    print_error(error, as_json="--json" in arguments)
    return error.exit_code


def main() -> None:
    # A legacy console code page must not raise UnicodeEncodeError.
    if sys.stdout:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # A standard stream is None if the caller closed it, as with `2>&-`.
    for stream, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, stream) is None:
            setattr(sys, stream, open(os.devnull, mode, errors="ignore"))  # noqa: PTH123, SIM115
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    # Our matrices are small: BLAS threads would only slow start-up and compete with the models'.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting cycles among freshly imported modules takes a tenth of a short command's time.
    gc.set_threshold(200_000)
    try:
        exit_code = run(sys.argv[1:])
    except Exception as exception:
        if os.environ.get("LEADLINE_DEBUG"):
            raise
        hint = "This is a bug in Leadline; LEADLINE_DEBUG=1 prints the traceback."
        error = LeadlineError(f"{type(exception).__name__}: {exception}. {hint}", kind="internal")
        print_error(error, as_json="--json" in sys.argv)
        exit_code = _EXIT_INTERNAL_ERROR
    # Skipping the last collection saves time, but Triton would then report its objects as leaked.
    if "triton" not in sys.modules:
        gc.freeze()
    sys.exit(exit_code)


def _translate_exception(failure: BaseException) -> LeadlineError | None:
    """Convert an expected failure to a `LeadlineError`; return None for a bug."""
    error_number = failure.errno if isinstance(failure, OSError) else None
    if isinstance(failure, LeadlineError):
        return failure
    if isinstance(failure, KeyboardInterrupt):
        interrupted = LeadlineError("Interrupted.", kind="interrupted")
        interrupted.exit_code = _EXIT_INTERRUPTED
        return interrupted
    has_memory_message = any(message in str(failure) for message in _OUT_OF_MEMORY_MESSAGES)
    if isinstance(failure, MemoryError) or error_number == errno.ENOMEM or has_memory_message:
        return InputError(
            "Out of memory. Free memory, raise the limit, or reduce the input.",
            kind="out_of_memory",
        )
    if not isinstance(failure, OSError):
        return None
    cause = f"{failure.filename}: " * bool(failure.filename) + str(failure.strerror or failure)
    if error_number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return InputError(f"{cause}. Free some disk space and run this again.", kind="disk_full")
    if error_number == errno.ENOENT and not _has_working_directory():
        return InputError("The working directory has been deleted. Change to one that exists.")
    return InputError(f"{cause}. Check the path and its permissions.")


def _has_working_directory() -> bool:
    try:
        return bool(os.getcwd())  # noqa: PTH109
    except FileNotFoundError:
        return False
