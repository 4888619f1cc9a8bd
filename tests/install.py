"""Install Leadline as a new user would, outside the checkout, and run its main job.

    python -m tests.install [--uv PATH] [CHECK...]

A check is `base`, `default-python` or an extra; the default is all of them. It needs git and a
package index, and checks the last commit.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
MAX_BASE_MB = 350
QUESTION = "When must the Customer pay?"
ANSWER = "The Customer shall pay each invoice within 60 days."
SERVE = f"""
import sys, types
sys.path.append({str(ROOT)!r})
sys.modules["pytest"] = types.SimpleNamespace(fixture=lambda function: function)
from tests.docs.server import configure_instant_responses
from tests.models.mock_server import MockServer
print(configure_instant_responses(MockServer(), 8192).url, flush=True)
sys.stdin.read()
"""
SERVED = "--base-url {url} --window 8k --model"
ASK = f"ask '{QUESTION}' contract.txt"
# What each extra makes possible, and words of the output that show it.
# hnsw matters only to a large corpus and mcp needs a client, so they are only installed.
JOBS = {
    "openai": (f"{ASK} {SERVED} openai:any", "within 60"),
    "anthropic": (f"{ASK} {SERVED} anthropic:any", "within 60"),
    "gemini": (f"{ASK} {SERVED} gemini:any", "within 60"),
    "local": (f"{ASK} --model local:HuggingFaceTB/SmolLM2-135M-Instruct", "60"),
    # With no server at that socket, an error that names it shows that the driver ran.
    "postgres": ("index contract.txt --store postgresql:///none?host={directory}", "PostgreSQL"),
}


class Environment:
    """A new virtual environment without pip, so that its size is Leadline's alone."""

    def __init__(self, directory, python=PYTHON_VERSION):
        self.directory = Path(directory).absolute()
        self.python = self.directory / "bin" / "python"
        run_uv("venv", "--python", python, self.directory)

    def install(self, *arguments):
        run_uv("pip", "install", "--python", self.python, *arguments)

    def run_leadline(self, line):
        """Return the exit code, the parsed stdout and the stderr."""
        command = [self.directory / "bin" / "leadline", *shlex.split(line), "--json"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.stdout, result.stderr
        return result.returncode, json.loads(result.stdout), result.stderr

    def measure_disk_mb(self):
        """Whole disk blocks, in millions of bytes."""
        return sum(path.lstat().st_blocks for path in self.directory.rglob("*")) * 512 / 1e6


def run_uv(*arguments):
    subprocess.run(["uv", "--quiet", *arguments], check=True)


def run_suggested_command(command):
    result = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
    assert result.returncode == 0, f"{command}\n{result.stderr}"


def check_search(environment):
    """Return the stderr of a search that found the answer."""
    _, result, stderr = environment.run_leadline(f"search '{QUESTION}' contract.txt --budget 100")
    assert any(ANSWER in passage["text"] for passage in result["passages"]), result
    return stderr


def check_base(environment, url):
    assert "ONNX Runtime" not in check_search(environment)
    code, answer, _ = environment.run_leadline(f"{ASK} {SERVED.format(url=url)} ollama:any")
    assert code == 0 and answer["citations"][0]["verified"], answer
    code, answer, _ = environment.run_leadline(ASK)
    assert code == 0 and answer["supported"] and "60 days" in answer["value"], answer
    code, plan, _ = environment.run_leadline("plan --model openai:gpt-4o")
    assert code == 0, plan


def check_extra(environment, extra, url):
    """Without the extra, the job names a command; after that command, it runs."""
    line, expected = JOBS[extra]
    line = line.format(url=url + "/v1" * (extra == "openai"), directory=Path.cwd())
    code, failure, _ = environment.run_leadline(line)
    assert (code, failure["error"]["kind"]) == (2, "missing_extra"), failure
    run_suggested_command(failure["error"]["message"].partition("Run: ")[2])
    _, result, _ = environment.run_leadline(line)
    assert expected in result.get("answer", str(result)), result
    assert "missing_extra" not in str(result), result


def check_default_python(git_url):
    """A plain pip install searches, and without ONNX Runtime prints the command that adds it."""
    query = "import sys; print(sys.executable, sys.version_info > (3, 15))"
    output = subprocess.check_output(["python3", "-c", query], text=True)
    python, lacks_runtime = output.strip().rsplit(maxsplit=1)
    if lacks_runtime != "True":
        print(f"default-python: skipped, since {python} is older than 3.15")
        return
    environment = Environment("default-python", python)
    environment.install("pip")
    subprocess.run([environment.python, "-m", "pip", "install", "--quiet", git_url], check=True)
    [warning] = check_search(environment).splitlines()
    code, answer, _ = environment.run_leadline(ASK)
    assert code == 0 and ANSWER in answer["answer"] and not answer["supported"], answer
    run_suggested_command(warning.partition(", run: ")[2])
    assert "ONNX Runtime" not in check_search(environment)
    print(f"pip install with {python}, then the command that it prints: works")


def prepare_workspace(workspace, uv):
    """Isolate Leadline's state and uv's tools, and put `uv`, alone, on PATH."""
    os.chdir(workspace)
    Path("bin").mkdir()
    Path("bin/uv").symlink_to(uv)
    os.environ |= {
        "HF_ASSETS_CACHE": f"{workspace}/assets",
        "LEADLINE_API_KEY": "none",
        "LEADLINE_HOME": f"{workspace}/home",
        "PATH": f"{workspace}/bin{os.pathsep}{os.environ['PATH']}",
        "UV_TOOL_DIR": f"{workspace}/tools",
    }
    filler = "".join(f"Ship {n} sails from the harbour at dawn.\n\n" for n in range(30))
    Path("contract.txt").write_text(f"{ANSWER}\n\n{filler}")


def check_wheel_and_git(git_url, extras):
    subprocess.run(["git", "clone", "--quiet", ROOT, "source"], check=True)
    run_uv("build", "--wheel", "--python", PYTHON_VERSION, "--out-dir", "dist", "source")
    [wheel] = Path("dist").glob("*.whl")
    from_wheel, from_git = Environment("from-wheel"), Environment("from-git")
    from_wheel.install("--compile-bytecode", wheel)
    size_mb = from_wheel.measure_disk_mb()
    print(f"The base install takes {size_mb:.0f} MB on Python {PYTHON_VERSION}.")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([from_wheel.python, "-c", SERVE], **pipes) as server:
        url = server.stdout.readline().strip()
        check_base(from_wheel, url)
        print("base, from the wheel: works")
        for extra in (extra for extra in extras if extra in JOBS):
            check_extra(from_wheel, extra, url)
            print(f"{extra}, by the command that its absence gives: works")
        requirement = f"leadline[{','.join(extras)}]"
        from_git.install(f"{requirement} @ {git_url}")
        check_base(from_git, url)
        print(f"{requirement}, from a git URL: works")
    assert size_mb < MAX_BASE_MB


def main():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = list(project["optional-dependencies"])
    all_checks = ["base", "default-python", *extras]
    parser = argparse.ArgumentParser()
    parser.add_argument("--uv", default="uv")
    parser.add_argument("checks", nargs="*", choices=all_checks)
    arguments = parser.parse_args()
    checks = arguments.checks or all_checks
    uv = Path(shutil.which(arguments.uv) or sys.exit(f"{arguments.uv} not found")).absolute()
    git_url = f"git+{ROOT.as_uri()}"
    with tempfile.TemporaryDirectory() as workspace:
        prepare_workspace(workspace, uv)
        if checks != ["default-python"]:
            check_wheel_and_git(git_url, [extra for extra in extras if extra in checks])
        if "default-python" in checks:
            check_default_python(git_url)


if __name__ == "__main__":
    main()
