"""Convert a search's passages to the text and metadata that a framework's document holds."""

from typing import Any, NamedTuple

from leadline.core.document import Passage, Validity
from leadline.documents.labels.policy import Labels
from leadline.documents.paths import Paths
from leadline.retrieval import Corpus
from leadline.retrieval.metadata import MetadataFilter
from leadline.tokens import DEFAULT_TOKENIZER, load_tokenizer

# Many pipelines send a model only the text, which must not pass for the text in force.
_VALIDITY_PREFIXES: dict[Validity | None, str] = {
    Validity.SUPERSEDED: "(Superseded, not in force)\n",
    Validity.DRAFT: "(Draft, not in force)\n",
}


class PassageRecord(NamedTuple):
    id: str
    text: str
    metadata: dict[str, Any]
    score: float


def retrieve_records(
    corpus: Corpus,
    query: str,
    budget_tokens: int,
    sources: Paths | None,
    labels: Labels,
    where: MetadataFilter | None,
) -> list[PassageRecord]:
    """Search `corpus`. A passage's fields replace the document's metadata of the same name."""
    snapshot = corpus.create_snapshot(sources, labels, where=where)
    evidence = snapshot.retrieve(query, budget_tokens, load_tokenizer(DEFAULT_TOKENIZER))
    return [
        PassageRecord(
            id=f"{passage.source}#{passage.start}-{passage.end}",
            text=_VALIDITY_PREFIXES.get(passage.validity, "") + passage.text,
            metadata={**snapshot.get_metadata(passage.source), **_list_fields(passage)},
            score=passage.score,
        )
        for passage in evidence.passages
    ]


def _list_fields(passage: Passage) -> dict[str, Any]:
    fields = {
        "source": passage.source,
        "start": passage.start,
        "end": passage.end,
        "page": passage.page,
        "page_end": passage.page_end,
        "section": passage.section,
        "score": passage.score,
        "why": passage.why,
        "validity": passage.validity and passage.validity.value,
        "also_in": list(passage.also_in) or None,
    }
    return {name: value for name, value in fields.items() if value is not None}
