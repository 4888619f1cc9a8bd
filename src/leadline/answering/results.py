"""Verify the result of a plan, and combine the two into an `Answer`."""

from dataclasses import astuple, replace
from typing import TYPE_CHECKING, Any

from leadline.answering.answer import NOT_FOUND_ANSWER, Answer, VerifiedResponse
from leadline.answering.map_reduce.estimate import format_estimate
from leadline.answering.planning import RequestPlan, RequestPlanner
from leadline.answering.selection import answer_from_selection, check_subjects
from leadline.core.document import OmittedCounts
from leadline.core.model import Usage
from leadline.models.client import (
    ZERO_USAGE,
    ModelResponse,
    sum_usages,
)
from leadline.text.numerals import format_count

# The verifier and the sweep compile many patterns, so they are imported on first use.
if TYPE_CHECKING:
    from leadline.answering.map_reduce.results import SweepResult
    from leadline.answering.verifier import ResponseVerifier

type PlanResult = ModelResponse | SweepResult | None
"""The result of executing a plan: None if it had nothing to send."""


def verify_completion(
    plan: RequestPlan, result: PlanResult, verifier: ResponseVerifier
) -> VerifiedResponse:
    """Determine the status, citations and notes of `result` from the evidence of `plan`."""
    if plan.error:
        return VerifiedResponse("", "incomplete")
    if result is None:
        settled = answer_from_selection(plan.selection)
        return settled or VerifiedResponse(NOT_FOUND_ANSWER, "not_found")
    if isinstance(result, ModelResponse):
        verified = verifier.verify_response(plan, result)
    else:
        from leadline.answering.map_reduce.results import verify_sweep

        verified = verify_sweep(result, verifier)
        if result.intent.literal:  # The literal may be the unknown name, with a count of 0.
            return verifier.annotate_citations(verified)
    checked = check_subjects(verifier.annotate_citations(verified), plan.selection)
    return checked if checked.supported == verified.supported else replace(checked, value=None)


def build_answer(plan: RequestPlan, result: PlanResult, verified: VerifiedResponse) -> Answer:
    """Combine a plan, its result and their verification into the public `Answer`."""
    unread, follow_up = verified.unread, plan.follow_up
    return Answer(
        question=plan.question,
        model=plan.model,
        strategy=plan.strategy,
        reason=plan.reason,
        budget=plan.budget,
        order=plan.order,
        answer=verified.text,
        status=verified.status,
        supported=verified.supported,
        citations=verified.citations,
        notes=[*follow_up.notes, *verified.notes],
        evidence_tokens=plan.evidence_tokens - unread.tokens,
        left_out=OmittedCounts(
            plan.left_out.passages + unread.passages, plan.left_out.tokens + unread.tokens
        ),
        skipped=plan.skipped,
        count=plan.request.count if plan.request else None,
        usage=sum_usages([follow_up.earlier_usage, result.usage if result else ZERO_USAGE]),
        finish=result.finish if result else None,
        passages=verified.quotes or plan.passages,
        error=result.error if result else plan.error,
        sweep=verified.sweep,
        estimate=plan.estimate or verified.estimate,
        searches=follow_up.queries,
        claims=verified.claims,
        value=verified.value,
        selection=plan.selection,
    )


def add_usage_since(answer: Answer, before: Usage, after: Usage) -> Answer:
    """Add to `answer` what a running total of usage, such as a judge's, has gained."""
    pairs = zip(astuple(before), astuple(after), strict=True)
    gains: list[Any] = [None if new is None else new - (old or 0) for old, new in pairs]
    return replace(answer, usage=sum_usages([answer.usage, Usage(*gains)]))


def annotate_response(
    plan: RequestPlan, verified: VerifiedResponse, planner: RequestPlanner
) -> VerifiedResponse:
    """Add the exact count of a literal, or the estimate of a sweep if retrieval found nothing."""
    estimate = None
    if plan.strategy == "whole" and (literal := plan.intent.literal):
        from leadline.answering.map_reduce.counting import compile_literal_pattern

        pattern = compile_literal_pattern(literal)
        match_count = sum(len(pattern.findall(passage.text)) for passage in plan.passages)
        note = f"Counted in code, “{literal}” appears {format_count(match_count, 'time')}."
    elif plan.strategy == "retrieve" and verified.status == "not_found" and plan.left_out.tokens:
        estimate = planner.estimate_sweep(plan.evidence_tokens + plan.left_out.tokens)
        note = (
            'Only part of the text was read. `strategy="sweep"` reads it all: '
            f"{format_estimate(estimate)}."
        )
    else:
        return verified
    return replace(verified, notes=[*verified.notes, note], estimate=estimate)


def build_dry_run_answer(plan: RequestPlan, usage: Usage) -> Answer:
    """Report the prompt of `plan` (for a sweep, the first shard's) and its estimated `usage`."""
    verified = VerifiedResponse("", "incomplete") if plan.error else VerifiedResponse(None, None)
    if (sweep := plan.sweep) and sweep.jobs:
        verified = VerifiedResponse(None, None, sweep=sweep.report)
        plan = replace(plan, passages=sweep.jobs[0].shard.passages, request=sweep.jobs[0].request)
    elif sweep:
        from leadline.answering.map_reduce.results import verify_exact_matches

        verified = verify_exact_matches(sweep.intent, sweep.exact_matches or [])
        verified = replace(verified, text=None, status=None)
    messages = plan.request.prompt.messages if plan.request else []
    return replace(build_answer(plan, None, verified), messages=messages, usage=usage)
