"""Read a roll-forward: an opening balance, the movements of a year, and a closing balance."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise

from leadline.text.dates import DatePrecision, Period
from leadline.text.units import PERCENT
from leadline.verification.quantities.derivations import build_derived_answer
from leadline.verification.quantities.figures import Figure, Role
from leadline.verification.tables.answer import TableAnswer, render_cell
from leadline.verification.tables.grid import Grid, GridCell
from leadline.verification.tables.labels import Label, extract_label_terms, parse_phrase
from leadline.verification.tables.question import (
    TableOperation,
    parse_questions,
    remove_change_words,
)
from leadline.verification.tables.selection import (
    DOUBT_FACTOR,
    score_cell_period,
)

_OPENING = re.compile(r"\b(?:open(?:ing|ed)|beg[ia]n(?:ning)?|start(?:ing|ed)?)\b", re.I)
_CLOSING = re.compile(r"\b(?:clos(?:e|ing|ed)|end(?:ing)?|(?<!year )ended|finished)\b", re.I)
_BALANCE = re.compile(
    rf"\bbalances?\b|\b(?:at|as of)\b.*\d|{_OPENING.pattern}|{_CLOSING.pattern}", re.I
)
_NEUTRAL_WORDS = "net overall move develop"
_MAX_ROW_COUNT = 100


@dataclass(frozen=True, slots=True)
class _RollForward:
    """Two cells of one column that differ by the sum of the cells between them."""

    opening: GridCell
    closing: GridCell


def find_balance_answer(figure: Figure, question: str, grids: Sequence[Grid]) -> TableAnswer | None:
    """Return the balance, or its change, that `figure` states. None if it states something else."""
    phrase = _parse_subject(figure.text)
    text = f"{figure.text} {question}"
    if not phrase.required_terms:
        phrase = _parse_subject(text)
    elif _names_movement(_parse_subject(question), grids):
        return None
    if figure.role is Role.CHANGE:
        if _OPENING.search(text) and not _CLOSING.search(text):
            return None  # A change in the opening balance is that of one row.
        is_percent = figure.quantity.unit == PERCENT
        operation = TableOperation.PERCENT_CHANGE if is_percent else TableOperation.CHANGE
        return _compute_change(phrase, figure.periods, operation, grids)
    is_derived = len(parse_questions(figure.text if figure.phrase.terms else text)) > 1
    if len(figure.periods) > 1 or (is_derived and figure.role is Role.LEVEL):
        return None
    if figure.role is Role.LEVEL and not (_BALANCE.search(text) or len(parse_questions(text)) == 1):
        return None
    has_position = _OPENING.search(figure.text) or _CLOSING.search(figure.text)
    is_opening = bool(
        _OPENING.search(figure.text if has_position or figure.role is not Role.LEVEL else question)
    )
    period = next(iter(figure.periods), None)
    is_opening |= figure.role is Role.START and period is None
    cell = _select_balance(_list_roll_forwards(phrase, grids), period, is_opening)
    if cell is None or (
        not has_position and not _BALANCE.search(text) and figure.role is Role.LEVEL
    ):
        return None
    sentence = render_cell(replace(cell.cell, row=cell.row.name))
    confidence = _get_confidence(cell, phrase)
    return TableAnswer(
        cell.cell.text, sentence, TableOperation.LOOKUP, confidence, (cell,), cell.quantity
    )


def find_balance_change(
    text: str, periods: Sequence[Period], grids: Sequence[Grid]
) -> TableAnswer | None:
    """Return the change over `periods` in the balance that `text` names, if it names one."""
    return _compute_change(_parse_subject(text), periods, TableOperation.CHANGE, grids)


def is_movement(cell: GridCell) -> bool:
    """Return whether `cell` is between the opening and the closing balance of a roll-forward."""
    return any(
        item.opening.cell.start < cell.cell.start < item.closing.cell.start
        for item in _iter_roll_forwards(cell.grid)
        if item.closing.column is cell.column
    )


def _parse_subject(text: str) -> Label:
    text = _CLOSING.sub(" ", _OPENING.sub(" ", remove_change_words(text)))
    return parse_phrase(text).remove_terms(extract_label_terms(f"{_NEUTRAL_WORDS} percent"))


def _compute_change(
    phrase: Label, periods: Sequence[Period], operation: TableOperation, grids: Sequence[Grid]
) -> TableAnswer | None:
    items = _list_roll_forwards(phrase, grids)
    ordered = sorted(periods, key=lambda period: period.last_day)
    last = ordered[-1] if ordered else None
    has_range = len(ordered) == 2
    closing = _select_balance(items, last, is_opening=False)
    opening = _select_balance(items, ordered[0] if has_range else last, is_opening=not has_range)
    if not (opening and closing) or len(ordered) > 2:
        return None
    confidence = _get_confidence(closing, phrase)
    return build_derived_answer(operation, closing, opening, confidence)


def _select_balance(
    items: Sequence[_RollForward], period: Period | None, is_opening: bool
) -> GridCell | None:
    """Select the only balance of the year `period`. A year closes as the next one opens."""
    if period and (period.month or period.part or not period.year):
        return None
    selected = [item for item in items if score_cell_period(item.closing, period) == 1]
    if not selected and period and period.year and not is_opening:
        next_year = Period(DatePrecision.YEAR, period.year + 1)
        return _select_balance(items, next_year, is_opening=True)
    if len(selected) != 1:
        return None
    return selected[0].opening if is_opening else selected[0].closing


def _list_roll_forwards(phrase: Label, grids: Sequence[Grid]) -> list[_RollForward]:
    """Return the roll-forwards whose balance `phrase` names, in the columns that it names best."""
    if _names_movement(phrase, grids):
        return []
    items = [
        item
        for grid in grids
        for item in _iter_roll_forwards(grid)
        if item.closing.column.label.required_terms <= phrase.terms | grid.title.terms
        and phrase.required_terms <= _get_subject_terms(item.closing) | grid.introduction.terms
    ]
    counts = [len(item.closing.column.label.required_terms & phrase.terms) for item in items]
    return [item for item, count in zip(items, counts, strict=True) if count == max(counts)]


def _names_movement(phrase: Label, grids: Sequence[Grid]) -> bool:
    """Return whether `phrase` has a term of a row other than the balances."""
    for grid in grids:
        if item := next(_iter_roll_forwards(grid), None):
            terms = phrase.required_terms - grid.title.terms - item.closing.row.label.terms
            rows = (row for row in grid.rows if not _BALANCE.search(row.name))
            if any(terms & row.label.required_terms for row in rows):
                return True
    return False


def _get_subject_terms(cell: GridCell) -> frozenset[str]:
    grid, row = cell.grid, cell.row
    return (row.label | row.section | cell.column.label | grid.title | grid.document).terms


def _get_confidence(cell: GridCell, phrase: Label) -> float:
    return 1 if phrase.required_terms <= _get_subject_terms(cell) else DOUBT_FACTOR


def _iter_roll_forwards(grid: Grid) -> Iterator[_RollForward]:
    rows = grid.rows if len(grid.rows) <= _MAX_ROW_COUNT else []
    indexes = [index for index, row in enumerate(rows) if _BALANCE.search(row.name)]
    for first, last in pairwise(indexes):
        for opening, closing in zip(rows[first].cells, rows[last].cells, strict=True):
            if not (opening.quantity and closing.quantity) or last == first + 1:
                continue
            movements = [row.cells[opening.column.index].quantity for row in rows[first + 1 : last]]
            total = sum((movement.value for movement in movements if movement), Decimal(0))
            error = closing.quantity.value - opening.quantity.value - total
            # Each printed figure is rounded in its last digit.
            if abs(error) <= closing.quantity.scale and any(movements):
                yield _RollForward(opening, closing)
