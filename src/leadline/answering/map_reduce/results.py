"""Collect the results of a sweep, and turn them into a verified response."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from leadline.answering.answer import (
    NOT_FOUND_ANSWER,
    FailedShard,
    FindingSummary,
    SweepReport,
    VerifiedResponse,
)
from leadline.answering.intent import Intent
from leadline.answering.map_reduce.counting import merge_findings
from leadline.answering.map_reduce.findings import ShardFinding, find_topic_matches
from leadline.answering.map_reduce.reducer import Reduction
from leadline.answering.map_reduce.shards import Shard
from leadline.answering.passage_subsets import format_claim_problems, verify_against_subset
from leadline.answering.verifier import ResponseVerifier
from leadline.context.formatting import format_page_range
from leadline.core.claim import Verdict
from leadline.core.document import Citation, Document, OmittedCounts, Passage
from leadline.core.errors import LeadlineError
from leadline.core.model import FinishReason, Usage
from leadline.models.client import ZERO_USAGE, describe_finish_reason, sum_usages
from leadline.text.numerals import format_count

_MAX_CITED_QUOTES = 3
_MAX_LISTED_EXACT_MATCHES = 5
_MAX_LISTED_FAILURES = 5
_MAX_REPORTED_REJECTED_CLAIMS = 1_000
_UNQUOTED_NOTE = (
    "The model gave no quote for {}, so code chose those by the question's words. "
    "Check them against their sources, or use a larger model."
)


class ShardFailure(NamedTuple):
    number: int
    shard: Shard
    error: LeadlineError


@dataclass
class SweepResult:
    """The output of the map step and, unless the question is an enumeration, the reduce step.

    `is_cached` is whether all completions could be cached. `capped_count` counts completions that
    reached the output cap but lost nothing by it.
    """

    intent: Intent
    report: SweepReport
    documents: Sequence[Document]
    is_cached: bool
    exact_matches: list[ShardFinding] | None = None
    read_shards: list[Shard] = field(default_factory=list)
    map_findings: list[ShardFinding] = field(default_factory=list)
    rejected_claims: list[str] = field(default_factory=list)
    failures: list[ShardFailure] = field(default_factory=list)
    map_usages: list[Usage] = field(default_factory=list)
    capped_count: int = 0
    reduction: Reduction | None = None

    @property
    def usage(self) -> Usage:
        reduce_usages = self.reduction.usages if self.reduction else []
        return sum_usages([ZERO_USAGE, *self.map_usages, *reduce_usages])

    @property
    def finish(self) -> FinishReason | None:
        completion = self.reduction.completion if self.reduction else None
        return completion.finish if completion else None

    @property
    def error(self) -> LeadlineError | None:
        """The error of the first shard, if no shard was read."""
        if self.read_shards or not self.failures:
            return None
        return min(self.failures, key=lambda failure: failure.number).error

    @cached_property
    def findings(self) -> list[ShardFinding]:
        """The distinct findings in document order. Read it only after the map step."""
        intent, findings = self.intent, list(self.map_findings)
        unusable_count = len(self.rejected_claims) + self.capped_count
        if 2 * sum(finding.is_quoted for finding in findings) < len(findings) + unusable_count:
            matches = [m for shard in self.read_shards for m in find_topic_matches(shard, intent)]
            # Unquoted findings describe whatever a shard contains, so topic matches are preferred.
            if not intent.is_enumeration and len(matches) >= (1 if intent.kind == "lookup" else 3):
                findings = [finding for finding in findings if finding.is_quoted]
            findings += matches
        described = {(q.source, q.end) for f in findings if not f.is_verbatim for q in f.quotes}
        distinct = {
            (f.source, f.start, f.text.casefold()): f
            for f in reversed(findings)
            if not f.is_verbatim or (f.source, f.quotes[0].end) not in described
        }
        positions = {document.source: index for index, document in enumerate(self.documents)}
        return sorted(distinct.values(), key=lambda f: (positions[f.source], f.start))


def verify_sweep(result: SweepResult, verifier: ResponseVerifier) -> VerifiedResponse:
    """Return the list or the prose that a sweep produced, with its status and citations."""
    intent, rejected_claims = result.intent, result.rejected_claims
    if result.exact_matches is not None:
        return verify_exact_matches(intent, result.exact_matches)
    report = replace(result.report, set_aside=rejected_claims[:_MAX_REPORTED_REJECTED_CLAIMS])
    notes = []
    if rejected_claims:
        claims = format_count(len(rejected_claims), "claim")
        notes.append(f"Omitted: {claims} by the model that the text does not support.")
    if result.capped_count:
        shards = format_count(result.capped_count, "shard")
        notes.append(f"The response reached the output cap for {shards}.")
    if result.reduction:
        response = _verify_prose(result, result.reduction, report, notes, verifier)
    else:
        findings = merge_findings(result.findings, intent, result.documents)
        response = _format_list(intent, findings, report, notes, is_partial=bool(result.failures))
        response = _verify_items(response, verifier) if response.supported else response
    return _add_failures(response, result) if result.failures else response


def verify_exact_matches(intent: Intent, matches: Sequence[ShardFinding]) -> VerifiedResponse:
    """Return the response for `matches` that code counted without the model."""
    return _format_list(intent, matches, SweepReport(0), [], is_exact=True)


def _format_list(
    intent: Intent,
    findings: Sequence[ShardFinding],
    report: SweepReport,
    notes: list[str],
    *,
    is_exact: bool = False,
    is_partial: bool = False,
) -> VerifiedResponse:
    """Format the total, then one line per finding. An exact count lists only the first few."""
    quotes, summaries = _number_quotes(findings)
    total = len(summaries)
    report = replace(report, findings=summaries, total=total if intent.is_enumeration else None)
    if not (summaries or is_exact):
        return VerifiedResponse(NOT_FOUND_ANSWER, "not_found", notes=notes, sweep=report)
    is_abridged = is_exact and intent.kind == "count"
    listed = summaries[:_MAX_LISTED_EXACT_MATCHES] if is_abridged else summaries
    cited = dict.fromkeys(number for f in listed for number in f.numbers[:_MAX_CITED_QUOTES])
    lines = [f"- {f.text} {_format_markers(f.numbers[:_MAX_CITED_QUOTES])}" for f in listed]
    if len(listed) < total:
        lines.append(f"- and {total - len(listed):,} more")
    if intent.literal and summaries:
        lines = [f"See {_format_markers(list(cited))}"]
    if unquoted_count := sum(not finding.quoted for finding in summaries):
        unquoted = f"{unquoted_count:,} of {format_count(total, 'finding')}"
        notes = [*notes, _UNQUOTED_NOTE.format(unquoted)]
    heading = _format_heading(intent, total, is_partial=is_partial)
    text = "\n".join([heading + (":" if lines and not intent.literal else "."), *lines])
    citations = [Citation.from_passage(quotes[number - 1], number) for number in cited]
    return VerifiedResponse(text, "answered", not unquoted_count, citations, notes, quotes, report)


def _verify_items(response: VerifiedResponse, verifier: ResponseVerifier) -> VerifiedResponse:
    """Give each item of a list a claim, checked against its own quotes."""
    claims = []
    for item in response.sweep.findings if response.sweep else ():
        numbers = item.numbers[:_MAX_CITED_QUOTES]
        quotes = (" ".join(response.quotes[number - 1].text.split()) for number in numbers)
        # An excerpt of a quote, such as a name, asserts nothing. Its sentence must be in force.
        text = next((x for x in quotes if item.text.casefold() in x.casefold()), item.text)
        parts = verify_against_subset(text, "", response.quotes, numbers, verifier)
        claim = next((x for x in parts if x.verdict is not Verdict.SUPPORTED), parts[0])
        claims.append(replace(claim, text=item.text))
    problems = format_claim_problems(claims)
    notes = [*response.notes, *problems[:_MAX_LISTED_FAILURES]]
    if (unlisted_count := len(problems) - _MAX_LISTED_FAILURES) > 0:
        notes.append(f"Not supported either: {format_count(unlisted_count, 'more item')}.")
    return replace(response, supported=not problems, claims=claims, notes=notes)


def _format_markers(numbers: Sequence[int]) -> str:
    return "".join(f"[{number}]" for number in numbers)


def _format_heading(intent: Intent, total: int, *, is_partial: bool) -> str:
    if intent.literal:
        return f"“{intent.literal}” appears {format_count(total, 'time')}, ignoring case"
    nouns = {"occasion": "time", "document": "file", "page": "page"}
    amount = format_count(total, nouns[intent.unit]) if intent.unit in nouns else f"{total:,} found"
    if intent.unit == "section":
        amount = f"{total:,} {intent.unit_word if total == 1 else intent.unit_plural}"
    return f"At least {amount}" if is_partial else amount


def _verify_prose(
    result: SweepResult,
    reduction: Reduction,
    report: SweepReport,
    notes: list[str],
    verifier: ResponseVerifier,
) -> VerifiedResponse:
    """Verify the final completion against the documents' own text: the quotes of the findings."""
    findings = result.findings
    question = "" if result.intent.kind == "summary" else reduction.question
    quotes, summaries = _number_quotes(findings, [f.quotes[0] for f in reduction.findings])
    report = replace(report, levels=reduction.level_count, findings=summaries)
    if reduction.dropped_count:
        dropped = format_count(reduction.dropped_count, "note")
        notes.append(f"The model could not condense its findings, so {dropped} had to be dropped.")
    if (completion := reduction.completion) is None:
        lines = [f"- {f.text} [{number}]" for number, f in enumerate(reduction.findings, 1)]
        text = "\n".join(["The findings so far:", *lines])
        citations = [Citation.from_passage(quotes[i], i + 1) for i in range(len(lines))]
        notes.append(f"The findings could not be combined. {reduction.error}")
        return VerifiedResponse(text, "incomplete", False, citations, notes, quotes, report)

    text = completion.text.strip()
    is_complete = completion.finish == "stop" and bool(text)
    if not is_complete:
        notes.append(describe_finish_reason(completion, reduction.output_tokens))
    verified = verifier.verify_text(text, question, quotes, is_complete=is_complete)
    return replace(verified, notes=[*notes, *verified.notes], quotes=quotes, sweep=report)


