"""Builders of synthetic profiles."""

from leadline.core.model import Setup
from leadline.profiles import Accuracy, Contrast, LengthResult, Profile, TaskProfile
from leadline.stats import Estimate


def build_task(name, verdicts, *, control=1.0, best_order=None):
    """Build a task with a 400-token control. `verdicts` maps each length to its verdict."""
    accuracy, drop = Accuracy(20, 15, 0.53, 0.89), Estimate(0.25, 0.1, 0.4)
    lengths = tuple(LengthResult(n, n, 20, accuracy, drop, v) for n, v in verdicts.items())
    orders = (Contrast(best_order, 40, Estimate(0.2, 0.1, 0.3)),) if best_order else ()
    return TaskProfile(name, Accuracy(20, 20 * control, 0.5, 1), 400, lengths, orders)


def build_profile(*tasks, model="fake:model", **setup):
    return Profile(Setup(model, **setup), 8192, {entry.task: entry for entry in tasks})


FAILING_VERDICTS = {1024: "pass", 2048: "pass", 4096: "fail"}
