"""The result of a table query, and its rendering as a sentence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal

from leadline.core.source_table import SourceCell
from leadline.core.table import HEADER_SEPARATOR, TableCell
from leadline.text.quantities import Quantity, parse_quantity
from leadline.text.units import PERCENT, QuantityKind, get_unit_kind
from leadline.verification.tables.grid import GridCell
from leadline.verification.tables.question import TableOperation
from leadline.verification.tables.selection import MIN_CONFIDENCE, Selection

MAX_CITED_CELLS = 12
_SCALE_NAMES = {10**3: " thousand", 10**6: " million", 10**9: " billion"}
_MAX_TITLE_CHARACTERS = 80


@dataclass(frozen=True, slots=True)
class TableAnswer:
    """The answer to a question from the cells of a table.

    `value` is the cell's text, a label or the computed figure in the table's scale, and `text` a
    sentence with its row, column and unit. `cells` has the operands, at most MAX_CITED_CELLS, and
    `quantity` the figure with its scale applied. `margin` is the lead in score over the best cell
    with another value, and `unmatched_terms` are the question's terms that the table lacks.
    `labels` has the rows, years or texts that an answer names, such as the row of an extreme.
    """

    value: str
    text: str
    operation: TableOperation
    confidence: float
    operands: tuple[GridCell, ...] = field(repr=False, compare=False)
    quantity: Quantity | None = None
    margin: float = 1.0
    unmatched_terms: frozenset[str] = frozenset()
    labels: tuple[str, ...] = ()

    @property
    def cells(self) -> tuple[SourceCell, ...]:
        return tuple(cell.source_cell for cell in self.operands[:MAX_CITED_CELLS])

    @property
    def is_confident(self) -> bool:
        return self.confidence >= MIN_CONFIDENCE


def build_answer(
    operation: TableOperation,
    selections: Sequence[Selection],
    value: str,
    text: str,
    quantity: Quantity | None = None,
) -> TableAnswer:
    """Build an answer that is as confident as the least confident of its `selections`."""
    return TableAnswer(
        value=value,
        text=text,
        operation=operation,
        confidence=min(selection.confidence for selection in selections),
        operands=tuple(selection.cell for selection in selections),
        quantity=quantity,
        margin=min(selection.margin for selection in selections),
        unmatched_terms=frozenset().union(*(s.best.unmatched_terms for s in selections)),
    )


def build_result(value: Decimal, unit: str | None = None, scale: int = 1) -> Quantity:
    """Build a computed quantity. Its text is in `scale`, rounded to at most two decimals."""
    number = value / scale
    exponent = min(-2, number.adjusted() - 1) if number else 0
    rounded = (
        number.scaleb(-exponent).to_integral_value(ROUND_HALF_UP).scaleb(exponent)
    ).normalize()
    text = f"{rounded + 0:,f}" + (PERCENT if unit == PERCENT else "")
    return Quantity(0, len(text), text, value, unit, scale, Decimal(0))


def format_result(result: Quantity) -> str:
    """Format a computed quantity with its scale and unit: "-$12.6 million"."""
    text = result.text + _SCALE_NAMES.get(result.scale, "")
    if result.unit in (None, PERCENT):
        return text
    if result.unit == "$":
        return "-" * text.startswith("-") + "$" + text.lstrip("-")
    is_countable = result.kind in (QuantityKind.DURATION, QuantityKind.PERCENT)
    return f"{text} {result.unit}" + "s" * (is_countable and result.value != 1)


def format_cell_value(cell: TableCell) -> str:
    """Format a cell with the scale or unit that the table states for it: "$4,210 million"."""
    text = re.sub(r"(?<=[$€£(])\s+|\s+(?=[)%])", "", " ".join(cell.text.split()))
    quantity = parse_quantity(text)
    if quantity is None:
        return text
    if quantity.value < 0 and "(" in text and text.count("(") == 1:
        text = "-" + re.sub(r"[()]", "", text)
    if cell.scale > 1:
        return text + (_SCALE_NAMES.get(cell.scale, "") if quantity.scale == 1 else "")
    if cell.unit and get_unit_kind(quantity.unit) is QuantityKind.NUMBER:
        return text + ("" if cell.unit == PERCENT else " ") + cell.unit.removeprefix("in ")
    return text


def format_cell_name(cell: TableCell, row_name: str | None = None) -> str:
    """Name a cell by its section, row and column: "Net sales, Products (2020)"."""
    row = ", ".join(dict.fromkeys(filter(None, (cell.section, row_name or cell.row)))) or "Total"
    column = (cell.column or "").replace(HEADER_SEPARATOR, " ")
    return f"{row} ({column})" if column else row


def render_cell(cell: TableCell) -> str:
    """Render `cell` as a plain sentence, such as the premise for an entailment model.

    Args:
        cell: A data cell.

    Returns:
        A sentence with the table's title, if it is short, and the cell's labels, value and unit.
    """
    title = (cell.title or "").rstrip(":. ")
    prefix = f"{title}: " if 0 < len(title) <= _MAX_TITLE_CHARACTERS else ""
    return f"{prefix}{format_cell_name(cell)} is {format_cell_value(cell).rstrip('.')}."
