"""The user's own cases: read them from JSON Lines or CSV, and locate their evidence."""

import ast
import json
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate, islice
from pathlib import Path, PurePath

from leadline.answering import question_file
from leadline.core.document import Document
from leadline.core.errors import UnreadableError
from leadline.documents import read_bytes
from leadline.documents.readers.base import DocumentParseError, InputFile
from leadline.probe.prompts import score_term_overlap
from leadline.probe.scoring import is_yes_or_no, list_accepted_forms
from leadline.probe.task import Draw, Fact, Question, Sample, Task
from leadline.text.filler import compute_digest, iter_filler_excerpts
from leadline.text.matching import contains_value, normalize_answer, strip_leading_article
from leadline.text.segmentation import find_chunk_spans
from leadline.text.terms import extract_content_terms
from leadline.tokens.escaping import sanitize_unicode

CASES_TASK_NAME = "cases"

_PASSAGE_BYTES = 400
_MAX_CANDIDATES = 2_000
_MAX_JOINED_PASSAGES = 3

_ANSWER_COLUMN = re.compile(
    r"(?:expected|correct|accepted|gold|reference)?(?:answers?|output|antwort(?:en)?|respuesta|"
    r"答案)\d*"
    r"|expected|groundtruth|alias(?:es)?|a"
)
_REQUIRED_COLUMN = re.compile("required|allof")
_EVIDENCE_COLUMN = re.compile("evidence|passage|quote|context")
_SOURCE_COLUMN = re.compile("source|doc|document|file|filename")
_TITLE_COLUMN = re.compile("title")

_CaseRecord = tuple[str, list[tuple[str, object]]]
"""An entry's location in its file, and its (name, value) pairs."""


@dataclass(frozen=True, slots=True)
class ProbeCase:
    """`expected` has one entry per required value, which lists that value's accepted forms."""

    question: str
    expected: tuple[tuple[str, ...], ...]
    evidence: str = ""
    source: str = ""
    title: str = ""


def read_cases(source: str, encoding: str | None = None) -> list[ProbeCase]:
    """Read the cases in `source`, in file order. "-" is standard input."""
    data = read_bytes(source, None if source == "-" else source)
    suffix = Path(source).suffix.lower()
    try:
        if b"\0" in data and data.startswith((b"PK", b"%PDF", b"\xd0\xcf")):
            raise DocumentParseError("is not a text file. Save the cases as CSV or JSON Lines.")
        text = InputFile(data, suffix, encoding=encoding).decode_text().rstrip("\x1a")
        is_json = suffix in (".json", ".jsonl", ".ndjson") or re.match(r"\s*(?:\{|\[\s*\{)", text)
        records = _parse_json_records(text) if is_json else _parse_table_records(text)
        cases = [_parse_case(*record) for record in records]
        if not cases:
            raise DocumentParseError("contains no cases. Write one question and answer per line.")
    except DocumentParseError as parse_error:
        raise UnreadableError(source, str(parse_error)) from parse_error
    except RecursionError as error:
        reason = "has lists nested too deeply. Write each answer as a string or a list of strings."
        raise UnreadableError(source, reason) from error
    return cases


def _parse_json_records(text: str) -> Iterator[_CaseRecord]:
    # Numbers stay strings, so that the answer 12.50 does not become 12.5.
    decoder = json.JSONDecoder(
        strict=False, parse_float=str, parse_int=str, parse_constant=lambda _: None
    )
    line, position = 1, 0
    while start := re.compile(r"[^\s\ufeff]").search(text, position):
        line += text.count("\n", position, start.start())
        try:
            value, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise DocumentParseError(
                f"the entry at line {line} is not JSON. Write one object per line."
            ) from error
        if isinstance(value, list):
            for number, entry in enumerate(value, 1):
                yield f"entry {number} of the list", _get_fields(entry)
        else:
            yield f"the entry at line {line}", _get_fields(value)
        line += text.count("\n", start.start(), position)


def _get_fields(entry: object) -> list[tuple[str, object]]:
    return list(entry.items()) if isinstance(entry, dict) else []


