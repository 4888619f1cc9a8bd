"""Send a run's pending trials to the model, and score and record each as it finishes."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import replace
from dataclasses import dataclass
from itertools import batched
from typing import Literal

from leadline.answering.answer import Answer
from leadline.answering.api import ask_many
from leadline.context.formatting import build_prompt
from leadline.core.errors import (
    CostLimitError,
    InputError,
    LeadlineError,
    ServerOverflowError,
    TooLongError,
    TruncatedError,
)
from leadline.core.model import Completion, Failure, ProgressCallback, Usage
from leadline.models.client import ModelClient
from leadline.probe import arms
from leadline.probe.cases import CASES_TASK_NAME, LocatedCase, contains_answer
from leadline.probe.design import ProbeDesign
from leadline.probe.inputs import ProbeInputs
from leadline.probe.prompts import CONTROL_LENGTH, ProbePrompt
from leadline.probe.scheduler import ProbeStep, estimate_group_usages, schedule_steps
from leadline.probe.scoring import score_response, strip_reasoning
from leadline.probe.trials import Trial, TrialLog, TrialRecorder, classify_score
from leadline.text.matching import contains_value, normalize_answer

logger = logging.getLogger(__name__)

_MAX_CONSECUTIVE_ERRORS = 24
# A server processes haystacks concurrently, at the cost of up to three unneeded ones.
_HAYSTACKS_PER_BATCH = 4
_MAX_BATCH_TOKENS = 8_000_000
_MAX_STORED_RESPONSE_CHARS = 4_000
_MAX_STORED_FACTS = 10
_CASES_PER_BATCH = 32
_OVERLAP_NGRAM_WORDS = 5

StopReason = Literal["max_cost", "max_time", "errors"]
"""Why a run ended early."""

_PendingTrial = tuple[Trial, ProbePrompt]
"""A trial whose outcome is not set yet, and its prompt."""


@dataclass
class TrialRunner:
    """Runs the grid of tasks, lengths and depths. Overflows are recorded, never retried."""

    client: ModelClient
    design: ProbeDesign
    inputs: ProbeInputs
    trial_log: TrialLog
    record_trial: TrialRecorder
    on_progress: ProgressCallback | None
    last_error: LeadlineError | None = None
    _consecutive_errors: int = 0
    _has_completion: bool = False

    def run_trials(self, deadline_s: float) -> StopReason | None:
        """Run the schedule until it ends or `time.monotonic` passes `deadline_s`."""
        client = self.client
        overrun_factor = 1.0  # Cache misses and reasoning tokens exceed the estimate.
        for step in schedule_steps(self.design, self.trial_log):
            if time.monotonic() > deadline_s:
                return "max_time"
            batch = list(self._build_batch(step))
            estimate_usd, before_usd = self._estimate_usd(step.task, batch), client.spent_usd
            if overrun_factor * estimate_usd > client.max_cost_usd - before_usd:
                return "max_cost"
            logger.info("Running %d trials of %s", len(batch), step)
            try:
                self._run_batch(step, batch)
            except CostLimitError:
                return "max_cost"
            if estimate_usd:
                overrun_factor = max(1.0, (client.spent_usd - before_usd) / estimate_usd)
            if self._consecutive_errors >= _MAX_CONSECUTIVE_ERRORS:
                return "errors"
        return None

    def _build_batch(self, step: ProbeStep) -> Iterator[_PendingTrial]:
        plan = self.design.plans[step.task]
        haystack_tokens = max(1, step.length * plan.questions * len(plan.arms))
        # With a paid model, the first haystack of a length measures its actual cost.
        is_first_paid = self.client.spent_usd and not step.completed_haystacks
        size = 1 if self.client.model.runs_on_cpu or is_first_paid else _HAYSTACKS_PER_BATCH
        size = max(1, min(size, _MAX_BATCH_TOKENS // haystack_tokens))
        end = min(step.max_haystacks, (step.completed_haystacks // size + 1) * size)
        for haystack in range(step.completed_haystacks, end):
            for length in dict.fromkeys((CONTROL_LENGTH, step.length)):
                yield from self._iter_pending_trials(step.task, haystack, length)

    def _iter_pending_trials(
        self, task: str, haystack: int, length: int
    ) -> Iterator[_PendingTrial]:
        plan, builder = self.design.plans[task], None
        target_tokens = self.design.get_target_tokens(task, length)
        for arm in plan.get_arms(length):
            completed = self.trial_log.get_haystack_trials(task, arm, length, haystack)
            if len(completed) == plan.questions:
                continue
            builder = builder or self.inputs.create_prompt_builder(
                self.client.model, self.design, task, haystack, length
            )
            for probe_prompt in builder.build_prompts(arm, target_tokens):
                if probe_prompt.question_index in completed:
                    continue
                question = probe_prompt.question
                evidence = tuple(dict.fromkeys(fact.text for fact in question.facts))
                trial = Trial(
                    *(task, arm, length, haystack, probe_prompt.question_index),
                    outcome="error",
                    score=0.0,
                    depth=question.depth,
                    true_depth=probe_prompt.true_depth,
                    prompt_tokens=probe_prompt.prompt_tokens,
                    question=question.text,
                    expected=tuple(map(tuple, question.expected)),
                    evidence=evidence[:_MAX_STORED_FACTS],
                )
                yield trial, probe_prompt

    def _estimate_usd(self, task: str, batch: Sequence[_PendingTrial]) -> float:
        plan = self.design.plans[task]
        output_tokens = min(plan.output_tokens, self.inputs.tasks[task].answer_tokens)
        prefix_counts = Counter((p.prompt.system, p.prompt.prefix) for _, p in batch)
        tokens = {p.prompt.prefix: p.prompt_tokens for _, p in batch}
        return sum(
            usage.cost_usd or 0
            for (_, prefix), count in prefix_counts.items()
            for usage in estimate_group_usages(
                self.client.model, tokens[prefix], count, output_tokens
            )
        )

    def _run_batch(self, step: ProbeStep, batch: Sequence[_PendingTrial]) -> None:
        task, length = step.task, step.length
        plan = self.design.plans[task]
        description = f"{task} at {length:,} tokens" if length else f"{task}, control"
        length_arms = plan.get_arms(length)
        done = sum(len(self.trial_log.get_trials(task, arm, length)) for arm in length_arms)
        total = step.max_haystacks * plan.questions * len(length_arms)

        def on_loading(description: str, done: int, total: int) -> None:
            if self.on_progress and not self._has_completion:
                self.on_progress(description, done, total)

        prompts = {index: probe_prompt.prompt for index, (_, probe_prompt) in enumerate(batch)}
        results = self.client.complete_prompts(prompts, plan.output_tokens, None, on_loading)
        for index, result in results:
            trial = self._score_trial(*batch[index], result)
            self.record_trial(trial)
            done += trial.length == length
            if self.on_progress:
                self.on_progress(description, done, total)

    def _score_trial(
        self, trial: Trial, probe_prompt: ProbePrompt, result: Completion | Failure
    ) -> Trial:
        if isinstance(result, Failure):
            if isinstance(result.error, CostLimitError):
                raise result.error  # The trial is still pending, not failed.
            self.last_error = result.error
            if isinstance(result.error, ServerOverflowError | TruncatedError | TooLongError):
                return replace(trial, outcome="not_fitting", remark=str(result.error))
            if isinstance(result.error, InputError) and not self._has_completion:
                raise result.error  # A retry cannot help, as with weights that do not load.
            self._consecutive_errors += 1
            return replace(trial, remark=str(result.error))
        self._consecutive_errors = 0
        self._has_completion = True
        score = score_response(
            result.text, probe_prompt.question, probe_prompt.distractors, probe_prompt.prompt
        )
        trial = replace(
            trial,
            outcome=classify_score(score.value),
            score=score.value,
            prompt_tokens=result.usage.prompt_tokens or trial.prompt_tokens,
            reply=result.text[:_MAX_STORED_RESPONSE_CHARS],
            remark=score.remark,
            usage=result.usage,
        )
        if result.finish == "blocked":
            return replace(trial, outcome="error", score=0.0, remark="The provider blocked it.")
        if result.finish == "output_cap" and score.value < 1:
            if self._is_output_cap_too_low(trial.task, result):
                return replace(trial, outcome="cut_off", score=0.0, remark="")
            return replace(trial, remark=score.remark or "ran on to the output cap")
        return trial

    def _is_output_cap_too_low(self, task: str, result: Completion) -> bool:
        """Return whether reasoning left too few output tokens for a complete answer."""
        text = strip_reasoning(result.text)
        reasoning = result.text.strip().removesuffix(text)
        used_tokens = (
            result.reasoning_tokens or self.client.model.counter.count_texts([reasoning])[0]
        )
        available_tokens = self.design.plans[task].output_tokens - used_tokens
        return not text or available_tokens < self.inputs.tasks[task].answer_tokens


@dataclass
class EndToEndRunner:
    """Runs the cases that are not yet in `trial_log` through `ask`, with the caller's labels."""

    client: ModelClient
    inputs: ProbeInputs
    trial_log: TrialLog
    output_tokens: int | None
    on_progress: ProgressCallback | None

    def estimate_usages(self) -> list[Usage]:
        return [answer.usage for answer in self._ask_cases(self._list_pending_indices(), None)]

    def run_cases(self, record: TrialRecorder, deadline_s: float) -> StopReason | None:
        for indices in batched(self._list_pending_indices(), _CASES_PER_BATCH, strict=False):
            if time.monotonic() > deadline_s:
                return "max_time"
            try:
                self._ask_cases(indices, record)
            except CostLimitError:
                return "max_cost"
        return None

    def _list_pending_indices(self) -> list[int]:
        trials = self.trial_log.get_trials(CASES_TASK_NAME, arms.PIPELINE, CONTROL_LENGTH)
        case_count = len(self.inputs.cases) if self.inputs.corpus else 0
        return sorted(set(range(case_count)) - {trial.haystack for trial in trials})

    def _ask_cases(self, indices: Sequence[int], record: TrialRecorder | None) -> list[Answer]:
        """Ask the cases at `indices` and `record` each answer. Without `record`, do a dry run."""
        client, inputs = self.client, self.inputs
        if inputs.corpus is None or not indices:
            return []
        remaining_indices = iter(indices)

        def on_answer(answer: Answer) -> None:
            if record:
                index = next(remaining_indices)
                client.spent_usd += answer.usage.cost_usd or 0
                record(_build_trial(index, inputs.cases[index], answer))

        return ask_many(
            [inputs.cases[index].case.question for index in indices],
            inputs.corpus,
            client.model,
            on_answer=on_answer,
            on_progress=self.on_progress,
            max_output_tokens=self.output_tokens,
            max_cost_usd=client.remaining_usd,
            dry_run=record is None,
            search_rounds=0,  # A trial measures one prompt.
            sources=inputs.sources,
            labels=inputs.labels,
        )


