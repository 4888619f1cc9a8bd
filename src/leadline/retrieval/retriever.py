"""`Retriever`: selects the documents that a question names, and shares the budget among them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby, islice, zip_longest
from operator import attrgetter

from leadline.core.document import OmittedCounts, Passage
from leadline.core.model import TextCounter
from leadline.retrieval.evidence import Evidence, FullText, select_evidence
from leadline.retrieval.families.marking import mark_passage
from leadline.retrieval.families.overrides import FamilyOverrides, OverrideIndex
from leadline.retrieval.index.catalog import Catalog
from leadline.retrieval.index.view import CorpusEntry, CorpusView
from leadline.retrieval.ranking.candidates import CandidateSelector
from leadline.retrieval.ranking.models import RankingModelConfig
from leadline.retrieval.ranking.ranker import rank_chunks
from leadline.retrieval.scoping.balancing import balance_families, needs_balancing
from leadline.retrieval.scoping.excerpts import (
    MAX_CHARS_PER_TOKEN,
    Span,
    iter_page_spans,
    read_excerpts,
)
from leadline.retrieval.scoping.groups import DocumentGroup, ScopePlan
from leadline.retrieval.scoping.planner import MAX_QUESTION_CHARS, ScopePlanner
from leadline.retrieval.scoping.question import list_content_words
from leadline.tokens.escaping import sanitize_unicode

_CACHED_VIEWS = 4
_CACHED_PLANS = 16
_PAGE_COUNT_TOKENS = 200


class Retriever:
    """Retrieves evidence from a view, inside a read transaction. Shared by a corpus's snapshots.

    The caches are keyed by the identity of a view, so no caller gets what another may read.
    """

    def __init__(self, catalog: Catalog, models: RankingModelConfig) -> None:
        self._catalog = catalog
        self.model_config = models
        self.clear_caches()

    def clear_caches(self) -> None:
        store = self._catalog.store
        get_planner = lru_cache(_CACHED_VIEWS)(partial(ScopePlanner, store=store))
        self._get_selector = lru_cache(_CACHED_VIEWS)(partial(CandidateSelector, store=store))
        self._get_plan = lru_cache(_CACHED_PLANS)(
            lambda view, question: get_planner(view).plan_question(question)
        )
        self._full_text: FullText | None = None

    def plan_question(self, view: CorpusView, question: str) -> ScopePlan:
        question = sanitize_unicode(question)
        if len(question) > MAX_QUESTION_CHARS:
            return ScopePlan(view, question)
        return self._get_plan(view, question)

    def retrieve(self, plan: ScopePlan, budget_tokens: int, counter: TextCounter) -> Evidence:
        if plan.selection.is_not_found:
            evidence = Evidence([], 0, False, OmittedCounts(), has_match=False)
        elif plan.selection.pages or plan.selection.asks_page_count:
            evidence = self._retrieve_pages(plan, budget_tokens, counter)
        else:
            evidence = self._retrieve_groups(plan, budget_tokens, counter)
        return replace(evidence, selection=plan.selection)

    def get_full_text(
        self, view: CorpusView, budget_tokens: int, counter: TextCounter
    ) -> Evidence | None:
        if view.character_count > budget_tokens * MAX_CHARS_PER_TOKEN:
            return None
        cached = self._full_text  # Read once, since another thread may replace it.
        if cached is None or (cached.view, cached.counter) != (view, counter):
            cached = self._full_text = FullText(view, counter, self.model_config)
        return cached.get_evidence(budget_tokens)

    def get_overrides(self, view: CorpusView, entry: CorpusEntry) -> FamilyOverrides:
        return OverrideIndex(view, self.model_config).get_overrides(entry)

    def _retrieve_groups(
        self, plan: ScopePlan, budget_tokens: int, counter: TextCounter
    ) -> Evidence:
        if full_text := self.get_full_text(plan.view, budget_tokens, counter):
            return full_text
        if not plan.groups:
            return self._rank_view(plan.view, plan.query, budget_tokens, counter)
        views = [plan.view.narrow(frozenset(group.reasons)) for group in plan.groups]
        # The groups that need least go first, and the others get what they leave.
        order = sorted(
            range(len(views)), key=lambda i: (plan.groups[i].weight, views[i].chunk_count)
        )
        weight, parts = sum(group.weight for group in plan.groups), dict[int, Evidence]()
        for index in order:
            group = plan.groups[index]
            share_tokens = int(budget_tokens * min(1, group.weight / weight + 1e-9))
            parts[index] = self._search_group(group, views[index], share_tokens, counter)
            budget_tokens, weight = budget_tokens - parts[index].tokens, weight - group.weight
        return _merge_evidence(plan.view, [parts[index] for index in sorted(parts)], counter)

    def _search_group(
        self, group: DocumentGroup, view: CorpusView, budget_tokens: int, counter: TextCounter
    ) -> Evidence:
        if full_text := self.get_full_text(view, budget_tokens, counter):
            return full_text
        if not list_content_words(group.query):
            spans = [(entry, 0, entry.content.character_count) for entry in view.entries]
            return self._read_spans(view, spans, budget_tokens, counter)
        is_balanced = needs_balancing(view, group.reasons.values())
        return self._rank_view(view, group.query, max(1, budget_tokens), counter, is_balanced)

    def _rank_view(
        self,
        view: CorpusView,
        query: str,
        budget_tokens: int,
        counter: TextCounter,
        is_balanced: bool = False,
    ) -> Evidence:
        selector = self._get_selector(view)
        models = self.model_config.load_models(
            selector.languages[0], selector.get_last_embedder(), self._catalog.on_progress
        )
        ranking = rank_chunks(selector, query, models, budget_tokens)
        if ranking and is_balanced:
            ranking = balance_families(view, ranking)
        return select_evidence(view, ranking, counter, budget_tokens, self.model_config)

    def _retrieve_pages(
        self, plan: ScopePlan, budget_tokens: int, counter: TextCounter
    ) -> Evidence:
        """Send the named pages first, and then what the other words of the question match."""
        view = plan.view
        if plan.selection.asks_page_count:
            spans = [span for entry in view.entries for span in _list_last_page(entry)]
            return self._read_spans(view, spans, min(budget_tokens, _PAGE_COUNT_TOKENS), counter)
        spans = list(iter_page_spans(view.entries, plan.selection.pages))
        pages = self._read_spans(view, spans, budget_tokens, counter)
        queries = [group.query for group in plan.groups] or [plan.query]
        if pages.tokens == budget_tokens or not any(map(list_content_words, queries)):
            return pages
        matches = self._retrieve_groups(plan, budget_tokens - pages.tokens, counter)
        return _merge_evidence(view, [pages, matches], counter, is_interleaved=False)

    def _read_spans(
        self, view: CorpusView, spans: Sequence[Span], budget_tokens: int, counter: TextCounter
    ) -> Evidence:
        """Read the starts of `spans`, marked with their validity."""
        available_tokens = budget_tokens
        while True:
            passages = [
                part
                for excerpt in read_excerpts(spans, available_tokens, counter)
                for entry in [view.get_entry(excerpt.source)]
                for part in mark_passage(self.get_overrides(view, entry), entry, excerpt)
            ]
            tokens = sum(counter.count_texts([passage.text for passage in passages]))
            if tokens <= budget_tokens:
                omitted = _estimate_omitted(view, passages, tokens)
                return Evidence(passages, tokens, False, omitted, has_match=bool(spans))
            available_tokens -= tokens - budget_tokens  # The parts of a passage may need more.


def _list_last_page(entry: CorpusEntry) -> list[Span]:
    return list(islice(iter_page_spans([entry], range(entry.content.page_count, 0, -1)), 1))


def _merge_evidence(
    view: CorpusView,
    parts: Sequence[Evidence],
    counter: TextCounter,
    *,
    is_interleaved: bool = True,
) -> Evidence:
    """Join `parts`, taking a passage from each in turn, without those that another one contains."""
    if len(parts) == 1:
        return parts[0]
    # Neighbors with one score belong together: a table's header and rows, a clause's versions.
    runs = [[[*run] for _, run in groupby(part.passages, attrgetter("score"))] for part in parts]
    rows = zip_longest(*runs, fillvalue=[]) if is_interleaved else runs
    passages: list[Passage] = []
    tokens = sum(part.tokens for part in parts)
    for passage in (passage for row in rows for run in row for passage in run):
        overlapping = (other for other in passages if other.has_overlap(passage))
        if any(other.start <= passage.start and passage.end <= other.end for other in overlapping):
            tokens -= counter.count_texts([passage.text])[0]
        else:
            passages.append(passage)
    has_match = any(part.has_match for part in parts)
    omitted = _estimate_omitted(view, passages, tokens)
    scores = sorted((x for part in parts for x in part.chunk_scores), key=lambda x: -x.score)
    return Evidence(passages, tokens, False, omitted, has_match, chunk_scores=tuple(scores))


def _estimate_omitted(view: CorpusView, passages: Sequence[Passage], tokens: int) -> OmittedCounts:
    sent_chars = sum(len(passage.text) for passage in passages)
    omitted_chars = max(0, view.character_count - sent_chars)
    omitted_chunks = round(view.chunk_count * omitted_chars / max(1, view.character_count))
    return OmittedCounts(omitted_chunks, round(omitted_chars * (tokens or 1) / (sent_chars or 4)))
