"""Fit the weights of verification/entailment_judge.py on the tuning parts, and print them.

    python -m benchmarks.answers.fit_verifier support|relevance

`support` prints the fractions of right and of wrong texts that each point of a grid supports, for
the scripted replies and for WiCE. The defaults are one step stricter than its most accurate point.
`relevance` fits a logistic model that tells a sentence that
answers a question from one that does not, and accepts 95% of the former. The weights in use are
stricter, and come from a sample that also had the right replies of cases/claims.jsonl.
"""

import itertools
import random
import sys
import tempfile

import numpy as np

from benchmarks.answers import verification_sets as sets
from benchmarks.answers.sets import iter_groups
from benchmarks.answers.verification import open_documents
from leadline.core.document import Document
from leadline.text.languages import ENGLISH
from leadline.text.segmentation import split_sentences
from leadline.text.terms import extract_terms
from leadline.tokens import DEFAULT_TOKENIZER, load_tokenizer
from leadline.verification.answer_spans import read_answers
from leadline.verification.entailment_judge import (
    RELEVANCE_THRESHOLD,
    RELEVANCE_WEIGHTS,
    EntailmentJudge,
    SupportWeights,
)
from leadline.verification.hypotheses import is_open_question, is_yes_no_question
from leadline.verification.judges import AnswerCase
from leadline.verification.premises import PremiseSelector, SearchKeys
from leadline.verification.relevance import find_question_text
from leadline.verification.sentence_index import SentenceIndex
from leadline.verification.sources import SourceLookup
from leadline.verification.terms import extract_claim_terms, extract_search_keys
from leadline.verification.verifier import ClaimVerifier

THRESHOLDS = 1.0, 0.0, -1.0
COVERAGE_WEIGHTS = 0.0, 3.0, 6.0
EVIDENCE_TOKENS = 1000


def prepare_text(text, directory):
    snapshot = open_documents(text, directory).create_snapshot()
    evidence = snapshot.retrieve(text.text, EVIDENCE_TOKENS, load_tokenizer(DEFAULT_TOKENIZER))
    return text, snapshot, SentenceIndex(evidence.passages, snapshot.get_passage)


def compute_rates(prepared, judge):
    """Return the fractions of right and of wrong texts that are supported."""
    verdicts = {True: [], False: []}
    for text, snapshot, index in prepared:
        checked = ClaimVerifier(snapshot, judge).verify_response(text.text, text.question, index)
        verdicts[text.is_supported].append(checked.supported)
    return np.mean(verdicts[True]), np.mean(verdicts[False])


def fit_support():
    judge, scores = EntailmentJudge(), {}
    with tempfile.TemporaryDirectory() as directory:
        loaded = sets.load_scripted_replies("tuning"), sets.load_wice_claims("tuning")
        prepared = [[prepare_text(text, directory) for text in texts] for texts in loaded]
        for threshold, coverage in itertools.product(THRESHOLDS, COVERAGE_WEIGHTS):
            judge.weights = SupportWeights(threshold, coverage)
            rates = np.array([compute_rates(texts, judge) for texts in prepared])
            print(judge.weights, "replies, WiCE:", rates.round(3).tolist(), flush=True)
            scores[judge.weights] = (rates[:, 0] - rates[:, 1]).sum()
    print("Most accurate:", max(scores, key=scores.get))


def iter_relevance_examples():
    """Yield (document, question, response, whether it answers). Every response is true."""
    generator = random.Random(0)
    right = [
        (text.documents["contract.txt"], text.question, text.text)
        for text in sets.load_scripted_replies("tuning")
        if text.is_supported and "contract.txt" in text.documents and text.question.endswith("?")
    ]
    right = [r for r in right if not (is_yes_no_question(r[1]) or is_open_question(r[1]))]
    for document, question, response in right:
        yield document, question, response, True
        for is_same_document in (True, False):
            others = [
                q for d, q, _ in right if (d == document) == is_same_document and q != question
            ]
            yield from (
                (document, q, response, False) for q in generator.sample(others, bool(others))
            )
    for group in itertools.islice(iter_groups("xquad_en", "tuning"), 3):
        paragraphs = [line for text in group.texts.values() for line in text.splitlines()]
        for case in generator.sample(group.cases, 25):
            answer, terms = case.answers[0][0], extract_claim_terms(case.question, ENGLISH)
            ranked = sorted(
                (-len(terms.intersection(extract_terms(sentence))), sentence, paragraph)
                for paragraph in paragraphs
                if answer in paragraph
                for sentence in split_sentences(paragraph)
            )
            for _, sentence, paragraph in [item for item in ranked if answer in item[1]][:1]:
                yield paragraph, case.question, sentence, True
                rest = [s for _, s, p in ranked if p == paragraph and answer not in s]
                yield from ((" ".join(rest), case.question, s, False) for s in rest[:1])


def compute_relevance_features(document, question, response):
    index = SentenceIndex([Document("a.txt", document).get_passage(0, len(document))])
    lookup = SourceLookup(None)
    keys = SearchKeys(*(extract_search_keys(t, ENGLISH) for t in (response, question)), frozenset())
    premises = PremiseSelector(index, lookup).select_premises(keys, response, is_wide=False)
    evidence = " ".join(text for premise in premises[:1] for _, text in premise.iter_texts())
    terms = extract_claim_terms(question, ENGLISH)
    coverage = len(terms.intersection(extract_terms(f"{response} {evidence}"))) / max(1, len(terms))
    alternatives = find_question_text(question, index, lookup, evidence)
    case = AnswerCase(question, response, evidence, alternatives, coverage, ENGLISH)
    return read_answers(case).features


def fit_relevance():
    examples = list(iter_relevance_examples())
    inputs = np.array([[*compute_relevance_features(*example[:3]), 1] for example in examples])
    labels, weights = np.array([example[3] for example in examples]), np.zeros(inputs.shape[1])
    for _ in range(30):  # Newton's method, with a small ridge penalty.
        probabilities = 1 / (1 + np.exp(-inputs @ weights))
        hessian = (inputs.T * probabilities * (1 - probabilities)) @ inputs + 0.1 * np.eye(
            len(weights)
        )
        weights -= np.linalg.solve(hessian, inputs.T @ (probabilities - labels) + 0.1 * weights)
    scores = inputs[:, :-1] @ weights[:-1]
    threshold = np.quantile(scores[labels], 0.05)
    candidates = {
        "Fitted": (weights[:-1].round(2), round(threshold, 2)),
        "In use": (np.array(RELEVANCE_WEIGHTS), RELEVANCE_THRESHOLD),
    }
    for name, (values, minimum) in candidates.items():
        is_accepted = inputs[:, :-1] @ values >= minimum
        print(
            f"{name}: {values.tolist()}, threshold {minimum}. Accepts "
            f"{is_accepted[labels].mean():.0%} of {sum(labels)} answers and "
            f"{is_accepted[~labels].mean():.0%} of {sum(~labels)} other sentences."
        )


if __name__ == "__main__":
    {"support": fit_support, "relevance": fit_relevance}[sys.argv[1]]()
