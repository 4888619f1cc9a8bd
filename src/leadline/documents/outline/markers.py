"""Parse section markers: the number, the title and the position in a numbering sequence."""

import re
from dataclasses import dataclass
from itertools import pairwise

from leadline.documents.outline.numbering import (
    ATTACHMENT_DIVISIONS,
    CHINESE_NUMERAL,
    DIVISION_BY_WORD,
    NUMERAL,
    build_trie_pattern,
    parse_numeral,
)
from leadline.text.numerals import ROMAN_VALUES

MAX_TITLE_CHARS = 180
UPPERCASE_RANGE = "A-ZÀ-ÖØ-Þ"
LOWERCASE_RANGE = "a-zß-öø-ÿ"
# A line that ends in one of these is in the middle of a sentence.
FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an and as at by for from in into nor of on or per see than the this to under upon with "
        "within without between through including notwithstanding "
        "der des dem den die und oder von nach gemäß im für zur zum "
        "à au aux de du et la le les ou del el en y con por",
    )
)

_MINOR_WORDS = "|".join(
    sorted(FUNCTION_WORDS | {"etc", "not", "be", "its", "after", "against", "&", "-"})
)
_CONDITION = "If|Unless|Except|Subject to|Notwithstanding|Pursuant|See"
# After a title without a period, one of these indicates the start of the body.
_BODY_START = rf"(?:(?:The|This|Each|Either|Neither|{_CONDITION}) |(?i:section) +[0-9]+\.[0-9])"
_TITLE_WORD = (
    rf"[(\[]?(?:U\.S\.|[{UPPERCASE_RANGE}](?:[^\s.:*]|\.(?=\w))*+|[0-9]{{1,4}}[A-Za-z]?(?![\w.]))"
)
_GAP = r"[ \xa0]{1,2}"
_TITLE_CASE = re.compile(
    rf"(?!(?:{_CONDITION})\b)((?=\[?[{UPPERCASE_RANGE}]){_TITLE_WORD}"
    rf"(?:{_GAP}(?!(?<!; "
    rf"){_BODY_START})(?:(?:{_MINOR_WORDS}),?{_GAP}){{0,3}}{_TITLE_WORD}){{0,15}}+)"
    r"(?:(?: ?[.:](?:\*\*)?|\*\*[.:]?)(?!\S)|\.?(?=[ \xa0]*+(?:\n|\Z)|\s{3}"
    rf"|\s++(?:[0-9]+\.[0-9]|\(a\)\s++(?!and |or |of |to )|{_BODY_START})))"
    rf"(?!\s*+[{LOWERCASE_RANGE}](?![.)]))"
)
_UPPERCASE_TITLE = re.compile(
    rf"([{UPPERCASE_RANGE}]{{4}}[{UPPERCASE_RANGE} ,;&/'’-]{{0,70}}[{UPPERCASE_RANGE}]) "
    rf"+(?=[{UPPERCASE_RANGE}][{LOWERCASE_RANGE}]+ )"
)
_SHORT_PHRASE = re.compile(
    rf"(?!(?:{_CONDITION})\b)([{UPPERCASE_RANGE}][^\s.:;,]*+(?: [^\s.:;,]++){{0,5}})"
    rf"[.:] +(?=[{UPPERCASE_RANGE}(“\"])"
)
_LINE = r"(?:[^\n.:|]|\.(?=\w)){0,140}+"
_FULL_LINE_TITLE = re.compile(
    rf"([{UPPERCASE_RANGE}]{_LINE}(?:\n[{LOWERCASE_RANGE}]{_LINE}){{0,2}}+)"
    rf"(?=\Z|\n(?P<apart>\s*\Z|[ \t]*\n|\(?\w{{1,3}}[.)](?:[0-9.]*)\s)|\n(?![ "
    rf"\t]*[{LOWERCASE_RANGE}]))"
)
_CHINESE_TITLE = re.compile(r"([一-鿿][一-鿿、 \u3000]{0,24})(?=\n|\Z)|【([^】\n]{1,30})】")
_VERB = re.compile(
    r" (?:shall|will|must|may|can|is|are|was|were|has|have|had|means?|agrees?|does|do|hereby"
    r"|ist|sind|wird|hat|muss|est|sont|doit|es|son|debe)\b"
)
_ABBREVIATIONS = frozenset({"Mrs", "Messrs", "Prof", "Fig", "The"})


