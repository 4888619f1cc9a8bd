"""Estimate and send the single-prompt plans of a batch."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from leadline.answering.planning import RequestPlan
from leadline.context.budget import TokenLimits
from leadline.core.model import ProgressCallback, Usage
from leadline.models.client import (
    ZERO_USAGE,
    ChunkCallback,
    CountedPrompt,
    ModelClient,
    ModelResponse,
    estimate_shared_prefix_usages,
)

ReplanCallback = Callable[[RequestPlan, TokenLimits], RequestPlan | None]
"""Plans a request again within lower limits, or returns None to keep the overflow error."""


def estimate_usages(plans: Sequence[RequestPlan], client: ModelClient) -> list[Usage]:
    """Return the expected usage of each plan. Plans with the same prefix share its cache entry."""
    usages = [plan.estimate.usage if plan.estimate else ZERO_USAGE for plan in plans]
    groups: dict[str, dict[int, int]] = defaultdict(dict)
    for index, plan in enumerate(plans):
        if plan.request:
            groups[plan.request.prompt.prefix][index] = plan.request.count.tokens
    for token_counts in groups.values():
        prefix_tokens = plans[min(token_counts)].evidence_tokens
        group_usages = estimate_shared_prefix_usages(
            client.model, token_counts.values(), prefix_tokens, client.expected_output_tokens
        )
        for index, usage in zip(token_counts, group_usages, strict=True):
            usages[index] = usage
    return usages


def execute_plans(
    plans: Mapping[int, RequestPlan],
    client: ModelClient,
    replan: ReplanCallback,
    on_text: ChunkCallback | None = None,
    on_progress: ProgressCallback | None = None,
) -> Iterator[tuple[int, RequestPlan, ModelResponse | None]]:
    """Send the requests of `plans` as one batch, and yield (key, plan, response) in any order.

    After an overflow, the plan is the one from `replan`. A plan without a request has no response.
    """
    sent_plans = dict(plans)

    def rebuild_request(key: int, limits: TokenLimits) -> CountedPrompt | None:
        if (plan := replan(plans[key], limits)) is None or plan.request is None:
            return None
        sent_plans[key] = plan
        return plan.request

    yield from ((key, plan, None) for key, plan in plans.items() if plan.request is None)
    requests = {key: plan.request for key, plan in plans.items() if plan.request}
    responses = client.complete_with_retry(requests, rebuild_request, on_text, on_progress)
    yield from ((key, sent_plans[key], response) for key, response in responses)
