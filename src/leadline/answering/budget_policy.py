"""Derive token budgets from the caller's options, the model's profile and the defaults."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from leadline.context.budget import Budget, TokenLimits
from leadline.context.formatting import PASSAGE_ORDERS, PassageOrder
from leadline.core.errors import InputError
from leadline.core.model import Model, Setup
from leadline.costs.units import format_usd
from leadline.models import DEFAULT_MODEL
from leadline.models.client import (
    estimate_shared_prefix_usages,
    estimate_usage,
    get_min_cacheable_tokens,
)
from leadline.profiles import FULL_TEXT_TASKS, LOOKUP_TASKS, Profile, TaskProfile
from leadline.profiles.store import (
    describe_setup_differences,
    find_profile,
    list_profile_paths,
    read_profile,
    read_profile_file,
)

if TYPE_CHECKING:  # `leadline profiles` uses this module, and must not load retrieval.
    from leadline.retrieval import Evidence

logger = logging.getLogger(__name__)

ProfileSource = Profile | str | Path | Literal[False] | None
"""A profile or its path. None selects the model's stored profile, and False disables profiles."""

_DEFAULT_FULL_TEXT_TOKENS = 16_384
_DEFAULT_RETRIEVAL_TOKENS = 8_192
_SMALL_BUDGET_TOKENS = 1_000
DEFAULT_OVERHEAD_TOKENS = 128
# A long question alone can reach a low profile limit, but an answer needs some evidence.
_MIN_EVIDENCE_TOKENS = 100


@dataclass(frozen=True, slots=True)
class ProfileLimit:
    """A measured limit on the rendered prompt. If `prompt_tokens` is None, the defaults apply."""

    reason: str = ""
    prompt_tokens: int | None = None
    may_raise: bool = False
    may_lower: bool = False
    task: str = ""

    def compute_budget(self, default: Budget, overhead_tokens: int) -> Budget:
        """Return the limit minus `overhead_tokens`, or `default` if it may not change that way."""
        if self.prompt_tokens is None:
            return default
        tokens = max(_MIN_EVIDENCE_TOKENS, self.prompt_tokens - overhead_tokens)
        applies = self.may_raise if tokens > default.tokens else self.may_lower
        return Budget(tokens, "profile") if applies else default


@dataclass(frozen=True, slots=True)
class ProfileLimits:
    """The limit for each kind of question. `order` is set only if it beat document order."""

    lookup: ProfileLimit = ProfileLimit()
    full_text: ProfileLimit = ProfileLimit()
    order: PassageOrder | None = None


def load_profile_limits(model: Model, source: ProfileSource = None) -> ProfileLimits:
    """Load the limits of `model` from `source`. Raises InputError only for a file that it names."""
    if source is None:
        try:
            source = find_profile(model.setup) or _find_profile_by_model(model.setup)
        except (InputError, OSError) as error:
            cause = str(error).rstrip(".")
            return _build_default_limits(f"the stored profile was ignored: {cause}")
    if source is None or source is False:
        return ProfileLimits()
    profile = source if isinstance(source, Profile) else read_profile_file(source)
    if differences := "; ".join(describe_setup_differences(profile.setup, model.setup)):
        return _build_default_limits(f"a profile of another setup was ignored ({differences})")
    return compute_profile_limits(profile, model.limits.window_tokens)


def compute_profile_limits(profile: Profile, window_tokens: int) -> ProfileLimits:
    def get_limit(task: TaskProfile | None, names: tuple[str, ...], task_kind: str) -> ProfileLimit:
        if task:
            return _compute_task_limit(task, window_tokens)
        failed = [n for n in names if n in profile.tasks and not profile.tasks[n].measurable]
        if failed:
            detail = f"this model cannot do {' or '.join(failed)} even in a short prompt"
            return ProfileLimit(f"the default stands: {detail}")
        return ProfileLimit(f"the default stands: the profile has no {task_kind} task")

    return ProfileLimits(
        get_limit(profile.lookup_task, LOOKUP_TASKS, "lookup"),
        get_limit(profile.full_text_task, FULL_TEXT_TASKS, "aggregation"),
        next((order for order in PASSAGE_ORDERS if order == profile.best_order), None),
    )


def _compute_task_limit(task: TaskProfile, window_tokens: int) -> ProfileLimit:
    passed, failed, name = task.at_least, task.below, task.task
    window = f"of {window_tokens:,} tokens"
    if failed and passed:
        reason = f"{passed:,} {window}: this model failed at {failed:,} ({name})"
        return ProfileLimit(reason, passed, may_raise=True, may_lower=True, task=name)
    if failed:
        reason = (
            f"at most the control's {task.control_tokens:,} {window}: this model failed at "
            f"{failed:,} and passed no length ({name})"
        )
        return ProfileLimit(reason, task.control_tokens, may_lower=True, task=name)
    if passed:
        reason = f"this model passed {passed:,} {window} and failed at no length ({name})"
        return ProfileLimit(reason, passed, may_raise=True, task=name)
    return ProfileLimit(f"the default stands: the profile decides no length ({name})")


def _build_default_limits(reason: str) -> ProfileLimits:
    return ProfileLimits(ProfileLimit(reason), ProfileLimit(reason))


