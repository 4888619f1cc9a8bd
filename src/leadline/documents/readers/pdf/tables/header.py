"""Find the header rows of an unruled table, and the columns that each name spans."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from leadline.core.table_units import find_unit
from leadline.documents.readers.pdf.tables.columns import Column
from leadline.documents.readers.pdf.tables.grid import Cell
from leadline.documents.readers.pdf.tables.rows import find_rules_between
from leadline.documents.readers.pdf.tables.rules import PageRules, Rule
from leadline.documents.readers.pdf.tables.segments import Segment, TextRow, join_lines

_MAX_HEADER_ROWS = 24
_WRAP_SPACING_EMS = 1.27
_CONTINUATION_SPACING_EMS = 1.8
_PERIOD = re.compile(r"(?:19|20)\d\d|\bFY?\s?\d\d\b|\bQ[1-4]\b")
_PERIOD_GROUP = re.compile(r"\b(?:ended|ending|as (?:of|at)|fiscal)\b|^\w+ \d\d?,$", re.I)


def count_header_rows(rows: Sequence[TextRow], rules: PageRules) -> int:
    """Count the text rows above the first row of data and the lines of its label."""
    data_rows = [row for row in rows if row.has_values] or [x for x in rows if x.has_columns]
    widest = max(data_rows, key=lambda row: len(row.segments))
    label_limit = min(widest.segments[0].right, *(x.segments[1].left for x in data_rows))
    left = min(row.segments[0].left for row in data_rows)
    label_limit = max(label_limit, (left + min(x.segments[1].left for x in data_rows)) / 2)
    is_numeric = 2 * sum(x.has_values for x in rows) > sum(x.has_columns for x in rows)
    count = 0
    for index, row in enumerate(rows[:_MAX_HEADER_ROWS]):
        names = [x for x in row.segments if x.left >= label_limit or x is not row.segments[0]]
        has_label = len(names) < len(row.segments)
        if any(x.is_value for x in names) and not _is_numbered_header(
            names, has_label, rows[:index]
        ):
            return count
        has_corner = any(x.has_columns and x.segments[0].left < label_limit for x in rows[:index])
        if (
            has_label
            and has_corner
            and any(
                rule.start < row.segments[0].center and rule.end > widest.segments[-1].center
                for rule in find_rules_between(rules.horizontal, rows[index - 1], row)
            )
            and not _is_subheader(row)
        ):
            return count
        if (
            names
            and has_label
            and count
            and (has_corner or not is_numeric)
            and _is_text_data(row, rows[:index], is_numeric=is_numeric)
        ):
            return count
        if names:
            count = index + 1
        elif count == index and count and row.baseline - rows[index - 1].baseline < 0.85 * row.size:
            count += 1
    # Without figures, only the first row of columns is known to hold names.
    return next(index for index, row in enumerate(rows) if row.has_columns) + 1


def _is_numbered_header(names: list[Segment], has_label: bool, above: Sequence[TextRow]) -> bool:
    """Return whether figures in `names` are column names, as "1", "2" and "%" can be."""
    if has_label:
        return False
    is_first = not any(row.has_columns for row in above)
    return len(names) > 1 and (is_first or 2 * sum(x.is_value for x in names) < len(names))


def _is_subheader(row: TextRow) -> bool:
    """Return whether `row` has only periods or units after its label."""
    names = row.segments[1:]
    is_short = all(
        len(x.text) < 20 and (_PERIOD.search(x.text) or find_unit(x.text)) for x in names
    )
    return bool(names and (is_short or find_unit(row.segments[0].text)))


def _is_text_data(row: TextRow, above: Sequence[TextRow], *, is_numeric: bool) -> bool:
    """Return whether `row`, which has a label and no figures, is below a complete header."""
    if _is_subheader(row):
        return False
    drop_ems = (row.baseline - above[-1].baseline) / row.size
    is_continuation = is_numeric and all(x.text[0].islower() for x in row.segments)
    if is_continuation and drop_ems < _CONTINUATION_SPACING_EMS:
        return False
    is_wrapped = drop_ems < _WRAP_SPACING_EMS
    has_corner = any(x.has_columns and x.segments[0].left < row.segments[0].right for x in above)
    if is_wrapped and not (has_corner and len(above[-1].segments) >= len(row.segments) > 2):
        return False
    is_complete = max(len(x.segments) for x in above) >= len(row.segments) - (not has_corner)
    return is_complete or (not is_numeric and has_corner)


@dataclass(slots=True, eq=False)
class _Name:
    """The lines of one header cell. `segment` is the widest, and has the cell's columns."""

    segment: Segment
    lines: list[str]
    first_row: TextRow
    last_row: TextRow

    @property
    def columns(self) -> range:
        return range(self.segment.start, self.segment.end)

    def is_level_with(self, other: _Name) -> bool:
        top = max(self.first_row.baseline, other.first_row.baseline)
        return top - min(self.last_row.baseline, other.last_row.baseline) < 0.7 * self.last_row.size


