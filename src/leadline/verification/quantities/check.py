"""Check every quantity and date of one claim against prose and tables."""

import re
from collections.abc import Sequence
from dataclasses import replace

from leadline.core.source_table import SourceTable
from leadline.text.dates import DateMention, find_dates
from leadline.text.languages import ENGLISH, detect_language
from leadline.text.quantities import Quantity, detect_decimal_mark
from leadline.verification.hypotheses import is_yes_no_question
from leadline.verification.quantities.cells import compare_with_cells
from leadline.verification.quantities.comparison import is_same_figure
from leadline.verification.quantities.figures import (
    Figure,
    Role,
    find_stated_quantities,
    has_change_word,
    mask_linking_verbs,
    parse_figures,
)
from leadline.verification.quantities.label_numbers import select_figure_quantities
from leadline.verification.quantities.prose import ProseEvidence
from leadline.verification.quantities.relations import (
    compare_cell_rank,
    compare_label,
    compare_trends,
    find_named_text,
    is_question_answered,
)
from leadline.verification.quantities.results import Comparison, QuantityCheck, QuantityStatus
from leadline.verification.quantities.roll_forwards import find_balance_answer
from leadline.verification.quantities.scales import has_other_currency, infer_scales
from leadline.verification.quantities.shares import find_share_answer
from leadline.verification.tables.answer import MAX_CITED_CELLS, TableAnswer
from leadline.verification.tables.grid import Grid, build_grids, mark_identifiers
from leadline.verification.tables.labels import parse_phrase
from leadline.verification.tables.query import answer_question
from leadline.verification.tables.question import (
    MAX_QUESTION_CHARACTERS,
    find_extreme_word,
    mask_year_count,
    remove_change_words,
)
from leadline.verification.tables.selection import is_cell_of_period

MAX_CLAIM_QUANTITIES = 24
MAX_CLAIM_CHARACTERS = 4000
# Labels never account for these, although they are stop words.
_MODAL_WORDS = re.compile(r"\b(?:can|could|should|will|would|if)\b|\?", re.I)
_NOTHING = Comparison(QuantityStatus.NONE)
_SEVERITY = (
    QuantityStatus.CONFLICT,
    QuantityStatus.ABSENT,
    QuantityStatus.MATCH,
    QuantityStatus.NONE,
)


def check_quantities(
    claim: str,
    evidence: Sequence[str],
    *,
    question: str = "",
    tables: Sequence[SourceTable] = (),
    context: str = "",
) -> QuantityCheck:
    """Compare each quantity and date of `claim` with the evidence, and recompute derived ones.

    Args:
        claim: One sentence, without citation markers.
        evidence: Sentences of prose, without the rows of `tables`.
        question: The question that `claim` answers, which supplies what the claim leaves out.
        tables: The whole tables that the evidence touches.
        context: What holds for the whole document, such as its path, parties and fiscal year.

    Returns:
        The worst result of any quantity or date. A claim of more than MAX_CLAIM_CHARACTERS
        characters or MAX_CLAIM_QUANTITIES quantities is ABSENT.
    """
    prose = ProseEvidence(evidence, context)
    is_english = detect_language(claim) == ENGLISH and len(claim.split()) > 3
    decimal_mark = detect_decimal_mark(claim) or ("." if is_english else prose.decimal_mark)
    quantities = find_stated_quantities(mask_year_count(claim[:MAX_CLAIM_CHARACTERS]), decimal_mark)
    if len(claim) > MAX_CLAIM_CHARACTERS or len(quantities) > MAX_CLAIM_QUANTITIES:
        limits = f"{MAX_CLAIM_CHARACTERS:,} characters or {MAX_CLAIM_QUANTITIES} quantities"
        reason = f"A claim of more than {limits} is not checked."
        return QuantityCheck(QuantityStatus.ABSENT, reason, claim)
    question = question if len(question) <= MAX_QUESTION_CHARACTERS else ""
    premises: tuple[str, ...] = ()
    tables = infer_scales(tables)
    if grids := build_grids(tables, context):
        checker = _ClaimChecker(claim, question, prose, grids, tables)
        check = checker.check_claim(select_figure_quantities(claim, question, quantities, grids))
        if check.cells:
            return check
        premises = check.premises
    # The claim is not about the tables, so none of its numbers is a label.
    check = _ClaimChecker(claim, question, prose, [], []).check_claim(quantities)
    return replace(check, premises=tuple(dict.fromkeys(check.premises + premises)))


