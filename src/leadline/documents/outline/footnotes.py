"""Tell the footnotes of a table from the numbered items of a clause."""

import re

from leadline.documents.outline.markers import SectionMarker, is_successor

_MAX_TABLE_CHARS = 20_000
_MAX_FOOTNOTE_CHARS = 4_000
# A page footer or a line such as "Notes:" may come between a table and its footnotes.
_MAX_SEPARATOR_LINES = 2
_MAX_SEPARATOR_CHARS = 60
_CELL_SEPARATOR = " | "


def remove_footnote_markers(text: str, markers: list[SectionMarker]) -> list[SectionMarker]:
    """Drop each list that starts directly below a table which refers to its first item."""
    kept: list[SectionMarker] = []
    footnote: SectionMarker | None = None
    previous_start = 0
    for marker in markers:
        if marker.is_item and (
            (footnote and _is_next_footnote(footnote, marker))
            or _is_first_footnote(text, marker, previous_start)
        ):
            footnote = marker
        else:
            kept.append(marker)
            footnote = footnote if marker.is_item else None
        previous_start = marker.start if marker.starts_line else previous_start
    return kept


def _is_next_footnote(previous: SectionMarker, marker: SectionMarker) -> bool:
    is_near = marker.start - previous.start <= _MAX_FOOTNOTE_CHARS
    return is_near and marker.style == previous.style and is_successor(previous.value, marker.value)


def _is_first_footnote(text: str, marker: SectionMarker, min_offset: int) -> bool:
    """Search only from `min_offset`, the previous marker, which keeps the total time linear."""
    if marker.label not in ("1", "a", "A") or not marker.starts_line:
        return False
    before = text[max(min_offset, marker.start - _MAX_TABLE_CHARS) : marker.start]
    lines = [line for line in before.split("\n") if line.strip()]
    for _ in range(_MAX_SEPARATOR_LINES):
        if lines and _CELL_SEPARATOR not in lines[-1] and len(lines[-1]) <= _MAX_SEPARATOR_CHARS:
            lines.pop()
    if not lines or _CELL_SEPARATOR not in lines[-1]:
        return False
    # The label of a group of rows has no separator, so all lines from the first row count.
    table = before[before.rfind("\n", 0, before.index(_CELL_SEPARATOR)) + 1 :]
    # A cell that is only "(1)" is a negative amount, and "3(a)" is a clause.
    return bool(re.search(rf"(?:[^\s|$\d] ?|\d |\d{{4}})\({marker.label}\)", table))
