"""Expand the best chunks along their links, into candidates that compete for the budget.

A link scores a fraction of its origin's score, so an exception to the best chunk outranks weak
matches, and the links of a weak chunk are not selected.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from leadline.core.document import LinkRelation, Validity
from leadline.retrieval.chunk_lookup import ChunkLookup
from leadline.retrieval.descriptors.types import DocumentKind
from leadline.retrieval.families.marking import format_target_name
from leadline.retrieval.families.overrides import (
    FamilyOverrides,
    OverrideIndex,
    SubjectFilter,
    compute_specificity,
)
from leadline.retrieval.families.types import Override, Span
from leadline.retrieval.index.store import StoredDocument
from leadline.retrieval.index.view import CorpusEntry
from leadline.retrieval.links import Glossary, Links, Reference
from leadline.retrieval.ranking.chunks import Chunk
from leadline.retrieval.ranking.ranker import Ranking
from leadline.retrieval.selection import Link, SelectionCandidate

_MAX_ORIGINS = 12
_MAX_SUBJECT_ORIGINS = 2  # Only these get the exceptions that a model must find.
_MAX_LINKS = 48
_OVERRIDE_WEIGHT = 0.9
_DRAFT_OVERRIDE_WEIGHT = 0.2
_MAX_CHAIN_LENGTH = 6
_TARGET_WEIGHTS = {"yields": 0.5, "overrides": 0.5, "cites": 0.2}
_CITING_WEIGHT = 2.0  # Multiplies the weight of the query words that only the citing clause has.
_DEFINITION_WEIGHT = 0.08
_AMENDED_DEFINITION_WEIGHT = 0.6
_MAX_LINKED_CHARS = 1000


class _LinkTable:
    def __init__(self, links: Links) -> None:
        self.glossary = Glossary(links.definitions)
        self._references = links.references
        spans = [(r.start, r.end, r.target_start, r.target_end) for r in links.references]
        self._spans = np.array(spans).reshape(-1, 4).T

    def find_outgoing(self, chunk: Chunk) -> list[Reference]:
        return self._find_overlapping(chunk, *self._spans[:2])

    def find_incoming(self, chunk: Chunk) -> list[Reference]:
        """Find the references, outside `chunk`, to a section that contains it."""
        overlapping = self._find_overlapping(chunk, *self._spans[2:])
        return [r for r in overlapping if r.start >= chunk.end or r.end <= chunk.start]

    def _find_overlapping(
        self, chunk: Chunk, starts: np.ndarray, ends: np.ndarray
    ) -> list[Reference]:
        indices = np.flatnonzero((starts < chunk.end) & (ends > chunk.start))
        return [self._references[index] for index in indices.tolist()]


_link_tables: WeakKeyDictionary[StoredDocument, _LinkTable] = WeakKeyDictionary()


def _get_link_table(entry: CorpusEntry) -> _LinkTable:
    if (table := _link_tables.get(entry.content)) is None:
        table = _link_tables[entry.content] = _LinkTable(entry.content.links)
    return table


class _ScoredLink(NamedTuple):
    score: float
    link: Link
    span: Span


class LinkExpander:
    """Follows the links of one search's chunks."""

    def __init__(self, ranking: Ranking, index: OverrideIndex, lookup: ChunkLookup) -> None:
        self._ranking = ranking
        self._index = index
        self._lookup = lookup

    def expand_links(
        self, selected: Sequence[SelectionCandidate], ranked: Sequence[SelectionCandidate]
    ) -> list[SelectionCandidate]:
        """Return the links of `selected`, the part of `ranked` that fits. Both are best first."""
        links: list[_ScoredLink] = []
        ranked_texts = [candidate.chunks[0].text for candidate in ranked]
        get_usage = cache(lambda term: sum(term in text for text in ranked_texts) / len(ranked))
        for rank, ((origin, *_), score, *_) in enumerate(selected[:_MAX_ORIGINS]):
            links += self._iter_override_links(origin, score)
            links += self._iter_chain_links(origin, score, is_top=rank < _MAX_SUBJECT_ORIGINS)
            links += _iter_target_links(origin, score, self._index)
            links += self._iter_citing_links(origin, score)
            links += _iter_cited_links(origin, score)
            links += _iter_definition_links(origin, score, get_usage, self._index)
        # Any of several contracts made from one template may override the shared clause.
        origins = {candidate.chunks[0] for candidate in selected[:_MAX_ORIGINS]}
        texts = {origin.text for origin in origins}
        for (chunk, *_), score, *_ in ranked:
            if chunk.text in texts and chunk not in origins:
                links += self._iter_override_links(chunk, score)
        candidates = self._build_candidates(links, ranked)
        # A linked clause also needs its exceptions.
        exceptions = [
            link
            for candidate in candidates
            for chunk in candidate.chunks
            for link in self._iter_override_links(chunk, candidate.score)
        ]
        return candidates + self._build_candidates(exceptions, ranked)

    def find_text_in_force(self, chunk: Chunk) -> list[Chunk]:
        """Find the text that supersedes `chunk` or may do so, without which it must not be sent."""
        overrides = self._index.get_overrides(chunk.entry)
        if not overrides.may_supersede:
            return []
        spans = [
            override.span
            for override in overrides.find_chain(_get_span(chunk), SubjectFilter(chunk.text))
            if (override.is_uncertain or overrides.is_binding(override))
            and overrides.get_validity(override.span) in (None, Validity.IN_FORCE)
        ]
        return [c for span in spans[-_MAX_CHAIN_LENGTH:] for c in self._find_leading_chunks(span)]

    def _find_leading_chunks(self, span: Span) -> list[Chunk]:
        end = min(span.end, span.start + _MAX_LINKED_CHARS)
        return self._lookup.find_chunks(span.entry, span.start, end)

    def _iter_override_links(self, origin: Chunk, score: float) -> Iterator[_ScoredLink]:
        overrides = self._index.get_overrides(origin.entry)
        return _score_overrides(origin, score, overrides.find_named(_get_span(origin)), overrides)

    def _iter_chain_links(
        self, origin: Chunk, score: float, *, is_top: bool
    ) -> Iterator[_ScoredLink]:
        overrides = self._index.get_overrides(origin.entry)
        subjects = SubjectFilter(origin.text, includes_exceptions=is_top)
        chain = overrides.find_chain(_get_span(origin), subjects)
        return _score_overrides(origin, score, chain, overrides)

    @cached_property
    def _ranked_spans(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The start, the end and the identity of the document, for each ranked chunk."""
        scope, indices = self._ranking.scope, self._ranking.chunk_indices
        documents = np.array([id(entry.content) for entry, _ in scope.block_references])
        records = scope.chunks[indices]
        return (
            records["start"].copy(),
            records["end"].copy(),
            documents[scope.block_indices[indices]],
        )

    def _iter_citing_links(self, origin: Chunk, score: float) -> Iterator[_ScoredLink]:
        """Yield clauses that cite `origin` and have query words that it lacks, as a penalty has."""
        references = _get_link_table(origin.entry).find_incoming(origin)
        if not references:
            return
        (starts, ends, documents), term_weights = self._ranked_spans, self._ranking.term_weights
        is_same_document = documents == id(origin.entry.content)
        origin_rank = np.argmax(is_same_document & (starts == origin.start))
        missing_term_weights = term_weights[:, term_weights[origin_rank] == 0]
        is_useful = is_same_document & missing_term_weights.any(axis=1)
        starts, ends, weights = starts[is_useful], ends[is_useful], missing_term_weights[is_useful]
        for reference in references:
            overlaps = (starts < reference.end) & (ends > reference.start)
            if overlaps.any():
                added = _CITING_WEIGHT * float(weights[overlaps].max(axis=0).sum())
                weight = min(_OVERRIDE_WEIGHT, added) * compute_specificity(reference)
                link = Link(origin, LinkRelation.CITES, reference.name)
                span = Span(origin.entry, reference.start, reference.end)
                yield _ScoredLink(score * weight, link, span)

    def _build_candidates(
        self, links: Sequence[_ScoredLink], ranked: Sequence[SelectionCandidate]
    ) -> list[SelectionCandidate]:
        """Convert `links` to candidates. A long target gives its first and best-ranked chunks."""
        best: dict[Span, tuple[float, Link]] = {}
        for score, link, span in sorted(links, key=lambda item: -item.score):
            if score >= ranked[-1].score / 2 or len(ranked) < _MAX_LINKS:
                best.setdefault(span, (score, link))
        candidates = []
        others = [candidate.chunks[0] for candidate in ranked]
        for span, (score, link) in islice(best.items(), _MAX_LINKS):
            inside = (
                c for c in others if span.start <= c.start < span.end and c.entry == span.entry
            )
            chunks = tuple(dict.fromkeys([*self._find_leading_chunks(span), *islice(inside, 1)]))
            candidates.append(SelectionCandidate(chunks, score, link))
            if len(chunks) > 1:  # The first chunk alone is the fallback if all do not fit.
                candidates.append(SelectionCandidate(chunks[:1], score, link))
        return candidates


def _score_overrides(
    origin: Chunk, score: float, found: Sequence[Override], overrides: FamilyOverrides
) -> Iterator[_ScoredLink]:
    for override in found:
        if not override.span.has_overlap(_get_span(origin)):
            is_draft = override.span.entry in overrides.family.drafts
            weight = override.weight * (_DRAFT_OVERRIDE_WEIGHT if is_draft else _OVERRIDE_WEIGHT)
            link = Link(origin, LinkRelation.OVERRIDES, format_target_name(override))
            yield _ScoredLink(score * weight, link, override.span)


def _get_span(chunk: Chunk) -> Span:
    return Span(chunk.entry, chunk.start, chunk.end)


def _get_clause_name(chunk: Chunk, offset: int) -> str:
    clauses = chunk.entry.content.layout.find_sections(offset)
    name = next((clause.number or clause.title for clause in clauses), "")
    if chunk.entry.descriptor.kind is DocumentKind.AMENDMENT:
        return chunk.entry.source.rpartition(os.sep)[2]
    return name or "a passage found"


def _iter_target_links(origin: Chunk, score: float, index: OverrideIndex) -> Iterator[_ScoredLink]:
    """Yield the earlier versions of `origin`, without which "45 is replaced by 60" says nothing."""
    overrides, spans = index.get_overrides(origin.entry), [_get_span(origin)]
    link = Link(origin, LinkRelation.OVERRIDDEN_BY, _get_clause_name(origin, origin.end - 1))
    for span in spans:
        for override in overrides.find_targets(span):
            target = override.target
            is_new = len(spans) <= _MAX_CHAIN_LENGTH and not any(map(target.has_overlap, spans))
            if is_new and not target.is_whole_document:
                spans.append(target)
                yield _ScoredLink(score * _OVERRIDE_WEIGHT, link, target)


def _iter_cited_links(origin: Chunk, score: float) -> Iterator[_ScoredLink]:
    for reference in _get_link_table(origin.entry).find_outgoing(origin):
        if reference.target_start <= origin.start < reference.target_end:
            continue
        is_override = reference.kind == "overrides"
        relation = LinkRelation.OVERRIDDEN_BY if is_override else LinkRelation.CITED_BY
        link = Link(origin, relation, _get_clause_name(origin, reference.start))
        weight = _TARGET_WEIGHTS[reference.kind] / reference.breadth
        target = Span(origin.entry, reference.target_start, reference.target_end)
        yield _ScoredLink(score * weight, link, target)


def _iter_definition_links(
    origin: Chunk, score: float, get_usage: Callable[[str], float], index: OverrideIndex
) -> Iterator[_ScoredLink]:
    for definition in _get_link_table(origin.entry).glossary.terms_used(origin.text):
        if definition.start < origin.end and origin.start < definition.end:
            continue
        # A term that most passages use, such as a party's name, says little about this one.
        usage_fraction = get_usage(definition.term)
        span = Span(origin.entry, definition.start, definition.end)
        is_amended = any(o.supersedes for o in index.get_overrides(origin.entry).find_named(span))
        weight = _AMENDED_DEFINITION_WEIGHT if is_amended else _DEFINITION_WEIGHT
        weight *= (1 - 0.8 * usage_fraction) ** 2
        link = Link(origin, LinkRelation.DEFINES, f"“{definition.term}”")
        yield _ScoredLink(score * weight, link, span)