def _find_profile_by_model(setup: Setup) -> Profile | None:
    """Find a profile of the model under another setup, so that the mismatch can be reported."""
    for path in list_profile_paths():
        try:
            if (profile := read_profile(path)).setup.model == setup.model:
                return profile
        except InputError as error:
            logger.debug("Skipping an unreadable profile: %s", error)
    return None


@dataclass(frozen=True, slots=True)
class BudgetPolicy:
    """The budgets and passage order for a request.

    Text within `full_text_budget` is sent in full. Otherwise, passages or a shard fill
    `retrieval_budget`. The two default budgets apply where `profile_limit` does not.
    """

    default_full_text_budget: Budget
    default_retrieval_budget: Budget
    order: PassageOrder
    profile_limit: ProfileLimit
    can_raise_retrieval: bool = True

    @property
    def full_text_budget(self) -> Budget:
        return self.get_full_text_budget(DEFAULT_OVERHEAD_TOKENS)

    @property
    def retrieval_budget(self) -> Budget:
        return self.get_retrieval_budget(DEFAULT_OVERHEAD_TOKENS)

    def get_full_text_budget(self, overhead_tokens: int) -> Budget:
        """Return the budget for a prompt with `overhead_tokens` besides its evidence."""
        return self.profile_limit.compute_budget(self.default_full_text_budget, overhead_tokens)

    def get_retrieval_budget(self, overhead_tokens: int) -> Budget:
        """Return the budget for a prompt with `overhead_tokens` besides its evidence."""
        default = self.default_retrieval_budget
        budget = self.profile_limit.compute_budget(default, overhead_tokens)
        return budget if budget.tokens <= default.tokens or self.can_raise_retrieval else default


def build_budget_policy(
    model: Model,
    profile_limits: ProfileLimits,
    budget_tokens: int | None = None,
    order: PassageOrder | None = None,
    *,
    needs_full_text: bool = False,
) -> BudgetPolicy:
    """Apply the caller's choices, else `profile_limits`, else the defaults."""
    limit = profile_limits.full_text if needs_full_text else profile_limits.lookup
    is_small = uses_small_budget(model)
    if budget_tokens is not None:
        full_text_budget = retrieval_budget = Budget(budget_tokens, "flag")
        limit = ProfileLimit("your budget overrides the profile" if limit.prompt_tokens else "")
    else:
        max_tokens = model.limits.window_tokens // 2
        full_text_budget, retrieval_budget = (
            Budget(min(_SMALL_BUDGET_TOKENS if is_small else tokens, max_tokens), "default")
            for tokens in (_DEFAULT_FULL_TEXT_TOKENS, _DEFAULT_RETRIEVAL_TOKENS)
        )
    reasons = [limit.reason]
    if order is None and profile_limits.order and not needs_full_text:
        order = profile_limits.order
        reasons.append(f"{order} order beat document order in the profile")
    # The needle task has no distractors, but low-ranked passages resemble the answer and mislead.
    profile_budget = limit.compute_budget(retrieval_budget, DEFAULT_OVERHEAD_TOKENS)
    is_raised = profile_budget.tokens > retrieval_budget.tokens
    can_raise = not (is_raised and is_small and limit.task == "needle")
    if not can_raise:
        reasons.append("the needle alone does not raise retrieval for this model")
    limit = replace(limit, reason=join_reasons(*reasons))
    return BudgetPolicy(full_text_budget, retrieval_budget, order or "document", limit, can_raise)


def uses_small_budget(model: Model) -> bool:
    """Return whether `model` is slow (on a CPU) or misled by long prompts (the default model)."""
    return model.runs_on_cpu or model.setup.model == DEFAULT_MODEL


def join_reasons(*reasons: str) -> str:
    return "; ".join(filter(None, reasons))


def compare_cache_cost(
    lookup_count: int,
    model: Model,
    policy: BudgetPolicy,
    limits: TokenLimits,
    get_full_text: Callable[[int], Evidence | None],
) -> tuple[str, BudgetPolicy | None]:
    """Return the cost comparison and, if caching is cheaper, a policy that fits the full text.

    The new budget is at most half the window. A caller's budget or a profile's cap is never raised.
    """
    is_fixed = policy.full_text_budget.basis == "flag" or policy.profile_limit.may_lower
    if lookup_count < 2 or is_fixed:
        return "", None
    retrieval_tokens = policy.retrieval_budget.tokens + DEFAULT_OVERHEAD_TOKENS
    retrieved_usd = lookup_count * (estimate_usage(model, retrieval_tokens, 0).cost_usd or 0)
    max_budget = Budget(min(model.limits.window_tokens // 2, limits.prompt_tokens), "default")
    text = get_full_text(max_budget.tokens) if retrieved_usd else None
    min_tokens = max(policy.full_text_budget.tokens, get_min_cacheable_tokens(model))
    if text is None or text.tokens <= min_tokens:
        return "", None
    token_counts = [text.tokens + DEFAULT_OVERHEAD_TOKENS] * 2
    write, read = estimate_shared_prefix_usages(model, token_counts, text.tokens, 0)
    cached_usd = (write.cost_usd or 0) + (lookup_count - 1) * (read.cost_usd or 0)
    reason = (
        f"{lookup_count:,} questions cost about {format_usd(cached_usd)} on the cached whole text "
        f"and {format_usd(retrieved_usd)} retrieved"
    )
    raised_policy = replace(policy, default_full_text_budget=max_budget)
    return reason, raised_policy if cached_usd < retrieved_usd else None
