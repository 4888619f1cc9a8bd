"""Split passages where their validity changes, mark the parts, and order each clause's versions."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from leadline.core.document import LinkRelation, OverrideEffect, Passage, Validity
from leadline.retrieval.families.overrides import FamilyOverrides, OverrideIndex, SubjectFilter
from leadline.retrieval.families.types import Override, Span
from leadline.retrieval.index.view import CorpusEntry

_MAX_HEADING_CHARS = 60


def format_target_name(override: Override) -> str:
    """Name the target of `override`, with its file if that is another."""
    entry = override.target.entry
    if entry == override.span.entry:
        return override.name
    file_name = entry.source.rpartition(os.sep)[2]
    name = f"clause {override.name}" if override.name.isdigit() else override.name
    return file_name if override.target.is_whole_document else f"{name} of {file_name}"


def build_overriding_passages(overrides: FamilyOverrides, span: Span) -> list[Passage]:
    """Build the passages that override `span`, and their own overrides, oldest first."""
    passages = []
    for override in overrides.find_chain(span, SubjectFilter(includes_exceptions=True)):
        entry, start, end = override.span
        passage = _annotate_override(entry.get_passage(start, end), override)
        if override.supersedes and not overrides.is_binding(override):
            passage = replace(passage, effect=OverrideEffect.QUALIFIES)
        default = None if override.is_uncertain else Validity.IN_FORCE
        validity = overrides.get_validity(override.span) or default
        passages.append(replace(passage, validity=validity, revision=overrides.get_revision(entry)))
    # A draft changes nothing, so the text in force follows it.
    return sorted(passages, key=lambda passage: passage.validity is not Validity.DRAFT)


def build_overridden_passages(overrides: FamilyOverrides, span: Span) -> list[Passage]:
    """Build the passages that the text of `span` overrides, other than whole documents."""
    passages = []
    for override in overrides.find_targets(span, includes_exceptions=True):
        entry, start, end = target = override.target
        if not target.is_whole_document:
            relation = LinkRelation.OVERRIDDEN_BY
            name = (
                span.entry.content.layout.get_section_name(span.start, span.end) or "an amendment"
            )
            passage = replace(
                entry.get_passage(start, end),
                why=relation.format_reason(name),
                link_relation=relation,
                validity=overrides.get_validity(target),
                revision=overrides.get_revision(entry),
            )
            passages.append(passage)
    return passages


def _annotate_override(passage: Passage, override: Override) -> Passage:
    relation = LinkRelation.OVERRIDES
    name = format_target_name(override)
    reason = f"may change {name}" if override.is_uncertain else relation.format_reason(name)
    return replace(passage, why=reason, link_relation=relation, effect=override.effect)


def mark_passage(overrides: FamilyOverrides, entry: CorpusEntry, passage: Passage) -> list[Passage]:
    """Split `passage` of `entry` into parts that each have one validity."""
    span = Span(entry, passage.start, passage.end)
    if revision := overrides.get_revision(entry):
        passage = replace(passage, revision=revision)
    if overrides.is_obsolete(entry):
        return [replace(passage, validity=overrides.get_validity(span))]
    subjects = SubjectFilter(passage.text)
    incoming, outgoing = overrides.find_overrides(span, subjects), overrides.find_targets(span)
    marked = [o.target for o in incoming if overrides.is_binding(o)] + [o.span for o in outgoing]
    if passage.link_relation is LinkRelation.OVERRIDES and not outgoing:
        passage = replace(passage, effect=OverrideEffect.QUALIFIES, validity=Validity.IN_FORCE)
    if not marked:
        is_qualified = incoming and not span.is_whole_document
        validity = overrides.get_validity(span, subjects) if is_qualified else passage.validity
        return [replace(passage, validity=validity) if validity else passage]
    parts = []
    for start, core in _split_span(span, passage.text, marked):
        text = passage.text[start - span.start : core.end - span.start]
        located = entry.content.layout.build_passage(passage.source, start, text, passage.score)
        part = replace(located, also_in=passage.also_in, revision=revision)
        sources = [o for o in outgoing if o.span.has_overlap(core)]
        if sources:
            part = _annotate_override(
                part, max(sources, key=lambda o: (o.supersedes, o.is_uncertain))
            )
        elif passage.link_relation is not LinkRelation.OVERRIDES or not outgoing:
            link = {"link_relation": passage.link_relation, "effect": passage.effect}
            part = replace(part, why=passage.why, **link)  # type: ignore[arg-type]
        is_marked = any(map(core.has_overlap, marked)) or not span.is_whole_document
        parts.append(replace(part, validity=overrides.get_validity(core)) if is_marked else part)
    return parts


def _split_span(span: Span, text: str, marked: Sequence[Span]) -> Iterator[tuple[int, Span]]:
    """Yield each part of `span` between the bounds of `marked`, and the start of its heading."""
    bounds = {offset for other in marked for offset in (other.start, other.end)}
    offsets = sorted({span.start, span.end, *(x for x in bounds if span.start < x < span.end)})
    heading_start = None
    for first, last in pairwise(offsets):
        part = text[first - span.start : last - span.start]
        start = first + len(part) - len(part.lstrip())
        core = Span(span.entry, start, start + len(part := part.strip()))
        if not part:
            continue
        start = start if heading_start is None else heading_start
        is_heading = len(part) < _MAX_HEADING_CHARS and (part.isupper() or part.istitle())
        if is_heading and last < span.end and not any(map(core.has_overlap, marked)):
            heading_start = start
        else:
            heading_start = None
            yield start, core


def order_versions(
    index: OverrideIndex, passages: list[tuple[CorpusEntry, Passage]]
) -> list[Passage]:
    """Put the versions of a clause together, oldest first, at the score of the best one.

    `passages` are marked, and are sorted by descending score.
    """
    spans = [Span(entry, passage.start, passage.end) for entry, passage in passages]
    marked = [i for i, (_, p) in enumerate(passages) if p.validity not in (None, Validity.DRAFT)]
    groups = {i: [i] for i in range(len(passages))}
    for i in marked:
        if passages[i][1].validity is not Validity.SUPERSEDED:
            continue
        chain = index.get_overrides(spans[i].entry).find_chain(spans[i])
        sources = [o.span for o in chain if o.supersedes and not o.target.is_whole_document]
        for j in marked:
            if groups[j] is not groups[i] and any(map(spans[j].has_overlap, sources)):
                merged = groups[i] + groups[j]
                groups.update(dict.fromkeys(merged, merged))
    ordered = []
    for i, (_, passage) in enumerate(passages):
        if i == min(groups[i]):
            versions = sorted((passages[j][1] for j in groups[i]), key=_get_version_key)
            ordered += [replace(version, score=passage.score) for version in versions]
    return ordered


def _get_version_key(passage: Passage) -> tuple[bool, int, int]:
    return passage.validity is Validity.IN_FORCE, passage.revision, passage.start