def parse_title(text: str, position: int, *, is_item: bool = False) -> tuple[str, int]:
    """Return the title that starts at `position` and its end offset, or ("", position).

    An item such as "(a)" is more often a phrase of a list, so it needs a title in Title Case.
    """
    limit = position + 2 * MAX_TITLE_CHARS
    match = _TITLE_CASE.match(text, position, limit)
    if not match and not is_item:
        match = (
            _match_sentence_case(text, position, limit)
            or _UPPERCASE_TITLE.match(text, position, limit)
            or _CHINESE_TITLE.match(text, position, limit)
        )
    if match:
        title = " ".join((match[1] or match[2]).split())
        is_word = (len(title) > 2 or title > "一") and title not in _ABBREVIATIONS
        if is_word and len(title) <= MAX_TITLE_CHARS and title[-1] not in ",;":
            return title, match.end()
    return "", position


def _match_sentence_case(text: str, position: int, limit: int) -> re.Match[str] | None:
    match = _FULL_LINE_TITLE.match(text, position, limit)
    starts_line = text[position - 1] == "\n"
    if not match:
        match = None if starts_line else _SHORT_PHRASE.match(text, position, limit)
        return match if match and not _VERB.search(match[1]) else None
    words = match[1].split()
    if words[-1] in FUNCTION_WORDS:
        return None
    if starts_line and match["apart"] is not None:
        return match
    # A long line without a blank line after it is the first line of a paragraph.
    follows_number = starts_line and text[position - 2] != "\n"
    max_words = 16 if follows_number else 10 if match["apart"] is not None else 7
    return match if len(words) <= max_words and not _VERB.search(match[1]) else None


DECIMAL, NUMBER, UNDOTTED_NUMBER = "1.1", "1.", "1"
UNNUMBERED, SIGNATURES = "unnumbered", "signatures"


@dataclass(slots=True)
class SectionMarker:
    """A possible section start.

    `style` is shared by siblings: a division ("article"), one of the constants above, or the first
    label of a list ("(a)", "(i)", "A."). `label` is the number as cited, without any parent's.
    `end` is where the body starts. `level` is set on a heading that markup declares. Without
    `follows_boundary` (punctuation, a line break or a heading before it), a marker is accepted
    only in a sequence.
    """

    start: int
    end: int
    style: str
    value: tuple[int, ...] = ()
    label: str = ""
    title: str = ""
    starts_line: bool = True
    is_item: bool = False
    follows_boundary: bool = True
    level: int | None = None
    is_repeated: bool = False
    has_previous: bool = False
    has_next: bool = False
    has_subclauses: bool = False

    @property
    def is_in_sequence(self) -> bool:
        return self.has_previous or self.has_next or self.has_subclauses


SPACE = r"[ \t\xa0\u3000]"
_DIVISION_WORDS = build_trie_pattern(word for word in DIVISION_BY_WORD if word < "一")
_ITEM_LABEL = r"(?:[a-z]{1,2}|[ivx]{3,6}|[A-Z]|[IVX]{2,6}|[0-9]{1,3})"
_CLAUSE_NUMBER = (
    rf"(?P<number>[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{0,5}}+)(?P<dot>\.?)"
    rf"(?=(?:\*\*)?\s++[{UPPERCASE_RANGE}(\[“\"‘'„«*]"
    rf"|\s++[^\W\x00-\xff]|(?<=\.)[{UPPERCASE_RANGE}][{LOWERCASE_RANGE}]|"
    rf"(?<=\.)\s++[{LOWERCASE_RANGE}])"
)
_MARKER_REGEX = (
    rf"(?P<marker>\((?P<bracketed>{_ITEM_LABEL})\)(?=[\s{UPPERCASE_RANGE}“\"]|\*\*\s)"
    rf"|(?P<closed>{_ITEM_LABEL})\)(?=\s)|{_CLAUSE_NUMBER}"
    rf"|(?P<dotted>[A-Za-z]|[ivx]{{2,5}}|[IVX]{{2,5}})\.(?={SPACE})"
    rf"|(?=[{UPPERCASE_RANGE}§])(?P<word>(?i:{_DIVISION_WORDS}))(?:(?:{SPACE}{{1,9}}|"
    r"(?<=[§.]))(?:N[Oo]\.? ?)?"
    rf"[\"“]?(?P<numeral>{NUMERAL})[\"”]?|(?={SPACE}*+\n| (?:TO|to) ))"
    rf"|(?P<ordinal>FIRST|SECOND|THIRD|First|Second|Third) (?i:amendment|addendum)"
    rf"|第(?P<chinese>{CHINESE_NUMERAL})(?P<unit>[编章节条]|部分)"
    rf"|(?P<annex>附[件录]) ?(?P<annex_numeral>{CHINESE_NUMERAL}|[A-Z])"
    rf"|（(?P<chinese_item>{CHINESE_NUMERAL})）|(?P<chinese_number>{CHINESE_NUMERAL})、"
    rf"|(?P<signatures>IN WITNESS WHEREOF|In [Ww]itness [Ww]hereof))"
)
MARKER_PATTERN = re.compile(_MARKER_REGEX)


