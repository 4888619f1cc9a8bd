"""Decide whether a document amends, belongs to or is a version of an agreement."""

import os
import re
from dataclasses import dataclass
from functools import cached_property

from leadline.retrieval.descriptors.types import DocumentDescriptor, DocumentKind, DocumentStatus
from leadline.retrieval.descriptors.vocabulary import (
    get_word_kind,
    parse_word_set,
    split_core_words,
    split_name_words,
)
from leadline.retrieval.families.references import iter_full_dates
from leadline.retrieval.index.view import CorpusEntry

_TITLE_FILLERS = parse_word_set(
    "agreement contract the of and original existing amended restated first second third"
)
_VERSION_WORDS = parse_word_set("draft signed executed final copy scan version redline unsigned")
_SAMPLE_CHARS = 20_000
_SIGNATURE_CHARS = 3000
_IDENTIFIER_CHARS = 800
_IDENTIFIER = re.compile(r"\b[A-Z]{2,}[-/](?:[A-Z]+[-/])?\d{2,}[-/\d]{2,}\b")
_BLANK_SIGNATURE = re.compile(
    r"(?i:\bby|signature|signed)\W{0,3}(?:_{4}|\.{6})|(?m:^[^\w\n]*(?:_{4}|\.{6}))"
    r"[_. ]*[A-Z]|(?i:[\[(](?:not signed|unsigned)[\])])"
)
_VISIBLE_SIGNATURE = re.compile(
    r"/s/|(?i:[\[(]signed[\])]|docusigned|(?:digital|electronical)ly signed by)"
)
_SIGNATURE_BLOCK_CHARS = 1000
_EXCLUSION = re.compile(r"\b(?:not|nothing|unaffected|unchanged|separate)\b")
_NAME_TOKEN = re.compile(r"\b[^\W\d_a-z][^\W_]*")
_MAIL_DOMAIN = re.compile(r"@(\w+)")
_SHINGLE_WORDS = 4
_MIN_SHARED_TEXT_FRACTION = 0.5


@dataclass(eq=False)
class Member:
    """A document, with the features that relate it to others.

    It `is_tentative` if it may not bind the agreement, as an unsigned email. If it belongs to
    several agreements, `shared_titles` has their titles.
    """

    entry: CorpusEntry
    is_tentative: bool = False
    shared_titles: tuple[str, ...] = ()

    @cached_property
    def descriptor(self) -> DocumentDescriptor:
        return self.entry.descriptor

    @cached_property
    def directory(self) -> str:
        return self.entry.path.rpartition(os.sep)[0]

    @cached_property
    def parties(self) -> frozenset[tuple[str, ...]]:
        names = (tuple(split_core_words(party.name)) for party in self.descriptor.parties)
        return frozenset(filter(None, names))

    @cached_property
    def name_words(self) -> frozenset[str]:
        """The words of the file name that name no kind of document and no version."""
        words = split_name_words(self.entry.path.rpartition(os.sep)[2].rsplit(".", 1)[0])
        words = [word for word in words if len(word) > 2 and not get_word_kind(word)]
        return frozenset(words) - _VERSION_WORDS - _TITLE_FILLERS

    @cached_property
    def is_restatement(self) -> bool:
        words = split_name_words(self.descriptor.title or "")
        # The subject of a message may name a restated agreement, but the message restates nothing.
        is_instrument = self.entry.descriptor.kind is not DocumentKind.MESSAGE
        return is_instrument and "restated" in words and "amendment" not in words

    @property
    def is_draft(self) -> bool:
        return self.descriptor.status is DocumentStatus.DRAFT

    @property
    def is_attachment(self) -> bool:
        """Whether it is an amendment or a schedule, which has no meaning by itself."""
        kinds = DocumentKind.AMENDMENT, DocumentKind.SCHEDULE
        return self.descriptor.kind in kinds and not self.is_restatement

    @cached_property
    def shingles(self) -> frozenset[int]:
        words = self.entry.content[:_SAMPLE_CHARS].split()
        return frozenset(map(hash, zip(*(words[i:] for i in range(_SHINGLE_WORDS)), strict=False)))

    @cached_property
    def margins(self) -> str:
        """The opening and the end of the text, which name the parties and the dates."""
        content = self.entry.content
        if content.character_count <= 2 * _SIGNATURE_CHARS:
            return content[:]
        return f"{content[:_SIGNATURE_CHARS]} {content[-_SIGNATURE_CHARS:]}"

    @cached_property
    def identifiers(self) -> frozenset[str]:
        """The contract numbers in the opening, such as "MTH-2022-014"."""
        return frozenset(_IDENTIFIER.findall(self.margins, 0, _IDENTIFIER_CHARS))

    @property
    def has_blank_signatures(self) -> bool:
        """Whether a signature line is blank, and fewer than two others are filled in."""
        blank_count = len(_BLANK_SIGNATURE.findall(self.margins))
        if not self.descriptor.status and blank_count > 1:
            return True
        ending = self.margins[-_SIGNATURE_BLOCK_CHARS:]
        signed_count = len(_VISIBLE_SIGNATURE.findall(ending))
        is_executed = {"signed", "executed"} & {
            *split_name_words(self.entry.path.rpartition(os.sep)[2])
        }
        return bool(_BLANK_SIGNATURE.search(ending)) and signed_count < 2 and not is_executed

    @cached_property
    def normalized_margins(self) -> str:
        return f" {' '.join(split_name_words(self.margins))} "

    @cached_property
    def name_tokens(self) -> frozenset[str]:
        """The capitalized words of `margins`, in lowercase."""
        return frozenset(split_name_words(" ".join(_NAME_TOKEN.findall(self.margins))))

    @cached_property
    def mail_domains(self) -> frozenset[str]:
        return frozenset(_MAIL_DOMAIN.findall(self.margins.lower()))

    @cached_property
    def dates(self) -> list[str]:
        return [date for _, date in iter_full_dates(self.margins)]

    @cached_property
    def date(self) -> str | None:
        """The date of the descriptor or, for a policy, the first one in the text."""
        is_policy = self.descriptor.kind is DocumentKind.POLICY
        return self.descriptor.date or (next(iter(self.dates), None) if is_policy else None)

    def mentions_date(self, date: str) -> bool:
        return any(other.startswith(date) for other in self.dates)

    def mentions_parties(self, other: Member) -> bool:
        return len(other.parties) > 1 and all(
            f" {' '.join(name)} " in self.normalized_margins for name in other.parties
        )


