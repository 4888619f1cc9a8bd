"""Find section markers in text, using their context to reject references and amounts."""

import re
from bisect import bisect_left
from collections import Counter
from enum import Enum, auto
from operator import attrgetter

from leadline.documents.outline.markers import (
    DECIMAL,
    FUNCTION_WORDS,
    LOWERCASE_RANGE,
    MARKER_PATTERN,
    MAX_TITLE_CHARS,
    SIGNATURES,
    SPACE,
    UNDOTTED_NUMBER,
    UNNUMBERED,
    UPPERCASE_RANGE,
    SectionMarker,
    build_marker,
    parse_title,
)
from leadline.documents.outline.numbering import (
    AMBIGUOUS_DIVISIONS,
    ATTACHMENT_DIVISIONS,
    DIVISION_BY_WORD,
    build_trie_pattern,
)
from leadline.documents.readers.base import Heading

_CITING_WORDS = {
    word + plural
    for words in (DIVISION_BY_WORD, ("paragraph", "subsection", "point", "table", "figure", "box"))
    for word in words
    if word not in AMBIGUOUS_DIVISIONS
    for plural in ("", "s")
} | {"no."}
_DIVISION_STEMS = build_trie_pattern(
    {word[:4] for word in (*DIVISION_BY_WORD, "first", "second", "third")}
)
# A cheap test that few words pass. MARKER_PATTERN, which is slower, is tried only on those.
_MARKER_PREFILTER = (
    r"(?=[(0-9§第附（一二三四五六七八九十]|\w{1,6}+[.)]"
    rf"|(?=[A-Z])(?i:{_DIVISION_STEMS}|in witness))"
)
_LINE_START = re.compile(rf"\n{SPACE}*+(?:\*\*)?{_MARKER_PREFILTER}")
# Text copied from a page often has several clauses on one line, with page numbers between them.
_RUN_IN_PATTERNS = [
    re.compile(rf"{stop}{SPACE}++(?:-?[0-9]{{1,3}}-?{SPACE}++)?{_MARKER_PREFILTER}")
    for stop in (r"\.[\"”)\]]?", ":", rf";(?:{SPACE}++(?:and|or))?")
]
# After an address or a page footer there is no punctuation.
_INLINE_NUMBER_DOT = re.compile(rf"\.(?<=[0-9]\.)[0-9.]{{0,12}}+{SPACE}++[{UPPERCASE_RANGE}“\"]")
_INLINE_NUMBER_START = re.compile(r"(?<=\s)(?:(?i:section|article|clause)\s{1,3})?[0-9]{1,2}\Z")
_INLINE_ARTICLE = re.compile(r"ARTICLE(?<=\sARTICLE)")
_SEPARATOR = re.compile(rf"{SPACE}*+(?:[.:：]?(?:\*\*)?{SPACE}*+[-–—]{{0,2}})\s{{0,80}}+(?:\*\*)?")
_CONTINUES_SENTENCE = re.compile(
    rf"[{LOWERCASE_RANGE},;)、的]|\(\w{{1,4}}\)\S|\([A-Z][a-z][^)\n]{{0,100}}\)[ ,.]+[a-z]"
)
_TABLE_ROW = re.compile(r"[^\n|]{0,200}+(?<= )\| ")
_NUMERIC_ROW = re.compile(
    r"[^\n0-9]{0,80}+(?:[$(–-]?[0-9][0-9,.]*+(?<![,.])[%)]?(?: +|$)){2,}+$", re.M
)
_AFTER_HEADING = re.compile(rf"\s*+{_MARKER_PREFILTER}")


class _MarkerPosition(Enum):
    LINE_START = auto()
    AFTER_PUNCTUATION = auto()
    INLINE = auto()