def _build_trial(index: int, located: LocatedCase, answer: Answer) -> Trial:
    case, response = located.case, answer.answer or ""
    prompt = build_prompt(case.question, answer.passages)
    score = score_response(response, located.build_question(0), {}, prompt).value
    if answer.status == "not_found":
        score = 0.0
    trial = Trial(
        *(CASES_TASK_NAME, arms.PIPELINE, CONTROL_LENGTH, index, 0),
        outcome=classify_score(score),
        score=score,
        prompt_tokens=answer.count.tokens if answer.count else 0,
        question=case.question,
        expected=case.expected,
        evidence=(located.gold_passage,) if located.gold_passage else (),
        reply=response,
        usage=answer.usage,
    )
    if answer.error:
        return replace(trial, outcome="error", score=0.0, remark=str(answer.error))
    if score == 1:
        return trial
    stage = _classify_failure_stage(located, answer)
    if stage == "model" and answer.finish == "output_cap" and not response:
        return replace(trial, outcome="cut_off")
    return replace(trial, remark=stage)


def _classify_failure_stage(located: LocatedCase, answer: Answer) -> str:
    if not located.gold_passage:
        return "reading"
    case = located.case
    texts = [passage.text for passage in answer.passages if passage.source == located.source]
    if contains_value(normalize_answer(" ".join(texts)), normalize_answer(case.evidence)):
        return "model"
    # The answer counts as retrieved only in a passage that overlaps the gold passage.
    gold_words = normalize_answer(located.gold_passage).split()
    starts = range(max(1, len(gold_words) - _OVERLAP_NGRAM_WORDS + 1))
    ngrams = [f" {' '.join(gold_words[start : start + _OVERLAP_NGRAM_WORDS])} " for start in starts]
    overlapping = [text for text in texts if any(map(normalize_answer(text).__contains__, ngrams))]
    return "model" if contains_answer(" ".join(overlapping), case) else "retrieval"
