"""Decide the effect of a change that states no drafting formula and no clear new value."""

import logging
import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from leadline.core.document import OverrideEffect
from leadline.core.errors import InputError, ModelError
from leadline.retrieval.links.effects import is_exception
from leadline.retrieval.links.wording import (
    DEFINED_TERM,
    extract_proposition,
    find_statement_spans,
    find_values,
    has_rival_value,
    strip_heading,
)
from leadline.retrieval.ranking.models import RankingModels

if TYPE_CHECKING:
    from leadline.encoders.entailment import EntailmentModel

logger = logging.getLogger(__name__)

_MIN_PROBABILITY = 0.8
_MAX_JUDGED_CHARS = 600
_MAX_JUDGED_STATEMENTS = 2
_MAX_MODEL_PAIRS = 64  # For each family. Further changes stay MAY_REPLACE.
_REMOVAL_HYPOTHESIS = "The clause no longer applies."
_CONFIRMATION = re.compile(
    r"\b(?:unchanged|unaffected|untouched|not (?:affected|changed|altered)|full force"
    r"|continues? to apply|(?:remains?|stays?) (?:as|in|the same)"
    r"|prevails?|precedence|priority)\b|: none\b"
)
_INCLUSION = re.compile(r"\b(?:includ|add|cover|extend)")
_SECTION_WORD = re.compile(r"\bSection\b")


class EffectJudge:
    """Judges the changes of one family. It loads the entailment model only if one needs it."""

    def __init__(self, load_models: Callable[[], RankingModels]) -> None:
        self.load_models = load_models
        self._pair_count = 0

    def judge_effect(
        self, proposition: str, target: str, context: str, *, is_named: bool = False
    ) -> OverrideEffect:
        """Return the effect of `proposition`, in a later or prevailing text, on `target`.

        `context` is the text around `target`. It is QUALIFIES only if there is a sign of that.
        """
        old_text = strip_heading(extract_proposition(target))
        values, old_values = find_values(proposition), find_values(old_text)
        if is_exception(proposition, context):
            # An addition to a definition outdates it as an answer.
            is_definition = DEFINED_TERM.search(target) and _INCLUSION.search(proposition)
            return OverrideEffect.MAY_REPLACE if is_definition else OverrideEffect.QUALIFIES
        if has_rival_value(values, old_values):
            return OverrideEffect.MAY_REPLACE
        if values.keys() & old_values.keys() or _CONFIRMATION.search(proposition):
            return OverrideEffect.QUALIFIES
        is_brief = max(len(proposition), len(target)) <= _MAX_JUDGED_CHARS
        if is_brief and len(find_statement_spans(target)) <= _MAX_JUDGED_STATEMENTS:
            premise = _SECTION_WORD.sub("the clause", proposition)
            if is_named and self._entails(premise, _REMOVAL_HYPOTHESIS):
                return OverrideEffect.DELETES
            if self._entails(premise, old_text) and self._entails(old_text, premise):
                return OverrideEffect.QUALIFIES
            if self._entails(premise, f"It is not true that {old_text[:1].lower()}{old_text[1:]}"):
                return OverrideEffect.REPLACES
        return OverrideEffect.MAY_REPLACE

    def _entails(self, premise: str, hypothesis: str) -> bool:
        self._pair_count += 1
        if self._pair_count > _MAX_MODEL_PAIRS or self._model is None:
            return False
        return bool(self._model.classify([(premise, hypothesis)])[0, 0] >= _MIN_PROBABILITY)

    @cached_property
    def _model(self) -> EntailmentModel | None:
        """None where the search has no reranker: with `fast=True`, or in another language."""
        if self.load_models().reranker is None:
            return None
        from leadline.encoders.loading import load_entailment_model

        try:
            return load_entailment_model()
        except (InputError, ModelError) as error:
            logger.warning("Amendments are judged without the entailment model. %s", error)
            return None