class _ClaimChecker:
    def __init__(
        self,
        claim: str,
        question: str,
        prose: ProseEvidence,
        grids: list[Grid],
        tables: Sequence[SourceTable],
    ) -> None:
        self._tables = tables
        self._claim, self._prose, self._grids = claim, prose, grids
        self._text = mask_linking_verbs(mask_year_count(mark_identifiers(claim, grids)))
        self._question = mark_identifiers(question, grids)
        self._question_phrase = parse_phrase(self._question)
        self._expected = answer_question(question, grids) if question else None

    def check_claim(self, quantities: list[Quantity]) -> QuantityCheck:
        text, grids, default_periods = self._text, self._grids, self._question_phrase.periods
        label = compare_label(text, self._question, self._expected, grids) if grids else None
        if label and label.is_match and (extreme := find_extreme_word(text)):
            # With its extreme checked, "Lyon has the most staff, 48" is a lookup.
            text = text[: extreme[1]].ljust(extreme[2]) + text[extreme[2] :]
        figures = parse_figures(text, quantities, default_periods)
        comparisons = [self._compare_figure(figure, figures[0].text) for figure in figures]
        comparisons = _accept_operands(figures, comparisons)
        relations = compare_trends(text, figures, comparisons, self._question, grids)
        if not (label and label.answer):
            relation = (
                compare_cell_rank(text, comparisons) if figures else find_named_text(text, grids)
            )
            relations += [relation] if relation else []
        if label and label.answer and figures:  # The figures account for the other words.
            label = replace(label, is_certain=label.answer.is_confident)
        results = [*comparisons, *relations, *([label] if label else [])]
        answers = [result.answer for result in results if result.answer]
        mentions = [
            mention
            for mention in find_dates(text, day_first=self._prose.day_first)
            if not any(q.start < mention.end and mention.start < q.end for q in quantities)
        ]
        dates = [self._compare_date(mention, answers) for mention in mentions]
        worst = min([*results, *dates, _NOTHING], key=lambda r: _SEVERITY.index(r.status))
        answers_question = is_question_answered(
            self._find_expected_answer(figures), default_periods, figures, comparisons, label
        )
        if not figures and is_yes_no_question(self._question):
            answers_question = None
        checked = [result for result in results if result.status is not QuantityStatus.NONE]
        is_exact = bool(checked) and all(result.answer and result.is_certain for result in checked)
        is_asserted = answers_question is not False and not _MODAL_WORDS.search(text)
        cited = [worst.answer] if worst.answer and not worst.is_match else answers
        cells = dict.fromkeys(cell for answer in cited for cell in answer.cells)
        return QuantityCheck(
            status=worst.status,
            reason=worst.reason,
            aligned_claim=_respell_claim(
                self._claim, [*quantities, *mentions], comparisons + dates
            ),
            cells=tuple(cells)[:MAX_CITED_CELLS],
            premises=_list_premises(text, results),
            is_decisive=worst.is_match and is_exact and is_asserted,
            answers_question=answers_question,
        )

    def _find_expected_answer(self, figures: Sequence[Figure]) -> TableAnswer | None:
        """Answer the question, also with a balance or a share of a total that it does not name."""
        if not (figures and self._question):
            return self._expected
        question, phrase = self._question, self._question_phrase
        role = Role.CHANGE if has_change_word(question) else Role.LEVEL
        asked = Figure(figures[0].quantity, question, phrase, role, 0, 0, phrase.periods, True)
        answers = (
            find_balance_answer(asked, "", self._grids),
            self._expected,
            find_share_answer(asked, "", self._grids),
        )
        return next((a for a in answers if a and a.is_confident), self._expected)

    def _compare_figure(self, figure: Figure, subject: str) -> Comparison:
        in_table = (
            compare_with_cells(figure, subject, self._question, self._grids)
            if self._grids
            else None
        )
        if in_table and in_table.is_match and self._has_other_currency(figure, in_table):
            reason = f"The text around the table has another currency than {figure.quantity.text}."
            return replace(in_table, status=QuantityStatus.ABSENT, reason=reason)
        if in_table and (in_table.is_match or in_table.has_wrong_sign):
            return in_table
        phrases = (
            parse_phrase(remove_change_words(t)) for t in (figure.text, subject, self._question)
        )
        terms = next((p.required_terms for p in phrases if p.required_terms), frozenset[str]())
        in_prose = self._prose.compare_figure(figure, terms, f"{self._question} {self._claim}")
        if in_table is None:
            return in_prose
        # Prose may state a figure that the table lacks, but cannot move one between its cells.
        is_refuted = in_table.status is QuantityStatus.CONFLICT and in_table.is_certain
        if is_refuted and (not in_prose.is_certain or _is_in_table(figure.quantity, in_table)):
            return in_table
        return in_prose if in_prose.is_match else in_table

    def _has_other_currency(self, figure: Figure, comparison: Comparison) -> bool:
        """Return whether the matched cell shows no currency, and its document shows another."""
        cell = comparison.answer.operands[0] if comparison.answer else None
        if cell is None or cell.grid.currency or (cell.quantity and cell.quantity.unit):
            return False
        tables = [table for table in self._tables if table.source == cell.grid.source]
        return has_other_currency(figure.quantity, tables)

    def _compare_date(self, mention: DateMention, answers: list[TableAnswer]) -> Comparison:
        cells = [cell for answer in answers for cell in answer.operands[:MAX_CITED_CELLS]]
        for period in parse_phrase(mention.text).periods if mention.period else ():
            if any(is_cell_of_period(cell, period) for cell in cells):
                return Comparison(QuantityStatus.MATCH)
        terms = parse_phrase(self._claim).required_terms or self._question_phrase.required_terms
        return self._prose.compare_date(mention, terms)


