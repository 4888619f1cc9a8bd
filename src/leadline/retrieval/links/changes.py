"""Find the text of a document that replaces, deletes or prevails over its other text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from leadline.core.document import OverrideEffect
from leadline.retrieval.links.directives import Directive, split_directives
from leadline.retrieval.links.effects import is_exception
from leadline.retrieval.links.mentions import PARAGRAPH
from leadline.retrieval.links.sections import SectionIndex, find_enclosing_sentence
from leadline.retrieval.links.targets import (
    build_changes,
    find_definition_changes,
    find_section_changes,
    list_target_mentions,
)
from leadline.retrieval.links.types import Change, Definition, GeneralOverride, Reference
from leadline.retrieval.links.wording import (
    CHANGE_CUE,
    GENERAL_CUE,
    MAX_BRIEF_TERMS,
    MAX_PROPOSITION_CHARS,
    Span,
    extract_proposition,
    extract_subject_terms,
    find_values,
    has_narrower_subject,
    has_rival_value,
    is_operative,
)

# Each of these is in a match of GENERAL_CUE or of _PRECEDENCE, and is found much faster.
_CUE_HINTS = (
    *("withstanding", "despite", "regardless", "irrespective", "spite of", "no matter", "whatever"),
    *("instead of", "in lieu", "in place of", "even if", "even where", "even though", "overrid"),
    *("supersed", "prevail", "precedence", "priority", "ungeachtet", "nonobstant", "control over"),
    *("controls over", "shall control", "shall govern", "will control", "will govern"),
)
_PRECEDENCE = re.compile(
    r"\b(?i:this|these|the\s+following)(?P<noun>(?:\s+\w+){0,3}?)(?:\s+[A-Z\d][\d.]*)?"
    r"\s+(?:(?:shall|will)\s+(?:control|govern)(?=\s*[.,;]|\s+over)|(?:(?:shall|will)\s+)?"
    r"(?:prevail|overrid|(?:take|have|has)s?\s+(?:precedence|priority)|controls?\s+over))"
)
_CONFLICT = re.compile(
    r"\b(?i:this|these)\s+(?P<noun>\w+)\b[^.;]{0,120}?,\s+(?:it|they|the\s+former)\s+"
    r"(?:shall\s+|will\s+)?(?:prevail|take|govern|control)"
)
_SPECIAL_TITLE = re.compile(
    r"(?i)\b(?:(?:special|overriding|negotiated|bespoke) "
    r"(?:terms|conditions|provisions|stipulations)"
    r"|(?:agreed|negotiated) (?:variations|changes|amendments|positions)|deviations|departures)\b"
)
_PRECEDENCE_VERB = re.compile(r"\b(?:prevails?|takes?\s+(?:precedence|priority)|overrides?)\b")
_SUBSTITUTION = re.compile(
    r"\b(?:instead|rather\s+than|and\s+not\s+the"
    r"|inconsisten\w+|conflicts?|differs?|as\s+(?:though|if)\s+it"
    r"|in\s+lieu|in\s+place\s+of|(?:is|are)\s+(?:hereby\s+)?"
    r"(?:increas|reduc|extend|shorten|chang|rais|lower)ed\s+(?:to|from))\b"
)
_LOCAL_SCOPE = re.compile(r"(?i)\b(?:section|article|clause|paragraph)s?\s+[\d(IVX]")
_FOREGOING = re.compile(r"(?i)(?:standing|of|despite)\s+the\s+(?:foregoing|above),")
_AGREEMENT_NAME = re.compile(r"\b([A-Z][A-Za-z]+)\s+(?:Agreement|AGREEMENT)\b")
_MAX_REGION_CHARS = 20_000
_MAX_NEW_TEXT_CHARS = 6000
_MAX_GENERAL_OVERRIDES = 400
_MAX_GENERAL_OVERRIDE_CHARS = 450
_TITLE_CHARS = 300
_MAX_REGIONS = 50
_MAX_SPECIAL_CHARS = 6000
_LABEL_CHARS = 40
_MAX_CLAUSE_CHARS = 400
_MAX_CONFLICT_CHARS = 1000
_KEYWORD_CHARS = 5


def find_changes(
    outline: SectionIndex, references: Sequence[Reference], definitions: Sequence[Definition]
) -> tuple[tuple[Change, ...], tuple[GeneralOverride, ...]]:
    """Find the changes to named clauses, and the overrides that name no clause."""
    text, sections = outline.text, outline.sections
    changes = [change for item in references for change in _classify_reference(outline, item)]
    general: dict[int, GeneralOverride] = {}
    regions = {
        (sections[index].start, sections[index].end): True
        for index in outline.amendments
        if index > outline.main_scope and _amends_main_text(outline, index)
    }
    for special in _iter_special_sections(outline, references):
        regions.setdefault(special, False)
    for start, end in _iter_cue_sentences(outline):
        if end - start > _MAX_GENERAL_OVERRIDE_CHARS:
            continue
        cue = GENERAL_CUE.search(text, start, end)
        is_local = cue and (_LOCAL_SCOPE.search(cue[0]) or _FOREGOING.search(cue[0]))
        if cue and not is_local and is_operative(text[start:end]):
            general[start] = _build_general_override(text, start, end, amends=False)
        elif _FOREGOING.search(text, start, end):
            # This usually introduces an exception to the previous sentence, which is adjacent.
            override = _build_general_override(text, start, end, amends=False)
            if not override.keywords:
                general[start] = replace(override, may_supersede=False)
        if region := _find_prevailing_region(outline, start, end):
            regions.setdefault(region, False)
    for (start, end), is_amendment in list(regions.items())[:_MAX_REGIONS]:
        earlier = [item for item in definitions if is_amendment and item.end <= start]
        for directive in split_directives(text, start, end, outline.starts):
            if not directive.has_target and is_operative(directive.text):
                span = directive.start, directive.end
                general[directive.start] = _build_general_override(text, *span, amends=True)
            elif is_amendment or all(m.steps[0].division != PARAGRAPH for m in directive.mentions):
                changes += _find_amended_text(outline, directive, earlier, start)
    overrides = [
        o for _, o in sorted(general.items()) if o.end - o.start < _MAX_GENERAL_OVERRIDE_CHARS
    ]
    # Of two changes with one start and target, the later was parsed with its new text.
    distinct = {(c.start, c.target_start): c for c in changes}
    return tuple(map(distinct.__getitem__, sorted(distinct))), tuple(
        overrides[:_MAX_GENERAL_OVERRIDES]
    )


def _iter_special_sections(
    outline: SectionIndex, references: Sequence[Reference]
) -> Iterator[Span]:
    """Yield the sections that prevail by their title, or that another sentence says prevail."""
    spans = [(s.start, s.end) for s in outline.sections if _SPECIAL_TITLE.search(s.title)]
    spans += [
        (item.target_start, item.target_end)
        for item in references
        if item.kind == "yields" and _PRECEDENCE_VERB.search(outline.text, item.start, item.end)
    ]
    max_chars = min(_MAX_SPECIAL_CHARS, len(outline.text) / 2)
    return ((start, end) for start, end in spans if end - start <= max_chars)


def _build_general_override(text: str, start: int, end: int, *, amends: bool) -> GeneralOverride:
    """Store what lets a search skip the override without parsing it."""
    proposition = extract_proposition(text[start:end])
    terms = extract_subject_terms(proposition)
    has_cue, has_value = bool(GENERAL_CUE.search(text, start, end)), bool(find_values(proposition))
    is_brief = len(terms) <= MAX_BRIEF_TERMS
    states_change = amends or is_brief or has_value or CHANGE_CUE.search(proposition)
    may_supersede = bool(states_change) and len(proposition) <= MAX_PROPOSITION_CHARS
    # A brief override may share no word with its target.
    prefixes = set() if is_brief and has_value else {term[:_KEYWORD_CHARS] for term in terms}
    return GeneralOverride(start, end, amends, has_cue, may_supersede, " ".join(sorted(prefixes)))


def _amends_main_text(outline: SectionIndex, index: int) -> bool:
    """Return whether a section is an amendment of this document, and no exhibit about another."""
    section = outline.sections[index]
    names = _AGREEMENT_NAME.findall(outline.text, section.start, section.start + _TITLE_CHARS)
    return (
        outline.get_division(index) == "amendment"
        and section.end - section.start <= _MAX_REGION_CHARS
        and all(name.lower() in f"{outline.preamble} this the original" for name in names)
    )


def _find_amended_text(
    outline: SectionIndex, directive: Directive, definitions: Sequence[Definition], limit: int
) -> list[Change]:
    """Find the changes that `directive`, in an appended amendment, makes before `limit`."""
    changes = find_definition_changes(directive, outline.text, definitions)
    for mention, _ in list_target_mentions(directive):
        if mention.within != "other" and not _names_other_instrument(outline, directive):
            changes += find_section_changes(directive, mention, outline)
    changes = [change for change in changes if change.target_end <= limit]
    if directive.is_citation or len(directive.text) > _MAX_GENERAL_OVERRIDE_CHARS:
        return changes
    proposition = extract_proposition(directive.text)
    return [
        change
        if change.effect.supersedes
        or is_exception(proposition, outline.text[change.target_start : change.target_end])
        else replace(change, effect=OverrideEffect.MAY_REPLACE)
        for change in changes
    ]


def _names_other_instrument(outline: SectionIndex, directive: Directive) -> bool:
    """Return whether any mention is of another instrument, which its other numbers then are too."""
    own_names = f"{outline.preamble[:_TITLE_CHARS]} original agreement lease"
    return any(mention.instrument.lower() not in own_names for mention in directive.mentions)


def _classify_reference(outline: SectionIndex, reference: Reference) -> list[Change]:
    """Return the changes of `reference` if it replaces or deletes its target, else none."""
    text, start, end = outline.text, reference.start, reference.end
    is_override = reference.kind == "overrides"
    if not is_override and not (
        reference.kind == "cites" and _SUBSTITUTION.search(text, start, end)
    ):
        return []
    if reference.target_start <= start < reference.target_end:
        return []
    is_lead_in = text[end - 1] == ":"
    limit = min(len(text), end + _MAX_NEW_TEXT_CHARS) if is_lead_in else end
    number = re.findall(r"[\w.]+", reference.name)[-1:]
    for directive in split_directives(text, start, limit, ()):
        if directive.start >= end or _names_other_instrument(outline, directive):
            break
        for mention in () if directive.terms else directive.mentions:
            if number and number[0] in directive.text[mention.start : mention.end]:
                target = reference.target_start, reference.target_end
                is_sole = len(directive.mentions) == 1
                if not (
                    is_override or (is_sole and find_values(extract_proposition(directive.text)))
                ):
                    return []
                changes = build_changes(directive, mention, text, target, reference.name)
                superseding = [change for change in changes if change.effect.supersedes]
                return superseding or _find_conflicts(directive, changes, text, is_override)
    return []


def _find_conflicts(
    directive: Directive, changes: Sequence[Change], text: str, may_be_exception: bool
) -> list[Change]:
    """Return those of `changes` that give their brief target another value, in no stated case."""
    proposition = extract_proposition(directive.text)
    values = find_values(proposition) if len(proposition) <= MAX_PROPOSITION_CHARS else {}
    return [
        replace(change, effect=OverrideEffect.MAY_REPLACE)
        for change in (changes if values else ())
        if len(target := text[change.target_start : change.target_end]) <= _MAX_CONFLICT_CHARS
        and has_rival_value(values, find_values(extract_proposition(target)))
        and not is_exception(proposition, target)
        and not (
            may_be_exception and has_narrower_subject(proposition, extract_subject_terms(target))
        )
    ]


def _iter_cue_sentences(outline: SectionIndex) -> Iterator[Span]:
    lowered = outline.text.encode("latin-1", "replace").lower().replace(b"\n", b" ")
    offsets = []
    for hint in _CUE_HINTS:
        offset = -1
        while (offset := lowered.find(hint.encode(), offset + 1)) >= 0:
            offsets.append(offset)
    end = 0
    for offset in sorted(offsets):
        if offset >= end:
            start, end = find_enclosing_sentence(outline.text, offset, offset + 1, outline)
            yield start, end


def _find_prevailing_region(outline: SectionIndex, start: int, end: int) -> Span | None:
    """Find the section that the sentence at `start:end` puts above the rest of the document."""
    match = _PRECEDENCE.search(outline.text, start, end) or _CONFLICT.search(
        outline.text, start, end
    )
    if not match or re.search(r"(?i)agreement|contract|lease|plan", match["noun"]):
        return None
    enclosing = [outline.sections[index] for index in outline.find_enclosing(start)]
    # A clause that holds only this sentence speaks for its parent.
    min_chars = 0 if ":" in outline.text[match.end() : end - 1] else end - start + _LABEL_CHARS
    section = next((s for s in enclosing if s.end - s.start > min_chars), None)
    if not section or section.end - section.start > min(_MAX_REGION_CHARS, len(outline.text) / 2):
        return None
    return section.start if section.end - section.start < _MAX_CLAUSE_CHARS else end, section.end
