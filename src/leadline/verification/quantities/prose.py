"""Compare the figures and dates of a claim with sentences of prose."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property

from leadline.text.dates import DateMention, Period, detect_day_first, find_dates
from leadline.text.quantities import Bound, Quantity, find_quantities
from leadline.text.segmentation import split_sentences
from leadline.text.units import QuantityKind, are_units_convertible
from leadline.verification.quantities.comparison import (
    STRICT_BOUNDS,
    get_sign,
    has_equal_digits,
    has_equal_magnitude,
    has_opposite_bounds,
)
from leadline.verification.quantities.derivations import compare_derivations
from leadline.verification.quantities.figures import (
    Figure,
    Role,
    Sentence,
    parse_sentence,
    select_decimal_mark,
)
from leadline.verification.quantities.results import Comparison, QuantityStatus

_MIN_PARALLEL_TERMS = 2
_NEGATION = re.compile(r"\b(?:not|no|nor|neither|never|without|unless|except)\b", re.I)


class ProseEvidence:
    """The figures and dates of the evidence, and of the `context` that holds for its document."""

    def __init__(self, texts: Sequence[str], context: str) -> None:
        self._text = "\n\n".join(texts)
        self._context = context
        self.decimal_mark = select_decimal_mark(self._text)
        self.day_first = detect_day_first(self._text)

    @cached_property
    def _sentences(self) -> list[Sentence]:
        return [parse_sentence(text, self.decimal_mark) for text in split_sentences(self._text)]

    def compare_figure(
        self, figure: Figure, terms: frozenset[str], operation_text: str
    ) -> Comparison:
        """Compare `figure`, whose claim has `terms`. `operation_text` may name a derivation."""
        claimed, conflicts = figure.quantity, []
        sentences = sorted(self._sentences, key=lambda s: -len(terms & s.phrase.terms))
        for sentence in sentences:
            for stated in sentence.figures:
                if not _is_same_amount(claimed, stated.quantity):
                    continue
                if (problem := _find_disagreement(figure, stated, sentence)) is None:
                    has_same_sign = get_sign(claimed) == get_sign(stated.quantity)
                    is_respelled = has_same_sign and claimed.bound not in STRICT_BOUNDS
                    return Comparison(
                        QuantityStatus.MATCH,
                        spelling=stated.quantity.text if is_respelled else None,
                        is_certain=sentence.is_about(terms) and _is_comparable(figure, stated),
                    )
                conflicts.append(problem)
        if derived := compare_derivations(figure, terms, operation_text, self._sentences):
            return derived
        if conflicts:
            return Comparison(QuantityStatus.CONFLICT, conflicts[0])
        if any(
            _is_same_amount(claimed, quantity) and claimed.unit is None
            for quantity in find_quantities(self._context)
        ):
            return Comparison(QuantityStatus.MATCH)
        for sentence in (s for s in sentences[:1] if s.is_about(terms) or not terms):
            others = [
                stated.quantity for stated in sentence.figures if _is_comparable(figure, stated)
            ]
            if others:
                stated_text = " and ".join(" ".join(other.text.split()) for other in others[:3])
                return Comparison(
                    QuantityStatus.CONFLICT, f"The text says {stated_text}, not {claimed.text}."
                )
        return Comparison(QuantityStatus.ABSENT, f"The evidence does not state {claimed.text}.")

    def compare_date(self, claimed: DateMention, terms: frozenset[str]) -> Comparison:
        """Compare a date with those of the evidence. It may be less precise than they are."""
        mentions = find_dates(self._text, day_first=self.day_first)
        period = claimed.period
        for stated in mentions:
            if stated.text == claimed.text or (period and period == stated.period):
                return Comparison(QuantityStatus.MATCH, spelling=stated.text)
        if period is None:
            return Comparison(
                QuantityStatus.ABSENT, f"The order of day and month in {claimed.text} is ambiguous."
            )
        available = [*mentions, *find_dates(self._context.replace("_", " "))]
        numbers = (figure.quantity.value for s in self._sentences for figure in s.figures)
        if (
            any(all(map(period.contains, stated.periods)) for stated in available)
            or _is_split_date(period, available)
            or (claimed.text.isdecimal() and Decimal(claimed.text) in numbers)
        ):
            return Comparison(QuantityStatus.MATCH)
        if not any(stated.contains(period) for mention in mentions for stated in mention.periods):
            for sentence in (s for s in self._sentences if s.is_about(terms) or not terms):
                others = [
                    m.text
                    for m in find_dates(sentence.text)
                    if m.periods[0].precision is period.precision
                    or not (period.month or period.part)
                ]
                if len(others) == 1 and (period.month or not sentence.figures):
                    return Comparison(
                        QuantityStatus.CONFLICT, f"The text says {others[0]}, not {claimed.text}."
                    )
        return Comparison(QuantityStatus.ABSENT, f"The evidence does not state {claimed.text}.")


def _is_same_amount(claimed: Quantity, stated: Quantity) -> bool:
    # A term, rate or fee in whole units is exact, unless the claim says that it is rounded.
    is_whole = claimed.unit is not None and claimed.scale == 1 and claimed.resolution == 1
    if is_whole and claimed.bound not in (Bound.APPROXIMATELY, *STRICT_BOUNDS):
        is_equal = abs(claimed.base_value) == abs(stated.base_value)
        return is_equal and are_units_convertible(claimed.unit, stated.unit)
    return claimed.text == stated.text or has_equal_magnitude(claimed, stated)


def _is_comparable(figure: Figure, stated: Figure) -> bool:
    claimed, quantity = figure.quantity, stated.quantity
    if (figure.role is Role.CHANGE) != (stated.role is Role.CHANGE):
        return False
    if (
        stated.has_local_period
        and figure.periods
        and not any(stated.is_in_period(p) for p in figure.periods)
    ):
        return False
    if claimed.kind is QuantityKind.NUMBER and quantity.start == 0 and "." in quantity.text:
        return False  # The number of a clause.
    return claimed.kind is quantity.kind or has_equal_digits(claimed, quantity)


def _find_disagreement(figure: Figure, stated: Figure, sentence: Sentence) -> str | None:
    """Return how the evidence differs from a claim of the same amount, or None if it agrees."""
    claimed, quantity = figure.quantity, stated.quantity
    # "Shall not own more than 1%" means "up to 1%".
    is_complement = (claimed.bound in STRICT_BOUNDS) != (quantity.bound in STRICT_BOUNDS)
    is_negated = is_complement and _NEGATION.search(f"{figure.text} {sentence.text}")
    if has_opposite_bounds(claimed, quantity) and not is_negated:
        return f"The text says {quantity.bound} {quantity.text}, not {claimed.bound}."
    if claimed.per and quantity.per and claimed.per != quantity.per:
        return f"The text says {quantity.text} per {quantity.per}, not per {claimed.per}."
    claimed_sign, stated_sign = figure.sign, stated.sign
    is_claim_negative, is_stated_negative = claimed.value < 0, quantity.value < 0
    is_unclear = claimed.is_parenthesized or quantity.is_parenthesized
    if claimed_sign * stated_sign < 0 and not (
        is_unclear and is_claim_negative != is_stated_negative
    ):
        return f"The text gives {quantity.text} the opposite sign or direction."
    if (is_claim_negative or is_stated_negative) and claimed_sign != stated_sign and not is_unclear:
        return f"The text says {quantity.text}, not {claimed.text}."
    return _find_rival(figure, stated, sentence)


def _find_rival(figure: Figure, stated: Figure, sentence: Sentence) -> str | None:
    """Return which other figure of `sentence` has the claim's period or words, if one does."""
    claimed, quantity = figure.quantity, stated.quantity
    if (
        len(figure.periods) == 1
        and stated.has_local_period
        and not stated.is_in_period(figure.periods[0])
    ):
        for other in sentence.figures:
            if (
                other.has_local_period
                and other.quantity.kind is quantity.kind
                and _is_comparable(figure, other)
            ):
                period = figure.periods[0].format_iso()
                return f"The text says {other.quantity.text} for {period}, not {claimed.text}."
    # In parallel clauses, the claim's words may all belong to the other figure.
    terms, local_terms = figure.phrase.required_terms, stated.phrase.required_terms
    for other in sentence.figures:
        other_terms = other.phrase.required_terms
        is_parallel = (
            other.quantity.unit == quantity.unit
            and len(local_terms & other_terms) >= _MIN_PARALLEL_TERMS
        )
        if (
            is_parallel
            and local_terms - other_terms
            and terms & (other_terms - local_terms)
            and not terms & (local_terms - other_terms)
            and other.quantity.value != quantity.value
        ):
            return f"The text says {other.quantity.text} for that, not {claimed.text}."
    return None


def _is_split_date(period: Period, available: Sequence[DateMention]) -> bool:
    """Return whether the evidence states the day without a year, and the year on its own."""
    periods = [stated for mention in available for stated in mention.periods]
    has_day = any(stated.year is None and stated.contains(period) for stated in periods)
    return has_day and any(stated.year == period.year and not stated.month for stated in periods)