def _parse_table_records(text: str) -> Iterator[_CaseRecord]:
    """Parse CSV. The header is the first row with a question and an answer column."""
    for delimiter in question_file.DELIMITERS:
        rows = iter(question_file.read_rows(text, delimiter))
        for _, header in rows:
            names = [_normalize_column_name(name) for name in header]
            if question_file.find_question_column(header) is not None and any(
                _ANSWER_COLUMN.fullmatch(name) or _REQUIRED_COLUMN.fullmatch(name) for name in names
            ):
                question_file.require_closed_quotes(text, delimiter)
                body = [(line, row) for line, row in rows if row != header]
                # Exhausting the iterator rejects a row with too many cells.
                list(question_file.iter_column_cells(body, 0, len(header), delimiter))
                return (
                    (f"the entry at line {line}", list(zip(header, row, strict=False)))
                    for line, row in body
                )
    if not text.strip():
        raise DocumentParseError("is empty. Write one question and answer per line.")
    raise DocumentParseError(
        'needs columns headed "question" and "answer". Add that row, or use JSON Lines.'
    )


def _parse_case(location: str, fields: Sequence[tuple[str, object]]) -> ProbeCase:
    def get_values(pattern: re.Pattern[str]) -> list[object]:
        return [value for name, value in fields if pattern.fullmatch(_normalize_column_name(name))]

    def get_first_text(candidates: Sequence[object]) -> str:
        return _clean_text(next((v for v in candidates if isinstance(v, str) and v.strip()), ""))

    column = question_file.find_question_column([name for name, _ in fields])
    question = "" if column is None else get_first_text([fields[column][1]])
    required = [
        _parse_accepted_forms(item)
        for value in get_values(_REQUIRED_COLUMN)
        for item in _parse_items(value, ";")
    ]
    expected = tuple(filter(None, [_parse_accepted_forms(get_values(_ANSWER_COLUMN)), *required]))
    if not question or not expected:
        name = "answer" if question else "question"
        raise DocumentParseError(f'{location} has no "{name}". Add one, or delete the entry.')
    optional_columns = _EVIDENCE_COLUMN, _SOURCE_COLUMN, _TITLE_COLUMN
    return ProbeCase(question, expected, *(get_first_text(get_values(c)) for c in optional_columns))


def _parse_accepted_forms(value: object) -> tuple[str, ...]:
    if isinstance(value, bool):
        return ("yes", "true") if value else ("no", "false")
    if isinstance(value, dict):  # The SQuAD format.
        return _parse_accepted_forms(value.get("text"))
    items = _parse_items(value, "|")
    if items == [value]:
        form = _clean_text(str(value))
        return (form,) if value is not None and re.search(r"[^\W_]", form) else ()
    return tuple(dict.fromkeys(form for item in items for form in _parse_accepted_forms(item)))


def _parse_items(value: object, separator: str) -> Sequence[object]:
    """Parse `value` as a list, a list literal, or a string delimited by `separator`."""
    if isinstance(value, str) and re.match(r"""\s*\[\s*["'\[]""", value):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            value = ast.literal_eval(value.strip())
    if isinstance(value, str):
        return value.split(separator)
    return value if isinstance(value, list) else [value]


def _clean_text(text: str) -> str:
    return question_file.clean_cell(sanitize_unicode(text))


def _normalize_column_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


@dataclass(frozen=True, slots=True)
class LocatedCase:
    """A case with the passage that answers it. `gold_passage` is empty if none was found.

    `passage_indices` is its range in `CaseLocator.passages`.
    """

    case: ProbeCase
    gold_passage: str = ""
    source: str = ""
    passage_indices: range = range(0)

    def build_question(self, depth: float) -> Question:
        facts = [Fact(self.gold_passage, depth)]
        return Question(self.case.question, self.case.expected, facts, depth)


