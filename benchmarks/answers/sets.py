"""The question sets, their documents, and answer scoring."""

import json
import random
import re
import string
import unicodedata
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from benchmarks.retrieval import sets as retrieval_sets
from benchmarks.retrieval.sets import DATA

# A set named ..._none holds questions that its files do not answer.
SETS = ("xquad_en", "nq_oracle", "cuad", "xquad_none", "nq_none", "cuad_none")
# The categories of CUAD whose answer is a name, date, place or period, and so can be scored.
_CUAD_VALUES = {
    "Governing Law": r"laws? (?:of|in) (?:the )?(?:(?i:state|commonwealth|province) of )?"
    r"((?:[A-Z][A-Za-z']+ ?(?:of (?=Col))?){1,3})",
    "Agreement Date": r"(?s)^(.{6,50})$",
    "Effective Date": r"(?s)^(.{6,50})$",
    "Document Name": r"(?s)^(.{6,80})$",
    "Renewal Term": r"(?i)\b(\w+\)?[ -](?:year|month))",
    "Notice Period to Terminate Renewal": r"(?i)\b(\w+\)?[ -](?:day|month))",
}
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_TENS = {"thirty": "30", "sixty": "60", "ninety": "90"}
_DIGITS = {word: str(value) for value, word in enumerate(_NUMBERS.split())} | _TENS
_MONTH = r"(?i)\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Text for about one filled window of the default model.
_XQUAD_ARTICLES = 8
_NQ_PASSAGES = 64
_MIN_CONTRACT_CHARS = 25_000


@dataclass(frozen=True)
class Case:
    """Each of `answers` lists the values of one accepted answer. With none, it is unanswerable."""

    id: str
    question: str
    answers: list[list[str]]


@dataclass(frozen=True)
class Group:
    """Questions about the same files."""

    name: str
    texts: dict[str, str]
    cases: list[Case]

    def write_files(self, directory):
        return retrieval_sets.LabeledSet(self.name, self.texts, []).write_files(directory)


def iter_groups(name, part):
    """Yield the groups of set `name`. `part` is tuning or held-out; they share no document."""
    generators = {
        "xquad_en": _iter_xquad,
        "xquad_none": _iter_xquad_unanswerable,
        "nq_oracle": _iter_nq,
        "nq_none": _iter_nq_unanswerable,
    }
    return generators.get(name, _iter_cuad)(name, part)


def write_documents(name, directory):
    """Write all documents of set `name` to `directory`."""
    if name != "nq_oracle":
        return retrieval_sets.load_set(name).write_files(directory)
    return Group(name, _build_nq_texts(read_rows(name)), []).write_files(directory)


def is_correct(case, response, is_not_found):
    if is_not_found or not case.answers:
        return is_not_found and not case.answers
    return contains_answer(response, case.answers)


def contains_answer(text, answers):
    """Return whether `text` has every value of one of `answers`."""
    normalized = f" {_normalize_text(text)} "
    return any(
        all(f" {_normalize_text(value)} " in normalized for value in answer) for answer in answers
    )


def _normalize_text(text):
    """Apply SQuAD's normalization, with small numbers as digits and periods in the singular."""
    text = unicodedata.normalize("NFKC", text).lower()
    text = text.translate(str.maketrans(dict.fromkeys(string.punctuation + "’“”–", " ")))
    text = re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|(?<=year)s\b|(?<=month)s\b|(?<=day)s\b", "", text)
    words = (_DIGITS.get(word, word) for word in text.split() if word not in ("a", "an", "the"))
    return " ".join(words)


def read_rows(name, file="questions.jsonl"):
    with Path(DATA, name, file).open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def _build_case(row):
    return Case(row["id"], row["question"], [[answer] for answer in row["answers"]])


