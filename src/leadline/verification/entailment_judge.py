"""Judge with small encoders: an entailment model, and a span model for the question."""

import math
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from leadline.context.formatting import truncate_text
from leadline.core.claim import Verdict
from leadline.core.errors import InputError, LeadlineError
from leadline.encoders.loading import (
    DEFAULT_VERIFIER,
    MULTILINGUAL_VERIFIER,
    load_entailment_model,
    load_reader,
)
from leadline.models.client import ZERO_USAGE
from leadline.text.languages import ENGLISH, UNKNOWN_LANGUAGE
from leadline.text.quantities import find_quantities, parse_quantity
from leadline.verification.answer_spans import (
    MIN_CONFIDENT_MARGIN,
    has_answer_terms,
    is_confirmed_answer,
    read_answers,
)
from leadline.verification.contrasts import Contrast
from leadline.verification.hypotheses import (
    build_statement,
    is_fragment,
    is_open_question,
    is_yes_no_question,
)
from leadline.verification.judges import AnswerCase, JudgedPair, Judgement, Relevance
from leadline.verification.quantities.comparison import has_equal_magnitude

if TYPE_CHECKING:
    from leadline.encoders.entailment import EntailmentModel


class SupportWeights(NamedTuple):
    """A claim is supported if its entailment logit, adjusted by these, reaches `threshold`.

    `coverage` weighs the fraction of its terms that the premise lacks, `cells` a figure that is
    tied to its row and column, and `wide` a premise of more sentences than the claim needs.
    """

    threshold: float = 0.0
    coverage: float = 3.0
    cells: float = 2.0
    wide: float = 1.0


# A logistic model of `AnswerReading.features`. benchmarks/answers/fit_verifier.py has the method
# for these weights and for those above.
RELEVANCE_WEIGHTS = 0.05, 0.06, 4.6, 1.82
RELEVANCE_THRESHOLD = 3.1

# A contrast may tie with a true claim, where the text says the same of both parties.
_CONTRAST_TOLERANCE = 0.1
# The entailment model was trained on sentences, and doubts many right short answers.
_READER_BONUS = 2.0
_OBJECTION_BONUS = 2.5
_MAX_REFUTED_SCORE = -3.0
_MIN_CONTRADICTION_PROBABILITY = 0.9
# An entailment model also calls two statements about different things a contradiction.
_MIN_CONTRADICTION_COVERAGE = 0.75
_MIN_QUESTION_COVERAGE = 0.5
_MAX_VALUE_CHARS = 80
_ABSTENTION_HYPOTHESIS = "The text does not say."
_MIN_ABSTENTION_PROBABILITY = 0.9
_OPPOSITE_REASON = "The text says the opposite."
_TOO_LONG = Judgement(Verdict.UNVERIFIED, "With its evidence, it is too long for the verifier.")
_OFF_TOPIC = Relevance("It is in the text, but does not answer the question.")
_RUNTIME_NOTE = (
    "Without ONNX Runtime, only table cells and whole sentences are checked. "
    "Name a language model as `verifier`, or install Leadline on Python 3.14."
)


