"""The sets that measure `ask` with no model named, and the rules that grade an answer.

A quarter of each sample is unanswerable, and only `not_found` answers such a question. For the
others, the rule depends on the label:

    sentence  The answer, which is one sentence, contains the labeled answer (XQuAD, Natural
              Questions, TAT-QA's text). This is the rule by which 0.2.0 was measured.
    value     `value` contains the labeled answer (table cells, filings and deals), and no
              value that was superseded.
    clause    The first citation overlaps a labeled clause (CUAD). A date, period, law or name that
              the clause states must be in `value`, and a yes-or-no question must get "Yes".

Where the label and `value` are each one quantity, they are compared as numbers and not as words:
"148,599 thousand" matches "$148.6 million", and "5.6" does not match "5".
"""

import gzip
import json
import random
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from benchmarks.answers import sets
from benchmarks.data.loading import load_deals, load_filing_questions, read_documents
from benchmarks.retrieval import sets as retrieval_sets
from benchmarks.retrieval.sets import DATA
from leadline.text.quantities import find_quantities

_UNANSWERABLE_PERIOD = 4
_NQ_CORPUS_SIZE = 300
_MAX_QUANTITY_LABEL_WORDS = 5
_DATA_PARTS = {"tuning": "tuning", "held-out": "test"}
_CUAD_YES_NO = re.compile(r": (?:Is|Does|Can|Are)\b")


@dataclass(frozen=True)
class ReaderCase:
    """A question about `paths`. Each of `answers` lists the parts of one accepted answer."""

    id: str
    question: str
    paths: tuple[Path, ...]
    rule: Literal["sentence", "value", "clause"]
    answers: list[list[str]]
    spans: tuple[tuple[int, int], ...] = ()
    rejected_values: tuple[str, ...] = ()

    @property
    def is_answerable(self):
        return bool(self.answers or self.spans)


def load_cases(name, part, directory, count):
    """Return `count` cases of set `name`, whose files are written under `directory`.

    `part` is tuning or held-out. A smaller sample is a prefix of a larger one.
    """
    cases = list(_GENERATORS[name](part, Path(directory, part)))
    random.Random(0).shuffle(cases)
    if len(cases) <= count:  # The filings and the deals are small, and have that share already.
        return cases
    answerable = (case for case in cases if case.is_answerable)
    unanswerable = (case for case in cases if not case.is_answerable)
    pools = [unanswerable if n % _UNANSWERABLE_PERIOD == 3 else answerable for n in range(count)]
    sample = []
    while pools and (case := next(pools.pop(0), None)):
        sample.append(case)
    return sample


def grade_answer(case, answer):
    """Return whether `answer`, which has `status`, `answer`, `value` and `citations`, is right."""
    if not case.is_answerable:
        # "No" says that a contract lacks a clause as well as "not found" does.
        return answer.status == "not_found" or (case.rule == "clause" and answer.value == "No")
    if answer.status != "answered":
        return False
    if case.rule == "sentence":
        return sets.contains_answer(answer.answer, case.answers) or any(
            compare_quantities(answer.value or "", parts) for parts in case.answers
        )
    if case.answers and not any(match_value(answer.value or "", x) for x in case.answers):
        return False
    if sets.contains_answer(answer.value or "", [[value] for value in case.rejected_values]):
        return False
    return case.rule == "value" or any(
        start < citation.end and citation.start < end
        for citation in answer.citations[:1]
        for start, end in case.spans
    )


def match_value(value, label_parts):
    is_equal = compare_quantities(value, label_parts)
    return sets.contains_answer(value, [label_parts]) if is_equal is None else is_equal


def compare_quantities(value, label_parts):
    """Return whether `value` rounds to the label, or None unless each is one quantity.

    A label without a scale is in its table's scale. Signs are ignored, as in the match by words.
    """
    label = " ".join(label_parts)
    found = find_quantities(value), find_quantities(label)
    if len(label.split()) > _MAX_QUANTITY_LABEL_WORDS or any(len(x) != 1 for x in found):
        return None
    [actual], [expected] = found
    if actual.unit and expected.unit and actual.unit != expected.unit:
        return None
    magnitudes = {
        abs(actual.value),
        abs(actual.value) / (actual.scale if expected.scale == 1 else 1),
    }
    if abs(expected.value) in magnitudes:
        return True
    is_rounded = expected.scale > 1 or expected.resolution < 1
    return is_rounded and 2 * abs(abs(actual.value) - abs(expected.value)) <= expected.resolution


def grade_value(case, answer):
    """Grade more strictly: `value` must also contain the labeled answer, or be a part of it."""
    if not (is_right := grade_answer(case, answer)) or case.rule != "sentence" or not case.answers:
        return is_right
    return bool(answer.value) and (
        any(match_value(answer.value, parts) for parts in case.answers)
        or any(sets.contains_answer(" ".join(parts), [[answer.value]]) for parts in case.answers)
    )


