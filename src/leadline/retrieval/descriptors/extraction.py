"""Describe a document from its first pages and signature block, without its file name."""

import re
from dataclasses import replace

from leadline.core.document import Document
from leadline.retrieval.descriptors.parties import find_company, find_parties
from leadline.retrieval.descriptors.titles import Title, find_title, parse_number
from leadline.retrieval.descriptors.types import (
    DocumentDescriptor,
    DocumentKind,
    DocumentStatus,
    ParentReference,
)
from leadline.text.dates import DateMention, DatePrecision, find_dates

_OPENING_CHARS = 4_000
_TITLE_REGION_CHARS = 300
_MAX_PREAMBLE_OFFSET = 30_000
_PREAMBLE_CHARS = 1_500
_SIGNATURE_CHARS = 1_500
_MAX_PARENT_DATE_GAP = 160
_MAX_DATE_LINE_CHARS = 80

_PREAMBLE = re.compile(
    r"(?:entered\s+into|is\s+made|is\s+dated|(?i:this\s+(?:agreement|contract))\s+is)\b.{0,250}?\b(?:between|among)",
    re.S,
)
_BODY_START = re.compile(
    r"WHEREAS|Whereas|RECITALS|BACKGROUND|W ?I ?T ?N ?E ?S ?S ?E|(?i:agreed?\s+as\s+follows)"
    r"|\n[ #]*(?:1\.[1 ]|A\. |(?i:article|section) [1I]\b)"
)
_SIGNATURE_START = re.compile(r"IN\s+WITNESS|In [Ww]itness")
_SIGNATURE_LABEL = re.compile(r"\bBy\s?:|/s/|\bSigned\b|\bSIGNED\b|\bSignature\b")
_SIGNATURE = re.compile(
    r"/ ?[sS] ?/ ?[\[\w]|DocuSigned by|(?i:(?:digitally|electronically) signed by)"
    r"|(?m:^(?:Signed|SIGNED)(?: (?:by|on|for)\b|:) *[^\W_][^_\n]*$)"
)
_BLANK_SIGNATURE = re.compile(r"(?:By|Signature|Signed)\s?:?\s*(?:_{4}|\.{6})")
_BLANK_DATE = re.compile(r"(?:as of|dated|made on)\s+(?:\[[^*]|__|[A-Z][a-z]+ (?:__|\[[^*]))")
_EXECUTED_MARK = re.compile(
    r"\b(?:execution|executed|signed|conformed) (?:version|copy)\b|^\W*(?:signed|executed)\W*$",
    re.I | re.M,
)
_DRAFT_MARK = re.compile(
    r"^[^\w\n]*(?:\[Header\] )?(?:draft|entwurf)(?! [a-z]{4,} )\b|[\[(–—-][^\n]{0,30}\b"
    r"draft\b(?! beer)|\bdraft(?: v?\d| of \d|\W*$)"
    r"|subject to contract|for discussion (?:purposes )?only"
    r"|not for (?:execution|signature)|not binding until",
    re.I | re.M,
)
_AGREEMENT_NAME = re.compile(
    r"(?:(?!(?:This|THIS|The|THE|Their|TO|Agreement)\b)[A-Z][\w&-]*\s{1,3}(?:(?:and|of)\s)?){0,6}"
    r"(?:Agreement|AGREEMENT|Contract|CONTRACT|Lease|LEASE|MSA)\b(?:\s(?:Agreement|AGREEMENT))?"
)
_PARENT_DATE_CUE = re.compile(r"\b(?:dated|of|on|effective|made|entered into)\s+(?:the\s+)?$")
_OWN_DATE_CUE = re.compile(r"\b(?:[Tt]his|THIS|is (?:made|entered|effective|dated))\b|\n\n")
_OTHER_DATE_CUE = re.compile(r"(?:amended|modified)\b[^.]{0,50}$")
_PERIOD_END = re.compile(r"(?:(year)|period|quarter|months)\s+end(?:ed|ing)\s*:?\s*$", re.I)
_MAIL_HEADERS = re.compile(r"^(?:From|To|Subject): ", re.M)
_SUBJECT = re.compile(r"^(?:Subject|Re|RE): *(.{1,150})", re.M)