def count_shared_parties(first: Member, second: Member) -> int | None:
    """Count the parties of both, or return None if each has a counterparty of its own."""
    count = sum(
        any(name[: len(other)] == other[: len(name)] for other in second.parties)
        for name in first.parties
    )
    return None if count < min(len(first.parties), len(second.parties), 2) else count


def compare_titles(name: str | None, title: str | None) -> bool | None:
    """Return whether `name` can refer to a document with `title`, or None if either is generic."""
    words, title_words = split_name_words(name or ""), split_name_words(title or "")
    keys, title_keys = (
        {re.sub("s$", "", word) for word in side if word not in _TITLE_FILLERS}
        for side in (words, title_words)
    )
    if not keys or not title_keys:
        return None
    initials, title_initials = ("".join(word[0] for word in side) for side in (words, title_words))
    is_acronym = (len(words) == 1 and words[0] in title_initials) or title_words == [initials]
    return is_acronym or keys <= title_keys or title_keys <= keys


def score_parent(child: Member, parent: Member, *, is_only_candidate: bool) -> float:
    """Score `parent` as the agreement of an amendment, schedule or restatement; 0 rejects it.

    `is_only_candidate` is true if the directory of both has no other agreement.
    """
    party_count = count_shared_parties(child, parent)
    # A party that the descriptor missed may still be named in the text.
    if (party_count or 0) < 2 and (
        child.mentions_parties(parent) or parent.mentions_parties(child)
    ):
        party_count = 2
    if party_count is None:
        return 0
    reference, date = child.descriptor.parent, parent.descriptor.date
    name = reference.title if reference else None
    if child.is_restatement:
        name = child.descriptor.title
        if date and child.descriptor.date and date >= child.descriptor.date:
            return 0
    is_same_title = compare_titles(name, parent.descriptor.title)
    # The descriptor has one reference, and misses those in an unusual form.
    is_same_date = bool(date and date != child.descriptor.date and date in child.dates)
    if reference and reference.date and date and not (is_same_date and party_count > 1):
        is_same_date = reference.date.startswith(date) or date.startswith(reference.date)
        # An agreement may be cited by the date of its signatures.
        if not is_same_date and not parent.mentions_date(reference.date):
            return 0
    elif reference and reference.date and not date:
        is_same_date = parent.mentions_date(reference.date)
    is_same_date = is_same_date or bool(child.identifiers & parent.identifiers)
    is_adjacent = child.directory == parent.directory
    if is_same_title is False and not (is_same_date and (party_count > 1 or is_only_candidate)):
        return 0
    shares_name = bool(child.name_words & parent.name_words)
    is_named = is_same_title or (not child.is_restatement and party_count > 0)
    is_sufficient = (
        (is_same_date and (is_named or is_adjacent))
        or (party_count > 1 and is_named)
        or (shares_name and (is_same_title or is_adjacent))
        or is_only_candidate
    )
    score = 4 * is_same_date + 2 * bool(is_same_title) + min(party_count, 2) + shares_name
    return 1 + score + is_adjacent / 2 if is_sufficient else 0


def compute_shared_fraction(first: Member, second: Member) -> float:
    """Compute the fraction of the longer text that the other one has too."""
    shared_count = len(first.shingles & second.shingles)
    return shared_count / max(len(first.shingles), len(second.shingles), 1)


def is_cited(child: Member, parent: Member) -> bool:
    """Return whether `child` names `parent` by date and title, other than to exclude it."""
    title = " ".join((parent.descriptor.title or "").lower().split())
    if not title or parent.date not in child.dates:
        return False
    sentences = " ".join(child.margins.lower().split()).split(". ")
    return any(title in sentence and not _EXCLUSION.search(sentence) for sentence in sentences)


def score_version(version: Member, original: Member, *, is_only_candidate: bool) -> float:
    """Score `version` as a draft or a copy of `original`; 0 rejects it.

    Shared text alone is not sufficient, since contracts on one template have it too.
    """
    party_count = count_shared_parties(version, original)
    first, second = version.descriptor, original.descriptor
    if party_count is None or compare_titles(first.title, second.title) is False:
        return 0
    if version.is_draft:
        is_same_name = bool(version.name_words) and version.name_words == original.name_words
        is_related = party_count > 1 or is_same_name or is_only_candidate
    else:
        is_related = party_count > 1 and (
            first.date == second.date is not None
            or (not first.date and version.has_blank_signatures)
        )
    if not is_related:
        return 0
    fraction = compute_shared_fraction(version, original)
    return party_count + fraction if fraction >= _MIN_SHARED_TEXT_FRACTION else 0
