import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"
# `make test` puts tiktoken's files here, so that no test needs OpenAI's download site.
os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(Path(sys.prefix) / "tiktoken_cache"))
os.environ["LEADLINE_CONFIG"] = os.devnull  # Also for session fixtures and subprocesses.
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test has its own state and none of the developer's settings or keys."""
    directory = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("LEADLINE_HOME", str(directory))
    for name in ("MODEL", "API_KEY", "PASSWORD", "PROFILE", "VERIFIER", "PREFIX_CACHE_GB", "HOST"):
        monkeypatch.delenv(f"LEADLINE_{name}", raising=False)
    for provider in ("OPENAI", "ANTHROPIC", "GEMINI", "GOOGLE"):
        monkeypatch.delenv(f"{provider}_API_KEY", raising=False)
    return directory


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real documents in ../shared")
    return SHARED


@pytest.fixture
def postgres_url():
    """A new, empty database."""
    from tests import postgres

    if not postgres.URL_FILE.exists():
        pytest.skip("needs PostgreSQL: .ci/postgresql start")
    with postgres.create_database() as url:
        yield url


@pytest.fixture(scope="session")
def tokenizer():
    from leadline.tokens import load_tokenizer

    return load_tokenizer(SMALL_MODEL)


class CommandResult:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run a command line in this process."""
    from leadline.cli.main import run

    def invoke(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return CommandResult(code, *capsys.readouterr())

    return invoke
