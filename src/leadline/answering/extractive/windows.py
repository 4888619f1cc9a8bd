"""Select the sentences that are most likely to hold an answer, and the text to read around each."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from leadline.core.document import Passage, Validity
from leadline.retrieval import CorpusSnapshot, Evidence
from leadline.text.segmentation import TextSpan, find_chunk_spans, find_sentence_spans
from leadline.text.terms import extract_content_terms, split_words

if TYPE_CHECKING:
    from leadline.encoders.inference import Reranker

_MAX_ANCHORS = 6
_MAX_LEXICAL_DEFICIT = 4.0
_MAX_WINDOWS = 4
_MAX_WINDOW_CHARS = 640
# A longer sentence is an enumeration or lacks punctuation, and is cited in part.
_MAX_SENTENCE_CHARS = 1500
_MIN_PASSAGE_SCORE = 1e-3
_PRIOR_WEIGHT = 2.0
_COVERAGE_WEIGHT = 4.0
_SECTION_NUMBER = re.compile(r"^(?:.*\s)?[A-Z]?[\d.]*\d(?:\(\w+\))*(?:\s+|$)(?<!\d{4}\s)(?<!\d{4})")
_CLAUSE_NUMBER = re.compile(r"(?:\d{1,2}(?:\.\d{1,2})+\.?|\d{1,2}\.)\s+(?=[A-Z(\"“])")
_TITLE = re.compile(r"(?:(?:[A-Z][\w'’/-]*+|of|and|for|on|to|the)[,;]?\s*+){1,7}\.?")
_MARKDOWN_HEADING = re.compile(r"#{1,6} [^\n]*")
_PARAGRAPH_BREAK = re.compile(r"\n[^\S\n]*\n|\n#")


@dataclass(frozen=True, slots=True)
class Anchor:
    """A chunk of a retrieved passage.

    `prior` is the log of the passage's retrieval score, `coverage` the weighted fraction of the
    question's terms in the chunk, and `relevance` the reranker's logit.
    """

    passage: Passage
    prior: float
    coverage: float
    relevance: float = 0.0

    @property
    def lexical_score(self) -> float:
        return self.prior + _COVERAGE_WEIGHT * self.coverage

    @property
    def score(self) -> float:
        return self.relevance + _PRIOR_WEIGHT * self.prior


@dataclass(frozen=True, slots=True)
class Window:
    """The text that is read for `anchor`, and the whole sentences that overlap it."""

    anchor: Anchor
    passage: Passage
    sentences: tuple[Passage, ...]

    @property
    def anchor_sentence(self) -> Passage:
        return self.find_sentence(self.anchor.passage.start, self.anchor.passage.end)

    def find_sentence(self, start: int, end: int) -> Passage:
        """Return the sentences that contain the document offsets `start:end`, as one passage."""
        parts = [part for part in self.sentences if part.start < end and start < part.end]
        if len(parts) <= 1:
            return (parts or self.sentences)[0]
        text = slice_passage(self.passage, parts[0].start, parts[-1].end).text
        return replace(parts[0], end=parts[-1].end, page_end=parts[-1].page_end, text=text)


def slice_passage(passage: Passage, start: int, end: int) -> Passage:
    """Return the part of `passage` within the document offsets `start:end`."""
    start, end = max(start, passage.start), min(end, passage.end)
    text = passage.text[start - passage.start : end - passage.start]
    return replace(passage, start=start, end=end, text=text)


def locate_passage(passage: Passage, snapshot: CorpusSnapshot) -> Passage:
    """Return a slice of a longer passage with its own pages and section."""
    located = snapshot.get_passage(passage.source, passage.start, passage.end)
    if located.text != passage.text:  # The file changed after it was retrieved.
        return passage
    pages = {"page": located.page, "page_end": located.page_end, "page_label": located.page_label}
    return replace(passage, section=located.section, **pages)  # type: ignore[arg-type]


def is_table_row(sentence: Passage) -> bool:
    return " | " in sentence.text


def format_titled_text(passage: Passage) -> str:
    """Return the text on one line, after the name of its section unless it starts with that."""
    text = " ".join(passage.text.split())
    return format_heading(passage) + text


def format_heading(passage: Passage) -> str:
    """Return the section's title as a prefix, or "" if `passage` starts with it."""
    title = _SECTION_NUMBER.sub("", passage.section or "")
    is_repeated = title in passage.text[: len(passage.section or "") + 4]
    return "" if is_repeated else f"{title}: "