class EntailmentJudge:
    """Judges with the entailment model `name`. The default one loads at its first use."""

    is_language_model = False
    usage = ZERO_USAGE
    weights = SupportWeights()

    def __init__(self, name: str | None = None) -> None:
        self._name = name or DEFAULT_VERIFIER
        if name:  # A wrong name must fail before the request is paid for.
            if not find_spec("onnxruntime"):
                raise InputError(f"Cannot load {name}. {_RUNTIME_NOTE}", kind="missing_extra")
            load_entailment_model(name)

    @property
    def _model(self) -> EntailmentModel:
        return load_entailment_model(self._name)

    @cached_property
    def _load_problem(self) -> str | None:
        if not find_spec("onnxruntime"):
            return _RUNTIME_NOTE
        try:
            load_entailment_model(self._name)
        except LeadlineError as error:
            return f"Claims could not be checked. {error}"
        return None

    def describe_limitation(self, language: str) -> str | None:
        is_default = self._name == DEFAULT_VERIFIER
        if language == ENGLISH or not is_default:
            if self._load_problem:
                return self._load_problem
            # A card with another code than "en" is that of a model chosen for the user's language.
            codes = self._model.language_codes
            if (codes & {"en", "multilingual"}) if language == ENGLISH else (codes - {"en"}):
                return None
        name = "this language" if language == UNKNOWN_LANGUAGE else language.title()
        return (
            f"The verifier does not know {name}, so only table cells and whole sentences are "
            f'checked. Use `verifier="{MULTILINGUAL_VERIFIER}"`, or a language model.'
        )

    def judge_pairs(self, pairs: Sequence[JudgedPair]) -> list[Judgement]:
        model = self._model
        readable = [pair for pair in pairs if not model.is_truncated(pair.premise, pair.hypothesis)]
        # Two batches fill the cache from which each pair is then judged.
        model.classify([(pair.premise, pair.hypothesis) for pair in readable])
        model.classify(
            [(p.premise, rival.body) for p in readable for rival in self._list_rivals(p)]
        )
        return [self._judge_pair(pair) if pair in readable else _TOO_LONG for pair in pairs]

    def compute_logit(self, premise: str, hypothesis: str) -> float:
        """Return the log odds that `premise` entails `hypothesis`."""
        probability = self._model.classify([(premise, hypothesis)]).item(0)
        return math.log((probability + 1e-6) / (1 - probability + 1e-6))

    def judge_relevance(self, case: AnswerCase) -> Relevance:
        has_no_span = is_yes_no_question(case.question) or is_open_question(case.question)
        if has_no_span or case.language != ENGLISH or not self._has_reader:
            is_related = case.coverage >= _MIN_QUESTION_COVERAGE or case.is_entailed_with_question
            return Relevance() if is_related else _OFF_TOPIC
        reading = read_answers(case)
        score = math.sumprod(RELEVANCE_WEIGHTS, reading.features)
        # A fragment has been judged together with its question already.
        if score < RELEVANCE_THRESHOLD and not (
            case.is_entailed_with_question and is_fragment(case.response)
        ):
            return _OFF_TOPIC
        if reading.confident_answer and not self._has_answer(case, reading.confident_answer):
            answer = truncate_text(reading.confident_answer, _MAX_VALUE_CHARS)
            return Relevance(f"The text answers the question with “{answer}”.")
        is_short = len(reading.value or "") <= _MAX_VALUE_CHARS
        return Relevance(value=reading.value if is_short else None)

    def is_unanswerable(self, question: str, text: str) -> bool:
        """Return whether the span model finds no answer to an English `question` in `text`."""
        if not self._has_reader:
            return False
        best = load_reader().read_texts(question, [text])[0].find_best_span()
        return best is None or best.margin < -MIN_CONFIDENT_MARGIN

    def has_abstention(self, sentences: Sequence[str]) -> bool:
        """Return whether any of `sentences` says that an answer is missing."""
        if not sentences or self._load_problem:
            return False
        pairs = [(sentence, _ABSTENTION_HYPOTHESIS) for sentence in sentences]
        return bool(self._model.classify(pairs)[:, 0].max() >= _MIN_ABSTENTION_PROBABILITY)

    @cached_property
    def _has_reader(self) -> bool:
        try:
            return bool(find_spec("onnxruntime") and load_reader())
        except LeadlineError:
            return False

    def _compute_score(self, pair: JudgedPair, hypothesis: str) -> float:
        """Return the margin by which the premise of `pair` supports `hypothesis`."""
        weights = self.weights
        score = self.compute_logit(pair.premise, hypothesis) - weights.threshold
        score += weights.cells * pair.has_matched_cells - weights.wide * pair.is_wide
        score += _OBJECTION_BONUS * pair.is_objection - weights.coverage * (1 - pair.coverage)
        is_close = -_READER_BONUS <= score < 0
        if is_close and pair.short_answer and hypothesis == pair.hypothesis and self._has_reader:
            score += _READER_BONUS * is_confirmed_answer(*pair.short_answer, pair.premise)
        return score

    def _list_rivals(self, pair: JudgedPair) -> list[Contrast]:
        """Return the hypotheses that could refute `pair`."""
        score = self._compute_score(pair, pair.hypothesis)
        if score >= 0:
            return list(pair.contrasts)
        if score > _MAX_REFUTED_SCORE or pair.coverage < _MIN_CONTRADICTION_COVERAGE:
            return []
        negations = [Contrast(pair.negation, _OPPOSITE_REASON)] if pair.negation else []
        return [*pair.contrasts, *negations]

    def _judge_pair(self, pair: JudgedPair) -> Judgement:
        score = self._compute_score(pair, pair.hypothesis)
        for hypothesis, reason, verdict, wins_ties in self._list_rivals(pair):
            rival_score = self._compute_score(pair, hypothesis)
            if rival_score < 0:
                continue
            if wins_ties or score <= _MAX_REFUTED_SCORE:
                return Judgement(verdict, reason)
            if rival_score >= score + _CONTRAST_TOLERANCE:
                return Judgement(Verdict.UNVERIFIED, f"It is doubtful. {reason}")
        if score >= 0:
            return Judgement(Verdict.SUPPORTED)
        contradiction = self._model.classify([(pair.premise, pair.hypothesis)]).item(2)
        if (
            contradiction >= _MIN_CONTRADICTION_PROBABILITY
            and pair.coverage >= _MIN_CONTRADICTION_COVERAGE
        ):
            return Judgement(Verdict.CONTRADICTED, _OPPOSITE_REASON)
        return Judgement(Verdict.UNVERIFIED)

    def _has_answer(self, case: AnswerCase, answer: str) -> bool:
        """Return whether the response has `answer`, in its words or in a paraphrase."""
        if has_answer_terms(case, answer):
            return True
        stated, claimed = parse_quantity(answer), find_quantities(case.response)
        if stated and stated.scale > 1 and any(has_equal_magnitude(q, stated) for q in claimed):
            return True  # The response rounds it.
        if self._load_problem:
            return False
        given, expected = (build_statement(case.question, text) for text in (case.response, answer))
        return self.compute_logit(given, expected) > 0
