"""`leadline mcp`."""

import os
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from leadline.cli.options import CorpusOptions, ModelOptions, OutputOptions
from leadline.cli.parameters import Subset, declare_argument
from leadline.core.errors import InputError, require_extra

if TYPE_CHECKING:
    from leadline.mcp_server.config import ServerConfig


class _Options(CorpusOptions):
    paths: list[str] | None = declare_argument(
        "PATH...",
        "The files or directories to serve. With --store, no path means the whole corpus.",
    )


def run(
    options: _Options,
    model_options: Annotated[ModelOptions, Subset(["tokenizer"])],
    output: OutputOptions,
) -> None:
    """Serve documents to an agent, as an MCP server on standard input and output."""
    import asyncio

    config = _build_config(options, model_options.tokenizer)
    with require_extra("mcp"):
        from leadline.mcp_server.server import serve_stdio
    if sys.stdin.isatty():
        print("Waiting for an MCP client, which should start this command.", file=sys.stderr)
    asyncio.run(serve_stdio(config))
    # A call may still be in native code, which crashes if the interpreter shuts down under it.
    if any(thread.daemon for thread in threading.enumerate()):
        sys.stderr.flush()
        os._exit(0)


def _build_config(options: _Options, tokenizer: str | None) -> ServerConfig:
    """Check what a client would otherwise see only as empty results."""
    from leadline.documents.labels.policy import parse_labels
    from leadline.mcp_server.config import ServerConfig
    from leadline.retrieval.ranking.models import NO_MODEL
    from leadline.retrieval.stores import split_paths_and_url
    from leadline.tokens import DEFAULT_TOKENIZER

    names, url = split_paths_and_url(options.paths or (), options.store)
    if not (names or url):
        raise InputError("No paths were given. Name the files or directories to serve.")
    # A client starts the command without a shell, which would expand "~".
    paths = [os.path.expanduser(name) for name in names]  # noqa: PTH111
    for path in [*paths, *(options.sources or () if paths else ())]:
        if path == "-" or not (Path(path).is_dir() or Path(path).is_file()):
            raise InputError(
                f"{path} is not a file or directory. Give an absolute path, since a client may "
                "start the server in any directory."
            )
    return ServerConfig(
        paths=paths,
        store=url,
        sources=options.sources or None,
        labels=sorted(parse_labels(options.labels)),
        ignore=not options.no_ignore,
        password=options.password,
        encoding=options.encoding,
        embedder=NO_MODEL if options.fast else options.embedder,
        reranker=NO_MODEL if options.fast else options.reranker,
        tokenizer=tokenizer or DEFAULT_TOKENIZER,
    )