def rank_anchors(
    get_question: Callable[[str], str],
    evidence: Evidence,
    snapshot: CorpusSnapshot,
    reranker: Reranker | None,
) -> list[Anchor]:
    """Return the best chunks of `evidence`, best first. Only a lexical shortlist is reranked.

    `get_question` maps a source to the question in that document's terms.
    """
    get_question = cache(get_question)
    passages = evidence.passages
    chunks = split_chunks(evidence)
    chunks = [chunk for chunk in chunks if chunk.validity is not Validity.DRAFT] or chunks
    questions = dict.fromkeys(get_question(passage.source) for passage in passages)
    question_terms = set(extract_content_terms(" ".join(questions)))
    matches = [question_terms.intersection(extract_content_terms(chunk.text)) for chunk in chunks]
    counts = Counter(term for terms in matches for term in terms)
    weights = {term: math.log(1 + len(chunks) / (1 + counts[term])) for term in question_terms}
    total_weight = sum(weights.values()) or 1.0
    top_score = max((passage.score for passage in passages), default=0.0) or 1.0
    anchors = [
        Anchor(
            chunk,
            prior=math.log(max(chunk.score / top_score, _MIN_PASSAGE_SCORE)),
            coverage=math.fsum(weights[term] for term in terms) / total_weight,
        )
        for chunk, terms in zip(chunks, matches, strict=True)
    ]
    anchors.sort(key=lambda anchor: -anchor.lexical_score)
    anchors = [
        replace(anchor, passage=locate_passage(anchor.passage, snapshot))
        for anchor in anchors[:_MAX_ANCHORS]
        if anchors[0].lexical_score - anchor.lexical_score <= _MAX_LEXICAL_DEFICIT
    ]
    if reranker is None:
        return anchors
    scored = []
    for question in questions:
        if group := [x for x in anchors if get_question(x.passage.source) == question]:
            logits = reranker.score(question, [format_titled_text(x.passage) for x in group])
            scored += [replace(x, relevance=float(y)) for x, y in zip(group, logits, strict=True)]
    return sorted(scored, key=lambda anchor: -anchor.score)


def split_chunks(evidence: Evidence) -> list[Passage]:
    """Return the chunks that were ranked, with their own scores, and those of other passages."""
    chunks = [
        replace(slice_passage(passage, start, end), score=score)
        for source, start, end, score in evidence.chunk_scores
        for passage in evidence.passages
        if passage.source == source and passage.start <= start < passage.end
    ]
    return chunks + [
        slice_passage(passage, passage.start + start, passage.start + end)
        for passage in evidence.passages
        if not any(map(passage.has_overlap, chunks))
        for start, end in find_chunk_spans(passage.text)
    ]


def build_windows(anchors: Sequence[Anchor], snapshot: CorpusSnapshot) -> list[Window]:
    """Return a window for each of `anchors` that no earlier window contains."""
    windows: list[Window] = []
    for anchor in anchors:
        if len(windows) < _MAX_WINDOWS and not any(
            window.passage.has_overlap(anchor.passage) for window in windows
        ):
            windows.append(_build_window(anchor, snapshot))
    return windows


def _build_window(anchor: Anchor, snapshot: CorpusSnapshot) -> Window:
    """Extend `anchor` to whole sentences, then by their neighbors in the same paragraph."""
    chunk = anchor.passage
    start = max(0, chunk.start - _MAX_SENTENCE_CHARS)
    text = snapshot.get_passage(chunk.source, start, chunk.end + _MAX_SENTENCE_CHARS).text
    if text[chunk.start - start : chunk.end - start] != chunk.text:
        return Window(anchor, chunk, (chunk,))
    context = replace(chunk, start=start, end=start + len(text), text=text)
    spans = [(start + a, start + b) for a, b in _find_citable_spans(text)]
    inside = [index for index, (a, b) in enumerate(spans) if a < chunk.end and chunk.start < b]
    first, last = inside[0], inside[-1]

    def can_include(left: int, right: int, gap: int) -> bool:
        return (
            0 <= left <= right < len(spans)
            and spans[right][1] - spans[left][0] <= _MAX_WINDOW_CHARS
            and not _PARAGRAPH_BREAK.search(text, spans[gap][1] - start, spans[gap + 1][0] - start)
        )

    first -= can_include(first - 1, last, first - 1)
    last += can_include(first, last + 1, last)
    is_title_only = all(_is_heading(slice_passage(context, *x)) for x in spans[first : last + 1])
    last += is_title_only and last + 1 < len(spans)
    sentences = [slice_passage(context, *span) for span in spans[first : last + 1]]
    sentences = [sentence for sentence in sentences if not _is_heading(sentence)] or sentences
    sentences = [locate_passage(sentence, snapshot) for sentence in sentences]
    passage = slice_passage(context, spans[first][0], sentences[-1].end)
    return Window(anchor, replace(passage, section=sentences[0].section), tuple(sentences))


def find_body_start(text: str) -> int:
    """Return the offset after the clause number that `text` opens with, or 0."""
    number = _CLAUSE_NUMBER.match(text)
    return number.end() if number else 0


def _is_heading(sentence: Passage) -> bool:
    """Return whether `sentence` is a numbered title, or only repeats its section's name."""
    text = sentence.text
    start = find_body_start(text)
    if _MARKDOWN_HEADING.fullmatch(text) or (start and _TITLE.fullmatch(text, start)):
        return True
    return set(split_words(sentence.text)) <= set(split_words(sentence.section or ""))


def _find_citable_spans(text: str) -> list[TextSpan]:
    spans = []
    for start, end in find_sentence_spans(text):
        is_short = end - start <= _MAX_SENTENCE_CHARS
        parts = [(0, end - start)] if is_short else find_chunk_spans(text[start:end])
        spans += [(start + first, start + last) for first, last in parts]
    return spans
