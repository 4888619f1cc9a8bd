"""Find a document's cross-references, and classify each from the words around it."""

import re
from collections.abc import Iterator
from typing import Literal

from leadline.documents.outline.markers import FUNCTION_WORDS
from leadline.retrieval.links.mentions import find_mentions
from leadline.retrieval.links.resolution import SectionNumberResolver, SectionTitleResolver
from leadline.retrieval.links.sections import SectionIndex, expand_to_list, find_enclosing_sentence
from leadline.retrieval.links.types import Reference, ReferenceKind

_BEFORE_CHARS, _AFTER_CHARS = 260, 160
_AMENDMENT_VERBS = (
    "amended|deleted|replaced|superseded|modified|varied|restated|repealed|revoked|struck|stricken"
    "|removed|waived|suspended|disapplied|overridden|supplemented|substituted|increased|reduced"
    "|extended|shortened|limited|restricted|excluded|changed|revised|rescinded|cancell?ed|omitted"
    "|disregarded"
)
_RESTRICTION_VERBS = (
    "limit|restrict|prevent|prohibit|preclude|affect|exclude|require|oblige|impair|relieve"
)
# Cues before a mention: their role, the maximum number of words in between, and their pattern.
_CUES: tuple[tuple[Literal["overrides", "yields", "verb", "conflict"], int, str], ...] = (
    (
        "overrides",
        16,
        "notwithstanding|not withstanding|despite|regardless of|irrespective of|in spite of"
        "|derogations? from|an exception to|exempt(?:ed|ions?)? from|abweichend von|ungeachtet"
        "|nonobstant|par dérogation|no obstante|way of exception to|deviation from",
    ),
    ("overrides", 1, r"(?<![a-z,] )contrary to"),
    ("overrides", 2, "whatever|(?:excluded|excepted) from|need not comply with|not covered by"),
    ("overrides", 7, "instead of|in lieu of|in place of|in substitution for"),
    ("overrides", 4, r"nothing (?:\w+ ){0,2}in|not (?:be )?subject to"),
    (
        "yields",
        9,
        "subject(?<!data subject),? (?:only |always |however,? |in (?:all|each) [a-z]+,? )?to"
        "|except|save (?:as|for|to|where)|unless otherwise|other than (?:as|under|pursuant|in)"
        "|without (?:prejudice to|limiting|limitation of|affecting)|vorbehaltlich|unbeschadet"
        "|sous réserve|sans préjudice|sin perjuicio|a reserva de|salvo lo",
    ),
    ("yields", 3, "|".join(f"{word} by" for word in f"{_AMENDMENT_VERBS}|qualified".split("|"))),
    (
        "verb",
        20,
        "overrides?|supersedes?|replaces?|amends?|modif(?:y|ies)|restricts?|disappl(?:y|ies)"
        "|derogates? from|prevails? over|precedence over|priority over|controls? over"
        "|may limit",
    ),
    ("verb", 6, "waives?|deletes?|varies|to strike|(?:shall|not) (?:limit|affect|prejudice)"),
    ("conflict", 8, "conflicts? (?:with|between)|inconsisten(?:t|cy) (?:with|between)"),
)
_CUE = re.compile("[ (—–](?:" + "|".join(f"({words})" for _, _, words in _CUES) + r")\b")
_NEGATION = re.compile(r"\b(?:not|nothing|neither|no provision)\b[^,;]*\Z")
_NEW_CLAUSE = re.compile(
    r"[;:]|\((?!including)[^)]*\Z| (?:shall|will|must|may|which)\b(?! be)"
    r"|,(?<!including,)(?<!limitation,)(?<!limited to,)"
    r"(?! (?:including|and|or|as well as|but|whether|without limitation|in particular)\b)"
)
_PARENTHETICAL = r"(?: ?,[^,;.]{1,40},)?"
_PREDICATE = re.compile(
    r"(?P<between>(?: ?\([^()]{0,80}\)| (?!(?:which|that|who|if|unless|where|when|but|and|or)\b)"
    r"[\w’'\"“”.-]+){0,10}?)"
    rf"(?:,?|{_PARENTHETICAL}) (?:"
    r"(?P<overrides>(?:(?:shall|will|does|do|would|may) (?:not|no longer|never)|do(?:es)?n['’]t)"
    rf"{_PARENTHETICAL} "
    rf"(?:apply|be applicable|be required|have effect|(?P<restriction>{_RESTRICTION_VERBS}))"
    r"|ceases? to (?:apply|have effect|be effective)|(?:no longer|only) applies|applies only"
    r"|(?:now|henceforth) reads?|shall read"
    r"|(?:shall|will) (?:only apply|apply only)|(?:is|are|shall be) "
    r"(?:inapplicable|not applicable|(?:null and )?void)"
    r"|(?:has|have|be of) no (?:further )?(?:effect|force|application)|notwithstanding(?=[,.])"
    rf"|(?:is|are|(?<!may )be|been){_PARENTHETICAL} "
    r"(?:(?:hereby|further|deemed|instead|expressly|to be) ){0,3}"
    rf"(?:{_AMENDMENT_VERBS}|read as|subject to this)"
    r"|(?:gilt|gelten) nicht|(?:findet|finden) keine anwendung|ne s['’]appliquen?t? pas"
    r"|(?:wird|werden) wie folgt (?:geändert|(?:neu )?gefasst)|(?:est|sont) (?:remplac|modifi)és?"
    r"|no se aplicarán?|no serán? de aplicación)"
    r"|(?P<yields>prevails?|takes? (?:precedence|priority)|(?:shall|will) (?:control|govern)\W*\Z"
    r"|overrides?|supersedes?))\b"
)
_PREDICATE_HINT = re.compile(
    " (?:no[t ]|n[eio]|cease|only|apply|is |are |be |been |keine|prevail|take|control|govern"
    "|overr|supers|applies|do|read|is,|are,|wie folgt|est |sont )"
)
# "In Section 4.2, for “45” substitute “10”": this amends words inside the target.
_TEXT_SUBSTITUTION = re.compile(
    r"(?: ?\([^()]{0,80}\))? ?, (?:(?:replace|delete|insert|omit|substitute)\b"
    r"|(?:for |the \w+ )?[\"“‘'][^\"”]{1,80}?[\"”’'] "
    rf"(?:substitute|(?:is|are|shall be) (?:hereby )?(?:{_AMENDMENT_VERBS})))"
)
# After one of these the mention modifies a noun, and that noun is the predicate's subject.
_MODIFIER_PREPOSITION = re.compile(
    r" (?:under|pursuant to|with|by|as provided in|breach of) (?:this )?\Z"
)
_PREVAILS = re.compile(r"\bthis \w+(?: \S+)? (?:shall |will )?(?:prevail|control|govern|take)")
_CONNECTOR = re.compile(r"[\s,]*(?:\([^()]*\)[\s,]*)?(?:and|or|as well as)\s+(?:in\s+|of\s+)?\Z")
_MAX_CONNECTOR_CHARS = 120
_CHINESE_BEFORE = re.compile(r"(?P<overrides>尽管有?|不适用|不受)\w{0,4}\Z|(?P<yields>除)\w{0,4}\Z")
_CHINESE_AFTER = re.compile(r"\w{0,6}(?:不适用|修改为|删[除去]|废止)")
# A wider range stays one reference, to the text from its first section to its last.
_MAX_EXPANDED_SECTIONS = 25
_AMENDS = re.compile(r"[^.]{0,60}? (?:is|are|be) (?:hereby )?(?:amended|deleted|replaced)")
# Markdown markup in "**Section 4**" or "[Section 4](#fees)" becomes spaces, preserving offsets.
_EMPHASIS = re.compile(
    r"[*_\]](?:(?<=[*_])(?:(?<![\w*].)[*_]?(?=\w)|(?<=[^\W_].)[*_]?(?![\w*]))"
    r"|(?<=\])\(#[\w.-]{0,80}\))"
)
_TITLE_FOLLOWS = re.compile(r"[.:]?[\s–—-]*+(?:[A-Z0-9]|\Z)")


