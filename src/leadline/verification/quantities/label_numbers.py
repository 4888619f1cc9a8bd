"""Separate the figures of a claim from the numbers that only name a row or column."""

import re
from collections.abc import Sequence

from leadline.text.quantities import Quantity, find_quantities
from leadline.text.units import QuantityKind
from leadline.verification.quantities.figures import is_standalone_year
from leadline.verification.tables.grid import Grid
from leadline.verification.tables.labels import extract_label_terms, parse_phrase
from leadline.verification.tables.question import remove_threshold

_LAST_WORD = re.compile(r"(\w+)\W{0,3}\Z")
_NEXT_WORD = re.compile(r"\W?(\w+)")
_YEAR_PREPOSITION = re.compile(r"\b(?:in|for|since|during|by)\s+\Z", re.I)
_LOOKBEHIND_CHARACTERS = 24


def select_figure_quantities(
    claim: str, question: str, quantities: list[Quantity], grids: Sequence[Grid]
) -> list[Quantity]:
    """Drop the `quantities` that are labels in `grids`, or repeat the question's threshold."""
    threshold = remove_threshold(question)[1]
    figures = [
        quantity
        for quantity in quantities
        if not _is_label(quantity, claim, grids)
        and not (threshold and quantity.bound is threshold.bound and quantity.is_equal(threshold))
    ]
    if figures or parse_phrase(question).periods or any(grid.has_periods for grid in grids):
        return figures
    # Where nothing has a year, "the budget is 2000" states an amount.
    return [
        quantity
        for quantity in find_quantities(claim)
        if is_standalone_year(quantity)
        and not _is_label(quantity, claim, grids)
        and not _YEAR_PREPOSITION.search(claim, 0, quantity.start)
    ][-1:]


def _is_label(quantity: Quantity, text: str, grids: Sequence[Grid]) -> bool:
    """Return whether `quantity` names a row or column in `text`, as in "order 17" or "Level 3"."""
    if quantity.kind is QuantityKind.MONEY or quantity.scale > 1:
        return False
    terms = extract_label_terms(quantity.text)
    window_start = max(quantity.start - _LOOKBEHIND_CHARACTERS, 0)
    matches = (
        _LAST_WORD.search(text, window_start, quantity.start),
        _NEXT_WORD.match(text, quantity.end),
    )
    previous, following = (extract_label_terms(match[1] if match else "") for match in matches)
    for grid in grids:
        labels = [column.label for column in grid.columns]
        labels += [label for row in grid.rows for label in (row.label, row.section)]
        for label in (label for label in labels if terms <= label.terms):
            is_identifier = label.terms == terms and previous & grid.corner.terms
            if is_identifier or len(terms) > 1 or (previous | following) & label.terms:
                return True
    return False
