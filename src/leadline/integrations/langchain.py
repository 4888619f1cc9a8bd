"""A LangChain retriever over a `Corpus`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from pydantic import ConfigDict

from leadline.core.errors import InputError
from leadline.integrations.records import retrieve_records
from leadline.retrieval import Corpus
from leadline.retrieval.snapshot import DEFAULT_BUDGET_TOKENS

_OPTION_NAMES = ("budget_tokens", "sources", "labels", "where")


class LeadlineRetriever(BaseRetriever):  # type: ignore[misc]
    """Returns the passages of `corpus.search`, best first.

    The other fields are its arguments. `invoke` and `ainvoke` take them too, for one call.
    """

    # A misspelled filter must not be ignored.
    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    corpus: Corpus
    budget_tokens: int = DEFAULT_BUDGET_TOKENS
    sources: str | Path | Sequence[str | Path] | None = None
    labels: str | frozenset[str] | None = None
    where: dict[str, Any] | None = None

    def _get_relevant_documents(
        self, query: str, *, run_manager: object = None, **options: Any
    ) -> list[Document]:
        options.pop("verbose", None)  # `invoke` passes on its own argument.
        if unknown := sorted(options.keys() - _OPTION_NAMES):
            raise InputError(f"`{unknown[0]}` is no option. Use {', '.join(_OPTION_NAMES)}.")
        defaults = {name: getattr(self, name) for name in _OPTION_NAMES}
        records = retrieve_records(self.corpus, query, **defaults | options)
        return [Document(record.text, id=record.id, metadata=record.metadata) for record in records]

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: object = None, **options: Any
    ) -> list[Document]:
        return await asyncio.to_thread(self._get_relevant_documents, query, **options)
