"""Select the rows that pass the filters of a question, and the column that it measures."""

import re
from collections.abc import Sequence

from leadline.text.dates import Period
from leadline.text.numerals import format_count
from leadline.text.quantities import Quantity
from leadline.verification.tables.answer import TableAnswer
from leadline.verification.tables.grid import Grid, GridCell, GridColumn
from leadline.verification.tables.labels import extract_label_terms, parse_phrase
from leadline.verification.tables.question import (
    EXTREME_OPERATIONS,
    TableOperation,
    TableQuestion,
    is_within_bound,
    scale_threshold,
)
from leadline.verification.tables.selection import DOUBT_FACTOR, score_cell_period

GENERIC_WORDS = "all row entry item line sheet file spreadsheet overall across single among"
_DISTINCT = re.compile(r"\b(?:distinct|different|unique)\b", re.I)
_SUBJECT = re.compile(r"\b(?:which|what)\s+(?!(?:is|was|are|were)\b)(\w+)|^\W*(\w+)", re.I)
_SAMPLE_ROW_COUNT = 50


class RowSelection:
    """The `rows` of a grid that a question selects.

    `measure` is the numeric column that it names, and `subject` the column of "which region".
    """

    def __init__(self, question: TableQuestion, grid: Grid) -> None:
        self._question, self._grid = question, grid
        ignored_terms = extract_label_terms(f"{GENERIC_WORDS} distinct different unique")
        self._phrase = question.phrase.remove_terms(ignored_terms)
        self._matched_terms: set[str] = set()
        self._conditions: list[str] = []
        self._numeric_columns = [column for column in grid.columns if _is_numeric(grid, column)]
        self.rows = [row for row in grid.rows if not row.is_total]
        # After a second header, one column holds several periods.
        self.doubt_count = int(any(row.cells[0].column is not grid.columns[0] for row in grid.rows))
        self.subject = self._find_subject()
        self.measure = self._select_measure()
        for column in grid.columns:
            if column not in self._numeric_columns:
                self._filter_by_text(column)
        self._filter_by_section()
        if question.periods and not (self.measure and self.measure.label.periods):
            self._filter_by_period(question.periods)
        if self.measure and question.threshold:
            self._filter_by_threshold(self.measure, question.threshold)
        self.doubt_count += len(self._conditions) > 1 and " or " in question.text
        self._matched_terms.update(grid.title.terms, grid.document.terms)
        self._matched_terms.update(*(row.total_label.terms for row in self.rows[:1]))
        self._matched_terms.update(*(c.label.terms for c in (self.subject, self.measure) if c))
        self._unmatched_terms = self._phrase.required_terms - self._matched_terms

    @property
    def is_applicable(self) -> bool:
        """Whether the table has rows for the question, and most of its terms."""
        question = self._question
        specific_terms = self._phrase.required_terms - self._grid.document.terms
        if not self.rows or 2 * len(self._unmatched_terms) >= max(len(specific_terms), 1):
            return False
        if question.threshold:
            return self.measure is not None
        # "How many staff" asks for a column's value, not for a count of rows.
        return question.operation is not TableOperation.COUNT or self.measure is None

    def build_answer(
        self, value: str, text: str, cells: list[GridCell], quantity: Quantity | None
    ) -> TableAnswer:
        confidence = DOUBT_FACTOR ** (self.doubt_count + len(self._unmatched_terms))
        operation, unmatched = self._question.operation, self._unmatched_terms
        return TableAnswer(value, text, operation, confidence, tuple(cells), quantity, 1, unmatched)

    def format_scope(self) -> str:
        conditions = f" with {' and '.join(self._conditions)}" if self._conditions else ""
        return format_count(len(self.rows), "row") + conditions

    def _find_subject(self) -> GridColumn | None:
        columns = [column for column in self._grid.columns if column not in self._numeric_columns]
        for match in reversed(list(_SUBJECT.finditer(_DISTINCT.sub("", self._question.text)))):
            terms = parse_phrase(match[1] or match[2]).terms
            if column := next((column for column in columns if terms & column.label.terms), None):
                return column
        return None

    def _select_measure(self) -> GridColumn | None:
        question, terms = self._question, self._phrase.terms
        periods, first_row = question.periods, self._grid.rows[0]
        is_count = question.operation is TableOperation.COUNT and not question.threshold
        is_count |= bool(
            question.operation in EXTREME_OPERATIONS
            and self.subject
            and self.subject.index
            and terms & self._grid.corner.terms
        )
        scores = {}
        for column in self._numeric_columns:
            label = column.label
            if label.periods and periods:
                is_eligible = (
                    len(periods) == 1
                    and score_cell_period(first_row.cells[column.index], periods[0]) == 1
                )
            else:
                is_eligible = not (is_count and label.terms.isdisjoint(terms))
            if is_eligible:
                scores[column] = 2 * len(label.terms & terms) - len(label.required_terms - terms)
        if not scores:
            self.doubt_count += not is_count
            return None
        best = max(scores, key=scores.__getitem__)
        self.doubt_count += list(scores.values()).count(scores[best]) > 1
        self.doubt_count += scores[best] <= 0 and not (best.label.periods and periods)
        self.doubt_count += bool(best.label.required_terms - terms)
        self._matched_terms.update(best.label.terms)
        return best

    def _filter_by_text(self, column: GridColumn) -> None:
        terms = self._phrase.terms - self._matched_terms
        cells = (row.cells[column.index] for row in self._grid.rows)
        labels = {cell.cell.text: cell.label for cell in cells if cell.is_key}
        named = {
            n: label
            for n, label in labels.items()
            if label.required_terms and label.required_terms <= terms
        }
        # "North East" names one value, not also "North" and "East".
        names = [
            n for n in named if not any(named[n].terms < other.terms for other in named.values())
        ]
        if names:
            self.doubt_count += len(names) < len(named) and " and " in self._question.text
            self.rows = [row for row in self.rows if row.cells[column.index].cell.text in names]
            self._conditions.append(f"{column.name} {' or '.join(names)}".strip())
            self._matched_terms.update(column.label.terms, *(named[name].terms for name in names))

    def _filter_by_section(self) -> None:
        sections = {row.section for row in self.rows}
        named = {s for s in sections if s.required_terms and s.required_terms <= self._phrase.terms}
        if named:
            self.rows = [row for row in self.rows if row.section in named]
            self._matched_terms.update(*(section.terms for section in named))
        # Rows of several sections, or with several totals among them, may not be comparable.
        total_count = sum(row.is_total for row in self._grid.rows)
        self.doubt_count += len(named or sections) > 1 or total_count > len(sections)

    def _filter_by_period(self, periods: Sequence[Period]) -> None:
        def has_dates(column: GridColumn) -> bool:
            cells = (row.cells[column.index] for row in self.rows[:_SAMPLE_ROW_COUNT])
            return any(cell.label.periods for cell in cells)

        columns = [c for c in self._grid.columns if c not in self._numeric_columns and has_dates(c)]
        columns = [c for c in columns if c.label.required_terms & self._phrase.terms] or columns
        if not columns:
            self.rows = [
                row
                for row in self.rows
                if all(score_cell_period(row.cells[0], p) == 1 for p in periods)
            ]
            return
        cells = [row.cells[columns[0].index] for row in self.rows]
        # An ambiguous date, or a label that is more than a date, keeps terms.
        self.doubt_count += len(columns) > 1 or any(cell.label.terms for cell in cells)
        self.doubt_count += (
            len(periods) > 1
            and bool(re.search(r"\b(?:between|from)\b", self._question.text, re.I))
            and any(p.month for p in periods)
        )
        self.rows = [
            c.row for c in cells if any(p.contains(q) for p in periods for q in c.label.periods)
        ]
        names = " or ".join(period.format_iso() for period in periods)
        self._conditions.append(f"{columns[0].name} in {names}".strip())
        self._matched_terms.update(columns[0].label.terms)

    def _filter_by_threshold(self, column: GridColumn, threshold: Quantity) -> None:
        cells = [row.cells[column.index] for row in self.rows]
        quantities = {cell: cell.quantity for cell in cells if cell.quantity}
        self.doubt_count += any(cell.is_key for cell in cells)
        threshold, is_guessed = scale_threshold(threshold, quantities.values())
        self.doubt_count += is_guessed
        self.rows = [
            cell.row
            for cell, quantity in quantities.items()
            if is_within_bound(quantity, threshold)
        ]
        self._conditions.append(f"{column.name} {threshold.bound} {threshold.text}")


def _is_numeric(grid: Grid, column: GridColumn) -> bool:
    cells = (row.cells[column.index] for row in grid.rows[:_SAMPLE_ROW_COUNT])
    filled = [cell for cell in cells if any(map(str.isalnum, cell.cell.text))]
    return 2 * sum(cell.quantity is not None for cell in filled) > len(filled)
