"""The groups of documents that one question is searched in, and the plan that they form."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from leadline.retrieval.descriptors.types import DocumentKind, DocumentStatus
from leadline.retrieval.families.detection import get_family
from leadline.retrieval.index.view import CorpusEntry, CorpusView
from leadline.retrieval.scoping.question import Question, Replacement, list_content_words
from leadline.retrieval.scoping.types import DocumentSelection, SelectedDocument, SelectionBasis

# With more groups, a share of the budget would be too small to hold a passage.
_MAX_GROUPS = 8
# In a larger group, an amendment that names no party still comes through its clause's link.
_MAX_EXPANDED_DOCUMENTS = 200


class Reason(NamedTuple):
    basis: SelectionBasis
    text: str


class DocumentGroup(NamedTuple):
    """Documents that are ranked together by `query`, with `weight` shares of the budget."""

    reasons: dict[CorpusEntry, Reason]
    query: str
    weight: float = 1.0


class ScopePlan(NamedTuple):
    """`view` has the selected documents. Without `groups`, all of it is searched for `query`."""

    view: CorpusView
    query: str
    selection: DocumentSelection = DocumentSelection()
    groups: tuple[DocumentGroup, ...] = ()


@dataclass(slots=True)
class PlanBuilder:
    """Collects the groups of one question. `removed` are the spans that no query keeps."""

    view: CorpusView
    question: Question
    selection: DocumentSelection = field(default_factory=DocumentSelection)
    groups: list[DocumentGroup] = field(default_factory=list)
    removed: list[Replacement] = field(default_factory=list)

    def build_query(self, replacements: Iterable[Replacement] = ()) -> str:
        return self.question.replace_spans([*self.removed, *replacements])

    def add_group(self, reasons: dict[CorpusEntry, Reason], query: str, weight: float = 1) -> None:
        """Add a group, unless it is empty. One with the same documents gains its `weight`."""
        for index, group in enumerate(self.groups):
            if group.reasons.keys() == reasons.keys():
                merged_query = query if query == group.query else self.build_query()
                self.groups[index] = group._replace(
                    query=merged_query, weight=group.weight + weight
                )
                return
        if reasons:
            self.groups.append(DocumentGroup(reasons, query, weight))

    def add_unknown_name(self, name: str, *, is_decisive: bool) -> None:
        names = tuple(dict.fromkeys((*self.selection.unknown_names, name)))
        is_not_found = self.selection.is_not_found or is_decisive
        self.selection = replace(self.selection, unknown_names=names, is_not_found=is_not_found)

    def build_plan(self) -> ScopePlan:
        if self.selection.is_not_found:
            return ScopePlan(self.view.narrow(frozenset()), self.question.text, self.selection)
        groups = tuple(map(self._add_families, self.groups))
        if not groups:
            return ScopePlan(self.view, self.build_query(), self.selection)
        reasons: dict[CorpusEntry, Reason] = {}
        for group in groups:
            reasons |= {entry: why for entry, why in group.reasons.items() if entry not in reasons}
        if len(groups) > _MAX_GROUPS:
            groups = (DocumentGroup(reasons, self.build_query()),)
        documents = tuple(
            SelectedDocument(entry.source, *reason, entry.content.page_count or None)
            for entry, reason in reasons.items()
        )
        selection = replace(self.selection, documents=documents)
        return ScopePlan(
            self.view.narrow(frozenset(reasons)), self.build_query(), selection, groups
        )

    def _add_families(self, group: DocumentGroup) -> DocumentGroup:
        """Add each document's family. A named file gains only its amendments, for a lookup."""
        if len(group.reasons) > _MAX_EXPANDED_DOCUMENTS:
            return group
        reasons = dict(group.reasons)
        is_lookup = bool(list_content_words(group.query)) and not self.selection.pages
        for entry, reason in group.reasons.items():
            descriptor = entry.descriptor
            is_file = reason.basis is SelectionBasis.FILE
            if is_file and (not is_lookup or descriptor.status is DocumentStatus.DRAFT):
                continue
            if descriptor.kind is DocumentKind.REPORT or reason.basis is SelectionBasis.GENERAL:
                continue
            family_reason = Reason(SelectionBasis.FAMILY, f"in the family of {entry.source}")
            for member in get_family(self.view, entry):
                if not is_file or member.descriptor.kind is DocumentKind.AMENDMENT:
                    reasons.setdefault(member, family_reason)
        return group._replace(reasons=reasons)
