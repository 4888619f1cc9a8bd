"""The read-eval-print loop of `leadline chat`: input, slash commands and output."""

import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from leadline.chat.session import Chat
from leadline.chat.storage import ChatAutosaver
from leadline.cli.output import ProgressLine, print_error, print_json
from leadline.core.errors import InputError, LeadlineError
from leadline.core.serialization import to_builtins
from leadline.documents.readers.base import DocumentParseError, InputFile
from leadline.report.chat import ChatView
from leadline.text.numerals import format_count

_PROMPT, _CONTINUATION_PROMPT = "> ", ". "
_RESUME_PREVIEW_TURNS = 2
_EXIT_INCOMPLETE = 1


def read_piped_messages() -> Iterator[str]:
    """Yield one message per line, lazily, so that a program can wait for each response."""
    lines: list[str] = []
    for line in _read_stdin_lines():
        lines.append(line)
        if not lines[-1].endswith("\\"):
            yield _join_continued_lines(lines)
            lines = []
    yield _join_continued_lines(lines)


def read_interactive_messages(history: Iterable[str], commands: Sequence[str]) -> Iterator[str]:
    """Yield messages from the terminal until Ctrl-D. Ctrl-C discards the current input."""
    sys.stdin.reconfigure(errors="replace")  # type: ignore[union-attr]
    with suppress(ImportError):  # Windows has no readline; its console edits lines itself.
        _configure_readline(history, commands)
    while True:
        try:
            lines = [_read_input(_PROMPT)]
            while lines[-1].endswith("\\"):
                lines.append(_read_input(_CONTINUATION_PROMPT))
        except KeyboardInterrupt:
            print("\n(Ctrl-D or /exit leaves the chat)", file=sys.stderr)
        except EOFError:
            print(file=sys.stderr)
            return
        else:
            yield _join_continued_lines(lines)


def _read_input(prompt: str) -> str:
    if sys.stdout.isatty():
        return input(prompt)
    print(prompt, end="", file=sys.stderr, flush=True)
    return input()


def _join_continued_lines(lines: Sequence[str]) -> str:
    return "\n".join([*(line[:-1] for line in lines[:-1]), *lines[-1:]]).strip()


def _configure_readline(history: Iterable[str], commands: Sequence[str]) -> None:
    import readline

    def complete(text: str, state: int) -> str | None:
        matches = [name for name in commands if text and name.startswith(text)]
        return matches[state] if state < len(matches) else None

    for message in history:
        readline.add_history(message.replace("\0", ""))
    readline.set_completer(complete)
    readline.set_completer_delims("")
    if "libedit" in (readline.__doc__ or ""):
        readline.parse_and_bind("bind ^I rl_complete")
    else:
        readline.parse_and_bind("tab: complete")
        # Python disables this by default, which would send each pasted line as a message.
        readline.parse_and_bind("set enable-bracketed-paste on")


def _read_stdin_lines() -> Iterator[str]:
    """Detect the encoding of a file. A pipe is read incrementally, so it must be UTF-8."""
    try:
        if sys.stdin.buffer.seekable():
            text = InputFile(sys.stdin.buffer.read(), ".txt").decode_text()
            yield from text.rstrip("\x1a").split("\n")
        else:
            yield from (data.decode("utf-8-sig").rstrip("\r\n") for data in sys.stdin.buffer)
    except DocumentParseError, UnicodeDecodeError:
        raise InputError("Standard input is not UTF-8. Save the messages as UTF-8.") from None


COMMAND_HELP = (
    ("/pin [TEXT]", "Keep TEXT in every prompt, word for word. Alone, list the pins"),
    ("/unpin NUMBER", "Remove a pin, or all"),
    ("/sources [NUMBER]", "The passages behind the last reply, or one of them in full"),
    ("/history", "Show the conversation so far"),
    ("/save [NAME]", "Save the chat now, or give it a name"),
    ("/help", "Show this list"),
    ("/exit", "Leave, as Ctrl-D does"),
)
COMMAND_NAMES = [usage.split()[0] for usage, _ in COMMAND_HELP]
_KEY_HELP = (
    ("Ctrl-C", "Stop a reply, or discard the line"),
    ("\\", "At the end of a line, go on to another"),
    ("//", "Start a message with a slash"),
)
_ALIASES = {"/pins": "/pin", "/quit": "/exit", "/q": "/exit", "/bye": "/exit", "/?": "/help"}
_COMMAND = re.compile(r"(/[\w?]+)(?:\s+(.*))?", re.DOTALL)