def find_markers(text: str) -> list[SectionMarker]:
    """Return all plausible numbered markers, sorted by start."""
    padded = "\n" + text
    candidates = _find_candidates(padded)
    markers: list[SectionMarker] = []
    starts = sorted(candidates, reverse=True)
    body_start = 0
    while starts:
        start = starts.pop()
        match, position = candidates[start]
        follows_heading = bool(markers) and start - body_start < 4
        if start < body_start:
            continue
        marker = _parse_marker(padded, match, position is _MarkerPosition.LINE_START)
        if marker is None:
            continue
        if not (follows_heading or _is_valid_position(padded, marker, match, position)):
            continue
        marker.follows_boundary = follows_heading or position is not _MarkerPosition.INLINE
        body_start = marker.end
        marker.start, marker.end = start - 1, marker.end - 1
        markers.append(marker)
        # "7. Secrecy 7.1 Each party" and "(b) (i) the" have no period before their second marker.
        gap = _AFTER_HEADING.match(padded, body_start)
        if gap is None or gap.end() in candidates:
            continue
        if second := MARKER_PATTERN.match(padded, gap.end()):
            candidates[gap.end()] = (second, _MarkerPosition.AFTER_PUNCTUATION)
            starts.append(gap.end())
    return markers


def _find_candidates(text: str) -> dict[int, tuple[re.Match[str], _MarkerPosition]]:
    dots = (dot.start() for dot in _INLINE_NUMBER_DOT.finditer(text))
    numbers = (_INLINE_NUMBER_START.search(text, max(0, dot - 12), dot) for dot in dots)
    inline_offsets = (m.start() for m in (*numbers, *_INLINE_ARTICLE.finditer(text)) if m)
    punctuation_offsets = (m.end() for pattern in _RUN_IN_PATTERNS for m in pattern.finditer(text))
    line_offsets = (match.end() for match in _LINE_START.finditer(text))
    positions = dict.fromkeys(inline_offsets, _MarkerPosition.INLINE)
    positions |= dict.fromkeys(punctuation_offsets, _MarkerPosition.AFTER_PUNCTUATION)
    positions |= dict.fromkeys(line_offsets, _MarkerPosition.LINE_START)
    return {
        offset: (match, position)
        for offset, position in positions.items()
        if (match := MARKER_PATTERN.match(text, offset))
    }


def _parse_marker(
    text: str, match: re.Match[str], starts_line: bool, *, is_declared: bool = False
) -> SectionMarker | None:
    marker = build_marker(match)
    if not marker:
        return None
    marker.starts_line = starts_line
    separator = _SEPARATOR.match(text, marker.end)
    body = separator.end() if separator else marker.end
    if marker.style == SIGNATURES or is_declared:
        marker.end = body
        return marker
    is_named = marker.label[0] > "9" and not marker.is_item
    if is_named and _is_sentence_continuation(text, marker, body):
        return None
    if starts_line and _TABLE_ROW.match(text, marker.start):
        return None
    if not text[body : body + 1].islower() and not _is_marker(text, body, marker):
        marker.title, body = parse_title(text, body, is_item=marker.is_item)
    if marker.style in ATTACHMENT_DIVISIONS and not (starts_line or marker.title.isupper()):
        return None
    if match["number"] and not _is_clause_number(text, match, marker):
        return None
    if match["dotted"] and not starts_line and text[marker.start - 2] not in " :;":
        return None  # An initial, as in "J. R. Smith".
    marker.end = body
    return marker


def _is_marker(text: str, body: int, marker: SectionMarker) -> bool:
    """Return whether another marker starts at `body`. "Section 409A" after "8.2" is a title."""
    match = MARKER_PATTERN.match(text, body)
    return bool(match and not (match["word"] and marker.style == DECIMAL))


def _is_sentence_continuation(text: str, marker: SectionMarker, body: int) -> bool:
    if not marker.value and marker.style == "amendment":
        return not text[marker.start : marker.end].isupper() and text[marker.end] != "\n"
    if marker.label[0] == "第":
        return not text[marker.end : marker.end + 1].isspace() and text[body : body + 1] != "【"
    return text.startswith("(", marker.end) or bool(_CONTINUES_SENTENCE.match(text, body))


