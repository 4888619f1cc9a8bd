"""Compute a row's share of the total below it, which a claim may leave unnamed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from leadline.text.units import PERCENT
from leadline.verification.quantities.derivations import build_derived_answer
from leadline.verification.quantities.figures import Figure, Role
from leadline.verification.tables.answer import TableAnswer
from leadline.verification.tables.grid import Grid, GridCell
from leadline.verification.tables.labels import extract_label_terms, parse_phrase
from leadline.verification.tables.question import TableOperation, parse_questions
from leadline.verification.tables.selection import iter_cell_matches, select_match

_SHARE_WORDS = "percent share proportion fraction account represent constitute gross overall"


def find_share_answer(figure: Figure, question: str, grids: Sequence[Grid]) -> TableAnswer | None:
    """Return the share of its total of the one row that `figure`, or else `question`, names."""
    if figure.quantity.unit != PERCENT or figure.role is Role.CHANGE or len(figure.periods) > 1:
        return None
    readings = parse_questions(f"{question} {figure.text}")
    if all(reading.operation is not TableOperation.SHARE for reading in readings):
        return None
    for text in (figure.text, f"{question} {figure.text}"):
        if answer := _compute_share(text, figure, grids):
            return answer
    return None


def _compute_share(text: str, figure: Figure, grids: Sequence[Grid]) -> TableAnswer | None:
    phrase = parse_phrase(text).remove_terms(extract_label_terms(_SHARE_WORDS))
    matches = [
        match
        for grid in grids
        for match in iter_cell_matches(grid, phrase, next(iter(figure.periods), None))
        if match.cell.row.label.required_terms
        and not (match.missing_terms or match.cell.is_percentage or match.cell.row.is_total)
    ]
    totals = {match.cell: total for match in matches if (total := _find_total(match.cell))}
    matches = [match for match in matches if match.cell in totals]
    part = select_match(matches)
    # With a second row, the claim is a sum or a ratio of those two.
    if part is None or len({match.cell.row for match in matches}) > 1:
        return None
    total = totals[part.cell]
    if not part.best.unmatched_terms <= total.row.label.terms:
        return None
    confidence = replace(part, best=replace(part.best, unmatched_terms=frozenset())).confidence
    return build_derived_answer(TableOperation.SHARE, part.cell, total, confidence)


def _find_total(cell: GridCell) -> GridCell | None:
    """Return the first total below `cell`, if it is the sum of the rows down to it."""
    for group in _iter_groups(cell):
        if cell in group[:-1] and (total := group[-1].quantity):
            error = total.value - sum(item.quantity.value for item in group[:-1] if item.quantity)
            return group[-1] if abs(error) <= total.scale else None
    return None


def _iter_groups(cell: GridCell) -> Iterator[list[GridCell]]:
    """Split the column of `cell` after each total."""
    group = []
    for row in cell.grid.rows:
        group.append(row.cells[cell.column.index])
        if row.is_total:
            yield group
            group = []
