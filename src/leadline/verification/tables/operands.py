"""Select the several cells that a question names: one item over periods, or several items."""

import re
from collections.abc import Iterator, Sequence

from leadline.text.dates import DatePrecision, Period
from leadline.verification.tables.grid import Grid, GridCell
from leadline.verification.tables.labels import Label, extract_label_terms, parse_phrase
from leadline.verification.tables.question import (
    CHANGE_OPERATIONS,
    QUOTIENT_OPERATIONS,
    TOTAL_OPERATIONS,
    TableOperation,
    TableQuestion,
)
from leadline.verification.tables.selection import (
    MIN_CONFIDENCE,
    CellMatch,
    Selection,
    iter_cell_matches,
    select_match,
)

_CONJUNCTION = re.compile(r"\b(?:and|than|plus|minus|or|to)\b", re.I)
_LIST_SEPARATOR = re.compile(r"(?<!\d),\s(?:and\s)?|\b(?:and|plus)\b", re.I)
_DIVISION = re.compile(r"\||\b(?:to|over|out of|among|against)\b", re.I)
# In "What share of sales came from Europe?" the denominator is first.
_INVERTED_DIVISION = re.compile(r"\b(?:c[ao]mes? from|from|is|was|were|are|did|does)\b", re.I)
_SHARE_WORDS = "account represent constitute attributable percent up sum proportion"
_QUARTER_TERMS = frozenset({"q1", "q2", "q3", "q4"})
_MAX_SPLITS = 6
_MAX_SERIES_LENGTH = 40


def select_range_cell(grids: Sequence[Grid], phrase: Label) -> list[Selection]:
    """Select a cell whose label is the range of dates in `phrase`, such as "2020 - 2024"."""
    if len(phrase.periods) != 2:
        return []
    matches = [
        match
        for grid in grids
        for match in iter_cell_matches(grid, phrase, None)
        if len(match.cell.periods) == 2
        and all(any(map(period.contains, match.cell.periods)) for period in phrase.periods)
    ]
    selection = select_match(matches)
    return [selection] if selection and not selection.best.missing_terms else []


def select_aligned_cells(
    grids: Sequence[Grid], phrase: Label, periods: Sequence[Period | None]
) -> list[Selection]:
    """Select one cell for each period, all with the same labels. Return [] if one is missing."""
    selections: list[Selection] = []
    for period in periods:
        matches = [match for grid in grids for match in iter_cell_matches(grid, phrase, period)]
        if selections:
            first = selections[0].cell
            matches = [match for match in matches if _is_same_series(match.cell, first)]
            # A restated figure in another table must not mix with this table's.
            matches = [match for match in matches if match.cell.grid is first.grid] or matches
        if (selection := select_match(matches)) is None:
            return []
        selections.append(selection)
    return selections if len({s.cell for s in selections}) == len(selections) else []


def _is_same_series(first: GridCell, second: GridCell) -> bool:
    return (
        first.row.label.required_terms == second.row.label.required_terms
        and first.row.section.required_terms == second.row.section.required_terms
        and (
            first.column is second.column
            or first.column.label.required_terms == second.column.label.required_terms
        )
    )


def select_series(question: TableQuestion, grids: Sequence[Grid]) -> list[Selection]:
    """Select one item in each period of `question`, or else of its table, the latest first."""
    periods, phrase = list(question.periods), question.phrase
    if len(periods) == 1 and periods[0].year:
        # A change in a year, or its average balance, starts from the year before.
        periods.append(Period(DatePrecision.YEAR, periods[0].year - 1))
    elif len(periods) < 2:
        matches = [match for grid in grids for match in iter_cell_matches(grid, phrase, None)]
        periods = _list_series_periods(matches)
    periods.sort(key=lambda period: period.last_day, reverse=True)
    return select_aligned_cells(grids, phrase, periods)


