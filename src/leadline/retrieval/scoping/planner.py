"""Turn a question into groups of documents, each searched with its own query and budget share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from leadline.retrieval.index.store import CorpusStore
from leadline.retrieval.index.view import CorpusView
from leadline.retrieval.scoping.files import (
    PAGE_COUNT_QUESTION,
    FileMatch,
    FileMatcher,
    parse_pages,
)
from leadline.retrieval.scoping.groups import PlanBuilder, Reason, ScopePlan
from leadline.retrieval.scoping.names import NameMatch, NameMatcher
from leadline.retrieval.scoping.occurrences import OccurrenceIndex
from leadline.retrieval.scoping.periods import find_periods
from leadline.retrieval.scoping.question import Position, Question, list_content_words
from leadline.retrieval.scoping.subjects import Subject, SubjectPlanner
from leadline.retrieval.scoping.types import SelectionBasis

# Longer text is pasted material, whose names do not say where to search.
MAX_QUESTION_CHARS = 2_000
_MIN_OWNER_DOCUMENTS = 500


class ScopePlanner:
    """Plans the questions on one permitted view. Use it inside a read transaction."""

    def __init__(self, view: CorpusView, store: CorpusStore) -> None:
        self._view, self._store = view, store

    @cached_property
    def _occurrences(self) -> OccurrenceIndex:
        return OccurrenceIndex(self._view, self._store)

    @cached_property
    def _names(self) -> NameMatcher:
        return NameMatcher(self._view, self._occurrences)

    @cached_property
    def _files(self) -> FileMatcher:
        return FileMatcher(self._view)

    def plan_question(self, text: str) -> ScopePlan:
        if len(text) > MAX_QUESTION_CHARS or not self._view.entries:
            return ScopePlan(self._view, text)
        builder = PlanBuilder(self._view, Question(text))
        pages, page_spans = parse_pages(text)
        if pages and any(entry.content.page_count for entry in self._view.entries):
            builder.selection = replace(builder.selection, pages=pages)
            builder.removed += [(start, end, "") for start, end in page_spans]
        files = list(self._files.iter_matches(text))
        self._add_files(builder, files)
        if not builder.selection.is_not_found:
            self._add_subjects(builder, [*page_spans, *((file.start, file.end) for file in files)])
        return self._mark_page_count_question(builder.build_plan(), builder)

    def _add_files(self, builder: PlanBuilder, matches: Sequence[FileMatch]) -> None:
        """Select the files to read. One that other texts mention may be only the topic."""
        find_mentions = self._occurrences.find_mentions
        found = [
            match
            for match in matches
            if match.entries
            and (match.is_target or {*find_mentions(match.name)} <= {*match.entries})
        ]
        for match in matches:
            if match.is_target and not match.entries and not find_mentions(match.name):
                builder.add_unknown_name(match.name, is_decisive=not found)
        builder.removed += [(match.start, match.end, "") for match in found]
        reason = Reason(SelectionBasis.FILE, "named in the question")
        for match in found:
            builder.add_group(dict.fromkeys(match.entries, reason), builder.build_query())

    def _add_subjects(self, builder: PlanBuilder, excluded: list[tuple[int, int]]) -> None:
        question = builder.question
        periods = find_periods(question.text, excluded)
        spans = excluded + [(period.start, period.end) for period in periods]
        matches = list(self._names.iter_matches(question, question.find_tokens(spans)))
        planner = SubjectPlanner(builder, self._occurrences)
        if builder.groups:
            # Beside a file, only another document is a second subject: "the Acme contract".
            named = {entry for group in builder.groups for entry in group.reasons}
            for match in matches:
                is_other = match.parties and named.isdisjoint(match.parties)
                if is_other and match.use.position is Position.DOCUMENT:
                    planner.add_subjects([Subject([match], list(match.parties))], [])
            return
        known = [match for match in matches if match.parties]
        for match in matches:
            if not match.parties:
                self._check_unmatched(builder, match, known)
        # The owner of a large corpus is a party to most of it, and selects nothing.
        max_count = max(_MIN_OWNER_DOCUMENTS, len(self._view.entries) // 2)
        known = [match for match in known if len(match.parties) <= max_count]
        if known and not builder.selection.is_not_found:
            planner.add_subjects(_combine_matches(question, known), periods)
        elif periods and not builder.selection.is_not_found:
            names = [
                m.name
                for m in matches
                if not m.parties and self._names.is_proper_name(question, m.use)
            ]
            planner.add_periods(periods, names)

    def _check_unmatched(
        self, builder: PlanBuilder, match: NameMatch, known: Sequence[NameMatch]
    ) -> None:
        """Handle a name that is in no descriptor or path: it is unknown, or only mentioned."""
        question, names, use = builder.question, self._names, match.use
        pairs = [sorted((use, other.use), key=lambda item: item.first) for other in known]
        compared = [pair for pair in pairs if question.are_coordinated(*pair)]
        is_alternative = any(right.first - left.end == 1 for left, right in compared)
        is_subject = use.position is Position.SUBJECT or match.has_legal_form
        # Among several companies' reports, a question has to name one: "net income for Acme".
        is_after_preposition = question.get_word(use.first - 1) in ("for", "of", "at")
        is_subject |= (
            is_after_preposition and names.is_by_company and not known and match.name.istitle()
        )
        is_named = use.position is Position.DOCUMENT or (is_subject and names.is_mostly_by_party)
        # Beside a known party, only a name of several words is reported, and no term like "PP&E".
        is_full_name = bool(known) and " " in match.name and match.name.istitle()
        if not (is_named or is_alternative or is_full_name):
            return
        if names.is_unknown(question, match):
            is_decisive = not known or (use.position is Position.DOCUMENT and not compared)
            builder.add_unknown_name(match.name, is_decisive=is_decisive)
        elif (is_alternative or not known) and names.is_proper_name(question, use):
            entries = self._occurrences.find_mentions(match.name)
            if entries and all(entry.content.descriptor.parties for entry in entries):
                non_party_names = (*builder.selection.non_party_names, match.name)
                builder.selection = replace(builder.selection, non_party_names=non_party_names)
            if is_alternative:
                reason = Reason(SelectionBasis.MENTION, f"mentions {match.name}")
                builder.add_group(dict.fromkeys(entries, reason), builder.build_query())

    def _mark_page_count_question(self, plan: ScopePlan, builder: PlanBuilder) -> ScopePlan:
        """Set `asks_page_count` if the pages to count are those of the selected documents."""
        if not (match := PAGE_COUNT_QUESTION.match(builder.question.text)):
            return plan
        subject = match[match.lastindex] if match.lastindex else ""
        if not plan.groups and len(self._view.entries) == 1:
            if set(list_content_words(subject)) - {"pdf", "book", "paper", "deck"}:
                return plan
            reason = Reason(SelectionBasis.FILE, "the only document")
            builder.add_group(dict.fromkeys(self._view.entries, reason), builder.build_query())
            plan = builder.build_plan()
        elif any(set(list_content_words(group.query)) - {"long"} for group in plan.groups):
            return plan
        has_pages = any(document.page_count for document in plan.selection.documents)
        return plan._replace(selection=replace(plan.selection, asks_page_count=has_pages))


def _combine_matches(question: Question, matches: Sequence[NameMatch]) -> list[Subject]:
    """Join the two sides of one contract into one subject, and keep alternatives apart."""
    subjects = [Subject([matches[0]], list(matches[0].parties))]
    for left, right in pairwise(matches):
        last = subjects[-1]
        shared = [entry for entry in last.entries if entry in right.parties]
        is_same = len(shared) == len(right.parties) == len(last.entries)
        if shared and (is_same or not question.are_coordinated(left.use, right.use)):
            subjects[-1] = Subject([*last.matches, right], shared)
        else:
            subjects.append(Subject([right], list(right.parties)))
    return subjects
