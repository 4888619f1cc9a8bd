"""Convert server and SDK exceptions to Leadline errors, and retry the transient ones."""

import json
import logging
import random
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from leadline.core.cancellation import raise_if_canceled, sleep_unless_canceled
from leadline.core.errors import (
    APINotServedError,
    AuthenticationError,
    InputError,
    InternalServerError,
    LeadlineError,
    MalformedResponseError,
    ModelError,
    NoCreditError,
    RateLimitError,
    RequestRefusedError,
    RequestTimeoutError,
    ServerOverflowError,
    ServerUnreachableError,
    SharedWindowFullError,
    StreamInterruptedError,
    UnknownModelError,
)
from leadline.models.endpoint import MAX_BODY_CHARS, Endpoint, HTTPStatusError

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 4
INITIAL_BACKOFF_S = 0.5
_MAX_RETRY_AFTER_S = 60.0
_MAX_QUOTED_CHARS = 240
_NUMBER = r"(\d[\d,]{0,14})"
_DECIMAL = re.compile(r"\d+(\.\d*)?")

_OVERFLOW_PATTERN = re.compile(
    r"context_length_exceeded|exceed_context_size_error|maximum context length"
    r"|exceeds? (the )?(available |model's )?(context|maximum number of tokens|max_model_len)"
    r"|input token count.{0,30}exceeds|longer than the (maximum model|context) length"
    r"|context length (is|of) only|request_too_large|(prompt|input)( is)? too long"
    r"|context (length|window|size)( was| has been)? exceeded|too many (input|prompt) tokens"
)
# vLLM's "at least N" and OpenAI's "you requested N" are not counts of the prompt.
_PROMPT_TOKENS_PATTERN = re.compile(
    rf"n_prompt_tokens\W+{_NUMBER}|too long: {_NUMBER}|input token count \({_NUMBER}"
    rf"|resulted in {_NUMBER}|\({_NUMBER} in (?:the|your) (?:messages|prompt)"
    rf"|(?:request has|prompt contains|you passed) {_NUMBER} input|context limit: {_NUMBER} \+"
)
_LIMIT_TOKENS_PATTERN = re.compile(
    rf"n_ctx\W+{_NUMBER}|context length is (?:only )?{_NUMBER}|\d(?: tokens)? > {_NUMBER}"
    rf"|tokens allowed \(?{_NUMBER}|configured limit of {_NUMBER}|limit {_NUMBER}, requested"
)
# One request exceeds the tokens per minute, so no retry can succeed.
_OVER_RATE_LIMIT_PATTERN = re.compile(r"request too large.{0,400}limit \d+, requested \d")
# llama.cpp's message when its slots together have filled the KV cache.
_SHARED_WINDOW_FULL_MESSAGE = "context size has been exceeded"
_BAD_KEY_PATTERN = re.compile(
    r"api_key_invalid|invalid_api_key|api key not valid|authentication_error"
)
_NO_CREDIT_PATTERN = re.compile(r"insufficient_quota|credit balance is too low")
_UNKNOWN_MODEL_PATTERN = re.compile(
    r"model_not_found|model.{0,200}(not found|not exist|no longer available|been deprecated)"
    r"|not_found_error.*model"
)
_OVERLOADED_PATTERN = re.compile(r"overloaded|rate_limit|server_error|api_error")


class BrokenStreamError(Exception):
    """The stream ended before its end-of-response marker."""


@dataclass(frozen=True, slots=True)
class ClassifiedError:
    """`retry_after_s` is the minimum delay before a retry, or None if the error is permanent."""

    error: LeadlineError
    retry_after_s: float | None = None


def build_timeout_error(endpoint: Endpoint) -> ModelError:
    return RequestTimeoutError(
        f"The request to {endpoint.url} timed out. Check the server, or raise `timeout_s` "
        f"(now {endpoint.timeout_s:g} s)."
    )


def iter_causes(exception: BaseException | None) -> Iterator[BaseException]:
    """Yield `exception` and its causes. SDKs wrap what the client raised."""
    while exception is not None:
        yield exception
        exception = exception.__cause__


