"""Measure table queries and the exact check, with no model.

Queries are asked of TAT-QA and of the filings. The check gets each TAT-QA figure as a claim, right
and perturbed, and the scripted replies over tables.
"""

import argparse
import ast
import operator
import random
import re
from collections import defaultdict

from benchmarks.answers.table_sets import is_answer_correct, load_cases, parse_number
from benchmarks.data.loading import load_filing_questions, load_replies
from benchmarks.documents.tables import format_share
from benchmarks.retrieval.sets import DATA
from leadline.core.source_table import read_source_tables
from leadline.documents import read_document
from leadline.text.segmentation import split_sentences
from leadline.verification.quantities import QuantityStatus, check_quantities
from leadline.verification.tables import query_tables

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_QUESTION = re.compile(r"(?:what|how much) (is|was|were|are) (.+?)\W*$", re.I)
_OPERAND = re.compile(r"\d[\d,]*\.?\d*")
_OTHER_SCALES = {"thousand": "million", "million": "thousand", "billion": "million"}


class Tally:
    """Outcomes by measure and document, since the questions of one document are correlated."""

    def __init__(self):
        self._outcomes = defaultdict(lambda: defaultdict(list))

    def add_outcome(self, measure, document, outcome):
        self._outcomes[measure][document].append(bool(outcome))

    def add_answer(self, name, document, answer, is_correct):
        is_confident = bool(answer and answer.is_confident)
        self.add_outcome(f"{name}: right", document, is_correct)
        if is_confident:
            self.add_outcome(f"{name}: confident answers that are right", document, is_correct)
        if is_correct:
            self.add_outcome(f"{name}: right answers that are confident", document, is_confident)

    def add_checks(self, name, document, checks):
        statuses = {check.status for check in checks}
        answered = {check.answers_question for check in checks}
        is_passed = statuses <= {QuantityStatus.MATCH, QuantityStatus.NONE} and (
            True in answered or False not in answered
        )
        self.add_outcome(f"{name}: pass", document, is_passed)
        self.add_outcome(f"{name}: decisive", document, all(check.is_decisive for check in checks))
        self.add_outcome(f"{name}: conflict", document, QuantityStatus.CONFLICT in statuses)
        return is_passed

    def print_shares(self):
        for measure, documents in sorted(self._outcomes.items()):
            clusters = list(documents.values())
            print(f"{measure}: {format_share(clusters)}, n={sum(map(len, clusters))}")


def evaluate_expression(node):
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), operand):
            return -evaluate_expression(operand)
        case ast.BinOp(left, operation, right):
            return _OPERATORS[type(operation)](
                evaluate_expression(left), evaluate_expression(right)
            )
    raise ValueError(f"Unsupported expression: {ast.dump(node)}")


def derive_from_other_row(case, value, rng):
    """Repeat the labelled derivation, or lookup, on the same columns of another row."""
    derivation = case.record["derivation"] or str(abs(value))
    operands = {parse_number(text) for text in _OPERAND.findall(derivation)}
    rows = [[abs(parse_number(cell) or 0) for cell in row[1:]] for row in case.rows]
    own_row = max(rows, key=lambda row: len(operands.intersection(row)))
    other_rows = [row for row in rows if all(row) and operands.isdisjoint(row)]
    if not other_rows:
        return None
    substitutes = dict(zip(own_row, rng.choice(other_rows), strict=True))
    text = _OPERAND.sub(
        lambda m: str(substitutes.get(parse_number(m[0]), parse_number(m[0]))), derivation
    )
    text = re.sub(r"[$%\s]", "", text).replace("[", "(").replace("]", ")")
    try:
        result = evaluate_expression(ast.parse(text, mode="eval").body)
    except SyntaxError, ValueError, ZeroDivisionError, KeyError:
        return None
    return result * (100 if case.record["scale"] == "percent" and "/" in text else 1)


def iter_claim_values(case, rng):
    """Yield the kind, value and scale of the labelled answer, and of each perturbation."""
    answer, scale = case.record["answer"], case.record["scale"]
    value = parse_number(answer[0]) if case.kind == "lookup" else float(answer)
    yield "right", value, scale
    if abs(value) < 0.1:  # Two decimals could not show the perturbation.
        return
    yield "other value", value * rng.choice((0.8, 0.9, 1.1, 1.2)), scale
    if "differen" not in case.record["question"]:  # A difference has no agreed sign.
        yield "opposite sign", -value, scale
    if scale in _OTHER_SCALES:
        yield "other scale", value, _OTHER_SCALES[scale]
    if (other := derive_from_other_row(case, value, rng)) and abs(abs(other) - abs(value)) > 0.02:
        yield "other row", other, scale


