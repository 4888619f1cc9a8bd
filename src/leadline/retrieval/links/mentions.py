"""Parse the mentions of sections in a text, such as "Article 6(1)(a)", without resolving them."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Literal

from leadline.documents.outline.numbering import (
    AMBIGUOUS_DIVISIONS,
    ATTACHMENT_DIVISIONS,
    CHINESE_NUMERAL,
    DIVISION_BY_WORD,
    NUMERAL,
    build_trie_pattern,
)

PARAGRAPH, RECITAL = "paragraph", "recital"
_PARAGRAPH_WORDS = (
    "paragraph para. para paras. subparagraph sub-paragraph subsection sub-section subclause "
    "sub-clause point absatz absätze abs. buchstabe buchst. lit. nummer nr. paragraphe "
    "apartado letra"
)
_DIVISION_BY_SINGULAR = {
    **{word: division for word, division in DIVISION_BY_WORD.items() if word < "一"},
    **dict.fromkeys(_PARAGRAPH_WORDS.split(), PARAGRAPH),
    **dict.fromkeys(("recital", "erwägungsgrund", "considérant", "considerando"), RECITAL),
    "appendices": "appendix",
    "annexes": "annex",
    **dict.fromkeys(("cl.", "cl", "ziff."), "clause"),
    **dict.fromkeys(("s.", "ss.", "secs."), "section"),
    "§§": "section",
    "arts.": "article",
    "secciones": "section",
    "artikeln": "article",
    "artikels": "article",
    "absatzes": PARAGRAPH,
    "absätzen": PARAGRAPH,
}
_DIVISION_BY_MENTION_WORD = {
    f"{word}s": division for word, division in _DIVISION_BY_SINGULAR.items()
} | _DIVISION_BY_SINGULAR
_MAX_STEPS = 4
# Words that may precede a section title.
_TITLE_CUES = ["see", "entitled", "titled", "headed", "captioned", "heading"]


@dataclass(slots=True)
class MentionLabel:
    """One section number: "6(1)(a)" is head "6" with parts ("1", "a"); "(b)" has no head."""

    head: str
    parts: tuple[str, ...] = ()
    ends_range: bool = False


@dataclass(slots=True)
class MentionStep:
    """A division and its labels, as in "Articles 8, 11 and 25 to 39"."""

    division: str
    labels: list[MentionLabel]


@dataclass(slots=True)
class Mention:
    """A mention at `start:end`, with `steps` outermost first. A cue word alone has no steps.

    `within` selects the numbering: "here" after "this" or before "above", "agreement" before "of
    this Agreement", "named" before the name in `instrument`, and "other" for what is clearly
    another instrument.
    """

    start: int
    end: int
    steps: list[MentionStep]
    within: Literal["any", "here", "agreement", "named", "other"] = "any"
    instrument: str = ""


_CHINESE_DIVISIONS = {**DIVISION_BY_WORD, "款": PARAGRAPH, "项": PARAGRAPH}
_CHINESE_STEP = re.compile(rf"第[(（]?({CHINESE_NUMERAL})[)）]?([编章节条款项])")
_CHINESE_JOIN = re.compile("[、和及或与至]")


def _iter_chinese_mentions(text: str) -> Iterator[Mention]:
    """Yield mentions such as 第三条第二款. After 《…》, a mention refers to another law."""
    mention = None
    for match in _CHINESE_STEP.finditer(text):
        division, start = _CHINESE_DIVISIONS[match[2]], match.start()
        between = text[mention.end : start] if mention and start - mention.end < 2 else "-"
        label = MentionLabel(match[1], ends_range=between == "至")
        if mention and _CHINESE_JOIN.match(between) and mention.steps[-1].division == division:
            mention.steps[-1].labels.append(label)
        elif mention and not between and len(mention.steps) < _MAX_STEPS:
            mention.steps.append(MentionStep(division, [label]))
        else:
            if mention:
                yield mention
            steps, is_other = [MentionStep(division, [label])], text.endswith("》", 0, start)
            mention = Mention(start, start, steps, "other" if is_other else "any")
        mention.end = match.end()
    if mention:
        yield mention


_GAP = r"\s{0,40}+"
_WORDS = [*_DIVISION_BY_SINGULAR, *_TITLE_CUES]
_WORD = rf"(?P<word>(?i:{build_trie_pattern(_WORDS)}s?))(?:(?<=[§.])|(?![^\W0-9]))"
# Searching lowercased Latin-1 bytes is several times faster than a case-insensitive text search.
_FOLD = bytes(32 if chr(b) in "\n\t\xa0(['?" else ord(chr(b).lower()) for b in range(256))
_FIND_WORD = re.compile(
    rf" ({build_trie_pattern(_WORDS)}s?)(?:(?<=[§.])|(?![a-zß-ÿ]))".encode("latin-1")
)
_PART = r"\((?:[0-9]{1,3}[a-z]?|[a-z]{1,2}|[ivx]{3,6}|[A-Z]|[IVX]{2,6})\)"
_LABEL = re.compile(
    rf"{_GAP}(?:No\. ?)?(?:[\"“]?(?P<head>{NUMERAL})(?:[\"”]|\.(?=\())?"
    rf"(?P<parts>(?:\.[A-Za-z]\b(?! [a-z]))?(?: ?{_PART}){{0,6}}+)"
    rf"|(?P<bare>{_PART}(?: ?{_PART}){{0,5}}+|[a-z]\)|[b-x](?=[\s,.;])|(?<=stabe | lit\. )a\b))"
)
# A title in brackets may follow each number: "Sections 4.1 (Fees) and 4.2 (Taxes)".
_BRACKETED_TITLE = rf"(?:{_GAP}[(\[][“\"]?[A-Z][^()\[\]]{{2,100}}[)\]])?"
_JOIN = re.compile(
    rf"{_BRACKETED_TITLE}(?:(?P<range>{_GAP}(?:to|through|THROUGH|thru|bis|à|al?|[-–])(?![a-z]))"
    rf"|,?{_GAP}(?i:and/or|and|or|und|oder|et|ou|y|o|&)\s|,)"
)
_WORD_AT = re.compile(rf"{_GAP}{_WORD}")
_OUTER = re.compile(
    rf"{_BRACKETED_TITLE}{_GAP}(?:of|OF|to|in|des|du|de la|de l['’]|del){_GAP}"
    rf"(?:the \w+ subparagraph of\s+)?(?P<this>this\s+)?{_WORD}"
)
_INNER = re.compile(rf",?{_GAP}{_WORD}")
_THIS = ("this", "This", "THIS", "this\n", "this \n")
_NAME = r"[A-Z][\w’'.&/-]*+(?:\s{1,40}(?:(?:and|of)\s+)?[A-Z][\w’'.&/-]*+){0,7}"
_SCOPE_SUFFIX = re.compile(
    rf"{_BRACKETED_TITLE}(?:,? inclusive,?)?{_GAP}(?:"
    r"(?P<agreement>(?i:of\s+this\s+(?:agreement|contract)))"
    r"|(?P<here>(?i:above|below|hereof|herein|hereto|(?:of|to|in)\s+(?:this|these)\s)"
    r"|(?:dieser|dieses|der vorliegenden|du présent|de la présente|de(?:l| la) presente)\s)"
    r"|(?P<other>there(?:of|to|in|under)|of\s+(?:that|such|said|those|the\s+definition)\s"
    r"|(?:de la|du|del)\s+(?i:directive|loi|règlement|code|traité|ley|reglamento|código|tratado)"
    r"|(?:[A-Z][a-z]++ ){1,5}Act\b"
    r"|(?:[A-Z][a-z]?[A-Z][A-Za-z]{0,3}[A-Z]|EU|GG)\b(?!\s+[A-Z]{2}))"
    r"|(?P<link>of|OF|to|under|der|des)\s+(?:the\s+|THE\s+)?(?:[0-9]{4}\s+)?"
    rf"(?P<name>{_NAME}))"
)
_STATUTES_CITED_FIRST = (
    *("Code", "Act", "Regulation", "Regulations", "Reg.", "Regs.", "Law", "Stat.", "Ann."),
    *("ERISA", "CFR", "C.F.R.", "USC", "U.S.C."),
)
_DATED_STATUTE = re.compile(r"(?:Act|Regulations|Order|Rules|[A-Z]{2}) [12][0-9]{3},?\Z")
_QUANTITY_UNIT = re.compile(
    rf"{_GAP}(?:%|,[0-9]{{3}}|(?:business |calendar |working )?(?:day|month|year|hour|week))",
    re.IGNORECASE,
)
_PART_LABEL = re.compile(r"\w+")
_PHRASE_START = re.compile(r" +(?:the|an?|any|all|no|each|such|if|[A-Z][a-z]+) ")
_MAX_LABELS = 100


def find_mentions(text: str, headings: Container[int]) -> list[Mention]:
    """Find, in order, every mention by number and every word that may introduce a section title.

    `headings` contains the start offsets of sections, whose own numbers are not mentions.
    """
    mentions: list[Mention] = []
    end = 0
    for match in _FIND_WORD.finditer(b" " + text.encode("latin-1", "replace").translate(_FOLD)):
        start = match.start()
        if start >= end and start not in headings:
            mention = _parse_mention(text, start, text[start : match.end() - 1], headings)
            mentions.append(mention)
            end = mention.end
    if "第" in text:
        mentions = sorted([*mentions, *_iter_chinese_mentions(text)], key=lambda m: m.start)
    return mentions


def _parse_mention(text: str, start: int, word: str, headings: Container[int]) -> Mention:
    step, end = _parse_step(text, start + len(word), word)
    if not step or _is_false_match(text, start, word, headings):
        return Mention(start, start + len(word), [])
    steps = [step]
    before = text[max(0, start - 24) : start].rstrip(" ")
    is_here = before.endswith(_THIS)
    while len(steps) < _MAX_STEPS:
        if match := _OUTER.match(text, end):
            outer, outer_end = _parse_step(text, match.end(), match["word"])
            if outer and steps[0].division != "amendment":
                steps.insert(0, outer)
                end, is_here = outer_end, bool(match["this"])
                continue
        elif (match := _INNER.match(text, end)) and _is_inner(steps[-1], match["word"]):
            inner, inner_end = _parse_step(text, match.end(), match["word"])
            if inner:
                steps.append(inner)
                end = inner_end
                continue
        break
    if before.endswith(_STATUTES_CITED_FIRST) or _DATED_STATUTE.search(before):
        return Mention(start, end, steps, "other")
    tail = _SCOPE_SUFFIX.match(text, end)
    if tail and tail["agreement"] and not is_here:
        return Mention(start, end, steps, "agreement")
    if is_here or (tail and tail["here"]):
        return Mention(start, end, steps, "here")
    if tail and tail["other"] and not (word.isupper() and tail["other"].isupper()):
        return Mention(start, end, steps, "other")
    name = tail and tail["name"]
    if tail and name and (tail["link"] not in ("to", "under") or _is_instrument_name(name)):
        return Mention(start, end, steps, "named", " ".join(name.split()).rstrip("."))
    return Mention(start, end, steps)


def _is_false_match(text: str, start: int, word: str, headings: Container[int]) -> bool:
    """Return whether `word` precedes a number by chance: "Terms and Conditions 4.1 The buyer"."""
    after = text[start + len(word) : start + len(word) + 41]
    if word.lower() in ("s.", "ss."):  # Not an initial, a page in German, or "the Buyer's."
        if not word.islower() or text[start - 1 : start].strip() not in ("", "(", "["):
            return True
    elif _DIVISION_BY_MENTION_WORD[word.lower()] not in AMBIGUOUS_DIVISIONS:
        return False
    gap = len(after) - len(after.lstrip())
    return not after[gap : gap + 1].isdigit() or start + len(word) + gap in headings


def _is_instrument_name(name: str) -> bool:
    return name.rstrip(".").endswith(("Agreement", "Act", "Code", "Regulation", "Directive"))


def _is_inner(step: MentionStep, word: str) -> bool:
    """Return whether `word` starts a subdivision of `step`, as in "Artikel 6 Absatz 1"."""
    division = _DIVISION_BY_MENTION_WORD.get(word.lower())
    if step.division in ATTACHMENT_DIVISIONS:
        return division not in ATTACHMENT_DIVISIONS and len(step.labels) == 1
    return division == PARAGRAPH and len(step.labels) == 1 and not step.labels[0].parts


def _parse_step(text: str, position: int, word: str) -> tuple[MentionStep | None, int]:
    division = _DIVISION_BY_MENTION_WORD.get(word.lower())
    match = _LABEL.match(text, position) if division else None
    if not division or not match or match["head"] in ("first", "second", "third"):
        return None, position
    if division == PARAGRAPH and word.islower() and (match["head"] or "").isalpha():
        return None, position  # "at this point I"
    labels = [_parse_label(match)]
    end = match.end()
    while len(labels) < _MAX_LABELS and (join := _JOIN.match(text, end)):
        repeated = _WORD_AT.match(text, join.end())
        if repeated and _DIVISION_BY_MENTION_WORD.get(repeated["word"].lower()) != division:
            break
        match = _LABEL.match(text, repeated.end() if repeated else join.end())
        if not match or _QUANTITY_UNIT.match(text, match.end()):
            break
        # In "Subject to Section 4, Section 5 applies", the comma ends the list.
        if repeated and join[0].endswith(",") and not _JOIN.match(text, match.end()):
            break
        label = _complete_label(labels[-1], _parse_label(match), ends_range=bool(join["range"]))
        # In "Section 4(a), and (b) the buyer", (b) numbers a phrase of the citing sentence.
        if not label or (match["bare"] and _PHRASE_START.match(text, match.end())):
            break
        labels.append(label)
        end = match.end()
    return MentionStep(division, labels), end


def _parse_label(match: re.Match[str]) -> MentionLabel:
    parts = match["parts"] or match["bare"]
    return MentionLabel(match["head"] or "", tuple(_PART_LABEL.findall(parts)) if parts else ())


def _complete_label(
    last: MentionLabel, label: MentionLabel, *, ends_range: bool
) -> MentionLabel | None:
    """Complete the "(c)" of "Section 4(a) or (c)" from `last`; None if it continues no list."""
    if label.head:
        is_same_style = bool(last.head) and last.head[0].isdigit() == label.head[0].isdigit()
        return MentionLabel(label.head, label.parts, ends_range) if is_same_style else None
    for part_index in reversed(range(len(last.parts))):
        if _classify_part(last.parts[part_index]) == _classify_part(label.parts[0]):
            return MentionLabel(last.head, last.parts[:part_index] + label.parts, ends_range)
    is_letters = last.parts and len(last.parts[-1]) == len(label.parts[0]) == 1
    if is_letters and "a" <= last.parts[-1] < label.parts[0] and label.parts[0] != "x":
        return MentionLabel(last.head, last.parts[:-1] + label.parts, ends_range)
    return None


def _classify_part(part: str) -> tuple[bool, bool, bool]:
    return part[0].isdigit(), part.isupper(), not part.lower().strip("ivx")
