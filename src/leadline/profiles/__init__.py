"""A model's measured accuracy by task and length. Lengths count rendered prompt tokens."""

from dataclasses import dataclass, field, replace
from typing import Literal

from leadline.core.model import Setup
from leadline.stats import Estimate

LengthVerdict = Literal["pass", "fail", "undecided"]

DEFAULT_MARGIN = 0.15
MIN_CONTROL_ACCURACY = 0.8
LOOKUP_TASKS = ("cases", "two-hop", "lookalike", "needle")
"""Hardest first. `cases` are the user's own questions."""
FULL_TEXT_TASKS = ("aggregation", "common-words", "frequent-words")


@dataclass(frozen=True, slots=True)
class Accuracy:
    """An accuracy and its interval. `correct` is fractional if a question needs several values.

    `trials` includes `errors` and `cut_off`: `low` counts them as wrong, and `high` as correct.
    """

    trials: int
    correct: int | float  # Decoding as float alone would turn a stored 57 into 57.0.
    low: float
    high: float
    errors: int = 0
    cut_off: int = 0

    @property
    def rate(self) -> float:
        return self.correct / self.trials if self.trials else 0.0

    @property
    def unscored(self) -> int:
        return self.errors + self.cut_off

    def overlaps(self, other: Accuracy) -> bool:
        return self.high >= other.low and self.low <= other.high


@dataclass(frozen=True, slots=True)
class DepthResult:
    """Accuracy at one evidence depth. `depth` is None if the evidence spans the whole text."""

    depth: float | None
    accuracy: Accuracy


@dataclass(frozen=True, slots=True)
class LengthResult:
    """Results at one length. `prompt_tokens` is below `length` if output had to be reserved.

    `drop` is relative to the control on the same questions. Each bound is one-sided at 95%.
    """

    length: int
    prompt_tokens: int
    haystacks: int
    accuracy: Accuracy
    drop: Estimate
    verdict: LengthVerdict
    cells: tuple[DepthResult, ...] = ()


@dataclass(frozen=True, slots=True)
class Contrast:
    """The paired accuracy gain of the order or layout `arm` over the baseline."""

    arm: str
    trials: int
    gain: Estimate

    @property
    def is_significant_gain(self) -> bool:
        return self.gain.low > 0


@dataclass(frozen=True, slots=True)
class TaskProfile:
    """Results for one task. `lengths` are ascending.

    `material` identifies the generator version and the user's texts, if any.
    """

    task: str
    control: Accuracy
    control_tokens: int
    lengths: tuple[LengthResult, ...] = ()
    orders: tuple[Contrast, ...] = ()
    margin: float = DEFAULT_MARGIN
    material: str = ""
    measured_at: str = ""

    @property
    def measurable(self) -> bool:
        """Whether the control passed. If not, a failure at a longer length is no evidence."""
        return self.control.rate >= MIN_CONTROL_ACCURACY

    @property
    def below(self) -> int | None:
        """The first length that failed."""
        failed = (result.prompt_tokens for result in self.lengths if result.verdict == "fail")
        return next(failed, None) if self.measurable else None

    @property
    def at_least(self) -> int | None:
        """The longest length that passed, below the first failure."""
        passed = [result.prompt_tokens for result in self.lengths if result.verdict == "pass"]
        before = (tokens for tokens in passed if self.below is None or tokens < self.below)
        return max(before, default=None) if self.measurable else None

    @property
    def undecided(self) -> list[int]:
        """The tested lengths between `at_least` and `below`, which more trials could decide."""
        longer = [r.prompt_tokens for r in self.lengths if r.prompt_tokens > (self.at_least or 0)]
        return [tokens for tokens in longer if self.below is None or tokens < self.below]

    @property
    def best_order(self) -> str | None:
        """The order that most outperforms document order in a paired test, if any does."""
        gains = [order for order in self.orders if order.is_significant_gain and self.measurable]
        return max(gains, key=lambda order: order.gain.value).arm if gains else None


@dataclass(frozen=True, slots=True)
class Profile:
    """Results that are valid only for `setup`. `window_tokens` is the advertised window."""

    setup: Setup
    window_tokens: int
    tasks: dict[str, TaskProfile] = field(default_factory=dict)

    @property
    def lookup_task(self) -> TaskProfile | None:
        """The hardest measurable task in `LOOKUP_TASKS`."""
        return self._find_first_measurable(LOOKUP_TASKS)

    @property
    def full_text_task(self) -> TaskProfile | None:
        return self._find_first_measurable(FULL_TEXT_TASKS)

    @property
    def best_order(self) -> str | None:
        """The best order on the hardest measurable lookup task that compared orders."""
        tested = tuple(n for n in LOOKUP_TASKS if n in self.tasks and self.tasks[n].orders)
        task = self._find_first_measurable(tested)
        return task.best_order if task else None

    def _find_first_measurable(self, names: tuple[str, ...]) -> TaskProfile | None:
        measured = (self.tasks[name] for name in names if name in self.tasks)
        return next((task for task in measured if task.measurable and task.lengths), None)


def merge_profiles(existing: Profile, incoming: Profile) -> Profile:
    """Merge `incoming` into `existing` per task and length, keeping what it did not measure."""
    tasks = dict(existing.tasks)
    for name, task in incoming.tasks.items():
        tasks[name] = _merge_task_profiles(tasks[name], task) if name in tasks else task
    return replace(incoming, tasks=tasks)


def _merge_task_profiles(existing: TaskProfile, incoming: TaskProfile) -> TaskProfile:
    is_comparable = (existing.material, existing.margin) == (incoming.material, incoming.margin)
    # A different control means that the model changed under the same name.
    if not (is_comparable and incoming.control.overlaps(existing.control)):
        return incoming
    lengths = {result.length: result for result in existing.lengths}
    for result in incoming.lengths:
        if result.length not in lengths or _should_replace(result, lengths[result.length]):
            lengths[result.length] = result
    orders = {contrast.arm: contrast for contrast in existing.orders}
    for contrast in incoming.orders:
        old = orders.get(contrast.arm)
        if old is None or contrast.trials >= old.trials or contrast.gain.high < old.gain.low:
            orders[contrast.arm] = contrast
    best = max(incoming, existing, key=lambda task: task.control.trials - task.control.unscored)
    return replace(
        incoming,
        control=best.control,
        control_tokens=best.control_tokens,
        lengths=tuple(lengths[length] for length in sorted(lengths)),
        orders=tuple(orders.values()),
    )


def _should_replace(incoming: LengthResult, existing: LengthResult) -> bool:
    """Return whether `incoming` wins. Undecided results replace a verdict only if they conflict."""
    if incoming.verdict != "undecided" or not incoming.accuracy.overlaps(existing.accuracy):
        return True
    return existing.verdict == "undecided" and incoming.haystacks >= existing.haystacks
