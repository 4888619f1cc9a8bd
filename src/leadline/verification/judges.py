"""The protocol of the models that judge meaning, and the choice of one by name."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from leadline.core.claim import Verdict
from leadline.core.model import Model, Usage
from leadline.models import PROVIDERS, resolve_model
from leadline.models.client import ModelClient, resolve_cost_limit
from leadline.verification.contrasts import Contrast


@dataclass(frozen=True, slots=True)
class JudgedPair:
    """`coverage` is the fraction of the terms of `hypothesis` that `premise` contains.

    `contrasts` and `negation` are hypotheses that exclude `hypothesis`. With `has_matched_cells`,
    its figures have been tied to their rows and columns already. `short_answer` is the question and
    the phrase of which `hypothesis` was made, if it was. A pair that `is_objection` withdraws
    support if it holds, so doubt counts in its favor.
    """

    premise: str
    hypothesis: str
    coverage: float
    contrasts: tuple[Contrast, ...] = ()
    negation: str | None = None
    has_matched_cells: bool = False
    is_wide: bool = False
    is_objection: bool = False
    short_answer: tuple[str, str] | None = None


class Judgement(NamedTuple):
    """`reason` is empty where the verdict says it all."""

    verdict: Verdict
    reason: str = ""


@dataclass(frozen=True, slots=True)
class AnswerCase:
    """`evidence` supports `response`, and `alternatives` are other sentences about `question`.

    `coverage` is the fraction of the question's terms that `response` and `evidence` contain.
    `prevailing_text` overrides any text to the contrary, and has another value of the same unit.
    """

    question: str
    response: str
    evidence: str
    alternatives: str
    coverage: float
    language: str
    is_entailed_with_question: bool = False
    prevailing_text: str = ""


class Relevance(NamedTuple):
    """`problem` is set if a response does not answer. `value` is the evidence's short answer."""

    problem: str | None = None
    value: str | None = None


class Judge(Protocol):
    """A judge that `is_language_model` needs no rules of grammar, and reads more at once."""

    is_language_model: bool

    @property
    def usage(self) -> Usage:
        """The billed tokens of all calls so far."""

    def describe_limitation(self, language: str) -> str | None:
        """Return why texts in `language` cannot be judged, or None if they can."""

    def judge_pairs(self, pairs: Sequence[JudgedPair]) -> list[Judgement]:
        """Return SUPPORTED, CONTRADICTED or UNVERIFIED for each of `pairs`."""

    def judge_relevance(self, case: AnswerCase) -> Relevance:
        """Judge whether a true response answers its question."""


def create_judge(
    verifier: Model | str | None = None,
    client: ModelClient | None = None,
    max_cost_usd: float | None = None,
) -> Judge:
    """Create the judge that `verifier` names.

    Args:
        verifier: An entailment model's hub name or directory, or a language model. None selects
            LEADLINE_VERIFIER, then the default entailment model.
        client: The client of the request, whose cost limit a language model shares.
        max_cost_usd: The cost limit if there is no `client`; None selects the default.

    Raises:
        InputError: `verifier` names no usable model.
    """
    verifier = verifier or os.environ.get("LEADLINE_VERIFIER") or None
    if verifier is None or (isinstance(verifier, str) and not is_language_model_name(verifier)):
        from leadline.verification.entailment_judge import EntailmentJudge

        return EntailmentJudge(verifier)
    from leadline.verification.language_model_judge import LanguageModelJudge

    model = resolve_model(verifier)
    return LanguageModelJudge(ModelClient(model, resolve_cost_limit(model, max_cost_usd)), client)


def is_language_model_name(verifier: str) -> bool:
    return verifier.partition(":")[0] in PROVIDERS and ":" in verifier
