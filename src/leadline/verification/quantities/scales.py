"""Infer the scale of a table from prose that repeats its cells: "$24.2 million" for 24,193."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from leadline.core.source_table import SourceTable
from leadline.text.quantities import Quantity, find_quantities
from leadline.text.segmentation import split_sentences
from leadline.text.units import QuantityKind, are_units_convertible
from leadline.verification.quantities.figures import parse_sentence, select_decimal_mark
from leadline.verification.tables.grid import GridCell, build_grids

_UNITS = {1: None, 10**3: "in thousands", 10**6: "in millions", 10**9: "in billions"}
# Fewer digits than this, over all matches, could be equal by chance.
_MIN_MATCHED_DIGITS = 3
_MAX_ROW_COUNT = 100
_CURRENCY_NAME = re.compile(r"\b((?:U\.?S\.? )?dollars|euros)\b", re.I)


def infer_scales(tables: Sequence[SourceTable]) -> list[SourceTable]:
    """Give each of `tables` without a scale the only one that its nearby prose confirms."""
    inferred, unit = [], None
    for table in tables:
        unit = unit if table.table.is_continuation and table.nearby_prose else _infer_unit(table)
        inferred.append(table.apply_unit(unit) if unit else table)
    return inferred


def has_other_currency(claimed: Quantity, tables: Sequence[SourceTable]) -> bool:
    """Return whether `tables` and the text around them have currencies, but not `claimed`'s."""
    if claimed.kind is not QuantityKind.MONEY:
        return False
    units = frozenset().union(*map(_find_currencies, tables))
    return bool(units) and not any(are_units_convertible(claimed.unit, unit) for unit in units)


@lru_cache(maxsize=256)
def _find_currencies(table: SourceTable) -> frozenset[str | None]:
    statement = _CURRENCY_NAME.search(table.table.unit or "")
    text = f"1 {statement[1]}" if statement else f"{table.introduction} {table.nearby_prose}"
    return frozenset(q.unit for q in find_quantities(text) if q.kind is QuantityKind.MONEY)


@lru_cache(maxsize=256)
def _infer_unit(table: SourceTable) -> str | None:
    if not table.nearby_prose or table.table.row_count > _MAX_ROW_COUNT:
        return None
    cells = [cell for grid in build_grids([table]) for row in grid.rows for cell in row.cells]
    matches = set(_iter_repeated_amounts(table.nearby_prose, cells))
    scales = {scale for scale, _, _ in matches}
    if len(scales) != 1 or sum(digit_count for _, _, digit_count in matches) < _MIN_MATCHED_DIGITS:
        return None
    return _UNITS[scales.pop()]


def _iter_repeated_amounts(prose: str, cells: Sequence[GridCell]) -> Iterator[tuple[int, str, int]]:
    """Yield the scale, text and digit count of each amount that rounds a cell which it names."""
    decimal_mark = select_decimal_mark(prose)
    for text in split_sentences(prose):
        sentence = parse_sentence(text, decimal_mark)
        amounts = [f.quantity for f in sentence.figures if f.quantity.kind is QuantityKind.MONEY]
        for cell in cells if amounts else ():
            terms = cell.row.label.required_terms or cell.grid.title.required_terms
            if not (cell.quantity and sentence.is_about(terms)) or cell.is_percentage:
                continue
            for amount in amounts:
                for scale in _UNITS:
                    if _is_rounding(amount, cell.quantity, scale):
                        yield (
                            scale,
                            amount.text,
                            len(str(int(abs(amount.value) / amount.resolution))),
                        )


def _is_rounding(amount: Quantity, cell: Quantity, scale: int) -> bool:
    if cell.scale > 1 or not (amount.value and amount.resolution):
        return False
    return abs(abs(amount.value) - abs(cell.value) * scale) <= amount.resolution / 2
