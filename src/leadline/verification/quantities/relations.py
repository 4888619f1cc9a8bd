"""Check what a claim says about a table without a figure: an extreme, a trend or a cell's text."""

import re
from collections.abc import Sequence
from dataclasses import replace

from leadline.text.dates import Period
from leadline.text.quantities import Quantity
from leadline.verification.hypotheses import has_leading_pronoun
from leadline.verification.quantities.comparison import is_same_figure
from leadline.verification.quantities.figures import Figure, Role, detect_direction
from leadline.verification.quantities.results import Comparison, QuantityStatus
from leadline.verification.quantities.roll_forwards import find_balance_change
from leadline.verification.quantities.signs import get_stated_direction
from leadline.verification.tables.answer import TableAnswer, render_cell
from leadline.verification.tables.grid import Grid, GridCell
from leadline.verification.tables.labels import Label, parse_phrase, score_period_match
from leadline.verification.tables.query import answer_question, list_answers
from leadline.verification.tables.question import (
    CHANGE_OPERATIONS,
    EXTREME_OPERATIONS,
    TableOperation,
    TableQuestion,
    find_extreme_word,
    remove_change_words,
)

_EXTREME_PERIOD = re.compile(r"\w+ (?:in|during) (?:fiscal )?(?:FY ?)?\d{4}\W*(?:$|,)", re.I)
_MAX_ROW_PREMISES = 4
_SUBJECT_END = re.compile(r"\b(?:has|had|have|is|was|were|are)\b", re.I)


def compare_trends(
    text: str,
    figures: Sequence[Figure],
    comparisons: Sequence[Comparison],
    question: str,
    grids: Sequence[Grid],
) -> list[Comparison]:
    """Check the direction in "Sales rose", "rose to 135" or "up from 120"."""
    if not grids or any(figure.role is Role.CHANGE for figure in figures):
        return []
    if not figures:
        direction = 0 if find_extreme_word(text) else detect_direction(text)
        periods = parse_phrase(text).periods or parse_phrase(question).periods
        if not parse_phrase(remove_change_words(text)).required_terms:
            text = f"{text} {question}"  # "They were lower" has the question's subject.
        trend = _compare_trend(text, direction, periods, grids) if direction else None
        return [trend] if trend else []
    all_periods = tuple(dict.fromkeys(period for figure in figures for period in figure.periods))
    trends = []
    for figure, comparison in zip(figures, comparisons, strict=True):
        if (
            figure.direction
            and figure.role is not Role.LEVEL
            and comparison.is_match
            and comparison.answer
        ):
            periods = all_periods if len(all_periods) == 2 else figure.periods
            cell = comparison.answer.operands[0]
            subjects = figures[0].text, question, cell.row.name
            found = (
                _compare_trend(f"{subject} {figure.text}", figure.direction, periods, grids)
                for subject in subjects
            )
            related = [t for t in found if t and t.answer and _shares_value(t.answer, cell)]
            best = max(related, key=lambda trend: trend.is_certain, default=None)
            trends.append(best or replace(comparison, is_certain=False))
    return trends


def _shares_value(change: TableAnswer, cell: GridCell) -> bool:
    """Return whether `change` is in the row of `cell` or its balance, and not another series."""
    return any(
        operand is cell or (operand.grid is cell.grid and operand.cell.text == cell.cell.text)
        for operand in change.operands
    )


