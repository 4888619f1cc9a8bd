"""The paragraphs and tables of DOCX, PPTX and HTML, and the detection of layout tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, groupby
from typing import NamedTuple

from leadline.documents import limits
from leadline.documents.readers.base import ContentWriter, ParsedContent, normalize_line
from leadline.documents.readers.table_grid import GridCell


class TextBlock(NamedTuple):
    text: str
    heading_level: int | None = None
    is_caption: bool = False


class TableBlock(NamedTuple):
    grid: Sequence[Sequence[GridCell]]
    caption: str = ""
    is_continuation: bool = False

    @property
    def text(self) -> str:
        """The table on one line, for a cell or a note that contains it."""
        rows = (" / ".join(cell.text for cell in row if cell.text) for row in self.grid)
        return "; ".join(filter(None, [self.caption, *rows]))


@dataclass(frozen=True, slots=True)
class BlockGroup:
    """Too many blocks for a cell. Each enclosing layout table passes them on as one item."""

    blocks: Sequence[Block]

    @property
    def text(self) -> str:
        return join_blocks(_flatten_blocks(self.blocks))


# A `ParsedContent` is an embedded file.
Block = TextBlock | TableBlock | ParsedContent | BlockGroup


@dataclass(slots=True)
class MarkupCell:
    """A table cell as the markup declares it. `blocks` are not empty."""

    blocks: list[Block] = field(default_factory=list)
    row_span: int = 1
    column_span: int = 1
    is_header: bool = False


MarkupRow = list[MarkupCell]

_LIST_MARKER = re.compile(
    r"[•·●○◦▪■§*†–-]|\(?(?:\d{1,3}|[a-zA-Z]|[ivx]{2,5})[.)]|\d{1,2}(?:\.\d{1,2}){1,3}\.?|\^\w{1,2}"
)
_WORDS = re.compile(r"[^\W\d]{2,}+\W++\w")
_MAX_CELL_BLOCKS = 100
_MAX_MOVED_CELLS = 20
_MAX_ROW_CHARACTERS = 2000
_MAX_CHARACTERS_PER_CELL = 100
_MAX_SHORT_ROW_CHARACTERS = 400


def write_blocks(writer: ContentWriter, blocks: Iterable[Block], running_header: str = "") -> None:
    for block in _flatten_blocks(blocks):
        if isinstance(block, TableBlock):
            writer.write_table(
                block.grid,
                caption=block.caption,
                running_header=running_header,
                is_continuation=block.is_continuation,
            )
        elif isinstance(block, ParsedContent):
            writer.write_content(block)
            for _, reason in block.skipped_parts:
                writer.add_skipped_part(reason)
        elif block.heading_level:
            writer.write_heading(block.text, block.heading_level)
        else:
            writer.write(block.text)


def group_blocks(blocks: list[Block]) -> list[Block]:
    """Wrap a long list of `blocks`, so that nested tables do not copy it at each level."""
    # The first block may follow a list marker in the next cell.
    return [blocks[0], BlockGroup(blocks[1:])] if len(blocks) > _MAX_CELL_BLOCKS else blocks


def _flatten_blocks(blocks: Iterable[Block]) -> Iterator[TextBlock | TableBlock | ParsedContent]:
    stack = [iter(blocks)]
    while stack:
        if (block := next(stack[-1], None)) is None:
            stack.pop()
        elif isinstance(block, BlockGroup):
            stack.append(iter(block.blocks))
        else:
            yield block


def join_blocks(blocks: Iterable[Block]) -> str:
    return normalize_line(" ".join([block.text for block in blocks]))


def convert_table(rows: Sequence[MarkupRow], caption: str = "") -> list[Block]:
    """Convert `rows` to a table, except those that are page layout, which keep their blocks."""
    filled_rows = [[cell for cell in row if cell.blocks] for row in rows]
    has_header = any(row and all(cell.is_header for cell in row) for row in filled_rows[:3])
    caption_blocks: list[Block] = [TextBlock(caption)] if caption else []
    if not has_header and all(_is_list_item(row) for row in filled_rows if row):
        return [*caption_blocks, *chain.from_iterable(map(_format_list_item, filled_rows))]
    wide_row_count = sum(len(row) > 1 for row in filled_rows)
    if not wide_row_count and not (has_header and max(map(len, rows)) > 1):
        return caption_blocks + _list_blocks(rows)

    def is_layout(row: MarkupRow) -> bool:
        return _is_layout_row(row, has_header=has_header, is_grid=wide_row_count > 1)

    blocks: list[Block] = []
    is_continuation = False
    for is_layout_group, group in groupby(rows, is_layout):
        if is_layout_group:
            content = _list_blocks(group)
            blocks += [TextBlock(caption), *content] if caption else content
            is_continuation &= all(isinstance(block, TextBlock) for block in content)
            caption = ""
            continue
        grid = list(_build_grid(group))
        if any(cell.text for row in grid for cell in row):
            blocks.append(TableBlock(list(_merge_zero_height_rows(grid)), caption, is_continuation))
            caption, is_continuation = "", True
    return blocks


def _list_blocks(rows: Iterable[MarkupRow]) -> list[Block]:
    return list(chain.from_iterable(cell.blocks for row in rows for cell in row))


def _build_grid(rows: Iterable[MarkupRow]) -> Iterator[list[GridCell]]:
    """Join the blocks of each cell, and limit the spans, which multiply the size of the grid."""
    span_ends: list[int] = []
    for index, row in enumerate(rows):
        span_ends = [end for end in span_ends if end > index]
        cells = []
        for cell in row:
            row_span = cell.row_span if len(span_ends) < limits.MAX_TABLE_SPANS else 1
            if row_span > 1:
                span_ends.append(index + row_span)
            text = join_blocks(cell.blocks) if cell.blocks else ""
            column_span = min(cell.column_span, limits.MAX_TABLE_SPANS)
            cells.append(GridCell(text, row_span, column_span, cell.is_header))
        yield cells


def _merge_zero_height_rows(grid: list[list[GridCell]]) -> Iterator[list[GridCell]]:
    """Move the cells of a row that only starts row spans to the next row, where they appear."""
    moved: list[GridCell] = []
    last_rows_of_spans: set[int] = set()
    for index, own_cells in enumerate(grid):
        row, moved = moved + own_cells, []
        last_rows_of_spans.update(index + x.row_span - 1 for x in row if x.row_span > 1)
        is_movable = index not in last_rows_of_spans and index + 1 < len(grid)
        if is_movable and len(row) <= _MAX_MOVED_CELLS and all(x.row_span > 1 for x in row):
            row, moved = [], [replace(cell, row_span=cell.row_span - 1) for cell in row]
        yield row


def _is_list_item(cells: MarkupRow) -> bool:
    """Return whether `cells` are a bullet or a clause number, and its paragraphs."""
    if len(cells) != 2 or len(cells[0].blocks) > 1:
        return False
    marker, first = cells[0].blocks[0], cells[1].blocks[0]
    if not isinstance(first, TextBlock) or not _LIST_MARKER.fullmatch(marker.text):
        return False
    return bool(_WORDS.search(first.text[:200])) or marker.text in "•·●○◦▪■"


def _format_list_item(cells: MarkupRow) -> Iterator[Block]:
    if cells:
        marker, first, *rest = _list_blocks([cells])
        yield TextBlock(f"{marker.text} {first.text}", _get_heading_level(first))
        yield from rest


def _get_heading_level(block: Block) -> int | None:
    return block.heading_level if isinstance(block, TextBlock) else None


def _is_layout_row(row: MarkupRow, *, has_header: bool, is_grid: bool) -> bool:
    """Return whether `row` is page layout. `is_grid` means that several rows have several cells."""
    blocks = _list_blocks([row])
    if any(isinstance(block, BlockGroup) for block in blocks):
        return True
    if _exceeds_length(blocks, _MAX_ROW_CHARACTERS + _MAX_CHARACTERS_PER_CELL * len(row)):
        return True
    has_heading = any(map(_get_heading_level, blocks))
    has_table = any(not isinstance(block, TextBlock) for block in blocks)
    is_long = _exceeds_length(blocks, _MAX_SHORT_ROW_CHARACTERS)
    if len(row) == 1 and row[0].row_span == 1:
        return has_heading or has_table or is_long or len(blocks) > 1
    if has_header:
        return has_table and is_long
    if is_grid:
        nested_rows = (len(x.grid) for x in blocks if isinstance(x, TableBlock))
        return (has_heading and is_long) or any(row_count > 1 for row_count in nested_rows)
    return has_heading or has_table or any(len(cell.blocks) > 1 for cell in row)


def _exceeds_length(blocks: Iterable[Block], limit: int) -> bool:
    lengths = (
        len(item.text)
        for block in blocks
        for item in (chain.from_iterable(block.grid) if isinstance(block, TableBlock) else [block])
    )
    return any(total > limit for total in accumulate(lengths))
