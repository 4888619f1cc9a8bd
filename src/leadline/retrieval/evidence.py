"""Select the best chunks and their links within a token budget, and merge them into passages."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from leadline.core.document import OmittedCounts, Passage
from leadline.core.model import TextCounter
from leadline.retrieval.chunk_lookup import ChunkLookup
from leadline.retrieval.copies import (
    CopyFinder,
    get_status_rank,
    list_identical_files,
    select_preferred_file,
)
from leadline.retrieval.families.full_text import mark_full_text, read_distinct_documents
from leadline.retrieval.families.marking import mark_passage, order_versions
from leadline.retrieval.families.overrides import OverrideIndex
from leadline.retrieval.index.view import CorpusEntry, CorpusView
from leadline.retrieval.link_expansion import LinkExpander
from leadline.retrieval.passage_groups import DuplicateFilter, PassageGroup, build_groups
from leadline.retrieval.ranking.chunks import Chunk, build_chunks
from leadline.retrieval.ranking.models import NO_MODEL, RankingModelConfig
from leadline.retrieval.ranking.ranker import Ranking
from leadline.retrieval.scoping.types import DocumentSelection
from leadline.retrieval.selection import (
    ChunkTokenCounts,
    SelectionCandidate,
    TextTokenCounts,
    select_chunks,
)
from leadline.retrieval.table_expansion import TableExpander

# Enough candidates to fill the budget, even with long tokens and long chunks.
_CANDIDATE_CHARS_PER_TOKEN = 7
_EXTRA_CANDIDATES = 24
_MAX_REFILLS = 6
_MAX_COMPARED_FILES = 24
_CHUNK_SCORE_COUNT = 24
_OBSOLETE_WEIGHT = 0.3
_NO_MODELS = RankingModelConfig(NO_MODEL, NO_MODEL)
_DEFAULT_TOKENS_PER_CHAR = 0.25


class ChunkScore(NamedTuple):
    """The score of one ranked chunk, which a merged passage does not show."""

    source: str
    start: int
    end: int
    score: float


@dataclass(frozen=True, slots=True)
class Evidence:
    """Passages, best first. `left_out` counts the other chunks, and estimates their tokens.

    `chunk_scores` has the best chunks of the ranking, and is empty for the full text.
    """

    passages: list[Passage]
    tokens: int
    is_full_text: bool
    left_out: OmittedCounts
    has_match: bool = True
    selection: DocumentSelection = field(default_factory=DocumentSelection)
    chunk_scores: tuple[ChunkScore, ...] = ()

    @property
    def status(
        self,
    ) -> Literal["found", "whole", "no_match", "over_budget", "nothing_permitted", "not_found"]:
        if self.selection.is_not_found:
            return "not_found"
        if self.is_full_text:
            return "whole" if self.passages else "nothing_permitted"
        if self.passages:
            return "found"
        return "over_budget" if self.has_match else "no_match"

    def filter_by_score(self, min_score_fraction: float, counter: TextCounter) -> Self:
        """Drop the passages that score below `min_score_fraction` of the best one."""
        min_score = min_score_fraction * max((p.score for p in self.passages), default=0)
        retained = [passage for passage in self.passages if passage.score >= min_score]
        counts = counter.count_texts([p.text for p in self.passages if p.score < min_score])
        omitted = OmittedCounts(
            self.left_out.passages + len(counts), self.left_out.tokens + sum(counts)
        )
        return replace(self, passages=retained, tokens=self.tokens - sum(counts), left_out=omitted)


def select_evidence(
    view: CorpusView,
    ranking: Ranking | None,
    counter: TextCounter,
    budget_tokens: int,
    models: RankingModelConfig = _NO_MODELS,
) -> Evidence:
    """Select passages from `ranking` whose token counts sum to at most `budget_tokens`."""
    if ranking is None:
        tokens = round(view.character_count * _DEFAULT_TOKENS_PER_CHAR)
        return Evidence([], 0, False, OmittedCounts(view.chunk_count, tokens), has_match=False)
    overrides = OverrideIndex(view, models)
    return _EvidenceSelector(view, ranking, counter, budget_tokens, overrides).select_evidence()


class FullText:
    """All the distinct text of `view`. It is marked with its validity only if it fits a budget."""

    def __init__(self, view: CorpusView, counter: TextCounter, models: RankingModelConfig) -> None:
        self.view = view
        self.counter = counter
        self._overrides = OverrideIndex(view, models)
        self._documents = read_distinct_documents(view)
        self._counts = TextTokenCounts(counter)
        self._document_tokens = self._counts.count_passages(self._documents.values())

    def get_evidence(self, budget_tokens: int) -> Evidence | None:
        """Return the evidence, or None if it exceeds `budget_tokens`."""
        if self._document_tokens > budget_tokens:
            return None
        passages, tokens = self._marked_text
        fits = tokens <= budget_tokens
        return Evidence(list(passages), tokens, True, OmittedCounts()) if fits else None

    @cached_property
    def _marked_text(self) -> tuple[list[Passage], int]:
        passages = mark_full_text(self.view, self._documents, self._overrides)
        return passages, self._counts.count_passages(passages)


class _EvidenceSelector:
    """The state of one selection."""

    def __init__(
        self,
        view: CorpusView,
        ranking: Ranking,
        counter: TextCounter,
        budget_tokens: int,
        overrides: OverrideIndex,
    ) -> None:
        self._view = view
        self._ranking = ranking
        self._budget_tokens = budget_tokens
        self._token_counts = ChunkTokenCounts(counter)
        self._overrides = overrides
        lookup = ChunkLookup(ranking.scope)
        self._links = LinkExpander(ranking, overrides, lookup)
        self._tables = TableExpander(lookup)
        self._contexts: dict[Chunk, list[Chunk]] = {}
        self._copies = CopyFinder(ranking)
        self._chunk_scores: tuple[ChunkScore, ...] = ()
        self._superseded: set[Chunk] = set()

    def select_evidence(self) -> Evidence:
        """Fill the budget, and refill what duplicates free."""
        records = self._ranking.scope.chunks[self._ranking.chunk_indices]
        cumulative_chars = np.cumsum(records["end"] - records["start"])
        count = np.searchsorted(cumulative_chars, self._budget_tokens * _CANDIDATE_CHARS_PER_TOKEN)
        candidates = self._build_candidates(int(count) + _EXTRA_CANDIDATES)
        available_tokens, refill_count, is_widened = self._budget_tokens, 0, False
        duplicates = DuplicateFilter()
        while True:
            excluded = duplicates.list_excluded(self._token_counts)
            selected = select_chunks(
                candidates, self._token_counts, available_tokens, excluded, self._find_context
            )
            groups = build_groups(selected, self._tables, self._copies)
            overridden = {chunk for item in candidates if (chunk := item.overridden_chunk)}
            retained = duplicates.filter_groups(groups, overridden | self._superseded)
            if len(retained) < len(groups) and refill_count < _MAX_REFILLS:
                refill_count += 1
                # With many duplicates, the distinct text may have a much lower rank.
                if len(groups) > 2 * len(retained) and not is_widened:
                    candidates, is_widened = self._build_candidates(len(records)), True
                continue
            passages = self._build_passages(retained)
            tokens = self._token_counts.texts.count_passages(passages)
            if tokens <= self._budget_tokens:
                omitted = self._count_omitted(retained)
                return Evidence(passages, tokens, False, omitted, chunk_scores=self._chunk_scores)
            # The whitespace between merged chunks has tokens too.
            available_tokens -= tokens - self._budget_tokens

    def _build_candidates(self, count: int) -> list[SelectionCandidate]:
        """Build the top `count` chunks, their links and their tables, best first."""
        token_counts, budget = self._token_counts, self._budget_tokens
        ranked = self._rank_current_text(count)
        token_counts.count_candidates(ranked)
        selected = select_chunks(ranked, token_counts, budget)
        best = list(selected.values())
        candidates = [*ranked, *self._links.expand_links(best, ranked)]
        # If the best chunk does not fit with its context, the text in force or the chunk may.
        fallbacks = (tuple(self._links.find_text_in_force(ranked[0].chunks[0])), ranked[0].chunks)
        candidates[1:1] = [SelectionCandidate(c, ranked[0].score, None, False) for c in fallbacks]
        token_counts.count_candidates(candidates)
        candidates += self._tables.build_table_candidates(best, token_counts, budget)
        return sorted(candidates, key=lambda candidate: -candidate.score)

    def _rank_current_text(self, count: int) -> list[SelectionCandidate]:
        """Rank the top `count` chunks. A draft's yield to their signed copies, or are demoted."""
        ranking = self._ranking
        chunks = build_chunks(ranking.scope, ranking.chunk_indices[:count])
        # Other files are too far down to matter, and are still marked if they are sent.
        entries = list(dict.fromkeys(chunk.entry for chunk in chunks))[:_MAX_COMPARED_FILES]
        cited = {entry: self._select_file(entry) for entry in entries}
        obsolete = set(filter(self._overrides.is_obsolete, cited.values()))
        scores: dict[Chunk, float] = {}
        for ranked, score in zip(chunks, ranking.scores[:count].tolist(), strict=True):
            entry = cited.get(ranked.entry, ranked.entry)
            chunk = ranked if entry is ranked.entry else replace(ranked, entry=entry)
            chunk, weight = self._find_current_copy(chunk) if entry in obsolete else (chunk, 1.0)
            scores.setdefault(chunk, score * weight)
        ordered = sorted(scores, key=lambda chunk: -scores[chunk])
        self._chunk_scores = tuple(
            ChunkScore(c.entry.source, c.start, c.end, scores[c])
            for c in ordered[:_CHUNK_SCORE_COUNT]
        )
        return [SelectionCandidate((chunk,), scores[chunk]) for chunk in ordered]

    def _find_current_copy(self, chunk: Chunk) -> tuple[Chunk, float]:
        """Return the copy of an obsolete `chunk` in a current file, or else a lower weight."""
        overrides = self._overrides.get_overrides(chunk.entry)
        current = [
            entry
            for entry in overrides.family.entries
            if entry.source in self._view.by_source and not overrides.is_obsolete(entry)
        ]
        copies = [copy for copy in self._copies.find_chunks(chunk) if copy.entry in current]
        return (copies[0], 1.0) if copies else (chunk, _OBSOLETE_WEIGHT if current else 1.0)

    def _select_file(self, entry: CorpusEntry) -> CorpusEntry:
        """Select among identical files: the signed one, else the best match of the query."""
        preferred = select_preferred_file(self._view, entry)
        named = self._view.by_source.get(self._ranking.duplicate_sources.get(entry.source, ""))
        is_as_good = named and get_status_rank(named) <= get_status_rank(preferred)
        return named if named and is_as_good else preferred

    def _find_context(self, chunk: Chunk) -> list[Chunk]:
        if chunk not in self._contexts:
            if in_force := self._links.find_text_in_force(chunk):
                self._superseded.add(chunk)
            headers = [c for other in (chunk, *in_force) for c in self._tables.find_context(other)]
            self._contexts[chunk] = in_force + headers
        return self._contexts[chunk]

    def _build_passages(self, groups: Sequence[PassageGroup]) -> list[Passage]:
        passages = []
        for group in groups:
            entry, overrides = group.entry, self._overrides.get_overrides(group.entry)
            entries = [entry, *group.copies]
            for passage in group.passages:
                for part in mark_passage(overrides, entry, passage):
                    # The same text in another contract is not affected by this one's amendments.
                    owners = [
                        e for e in entries if not part.validity or e in overrides.family.entries
                    ]
                    files = {f.source for e in owners for f in list_identical_files(self._view, e)}
                    also_in = tuple(sorted(files - {entry.source}))
                    passages.append((entry, replace(part, also_in=also_in) if also_in else part))
        return order_versions(self._overrides, passages)

    def _count_omitted(self, groups: Sequence[PassageGroup]) -> OmittedCounts:
        sent_chars = sum(len(passage.text) for group in groups for passage in group.passages)
        omitted_chars = self._view.character_count - sent_chars
        return OmittedCounts(
            self._view.chunk_count - sum(len(group.chunks) for group in groups),
            round(omitted_chars * self._token_counts.compute_tokens_per_char()),
        )
