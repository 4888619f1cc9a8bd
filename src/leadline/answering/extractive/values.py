"""Find the typed values in a sentence, and compare the values of two answers."""

import re
from typing import NamedTuple

from leadline.answering.extractive.questions import ValueType
from leadline.text.dates import find_dates
from leadline.text.quantities import find_quantities
from leadline.text.terms import extract_content_terms
from leadline.text.units import QuantityKind

_DATE_KIND = "date"
_REFERENCE_PREFIX = re.compile(
    r"\b(?:section|clause|paragraph|article|schedule|no\.)s?\s+|\A(?=\d[\d.]*\s+(?-i:[A-Z]\w+)\s+\w)",
    re.IGNORECASE,
)
_KINDS_BY_TYPE: dict[ValueType, tuple[str, ...]] = {
    ValueType.NUMBER: tuple(QuantityKind),
    ValueType.MONEY: (QuantityKind.MONEY,),
    ValueType.DATE: (_DATE_KIND,),
    ValueType.DURATION: (QuantityKind.DURATION,),
}


class TypedValue(NamedTuple):
    """A date or quantity at `start:end`. Values of one `kind` are equal if their `key` is."""

    start: int
    end: int
    kind: str
    key: object

    def has_type(self, value_type: ValueType) -> bool:
        return self.kind in _KINDS_BY_TYPE.get(value_type, ())


def is_typed(value_type: ValueType) -> bool:
    """Return whether `find_values` finds the values of `value_type`."""
    return value_type in _KINDS_BY_TYPE


def find_values(text: str) -> list[TypedValue]:
    """Return the dates and quantities in `text`, in order. A bare year is of both kinds."""
    dates = [TypedValue(x.start, x.end, _DATE_KIND, x.periods) for x in find_dates(text)]
    references = {match.end() for match in _REFERENCE_PREFIX.finditer(text)}
    quantities = [
        TypedValue(x.start, x.end, x.kind, x.base_value)
        for x in find_quantities(text)
        if x.start not in references
    ]
    return sorted([*dates, *quantities], key=lambda value: value.start)


def has_value_of_type(text: str, value_type: ValueType) -> bool:
    return not is_typed(value_type) or any(x.has_type(value_type) for x in find_values(text))


def are_values_equal(first: str, second: str) -> bool:
    """Return whether two answers have the same quantities or, without any, the same words."""
    keys = [{(value.kind, value.key) for value in find_values(text)} for text in (first, second)]
    if not all(keys):
        keys = [{("", term) for term in extract_content_terms(text)} for text in (first, second)]
    return bool(keys[0] and keys[1]) and (keys[0] <= keys[1] or keys[1] <= keys[0])
