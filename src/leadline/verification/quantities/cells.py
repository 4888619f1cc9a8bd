"""Compare the figures of a claim with the cells that its words name, or with their derivation."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from leadline.text.units import PERCENT, QuantityKind
from leadline.verification.quantities.cell_values import (
    MIN_PLAUSIBLE_CONFIDENCE,
    compare_with_answer,
)
from leadline.verification.quantities.figures import (
    Figure,
    Role,
    detect_direction,
    detect_polarity,
    has_change_word,
)
from leadline.verification.quantities.results import Comparison
from leadline.verification.quantities.roll_forwards import find_balance_answer, is_movement
from leadline.verification.quantities.shares import find_share_answer
from leadline.verification.tables.answer import (
    TableAnswer,
    render_cell,
)
from leadline.verification.tables.arithmetic import build_lookup_answer
from leadline.verification.tables.grid import Grid
from leadline.verification.tables.labels import TOTAL, extract_label_terms, parse_phrase
from leadline.verification.tables.query import list_answers
from leadline.verification.tables.question import (
    CHANGE_OPERATIONS,
    TableOperation,
    TableQuestion,
    parse_questions,
    remove_change_words,
)
from leadline.verification.tables.selection import DOUBT_FACTOR, select_cell

# In "Additions increased the balance by 5", the figure is the movement and not its change.
_EFFECT = re.compile(r"\b(?:in|de)creased (?:it|them|the)\b", re.I)
_TOTAL_WORD = re.compile(r"\btotal", re.I)


def compare_with_cells(
    figure: Figure, subject: str, question: str, grids: Sequence[Grid]
) -> Comparison | None:
    """Compare `figure` with what its words name. Return None if they name nothing in `grids`.

    `subject` is the claim's first part, from which a later figure may take its row.
    """
    if balance := find_balance_answer(figure, f"{question} {subject}", grids):
        signed = replace(figure, direction=figure.direction or detect_direction(question))
        return compare_with_answer(signed, balance, figure.text)
    named = _compare_with_named_cells(figure, subject, question, grids)
    if not (named and named.is_match) and (share := find_share_answer(figure, question, grids)):
        comparison = compare_with_answer(figure, share, figure.text)
        is_refuted = named and named.is_certain
        return comparison if comparison.is_match and not is_refuted else named or comparison
    return named


def _compare_with_named_cells(
    figure: Figure, subject: str, question: str, grids: Sequence[Grid]
) -> Comparison | None:
    uncertain = against_question = None
    for text, is_complete in _iter_phrasings(figure, subject, question, grids):
        readings = _build_readings(figure, text)
        if not figure.periods and any(map(_has_total_column, grids)):
            readings = [replace(r, phrase=r.phrase | parse_phrase(TOTAL)) for r in readings]
        candidates = _list_candidates(figure, readings, grids)
        if not candidates:
            continue
        signed = replace(figure, polarity=figure.polarity or detect_polarity(text))
        if text == question:  # It may supply the sign: "How much did sales fall?" "$4,210."
            signed = replace(
                signed, text=text, direction=figure.direction or detect_direction(text)
            )
        comparisons = [compare_with_answer(signed, answer, text) for answer in candidates]
        comparison = next((c for c in comparisons if c.is_match), comparisons[0])
        best = candidates[0]
        if not is_complete:
            return replace(comparison, is_certain=False) if comparison.is_match else uncertain
        if not best.is_confident:
            if comparison.is_match or best.confidence >= MIN_PLAUSIBLE_CONFIDENCE * DOUBT_FACTOR:
                uncertain = uncertain or comparison
        elif comparison.is_match:
            return comparison
        elif text == question and figure.phrase.required_terms and not comparison.has_wrong_sign:
            against_question = comparison  # The claim may be true of another cell that it names.
        elif (
            uncertain
            and uncertain.is_match
            and question in text
            and best.operation is not TableOperation.LOOKUP
        ):
            return uncertain  # The question's operation says nothing about the claim's own cell.
        else:
            return against_question or comparison
    return against_question or uncertain


def _list_candidates(
    figure: Figure, readings: Sequence[TableQuestion], grids: Sequence[Grid]
) -> list[TableAnswer]:
    """Return the best answer to `readings`, then those that the same words could also mean."""
    answers = [
        answer for answer in list_answers(readings, grids) if _is_compatible_answer(answer, figure)
    ]
    if figure.quantity.unit == PERCENT:  # "Gross margin" may name an amount and a percentage.
        percentages = [a for a in answers if a.quantity and a.quantity.kind is QuantityKind.PERCENT]
        answers = percentages if percentages and percentages[0].is_confident else answers
    if not answers:
        return []
    best = answers[0]
    # A change in a percentage may be stated in points or as a percentage of it.
    candidates = [
        answer
        for answer in answers
        if answer.confidence == best.confidence
        or (answer.operation in CHANGE_OPERATIONS and answer.operands == best.operands)
    ]
    if not best.is_confident:
        ties = _list_tied_lookups(readings, grids, best.confidence)
        candidates += [answer for answer in ties if _is_compatible_answer(answer, figure)]
    return candidates + _list_stated_percentages(figure, best) + _list_totals(figure, best)


def _has_total_column(grid: Grid) -> bool:
    return any(column.label.terms == {TOTAL} for column in grid.columns)


def _list_totals(figure: Figure, answer: TableAnswer) -> list[TableAnswer]:
    """Return the only total if `figure` names the whole table, whose title a row may echo."""
    cell, terms = answer.operands[0], figure.phrase.required_terms
    totals = [row for row in cell.grid.rows if row.is_total]
    is_whole = cell.row.label.required_terms < terms <= cell.grid.title.terms
    if answer.operation is not TableOperation.LOOKUP or not is_whole or len(totals) != 1:
        return []
    total = totals[0].cells[cell.column.index]
    if not (total.quantity and _TOTAL_WORD.search(figure.text)):
        return []
    text = render_cell(total.cell)
    return [
        replace(
            answer, value=total.cell.text, text=text, operands=(total,), quantity=total.quantity
        )
    ]


def _is_compatible_answer(answer: TableAnswer, figure: Figure) -> bool:
    """Return whether `answer` is a figure, and a change if `figure` is one."""
    if answer.operation is not TableOperation.LOOKUP or figure.role is not Role.CHANGE:
        return answer.quantity is not None
    cell = answer.operands[0]
    if _EFFECT.search(figure.text) and is_movement(cell):
        return answer.quantity is not None
    return answer.quantity is not None and has_change_word(
        f"{cell.row.name} {cell.column.name} {cell.cell.section}"
    )


def _list_stated_percentages(figure: Figure, answer: TableAnswer) -> list[TableAnswer]:
    """Return the percentages that the table prints beside the amount which `answer` uses."""
    cell = answer.operands[0]
    if figure.quantity.unit != PERCENT or cell.is_percentage:
        return []
    is_change = answer.operation in CHANGE_OPERATIONS
    later_cells = takewhile(
        lambda c: (
            not c.periods
            or c.periods == cell.periods
            or (is_change and c.periods == answer.operands[1].periods)
        ),
        cell.row.cells[cell.column.index + 1 :],
    )
    return [
        replace(
            answer,
            text=render_cell(other.cell),
            quantity=other.quantity,
            confidence=min(answer.confidence, DOUBT_FACTOR),
        )
        for other in later_cells
        if other.is_percentage and has_change_word(other.column.name) == is_change
    ]


def _iter_phrasings(
    figure: Figure, subject: str, question: str, grids: Sequence[Grid]
) -> Iterator[tuple[str, bool]]:
    """Yield the texts that could name the figure's cell, and whether each has all its words."""
    question_terms = parse_phrase(question).terms
    local_text = (
        figure.text if subject == figure.text else f"{remove_change_words(subject)} {figure.text}"
    )
    local_terms = parse_phrase(remove_change_words(local_text)).required_terms
    # "Sales were 5" in reply to "What were sales in Europe?" is about Europe.
    if question and local_terms <= question_terms:
        yield question, True
    yield figure.text, True
    if local_text != figure.text:
        yield local_text, True
    if question and not local_terms <= question_terms:
        yield f"{question} {figure.text}", True
        if not any(grid.find_item_terms(local_terms) - question_terms for grid in grids):
            yield question, False


