"""Derive the verdict of each endpoint check from the responses to its prompts."""

from dataclasses import dataclass
from typing import Literal

from leadline.core.errors import (
    AuthenticationError,
    CostLimitError,
    LeadlineError,
    NoCreditError,
    RateLimitError,
    RequestRefusedError,
    RequestTimeoutError,
    ServerOverflowError,
    TooLongError,
    TruncatedError,
)
from leadline.core.model import Completion, Failure, TokenCount, Usage

CheckStatus = Literal["pass", "fail", "unknown"]
CheckVerdict = tuple[CheckStatus, str]

_MIN_UNTRUNCATED_FRACTION = 0.9
_COUNT_TOLERANCE = 0.03
_COUNT_SLACK_TOKENS = 8
_OUTPUT_SLACK_TOKENS = 4
_INCONCLUSIVE_ERRORS = (
    RequestTimeoutError,
    RateLimitError,
    NoCreditError,
    AuthenticationError,
    CostLimitError,
)


@dataclass(frozen=True, slots=True)
class CheckTrial:
    """One request. `sent_tokens` is None if only a rough estimate is available."""

    result: Completion | Failure
    markers: tuple[str, str]
    sent_tokens: int | None = None

    @property
    def error(self) -> LeadlineError | None:
        return self.result.error if isinstance(self.result, Failure) else None

    @property
    def usage(self) -> Usage:
        return self.result.usage if isinstance(self.result, Completion) else Usage()

    @property
    def marker_hits(self) -> tuple[bool, bool]:
        """Whether the response contains the start marker, and the end marker."""
        text = self.result.text.lower() if isinstance(self.result, Completion) else ""
        return self.markers[0] in text, self.markers[1] in text

    @property
    def is_rejected(self) -> bool:
        return isinstance(self.error, ServerOverflowError | TooLongError | RequestRefusedError)

    @property
    def is_inconclusive(self) -> bool:
        return isinstance(self.error, _INCONCLUSIVE_ERRORS)

    @property
    def truncation_reason(self) -> str | None:
        """The evidence that the prompt was truncated, if any."""
        if isinstance(self.error, TruncatedError):
            return str(self.error)
        read_tokens, sent_tokens = self.usage.prompt_tokens, self.sent_tokens
        if read_tokens and sent_tokens and read_tokens < _MIN_UNTRUNCATED_FRACTION * sent_tokens:
            return f"It answered after reading {read_tokens:,} of about {sent_tokens:,} tokens."
        return None


def check_window_accepted(near: CheckTrial, window_tokens: int) -> CheckVerdict:
    window = f"the {window_tokens:,}-token window"
    if near.is_inconclusive:
        return "unknown", str(near.error)
    if cause := near.truncation_reason or near.error:
        return "fail", f"A prompt that nearly fills {window} failed. {cause}"
    if tokens := near.usage.prompt_tokens:
        return "pass", f"It read a prompt of {tokens:,} tokens in {window}."
    if near.sent_tokens:
        return "pass", f"It took a prompt of {near.sent_tokens:,} tokens in {window}."
    return ("unknown", "It accepted a long prompt but reports no usage. Set `tokenizer`.")


def check_truncation(short: CheckTrial, near: CheckTrial, over: list[CheckTrial]) -> CheckVerdict:
    """Check for truncation. `over` has a second trial if its first lost one marker."""
    if truncation := next(filter(None, (trial.truncation_reason for trial in (near, *over))), None):
        return "fail", truncation
    first = over[0]
    is_near_untruncated = near.is_rejected or near.usage.prompt_tokens or all(near.marker_hits)
    if first.is_rejected and is_near_untruncated:
        return "pass", "It refused a prompt longer than the window, rather than cut it."
    if first.error and not first.is_rejected:
        return "unknown", str(first.error)
    if all(first.marker_hits):
        return "pass", "It recalled both ends of a prompt longer than the stated window."
    if len(over) > 1 and first.marker_hits == over[1].marker_hits:
        end = "end" if first.marker_hits[0] else "start"
        return "fail", (
            f"It answered prompts past its window, and twice lost the marker at their {end}, "
            "which it recalls from a prompt just inside the window."
        )
    if all(short.marker_hits):
        return "unknown", (
            "The model recalls both markers of a short prompt but not of a long one: "
            "either it is weak, or the server cuts the prompt without showing it in its usage."
        )
    if tokens := first.usage.prompt_tokens:
        return "pass", f"By its usage it read all {tokens:,} tokens, more than the stated window."
    return "unknown", "It reports no usage, and the model misses the markers of a short prompt too."


