"""Find the tables whose columns are shown by the alignment of their text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from statistics import median

from leadline.documents.readers.pdf.tables.blocks import extend_block, iter_blocks
from leadline.documents.readers.pdf.tables.columns import (
    MAX_COLUMNS,
    Column,
    assign_columns,
    infer_columns,
)
from leadline.documents.readers.pdf.tables.grid import Cell, build_table
from leadline.documents.readers.pdf.tables.header import build_header_cells, count_header_rows
from leadline.documents.readers.pdf.tables.ranges import join_ranges
from leadline.documents.readers.pdf.tables.rows import attach_centered_figures, group_wrapped_rows
from leadline.documents.readers.pdf.tables.rules import Box, PageRules
from leadline.documents.readers.pdf.tables.segments import (
    DIVISION,
    LIST_MARKER,
    Segment,
    TextRow,
    Word,
    join_lines,
)
from leadline.documents.readers.pdf.types import PdfTable

_PAGE_NUMBER = re.compile(r"(?:[A-Z]-)?(\d{1,4})|\((\d{1,3})\)|[ivx]{1,5}")
_EQUATION_NUMBER = re.compile(r"\(\d{1,3}(?:\.\d+)?\)")
_TICK = re.compile(r"[-−]?\d[\d,]*(?:\.\d+)?")
_PAGE_HEADER = re.compile(r"page|seite|p[aá]g", re.I)


def iter_aligned_tables(
    rows: Sequence[TextRow], get_rules: Callable[[], PageRules]
) -> Iterator[tuple[PdfTable, list[Word]]]:
    """Yield each table in `rows` with its words."""
    rows = attach_centered_figures(rows)
    floor = 0
    for core_start, core_end in iter_blocks(rows):
        start, end = extend_block(rows, core_start, core_end, floor)
        if end - start < 2 or _is_table_of_contents(rows[start:core_end]):
            continue
        if result := _read_table(rows[start:end], core_start - start, core_end - start, get_rules):
            table, used_rows = result
            floor = rows.index(used_rows[-1], start) + 1
            yield table, [word for row in used_rows for word in row.words]


def _read_table(
    rows: Sequence[TextRow], core_start: int, core_end: int, get_rules: Callable[[], PageRules]
) -> tuple[PdfTable, list[TextRow]] | None:
    """Read the rows from `core_start` to `core_end`, and the adjacent ones that belong to them."""
    header_count = count_header_rows(rows[:core_end], get_rules())
    header, core = rows[:header_count], rows[max(header_count, core_start) : core_end]
    if not any(row.has_columns for row in core):
        return None
    join_ranges(core, header)
    columns = infer_columns(core, header)
    if not 2 <= len(columns) <= MAX_COLUMNS:
        return None
    for row in rows:
        assign_columns(row, columns)
    header = _trim_header(header)
    if not _is_table(core, header, columns) or _is_figure_labels([*header, *core], get_rules()):
        return None
    groups = group_wrapped_rows(rows[header_count:], get_rules())
    trailing_rows = rows[core_end:]
    while groups[-1][0] in trailing_rows and not _is_total(groups[-1], groups):
        groups.pop()
    leading_rows = () if header else rows[:core_start]
    while groups[0][-1] in leading_rows and not _is_group_label(groups[0]):
        groups.pop(0)
    cells = build_header_cells(header, groups[0][0], columns, get_rules()) if header else []
    for index, group in enumerate(groups):
        segments_by_column = defaultdict(list)
        for row in group:
            for segment in row.segments:
                segments_by_column[segment.start if _has_own_column(segment, group) else 0].append(
                    segment
                )
        for start, segments in segments_by_column.items():
            cells.append(
                Cell(index, start, index + 1, start + 1, join_lines(x.text for x in segments))
            )
    table = build_table(cells, [(column.left, column.right) for column in columns])
    return table, [*header, *(row for group in groups for row in group)]


def _has_own_column(segment: Segment, group: list[TextRow]) -> bool:
    """Return whether `segment` is other than a label that is centered over several columns."""
    return segment.end == segment.start + 1 or len(group) > 1 or len(group[0].segments) > 1


def _is_total(group: list[TextRow], groups: list[list[TextRow]]) -> bool:
    """Return whether the last `group` is a figure without a label, directly below a full row."""
    segment = group[0].segments[0]
    return segment.is_value and segment.start > 0 and not segment.text.isdigit() and len(groups) > 1


def _is_group_label(group: list[TextRow]) -> bool:
    text = group[0].segments[0].text
    return len(group) == 1 and text.endswith(":") and len(text.split()) <= 4 and text[0].isupper()


def _trim_header(header: Sequence[TextRow]) -> Sequence[TextRow]:
    """Remove the title and prose above the first column name."""
    start = next((i for i, row in enumerate(header) if row.segments[-1].start), len(header))
    while (
        0 < start < len(header)
        and header[start].baseline - header[start - 1].baseline < 1.27 * header[start].size
    ):
        text = header[start - 1].segments[0].text
        has_corner = any(row.segments[0].start == 0 for row in header[start:][:2])
        if not has_corner or text.endswith((".", ":")):
            break
        start -= 1
    return header[start:]


def _is_table_of_contents(rows: Sequence[TextRow]) -> bool:
    """Return whether `rows` are titles with ascending page numbers, or numbered equations."""
    entries = [row for row in rows if row.has_columns and len(row.segments) <= 3]
    matches = [m for row in entries if (m := _PAGE_NUMBER.fullmatch(row.segments[-1].text))]
    if not matches or len(matches) < 0.6 * sum(row.has_columns for row in rows):
        return False
    if any(row.segments[1].is_value for row in entries if len(row.segments) == 3):
        return False
    numbers = [int(match[1] or match[2] or 0) for match in matches]
    names = [row.segments[-1].text for row in rows if not row.has_values and row.has_columns][:1]
    has_name = any(len(name.split()) < 4 and not _PAGE_HEADER.match(name) for name in names)
    is_labeled = has_name and not any(
        x.has_leader or DIVISION.match(x.segments[0].text) for x in entries
    )
    return not is_labeled and sum(a > b for a, b in pairwise(numbers)) <= len(numbers) // 10


def _is_table(body: Sequence[TextRow], header: Sequence[TextRow], columns: list[Column]) -> bool:
    """Return whether aligned rows are a table, and not prose, a list or the labels of a chart."""
    rows = [row for row in body if len({segment.start for segment in row.segments}) > 1]
    segments = [segment for row in rows for segment in row.segments]
    is_header_complete = any(len(row.segments) > 1 for row in header)
    if len(rows) + is_header_complete < 2 or len(segments) < 0.35 * len(rows) * len(columns):
        return False
    if sum(x.end > x.start + 1 for x in segments) > 0.2 * len(segments):
        return False
    stacks = [[x for x in segments if x.start == index] for index in range(len(columns))]
    stacks = [stack for stack in stacks if stack]
    equation_count = sum(
        "=" in "".join(y.text for y in x.words)
        for x in rows
        if _EQUATION_NUMBER.fullmatch(x.segments[-1].text)
    )
    if _is_chart_axis(body) or 2 * equation_count > len(rows):
        return False
    has_words = any(any(map(str.isalpha, x.text)) for x in segments)
    if any(
        2 * sum(x.is_value for x in stack) > len(stack) > (len(rows) > 1) for stack in stacks[1:]
    ):
        return has_words or is_header_complete or (len(stacks) > 2 and len(rows) > 2)
    stacks = [x for x in stacks if not all(LIST_MARKER.fullmatch(y.text) for y in x)]
    if 2 * sum(x.text[0].islower() and len(x.text) > 15 for x in segments) > len(segments):
        return False
    short_count = sum(not _is_prose(stack) for stack in stacks)
    if (
        len(rows) < 2
        or len(stacks) < 2
        or not all(_is_flush(stack, rows[0].size) for stack in stacks)
    ):
        return False
    if 2 * sum(bool(DIVISION.match(x.text)) for x in stacks[0]) > len(stacks[0]):
        return False
    # Independent lists side by side are drawn one after the other.
    is_drawn_by_row = all(
        max(a.segments[-1].words[0].line_index, a.segments[0].words[0].line_index)
        <= b.segments[0].words[0].line_index
        for a, b in pairwise(rows)
    )
    if len(stacks) == 2:
        return is_drawn_by_row and not _is_prose(stacks[0]) and len(rows) + is_header_complete > 2
    return short_count >= 2 and (is_drawn_by_row or len(segments) == len(rows) * len(columns))


def _is_figure_labels(rows: Sequence[TextRow], rules: PageRules) -> bool:
    """Return whether `rows` lie on a chart or a map, and are not drawn in rows as cells are."""
    left = min(row.segments[0].left for row in rows)
    right = max(row.segments[-1].right for row in rows)
    margin = 2 * rows[0].size
    box = Box(left, rows[0].baseline - margin, right, rows[-1].baseline + margin)
    if not rules.has_drawing_in(box):
        return False
    return 2 * sum(
        len({x.line_index for x in row.words}) == 1 < len(row.segments) for row in rows
    ) < len(rows)


def _is_chart_axis(rows: Sequence[TextRow]) -> bool:
    """Return whether most rows end in round numbers that descend in equal steps, without labels."""
    ticks = [row for row in rows if _TICK.fullmatch(row.segments[-1].text)]
    values = [float(row.segments[-1].text.replace(",", "").replace("−", "-")) for row in ticks]
    steps = {round(a - b, 6) for a, b in pairwise(values)}
    is_unlabeled = any(all(x.is_value for x in row.segments) for row in ticks)
    has_data = any(x.is_value for row in rows for x in row.segments[1:-1])
    return len(steps) == 1 and min(steps) > 0 and is_unlabeled and not has_data


def _is_prose(stack: list[Segment]) -> bool:
    lowercase_count = sum(segment.text[0].islower() for segment in stack)
    length = median(len(segment.text) for segment in stack)
    return length > 40 or (length > 18 and 3 * lowercase_count > len(stack))


def _is_flush(stack: list[Segment], size: float) -> bool:
    """Return whether most segments share a left edge, a center or a right edge."""
    for edges in zip(*((x.left, x.center, x.right) for x in stack), strict=True):
        middle = median(edges)
        if sum(abs(edge - middle) < 0.3 * size for edge in edges) >= 0.6 * len(edges):
            return True
    return False
