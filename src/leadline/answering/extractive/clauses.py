"""Quote more than a sentence: a whole clause, a list, or the definition of a term."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from leadline.answering.extractive.findings import Finding, FindingKind
from leadline.answering.extractive.questions import Question
from leadline.answering.extractive.windows import Window, locate_passage, slice_passage
from leadline.core.document import Passage
from leadline.retrieval import CorpusSnapshot
from leadline.text.segmentation import find_sentence_spans
from leadline.text.terms import extract_clause_terms, extract_content_terms

_MAX_QUOTE_CHARS = 4000
_MAX_NUMBER_MENTIONS = 40
_NUMBER = re.compile(r"\d++(?:\.\d++)*+")
_LIST_ITEMS = re.compile(
    r"(?:\s*+(?:[-*•▪–]|\(?(?:\w|\d\d|[ivx]{2,4})[.)])\s[^\n]*+(?:\n[ \t]*+[a-z]{2}[^\n]*+)*+)+"
)
_LIST_INTRODUCTION = re.compile(r":(?=\s*\n|\s*\Z)")
_DEFINED_TERM = re.compile(r"(?:(?:on|during|from|within) )?(?:the )?((?:[A-Z]\w+ ?){1,4})")


def find_clause(
    question: Question,
    windows: Sequence[Window],
    passages: Sequence[Passage],
    snapshot: CorpusSnapshot,
) -> Finding:
    """Quote the section that `question` names by number or title, or else the best one."""
    sentences = [window.anchor_sentence for window in windows]
    mentions = _find_number_mentions(question.text, passages, snapshot)
    named = [x for x in mentions or sentences if _is_section_named(question.text, x.section or "")]
    clause, is_complete = _extend_to_section((named or sentences)[0], snapshot)
    problem = None
    if not named:
        problem = "The clause matches best, but the question does not name it."
    elif len({(x.source, x.section) for x in named}) > 1:
        problem = "Several clauses have that name. This one matches best."
    elif not is_complete:
        problem = f"The clause is quoted in part, since it exceeds {_MAX_QUOTE_CHARS:,} characters."
    return Finding(FindingKind.QUOTE, clause, None, problem=problem)


def extend_to_list(finding: Finding, snapshot: CorpusSnapshot) -> Finding:
    """Extend evidence that introduces a list with a colon to all the items of that list."""
    evidence = finding.evidence
    if not (colon := _LIST_INTRODUCTION.search(evidence.text)):
        return finding
    context = snapshot.get_passage(evidence.source, evidence.start, evidence.end + _MAX_QUOTE_CHARS)
    items = _LIST_ITEMS.match(context.text, colon.end())
    if not items or not context.text.startswith(evidence.text) or items.end() <= len(evidence.text):
        return finding
    extended = replace(evidence, end=evidence.start + items.end(), text=context.text[: items.end()])
    problem = finding.problem
    if extended.end == evidence.end + _MAX_QUOTE_CHARS:
        problem = f"The list is quoted in part, since it exceeds {_MAX_QUOTE_CHARS:,} characters."
    return replace(finding, evidence=extended, value=None, problem=problem)


def find_definition(finding: Finding, passages: Sequence[Passage]) -> Finding | None:
    """Return the definition among `passages` of a value that is a defined term."""
    if not (term := _DEFINED_TERM.fullmatch(finding.value or "")):
        return None
    pattern = re.compile(rf"[\"“]{re.escape(term[1].strip())}[\"”]\s+(?:shall\s+)?means?\s+")
    for passage in passages:
        if passage.source == finding.evidence.source and (match := pattern.search(passage.text)):
            if passage.start + match.start() in range(finding.evidence.start, finding.evidence.end):
                return None
            end = next(b for _, b in find_sentence_spans(passage.text) if b >= match.end())
            evidence = slice_passage(passage, passage.start + match.start(), passage.start + end)
            value = " ".join(passage.text[match.end() : end].split()).rstrip(".;")
            return replace(finding, evidence=evidence, value=value, context=(finding.evidence,))
    return None


def _find_number_mentions(
    question: str, passages: Sequence[Passage], snapshot: CorpusSnapshot
) -> list[Passage]:
    """Return each occurrence in `passages` of the question's clause number, with its section."""
    if not (number := _NUMBER.search(question)):
        return []
    mentions = (
        slice_passage(passage, passage.start + match.start(), passage.start + match.end())
        for passage in passages
        for match in _NUMBER.finditer(passage.text)
        if match[0] == number[0]
    )
    return [locate_passage(x, snapshot) for x in islice(mentions, _MAX_NUMBER_MENTIONS)]


def _is_section_named(question: str, section: str) -> bool:
    if numbers := set(extract_clause_terms(question)):
        return numbers.issubset(extract_clause_terms(section))
    title_terms = {term for term in extract_content_terms(section) if term.isalpha()}
    return bool(title_terms) and title_terms.issubset(extract_content_terms(question))


def _extend_to_section(sentence: Passage, snapshot: CorpusSnapshot) -> tuple[Passage, bool]:
    """Return the section around `sentence`, and whether it is complete."""
    section = snapshot.find_section(sentence.source, sentence.start, sentence.end)
    if section is None:
        return sentence, True
    is_complete = section.end - section.start <= _MAX_QUOTE_CHARS
    start = section.start if sentence.end - section.start <= _MAX_QUOTE_CHARS else sentence.start
    clause = snapshot.get_passage(
        sentence.source, start, min(section.end, start + _MAX_QUOTE_CHARS)
    )
    clause = slice_passage(clause, start, start + len(clause.text.rstrip()))
    return replace(clause, validity=sentence.validity, also_in=sentence.also_in), is_complete
