"""Terminal output of `leadline verify`."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from leadline.context.formatting import truncate_text
from leadline.core.claim import Claim, Verdict
from leadline.costs.units import format_usd
from leadline.report.corpus import format_skipped, format_source
from leadline.report.flags import replace_parameters
from leadline.report.terminal import DIM, GREEN, INDENT, RED, YELLOW, Terminal
from leadline.text.numerals import format_count

if TYPE_CHECKING:
    from leadline.verification.api import Verification

_MAX_QUOTE_CHARS = 400
_VERDICT_STYLES = {
    Verdict.SUPPORTED: GREEN,
    Verdict.CONTRADICTED: RED,
    Verdict.SUPERSEDED: RED,
    Verdict.UNVERIFIED: YELLOW,
}


def format_verification(verification: Verification) -> Iterator[str]:
    """Yield each claim with its verdict and evidence, then the notes and the totals."""
    terminal = Terminal()
    for claim in verification.claims:
        yield from _format_claim(terminal, claim)
        yield ""
    yield from map(terminal.format_warning, verification.notes)
    yield from format_skipped(verification.skipped)
    counts = Counter(claim.verdict for claim in verification.claims)
    totals = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict])
    cost_usd = verification.usage.cost_usd
    if totals:
        summary = f"{format_count(counts.total(), 'claim')}: {totals}"
        yield summary + (f"; {format_usd(cost_usd)}." if cost_usd else ".")


def _format_claim(terminal: Terminal, claim: Claim) -> Iterator[str]:
    label = f"{claim.verdict.title()}:"
    heading = terminal.wrap_text(f"{label} {claim.text}").removeprefix(label)
    yield terminal.apply_style(label, _VERDICT_STYLES[claim.verdict]) + heading
    if claim.verdict is not Verdict.SUPPORTED:
        yield terminal.wrap_text(replace_parameters(claim.reason), INDENT)
    for citation in claim.citations:
        yield from format_source(terminal, f"[{citation.number}]", citation)
        quote = truncate_text(" ".join(citation.quote.split()), _MAX_QUOTE_CHARS)
        yield terminal.apply_style(terminal.wrap_text(f"“{quote}”", INDENT), DIM)
