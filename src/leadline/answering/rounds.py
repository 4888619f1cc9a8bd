"""Execute plans in rounds, until no response calls for another request."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from leadline.answering.answer import Answer, SweepEstimate, VerifiedResponse
from leadline.answering.correction import (
    build_correction,
    is_valid_correction,
    may_need_correction,
    prepend_text_in_force,
)
from leadline.answering.execution import estimate_usages, execute_plans
from leadline.answering.follow_ups import FollowUp
from leadline.answering.map_reduce.estimate import sum_estimates
from leadline.answering.planning import RequestPlan, RequestPlanner
from leadline.answering.results import (
    PlanResult,
    add_usage_since,
    annotate_response,
    build_answer,
    verify_completion,
)
from leadline.answering.streaming import AnswerStream
from leadline.answering.structured import (
    add_error_to_request,
    merge_sweep_answer,
    verify_structured_response,
)
from leadline.core.document import Validity
from leadline.core.errors import DeclinedError, InputError
from leadline.core.model import Completion
from leadline.models.client import (
    ChunkCallback,
    ModelResponse,
)

# The verifier and the sweep compile many patterns, so they are imported on first use.
if TYPE_CHECKING:
    from leadline.answering.verifier import ResponseVerifier

logger = logging.getLogger(__name__)

ConfirmCallback = Callable[[SweepEstimate], bool]
"""Receives the estimate of a sweep, and returns whether to start it."""
_SWEEP_DECLINED_MESSAGE = (
    'The sweep was not started. `strategy="retrieve"` answers from the best passages alone.'
)


def answer_plans(
    plans: Sequence[RequestPlan],
    planner: RequestPlanner,
    confirm: ConfirmCallback | None = None,
    on_text: ChunkCallback | None = None,
) -> Iterator[Answer]:
    """Execute and verify `plans`, and yield each answer as soon as those before it are complete.

    Raises CostLimitError before the first call if their estimated cost exceeds the limit.
    """
    from leadline.answering.verifier import ResponseVerifier

    has_sweep = any(plan.sweep for plan in plans)
    remedy = 'use `strategy="retrieve"`' if has_sweep else "lower `budget_tokens`"
    usages = estimate_usages(plans, planner.client)
    planner.client.check_cost_limit(usages, f"Raise `max_cost_usd` or {remedy}.")
    plans = _confirm_sweeps(plans, confirm)

    verifier = ResponseVerifier(
        planner.snapshot,
        is_standalone=True,
        verifier=planner.settings.verifier,
        client=planner.client,
    )
    answers: dict[int, Answer] = {}
    next_index = 0
    for index, answer in _execute_rounds(plans, planner, verifier, on_text):
        answers[index] = answer
        while next_index in answers:
            yield answers.pop(next_index)
            next_index += 1


def _confirm_sweeps(
    plans: Sequence[RequestPlan], confirm: ConfirmCallback | None
) -> Sequence[RequestPlan]:
    """Return `plans`, with each sweep that needs the model failed if `confirm` declines."""
    estimates = [plan.estimate for plan in plans if plan.estimate]
    if not estimates or confirm is None or confirm(sum_estimates(estimates)):
        return plans
    error = DeclinedError(_SWEEP_DECLINED_MESSAGE)
    return [
        replace(plan, evidence_tokens=0, sweep=None, error=error) if plan.estimate else plan
        for plan in plans
    ]


def _execute_rounds(
    plans: Sequence[RequestPlan],
    planner: RequestPlanner,
    verifier: ResponseVerifier,
    on_text: ChunkCallback | None,
) -> Iterator[tuple[int, Answer]]:
    """Execute `plans`, and then their follow-ups, one batch a round. Yield in any order."""
    pending = dict(enumerate(plans))
    stream = AnswerStream(on_text)
    while pending:
        batch, pending = pending, {}
        needs_check = any(plan.sweep or may_need_correction(plan) for plan in batch.values())
        on_chunk = stream.start_response(is_buffered=needs_check or bool(planner.settings.schema))
        for index, plan, result in _execute_batch(batch, planner, on_chunk):
            stream.flush()
            outcome = _process_result(plan, result, planner, verifier, pending.values())
            if isinstance(outcome, RequestPlan):
                pending[index] = outcome
            else:
                stream.finish_answer(outcome)
                yield index, outcome


def _process_result(
    plan: RequestPlan,
    result: PlanResult,
    planner: RequestPlanner,
    verifier: ResponseVerifier,
    queued: Iterable[RequestPlan],
) -> Answer[Any] | RequestPlan:
    """Return the answer that `result` gives, or the next request that it calls for."""
    schema, judge_usage = planner.settings.schema, verifier.judge.usage
    if follow_up := _parse_searches(plan, result):
        return _continue_request(plan, follow_up, planner, queued)
    if schema and isinstance(result, ModelResponse):
        verified = verify_structured_response(plan, result, schema, verifier, planner.snapshot)
    else:
        verified = prepend_text_in_force(verify_completion(plan, result, verifier))
    answer = build_answer(plan, result, annotate_response(plan, verified, planner))
    answer = add_usage_since(answer, judge_usage, verifier.judge.usage)
    if plan.follow_up.uncorrected:
        if not is_valid_correction(verified):
            answer = replace(plan.follow_up.uncorrected, usage=answer.usage)
        citations = sorted(answer.citations, key=lambda x: x.validity is Validity.SUPERSEDED)
        return merge_sweep_answer(replace(answer, citations=citations), plan.follow_up.sweep)
    follow_up = replace(plan.follow_up, earlier_usage=answer.usage)
    if schema and plan.sweep and answer.status == "answered":
        follow_up = replace(follow_up, retained=tuple(answer.passages), sweep=answer)
        return _continue_request(plan, follow_up, planner, queued) if answer.passages else answer
    if verified.schema_error and not follow_up.is_retry:
        retry = add_error_to_request(plan, verified.schema_error, planner.client)
        if retry and planner.client.is_within_cost_limit(
            estimate_usages([*queued, retry], planner.client)
        ):
            return replace(retry, follow_up=replace(follow_up, is_retry=True))
    return plan_correction(plan, answer, planner, queued) or merge_sweep_answer(
        answer, follow_up.sweep
    )


def _continue_request(
    plan: RequestPlan, follow_up: FollowUp, planner: RequestPlanner, queued: Iterable[RequestPlan]
) -> Answer | RequestPlan:
    """Plan a request without which there is no answer. If that fails, the answer is incomplete."""
    try:
        return _plan_follow_up(plan, follow_up, planner, queued)
    except InputError as error:
        failed = replace(plan, follow_up=follow_up, error=error)
        return build_answer(failed, None, VerifiedResponse("", "incomplete"))


def plan_correction(
    plan: RequestPlan, answer: Answer, planner: RequestPlanner, queued: Iterable[RequestPlan] = ()
) -> RequestPlan | None:
    """Plan the request with the text in force, if a claim is superseded and the limits allow."""
    if plan.sweep or answer.status != "answered":
        return None
    if (follow_up := build_correction(plan, answer, planner.snapshot)) is None:
        return None
    try:
        return _plan_follow_up(plan, follow_up, planner, queued)
    except InputError as error:
        logger.info("Cannot ask again with the text in force (%s)", error.kind)
        return None


def _parse_searches(plan: RequestPlan, result: PlanResult) -> FollowUp | None:
    """Return the follow-up for the searches that `result` requests, if `plan` allows any."""
    if not (plan.may_search and isinstance(result, ModelResponse) and result.finish == "stop"):
        return None
    assert isinstance(result.result, Completion)
    follow_up = plan.follow_up.add_response(result)
    return follow_up.add_searches(result.result.text, plan.passages)


def _plan_follow_up(
    plan: RequestPlan, follow_up: FollowUp, planner: RequestPlanner, queued: Iterable[RequestPlan]
) -> RequestPlan:
    """Plan one more request. Raises InputError if it does not fit the window or the cost limit."""
    if (next_plan := planner.plan_follow_up(plan, follow_up)) is None:
        raise InputError("A second request does not fit the window. Lower `budget_tokens`.")
    usages = estimate_usages([*queued, next_plan], planner.client)
    hint = "The answer needs another request. Raise `max_cost_usd`."
    planner.client.check_cost_limit(usages, hint)
    return next_plan


def _execute_batch(
    plans: Mapping[int, RequestPlan], planner: RequestPlanner, on_text: ChunkCallback | None
) -> Iterator[tuple[int, RequestPlan, PlanResult]]:
    """Execute the single-prompt plans as one batch, and then the sweeps as another."""
    singles = {index: plan for index, plan in plans.items() if not plan.sweep}
    yield from execute_plans(singles, planner.client, planner.replan, on_text, planner.on_progress)
    if sweeps := {index: plan.sweep for index, plan in plans.items() if plan.sweep}:
        for index, result in planner.sweep_executor.execute_sweeps(sweeps):
            yield index, plans[index], result