def _is_clause_number(text: str, match: re.Match[str], marker: SectionMarker) -> bool:
    """Return False for amounts, footnotes, page numbers and numeric table rows."""
    if marker.value[0] == 0 or _NUMERIC_ROW.match(text, match.end()):
        return False
    if marker.style != UNDOTTED_NUMBER:
        return True
    on_one_line = "\n" not in text[match.end() : match.end() + 3]
    is_short = 0 < len(marker.title) <= 60 and not marker.title[-1].isdigit()
    return marker.starts_line and on_one_line and is_short


def _is_valid_position(
    text: str, marker: SectionMarker, match: re.Match[str], position: _MarkerPosition
) -> bool:
    """Return False if the preceding words make `marker` a reference, even across a line break."""
    if position is _MarkerPosition.AFTER_PUNCTUATION or marker.style == SIGNATURES:
        return True
    before = text[max(0, marker.start - 60) : marker.start]
    *preceding_words, last = before.rsplit(None, 2) or ["."]
    is_inline = position is _MarkerPosition.INLINE
    if is_inline and not marker.title and (match["word"] or (match["dot"] and last.islower())):
        return False
    follows_list_entry = preceding_words and preceding_words[-1][-1] in ";,"
    if last in ("and", "or") and follows_list_entry and not is_inline:
        return True
    if before.count("\n", len(before.rstrip())) > 1 and (marker.title or marker.is_item):
        return True
    if last[-1] == ",":
        return not is_inline and (marker.is_item or bool(marker.title) or before.endswith("\n\n"))
    if last.isupper() and is_inline:
        last = last.lower()
    return last not in FUNCTION_WORDS and last.lower() not in _CITING_WORDS


_WIKI_HEADING = re.compile(r"\n ?((?:= ?){1,6}+)([^=\n]{2,120}?) ?(?:= ?){1,6}(?=\n)")
_UNDERLINE = re.compile(r"\n([=~^-])\1{2,120}+ *(?=\n)")
_UPPERCASE_HEADING = re.compile(
    rf"\n[ \t]*+(?=[{UPPERCASE_RANGE}]{{2}})([{UPPERCASE_RANGE}][{UPPERCASE_RANGE} "
    rf",&/'’-]{{3,70}}+)[.:]?[ \t]*+"
    rf"(?=\n\s{{0,80}}+(?:[^\n|]{{0,40}}[{LOWERCASE_RANGE}]{{2}} [{LOWERCASE_RANGE}]+ [^\n|]{{12}}|"
    rf"\(?\w{{1,2}}[.)]))"
)
_CODE_FENCE = re.compile(r"\n {0,3}(`{3,}|~{3,})([^\n`]*)(?=\n|\Z)")
_MAX_REPEATS = 3


def parse_heading_marker(heading: Heading) -> SectionMarker:
    """Split a declared heading into its number and a short title."""
    words = " ".join(heading.text[: 4 * MAX_TITLE_CHARS].split())
    match = MARKER_PATTERN.match(words + "\n")
    marker = _parse_marker(words + "\n", match, True, is_declared=True) if match else None
    if not marker or marker.style == SIGNATURES:
        marker = SectionMarker(0, 0, UNNUMBERED)
    rest = words[marker.end :]
    # Word processors often apply a heading style to an entire clause.
    is_clause = len(rest) > MAX_TITLE_CHARS or (marker.label and (". " in rest or rest[-1:] == "."))
    marker.title = parse_title(rest, 0)[0] if is_clause else rest
    if not marker.title and not marker.label:
        marker.title = rest[:MAX_TITLE_CHARS].rsplit(" ", 1)[0]
    marker.start, marker.level = heading.start, heading.level
    marker.end += heading.start + len(marker.title)
    return marker