class CaseLocator:
    """Splits documents into passages of about 100 tokens, and searches them for answers."""

    def __init__(self, documents: Iterable[Document], skipped_sources: Iterable[str] = ()) -> None:
        self.passages: list[str] = []
        self._sources: list[str] = []
        for document in documents:
            document_passages = list(_split_passages(document.text))
            self.passages += document_passages
            self._sources += [document.source] * len(document_passages)
        sources = {*self._sources, *skipped_sources}
        self._source_aliases = {name for source in sources for name in _get_source_aliases(source)}
        self._get_terms = cache(lambda span: frozenset(extract_content_terms(self._get_text(span))))
        # Concatenate, so that an answer can match across a passage boundary.
        words = [normalize_answer(passage).rstrip() for passage in self.passages]
        self._normalized_text = "".join(words) + " "
        self._starts = [0, *accumulate(map(len, words))]

    def locate_case(self, case: ProbeCase) -> LocatedCase:
        """Find the quoted evidence, else the passage with the answer that best matches `case`."""
        source = PurePath(case.source.replace("\\", "/")).as_posix()

        def find_spans(text: str) -> list[range]:
            spans = self._iter_occurrences(text)
            if source in self._source_aliases:
                spans = (s for s in spans if source in _get_source_aliases(self._sources[s.start]))
            return list(islice(spans, _MAX_CANDIDATES))

        spans = find_spans(case.evidence)
        if not spans:
            forms = (form for form in case.expected[0] if not is_yes_or_no(form))
            answer_spans = (span for form in forms for span in find_spans(form))
            spans = list(filter(None, (self._expand_span(span, case) for span in answer_spans)))
        if not spans:
            return LocatedCase(case)
        query_terms = set(extract_content_terms(f"{case.question} {case.evidence}"))
        scores = score_term_overlap(query_terms, [self._get_terms(span) for span in spans])
        best = spans[scores.index(max(scores))]
        return LocatedCase(case, self._get_text(best), self._sources[best.start], best)

    def _iter_occurrences(self, text: str) -> Iterator[range]:
        needle, position = strip_leading_article(normalize_answer(text)), -1
        while (
            needle.strip() and (position := self._normalized_text.find(needle, position + 1)) >= 0
        ):
            ends = position, position + len(needle) - 2
            first, last = (bisect_right(self._starts, end) - 1 for end in ends)
            yield range(first, last + 1)

    def _expand_span(self, span: range, case: ProbeCase) -> range | None:
        """Add the fewest neighbors to `span` so that it contains every required value."""
        for radius in range(_MAX_JOINED_PASSAGES):
            expanded = range(len(self.passages))[max(0, span.start - radius) : span.stop + radius]
            if len(case.expected) == 1 or contains_answer(self._get_text(expanded), case):
                return expanded
        return None

    def _get_text(self, span: range) -> str:
        return " ".join(self.passages[span.start : span.stop])


def contains_answer(text: str, case: ProbeCase) -> bool:
    words = normalize_answer(text)
    return all(
        any(contains_value(words, normalize_answer(form)) for form in forms)
        for forms in case.expected
    )


@lru_cache(4096)
def _get_source_aliases(source: str) -> frozenset[str]:
    """Return the names that a case may use for `source`: each path suffix, and the stem."""
    path = PurePath(source)
    suffixes = (PurePath(*path.parts[start:]).as_posix() for start in range(len(path.parts)))
    return frozenset({path.stem, *suffixes})


def locate_inline_cases(cases: Sequence[ProbeCase]) -> tuple[list[LocatedCase], list[str]]:
    """Locate cases that include their passages. These are also each other's filler."""
    gold_passages = [f"{c.title}: {c.evidence}" if c.title else c.evidence for c in cases]
    passage_indices = {gold: index for index, gold in enumerate(dict.fromkeys(gold_passages))}
    located = [
        LocatedCase(case, gold, "", range(passage_indices[gold], passage_indices[gold] + 1))
        for case, gold in zip(cases, gold_passages, strict=True)
    ]
    return located, list(passage_indices)


def build_cases_task(located: Sequence[LocatedCase], passages: Sequence[str]) -> Task:
    usable = [item for item in located if item.gold_passage]

    def generate(draw: Draw) -> Sample:
        # Shuffle again, or with few cases each would always get the same depth.
        batch = draw.shuffled(draw.dealt(usable, len(draw.depths)))
        questions = list(map(LocatedCase.build_question, batch, draw.depths, strict=True))
        gold_indices = {index for item in batch for index in item.passage_indices}
        others = [passage for index, passage in enumerate(passages) if index not in gold_indices]
        return Sample(questions, iter_filler_excerpts(others, draw, list_accepted_forms(questions)))

    max_answer_chars = max(
        sum(len(max(forms, key=len)) for forms in item.case.expected) for item in usable
    )
    question_keys = (repr((x.case.question, x.case.expected, x.gold_passage)) for x in located)
    return Task(
        CASES_TASK_NAME,
        "your own questions on your own documents",
        generate,
        answer_tokens=48 + min(max_answer_chars // 3, 400),
        style="passages",
        stands_alone=True,
        version=f"2+{compute_digest([*question_keys, *passages])}",
    )


def _split_passages(text: str) -> Iterator[str]:
    spans = find_chunk_spans(text)
    start = None
    for number, (unit_start, end) in enumerate(spans, 1):
        start = unit_start if start is None else start
        if len(text[start:end].encode(errors="replace")) >= _PASSAGE_BYTES or number == len(spans):
            yield " ".join(text[start:end].split())
            start = None
