"""The candidates that compete for a token budget, and their greedy selection."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from leadline.core.document import LinkRelation, Passage
from leadline.core.model import TextCounter
from leadline.retrieval.ranking.chunks import Chunk

_LINK_BUDGET_FRACTION = 0.4


class Link(NamedTuple):
    """A link from the chunk `origin`. `name` is the clause or term that `relation` refers to."""

    origin: Chunk
    relation: LinkRelation
    name: str

    def annotate_passage(self, passage: Passage) -> Passage:
        reason = self.relation.format_reason(self.name)
        return replace(passage, why=reason, link_relation=self.relation)


class SelectionCandidate(NamedTuple):
    """Chunks that are selected together or not at all, by their rank or through a `link`.

    With `needs_context`, they also take the text without which they mislead.
    """

    chunks: tuple[Chunk, ...]
    score: float
    link: Link | None = None
    needs_context: bool = True

    @property
    def overridden_chunk(self) -> Chunk | None:
        link = self.link
        return link.origin if link and link.relation is LinkRelation.OVERRIDES else None


class TextTokenCounts:
    """Caches the token counts of `counter`."""

    def __init__(self, counter: TextCounter) -> None:
        self._counter = counter
        self._counts: dict[str, int] = {}

    def count_texts(self, texts: Sequence[str]) -> list[int]:
        if new := list({text for text in texts if text not in self._counts}):
            self._counts.update(zip(new, self._counter.count_texts(new), strict=True))
        return [self._counts[text] for text in texts]

    def count_passages(self, passages: Iterable[Passage]) -> int:
        return sum(self.count_texts([passage.text for passage in passages]))


class ChunkTokenCounts(dict[Chunk, int]):
    """Counts each text once, since most passages are one chunk."""

    def __init__(self, counter: TextCounter) -> None:
        self.texts = TextTokenCounts(counter)

    def count_chunks(self, chunks: Iterable[Chunk]) -> None:
        new = [chunk for chunk in chunks if chunk not in self]
        self.update(zip(new, self.texts.count_texts([chunk.text for chunk in new]), strict=True))

    def count_candidates(self, candidates: Iterable[SelectionCandidate]) -> None:
        self.count_chunks(chunk for candidate in candidates for chunk in candidate.chunks)

    def compute_tokens_per_char(self) -> float:
        return sum(self.values()) / sum(len(chunk.text) for chunk in self)


def select_chunks(
    candidates: Sequence[SelectionCandidate],
    token_counts: ChunkTokenCounts,
    budget_tokens: int,
    excluded: Collection[Chunk] = (),
    find_context: Callable[[Chunk], Sequence[Chunk]] = lambda _: (),
) -> dict[Chunk, SelectionCandidate]:
    """Select `candidates` greedily within `budget_tokens`, counting each chunk once.

    `find_context` returns the header or the amendment of a chunk. It runs only for one that fits.
    """
    selected: dict[Chunk, SelectionCandidate] = {}
    link_tokens = budget_tokens * _LINK_BUDGET_FRACTION
    for candidate in candidates:
        if candidate.link and candidate.link.origin not in selected:
            continue
        max_tokens = min(budget_tokens, link_tokens) if candidate.link else budget_tokens
        new = [chunk for chunk in candidate.chunks if chunk not in selected]
        cost_tokens = sum(token_counts[chunk] for chunk in new)
        if cost_tokens > max_tokens or any(chunk in excluded for chunk in new):
            continue
        context = [c for chunk in new if candidate.needs_context for c in find_context(chunk)]
        if context := [c for c in dict.fromkeys(context) if c not in selected and c not in new]:
            token_counts.count_chunks(context)
            cost_tokens += sum(token_counts[chunk] for chunk in context)
            if cost_tokens > max_tokens:
                continue
        link_tokens -= cost_tokens if candidate.link else 0
        budget_tokens -= cost_tokens
        selected |= dict.fromkeys(new + context, candidate)
        if candidate.overridden_chunk:  # Annotate a chunk that was selected by rank too.
            selected |= {c: candidate._replace(score=selected[c].score) for c in candidate.chunks}
    return selected
