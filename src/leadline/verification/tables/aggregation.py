"""Compute extremes, counts, totals and averages over every row of a table."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from leadline.text.quantities import Quantity
from leadline.verification.tables.answer import (
    MAX_CITED_CELLS,
    TableAnswer,
    build_result,
    format_cell_value,
    format_result,
)
from leadline.verification.tables.arithmetic import compute_result
from leadline.verification.tables.grid import Grid, GridCell, GridColumn
from leadline.verification.tables.labels import TOTAL, extract_label_terms
from leadline.verification.tables.question import (
    EXTREME_OPERATIONS,
    TableOperation,
    TableQuestion,
)
from leadline.verification.tables.row_selection import GENERIC_WORDS, RowSelection

_OPERATIONS = (
    *EXTREME_OPERATIONS,
    TableOperation.SUM,
    TableOperation.AVERAGE,
    TableOperation.COUNT,
    TableOperation.FILTER,
)


def aggregate_rows(question: TableQuestion, grid: Grid) -> Iterator[TableAnswer]:
    """Yield the answer to `question` over all rows of `grid`, if its terms name their parts."""
    operation = question.operation
    if operation not in _OPERATIONS or question.formula or not grid.rows:
        return
    selected = RowSelection(question, grid)
    if not selected.is_applicable:
        return
    if operation in (TableOperation.COUNT, TableOperation.FILTER):
        yield from _count_rows(question, grid, selected)
        return
    if selected.measure is None:
        if operation in EXTREME_OPERATIONS and selected.subject:
            yield _find_most_frequent(question, selected, selected.subject)
        return
    cells = [row.cells[selected.measure.index] for row in selected.rows]
    quantities = {cell: cell.quantity for cell in cells if cell.quantity}
    values = list(quantities.values())
    if len(values) < 2 or compute_result(TableOperation.SUM, values) is None:
        return
    selected.doubt_count += any(cell.is_key for cell in cells)
    selected.doubt_count += len({quantity.scale for quantity in values}) > 1
    selected.doubt_count += _has_subtotal([quantity.value for quantity in values])
    if operation in EXTREME_OPERATIONS:
        yield _find_extreme(question, selected, quantities)
    elif result := compute_result(operation, values):
        selected.rows = [cell.row for cell in quantities]
        subject = f"The {operation} of {selected.measure.name} over the {selected.format_scope()}"
        text = f"{subject} is {format_result(result)}."
        yield selected.build_answer(result.text, text, list(quantities), result)


def _find_most_frequent(
    question: TableQuestion, selected: RowSelection, subject: GridColumn
) -> TableAnswer:
    """Answer "which customer has the most orders"."""
    select = max if question.operation is TableOperation.MAXIMUM else min
    cells = [row.cells[subject.index] for row in selected.rows]
    counts = Counter(cell.cell.text for cell in cells)
    extreme = select(counts.values())
    names = [name for name, count in counts.items() if count == extreme]
    selected.doubt_count += len(names) > MAX_CITED_CELLS or len(counts) == len(cells)
    value = "; ".join(names[:MAX_CITED_CELLS])
    text = f"{value} has {extreme:,} of the {selected.format_scope()}, the {select.__name__}imum."
    cells = [cell for cell in cells if cell.cell.text in names]
    answer = selected.build_answer(value, text, cells, build_result(Decimal(extreme)))
    return replace(answer, labels=tuple(names[:MAX_CITED_CELLS]))


def _has_subtotal(values: list[Decimal]) -> bool:
    """Return whether the first or last row is the sum of the others, under any label."""
    total = sum(values)
    return len(values) > 2 and total != 0 and total in (2 * values[0], 2 * values[-1])


def _count_rows(
    question: TableQuestion, grid: Grid, selected: RowSelection
) -> Iterator[TableAnswer]:
    column = selected.subject
    cells = [row.cells[column.index if column else 0] for row in selected.rows]
    names = list(dict.fromkeys(cell.cell.text for cell in cells if cell.cell.text))
    if not cells:
        return
    if question.operation is TableOperation.FILTER:
        if len(names) <= MAX_CITED_CELLS:
            value = "; ".join(names)
            text = f"The table has {selected.format_scope()}: {value}."
            answer = selected.build_answer(value, text, cells, None)
            yield replace(answer, labels=tuple(names))
        return
    text = f"The table has {selected.format_scope()}"
    count = build_result(Decimal(len(names) if column else len(cells)))
    if column and len(names) < len(cells):
        text += f", with {count.text} distinct values of {column.name}"
    # Without a named column or filter, the counted noun must at least be the table's subject.
    subject_terms = grid.title.terms | grid.document.terms | extract_label_terms(GENERIC_WORDS)
    selected.doubt_count += not column and question.phrase.terms.isdisjoint(subject_terms)
    yield selected.build_answer(count.text, f"{text}.", cells, count)


def _find_extreme(
    question: TableQuestion, selected: RowSelection, quantities: dict[GridCell, Quantity]
) -> TableAnswer:
    select = max if question.operation is TableOperation.MAXIMUM else min
    adjective = "highest" if question.operation is TableOperation.MAXIMUM else "lowest"
    subject = selected.subject

    def get_name(cell: GridCell) -> str:
        return cell.row.cells[subject.index].cell.text if subject else cell.row.name

    extreme = select(quantity.value for quantity in quantities.values())
    cells = [cell for cell, quantity in quantities.items() if quantity.value == extreme]
    names = list(dict.fromkeys(map(get_name, cells)))
    quantity, figure, measure = (
        quantities[cells[0]],
        format_cell_value(cells[0].cell),
        cells[0].column.name,
    )
    totals: defaultdict[str, Decimal] = defaultdict(Decimal)
    for cell, addend in quantities.items():
        totals[get_name(cell)] += addend.value
    if subject and len(totals) < len(quantities):
        extreme = select(totals.values())
        group_names = [name for name, total in totals.items() if total == extreme]
        if TOTAL in question.phrase.terms and TOTAL not in cells[0].column.label.terms:
            names, quantity = group_names, build_result(extreme, quantity.unit, quantity.scale)
            cells = [cell for cell in quantities if get_name(cell) in names]
            figure, measure = format_result(quantity), f"total {measure}"
        else:  # The question may mean one row or each group's total.
            selected.doubt_count += group_names != names and "singl" not in question.phrase.terms
    selected.doubt_count += all(q.value < 0 for q in quantities.values()) + (
        len(names) > MAX_CITED_CELLS
    )
    label = "; ".join(names[:MAX_CITED_CELLS])
    noun = f"{subject.name.capitalize()} " if subject and names[0].isdecimal() else ""
    text = (
        f"{noun}{label} has the {adjective} {measure}".rstrip()
        + f" of the {selected.format_scope()}: {figure}."
    )
    value = label if question.asks_for_label else quantity.text
    answer = selected.build_answer(value, text, cells, quantity)
    return replace(answer, labels=tuple(names[:MAX_CITED_CELLS]))
