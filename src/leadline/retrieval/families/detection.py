"""Group an agreement with its amendments, schedules, restatements and drafts.

Only the files of one permitted view are compared. An inverted index of parties, dates and names
limits the comparisons, which are made on demand.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from weakref import WeakKeyDictionary

from leadline.retrieval.descriptors.types import DocumentKind, DocumentStatus
from leadline.retrieval.families.informal import (
    build_amendment,
    find_own_date,
    may_be_informal,
    score_reference,
)
from leadline.retrieval.families.matching import Member, is_cited, score_parent, score_version
from leadline.retrieval.index.view import CorpusEntry, CorpusView

# A key with more documents, such as the user's own company, does not identify a family.
_MAX_KEY_DOCUMENTS = 100
_MAX_PARENTS = 3
_PARENT_KINDS = (DocumentKind.AGREEMENT, DocumentKind.POLICY)
_KINDS = (
    DocumentKind.AGREEMENT,
    DocumentKind.AMENDMENT,
    DocumentKind.SCHEDULE,
    DocumentKind.POLICY,
    DocumentKind.MESSAGE,  # An offer letter is an agreement.
    None,
)
_KEY_WORD = re.compile(r"(?!the\b)[^\W_]{3,}")


@dataclass(frozen=True, eq=False)
class Family:
    """`members` are in order of effect: the agreement, its schedules, its changes, then drafts."""

    members: tuple[Member, ...]
    drafts: frozenset[CorpusEntry] = frozenset()

    @property
    def entries(self) -> list[CorpusEntry]:
        return [member.entry for member in self.members]


class FamilyIndex:
    """The families of one view's `entries`."""

    def __init__(self, entries: list[CorpusEntry]) -> None:
        self._by_key: defaultdict[str, list[CorpusEntry]] = defaultdict(list)
        for entry in entries:
            for key in _list_keys(entry):
                self._by_key[key].append(entry)
        self._plain: dict[CorpusEntry, Member] = {}
        self._members: dict[CorpusEntry, Member] = {}
        self._parents: dict[Member, list[Member]] = {}
        self._agreements: dict[str, list[CorpusEntry]] = {}
        self._sole_agreements: dict[str, Member | None] = {}
        self._families: dict[CorpusEntry, Family] = {}

    def get_family(self, entry: CorpusEntry) -> Family:
        if entry not in self._families:
            member = self._get_member(entry)
            is_related = member.descriptor.kind in _KINDS
            family = (
                self._build_family(self._find_root(member)) if is_related else Family((member,))
            )
            # A shared member has the family of its first agreement.
            own_entries = [m.entry for m in family.members if not m.shared_titles]
            self._families.update(dict.fromkeys([entry, *own_entries], family))
        return self._families[entry]

    def _build_family(self, root: Member) -> Family:
        members = [root]
        for member in members:  # Breadth first: an amendment may name a restatement.
            if not member.is_attachment:
                members += [
                    other
                    for other in self._list_candidates(member)
                    if member in self._get_parents(other) and other not in members
                ]
        is_signed = root.descriptor.status is DocumentStatus.SIGNED
        is_signed = is_signed and len(members) > 1 and not root.has_blank_signatures
        drafts = {
            member
            for member in members[1:]
            if member.is_draft or (is_signed and _lacks_signature(member))
        }
        has_dates = all(m.descriptor.date for m in members if _is_change(m) and m not in drafts)
        members[1:] = sorted(members[1:], key=lambda m: (m in drafts, _get_sort_key(m, has_dates)))
        return Family(tuple(members), frozenset(member.entry for member in drafts))

    def _find_root(self, member: Member) -> Member:
        visited = {member}
        while (parents := self._get_parents(member)) and parents[0] not in visited:
            visited.add(member := parents[0])
        return member

    def _get_parents(self, member: Member) -> list[Member]:
        if member not in self._parents:
            self._parents[member] = self._find_parents(member)
        return self._parents[member]

    def _find_parents(self, member: Member) -> list[Member]:
        """Find the agreements that `member` depends on."""
        is_dependent = member.is_attachment or member.is_restatement
        if not (is_dependent or member.is_draft or len(member.parties) > 1):
            return []
        sole = self._get_sole_agreement(member.directory)
        scores = {}
        for other in self._list_candidates(member):
            if other.is_attachment or other.is_draft:
                continue
            if member.is_attachment or (member.is_restatement and not other.is_restatement):
                scores[other] = score_parent(member, other, is_only_candidate=other is sole)
            elif _is_preferred_version(other, member):
                scores[other] = score_version(member, other, is_only_candidate=other is sole)
        parents = self._select_parents(member, scores, may_share=member.is_attachment)
        if parents and member.descriptor.kind is DocumentKind.AMENDMENT:
            date = member.descriptor.date and find_own_date(member, parents[0])
            member.descriptor = replace(member.descriptor, date=date)
        return parents

    def _select_parents(
        self, member: Member, scores: dict[Member, float], *, may_share: bool
    ) -> list[Member]:
        """Select the best candidate of each family. Equally good ones make `member` tentative."""
        ranked = sorted((other for other in scores if scores[other]), key=lambda m: -scores[m])
        cited = [other for other in ranked if may_share and ranked[1:] and is_cited(member, other)]
        by_root: dict[Member, Member] = {}
        for other in ranked:
            if other in cited or (scores[other] == scores[ranked[0]] and not cited):
                by_root.setdefault(self._find_root(other), other)
        parents = list(by_root.values())
        if len(parents) > (_MAX_PARENTS if may_share else 1):
            return []
        if len(parents) > 1:
            member.shared_titles = tuple((p.descriptor.title or "").lower() for p in parents)
            member.is_tentative |= not all(other in cited for other in parents)
        return parents

    def _get_member(self, entry: CorpusEntry) -> Member:
        """Return the member for `entry`: an amendment if it refers to an earlier agreement."""
        if entry not in self._members:
            member = self._members[entry] = self._get_plain_member(entry)
            if may_be_informal(member) and any((scores := self._score_references(member)).values()):
                member = build_amendment(member, max(scores, key=scores.__getitem__))
                if parents := self._select_parents(member, scores, may_share=True):
                    self._members[entry], self._parents[member] = member, parents
        return self._members[entry]

    def _score_references(self, member: Member) -> dict[Member, float]:
        keys = _list_keys(member.entry)
        if len(member.parties) > 1:
            keys = {key for key in keys if key.startswith("party ")}
        entries = dict.fromkeys(chain(*map(self._list_agreements, sorted(keys))))
        own_date = member.descriptor.kind is DocumentKind.AGREEMENT and member.descriptor.date
        scores: dict[Member, float] = {}
        for entry in entries:
            date = entry.content.descriptor.date or ""
            if entry != member.entry and not (own_date and date > own_date):
                other = self._get_plain_member(entry)
                if not other.is_draft and (score := score_reference(member, other)):
                    scores[self._get_member(entry)] = score
        return {other: score for other, score in scores.items() if not other.is_attachment}

    def _get_plain_member(self, entry: CorpusEntry) -> Member:
        """Return `entry` as its descriptor has it, which needs no comparison."""
        return self._plain.get(entry) or self._plain.setdefault(entry, Member(entry))

    def _list_agreements(self, key: str) -> list[CorpusEntry]:
        if key not in self._agreements:
            group = self._by_key[key] if len(self._by_key[key]) <= _MAX_KEY_DOCUMENTS else ()
            self._agreements[key] = [e for e in group if e.content.descriptor.kind in _PARENT_KINDS]
        return self._agreements[key]

    def _list_members(self, keys: Iterable[str]) -> list[Member]:
        groups = [group for key in keys if len(group := self._by_key[key]) <= _MAX_KEY_DOCUMENTS]
        members = map(self._get_member, dict.fromkeys(chain(*groups)))
        return [member for member in members if member.descriptor.kind in _KINDS]

    def _list_candidates(self, member: Member) -> list[Member]:
        return [m for m in self._list_members(sorted(_list_keys(member.entry))) if m is not member]

    def _get_sole_agreement(self, directory: str) -> Member | None:
        """Return the only agreement in `directory`, or else its only document of unknown kind."""
        if directory not in self._sole_agreements:
            members = self._list_members([directory + os.sep])
            others = [m for m in members if not (m.is_attachment or m.is_draft or m.is_restatement)]
            others = [m for m in others if m.descriptor.kind is DocumentKind.AGREEMENT] or others
            self._sole_agreements[directory] = others[0] if len(others) == 1 else None
        return self._sole_agreements[directory]


