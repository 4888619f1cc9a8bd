"""The intermediate result of reading: one answer, its evidence and the signals of its accuracy."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from leadline.core.document import Passage
from leadline.core.source_table import SourceCell

TABLE_ROW_PROBLEM = "The value is in a table. Check its row and column."


class FindingKind(StrEnum):
    """The method that produced a finding. All but TABLE and QUOTE have a fitted confidence."""

    SPAN = "span"
    CHECKED_SPAN = "checked_span"
    """A span that the entailment model has judged too."""
    OPTION = "option"
    TABLE = "table"
    QUOTE = "quote"


@dataclass(frozen=True, slots=True)
class Finding:
    """An answer. `evidence` is the sentence, clause or first table row that gives it.

    `overridden` are the clauses that `evidence` supersedes, and `qualifiers` the exceptions and
    conditions that leave it in force. `statement` replaces the evidence's text in the answer.
    `context` is other text that the answer rests on. A finding with a `problem` is never supported.
    """

    kind: FindingKind
    evidence: Passage
    value: str | None
    features: Mapping[str, float] = field(default_factory=dict)
    statement: str | None = None
    cells: tuple[SourceCell, ...] = ()
    context: tuple[Passage, ...] = ()
    overridden: tuple[Passage, ...] = ()
    qualifiers: tuple[Passage, ...] = ()
    problem: str | None = None
