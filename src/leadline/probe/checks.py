"""Check an endpoint's window, truncation, token counts and cache with fixed prompts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from leadline.core.errors import InputError, TruncatedError
from leadline.core.model import Model, ProgressCallback, Prompt, Usage
from leadline.models import resolve_model
from leadline.models.client import (
    MIN_CACHEABLE_TOKENS,
    ModelClient,
    estimate_usage,
    resolve_cost_limit,
    sum_usages,
)
from leadline.models.markers import RECALL_INSTRUCTION, add_markers
from leadline.probe.check_verdicts import (
    CheckStatus,
    CheckTrial,
    CheckVerdict,
    check_output_reserve,
    check_prefix_cache,
    check_token_counts,
    check_truncation,
    check_window_accepted,
)
from leadline.probe.options import MAX_LENGTH_TOKENS

_SYSTEM_PROMPT = "Follow the instruction at the end."
# With one repeated sentence, the token count is linear in the line count for any tokenizer.
_FILLER_LINE = "The river runs past the old mill and on to the sea.\n"
LONG_OUTPUT_INSTRUCTION = (
    "Write out every whole number from 1 to 2000, separated by commas: 1, 2, 3,"
)

TOKENIZER_SAMPLE_PROMPT = Prompt(
    _SYSTEM_PROMPT,
    "Payment of $1,284,907.35 is due on 2031-04-17.\n"
    "for row_id in range(len(rows)): total += rows[row_id]\n"
    "卖方应当按期交付货物。Die Lieferfrist beträgt zwölf Werktage.\n",
    "Say yes.",
)
"""Numbers, code, Chinese and German, on which tokenizers differ most."""

# The words at the start and end of the filler. Recalling both shows that neither end was cut.
_PRIMARY_MARKERS = ("tiger", "violet")
_SECONDARY_MARKERS = ("lemon", "copper")

_MIN_WINDOW_TOKENS = 256
_RESERVE_TOKENS = 256
_RECALL_TOKENS = 32
_RESERVE_FRACTION = 1 / 8
_NEAR_LIMIT_FRACTION = 0.99
# Covers the longer of the two instructions, and small counting errors.
_NEAR_LIMIT_SLACK_TOKENS = 24
_OVERFLOW_FACTOR = 1.2
_SHORT_PROMPT_TOKENS = 500
_MAX_CALIBRATION_LINES = 100
_WINDOW_TOKENS_PER_LINE = 64


@dataclass(frozen=True, slots=True)
class PromptLengthEstimator:
    """A linear model of a prompt's token count, fitted to two line counts."""

    overhead_tokens: int
    sample_tokens: int
    sample_lines: int
    is_accurate: bool = True
    """False for an estimated count, which may be twice the actual one."""

    def estimate_tokens(self, line_count: int) -> int | None:
        tokens = self.overhead_tokens + int(self._tokens_per_line * line_count)
        return tokens if self.is_accurate else None

    def estimate_lines(self, tokens: int) -> int:
        return max(0, int((tokens - self.overhead_tokens) / self._tokens_per_line))

    @property
    def _tokens_per_line(self) -> float:
        # One extra token covers rounding, so that a long prompt never exceeds its target.
        return (self.sample_tokens - self.overhead_tokens + 1) / self.sample_lines


@dataclass(frozen=True, slots=True)
class CheckResult:
    name: str
    status: CheckStatus
    detail: str


@dataclass(frozen=True, slots=True)
class CheckReport:
    """`is_complete` is false if a long prompt was inconclusive, as after a timeout."""

    model: str
    endpoint: str | None
    window_tokens: int
    checks: list[CheckResult]
    usage: Usage
    is_complete: bool

    @property
    def has_failed(self) -> bool:
        return any(check.status == "fail" for check in self.checks)


def check(
    model: Model | str | None = None,
    *,
    max_cost_usd: float | None = None,
    on_progress: ProgressCallback | None = None,
) -> CheckReport:
    """Check that an endpoint accepts its window, never truncates, counts tokens and caches.

    Args:
        model: A model or its name. None selects the default.
        max_cost_usd: The limit on the cost of all requests. None is 1 USD where the price is known.

    Returns:
        The status of each check, and the total usage.

    Raises:
        InputError: The estimate exceeds `max_cost_usd`. No request has been sent.
        ModelError: A short prompt failed.
    """
    model = resolve_model(model)
    max_cost_usd = resolve_cost_limit(model, max_cost_usd)
    return _EndpointChecker(model, max_cost_usd, on_progress or (lambda *_: None)).run_checks()


