"""`verify_claims`: check any text against a corpus, retrieving evidence claim by claim."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import batched
from typing import Any

from leadline.core.claim import Claim, Verdict
from leadline.core.document import Citation, Passage, Skipped
from leadline.core.errors import InputError
from leadline.core.model import Model, ProgressCallback, Usage
from leadline.core.serialization import to_builtins
from leadline.documents.labels.policy import Labels
from leadline.documents.paths import Paths
from leadline.encoders.assets import build_progress_callback
from leadline.retrieval import CorpusSnapshot
from leadline.retrieval.metadata import MetadataFilter
from leadline.retrieval.opening import CorpusSource, open_corpus
from leadline.retrieval.scoping.types import DocumentSelection
from leadline.tokens import DEFAULT_TOKENIZER, load_tokenizer
from leadline.tokens.escaping import sanitize_unicode
from leadline.verification.cases import ClaimCase, build_cases
from leadline.verification.checks import ClaimCheck
from leadline.verification.judges import create_judge
from leadline.verification.selected_subjects import describe_uncited_subject
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.statements import split_statements
from leadline.verification.verifier import CheckResult, ClaimVerifier

MAX_TEXT_CHARS = 1_000_000
_EVIDENCE_TOKENS = 1000
_BATCH_CLAIMS = 8
_NO_CLAIM_NOTE = "The text has no claim: only headings, greetings or questions."


@dataclass(frozen=True, slots=True)
class Verification:
    """The verdicts on a text. `supported` is True if it has claims, and all are supported.

    Citations are numbered from 1 in order of first use. `skipped` lists the files and pages that
    could not be read, and `usage` is that of a language model that was the verifier.
    """

    supported: bool
    claims: list[Claim]
    notes: list[str] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)

    def to_json(self) -> dict[str, Any]:
        """Return the object that `leadline verify --json` prints."""
        return dict(to_builtins(self))


def verify_claims(
    text: str,
    corpus: CorpusSource,
    question: str | None = None,
    *,
    verifier: Model | str | None = None,
    sources: Paths | None = None,
    labels: Labels = None,
    where: MetadataFilter | None = None,
    max_cost_usd: float | None = None,
    boxes: bool = False,
    on_progress: ProgressCallback | None = None,
) -> Verification:
    """Check each claim of `text`, such as a draft or an assistant's answer, against documents.

    Args:
        text: The text to check, of at most 1,000,000 characters.
        corpus: A `Corpus`, or the paths of files and directories.
        question: The question that `text` answers. A true text that does not is not supported.
        verifier: An entailment model's hub name or directory, or a language model, as the judge.
        sources: Use only these files and directories of the corpus.
        labels: The caller's access labels.
        where: Use only the in-memory documents whose metadata matches.
        max_cost_usd: The limit on the cost of a language model; None selects the default.
        boxes: Locate each citation of a PDF on its page.
        on_progress: Called with a description, a completed count and a total.

    Returns:
        One `Claim` for each sentence or independent clause, with its verdict, reason and citations.

    Raises:
        InputError: `text` is empty or too long, `verifier` is unknown, no document is readable, or
            the cost would exceed `max_cost_usd`.
        ModelError: A language model or the store fails.
    """
    if not text.strip():
        raise InputError("The text to verify is empty. Pass the claims to check.")
    if len(text) > MAX_TEXT_CHARS:
        raise InputError(
            f"The text to verify has {len(text):,} characters, over the limit of "
            f"{MAX_TEXT_CHARS:,}. Split it."
        )
    build_progress_callback.set(on_progress)
    judge = create_judge(verifier, max_cost_usd=max_cost_usd)
    text, question = sanitize_unicode(text), sanitize_unicode(question or "").strip()
    # The markers of another assistant number passages that are unknown here.
    statements = [replace(statement, markers=()) for statement in split_statements(text)]
    cases = list(build_cases(statements, question))
    with open_corpus(corpus, on_progress) as opened:
        snapshot = opened.create_snapshot(sources, labels, where=where)
        claim_verifier = ClaimVerifier(snapshot, judge)
        results = _check_cases(cases, question, snapshot, claim_verifier, on_progress)
        checked = claim_verifier.build_result(text, question, results)
        claims = _complete_citations(checked.claims, snapshot, has_boxes=boxes)
        citations = [citation for claim in claims for citation in claim.citations]
        selection = snapshot.select_documents(question) if question else DocumentSelection()
        if reason := describe_uncited_subject(selection, citations, claims):
            claims = [
                replace(claim, verdict=Verdict.UNVERIFIED, reason=reason)
                if claim.verdict is Verdict.SUPPORTED
                else claim
                for claim in claims
            ]
        notes = checked.notes if claims else [_NO_CLAIM_NOTE]
        supported = bool(claims) and all(claim.verdict is Verdict.SUPPORTED for claim in claims)
        return Verification(supported, claims, notes, snapshot.skipped, judge.usage)


def _check_cases(
    cases: Sequence[ClaimCase],
    question: str,
    snapshot: CorpusSnapshot,
    verifier: ClaimVerifier,
    on_progress: ProgressCallback | None,
) -> list[CheckResult]:
    counter = load_tokenizer(DEFAULT_TOKENIZER)

    @lru_cache(1)  # A small corpus is retrieved whole for every claim.
    def build_index(passages: tuple[Passage, ...]) -> SentenceIndex:
        return SentenceIndex(passages, snapshot.get_passage)

    def build_check(case: ClaimCase) -> ClaimCheck:
        query = case.build_query(question)
        passages = snapshot.retrieve(query, _EVIDENCE_TOKENS, counter).passages
        return ClaimCheck(case, build_index(tuple(passages)), verifier.lookup, question)

    results: list[CheckResult] = []
    for batch in batched(cases, _BATCH_CLAIMS, strict=False):
        if on_progress:
            on_progress("Checking claims", len(results), len(cases))
        results += verifier.run_checks(list(map(build_check, batch)))
    return results


def _complete_citations(
    claims: Sequence[Claim], snapshot: CorpusSnapshot, *, has_boxes: bool
) -> list[Claim]:
    """Number the citations across `claims`, and add their lines, cells and boxes."""
    numbers: dict[tuple[str, int, int], int] = {}
    groups: list[list[Citation]] = []
    for claim in claims:
        groups.append([])
        rule_number = None
        for citation in snapshot.annotate_citations(claim.citations, claim.text):
            key = citation.source, citation.start, citation.end
            number = numbers.setdefault(key, len(numbers) + 1)
            rule_number = rule_number if citation.overrides is not None else number
            overrides = None if citation.overrides is None else rule_number
            groups[-1].append(replace(citation, number=number, overrides=overrides))
    flat = [citation for group in groups for citation in group]
    located = iter(snapshot.add_boxes(flat) if has_boxes else flat)
    return [
        replace(claim, citations=[next(located) for _ in group])
        for claim, group in zip(claims, groups, strict=True)
    ]
