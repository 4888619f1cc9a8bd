"""`DocumentDescriptor`, and the JSON in which a store keeps the part that comes from the text."""

import json
from dataclasses import astuple, dataclass
from enum import StrEnum


class DocumentKind(StrEnum):
    AGREEMENT = "agreement"
    AMENDMENT = "amendment"
    SCHEDULE = "schedule"  # Also an annex, appendix, order form or statement of work.
    REPORT = "report"
    POLICY = "policy"
    INVOICE = "invoice"
    MINUTES = "minutes"
    MESSAGE = "message"

    @property
    def is_contractual(self) -> bool:
        return self in (DocumentKind.AGREEMENT, DocumentKind.AMENDMENT, DocumentKind.SCHEDULE)

    @property
    def has_parties(self) -> bool:
        """Whether a document of this kind is about its parties or its company."""
        return self.is_contractual or self is DocumentKind.REPORT


class DocumentStatus(StrEnum):
    DRAFT = "draft"
    SIGNED = "signed"


@dataclass(frozen=True, slots=True)
class Party:
    """A party to a contract, or the company of a report.

    `short_names` are those that the document defines ("Acme"), and `role` is a defined term that
    is no name ("Supplier").
    """

    name: str
    short_names: tuple[str, ...] = ()
    role: str | None = None
    ticker: str | None = None


@dataclass(frozen=True, slots=True)
class ParentReference:
    """The agreement that an amendment or schedule says that it belongs to."""

    title: str
    date: str | None = None


@dataclass(frozen=True, slots=True)
class DocumentDescriptor:
    """What a document is, by its file name, first pages and signature block. None is unknown.

    `date` is ISO 8601, to the day, month or year: "2025-04-09", "2025-04" or "2025". `number` is
    that of an amendment or schedule: "2" for "Second Amendment", "B" for "Schedule B".
    """

    title: str | None = None
    kind: DocumentKind | None = None
    parties: tuple[Party, ...] = ()
    date: str | None = None
    fiscal_year: int | None = None
    fiscal_quarter: int | None = None
    status: DocumentStatus | None = None
    number: str | None = None
    parent: ParentReference | None = None
    page_count: int | None = None


def encode_descriptor(descriptor: DocumentDescriptor) -> str:
    return json.dumps(astuple(descriptor), separators=(",", ":"))


def decode_descriptor(stored: str | None) -> DocumentDescriptor:
    """Invert `encode_descriptor`. A document that 0.2.0 stored has None."""
    if not stored:
        return DocumentDescriptor()
    title, kind, parties, date, year, quarter, status, number, parent, pages = json.loads(stored)
    return DocumentDescriptor(
        title,
        kind and DocumentKind(kind),
        tuple(Party(name, tuple(short), role, ticker) for name, short, role, ticker in parties),
        date,
        year,
        quarter,
        status and DocumentStatus(status),
        number,
        parent and ParentReference(*parent),
        pages,
    )
