"""Open, list and delete saved chats, and merge a stored config with the command line's."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from leadline.chat.storage import ChatAutosaver, ChatConfig, ChatFile, iter_chat_listings
from leadline.chat.transcript import Transcript
from leadline.cli.output import print_json
from leadline.core.errors import InputError
from leadline.core.model import Model
from leadline.core.paths import clear_completion_cache
from leadline.engine.disk_folder import forget_prefixes
from leadline.report.chat import format_chat_listings

_STORE_LOGIN = re.compile(r"^([\w+]+://[^:/@]*):[^/]*@")
_STORE_SECRET = re.compile(r"(?<=[?&])\w*(?:password|secret)=[^&]*&?")


def merge_configs(stored_config: ChatConfig, cli_config: ChatConfig) -> ChatConfig:
    """Override `stored_config` with `cli_config`. A new model discards the old model's options."""
    model_config = cli_config if cli_config.model else stored_config
    # Files are indexed into a shared store only if both were specified together.
    is_same_store = not cli_config.store or _strip_password(cli_config.store) == stored_config.store
    keeps_documents = is_same_store and not cli_config.paths
    return ChatConfig(
        paths=_to_relative_paths(stored_config.paths) if keeps_documents else cli_config.paths,
        store=cli_config.store or (stored_config.store if keeps_documents else None),
        sources=cli_config.sources or stored_config.sources,
        encoding=cli_config.encoding or stored_config.encoding,
        model=model_config.model,
        endpoint=None if cli_config.model or cli_config.base_url else stored_config.endpoint,
        base_url=cli_config.base_url or model_config.base_url,
        window_tokens=cli_config.window_tokens or model_config.window_tokens,
        tokenizer=cli_config.tokenizer or model_config.tokenizer,
        had_password=stored_config.had_password,
    )


def build_stored_config(config: ChatConfig, model: Model) -> ChatConfig:
    """Return `config` with absolute paths, the resolved model, and no password in any URL."""
    endpoint = model.setup.endpoint
    if config.endpoint and config.endpoint != endpoint:
        raise InputError(
            f"This chat used {config.endpoint}, but {config.model} now resolves to {endpoint}. "
            "Pass --base-url, or pass --model to send the chat to the new endpoint."
        )
    provider, _, name = model.setup.model.partition(":")
    return replace(
        config,
        paths=_to_absolute_paths(config.paths),
        store=config.store and _strip_password(config.store),
        sources=config.sources and _to_absolute_paths(config.sources),
        model=f"local:{_resolve_local_name(name)}" if provider == "local" else model.setup.model,
        endpoint=endpoint,
        base_url=config.base_url and endpoint,
        tokenizer=config.tokenizer and _resolve_local_name(config.tokenizer),
    )


def _strip_password(url: str) -> str:
    return _STORE_SECRET.sub("", _STORE_LOGIN.sub(r"\1@", url)).rstrip("?&")


def _to_absolute_paths(paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(str(Path(path).absolute()) for path in paths)


def _resolve_local_name(name: str) -> str:
    """Return the absolute path of a file or directory, and a hub name unchanged."""
    return str(Path(name).absolute()) if Path(name).exists() else name


def _to_relative_paths(paths: Sequence[str]) -> tuple[str, ...]:
    """Make the `paths` inside the working directory relative to it."""
    working_directory = f"{Path.cwd()}{os.sep}"
    return tuple(path.removeprefix(working_directory) for path in paths)


def check_mutually_exclusive(flags: Mapping[str, object]) -> None:
    provided = [flag for flag, value in flags.items() if value]
    if len(provided) > 1:
        raise InputError(f"{provided[0]} and {provided[1]} are mutually exclusive. Pass only one.")


def list_chats(as_json: bool) -> int:
    chats = list(iter_chat_listings())
    if as_json:
        print_json({"chats": chats})
    else:
        print(*format_chat_listings(chats), sep="\n")
    return 0


def delete_chats(names: Sequence[str], as_json: bool) -> int:
    for chat_file in [ChatFile.open_existing(name) for name in dict.fromkeys(names)]:
        chat_file.delete()
    # The caches contain the chat's prompts and sweep responses, and are not keyed by chat.
    forget_prefixes()
    clear_completion_cache()
    if as_json:
        print_json({"deleted": list(names)})
    else:
        print(f"Deleted {', '.join(names)}.")
    return 0


@contextmanager
def open_chat(
    cli_config: ChatConfig,
    model_loader: Callable[..., Model],
    *,
    resume: str | None,
    latest: bool,
    name: str | None,
    no_save: bool,
    has_password: bool,
) -> Iterator[tuple[ChatAutosaver, Model, ChatConfig]]:
    """Lock a new or saved chat, and yield its autosaver, its model and its merged config."""
    if "-" in cli_config.paths:
        raise InputError("Standard input carries the conversation. Save the document to a file.")
    is_resuming = latest or resume is not None
    chat_file = ChatFile.open_existing(resume) if is_resuming else ChatFile.create(name)
    with closing(chat_file):
        stored, transcript = chat_file.load() if is_resuming else (ChatConfig(), Transcript())
        config = merge_configs(stored, cli_config)
        if config.sources and not (config.paths or config.store):
            raise InputError("--source needs documents to choose from. Pass their paths too.")
        should_save = not no_save
        if has_password and config.paths:
            # Responses quote password-protected text, so saving them requires an opt-in.
            should_save &= name is not None or stored.had_password
            config = replace(config, had_password=True)
        model = model_loader(
            config.model,
            base_url=config.base_url,
            window_tokens=config.window_tokens,
            tokenizer=config.tokenizer,
        )
        autosaver = ChatAutosaver(
            chat_file, build_stored_config(config, model), transcript, is_enabled=should_save
        )
        try:
            yield autosaver, model, config
        finally:
            autosaver.chat_file.close()  # /save may have moved it to another file.
