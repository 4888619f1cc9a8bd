"""Plan a request: select its strategy, budget and evidence, and render its prompt."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

from leadline.answering.answer import ResolvedStrategy, SweepEstimate
from leadline.answering.budget_policy import (
    DEFAULT_OVERHEAD_TOKENS,
    BudgetPolicy,
    build_budget_policy,
    compare_cache_cost,
    join_reasons,
    load_profile_limits,
    uses_small_budget,
)
from leadline.answering.follow_ups import FollowUp, add_instructions, is_capable_model
from leadline.answering.intent import LOOKUP_INTENT, Intent, requires_instance_count
from leadline.answering.map_reduce.estimate import estimate_sweep
from leadline.answering.map_reduce.shards import find_referenced_spans
from leadline.answering.output_schema import build_field_question
from leadline.answering.retrieval import retrieve_or_raise
from leadline.answering.selection import SELECTION_REASON, answer_from_selection
from leadline.answering.settings import MAX_SEARCH_ROUNDS, AskSettings
from leadline.context.budget import Budget, Draft, TokenLimits, fit_prompt
from leadline.context.formatting import (
    ASK_TEMPLATE,
    PassageOrder,
    PromptTemplate,
    format_passages,
    order_passages,
)
from leadline.core.document import OmittedCounts, Passage, Skipped
from leadline.core.errors import InputError, LeadlineError
from leadline.core.model import ProgressCallback, Prompt
from leadline.models.client import CountedPrompt, ModelClient
from leadline.retrieval import CorpusSnapshot, Evidence
from leadline.retrieval.scoping.types import DocumentSelection

if TYPE_CHECKING:
    from leadline.answering.map_reduce.executor import SweepExecutor, SweepPlan

logger = logging.getLogger(__name__)


# A local estimate can be too high, so "whole" lets the server count text up to this far over.
_ESTIMATE_TOLERANCE_FACTOR = 2
# Passages below this fraction of the top score only slow down and mislead a small model.
_MIN_SCORE_FRACTION = 0.02
_LABEL_FRACTION = 0.1
# A smaller budget cannot hold earlier passages and the results of several queries.
_MIN_SEARCH_BUDGET_TOKENS = 400
_FULL_TEXT_HINT = 'Use `strategy="auto"`, fewer files, or a model with a larger window.'
_SCHEMA_TASK = "Answer from the documents above, without passage numbers. Use null for no answer."
_PARTIAL_COVERAGE_REASON = "only part was read, though the question is about the whole text"


@dataclass(frozen=True, slots=True)
class RequestPlan:
    """The strategy, budget and passages selected for one question.

    `request` is the prompt to send, and `sweep` the shards of a sweep. Both are None if no passage
    matches, or if planning failed with `error`. `passages` are in prompt order. With `may_search`,
    the prompt lets the model request searches in place of an answer.
    """

    question: str
    model: str
    strategy: ResolvedStrategy
    reason: str
    budget: Budget
    order: PassageOrder
    intent: Intent = LOOKUP_INTENT
    skipped: list[Skipped] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    evidence_tokens: int = 0
    left_out: OmittedCounts = field(default_factory=OmittedCounts)
    request: CountedPrompt | None = None
    sweep: SweepPlan | None = None
    estimate: SweepEstimate | None = None
    error: LeadlineError | None = None
    follow_up: FollowUp = field(default_factory=FollowUp)
    may_search: bool = False
    selection: DocumentSelection = field(default_factory=DocumentSelection)


class _Query(NamedTuple):
    """The inputs of one plan. `overhead_tokens` is the length of its prompt without passages."""

    question: str
    intent: Intent
    limits: TokenLimits
    overhead_tokens: int
    needs_prompt: bool = True
    follow_up: FollowUp = FollowUp()

    @property
    def available_tokens(self) -> int:
        return self.limits.prompt_tokens - self.overhead_tokens


class RequestPlanner:
    """Plans the questions that share a snapshot, a model client and settings."""

    def __init__(
        self,
        snapshot: CorpusSnapshot,
        client: ModelClient,
        settings: AskSettings,
        on_progress: ProgressCallback | None = None,
    ) -> None:
        self.snapshot, self.client, self.on_progress = snapshot, client, on_progress
        self._model, self.settings, self._limits = client.model, settings, client.limits
        # Piped and password-protected text must not reach any cache on disk.
        self._private_sources = {file.source for file in snapshot.files if not file.is_stored}
        self._skipped = snapshot.skipped
        profile = load_profile_limits(client.model, settings.profile)
        arguments = client.model, profile, settings.budget_tokens, settings.order
        self._lookup_policy = build_budget_policy(*arguments)
        self._full_text_policy = build_budget_policy(*arguments, needs_full_text=True)
        self._search_rounds = settings.search_rounds or 0
        if settings.schema:  # Its reply has no form for a search, and each field gets one anyway.
            self._search_rounds = 0
        elif settings.search_rounds is None and is_capable_model(client.model):
            self._search_rounds = MAX_SEARCH_ROUNDS
        self._cache_reason = ""
        self._cache_policy: BudgetPolicy | None = None
        self._get_full_text = lru_cache(2)(
            lambda scope, tokens: scope.get_full_text(tokens, client.model.counter)
        )
        self._select_documents = lru_cache(1)(snapshot.select_documents)
        self._scopes: dict[tuple[str, ...], CorpusSnapshot] = {(): snapshot}
        self._format_passages = lru_cache(1)(format_passages)

    @cached_property
    def sweep_executor(self) -> SweepExecutor:
        from leadline.answering.map_reduce.executor import SweepExecutor

        return SweepExecutor(self.client, self._private_sources, self.on_progress)

    def plan_requests(
        self, questions: Sequence[str], intents: Sequence[Intent]
    ) -> list[RequestPlan]:
        """Plan a batch. A question that raises InputError gets a plan with that `error`."""
        strategy = self.settings.strategy
        if strategy == "auto":
            lookup_count = sum(not intent.needs_full_text for intent in intents)
            self._cache_reason, self._cache_policy = compare_cache_cost(
                lookup_count,
                self._model,
                self._lookup_policy,
                self._limits,
                partial(self._get_full_text, self.snapshot),
            )
        plans = []
        for index, (question, intent) in enumerate(zip(questions, intents, strict=True)):
            if self.on_progress and len(questions) > 1:
                self.on_progress("Finding evidence", index, len(questions))
            try:
                plans.append(self.plan_request(question, intent))
            except InputError as error:
                query = _Query(question, intent, self._limits, 0)
                resolved: ResolvedStrategy = "retrieve" if strategy == "auto" else strategy
                plan = self._create_plan(query, resolved, "nothing was sent", self._lookup_policy)
                plans.append(replace(plan, error=error))
        return plans

    def plan_request(self, question: str, intent: Intent) -> RequestPlan:
        """Plan one question. Raises InputError if it, or text that is required, does not fit."""
        plan = self._select_strategy(self._create_query(question, intent, self._limits))
        logger.info("Planned %s with %s: %s", plan.strategy, plan.budget, plan.reason)
        return self._add_shards(plan) if plan.strategy == "sweep" else plan

    def replan(self, plan: RequestPlan, limits: TokenLimits) -> RequestPlan | None:
        """Plan a single prompt within lower `limits`, or return None if nothing fits them."""
        try:
            query = self._create_query(plan.question, plan.intent, limits)
            query = query._replace(follow_up=plan.follow_up)
            if plan.follow_up.retained:
                return self._plan_retrieval(query)
            return self._select_strategy(query, may_sweep=False)
        except LeadlineError as error:
            logger.info("Cannot plan within %s (%s)", limits, error.kind)
            return None

    def plan_follow_up(self, plan: RequestPlan, follow_up: FollowUp) -> RequestPlan | None:
        """Plan the next request for the question of `plan`, or return None if nothing fits."""
        return self.replan(replace(plan, follow_up=follow_up), self.client.limits)

    def select_evidence(
        self, question: str, intent: Intent, available_tokens: int, may_sweep: bool = False
    ) -> RequestPlan:
        """Select the passages for a prompt that the caller renders, as in a chat.

        With their labels, they fit `available_tokens`. The plan has no `request` and no shards: if
        its strategy is "sweep", `plan_request` plans that sweep.
        """
        query = self._create_chat_query(question, intent, available_tokens)
        return self._select_strategy(query, may_sweep=may_sweep)

    def select_full_text(self, available_tokens: int) -> RequestPlan | None:
        """Like `select_evidence` without a question: return the full text if it fits, else None."""
        if self.settings.strategy == "retrieve":
            return None
        query = self._create_chat_query("", LOOKUP_INTENT, available_tokens)
        plan = self._plan_full_text_if_fits(query)
        return plan if plan and plan.passages else None

    def estimate_sweep(self, text_tokens: int) -> SweepEstimate:
        """Estimate a sweep of `text_tokens` without building its shards."""
        budget = self._full_text_policy.retrieval_budget.clamp_tokens(self._limits.prompt_tokens)
        shard_count = ceil(text_tokens / budget.tokens)
        token_counts = [text_tokens // shard_count + DEFAULT_OVERHEAD_TOKENS] * shard_count
        return estimate_sweep(self._model, token_counts, self._limits.output_tokens)

    def _get_scope(self, question: str) -> CorpusSnapshot:
        """Return the snapshot of the documents that `question` names, or else of all."""
        sources = tuple(self._select_documents(question).sources)
        if sources not in self._scopes:
            self._scopes[sources] = self.snapshot.narrow(question)
        return self._scopes[sources]

    def _create_query(self, question: str, intent: Intent, limits: TokenLimits) -> _Query:
        if not question.strip():
            raise InputError("The question is empty. Pass a non-empty question.")
        overhead = self.client.count_prompt(self._render_prompt(ASK_TEMPLATE, question, ""), limits)
        limits.get_evidence_tokens(overhead.tokens)
        return _Query(question, intent, limits, overhead.tokens)

    def _create_chat_query(self, question: str, intent: Intent, available_tokens: int) -> _Query:
        # A profile limits the rendered prompt, so the overhead is needed here too.
        overhead = self._model.count(ASK_TEMPLATE.render_prompt(question, ""), offline=True)
        limits = TokenLimits(overhead.tokens + available_tokens, self.client.limits.output_tokens)
        return _Query(question, intent, limits, overhead.tokens, needs_prompt=False)

    def _select_strategy(self, query: _Query, *, may_sweep: bool = True) -> RequestPlan:
        strategy, intent = self.settings.strategy, query.intent
        selection = self._select_documents(query.question)
        if answer_from_selection(selection, has_schema=bool(self.settings.schema)):
            return self._create_plan(query, "retrieve", SELECTION_REASON, self._lookup_policy)
        if strategy == "whole":
            return self._plan_full_text(query)
        if (
            strategy == "sweep"
            and may_sweep
            and self._get_full_text(self._get_scope(query.question), 0) is None
        ):
            return self._plan_sweep(query, "as you asked")
        if strategy != "retrieve" and (plan := self._plan_full_text_if_fits(query)):
            return plan
        may_sweep &= strategy == "auto"
        if may_sweep and intent.needs_full_text:
            reason = "the question is about the whole text, which is over budget"
            return self._plan_sweep(query, reason)
        if may_sweep and self._exceeds_section_budget(query):
            return self._plan_sweep(query, "the part that the question names is over budget")
        plan = self._plan_retrieval(query)
        if may_sweep and requires_instance_count(intent, plan.passages):
            return self._plan_sweep(query, "the best passages give instances, but no total")
        return plan

    def _plan_full_text(self, query: _Query) -> RequestPlan:
        limits = query.limits
        max_tokens = limits.prompt_tokens * _ESTIMATE_TOLERANCE_FACTOR
        if (full_text := self._get_full_text(self._get_scope(query.question), max_tokens)) is None:
            text_tokens = max(max_tokens, self._retrieve(query.question, 1).left_out.tokens)
            tokens = query.overhead_tokens + text_tokens
            raise limits.build_too_long_error(tokens, "The whole text needs about", _FULL_TEXT_HINT)
        policy = self._full_text_policy if query.intent.needs_full_text else self._lookup_policy
        reason = "as you asked" + (", whatever the profile" if policy.profile_limit.reason else "")
        budget = Budget(query.available_tokens, "window")
        plan = self._create_plan(query, "whole", reason, policy)
        draft = self._render_plan(query, plan, budget, full_text)
        limits.require_fit(draft.prompt_tokens, "The whole text needs", _FULL_TEXT_HINT)
        return draft.value

    def _plan_full_text_if_fits(self, query: _Query) -> RequestPlan | None:
        policy, reason = self._lookup_policy, "the text fits the budget"
        if query.intent.needs_full_text:
            policy = self._full_text_policy
        elif self._cache_policy:
            policy, reason = self._cache_policy, self._cache_reason
        # This argument is independent of the question, so a batch counts the text once.
        scope = self._get_scope(query.question)
        full_text = self._get_full_text(scope, policy.get_full_text_budget(0).tokens)
        budget = policy.get_full_text_budget(query.overhead_tokens)
        if full_text is None or full_text.tokens > budget.tokens:
            return None
        budget = budget.clamp_tokens(query.available_tokens)
        plan = self._create_plan(query, "whole", reason, policy)
        draft = self._render_plan(query, plan, budget, full_text)
        max_tokens = policy.get_full_text_budget(draft.prompt_tokens - full_text.tokens).tokens
        fits = full_text.tokens <= max_tokens and draft.prompt_tokens <= query.limits.prompt_tokens
        return draft.value if fits else None

    def _plan_retrieval(self, query: _Query) -> RequestPlan:
        policy, follow_up, counter = self._lookup_policy, query.follow_up, self._model.counter
        has_rounds = query.needs_prompt and len(follow_up.searches) < self._search_rounds
        fields = self.settings.schema.fields if self.settings.schema else {}
        field_queries = tuple(
            f"{query.question} {build_field_question(*x)}" for x in fields.items()
        )

        def retrieve_again(text: str, budget_tokens: int) -> Evidence:
            # A query that names no document stays within those that the question names.
            has_subject = self.snapshot.select_documents(text).documents
            scope = self.snapshot if has_subject else self._get_scope(query.question)
            return scope.retrieve(text, budget_tokens, counter)

        def render(budget: Budget) -> Draft[RequestPlan]:
            if follow_up.retained:
                evidence = follow_up.collect_evidence(retrieve_again, budget.tokens, counter)
            elif field_queries:
                searches = FollowUp(searches=(field_queries,))
                evidence = searches.collect_evidence(self._retrieve, budget.tokens, counter)
                if not evidence.passages:
                    evidence = retrieve_or_raise(self._retrieve, query.question, budget.tokens)
            else:
                # Retrieving again with a lower budget drops sentences, not entire passages.
                evidence = retrieve_or_raise(self._retrieve, query.question, budget.tokens)
                if uses_small_budget(self._model) and budget.basis == "default":
                    evidence = evidence.filter_by_score(_MIN_SCORE_FRACTION, counter)
            reason = self._describe_retrieval(query.intent, evidence)
            plan = self._create_plan(query, "retrieve", reason, policy)
            is_final = evidence.is_full_text or follow_up.is_correction
            if has_rounds and not is_final and budget.tokens >= _MIN_SEARCH_BUDGET_TOKENS:
                plan = replace(plan, may_search=True)
            return self._render_plan(query, plan, budget, evidence)

        label_tokens = int(_LABEL_FRACTION * policy.retrieval_budget.tokens)
        budget = policy.get_retrieval_budget(query.overhead_tokens + label_tokens)
        return fit_prompt(
            render,
            budget.clamp_tokens(query.available_tokens),
            query.limits,
            query.overhead_tokens,
            get_max_budget=policy.get_retrieval_budget,
        )

    def _describe_retrieval(self, intent: Intent, evidence: Evidence) -> str:
        is_requested = self.settings.strategy == "retrieve"
        reason = "as you asked" if is_requested else "the text is over budget"
        if evidence.is_full_text:
            return f"{reason}, and all of the text fits"
        coverage = _PARTIAL_COVERAGE_REASON if intent.needs_full_text else ""
        return join_reasons(reason, self._cache_reason, coverage)

    def _retrieve(self, question: str, budget_tokens: int) -> Evidence:
        return self.snapshot.retrieve(question, budget_tokens, self._model.counter)

    def _exceeds_section_budget(self, query: _Query) -> bool:
        intent = query.intent
        if intent.kind == "lookup" or not intent.section_references:
            return False
        texts = [
            span.passage.text
            for document in self._get_scope(query.question).iter_documents()
            for span in find_referenced_spans(document, intent.section_references)
        ]
        budget = self._lookup_policy.retrieval_budget
        return sum(self._model.counter.count_texts(texts)) > budget.tokens

    def _plan_sweep(self, query: _Query, reason: str) -> RequestPlan:
        policy = replace(self._full_text_policy, order="document")
        return self._create_plan(query, "sweep", reason, policy)

    def _add_shards(self, plan: RequestPlan) -> RequestPlan:
        scope, policy = self._get_scope(plan.question), self._full_text_policy
        sweep = self.sweep_executor.plan_sweep(plan.question, plan.intent, policy, scope)
        sweep = replace(sweep, instructions=self.settings.instructions)
        is_exact = sweep.exact_matches is not None
        return replace(
            plan,
            reason="counted in code, so the model was not asked" if is_exact else plan.reason,
            budget=sweep.budget,
            evidence_tokens=sum(job.shard.tokens for job in sweep.jobs),
            left_out=sweep.left_out,
            sweep=sweep,
            estimate=sweep.estimate,
        )

    def _create_plan(
        self, query: _Query, strategy: ResolvedStrategy, reason: str, policy: BudgetPolicy
    ) -> RequestPlan:
        """Return a plan without evidence."""
        return RequestPlan(
            query.question,
            self._model.setup.model,
            strategy,
            join_reasons(reason, policy.profile_limit.reason),
            policy.retrieval_budget,
            policy.order,
            query.intent,
            list(self._skipped),
            follow_up=query.follow_up,
            selection=self._select_documents(query.question),
        )

    def _render_prompt(self, template: PromptTemplate, question: str, text: str) -> Prompt:
        template = add_instructions(template, self.settings.instructions)
        if (schema := self.settings.schema) is None:
            return template.render_prompt(question, text)
        prompt = replace(template, task=_SCHEMA_TASK).render_prompt(question, text)
        return prompt.attach_schema(schema.response_schema)

    def _render_plan(
        self, query: _Query, plan: RequestPlan, budget: Budget, evidence: Evidence
    ) -> Draft[RequestPlan]:
        """Return `plan` with `evidence`, and the length of its prompt."""
        passages = order_passages(evidence.passages, plan.order)
        text = self._format_passages(tuple(passages))
        reason, request, prompt_tokens = plan.reason, None, 0
        if not passages:
            cause = "no document is permitted" if evidence.is_full_text else "no passage matches"
            reason = f"{cause}, so the model was not asked"
        elif query.needs_prompt:
            template = query.follow_up.select_template(may_search=plan.may_search)
            prompt = self._render_prompt(template, query.question, text)
            may_store = not self._private_sources
            prompt = replace(prompt, may_repeat=evidence.is_full_text, may_store=may_store)
            request = CountedPrompt(prompt, self.client.count_prompt(prompt, query.limits))
            prompt_tokens = request.count.tokens
        else:
            prompt_tokens = query.overhead_tokens + self._model.counter.count_texts([text])[0]
        plan = replace(
            plan,
            reason=reason,
            budget=budget,
            passages=passages,
            evidence_tokens=evidence.tokens,
            left_out=evidence.left_out,
            request=request,
        )
        return Draft(plan, prompt_tokens, evidence.tokens)
