"""Plan the sweeps of a batch of questions, and run the map step on their shards together."""

import logging
import time
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from math import ceil

from leadline.answering.answer import SweepEstimate, SweepReport
from leadline.answering.budget_policy import BudgetPolicy
from leadline.answering.intent import Intent
from leadline.answering.map_reduce.completions import CompletionFetcher, SweepRequest
from leadline.answering.map_reduce.counting import find_exact_matches
from leadline.answering.map_reduce.estimate import estimate_sweep, save_throughput
from leadline.answering.map_reduce.findings import (
    MAX_SUMMARY_POINTS,
    ShardFinding,
    build_map_template,
    is_degenerate_output,
    parse_findings,
    verify_findings,
)
from leadline.answering.map_reduce.reducer import Reduction
from leadline.answering.map_reduce.results import ShardFailure, SweepResult
from leadline.answering.map_reduce.shards import DocumentSpan, Shard, build_shards, select_spans
from leadline.context.budget import Budget, Draft, fit_prompt
from leadline.context.formatting import build_prompt
from leadline.core.document import Document, OmittedCounts
from leadline.core.errors import InputError, ModelError, ServerOverflowError
from leadline.core.model import Failure, ProgressCallback
from leadline.models.client import ModelClient, describe_finish_reason
from leadline.retrieval import CorpusSnapshot

logger = logging.getLogger(__name__)

_MIN_SHARD_TOKENS = 32
# Rounding the overhead gives questions of similar length the same shards, and so the same prefixes.
_ROUNDING_TOKENS = 32
_MAX_SPLIT_DEPTH = 3
# Even with a very low budget, a reduce prompt must hold several findings to combine them.
_MIN_REDUCE_TOKENS = 600
_CHARS_PER_TOKEN = 4


@dataclass(frozen=True, slots=True)
class ShardJob:
    """A shard with its request. The halves of a split shard keep its `number`."""

    number: int
    shard: Shard
    request: SweepRequest


@dataclass(frozen=True, slots=True)
class SweepPlan:
    """The shards of one sweep. With `exact_matches`, code has the answer and there are no `jobs`.

    `reduce_tokens` is the maximum length of a reduce prompt.
    """

    question: str
    intent: Intent
    budget: Budget
    left_out: OmittedCounts
    documents: list[Document]
    exact_matches: list[ShardFinding] | None = None
    jobs: tuple[ShardJob, ...] = ()
    estimate: SweepEstimate | None = None
    reduce_tokens: int = 0
    instructions: str | None = None

    @property
    def report(self) -> SweepReport:
        return SweepReport(len(self.jobs), self.estimate.saved_shards if self.estimate else 0)


