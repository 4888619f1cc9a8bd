"""Answer a question from tables, exactly."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from leadline.core.source_table import SourceTable
from leadline.text.units import QuantityKind
from leadline.verification.tables.aggregation import aggregate_rows
from leadline.verification.tables.answer import TableAnswer
from leadline.verification.tables.arithmetic import compute_between_cells
from leadline.verification.tables.grid import Grid, build_grids, mark_identifiers
from leadline.verification.tables.question import (
    MAX_QUESTION_CHARACTERS,
    TableOperation,
    TableQuestion,
    parse_questions,
)
from leadline.verification.tables.selection import DOUBT_FACTOR

_MIN_ANSWER_CONFIDENCE = 0.3
_PERCENT_OPERATIONS = TableOperation.SHARE, TableOperation.PERCENT_CHANGE
_EXPLANATION = re.compile(
    r"\bwhy\b|\bhow (?:is|are|was|were)\b|\bwhat (?:caused|drove|led)\b", re.I
)
_EXPLICIT_SUM = re.compile(r"\b(?:sum|combined|together|altogether|both|in total)\b", re.I)


def query_tables(
    question: str, tables: Sequence[SourceTable], *, context: str = ""
) -> TableAnswer | None:
    """Look up or compute the answer to `question` from the cells of `tables`.

    Args:
        question: A question of at most MAX_QUESTION_CHARACTERS characters.
        tables: The candidate tables, best first.
        context: What is true of each table that has no `context` of its own, such as the company.

    Returns:
        The most confident answer, or None if no table has the row and period that are asked for.
    """
    return answer_question(question, build_grids(tables, context))


def list_answers(readings: Iterable[TableQuestion], grids: Sequence[Grid]) -> list[TableAnswer]:
    """Return the answers to the `readings` of one question, the most confident first."""
    answers: list[TableAnswer] = []
    for reading in readings:
        # A total that the table states outranks one computed from its rows.
        is_stated = any(answer.is_confident for answer in answers)
        answers += compute_between_cells(reading, grids)
        if not is_stated:
            answers += [answer for grid in grids for answer in aggregate_rows(reading, grid)]
    return sorted(
        answers, key=lambda answer: (answer.confidence, -len(answer.unmatched_terms)), reverse=True
    )


def _is_amount_lookup(answer: TableAnswer) -> bool:
    """Return whether `answer` is a sum of money, which does not answer "what share"."""
    is_money = answer.quantity is not None and answer.quantity.kind is QuantityKind.MONEY
    return is_money and answer.operation is TableOperation.LOOKUP


def answer_question(question: str, grids: Sequence[Grid]) -> TableAnswer | None:
    if not grids or len(question) > MAX_QUESTION_CHARACTERS or _EXPLANATION.search(question):
        return None
    readings = parse_questions(mark_identifiers(question, grids))
    answers = list_answers(readings, grids)
    if any(reading.operation in _PERCENT_OPERATIONS for reading in readings):
        answers = [answer for answer in answers if not _is_amount_lookup(answer)]
    computed = [a for a in answers if a.is_confident and a.operation is not TableOperation.LOOKUP]
    if not computed:
        return next((a for a in answers if a.confidence >= _MIN_ANSWER_CONFIDENCE), None)
    if answers[0].operation is TableOperation.LOOKUP:
        cells = answers[0].operands
        is_stated_total = cells[0].row.is_total and not _EXPLICIT_SUM.search(question)
        if len(cells) == 1 or (computed[0].operation is TableOperation.SUM and is_stated_total):
            return answers[0]
    is_unique = len({answer.value for answer in computed}) == 1
    return computed[0] if is_unique else replace(computed[0], confidence=DOUBT_FACTOR)
