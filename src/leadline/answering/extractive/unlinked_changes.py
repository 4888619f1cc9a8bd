"""Detect a later document that may change an answer, although no link to its clause was found."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from leadline.answering.extractive.findings import Finding
from leadline.answering.extractive.subjects import QuestionSubjects
from leadline.answering.extractive.values import find_values
from leadline.answering.extractive.windows import slice_passage
from leadline.core.document import Passage, Validity
from leadline.retrieval import CorpusSnapshot
from leadline.retrieval.descriptors.types import DocumentKind
from leadline.text.segmentation import find_sentence_spans
from leadline.text.terms import extract_content_terms

_MAX_LATER_DOCUMENTS = 20
_MAX_DOCUMENT_CHARS = 20_000
_MIN_TEXT_COVERAGE = 0.5


def find_unlinked_change(
    finding: Finding,
    passages: Sequence[Passage],
    subjects: QuestionSubjects,
    snapshot: CorpusSnapshot,
) -> str | None:
    """Describe a later sentence on the question's topic that gives another value, if any."""
    evidence = finding.evidence
    if not subjects.is_contract(evidence.source):
        return None
    known = (evidence, *finding.overridden, *finding.qualifiers)
    old_values = find_values(finding.value or "")
    kinds, keys = {x.kind for x in old_values}, {x.key for x in old_values}
    topic_terms = subjects.get_topic_terms(evidence.source)
    title_terms = {x for x in extract_content_terms(evidence.section or "") if x.isalpha()}
    for sentence in _iter_later_sentences(evidence.source, passages, snapshot):
        terms = set(extract_content_terms(sentence.text))
        if old_values:
            is_rival = not terms.isdisjoint(topic_terms | title_terms) and any(
                x.kind in kinds and x.key not in keys for x in find_values(sentence.text)
            )
        else:
            is_rival = len(terms & topic_terms) >= max(1, _MIN_TEXT_COVERAGE * len(topic_terms))
        if is_rival and not any(map(sentence.has_overlap, known)) and _is_open(sentence, snapshot):
            quote = " ".join(sentence.text.split())
            return f"{PurePath(sentence.source).name} may change this: “{quote}”"
    return None


def _is_open(sentence: Passage, snapshot: CorpusSnapshot) -> bool:
    """Return whether `sentence` applies, and is not known to override another clause."""
    span = sentence.source, sentence.start, sentence.end
    is_void = snapshot.get_validity(*span) in (Validity.DRAFT, Validity.SUPERSEDED)
    return not is_void and not snapshot.find_overridden_passages(*span)


def _iter_later_sentences(
    source: str, passages: Sequence[Passage], snapshot: CorpusSnapshot
) -> Iterator[Passage]:
    """Yield those of the family's later documents, then of retrieved letters and the like."""
    family = snapshot.get_family(source)
    later_sources = family[family.index(source) + 1 :][-_MAX_LATER_DOCUMENTS:]
    texts = [snapshot.get_passage(later, 0, _MAX_DOCUMENT_CHARS) for later in later_sources]
    texts += [
        passage
        for passage in passages
        if passage.source not in family
        and snapshot.get_descriptor(passage.source).kind is not DocumentKind.AGREEMENT
        and len(snapshot.get_family(passage.source)) == 1
    ]
    for text in texts:
        for start, end in find_sentence_spans(text.text):
            yield slice_passage(text, text.start + start, text.start + end)