def build_header_cells(
    rows: Sequence[TextRow], first_body_row: TextRow, columns: Sequence[Column], rules: PageRules
) -> list[Cell]:
    """Return the header cells, with wrapped names joined and the innermost in the last row."""
    columns = [replace(column) for column in columns]
    fullest = max(reversed(rows), key=lambda row: len(row.segments))
    for segment in fullest.segments:
        if segment.end == segment.start + 1:
            columns[segment.start].include(segment)
    for row in rows:
        if len(row.segments) < len(fullest.segments):
            _divide_columns(row, columns)
    names = _stack_lines(rows, rules)
    for name in names:
        if name.segment.start:
            _widen_name(name, names, [*rows, first_body_row], columns, rules)
    levels: list[list[_Name]] = [[] for _ in columns]
    cells: dict[_Name, Cell] = {}
    for name in sorted(names, key=lambda name: (-name.last_row.baseline, -name.segment.left)):
        lower = [levels[index][-1] for index in name.columns if levels[index]]
        nearest = min(lower, key=lambda x: cells[x].top, default=None)
        text = join_lines(name.lines)
        if nearest and nearest.columns == name.columns and not _is_unit_note(nearest):
            cells[nearest] = cells[nearest]._replace(text=join_lines([text, cells[nearest].text]))
            continue
        bottom = cells[nearest].top if nearest else 0
        cells[name] = Cell(bottom - 1, name.columns.start, bottom, name.columns.stop, text)
        for index in name.columns:
            levels[index].append(name)
    return list(cells.values())


def _is_unit_note(name: _Name) -> bool:
    return len(name.columns) > 1 and name.lines[0][0] == "(" and bool(find_unit(name.lines[0]))


def _stack_lines(rows: Sequence[TextRow], rules: PageRules) -> list[_Name]:
    """Return the names in `rows`, each with its wrapped lines."""
    names: list[_Name] = []
    for row in rows:
        for segment in row.segments:
            above = next((x for x in reversed(names) if segment.start in x.columns), None)
            if above and _is_next_line(above, segment, row, rules):
                above.lines.append(segment.text)
                above.last_row = row
                above.segment = max(above.segment, segment, key=lambda x: x.right - x.left)
            else:
                names.append(_Name(segment, [segment.text], row, row))
    return names


def _is_next_line(name: _Name, segment: Segment, row: TextRow, rules: PageRules) -> bool:
    """Return whether `segment` of `row` continues `name`, rather than being a name below it."""
    is_lower_level = len(row.segments) > len(name.last_row.segments) and (
        _PERIOD_GROUP.search(name.lines[-1])
        or all(_PERIOD.search(x.text) for x in row.segments[1:])
    )
    underlines = find_rules_between(rules.underlines, name.last_row, row)
    is_continuation = segment.text.lstrip("(")[:1].islower() and not find_unit(segment.text)
    max_spacing_ems = _CONTINUATION_SPACING_EMS if is_continuation else _WRAP_SPACING_EMS
    return (
        0 < row.baseline - name.last_row.baseline < max_spacing_ems * row.size
        and name.segment.compute_misalignment(segment) < 0.35 * row.size
        and sum(x.start in name.columns for x in row.segments) == 1
        and not any(rule.start < segment.center < rule.end for rule in underlines)
        and not is_lower_level
    )


def _widen_name(
    name: _Name,
    names: list[_Name],
    rows: list[TextRow],
    columns: Sequence[Column],
    rules: PageRules,
) -> None:
    """Extend `name` over the columns that it is underlined or centered on."""
    segment, row = name.segment, name.last_row
    others = [x for x in names if x is not name]
    neighbors = [
        x.columns for x in others if x.is_level_with(name) or x.segment.words[0].is_rotated
    ]
    first = max([1, *(x.stop for x in neighbors if x.stop <= segment.start)])
    last = min([len(columns), *(x.start for x in neighbors if x.start >= segment.end)])
    below = next((x for x in rows if x.baseline > row.baseline + 0.9 * row.size), rows[-1])
    underlines = find_rules_between(rules.underlines, row, below)
    named = {index for other in others for index in other.columns}
    span = _find_underlined_span(segment, row, range(first, last), columns, underlines)
    if span and (span[1] == span[0] + 1 or named.intersection(range(*span))):
        segment.start, segment.end = span
    elif segment.start in named or len(name.columns) > 1:
        segment.start, segment.end = _find_centered_span(segment, range(first, last), columns) or (
            segment.start,
            segment.end,
        )


def _divide_columns(row: TextRow, columns: Sequence[Column]) -> None:
    """Widen the names in `row` if they are centered on equal groups that end at the last column."""
    for count in range(len(row.segments), 1, -1):
        for width in range(3, (len(columns) - 1) // count + 1):
            starts = range(len(columns) - count * width, len(columns), width)
            pairs = list(zip(row.segments[-count:], starts, strict=True))
            if all(
                _find_centered_span(x, range(i, i + width), columns) == (i, i + width)
                for x, i in pairs
            ):
                for segment, start in pairs:
                    segment.start, segment.end = start, start + width
                return


def _find_underlined_span(
    segment: Segment,
    row: TextRow,
    available: range,
    columns: Sequence[Column],
    underlines: Sequence[Rule],
) -> tuple[int, int] | None:
    """Return the columns of the rule below `segment`, if they are all `available`."""
    for _, start, end in underlines:
        if not (start < segment.center < end and end - start > segment.right - segment.left + 2):
            continue
        is_centered = abs((start + end) / 2 - segment.center) < row.size
        if is_centered and len(row.segments) == 1 and start < columns[0].left + row.size:
            return 0, len(columns)
        covered = [i for i, x in enumerate(columns) if start < (x.left + x.right) / 2 < end]
        if covered and covered[0] in available and covered[-1] in available:
            return covered[0], covered[-1] + 1
    return None


def _find_centered_span(
    segment: Segment, available: range, columns: Sequence[Column]
) -> tuple[int, int] | None:
    """Return the widest run of `available` columns that `segment` is centered on."""
    candidates = []
    for start in range(available.start, segment.start + 1):
        for end in range(max(segment.end, start + 2), available.stop + 1):
            first, last = columns[start], columns[end - 1]
            offset = abs((first.left + last.right) / 2 - segment.center)
            if offset < 0.3 * (last.right - first.right) / (end - start - 1):
                candidates.append((end - start, -offset, start, end))
    return max(candidates)[2:] if candidates else None
