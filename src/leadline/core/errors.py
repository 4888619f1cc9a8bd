"""Exceptions that users see. Each message is one line that names the cause and the remedy."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

# A message may echo a URL that was passed as the wrong argument.
_URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,200}:)\S{1,500}@")


class LeadlineError(Exception):
    """Base class of every error that Leadline raises.

    `kind` is the stable identifier in JSON output, and `exit_code` is the command's exit status.
    Branch on the exception type, and only display `kind`.
    """

    kind = "error"
    exit_code = 1

    def __init__(self, message: str, *, kind: str | None = None) -> None:
        super().__init__(_URL_PASSWORD.sub(r"\1***@", message) if "://" in message else message)
        if kind is not None:
            self.kind = kind

    @property
    def parameter(self) -> str | None:
        """The first Python parameter that the message names, as in `budget_tokens`."""
        match = re.search(r"`([a-z_]+)[=`]", str(self))
        return match[1] if match else None


class InputError(LeadlineError, ValueError):
    """An argument is invalid: a path, a file, an option or a question."""

    kind = "bad_input"
    exit_code = 2


class UnreadableError(InputError):
    """The file `source` yields no text. `reason` gives cause and remedy without the file name."""

    kind = "unreadable"

    def __init__(self, source: str, reason: str, *, kind: str | None = None) -> None:
        super().__init__(f"{source}: {reason}", kind=kind)
        self.source = source
        self.reason = reason


class TooLongError(InputError):
    """The required content exceeds the token limit. Raised before any model call."""

    kind = "too_long"

    def __init__(self, message: str, *, needed_tokens: int, available_tokens: int) -> None:
        super().__init__(message)
        self.needed_tokens = needed_tokens
        self.available_tokens = available_tokens


class DamagedFileError(InputError):
    """A stored file cannot be decoded."""

    kind = "damaged_file"


class UnknownModelError(InputError):
    """No usable model or tokenizer has the requested name."""

    kind = "unknown_model"


class CostLimitError(InputError):
    """The work would cost more than `max_cost_usd`."""

    kind = "over_max_cost"


class DeclinedError(InputError):
    """The confirmation callback declined the work."""

    kind = "declined"


class ModelError(LeadlineError):
    """The model or its server failed."""

    kind = "model_failed"
    exit_code = 3


class ServerOverflowError(ModelError):
    """The server rejected a prompt as too long. Counts that it did not report are None."""

    kind = "overflow"

    def __init__(
        self, message: str, *, prompt_tokens: int | None = None, limit_tokens: int | None = None
    ) -> None:
        super().__init__(message)
        self.prompt_tokens = prompt_tokens
        self.limit_tokens = limit_tokens


class TruncatedError(ModelError):
    """The server truncated the prompt: it read `read_tokens` of `sent_tokens`.

    Both are estimates if the server reports no usage.
    """

    kind = "truncated"

    def __init__(self, message: str, *, sent_tokens: int, read_tokens: int) -> None:
        super().__init__(message)
        self.sent_tokens = sent_tokens
        self.read_tokens = read_tokens


class AuthenticationError(ModelError):
    """The server rejected the API key."""

    kind = "bad_key"


class NoCreditError(ModelError):
    """The provider account has no credit."""

    kind = "no_credit"


class ServerUnreachableError(ModelError):
    """No connection to the server could be established."""

    kind = "unreachable"


class APINotServedError(ModelError):
    """The server does not implement the requested API."""

    kind = "not_served"


class RequestRefusedError(ModelError):
    """The server rejected the request for a reason that has no class of its own."""

    kind = "refused"


class RateLimitError(ModelError):
    """The server is rate-limiting requests."""

    kind = "rate_limited"


class InternalServerError(ModelError):
    """The server reported a failure or an overload."""

    kind = "server_error"


class SharedWindowFullError(InternalServerError):
    """The prompt fits the server's window, but simultaneous requests have filled it."""


class RequestTimeoutError(ModelError):
    """The server sent nothing for `timeout_s` seconds."""

    kind = "timeout"


class StreamInterruptedError(ModelError):
    """The connection closed before the response was complete."""

    kind = "broken_stream"


class MalformedResponseError(ModelError):
    """The response does not follow the provider's API."""

    kind = "malformed_reply"


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import into an `InputError` with the command that installs `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        from leadline.core.installation import format_extra_command

        raise InputError(
            f"{error.name} is not installed; it is part of leadline[{extra}]. "
            f"Run: {format_extra_command(extra)}",
            kind="missing_extra",
        ) from error


def require_choice(name: str, value: str, choices: Sequence[str]) -> None:
    """Raise InputError unless `value`, of the parameter `name`, is one of `choices`."""
    if value not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(choices)}, got {value!r}.")
