"""Resolve the directives of a family's amendments against its earlier documents."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from leadline.core.document import Document, OverrideEffect
from leadline.documents.outline.numbering import ATTACHMENT_DIVISIONS
from leadline.retrieval.descriptors.titles import parse_number
from leadline.retrieval.descriptors.types import DocumentKind
from leadline.retrieval.descriptors.vocabulary import split_name_words
from leadline.retrieval.families.detection import Family
from leadline.retrieval.families.judgment import EffectJudge
from leadline.retrieval.families.matching import Member, compare_titles
from leadline.retrieval.families.references import MAX_INFORMAL_CHARS, iter_full_dates
from leadline.retrieval.families.types import WHOLE_TEXT_NAME, Override, Span
from leadline.retrieval.links.directives import Directive, split_directives
from leadline.retrieval.links.effects import find_quoting_statements, list_replaced_quotations
from leadline.retrieval.links.mentions import Mention
from leadline.retrieval.links.sections import SectionIndex
from leadline.retrieval.links.targets import (
    build_changes,
    find_definition_changes,
    find_section_changes,
    find_titled_changes,
    list_target_mentions,
)
from leadline.retrieval.links.types import Change, GeneralOverride
from leadline.retrieval.links.wording import (
    CHANGE_CUE,
    GENERAL_CUE,
    extract_proposition,
    is_operative,
    states_quantity,
)

_RESTATING = re.compile(r"restate[sd]?\s+(?:and\s+\w+\s+)?(?:in\s+its|the)|supersede|replace")
_AMENDMENT_NAME = re.compile(r"(?i)amendment|addendum|modification|variation|change order|letter")
# The sentence reports what one party wants, and not what both agree.
_REQUEST = re.compile(
    r"\b(?:asked|requested|proposed|proposes?|would like) (?:for|that|to|an?)\b(?!.*\bagree)"
)
_DATED_NAME = re.compile(r"(?i)\b(?:the|our|their)\s+(?:[\w-]+\s+){1,4}?(?:dated|of)\s+\Z")
_REVOCATION = re.compile(r"\b(?:withdrawn|revoked|rescinded|cancell?ed|deleted|annulled)\b")
_NUMERIC_FIELD = re.compile(r"(?!\W*Date)[^:\n]{3,40}:\W+\d")
_ALL_AGREEMENTS = re.compile(
    r"(?i)\b(?:both|each|all|either)\b[^.]{0,30}\b(?:agreement|contract|lease)"
)
_PREAMBLE_CHARS = 4000
_MAX_QUOTING_STATEMENTS = 12
# A much shorter document, such as a cover letter, is unlikely to replace an entire agreement.
_MIN_RESTATEMENT_FRACTION = 0.25


class _Instrument:
    """A member of a family, with its text."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.entry = member.entry
        self.kind = None if member.is_restatement else member.descriptor.kind

    @cached_property
    def outline(self) -> SectionIndex:
        content = self.entry.content
        return SectionIndex(Document(self.entry.source, content[:], content.layout))

    @property
    def text(self) -> str:
        return self.outline.text

    @cached_property
    def directives(self) -> list[Directive]:
        return list(split_directives(self.text, 0, len(self.text), self.outline.starts))


