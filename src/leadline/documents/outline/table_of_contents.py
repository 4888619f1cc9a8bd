"""Detect tables of contents, and remove their entries from the section markers."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from leadline.core.document import Section
from leadline.documents.outline.markers import SectionMarker
from leadline.documents.outline.numbering import ATTACHMENT_DIVISIONS, DIVISION_BY_WORD
from leadline.text.numerals import ROMAN_VALUES

_TOC_HEADING = re.compile(
    r"(?:T(?:able of [Cc]ontents|ABLE OF CONTENTS)|(?:Contents|CONTENTS|Inhalt|INHALT|Index|INDEX"
    r"|Inhaltsverzeichnis|Sommaire|Table des matières|Índice|目 ?录)(?=[*: ]*+\n| +P(?:age|AGE)))"
)
_MAX_TOC_HEADING_OFFSET = 50_000
_DOT_LEADER = re.compile(r"\.(?: ?\.){3,}+")
# The words of a title, between its number and its page. A Markdown link's target is skipped.
_TITLE_PHRASE = re.compile(
    r"\(#[^\s()]*+\)|(?P<words>[^\W\d](?:[^\d\s.…|\]]|\s(?![\s\d])(?<!\n))*+)"
)
_PAGE_NUMBER_SUFFIX = re.compile(
    r"(?P<leader>[0-9 ]{0,9}(?: ?[.…]){4})?[\s.…|]*+(?:[0-9]{1,4}|[ivx]{1,6})(?=\s|\Z)"
)
# Amounts and defined terms: an income statement's rows, or the parties, may be later titles too.
_NON_ENTRY = re.compile(r"[$€£%]|[0-9],[0-9]{3}|\((?:the |this )?[\"“]")
_WORD = re.compile(r"\w+")
_MAX_GAP_CHARS = 600
_MIN_TOC_ENTRIES = 4


def find_toc_spans(text: str, sections: Sequence[Section]) -> tuple[tuple[int, int], ...]:
    """Return the span of each table of contents that has a heading or dot leaders."""
    cues = dict.fromkeys(_find_leader_lines(text), False)
    for match in _TOC_HEADING.finditer(text, 0, _MAX_TOC_HEADING_OFFSET):
        cues[match.start()] = True
    if not cues:
        return ()
    scanner = _TocScanner(text, sections)
    spans = []
    end = 0
    for start in sorted(cues):
        if start >= end:
            end, entry_count = scanner.scan_entries(start, has_heading=cues[start])
            if entry_count >= _MIN_TOC_ENTRIES:
                spans.append((start, end))
    return tuple(spans)


def _find_leader_lines(text: str) -> list[int]:
    """Return the offset of the first line in each cluster of dot leaders."""
    starts = []
    previous_end = -_MAX_GAP_CHARS - 1
    for leader in _DOT_LEADER.finditer(text):
        if leader.start() - previous_end > _MAX_GAP_CHARS:
            low = max(0, leader.start() - 200)
            starts.append(max(low, text.rfind("\n", low, leader.start()) + 1))
        previous_end = leader.end()
    return starts


class _TocScanner:
    def __init__(self, text: str, sections: Sequence[Section]) -> None:
        self._text = text
        self._title_keys = [(s.start, key) for s in sections if (key := _build_title_key(s.title))]
        self._last_start = {key: start for start, key in self._title_keys}

    def scan_entries(self, start: int, *, has_heading: bool) -> tuple[int, int]:
        """Return the end offset and the count of the entries that begin at `start`."""
        text, end, entry_count = self._text, start, 0
        listed_keys: set[str] = set()
        position, next_index = start, bisect_left(self._title_keys, (start, ""))
        while phrase := _TITLE_PHRASE.search(text, position, end + _MAX_GAP_CHARS):
            if _NON_ENTRY.search(text, position, phrase.end()):
                break
            position = phrase.end()
            while next_index < len(self._title_keys) and self._title_keys[next_index][0] < position:
                if self._title_keys[next_index][1] in listed_keys:
                    return end, entry_count  # The first section that was listed begins.
                next_index += 1
            key = _normalize_phrase(phrase["words"] or "")
            page = _PAGE_NUMBER_SUFFIX.match(text, position, position + _MAX_GAP_CHARS)
            names_section = self._last_start.get(key, 0) > position
            has_leader = bool(page and page["leader"])
            if (names_section or has_leader) if has_heading else (names_section and has_leader):
                listed_keys.add(key)
                end, entry_count = page.end() if page else position, entry_count + 1
        return end, entry_count


def _build_title_key(title: str) -> str:
    keys = (_normalize_phrase(match["words"] or "") for match in _TITLE_PHRASE.finditer(title))
    return next(filter(None, keys), "")


def _normalize_phrase(phrase: str) -> str:
    """Return the lowercase words of `phrase`, without division names and numerals."""
    words = _WORD.findall(phrase.lower())
    return " ".join(
        w for w in words if len(w) > 1 and w not in DIVISION_BY_WORD and w not in ROMAN_VALUES
    )


_MAX_ENTRY_CHARS = 400
_LEADER_AFTER_TITLE = re.compile(r"[^\n.…]{0,140}+(?:[.…] ?){4,}+\s*+[0-9ivx]")
_PAGE_NUMBER = re.compile(r"[^.;:]{2,160}?(?:\.? {2,}|[^\s.;:]\s+)[0-9]{1,3}\s*\Z")
_PAGE_IN_TITLE = re.compile(r"(?<!Section)(?<!Article) [0-9]{1,3}(?: Section|$)")
_PAGE_AFTER_TITLE = re.compile(r"[ .]*+[0-9]{1,3}(?:  | *\n|\s*\Z)")
_PROSE = re.compile(r"[a-zß-ÿ]{2}[ ,]+[a-zß-ÿ]+\b|[a-zß-ÿ]{2}[.;:]|[。；：]|[A-Z]{2}\.\s")


def remove_toc_markers(text: str, markers: list[SectionMarker]) -> list[SectionMarker]:
    """Drop tables of contents and other runs of numbered titles without a body."""
    headings = [marker for marker in markers if not marker.is_item or marker.title]
    last_start = {(marker.style, marker.value): marker.start for marker in headings}
    dropped: set[int] = set()
    run: dict[tuple[str, tuple[int, ...]], SectionMarker] = {}

    def close_run() -> None:
        levels = Counter((marker.style, len(marker.value)) for marker in run.values())
        if any(
            n >= (2 if style in ATTACHMENT_DIVISIONS else 3) for (style, _), n in levels.items()
        ):
            dropped.update(marker.start for marker in run.values())
        run.clear()

    def is_early(marker: SectionMarker) -> bool:
        return marker.start < len(text) // 3

    ends = [marker.start for marker in headings[1:]] + [len(text)]
    for marker, end in zip(headings, ends, strict=False):
        key = (marker.style, marker.value)
        if run and key in run and not marker.is_item:
            close_run()
        is_repeated = marker.is_repeated = last_start[key] > marker.start
        is_entry = is_repeated and is_early(marker) and _has_page_number(text, marker, end)
        if is_entry or _LEADER_AFTER_TITLE.match(text, marker.end, end):
            dropped.add(marker.start)
        if _has_empty_body(text, marker, end):
            run[key] = marker
        elif run:
            # The last entry is followed by the preamble, which looks like a body.
            is_listed = marker.style in ATTACHMENT_DIVISIONS and any(
                s in ATTACHMENT_DIVISIONS for s, _ in run
            )
            if (len(run) > 1 and is_repeated) or (is_listed and (is_repeated or is_early(marker))):
                run[key] = marker
            close_run()
    close_run()
    return [marker for marker in markers if marker.start not in dropped]


def _has_page_number(text: str, marker: SectionMarker, end: int) -> bool:
    if not marker.title:
        return False
    match = _PAGE_IN_TITLE.search(marker.title) or _PAGE_AFTER_TITLE.match(text, marker.end, end)
    return match is not None


def _has_empty_body(text: str, marker: SectionMarker, end: int) -> bool:
    if end - marker.end > _MAX_ENTRY_CHARS:
        return False
    return not _PROSE.search(text, marker.end, end) or bool(
        not marker.title and _PAGE_NUMBER.match(text, marker.end, end)
    )
