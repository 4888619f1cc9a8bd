"""Match the periods in a question to the fiscal periods and dates of documents."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from leadline.retrieval.descriptors.types import DocumentDescriptor, DocumentKind
from leadline.retrieval.index.view import CorpusEntry
from leadline.text.dates import DatePrecision, Period, find_dates

# A report's statements repeat the two preceding years.
COMPARATIVE_YEARS = 2
# A fiscal year that ends by this month may be named after the preceding calendar year.
_LAST_EARLY_MONTH = "03"
_DOCUMENT_NOUN = re.compile(
    r"\s+(?:[\w'’]+\s+){0,3}?(?:10-?[KQ]|20-F|report|filing|agreement|contract|lease|amendment"
    r"|minutes|invoice)s?\b",
    re.I,
)
_PREPOSITION = re.compile(r"\s(?:(?:at|as of) the end of|in|for|during)\s+$")
_FOLLOWING_VERB = re.compile(r"\s+(?:did|does|do|in|under|according|of|per|from)\b", re.I)


class PeriodMatch(NamedTuple):
    """A period at `start:end` of a question. In "the 2020 report", it `names_document`."""

    text: str
    start: int
    end: int
    period: Period
    year: int
    names_document: bool
    phrase_start: int  # With the preposition before it.

    @property
    def has_part_of_year(self) -> bool:
        return bool(self.period.month or self.period.part)


def find_periods(text: str, excluded: Sequence[tuple[int, int]]) -> list[PeriodMatch]:
    """Find the periods outside the `excluded` spans; only those that name a document, if any do."""
    matches = []
    for date in find_dates(text):
        is_excluded = any(start <= date.start < end for start, end in excluded)
        if date.period and date.period.year and not is_excluded:
            is_noun = _DOCUMENT_NOUN.match(text, date.end) and not _FOLLOWING_VERB.match(
                text, date.end
            )
            fields = date.text, date.start, date.end, date.period, date.period.year
            preposition = _PREPOSITION.search(text, max(0, date.start - 30), date.start)
            phrase_start = preposition.start() if preposition else date.start
            matches.append(PeriodMatch(*fields, bool(is_noun), phrase_start))
    return [match for match in matches if match.names_document] or matches


def is_periodic(descriptor: DocumentDescriptor) -> bool:
    """Return whether a document is about its period. A contract or a policy outlasts its date."""
    kind = descriptor.kind
    if kind and (kind.is_contractual or kind is DocumentKind.POLICY):
        return False
    return bool(descriptor.fiscal_year or descriptor.date)


def get_year(descriptor: DocumentDescriptor) -> int | None:
    return descriptor.fiscal_year or (int(descriptor.date[:4]) if descriptor.date else None)


def is_in_period(descriptor: DocumentDescriptor, period: Period) -> bool:
    """Return whether the document's date lies in `period`, or its fiscal period may overlap it."""
    year, date = period.year or 0, descriptor.date or ""
    if abs((get_year(descriptor) or 0) - year) > 1:
        return False
    if not descriptor.fiscal_year:
        first, last = period.first_day.isoformat(), period.last_day.isoformat()
        if descriptor.kind is DocumentKind.REPORT and not period.month:
            return date[:4] == str(year)  # A fiscal quarter need not be the calendar's.
        return bool(date) and first[: len(date)] <= date <= last[: len(date)]
    if descriptor.fiscal_quarter and (period.part or period.month):
        quarters = range((period.first_day.month + 2) // 3, (period.last_day.month + 2) // 3 + 1)
        return descriptor.fiscal_year == year and descriptor.fiscal_quarter in quarters
    is_year_end = len(date) > 4 and date[:4] == str(descriptor.fiscal_year)
    if is_year_end and period.month:
        month = period.first_day.isoformat()[:7]
        return f"{descriptor.fiscal_year - 1}{date[4:7]}" < month <= date[:7]
    is_early = is_year_end and date[5:7] <= _LAST_EARLY_MONTH
    return descriptor.fiscal_year == year or (is_early and descriptor.fiscal_year == year + 1)


def filter_by_period(entries: Iterable[CorpusEntry], period: Period) -> list[CorpusEntry]:
    """Return the periodic documents in `period`. For a quarter, its own report prevails."""
    matching = [
        e for e in entries if is_periodic(e.descriptor) and is_in_period(e.descriptor, period)
    ]
    if period.precision is DatePrecision.QUARTER:
        return [entry for entry in matching if entry.descriptor.fiscal_quarter] or matching
    return matching


def filter_later_reports(entries: Sequence[CorpusEntry], year: int) -> list[CorpusEntry]:
    """Return the reports of the first later year that repeats the figures of `year`."""
    for later_year in range(year + 1, year + COMPARATIVE_YEARS + 1):
        if reports := [e for e in entries if e.descriptor.fiscal_year == later_year]:
            return reports
    return []
