"""Decide which text rows are the wrapped lines of one table row."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter
from statistics import median_low

from leadline.documents.readers.pdf.tables.rules import PageRules, Rule
from leadline.documents.readers.pdf.tables.segments import Segment, TextRow

# Baselines closer than this belong to cells that are centered vertically in one row.
_OVERLAP_EMS = 0.85
_MAX_LINE_SPACING_EMS = 1.7
_MIN_WRAP_SCORE = 2
_UNFINISHED = re.compile(r"(?:[,&/(–-]|\b(?:and|or|of|to|for|from|in|on|at|by|with|the|net of))$")


def find_rules_between(rules: Sequence[Rule], upper: TextRow, lower: TextRow) -> Sequence[Rule]:
    """Return the horizontal `rules` between the baseline of `upper` and the letters of `lower`."""
    position = attrgetter("position")
    first = bisect_left(rules, upper.baseline - 0.5, key=position)
    return rules[first : bisect_left(rules, lower.baseline - 0.5 * lower.size, key=position)]


def attach_centered_figures(rows: Sequence[TextRow]) -> list[TextRow]:
    """Move figures that are centered between two lines of their label to the upper line."""
    merged: list[TextRow] = []
    for row in rows:
        if (
            merged
            and row.segments[0].is_value
            and row.baseline - (upper := merged[-1]).baseline < _OVERLAP_EMS * row.size
            and len(upper.segments) == 1
            and upper.segments[0].right < row.segments[0].left
        ):
            upper.words += row.words
            upper.segments += row.segments
            upper.figure_offset = row.baseline - upper.baseline
        else:
            merged.append(row)
    return merged


def group_wrapped_rows(rows: Sequence[TextRow], rules: PageRules) -> list[list[TextRow]]:
    """Group `rows`, whose segments have their columns, into table rows."""
    pitch = _compute_row_pitch(rows)
    right_edges: dict[int, float] = {}
    for row in rows:
        for segment in row.segments:
            right_edges[segment.start] = max(
                right_edges.get(segment.start, segment.right), segment.right
            )
    scores = [_score_wrap(a, b, pitch, right_edges, rules) for a, b in pairwise(rows)]
    groups = [[row] for row in rows]
    value_columns = [_get_value_columns(row) for row in rows]
    first_indexes = list(range(len(rows)))
    # The clearest wraps come first, since a row has only one figure in each column.
    for index in sorted(range(len(scores)), key=lambda index: -scores[index]):
        upper, lower = first_indexes[index], index + 1
        is_conflict = value_columns[upper] and value_columns[lower]
        if scores[index] >= _MIN_WRAP_SCORE and not is_conflict:
            groups[upper] += groups[lower]
            groups[lower] = []
            value_columns[upper] |= value_columns[lower]
            first_indexes[upper + len(groups[upper]) - 1] = upper
    return [group for group in groups if group]


def _get_value_columns(row: TextRow) -> set[int]:
    return {segment.start for segment in row.segments if segment.is_value and segment.start}


def _compute_row_pitch(rows: Sequence[TextRow]) -> float:
    """Return the usual distance from the last line of a table row to the first of the next."""
    drops = [
        (lower.baseline - upper.baseline, _get_value_columns(upper) & _get_value_columns(lower))
        for upper, lower in pairwise(rows)
    ]
    if between_values := [drop for drop, columns in drops if columns]:
        return median_low(between_values)
    return max((drop for drop, _ in drops), default=0)


def _score_wrap(
    upper: TextRow, lower: TextRow, pitch: float, right_edges: dict[int, float], rules: PageRules
) -> int:
    """Count the signs that `lower` continues the table row of `upper`."""
    size, drop = max(upper.size, lower.size), lower.baseline - upper.baseline
    if drop - upper.figure_offset < _OVERLAP_EMS * size:
        return 10
    above = {segment.start: segment for segment in upper.segments}
    pairs = [(above[x.start], x) for x in lower.segments if x.start in above]
    if not pairs or drop > _MAX_LINE_SPACING_EMS * size:
        return 0
    before, after = pairs[0]
    shaded = [
        rules.is_shaded(before.center, row.baseline - 0.3 * row.size) for row in (upper, lower)
    ]
    if shaded[0] != shaded[1] or any(
        rule.start < after.center < rule.end
        and rule.end - rule.start > before.right - before.left + 2
        for rule in find_rules_between(rules.horizontal, upper, lower)
    ):
        return 0
    is_tight = drop < pitch - 0.06 * size
    scores = [_score_text(a, b, right_edges[a.start], size) for a, b in pairs]
    # Two lines that both have several cells are usually two rows.
    if len(pairs) > 1 and not (is_tight and max(scores) > 1):
        return min(scores) - (len(pairs) == len(above))
    # Running text without a label beside it belongs to the row above.
    is_running_text = len(lower.segments) == 1 and after.start > 0 and len(before.text) > 30
    return is_tight + scores[0] + 2 * is_running_text


def _score_text(before: Segment, after: Segment, right_edge: float, size: float) -> int:
    first_word = after.words[0]
    is_full = before.right + first_word.right - first_word.left + 0.5 * size > right_edge
    is_unfinished = _UNFINISHED.search(before.text[-8:]) or before.text.count(
        "("
    ) > before.text.count(")")
    is_continuation = after.text.lstrip("(")[:1].islower()
    is_outdented = after.left < before.left - 0.5 * size and after.start == 0
    is_finished = before.text.endswith(":") and not is_continuation
    return is_full + is_continuation + bool(is_unfinished) - is_outdented - 2 * is_finished
