"""`DocumentService`: runs tool calls on the current files, and keeps their cursors."""

import logging
import secrets
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from leadline.mcp_server import arguments as schemas
from leadline.mcp_server.arguments import ToolArguments
from leadline.mcp_server.catalog import BackgroundCatalog
from leadline.mcp_server.config import ServerConfig
from leadline.mcp_server.context import ToolContext
from leadline.mcp_server.names import SourceNamer, ToolError
from leadline.mcp_server.results import ResultPage
from leadline.mcp_server.tools import finding, listing, reading, search, verification
from leadline.retrieval import Corpus
from leadline.retrieval.ranking.models import RankingModelConfig
from leadline.tokens import load_tokenizer

logger = logging.getLogger(__name__)

# A call waits for the indexer until it has run this long, and then uses the indexed files.
INDEXER_WAIT_S = 15.0
MAX_CURSORS = 128
_WARM_UP_QUERY_CHARS = 100
_HANDLERS: dict[type[ToolArguments], Callable[[ToolContext, Any], ResultPage]] = {
    schemas.ListArguments: listing.list_documents,
    schemas.OutlineArguments: listing.get_outline,
    schemas.SearchArguments: search.search_documents,
    schemas.ReadArguments: reading.read_document,
    schemas.FindArguments: finding.find_text,
    schemas.VerifyArguments: verification.verify_claims,
}


class _Cursor(NamedTuple):
    tool_name: str
    subject: str | None
    digests: dict[str, str | None]
    resume: Callable[[ToolContext], ResultPage]


class DocumentService:
    """The tools over the documents of `config`, without the protocol. Threads may share it."""

    def __init__(self, config: ServerConfig) -> None:
        self._config = config
        self._namer = SourceNamer(config.paths)
        self._opened: tuple[BackgroundCatalog, Corpus] | None = None
        self._open_lock = threading.Lock()
        self._cursors: OrderedDict[str, _Cursor] = OrderedDict()
        self._cursor_lock = threading.Lock()

    def warm_up(self) -> None:
        """Start indexing, and load the tokenizer and the ranking models."""
        try:
            context = self._create_context()
            if source := next(iter(context.digests), None):
                # A query in another language than the documents' would download a large model.
                text = context.snapshot.get_passage(source, 0, _WARM_UP_QUERY_CHARS).text
                query = " ".join(text.lower().split()) or source
                context.snapshot.retrieve(query, schemas.MIN_BUDGET_TOKENS, context.counter)
        except Exception as error:  # The first call fails likewise, and reports it to the client.
            logger.warning("Cannot prepare the documents: %s", error)

    def stop_indexer(self) -> None:
        if self._opened:
            self._opened[0].stop_indexer()

    def call_tool(self, arguments: ToolArguments) -> str:
        """Return the text of a tool's result.

        Raises:
            LeadlineError: An argument is invalid, or a model or the store fails.
        """
        context = self._create_context()
        if arguments.cursor:
            page = self._get_cursor(context, arguments).resume(context)
        else:
            page = _HANDLERS[type(arguments)](context, arguments)
        if (rest := page.continuation) is None:
            return page.text
        digests = {source: context.listed_sources.get(source) for source in rest.sources}
        key = secrets.token_hex(3)
        with self._cursor_lock:
            self._cursors[key] = _Cursor(
                arguments.tool_name, _get_subject(arguments), digests, rest.resume
            )
            if len(self._cursors) > MAX_CURSORS:
                self._cursors.popitem(last=False)
        return f'{page.text}\n{rest.description}. To continue, repeat the call with cursor="{key}".'

    def _get_cursor(self, context: ToolContext, arguments: ToolArguments) -> _Cursor:
        cursor = self._cursors.get(arguments.cursor.strip('"'))
        if cursor is None:
            problem = "The cursor is unknown or has expired"
        elif (cursor.tool_name, cursor.subject) != (arguments.tool_name, _get_subject(arguments)):
            problem = "The cursor belongs to a call with other arguments"
        elif any(context.listed_sources.get(s) != digest for s, digest in cursor.digests.items()):
            problem = "A document has changed since the cursor was issued"
        else:
            return cursor
        raise ToolError(f"{problem}. Repeat the call without cursor.")

    def _create_context(self) -> ToolContext:
        """Scan the files, and wait a limited time for those that are not indexed."""
        config, (catalog, corpus) = self._config, self._open_corpus()
        snapshot = corpus.create_snapshot(config.sources, config.labels)
        counter = load_tokenizer(config.tokenizer)
        context = ToolContext(config, corpus, snapshot, self._namer, counter, True)
        if context.pending_sources:
            catalog.wait_for_indexer(INDEXER_WAIT_S, is_from_start=bool(context.digests))
            snapshot.refresh()
        return ToolContext(config, corpus, snapshot, self._namer, counter, catalog.has_label_rules)

    def _open_corpus(self) -> tuple[BackgroundCatalog, Corpus]:
        with self._open_lock:
            if self._opened is None:
                catalog = BackgroundCatalog(self._config)
                models = RankingModelConfig(self._config.embedder, self._config.reranker)
                self._opened = catalog, Corpus(catalog, models)
            return self._opened


def _get_subject(arguments: ToolArguments) -> str | None:
    """Return the required argument. A continuation need not repeat the optional ones."""
    return next(
        filter(None, (getattr(arguments, k, None) for k in ("source", "query", "text"))), None
    )