class AmendmentResolver:
    """Finds the `overrides` of named text across the files of `family`.

    `general_overrides` has the directives that name nothing, with the member that contains each.
    """

    def __init__(self, family: Family, judge: EffectJudge) -> None:
        self._judge = judge
        self._root = family.members[0]
        self.overrides: list[Override] = []
        self.general_overrides: list[tuple[Member, GeneralOverride]] = []
        current: list[_Instrument] = []
        for instrument in map(_Instrument, family.members):
            is_draft = instrument.entry in family.drafts
            if instrument.member.is_attachment:
                self._resolve_directives(instrument, current)
            elif instrument.member.is_restatement and not is_draft:
                current = self._restate(instrument, current)
            if not is_draft:
                current.append(instrument)

    def _restate(self, restatement: _Instrument, current: list[_Instrument]) -> list[_Instrument]:
        """Supersede what `restatement` replaces, and return the rest of `current`."""
        title = restatement.member.descriptor.title or ""
        is_schedule = "schedule" in title.lower()
        replaced = [
            other
            for other in current
            if (other.kind is DocumentKind.SCHEDULE) == is_schedule
            and (not is_schedule or other.member.descriptor.number == parse_number(title))
        ]
        text = restatement.entry.content[:_PREAMBLE_CHARS]
        directives = list(split_directives(text, 0, len(text), ()))
        clause = next((d for d in directives if _RESTATING.search(d.text)), directives[0])
        span = Span(restatement.entry, clause.start, clause.end)
        for other in replaced:
            target = Span(other.entry, 0, other.entry.content.character_count)
            min_chars = _MIN_RESTATEMENT_FRACTION * target.end
            is_complete = restatement.entry.content.character_count >= min_chars
            effect = OverrideEffect.REPLACES if is_complete else OverrideEffect.MAY_REPLACE
            self.overrides.append(Override(span, target, WHOLE_TEXT_NAME, effect))
        return [other for other in current if other not in replaced]

    def _resolve_directives(self, instrument: _Instrument, earlier: list[_Instrument]) -> None:
        is_amendment = instrument.kind is DocumentKind.AMENDMENT or _prevails(instrument, earlier)
        member = instrument.member
        for directive, is_certain in self._iter_root_directives(instrument):
            is_tentative = member.is_tentative or not is_certain
            is_tentative |= bool(_REQUEST.search(directive.text))
            found = list(_iter_revocations(directive, earlier)) if is_amendment else []
            found = found or list(_iter_changes(directive, earlier, is_amendment=is_amendment))
            is_resolved = False
            for other, change in found:
                effect = change.effect
                if is_amendment and effect is OverrideEffect.QUALIFIES:
                    effect = self._judge_named_change(directive, change, other)
                is_resolved |= effect.supersedes or not directive.is_citation
                if is_tentative and effect.supersedes:
                    effect = OverrideEffect.MAY_REPLACE
                span = Span(instrument.entry, change.start, change.end)
                target = Span(other.entry, change.target_start, change.target_end)
                self.overrides.append(Override(span, target, change.name, effect))
            if not is_resolved and self._may_change(instrument, directive, is_amendment):
                has_cue = bool(GENERAL_CUE.search(directive.text))
                # A document that is no amendment by its title must say that it changes a term.
                is_formal = is_amendment and instrument.kind is instrument.entry.descriptor.kind
                states_change = is_amendment and CHANGE_CUE.search(" ".join(directive.text.split()))
                is_tentative |= not (is_formal or has_cue or states_change)
                bounds = directive.start, directive.end
                override = GeneralOverride(
                    *bounds, is_amendment, has_cue, is_tentative=is_tentative
                )
                self.general_overrides.append((member, override))

    def _iter_root_directives(self, instrument: _Instrument) -> Iterator[tuple[Directive, bool]]:
        """Yield each directive that may concern this family, and whether it certainly does.

        In an amendment of several agreements, a directive concerns the one that was last named.
        """
        titles, own = instrument.member.shared_titles, (self._root.descriptor.title or "").lower()
        named = list(titles)
        for directive in instrument.directives:
            text = " ".join(directive.text.lower().split())
            if _ALL_AGREEMENTS.search(text):
                named = []
            named = [title for title in titles if title and title in text] or named
            if not named or own in named:
                yield directive, len(named) < 2

    def _judge_named_change(
        self, directive: Directive, change: Change, other: _Instrument
    ) -> OverrideEffect:
        if directive.terms:  # An addition to a definition outdates it as an answer.
            return OverrideEffect.MAY_REPLACE
        if directive.is_citation:
            return OverrideEffect.QUALIFIES
        target = other.text[change.target_start : change.target_end]
        proposition = extract_proposition(directive.text)
        effect = self._judge.judge_effect(proposition, target, target, is_named=True)
        # "Rather than" or "instead" displaces something, even where the sentence has a condition.
        is_doubtful = effect is OverrideEffect.QUALIFIES and CHANGE_CUE.search(proposition)
        return OverrideEffect.MAY_REPLACE if is_doubtful else effect

    def _may_change(
        self, instrument: _Instrument, directive: Directive, is_amendment: bool
    ) -> bool:
        """Return whether to search for the clauses on the subject of `directive`."""
        text = directive.text
        if any(map(_names_other_instrument, directive.mentions)):
            return False
        sections = instrument.entry.content.layout.find_sections(directive.end - 1)
        if any((section.number or "").startswith("Recital") for section in sections):
            return False
        # A schedule that does not prevail may still state another value than its agreement.
        if not is_amendment:
            is_short = len(instrument.text) <= MAX_INFORMAL_CHARS
            return is_short and (states_quantity(text) or bool(_NUMERIC_FIELD.match(text)))
        if states_quantity(text):
            return True
        proposition = extract_proposition(text)
        dates = {date for _, date in iter_full_dates(proposition)}
        if dates and dates <= {self._root.date, instrument.member.descriptor.date}:
            return False  # It is a preamble or a signature.
        if _NUMERIC_FIELD.match(text):
            return True
        words = f" {' '.join(split_name_words(text))} "
        party_count = sum(f" {' '.join(name)} " in words for name in self._root.parties)
        # An address has no period, and a preamble has every party.
        is_preamble = party_count > text.endswith(".") and not CHANGE_CUE.search(proposition)
        return not is_preamble and is_operative(text)


