"""Join a range such as "2020 – 2022", whose ends and dash are aligned as three columns."""

import re
from collections.abc import Sequence

from leadline.documents.readers.pdf.tables.segments import Segment, TextRow

_DASHES = ("–", "-")
_RANGE_END = re.compile(r"[$€£]?\d[\d,.]*%?")
_YEAR = re.compile(r"(?:19|20)\d\d")


def join_ranges(body: Sequence[TextRow], header: Sequence[TextRow]) -> None:
    """Replace the three segments of each range in `body` by one."""
    for row in body:
        segments = row.segments
        for index in range(len(segments) - 2, 0, -1):
            if segments[index].text in _DASHES and index + 1 < len(segments):
                low, dash, high = segments[index - 1 : index + 2]
                if _is_range(low, high, header):
                    words, text = low.words + dash.words + high.words, f"{low.text} – {high.text}"
                    segment = Segment(words, text, low.left, high.right, low.is_value)
                    segments[index - 1 : index + 2] = [segment]


def _is_range(low: Segment, high: Segment, header: Sequence[TextRow]) -> bool:
    """Return whether two figures are in one column. Otherwise a dash between them means zero."""
    if not (_RANGE_END.fullmatch(low.text) and _RANGE_END.fullmatch(high.text)):
        return False
    name_counts = [
        sum(x.left < high.right and low.left < x.right for x in row.segments) for row in header
    ]
    if not name_counts:
        return bool(_YEAR.fullmatch(low.text) and _YEAR.fullmatch(high.text))
    return max(name_counts) == 1 and low.text.endswith("%") == high.text.endswith("%")