CommandResult = tuple[dict[str, Any], Callable[[ChatView], None]]
"""A command's JSON result, and a function that renders it in the terminal."""


def parse_slash_command(message: str) -> tuple[str, str] | None:
    """Return the command's name and argument, or None for a message or a path such as /tmp/a."""
    if not (match := _COMMAND.fullmatch(message)):
        return None
    name = _ALIASES.get(match[1].lower(), match[1].lower())
    if name not in COMMAND_NAMES:
        raise InputError(f"There is no command {match[1]}. See /help, or start with // to send it.")
    return name, match[2] or ""


def format_resume_hint(name: str) -> str:
    return f"Saved as {name}. Resume it with: leadline chat --resume {shlex.quote(name)}"


def run_slash_command(
    name: str, argument: str, chat: Chat, autosaver: ChatAutosaver
) -> CommandResult:
    pins = chat.pins
    match name:
        case "/pin" if argument:
            notice = pins.add_pin(argument)
            return {"pins": pins.texts}, lambda view: view.print_info(notice)
        case "/pin":
            return {"pins": pins.texts}, lambda view: view.print_pins(pins.texts)
        case "/unpin":
            removed = ", ".join(f"“{text}”" for text in pins.remove_pins(argument.lower()))
            notice = f"Unpinned {removed or 'nothing'}"
            return {"pins": pins.texts}, lambda view: view.print_info(notice)
        case "/sources":
            return _run_sources_command(argument, chat)
        case "/history":
            turns = chat.get_visible_turns()
            rows = [{"turn": t.number, "question": t.question, "answer": t.response} for t in turns]
            return {"turns": rows}, lambda view: view.print_turns(turns)
        case "/save":
            chat_name = autosaver.save_as(argument or None)
            return {"chat": chat_name}, lambda view: view.print_info(format_resume_hint(chat_name))
    return {"commands": dict(COMMAND_HELP)}, lambda view: view.print_table(COMMAND_HELP + _KEY_HELP)


def _run_sources_command(argument: str, chat: Chat) -> CommandResult:
    if not (passages := chat.get_last_passages()):
        notice = (
            "No passages have been sent yet."
            if chat.has_documents
            else "This chat has no documents."
        )
        return {"passages": []}, lambda view: view.print_info(notice)
    entries = [(number, *pair) for number, pair in enumerate(passages, 1)]
    entries = [entry for entry in entries if not argument or str(entry[0]) == argument.strip("[]")]
    if not entries:
        raise InputError(f"There is no passage {argument}. Use a number from 1 to {len(passages)}.")
    rows = [
        {"number": number, "cited": reference.is_cited, "changed": passage is None}
        | (to_builtins(passage) if passage else {})
        for number, reference, passage in entries
    ]
    return {"passages": rows}, lambda view: view.print_sources(entries, in_full=bool(argument))


