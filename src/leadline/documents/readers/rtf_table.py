"""Collect the rows of an RTF table, and derive its cell spans from their edges and merge flags."""

from bisect import bisect_right
from dataclasses import dataclass, field

from leadline.documents.readers.blocks import Block, MarkupCell, MarkupRow

_EDGE_TOLERANCE_TWIPS = 60


@dataclass(slots=True)
class RtfTable:
    """A row's definition is the right edge and the merge control words of each cell."""

    rows: list[tuple[list[list[Block]], list[tuple[int, set[str]]], bool]] = field(
        default_factory=list
    )
    cells: list[list[Block]] = field(default_factory=list)
    cell_blocks: list[Block] = field(default_factory=list)
    definition: list[tuple[int, set[str]]] = field(default_factory=list)
    merge_words: set[str] = field(default_factory=set)
    is_header: bool = False

    def apply_control_word(self, word: str, value: int) -> None:
        if word == "trowd":
            self.definition, self.merge_words, self.is_header = [], set(), False
        elif word == "cellx":
            self.definition.append((value, self.merge_words))
            self.merge_words = set()
        elif word == "cell":
            self.cells.append(self.cell_blocks)
            self.cell_blocks = []
        elif word == "trhdr":
            self.is_header = True
        elif word == "row":
            self.rows.append((self.cells, self.definition[: len(self.cells)], self.is_header))
            self.cells = []
        else:
            self.merge_words.add(word)

    def pop_rows(self) -> list[MarkupRow]:
        """Return the rows so far, and remove them."""
        if self.cell_blocks:
            self.apply_control_word("cell", 0)
        if self.cells:
            self.apply_control_word("row", 0)
        rows, self.rows = self.rows, []
        # The rows with the most cells define the columns, since edges vary slightly between rows.
        edges = sorted(edge for edge, _ in max((x for _, x, _ in rows), key=len, default=[]))
        grid: list[MarkupRow] = []
        origins: dict[int, MarkupCell] = {}
        for cells, definition, is_header in rows:
            row: MarkupRow = []
            column = 0
            for index, blocks in enumerate(cells):
                edge, words = definition[index] if index < len(definition) else (0, set())
                end = bisect_right(edges, edge + _EDGE_TOLERANCE_TWIPS)
                span = max(end - column, 1) if len(cells) < len(edges) else 1
                if "clvmrg" in words and column in origins and not blocks:
                    origins[column].row_span += 1
                elif "clmrg" in words and row and not blocks:
                    row[-1].column_span += span
                else:
                    origins[column] = MarkupCell(blocks, 1, span, is_header)
                    row.append(origins[column])
                column += span
            grid.append(row)
        return grid
