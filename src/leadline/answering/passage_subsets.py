"""Verify a part of an answer against only the passages that it may come from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from leadline.core.claim import Claim, Verdict
from leadline.core.document import Citation, Passage

if TYPE_CHECKING:
    from leadline.answering.verifier import ResponseVerifier


def verify_against_subset(
    text: str,
    question: str,
    passages: Sequence[Passage],
    numbers: Sequence[int],
    verifier: ResponseVerifier,
) -> list[Claim]:
    """Return at least one claim for `text`, checked against the `passages` with these `numbers`."""
    subset = [passages[number - 1] for number in numbers]
    claims = verifier.verify_text(text, question, subset).claims if subset else []
    by_position = dict(enumerate(numbers, 1))

    def renumber_citation(citation: Citation) -> Citation:
        number, overrides = citation.number, citation.overrides
        overrides = overrides and by_position.get(overrides, overrides)
        return replace(citation, number=by_position.get(number, number), overrides=overrides)

    return [
        replace(claim, citations=list(map(renumber_citation, claim.citations))) for claim in claims
    ] or [Claim(text, Verdict.UNVERIFIED, "No passage states this value.")]


def format_claim_problems(claims: Sequence[Claim]) -> list[str]:
    """Return a note for each of `claims` that is not supported."""
    failed = (claim for claim in claims if claim.verdict is not Verdict.SUPPORTED)
    return [f"{x.verdict.capitalize()}: {x.text.removesuffix('.')}. {x.reason}" for x in failed]
