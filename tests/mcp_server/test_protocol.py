"""The command, through the SDK's own client."""

import asyncio
import os
import sys
import threading
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import leadline
from leadline.mcp_server import server
from leadline.mcp_server.catalog import MAX_INLINE_BYTES
from tests.conftest import SMALL_MODEL

# The command, with a tokenizer loader that waits for a file and writes to stdout in three ways.
NOISY_COMMAND = """
import os, sys, time
from leadline.cli.main import main
from leadline.mcp_server import service

def load_tokenizer(name, load=service.load_tokenizer):
    while not os.path.exists("release"):
        time.sleep(0.01)
    print("Downloading")
    os.write(1, b"A native library's banner")
    os.system("echo A child process")
    return load(name)

service.load_tokenizer = load_tokenizer
main()
"""


async def call_tool(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    return result.is_error, result.content[0].text


def test_subprocess_serves_before_indexing_and_writes_only_protocol(root, tmp_path):
    (root / "large.txt").write_text("The ferry leaves at dawn.\n" + " " * MAX_INLINE_BYTES)
    source_directory = str(Path(leadline.__file__).parents[1])
    parameters = StdioServerParameters(
        command=sys.executable,
        args=["-c", NOISY_COMMAND, "mcp", str(root), "--fast", "--tokenizer", SMALL_MODEL],
        env=os.environ | {"PYTHONPATH": source_directory},
        cwd=tmp_path,
    )
    messages = []

    async def record_message(message):
        messages.append(message)

    async def run_session():
        async with Client(parameters, mode="legacy", message_handler=record_message) as client:
            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == [
                *("list_documents", "get_outline", "search_documents"),
                *("read_document", "find_text", "verify_claims"),
            ]
            assert all(tool.annotations.read_only_hint and tool.description for tool in tools)
            assert tools[2].input_schema["properties"]["budget_tokens"]["default"] == 4000
            (tmp_path / "release").touch()
            while "Not indexed yet" in (await call_tool(client, "list_documents"))[1]:
                await asyncio.sleep(0.2)
            results = await asyncio.gather(
                call_tool(client, "search_documents", query="When does the ferry leave?"),
                call_tool(client, "read_document", source="../outside.txt"),
            )
            assert results[0][0] is False and "at dawn" in results[0][1]
            assert results[1][0] is True and "Call list_documents" in results[1][1]
            (root / "acme" / "note.txt").write_text("The gate is blue.")
            assert "gate is blue" in (await call_tool(client, "find_text", text="gate"))[1]

    asyncio.run(asyncio.wait_for(run_session(), 120))
    assert messages == []  # The client reports each line that is not JSON-RPC here.


def test_slow_call_is_a_tool_error_and_its_repetition_joins_it(monkeypatch):
    released, calls = threading.Event(), []

    class SlowService:
        def call_tool(self, arguments):
            calls.append(arguments)
            if arguments.tool_name == "find_text":
                raise KeyError("private text")
            released.wait()
            return "Done."

    async def run_session():
        async with Client(server.create_server(SlowService())) as client:
            with monkeypatch.context() as patch:
                patch.setattr(server, "CALL_TIMEOUT_S", 0.01)
                is_error, text = await call_tool(client, "list_documents")
            assert is_error and "Repeat it now" in text
            repetition = asyncio.create_task(call_tool(client, "list_documents"))
            is_error, text = await call_tool(client, "find_text", text="a")
            assert is_error and "KeyError" in text and "private" not in text
            await asyncio.sleep(0.05)
            released.set()
            assert await repetition == (False, "Done.")

    asyncio.run(run_session())
    assert [call.tool_name for call in calls] == ["list_documents", "find_text"]


@pytest.mark.parametrize("arguments", [[], ["-"], ["absent"]])
def test_invalid_paths_fail_before_serving(cli, arguments):
    result = cli("mcp", *arguments)
    assert (result.code, result.out) == (2, "")
    assert "files or directories" in result.err or "absolute path" in result.err


def test_missing_extra_names_its_install_command(cli, root, monkeypatch):
    monkeypatch.delitem(sys.modules, "leadline.mcp_server.server")
    monkeypatch.setitem(sys.modules, "mcp", None)
    result = cli("mcp", root)
    assert result.code == 2 and "leadline[mcp]" in result.err
