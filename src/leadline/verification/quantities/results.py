"""The results of exact comparisons."""

from dataclasses import dataclass
from enum import StrEnum

from leadline.core.source_table import SourceCell
from leadline.verification.tables.answer import TableAnswer


class QuantityStatus(StrEnum):
    NONE = "none"
    MATCH = "match"
    CONFLICT = "conflict"
    ABSENT = "absent"


@dataclass(frozen=True, slots=True)
class QuantityCheck:
    """The comparison of all the quantities and dates of one claim with its evidence.

    A MATCH is necessary for support. It is sufficient only if `is_decisive`: the labels of `cells`
    account for every word of the claim. Otherwise an entailment model judges `aligned_claim`,
    which spells each figure as the evidence does, with `premises` added to the evidence.
    `answers_question` is None unless a table gives a confident answer to the question.
    """

    status: QuantityStatus
    reason: str = ""
    aligned_claim: str = ""
    cells: tuple[SourceCell, ...] = ()
    premises: tuple[str, ...] = ()
    is_decisive: bool = False
    answers_question: bool | None = None


@dataclass(frozen=True, slots=True)
class Comparison:
    """The result for one figure or date. `spelling` is the evidence's form of an equal value.

    `is_certain` is true if the claim's words single out the compared value, and `has_wrong_sign`
    if a table has the amount with another sign.
    """

    status: QuantityStatus
    reason: str = ""
    spelling: str | None = None
    premise: str | None = None
    answer: TableAnswer | None = None
    is_certain: bool = False
    has_wrong_sign: bool = False

    @property
    def is_match(self) -> bool:
        return self.status is QuantityStatus.MATCH