def _list_premises(claim: str, results: Sequence[Comparison]) -> tuple[str, ...]:
    """Return the premises of `results`, after each title that has a term which they lack."""
    premises = [result.premise for result in results if result.premise]
    missing = parse_phrase(claim).required_terms - parse_phrase(" ".join(premises)).terms
    cells = (result.answer.operands[0] for result in results if result.answer and result.premise)
    titles = [c.cell.title for c in cells if c.cell.title and missing & c.grid.title.terms]
    return tuple(dict.fromkeys(titles + premises))


def _accept_operands(figures: list[Figure], comparisons: list[Comparison]) -> list[Comparison]:
    """Accept the figures that only show the working, as in "44.1 - 56.7 = -12.6"."""
    operands = [
        (cell.quantity, comparison)
        for comparison in comparisons
        if comparison.is_match and comparison.answer and len(comparison.answer.operands) > 1
        for cell in comparison.answer.operands[:MAX_CITED_CELLS]
        if cell.quantity
    ]
    accepted = list(comparisons)
    for index, (figure, comparison) in enumerate(zip(figures, comparisons, strict=True)):
        names_cell = (
            comparison.answer
            and len(comparison.answer.operands) == 1
            and figure.phrase.required_terms
        )
        if (
            comparison.is_match
            or names_cell
            or figure.has_local_period
            or figure.role in (Role.START, Role.END)
        ):
            continue
        for quantity, derived in operands:
            if is_same_figure(figure.quantity, quantity):
                accepted[index] = replace(derived, spelling=None, is_certain=False)
    return accepted


def _is_in_table(claimed: Quantity, comparison: Comparison) -> bool:
    rows = comparison.answer.operands[0].grid.rows if comparison.answer else []
    quantities = (cell.quantity for row in rows for cell in row.cells)
    return any(quantity and is_same_figure(claimed, quantity) for quantity in quantities)


def _respell_claim(
    claim: str, spans: Sequence[Quantity | DateMention], comparisons: Sequence[Comparison]
) -> str:
    pairs = sorted(zip(spans, comparisons, strict=True), key=lambda pair: -pair[0].start)
    for span, comparison in pairs:
        if comparison.spelling:
            claim = claim[: span.start] + " ".join(comparison.spelling.split()) + claim[span.end :]
    return claim
