"""A span of a corpus, and the override of one span by another."""

from dataclasses import dataclass
from typing import NamedTuple

from leadline.core.document import OverrideEffect
from leadline.retrieval.index.view import CorpusEntry

WHOLE_TEXT_NAME = "the text"
"""The name of the target of a restatement."""


class Span(NamedTuple):
    entry: CorpusEntry
    start: int
    end: int

    def has_overlap(self, other: Span) -> bool:
        return self.start < other.end and other.start < self.end and self.entry == other.entry

    def read_text(self) -> str:
        return self.entry.content[self.start : self.end]

    @property
    def is_whole_document(self) -> bool:
        return self.end - self.start == self.entry.content.character_count


@dataclass(frozen=True, slots=True)
class Override:
    """The text of `span` has `effect` on `target`, which is all or part of the clause `name`.

    `weight` is below 1 if the override names much other text too.
    """

    span: Span
    target: Span
    name: str
    effect: OverrideEffect
    weight: float = 1.0

    @property
    def supersedes(self) -> bool:
        return self.effect.supersedes

    @property
    def is_uncertain(self) -> bool:
        return self.effect is OverrideEffect.MAY_REPLACE
