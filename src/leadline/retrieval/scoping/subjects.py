"""Select the documents of a named party or period, and the others that may hold the evidence."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from leadline.retrieval.descriptors.types import DocumentKind
from leadline.retrieval.descriptors.vocabulary import get_word_kind
from leadline.retrieval.index.view import CorpusEntry
from leadline.retrieval.ranking.chunks import BlockReference
from leadline.retrieval.scoping.groups import PlanBuilder, Reason
from leadline.retrieval.scoping.names import NameMatch
from leadline.retrieval.scoping.occurrences import (
    OccurrenceIndex,
    filter_by_phrase,
    list_blocks,
)
from leadline.retrieval.scoping.periods import (
    PeriodMatch,
    filter_by_period,
    filter_later_reports,
    get_year,
    is_periodic,
)
from leadline.retrieval.scoping.question import (
    Position,
    Replacement,
    is_generic_word,
    list_content_words,
)
from leadline.retrieval.scoping.types import SelectionBasis
from leadline.text.terms import extract_terms

_MAX_ROLES = 3
_MIN_COVERAGE = 0.5
_SECONDARY_WEIGHT = 0.5
# Of more than five words, an unrelated document may have one more by chance.
_MIN_GENERAL_COVERAGE_GAIN = 0.19


class Subject(NamedTuple):
    """The documents of one party, or those that several parties share."""

    matches: list[NameMatch]
    entries: list[CorpusEntry]

    def describe_entry(self, entry: CorpusEntry, period: str = "") -> Reason:
        parts = [match.describe_entry(entry) for match in self.matches]
        return Reason(
            SelectionBasis.PARTY, ", ".join(dict.fromkeys(filter(None, (*parts, period))))
        )


class SubjectPlanner:
    """Adds the groups of one question's parties and periods to `builder`."""

    def __init__(self, builder: PlanBuilder, occurrences: OccurrenceIndex) -> None:
        self._builder, self._question, self._occurrences = builder, builder.question, occurrences

    def add_subjects(self, subjects: Sequence[Subject], periods: Sequence[PeriodMatch]) -> None:
        matches = [match for subject in subjects for match in subject.matches]
        name_spans = [(*self._question.get_span(m.use.first, m.use.end), "") for m in matches]
        period_spans = [(period.start, period.end, "") for period in periods]
        words = list_content_words(self._builder.build_query([*name_spans, *period_spans]))
        for subject in subjects:
            entries, title_spans = self._filter_by_title(subject)
            replacements = [*title_spans, *self._iter_replacements(subject, entries, matches)]
            own_periods = self._assign_periods(subject, subjects, periods)
            self._add_party(subject._replace(entries=entries), own_periods, replacements, words)
        if not self._builder.groups:
            self._builder.selection = replace(self._builder.selection, is_not_found=True)
            return
        selected = self._list_selected()
        for subject in subjects:
            self._add_mentions(subject, selected, words)
        is_party = any(party for match in matches for party in match.parties.values())
        if words and (is_party or self._question.is_topic(matches[0].use)):
            self._add_general_documents(selected, words)

    def add_periods(self, periods: Sequence[PeriodMatch], names: Sequence[str]) -> None:
        """Leave out the documents of other periods, unless only those have one of `names`."""
        builder, entries = self._builder, self._builder.view.entries
        query = builder.build_query((period.start, period.end, "") for period in periods)
        words = list_content_words(query)
        by_period = [(period, self._find_period_entries(entries, period)) for period in periods]
        if not all(reasons for _, reasons in by_period):
            return
        undated = [entry for entry in entries if not is_periodic(entry.descriptor)]
        retained = {*undated, *(entry for _, reasons in by_period for entry in reasons)}
        mentions = map(self._occurrences.find_mentions, names)
        if any(mentioning and retained.isdisjoint(mentioning) for mentioning in mentions):
            return
        # Without content words, only the period can match in an undated document.
        is_shared = bool(words and undated)
        undated_reason = Reason(SelectionBasis.GENERAL, "not limited to a period")
        for _, reasons in by_period:
            is_kept = is_shared or (words and any(e.descriptor.fiscal_year for e in reasons))
            shared = dict.fromkeys(undated if is_shared else (), undated_reason)
            builder.add_group(reasons | shared, builder.build_query() if is_kept else query)
        selected = self._list_selected()
        for period in periods:
            self._add_period_mentions(period, set(entries).difference(selected), selected, words)

    def _list_selected(self) -> list[CorpusEntry]:
        return list({entry: None for group in self._builder.groups for entry in group.reasons})

    def _find_period_entries(
        self, entries: Sequence[CorpusEntry], period: PeriodMatch
    ) -> dict[CorpusEntry, Reason]:
        """Find the documents of `period`, or else the later reports that repeat its figures."""
        if matching := filter_by_period(entries, period.period):
            return dict.fromkeys(matching, Reason(SelectionBasis.PERIOD, f"covers {period.text}"))
        reason = Reason(SelectionBasis.PERIOD, f"the next report after {period.text}")
        return dict.fromkeys(filter_later_reports(entries, period.year), reason)

    def _assign_periods(
        self, subject: Subject, subjects: Sequence[Subject], periods: Sequence[PeriodMatch]
    ) -> Sequence[PeriodMatch]:
        """In "A's sales in 2020 and B's in 2021", give each subject the period that follows it."""
        starts = [self._question.tokens[item.matches[0].use.first].start for item in subjects]
        by_subject = [
            [period for period in periods if start < period.start < end]
            for start, end in zip(starts, [*starts[1:], len(self._question.text)], strict=True)
        ]
        is_paired = all(by_subject) and sum(map(len, by_subject)) == len(periods)
        return by_subject[subjects.index(subject)] if is_paired else periods

    def _filter_by_title(self, subject: Subject) -> tuple[list[CorpusEntry], list[Replacement]]:
        """Keep the documents that "the Acme supply agreement" means, and remove those words."""
        entries, removed = subject.entries, list[Replacement]()
        for use in (match.use for match in subject.matches if match.use.kind):
            entries = [entry for entry in entries if use.may_name(entry.descriptor.kind)] or entries
            for token in map(self._question.tokens.__getitem__, use.title_range):
                if get_word_kind(token.word) is DocumentKind.REPORT:
                    removed.append((token.start, token.end, ""))
                elif not get_word_kind(token.word):
                    terms = set(extract_terms(token.text))
                    if titled := [e for e in entries if terms <= _get_title_terms(e)]:
                        entries = titled
                        removed.append((token.start, token.end, ""))
        return entries, removed

    def _iter_replacements(
        self, subject: Subject, entries: Sequence[CorpusEntry], matches: Sequence[NameMatch]
    ) -> Iterator[Replacement]:
        """Remove the names that only choose documents, and give a contract's party its role."""
        question = self._question
        kinds = {entry.descriptor.kind for entry in entries}
        is_contract = any(kind and kind.is_contractual for kind in kinds)
        for match in matches:
            use = match.use
            start, end = question.get_span(use.first, use.end)
            is_possessive = question.is_possessive(use.end)
            parties = [party for entry in entries if (party := match.parties.get(entry))]
            if not parties and match not in subject.matches:
                if any(question.are_coordinated(use, own.use) for own in subject.matches):
                    yield start, end, ""
            elif use.position is Position.DOCUMENT:
                is_after_noun = question.get_word(use.first - 1) in ("with", "between", "and")
                yield question.tokens[use.first - is_after_noun].start, end, "the" * is_possessive
            elif question.continues_name(use.end) and not is_generic_word(
                question.get_word(use.end)
            ):
                continue  # A product: "Acme Cloud".
            elif not is_contract and (parties or kinds == {DocumentKind.REPORT}):
                yield start, end, "its" if is_possessive else "it"
            elif roles := sorted({party.role for party in parties if party.role}):
                if len(roles) == 1 and not any(party.short_names for party in parties):
                    yield start, end, roles[0] + "'s" * is_possessive
                else:
                    yield end, end, f" ({', '.join(roles[:_MAX_ROLES])})"

    def _add_party(
        self,
        subject: Subject,
        periods: Sequence[PeriodMatch],
        replacements: list[Replacement],
        words: Sequence[str],
    ) -> None:
        builder, entries = self._builder, subject.entries
        periodic = [entry for entry in entries if is_periodic(entry.descriptor)]
        undated = [entry for entry in entries if not is_periodic(entry.descriptor)]
        replacements += [(p.start, p.end, "") for p in periods if p.names_document]
        query, missing = builder.build_query(replacements), list[PeriodMatch]()
        for period in periods:
            if period.names_document:
                undated = [e for e in undated if get_year(e.descriptor) == period.year] or undated
        for period in periods if periodic else ():
            if found := self._find_period_entries(periodic, period):
                reasons = {e: subject.describe_entry(e, why.text) for e, why in found.items()}
                reasons |= {entry: subject.describe_entry(entry) for entry in undated}
                # A report's own year is on every page, and would attract the wrong ones.
                is_own_year = len(periods) == 1 and not (undated or period.has_part_of_year)
                is_own_year &= all(entry.descriptor.fiscal_year == period.year for entry in found)
                removed = [(period.phrase_start, period.end, "")] * is_own_year
                builder.add_group(
                    reasons, builder.build_query(replacements + removed), 1 / len(periods)
                )
            else:
                missing.append(period)
        if missing and any(entry.descriptor.fiscal_year for entry in periodic):
            texts = dict.fromkeys((*builder.selection.missing_periods, *(p.text for p in missing)))
            builder.selection = replace(builder.selection, missing_periods=tuple(texts))
        if periodic and len(missing) < len(periods):
            selected = self._list_selected()
            for period in periods:
                self._add_period_mentions(
                    period, set(periodic).difference(selected), selected, words
                )
        elif undated or not missing or any(self._has_year(entries, p) for p in missing):
            builder.add_group({e: subject.describe_entry(e) for e in periodic + undated}, query)

    def _has_year(self, entries: Collection[CorpusEntry], period: PeriodMatch) -> bool:
        """Return False only if `entries` are all reports, and none has the year in its text."""
        if not all(entry.descriptor.fiscal_year for entry in entries):
            return True
        spellings = str(period.year), f"fy{period.year}", f"fy{period.year % 100:02}"
        mentions = (entry for word in spellings for entry in self._occurrences.find_mentions(word))
        return not set(entries).isdisjoint(mentions)

    def _add_period_mentions(
        self,
        period: PeriodMatch,
        others: Collection[CorpusEntry],
        selected: Sequence[CorpusEntry],
        words: Sequence[str],
    ) -> None:
        """Add the `others` that have the question's words near the period's year."""
        if period.names_document or not others:
            return
        anchor = str(period.year)
        # The date of a note has the year too, so a month has to be spelled out.
        if period.has_part_of_year:
            anchor = period.text
        blocks = [item for item in self._occurrences.find_blocks(anchor) if item[0] in others]
        blocks = filter_by_phrase(blocks, anchor)
        if not words:
            promoted = list(dict.fromkeys(entry for entry, _ in blocks))
        else:
            promoted = self._filter_by_coverage(blocks, anchor, words, selected, allow_tie=False)
        reason = Reason(SelectionBasis.MENTION, f"mentions {period.text}")
        self._add_secondary_group(promoted, reason)

    def _add_mentions(
        self, subject: Subject, selected: Sequence[CorpusEntry], words: Sequence[str]
    ) -> None:
        """Add the documents that only mention the subject, but may have the evidence."""
        if len(selected) == len(self._builder.view.entries):
            return
        match = min(subject.matches, key=lambda item: len(item.parties))
        is_document = any(item.use.position is Position.DOCUMENT for item in subject.matches)
        excluded = set(self._list_selected())
        is_across = self._question.asks_across_documents()
        if is_document and not (words or is_across):  # "Summarise the Acme agreement."
            return
        # The party's other dated documents were left out by their period.
        excluded |= {entry for entry in subject.entries if is_periodic(entry.descriptor)}
        blocks = [b for b in self._occurrences.find_blocks(match.name) if b[0] not in excluded]
        blocks = filter_by_phrase(blocks, match.name)
        if is_across:
            entries = list(dict.fromkeys(entry for entry, _ in blocks))
        else:
            rivals = [block for block in blocks if block[0].content.descriptor.parties]
            others = [block for block in blocks if not block[0].content.descriptor.parties]
            # Another party's document has to match better than the subject's own, unless the
            # start of a name may mean something else: "Delaware law" beside "Delaware Trust Co."
            is_certain = match.is_complete or match.use.position is not Position.OTHER
            entries = self._filter_by_coverage(
                rivals, match.name, words, selected if is_certain else ()
            )
            if is_document:
                entries += self._filter_by_coverage(others, match.name, words, ())
                # One of them may be the party's contract, in a form that was not recognized.
                all_blocks = list_blocks(dict.fromkeys(entry for entry, _ in others))
                entries += self._filter_by_coverage(all_blocks, "", words, selected)
            else:
                entries += self._drop_unrelated(others, words, selected)
        self._add_secondary_group(entries, Reason(SelectionBasis.MENTION, f"mentions {match.name}"))

    def _add_general_documents(self, selected: Sequence[CorpusEntry], words: Sequence[str]) -> None:
        """Add the documents about no party that match better: "Can I take a gift from Acme?"."""
        excluded = set(self._list_selected())
        candidates = [entry for entry in self._occurrences.general_entries if entry not in excluded]
        related = self._occurrences.find_entries_with_any(words) if candidates else set()
        blocks = list_blocks(entry for entry in candidates if entry in related)
        entries = self._filter_by_coverage(
            blocks, "", words, selected, allow_tie=False, min_gain=_MIN_GENERAL_COVERAGE_GAIN
        )
        self._add_secondary_group(
            entries, Reason(SelectionBasis.GENERAL, "matches, and has no party")
        )

    def _drop_unrelated(
        self,
        blocks: Sequence[BlockReference],
        words: Sequence[str],
        selected: Sequence[CorpusEntry],
    ) -> list[CorpusEntry]:
        """Drop the documents of `blocks` that have none of `words`, if `selected` have some."""
        entries = list(dict.fromkeys(entry for entry, _ in blocks))
        related = self._occurrences.find_entries_with_any(words) if entries else set()
        if related.isdisjoint(selected):
            return entries
        return [entry for entry in entries if entry in related]

    def _filter_by_coverage(
        self,
        blocks: Sequence[BlockReference],
        anchor: str,
        words: Sequence[str],
        selected: Sequence[CorpusEntry],
        *,
        allow_tie: bool = True,
        min_gain: float = 0,
    ) -> list[CorpusEntry]:
        """Return the documents that have more of `words` near `anchor` than `selected` anywhere."""
        blocks = self._occurrences.select_best_blocks(blocks, words)
        coverage = self._occurrences.compute_coverage(blocks, words, anchor)
        coverage = {entry: value for entry, value in coverage.items() if value >= _MIN_COVERAGE}
        if not (coverage and selected):
            return list(coverage)
        own_blocks = self._occurrences.select_best_blocks(list_blocks(selected), words)
        best = max(self._occurrences.compute_coverage(own_blocks, words).values()) + min_gain
        is_tie_allowed = allow_tie and len(words) > 2
        return [
            e for e, value in coverage.items() if value > best or (is_tie_allowed and value == 1)
        ]

    def _add_secondary_group(self, entries: Sequence[CorpusEntry], reason: Reason) -> None:
        query = self._builder.build_query()
        self._builder.add_group(dict.fromkeys(entries, reason), query, _SECONDARY_WEIGHT)


def _get_title_terms(entry: CorpusEntry) -> set[str]:
    descriptor = entry.descriptor
    parent_title = descriptor.parent.title if descriptor.parent else ""
    return set(extract_terms(f"{descriptor.title or ''} {parent_title}"))