def merge_markers(
    text: str, declared: list[SectionMarker], detected: list[SectionMarker]
) -> list[SectionMarker]:
    """Sort all markers, merging duplicates and headings split into a number and a title."""
    markers: list[SectionMarker] = []
    for marker in sorted(declared + detected, key=attrgetter("start")):
        last = markers[-1] if markers else None
        if last and marker.level is None and marker.start < last.end:
            if marker.label == last.label and not last.title:
                last.title, last.end = marker.title, marker.end
        elif last and last.label and marker.level is not None and _is_title_of(text, last, marker):
            last.title, last.end = marker.title, marker.end
            last.level = marker.level if last.level is None else last.level
        else:
            markers.append(marker)
    return markers


def _is_title_of(text: str, numbered: SectionMarker, heading: SectionMarker) -> bool:
    if heading.label:
        return False
    is_near = heading.start - numbered.end < 8
    is_adjacent = is_near and not text[numbered.end : heading.start].strip("\n #")
    return heading.start < numbered.end or (is_adjacent and not numbered.title)


def find_text_headings(text: str) -> list[Heading]:
    """Find plain-text headings: "== History ==", or an underlined line."""
    padded = f"\n{text}\n"
    headings = [Heading(m.start(), m[1].count("="), m[2]) for m in _WIKI_HEADING.finditer(padded)]
    levels: dict[str, int] = {}
    for match in _UNDERLINE.finditer(padded):
        start = padded.rfind("\n", 0, match.start())
        line = padded[start + 1 : match.start()].rstrip()
        is_standalone = start == 0 or padded[start - 1] in f"\n{match[1]}"
        if is_standalone and line[:1].isalnum() and abs(len(match[0].strip()) - len(line)) <= 3:
            headings.append(Heading(start, levels.setdefault(match[1], len(levels) + 1), line))
    return headings


def find_uppercase_markers(text: str, numbered: list[SectionMarker]) -> list[SectionMarker]:
    """Find uppercase lines between a complete sentence and prose."""
    matches = list(_UPPERCASE_HEADING.finditer("\n" + text))
    repeats = Counter(match[1] for match in matches)
    starts = [marker.start for marker in numbered]
    detected = []
    for match in matches:
        start, title = match.start(1) - 1, " ".join(match[1].split()).rstrip(" -")
        index = bisect_left(starts, start + 1)
        if repeats[match[1]] > _MAX_REPEATS or (index and start < numbered[index - 1].end):
            continue  # A running header, or a numbered heading's title.
        next_marker = numbered[index] if index < len(numbered) else None
        interrupts = (
            next_marker
            and next_marker.value[-1:] > (1,)
            and (next_marker.is_item or len(next_marker.value) > 1)
        )
        before = text[max(0, start - 80) : start].rstrip(" \t")
        is_standalone = not before or before.endswith("\n\n") or before.rstrip()[-1:] in ".:"
        is_name = title[-1] == "," or title.endswith((" INC", " LLC", " LTD", " CORP"))
        if is_standalone and not interrupts and not is_name and title.count(" ") < 8:
            detected.append(SectionMarker(start, match.end() - 1, UNNUMBERED, title=title))
    return detected


def remove_fenced_markers(text: str, markers: list[SectionMarker]) -> list[SectionMarker]:
    """Drop the markers inside fenced code blocks."""
    edges: list[int] = []
    open_fence = ""
    for match in _CODE_FENCE.finditer("\n" + text):
        if open_fence and match[1].startswith(open_fence) and not match[2].strip():
            open_fence = ""
            edges.append(match.start())
        elif not open_fence and (match[1][0] == "`" or len(match[1]) == 3):
            open_fence = match[1]
            edges.append(match.start())
    if not edges:
        return markers
    return [marker for marker in markers if bisect_left(edges, marker.start) % 2 == 0]
