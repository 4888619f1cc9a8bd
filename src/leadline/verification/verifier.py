"""Give each claim of a text a verdict, a reason and its evidence."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, groupby
from typing import TYPE_CHECKING

from leadline.context.formatting import truncate_text
from leadline.core.claim import Claim, Verdict
from leadline.core.document import Citation
from leadline.verification.cases import build_cases, is_interrogative
from leadline.verification.checks import ClaimCheck, Finding
from leadline.verification.citations import UNSENT_NUMBER, cite_finding, deduplicate_citations
from leadline.verification.judges import Judge, Relevance, create_judge
from leadline.verification.markers import Marker, format_markers, replace_markers
from leadline.verification.relevance import check_relevance
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.sources import SourceLookup
from leadline.verification.statements import Statement, split_statements

if TYPE_CHECKING:
    from leadline.retrieval import CorpusSnapshot

type CheckResult = tuple[ClaimCheck, Finding]

MAX_RESPONSE_CLAIMS = 200
_CLAIM_PREVIEW_CHARS = 70
_NO_CLAIM_NOTE = "Nothing in the passages supports this answer."
_UNVERIFIED_REASON = "It does not follow from the closest text."
_SEVERITY = Verdict.SUPPORTED, Verdict.UNVERIFIED, Verdict.SUPERSEDED, Verdict.CONTRADICTED


@dataclass(frozen=True, slots=True)
class CheckedResponse:
    """A response with its verdicts. `text` has its citation markers corrected.

    `value` is the short answer as the document writes it. `is_off_topic` is set if the response is
    true but does not answer. `notes` do not repeat the claims.
    """

    text: str
    claims: list[Claim]
    value: str | None = None
    notes: list[str] = field(default_factory=list)
    is_off_topic: bool = False

    @property
    def supported(self) -> bool:
        return bool(self.claims) and all(c.verdict is Verdict.SUPPORTED for c in self.claims)

    @property
    def citations(self) -> list[Citation]:
        """The citations of all claims, without the overriding clauses that were not sent."""
        citations = (citation for claim in self.claims for citation in claim.citations)
        return deduplicate_citations([c for c in citations if c.number != UNSENT_NUMBER])

    def format_problems(self) -> list[str]:
        """Return one line for each claim that is not supported."""
        return [
            f"{claim.verdict.title()}: “{truncate_text(claim.text, _CLAIM_PREVIEW_CHARS)}” "
            f"{claim.reason}"
            for claim in self.claims
            if claim.verdict is not Verdict.SUPPORTED
        ] or ([] if self.claims else [_NO_CLAIM_NOTE])


class ClaimVerifier:
    """Verifies claims with `judge`. Tables and overrides are read from `snapshot`, if given."""

    def __init__(self, snapshot: CorpusSnapshot | None = None, judge: Judge | None = None) -> None:
        self.lookup = SourceLookup(snapshot)
        self.judge = judge or create_judge()

    def verify_response(
        self, response: str, question: str, index: SentenceIndex
    ) -> CheckedResponse:
        """Verify `response`, the answer to `question`, against the passages of `index`."""
        statements = split_statements(response, index.contains_text)
        cases = build_cases(statements[:MAX_RESPONSE_CLAIMS], question)
        results = self.run_checks([ClaimCheck(c, index, self.lookup, question) for c in cases])
        checked = self.build_result(response, question, results)
        text, notes = _correct_markers(response, statements, checked.claims, len(index.passages))
        reason = f"Only the first {MAX_RESPONSE_CLAIMS} claims of an answer are checked."
        rest = [
            Claim(s.text, Verdict.UNVERIFIED, reason) for s in statements[len(checked.claims) :]
        ]
        return replace(
            checked, text=text, claims=checked.claims + rest[:1], notes=checked.notes + notes
        )

    def run_checks(self, checks: Sequence[ClaimCheck]) -> list[CheckResult]:
        """Try each claim's premises in order, until one decides it. A round is one batch."""
        attempts = {key: check.iter_findings(self.judge) for key, check in enumerate(checks)}
        results: dict[int, Finding] = {}
        while attempts:
            batch = {key: f for key, findings in attempts.items() if (f := next(findings, None))}
            for key, finding in self._judge_findings(batch).items():
                results[key] = _combine_findings(results.get(key), finding)
            attempts = {key: attempts[key] for key in batch if not _is_final(results[key])}
        return [(check, self._check_conflicts(check, results[k])) for k, check in enumerate(checks)]

    def build_result(
        self, text: str, question: str, results: Sequence[CheckResult]
    ) -> CheckedResponse:
        """Check `results` against `question`, and build one claim for each statement."""
        relevance = Relevance()
        if is_interrogative(question):
            relevance = check_relevance(question, results, self.judge, self.lookup)
        # If a claim failed, that may be the one that answers.
        is_true = all(finding.verdict is Verdict.SUPPORTED for _, finding in results)
        problem = relevance.problem if is_true else None
        claims = []
        for _, group in groupby(results, key=lambda result: id(result[0].case.statement)):
            claims.append(self._build_claim(list(group), problem))
        notes = list(dict.fromkeys(_iter_notes(results)))
        checked = CheckedResponse(text, claims, None, notes, relevance.problem is not None)
        return replace(checked, value=relevance.value) if checked.supported else checked

    def _check_conflicts(self, check: ClaimCheck, finding: Finding) -> Finding:
        """Return `finding`, unless a later or prevailing sentence supports another value."""
        conflicts = check.list_conflicts(finding) if finding.verdict is Verdict.SUPPORTED else []
        if not conflicts or self.judge.describe_limitation(check.index.language):
            return conflicts[0] if conflicts else finding
        judgements = self.judge.judge_pairs([c.pair for c in conflicts if c.pair])
        is_upheld = (judgement.verdict is Verdict.SUPPORTED for judgement in judgements)
        return next(compress(conflicts, is_upheld), finding)

    def _judge_findings(self, findings: dict[int, Finding]) -> dict[int, Finding]:
        pairs = {key: finding.pair for key, finding in findings.items() if finding.pair}
        judgements = self.judge.judge_pairs(list(pairs.values())) if pairs else []
        judged = dict(findings)
        for key, (verdict, reason) in zip(pairs, judgements, strict=True):
            default = findings[key].reason if verdict is Verdict.SUPPORTED else _UNVERIFIED_REASON
            is_refuted = bool(reason) and verdict is not Verdict.SUPPORTED
            judged[key] = replace(
                findings[key], verdict=verdict, reason=reason or default, is_refuted=is_refuted
            )
        return judged

    def _build_claim(self, results: Sequence[CheckResult], problem: str | None) -> Claim:
        """Combine the results of one statement. "No, it is free" has two."""
        findings = [
            replace(finding, verdict=Verdict.UNVERIFIED, reason=problem)
            if problem and finding.verdict is Verdict.SUPPORTED
            else finding
            for _, finding in results
        ]
        worst = max(findings, key=lambda finding: _SEVERITY.index(finding.verdict))
        citations = [
            citation
            for (check, _), finding in zip(results, findings, strict=True)
            if finding.verdict is worst.verdict
            for citation in cite_finding(check, finding, self.lookup)
        ]
        text = results[0][0].case.statement.text
        return Claim(text, worst.verdict, worst.reason, deduplicate_citations(citations))


