"""The lab's result records, and the directory that stores them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import takewhile
from operator import truediv
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec import Struct, field

from leadline.core.errors import InputError
from leadline.core.paths import expand_user_path, get_data_directory
from leadline.core.serialization import read_record, to_builtins, write_record
from leadline.lab.config import DecoderDesign, LabSettings
from leadline.stats import Estimate, compute_wilson_interval

# Increment this whenever a stored result would change under the same name.
FORMAT_VERSION = 1
_MANIFEST_FILE = "lab.json"
# The manifest stores these parameters under the names of their flags.
STORED_KEYS = {
    "trained_tokens": "--length",
    "window_tokens": "--window",
    "width": "--width",
    "layers": "--layers",
    "steps": "--steps",
    "batch": "--batch",
    "learning_rate": "--learning-rate",
    "documents": "--text",
    "dtype": "--dtype",
    "depth": "--depth",
}


class _RunManifest(Struct, frozen=True):
    parameters: dict[str, str] = field(name="terms")


class LabRunDirectory:
    """The manifest and one file per result, all produced with the same `parameters`.

    The default `out` is a hash of `parameters`, so that the same command resumes.
    """

    def __init__(self, out: str | Path | None, parameters: Mapping[str, object]) -> None:
        requested = {STORED_KEYS.get(name, name): str(value) for name, value in parameters.items()}
        if out is None:
            digest = sha256(json.dumps([FORMAT_VERSION, requested]).encode()).hexdigest()[:12]
            self.path = get_data_directory("lab") / digest
        else:
            self.path = expand_user_path(out)
        manifest_path, hint = self.path / _MANIFEST_FILE, "Use another `out`."
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{out} is a file. {hint}")
        if not manifest_path.exists():
            if any(self.path.glob("[!.]*")):
                raise InputError(f"{self.path} contains other files. {hint}")
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_record(manifest_path, _RunManifest(requested), FORMAT_VERSION)
        stored = read_record(manifest_path, _RunManifest, FORMAT_VERSION, hint=hint).parameters
        for name, key in zip(parameters, requested, strict=True):
            if stored.get(key) != requested[key]:
                label = f"`{name}`" if name in STORED_KEYS else name
                raise InputError(
                    f"{self.path} was created with {label} {stored.get(key)}, not "
                    f"{requested[key]}. Repeat its options, or use another `out`.",
                    kind="other_setup",
                )

    def read_result[T](self, name: str, record_type: type[T]) -> T | None:
        path = self.path / f"{name}.json"
        hint = "Delete it to recompute that result."
        return read_record(path, record_type, FORMAT_VERSION, hint=hint) if path.exists() else None

    def write_result(self, name: str, record: Any) -> None:
        write_record(self.prepare_path(f"{name}.json"), record, FORMAT_VERSION)

    def prepare_path(self, file: str) -> Path:
        path = self.path / file
        path.parent.mkdir(mode=0o700, exist_ok=True)
        return path


SCALE_FACTORS = (1, 2, 4, 8)
DEPTH_BINS = 4
LOSS_MARGIN = 0.1
MIN_LEARNED_RECALL = 0.8


@dataclass(frozen=True, slots=True)
class LengthScore:
    """One model's scores at one length. `correct` and `trials` count questions per depth bin."""

    tokens: int
    loss_nats: float
    correct: tuple[int, ...]
    trials: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class SeedResult:
    """One design's scores for one seed, at every length that it supports."""

    seed: int
    parameters: int
    training_s: float
    scores: tuple[LengthScore, ...]


@dataclass(frozen=True, slots=True)
class ForwardCost:
    """The cost of one forward pass. `flops` covers matmuls; `kept_bytes` is the cache size."""

    tokens: int
    time_s: float
    peak_bytes: int
    flops: int
    kept_bytes: int


@dataclass(frozen=True, slots=True)
class LengthSummary:
    """Means over seeds. Loss bounds span the seeds; recall bounds span their 95% intervals."""

    tokens: int
    loss_nats: Estimate
    recall: Estimate
    trials: int
    recall_by_depth: tuple[float, ...]


def summarize_range(values: Sequence[float]) -> Estimate:
    return Estimate(fmean(values), min(values), max(values))