def _add_failures(response: VerifiedResponse, result: SweepResult) -> VerifiedResponse:
    failures = sorted(result.failures, key=lambda failure: failure.number)
    failed_shards = [
        FailedShard(number, p.source, p.start, p.end, p.page, p.page_end, str(error))
        for number, shard, error in failures
        for p in shard.passages
    ]
    failed_count = len({failure.number for failure in failures})
    hint = "Ask again to repeat only what failed." if result.is_cached else "Ask again."
    summary = f"{failed_count:,} of {format_count(result.report.shards, 'shard')} failed. {hint}"
    return replace(
        response,
        text="" if response.status == "not_found" else response.text,
        status="incomplete",
        supported=False,
        notes=[*response.notes, *_format_failures(failed_shards), summary],
        sweep=replace(response.sweep or result.report, failed=failed_shards),
        unread=OmittedCounts(len(failed_shards), sum(f.shard.tokens for f in failures)),
    )


def _format_failures(failed_shards: Sequence[FailedShard]) -> Iterator[str]:
    for part in failed_shards[:_MAX_LISTED_FAILURES]:
        pages = format_page_range(part.page, part.page_end)
        location = pages or f"characters {part.start:,}-{part.end:,}"
        yield f"Shard {part.shard:,} ({part.source}, {location}) failed: {part.reason}"
    if (unlisted_count := len(failed_shards) - _MAX_LISTED_FAILURES) > 0:
        yield f"{unlisted_count:,} more are listed under sweep.failed in the JSON output."


def _number_quotes(
    findings: Sequence[ShardFinding], leading_quotes: Sequence[Passage] = ()
) -> tuple[list[Passage], list[FindingSummary]]:
    """Number all quotes from 1. `leading_quotes` keep their positions, even if repeated."""
    quotes = list(leading_quotes)
    numbers = {quote: number for number, quote in reversed(list(enumerate(leading_quotes, 1)))}
    for quote in (quote for finding in findings for quote in finding.quotes):
        if numbers.setdefault(quote, len(quotes) + 1) > len(quotes):
            quotes.append(quote)
    return quotes, [
        FindingSummary(f.text, [numbers[q] for q in f.quotes], f.is_quoted) for f in findings
    ]
