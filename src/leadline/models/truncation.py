"""Detect that a server truncated a prompt, from its reported usage or else with markers."""

from dataclasses import dataclass, replace

from leadline.core.errors import TruncatedError
from leadline.core.model import Completion, Message, Prompt, Usage
from leadline.models.counters import (
    BoundedTokenCounter,
    HeuristicTokenCounter,
    compute_token_lower_bound,
    count_prompt_tokens,
)
from leadline.models.markers import MarkerTester, ResendCallback
from leadline.models.request import CompletionRequest, get_prompt_parts

# A provider's count and its reported usage differ slightly in message framing.
_MIN_PROVIDER_COUNT_RATIO = 0.97
_PROVIDER_SLACK_TOKENS = 16
_MIN_LIMIT_TOKENS = 250
_MIN_TESTED_TOKENS = 500
_PADDING = "\n\nReply with the single word OK, and nothing else."
# If a server truncates by characters, padding changes its token count slightly.
_JITTER_TOKENS = 4
_TOKENIZER_SAMPLE = (
    "Notwithstanding clause 14.2(b), $1,284,907.35 is reimbursable on 2031-04-17.\n"
    "卖方应当按期交付货物。Die Lieferfrist beträgt zwölf Werktage."
)
_SAMPLE_TOLERANCE = 0.06


@dataclass(frozen=True, slots=True)
class RequestRecord:
    """`counted_tokens` is the server's count of the prompt; `window_tokens` is its real window."""

    request: CompletionRequest
    usage: Usage
    counted_tokens: int | None
    window_tokens: int | None


