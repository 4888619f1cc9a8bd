"""Normalize the wording of an answer to a value of a given type."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from leadline.answering.extractive.questions import ValueType
from leadline.core.document import Citation
from leadline.core.table_units import parse_scale
from leadline.text.dates import find_dates
from leadline.text.quantities import Quantity, find_quantities
from leadline.text.units import CURRENCY_SYMBOLS, QuantityKind

_YES_OR_NO = re.compile(r"\W*(?:(yes|true)|no|false)\s*(?:[^\w\s]|$)", re.IGNORECASE)
_KINDS_BY_TYPE = {
    ValueType.NUMBER: tuple(QuantityKind),
    ValueType.MONEY: (QuantityKind.MONEY,),
    ValueType.DURATION: (QuantityKind.DURATION,),
}


class NormalizedValue(NamedTuple):
    """A value with its unit and the document's wording. `problem` is why it lacks the type."""

    value: str | int | float | bool
    unit: str | None = None
    wording: str | None = None
    problem: str | None = None


def normalize_value(
    text: str, value_type: ValueType, choices: Sequence[str], citations: Sequence[Citation]
) -> NormalizedValue:
    """Return the only value of `value_type` in the answer `text`, or else `text` unchanged."""
    if value_type is ValueType.TEXT:
        return NormalizedValue(text, wording=_find_wording(text, citations))
    values = list(_iter_values(text, value_type, choices, citations))
    if len({(x.value, x.unit) for x in values}) != 1:
        amount = "several values" if values else "no value"
        problem = f"The answer has {amount} of the type {value_type}, so it is kept as written."
        return NormalizedValue(text, None, _find_wording(text, citations), problem)
    value = values[0]
    if value.wording is None or _find_wording(value.wording, citations):
        return value
    # A language model may write "30 days" for "thirty (30) days".
    quoted = (
        x
        for citation in citations
        for x in _iter_values(citation.quote, value_type, choices, citations)
    )
    return value._replace(wording=next((x.wording for x in quoted if x[:2] == value[:2]), None))


def _find_wording(text: str, citations: Sequence[Citation]) -> str | None:
    return text if any(text in " ".join(x.quote.split()) for x in citations) else None


def _iter_values(
    text: str, value_type: ValueType, choices: Sequence[str], citations: Sequence[Citation]
) -> Iterator[NormalizedValue]:
    text = " ".join(text.split())
    if value_type is ValueType.BOOLEAN:
        if match := _YES_OR_NO.match(text):
            yield NormalizedValue(bool(match[1]))
    elif value_type is ValueType.CHOICE:
        yield from map(NormalizedValue, _find_choices(choices, text))
    elif value_type is ValueType.DATE:
        for date in find_dates(text, include_years=False):
            period = date.period
            value = period.format_iso() if period and period.year else date.text
            yield NormalizedValue(value, None, date.text)
    else:
        for quantity in find_quantities(text):
            value_in_context, kind = _normalize_quantity(quantity, value_type, citations)
            if kind in _KINDS_BY_TYPE[value_type]:
                yield value_in_context


def _find_choices(choices: Sequence[str], text: str) -> list[str]:
    """Return the choices in `text`. The longest wins, so "non-exclusive" is not "exclusive"."""
    ordered = sorted(choices, key=len, reverse=True)
    alternatives = "|".join(f"({re.escape(choice)})" for choice in ordered)
    pattern = rf"(?<![\w-])(?<!\bnot )(?:{alternatives})(?![\w-])"
    return [ordered[(x.lastindex or 1) - 1] for x in re.finditer(pattern, text, re.IGNORECASE)]


def _normalize_quantity(
    quantity: Quantity, value_type: ValueType, citations: Sequence[Citation]
) -> tuple[NormalizedValue, QuantityKind]:
    """Apply the sign, scale and currency that a cited table gives to its cell."""
    value, unit, kind = quantity.value, quantity.unit, quantity.kind
    table = next((x.table for x in citations if x.table), None)
    if table and kind in (QuantityKind.NUMBER, QuantityKind.MONEY):
        value *= parse_scale(table.unit) if quantity.scale == 1 else 1
        value = -abs(value) if quantity.is_parenthesized else value
        if value_type is ValueType.MONEY:
            words = re.findall(r"[A-Z]*[^\w\s(),]|\w+", table.unit or "")
            unit = unit or next(filter(None, map(CURRENCY_SYMBOLS.get, words)), None)
            kind = QuantityKind.MONEY
    if quantity.per:
        unit = f"{unit or ''} per {quantity.per}".strip()
    return NormalizedValue(_convert_decimal(value), unit, quantity.text), kind


def _convert_decimal(value: Decimal) -> int | float:
    return int(value) if value == value.to_integral_value() else float(value)
