"""A LlamaIndex retriever over a `Corpus`."""

import asyncio
from functools import partial
from typing import Any

from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import (
    NodeRelationship,
    NodeWithScore,
    QueryBundle,
    RelatedNodeInfo,
    TextNode,
)

from leadline.documents.labels.policy import Labels, parse_labels
from leadline.documents.paths import Paths, parse_paths
from leadline.integrations.records import PassageRecord, retrieve_records
from leadline.retrieval import Corpus
from leadline.retrieval.metadata import MetadataFilter
from leadline.retrieval.snapshot import DEFAULT_BUDGET_TOKENS

# LlamaIndex puts all other metadata in the prompt, unless a node excludes it.
_PROMPT_KEYS = ("source", "page", "section", "why")


class LeadlineRetriever(BaseRetriever):  # type: ignore[misc]
    """Returns the passages of `corpus.search`, whose arguments these are, best first."""

    def __init__(
        self,
        corpus: Corpus,
        budget_tokens: int = DEFAULT_BUDGET_TOKENS,
        *,
        sources: Paths | None = None,
        labels: Labels = None,
        where: MetadataFilter | None = None,
        callback_manager: Any = None,
    ) -> None:
        super().__init__(callback_manager=callback_manager)
        self._retrieve_records = partial(
            retrieve_records,
            corpus,
            budget_tokens=budget_tokens,
            sources=None if sources is None else parse_paths(sources),
            labels=parse_labels(labels),
            where=where,
        )

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return list(map(_build_node, self._retrieve_records(query_bundle.query_str)))

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)


def _build_node(record: PassageRecord) -> NodeWithScore:
    metadata = record.metadata
    excluded_keys = [key for key in metadata if key not in _PROMPT_KEYS]
    node = TextNode(
        id_=record.id,
        text=record.text,
        metadata=metadata,
        start_char_idx=metadata["start"],
        end_char_idx=metadata["end"],
        excluded_llm_metadata_keys=excluded_keys,
        excluded_embed_metadata_keys=excluded_keys,
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=metadata["source"])},
    )
    return NodeWithScore(node=node, score=record.score)