def format_claim(question, value, scale):
    """Turn "What is X?" into "X is 5 million.", or else give the figure alone."""
    figure = f"{value:,.2f}".rstrip("0").rstrip(".") + {"percent": "%", "": ""}.get(
        scale, f" {scale}"
    )
    match = _QUESTION.match(question.strip())
    return f"{match[2]} {match[1]} {figure}." if match else figure


def measure_tatqa(tally, cases, is_verbose):
    rng = random.Random(0)
    for case in cases:
        question, document = case.record["question"], case.record["doc"]
        answer = query_tables(question, case.tables)
        is_correct = bool(answer) and is_answer_correct(case, answer.value)
        if case.kind == "text":
            tally.add_outcome("TAT-QA text: confident", document, answer and answer.is_confident)
            continue
        tally.add_answer(f"TAT-QA {case.kind}", document, answer, is_correct)
        if case.kind not in ("lookup", "arithmetic"):
            continue
        for kind, value, scale in iter_claim_values(case, rng):
            claim = format_claim(question, value, scale)
            check = check_quantities(claim, case.paragraphs, question=question, tables=case.tables)
            name = f"TAT-QA {case.kind} claims, {'right' if kind == 'right' else 'perturbed'}"
            if tally.add_checks(name, document, [check]) != (kind == "right") and is_verbose:
                print(kind, claim, check.status, check.reason[-160:], sep=" | ")


def measure_filings(tally, part):
    """Ask each question of every table in its filings; an unanswerable one, of all filings."""
    questions, tables = load_filing_questions(DATA, part), {}
    for source in sorted({source for question in questions for source in question.sources}):
        document = read_document(source.name, source.read_bytes())
        tables[source] = read_source_tables(source.name, document.tables, document.text)
    for question in questions:
        candidates = [table for source in question.sources or tables for table in tables[source]]
        answer = query_tables(question.question, candidates)
        is_correct = bool(answer) and any(
            is_figure_equal(answer.value, a) for a in question.answers
        )
        if question.answers:
            kind = {"line_item": "lookup", "analyst_term": "lookup", "prose": "prose"}.get(
                question.kind, "derived"
            )
            tally.add_answer(f"Filings {kind}", question.id, answer, is_correct)
        else:
            tally.add_outcome(
                "Filings unanswerable: confident", question.id, answer and answer.is_confident
            )
        if answer and answer.is_confident:
            tally.add_outcome("Filings: confident answers that are right", question.id, is_correct)


def is_figure_equal(value, label):
    """Compare magnitudes at the label's precision: a statement prints an outflow as negative."""
    actual, digits = parse_number(value), _OPERAND.search(label)
    if actual is None or digits is None:
        return False
    return abs(abs(actual) - parse_number(digits[0])) <= 0.51 * 10 ** -len(
        digits[0].partition(".")[2]
    )


def measure_replies(tally, part):
    for reply in load_replies(DATA, part):
        document = read_document("report.md", reply.excerpt.encode())
        edges = [0, *(edge for t in document.tables for edge in (t.start, t.end)), None]
        prose = [
            document.text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)
        ]
        if tables := read_source_tables(document.source, document.tables, document.text):
            checks = [
                check_quantities(claim, prose, question=reply.question, tables=tables)
                for claim in split_sentences(reply.reply)
            ]
            tally.add_checks(
                f"Table replies, {'right' if reply.is_supported else 'wrong'}",
                reply.document_id,
                checks,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=("tuning", "test"), default="tuning")
    parser.add_argument("--verbose", action="store_true", help="print each misjudged TAT-QA claim")
    arguments = parser.parse_args()
    tally = Tally()
    measure_tatqa(
        tally, load_cases("test" if arguments.part == "test" else "tune"), arguments.verbose
    )
    measure_filings(tally, arguments.part)
    measure_replies(tally, arguments.part)
    tally.print_shares()


if __name__ == "__main__":
    main()