def build_marker(match: re.Match[str]) -> SectionMarker | None:
    """Build a marker without title from a `match` of MARKER_PATTERN."""
    start, end = match.span("marker")
    if label := match["bracketed"] or match["closed"] or match["dotted"]:
        shape = "({})" if match["bracketed"] else "{})" if match["closed"] else "{}."
        is_roman = label.lower() in ROMAN_VALUES and label[0] in "ivxIVX"
        first = "1" if label.isdigit() else "i" if is_roman else "a"
        value = parse_numeral(label, letters_first=not is_roman)
        style = shape.format(first.upper() if label.isupper() else first)
        return SectionMarker(start, end, style, value, label, is_item=True) if value else None
    if label := match["number"]:
        value = parse_numeral(label)
        if value[1:] == (0,):  # "2.0" is the parent of "2.1".
            value = value[:1]
        style = DECIMAL if len(value) > 1 else NUMBER if "." in match["marker"] else UNDOTTED_NUMBER
        return SectionMarker(start, end, style, value, label)
    if word := match["word"]:
        style, numeral = DIVISION_BY_WORD.get(word.lower(), ""), match["numeral"] or ""
        is_attachment = style in ATTACHMENT_DIVISIONS
        if not style or not (numeral or (is_attachment and word.isupper())):
            return None
        value = parse_numeral(numeral, letters_first=is_attachment) if numeral else ()
        if len(value) > 1 and not is_attachment:
            style = DECIMAL
        return SectionMarker(start, end, style, value, f"{word.capitalize()} {numeral}".strip())
    if match["ordinal"]:
        return SectionMarker(start, end, "amendment", (), match["marker"].title())
    if numeral := match["chinese"] or match["annex_numeral"]:
        style = DIVISION_BY_WORD[match["unit"] or match["annex"]]
        return SectionMarker(start, end, style, parse_numeral(numeral), match["marker"])
    if label := match["chinese_item"] or match["chinese_number"]:
        style = match["marker"].replace(label, "1" if label.isdigit() else "一")
        value = parse_numeral(label)
        return SectionMarker(start, end, style, value, label, is_item=True) if value else None
    return SectionMarker(start, end, SIGNATURES)


_NEIGHBOR_COUNT = 5
_MAX_ITEM_CHARS = 20_000


def mark_sequence_neighbors(markers: list[SectionMarker]) -> None:
    """Set `has_previous`, `has_next` and `has_subclauses` from nearby markers of each style."""
    _resolve_ambiguous_letters([marker for marker in markers if marker.is_item])
    recent: dict[str, list[SectionMarker]] = {}
    for marker in markers:
        if not marker.value:
            continue
        previous = recent.setdefault(marker.style, [])
        for other in previous[: -_NEIGHBOR_COUNT - 1 : -1]:
            is_near = not marker.is_item or marker.start - other.start < _MAX_ITEM_CHARS
            if is_near and is_successor(other.value, marker.value):
                other.has_next = marker.has_previous = True
                break
        previous.append(marker)
    numbered = [marker for marker in markers if marker.value and not marker.is_item]
    for marker, next_marker in pairwise(numbered):
        if next_marker.style == DECIMAL and next_marker.value == (*marker.value, 1):
            marker.has_subclauses = next_marker.has_previous = True
    for marker in numbered:
        # The headings "3 March 2025" and "10 Ways to Save" have no number.
        is_declared = marker.level is not None
        if marker.style == UNDOTTED_NUMBER and is_declared and not marker.is_in_sequence:
            marker.title = f"{marker.label} {marker.title}".strip()
            marker.style, marker.label, marker.value = UNNUMBERED, "", ()


def is_successor(previous: tuple[int, ...], later: tuple[int, ...]) -> bool:
    """Return whether `later` can follow `previous`: after 9.3, that is 9.4, 9.3.1 or 10.1."""
    if len(later) == 1:
        return later[0] == previous[0] + 1
    for depth, (old, new) in enumerate(zip((*previous, 0), later, strict=False)):
        if old != new:
            return new == old + 1 and all(part <= 1 for part in later[depth + 1 :])
    return False


def _resolve_ambiguous_letters(items: list[SectionMarker]) -> None:
    """Read (i), (v) and (x) as letters where they follow (h), (u) and (w)."""
    last_value: dict[str, int] = {}
    for index, item in enumerate(items):
        if item.label in ("i", "v", "x", "I", "V", "X"):
            style = item.style.replace("i", "a").replace("I", "A")
            value = parse_numeral(item.label, letters_first=True)
            later = items[index + 1] if index + 1 < len(items) else item
            is_roman = later.style == item.style and is_successor(item.value, later.value)
            if last_value.get(style) == value[0] - 1 and not is_roman:
                item.style, item.value = style, value
        last_value[item.style] = item.value[0]
