"""The run directory: `run.json` stores the design, and `trials.jsonl` one line per trial.

The text of password-protected and piped documents is redacted before it is written.
"""

import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import replace
from pathlib import Path

from leadline.core.errors import DamagedFileError, InputError
from leadline.core.paths import acquire_file_lock, write_text_atomically
from leadline.core.serialization import (
    DECODE_ERRORS,
    from_builtins,
    read_record,
    to_builtins,
    write_record,
)
from leadline.probe.cases import CASES_TASK_NAME, LocatedCase
from leadline.probe.design import ProbeDesign
from leadline.probe.trials import Trial, TrialLog, TrialRecorder

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
DESIGN_FILE = "run.json"
TRIALS_FILE = "trials.jsonl"
# Marks a run as unfinished, even if it stopped between its last trial and saving its profile.
INTERRUPTED_FILE = ".interrupted"
NOT_STORED = "(not stored)"

type Redactor = Callable[[Trial], Trial]


def read_design(directory: Path) -> ProbeDesign | None:
    """Read the design in `directory`, or return None if no run has started there."""
    if not (directory / DESIGN_FILE).is_file():
        return None
    hint = "Run the probe again in another directory."
    return read_record(directory / DESIGN_FILE, ProbeDesign, FORMAT_VERSION, hint=hint)


def read_trials(directory: Path) -> TrialLog:
    path = directory / TRIALS_FILE
    lines = path.read_bytes().rstrip().split(b"\n") if path.exists() else []
    trial_log = TrialLog()
    for number, line in enumerate(lines, 1):
        try:
            trial_log.add_trial(from_builtins(Trial, json.loads(line)))
        except DECODE_ERRORS as error:
            # A killed process can truncate only the last line, and that trial is repeated.
            if number < len(lines) and line.strip():
                raise DamagedFileError(
                    f"Line {number} of {path} is damaged. Delete it; probe will repeat that trial."
                ) from error
            if line:
                logger.info("Ignoring the incomplete line %d of %s", number, path)
    return trial_log


def is_run_file(file: Path) -> bool:
    names = (DESIGN_FILE, TRIALS_FILE)
    return file.name in names and all(file.with_name(name).is_file() for name in names)


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Create and lock `directory`, so that concurrent probes do not duplicate trials."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file. Set `out` to a directory.")
    if (directory / TRIALS_FILE).exists() and not (directory / DESIGN_FILE).exists():
        raise InputError(f"{directory} has an unrelated {TRIALS_FILE}. Use another `out`.")
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    busy = InputError(f"Another probe is running in {directory}. Wait, or use another `out`.")
    with acquire_file_lock(directory / ".lock", busy_error=busy):
        yield


@contextmanager
def open_trial_recorder(
    directory: Path, design: ProbeDesign, trial_log: TrialLog, redact: Redactor
) -> Iterator[TrialRecorder]:
    """Write `design` and exactly the trials of `trial_log`, then yield a function that appends one.

    Every trial passes through `redact`, including those already in `trial_log`.
    """
    for stored_trial in list(trial_log):
        trial_log.add_trial(redact(stored_trial))
    path = directory / TRIALS_FILE
    (directory / INTERRUPTED_FILE).touch(0o600)
    write_record(directory / DESIGN_FILE, design, FORMAT_VERSION)
    write_text_atomically(path, "".join(map(_serialize_trial, trial_log)))
    with path.open("ab", buffering=0) as file:

        def record_trial(trial: Trial) -> None:
            trial = redact(trial)
            line = _serialize_trial(trial).encode()
            try:
                while line:
                    line = line[file.write(line) :]
            except OSError as error:
                raise InputError(
                    f"Cannot save a trial in {path} ({error.strerror}). Free some disk space; "
                    "the same command then resumes the run.",
                    kind="write_failed",
                ) from error
            trial_log.add_trial(trial)

        yield record_trial
        os.fsync(file.fileno())


def _serialize_trial(trial: Trial) -> str:
    return json.dumps(to_builtins(redact_error_message(trial))) + "\n"


def create_redactor(cases: Sequence[LocatedCase], *, is_private: bool) -> Redactor:
    """Create the function that each trial passes through before it is recorded.

    If `is_private`, it removes every field that can quote a password-protected or piped input: the
    reply of any task, and a case's question, expected answer and evidence. Scores are kept.
    """
    placeholders = {
        located.case.question: f"Case {number}" for number, located in enumerate(cases, 1)
    }

    def redact_trial(trial: Trial) -> Trial:
        if not is_private or trial.reply == NOT_STORED:
            return trial
        if trial.task == CASES_TASK_NAME:
            trial = replace(
                trial,
                question=placeholders.get(trial.question, NOT_STORED),
                expected=((NOT_STORED,),),
                # Empty evidence means that the case was not located in the documents.
                evidence=(NOT_STORED,) if trial.evidence else (),
            )
        return replace(trial, reply=NOT_STORED)

    return redact_trial


def redact_error_message(trial: Trial) -> Trial:
    """Remove the error message of a redacted `trial`, since a server may echo the prompt in it.

    The message stays in memory for the terminal, so call this wherever a trial is written.
    """
    if trial.reply == NOT_STORED and trial.outcome in ("error", "not_fitting"):
        return replace(trial, remark=NOT_STORED)
    return trial