def classify_error(exception: BaseException, endpoint: Endpoint, model: str) -> ClassifiedError:
    import httpx2

    url = endpoint.url
    for cause in iter_causes(exception):
        if isinstance(cause, LeadlineError):
            return ClassifiedError(cause)
        if isinstance(cause, HTTPStatusError):
            return _apply_retry_headers(_classify_status_error(cause, endpoint, model), cause)
        if isinstance(cause, UnicodeEncodeError):
            return ClassifiedError(InputError("The prompt is not valid Unicode. Re-encode it."))
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            reason = sanitize_message(str(cause) or "timed out", endpoint)
            message = f"Cannot reach {url} ({reason}). Check that it is running, and `base_url`."
            is_transient = endpoint.is_hosted and not isinstance(cause, httpx2.ConnectTimeout)
            return ClassifiedError(ServerUnreachableError(message), 0 if is_transient else None)
        if isinstance(cause, httpx2.TimeoutException):
            return ClassifiedError(build_timeout_error(endpoint))
        if isinstance(cause, httpx2.TransportError | BrokenStreamError):
            message = f"{url} closed the connection mid-response. Check its log, or try again."
            return ClassifiedError(StreamInterruptedError(message), 0)
    message = (
        f"{url} sent a response that does not follow the {endpoint.provider.name} API "
        f"({type(exception).__name__}). Check `base_url` and the provider in `model`."
    )
    return ClassifiedError(MalformedResponseError(message))


def build_stream_error(body: Any) -> HTTPStatusError:
    """Build the error for a `body` that arrived within an HTTP 200 response."""
    inner = body.get("error", body) if isinstance(body, dict) else None
    code = inner.get("code") if isinstance(inner, dict) else None
    return HTTPStatusError(code if isinstance(code, int) else None, json.dumps(body))


def _classify_status_error(
    status_error: HTTPStatusError, endpoint: Endpoint, model: str
) -> ClassifiedError:
    url, api, status = endpoint.url, endpoint.provider.name, status_error.status
    text = status_error.normalized_body
    reason = sanitize_message(_extract_error_message(status_error.body), endpoint)
    code = f" (HTTP {status})" if status else ""
    is_transient = (
        (status in (408, 409, 429) or status >= 500) if status else _OVERLOADED_PATTERN.search(text)
    )
    overflow_pattern = _OVER_RATE_LIMIT_PATTERN if status == 429 else _OVERFLOW_PATTERN
    error: LeadlineError
    if status == 401 or _BAD_KEY_PATTERN.search(text):
        # Omit the server's message: providers echo parts of the key.
        error = AuthenticationError(f"{url} refused the key{code}. Set {endpoint.key_source}.")
    elif status == 402 or _NO_CREDIT_PATTERN.search(text):
        error = NoCreditError(f"The account at {url} is out of credit. Check its billing.")
    elif _SHARED_WINDOW_FULL_MESSAGE in text:
        message = (
            f"Other requests have filled the shared window of {url}. Try again, lower "
            "`concurrency`, or start the server with a larger --ctx-size."
        )
        return ClassifiedError(SharedWindowFullError(message), 0)
    elif status == 413 or overflow_pattern.search(text):
        error = ServerOverflowError(
            f"{url} refused the prompt as too long: {reason}. "
            "Lower `window_tokens` or `budget_tokens`.",
            prompt_tokens=_extract_token_count(_PROMPT_TOKENS_PATTERN, text),
            limit_tokens=_extract_token_count(_LIMIT_TOKENS_PATTERN, text),
        )
    elif status == 403:
        error = AuthenticationError(f"{url} denied access: {reason}. Check {endpoint.key_source}.")
    elif status in (400, 404) and _UNKNOWN_MODEL_PATTERN.search(text):
        hint = f"run: ollama pull {model}" if api == "ollama" else "`base_url`"
        error = UnknownModelError(
            f"{url} has no model named {model}: {reason}. Check the name, or {hint}"
        )
    elif status and (status in (404, 405, 501) or status < 400):
        hint = "`base_url`" + ", which usually ends in /v1" * (api == "openai" and "/v1" not in url)
        # An error page has no message worth quoting.
        detail = f": {reason}" if status_error.body.lstrip().startswith(("{", "[")) else ""
        error = APINotServedError(
            f"{url} does not serve the {api} API{code}{detail}. Check {hint}."
        )
    elif is_transient:
        delay_s = _parse_retry_after_s(status_error)
        hint = f"Try again in {delay_s:,.0f} s" if delay_s >= 1 else "Try again later"
        error = InternalServerError(f"{url} failed{code}: {reason}. {hint}.")
        if status == 429 or "rate_limit" in text:
            error = RateLimitError(
                f"{url} is rate-limiting: {reason}. {hint}, or lower `concurrency`."
            )
        return ClassifiedError(error, 0)
    else:
        error = RequestRefusedError(
            f"{url} refused the request{code}: {reason}. Check `model` and `max_output_tokens`."
        )
    return ClassifiedError(error)


def _apply_retry_headers(
    classified: ClassifiedError, status_error: HTTPStatusError
) -> ClassifiedError:
    """Obey the server's delay, and x-should-retry, which overrides the status in both SDKs."""
    directive, delay_s = (
        status_error.headers.get("x-should-retry"),
        _parse_retry_after_s(status_error),
    )
    should_retry = directive == "true" or (
        directive != "false" and classified.retry_after_s is not None
    )
    may_retry = should_retry and delay_s <= _MAX_RETRY_AFTER_S
    return ClassifiedError(classified.error, delay_s if may_retry else None)