def _list_series_periods(matches: Sequence[CellMatch]) -> list[Period]:
    if (selection := select_match(matches)) is None:
        return []
    best = selection.cell
    cells = [m.cell for m in matches if m.cell.grid is best.grid and _is_same_series(m.cell, best)]
    periods = list(dict.fromkeys(cell.periods[0] for cell in cells if len(cell.periods) == 1))
    return periods if len(periods) <= _MAX_SERIES_LENGTH else []


def select_named_operands(question: TableQuestion, grids: Sequence[Grid]) -> list[Selection]:
    """Select the items of "A and B" or "A as a percentage of B", by the most confident split."""
    is_share = question.operation is TableOperation.SHARE
    ignored = extract_label_terms(f"between {_SHARE_WORDS if is_share else ''}")
    best: list[Selection] = []
    best_confidence = 0.0
    for parts in _iter_splits(question):
        phrases = [parse_phrase(part).remove_terms(ignored) for part in parts]
        operands = _select_operands(grids, phrases, question.periods)
        confidence = min((operand.confidence for operand in operands), default=0)
        if confidence > best_confidence:
            best, best_confidence = operands, confidence
        if confidence >= MIN_CONFIDENCE:
            break
    if question.operation in CHANGE_OPERATIONS and not question.formula:
        best.sort(key=lambda operand: _get_time_order(operand.cell), reverse=True)
    elif (
        question.operation in QUOTIENT_OPERATIONS
        and len({operand.cell.row for operand in best}) == 1
    ):
        # One row in two periods is divided only if each side names its period.
        return best if len({operand.cell.periods for operand in best}) == 1 or not is_share else []
    return best


def _get_time_order(cell: GridCell) -> tuple[int, list[str]]:
    day = cell.periods[0].last_day.toordinal() if cell.periods else 0
    return day, sorted((cell.row.label.terms | cell.column.label.terms) & _QUARTER_TERMS)


def _iter_splits(question: TableQuestion) -> Iterator[list[str]]:
    text, operation = question.text, question.operation
    if question.formula:
        yield text.split("|")
        return
    is_list = operation in TOTAL_OPERATIONS
    if is_list and 2 < len(parts := _LIST_SEPARATOR.split(text)) <= _MAX_SPLITS:
        yield parts
    separator = _DIVISION if operation in QUOTIENT_OPERATIONS else _CONJUNCTION
    for split in list(separator.finditer(text))[:_MAX_SPLITS]:
        if not (is_list and split[0] == "to"):
            yield [text[: split.start()], text[split.end() :]]
        if (
            operation in QUOTIENT_OPERATIONS
            and 1 < len(parts := _LIST_SEPARATOR.split(text[: split.start()])) <= _MAX_SPLITS
        ):
            yield [*parts, text[split.end() :]]
    if operation is TableOperation.SHARE:
        for split in list(_INVERTED_DIVISION.finditer(text))[:_MAX_SPLITS]:
            yield [text[split.end() :], text[: split.start()]]


def _select_operands(
    grids: Sequence[Grid], phrases: list[Label], default_periods: Sequence[Period]
) -> list[Selection]:
    """Select a different cell for each phrase. Shared labels may be stated in only one of them."""
    all_terms = frozenset().union(*(phrase.terms for phrase in phrases))
    operands: list[Selection] = []
    for phrase in phrases:
        periods = phrase.periods or default_periods
        if len(periods) > 1 or not phrase.terms:
            return []
        candidates = []
        for label in (phrase, Label(all_terms, phrase.required_terms)):
            matches = [
                m
                for grid in grids
                for m in iter_cell_matches(grid, label, periods[0] if periods else None)
            ]
            candidates.append(select_match(matches))
            if candidates[0] and candidates[0].confidence >= MIN_CONFIDENCE:
                break
        selection = max(filter(None, candidates), key=lambda s: s.confidence, default=None)
        if selection is None or any(selection.cell is operand.cell for operand in operands):
            return []
        operands.append(selection)
    return operands if len({operand.cell.grid.source for operand in operands}) == 1 else []
