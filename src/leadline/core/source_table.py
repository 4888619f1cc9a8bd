"""A table together with its text, so that it can be read without its document."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

from leadline.core.table import Table, TableCell, TableReference, TextSource

_INTRODUCTION_CHARACTERS = 600
# About one page, the distance to a running header.
_NEARBY_CHARACTERS = 4000


@dataclass(frozen=True, slots=True)
class SourceTable:
    """A whole `table` of the document `source`.

    `text` is `document.text[table.start:table.end]` and `introduction` the prose just before it.
    `context` is what holds for the whole document, such as its company and fiscal year.
    `nearby_prose` is the text on both sides of a table that states no scale.
    """

    source: str
    table: Table
    text: str
    introduction: str = ""
    context: str = ""
    nearby_prose: str = ""

    def __getitem__(self, span: slice, /) -> str:
        """Slice the table's text by document offsets."""
        return self.text[span.start - self.table.start : span.stop - self.table.start]

    def iter_rows(self) -> Iterator[list[TableCell]]:
        return self.table.iter_rows(self)

    def apply_unit(self, unit: str) -> Self:
        """Return a copy whose table has the scale `unit`, unless it has a unit other than money."""
        from leadline.core.table_units import combine_units

        return replace(self, table=replace(self.table, unit=combine_units(self.table.unit, unit)))


@dataclass(frozen=True, slots=True)
class SourceCell:
    """A cell of a table in the document `source`."""

    source: str
    cell: TableCell

    @property
    def reference(self) -> TableReference:
        return TableReference(self.cell.title, self.cell.row, self.cell.column, self.cell.unit)


def read_source_tables(
    source: str, tables: Sequence[Table], text: TextSource, start: int = 0, end: int | None = None
) -> list[SourceTable]:
    """Read each of a document's `tables` that overlaps `start:end`, with all its continuations."""
    chains: list[list[int]] = []
    for index, table in enumerate(tables):
        if not (chains and table.is_continuation):
            chains.append([])
        chains[-1].append(index)
    selected = []
    for chain in chains:
        parts = [tables[index] for index in chain]
        if any(start < part.end and (end is None or part.start < end) for part in parts):
            previous_end = tables[chain[0] - 1].end if chain[0] else 0
            first = parts[0].start
            introduction = text[max(previous_end, first - _INTRODUCTION_CHARACTERS) : first]
            sources = [SourceTable(source, t, text[t.start : t.end], introduction) for t in parts]
            next_start = tables[chain[-1] + 1].start if chain[-1] + 1 < len(tables) else None
            selected += _apply_nearby_unit(sources, text, previous_end, next_start)
    return selected


def _apply_nearby_unit(
    parts: list[SourceTable], text: TextSource, previous_end: int, next_start: int | None
) -> list[SourceTable]:
    """Give the `parts` of a table without a scale the one that the text around them states."""
    from leadline.core.nearby_units import find_nearby_unit
    from leadline.core.table_units import parse_scale

    table, end = parts[0].table, parts[-1].table.end
    if table.scale > 1 or table.unit == "%" or any(parse_scale(c.unit) > 1 for c in table.columns):
        return parts
    header = text[max(0, table.start - _NEARBY_CHARACTERS) : table.start]
    introduction = header[max(0, len(header) - (table.start - previous_end)) :]
    after = text[end : min(end + _NEARBY_CHARACTERS, next_start or end + _NEARBY_CHARACTERS)]
    table_text = f"{table.title or ''}\n{parts[0].text[:_NEARBY_CHARACTERS]}"
    if unit := find_nearby_unit(table_text, header, introduction, "" if next_start else after):
        return [part.apply_unit(unit) for part in parts]
    return [replace(part, nearby_prose=f"{introduction}\n\n{after}") for part in parts]