class SweepExecutor:
    """Plans and executes sweeps that share documents, shards and cached completions."""

    def __init__(
        self,
        client: ModelClient,
        private_sources: set[str],
        on_progress: ProgressCallback | None,
    ) -> None:
        self._model, self._limits = client.model, client.limits
        self._load_documents = cache(lambda snapshot: list(snapshot.iter_documents()))
        self._on_progress = on_progress
        self._fetcher = CompletionFetcher(client, private_sources, on_progress)
        self._shard_cache: dict[Hashable, list[Shard]] = {}

    def plan_sweep(
        self, question: str, intent: Intent, policy: BudgetPolicy, snapshot: CorpusSnapshot
    ) -> SweepPlan:
        """Build the shards and estimate their cost. Raises InputError if no shard can fit."""
        documents = self._load_documents(snapshot)
        if intent.unit == "document" and len(documents) < 2 and intent.topic:
            intent = replace(intent, unit="item")  # The "contracts" are rows of a single file.
        spans = select_spans(documents, intent.section_references)
        omitted_chars = sum(len(document.text) for document in documents)
        omitted_chars -= sum(span.end - span.start for span in spans)
        left_out = OmittedCounts(int(omitted_chars > 0), omitted_chars // _CHARS_PER_TOKEN)
        if intent.is_enumeration and (matches := find_exact_matches(intent, spans)) is not None:
            return SweepPlan(
                question, intent, policy.retrieval_budget, left_out, documents, matches
            )

        empty_prompt = build_prompt(question, [], build_map_template(intent))
        exact_overhead_tokens = self._model.count(empty_prompt, offline=True).tokens
        self._limits.get_evidence_tokens(exact_overhead_tokens)
        overhead_tokens = ceil(exact_overhead_tokens / _ROUNDING_TOKENS) * _ROUNDING_TOKENS
        budget, labeled_tokens = self._compute_shard_budget(policy, overhead_tokens)
        shards = self._get_shards(spans, intent, budget.tokens, labeled_tokens)
        parts = [
            part
            for shard in shards
            for part in self._fit_shard(shard, question, intent, exact_overhead_tokens)
        ]
        jobs = tuple(ShardJob(number, *part) for number, part in enumerate(parts, 1))
        uncached = [job.request for job in jobs if not self._fetcher.is_cached(job.request)]
        estimate = estimate_sweep(
            self._model,
            [request.count.tokens for request in uncached],
            self._limits.output_tokens,
            cached_shard_count=len(jobs) - len(uncached),
            has_reduce_step=not intent.is_enumeration,
        )
        shard_prompt_tokens = overhead_tokens + min(budget.tokens, labeled_tokens)
        reduce_tokens = max(_MIN_REDUCE_TOKENS, shard_prompt_tokens)
        reduce_tokens = min(reduce_tokens, self._limits.prompt_tokens)
        return SweepPlan(
            question, intent, budget, left_out, documents, None, jobs, estimate, reduce_tokens
        )

    def execute_sweeps(self, plans: Mapping[int, SweepPlan]) -> Iterator[tuple[int, SweepResult]]:
        """Send the shards of all `plans` as one batch, then reduce and yield each with its key."""
        start_time = time.monotonic()
        try:
            requests = [job.request for plan in plans.values() for job in plan.jobs]
            logger.info("Sweeping %d shards for %d questions", len(requests), len(plans))
            self._fetcher.fetch_completions(requests, "Reading shards")
            elapsed_s = time.monotonic() - start_time
            save_throughput(self._model, self._fetcher.uncached_tokens, elapsed_s)
            for key, plan in plans.items():
                yield key, self._execute_sweep(plan)
        finally:
            self._fetcher.cache.evict_entries()

    def _execute_sweep(self, plan: SweepPlan) -> SweepResult:
        question, intent, fetcher = plan.question, plan.intent, self._fetcher
        result = SweepResult(
            intent, plan.report, plan.documents, fetcher.can_cache_all, plan.exact_matches
        )
        jobs = list(plan.jobs)
        for depth in range(_MAX_SPLIT_DEPTH + 1):
            requests = [job.request for job in jobs]
            fetcher.fetch_completions(requests, "Rereading crowded shards in halves")
            jobs = [
                ShardJob(job.number, half, self._build_request(half, question, intent))
                for job in jobs
                for half in self._process_completion(job, result, depth < _MAX_SPLIT_DEPTH)
            ]
        if result.findings and not intent.is_enumeration:
            result.reduction = Reduction(question, fetcher, plan.reduce_tokens, plan.instructions)
            result.reduction.reduce_findings(result.findings)
        return result

    def _process_completion(
        self, job: ShardJob, result: SweepResult, can_split: bool
    ) -> list[Shard]:
        """Add the findings of `job` to `result`, or return the halves of its shard to retry."""
        intent = result.intent
        completion, usage = self._fetcher.get_result(job.request)
        result.map_usages.append(usage)
        if isinstance(completion, Failure):
            # A sweep must send all of its text, so an overflow splits the shard.
            is_overflow = isinstance(completion.error, ServerOverflowError)
            if is_overflow and can_split and (halves := job.shard.split_in_half()):
                return halves
            result.failures.append(ShardFailure(job.number, job.shard, completion.error))
            return []
        text, is_truncated = completion.text, completion.finish != "stop"
        lines = parse_findings(
            text, is_truncated=is_truncated, is_enumeration=intent.is_enumeration
        )
        is_complete = bool(text.strip()) and not is_truncated
        if completion.finish == "output_cap" and text.strip():
            has_enough = intent.is_general_summary and len(lines) >= MAX_SUMMARY_POINTS
            is_complete = has_enough or is_degenerate_output(text, lines)
            result.capped_count += is_complete
            if not is_complete and can_split and (halves := job.shard.split_in_half()):
                return halves
        if not is_complete:
            reason = describe_finish_reason(completion, self._limits.output_tokens)
            error = ModelError(reason, kind="unfinished")
            result.failures.append(ShardFailure(job.number, job.shard, error))
        findings, rejected_claims = verify_findings(lines, job.shard, intent)
        result.read_shards.append(job.shard)
        result.map_findings += findings
        result.rejected_claims += rejected_claims
        return []

    def _compute_shard_budget(
        self, policy: BudgetPolicy, overhead_tokens: int
    ) -> tuple[Budget, int]:
        """Return the budget for a shard's text, and its maximum tokens including labels."""
        available_tokens = self._limits.prompt_tokens - overhead_tokens
        budget = policy.get_retrieval_budget(overhead_tokens).clamp_tokens(available_tokens)
        if budget.tokens < _MIN_SHARD_TOKENS:
            raise InputError(
                f"No passage fits the {max(0, budget.tokens):,} tokens that are left for a shard. "
                "Raise `budget_tokens`, shorten the question, or use a model with a larger window.",
                kind="too_long",
            )
        return budget, budget.tokens if budget.basis == "profile" else available_tokens

    def _get_shards(
        self, spans: list[DocumentSpan], intent: Intent, text_tokens: int, labeled_tokens: int
    ) -> list[Shard]:
        """Split `spans` into shards, once for all questions with the same scope and budget."""

        def iter_spans() -> Iterator[DocumentSpan]:
            for index, span in enumerate(spans):
                if self._on_progress:
                    self._on_progress("Cutting shards", index, len(spans))
                yield span

        can_mix = intent.unit != "document"
        sources = tuple(span.document.source for span in spans)
        key = sources, intent.section_references, text_tokens, labeled_tokens, can_mix
        if key not in self._shard_cache:
            counter = self._model.counter
            shards = build_shards(iter_spans(), counter, text_tokens, labeled_tokens, can_mix)
            self._shard_cache[key] = list(shards)
        return self._shard_cache[key]

    def _fit_shard(
        self, shard: Shard, question: str, intent: Intent, overhead_tokens: int
    ) -> list[tuple[Shard, SweepRequest]]:
        """Split `shard` until every part's prompt fits: escapes and long labels add tokens."""
        description = "The shortest shard needs"
        hint = "Shorten the question or use a model with a larger window."

        def render(budget: Budget) -> Draft[list[tuple[Shard, SweepRequest]]]:
            shards = shard.split_to_budget(budget.tokens)
            parts = [(part, self._build_request(part, question, intent)) for part in shards]
            longest, request = max(parts, key=lambda part: part[1].count.tokens)
            tokens = request.count.tokens
            if longest.tokens > budget.tokens:  # It cannot be split further.
                self._limits.require_fit(tokens, description, hint)
            return Draft(parts, tokens, longest.tokens)

        budget = Budget(shard.tokens, "window")
        return fit_prompt(
            render, budget, self._limits, overhead_tokens, description=description, hint=hint
        )

    def _build_request(self, shard: Shard, question: str, intent: Intent) -> SweepRequest:
        prompt = build_prompt(question, shard.passages, build_map_template(intent))
        return self._fetcher.build_request(prompt, (span.document.source for span in shard.spans))
