"""Turn the evidence of a finding into citations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from leadline.core.claim import Verdict
from leadline.core.document import Citation, Passage, Validity
from leadline.core.source_table import SourceCell
from leadline.verification.checks import ClaimCheck, Finding
from leadline.verification.premises import EvidenceSentence
from leadline.verification.sentence_index import PassageSpan, SentenceIndex
from leadline.verification.sources import SourceLookup

UNSENT_NUMBER = 0
"""The `Citation.number` of an overriding clause that is not among the passages."""
_MAX_OVERRIDES_PER_SENTENCE = 3
_MAX_CITED_ROWS = 5


def cite_finding(check: ClaimCheck, finding: Finding, lookup: SourceLookup) -> list[Citation]:
    """Cite the cells or sentences of `finding`, each sentence followed by what overrides it."""
    problem = None
    if finding.verdict is not Verdict.SUPPORTED:
        problem = finding.reason[0].lower() + finding.reason[1:].removesuffix(".")
    citations = list(_cite_cells(finding.cells, check, lookup, problem))
    sentences = finding.premise.sentences if finding.premise else ()
    cited = check.select_cited(sentences, finding)
    if finding.verdict is Verdict.SUPERSEDED:
        cited = [sentence for sentence in sentences if sentence.is_superseded][:1]
    for sentence in cited:
        quote = _narrow_to_quote(sentence, check)
        if sentence.is_superseded:
            quote = replace(quote, validity=Validity.SUPERSEDED)
        citations.append(Citation.from_passage(quote, sentence.number, problem))
        for clause in (sentence.overrides or [])[-_MAX_OVERRIDES_PER_SENTENCE:]:
            citations.append(replace(_cite_clause(clause, check.index), overrides=sentence.number))
    return deduplicate_citations(citations)


def deduplicate_citations(citations: Sequence[Citation]) -> list[Citation]:
    """Keep one citation of each text: a failed one if there is any, since it has the problem."""
    distinct: dict[tuple[str, int, int], Citation] = {}
    supporting = [citation for citation in citations if citation.overrides is None]
    for citation in citations:
        key = citation.source, citation.start, citation.end
        is_repeated = citation.overrides is not None and any(
            other.source == citation.source and citation.start <= other.start < citation.end
            for other in supporting
        )
        if not is_repeated and (key not in distinct or citation.problem):
            distinct[key] = citation
    # A heading adds nothing beside a sentence of its section.
    sections = {(c.source, c.section) for c in distinct.values() if not _is_heading(c)}
    return [
        c for c in distinct.values() if not (_is_heading(c) and (c.source, c.section) in sections)
    ]


def _is_heading(citation: Citation) -> bool:
    return " ".join(citation.quote.split()).rstrip(".") == citation.section


def _narrow_to_quote(sentence: EvidenceSentence, check: ClaimCheck) -> Passage:
    """Return the part of `sentence` that the claim quotes, or else all of it."""
    index = check.index
    own = index.sentences[sentence.position].span
    for quote in check.case.statement.quotes:
        for span in index.iter_quote_matches(quote, [own.number]):
            if span.number == own.number and own.start <= span.start and span.end <= own.end:
                return index.get_passage(span)
    return sentence.quote


def _cite_cells(
    cells: Sequence[SourceCell], check: ClaimCheck, lookup: SourceLookup, problem: str | None
) -> Iterator[Citation]:
    """Cite the row of each cell. A computed figure may use rows that were not sent."""
    rows: dict[tuple[str, int, int], list[SourceCell]] = {}
    for cell in cells:
        for table in check.tables:
            offset = cell.cell.start - table.table.start
            if table.source == cell.source and 0 <= offset < len(table.text):
                start = table.table.start + table.text.rfind("\n", 0, offset) + 1
                end = cell.cell.start + len(table.text[offset:].partition("\n")[0])
                rows.setdefault((cell.source, start, end), []).append(cell)
    for (source, start, end), row_cells in list(rows.items())[:_MAX_CITED_ROWS]:
        if row := lookup.get_passage(source, start, end):
            numbered = [(n, p) for n, p in enumerate(check.index.passages, 1) if p.source == source]
            number, _ = min(
                numbered, key=lambda item: max(item[1].start - end, start - item[1].end)
            )
            reference = row_cells[0].reference if len(row_cells) == 1 else None
            yield replace(Citation.from_passage(row, number, problem), table=reference)


def _cite_clause(clause: Passage, index: SentenceIndex) -> Citation:
    """Cite the part of `clause` in the first passage that overlaps it, or all of an unsent one."""
    for number, passage in enumerate(index.passages, 1):
        if clause.has_overlap(passage):
            start, end = max(clause.start, passage.start), min(clause.end, passage.end)
            part = index.get_passage(
                PassageSpan(number, start - passage.start, end - passage.start)
            )
            part = replace(part, why=clause.why, validity=clause.validity)
            return Citation.from_passage(part, number)
    return Citation.from_passage(clause, UNSENT_NUMBER)
