"""The state of a chat: turns, pins and summary. It has passage offsets, never passage text."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from leadline.context.history.fitting import HistorySummary, format_requirements
from leadline.context.history.requirements import requirements_in
from leadline.core.document import Passage
from leadline.core.errors import InputError
from leadline.core.model import TextCounter
from leadline.tokens.escaping import sanitize_unicode

if TYPE_CHECKING:
    from leadline.answering.answer import Answer
    from leadline.retrieval import CorpusSnapshot

_MAX_PIN_FRACTION = 0.4


@dataclass(frozen=True, slots=True)
class PassageReference:
    """The location of a passage. `file` is the real path, and `digest` detects a changed text."""

    file: str
    start: int
    end: int
    digest: str
    is_cited: bool = False

    def read_passage(
        self, snapshot: CorpusSnapshot, source_names: Mapping[str, str]
    ) -> Passage | None:
        """Return the passage, or None if it has changed or its file is not in `source_names`."""
        if (source := source_names.get(self.file)) is None:
            return None
        passage = snapshot.get_passage(source, self.start, self.end)
        return passage if _hash_passage(passage) == self.digest else None


class Turn(msgspec.Struct, frozen=True):
    """One message and its response. `name=` gives a field's key in the stored format.

    `topic` is the question that a follow-up continued, or else this question. `full_text_files`
    were read in full. `denied_files` were used by earlier turns, but not permitted in this one.
    """

    number: int
    question: str
    response: str = msgspec.field(name="reply")
    is_complete: bool = True
    topic: str = ""
    references: tuple[PassageReference, ...] = msgspec.field(default=(), name="places")
    full_text_files: tuple[str, ...] = msgspec.field(default=(), name="swept")
    denied_files: tuple[str, ...] = msgspec.field(default=(), name="unseen")

    @property
    def files(self) -> set[str]:
        return {*self.full_text_files, *(reference.file for reference in self.references)}


@dataclass(slots=True)
class Transcript:
    turns: list[Turn] = field(default_factory=list)
    pins: list[str] = field(default_factory=list)
    summary: HistorySummary | None = None

    @property
    def last_turn_number(self) -> int:
        return self.turns[-1].number if self.turns else 0

    def find_denied_files(self, permitted: Collection[str]) -> frozenset[str]:
        return frozenset(file for turn in self.turns for file in turn.files).difference(permitted)

    def get_visible_turns(self, denied_files: frozenset[str]) -> Sequence[Turn]:
        """Return the turns that did not use `denied_files`, even through an earlier response."""
        if not denied_files:
            return self.turns
        turns = []
        exposed: set[str] = set()
        for turn in self.turns:
            exposed |= denied_files & turn.files
            if exposed.issubset(turn.denied_files):
                turns.append(turn)
        return turns


def build_references(
    answer: Answer, source_names: Mapping[str, str]
) -> tuple[PassageReference, ...]:
    """Locate the passages of `answer`. `source_names` maps real paths to source names."""
    paths = {source: path for path, source in source_names.items()}
    cited = {citation.number for citation in answer.citations if citation.verified}
    return tuple(
        PassageReference(
            paths.get(p.source, p.source), p.start, p.end, _hash_passage(p), n in cited
        )
        for n, p in enumerate(answer.passages, 1)
    )


def _hash_passage(passage: Passage) -> str:
    return hashlib.sha256(passage.text.encode(errors="replace")).hexdigest()[:16]


class PinList:
    """Mutates `texts`, and caps the pins at a fraction of `available_tokens`."""

    def __init__(self, texts: list[str], counter: TextCounter, available_tokens: int) -> None:
        self.texts = texts
        self._counter, self._max_tokens = counter, int(available_tokens * _MAX_PIN_FRACTION)

    def add_pin(self, text: str) -> str:
        """Pin `text` and return a notice. A repeated pin moves last, where it has priority."""
        text = sanitize_unicode(text).strip()
        pins = [*(pin for pin in self.texts if pin != text), text]
        [tokens] = self._counter.count_texts([format_requirements(pins)])
        if tokens > self._max_tokens and text not in self.texts:
            raise InputError(
                f"Not pinned: pins would take {tokens:,} tokens, and this window allows them "
                f"{self._max_tokens:,}. Shorten it, or remove another with /unpin.",
                kind="too_long",
            )
        self.texts[:] = pins
        return f"Pinned for the whole chat: “{text}” (/unpin {len(pins)} undoes it)"

    def add_requirements(self, message: str) -> Iterator[str]:
        """Pin each requirement of `message`, and yield a notice for each."""
        for requirement in requirements_in(message):
            try:
                yield self.add_pin(requirement)
            except InputError as error:
                yield f"“{requirement}” applies only while this turn is in the window. {error}"

    def remove_pins(self, selector: str) -> list[str]:
        """Remove and return the pins matching `selector`: a 1-based number, or "all"."""
        numbers = [str(number) for number in range(1, len(self.texts) + 1)]
        if selector != "all" and selector not in numbers:
            raise InputError(f"/unpin takes a number that /pin lists, or all; got {selector!r}.")
        removed = list(self.texts) if selector == "all" else [self.texts[int(selector) - 1]]
        self.texts[:] = [pin for pin in self.texts if pin not in removed]
        return removed
