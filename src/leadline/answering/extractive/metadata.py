"""Answer a question about a document itself, its title, date or parties, from its descriptor."""

import re
from collections.abc import Sequence

from leadline.answering.extractive.findings import Finding, FindingKind
from leadline.answering.extractive.questions import Question
from leadline.answering.extractive.windows import slice_passage
from leadline.core.document import Passage
from leadline.retrieval import CorpusSnapshot
from leadline.retrieval.descriptors.types import DocumentDescriptor
from leadline.text.dates import find_dates
from leadline.text.segmentation import TextSpan, find_sentence_spans

_OPENING_CHARS = 6000
_MAX_QUOTE_CHARS = 1000
_DOCUMENT = r"(?:the|this) (?:contract|agreement|lease|amendment|document|report|policy)"
_FIELD_PATTERNS = {
    "title": rf"what(?: is|'s) (?:the (?:name|title) of {_DOCUMENT}|{_DOCUMENT}(?:'s \w+| called))",
    "date": rf"what(?: is|'s) (?:the date of {_DOCUMENT}|{_DOCUMENT}(?:'s)? date)"
    rf"|when (?:was|is) {_DOCUMENT} (?:dated|made|entered into)",
    "parties": r"(?:who|what) (?:are|is) the (?:\w+ ){0,3}parties"
    rf"(?: [\w ]{{2,12}} {_DOCUMENT})?",
}


def find_metadata(
    question: Question, passages: Sequence[Passage], snapshot: CorpusSnapshot
) -> Finding | None:
    """Return the field that `question` asks for, if the opening of the document states it."""
    text = question.interrogative.removesuffix("?")
    field = next((x for x, rule in _FIELD_PATTERNS.items() if re.fullmatch(rule, text, re.I)), None)
    if field is None or not passages:
        return None
    source = snapshot.get_family(max(passages, key=lambda passage: passage.score).source)[0]
    opening = snapshot.get_passage(source, 0, _OPENING_CHARS)
    spans = _locate_field(field, snapshot.get_descriptor(source), opening.text)
    if not spans:
        return None
    start, end = min(spans)[0], max(spans)[1]
    if field != "title":
        sentences = [(a, b) for a, b in find_sentence_spans(opening.text) if a < end and start < b]
        if sentences[-1][1] - sentences[0][0] <= _MAX_QUOTE_CHARS:
            start, end = sentences[0][0], sentences[-1][1]
    value = "; ".join(" ".join(opening.text[a:b].split()) for a, b in spans)
    problem = "This is taken from the layout of the document's opening."
    return Finding(FindingKind.QUOTE, slice_passage(opening, start, end), value, problem=problem)


def _locate_field(field: str, descriptor: DocumentDescriptor, text: str) -> list[TextSpan]:
    if field == "date":
        iso_date = descriptor.date
        dates = [x for x in find_dates(text) if any(p.format_iso() == iso_date for p in x.periods)]
        return [(date.start, date.end) for date in dates[:1]]
    names = [descriptor.title or ""] if field == "title" else [x.name for x in descriptor.parties]
    patterns = (r"\s+".join(map(re.escape, name.split())) for name in names if name)
    return [match.span() for pattern in patterns if (match := re.search(pattern, text, re.I))]
