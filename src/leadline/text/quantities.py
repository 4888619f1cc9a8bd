"""Find and normalize quantities: numbers with their sign, scale, unit and bound.

"10 000 000", "10,000,000" and "ten million" are equal; "72 days" and "72 hours" are not.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum
from functools import cache
from types import SimpleNamespace

from leadline.text.dates import find_dates
from leadline.text.numerals import CJK_MYRIADS, NUMBER_WORD_VALUES, parse_cjk_numeral
from leadline.text.units import (
    CURRENCY_SYMBOLS,
    MONEY_SCALE_SUFFIXES,
    SCALE_WORDS,
    UNIT_SYMBOLS,
    UNIT_WORDS,
    QuantityKind,
    are_units_convertible,
    get_base_unit,
    get_unit_kind,
)

_MAX_DIGITS = 24
_LOOKBEHIND_CHARACTERS = 32
_MINUS_SIGNS = "-−–"


class Bound(StrEnum):
    AT_LEAST = "at least"
    MORE_THAN = "more than"
    AT_MOST = "at most"
    LESS_THAN = "less than"
    APPROXIMATELY = "approximately"
    RANGE_START = "range start"
    RANGE_END = "range end"


_BOUND_PHRASES = {
    Bound.AT_LEAST: r"at least|not? (?:less|fewer) than|minimum of|mindestens|au moins|≥|>=",
    Bound.AT_MOST: r"at most|not? (?:more|greater|longer) than|up to|maximum of"
    r"|not (?:to )?exceed(?:ing)?|within|höchstens|au plus|≤|<=",
    Bound.MORE_THAN: r"(?:more|greater|higher|larger) than|over|above|in excess of"
    r"|exceed(?:s|ed|ing)?|mehr als|>",
    Bound.LESS_THAN: r"(?:less|fewer|lower|smaller) than|under|below|weniger als|<",
    Bound.APPROXIMATELY: r"about|approximately|approx\.|around|roughly|nearly|almost|etwa|~|≈",
}
_FREQUENCY_WORDS = {"annum": "year", "annually": "year", "yearly": "year", "daily": "day"}
_FREQUENCY_WORDS |= {"monthly": "month", "weekly": "week", "hourly": "hour", "quarterly": "quarter"}


@dataclass(frozen=True, slots=True)
class Quantity:
    """A quantity at `start:end` of a text. `value` includes the sign and `scale`.

    `resolution` is the value of the last written digit: 100,000 for "1.2 million". `per` is the
    period of a rate: "year" in "4% per annum". `is_parenthesized` marks "(4,210)" in prose, which
    may be a negative amount or a remark.
    """

    start: int
    end: int
    text: str
    value: Decimal
    unit: str | None = None
    scale: int = 1
    resolution: Decimal = Decimal(1)
    bound: Bound | None = None
    per: str | None = None
    is_parenthesized: bool = False

    @property
    def kind(self) -> QuantityKind:
        return get_unit_kind(self.unit)

    @property
    def base_value(self) -> Decimal:
        """The value in the base unit: seconds for days, grams for milligrams."""
        return self.value * get_base_unit(self.unit)[1]

    def is_equal(self, other: Quantity) -> bool:
        """Return whether both have the same value, after conversion between their units."""
        return are_units_convertible(self.unit, other.unit) and self.base_value == other.base_value

    def is_rounding_of(self, base_value: Decimal) -> bool:
        """Return whether `base_value` rounds to this quantity at its written precision.

        Final zeros count as rounding only after a word such as "about". One significant digit
        stands for a value only if it is within 5% of it.
        """
        resolution = self.resolution
        if self.bound is Bound.APPROXIMATELY and self.value and resolution >= self.scale:
            exponent = int(self.value.normalize().as_tuple().exponent)
            resolution = max(resolution, Decimal(1).scaleb(exponent))
        error = abs(self.base_value - base_value)
        is_small_percentage = self.kind is QuantityKind.PERCENT and resolution <= 1
        return 2 * error <= resolution * get_base_unit(self.unit)[1] and (
            is_small_percentage or resolution < self.scale or 20 * error <= abs(base_value)
        )


def find_quantities(text: str, *, decimal_mark: str | None = None) -> list[Quantity]:
    """Find the quantities in `text`, in linear time.

    Dates, clause numbers such as "1.2.3" and identifiers such as "A45" are not quantities. A bare
    year is returned as a number.

    Args:
        text: Any text.
        decimal_mark: "." or ",". It decides only what is ambiguous, such as "1.234". The default
            is the mark that `text` shows elsewhere, or else ".".

    Returns:
        The quantities in text order. A range gives one for each end.
    """
    patterns = _compile_patterns()
    decimal_mark = decimal_mark or detect_decimal_mark(text) or "."
    masked = _mask_dates(text)
    quantities: list[Quantity] = []
    position = 0
    while match := patterns.number.search(masked, position):
        quantity = _parse_match(masked, match, position, decimal_mark)
        position = quantity.end if quantity else match.end()
        if quantity:
            quantities += (
                _join_quantities(masked, quantities.pop(), quantity) if quantities else [quantity]
            )
    return quantities


def parse_quantity(text: str, *, decimal_mark: str | None = None) -> Quantity | None:
    """Parse a table cell or a value that is one quantity. Parentheses make it negative.

    Args:
        text: A value such as "$ (1,234.5)", "12%" or "30 days", with at most a footnote mark.
        decimal_mark: As in `find_quantities`.

    Returns:
        The quantity, or None if `text` has none, several, or other words.
    """
    patterns = _compile_patterns()
    if patterns.integer.fullmatch(text):
        return Quantity(0, len(text), text, Decimal(text))
    body = patterns.footnote.sub("", text).strip()
    is_negative = patterns.negative_cell.search(body) is not None
    body = " ".join(re.sub(r"[()]|^[-−–+]|-$", " ", body).split()) if is_negative else body
    quantities = find_quantities(body.lstrip("+"), decimal_mark=decimal_mark)
    if len(quantities) != 1 or len(quantities[0].text) < len(body.strip("+x× ")):
        return None
    value = -abs(quantities[0].value) if is_negative else quantities[0].value
    return replace(quantities[0], start=0, end=len(text), text=text, value=value)


def detect_decimal_mark(text: str) -> str | None:
    """Return the decimal mark of most unambiguous numbers in `text`, or None without a majority."""
    patterns = _compile_patterns()
    balance = len(patterns.decimal_comma.findall(text)) - len(patterns.decimal_point.findall(text))
    return None if not balance else "," if balance > 0 else "."


def remove_trailing_bound(text: str) -> str:
    """Remove a phrase such as "at least" from the end of `text`, which precedes a quantity."""
    bound = _compile_patterns().bound.search(text, max(len(text) - _LOOKBEHIND_CHARACTERS, 0))
    return text[: bound.start()] if bound else text


def _join_alternatives(names: Iterable[str]) -> str:
    escaped = map(re.escape, sorted(names, key=len, reverse=True))
    return "|".join(escaped).replace(r"\ ", r"[\s-]+")


@cache
def _compile_patterns() -> SimpleNamespace:
    word = rf"(?:{_join_alternatives(NUMBER_WORD_VALUES)})\b"
    large = r"(?:hundred|thousand|million|billion)\b"
    cjk_multipliers = "十百千" + "".join(CJK_MYRIADS)
    cjk_digits = "〇零一二两三四五六七八九"
    end = r"(?![A-Za-zÀ-ÿ\d])"
    currency = _join_alternatives(CURRENCY_SYMBOLS)
    bounds = "|".join(f"(?P<{bound.name}>{phrase})" for bound, phrase in _BOUND_PHRASES.items())
    sources = {
        "number": rf"(?P<cjk>(?:\d+[{cjk_multipliers}]+){{1,4}}\d*|[{cjk_digits}十]"
        rf"[{cjk_digits}{cjk_multipliers}]{{0,16}}+(?:(?<=[{cjk_multipliers}])|(?=[天日年元円]|个[月工])))"
        r"|(?P<fraction>(?<![\w/])[1-9]/(?:[2-9]|10)(?![\d/]))"
        r"|(?P<digits>\d{1,3}(?:[ \xa0\u202f\u2009'’]\d{3}(?!\d|[.,]\d{3}))++(?:[.,]\d+)?"
        r"|\d++(?:[.,]\d++)*+|(?<![\w.)])\.\d++)"
        rf"|\b(?i:(?=[adefnostz])(?P<words>(?:{word}|a(?=\s{large}))"
        rf"(?:(?:[\s-]{large})+(?:\sand)?\s{word}|(?<=ty)[\s-]{word}){{0,8}}(?:\shundred\b)?)"
        r"|(?P<twice>twice\b))",
        "prefix": rf"(?P<open>\()?(?P<sign>(?<![\w%)])[{_MINUS_SIGNS}]|(?i:minus|negative)\s)?"
        rf"(?:(?<![A-Za-z])(?P<currency>{currency})\s{{0,3}}(?P<inner>[({_MINUS_SIGNS}]\s?)?)?\Z",
        "repetition": r"\s*\(\s*(?:(?P<digits>\d[\d,.]*)|[Il])\s*\)",
        "scale": rf"[\s-]?(?i:(?P<word>{_join_alternatives(SCALE_WORDS)})s?){end}"
        rf"|\s?(?P<myriad>[{cjk_multipliers}]+)",
        "money_scale": rf"\s?(?P<suffix>(?i:mm|[kmbt])){end}",
        "bare_scale": rf"(?P<suffix>[kKMB]){end}|\s?(?P<money>[kKmM])(?=\s?(?:{currency}))",
        "unit": r"(?:\s{0,2}|-)(?:(?:further|more|additional|consecutive|full|de)\s)?"
        rf"(?:(?P<symbol>{_join_alternatives(UNIT_SYMBOLS)})(?![A-Za-zÀ-ÿ])(?!(?<=[$€£¥])\s?\d)"
        rf"|(?i:(?P<word>{_join_alternatives(UNIT_WORDS)})s?)(?:(?<![a-zA-Z])|{end}))",
        "per": r"(?i)\s?(?:(?:per|a|an|each|every)\s|/)(annum|year|quarter|month|week|day|hour)\b"
        r"|\s(annually|(?:year|quarter|month|week|dai|hour)ly)\b",
        "bound": rf"(?i)(?<![a-z])(?:{bounds})\s*\Z",
        "trailing_bound": r"\sor\s(?:(?P<AT_LEAST>more|greater|higher)"
        r"|(?P<AT_MOST>less|fewer|lower))\b",
        "identifier": r"(?:[A-Za-z_]|\b[A-Z]{1,8}-)\Z",
        "range": r"\s?[-–—]\s?|\s(?:to|and|or|bis)\s",
        "integer": rf"[0-9]{{1,{_MAX_DIGITS}}}",
        "footnote": r"(?<=[\d)%])\s?(?:\((?:\d|[a-z])\)|\[\w{1,2}\]|[*†‡¹²³]+)$",
        "negative_cell": rf"^(?:(?:{currency})\s*)?\([^()]+\)[^()\d]*$|^[{_MINUS_SIGNS}]|\d-$",
        "decimal_comma": r"(?<![\d.,])(?:\d{1,3}(?:\.\d{3})+,\d+|\d+,\d\d?)(?![\d]|[.,]\d)"
        r"|(?<![\d.,])\d{1,3}(?:\.\d{3}){2,}(?![\d.])",
        "decimal_point": r"(?<![\d.,])(?:\d{1,3}(?:,\d{3})+\.\d+|\d+\.\d\d?(?=\s?%|\s[mb]illion)"
        r"|(?<=[$£])\d+\.\d\d?|\d{1,3}(?:,\d{3}){2,})(?!\d|[.,]\d)",
    }
    return SimpleNamespace({name: re.compile(source) for name, source in sources.items()})


def _mask_dates(text: str) -> str:
    parts, position = [], 0
    for mention in find_dates(text, include_years=False):
        parts += [text[position : mention.start], "\0" * len(mention.text)]
        position = mention.end
    return "".join(parts) + text[position:]


def _parse_digits(digits: str, decimal_mark: str) -> Decimal | None:
    """Parse digits with group and decimal marks. Return None for "1.2.3" or "2017,2018"."""
    if len(digits) > _MAX_DIGITS or re.fullmatch(r"20\d\d(?:,20\d\d)+", digits):
        return None
    groups = re.split(r"(\D)", digits)
    numbers, marks = groups[::2], groups[1::2]
    fraction = ""
    if marks and marks[-1] in ".," and marks.count(marks[-1]) == 1:
        could_group = len(marks) == 1 and len(numbers[1]) == 3 and 0 < len(numbers[0]) <= 3
        if not could_group or not int(numbers[0]) or marks[0] == decimal_mark:
            fraction = "." + numbers.pop()
    lengths = [len(number) for number in numbers[1:]]
    if lengths and (lengths[-1] != 3 or not set(lengths) <= {2, 3} or len(numbers[0]) > 3):
        return None
    return Decimal("".join(numbers) + fraction)


def _parse_words(words: str) -> Decimal:
    total = group = 0
    for word in re.split(r"[\s-]+", words.lower()):
        if word == "hundred":
            group = (group or 1) * 100
        elif word in SCALE_WORDS:
            total, group = total + (group or 1) * SCALE_WORDS[word], 0
        else:
            group += NUMBER_WORD_VALUES.get(word, word == "a")
    return Decimal(total + group)


def _parse_number(match: re.Match[str], decimal_mark: str) -> Decimal | None:
    match match.lastgroup:
        case "digits":
            return _parse_digits(match[0], decimal_mark)
        case "words":
            return _parse_words(match[0])
        case "fraction":
            return round(Decimal(match[0][0]) / Decimal(match[0][2:]), 4).normalize()
        case "cjk":
            return Decimal(parse_cjk_numeral(match[0][:_MAX_DIGITS]) or 0)
    return Decimal(2)


def _parse_match(
    text: str, match: re.Match[str], min_start: int, decimal_mark: str
) -> Quantity | None:
    patterns = _compile_patterns()
    number = _parse_number(match, decimal_mark)
    start, end = match.span()
    window_start = max(min_start, start - _LOOKBEHIND_CHARACTERS)
    prefix = patterns.prefix.search(text, max(min_start, start - 14), start)
    unit = CURRENCY_SYMBOLS.get(prefix["currency"])
    if number is None or (not unit and patterns.identifier.search(text, window_start, start)):
        return None
    start = prefix.end("open") if prefix["open"] else prefix.start()
    is_negative = bool(prefix["sign"] or prefix["inner"])
    is_open = bool(prefix["open"]) or (prefix["inner"] or "").startswith("(")
    is_parenthesized = False
    if match["words"] and (repetition := patterns.repetition.match(text, end)):
        # Recognition of a scanned page often reads "(1)" as "(I)".
        if _parse_digits(repetition["digits"] or "1", decimal_mark) == number:
            end = repetition.end()
    elif is_open and text.startswith(")", end):
        start, end, is_parenthesized = prefix.start(), end + 1, not is_negative
    number_end = end
    scale, end = _parse_scale(text, end, is_money=unit is not None)
    suffix = patterns.unit.match(text, end)
    suffix_unit = suffix and _get_unit(suffix)
    if suffix_unit == "year" and len(match[0]) == 4 and 1900 <= number < 2100:  # "2019 year end"
        suffix_unit = None
    if suffix_unit and (unit is None or are_units_convertible(unit, suffix_unit)):
        unit, end = unit if suffix_unit == "$" and unit else suffix_unit, suffix.end()
    if is_parenthesized and end > number_end and not prefix["currency"]:
        # "(3.5)%" is negative, and "(30) days" is not.
        is_negative, is_parenthesized = scale > 1 or unit == "%", False
    elif (
        is_open and end > number_end and text[number_end - 1] != ")" and text[end : end + 1] == ")"
    ):
        is_parenthesized = not is_negative
    if match[0].lower() == "one" and end == match.end():  # As in "one of the parties".
        return None
    bound = patterns.bound.search(text, max(min_start, start - _LOOKBEHIND_CHARACTERS), start)
    bound = bound or patterns.trailing_bound.match(text, end)
    per = patterns.per.match(text, end)
    period = per and per[per.lastindex].lower()
    return Quantity(
        start=start,
        end=end,
        text=text[start:end],
        value=(-number if is_negative else number) * scale,
        unit=unit,
        scale=scale,
        resolution=Decimal(scale).scaleb(min(int(number.as_tuple().exponent), 0)),
        bound=Bound[bound.lastgroup] if bound else None,
        per=_FREQUENCY_WORDS.get(period, period),
        is_parenthesized=is_parenthesized,
    )


def _get_unit(suffix: re.Match[str]) -> str | None:
    if suffix["symbol"]:
        return UNIT_SYMBOLS.get(suffix["symbol"])
    name = " ".join(suffix["word"].lower().split())
    return UNIT_WORDS.get(name) or UNIT_WORDS.get(name.replace("-", " "))


def _parse_scale(text: str, position: int, *, is_money: bool) -> tuple[int, int]:
    """Return the scale at `position` and its end."""
    patterns = _compile_patterns()
    if match := patterns.scale.match(text, position):
        scale = SCALE_WORDS.get((match["word"] or "").lower()) or parse_cjk_numeral(
            match["myriad"] or ""
        )
        return scale or 1, match.end()
    if match := (patterns.money_scale if is_money else patterns.bare_scale).match(text, position):
        return MONEY_SCALE_SUFFIXES.get(match[0].strip().lower(), 1), match.end()
    return 1, position


def _join_quantities(text: str, first: Quantity, second: Quantity) -> list[Quantity]:
    """Merge "five percent (5%)", and share the unit and scale of "2 to 3 million"."""
    gap = text[first.end : second.start]
    if gap.strip() in ("(", "") and first.text[0].isalpha() and first.value == second.value:
        end = second.end + (gap.strip() == "(" and text.startswith(")", second.end))
        unit = second.unit or first.unit
        return [replace(first, end=end, text=text[first.start : end], unit=unit)]
    if not _compile_patterns().range.fullmatch(gap) or (
        first.unit is None and 1900 <= first.value < 2100
    ):
        return [first, second]
    is_open_ended = first.text[-1].isdigit() or (first.unit is None and first.scale == 1)
    if is_open_ended and first.scale == 1 and first.value * second.scale <= second.value:
        scale = second.scale
        first = replace(
            first, value=first.value * scale, resolution=first.resolution * scale, scale=scale
        )
    if first.unit is None and is_open_ended:
        first = replace(first, unit=second.unit, per=second.per)
    is_dash = gap.strip() in "-–—"
    if is_dash or (gap.strip() == "and" and text.endswith("etween ", 0, first.start)):
        unit = second.unit or first.unit
        return [
            replace(first, bound=Bound.RANGE_START),
            replace(second, unit=unit, bound=Bound.RANGE_END),
        ]
    return [first, second]
