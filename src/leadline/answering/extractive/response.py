"""Turn a finding into an answer: its text, citations, verdict and notes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath

from leadline.answering.answer import NOT_FOUND_ANSWER, VerifiedResponse
from leadline.answering.extractive.calibration import Calibration
from leadline.answering.extractive.findings import Finding, FindingKind
from leadline.core.claim import Claim, Verdict
from leadline.core.document import Citation, Passage, Validity
from leadline.retrieval import CorpusSnapshot

_MAX_CITED_CELLS = 12
_VERBATIM_REASONS = {
    FindingKind.TABLE: "The row and column match the question.",
    FindingKind.QUOTE: "This is the text of the clause that the question names.",
}


class _CitationBuilder:
    """Numbers citations by the passage that contains them, adding the passages that are missing."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self.passages = list(passages)

    def cite(self, quote: Passage) -> Citation:
        for number, passage in enumerate(self.passages, 1):
            if (
                passage.has_overlap(quote)
                and passage.start <= quote.start <= quote.end <= passage.end
            ):
                return Citation.from_passage(quote, number)
        self.passages.append(quote)
        return Citation.from_passage(quote, len(self.passages))


def build_response(
    finding: Finding | None,
    passages: Sequence[Passage],
    snapshot: CorpusSnapshot,
    calibrations: Mapping[str, Calibration],
) -> VerifiedResponse:
    """Build the response for `finding`, which was read from `passages`."""
    if finding is None:
        return VerifiedResponse(NOT_FOUND_ANSWER, "not_found")
    verdict, reason = Verdict.SUPPORTED, _VERBATIM_REASONS.get(finding.kind, "")
    if calibration := calibrations.get(finding.kind):
        confidence = calibration.compute_confidence(finding.features)
        if confidence < calibration.min_answered:
            return VerifiedResponse(NOT_FOUND_ANSWER, "not_found")
        reason = f"The reader's confidence is {min(confidence, 0.99):.0%}."
        if confidence < calibration.min_supported:
            verdict = Verdict.UNVERIFIED
            reason += " Check that the quote answers the question."
    if finding.problem:
        verdict, reason = Verdict.UNVERIFIED, finding.problem

    builder = _CitationBuilder(passages)
    support = _cite_evidence(finding, builder, snapshot)
    number = support[0].number
    statement = finding.statement or " ".join(finding.evidence.text.split())
    text = f"{statement} [{number}]"
    if finding.kind is FindingKind.OPTION and finding.value:
        text = f"{finding.value}. {text}"
    overridden = [builder.cite(passage) for passage in reversed(finding.overridden)]
    if overridden:
        support = [replace(citation, validity=Validity.IN_FORCE) for citation in support]
        names = (f"{_format_location(item, support[0])} [{item.number}]" for item in overridden)
        text += f" This overrides {' and '.join(names)}."
    qualifiers = [replace(builder.cite(x), overrides=number) for x in finding.qualifiers]
    notes = [
        f"[{item.number}] {_format_location(item, support[0])} qualifies [{number}]."
        for item in qualifiers
    ]
    if verdict is not Verdict.SUPPORTED:
        notes.append(f"Unverified: {reason}")
    citations = snapshot.annotate_citations(
        [*support, *overridden, *qualifiers], finding.value or ""
    )
    for index, cell in enumerate(finding.cells[:_MAX_CITED_CELLS]):
        citations[index] = replace(citations[index], table=cell.reference)
    return VerifiedResponse(
        text,
        "answered",
        supported=verdict is Verdict.SUPPORTED,
        citations=citations,
        notes=notes,
        quotes=builder.passages,
        claims=[Claim(statement, verdict, reason, citations)],
        value=finding.value,
    )


def _cite_evidence(
    finding: Finding, builder: _CitationBuilder, snapshot: CorpusSnapshot
) -> list[Citation]:
    cells = finding.cells[:_MAX_CITED_CELLS]
    quotes = [snapshot.get_passage(x.source, x.cell.start, x.cell.end) for x in cells]
    return [builder.cite(quote) for quote in quotes or [finding.evidence, *finding.context]]


def _format_location(citation: Citation, answer: Citation) -> str:
    """Name the section and page of `citation`, and its file if that is not the answer's."""
    name = citation.section or "the clause"
    name += f" in {PurePath(citation.source).name}" if citation.source != answer.source else ""
    return f"{name} on page {citation.page}" if citation.page else name