class ChatRepl:
    def __init__(self, autosaver: ChatAutosaver, progress: ProgressLine, *, as_json: bool) -> None:
        self._autosaver, self._progress, self._as_json = autosaver, progress, as_json
        self._view = ChatView()
        self._is_interactive = sys.stdin.isatty()
        self._is_streaming = False
        self._notices: list[str] = []

    def on_notice(self, notice: str) -> None:
        # Save first, so that an announced pin survives a crash during the response.
        self._autosaver.save_changes(self._emit_warning)
        self._emit_warning(notice)

    def report_progress(self, description: str, done: int, total: int) -> None:
        if not self._is_streaming:
            self._progress(description, done, total)

    def run(self, chat: Chat) -> int:
        """Process all messages and return the exit code. Piped input stops at the first error."""
        exit_code = 0
        try:
            for message in filter(None, self._read_messages(chat)):
                try:
                    if (code := self._handle_message(message, chat)) is None:
                        break
                    exit_code = max(exit_code, 0 if self._is_interactive else code)
                except KeyboardInterrupt:
                    if not self._is_interactive:
                        raise
                    self._emit_warning("Stopped. The chat goes on; Ctrl-D leaves it.")
                    self._print_json({"status": "stopped"})
                except LeadlineError as error:
                    self._report_error(error)
                    if not self._is_interactive:
                        return error.exit_code
                self._autosaver.save_changes(self._emit_warning)
        finally:
            self._save_on_exit()
        return max(exit_code, _EXIT_INCOMPLETE * self._autosaver.has_unsaved_changes)

    def _read_messages(self, chat: Chat) -> Iterable[str]:
        turns = chat.get_visible_turns()
        if not self._is_interactive:
            if self._autosaver.config.had_password and not self._autosaver.is_enabled:
                self._emit_warning("With a password, a chat is saved only on --name or /save.")
            return read_piped_messages()
        if not self._as_json:
            config = self._autosaver.config
            about = f" about {format_count(len(chat.source_names), 'file')}" * chat.has_documents
            unsaved = "" if self._autosaver.is_enabled else " It is not saved unless you /save."
            self._view.print_info(
                f"A chat with {config.model}{about}. /help lists the commands.{unsaved}"
            )
            self._view.print_turns(turns[-_RESUME_PREVIEW_TURNS:])
            if chat.pins.texts:
                self._view.print_info("Pinned:")
                self._view.print_pins(chat.pins.texts)
        return read_interactive_messages((turn.question for turn in turns), COMMAND_NAMES)

    def _handle_message(self, message: str, chat: Chat) -> int | None:
        """Process `message` and return its exit code, or None for /exit."""
        if not (command := parse_slash_command(message)):
            return self._send_message(message[1:] if message.startswith("//") else message, chat)
        if command[0] == "/exit":
            return None
        result, render_result = run_slash_command(*command, chat, self._autosaver)
        self._autosaver.save_changes(self._emit_warning)
        self._print_json({"command": command[0][1:], **result})
        if not self._as_json:
            render_result(self._view)
        return 0

    def _send_message(self, message: str, chat: Chat) -> int:
        try:
            response = chat.send_message(message, self._stream_text)
        finally:
            has_streamed, self._is_streaming = self._is_streaming, False
            self._progress.clear()
            self._view.answer_view.end_stream()
        self._autosaver.save_changes(self._emit_warning)
        state = {"pins": chat.pins.texts, "chat": self._autosaver.name}
        self._print_json(response.to_json() | state)
        if not self._as_json:
            self._view.print_response(
                response, with_text=not has_streamed, has_documents=chat.has_documents
            )
        return _EXIT_INCOMPLETE * (response.answer.status == "incomplete")

    def _stream_text(self, text: str) -> None:
        if not self._as_json:
            self._is_streaming = True
            self._progress.clear()
            self._view.answer_view.stream_text(text)

    def _emit_warning(self, notice: str) -> None:
        self._progress.clear()
        if self._as_json:
            self._notices.append(notice)
        else:
            self._view.print_warning(notice)

    def _print_json(self, result: dict[str, Any]) -> None:
        if self._as_json:
            print_json({**result, "notices": self._notices})
            self._notices = []

    def _report_error(self, error: LeadlineError) -> None:
        if self._as_json:
            message = " ".join(str(error).split())
            self._print_json({"error": {"kind": error.kind, "message": message}})
        else:
            print_error(error, as_json=False)

    def _save_on_exit(self) -> None:
        autosaver = self._autosaver
        autosaver.save_changes(self._emit_warning)
        if autosaver.has_unsaved_changes:
            self._report_error(InputError("The last turns were not saved. Check the disk space."))
        elif autosaver.name and not self._as_json:
            print(format_resume_hint(autosaver.name), file=sys.stderr)
