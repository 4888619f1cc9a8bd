"""Replace an answer by that of the clause in force, and attach the exceptions to it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from leadline.answering.extractive.findings import Finding, FindingKind
from leadline.answering.extractive.subjects import QuestionSubjects
from leadline.answering.extractive.values import find_values
from leadline.answering.extractive.windows import Window
from leadline.context.formatting import truncate_text
from leadline.core.document import OverrideEffect, Passage, Validity
from leadline.retrieval import CorpusSnapshot

type OverrideReader = Callable[[Finding, Passage], Finding | None]
"""Returns the finding as an overriding clause restates it, or None if that gives no answer."""

_MAX_OVERRIDES = 12
_DELETION = re.compile(r"\bdeleted\b", re.IGNORECASE)
_REPLACEMENT = re.compile(r":|replac|substitut|insert|instead|in (?:its place|lieu)", re.IGNORECASE)
_MAX_QUOTE_CHARS = 200
_REMOVED_PROBLEM = "The clause that answered is no longer in force. This one took its place."


def apply_overrides(
    finding: Finding, snapshot: CorpusSnapshot, read_override: OverrideReader
) -> Finding:
    """Return `finding` as the last clause in force states it."""
    seen = [finding.evidence]
    pending = _find_overrides(finding.evidence, snapshot)
    while pending:
        clause = pending.pop(0)
        if clause.validity is Validity.DRAFT or any(map(clause.has_overlap, seen)):
            continue
        if len(seen) > _MAX_OVERRIDES:
            return replace(finding, problem=f"More than {_MAX_OVERRIDES} clauses override it.")
        seen.append(clause)
        if clause.effect is OverrideEffect.MAY_REPLACE:
            quote = truncate_text(" ".join(clause.text.split()), _MAX_QUOTE_CHARS)
            problem = f"A later or prevailing passage may change this clause: “{quote}”"
            finding = replace(finding, qualifiers=(*finding.qualifiers, clause), problem=problem)
            continue
        if clause.effect is OverrideEffect.QUALIFIES:
            if clause.validity is not Validity.SUPERSEDED:
                finding = replace(finding, qualifiers=(*finding.qualifiers, clause))
            continue
        overridden = (*finding.overridden, replace(finding.evidence, validity=Validity.SUPERSEDED))
        if restated := read_override(finding, clause):
            finding = replace(restated, overridden=overridden, statement=None, cells=())
            if _is_deletion(clause) and finding.kind is not FindingKind.OPTION:
                finding = replace(finding, problem=_REMOVED_PROBLEM)
            pending += _find_overrides(finding.evidence, snapshot)
        elif not _is_deletion(clause) and _changes_other_value(finding, clause):
            problem = "Another clause changes this one, and may change the answer."
            finding = replace(finding, qualifiers=(*finding.qualifiers, clause), problem=problem)
        else:
            finding = Finding(finding.kind, clause, None, finding.features, overridden=overridden)
            finding = replace(finding, problem=_REMOVED_PROBLEM)
    return finding


def add_overridden(
    finding: Finding, snapshot: CorpusSnapshot, read_override: OverrideReader
) -> Finding:
    """Name the clauses that the evidence replaces. If the value is theirs, read the new one."""
    clause = finding.evidence
    effects = [
        (target, x.effect)
        for target in snapshot.find_overridden_passages(clause.source, clause.start, clause.end)
        for x in _find_overrides(target, snapshot)
        if x.effect and x.has_overlap(clause)
    ]
    targets = [target for target, effect in effects if effect.supersedes][:_MAX_OVERRIDES]
    if not targets and any(effect is OverrideEffect.MAY_REPLACE for _, effect in effects):
        problem = "The quote may change an earlier clause, but that could not be established."
        return replace(finding, problem=finding.problem or problem)
    keys = {(value.kind, value.key) for value in find_values(finding.value or "")}
    for target in targets:
        if any((value.kind, value.key) in keys for value in find_values(target.text)):
            finding = read_override(replace(finding, evidence=target), clause) or finding
            break
    return replace(finding, overridden=tuple(targets))


def remove_unasked_exceptions(
    windows: Sequence[Window], subjects: QuestionSubjects, snapshot: CorpusSnapshot
) -> list[Window]:
    """Drop each exception to another window's rule, unless the question describes its case."""
    exceptions = [
        clause
        for rule in (window.anchor_sentence for window in windows)
        for clause in _find_overrides(rule, snapshot)
        if clause.effect is OverrideEffect.QUALIFIES
        and not clause.has_overlap(rule)
        and not subjects.adds_question_terms(clause, rule)
    ]
    rules = [x for x in windows if not any(map(x.anchor.passage.has_overlap, exceptions))]
    return rules or list(windows)


def are_linked(first: Passage, second: Passage, snapshot: CorpusSnapshot) -> bool:
    """Return whether one of two sentences replaces the other, so that they are no rivals."""
    return any(
        clause.has_overlap(other) and clause.effect and clause.effect.supersedes
        for sentence, other in ((first, second), (second, first))
        for clause in _find_overrides(sentence, snapshot)
    )


def quote_override(finding: Finding, clause: Passage) -> Finding:
    """Return `finding` with all of `clause` as its answer."""
    problem = finding.problem or "Another clause changes this one. Read both quotes."
    return replace(finding, evidence=clause, problem=problem)


def _is_deletion(clause: Passage) -> bool:
    """Return whether `clause` deletes text without naming its replacement."""
    is_bare = _DELETION.search(clause.text) and not _REPLACEMENT.search(clause.text)
    return clause.effect is OverrideEffect.DELETES or bool(is_bare)


def _changes_other_value(finding: Finding, clause: Passage) -> bool:
    """Return whether `clause` has a kind of value that the evidence has beside the answer."""
    kinds = [{x.kind for x in find_values(text)} for text in (clause.text, finding.evidence.text)]
    return not kinds[0].isdisjoint(kinds[1])


def _find_overrides(passage: Passage, snapshot: CorpusSnapshot) -> list[Passage]:
    return snapshot.find_overriding_passages(passage.source, passage.start, passage.end)