def is_question_answered(
    expected: TableAnswer | None,
    requested_periods: Sequence[Period],
    figures: Sequence[Figure],
    comparisons: Sequence[Comparison],
    label: Comparison | None,
) -> bool | None:
    """Return whether a claim gives the `expected` answer, or None if that cannot be computed."""
    if expected is None or not expected.is_confident:
        if expected and has_leading_pronoun(figures[0].text if figures else ""):
            # The claim has no subject, and an entailment model reads it with the question.
            found = (c.answer for c in comparisons if c.is_match and c.answer)
            if any(a.text == expected.text for a in found):
                return True
        stated = (period for figure in figures for period in figure.periods)
        is_dated = (
            requested_periods and figures and all(figure.has_local_period for figure in figures)
        )
        if is_dated and not any(
            score_period_match(a, s) for s in stated for a in requested_periods
        ):
            return False
        return None

    def is_stated(quantity: Quantity | None) -> bool:
        return quantity is not None and any(is_same_figure(f.quantity, quantity) for f in figures)

    if expected.labels:
        is_figure = expected.quantity is not None and expected.value == expected.quantity.text
        return bool(label and label.is_match) or (is_figure and is_stated(expected.quantity))
    # A change may be given as a percentage, or as its two ends.
    operations = {
        expected.operation,
        *(CHANGE_OPERATIONS if expected.operation in CHANGE_OPERATIONS else ()),
    }
    answers = (comparison.answer for comparison in comparisons if comparison.is_match)
    if any(a and a.operands == expected.operands and a.operation in operations for a in answers):
        return True
    stated_operands = (is_stated(cell.quantity) for cell in expected.operands)
    if expected.quantity is None:
        return any(stated_operands)
    return is_stated(expected.quantity) or (
        expected.operation is TableOperation.CHANGE and all(stated_operands)
    )


def _compare_trend(
    text: str, direction: int, periods: tuple[Period, ...], grids: Sequence[Grid]
) -> Comparison | None:
    """Check that what `text` names rose (`direction` 1) or fell (-1) over `periods`."""
    stripped_text = remove_change_words(text)
    phrase = replace(parse_phrase(stripped_text), periods=periods)
    answers = list_answers([TableQuestion(TableOperation.CHANGE, stripped_text, phrase)], grids)
    answer = find_balance_change(text, periods, grids) or next(iter(answers), None)
    if answer is None:
        return None
    if get_stated_direction(text, answer) == direction:
        status = QuantityStatus.MATCH
    else:
        status = QuantityStatus.CONFLICT if answer.is_confident else QuantityStatus.ABSENT
    premise = answer.text
    if status is QuantityStatus.MATCH:  # An entailment model does not read a sign as a direction.
        premise += f" It {'rose' if direction > 0 else 'fell'}."
    return Comparison(status, answer.text, None, premise, answer, answer.is_confident)


def compare_label(
    claim: str, question: str, expected: TableAnswer | None, grids: Sequence[Grid]
) -> Comparison | None:
    """Check the row, period or text that `claim` gives as an extreme or as the answer."""
    extreme = find_extreme_word(claim)
    question_terms = parse_phrase(question).terms
    answer = expected
    if extreme and not (expected and expected.operation is extreme[0]):
        answer, question_terms = _compute_extreme(claim, extreme[1], grids)
    if answer is None or not (answer.operation in EXTREME_OPERATIONS or answer.quantity is None):
        return None
    labels = [parse_phrase(label) for label in answer.labels]
    if not labels:
        return None
    phrase = parse_phrase(claim)
    named = [label for label in labels if _is_named(label, phrase)]
    label_terms = frozenset().union(*(label.terms for label in named))
    rivals = _list_rival_labels(answer)
    extra = phrase.remove_terms(question_terms | label_terms)
    if any(label.periods for label in labels):
        is_rival_first = bool(phrase.periods) and not any(
            _is_named(label, Label(periods=phrase.periods[:1])) for label in labels
        )
    else:
        is_rival_first = not named and any(_is_named(rival, extra) for rival in rivals)
    if is_rival_first and answer.is_confident:
        return Comparison(QuantityStatus.CONFLICT, answer.text, None, answer.text, answer, True)
    if not named or is_rival_first:
        return Comparison(QuantityStatus.NONE, premise=answer.text if answer.is_confident else None)
    is_complete = (
        len(named) == len(labels)
        and not extra.required_terms - answer.operands[0].grid.corner.terms
    )
    is_certain = answer.is_confident and is_complete
    return Comparison(QuantityStatus.MATCH, answer.text, None, answer.text, answer, is_certain)


