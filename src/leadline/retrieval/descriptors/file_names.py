"""Complete the descriptor of a text from the name of one file that has it."""

import os
import re
from dataclasses import replace

from leadline.retrieval.descriptors.titles import parse_number
from leadline.retrieval.descriptors.types import DocumentDescriptor, DocumentKind, DocumentStatus
from leadline.retrieval.descriptors.vocabulary import classify_title, split_name_words
from leadline.text.dates import DatePrecision, Period, find_dates

_COMPACT_DATE = re.compile(r"(?<!\d)(20\d\d)[_ ]?([01]\d)[_ ]?([0-3]\d)(?!\d)")
_CAMEL_CASE_GAP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z]{2})(?=\d)")
_SIGNED_WORDS = frozenset(("signed", "executed", "countersigned", "execution"))
_DRAFT_WORDS = frozenset(("draft", "drafts", "unsigned", "redline", "entwurf"))


def describe_file(path: str, from_text: DocumentDescriptor) -> DocumentDescriptor:
    """Fill the unknown fields of `from_text` from `path`. A name that says "draft" prevails."""
    *directories, file_name = path.rsplit(os.sep, 2)
    stem = _COMPACT_DATE.sub(r"\1-\2-\3", file_name.rpartition(".")[0] or file_name)
    name = _CAMEL_CASE_GAP.sub(" ", stem).replace("_", " ")
    kind = from_text.kind or classify_title(name)
    status = _detect_status(name)
    if status is not DocumentStatus.DRAFT:
        directory_status = _detect_status(directories[-1]) if directories else None
        status = from_text.status or status or directory_status
    is_numbered = kind in (DocumentKind.AMENDMENT, DocumentKind.SCHEDULE)
    number = from_text.number or (parse_number(name) if is_numbered else None)
    descriptor = replace(from_text, kind=kind, status=status, number=number)
    periods = (date.period for date in find_dates(name) if date.period and date.period.year)
    period = next(periods, None)
    return _add_period(descriptor, period) if period else descriptor


def _detect_status(name: str) -> DocumentStatus | None:
    words = split_name_words(name)
    if not _SIGNED_WORDS.isdisjoint(words) and "not" not in words:
        return DocumentStatus.SIGNED
    return None if _DRAFT_WORDS.isdisjoint(words) else DocumentStatus.DRAFT


def _add_period(descriptor: DocumentDescriptor, period: Period) -> DocumentDescriptor:
    if period.month:
        return replace(descriptor, date=descriptor.date or period.format_iso())
    is_fiscal = period.precision is not DatePrecision.YEAR or descriptor.kind is DocumentKind.REPORT
    if not is_fiscal:
        return replace(descriptor, date=descriptor.date or str(period.year))
    quarter = period.part if period.precision is DatePrecision.QUARTER else None
    return replace(
        descriptor,
        fiscal_year=descriptor.fiscal_year or period.year,
        fiscal_quarter=descriptor.fiscal_quarter or quarter,
    )