def describe_text(document: Document) -> DocumentDescriptor:
    """Describe `document`, reading a bounded part of it apart from one search for signatures."""
    opening = _read_opening(document)
    title = find_title(opening)
    descriptor = DocumentDescriptor(
        title=title.text,
        kind=title.kind,
        page_count=len(document.layout.page_starts) or None,
    )
    head = opening[: 2 * _TITLE_REGION_CHARS]
    subject = _SUBJECT.search(head)
    if subject and len(_MAIL_HEADERS.findall(head)) > 1:
        date = _find_heading_date(head)
        return replace(descriptor, title=subject[1].strip(), kind=DocumentKind.MESSAGE, date=date)
    if subject and not title.kind and _AGREEMENT_NAME.search(subject[1]):
        # A letter about an agreement changes it only if both parties sign.
        is_agreed = len(_SIGNATURE_LABEL.findall(_read_signature_block(document.text))) > 1
        kind = DocumentKind.AMENDMENT if is_agreed else DocumentKind.MESSAGE
        descriptor = replace(descriptor, title=subject[0].strip(), kind=kind)
    elif not title.kind and _PREAMBLE.search(head):
        descriptor = replace(descriptor, kind=DocumentKind.AGREEMENT)
    if descriptor.kind and descriptor.kind.is_contractual:
        return _describe_contract(descriptor, document.text, opening, title)
    is_draft = title.kind and _DRAFT_MARK.search(opening, 0, _TITLE_REGION_CHARS)
    descriptor = replace(descriptor, status=DocumentStatus.DRAFT if is_draft else None)
    if title.kind is DocumentKind.REPORT:
        parties = find_company(opening, title.end + _TITLE_REGION_CHARS)
        return _add_fiscal_period(replace(descriptor, parties=parties), opening, title)
    if title.kind is DocumentKind.INVOICE:
        descriptor = replace(descriptor, parties=find_parties(head))
    return replace(descriptor, date=_find_heading_date(opening[:_TITLE_REGION_CHARS]))


def _read_opening(document: Document) -> str:
    """Return the start of the text without its tables of contents."""
    parts, start = [], 0
    for contents_start, contents_end in document.layout.contents[:4]:
        parts.append(document.text[start : min(contents_start, start + _OPENING_CHARS)])
        start = contents_end
    parts.append(document.text[start : start + _OPENING_CHARS])
    return "\n\n".join(parts)[:_OPENING_CHARS].replace("\xa0", " ").lstrip("\ufeff")


def _read_signature_block(text: str) -> str:
    if match := _SIGNATURE_START.search(text):
        return text[match.start() : match.start() + _SIGNATURE_CHARS]
    ending = text[-_SIGNATURE_CHARS:]
    label = _SIGNATURE_LABEL.search(ending)
    return ending[ending.rfind("\n\n", 0, label.start()) + 1 :] if label else ""


def _cut_at_body(text: str, start: int) -> str:
    body = _BODY_START.search(text, start)
    return text[: body.start() if body else start + _PREAMBLE_CHARS]


def _describe_contract(
    descriptor: DocumentDescriptor, text: str, opening: str, title: Title
) -> DocumentDescriptor:
    header = _cut_at_body(opening, title.end)
    if not _PREAMBLE.search(header) and (late := _PREAMBLE.search(text, 0, _MAX_PREAMBLE_OFFSET)):
        preamble = text[late.start() : late.end() + _PREAMBLE_CHARS].replace("\xa0", " ")
        header += "\n\n" + _cut_at_body(preamble, len(late[0]))
    signature_block = _read_signature_block(text)
    dates = _find_full_dates(header)
    if descriptor.kind is not DocumentKind.AGREEMENT:
        parent, parent_date = _find_parent(header, title, dates)
        dates = [
            date
            for date in dates
            if date is not parent_date and not _OTHER_DATE_CUE.search(header, 0, date.start)
        ]
        descriptor = replace(descriptor, parent=parent, number=parse_number(title.text or ""))
    dates = [] if _BLANK_DATE.search(header) else dates
    dates = dates or _find_full_dates(signature_block)
    return replace(
        descriptor,
        parties=find_parties(header, signature_block),
        date=_format_date(dates[0]) if dates else None,
        status=_detect_status(header, title, signature_block),
    )


