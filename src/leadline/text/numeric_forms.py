"""Reduce numbers to search keys, by which the sentences that could state them are found.

A key is deliberately loose. `quantities` decides whether two amounts are equal.
"""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

from leadline.text.numerals import NUMBER_WORD_VALUES, SMALL_NUMBER_WORDS, TENS_WORDS

_SCALE_EXPONENTS = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_TIME_UNIT = r"(second|minute|hour|day|week|month|year)s?\b"

_NUMERIC_VALUE = re.compile(
    r"(?=[\dzotfsen])"  # Rejects most positions on their first character.
    r"(?:(?P<grouped>\d{1,3}(?:(?:,\d{3})+|(?:\s\d{3})+)(?!\d)(?:\.\d+)?)|"
    r"(?P<plain>\d+(?:[.,]\d+)*)"
    rf"|\b(?P<words>(?:{'|'.join(TENS_WORDS)})(?:[- "
    rf"](?:{'|'.join(SMALL_NUMBER_WORDS[1:10])}))?"
    rf"|{'|'.join(SMALL_NUMBER_WORDS)})\b)(?:\s(?P<scale>{'|'.join(_SCALE_EXPONENTS)})\b)?"
)
_ADJACENT_UNIT = re.compile(rf"\)?[- ](?:(?:business|working|calendar|further|more) )?{_TIME_UNIT}")
# In evidence, the unit need not be adjacent: "thirty (30) days", "30 or 60 days".
_NEARBY_UNIT = re.compile(rf"[^.;]{{0,24}}?\b{_TIME_UNIT}")
_MIN_UNSCALED_DIGITS = 4


@dataclass(frozen=True, slots=True)
class NumericValue:
    """A quantity in a claim. The evidence must contain one of its `normalized_forms`."""

    text: str
    normalized_forms: frozenset[str]


def parse_numeric_values(text: str) -> list[NumericValue]:
    """Parse the quantities in the claim `text`, each with an adjacent time unit if it has one."""
    text = _normalize_text(text)
    numeric_values = []
    for match in _NUMERIC_VALUE.finditer(text):
        unit = _ADJACENT_UNIT.match(text, match.end())
        if match[0] == "one" and not unit:  # As in "one of the parties".
            continue
        values = {_parse_scaled_value(match)}
        # A table states its scale only in the header.
        if len(unscaled := _parse_digits(match)) >= _MIN_UNSCALED_DIGITS:
            values.add(unscaled)
        matched_text = text[match.start() : unit.end()].replace(")", "") if unit else match[0]
        forms = frozenset(f"{value} {unit[1]}" if unit else value for value in values)
        numeric_values.append(NumericValue(matched_text, forms))
    return numeric_values


def extract_numeric_forms(text: str) -> set[str]:
    """Return every normalized form of every quantity in the evidence `text`."""
    text = _normalize_text(text)
    forms = set()
    for match in _NUMERIC_VALUE.finditer(text):
        values = {_parse_scaled_value(match)}
        # "120 450" may be two cells of a table.
        if " " in (grouped := match["grouped"] or "") and " 0" not in grouped:
            values.update(grouped.split())
        forms |= values
        if unit := _NEARBY_UNIT.match(text, match.end()):
            forms |= {f"{value} {unit[1]}" for value in values}
    return forms


def remove_numeric_values(text: str) -> str:
    return _NUMERIC_VALUE.sub(" ", _normalize_text(text))


def _normalize_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


def _parse_digits(match: re.Match[str]) -> str:
    if match["words"]:
        return str(sum(NUMBER_WORD_VALUES[word] for word in re.split("[- ]", match["words"])))
    digits = re.sub("[, ]", "", match["grouped"]) if match["grouped"] else match["plain"]
    return re.sub(r"^0+(?=\d)|\.00?$", "", digits.replace(",", "."))


def _parse_scaled_value(match: re.Match[str]) -> str:
    digits = _parse_digits(match)
    if not match["scale"] or digits.count(".") > 1:
        return digits
    return f"{Decimal(digits).scaleb(_SCALE_EXPONENTS[match['scale']]).normalize():f}"