def _extract_error_message(body: str) -> str:
    """Extract the innermost message. Ollama nests llama.cpp's JSON as a string in its own."""
    value: Any = body
    while True:
        if isinstance(value, dict):
            value = value.get("error") or value.get("message") or value.get("detail") or ""
        elif isinstance(value, list) and value:
            value = value[0]
        elif isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                return str(value)
        else:
            return str(value) or "no error message"


def sanitize_message(text: str, endpoint: Endpoint) -> str:
    """Reduce a server's `text` to one short line without secrets."""
    message = " ".join(endpoint.redact_secrets(text)[:MAX_BODY_CHARS].split()).rstrip(".")
    message = "".join(filter(str.isprintable, message))  # Remove terminal escape sequences.
    return message if len(message) <= _MAX_QUOTED_CHARS else f"{message[:_MAX_QUOTED_CHARS]}…"


def _extract_token_count(pattern: re.Pattern[str], text: str) -> int | None:
    match = pattern.search(text)
    return int(match[match.lastindex or 0].replace(",", "")) if match else None


def _parse_retry_after_s(status_error: HTTPStatusError) -> float:
    """Parse retry-after-ms, else Retry-After as seconds or a date, else Gemini's `retryDelay`."""
    if _DECIMAL.fullmatch(retry_after_ms := status_error.headers.get("retry-after-ms", "")):
        return float(retry_after_ms) / 1000
    body_match = re.search(r'"retryDelay":\s*"([\d.]+)s"', status_error.body)
    retry_after = status_error.headers.get("retry-after") or (body_match[1] if body_match else "0")
    if _DECIMAL.fullmatch(retry_after):
        return float(retry_after)
    try:
        return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return 0.0


def _sleep_before_retry(wait_s: float) -> bool:
    sleep_unless_canceled(wait_s)
    return True


def _clear_tracebacks(error: BaseException, outer_error: BaseException | None) -> None:
    """Clear the locals of finished frames, whose reference cycles would keep the model alive.

    `outer_error` is the exception that the caller was already handling, and is left intact.
    """
    current: BaseException | None = error
    while current is not None and current is not outer_error:
        traceback.clear_frames(current.__traceback__)
        current = current.__context__


@dataclass(frozen=True, slots=True)
class RetryingRequester:
    """Calls `send_request`, and converts any exception from it to a LeadlineError."""

    endpoint: Endpoint
    model: str

    def call_with_retries[T](
        self, send_request: Callable[[], T], wait: Callable[[float], bool] = _sleep_before_retry
    ) -> T:
        """Retry transient errors. `wait` sleeps before each retry, or returns False to abort."""
        failed_attempts, outer_error = 0, sys.exception()
        while True:
            raise_if_canceled()
            try:
                return send_request()
            except Exception as exception:
                classified = classify_error(exception, self.endpoint, self.model)
                _clear_tracebacks(exception, outer_error)
            # Raise outside the handler, so that the SDK's exception and its body are not chained.
            raise_if_canceled()
            failed_attempts += 1
            backoff_s = INITIAL_BACKOFF_S * 2 ** (failed_attempts - 1) * random.uniform(0.5, 1)
            try:
                delay_s = None if failed_attempts == MAX_ATTEMPTS else classified.retry_after_s
                if delay_s is None or not wait(delay_s + backoff_s):
                    raise classified.error
                # Only the kind is logged, since a server's message may echo the prompt.
                url, kind = self.endpoint.url, classified.error.kind
                logger.info("Retrying %s after attempt %d failed (%s)", url, failed_attempts, kind)
            finally:
                del classified  # Its error's traceback references this frame, forming a cycle.

    def call_once[T](self, send_request: Callable[[], T]) -> T:
        return self.call_with_retries(send_request, wait=lambda _: False)

    def call_if_supported[T](self, send_request: Callable[[], T]) -> T | None:
        """Call once. Return None if the server does not support the request."""
        try:
            return self.call_once(send_request)
        except (APINotServedError, RequestRefusedError, MalformedResponseError) as error:
            logger.debug("%s does not support a request (%s)", self.endpoint.url, error.kind)
            return None

    def call_or_none[T](self, send_request: Callable[[], T]) -> T | None:
        """Call once, for optional metadata. A real failure recurs at the first completion."""
        try:
            return self.call_once(send_request)
        except LeadlineError as error:
            logger.debug("An optional request to %s failed (%s)", self.endpoint.url, error.kind)
            return None
