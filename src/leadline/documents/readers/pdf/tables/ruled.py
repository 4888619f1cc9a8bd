"""Find the tables whose cells are enclosed by horizontal and vertical rules."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

from leadline.documents.readers.pdf.tables.grid import Cell, build_table
from leadline.documents.readers.pdf.tables.rows import group_wrapped_rows
from leadline.documents.readers.pdf.tables.rules import SNAP_DISTANCE, Box, PageRules, Rule
from leadline.documents.readers.pdf.tables.segments import (
    LIST_MARKER,
    TextRow,
    Word,
    build_rows,
    join_lines,
)
from leadline.documents.readers.pdf.types import PdfTable

_MAX_RULES = 1_000
_MAX_POSITIONS = 20_000
# Sections of one table are at most this far apart, in points.
_MAX_SECTION_GAP = 24.0
# A longer cell is a frame of the page layout.
_MAX_CELL_WORDS = 400
_MIN_FILLED_FRACTION = 0.2
_MAX_UNRULED_FRACTION = 0.05

# The first row and column of a cell, then its exclusive last row and column.
Area = tuple[int, int, int, int]


@dataclass(slots=True)
class Lattice:
    """Rules that intersect each other."""

    horizontal: list[Rule]
    vertical: list[Rule]

    @property
    def box(self) -> Box:
        xs = [x for r in self.horizontal for x in r[1:]] + [r.position for r in self.vertical]
        ys = [y for r in self.vertical for y in r[1:]] + [r.position for r in self.horizontal]
        return Box(min(xs), min(ys), max(xs), max(ys))


def find_lattices(rules: PageRules) -> list[Lattice]:
    """Return the groups of connected rules that can enclose several cells, from top to bottom."""
    if max(len(rules.horizontal), len(rules.vertical)) > _MAX_RULES:
        return []
    owners: dict[Rule, Lattice] = {}
    position = attrgetter("position")
    for rule in rules.vertical:
        first = bisect_left(rules.horizontal, rule.start - SNAP_DISTANCE, key=position)
        last = bisect_right(rules.horizontal, rule.end + SNAP_DISTANCE, key=position)
        lattice = Lattice([], [rule])
        for other in rules.horizontal[first:last]:
            if not other.start - SNAP_DISTANCE <= rule.position <= other.end + SNAP_DISTANCE:
                continue
            connected = owners.get(other) or Lattice([other], [])
            if connected is not lattice:
                lattice.horizontal += connected.horizontal
                lattice.vertical += connected.vertical
                owners.update(dict.fromkeys(connected.horizontal, lattice))
    lattices: list[Lattice] = []
    for lattice in sorted({id(x): x for x in owners.values()}.values(), key=lambda x: x.box.top):
        if lattices and _is_next_section(lattices[-1], lattice):
            above, below = lattices[-1].box, lattice.box
            edges = [Rule(y, above.left, above.right) for y in (above.bottom, below.top)]
            lattices[-1].horizontal += lattice.horizontal + edges
            lattices[-1].vertical += lattice.vertical
        elif _get_inner_positions(lattice):
            lattices.append(lattice)
    return lattices


def _get_inner_positions(lattice: Lattice) -> set[float]:
    left, _, right, _ = lattice.box
    margin = 2 * SNAP_DISTANCE
    return {x.position for x in lattice.vertical if left + margin < x.position < right - margin}


def _is_next_section(above: Lattice, below: Lattice) -> bool:
    """Return whether `below` continues the columns of `above` after a band without rules."""
    return (
        0 <= below.box.top - above.box.bottom <= _MAX_SECTION_GAP
        and len(positions := _get_inner_positions(below)) > 1
        and positions == _get_inner_positions(above)
        # A table with a complete border has ended.
        and not any(abs(x.position - above.box.left) <= SNAP_DISTANCE for x in above.vertical)
    )


def read_ruled_table(lattice: Lattice, words: Sequence[Word]) -> PdfTable | None:
    """Return the table of `words` in `lattice`, or None if its rules do not separate the cells."""
    box = lattice.box
    xs = _list_edges(lattice.vertical, box.left, box.right)
    # Rules that start together below a merged header mark its edge, with or without a rule there.
    known = sorted(rule.position for rule in lattice.horizontal)
    starts = Counter(round(rule.start) for rule in lattice.vertical)
    implied = [
        Rule(y, 0, 0)
        for y, count in starts.items()
        if count > 1 and min(abs(y - x) for x in known) > 2 * SNAP_DISTANCE
    ]
    ys = _list_edges(lattice.horizontal + implied, box.top, box.bottom)
    if len(xs) < 3 or len(ys) < 2 or len(xs) * len(ys) > _MAX_POSITIONS:
        return None
    areas = _find_areas(lattice, xs, ys)
    words_by_area: defaultdict[Area, list[Word]] = defaultdict(list)
    for word in words:
        row = bisect_left(ys, word.baseline - 0.3 * word.size, 1, len(ys) - 1) - 1
        column = bisect_left(xs, (word.left + word.right) / 2, 1, len(xs) - 1) - 1
        words_by_area[areas[row, column]].append(word)
    contents = {area: build_rows(words_by_area[area]) for area in sorted(words_by_area)}
    text_rows = [row for rows in contents.values() for row in rows]
    unruled_count = sum(map(_has_unruled_columns, text_rows))
    if (
        len(contents) < _MIN_FILLED_FRACTION * len(set(areas.values()))
        or unruled_count > max(1, _MAX_UNRULED_FRACTION * len(text_rows))
        or max(map(len, words_by_area.values())) > _MAX_CELL_WORDS
    ):
        return None
    cells = list(_iter_cells(contents))
    if not _has_two_full_rows(cells):
        return None
    return build_table(cells, list(pairwise(xs)))


def _has_unruled_columns(row: TextRow) -> bool:
    """Return whether a text row inside one cell has columns of its own."""
    gap_count = sum(b.left - a.right > 2 * row.size for a, b in pairwise(row.segments))
    return gap_count > 1 or (row.has_values and not LIST_MARKER.fullmatch(row.segments[0].text))


def _has_two_full_rows(cells: Sequence[Cell]) -> bool:
    return len({a.top for a, b in pairwise(sorted(cells)) if a.top == b.top}) > 1


def _list_edges(rules: list[Rule], start: float, end: float) -> list[float]:
    """Return the positions of `rules`, with the outer edges of a table that has no border."""
    margin = 2 * SNAP_DISTANCE
    return [
        start,
        *sorted({x.position for x in rules if start + margin < x.position < end - margin}),
        end,
    ]


def _find_borders(
    rules: list[Rule], edges: list[float], crossing_edges: list[float]
) -> set[tuple[int, int]]:
    """Return each pair of an index in `edges` and an interval of `crossing_edges` with a rule."""
    centers = [(a + b) / 2 for a, b in pairwise(crossing_edges)]
    indexes = {position: index for index, position in enumerate(edges)}
    return {
        (indexes[rule.position], interval)
        for rule in rules
        if rule.position in indexes
        for interval in range(bisect_left(centers, rule.start), bisect_right(centers, rule.end))
    }


def _find_areas(lattice: Lattice, xs: list[float], ys: list[float]) -> dict[tuple[int, int], Area]:
    """Map each (row, column) to the cell that covers it."""
    left_borders = _find_borders(lattice.vertical, xs, ys)
    top_borders = _find_borders(lattice.horizontal, ys, xs)
    areas: dict[tuple[int, int], Area] = {}
    for top in range(len(ys) - 1):
        for start in range(len(xs) - 1):
            if (top, start) in areas:
                continue
            bottom, end = top + 1, start + 1
            while end < len(xs) - 1 and (end, top) not in left_borders and (top, end) not in areas:
                end += 1
            while bottom < len(ys) - 1 and not any(
                (bottom, column) in top_borders
                or (column > start and (column, bottom) in left_borders)
                for column in range(start, end)
            ):
                bottom += 1
            positions = ((row, x) for row in range(top, bottom) for x in range(start, end))
            areas.update(dict.fromkeys(positions, (top, start, bottom, end)))
    return areas


def _iter_cells(contents: dict[Area, list[TextRow]]) -> Iterator[Cell]:
    """Yield the cells. A band between two rules may hold several rows, so indexes are scaled."""
    scale = sum(map(len, contents.values()))
    bands: defaultdict[tuple[int, int], dict[Area, list[TextRow]]] = defaultdict(dict)
    for area, rows in contents.items():
        bands[area[0], area[2]][area] = rows
    for (top, bottom), band in bands.items():
        groups = _split_band(band, is_only_body=len(bands) <= 3 and top > 0)
        is_label = True
        for (_, start, _, end), rows in band.items():
            is_label = is_label and len(rows) == 1
            if not groups:
                yield Cell(top * scale, start, bottom * scale, end, _join_rows(rows))
                continue
            baselines = [row.baseline for group in groups for row in group]
            # A label that is centered between the rows applies to each.
            is_shared = (
                is_label and min(abs(y - rows[0].baseline) for y in baselines) > 0.3 * rows[0].size
            )
            limits = [(a[-1].baseline + b[0].baseline) / 2 for a, b in pairwise(groups)]
            parts: list[list[TextRow]] = [list(rows) if is_shared else [] for _ in groups]
            for row in () if is_shared else rows:
                parts[bisect_left(limits, row.baseline)].append(row)
            for index, part in enumerate(parts, top * scale):
                if part:
                    yield Cell(index, start, index + 1, end, _join_rows(part))


def _split_band(band: dict[Area, list[TextRow]], *, is_only_body: bool) -> list[list[TextRow]]:
    """Return the text rows of each table row in `band`, or nothing if it is one table row."""
    stacks = {area: rows for area, rows in band.items() if len(rows) > 1}
    value_counts = [sum(row.segments[0].is_value for row in rows) for rows in stacks.values()]
    has_stacked_values = any(
        count > 1 and 2 * count > len(rows)
        for count, rows in zip(value_counts, stacks.values(), strict=True)
    )
    # Boxes of prose side by side have lines at the same heights too.
    is_prose = all(
        2 * sum(row.segments[0].text[0].islower() for row in rows) > len(rows)
        and rows[0].segments[0].text[0].isupper()
        for rows in stacks.values()
    )
    has_unruled_rows = is_only_body and not is_prose and min(map(len, band.values())) > 3
    if len(stacks) < 2 or not (has_stacked_values or has_unruled_rows):
        return []
    merged: list[TextRow] = []
    entries = [(row, area[1]) for area, rows in stacks.items() for row in rows]
    for row, column in sorted(entries, key=lambda entry: entry[0].baseline):
        if not merged or row.baseline - merged[-1].baseline > 0.35 * row.size:
            merged.append(TextRow(row.baseline, row.size, []))
        for segment in row.segments:
            segment.start, segment.end = column, column + 1
        merged[-1].segments += row.segments
    for row in merged:
        row.segments.sort(key=attrgetter("left"))
    return group_wrapped_rows(merged, PageRules())


def _join_rows(rows: list[TextRow]) -> str:
    return join_lines(" ".join(segment.text for segment in row.segments) for row in rows)