def _build_readings(figure: Figure, text: str) -> list[TableQuestion]:
    readings = parse_questions(text)
    stripped_text = remove_change_words(text)
    lookup = parse_questions(stripped_text)[0]
    is_level = figure.role in (Role.START, Role.END) or (
        figure.role is Role.LEVEL and len(figure.periods) == 1 and figure.has_local_period
    )
    if figure.role is Role.CHANGE:
        phrase = lookup.phrase.remove_terms(extract_label_terms("percent point"))
        is_percent = figure.quantity.unit == PERCENT
        operations = CHANGE_OPERATIONS[::-1] if is_percent else CHANGE_OPERATIONS[:1]
        readings = readings[:1] if len(figure.periods) < 2 else []
        readings += [TableQuestion(operation, stripped_text, phrase) for operation in operations]
    elif is_level:
        readings = [r for r in readings if r.formula or r.operation not in CHANGE_OPERATIONS]
        if stripped_text != text and (figure.role is not Role.LEVEL or text == figure.text):
            readings.append(lookup)
    if figure.quantity.unit == PERCENT and readings and figure.role is not Role.CHANGE:
        readings.append(replace(readings[0], phrase=readings[0].phrase | parse_phrase(PERCENT)))
        readings += [  # "By how much did it grow?" may be answered with a percentage.
            replace(r, operation=TableOperation.PERCENT_CHANGE)
            for r in readings
            if r.operation is TableOperation.CHANGE and not r.formula
        ]
    if figure.quantity.unit is None and figure.role is Role.LEVEL and len(readings) == 1:
        readings.append(replace(readings[0], operation=TableOperation.COUNT))
    if figure.quantity.unit is None:  # A proportion may be stated as a fraction.
        readings += [
            replace(r, operation=TableOperation.RATIO)
            for r in readings
            if r.operation is TableOperation.SHARE
        ]
    return [replace(r, phrase=replace(r.phrase, periods=figure.periods)) for r in readings]


def _list_tied_lookups(
    readings: Sequence[TableQuestion], grids: Sequence[Grid], confidence: float
) -> list[TableAnswer]:
    answers = []
    for reading in readings:
        if reading.operation is TableOperation.LOOKUP and len(reading.periods) <= 1:
            selection = select_cell(grids, reading.phrase, next(iter(reading.periods), None))
            if selection and selection.confidence >= confidence:
                answers += [
                    build_lookup_answer([replace(selection, best=match)])
                    for match in selection.ties
                    if not match.unmatched_terms
                ]
    return [answer for answer in answers if answer.quantity]
