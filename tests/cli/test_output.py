import io
import logging
import re
import sys

import pytest

from leadline.cli.output import ProgressLine, log_to_stderr
from leadline.cli.root import COMMANDS

ERASE_LINE = "\r\x1b[K"
logger = logging.getLogger("leadline.example")


def attach_terminal(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    return terminal


@pytest.mark.parametrize(("text", "length"), [("a/long/path/" * 20, 79), ("合同" * 60, 47)])
def test_progress_stays_on_one_terminal_line(monkeypatch, text, length):
    terminal = attach_terminal(monkeypatch)
    with ProgressLine() as progress:
        progress("Loading\n\x1b[2J" + text, 0, 0)
    _, line, last = terminal.getvalue().split(ERASE_LINE)
    assert (len(line), line.isprintable(), last) == (length, True, "")


def test_log_record_prints_above_progress_line(monkeypatch):
    terminal = attach_terminal(monkeypatch)
    with log_to_stderr(0), ProgressLine() as progress:
        progress("Loading", 0, 0)
        logger.warning("Raise\n`budget_tokens`.")
    updates = terminal.getvalue().split(ERASE_LINE)
    assert updates == ["", "Loading...", "leadline: Raise --budget.\nLoading...", ""]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["warning"]),
        (["--verbose"], ["info", "warning"]),
        (["-vv"], ["debug", "info", "warning"]),
    ],
)
def test_verbose_selects_log_level(cli, monkeypatch, flags, expected):
    def list_profiles():
        logger.debug("debug")
        logger.info("info")
        logger.warning("warning")
        return []

    monkeypatch.setattr("leadline.profiles.store.list_profiles", list_profiles)
    result = cli("profiles", "--json", *flags)
    assert re.findall(r"^leadline: (?:\[.* example\] )?(.*)", result.err, re.MULTILINE) == expected
    assert result.json == {"profiles": []}
    assert logging.getLogger("leadline").handlers == []


@pytest.mark.parametrize("command", COMMANDS)
def test_command_accepts_json_and_verbose(cli, command):
    assert {"--json", "-v,", "--verbose"} <= set(cli(command, "--help").out.split())
