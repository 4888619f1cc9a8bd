"""Test the configuration file, and its precedence below arguments and the environment."""

import pytest

import leadline
from leadline.core.errors import InputError
from leadline.core.user_config import get_config_path, get_default_model_name, load_user_config
from leadline.models import DEFAULT_MODEL, get_default_language_model_name
from leadline.models.client import resolve_cost_limit
from tests.fakes import FakeModel
from tests.models.mock_server import complete, server  # noqa: F401

TEAM_KEY = "team-key-0123456789"


@pytest.fixture
def config_path(tmp_path, monkeypatch):
    monkeypatch.setenv("LEADLINE_CONFIG", str(tmp_path / "config.toml"))
    return tmp_path / "config.toml"


@pytest.fixture
def mock(request, config_path, monkeypatch):
    """A mock server that the configuration file names."""
    mock = request.getfixturevalue("server")
    monkeypatch.setenv("TEAM_KEY", TEAM_KEY)
    config_path.write_text(
        f'version = 1\n[model]\nname = "openai:served"\nbase_url = "{mock.url}/v1"\n'
        'api_key_variable = "TEAM_KEY"\nwindow_tokens = 9000\ntimeout_s = 30\n'
    )
    return mock


def test_configured_model_answers_from_command_line(mock, cli, tmp_path):
    file = tmp_path / "terms.txt"
    file.write_text("The buyer pays within thirty days.")
    cli("ask", "When does the buyer pay?", file, "--fast")
    assert mock.completions[0].body["model"] == "served"
    assert mock.completions[0].headers["authorization"] == f"Bearer {TEAM_KEY}"


def test_arguments_and_environment_take_precedence(mock, monkeypatch):
    assert leadline.load_model().limits.window_tokens == 9000
    assert leadline.load_model(base_url=f"{mock.url}/v1/").limits.window_tokens == 9000
    assert leadline.load_model(window_tokens=700).limits.window_tokens == 700
    monkeypatch.setenv("LEADLINE_MODEL", "ollama:other")
    assert repr(leadline.load_model()) == "<ollama:other at http://127.0.0.1:11434>"


def test_configured_key_reaches_no_other_model_or_server(mock, monkeypatch):
    other_url = f"{mock.url}/other/v1"
    models = [leadline.load_model("openai:gpt-4o"), leadline.load_model(base_url=other_url)]
    monkeypatch.setenv("OPENAI_BASE_URL", other_url)
    for model in [*models, leadline.load_model()]:
        assert complete(model)[0].finish == "stop"
    assert mock.completions[0].headers["host"] == "api.openai.com"
    assert TEAM_KEY not in str(mock.calls)


def test_unset_key_variable_is_an_error(mock, monkeypatch):
    monkeypatch.delenv("TEAM_KEY")
    with pytest.raises(InputError, match="api_key_variable"):
        leadline.load_model()


def test_configured_cost_limit_is_the_default(config_path):
    config_path.write_text("max_cost_usd = 0.25")
    assert [resolve_cost_limit(FakeModel(), limit) for limit in (None, 2)] == [0.25, 2]


def test_configured_reader_leaves_local_language_model(config_path):
    config_path.write_text('[model]\nname = "extractive"')
    assert get_default_model_name() == "extractive"
    assert get_default_language_model_name() == DEFAULT_MODEL


def test_working_directory_configures_nothing(tmp_path, monkeypatch):
    for name in ("config.toml", "leadline/config.toml", ".config/leadline/config.toml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text('[model]\nname = "ollama:planted"')
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LEADLINE_CONFIG")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", ".")
    assert get_config_path().is_relative_to(tmp_path / "home")
    assert get_default_model_name() is None


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"version = 2", "reads version 1, not 2"),
        (b"max_cost = 1", "'max_cost' is not one of"),
        (b"max_cost_usd = nan", "0 or more"),
        (b'model = "ollama:a"', "Expected `object"),
        (b'[model]\nname = "a:b"\napi_key = "secret"', "api_key_variable"),
        (b'[model]\nname = "a:b"\nconcurrency = 0', "concurrency must be positive"),
        (b'[model]\nbase_url = "secret"', "missing required field `name`"),
        (b"name = secret", "line 1"),
        (b"\xff", "decode"),
        (b"#" * 70_000, "over 65,536 bytes"),
        (None, "Cannot read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_is_a_one_line_error(config_path, content, expected):
    if content:
        config_path.write_bytes(content)
    with pytest.raises(InputError, match=expected) as caught:
        load_user_config()
    assert str(config_path) in str(caught.value) and "secret" not in str(caught.value)