def _prevails(schedule: _Instrument, earlier: Sequence[_Instrument]) -> bool:
    """Return whether `schedule` or its agreement puts it above the agreement."""
    words = (schedule.member.descriptor.title or "").split()[:2]
    name = r"\s+".join(map(re.escape, words))
    pattern = re.compile(
        rf"\b{name}(?:\s+(?:shall|will))?\s+(?:prevail|takes?\s+pr|overrid|control|govern)"
        rf"|(?:order\s+of\s+pr\w+|following\s+order)[^.:]{{0,60}}:\W*(?:\w+\W+){{0,2}}{name}"
        # The main clause of a sentence that compares the two names the one that prevails.
        rf"|\b(?:where|if|in\s+(?:the\s+)?(?:event|case)|to\s+the\s+extent)\b(?=[^.,]*{name})"
        rf"(?=[^.,]*(?:agreement|contract|terms))[^.,]{{0,200}},\s+(?:the|this)\s+{name}",
        re.IGNORECASE,
    )
    agreements = (other for other in earlier if not other.member.is_attachment)
    return bool(words) and any(pattern.search(other.text) for other in (schedule, *agreements))


def _names_other_instrument(mention: Mention) -> bool:
    return mention.within == "named" and len(mention.instrument.split()) > 1


def _iter_changes(
    directive: Directive, earlier: Sequence[_Instrument], *, is_amendment: bool
) -> Iterator[tuple[_Instrument, Change]]:
    """Yield the changes of `directive` to the definitions, sections or words that it names."""
    found = []
    for other in earlier if is_amendment and directive.terms else ():
        definitions = other.entry.content.links.definitions
        found += [(other, c) for c in find_definition_changes(directive, other.text, definitions)]
    for other in earlier if is_amendment and not directive.has_target else ():
        if not other.member.is_attachment:
            found += [(other, c) for c in find_titled_changes(directive, other.outline)]
    for mention, kind in list_target_mentions(directive):
        # In a schedule, a bare number may be one of its own.
        if not is_amendment and (kind != "overrides" or mention.within == "any"):
            continue
        is_relevant = kind == "overrides" or (kind == "cites" and is_operative(directive.text))
        for other, change in _iter_section_changes(directive, mention, earlier):
            if is_relevant or change.effect.supersedes or states_quantity(directive.text):
                found.append((other, change))
    yield from found
    if is_amendment and all(change.effect is OverrideEffect.QUALIFIES for _, change in found):
        # Quoted words that the named clause lacks were put there by an earlier amendment.
        is_named = bool(found or directive.mentions)
        others = [o for o in earlier if not is_named or o.kind is DocumentKind.AMENDMENT]
        yield from _iter_quoted_changes(directive, others)


