"""Convert answers, a verification or a review table into the findings that the page lists."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import StrEnum
from typing import Any

from leadline.answering.answer import Answer
from leadline.answering.extractive.questions import ValueType
from leadline.core.claim import Claim
from leadline.core.document import Citation, Skipped
from leadline.extraction.table import Cell, CellStatus, Field, ReviewTable, Row
from leadline.report.corpus import drop_exclusions, format_selection, format_skipped
from leadline.report.flags import replace_parameters
from leadline.text.numerals import format_count
from leadline.verification.api import Verification
from leadline.verification.markers import MARKER_PATTERN

type PageResult = Answer[Any] | Sequence[Answer[Any]] | Verification | ReviewTable

_DAYS_BY_UNIT = {
    "second": 1 / 86_400,
    "minute": 1 / 1440,
    "hour": 1 / 24,
    "day": 1,
    "week": 7,
    "month": 365 / 12,
    "year": 365,
}
_MARKER_OR_NON_WORD = re.compile(rf"{MARKER_PATTERN}|\W", re.IGNORECASE)


class Status(StrEnum):
    """The verdicts of claims and the statuses of cells, in one type."""

    SUPPORTED = "supported"
    UNVERIFIED = "unverified"
    CONTRADICTED = "contradicted"
    SUPERSEDED = "superseded"
    NOT_FOUND = "not_found"
    NOT_READ = "not_read"
    INCOMPLETE = "incomplete"

    @property
    def label(self) -> str:
        return self.replace("_", " ").capitalize()

    @property
    def needs_review(self) -> bool:
        """Whether there is a statement that a person must check against its sources."""
        return self not in (Status.SUPPORTED, Status.NOT_FOUND, Status.NOT_READ)


@dataclass(frozen=True, slots=True, eq=False)
class Finding:
    """A claim or a cell, which can be selected. `context` is its question, or its row and field.

    `wording` is the value as the document writes it. `sort_rank` orders the cells of a column, and
    is None for a cell without a value. `title` replaces `text` above the sources.
    """

    status: Status
    text: str
    reason: str = ""
    citations: list[Citation] = field(default_factory=list)
    wording: str = ""
    context: tuple[str, ...] = ()
    sort_rank: int | None = None
    title: str = ""


@dataclass(frozen=True, slots=True)
class FindingGroup:
    """An answer, a verified text or a table row. `text` is the reply, unless `findings` show it."""

    heading: str
    findings: list[Finding]
    status: Status | None = None
    value: str = ""
    text: str = ""
    notes: list[str] = field(default_factory=list)
    related_sources: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class PageContent:
    """Everything but the sources. With `fields`, each group is a row of a table."""

    title: str
    summary: list[str]
    groups: list[FindingGroup]
    notes: list[str]
    fields: list[Field] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        return [finding for group in self.groups for finding in group.findings]

    def count_statuses(self) -> dict[Status, int]:
        counts = Counter(finding.status for finding in self.findings)
        return {status: counts[status] for status in Status if counts[status]}


def build_content(result: PageResult) -> PageContent:
    """Convert `result` into the content of a page."""
    if isinstance(result, ReviewTable):
        return _convert_table(result)
    if isinstance(result, Verification):
        findings = [_convert_claim(claim, claim.citations) for claim in result.claims]
        notes = [*map(replace_parameters, result.notes), *_format_unread(result.skipped)]
        summary = [format_count(len(findings), "claim")]
        return PageContent("Claim verification", summary, [FindingGroup("", findings)], notes)
    answers = [result] if isinstance(result, Answer) else result
    summary = [format_count(len(answers), "question"), *dict.fromkeys(x.model for x in answers)]
    notes = _format_unread(item for answer in answers for item in answer.skipped)
    title = "Answer" if len(answers) == 1 else "Answers"
    return PageContent(title, summary, list(map(_convert_answer, answers)), notes)


def _format_unread(skipped: Iterable[Skipped]) -> list[str]:
    return list(format_skipped(drop_exclusions(list(dict.fromkeys(skipped)))))


def _convert_claim(claim: Claim, citations: list[Citation], **details: Any) -> Finding:
    reason = replace_parameters(claim.reason)
    return Finding(Status(claim.verdict), claim.text, reason, citations, **details)


def _convert_answer(answer: Answer[Any]) -> FindingGroup:
    status = Status.SUPPORTED if answer.supported else Status.UNVERIFIED
    if answer.status != "answered":
        status = Status(answer.status or Status.INCOMPLETE)
    text, value = answer.answer or "", answer.value if isinstance(answer.value, str) else ""
    messages = [*answer.notes, *([str(answer.error)] if answer.error else [])]
    notes = [*map(replace_parameters, messages), *format_selection(answer.selection)]
    details: dict[str, Any] = {"wording": value, "context": (answer.question,)}
    findings = [
        _convert_claim(claim, _add_overriding_citations(claim, answer), **details)
        for claim in answer.claims
    ]
    # Otherwise a filter by status would miss an answer that fails as a whole.
    has_failed_claim = any(finding.status.needs_review for finding in findings)
    if not findings or (status is not Status.SUPPORTED and not has_failed_claim):
        findings.insert(0, Finding(status, text, " ".join(notes), answer.citations, **details))
        return FindingGroup(answer.question, findings, status, value * (value != text), "", notes)
    if len(findings) == 1 and isinstance(answer.value, str | None):
        finding = replace(findings[0], text=text, title=value)
        return FindingGroup(answer.question, [finding], status, value, "", notes)
    claimed_text = " ".join(finding.text for finding in findings)
    is_repeated = _MARKER_OR_NON_WORD.sub("", text) == _MARKER_OR_NON_WORD.sub("", claimed_text)
    return FindingGroup(answer.question, findings, status, value, text * (not is_repeated), notes)


def _add_overriding_citations(claim: Claim, answer: Answer[Any]) -> list[Citation]:
    numbers = {citation.number for citation in claim.citations}
    return claim.citations + [
        citation
        for citation in answer.citations
        if citation.overrides in numbers and citation.number not in numbers
    ]


def _convert_table(table: ReviewTable) -> PageContent:
    ranks = {}
    for column in table.fields:
        keys = [_compute_sort_key(row.cells[column.name], column) for row in table.rows]
        order = {key: rank for rank, key in enumerate(sorted(set(filter(None, keys))))}
        ranks[column.name] = [key and order[key] for key in keys]
    groups = [
        FindingGroup(
            row.source,
            [_convert_cell(row, column, ranks[column.name][index]) for column in table.fields],
            related_sources=row.related_sources,
        )
        for index, row in enumerate(table.rows)
    ]
    counts = format_count(len(table.rows), "document"), format_count(len(table.fields), "field")
    notes = _format_unread(item for row in table.rows for item in row.skipped)
    return PageContent("Review table", [*counts, table.model], groups, notes, table.fields)


def _convert_cell(row: Row, column: Field, sort_rank: int | None) -> Finding:
    cell = row.cells[column.name]
    context = f"{column.name}: {column.question}", row.source
    text, reason = cell.format_value(), replace_parameters(cell.reason)
    wording = cell.wording or ""
    return Finding(Status(cell.status), text, reason, cell.citations, wording, context, sort_rank)


def _compute_sort_key(cell: Cell, column: Field) -> tuple[int, str, float] | None:
    """Order quantities by unit and size, durations by length, and unparsed values last."""
    value = cell.value
    if value is None or cell.status is CellStatus.NOT_READ:
        return None
    if isinstance(value, str):
        if column.type is ValueType.DATE:
            try:
                return 0, "", date.fromisoformat(value).toordinal()
            except ValueError:
                pass
        return 1, value.casefold(), 0
    if days := _DAYS_BY_UNIT.get((cell.unit or "").rpartition(" ")[2]):
        return 0, "day", value * days
    return 0, cell.unit or "", value
