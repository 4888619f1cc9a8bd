"""One checked statement of a text."""

from dataclasses import dataclass, field
from enum import StrEnum

from leadline.core.document import Citation


class Verdict(StrEnum):
    """The outcome of checking a claim against the documents."""

    SUPPORTED = "supported"
    """It follows from the text in force, and is about what was asked."""
    CONTRADICTED = "contradicted"
    """The text states something else."""
    SUPERSEDED = "superseded"
    """It follows from a clause that another clause overrides or amends."""
    UNVERIFIED = "unverified"
    """It could be neither confirmed nor refuted."""


@dataclass(frozen=True, slots=True)
class Claim:
    """A statement with its verdict. `reason` is display text.

    `citations` are the evidence. For a superseded claim they are the clause that it follows from,
    then the clauses that override it (`Citation.overrides` is set), with the text in force last.
    """

    text: str
    verdict: Verdict
    reason: str
    citations: list[Citation] = field(default_factory=list)
