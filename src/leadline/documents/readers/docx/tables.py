"""Read the rows and merged cells of a Word table."""

from collections.abc import Callable, Iterable, Iterator
from xml.etree.ElementTree import Element

from leadline.documents.readers.archive import get_val
from leadline.documents.readers.base import parse_int
from leadline.documents.readers.blocks import Block, MarkupCell, MarkupRow
from leadline.documents.readers.docx.styles import is_enabled

DELETION_TAGS = ("del", "moveFrom")
# `Fallback` repeats its `Choice` for older programs; `rt` is a ruby reading aid.
NON_TEXT_TAGS = frozenset({"Fallback", "pPr", "rPr", "sdtPr", "rt", *DELETION_TAGS})


def iter_children(parent: Element, *tags: str) -> Iterator[Element]:
    """Yield the children with one of `tags`, descending into wrappers such as content controls."""
    for element in parent:
        if element.tag in tags:
            yield element
        elif element.tag not in NON_TEXT_TAGS:
            yield from iter_children(element, *tags)


def read_rows(
    rows: Iterable[Element], read_cell: Callable[[Element], list[Block]]
) -> Iterator[MarkupRow]:
    """Yield the cells of `rows`. Later rows extend the `row_span` of cells already yielded."""
    cells_above: dict[int, MarkupCell] = {}
    for row in rows:
        row_properties = row.find("trPr")
        is_header = is_enabled(row_properties, "tblHeader")
        column = max(parse_int(get_val(row_properties, "gridBefore")), 0)
        cells = [MarkupCell(column_span=column)] if column else []
        cells_by_column: dict[int, MarkupCell] = {}
        for element in iter_children(row, "tc"):
            properties, blocks = element.find("tcPr"), read_cell(element)
            column_span = max(parse_int(get_val(properties, "gridSpan"), 1), 1)
            if not blocks and _continues_merge(properties, "vMerge") and column in cells_above:
                cells_by_column[column] = cells_above[column]
                cells_above[column].row_span += 1
            elif not blocks and _continues_merge(properties, "hMerge") and cells:
                cells[-1].column_span += column_span
            else:
                cells.append(MarkupCell(blocks, 1, column_span, is_header))
                cells_by_column[column] = cells[-1]
            column += column_span
        cells_above = cells_by_column
        yield cells


def _continues_merge(properties: Element | None, tag: str) -> bool:
    merge = None if properties is None else properties.find(tag)
    return merge is not None and merge.get("val") != "restart"
