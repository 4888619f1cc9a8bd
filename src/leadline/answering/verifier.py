"""Verify a model's response to a single prompt against the passages in that prompt."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from leadline.answering.abstention import is_abstention, is_guess
from leadline.answering.answer import NOT_FOUND_ANSWER, VerifiedResponse
from leadline.answering.planning import RequestPlan
from leadline.core.claim import Verdict
from leadline.core.document import Citation, Passage
from leadline.core.errors import LeadlineError, TruncatedError
from leadline.core.model import Failure, Model, TokenCount
from leadline.models.client import ModelClient, ModelResponse, describe_finish_reason
from leadline.retrieval import CorpusSnapshot
from leadline.verification.citations import UNSENT_NUMBER
from leadline.verification.judges import create_judge
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.verifier import CheckedResponse, ClaimVerifier

logger = logging.getLogger(__name__)

_HALLUCINATION_NOTE = (
    "Not found: no passage is about the question or supports the model's guess, “{}”"
)
# Chat templates and tokenizers differ slightly between servers.
_COUNT_TOLERANCE_FRACTION = 0.05
_COUNT_TOLERANCE_TOKENS = 32


class ResponseVerifier:
    """Verifies the responses that share a snapshot, which is None in a chat without documents.

    With `is_standalone`, a guess on a topic that the passages lack becomes "not found". That does
    not suit the follow-up questions of a chat. `create_judge` documents `verifier` and `client`.
    """

    def __init__(
        self,
        snapshot: CorpusSnapshot | None,
        *,
        is_standalone: bool = False,
        verifier: Model | str | None = None,
        client: ModelClient | None = None,
    ) -> None:
        self._snapshot, self._is_standalone = snapshot, is_standalone
        self.judge = create_judge(verifier, client)
        self._claim_verifier = ClaimVerifier(snapshot, self.judge)
        # Questions on the same full text share its sentence index.
        self._get_sentence_index = lru_cache(1)(
            lambda passages: SentenceIndex(passages, snapshot.get_passage if snapshot else None)
        )

    def verify_response(self, plan: RequestPlan, response: ModelResponse) -> VerifiedResponse:
        """Verify `response`. If `plan` has no passages, only its completeness is checked."""
        result, notes = response.result, list(response.notes)
        if isinstance(result, Failure):
            # A response to a truncated prompt looks valid, so its text is discarded.
            text = "" if isinstance(result.error, TruncatedError) else result.partial_text.strip()
            return VerifiedResponse(text, "incomplete", notes=notes)
        text = result.text.strip()
        if plan.request:
            notes += _compare_token_counts(plan.request.count, result.usage.prompt_tokens)
        is_complete = result.finish == "stop" and bool(text)
        if not is_complete:
            notes.append(describe_finish_reason(result, response.output_tokens))
        if not plan.passages:
            return VerifiedResponse(text, "answered" if is_complete else "incomplete", notes=notes)

        question = "" if plan.intent.kind == "summary" else plan.question
        verified = self.verify_text(text, question, plan.passages, is_complete=is_complete)
        return replace(verified, notes=[*notes, *verified.notes])

    def verify_text(
        self, text: str, question: str, passages: Sequence[Passage], *, is_complete: bool = True
    ) -> VerifiedResponse:
        """Verify the answer `text` against `passages`, which its markers number from 1."""
        index = self._get_sentence_index(tuple(passages))
        checked = self._claim_verifier.verify_response(text, question, index)
        claims, citations = checked.claims, checked.citations
        if not is_complete:
            return VerifiedResponse(text, "incomplete", citations=citations, claims=claims)
        is_grounded = any(c.verdict in (Verdict.SUPPORTED, Verdict.SUPERSEDED) for c in claims)
        if is_abstention(text, has_support=is_grounded and not checked.is_off_topic):
            return VerifiedResponse(text, "not_found")
        is_grounded |= checked.is_off_topic
        if self._is_standalone and not is_grounded and is_guess(text, question, index):
            note = _HALLUCINATION_NOTE.format(text)
            return VerifiedResponse(NOT_FOUND_ANSWER, "not_found", notes=[note])
        return VerifiedResponse(
            checked.text,
            "answered",
            checked.supported,
            citations,
            [*checked.format_problems(), *checked.notes, *_describe_overrides(checked)],
            claims=claims,
            value=checked.value,
        )

    def annotate_citations(self, verified: VerifiedResponse) -> VerifiedResponse:
        """Add the line, the OCR mark and the table cell to each citation of `verified`."""
        if self._snapshot is None or not verified.citations:
            return verified
        annotate = self._snapshot.annotate_citations
        try:
            citations = annotate(verified.citations, verified.text or "")
            claims = [replace(c, citations=annotate(c.citations, c.text)) for c in verified.claims]
        except LeadlineError as error:
            logger.info("Cannot look up the lines and tables of citations: %s", error)
            return verified
        return replace(verified, citations=citations, claims=claims)


def _describe_overrides(checked: CheckedResponse) -> list[str]:
    """Return a note for each overriding clause that an answer may not have taken into account."""
    unsent = [c for claim in checked.claims for c in claim.citations if c.number == UNSENT_NUMBER]
    clauses = (c for c in [*checked.citations, *unsent] if c.overrides is not None)
    is_final = checked.supported
    return list(dict.fromkeys(filter(None, (_describe_override(c, is_final) for c in clauses))))


def _describe_override(clause: Citation, is_supported: bool) -> str | None:
    if clause.number == UNSENT_NUMBER:
        name = clause.section or (f"page {clause.page}" if clause.page else "a clause")
        return f"Not sent, but it overrides [{clause.overrides}]: {name}. Raise `budget_tokens`."
    if is_supported:
        return f"[{clause.number}] overrides [{clause.overrides}]."
    return f"[{clause.number}] overrides [{clause.overrides}], and may change this answer."


def _compare_token_counts(count: TokenCount, server_tokens: int | None) -> list[str]:
    """Return a note if the counts differ. Only a provider adapter can detect a truncation."""
    if count.kind == "estimated" or not server_tokens:
        return []
    tolerance_tokens = max(_COUNT_TOLERANCE_TOKENS, _COUNT_TOLERANCE_FRACTION * count.tokens)
    if abs(server_tokens - count.tokens) <= tolerance_tokens:
        return []
    return [
        f"The server counted {server_tokens:,} prompt tokens and Leadline {count.tokens:,}. "
        "Check `tokenizer` and `window_tokens`."
    ]
