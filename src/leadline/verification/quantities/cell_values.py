"""Compare one figure with one cell or computed result, by value, unit, scale and sign."""

import re
from dataclasses import replace

from leadline.text.quantities import Bound, Quantity
from leadline.text.units import PERCENT, PERCENTAGE_POINT, QuantityKind, are_units_convertible
from leadline.verification.quantities.comparison import (
    STRICT_BOUNDS,
    get_sign,
    has_equal_digits,
    has_equal_magnitude,
    is_equal_if_scaled,
)
from leadline.verification.quantities.figures import Figure
from leadline.verification.quantities.results import Comparison, QuantityStatus
from leadline.verification.quantities.signs import check_sign
from leadline.verification.tables.answer import TableAnswer, format_cell_value, format_result
from leadline.verification.tables.grid import GridCell
from leadline.verification.tables.labels import extract_label_terms
from leadline.verification.tables.question import TableOperation
from leadline.verification.tables.selection import DOUBT_FACTOR

MIN_PLAUSIBLE_CONFIDENCE = DOUBT_FACTOR**2 - 0.01
_NAME = re.compile(r"(?<=\w )[A-Z]\w+|\b[A-Z]\w+(?=['’]s\b)")
_RATE = re.compile(r"(?:\bper |/)(year|quarter|month|week|day|hour)\b", re.I)
_SCALE_WORD = re.compile("thousand|[mb]illion", re.I)


def compare_with_answer(figure: Figure, answer: TableAnswer, text: str) -> Comparison:
    """Compare `figure` with the quantity of `answer`, which `text` names."""
    claimed, cell = figure.quantity, answer.operands[0]
    assert answer.quantity is not None
    stated, is_unit_stated = _align_unit(claimed, answer.quantity, cell)

    def build_rejection(status: QuantityStatus, problem: str) -> Comparison:
        reason = f"{problem}: {answer.text}"
        return Comparison(status, reason, None, answer.text, answer, answer.is_confident)

    is_equal = has_equal_magnitude(claimed, stated)
    printed = replace(stated, value=stated.value / stated.scale)
    omits_scale = not is_equal and claimed.scale == 1 and has_equal_magnitude(claimed, printed)
    adds_scale = not is_equal and not cell.cell.unit and is_equal_if_scaled(claimed, stated)
    if not (is_equal or omits_scale or adds_scale):
        is_plausible = answer.confidence >= MIN_PLAUSIBLE_CONFIDENCE
        if answer.is_confident or (is_plausible and _is_in_row_or_column(claimed, cell)):
            return build_rejection(
                QuantityStatus.CONFLICT, f"The table does not give {claimed.text}"
            )
        return build_rejection(
            QuantityStatus.ABSENT, f"The closest cell does not give {claimed.text}"
        )
    if status := check_sign(figure, answer, stated):
        problem = f"The sign or direction of {claimed.text} differs from the table's"
        return replace(build_rejection(status, problem), has_wrong_sign=True)
    if any(
        extract_label_terms(name) & answer.unmatched_terms for name in _NAME.findall(figure.text)
    ):
        return build_rejection(QuantityStatus.ABSENT, "The table lacks a name that the claim has")
    rate = _RATE.search(f"{cell.row.name} {cell.column.name}")
    if claimed.per and rate and claimed.per != rate[1].lower():
        return build_rejection(QuantityStatus.CONFLICT, f"The figure is not per {claimed.per}")
    if adds_scale:
        return build_rejection(
            QuantityStatus.ABSENT, f"The table states no scale for {claimed.text}"
        )
    # A number on its own is a quotation of the cell.
    is_quoted = claimed.unit is None and not figure.phrase.required_terms
    if omits_scale and not is_quoted and not _SCALE_WORD.search(text):
        return build_rejection(QuantityStatus.ABSENT, f"{claimed.text} omits the table's scale")
    if claimed.bound in STRICT_BOUNDS and abs(claimed.base_value) == abs(stated.base_value):
        return build_rejection(QuantityStatus.CONFLICT, f"The figure is exactly {claimed.text}")
    spelling = None
    if (
        claimed.bound in (None, Bound.APPROXIMATELY)
        and get_sign(claimed) == get_sign(stated)
        and is_unit_stated
    ):
        is_cell = answer.operation is TableOperation.LOOKUP
        spelling = format_cell_value(cell.cell) if is_cell else format_result(stated)
    adds_meaning = (claimed.per is not None and not rate) or claimed.bound in (
        Bound.AT_LEAST,
        Bound.AT_MOST,
    )
    is_certain = answer.is_confident and is_unit_stated and not adds_meaning
    return Comparison(QuantityStatus.MATCH, answer.text, spelling, answer.text, answer, is_certain)


def _align_unit(claimed: Quantity, stated: Quantity, cell: GridCell) -> tuple[Quantity, bool]:
    """Give a bare cell the claim's unit if possible. Also return whether the table shows it."""
    if stated.unit == PERCENTAGE_POINT and claimed.unit == PERCENT:
        return replace(stated, unit=PERCENT), False
    if stated.unit is not None or claimed.unit is None:
        return stated, True
    grid = cell.grid
    if claimed.kind is QuantityKind.MONEY:
        is_stated = grid.currency is not None or stated.scale > 1
        return replace(stated, unit=grid.currency or claimed.unit), is_stated
    # A statement prints a unit such as "%" only in its first row.
    first_cells = (row.cells[cell.column.index].quantity for row in grid.rows[:3])
    is_stated = any(
        other and are_units_convertible(other.unit, claimed.unit) for other in first_cells
    )
    labels = cell.row.label | cell.row.section | cell.column.label | grid.title
    is_stated |= extract_label_terms(claimed.unit) <= labels.terms
    if not is_stated and (stated.scale > 1 or grid.currency):
        return stated, True
    return replace(stated, unit=claimed.unit), is_stated


def _is_in_row_or_column(claimed: Quantity, cell: GridCell) -> bool:
    cells = [*cell.row.cells, *(row.cells[cell.column.index] for row in cell.grid.rows)]
    return any(other.quantity and has_equal_digits(claimed, other.quantity) for other in cells)