def _iter_xquad(name, part):
    dataset = retrieval_sets.load_set(name, part)
    files = sorted({question["doc"] for question in dataset.questions})
    for first in range(0, len(files), _XQUAD_ARTICLES):
        texts = {file: dataset.texts[file] for file in files[first : first + _XQUAD_ARTICLES]}
        cases = [_build_case(row) for row in dataset.questions if row["doc"] in texts]
        yield Group(f"{name}-{part}-{first}", texts, cases)


def _iter_xquad_unanswerable(name, part):
    """Remove each article's last paragraph, and keep the questions that only it answered."""
    for group in _iter_xquad("xquad_en", part):
        texts = {file: text.strip().rpartition("\n\n")[0] for file, text in group.texts.items()}
        remaining_text = "\n".join(texts.values())
        cases = [
            _make_unanswerable(case)
            for case in group.cases
            if not is_correct(case, remaining_text, False)
        ]
        yield Group(group.name.replace("xquad_en", name), texts, cases)


def _iter_nq_unanswerable(name, part):
    """Pair each group's passages with the next group's questions."""
    for group, other in pairwise(_iter_nq("nq_oracle", part)):
        text = group.texts["passages.md"]
        cases = [
            _make_unanswerable(case) for case in other.cases if not is_correct(case, text, False)
        ]
        yield Group(group.name, group.texts, cases)


def _make_unanswerable(case):
    return Case(f"{case.id}-none", case.question, [])


def _build_nq_texts(rows):
    return {f"{n:03}.txt": f"{row['title']}\n\n{row['passage']}" for n, row in enumerate(rows)}


def _iter_nq(name, part):
    rows = read_rows(name)[part == "held-out" :: 2]
    for first in range(0, len(rows), _NQ_PASSAGES):
        group_rows = rows[first : first + _NQ_PASSAGES]
        cases = random.Random(first).sample(
            [_build_case(row) for row in group_rows], len(group_rows)
        )
        # One file, so that the filled window does not spend a sixth of itself on file names.
        text = "\n\n".join(f"# {row['title']}\n\n{row['passage']}" for row in group_rows)
        yield Group(f"{name}-{part}-{first}", {"passages.md": text}, cases)


def _iter_cuad(name, part):
    """Yield one group per contract, by descending number of scorable questions."""
    dataset = retrieval_sets.load_set("cuad", part)
    files = {row["id"]: row["doc"] for row in dataset.questions}
    file_by_document = {
        row["doc"]: files[row["id"]] for row in read_rows("cuad") if row["id"] in files
    }
    answerable = {file: [] for file in sorted(file_by_document.values())}
    for row in dataset.questions:
        if values := extract_cuad_values(row, dataset.texts[row["doc"]]):
            answerable[row["doc"]].append(Case(row["id"], row["question"], [values]))
    unanswerable = {file: [] for file in answerable}
    for row in read_rows("cuad", "unanswerable.jsonl"):
        # "No" answers a yes-or-no question as well as "not found" does, so those are omitted.
        if row["doc"] in file_by_document and re.search(
            r": (?:What|Which|On what|The)\b", row["question"]
        ):
            unanswerable[file_by_document[row["doc"]]].append(Case(row["id"], row["question"], []))
    for file in sorted(answerable, key=lambda file: -len(answerable[file] + unanswerable[file])):
        cases = (unanswerable if name == "cuad_none" else answerable)[file]
        if len(dataset.texts[file]) >= _MIN_CONTRACT_CHARS:
            yield Group(f"cuad-{file[:-4]}", {file: dataset.texts[file]}, cases)


def extract_cuad_values(row, text):
    category = row["question"].partition(":")[0]
    start, end = row["spans"][0]
    match = re.search(_CUAD_VALUES.get(category, "$^"), " ".join(text[start:end].split()))
    if match and category.endswith("Date"):
        values = re.findall(rf"{_MONTH}|\b\d{{1,2}}(?!\d)|\b\d{{4}}\b", match[1])
        return values if len(values) == 3 else []
    return [match[1]] if match else []
