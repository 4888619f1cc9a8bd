"""Store each chat as an append-only JSON Lines file under LEADLINE_HOME.

A record is one line, committed when its newline is on disk. A crash or a full disk can therefore
lose only the record being written.
"""

import json
import logging
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from leadline.chat.transcript import Transcript, Turn
from leadline.context.history.fitting import HistorySummary
from leadline.core.errors import DamagedFileError, InputError
from leadline.core.paths import acquire_file_lock, create_private_file, get_data_directory
from leadline.core.serialization import (
    DECODE_ERRORS,
    build_version_error,
    from_builtins,
    to_builtins,
)

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_CHAT_NAME = re.compile(r"\w[\w .-]{0,59}")
_SUFFIX = ".jsonl"


@dataclass(frozen=True, slots=True)
class ChatConfig:
    """The documents and model of a chat. API keys, passwords and labels are never stored.

    `had_password` records that the user chose to save a chat about password-protected documents.
    """

    paths: tuple[str, ...] = ()
    sources: tuple[str, ...] | None = None
    encoding: str | None = None
    model: str | None = None
    endpoint: str | None = None
    base_url: str | None = None
    window_tokens: int | None = None
    tokenizer: str | None = None
    store: str | None = None
    had_password: bool = False


@dataclass(frozen=True, slots=True)
class ChatListing:
    """One entry of `chat --list`. `opening` is the first question; `problem` is a load error."""

    name: str
    updated: str
    turns: int = 0
    opening: str = ""
    paths: tuple[str, ...] = ()
    problem: str | None = None


class ChatFile:
    """A chat's file, locked by one process at a time. The first `save` creates it."""

    def __init__(self, name: str) -> None:
        if not _CHAT_NAME.fullmatch(name):
            raise InputError(
                f"{name!r} cannot name a chat. Use up to 60 letters, digits, spaces or dashes."
            )
        self.name = name
        self.path = get_data_directory("chats") / f"{name}{_SUFFIX}"
        self._lock_path = self.path.with_name(f".{name}.lock")
        self._lock_stack: ExitStack | None = None
        self._size_bytes = self._turn_count = 0
        self._state: dict[str, Any] = {}

    @classmethod
    def create(cls, name: str | None = None) -> ChatFile:
        """Create a chat with a generated name, or with `name`, which is reserved immediately."""
        if name is not None:
            chat_file = cls(name)
            chat_file._reserve_name()
            return chat_file
        while (chat_file := cls(f"{datetime.now():%Y-%m-%d}-{secrets.token_hex(2)}")).path.exists():
            pass
        return chat_file

    @classmethod
    def open_existing(cls, name: str | None) -> ChatFile:
        """Open the chat `name`, or the most recently modified one if `name` is None."""
        if name is None:
            name = next((path.stem for path in _list_chat_paths()), None)
        if name is None or not (chat_file := cls(name)).path.is_file():
            missing = "There is no saved chat" + (f" named {name}" if name else "")
            raise InputError(f"{missing}. See: leadline chat --list", kind="unknown_chat")
        return chat_file

    @property
    def is_on_disk(self) -> bool:
        """Whether this object has loaded or written any record."""
        return bool(self._size_bytes)

    def load(self) -> tuple[ChatConfig, Transcript]:
        self._acquire_lock()
        config, transcript, self._size_bytes = _read_chat_file(self.path)
        self._state, self._turn_count = _serialize_state(config, transcript), len(transcript.turns)
        return config, transcript

    def save(self, config: ChatConfig, transcript: Transcript) -> None:
        """Append the unsaved records. After an OSError, the next call retries them."""
        if not self.path.exists():  # Rewrite a file that was deleted externally.
            self._size_bytes, self._turn_count, self._state = 0, 0, {}
        state = _serialize_state(config, transcript)
        records: list[dict[str, Any]] = [] if self._size_bytes else [{"version": FORMAT_VERSION}]
        records += [{key: value} for key, value in state.items() if value != self._state.get(key)]
        records += [{"turn": to_builtins(turn)} for turn in transcript.turns[self._turn_count :]]
        if not records:
            return
        if self._lock_stack is None:
            self._reserve_name()
        data = "".join(f"{json.dumps(record)}\n" for record in records).encode()
        try:
            with create_private_file(self.path).open("r+b") as file:
                file.truncate(self._size_bytes)
                file.seek(self._size_bytes)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            if not self._size_bytes:  # An empty file would take the name, and be the latest chat.
                self.path.unlink(missing_ok=True)
            raise
        self._size_bytes += len(data)
        self._turn_count, self._state = len(transcript.turns), state

    def delete(self) -> None:
        self._acquire_lock()
        self.path.unlink(missing_ok=True)
        self.close()

    def close(self) -> None:
        if self._lock_stack:
            self._lock_stack.close()
            self._lock_stack = None
            if not self.path.exists():
                with suppress(OSError):
                    self._lock_path.unlink()

    def _acquire_lock(self) -> None:
        if self._lock_stack is None:
            message = f"The chat {self.name} is open in another terminal. Exit it there first."
            error, lock_stack = InputError(message, kind="chat_in_use"), ExitStack()
            lock_stack.enter_context(acquire_file_lock(self._lock_path, busy_error=error))
            self._lock_stack = lock_stack

    def _reserve_name(self) -> None:
        self._acquire_lock()
        if self.path.exists():
            self.close()
            raise InputError(f"A chat named {self.name} exists. Resume it, or choose another name.")


