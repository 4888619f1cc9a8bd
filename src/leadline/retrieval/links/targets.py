"""Locate the clauses and definitions that a directive names, and classify its effect on each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from leadline.core.document import OverrideEffect
from leadline.documents.outline.numbering import ATTACHMENT_DIVISIONS
from leadline.retrieval.links.directives import Directive
from leadline.retrieval.links.effects import classify_named_override
from leadline.retrieval.links.mentions import Mention, MentionLabel, find_mentions
from leadline.retrieval.links.references import classify_reference
from leadline.retrieval.links.resolution import SectionNumberResolver, SectionTitleResolver
from leadline.retrieval.links.sections import SectionIndex
from leadline.retrieval.links.types import Change, Definition, ReferenceKind
from leadline.retrieval.links.wording import Span

_MAX_TARGETS = 25
_REDEFINITION = re.compile(
    r"\s*(?:is|shall be) (?:hereby )?(?:changed|amended|revised) to (?!incl|add|cover|excl|del|rem)"
)
_QUOTES = str.maketrans('"“”', "   ")
_PARAGRAPH_END = re.compile(r"\n[^\S\n]*\n|(?<=\.)\n(?=[A-Z]?[.-]?\d|[A-Z]\.)|\Z")
_INLINE_ITEM_END = re.compile(r"[\s,;](?:and |or )?\(\w{1,4}\) |\.(?=\s|\Z)|\Z")


def list_target_mentions(directive: Directive) -> list[tuple[Mention, ReferenceKind]]:
    """List the mentions that `directive` overrides or, if it overrides none, the last one."""
    text = directive.text
    mentions = [
        (mention, classify_reference(text, (mention.start, mention.end), (0, len(text))))
        for mention in (() if directive.terms else directive.mentions)
    ]
    return [item for item in mentions if item[1] == "overrides"] or mentions[-1:]


def find_section_changes(
    directive: Directive, mention: Mention, outline: SectionIndex
) -> list[Change]:
    """Find what `directive` does to the sections of `outline` that `mention` names."""
    resolver = SectionNumberResolver(outline, ())
    groups = resolver.resolve_in_scopes(mention, [outline.main_scope], [])
    indexes = [index for group in groups for index in group][:_MAX_TARGETS]
    targets = [
        ((outline.sections[i].start, outline.sections[i].end), outline.get_name(i)) for i in indexes
    ]
    step = mention.steps[-1]
    if not targets and len(mention.steps) == 1 and step.division not in ATTACHMENT_DIVISIONS:
        targets = list(_iter_numbered_paragraphs(outline.text, step.labels))
    return [
        change
        for span, name in targets
        for change in build_changes(directive, mention, outline.text, span, name)
    ]


def _iter_numbered_paragraphs(
    text: str, labels: Sequence[MentionLabel]
) -> Iterator[tuple[Span, str]]:
    """Yield the paragraphs with `labels`, in a text that is too short to have sections."""
    for label in labels[:_MAX_TARGETS]:
        number = re.escape(label.head)
        # A bare number is a label if it has a period: "4.", "4.2", "B.2".
        bare = number if "." in label.head else rf"{number}[.)]"
        pattern = rf"^[#* ]*(?:(?i:section|clause|article) {number}|{bare})(?!\.?\d)"
        matches = list(re.finditer(pattern, text, re.MULTILINE)) if label.head else []
        if not matches and label.head.isdigit() and not label.parts:
            # A clause without a heading consists of its numbered paragraphs.
            matches = list(re.finditer(rf"^[#* ]*{number}\.\d+ ", text, re.MULTILINE))
        elif len(matches) > 1:
            continue
        for match in matches[:_MAX_TARGETS]:
            if end := _PARAGRAPH_END.search(text, match.end()):
                yield (match.start(), end.start()), label.head


def find_titled_changes(directive: Directive, outline: SectionIndex) -> list[Change]:
    """Find what `directive` does to a section that it names by title: "the Insurance clause"."""
    changes = []
    for mention in find_mentions(directive.text.partition(":")[0], ()):
        named = not mention.steps and SectionTitleResolver(outline.sections).resolve(
            directive.text, mention
        )
        if named:
            section, name = outline.sections[named[0]], outline.get_name(named[0])
            # The mention starts at its first word, and a quoted title is no text to replace.
            start = 0 if mention.start == named[1] else named[1]
            unquoted = replace(
                directive,
                text=directive.text[: named[2] + 1].translate(_QUOTES)
                + directive.text[named[2] + 1 :],
            )
            span = section.start, section.end
            changes += build_changes(
                unquoted, Mention(start, named[2], []), outline.text, span, name
            )
    return changes[:1]


def find_definition_changes(
    directive: Directive, text: str, definitions: Sequence[Definition]
) -> list[Change]:
    """Find what `directive` does to those of `definitions`, in `text`, whose term it names."""
    changes = []
    for term, span in directive.terms:
        for definition in definitions:
            if definition.term.casefold() != term.casefold() or definition.start == directive.start:
                continue
            name, target = f"“{definition.term}”", (definition.start, definition.end)
            is_redefined = _REDEFINITION.match(directive.text, span[1])
            if directive.text[span[0]].isalpha() and not is_redefined:
                changes += build_changes(directive, Mention(*span, []), text, target, name)
            else:  # The directive is a new definition.
                effect = OverrideEffect.REPLACES
                changes.append(Change(directive.start, directive.end, *target, name, effect))
    return changes


def build_changes(
    directive: Directive, mention: Mention, text: str, target: Span, name: str
) -> list[Change]:
    """Classify the effect of `directive` on the clause `name`, which is `target` of `text`."""
    start, end = target[0], target[0] + len(text[slice(*target)].rstrip())
    labels = mention.steps[-1].labels if mention.steps else []
    is_exact = True
    # The resolver returns the enclosing clause for a subdivision that is not a section.
    if labels and all(x.parts for x in labels) and not name.endswith(f"({labels[0].parts[-1]})"):
        is_exact = any(name.endswith(f"({label.parts[-1]})") for label in labels)
        offset = -1 if is_exact else text.find(f"({labels[0].parts[-1]}) ", start, end)
        if offset >= 0 and (item_end := _INLINE_ITEM_END.search(text, offset + 4, end)):
            start, end, is_exact = offset, item_end.start(), True
    elif len(mention.steps) > 1 and len(labels) == 1:
        is_exact = labels[0].head.lower() in name.rpartition(" ")[2].lower()
    effect, spans = classify_named_override(
        directive.text, (mention.start, mention.end), text[start:end]
    )
    if not is_exact and spans == [(0, end - start)]:
        effect = OverrideEffect.QUALIFIES
    return [
        Change(directive.start, directive.end, start + first, start + last, name, effect)
        for first, last in spans
    ]