def find_references(outline: SectionIndex) -> tuple[Reference, ...]:
    sections = outline.sections
    text = _EMPHASIS.sub(lambda match: " " * len(match[0]), outline.text)
    text = text.replace("\u200e", " ")  # Text copied out of Word has this before a cited number.
    titles = SectionTitleResolver(sections)
    references: dict[tuple[int, int, int], Reference] = {}
    previous_end = 0
    previous_kind: ReferenceKind = "cites"
    mentions = find_mentions(text, {section.start for section in sections})
    targets = SectionNumberResolver(outline, mentions)
    for mention in mentions:
        start, end = mention.start, mention.end
        if mention.steps:
            if mention.within == "other" or _is_heading(text, start, end):
                continue
            enclosing = outline.find_enclosing(start)
            groups = targets.resolve(mention, enclosing, amends=bool(_AMENDS.match(text, end)))
        elif named := titles.resolve(text, mention):
            index, start, end = named
            enclosing = outline.find_enclosing(start)
            groups = [] if index in enclosing else [[index]]
        else:
            continue
        if not groups:
            continue
        sentence = find_enclosing_sentence(text, start, end, outline)
        kind = classify_reference(text, (start, end), sentence)
        is_near = start - previous_end < _MAX_CONNECTOR_CHARS
        if kind == "cites" and is_near and _CONNECTOR.match(text, previous_end, start):
            kind = previous_kind  # The mentions form one list, with one kind.
        previous_end, previous_kind = end, kind
        enclosing_sections = [sections[index] for index in enclosing[:2]]
        span = expand_to_list(text, sentence, enclosing_sections, include_items=kind == "overrides")
        breadth = len({index for group in groups for index in group})
        for first, last in _iter_ranges(groups):
            name = outline.get_name(first)
            reference = Reference(
                *span,
                sections[first].start,
                sections[last].end,
                name if first == last else f"{name} to {outline.get_name(last)}",
                "cites" if kind == "yields" and first in enclosing else kind,
                breadth,
            )
            key = (span[0], first, last)
            if key not in references or references[key].kind == "cites" != reference.kind:
                references[key] = reference
    return tuple(sorted(references.values(), key=lambda reference: reference.start))


