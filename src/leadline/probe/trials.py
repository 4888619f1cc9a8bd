"""Trial records, and an index of a run's trials."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from msgspec import Struct, field

from leadline.core.model import Usage

TrialOutcome = Literal["right", "partial", "wrong", "cut_off", "error", "not_fitting"]
FAILURE_STAGES = ("reading", "retrieval", "model")
"""The values of `Trial.remark` for a case that failed end to end."""


class Trial(Struct, frozen=True):
    """One question and its outcome. The first five fields are its key.

    `length` is 0 for the control. `depth` is the requested depth of the evidence, and `true_depth`
    the actual one.
    """

    task: str
    arm: str
    length: int
    haystack: int
    question_index: int = field(name="place")
    outcome: TrialOutcome
    score: float
    depth: float | None = None
    true_depth: float | None = None
    prompt_tokens: int = 0
    question: str = ""
    expected: tuple[tuple[str, ...], ...] = ()
    evidence: tuple[str, ...] = ()
    reply: str = ""
    remark: str = ""
    usage: Usage = field(default_factory=Usage)

    @property
    def is_scored(self) -> bool:
        return self.outcome in ("right", "partial", "wrong")

    @property
    def best_score(self) -> float:
        """The upper bound of the score: 1 for an unscored trial."""
        return self.score if self.is_scored else 1.0


TrialRecorder = Callable[[Trial], None]
"""Stores a finished trial."""


@dataclass(frozen=True, slots=True)
class HaystackScore:
    """The means of its trials' `score` and `best_score`."""

    score: float
    best_score: float


class TrialLog:
    def __init__(self, trials: Iterable[Trial] = ()) -> None:
        self._trials: dict[tuple[str, str, int], dict[int, dict[int, Trial]]] = {}
        self._haystack_scores: dict[tuple[str, str, int], list[HaystackScore]] = {}
        for trial in trials:
            self.add_trial(trial)

    def __iter__(self) -> Iterator[Trial]:
        for key in self._trials:
            yield from self.get_trials(*key)

    def add_trial(self, trial: Trial) -> None:
        key = trial.task, trial.arm, trial.length
        haystack_trials = self._trials.setdefault(key, {}).setdefault(trial.haystack, {})
        haystack_trials[trial.question_index] = trial
        del self._haystack_scores.get(key, [])[trial.haystack :]

    def get_haystack_trials(
        self, task: str, arm: str, length: int, haystack: int
    ) -> dict[int, Trial]:
        """Return one haystack's trials by question index."""
        return self._trials.get((task, arm, length), {}).get(haystack, {})

    def get_trials(self, task: str, arm: str, length: int) -> list[Trial]:
        haystacks = self._trials.get((task, arm, length), {})
        by_index = (sorted(haystacks[haystack].items()) for haystack in sorted(haystacks))
        return [trial for items in by_index for _, trial in items]

    def count_started_haystacks(self, task: str, arm: str, length: int) -> int:
        return max(self._trials.get((task, arm, length), ()), default=-1) + 1

    def get_haystack_scores(
        self, task: str, arm: str, length: int, question_count: int
    ) -> Sequence[HaystackScore]:
        """Return the scores up to the first incomplete haystack, to avoid bias to fast replies."""
        scores = self._haystack_scores.setdefault((task, arm, length), [])
        while True:
            trials = self.get_haystack_trials(task, arm, length, len(scores)).values()
            if len(trials) < question_count:
                return scores
            scores.append(
                HaystackScore(fmean(t.score for t in trials), fmean(t.best_score for t in trials))
            )


def classify_score(score: float) -> TrialOutcome:
    return "right" if score == 1 else "partial" if score else "wrong"
