import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from leadline.cli import root

LEADLINE = Path(sys.executable).with_name("leadline")


def run_shell(line, directory, program="bash"):
    path = f"{LEADLINE.parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": directory, "env": os.environ | {"PATH": path, "HOME": str(directory)}}
    return subprocess.run([program, "-c", line], capture_output=True, text=True, **options)


def test_help_lists_untruncated_summaries(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = cli()
    assert result.code == 0
    assert all(f"\n  {name} " in result.out for name in root.COMMANDS)
    assert [line for line in result.out.splitlines()[1:] if line.endswith("...")] == []


def test_version_prints_package_version(cli):
    assert cli("--version").out.startswith("leadline 0.")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["serch"], "Did you mean 'search'"),
        (["count"], "PATH"),
        (["count", "a.txt", "--windw", "4k"], "--window"),
        (["count", "a.txt", "--window", "wide"], "4k"),
        (["count", "a.txt", "--model", "gpt"], "PROVIDER:NAME"),
        (["ask", "Why?", "a.txt", "--max-cost", "nan"], "a number of 0 or more"),
        (["ask", "Why?", "a.txt", "--concurrency", "1.5"], "an integer of 1 or more"),
        (["ask", "Why?", "a.txt", "--strategy", "best"], "'sweep'"),
    ],
)
def test_usage_error_prints_one_line_or_object(cli, arguments, cause):
    result = cli(*arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
    assert cli(*arguments, "--json").json["error"].keys() == {"kind", "message"}


def test_help_skips_heavy_imports():
    script = (
        "import sys; from leadline.cli.main import run; run(['--help']);"
        "sys.exit(' '.join({'numpy', 'pydantic', 'tokenizers', 'torch'} & set(sys.modules)) or 0)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


def patch_dispatch_failure(monkeypatch, failure):
    def raise_failure(arguments):
        raise failure

    monkeypatch.setattr(root, "dispatch_command", raise_failure)


@pytest.mark.parametrize(
    ("failure", "code", "kind"),
    [
        (KeyboardInterrupt(), 130, "interrupted"),
        (MemoryError(), 2, "out_of_memory"),
        (ImportError("libblas.so: failed to map segment from shared object"), 2, "out_of_memory"),
        (OSError(errno.ENOSPC, "No space left on device", "out.html"), 2, "disk_full"),
        (PermissionError(errno.EACCES, "Permission denied", "out.html"), 2, "bad_input"),
    ],
)
def test_expected_failure_prints_one_line_or_object(cli, monkeypatch, failure, code, kind):
    patch_dispatch_failure(monkeypatch, failure)
    result = cli("count")
    assert (result.code, result.out, result.err.count("\n")) == (code, "", 1)
    assert cli("count", "--json").json["error"]["kind"] == kind


def test_internal_error_exits_70_with_optional_traceback(tmp_path):
    crash = (
        "from leadline.cli import main, root; root.dispatch_command = lambda _: 1 / 0; main.main()"
    )
    process = run_shell(f"python -c '{crash}'", tmp_path)
    assert (process.returncode, process.stderr.count("\n")) == (70, 1)
    assert "Traceback" in run_shell(f"LEADLINE_DEBUG=1 python -c '{crash}'", tmp_path).stderr


def test_deleted_working_directory_is_reported(cli, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    monkeypatch.setattr(root, "dispatch_command", lambda _: Path.cwd())
    assert "working directory" in cli("count").err


@pytest.mark.parametrize("buffering", ["", "1"])
def test_broken_pipe_exits_silently(buffering):
    reader, writer = os.pipe()
    os.close(reader)
    options = {"stderr": subprocess.PIPE, "env": os.environ | {"PYTHONUNBUFFERED": buffering}}
    process = subprocess.run([LEADLINE, "profiles"], stdout=writer, **options)
    os.close(writer)
    assert (process.returncode, process.stderr) == (141, b"")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_stdout_is_reported_on_stderr(tmp_path):
    process = run_shell("PYTHONUNBUFFERED= leadline profiles --json > /dev/full", tmp_path)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "disk space" in process.stderr
    assert run_shell("leadline serch 2> /dev/full", tmp_path).returncode == 2


def test_closed_streams_and_ascii_encoding_work(tmp_path):
    assert run_shell("leadline profiles <&- >&- 2>&-", tmp_path).returncode == 0
    (tmp_path / "契約.txt").write_text("Pay in sixty days.")
    process = run_shell(
        "PYTHONIOENCODING=ascii leadline count 契約.txt --tokenizer o200k_base", tmp_path
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert r"\u5951" in process.stdout


BASH_SCRIPT = """eval "$(leadline --completion bash)"; compopt() { echo paths; }
COMP_WORDS=(%s); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_leadline_completion leadline; echo "${COMPREPLY[@]}"
"""


@pytest.mark.parametrize(
    ("command_line", "expected_bash", "expected_fish"),
    [
        ("leadline se", "search", "search"),
        ("leadline ask --strat", "--strategy", "--strategy"),
        ("leadline ask --strategy sw", "sweep", "sweep"),
        ("leadline search words --source missing con", "paths", "contracts/"),
    ],
)
def test_completion_suggests_commands_flags_and_paths(
    tmp_path, command_line, expected_bash, expected_fish
):
    (tmp_path / "contracts").mkdir()
    assert run_shell(BASH_SCRIPT % command_line, tmp_path).stdout.split() == [expected_bash]
    if shutil.which("fish"):
        line = f"leadline --completion fish | source; complete -C '{command_line}'"
        assert run_shell(line, tmp_path, "fish").stdout.split()[0] == expected_fish