class _EndpointChecker:
    def __init__(self, model: Model, max_cost_usd: float, on_progress: ProgressCallback) -> None:
        self._model, self._on_progress = model, on_progress
        self._client = ModelClient(model, max_cost_usd)
        limits = model.limits
        self._window_tokens = limits.window_tokens
        if not _MIN_WINDOW_TOKENS <= self._window_tokens <= MAX_LENGTH_TOKENS:
            raise InputError(
                f"The checks need `window_tokens` from {_MIN_WINDOW_TOKENS} to 16m, "
                f"got {self._window_tokens:,}."
            )
        max_reserve_tokens = int(self._window_tokens * _RESERVE_FRACTION)
        cap_tokens = limits.output_cap_tokens or _RESERVE_TOKENS
        self._reserve_tokens = min(cap_tokens, _RESERVE_TOKENS, max_reserve_tokens)
        available_tokens = limits.get_max_prompt_tokens(self._reserve_tokens)
        self._near_tokens = int(available_tokens * _NEAR_LIMIT_FRACTION) - _NEAR_LIMIT_SLACK_TOKENS
        self._over_tokens = int(limits.get_max_prompt_tokens(0) * _OVERFLOW_FACTOR)
        self._usages: list[Usage] = []

    def run_checks(self) -> CheckReport:
        planned_tokens = [self._near_tokens] * 2 + [self._over_tokens]
        planned_tokens += [min(self._near_tokens, _SHORT_PROMPT_TOKENS)] * 3
        usages = self._estimate_usages(*planned_tokens)
        self._client.check_cost_limit(usages, "Raise `max_cost_usd`, or lower `window_tokens`.")
        sample, short, estimators = self._calibrate_length()
        if usages[0].cost_usd is None:
            workload = f"up to {sum(planned_tokens):,} prompt tokens"
            self._on_progress(f"Checking with {workload}, at an unknown price", 0, 0)

        # If the server's usage and the local count differ, stay inside the window by both.
        line_count = min(estimator.estimate_lines(self._near_tokens) for estimator in estimators)
        near_prompt = _build_prompt(_PRIMARY_MARKERS, line_count)
        sent_tokens = estimators[0].estimate_tokens(line_count)
        near, long_output, cache = self._fill_window(near_prompt, sent_tokens)
        over = self._overfill_window(estimators[0], near)

        model, counted = self._model, [(TOKENIZER_SAMPLE_PROMPT, sample)]
        if not (near.truncation_reason or near.error):
            counted.append((near_prompt, near))
        counts = [([model.count(p), model.count(p, offline=True)], trial) for p, trial in counted]
        verdicts = {
            "accepts_window": check_window_accepted(near, self._window_tokens),
            "no_silent_truncation": check_truncation(short, near, over),
            "counts_agree": check_token_counts(counts),
            "output_reserve": check_output_reserve(long_output, self._reserve_tokens),
            "prefix_cache": cache,
        }
        # No server truncates a prompt this short, so its usage or the local tokenizer is wrong.
        if sample.truncation_reason:
            for name in ("accepts_window", "no_silent_truncation"):
                verdicts[name] = "unknown", "It cannot be judged while the counts disagree."
        return CheckReport(
            model.setup.model,
            model.setup.endpoint,
            self._window_tokens,
            [CheckResult(name, *verdict) for name, verdict in verdicts.items()],
            sum_usages(self._usages or [Usage()]),
            is_complete=not (near.is_inconclusive or over[0].is_inconclusive),
        )

    def _calibrate_length(self) -> tuple[CheckTrial, CheckTrial, list[PromptLengthEstimator]]:
        """Send the tokenizer sample and a control. Return them with the estimators, best first."""
        line_count = min(_MAX_CALIBRATION_LINES, self._window_tokens // _WINDOW_TOKENS_PER_LINE)
        prompts = [_build_prompt(_SECONDARY_MARKERS, count) for count in (0, line_count)]
        sample, short, medium = self._send_prompts(
            [TOKENIZER_SAMPLE_PROMPT, *prompts], _SECONDARY_MARKERS, None
        )
        for error in (short.error, sample.error):
            if error and not isinstance(error, TruncatedError):
                raise error
        first, second = map(self._model.count, prompts)
        counted = PromptLengthEstimator(
            first.tokens, second.tokens, line_count, is_accurate=first.kind != "estimated"
        )
        reported = PromptLengthEstimator(
            short.usage.prompt_tokens or 0, medium.usage.prompt_tokens or 0, line_count
        )
        if not 0 < reported.overhead_tokens < reported.sample_tokens:
            return sample, short, [counted]
        return sample, short, [reported, counted] if counted.is_accurate else [reported]

    def _fill_window(
        self, prompt: Prompt, tokens: int | None
    ) -> tuple[CheckTrial, CheckTrial, CheckVerdict]:
        """Send `prompt` with each instruction. Return both trials and the cache verdict."""
        self._on_progress("Filling the window", 0, 0)
        prompts = [prompt, replace(prompt, suffix=LONG_OUTPUT_INSTRUCTION)]
        trials = self._send_prompts(prompts, _PRIMARY_MARKERS, tokens, self._reserve_tokens)
        min_tokens = getattr(self._model, "cache_min_tokens", MIN_CACHEABLE_TOKENS)
        status, _ = check_prefix_cache(trials, min_tokens)
        if status == "fail" and self._is_within_cost_limit(self._near_tokens, self._over_tokens):
            # A provider's cache is best effort, so retry after one miss.
            trials += self._send_prompts([prompt], _PRIMARY_MARKERS, tokens)
        return trials[0], trials[1], check_prefix_cache(trials, min_tokens)

    def _overfill_window(
        self, estimator: PromptLengthEstimator, near: CheckTrial
    ) -> list[CheckTrial]:
        """Send a prompt that exceeds the window, and a second if one marker is lost unexplained."""
        self._on_progress("Overfilling the window", 0, 0)
        factor = 1 if estimator.is_accurate else 2
        line_count = estimator.estimate_lines(factor * self._over_tokens) + 1

        def send_prompt(markers: tuple[str, str]) -> list[CheckTrial]:
            # An empty prefix avoids paying to cache a prompt that is sent once.
            text = _build_prompt(markers, line_count).prefix + RECALL_INSTRUCTION
            tokens = estimator.estimate_tokens(line_count)
            return self._send_prompts([Prompt(_SYSTEM_PROMPT, "", text)], markers, tokens)

        [first] = trials = send_prompt(_PRIMARY_MARKERS)
        is_unexplained = not first.truncation_reason and sum(first.marker_hits) == 1
        should_repeat = is_unexplained and all(near.marker_hits)
        if should_repeat and self._is_within_cost_limit(self._over_tokens):
            trials += send_prompt(_SECONDARY_MARKERS)
        return trials

    def _send_prompts(
        self,
        prompts: Sequence[Prompt],
        markers: tuple[str, str],
        sent_tokens: int | None,
        output_tokens: int = _RECALL_TOKENS,
    ) -> list[CheckTrial]:
        indexed = dict(enumerate(prompts))
        results = dict(
            self._client.complete_prompts(indexed, output_tokens, None, self._on_progress)
        )
        trials = [CheckTrial(results[index], markers, sent_tokens) for index in indexed]
        self._usages += [trial.usage for trial in trials if not trial.error]
        return trials

    def _estimate_usages(self, *token_counts: int) -> list[Usage]:
        """Estimate prompts of `token_counts`, assuming that none is rejected or cached."""
        return [estimate_usage(self._model, n, self._reserve_tokens) for n in token_counts]

    def _is_within_cost_limit(self, *token_counts: int) -> bool:
        return self._client.is_within_cost_limit(self._estimate_usages(*token_counts))


def _build_prompt(markers: tuple[str, str], line_count: int) -> Prompt:
    prefix = add_markers(_FILLER_LINE * line_count, markers)
    return Prompt(_SYSTEM_PROMPT, prefix, RECALL_INSTRUCTION)