def _iter_revocations(
    directive: Directive, earlier: Sequence[_Instrument]
) -> Iterator[tuple[_Instrument, Change]]:
    """Yield the deletion of each earlier amendment that `directive` names by its date."""
    amendments = [other for other in earlier if other.kind is DocumentKind.AMENDMENT]
    for offset, date in iter_full_dates(directive.text) if amendments else ():
        name = _DATED_NAME.search(directive.text, 0, offset)
        for other in amendments:
            if name and other.member.descriptor.date == date:
                date_end = directive.text.find(date[:4], offset) + 4
                mention = Mention(name.start(), max(date_end, offset), [])
                span = 0, len(other.text)
                title = other.member.descriptor.title or "an amendment"
                for change in build_changes(directive, mention, other.text, span, title):
                    if change.effect.supersedes and not states_quantity(directive.text):
                        yield other, replace(change, effect=OverrideEffect.DELETES)
                    elif change.effect.supersedes or _REVOCATION.search(directive.text):
                        # Only a part of that amendment may be meant.
                        yield other, replace(change, effect=OverrideEffect.MAY_REPLACE)


def _iter_quoted_changes(
    directive: Directive, instruments: Sequence[_Instrument]
) -> Iterator[tuple[_Instrument, Change]]:
    quotations = list_replaced_quotations(directive.text)
    matches = [
        (other, span)
        for other in (instruments if quotations else ())
        for span in find_quoting_statements(other.text, quotations)
    ]
    is_global = re.search(r"(?i)\b(?:all|each|every|wherever|throughout)\b", directive.text)
    if len(matches) == 1 or (is_global and len(matches) <= _MAX_QUOTING_STATEMENTS):
        for other, span in matches:
            name = other.entry.content.layout.get_section_name(*span) or "a clause"
            effect = OverrideEffect.REPLACES
            yield other, Change(directive.start, directive.end, *span, name, effect)


def _iter_section_changes(
    directive: Directive, mention: Mention, earlier: Sequence[_Instrument]
) -> Iterator[tuple[_Instrument, Change]]:
    step = mention.steps[0]
    if step.division in ATTACHMENT_DIVISIONS:
        kind = DocumentKind.AMENDMENT if step.division == "amendment" else DocumentKind.SCHEDULE
        number = step.labels[0].head.upper()
        files = [o for o in earlier if o.kind is kind and o.member.descriptor.number == number]
        inner = replace(mention, steps=mention.steps[1:])
        for other in files:
            changes = find_section_changes(directive, inner, other.outline) if inner.steps else []
            if not changes:
                name, span = f"{step.division.title()} {number}", (0, len(other.text))
                changes = build_changes(directive, mention, other.text, span, name)
            yield from ((other, change) for change in changes)
        if files:
            return
    for other in _select_instruments(directive, mention, earlier):
        yield from ((other, c) for c in find_section_changes(directive, mention, other.outline))


def _select_instruments(
    directive: Directive, mention: Mention, earlier: Sequence[_Instrument]
) -> list[_Instrument]:
    """Select the documents whose numbering `mention` uses."""
    name = mention.instrument
    if mention.within == "other" and not directive.text[mention.end :].lstrip().startswith("there"):
        return []
    if _AMENDMENT_NAME.search(name):
        number = parse_number(directive.text[mention.end : mention.end + len(name) + 20])
        amendments = [other for other in earlier if other.kind is DocumentKind.AMENDMENT]
        if number:
            return [other for other in amendments if other.member.descriptor.number == number]
        return [o for o in amendments if compare_titles(name, o.member.descriptor.title)][-1:]
    agreements = [other for other in earlier if not other.member.is_attachment]
    return [o for o in agreements if compare_titles(name, o.member.descriptor.title) is not False]
