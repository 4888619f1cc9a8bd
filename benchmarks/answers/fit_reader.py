"""Fit the reader's confidence and its two thresholds on the tuning parts, and write them.

    python -m benchmarks.answers.fit_reader DIRECTORY [--count 240]

The thresholds are selected on cross-validated confidences. An answer is given from the confidence
that maximizes accuracy, and supported from the lowest one at which it is precise enough.
"""

import argparse
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from benchmarks.answers import reader_sets
from benchmarks.answers.reader import open_corpus
from leadline.answering.extractive import EVIDENCE_TOKENS
from leadline.answering.extractive.calibration import CALIBRATION_FILE, Calibration
from leadline.answering.extractive.findings import FindingKind
from leadline.answering.extractive.questions import parse_question
from leadline.answering.extractive.reading import AnswerFinder
from leadline.answering.extractive.response import build_response
from leadline.tokens import DEFAULT_TOKENIZER, load_tokenizer

# Above the 95% that is promised, since a threshold that is selected on a sample flatters it.
MIN_PRECISION = 0.98
MIN_UNCHECKED_PRECISION = 0.99
MIN_SET_PRECISION = 0.97
MIN_SET_SIZE = 20
# Each supported answer must be likely by itself, and not only on average with the clear ones.
MIN_SPAN_CONFIDENCE = 0.95
MIN_OPTION_CONFIDENCE = 0.9
FOLD_COUNT = 5
WEIGHT_DECAY = 4.0
NEWTON_STEPS = 20
# Precision must also hold at slightly higher thresholds, so that it is no accident of one.
STABILITY_OFFSETS = np.arange(4) / 100


@dataclass(frozen=True)
class Example:
    set_name: str
    kind: str
    features: dict[str, float]
    is_answerable: bool
    is_right: bool
    has_problem: bool


def collect_example(set_name, case):
    """Read `case`, and grade its finding as if any confidence were enough to answer."""
    snapshot = open_corpus(case.paths).create_snapshot()
    evidence = snapshot.retrieve(case.question, EVIDENCE_TOKENS, load_tokenizer(DEFAULT_TOKENIZER))
    finding = AnswerFinder(parse_question(case.question), evidence, snapshot, {}).find_answer()
    if finding is None:
        return None
    response = build_response(finding, evidence.passages, snapshot, calibrations={})
    answer = SimpleNamespace(
        status="answered", answer=response.text, value=response.value, citations=response.citations
    )
    is_right = case.is_answerable and reader_sets.grade_answer(case, answer)
    grades = case.is_answerable, is_right, finding.problem is not None
    return Example(set_name, finding.kind, dict(finding.features), *grades)


def fit_logistic(features, labels):
    """Return the weights of [examples, features], then the bias, by ridge-regularized Newton."""
    scales = np.append(np.maximum(features.std(axis=0), 0.25), 1.0)
    inputs = np.column_stack([features, np.ones(len(features))]) / scales
    decay = np.append(np.full(features.shape[1], WEIGHT_DECAY), 1e-6)
    weights = np.zeros(len(scales))
    for _ in range(NEWTON_STEPS):
        probabilities = 1 / (1 + np.exp(-inputs @ weights))
        hessian = (inputs.T * probabilities * (1 - probabilities)) @ inputs + np.diag(decay)
        weights -= np.linalg.solve(hessian, inputs.T @ (probabilities - labels) + decay * weights)
    return weights / scales


def cross_validate(features, labels):
    """Return each example's confidence under weights that were fitted without it."""
    confidences, folds = np.zeros(len(labels)), np.arange(len(labels)) % FOLD_COUNT
    for fold in range(FOLD_COUNT):
        weights = fit_logistic(features[folds != fold], labels[folds != fold])
        logits = features[folds == fold] @ weights[:-1] + weights[-1]
        confidences[folds == fold] = 1 / (1 + np.exp(-logits))
    return confidences


def fit_calibration(examples, min_confidence, min_precision=MIN_PRECISION, omitted_feature=None):
    names = [name for name in examples[0].features if name != omitted_feature]
    features = np.array([[example.features[name] for name in names] for example in examples])
    is_right = np.array([example.is_right for example in examples])
    is_unanswerable = np.array([not example.is_answerable for example in examples])
    is_eligible = np.array([not example.has_problem for example in examples])
    set_names = np.array([example.set_name for example in examples])
    confidences = cross_validate(features, is_right)

    def compute_accuracy(threshold):
        return np.where(confidences >= threshold, is_right, is_unanswerable).mean()

    def is_precise(threshold):
        is_supported = is_eligible & (confidences >= threshold)
        by_set = [is_right[is_supported & (set_names == name)] for name in set(set_names)]
        return is_right[is_supported].sum() >= min_precision * is_supported.sum() and all(
            grades.mean() >= MIN_SET_PRECISION for grades in by_set if len(grades) >= MIN_SET_SIZE
        )

    thresholds = np.arange(5, 101) / 100
    min_supported = next(x for x in thresholds if all(map(is_precise, x + STABILITY_OFFSETS)))
    weights = fit_logistic(features, is_right).round(4).tolist()
    return Calibration(
        bias=weights[-1],
        weights=dict(zip(names, weights[:-1], strict=True)),
        min_answered=float(max(thresholds, key=compute_accuracy)),
        min_supported=max(float(min_supported), min_confidence),
    )


def write_calibrations(examples):
    spans = [example for example in examples if example.kind == FindingKind.CHECKED_SPAN]
    options = [example for example in examples if example.kind == FindingKind.OPTION]
    # The first stage decides only clear cases, and leaves the rest to the entailment model.
    first_stage = fit_calibration(
        spans, MIN_SPAN_CONFIDENCE, MIN_UNCHECKED_PRECISION, omitted_feature="entailment"
    )
    calibrations = {
        FindingKind.SPAN: replace(first_stage, min_answered=first_stage.min_answered / 2),
        FindingKind.CHECKED_SPAN: fit_calibration(spans, MIN_SPAN_CONFIDENCE),
        FindingKind.OPTION: fit_calibration(options, MIN_OPTION_CONFIDENCE),
    }
    stored = {kind: asdict(calibration) for kind, calibration in calibrations.items()}
    CALIBRATION_FILE.write_text(json.dumps(stored, indent=2) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--count", type=int, default=200, help="Questions per set, at most.")
    options = parser.parse_args()
    examples = [
        collect_example(name, case)
        for name in reader_sets.SETS
        for case in sorted(
            reader_sets.load_cases(name, "tuning", options.directory, options.count),
            key=lambda case: case.paths,
        )
    ]
    write_calibrations(list(filter(None, examples)))


if __name__ == "__main__":
    main()
