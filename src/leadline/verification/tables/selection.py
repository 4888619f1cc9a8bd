"""Select the cell that a phrase names, by its row, section, column and period."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from leadline.text.dates import Period
from leadline.verification.tables.grid import Grid, GridCell, GridRow
from leadline.verification.tables.labels import (
    PERCENT_TERM,
    Label,
    get_optional_terms,
    score_period_match,
)

# The score of a term that matches a cell's own labels is 1.
_OPTIONAL_TERM_SCORE = 0.25
_SUBJECT_TERM_SCORE = 0.7
_INTRODUCTION_TERM_SCORE = 0.4
_ROW_TERM_PENALTY = 0.6
_COLUMN_TERM_PENALTY = 0.4
_QUALIFIER_PENALTY = 0.25
_BALANCE_TERM = "balanc"
_RESULT_TERMS = frozenset({"incom", "gain", "flow", "net", "chang", "other"})
_CHANGE_TERMS = frozenset({"chang", "increas", "decreas", "growth", "differ", "varianc"})
# Only a cell's own labels show whether it is a derived figure.
_DERIVATION_TERMS = _CHANGE_TERMS | {PERCENT_TERM, "averag", "ratio", "margin", "higher", "lower"}
# "Income before taxes" is not the row "Taxes" under a caption that has the other two words.
_RELATION_TERMS = frozenset({"befor", "after", "exclud", "without"})
_MIN_MARGIN = 0.2
_MAX_STATEMENT_DEFICIT = 0.55
# Each doubt multiplies the confidence by its factor, so any one puts it below MIN_CONFIDENCE.
MIN_CONFIDENCE = 0.9
DOUBT_FACTOR = 0.7
_TIE_FACTOR = 0.6


@dataclass(frozen=True, slots=True)
class CellMatch:
    """How well a phrase names `cell`.

    `unmatched_terms` are in the phrase and nowhere around the cell, and `missing_terms` are in
    the cell's row label or header and not in the phrase.
    """

    cell: GridCell
    score: float
    unmatched_terms: frozenset[str]
    missing_terms: frozenset[str]
    doubt_count: int

    @property
    def is_exact(self) -> bool:
        return not (self.unmatched_terms or self.missing_terms or self.doubt_count)


@dataclass(frozen=True, slots=True)
class Selection:
    """The best match, the matches that tie with it, and its margin over any other value."""

    best: CellMatch
    ties: tuple[CellMatch, ...]
    margin: float

    @property
    def cell(self) -> GridCell:
        return self.best.cell

    @property
    def confidence(self) -> float:
        best = self.best
        doubt_count = len(best.unmatched_terms) + len(best.missing_terms) + best.doubt_count
        return DOUBT_FACTOR**doubt_count * (1 if self.margin >= _MIN_MARGIN else _TIE_FACTOR)


def select_cell(grids: Sequence[Grid], phrase: Label, period: Period | None) -> Selection | None:
    """Return the cell that `phrase` names in `period`, or None if no table has its row."""
    return select_match([m for grid in grids for m in iter_cell_matches(grid, phrase, period)])


def select_match(matches: Sequence[CellMatch]) -> Selection | None:
    if not matches:
        return None
    best = max(matches, key=attrgetter("score"))
    # A note's row may be one segment's or an acquisition's, which only its prose says.
    exact = [
        match
        for match in matches
        if match.is_exact and best.score - match.score < _MAX_STATEMENT_DEFICIT
    ]
    statements = [match for match in exact if match.cell.grid.is_statement]
    if statements and len({match.cell.grid for match in matches}) > 1:
        best = max(statements, key=attrgetter("score"))
        matches = [m for m in matches if m.cell.grid.is_statement]
    ties = tuple(match for match in matches if best.score - match.score < _MIN_MARGIN)
    rivals = (match for match in matches if not _have_equal_values(match.cell, best.cell))
    rival_score = max((match.score for match in rivals), default=best.score - 1)
    is_disputed = not best.cell.grid.is_statement and _is_disputed(best, exact)
    return Selection(best, ties, 0 if is_disputed else best.score - rival_score)


def _is_disputed(best: CellMatch, exact: Sequence[CellMatch]) -> bool:
    """Return whether other tables have the same labels, and none has the same value."""
    others = [match.cell for match in exact if match.cell.grid is not best.cell.grid]
    return bool(others) and not any(_have_equal_values(cell, best.cell) for cell in others)


def iter_cell_matches(grid: Grid, phrase: Label, period: Period | None) -> Iterator[CellMatch]:
    """Yield the cells of `period` in the rows that `phrase` could name."""
    # A title that mentions iPads does not make the total a figure for iPads, if they have a row.
    subject_terms = (grid.title.terms | grid.document.terms) - grid.find_item_terms(phrase.terms)
    for row in grid.rows:
        keys = [cell for cell in row.key_cells if _is_key_named(cell.label, phrase, period)]
        if not keys and not _is_candidate_row(row, phrase):
            continue
        for cell in row.cells:
            if not cell.cell.text or cell in keys or (cell.is_label and not keys):
                continue
            period_score = score_cell_period(cell, period, keys)
            if period_score and (
                match := _match_cell(cell, keys, phrase, subject_terms, period_score)
            ):
                yield match


def score_cell_period(
    cell: GridCell, period: Period | None, keys: Sequence[GridCell] = ()
) -> float:
    """Return 1 if `cell` is of `period`, 0.5 if it may be, and 0 if it is not."""
    if period is None:
        return 1
    grid = cell.grid
    local_periods = cell.periods + tuple(p for key in keys for p in key.label.periods)
    if any(stated.year for stated in local_periods):
        score = max(score_period_match(period, stated) for stated in local_periods)
        if period.day and score == 1 and not any(stated.month for stated in local_periods):
            score = 1 if _is_reporting_day(grid, period) else 0.5
        is_range = max(len(cell.column.label.periods), len(cell.row.label.periods)) > 1
        return score * (0.5 if is_range else 1)
    for label in (grid.title, grid.introduction, grid.document):
        if years := {stated.year for stated in label.periods} - {None}:
            score = max(score_period_match(period, stated) for stated in label.periods)
            return score * (0.5 if grid.has_periods or len(years) > 1 else 1)
    return 0


def is_cell_of_period(cell: GridCell, period: Period) -> bool:
    """Return whether the headers, row or caption of `cell` state `period`, or a date within it."""
    grid = cell.grid
    labels = [grid.title, grid.introduction, grid.document, *(k.label for k in cell.row.key_cells)]
    stated = (*cell.periods, *(local for label in labels for local in label.periods))
    return any(map(period.contains, stated)) or score_cell_period(cell, period) == 1


def _is_reporting_day(grid: Grid, day: Period) -> bool:
    """Return whether a column that is headed by a year alone may stand for `day`."""
    labels = grid.title, grid.introduction, grid.document
    stated = {
        (period.month, period.day) for label in labels for period in label.periods if period.day
    }
    return (day.month, day.day) in (stated or {(12, 31)})


def _have_equal_values(first: GridCell, second: GridCell) -> bool:
    if first.quantity and second.quantity:
        # A reconciliation prints an expense as negative, but the sign of income is its meaning.
        if first.grid is not second.grid and _RESULT_TERMS.isdisjoint(first.row.label.terms):
            return abs(first.quantity.value) == abs(second.quantity.value)
        return first.quantity.value == second.quantity.value
    return first.cell.text == second.cell.text


def _is_key_named(key: Label, phrase: Label, period: Period | None) -> bool:
    if key.required_terms:
        return key.required_terms <= phrase.terms
    return period is not None and any(map(period.contains, key.periods))


def _is_candidate_row(row: GridRow, phrase: Label) -> bool:
    label = row.label
    if label.required_terms:
        return not label.required_terms.isdisjoint(phrase.terms)
    is_balance = bool(label.periods) or _BALANCE_TERM in label.terms
    return row.is_total or is_balance or not label.terms.isdisjoint(phrase.terms)


def _match_cell(
    cell: GridCell,
    keys: Sequence[GridCell],
    phrase: Label,
    subject_terms: frozenset[str],
    period_score: float,
) -> CellMatch | None:
    grid, row, column = cell.grid, cell.row, cell.column.label
    local_terms = row.label.terms | row.section.terms | column.terms
    for key in keys:
        local_terms |= key.label.terms | key.column.label.terms
    if cell.is_percentage:
        local_terms |= {PERCENT_TERM}
    remaining = phrase.required_terms - local_terms
    local_count = len(phrase.required_terms) - len(remaining)
    inheritable = remaining - (
        _DERIVATION_TERMS - {"averag"} if "weight" in remaining else _DERIVATION_TERMS
    )
    by_subject = inheritable & (subject_terms | row.total_label.terms | grid.corner.terms)
    by_introduction = (inheritable - by_subject) & (grid.introduction.terms | grid.title.terms)
    unmatched = remaining - by_subject - by_introduction
    optional_count = len((phrase.terms - phrase.required_terms) & local_terms)
    # The company's name, which the whole document shares, is no evidence for one cell.
    specific_terms = phrase.required_terms - grid.document.terms or phrase.required_terms
    matched_count = len(specific_terms - unmatched)
    if len(unmatched) > matched_count or not (matched_count or optional_count):
        return None
    if unmatched and specific_terms.isdisjoint(local_terms):
        return None
    row_terms = frozenset() if keys else row.label.terms - phrase.terms
    missing_in_row = row_terms & row.label.required_terms
    missing_in_column = column.required_terms - phrase.terms
    has_remark = bool(row_terms - missing_in_row - get_optional_terms())
    score = (
        local_count
        + _OPTIONAL_TERM_SCORE * optional_count
        + _SUBJECT_TERM_SCORE * len(by_subject)
        + _INTRODUCTION_TERM_SCORE * len(by_introduction)
        - _ROW_TERM_PENALTY * len(missing_in_row) ** 0.75
        - _COLUMN_TERM_PENALTY * len(missing_in_column) ** 0.5
        - _QUALIFIER_PENALTY * (has_remark + bool(row.section.required_terms - phrase.terms))
        - _QUALIFIER_PENALTY * (cell.is_percentage and PERCENT_TERM not in phrase.terms)
        + period_score
    )
    score += 1e-10 * bool(cell.quantity and cell.quantity.value > 0)
    if cell.periods:  # The latest date breaks a tie, and gives no margin.
        score += 1e-9 * max(stated.last_day for stated in cell.periods).toordinal()
    missing_in_column -= grid.title.terms | (
        {PERCENT_TERM} if len(column.required_terms) == 1 and cell.periods else set()
    )
    doubt_count = (period_score < 1) + len(by_introduction) + (len(unmatched) == matched_count > 0)
    if by_subject and not row.label.required_terms and not keys:
        # A bare total is not the total of what only some of its rows are called.
        doubt_count += not by_subject.isdisjoint(grid.row_terms)
    doubt_count += not by_subject.isdisjoint(_RELATION_TERMS - grid.corner.terms)
    score -= _QUALIFIER_PENALTY * (not row.name)
    # Under "Changes in assets and liabilities", "Inventories" is not the balance.
    is_change = "flow" not in row.label.terms and not _CHANGE_TERMS.isdisjoint(row.section.terms)
    if is_change and _CHANGE_TERMS.isdisjoint(phrase.terms):
        score, doubt_count = score - _ROW_TERM_PENALTY, doubt_count + 1
    doubt_count += not local_count and not by_subject <= grid.title.terms
    return CellMatch(cell, score, unmatched, missing_in_row | missing_in_column, doubt_count)
