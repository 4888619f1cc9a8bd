import io
import json

import pytest

from tests.conftest import SMALL_MODEL
from tests.models.dialects import StreamResponse
from tests.models.mock_server import MockServer

WINDOW_TOKENS = 2048


@pytest.fixture
def chat_server(tokenizer):
    """A mock server that counts with the model's tokenizer. `flags` select it on the CLI."""
    server = MockServer()
    server.get_fields = lambda call: {}
    server.respond = lambda call: StreamResponse(
        prompt_tokens=tokenizer.count_messages(call.body["messages"]), **server.get_fields(call)
    )
    server.flags = ["--model", "openai:served", "--base-url", f"{server.url}/v1"]
    server.flags += ["--window", str(WINDOW_TOKENS), "--tokenizer", SMALL_MODEL]
    yield server
    server.close()


@pytest.fixture
def run_chat(cli, monkeypatch):
    """Run `leadline chat` in-process on piped text. With --json, `rows` is the parsed output."""

    def run(text, *arguments):
        data = text if isinstance(text, bytes) else text.encode()
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
        result = cli("chat", *arguments)
        if "--json" in arguments:
            result.rows = [json.loads(line) for line in result.out.splitlines()]
        return result

    return run
