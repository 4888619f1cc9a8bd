"""`leadline chat`."""

from typing import Annotated, Literal

from leadline.cli.options import AnswerOptions, CorpusOptions, ModelOptions, OutputOptions
from leadline.cli.output import ProgressLine
from leadline.cli.parameters import Subset, declare_argument, declare_flag, declare_option


class _Options(AnswerOptions):
    paths: list[str] | None = declare_argument("[PATH...]", "Files or directories, if any.")
    resume: str | None = declare_option("--resume", "NAME", "Resume a saved chat.")
    latest: bool = declare_flag("--continue -c", "Resume the latest chat.")
    name: str | None = declare_option("--name", "NAME", "Save a new chat under this name.")
    no_save: bool = declare_flag("--no-save", "Save nothing of this conversation.")
    list_chats: bool = declare_flag("--list", "List the saved chats.")
    delete: list[str] | None = declare_option(
        "--delete", "NAME", "Delete a saved chat. Repeatable."
    )
    memory: Literal["retrieve", "summary", "window"] = declare_option(
        "--memory",
        None,
        "Search the turns that leave the window, summarize them, or drop them.",
        "retrieve",
    )
    history_tokens: int | None = declare_option("--history", "TOKENS", "Budget for earlier turns.")


def run(
    options: _Options,
    model_options: Annotated[ModelOptions, Subset(exclude=["concurrency"])],
    corpus_options: CorpusOptions,
    output: OutputOptions,
) -> int:
    """Hold a conversation that never overflows, about documents or not."""
    from leadline.answering.reader_requests import has_local_engine
    from leadline.answering.settings import AskSettings
    from leadline.chat.session import Chat
    from leadline.chat.storage import ChatConfig
    from leadline.cli import saved_chats
    from leadline.cli.chat_repl import ChatRepl
    from leadline.models import DEFAULT_MODEL
    from leadline.retrieval.stores import split_paths_and_url

    actions = {"--list": options.list_chats, "--delete": options.delete}
    resumption = {"--resume": options.resume, "--continue": options.latest}
    saved_chats.check_mutually_exclusive({**resumption, **actions, "--name": options.name})
    saved_chats.check_mutually_exclusive({"--name": options.name, "--no-save": options.no_save})
    saved_chats.check_mutually_exclusive({**actions, "PATH": options.paths})
    if options.delete:
        return saved_chats.delete_chats(options.delete, output.as_json)
    if options.list_chats:
        return saved_chats.list_chats(output.as_json)
    paths, store = split_paths_and_url(options.paths or (), corpus_options.store)
    cli_config = ChatConfig(
        paths=tuple(paths),
        store=store,
        sources=tuple(corpus_options.sources or ()) or None,
        encoding=corpus_options.encoding,
        model=model_options.model,
        base_url=model_options.base_url,
        window_tokens=model_options.window_tokens,
        tokenizer=model_options.tokenizer,
    )
    chat_context = saved_chats.open_chat(
        cli_config,
        lambda name, **overrides: model_options.load_model(model=name, **overrides),
        resume=options.resume,
        latest=options.latest,
        name=options.name,
        no_save=options.no_save,
        has_password=corpus_options.password is not None,
    )
    with chat_context as (autosaver, model, config), ProgressLine() as progress:
        repl = ChatRepl(autosaver, progress, as_json=output.as_json)
        corpus = None
        if config.paths or config.store:
            corpus_options.store, corpus_options.encoding = config.store, config.encoding
            corpus = corpus_options.open_corpus(config.paths, progress)
        progress.clear()
        settings = options.build_ask_options()
        settings |= {"sources": config.sources, "labels": corpus_options.labels}
        chat = Chat(
            model,
            corpus,
            AskSettings(**settings),
            transcript=autosaver.transcript,
            history_tokens=options.history_tokens,
            memory=options.memory,
            may_store=autosaver.is_enabled,
            may_generate=has_local_engine() or model.setup.model != DEFAULT_MODEL,
            on_notice=repl.on_notice,
            on_progress=repl.report_progress,
            confirm=options.confirm_sweep,
        )
        return repl.run(chat)
