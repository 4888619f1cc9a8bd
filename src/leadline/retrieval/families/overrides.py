"""The overrides within a family, and from them the validity of any span."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from leadline.core.document import OverrideEffect, Validity
from leadline.retrieval.descriptors.types import DocumentKind
from leadline.retrieval.families.detection import Family, find_family
from leadline.retrieval.families.matching import Member
from leadline.retrieval.families.types import WHOLE_TEXT_NAME, Override, Span
from leadline.retrieval.index.view import CorpusEntry, CorpusView
from leadline.retrieval.links.types import GeneralOverride, Reference
from leadline.retrieval.ranking.models import RankingModelConfig, RankingModels

if TYPE_CHECKING:
    from leadline.retrieval.families.judgment import EffectJudge
    from leadline.retrieval.families.subjects import SubjectOverride

# An override of a section longer than this may concern another part of it.
_MAX_SPECIFIC_CHARS = 3000
MIN_SPECIFIC_WEIGHT = 0.55
# The fraction of an override's keywords that a text has: for one that amends, and for others.
_MIN_KEYWORD_FRACTIONS = {True: 0.25, False: 0.45}
_REINSTATEMENT = re.compile(r"(?i)\b(?:reinstat|restor(?:ed|es)|reverts?\b|appl(?:y|ies) again)")


def compute_specificity(reference: Reference) -> float:
    return min(1, _MAX_SPECIFIC_CHARS / (reference.target_end - reference.target_start))


class SubjectFilter(NamedTuple):
    """Selects the general overrides to compare with a span, since each may run a model.

    `text` is that of the span, if it is at hand.
    """

    text: str | None = None
    includes_exceptions: bool = False

    def select_indexes(self, overrides: Sequence[GeneralOverride]) -> Iterator[int]:
        text = self.text and self.text.lower()
        for index, override in enumerate(overrides):
            if override.may_supersede or self.includes_exceptions:
                keywords = override.keywords.split()
                min_count = _MIN_KEYWORD_FRACTIONS[override.amends] * len(keywords)
                if not text or sum(keyword in text for keyword in keywords) >= min_count:
                    yield index


_SUPERSEDING = SubjectFilter()


class FamilyOverrides:
    """Named overrides are resolved at once, and those by subject when a span may be affected."""

    def __init__(self, family: Family, load_models: Callable[[], RankingModels]) -> None:
        self.family = family
        self._load_models = load_models
        self._revisions = {entry: index for index, entry in enumerate(family.entries)}
        self.has_other_files = len(family.members) > 1
        self._named: list[Override] = []
        general: list[tuple[Member, GeneralOverride]] = []
        for member in family.members:
            is_amendment = member.is_attachment and member.descriptor.kind is DocumentKind.AMENDMENT
            # The numbers in an amendment are not those of its own paragraphs.
            self._named += _iter_internal_overrides(member.entry, may_supersede=not is_amendment)
            if not is_amendment and member.entry not in family.drafts:
                general += [(member, o) for o in member.entry.content.links.general_overrides]
        if any(member.is_attachment or member.is_restatement for member in family.members[1:]):
            from leadline.retrieval.families.amendments import AmendmentResolver

            resolver = AmendmentResolver(family, self._judge)
            self._named += resolver.overrides
            general += resolver.general_overrides
        self._by_target: dict[CorpusEntry, list[Override]] = {}
        for override in self._named:
            self._by_target.setdefault(override.target.entry, []).append(override)
        self._general_members = [member for member, _ in general]
        self._general = [override for _, override in general]
        # In one file, an exception by number is a reference like any other.
        self._changes = list(filter(_is_change, self._named))
        self.may_supersede = bool(self._changes) or any(o.may_supersede for o in self._general)

    def get_revision(self, entry: CorpusEntry) -> int:
        return self._revisions[entry]

    def is_obsolete(self, entry: CorpusEntry) -> bool:
        """Return whether all of `entry` is a draft, or was replaced."""
        overrides = self._by_target.get(entry, ())
        is_replaced = any(o.target.is_whole_document and self.is_binding(o) for o in overrides)
        return is_replaced or entry in self.family.drafts

    def is_binding(self, override: Override) -> bool:
        """Return whether `override` supersedes its target: it is signed, and was not revoked."""
        if not override.supersedes or override.span.entry in self.family.drafts:
            return False
        return not any(
            later.supersedes
            and later.target.has_overlap(override.span)
            and later.span.entry not in self.family.drafts
            and _revokes(later, override)
            for later in self._by_target.get(override.span.entry, ())
        )

    def find_named(self, span: Span) -> list[Override]:
        """Find the overrides that name a clause of `span`, which needs no model."""
        entry, start, end = span
        overrides = self._by_target.get(entry, ())
        return [o for o in overrides if o.target.start < end and start < o.target.end]

    def find_overrides(self, span: Span, subjects: SubjectFilter = _SUPERSEDING) -> list[Override]:
        """Find the overrides of `span` itself, oldest first."""
        overrides = self._find_direct(span, subjects)
        # A second change to a clause also displaces the first.
        for earlier in self.find_targets(span):
            overrides += [
                replace(later, target=earlier.span)
                for later in self._find_direct(earlier.target, _SUPERSEDING)
                if self._get_order(later) > self._get_order(earlier) and _displaces(later, earlier)
            ]
        overrides = [o for o in overrides if o.span != o.target]
        return sorted(dict.fromkeys(overrides), key=self._get_order)

    def find_chain(self, span: Span, subjects: SubjectFilter = _SUPERSEDING) -> list[Override]:
        """Find the specific overrides of `span`, and theirs in turn: one per text, oldest first."""
        chain: dict[Span, Override] = {}
        pending = [span]
        while pending:
            overrides = self.find_overrides(pending.pop(0), subjects)
            subjects = _SUPERSEDING
            for override in sorted(overrides, key=lambda o: (not o.supersedes, not o.is_uncertain)):
                is_new = not any(map(override.span.has_overlap, chain))
                if is_new and override.weight >= MIN_SPECIFIC_WEIGHT:
                    chain[override.span] = override
                    is_followed = override.supersedes or override.span.entry != span.entry
                    pending += [override.span] * is_followed
        return sorted(chain.values(), key=self._get_order)

    def find_targets(self, span: Span, *, includes_exceptions: bool = False) -> list[Override]:
        """Find the overrides that the text of `span` makes.

        An exception to text of the same file counts only with `includes_exceptions`.
        """
        named = self._named if includes_exceptions else self._changes
        overrides = [o for o in named if o.span.has_overlap(span)]
        for index, general in enumerate(self._general):
            is_inside = general.start < span.end and span.start < general.end
            is_relevant = general.may_supersede or includes_exceptions
            if is_inside and is_relevant and self._general_members[index].entry == span.entry:
                overrides += [
                    o
                    for o in self._by_subject[index].overrides
                    if includes_exceptions or _is_change(o)
                ]
        return overrides

    def get_validity(self, span: Span, subjects: SubjectFilter = _SUPERSEDING) -> Validity | None:
        """Return SUPERSEDED if any part of `span` is, and None if nothing is certain."""
        drafts = self.family.drafts
        if span.entry in drafts:
            return Validity.DRAFT
        overrides = [o for o in self.find_overrides(span, subjects) if o.span.entry not in drafts]
        if any(map(self.is_binding, overrides)):
            return Validity.SUPERSEDED
        if any(o.is_uncertain for o in overrides):
            return None
        is_amended = any(o.weight >= MIN_SPECIFIC_WEIGHT for o in overrides)
        is_change = any(not o.is_uncertain for o in self.find_targets(span))
        return Validity.IN_FORCE if is_amended or is_change else None

    def _find_direct(self, span: Span, subjects: SubjectFilter) -> list[Override]:
        overrides = self.find_named(span)
        for index in subjects.select_indexes(self._general):
            overrides += self._by_subject[index].find_overrides(span)
        return overrides

    def _get_order(self, override: Override) -> tuple[int, int]:
        return self._revisions[override.span.entry], override.span.start

    @cached_property
    def _judge(self) -> EffectJudge:
        from leadline.retrieval.families.judgment import EffectJudge

        return EffectJudge(self._load_models)

    @cached_property
    def _by_subject(self) -> list[SubjectOverride]:
        from leadline.retrieval.families.subjects import StatementCache, SubjectOverride

        statements, overrides = StatementCache(), []
        for member, source in zip(self._general_members, self._general, strict=True):
            entry = member.entry
            # An amendment of an amendment is found through the clause that both change.
            targets = [
                Span(other.entry, 0, other.entry.content.character_count)
                for other in self.family.members[: self._revisions[entry]]
                if member.is_attachment
                and other.entry not in self.family.drafts
                and (other.is_restatement or other.descriptor.kind is not DocumentKind.AMENDMENT)
            ]
            targets = [s for s in targets if not self._is_replaced_before(s.entry, entry)]
            is_schedule = member.descriptor.kind is DocumentKind.SCHEDULE
            if not member.is_attachment or (is_schedule and source.has_cue):
                end = entry.content.character_count if source.has_cue else source.start
                targets.append(Span(entry, 0, end))
            overrides.append(SubjectOverride(entry, source, targets, statements, self._judge))
        return overrides

    def _is_replaced_before(self, entry: CorpusEntry, later: CorpusEntry) -> bool:
        return any(
            o.target.is_whole_document
            and o.supersedes
            and self._revisions[o.span.entry] < self._revisions[later]
            for o in self._by_target.get(entry, ())
        )


def _is_change(override: Override) -> bool:
    is_external = override.span.entry != override.target.entry
    return is_external or override.effect is not OverrideEffect.QUALIFIES


def _iter_internal_overrides(entry: CorpusEntry, *, may_supersede: bool) -> Iterator[Override]:
    links = entry.content.links
    changes = links.changes if may_supersede else ()
    for change in changes:
        target = Span(entry, change.target_start, change.target_end)
        yield Override(Span(entry, change.start, change.end), target, change.name, change.effect)
    classified = {(change.start, change.name) for change in changes}
    for item in links.references:
        if item.kind == "overrides" and (item.start, item.name) not in classified:
            span = Span(entry, item.start, item.end)
            target = Span(entry, item.target_start, item.target_end)
            weight = (compute_specificity(item) / item.breadth) ** 0.5
            yield Override(span, target, item.name, OverrideEffect.QUALIFIES, weight)


def _revokes(later: Override, earlier: Override) -> bool:
    """Return whether `later`, which supersedes `earlier`, puts no other text in its place."""
    if later.effect is OverrideEffect.DELETES or _REINSTATEMENT.search(later.span.read_text()):
        return True
    # "Amendment 1 is deleted. Invoices are due in 20 days." leaves its other changes undone.
    is_cancellation = later.target.is_whole_document and later.name != WHOLE_TEXT_NAME
    return is_cancellation and not _has_same_value_kind(later, earlier)


def _has_same_value_kind(first: Override, second: Override) -> bool:
    """Return whether both state a value of one kind, or either states none."""
    # This module compiles many patterns, which most searches do not need.
    from leadline.retrieval.links.wording import extract_proposition, find_values

    new, old = (find_values(extract_proposition(o.span.read_text())) for o in (first, second))
    return not new or not old or bool(new.keys() & old.keys())


def _displaces(later: Override, earlier: Override) -> bool:
    """Return whether `later`, an override of the same clause, also supersedes `earlier`."""
    if later.effect is OverrideEffect.QUALIFIES or later.span.has_overlap(earlier.span):
        return False
    from leadline.retrieval.links.effects import restates_clause

    if later.effect is OverrideEffect.DELETES or restates_clause(later.span.read_text()):
        return later.target.start <= earlier.target.start and earlier.target.end <= later.target.end
    return earlier.effect is not OverrideEffect.QUALIFIES and _has_same_value_kind(later, earlier)


class OverrideIndex:
    """The overrides among the files that `view` permits, with the models that `config` names."""

    def __init__(self, view: CorpusView, config: RankingModelConfig) -> None:
        self._view = view
        self._config = config
        self._cache = _caches.setdefault(view.permitted, {}).setdefault(config, {})

    def is_obsolete(self, entry: CorpusEntry) -> bool:
        """Return whether all of `entry` is a draft or was replaced. Most files need no reading."""
        is_alone = len(find_family(self._view, entry).members) == 1
        return not is_alone and self.get_overrides(entry).is_obsolete(entry)

    def get_overrides(self, entry: CorpusEntry) -> FamilyOverrides:
        """Return the overrides of the family of `entry`."""
        if (overrides := self._cache.get(entry)) is None:
            family, config = find_family(self._view, entry), self._config
            language = family.members[0].entry.content.language
            overrides = self._cache.get(family.entries[0]) or FamilyOverrides(
                family, lambda: config.load_models(language)
            )
            self._cache.update(dict.fromkeys([entry, family.entries[0]], overrides))
        return overrides


_Cache = dict[RankingModelConfig, dict[CorpusEntry, FamilyOverrides]]
_caches: WeakKeyDictionary[CorpusView, _Cache] = WeakKeyDictionary()