def _find_full_dates(text: str) -> list[DateMention]:
    dates = find_dates(text, include_years=False)
    return [date for date in dates if date.periods[0].year and date.periods[0].month]


def _format_date(date: DateMention) -> str:
    """Format `date`, or only its year if the order of day and month is ambiguous."""
    return date.period.format_iso() if date.period else str(date.periods[0].year)


def _find_parent(
    header: str, title: Title, dates: list[DateMention]
) -> tuple[ParentReference | None, DateMention | None]:
    """Find the first agreement that `header` names with a date, or else by a title alone."""
    undated = None
    for match in _AGREEMENT_NAME.finditer(header):
        name = " ".join(match[0].split())
        is_own_title = match.start() < title.end and " to " not in (title.text or "").lower()
        if is_own_title or header[: match.start()].rstrip(' "“').lower().endswith("this"):
            continue
        date = next((date for date in dates if date.start >= match.end()), None)
        gap = header[match.end() : date.start] if date else ""
        is_attached = len(gap) < _MAX_PARENT_DATE_GAP and not _OWN_DATE_CUE.search(gap)
        is_attached &= match.start() >= title.end and not _AGREEMENT_NAME.match(gap.lstrip(": "))
        if date and is_attached and _PARENT_DATE_CUE.search(gap):
            return ParentReference(name, _format_date(date)), date
        if " " in name or name == "MSA":
            undated = undated or ParentReference(name)
    return undated, None


def _detect_status(header: str, title: Title, signature_block: str) -> DocumentStatus | None:
    """Blank signature lines alone prove nothing, since ink leaves no text."""
    marks = header[: title.end + _TITLE_REGION_CHARS // 2]
    is_blank = bool(_BLANK_SIGNATURE.search(signature_block))
    has_signature = bool(_SIGNATURE.search(signature_block))
    if _DRAFT_MARK.search(marks):
        return DocumentStatus.DRAFT
    if has_signature or _EXECUTED_MARK.search(marks):
        return DocumentStatus.SIGNED
    return DocumentStatus.DRAFT if is_blank and _BLANK_DATE.search(header) else None


def _find_heading_date(head: str) -> str | None:
    """Return the first date in a heading or on a short line, and not in a sentence."""
    for date in _find_full_dates(head):
        line = head[head.rfind("\n", 0, date.start) + 1 :].partition("\n")[0].rstrip()
        if len(line) <= _MAX_DATE_LINE_CHARS and not line.endswith("."):
            return _format_date(date)
    return None


def _add_fiscal_period(
    descriptor: DocumentDescriptor, opening: str, title: Title
) -> DocumentDescriptor:
    dates = [date for date in find_dates(opening[: title.end + 600]) if date.periods[0].year]
    for date in dates:
        if ending := _PERIOD_END.search(opening[max(0, date.start - 40) : date.start]):
            year = date.periods[0].year if ending[1] else None
            return replace(descriptor, date=_format_date(date), fiscal_year=year)
    title_end = opening.find("\n", title.end + _TITLE_REGION_CHARS // 3)
    for date in dates:
        period = date.periods[0]
        if not period.month and (date.start < title_end or title_end < 0):
            quarter = period.part if period.precision is DatePrecision.QUARTER else None
            return replace(descriptor, fiscal_year=period.year, fiscal_quarter=quarter)
    return replace(descriptor, date=_find_heading_date(opening[: title.end + _TITLE_REGION_CHARS]))
