"""Convert a finding's features to the probability that it is right.

`python -m benchmarks.answers.fit_reader` fits the weights and thresholds.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

CALIBRATION_FILE = Path(__file__).with_name("calibration.json")


@dataclass(frozen=True, slots=True)
class Calibration:
    """A logistic regression, and the confidences from which an answer is given and supported."""

    bias: float
    weights: Mapping[str, float]
    min_answered: float
    min_supported: float

    def compute_confidence(self, features: Mapping[str, float]) -> float:
        logit = self.bias + sum(weight * features[name] for name, weight in self.weights.items())
        return (1 + math.tanh(logit / 2)) / 2


@cache
def load_calibrations() -> dict[str, Calibration]:
    """Return the calibration of each `FindingKind` that has one."""
    stored = json.loads(CALIBRATION_FILE.read_bytes())
    return {kind: Calibration(**fields) for kind, fields in stored.items()}