def _combine_findings(earlier: Finding | None, finding: Finding) -> Finding:
    premise = finding.premise
    if premise and premise.is_outdated:
        if finding.verdict is not Verdict.SUPPORTED:
            return earlier or finding
        return replace(finding, verdict=Verdict.SUPERSEDED, reason=_describe_supersession(finding))
    if earlier is None:
        return finding
    # More text must not outweigh the sentence that refutes a claim.
    if earlier.is_refuted and premise and premise.is_wide:
        return earlier
    return finding if finding.verdict is Verdict.SUPPORTED else earlier


def _is_final(finding: Finding) -> bool:
    return finding.verdict in (Verdict.SUPPORTED, Verdict.SUPERSEDED)


def _describe_supersession(finding: Finding) -> str:
    sentences = finding.premise.sentences if finding.premise else ()
    clauses = [c for s in sentences if s.is_superseded for c in s.overrides or ()]
    name = clauses and (clauses[-1].section or clauses[-1].source)
    return f"Its clause is overridden by {name}." if name else "Its clause is no longer in force."


def _iter_notes(results: Sequence[CheckResult]) -> Iterable[str]:
    for check, finding in results:
        if finding.limitation:
            yield finding.limitation
        if finding.premise and finding.verdict is Verdict.SUPPORTED:
            for sentence in check.select_cited(finding.premise.sentences, finding):
                if sentence.overrides is None:
                    yield f"[{sentence.number}] could not be read again, to see what overrides it."


def _correct_markers(
    response: str, statements: Sequence[Statement], claims: Sequence[Claim], passage_count: int
) -> tuple[str, list[str]]:
    """Make each supported sentence cite its evidence, if it cites none of it. Return notes too."""
    corrections: list[tuple[Sequence[Marker], str]] = []
    notes = []
    pairs = zip(statements, claims, strict=False)
    for markers, group in groupby(pairs, key=lambda pair: pair[0].markers):
        sentence_claims = [claim for _, claim in group]
        if not markers or any(c.verdict is not Verdict.SUPPORTED for c in sentence_claims):
            continue
        cited = sorted({number for marker in markers for number in marker.numbers})
        used = {c.number for claim in sentence_claims for c in claim.citations} - {UNSENT_NUMBER}
        if used and (used.isdisjoint(cited) or not 1 <= cited[0] <= cited[-1] <= passage_count):
            corrections.append((markers, format_markers(sorted(used))))
            notes.append(
                f"The citation {format_markers(cited)} was corrected to {corrections[-1][1]}."
            )
    return replace_markers(response, corrections), notes