@dataclass(frozen=True, slots=True)
class DesignResult:
    design: DecoderDesign
    trials: tuple[SeedResult, ...]
    costs: tuple[ForwardCost, ...]

    @property
    def by_length(self) -> list[LengthSummary]:
        return [_aggregate_seeds(scores) for scores in self._scores]

    @property
    def holds_to_tokens(self) -> int | None:
        """The maximum length up to which each seed's loss is within `LOSS_MARGIN` of baseline."""

        def is_within_margin(scores: Sequence[LengthScore]) -> bool:
            pairs = zip(scores, self._scores[0], strict=True)
            return all(x.loss_nats <= (1 + LOSS_MARGIN) * base.loss_nats for x, base in pairs)

        return max((x[0].tokens for x in takewhile(is_within_margin, self._scores)), default=None)

    @property
    def has_learned_recall(self) -> bool:
        """Whether recall is adequate at the trained length (if windowed, in the last bin)."""
        if not self.trials:
            return False
        trained = self.by_length[0]
        recall = trained.recall_by_depth[-1] if self.design.is_windowed else trained.recall.value
        return recall >= MIN_LEARNED_RECALL

    @property
    def _scores(self) -> list[tuple[LengthScore, ...]]:
        return list(zip(*(trial.scores for trial in self.trials), strict=True))


def _aggregate_seeds(scores: Sequence[LengthScore]) -> LengthSummary:
    recalls = [compute_wilson_interval(sum(score.correct), sum(score.trials)) for score in scores]
    correct = map(sum, zip(*(score.correct for score in scores), strict=True))
    trials = list(map(sum, zip(*(score.trials for score in scores), strict=True)))
    return LengthSummary(
        scores[0].tokens,
        summarize_range([score.loss_nats for score in scores]),
        Estimate(
            fmean(recall.value for recall in recalls),
            min(recall.low for recall in recalls),
            max(recall.high for recall in recalls),
        ),
        sum(trials),
        tuple(map(truediv, correct, trials, strict=True)),
    )


@dataclass(frozen=True, slots=True)
class ReplicationResult:
    """A published claim and this run's observation."""

    published: str
    is_reproduced: bool
    found: str


@dataclass(frozen=True, slots=True)
class DesignComparison:
    """`missing` lists the pending jobs, and `text` describes the training data."""

    directory: Path
    settings: LabSettings
    seeds: int
    outcomes: tuple[DesignResult, ...]
    missing: tuple[str, ...]
    text: str = ""

    @property
    def lengths(self) -> list[int]:
        return [factor * self.settings.trained_tokens for factor in SCALE_FACTORS]

    @property
    def findings(self) -> list[ReplicationResult]:
        """The replication results of the designs whose seeds are all complete."""
        claims = {
            "alibi": ("ALiBi holds past its trained length", True),
            "sinusoidal": ("Sinusoids do not hold past their trained length", False),
            "rope": ("Plain RoPE does not hold past its trained length", False),
            "learned": ("A learned table cannot run past its trained length", False),
        }
        finished = {x.design.name: x for x in self.outcomes if len(x.trials) == self.seeds}
        return [
            _build_finding(finished[name], *claims[name]) for name in claims if name in finished
        ]

    def to_json(self) -> dict[str, Any]:
        designs = [
            {
                "name": result.design.name,
                "holds_to_tokens": result.holds_to_tokens,
                "learned_recall": result.has_learned_recall,
                "by_length": result.by_length,
                "by_seed": result.trials,
                "costs": result.costs,
            }
            for result in self.outcomes
        ]
        fields = {
            "folder": self.directory,
            "settings": self.settings,
            "seeds": self.seeds,
            "text": self.text,
            "designs": designs,
            "findings": self.findings,
            "missing": self.missing,
        }
        return dict(to_builtins(fields))


def _build_finding(result: DesignResult, claim: str, should_extrapolate: bool) -> ReplicationResult:
    trained, *longer = result.by_length
    losses = (f"{x.loss_nats.value:.2f} at {x.tokens:,}" for x in (trained, *longer))
    observed = f"loss {', '.join(losses)} tokens{'' if longer else '; no row for a later position'}"
    extrapolates = result.holds_to_tokens != trained.tokens
    return ReplicationResult(claim, extrapolates == should_extrapolate, observed)


class AttentionWeights(Struct, frozen=True):
    """Softmax weights of one prompt's last token, indexed [layer][head]."""

    on_first: tuple[tuple[float, ...], ...]
    on_needle: tuple[tuple[float, ...], ...]
    is_correct: bool = field(name="is_right")
