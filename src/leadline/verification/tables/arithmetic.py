"""Look up cells, and compute between the cells that a question names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from leadline.text.dates import Period
from leadline.text.quantities import Quantity
from leadline.text.units import PERCENT, PERCENTAGE_POINT, QuantityKind, are_units_convertible
from leadline.verification.tables.answer import (
    TableAnswer,
    build_answer,
    build_result,
    format_cell_name,
    format_cell_value,
    format_result,
    render_cell,
)
from leadline.verification.tables.grid import Grid
from leadline.verification.tables.operands import (
    select_aligned_cells,
    select_named_operands,
    select_range_cell,
    select_series,
)
from leadline.verification.tables.question import (
    CHANGE_OPERATIONS,
    TOTAL_OPERATIONS,
    TableOperation,
    TableQuestion,
    is_within_bound,
    scale_threshold,
)
from leadline.verification.tables.selection import (
    DOUBT_FACTOR,
    Selection,
)

_MAX_IMPLIED_PERIODS = 3
_COMPARISONS = TableOperation.MAXIMUM, TableOperation.MINIMUM, TableOperation.FILTER
_PERIOD_SUBJECT = re.compile(
    r"\b(?:which|what|many)\s+(?:\w+\s+)?years?\b|^\s*years?\b|\bwhen\b", re.I
)


def compute_between_cells(question: TableQuestion, grids: Sequence[Grid]) -> Iterator[TableAnswer]:
    """Yield an answer for each way to take the operands of `question` from `grids`."""
    operation, periods = question.operation, question.periods
    if operation is TableOperation.LOOKUP:
        if selections := select_range_cell(grids, question.phrase) or select_aligned_cells(
            grids, question.phrase, periods or [None]
        ):
            answer = build_lookup_answer(selections)
            quantity = answer.quantity
            is_money = (
                quantity
                and quantity.kind is QuantityKind.MONEY
                and "how many" in question.text.lower()
            )
            yield (
                _add_doubt(answer) if is_money or (quantity and question.asks_for_label) else answer
            )
        return
    operand_lists: list[list[Selection]] = []
    is_over_periods = _PERIOD_SUBJECT.search(question.text) is not None
    if operation in _COMPARISONS or operation is TableOperation.COUNT:
        if is_over_periods and (series := select_series(question, grids)):
            yield from _compare_periods(question, series)
        return
    if question.threshold:
        return
    is_series = operation in (*CHANGE_OPERATIONS, TableOperation.AVERAGE) or len(periods) > 1
    if is_series and not question.formula:
        operand_lists.append(select_series(question, grids))
    operand_lists.append(select_named_operands(question, grids))
    for operands in operand_lists:
        if len(operands) >= 2 and (result := _compute_answer(question, operands)):
            is_implicit = operation is TableOperation.AVERAGE and _has_implied_periods(
                operands, periods
            )
            yield _add_doubt(result) if is_implicit else result


def _has_implied_periods(operands: list[Selection], periods: Sequence[Period]) -> bool:
    """Return whether an average spans periods that the question may not have meant."""
    period_count = len({operand.cell.periods for operand in operands})
    return period_count > (len(periods) or _MAX_IMPLIED_PERIODS)


def compute_result(operation: TableOperation, quantities: Sequence[Quantity]) -> Quantity | None:
    """Apply `operation` to `quantities`: the later or the numerator first. None if undefined."""
    units = [quantity.unit for quantity in quantities if quantity.unit]
    unit, scale = units[0] if units else None, quantities[0].scale
    if any(other != unit and not are_units_convertible(unit, other) for other in units):
        return None
    if len({quantity.base_value / quantity.value for quantity in quantities if quantity.value}) > 1:
        return None
    values = [quantity.value for quantity in quantities]
    if operation in TOTAL_OPERATIONS:
        divisor = len(values) if operation is TableOperation.AVERAGE else 1
        return build_result(sum(values, Decimal(0)) / divisor, unit, scale)
    if len(values) < 2 or (len(values) > 2 and operation in CHANGE_OPERATIONS):
        return None
    first, second = sum(values[:-1], Decimal(0)), values[-1]
    if operation is TableOperation.CHANGE:
        return build_result(first - second, PERCENTAGE_POINT if unit == PERCENT else unit, scale)
    if not second:
        return None
    if operation is TableOperation.RATIO:
        return build_result(first / second)
    numerator = first if operation is TableOperation.SHARE else first - second
    return build_result(100 * numerator / second, PERCENT)


def _add_doubt(answer: TableAnswer) -> TableAnswer:
    return replace(answer, confidence=answer.confidence * DOUBT_FACTOR)


def build_lookup_answer(selections: Sequence[Selection]) -> TableAnswer:
    cells = [selection.cell for selection in selections]
    value = "; ".join(" ".join(cell.cell.text.split()) for cell in cells)
    text = " ".join(render_cell(replace(cell.cell, row=cell.row.name)) for cell in cells)
    quantity = cells[0].quantity if len(cells) == 1 else None
    answer = build_answer(TableOperation.LOOKUP, selections, value, text, quantity)
    if not any(cell.quantity for cell in cells):
        answer = replace(answer, labels=tuple(cell.cell.text for cell in cells))
    is_blank = not all(any(map(str.isalnum, cell.cell.text)) for cell in cells)
    return _add_doubt(answer) if is_blank else answer


def _compute_answer(question: TableQuestion, operands: list[Selection]) -> TableAnswer | None:
    cells = [selection.cell for selection in operands]
    operation, formula = question.operation, question.formula
    quantities = [cell.quantity for cell in cells if cell.quantity]
    if formula and formula.has_outflow and len(quantities) == 2:
        index = int(operation is TableOperation.CHANGE)
        quantities[index] = replace(quantities[index], value=abs(quantities[index].value))
    result = compute_result(operation, quantities) if len(quantities) == len(cells) else None
    if result is None:
        return None
    names = [f"{format_cell_name(c.cell, c.row.name)}, {format_cell_value(c.cell)}," for c in cells]
    numerator = " plus ".join(names[:-1])
    subject = {
        TableOperation.CHANGE: f"The change from {names[1]} to {names[0]}",
        TableOperation.PERCENT_CHANGE: f"The percentage change from {names[1]} to {names[0]}",
        TableOperation.RATIO: f"The ratio of {numerator} to {names[-1]}",
        TableOperation.SHARE: f"{numerator} as a percentage of {names[-1]}",
    }.get(operation, f"The {operation} of {' and '.join(names)}")
    if operation is TableOperation.CHANGE and (formula or cells[0].periods == cells[1].periods):
        subject = (
            f"{names[0]} less {'the outflow of ' * bool(formula and formula.has_outflow)}{names[1]}"
        )
    answer = build_answer(
        operation, operands, result.text, f"{subject} is {format_result(result)}.", result
    )
    # Growth across zero, or of a percentage, has more than one convention.
    has_conventions = operation is TableOperation.PERCENT_CHANGE and (
        quantities[0].value * quantities[1].value < 0 or any(q.unit == PERCENT for q in quantities)
    )
    return (
        _add_doubt(answer) if has_conventions or len({q.scale for q in quantities}) > 1 else answer
    )


def _compare_periods(question: TableQuestion, series: list[Selection]) -> Iterator[TableAnswer]:
    """Answer "in which year" and "how many years"."""
    quantities = {s.cell: quantity for s in series if (quantity := s.cell.quantity)}
    operation, threshold = question.operation, question.threshold
    if len(quantities) < 2 or bool(threshold) != (
        operation in (TableOperation.FILTER, TableOperation.COUNT)
    ):
        return
    is_guessed = False
    if threshold:
        threshold, is_guessed = scale_threshold(threshold, quantities.values())
        cells = [
            cell for cell, quantity in quantities.items() if is_within_bound(quantity, threshold)
        ]
    else:
        values = [quantity.value for quantity in quantities.values()]
        extreme = max(values) if operation is TableOperation.MAXIMUM else min(values)
        cells = [cell for cell, quantity in quantities.items() if quantity.value == extreme]
    years = "; ".join(str(cell.periods[0].year) for cell in cells if cell.periods)
    count = build_result(Decimal(len(cells))) if operation is TableOperation.COUNT else None
    value = count.text if count else years or "None"
    series = sorted(series, key=lambda selection: selection.cell not in cells)
    figures = " ".join(render_cell(selection.cell.cell) for selection in series)
    answer = build_answer(operation, series, value, f"{value}. {figures}", count)
    answer = replace(answer, labels=tuple(years.split("; ")) if years and not count else ())
    # An expense in parentheses is "higher" when it is more negative.
    is_unclear = len(quantities) < len(series) or all(q.value < 0 for q in quantities.values())
    yield _add_doubt(answer) if is_unclear or is_guessed else answer
