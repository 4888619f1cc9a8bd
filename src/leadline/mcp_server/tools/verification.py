"""`verify_claims`."""

from collections import Counter

from leadline.core.claim import Claim, Verdict
from leadline.mcp_server.arguments import VerifyArguments
from leadline.mcp_server.context import ToolContext
from leadline.mcp_server.passages import format_label
from leadline.mcp_server.results import Block, ResultPage, escape_line, paginate_items
from leadline.report.flags import replace_parameters
from leadline.text.numerals import format_count

_MAX_CLAIM_CHARS = 300
_MAX_QUOTE_CHARS = 500
_MAX_CITATIONS = 4


def verify_claims(context: ToolContext, arguments: VerifyArguments) -> ResultPage:
    from leadline.verification import api

    config = context.config
    result = api.verify_claims(
        arguments.text,
        context.corpus,
        arguments.question or None,
        sources=config.sources,
        labels=config.labels,
    )
    counts = Counter(claim.verdict for claim in result.claims)
    totals = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])
    outcome = "Supported" if result.supported else "Not supported"
    if result.supported and context.pending_sources:
        outcome = "Not final: supported only by the files that are indexed so far"
    notes = [f"{outcome}. {format_count(counts.total(), 'claim')}: {totals}."] if totals else []
    notes += [*map(replace_parameters, result.notes), *context.list_skipped_notes()]
    sources = {citation.source for claim in result.claims for citation in claim.citations}
    return paginate_items(
        context, result.claims, _format_claim, notes=notes, noun="claims", sources=sources
    )


def _format_claim(context: ToolContext, claim: Claim) -> list[Block]:
    lines = [f"{claim.verdict.upper()}: {escape_line(claim.text, _MAX_CLAIM_CHARS)}"]
    if claim.verdict is not Verdict.SUPPORTED:
        lines.append(f"Reason: {escape_line(replace_parameters(claim.reason))}")
    if (omitted_count := len(claim.citations) - _MAX_CITATIONS) > 0:
        lines.append(f"{format_count(omitted_count, 'earlier quote')} omitted.")
    blocks = [Block(None, "\n".join(lines))]
    for citation in claim.citations[-_MAX_CITATIONS:]:  # The text in force is the last.
        quote = escape_line(citation.quote, _MAX_QUOTE_CHARS)
        text = f"{format_label(context, citation)}\n{quote}"
        blocks.append(Block(context.get_name(citation.source), text))
    return blocks