def iter_chat_listings() -> Iterator[ChatListing]:
    """Yield the saved chats, most recently modified first."""
    for path in _list_chat_paths():
        updated = datetime.fromtimestamp(path.stat().st_mtime).isoformat(" ", "minutes")
        try:
            config, transcript, _ = _read_chat_file(path)
        except (InputError, OSError) as error:
            yield ChatListing(path.stem, updated, problem=str(error))
        else:
            question = transcript.turns[0].question if transcript.turns else ""
            yield ChatListing(path.stem, updated, len(transcript.turns), question, config.paths)


def _list_chat_paths() -> list[Path]:
    paths = get_data_directory("chats").glob(f"*{_SUFFIX}")
    return sorted(paths, key=lambda path: path.stat().st_mtime_ns, reverse=True)


def _serialize_state(config: ChatConfig, transcript: Transcript) -> dict[str, Any]:
    summary = {"summary": to_builtins(transcript.summary)} if transcript.summary else {}
    return {"setting": to_builtins(config), "pins": list(transcript.pins), **summary}


def _read_chat_file(path: Path) -> tuple[ChatConfig, Transcript, int]:
    """Return the config, the transcript, and the size in bytes of the complete records."""
    data = path.read_bytes()
    size_bytes = data.rfind(b"\n") + 1
    config, transcript = ChatConfig(), Transcript()
    version: object = FORMAT_VERSION
    for number, line in enumerate(data[:size_bytes].splitlines(), 1):
        try:
            record = json.loads(line)
            if number == 1:
                version = record["version"]
            elif "turn" in record:
                transcript.turns.append(from_builtins(Turn, record["turn"]))
            elif "pins" in record:
                transcript.pins = from_builtins(list[str], record["pins"])
            elif "summary" in record:
                transcript.summary = from_builtins(HistorySummary, record["summary"])
            else:
                config = from_builtins(ChatConfig, record["setting"])
        except DECODE_ERRORS as error:
            raise DamagedFileError(
                f"Line {number} of {path} is damaged. Remove that line, or delete the chat."
            ) from error
        if version != FORMAT_VERSION:
            hint = "Use the version of Leadline that wrote it."
            raise build_version_error(path, version, FORMAT_VERSION, hint=hint)
    return config, transcript, size_bytes


class ChatAutosaver:
    """Saves after every change. A failed save causes a warning, and does not end the chat."""

    def __init__(
        self, chat_file: ChatFile, config: ChatConfig, transcript: Transcript, *, is_enabled: bool
    ) -> None:
        self.chat_file, self.is_enabled = chat_file, is_enabled
        self.config, self.transcript = config, transcript
        self.has_unsaved_changes = False

    @property
    def name(self) -> str | None:
        """The saved chat's name, or None if saving is disabled or has not started."""
        return self.chat_file.name if self.is_enabled and self.chat_file.is_on_disk else None

    def save_changes(self, warn: Callable[[str], None]) -> None:
        if not (self.name or (self.is_enabled and (self.transcript.turns or self.transcript.pins))):
            return
        try:
            self.chat_file.save(self.config, self.transcript)
        except (OSError, InputError) as error:
            logger.info("Cannot save %s: %s", self.chat_file.path, error)
            if not self.has_unsaved_changes:
                warn(
                    f"The chat could not be saved ({error.strerror}). Check the free disk space; "
                    "saving is tried again after each message."
                    if isinstance(error, OSError)
                    else "The chat could not be saved, as another took its name. Use /save NAME."
                )
            self.has_unsaved_changes = True
        else:
            self.has_unsaved_changes = False

    def save_as(self, name: str | None) -> str:
        """Save under `name` and return it. The old file is deleted after the new one is written."""
        new_file = old_file = self.chat_file
        try:
            new_file = old_file if name in (None, old_file.name) else ChatFile.create(name)
            new_file.save(self.config, self.transcript)
        except OSError as error:
            if new_file is not old_file:
                new_file.close()
            raise InputError(
                f"The chat could not be saved ({error.strerror}). Free some disk space."
            ) from error
        self.chat_file, self.is_enabled, self.has_unsaved_changes = new_file, True, False
        if old_file is not new_file:
            if old_file.is_on_disk:
                old_file.delete()
            old_file.close()
        return new_file.name
