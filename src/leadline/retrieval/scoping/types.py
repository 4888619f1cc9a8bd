"""`DocumentSelection`: the documents that a question names, with the reasons."""

from dataclasses import dataclass
from enum import StrEnum


class SelectionBasis(StrEnum):
    """Why a document was selected."""

    FILE = "file"
    PARTY = "party"
    PERIOD = "period"
    FAMILY = "family"
    MENTION = "mention"
    GENERAL = "general"  # It is limited to no party or period.


@dataclass(frozen=True, slots=True)
class SelectedDocument:
    """A selected document. Branch on `basis`, and only display `reason`."""

    source: str
    basis: SelectionBasis
    reason: str
    page_count: int | None = None


@dataclass(frozen=True, slots=True)
class DocumentSelection:
    """The documents that a question names. Without `documents`, all are searched.

    `unknown_names` are parties or files that no permitted document has. If the question names
    nothing else, `is_not_found` is true and nothing is searched. `non_party_names` are the
    question's subjects that documents only mention. `missing_periods` are the years for which a
    named company has no report. `pages` are the page numbers that the question names.
    """

    documents: tuple[SelectedDocument, ...] = ()
    unknown_names: tuple[str, ...] = ()
    non_party_names: tuple[str, ...] = ()
    missing_periods: tuple[str, ...] = ()
    is_not_found: bool = False
    pages: tuple[int, ...] = ()
    asks_page_count: bool = False

    @property
    def sources(self) -> list[str]:
        return [document.source for document in self.documents]
