"""Run each page's commands and Python, in order, in a temporary directory."""

import io
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from leadline.retrieval.ranking import models
from leadline.tokens import clear_tokenizer_cache
from tests.docs import environment
from tests.docs.pages import PAGES, ROOT, iter_snippets
from tests.docs.server import configure_instant_responses
from tests.models.mock_server import server  # noqa: F401

# The only commands that are not run: they install, start servers or take minutes.
SKIPPED_COMMANDS = (
    r"make |(\S+/)?pip install |python3? -m (venv|benchmarks)|\.ci/|vllm serve |micromamba "
)
# These run with the options given here in place of their own.
SHORTENED = {
    r"leadline lab attention ": {"--lengths": "128,256", "--trials": "1"},
    r"leadline lab(?! attention)": {"--steps": "2", "--seeds": "1", "--cost-lengths": "none"},
    r"leadline lab(?! attention).* --text ": {"--designs": "rope"},
}
# These exit 1 when a model fails, as the fake models here may.
VERDICT_COMMANDS = ("check", "compare", "extend")
WINDOW_TOKENS = 32_768


@pytest.fixture(scope="module")
def hub_cache(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hub")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LEADLINE_HOME", str(directory / "home"))
        patch.setenv("HF_HUB_CACHE", str(environment.write_hub_cache(directory)))
        yield
    clear_tokenizer_cache()
    for loader in (models.load_embedder, models.load_query_expander):
        loader.cache_clear()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_snippets_run(page, hub_cache, server, cli, tmp_path, monkeypatch, request):  # noqa: F811
    steps = [
        step
        for step in iter_snippets(page)
        if step.is_python or not re.match(SKIPPED_COMMANDS, step.code)
    ]
    configure_instant_responses(server, WINDOW_TOKENS)
    server.routes["/v1/models"] = list_exported_model
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    environment.write_files(tmp_path)
    environment.run_earlier_probes("\n".join(step.code for step in steps))
    variables = environment.build_variables(server)
    for step in steps:
        code = re.sub(
            r"postgres(?:ql)?://[^\s\"']*",
            lambda _: request.getfixturevalue("postgres_url"),
            step.code,
        )
        if step.is_python:
            exec(compile("\n" * (step.line - 1) + code, page, "exec"), variables)
        else:
            run_command(code, cli, monkeypatch, f"{page.name}:{step.line}")


def list_exported_model(call):
    """List the model that a page has named in LEADLINE_MODEL, as vLLM would."""
    name = os.environ.get("LEADLINE_MODEL", "").partition(":")[2]
    return {"data": [{"id": name, "context_length": WINDOW_TOKENS}] if name else []}


def run_command(line, cli, monkeypatch, location):
    """Run `line` in this process, where every host is redirected to the mock server."""
    words = shlex.split(line, comments=True)
    if words[0] == "export":
        for setting in words[1:]:
            monkeypatch.setenv(*setting.split("=", 1))
    elif words[0] == "eval":
        subprocess.run(["bash", "-euc", line], check=True)
    else:
        with monkeypatch.context() as patch:
            while re.match(r"\w+=", words[0]):
                patch.setenv(*words.pop(0).split("=", 1))
            assert words[0] == "leadline", f"{location}: no way to run {line}"
            source, target = (_pop_argument(words, flag) for flag in "<>")
            stdin_text = Path(source).read_text() if source else f"{environment.QUESTION}\n"
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin_text.encode())))
            for pattern, options in SHORTENED.items():
                for flag, value in options.items() if re.match(pattern, line) else ():
                    _pop_argument(words, flag)
                    words += [flag, value]
            result = cli(*words[1:])
        allowed = (0, 1) if words[1] in VERDICT_COMMANDS else (0,)
        assert result.code in allowed and result.out, (
            f"{location}: {line}\n{result.err}{result.out}"
        )
        if target:
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            Path(target).write_text(result.out)


def _pop_argument(words, flag):
    """Remove `flag` and the word after it, and return that word."""
    if flag not in words:
        return None
    index = words.index(flag)
    del words[index]
    return words.pop(index)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_skipped_snippets_name_existing_targets_and_options(page):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for step in iter_snippets(page):
        if step.is_python or not re.match(SKIPPED_COMMANDS, step.code):
            continue
        line = shlex.join(shlex.split(step.code, comments=True))
        for target in re.findall(r"^make ([\w-]+)", line):
            assert re.search(rf"^{target}:", (ROOT / "Makefile").read_text(), re.M), line
        for extras in re.findall(r"pip install .*?\[(.*?)\]", line):
            assert set(extras.split(",")) <= set(project["optional-dependencies"]), line
        assert not re.search(r"pip install '?leadline(?!\S* @)", line), "It is on no index."
        for path in re.findall(r"(?<!\S)(?:\.ci|benchmarks)/\S+", line):
            assert (ROOT / path).exists(), line
        for module, arguments in re.findall(r"-m (benchmarks\S+)(.*)", line):
            script = ROOT / module.replace(".", "/")
            source = (script / "__main__" if script.is_dir() else script).with_suffix(".py")
            for flag in re.findall(r" (--[\w-]+)", arguments):
                assert f'"{flag}"' in source.read_text(), line
            assert source.exists(), line
