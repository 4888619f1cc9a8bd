"""Tests of `leadline chat` as a subprocess in a pseudo-terminal."""

import os
import re
import select
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from itertools import pairwise

import psutil
import pytest

from tests.answering.corpora import write_contract
from tests.cli.chat.conftest import WINDOW_TOKENS

pty = pytest.importorskip("pty")
resource = pytest.importorskip("resource")

RULE = "Always answer in French, and never mention prices."
UNMARKED_RULE = "Put the crate number first."
PROMPT = r"(?:\n|\r|\x1b\[\?2004h)> $"
CTRL_A, CTRL_C, CTRL_D, UP = "\x01", "\x03", "\x04", "\x1b[A"
# The child makes it the controlling terminal, so that Ctrl-C reaches it as a signal.
LAUNCH = (
    "import fcntl, signal, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0);"
    "signal.signal(signal.SIGINT, signal.default_int_handler);"
    "from leadline.cli.main import main; main()"
)


class Terminal:
    def __init__(self, *arguments):
        self._master, slave = pty.openpty()
        self.process = subprocess.Popen(
            [sys.executable, "-c", LAUNCH, "chat", *map(str, arguments)],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            env=os.environ
            | {
                "TERM": "xterm",
                "NO_COLOR": "1",
                "INPUTRC": os.devnull,
                "PYTHONIOENCODING": "utf-8:strict",
            },
        )
        os.close(slave)
        self.initial_output = self.send_keys("")

    def send_keys(self, keys, until=PROMPT):
        """Send `keys`, and return the output up to the pattern `until`, on one line."""
        # Python misses a signal that arrives just before it blocks on input, so wait for that.
        while keys == CTRL_C and psutil.Process(self.process.pid).status() == psutil.STATUS_RUNNING:
            pass
        os.write(self._master, keys.encode(errors="surrogateescape"))
        data = b""
        while not re.search(until, data.decode(errors="replace")):
            assert select.select([self._master], [], [], 60)[0], data
            data += os.read(self._master, 65536)
        return " ".join(data.decode(errors="replace").split())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)


@pytest.fixture
def open_terminal():
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(closing(Terminal(*arguments)))


def get_last_message(chat_server):
    return chat_server.completions[-1].body["messages"][-1]["content"]


def test_requirement_from_turn_1_is_in_prompt_at_turn_200(
    open_terminal, chat_server, tokenizer, tmp_path
):
    chat_server.get_fields = lambda call: {"chunks": ("La caisse ", "est au sec.")}
    chat = open_terminal(
        write_contract(tmp_path, 300), "--fast", "--budget", 300, *chat_server.flags
    )
    assert f"Pinned for the whole chat: “{RULE}”" in chat.send_keys(f"{UNMARKED_RULE} {RULE}\r")
    screens = [chat.send_keys(f"What does crate {number} weigh?\r") for number in range(2, 201)]
    assert re.search(r"turns 1\d\d-200 in view .* 1 pinned", screens[-1])
    assert "Turns 1-" in " ".join(screens)

    prompts = [call.body["messages"] for call in chat_server.completions]
    assert len(prompts) == 200
    assert "1400 kilos" in prompts[-1][-1]["content"]
    assert RULE not in [message["content"] for message in prompts[-1]]
    for messages, call in zip(prompts, chat_server.completions, strict=True):
        assert RULE in messages[0]["content"]
        assert UNMARKED_RULE in messages[1]["content"]
        assert tokenizer.count_messages(messages) + call.max_output_tokens <= WINDOW_TOKENS
    assert sum(b[: len(a) - 1] != a[:-1] for a, b in pairwise(prompts)) < 50
    chat.send_keys(CTRL_D, until="--resume")
    assert chat.process.wait() == 0


def test_line_editing_interrupt_and_crash_recovery(open_terminal, chat_server):
    chat = open_terminal("--name", "keys", *chat_server.flags)
    chat.send_keys(f"world?{CTRL_A}Hello \r")
    assert get_last_message(chat_server) == "Hello world?"
    chat.send_keys(f"{UP} Again?\r")
    assert get_last_message(chat_server) == "Hello world? Again?"
    chat.send_keys("\x1b[200~One line\ranother line\x1b[201~\r", until=r"(?s)tokens.*> $")
    assert get_last_message(chat_server) == "One line\nanother line"
    assert "/sources" in chat.send_keys("/he\t\r")
    chat.send_keys("never sent", until="never sent")
    assert "Ctrl-D" in chat.send_keys(CTRL_C)

    hang = {
        "chunks": ("Once upon ", "a time "),
        "before_end": lambda _: chat_server.is_closing.wait(),
    }
    chat_server.get_fields = lambda call: hang if "story" in get_last_message(chat_server) else {}
    chat.send_keys("Tell me a story\r", until="a time")
    assert "Stopped" in chat.send_keys(CTRL_C)
    assert "turns 1-5" in chat.send_keys("Go on\r")
    assert (
        chat_server.completions[-1].body["messages"][-2]["content"] == "Once upon a time (cut off)"
    )

    chat.send_keys("Never rhyme. Tell another story\r", until="a time")
    chat.process.send_signal(signal.SIGKILL)
    chat.process.wait()
    resumed = open_terminal("--resume", "keys")
    assert "5. Go on The answer." in resumed.initial_output
    assert "1. Never rhyme." in resumed.initial_output


def test_invalid_utf8_input_does_not_end_chat(open_terminal, chat_server):
    open_terminal(*chat_server.flags).send_keys(
        "\x1b[200~Gr\udcf6sse, bitte?\x1b[201~\r", until=r"(?s)tokens.*> $"
    )
    assert get_last_message(chat_server).endswith("sse, bitte?")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux to limit a file's size")
def test_full_disk_is_reported_and_save_is_retried(open_terminal, chat_server, run_chat, home):
    chat = open_terminal("--name", "full", *chat_server.flags)
    chat.send_keys("One?\r")
    _, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    size_bytes = (home / "chats/full.jsonl").stat().st_size
    resource.prlimit(chat.process.pid, resource.RLIMIT_FSIZE, (size_bytes + 20, hard_limit))
    assert "could not be saved" in chat.send_keys("Two?\r")
    assert run_chat("", "--list", "--json").rows[0]["chats"][0]["turns"] == 1
    resource.prlimit(chat.process.pid, resource.RLIMIT_FSIZE, (hard_limit, hard_limit))
    chat.send_keys("Three?\r")
    assert run_chat("", "--list", "--json").rows[0]["chats"][0]["turns"] == 3
