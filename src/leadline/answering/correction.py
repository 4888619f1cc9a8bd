"""Replace an answer from a superseded clause with one from the text in force."""

import logging
from dataclasses import replace

from leadline.answering.answer import Answer, VerifiedResponse
from leadline.answering.follow_ups import FollowUp
from leadline.answering.planning import RequestPlan
from leadline.core.claim import Claim, Verdict
from leadline.core.document import Validity
from leadline.core.errors import LeadlineError
from leadline.retrieval import CorpusSnapshot

logger = logging.getLogger(__name__)

_CORRECTION_NOTE = "The first reply came from a superseded clause, so the model was asked again."


def may_need_correction(plan: RequestPlan) -> bool:
    """Return whether the response to `plan` should not be shown before it is verified."""
    is_stale = any(passage.validity is Validity.SUPERSEDED for passage in plan.passages)
    return is_stale or plan.follow_up.is_correction


def build_correction(
    plan: RequestPlan, answer: Answer, snapshot: CorpusSnapshot
) -> FollowUp | None:
    """Return the request for the text in force, or None if no claim is superseded."""
    rules = [claim.citations[0] for claim in _list_superseded_claims(answer.claims)]
    try:
        overrides = [
            passage
            for rule in rules
            for passage in snapshot.find_overriding_passages(rule.source, rule.start, rule.end)
        ]
    except LeadlineError as error:
        logger.info("Cannot look up overriding clauses: %s", error)
        return None
    if not overrides:
        return None
    # An override often refers to its rule for the subject, so the cited passages are sent too.
    support = [citation for citation in answer.citations if citation.overrides is None]
    cited = [p for p in plan.passages if any(map(p.has_overlap, support))]
    return replace(
        plan.follow_up,
        retained=(*reversed(overrides), *cited),
        uncorrected=answer,
        earlier_usage=answer.usage,
        notes=(*plan.follow_up.notes, _CORRECTION_NOTE),
    )


def is_valid_correction(verified: VerifiedResponse) -> bool:
    verdicts = {claim.verdict for claim in verified.claims}
    return verified.status == "answered" and not verdicts & {
        Verdict.SUPERSEDED,
        Verdict.CONTRADICTED,
    }


def prepend_text_in_force(verified: VerifiedResponse) -> VerifiedResponse:
    """Quote the clause in force before a response that has a superseded claim."""
    claims = _list_superseded_claims(verified.claims)
    in_force = dict.fromkeys(x.citations[-1] for x in claims if x.citations[-1].overrides)
    is_list = verified.sweep is not None and verified.sweep.total is not None
    if is_list or not in_force:  # The notes of a list name its superseded items.
        return verified
    lines = [f"In force: “{' '.join(x.quote.split())}” [{x.number}]" for x in in_force]
    text = "\n".join([*lines, f"From the superseded text: {verified.text}"])
    citations = list(dict.fromkeys([*in_force, *verified.citations]))
    return replace(verified, text=text, value=None, citations=citations)


def _list_superseded_claims(claims: list[Claim]) -> list[Claim]:
    return [x for x in claims if x.verdict is Verdict.SUPERSEDED and x.citations]