def _iter_xquad(part, directory):
    """Remove each article's last paragraph, so that its questions have no answer."""
    dataset = retrieval_sets.load_set("xquad_en", part)
    files = {row["doc"] for row in dataset.questions}
    texts = {file: dataset.texts[file].rstrip().rpartition("\n\n")[0] for file in files}
    paths = (sets.Group("xquad", texts, []).write_files(directory),)
    for row in dataset.questions:
        answers = [[answer] for answer in row["answers"]]
        if row["spans"][0][1] <= len(texts[row["doc"]]):
            yield ReaderCase(row["id"], row["question"], paths, "sentence", answers)
        elif not sets.contains_answer(texts[row["doc"]], answers):
            yield ReaderCase(row["id"], row["question"], paths, "sentence", [])


def _iter_nq(part, directory):
    """Leave out the passages of some questions."""
    rows = sets.read_rows("nq_oracle")[part == "held-out" :: 2]
    text = "\n\n".join(f"# {row['title']}\n\n{row['passage']}" for row in rows[:_NQ_CORPUS_SIZE])
    paths = (sets.Group("nq", {"passages.md": text}, []).write_files(directory),)
    for index, row in enumerate(rows):
        answers = [[answer] for answer in row["answers"]] if index < _NQ_CORPUS_SIZE else []
        if answers or f"# {row['title']}\n" not in text:
            yield ReaderCase(row["id"], row["question"], paths, "sentence", answers)


def _iter_cuad(part, directory):
    dataset = retrieval_sets.load_set("cuad", part)
    root = dataset.write_files(directory)
    files = {row["id"]: row["doc"] for row in dataset.questions}
    file_by_document = {
        row["doc"]: files[row["id"]] for row in sets.read_rows("cuad") if row["id"] in files
    }
    for row in dataset.questions:
        values = sets.extract_cuad_values(row, dataset.texts[row["doc"]])
        values = ["Yes"] if _CUAD_YES_NO.search(row["question"]) else values
        answers, spans = [values] if values else [], tuple(map(tuple, row["spans"]))
        yield ReaderCase(row["id"], row["question"], (root / row["doc"],), "clause", answers, spans)
    for row in sets.read_rows("cuad", "unanswerable.jsonl"):
        if file := file_by_document.get(row["doc"]):
            yield ReaderCase(row["id"], row["question"], (root / file,), "clause", [])


def _iter_tatqa(part, directory):
    """Yield the questions with one span as their answer, and ask each of another report too."""
    reports = list(read_documents(DATA, "tatqa").items())[part == "held-out" :: 2]
    with gzip.open(DATA / "tatqa/questions.jsonl.gz", "rt", encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    texts = {f"{name}.md": text for name, text in reports}
    root = sets.Group("tatqa", texts, []).write_files(directory)
    files = list(texts)
    next_files = dict(zip(files, [*files[1:], files[0]], strict=True))
    for row in rows:
        if row["answer_type"] != "span" or (file := f"{row['doc']}.md") not in texts:
            continue
        rule = "sentence" if row["answer_from"] == "text" else "value"
        yield ReaderCase(row["id"], row["question"], (root / file,), rule, [row["answer"]])
        if not sets.contains_answer(texts[other := next_files[file]], [row["answer"]]):
            yield ReaderCase(f"{row['id']}-none", row["question"], (root / other,), rule, [])


def _iter_filings(part, directory):
    """Ask over all six filings. A cell may leave its scale to the table's heading."""
    for row in load_filing_questions(DATA, _DATA_PARTS[part]):
        answers = [*row.answers, *(answer.removesuffix(" million") for answer in row.answers[:1])]
        yield ReaderCase(row.id, row.question, (DATA / "filings",), "value", [[x] for x in answers])


def _iter_deals(part, directory):
    """Hold out every other test deal. The rest were read in development, so they are for tuning."""
    deals = load_deals("test")
    for deal in deals[::2] if part == "held-out" else [*load_deals("tuning"), *deals[1::2]]:
        for row in deal.questions:
            answers, rejected = [[x] for x in row.answers], row.superseded_values + row.draft_values
            yield ReaderCase(
                row.id, row.question, (deal.directory,), "value", answers, (), rejected
            )


_GENERATORS = {
    "xquad": _iter_xquad,
    "nq": _iter_nq,
    "cuad": _iter_cuad,
    "tatqa": _iter_tatqa,
    "filings": _iter_filings,
    "deals": _iter_deals,
}
SETS = tuple(_GENERATORS)
