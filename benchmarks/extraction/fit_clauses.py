"""Fit the weights that locate a field's clause, on the tuning half of CUAD.

python -m benchmarks.extraction.fit_clauses

Each field is also fitted without its name, since users may name a column anything.
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import leadline
from benchmarks.answers.fit_reader import fit_logistic
from benchmarks.extraction.cuad import FIELDS, cites_label, load_contracts, write_contracts
from leadline.answering.extractive.calibration import Calibration
from leadline.core.serialization import write_record
from leadline.encoders.loading import DEFAULT_READER
from leadline.extraction import clauses
from leadline.extraction.clause_candidates import list_clause_candidates
from leadline.extraction.fields import parse_fields
from leadline.tokens import DEFAULT_TOKENIZER

MIN_READ_PROBABILITY = 0.07
MIN_SUPPORTED_PROBABILITY = 0.5
# Below one half, since a missed clause does more harm than a cell that a person rejects.
# That of options is lower, since the reader is unsure of many clauses that plainly answer them.
MIN_PRESENT_PROBABILITIES = (0.3, 0.15)


def fit_calibration(examples, min_answered, min_supported=1.0):
    names = list(examples[0][0])
    features = np.array([[x[name] for name in names] for x, _ in examples])
    *weights, bias = (
        fit_logistic(features, np.array([y for _, y in examples], float)).round(4).tolist()
    )
    return Calibration(bias, dict(zip(names, weights, strict=True)), min_answered, min_supported)


def iter_cells(corpus, labels):
    snapshot, counter = corpus.create_snapshot(), leadline.load_tokenizer(DEFAULT_TOKENIZER)
    for file in snapshot.files:
        row = snapshot.isolate_documents([file.source])
        for category, field in zip(FIELDS, parse_fields(FIELDS.values()), strict=True):
            spans = labels[Path(file.source).name].get(category)
            question = clauses.parse_field_question(field)
            evidence = row.retrieve(field.question, clauses.CANDIDATE_TOKENS, counter)
            if spans is not None and clauses.is_clause_question(question, evidence, row):
                yield field, question, evidence, row, spans


def fit_calibrations(cells):
    examples = [
        (x.extract_features(name, question), cites_label([x.sentence], spans))
        for field, question, evidence, row, spans in cells
        # With its type required, the term's question shows when the opening's date is wrong.
        for x in list_clause_candidates(replace(question, is_type_required=True), evidence, row)
        for name in (field.name, "")
    ]
    candidate = fit_calibration(examples, MIN_READ_PROBABILITY, MIN_SUPPORTED_PROBABILITY)
    spans_and_options = [], []
    for field, question, evidence, row, spans in cells:
        if ranked := clauses.rank_clauses(field, evidence, row, candidate):
            reading = clauses.read_clauses(question, ranked, evidence, row, DEFAULT_READER)
            quotes = [ranked[0], *([reading.finding.evidence] if reading.finding else [])]
            is_option = question.value_type is leadline.ValueType.BOOLEAN
            spans_and_options[is_option].append((reading.features, cites_label(quotes, spans)))
    presence = map(fit_calibration, spans_and_options, MIN_PRESENT_PROBABILITIES, strict=True)
    return clauses.ClauseCalibrations(candidate, *presence)


def main():
    texts, labels = load_contracts("tuning")
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["LEADLINE_HOME"] = temporary
        with leadline.Corpus.open(
            write_contracts(texts, Path(temporary, "c")), fast=True
        ) as corpus:
            calibrations = fit_calibrations(list(iter_cells(corpus, labels)))
    write_record(clauses.CALIBRATION_FILE, calibrations, clauses.CALIBRATION_VERSION)
    clauses.CALIBRATION_FILE.chmod(0o644)
    print(calibrations)


if __name__ == "__main__":
    main()
