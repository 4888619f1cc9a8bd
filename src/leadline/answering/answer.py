"""The result types of a request."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from leadline.context.budget import Budget
from leadline.context.formatting import PassageOrder
from leadline.core.claim import Claim
from leadline.core.document import Citation, OmittedCounts, Passage, Skipped
from leadline.core.errors import LeadlineError
from leadline.core.model import FinishReason, Message, TokenCount, Usage
from leadline.core.serialization import to_builtins
from leadline.retrieval.scoping.types import DocumentSelection

AnswerStatus = Literal["answered", "not_found", "incomplete"]
ResolvedStrategy = Literal["whole", "retrieve", "sweep"]

NOT_FOUND_ANSWER = "Not found in the documents."
_OPTIONAL_JSON_KEYS = ("messages", "error", "sweep", "estimate")


@dataclass(frozen=True, slots=True)
class SweepEstimate:
    """The expected size, cost and duration of a sweep.

    Tokens, cost and duration exclude the `saved_shards`, whose completions are cached. `is_timed`
    is True if `seconds` is based on this model's last sweep, and False if on a default.
    """

    shards: int
    saved_shards: int
    prompt_tokens: int
    output_tokens: int
    cost_usd: float | None
    seconds: float
    is_timed: bool

    @property
    def usage(self) -> Usage:
        return Usage(self.prompt_tokens, 0, 0, self.output_tokens, self.cost_usd)


@dataclass(frozen=True, slots=True)
class FindingSummary:
    """One finding of a sweep. `numbers` are the positions of its quotes in `Answer.passages`.

    If `quoted` is False, the model gave no quote, and the sentence was located by term overlap.
    """

    text: str
    numbers: list[int]
    quoted: bool


@dataclass(frozen=True, slots=True)
class FailedShard:
    """A span of text that was not read because its shard failed."""

    shard: int
    source: str
    start: int
    end: int
    page: int | None
    page_end: int | None
    reason: str


@dataclass(frozen=True, slots=True)
class SweepReport:
    """Details of a sweep.

    `total` is the result of a count or list. `set_aside` has the claims that failed verification.
    """

    shards: int
    saved_shards: int = 0
    levels: int = 0
    total: int | None = None
    findings: list[FindingSummary] = field(default_factory=list)
    set_aside: list[str] = field(default_factory=list)
    failed: list[FailedShard] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class VerifiedResponse:
    """The outcome of the verification step. `text` and `status` are None in a dry run.

    For a sweep, `quotes` are the passages that the citations refer to, and `unread` counts the text
    of failed shards. `estimate` is of a sweep that could find what retrieval did not.
    `schema_error` is why the response is not valid under the request's schema.
    """

    text: str | None
    status: AnswerStatus | None
    supported: bool = False
    citations: list[Citation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    quotes: list[Passage] = field(default_factory=list)
    sweep: SweepReport | None = None
    unread: OmittedCounts = field(default_factory=OmittedCounts)
    estimate: SweepEstimate | None = None
    claims: list[Claim] = field(default_factory=list)
    value: Any = None
    schema_error: str | None = None


@dataclass(frozen=True, slots=True)
class Answer[T = str]:
    """The answer to a question, with its evidence and usage. `passages[0]` was `[1]` in the prompt.

    `supported` is True if every one of `claims` is. `value` is the short answer as the document
    writes it, or the validated object of a request with a schema.
    `count` is Leadline's count before
    the call, and `usage` the server's. A dry run has `messages`, and no `answer` or `status`.
    For a sweep, `passages` are the sentences that its findings quote. `estimate` describes the
    sweep that ran or, if retrieval found nothing, the one that could run. `searches` are the
    queries that the model requested after the first search.
    """

    question: str
    model: str
    strategy: ResolvedStrategy
    reason: str
    budget: Budget
    order: PassageOrder
    answer: str | None = None
    status: AnswerStatus | None = None
    supported: bool = False
    citations: list[Citation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    evidence_tokens: int = 0
    left_out: OmittedCounts = field(default_factory=OmittedCounts)
    skipped: list[Skipped] = field(default_factory=list)
    count: TokenCount | None = None
    usage: Usage = field(default_factory=Usage)
    finish: FinishReason | None = None
    passages: list[Passage] = field(default_factory=list)
    messages: list[Message] | None = None
    error: LeadlineError | None = None
    sweep: SweepReport | None = None
    estimate: SweepEstimate | None = None
    searches: list[str] = field(default_factory=list)
    claims: list[Claim] = field(default_factory=list)
    value: T | None = None
    selection: DocumentSelection = field(default_factory=DocumentSelection)

    def to_json(self) -> dict[str, Any]:
        """Return the object that `leadline ask --json` prints."""
        is_structured = not isinstance(self.value, str | None)
        values = to_builtins(replace(self, value=None) if is_structured else self)
        if is_structured and self.status == "answered":
            values["value"] = json.loads(values["answer"])
        return {k: v for k, v in values.items() if v is not None or k not in _OPTIONAL_JSON_KEYS}
