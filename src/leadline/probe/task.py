"""The types that define a probe task."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Literal
from uuid import UUID

from leadline.core.errors import InputError
from leadline.text.filler import ADJECTIVES, NAMES, NOUNS

Style = Literal["prose", "lines", "numbered", "passages"]
"""How a haystack's units are joined. With `passages`, each unit is a separate passage."""


@dataclass(frozen=True, slots=True)
class Fact:
    """A text to insert at `depth`, from 0 (the start of the haystack) to 1 (its end)."""

    text: str
    depth: float


@dataclass(frozen=True, slots=True)
class Question:
    """A question with its expected answer and its evidence.

    `expected` has one entry per required value, which lists that value's accepted forms. `facts`
    are the evidence and distractors, and the first is at `depth`. `rivals` maps each wrong answer
    to its description; the answers to other questions are added automatically.
    """

    text: str
    expected: Sequence[Sequence[str]]
    facts: Sequence[Fact]
    depth: float | None
    rivals: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Sample:
    """One haystack's content, identical at every length. `filler` defaults to prose."""

    questions: Sequence[Question]
    filler: Iterator[str] | None = None


class Draw(Random):
    """The random generator of one haystack. `length` is 0 for the control."""

    def __init__(self, seed: str, haystack: int, depths: Sequence[float], length: int) -> None:
        super().__init__(f"{seed}/{haystack}")
        self.haystack, self.depths, self.length = haystack, depths, length
        self._seed = seed
        self._numbers: set[int] = set()

    def number(self, digits: int = 4) -> str:
        """Return a number that is unique in this haystack."""
        while (number := self.randrange(10 ** (digits - 1), 10**digits)) in self._numbers:
            pass
        self._numbers.add(number)
        return str(number)

    def uuid(self) -> str:
        return str(UUID(int=self.getrandbits(128), version=4))

    def keys(self) -> Iterator[str]:
        """Yield distinct adjective-noun pairs, using every word before repeating any."""
        adjectives, nouns = self.shuffled(ADJECTIVES), self.shuffled(NOUNS)
        for shift in range(len(nouns)):
            for index, adjective in enumerate(adjectives):
                yield f"{adjective} {nouns[(index + shift) % len(nouns)]}"

    def names(self) -> Iterator[str]:
        return iter(self.shuffled(NAMES))

    def shuffled[T](self, items: Iterable[T]) -> list[T]:
        pool = list(items)
        self.shuffle(pool)
        return pool

    def spread(self, count: int) -> list[float]:
        """Return ascending depths, one in each of `count` equal intervals."""
        return [(part + self.random()) / count for part in range(count)]

    def dealt[T](self, items: Sequence[T], count: int) -> list[T]:
        """Sample `count` items without replacement across haystacks, reshuffling when exhausted."""
        first = self.haystack * count
        permutations = {
            epoch: Random(f"{self._seed}/deck {epoch}").sample(items, len(items))
            for epoch in range(first // len(items), (first + count - 1) // len(items) + 1)
        }
        return [
            permutations[index // len(items)][index % len(items)]
            for index in range(first, first + count)
        ]


@dataclass(frozen=True, slots=True)
class Task:
    """A named generator of samples, which all must have the same number of questions.

    The control has the same facts and only `control_units` of filler. With `stands_alone`, each
    question's control is its own passage, and there is also a closed-book control. `answer_tokens`
    is the length of a complete answer. Increment `version` when the prompts change.
    """

    name: str
    summary: str
    generate: Callable[[Draw], Sample]
    request: str = "Reply with the answer alone."
    answer_tokens: int = 32
    style: Style = "prose"
    control_units: int = 0
    stands_alone: bool = False
    example: str = ""
    version: str = "1"

    def sample(self, seed: int, haystack: int, depths: Sequence[float], length: int) -> Sample:
        try:
            return self.generate(Draw(f"{seed}/{self.name}", haystack, depths, length))
        except StopIteration:
            raise InputError(
                f"{self.name} has too few names for {len(depths)} depths. Use fewer `depths`."
            ) from None
