"""Answer from the tables among the evidence, by row and column."""

import sys
from dataclasses import replace

from leadline.answering.extractive.findings import Finding, FindingKind
from leadline.answering.extractive.questions import Question, ValueType
from leadline.answering.extractive.subjects import QuestionSubjects
from leadline.answering.extractive.values import has_value_of_type
from leadline.retrieval import CorpusSnapshot, Evidence
from leadline.text.terms import extract_terms
from leadline.verification.tables import TableAnswer, query_tables
from leadline.verification.tables.answer import format_cell_value, format_result
from leadline.verification.tables.labels import parse_phrase
from leadline.verification.tables.question import CHANGE_OPERATIONS, TableOperation

_MAX_DOCUMENTS = 2
_MAX_OTHER_TABLES = 300
_MIN_CONFIDENCE = 0.45
_MIN_REPORT_TABLES = 20
_LAST_EARLY_MONTH = 2
_MAX_CAPTION_TERMS = 5
_PARTIAL_SCOPES = ("segment", "pro forma", "quarterly", "discontinued", "acquisition", "parent")


def find_table_answer(
    question: Question,
    evidence: Evidence,
    subjects: QuestionSubjects,
    snapshot: CorpusSnapshot,
) -> Finding | None:
    """Query the tables in `evidence`, then the other tables of their documents.

    A table that was not retrieved may have a better row, or a rival with the same label.
    """
    passages = sorted(evidence.passages, key=lambda passage: -passage.score)
    retrieved = [x for p in passages for x in snapshot.find_tables(p.source, p.start, p.end)]
    sources = list(dict.fromkeys(table.source for table in retrieved))[:_MAX_DOCUMENTS]
    others = [x for source in sources for x in snapshot.find_tables(source, 0, sys.maxsize)]
    tables = {(x.source, x.table.start): x for x in [*retrieved, *others[:_MAX_OTHER_TABLES]]}
    described = [replace(x, context=subjects.describe_source(x.source)) for x in tables.values()]
    answer = query_tables(question.text, described) if described else None
    if answer is None or not answer.cells or answer.confidence < _MIN_CONFIDENCE:
        return None
    # "Net sales in Germany" is not answered by the total.
    if answer.unmatched_terms & subjects.get_name_terms():
        return None
    if question.is_type_required and not has_value_of_type(answer.text, question.value_type):
        return None
    first = answer.cells[0]
    return Finding(
        FindingKind.TABLE,
        snapshot.get_passage(first.source, first.cell.start, first.cell.end),
        _format_value(answer),
        {"confidence": answer.confidence},
        statement=answer.text,
        cells=answer.cells,
        problem=_find_problem(question, answer, len(others)) or _find_ambiguity(question, answer),
    )


def _format_value(answer: TableAnswer) -> str:
    """Return the value with the scale that the table states, without which it would mislead."""
    if answer.labels or all(cell.cell.scale == 1 for cell in answer.operands):
        return answer.value
    if answer.operation is TableOperation.LOOKUP:
        return "; ".join(format_cell_value(cell.cell) for cell in answer.operands)
    return format_result(answer.quantity) if answer.quantity else answer.value


def _find_ambiguity(question: Question, answer: TableAnswer) -> str | None:
    """Detect cells that have all the terms of `question`, and may still mean something else."""
    phrase, cells = parse_phrase(question.text), answer.operands
    row = cells[0].row
    is_lookup = answer.operation is TableOperation.LOOKUP
    is_change = answer.operation in CHANGE_OPERATIONS
    # A row such as "Total" or "Ending balance" is named by its section alone.
    if (is_lookup or is_change) and not row.label.required_terms:
        terms = row.section.required_terms
        if 2 * len(terms & phrase.terms) < len(terms):
            return "The row is the total of a section that the question does not name."
    caption_terms = phrase.required_terms & cells[0].grid.title.terms
    for cell in cells:
        caption_terms -= cell.row.label.terms | cell.row.section.terms | cell.column.label.terms
    if len(caption_terms) > _MAX_CAPTION_TERMS:
        return "The question matches the table's caption more than its row and column."
    if is_change and all(cell.quantity and cell.quantity.value < 0 for cell in cells):
        return "Both cells are negative, so the direction of the change depends on convention."
    years = {period.year for period in phrase.periods if not period.month}
    if any(
        period.year in years and period.day and (period.month or 12) <= _LAST_EARLY_MONTH
        for cell in cells
        for period in cell.column.label.periods
    ):
        return "The column's year ends in January or February, so either year may name it."
    return None


def _find_problem(question: Question, answer: TableAnswer, table_count: int) -> str | None:
    if not answer.is_confident:
        return "The row or column matches the question in part."
    is_date = has_value_of_type(answer.value, ValueType.DATE)
    if question.value_type is ValueType.DATE and answer.quantity and not is_date:
        return "The question asks for a date, and the cell has a quantity."
    if question.value_type is ValueType.NUMBER and is_date and not answer.quantity:
        return "The question asks for a quantity, and the cell has a date."
    if table_count < _MIN_REPORT_TABLES:
        return None
    # In a long report, the same row label recurs for each part of the company and of the year.
    grids = [cell.grid for cell in answer.operands if not cell.grid.is_statement]
    terms = {term for grid in grids for term in grid.title.terms | grid.introduction.terms}
    asked_terms = extract_terms(question.text)
    for scope in _PARTIAL_SCOPES:
        if (term := extract_terms(scope)[-1]) in terms and term not in asked_terms:
            return f"The table is introduced with “{scope}”, so it may cover only a part."
    return None
