"""Relate a document to the agreements that it refers to, whatever its title and its verbs."""

import re
from dataclasses import replace

from leadline.retrieval.descriptors.types import DocumentKind, DocumentStatus
from leadline.retrieval.descriptors.vocabulary import split_name_words
from leadline.retrieval.families.matching import (
    Member,
    compare_titles,
    compute_shared_fraction,
    count_shared_parties,
)
from leadline.retrieval.families.references import MAX_INFORMAL_CHARS, list_referenced_titles

_KINDS = (
    None,
    DocumentKind.AGREEMENT,
    DocumentKind.MESSAGE,
    DocumentKind.MINUTES,
    DocumentKind.POLICY,
)
# A document with this many numbered clauses is an agreement in its own right.
_MIN_AGREEMENT_CLAUSES = 14
# With the title of an agreement, a document above either limit is a version or a successor.
_MIN_VERSION_CLAUSES = 5
_MAX_SHARED_FRACTION = 0.3
_SIGNATURE = re.compile(
    r"/s/[^\n]*|^\W*(?:By:|(?i:(?:counter)?signed|executed|signature|yours|sincerely)\b)[^\n]*",
    re.MULTILINE,
)
_ACCEPTANCE = re.compile(r"(?im)^\W*(?:agreed|accepted|approved)(?: (?:by|for|and|on)\b|:)")
_PROPOSAL = re.compile(
    r"(?i)\A.{0,300}?\b(?:draft|proposal|proposed)\b|\b(?:not (?:yet )?(?:been )?"
    r"(?:signed|approved)|unsigned|awaiting (?:signature|approval)|subject to contract)\b",
    re.DOTALL,
)


def may_be_informal(member: Member) -> bool:
    """Return whether `member` is short, and not of a kind that has rules of its own."""
    content = member.entry.content
    if content.character_count > MAX_INFORMAL_CHARS or member.descriptor.kind not in _KINDS:
        return False
    return not member.is_restatement


def score_reference(child: Member, parent: Member) -> int:
    """Score how `child` refers to `parent`, by date, title, number and parties; 0 rejects it."""
    descriptor, title = child.descriptor, parent.descriptor.title or ""
    party_count, has_title = _count_named_parties(child, parent), _names_title(child, title)
    has_identifier = bool(child.identifiers & parent.identifiers)
    if not (party_count > 1 or has_title or has_identifier):
        return 0
    if party_count < 2 and count_shared_parties(child, parent) is None:
        return 0
    clause_count = sum(bool(section.number) for section in child.entry.content.layout.sections)
    is_version = title.casefold() == (descriptor.title or "").casefold() and (
        clause_count >= _MIN_VERSION_CLAUSES
        or compute_shared_fraction(child, parent) > _MAX_SHARED_FRACTION
    )
    if is_version or clause_count >= _MIN_AGREEMENT_CLAUSES:
        return 0
    has_date = parent.date in child.dates
    is_standalone = descriptor.kind is DocumentKind.AGREEMENT
    date = find_own_date(child, parent)
    if date and parent.date and date < parent.date:
        return 0
    # Two agreements of one day, such as a loan and its guarantee, do not amend each other.
    is_same_day = descriptor.date == parent.date and len(child.parties) > 1 and date == parent.date
    if is_standalone and (is_same_day or not parent.date):
        return 0
    if not (has_date or has_identifier):
        if (descriptor.parent and descriptor.parent.date) or (is_standalone and not has_title):
            return 0
        names = [n for n in list_referenced_titles(child.margins) if n not in ("Terms", "Deed")]
        if not has_title and names and all(compare_titles(n, title) is False for n in names):
            return 0
        # A title alone identifies only a policy, which has no parties.
        min_party_count = 1 if " " in title else 2
        if party_count < min_party_count and parent.descriptor.kind is not DocumentKind.POLICY:
            return 0
    return 4 * (has_date or has_identifier) + 2 * has_title + party_count


def find_own_date(child: Member, parent: Member) -> str | None:
    """Return the date of `child`, whose descriptor may have that of `parent` instead."""
    date = child.descriptor.date
    if date and date != parent.date:
        return date
    later = [other for other in child.dates if other > (parent.date or "")]
    return min(later, default=None) or max(child.dates, default=None)


def build_amendment(child: Member, parent: Member) -> Member:
    """Return `child` as an amendment of `parent`, which is tentative unless both sides agreed."""
    text, status = child.entry.content[:], child.descriptor.status
    signature_count = len(_SIGNATURE.findall(text))
    is_agreed = signature_count > 1 or _ACCEPTANCE.search(text)
    if not is_agreed and _PROPOSAL.search(text):
        status = DocumentStatus.DRAFT
    is_identified = parent.date in child.dates or _count_named_parties(child, parent) > 1
    member = Member(child.entry, is_tentative=not (is_agreed and is_identified))
    member.descriptor = replace(
        child.descriptor,
        kind=DocumentKind.AMENDMENT,
        date=find_own_date(child, parent),
        status=status,
    )
    return member


def _count_named_parties(child: Member, parent: Member) -> int:
    """Count up to two parties of `parent` by their first word, as a name or a mail domain."""
    words = {name[0] for name in parent.parties}
    count = sum(
        word in child.name_tokens or any(domain.startswith(word) for domain in child.mail_domains)
        for word in words
    )
    return min(count, 2)


def _names_title(child: Member, title: str) -> bool:
    words = split_name_words(title)
    initials = "".join(word[0] for word in words)
    is_acronym = len(initials) > 2 and initials in child.name_tokens
    return bool(words) and (is_acronym or f" {' '.join(words)} " in child.normalized_margins)