def check_token_counts(counted: list[tuple[list[TokenCount], CheckTrial]]) -> CheckVerdict:
    """Compare each trial's reported usage with its local counts. The longest is last."""
    verdict: CheckVerdict = ("unknown", "It reports no usage to compare with.")
    for counts, trial in counted:
        truncation = trial.error if isinstance(trial.error, TruncatedError) else None
        server_tokens = truncation.read_tokens if truncation else trial.usage.prompt_tokens
        if server_tokens is None:
            continue
        local_counts = " and ".join(dict.fromkeys(f"{n.tokens:,} ({n.kind})" for n in counts))
        detail = f"Where its usage says {server_tokens:,} tokens, we count {local_counts}."
        if truncation or not all(_is_within_tolerance(count, server_tokens) for count in counts):
            return "fail", f"{detail} Set `tokenizer` to the served model's."
        verdict = ("pass", detail)
    return verdict


def _is_within_tolerance(count: TokenCount, server_tokens: int) -> bool:
    if count.kind == "estimated":
        return count.tokens >= server_tokens
    slack_tokens = max(_COUNT_SLACK_TOKENS, _COUNT_TOLERANCE * server_tokens)
    return abs(count.tokens - server_tokens) <= slack_tokens


def check_output_reserve(trial: CheckTrial, reserve_tokens: int) -> CheckVerdict:
    if not isinstance(trial.result, Completion) or trial.truncation_reason:
        return "unknown", "No reply came to a nearly full window, so there is none to measure."
    output_tokens = trial.usage.output_tokens
    if output_tokens is None:
        return "unknown", "It does not report how many tokens it wrote."
    detail = f"{output_tokens:,} of the {reserve_tokens:,} tokens reserved"
    if output_tokens > reserve_tokens + _OUTPUT_SLACK_TOKENS:
        return "fail", f"It ignores the output cap: it wrote {detail}."
    if output_tokens >= reserve_tokens - _OUTPUT_SLACK_TOKENS:
        return "pass", f"On a nearly full window it wrote {detail}."
    if trial.result.finish == "output_cap":
        return "fail", f"It cut the reply after {detail}. Lower `window_tokens`."
    return "unknown", f"The model stopped by itself after {detail}."


def check_prefix_cache(repeats: list[CheckTrial], min_tokens: int) -> CheckVerdict:
    """Check that `repeats`, which share a prefix, hit a cache that starts at `min_tokens`."""
    usages = [t.usage for t in repeats if t.usage.prompt_tokens and not t.truncation_reason]
    if len(usages) < 2:
        return "unknown", "No two long prompts came back with their usage."
    best = max(usages, key=lambda usage: usage.cached_tokens or 0)
    prompt_tokens = best.prompt_tokens or 0
    if best.cached_tokens is None:
        return "unknown", "It does not report cached tokens."
    detail = f"{best.cached_tokens:,} of {prompt_tokens:,} tokens"
    if 2 * best.cached_tokens >= prompt_tokens:
        return "pass", f"It read {detail} of a repeated prompt from its cache."
    if _MIN_UNTRUNCATED_FRACTION * prompt_tokens < 2 * min_tokens and best.cached_tokens:
        return "pass", f"It read {detail} of a short repeated prompt from its cache."
    if _MIN_UNTRUNCATED_FRACTION * prompt_tokens < min_tokens:
        cause = f"A prefix under {min_tokens:,} tokens may not be cached."
        return "unknown", f"{cause} Raise `window_tokens`."
    return "fail", f"It cached {detail} of a repeated prompt. Enable its prefix cache."
