"""Recompute a sum, difference, ratio or growth rate from figures in prose, or two cells."""

from collections.abc import Iterator, Sequence

from leadline.text.units import PERCENT
from leadline.verification.quantities.comparison import get_sign, has_equal_magnitude
from leadline.verification.quantities.figures import Figure, Role, Sentence
from leadline.verification.quantities.results import Comparison, QuantityStatus
from leadline.verification.tables.answer import (
    TableAnswer,
    format_cell_name,
    format_cell_value,
    format_result,
)
from leadline.verification.tables.arithmetic import compute_result
from leadline.verification.tables.grid import GridCell
from leadline.verification.tables.labels import parse_phrase
from leadline.verification.tables.question import (
    CHANGE_OPERATIONS,
    QUOTIENT_OPERATIONS,
    TOTAL_OPERATIONS,
    TableOperation,
    parse_questions,
)

_MAX_OPERANDS = 6


def compare_derivations(
    figure: Figure, terms: frozenset[str], operation_text: str, sentences: Sequence[Sentence]
) -> Comparison | None:
    """Compute the operation that `operation_text` names, from the figures that `terms` select."""
    claimed = figure.quantity
    readings = {reading.operation: reading for reading in parse_questions(operation_text)}
    derivations = (*TOTAL_OPERATIONS, *QUOTIENT_OPERATIONS, *CHANGE_OPERATIONS)
    named = [operation for operation in derivations if operation in readings]
    terms = terms.intersection(*(readings[operation].phrase.terms for operation in named))
    for operation in CHANGE_OPERATIONS if figure.role is Role.CHANGE else named:
        for operands in _iter_operands(figure, terms, operation, sentences):
            result = compute_result(operation, [operand.quantity for operand in operands])
            if result is None or not has_equal_magnitude(claimed, result):
                continue
            texts = [operand.quantity.text for operand in operands]
            premise = (
                f"The {operation.replace('_', ' ')} of {' and '.join(texts)} is {claimed.text}."
            )
            if operation in CHANGE_OPERATIONS and any(
                o.has_local_period or o.role is Role.START for o in operands
            ):
                if figure.sign and figure.sign != get_sign(result):
                    reason = f"The figures in the text give {format_result(result)}."
                    return Comparison(QuantityStatus.CONFLICT, reason)
                noun = "an increase" if result.value > 0 else "a decrease"
                premise = f"From {texts[1]} to {texts[0]} is {noun} of {claimed.text.lstrip('-')}."
            return Comparison(QuantityStatus.MATCH, premise=premise)
    return None


def build_derived_answer(
    operation: TableOperation, first: GridCell, second: GridCell, confidence: float
) -> TableAnswer | None:
    """Compute the change from `second` to `first`, or the share of `first` in `second`."""
    result = (
        first.quantity
        and second.quantity
        and compute_result(operation, [first.quantity, second.quantity])
    )
    if result is None:
        return None
    names = [f"{format_cell_name(c.cell)}, {format_cell_value(c.cell)}" for c in (first, second)]
    text = (
        f"{names[0]}, is {format_result(result)} of {names[1]}."
        if operation is TableOperation.SHARE
        else f"The change from {names[1]}, to {names[0]}, is {format_result(result)}."
    )
    return TableAnswer(result.text, text, operation, confidence, (first, second), result)


def _iter_operands(
    figure: Figure, terms: frozenset[str], operation: TableOperation, sentences: Sequence[Sentence]
) -> Iterator[list[Figure]]:
    """Yield all the figures of one unit that the claim names, never a subset that fits."""
    max_count = _MAX_OPERANDS if operation in TOTAL_OPERATIONS else 2
    for candidates in _iter_candidates(figure, terms, sentences):
        for unit in dict.fromkeys(candidate.quantity.unit for candidate in candidates):
            operands = [candidate for candidate in candidates if candidate.quantity.unit == unit]
            if unit == PERCENT and operation is TableOperation.PERCENT_CHANGE:
                continue
            has_periods = all(any(o.is_in_period(p) for o in operands) for p in figure.periods)
            if not has_periods or not 2 <= len(operands) <= max_count:
                continue
            if operation in QUOTIENT_OPERATIONS:
                yield sorted(operands, key=lambda o: _find_first_mention(figure.text, o, operands))
            else:
                yield sorted(operands, key=_get_time_order, reverse=True)


def _iter_candidates(
    figure: Figure, terms: frozenset[str], sentences: Sequence[Sentence]
) -> Iterator[list[Figure]]:
    """Yield the figures of each sentence about `terms`, then those of all that share them."""
    related = [sentence for sentence in sentences if terms & sentence.phrase.terms or not terms]
    groups = [[sentence] for sentence in related if sentence.is_about(terms) or not terms]
    if terms <= frozenset().union(*(sentence.phrase.terms for sentence in related)):
        groups.append(related)
    for group in groups:
        levels = [f for sentence in group for f in sentence.figures if f.role is not Role.CHANGE]
        yield [level for level in levels if any(map(level.is_in_period, figure.periods))]
        if len(figure.periods) < 2:
            yield levels


def _get_time_order(figure: Figure) -> tuple[int, bool]:
    day = figure.periods[0].last_day.toordinal() if figure.periods else 0
    return day, figure.role is not Role.START


def _find_first_mention(text: str, operand: Figure, operands: Sequence[Figure]) -> int:
    """Return the index of the first word of `text` that names only `operand`."""
    terms = operand.phrase.terms.difference(*(o.phrase.terms for o in operands if o is not operand))
    words = text.split()
    return next((i for i, word in enumerate(words) if parse_phrase(word).terms & terms), len(words))
