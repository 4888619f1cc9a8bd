"""The fields, cells and rows of a review table."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

from leadline.answering.extractive.questions import ValueType
from leadline.core.claim import Claim
from leadline.core.document import Citation, Skipped
from leadline.core.errors import LeadlineError
from leadline.core.model import Usage
from leadline.core.serialization import to_builtins
from leadline.text.units import CURRENCY_SYMBOLS

type CellValue = str | int | float | bool | None

_TIME_UNITS = ("second", "minute", "hour", "day", "week", "month", "year")


@dataclass(frozen=True, slots=True)
class Field:
    """A column: its `name`, the `question` put to each document, and the type of its values."""

    name: str
    question: str
    type: ValueType = ValueType.TEXT
    choices: tuple[str, ...] = ()


class CellStatus(StrEnum):
    """How far a cell can be relied on."""

    SUPPORTED = "supported"
    """The value follows from the cited text in force."""
    UNVERIFIED = "unverified"
    """A person must check the value against its citations."""
    NOT_FOUND = "not_found"
    """The documents were read, and no answer was found in them."""
    NOT_READ = "not_read"
    """A file, a page or a request failed, so nothing is known."""


@dataclass(frozen=True, slots=True)
class Cell:
    """The answer of one row to one field.

    `value` is normalized: a number with its `unit` ("USD", "day", "%"), an ISO date, a boolean, a
    choice or a text. One that cannot be normalized, such as an ambiguous date, equals `wording`,
    which is the answer as the document writes it. `reason` is display text that explains `status`.
    The first of `citations` gives the value, and those that it supersedes follow.
    """

    status: CellStatus
    value: CellValue = None
    unit: str | None = None
    wording: str | None = None
    reason: str = ""
    citations: list[Citation] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)

    def list_citations(self) -> list[Citation]:
        """Return the citations of the cell and of its claims."""
        return [*self.citations, *(x for claim in self.claims for x in claim.citations)]

    def map_citations(self, convert: Callable[[Citation], Citation]) -> Cell:
        """Return the cell with `convert` applied to its citations and to those of its claims."""
        claims = [replace(x, citations=list(map(convert, x.citations))) for x in self.claims]
        return replace(self, citations=list(map(convert, self.citations)), claims=claims)

    def format_value(self) -> str:
        """Return the value with its unit for display, such as "30 days", or "" for none."""
        if isinstance(self.value, bool):
            return "Yes" if self.value else "No"
        if self.value is None or isinstance(self.value, str):
            return self.value or ""
        currency, _, period = (self.unit or "").partition(" ")
        has_cents = currency in CURRENCY_SYMBOLS and round(self.value, 2) == self.value != int(
            self.value
        )
        number = f"{self.value:,.2f}" if has_cents else f"{self.value:,}"
        if currency in ("$", "¥"):
            return f"{currency}{number} {period}".rstrip()
        if self.unit is None or self.unit == "%":
            return number + (self.unit or "")
        is_plural = self.value != 1 and self.unit.endswith(_TIME_UNITS) and "per " not in self.unit
        return f"{number} {self.unit}{'s' * is_plural}"


@dataclass(frozen=True, slots=True)
class Row:
    """A document, with its schedules, amendments and drafts in `related_sources`.

    `cells` has one entry per field name, in order. `skipped` lists what could not be read.
    """

    source: str
    related_sources: list[str]
    cells: dict[str, Cell]
    skipped: list[Skipped] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        """Return the object that `leadline extract --json` prints on one line."""
        values: dict[str, Any] = to_builtins(self)
        return values


@dataclass(frozen=True, slots=True)
class ExtractionEstimate:
    """The expected size and cost of a run. Tokens and cost exclude the cached cells."""

    row_count: int
    cell_count: int
    cached_cell_count: int
    request_count: int = 0
    prompt_tokens: int = 0
    cost_usd: float | None = 0.0


@dataclass(frozen=True, slots=True)
class ReviewTable:
    """The result of `extract_fields`. `usage` covers this run's requests only.

    `excluded` lists the paths that the directory walk left out, which have no row. `error` is set
    if a request failed, or if the run stopped early and left cells `not_read`.
    """

    fields: list[Field]
    rows: list[Row]
    model: str
    estimate: ExtractionEstimate
    usage: Usage = field(default_factory=Usage)
    excluded: list[Skipped] = field(default_factory=list)
    error: LeadlineError | None = None

    @property
    def is_complete(self) -> bool:
        """Whether no cell is `not_read`."""
        return not self.count_statuses()[CellStatus.NOT_READ]

    def count_statuses(self) -> Counter[CellStatus]:
        """Return the number of cells with each status."""
        return Counter(cell.status for row in self.rows for cell in row.cells.values())