class TruncationDetector:
    def __init__(self, url: str) -> None:
        self._url = url
        self._marker_tester = MarkerTester(url)
        self._max_untruncated_tokens = 0
        self._tokenizer_mismatch: bool | None = None

    def check_request(
        self,
        record: RequestRecord,
        counter: BoundedTokenCounter,
        resend_prompt: ResendCallback | None,
        hint: str,
    ) -> None:
        """Raise TruncatedError, ending in `hint`, if the server truncated the prompt."""
        prompt, read_tokens = record.request.prompt, record.usage.prompt_tokens
        if read_tokens is not None and not self._is_truncated(
            record, read_tokens, counter, resend_prompt
        ):
            self._max_untruncated_tokens = max(self._max_untruncated_tokens, read_tokens)
            return
        sent_tokens = record.counted_tokens or count_prompt_tokens(counter, prompt)
        if read_tokens is None:
            if record.window_tokens is None and resend_prompt and sent_tokens >= _MIN_TESTED_TOKENS:
                self._check_markers(prompt, sent_tokens, resend_prompt, hint)
            if record.window_tokens is None or sent_tokens <= record.window_tokens:
                return
            read_tokens = record.window_tokens
        is_exact = record.counted_tokens or counter.kind == "exact"
        raise TruncatedError(
            f"{self._url} truncated the prompt: it kept {read_tokens:,} tokens of "
            f"{'' if is_exact else 'about '}{sent_tokens:,}, so its response was discarded. "
            + hint,
            sent_tokens=sent_tokens,
            read_tokens=read_tokens,
        )

    def _check_markers(
        self, prompt: Prompt, sent_tokens: int, resend_prompt: ResendCallback, hint: str
    ) -> None:
        if self._marker_tester.is_truncated(prompt, sent_tokens, resend_prompt):
            raise TruncatedError(
                f"{self._url} appears to truncate prompts of about {sent_tokens:,} tokens: it "
                "reports no usage, and twice lost a word at one end of a test prompt. Its response "
                f"was discarded. {hint}",
                sent_tokens=sent_tokens,
                read_tokens=int(max(self._marker_tester.max_intact_tokens, sent_tokens / 2)),
            )

    def _is_truncated(
        self,
        record: RequestRecord,
        read_tokens: int,
        counter: BoundedTokenCounter,
        resend_prompt: ResendCallback | None,
    ) -> bool:
        prompt, window_tokens = record.request.prompt, record.window_tokens
        # The last output token is never fed back. Any further excess means a context shift.
        used_tokens = read_tokens + max(1, (record.usage.output_tokens or 0) - 1)
        if window_tokens is not None and read_tokens <= window_tokens < used_tokens:
            return True
        if record.counted_tokens is not None:
            expected_tokens = record.counted_tokens * _MIN_PROVIDER_COUNT_RATIO
            return read_tokens < expected_tokens - _PROVIDER_SLACK_TOKENS
        parts = get_prompt_parts(prompt)
        min_tokens = sum(map(counter.estimate_min_tokens, parts))
        if counter.kind == "exact":
            if read_tokens >= min_tokens:
                return False
            # A hosted provider has no `resend_prompt`; there a wrong tokenizer is more likely.
            if resend_prompt and not self._has_tokenizer_mismatch(counter, resend_prompt):
                return True
            min_tokens = sum(map(HeuristicTokenCounter().estimate_min_tokens, parts))
        if read_tokens < sum(map(compute_token_lower_bound, parts)):
            return True

        # An estimate cannot reveal a small truncation. If the count is at a typical limit, or
        # history may have been dropped, check that a padded prompt yields a larger count.
        is_near_limit = read_tokens >= self._max_untruncated_tokens and _is_near_round_limit(
            read_tokens, record.request.max_output_tokens
        )
        may_lose_messages = (
            bool(prompt.history)
            and window_tokens is not None
            and count_prompt_tokens(counter, prompt) > window_tokens
        )
        if resend_prompt and (read_tokens < min_tokens or is_near_limit or may_lose_messages):
            padded_tokens = _get_read_tokens(resend_prompt(_pad_prompt(prompt)))
            if padded_tokens is not None and padded_tokens <= read_tokens + _JITTER_TOKENS:
                return True
            self._max_untruncated_tokens = max(self._max_untruncated_tokens, padded_tokens or 0)
        return False

    def _has_tokenizer_mismatch(
        self, counter: BoundedTokenCounter, resend_prompt: ResendCallback
    ) -> bool:
        """Detect that `counter` is not the server's tokenizer, from two very short prompts."""
        if self._tokenizer_mismatch is None:
            empty_tokens, sample_tokens = (
                _get_read_tokens(resend_prompt(Prompt("", text, _PADDING))) or 0
                for text in ("", _TOKENIZER_SAMPLE)
            )
            local_tokens = counter.count_texts([_TOKENIZER_SAMPLE])[0]
            difference = abs(sample_tokens - empty_tokens - local_tokens)
            self._tokenizer_mismatch = (
                0 < empty_tokens < sample_tokens and difference > _SAMPLE_TOLERANCE * local_tokens
            )
        return self._tokenizer_mismatch


def _get_read_tokens(completion: Completion | None) -> int | None:
    return completion.usage.prompt_tokens if completion else None


def _is_near_round_limit(read_tokens: int, output_tokens: int) -> bool:
    """Test if `read_tokens`, with or without the output, is close to a typical window size.

    About 3% of untruncated prompts also pass this test.
    """
    return read_tokens >= _MIN_LIMIT_TOKENS and (
        (read_tokens + 4) % 512 <= 6
        or read_tokens == 256
        or read_tokens % 100 == 0
        or any((read_tokens + output_tokens + 1) % step <= 1 for step in (512, 1000))
    )


def _pad_prompt(prompt: Prompt) -> Prompt:
    """Pad the oldest message, which a server drops first."""
    if not prompt.history:
        return replace(prompt, suffix=prompt.suffix + _PADDING)
    oldest, *rest = prompt.history
    padded = Message(role=oldest["role"], content=oldest["content"] + _PADDING)
    return replace(prompt, history=(padded, *rest))
