"""The design of a run: the stored parameters that determine its trials."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import count

from msgspec import Struct, field

from leadline.core.model import Limits, Setup
from leadline.probe import arms
from leadline.probe.prompts import CONTROL_LENGTH
from leadline.profiles.store import describe_setup_differences
from leadline.stats import is_mean_below


class TaskPlan(Struct, frozen=True):
    """One task's part of a design.

    Each length gets exactly `trials` haystacks, or if that is None, up to `max_trials` until its
    verdict is decided. A verdict requires `has_uniform_depths`.
    """

    lengths: tuple[int, ...]
    arms: tuple[str, ...]
    trials: int | None
    max_trials: int
    stops_at_failure: bool = field(name="climbs")
    has_uniform_depths: bool = field(name="is_even")
    questions: int
    output_tokens: int
    fingerprint: str = field(name="material")
    has_closed_book: bool = False
    pipeline_cases: int = 0

    def get_arms(self, length: int) -> tuple[str, ...]:
        if self.has_closed_book and length == CONTROL_LENGTH:
            return (*self.arms, arms.CLOSED_BOOK)
        return self.arms


@dataclass(frozen=True, slots=True)
class ProbeDesign:
    setup: Setup
    limits: Limits
    seed: int
    depths: tuple[float, ...]
    margin: float
    scorer: int
    plans: dict[str, TaskPlan]
    started_at: str

    def fits_window(self, length: int) -> bool:
        return length <= self.limits.get_max_prompt_tokens(0)

    def list_supported_lengths(self, task: str) -> list[int]:
        return [length for length in self.plans[task].lengths if self.fits_window(length)]

    def get_target_tokens(self, task: str, length: int) -> int:
        return min(length, self.limits.get_max_prompt_tokens(self.plans[task].output_tokens))


@lru_cache(256)
def compute_min_haystacks(question_count: int, margin: float) -> int:
    """Return the number of error-free haystacks that rules out a drop of `margin`."""
    return next(
        n for n in count(1) if is_mean_below([0.0] * n, margin, cluster_size=question_count)
    )


def find_case_differences(first: ProbeDesign, second: ProbeDesign) -> list[str]:
    """Describe the differences that change the questions or their scoring."""
    first_depths, second_depths = (",".join(f"{d:g}" for d in x.depths) for x in (first, second))
    pairs: dict[str, tuple[object, object]] = {
        "seed": (first.seed, second.seed),
        "scorer version": (first.scorer, second.scorer),
        "depths": (first_depths, second_depths),
    }
    for task, plan in first.plans.items():
        if task in second.plans:
            pairs[f"{task}'s version and texts"] = plan.fingerprint, second.plans[task].fingerprint
    return _format_differences(pairs)


def find_model_differences(first: ProbeDesign, second: ProbeDesign) -> list[str]:
    """Describe the differences in the model, its setup and its limits."""
    pairs: dict[str, tuple[object, object]] = {
        "window": (first.limits.window_tokens, second.limits.window_tokens),
        "input cap": (first.limits.input_cap_tokens, second.limits.input_cap_tokens),
    }
    for task, plan in first.plans.items():
        if task in second.plans and plan.output_tokens != second.plans[task].output_tokens:
            pairs["output cap"] = plan.output_tokens, second.plans[task].output_tokens
    return [*describe_setup_differences(first.setup, second.setup), *_format_differences(pairs)]


def _format_differences(pairs: dict[str, tuple[object, object]]) -> list[str]:
    return [f"{name}: {a} against {b}" for name, (a, b) in pairs.items() if a != b]