def _list_keys(entry: CorpusEntry) -> set[str]:
    """List the directory, the words of the file name, the dates and each party's first word."""
    directory, _, name = entry.path.rpartition(os.sep)
    descriptor = entry.content.descriptor  # That of the entry parses the name, which is slow.
    keys = {directory + os.sep, *_KEY_WORD.findall(name.rpartition(".")[0].lower())}
    for party in descriptor.parties:
        keys.add(f"party {party.name.lower().removeprefix('the ').partition(' ')[0].rstrip(',.')}")
    keys.update(filter(None, (descriptor.date, descriptor.parent and descriptor.parent.date)))
    return keys


def _is_change(member: Member) -> bool:
    return member.is_restatement or member.descriptor.kind is DocumentKind.AMENDMENT


def _lacks_signature(member: Member) -> bool:
    """Return whether `member` is unsigned, in a family whose agreement shows its signatures."""
    if _is_change(member):
        return member.has_blank_signatures
    return not member.is_attachment and (
        not member.descriptor.status or member.has_blank_signatures
    )


def _is_preferred_version(first: Member, second: Member) -> bool:
    """Order the versions of one agreement: the signed one, the others, then the drafts."""
    # Only the same parties justify reading the signatures.
    is_same_deal = len(first.parties & second.parties) > 1

    def get_rank(member: Member) -> tuple[int, bool, str]:
        is_signed = member.descriptor.status is DocumentStatus.SIGNED
        is_blank = is_same_deal and member.has_blank_signatures
        return member.is_draft - is_signed, is_blank, member.entry.source

    return get_rank(first) < get_rank(second)


def _get_sort_key(member: Member, has_dates: bool) -> tuple[int, str, str, str]:
    """Order changes by date if all have one, then by number."""
    stage = 2 if _is_change(member) else int(member.is_attachment)
    date, number = member.descriptor.date or "", member.descriptor.number or ""
    return stage, date if has_dates else "", number.zfill(6), f"{date} {member.entry.source}"


_indexes: WeakKeyDictionary[CorpusView, FamilyIndex] = WeakKeyDictionary()


def find_family(view: CorpusView, entry: CorpusEntry) -> Family:
    """Find the family of `entry` among the files that `view` permits."""
    if (index := _indexes.get(view.permitted)) is None:
        index = _indexes[view.permitted] = FamilyIndex(view.permitted.entries)
    return index.get_family(entry)


def get_family(view: CorpusView, entry: CorpusEntry) -> list[CorpusEntry]:
    """Return the files of the family of `entry`, in order of effect, the agreement first."""
    return find_family(view, entry).entries