def _iter_ranges(groups: list[list[int]]) -> Iterator[tuple[int, int]]:
    for group in groups:
        if len(group) > _MAX_EXPANDED_SECTIONS:
            yield group[0], group[-1]
        else:
            yield from ((index, index) for index in group)


def _is_heading(text: str, start: int, end: int) -> bool:
    """Return whether the mention is a section's own heading or its line in the contents."""
    if text[start] == "第":
        return text[start - 1 : start] in "\n \u3000" and text[end : end + 1] in "\n \u3000【"
    if text[start].islower() or not _TITLE_FOLLOWS.match(text, end):
        return False
    words = text[max(0, start - 50) : start].rsplit(None, 1)
    last = words[-1] if words else "."
    return (
        not (last.isalpha() and last.islower())
        and last.lower().lstrip("(") not in FUNCTION_WORDS
        and last[-1] != ","
    )


def classify_reference(
    text: str, span: tuple[int, int], sentence: tuple[int, int]
) -> ReferenceKind:
    """Classify the mention at `span`, using the words around it within `sentence`."""
    start, end = span
    before = _normalize_words(text[max(sentence[0], start - _BEFORE_CHARS) : start]) + " "
    after = _normalize_words(text[end : min(sentence[1], end + _AFTER_CHARS)])
    if text[start] == "第":
        cue = _CHINESE_BEFORE.search(before[-12:-1])
        if cue and cue["yields"]:
            return "yields"
        return "overrides" if cue or _CHINESE_AFTER.match(after, 1) else "cites"
    if cues := list(_CUE.finditer(before)):
        cue = cues[-1]  # The nearest cue applies, unless a new clause starts after it.
        role, max_words, _ = _CUES[(cue.lastindex or 1) - 1]
        between = before[cue.end() :]
        if between.count(" ") <= max_words and not _NEW_CLAUSE.search(between):
            if role == "conflict":
                return "overrides" if _PREVAILS.search(after) else "cites"
            is_negated = role == "verb" and _NEGATION.search(before, 0, cue.end())
            return "yields" if role == "yields" or is_negated else "overrides"
    if before.endswith(" in ") and _TEXT_SUBSTITUTION.match(after):
        return "overrides"
    predicate = _PREDICATE_HINT.search(after) and _PREDICATE.match(after)
    if predicate:
        is_distant = predicate["restriction"] or predicate["between"].count(" ") > 4
        if not (is_distant and _MODIFIER_PREPOSITION.search(before[-30:])):
            return "overrides" if predicate["overrides"] else "yields"
    return "cites"


def _normalize_words(text: str) -> str:
    return " " + " ".join(text.lower().split())