def compare_cell_rank(claim: str, comparisons: Sequence[Comparison]) -> Comparison | None:
    """Check "largest" in "Europe was the largest region, at 40" among the rows of its section."""
    extreme = find_extreme_word(claim)
    answer = next((c.answer for c in comparisons if c.is_match and c.answer), None)
    if extreme is None or answer is None or answer.operation is not TableOperation.LOOKUP:
        return None
    cell, word = answer.operands[0], claim[extreme[1] : extreme[2]]
    if parse_phrase(word).terms <= cell.row.label.terms | cell.column.label.terms:
        return None
    rows = [row for row in cell.grid.rows if row.section == cell.row.section and not row.is_total]
    values = [q.value for row in rows if (q := row.cells[cell.column.index].quantity)]
    if len(values) > 2 and values[-1] == sum(values[:-1]):
        values.pop()  # "Inventories, net" is a total too.
    select = max if extreme[0] is TableOperation.MAXIMUM else min
    if len(values) < 2 or cell.quantity is None or cell.quantity.value != select(values):
        reason = f"The table does not show that {cell.row.name} is the {word}."
        return Comparison(QuantityStatus.ABSENT, reason, answer=answer)
    premise = f"{cell.row.name} is the {word} of the {len(values)} items."
    return Comparison(QuantityStatus.MATCH, premise, premise=premise, answer=answer)


def find_named_text(claim: str, grids: Sequence[Grid]) -> Comparison | None:
    """Render the cells of text that `claim` mentions in the row that it names, as a premise."""
    phrase = parse_phrase(claim)
    rows = [
        row
        for grid in grids
        for row in grid.rows
        if row.label.required_terms and _is_named(row.label, phrase)
    ]
    best = max(rows, key=lambda row: len(row.label.required_terms), default=None)
    cells = [
        cell
        for cell in (best.key_cells if best else ())
        if phrase.required_terms & (cell.label.terms | cell.column.label.terms)
        or (phrase.periods and cell.label.periods)
        or any(_is_named(row.cells[cell.column.index].label, phrase) for row in cell.grid.rows)
    ][:_MAX_ROW_PREMISES]
    if not cells:
        return None
    text = " ".join(render_cell(replace(cell.cell, row=cell.row.name)) for cell in cells)
    answer = TableAnswer(cells[0].cell.text, text, TableOperation.LOOKUP, 0, tuple(cells))
    return Comparison(QuantityStatus.NONE, premise=text, answer=answer)


def _compute_extreme(
    claim: str, start: int, grids: Sequence[Grid]
) -> tuple[TableAnswer | None, frozenset[str]]:
    """Turn "Lyon has the most staff" into a question. Also return that question's terms."""
    subject_end = _SUBJECT_END.search(claim, 0, start)
    subject = parse_phrase(claim[: subject_end.start() if subject_end else start])
    nouns = [c.name for grid in grids for c in grid.columns if c.label.terms & subject.terms][:1]
    predicate = re.split(r"[,;:(]|\b(?:at|with)\s+\W?\d", claim[start:])[0]
    undated = re.sub(r"\b(?:19|20)\d\d\b", "", re.split(r"[,;:(]", claim)[0])
    question = f"Which {''.join(nouns) or 'row'} has the {predicate}"
    # "Sales were highest in 2020" compares years, and "Europe was the largest in 2020" rows.
    is_predicative = not claim[:start].endswith("the ") and _EXTREME_PERIOD.match(claim, start)
    if is_predicative or (subject.periods and not subject.required_terms):
        question = f"Which year {undated}"
    if (answer := answer_question(question, grids)) and answer.is_confident:
        return answer, parse_phrase(question).terms
    return None, frozenset()


def _is_named(label: Label, phrase: Label) -> bool:
    terms = label.required_terms or label.terms
    has_periods = all(any(map(period.contains, phrase.periods)) for period in label.periods)
    return bool(terms or label.periods) and terms <= phrase.terms and has_periods


def _list_rival_labels(answer: TableAnswer) -> list[Label]:
    """Return the other values of the column from which `answer` takes its labels."""
    cell: GridCell = answer.operands[0]
    columns = [c.column.index for c in cell.row.cells if c.cell.text in answer.labels]
    rows = cell.grid.rows
    return [row.cells[columns[0]].label for row in rows] if columns else [row.label for row in rows]
