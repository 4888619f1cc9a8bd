"""Fit the question classifier, and write its weights into the package.

    python -m benchmarks.answers.fit_router [--cross-validate]

It learns from routes_training.txt and from the real lookups in the tuning parts of the labeled
sets. Cross-validation leaves out whole lines of that file, so it measures unseen wordings.
"""

import json
import random
import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_softmax

from benchmarks.answers.routes import load_labeled_questions, load_real_lookups
from leadline.answering import router
from leadline.answering.intent import normalize_question

SAMPLES_PER_LINE = 40
L2_PENALTY = 1.0
# Real lookups are most of the traffic, and the costly error is to sweep one.
REAL_COPIES = 4
MIN_WEIGHT = 0.15
FOLD_COUNT = 5
SLOTS = {
    "doc": "document|contract|report|agreement|file|paper|book|policy|lease|transcript|filing"
    "|manual|text|pdf|proposal|article|memo|regulation|annual report|deck",
    "docs": "documents|contracts|reports|agreements|files|papers|policies|leases|emails|invoices"
    "|bids|filings|reviews|tickets|quotes|resumes|studies|letters|notes",
    "items": "deadlines|obligations|dates|companies|people|fees|risks|action items|defined terms"
    "|amounts|suppliers|countries|penalties|products|decisions|complaints|laws|characters"
    "|warranties|recommendations|customers|incidents|requirements|names|places",
    "item": "deadline|notice period|fee|effective date|liability cap|price|supplier|penalty|term"
    "|interest rate|address|obligation|risk|owner|deposit|discount|date|company|dose",
    "topic": "insurance|arbitration|data protection|termination|overtime|pricing|climate change"
    "|confidentiality|late payment|indemnity|security|renewal|travel|force majeure|tax",
    "name": "Acme|Berlin|the Supplier|Apple|Ahab|Northwind|the Commission|the landlord|Kestrel Ltd",
}
PREFIXES = ("",) * 6 + ("Please ", "Can you tell me, ", "Could you ", "Quick question: ", "Now ")
SUFFIXES = ("",) * 12 + (" for {name}", " that the {item} {items}", " of the {item}", ", thanks")


def expand_line(line, generator, vocabulary):
    """Fill in `line`. Mostly random words keep the weights on its wording, and off its topic."""

    def choose(alternatives):
        return generator.choice(alternatives.split("|"))

    def fill_slot(match):
        if match[1].startswith("doc") or generator.random() < 0.3:
            return choose(SLOTS[match[1]])
        words = " ".join(generator.sample(vocabulary, generator.randint(1, 2)))
        return words.removesuffix("s") + "s" if match[1] == "items" else words

    while "(" in line:
        line = re.sub(r"\(([^()]*)\)", lambda match: choose(match[1]), line)
    if line.isascii():
        line = generator.choice(PREFIXES) + line + generator.choice(SUFFIXES)
    return re.sub(r"\{(\w+)\}", fill_slot, line)


def build_examples():
    """Return (question, kind, line index) triples. A real lookup is its own line."""
    generator = random.Random(0)
    kinds = load_labeled_questions(Path(__file__).with_name("routes_training.txt"))
    lines = [(line, kind) for kind, lines in kinds.items() for line in lines]
    real = [q for questions in load_real_lookups("tuning").values() for q in questions]
    vocabulary = sorted(set(re.findall(r"\b[a-z]{5,}\b", " ".join(real))))
    examples = [
        (expand_line(line, generator, vocabulary), kind, index)
        for index, (line, kind) in enumerate(lines)
        for _ in range(SAMPLES_PER_LINE)
    ]
    return (
        examples + [(q, "lookup", index) for index, q in enumerate(real, len(lines))] * REAL_COPIES
    )


def fit_weights(examples):
    feature_sets = [router.extract_features(normalize_question(q)) for q, *_ in examples]
    counts = Counter(feature for features in feature_sets for feature in features)
    names = sorted(feature for feature, count in counts.items() if count > REAL_COPIES)
    columns = {name: column for column, name in enumerate(names)}
    cells = [(row, columns[f]) for row, fs in enumerate(feature_sets) for f in fs if f in columns]
    matrix = csr_array((np.ones(len(cells)), np.array(cells).T), (len(examples), len(names)))
    kinds = router.INTENT_KINDS
    targets = np.eye(len(kinds))[[kinds.index(kind) for _, kind, _ in examples]]

    def compute_loss(flat):
        weights = flat.reshape(len(names), -1)
        log_probabilities = log_softmax(matrix @ weights, axis=1)
        gradient = matrix.T @ (np.exp(log_probabilities) - targets) + L2_PENALTY * weights
        return L2_PENALTY * flat @ flat / 2 - (targets * log_probabilities).sum(), gradient.ravel()

    result = minimize(compute_loss, np.zeros(len(names) * len(kinds)), jac=True, method="L-BFGS-B")
    rows = zip(names, result.x.reshape(len(names), -1).round(2).tolist(), strict=True)
    return {name: row for name, row in rows if not name or max(map(abs, row)) >= MIN_WEIGHT}


def cross_validate(examples):
    outcomes = Counter()
    for fold in range(FOLD_COUNT):
        weights = fit_weights([x for x in examples if x[2] % FOLD_COUNT != fold])
        for question, kind, _ in (x for x in examples if x[2] % FOLD_COUNT == fold):
            predicted = router.predict_intent_kind(normalize_question(question), weights)
            outcomes[kind == "lookup", predicted == "lookup"] += 1
    for name, is_lookup in (("Lookups swept", True), ("Whole-text questions retrieved", False)):
        error_count = outcomes[is_lookup, not is_lookup]
        print(f"{name}: {error_count / (error_count + outcomes[is_lookup, is_lookup]):.1%}")


def main():
    if "--cross-validate" in sys.argv:
        cross_validate(build_examples())
    else:
        weights = fit_weights(build_examples())
        text = json.dumps(weights, ensure_ascii=False, separators=(",", ":"))
        router.WEIGHTS_PATH.write_text(text + "\n", "utf-8")


if __name__ == "__main__":
    main()
