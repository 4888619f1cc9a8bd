"""Parse the unit statements of tables, such as "(in millions, except per share amounts)"."""

import re
from functools import lru_cache

from leadline.core.table import TableColumn

_CURRENCY_CODE = "USD|EUR|GBP|CHF|JPY|RMB|CNY|AUD|CAD|SGD|SEK|NOK|DKK|INR"
_CURRENCY = rf"(?:(?-i:US|U\.S\.|[ACS]|HK|NZ|NT) ?\$|[$€£¥₹]|\b(?-i:{_CURRENCY_CODE}))"
_THOUSAND = r"thousands?|tausend|tsd\.?|milliers|miles(?= de)"
_MILLION = r"millions?|millionen|mio\.?|millones"
_BILLION = r"billions?|milliarden|mrd\.?|milliards"
_SCALE_WORD = rf"(?:{_THOUSAND}|{_MILLION}|{_BILLION})(?![a-z])"
_ZEROS = r"['’‘`]?000['’]?s?(?![\d,.]\d|\w)"
_SCALES = [
    (re.compile(rf"(?<![a-z])(?:{words})(?![a-z])|{_CURRENCY} ?['’]?(?:{suffix})\b", re.I), factor)
    for words, suffix, factor in (
        (rf"{_THOUSAND}|000|[tk](?:eur|usd|chf|€)", "k", 10**3),
        (rf"{_MILLION}|m(?:eur|usd|chf|€)", "m|mm|mn", 10**6),
        (_BILLION, "b|bn", 10**9),
    )
]
_SCALE_STATEMENT = re.compile(
    rf"""(?:(?:\b(?:dollars|amounts|shares|euros|figures)|{_CURRENCY})[ ])?
        \b(?:in|en)[ ](?:{_CURRENCY}[ ]?)?(?:{_SCALE_WORD}|{_ZEROS})
        (?:[ ](?:of|de)[ ](?:(?:U\.?S\.?|Canadian)[ ])?\w+|[ ]?{_CURRENCY})?
        (?:[,;]?[ ](?:and[ ])?(?:shares|dollars)[ ]in[ ]{_SCALE_WORD})?
        (?:,?[ ]\(?(?:except|unless)\b[^()|\n]{{0,120}})?
      | {_CURRENCY}[ ]?(?:['’]?(?:{_SCALE_WORD}|(?:k|m|mm|mn|bn)\b)|{_ZEROS})
      | (?:^|(?<=\()|(?<=\w[ ])(?=(?-i:[TMB])\w+s[ ]of[ ](?:dollars|euros|pounds)))
        {_SCALE_WORD}(?:[ ]of[ ][^()|\n]{{1,80}}|[ ]?{_CURRENCY})?
        (?:,[ ]except[^()|\n]{{0,120}})?(?=\)|$)
      | (?:^|(?<=[( ]))(?:['’‘]{_ZEROS}|(?<=\(){_ZEROS}|(?-i:[TkKM](?:EUR|USD|CHF|€))(?!\w))
    """,
    re.I | re.X,
)
_MEASURE = (
    rf"%|percent|{_CURRENCY}|cents|pence|dollars|euros|(?-i:years|months|days|hours)"
    r"|(?-i:kg|km|[kMGT]Wh?|m²)|tonnes|tons"
)
_MEASURE_STATEMENT = re.compile(
    rf"(?:(?<=[(\[])|^|\b(?=in ))(?:in )?(?:{_MEASURE})(?=[)\]]|$)|(?<= )%$|^%(?= )", re.I
)
_PER_SHARE = re.compile(
    r"\bper[ -](?:\w+ ){0,3}(?:share|unit|ADS)\b|\bEPS\b|par value|(?:average|exercise) price", re.I
)
_SHARE_COUNT = re.compile(
    r"\bshares\b(?<!per shares)|\bshare count|\bnumber of (?:\w+ )?(?:share|unit|option)", re.I
)
# In "Common stock, $0.01 par value: 500 shares authorized", the cells are still amounts of money.
_SHARE_DESCRIPTION = re.compile(r"\d (?:per \w+|(?:million )?shares|par)\b|par value\W+\d", re.I)
_SHARE_UNIT = re.compile("shares in", re.I)
_EXCEPTION = re.compile(r"\bexcept\b.*", re.I)
_EXCEPTION_SEPARATOR = re.compile(r"\b(?:except(?: for)?|and|or)\b|[,;]")
_SHARE_EXCEPTION = re.compile(r"(?<!per[ -])(?<!per common )\bshares?\b", re.I)
_PERCENTAGE_LABEL = re.compile(r"%|\bpercent(?:age)?\b", re.I)
_BARE_CURRENCY = re.compile(rf"(?:in )?{_CURRENCY}")
# "31 to 60 days" is an age of receivables, and "Due to employees" an amount.
_COUNT_LABEL = re.compile(
    r"^(?!.*(?:\d|\b(?:to|from|for|than|over|within|of(?! employees))\b))"
    r".*\b(?:days|headcount|number of employees)\W*$",
    re.I,
)
# "Used in thousands of homes" is prose, unlike "stated in thousands of homes".
_PROSE_COUNT = re.compile(
    r"\b(?!(?:express|stat|report|present|measur|denominat|count)ed|shown|given)"
    r"(?:[a-z]+ed|sold|found|available) in (?:thousands|millions|billions) of "
    r"(?!(?:\S+ )?(?:dollars|euros|pounds|yen|francs)\b)[a-z]+"
)
_MAX_STATEMENT_CHARACTERS = 500


def find_unit(text: str) -> str | None:
    """Return the unit that a title, header or label states. "$5 million" is an amount, no unit."""
    text = _PROSE_COUNT.sub("", text[-_MAX_STATEMENT_CHARACTERS:])
    match = _SCALE_STATEMENT.search(text) or _MEASURE_STATEMENT.search(text)
    return match[0].strip(" ,.:;") if match else None


@lru_cache(maxsize=256)
def parse_scale(unit: str | None) -> int:
    """Return the factor of the first scale in `unit`, or 1."""
    matches = [(m.start(), factor) for scale, factor in _SCALES if (m := scale.search(unit or ""))]
    return min(matches)[1] if matches else 1


def combine_units(specific: str | None, general: str | None) -> str | None:
    """Return `specific`, or else `general`. A bare currency takes the scale of `general`."""
    if specific and general and parse_scale(general) > 1 and _BARE_CURRENCY.fullmatch(specific):
        currency = specific.removeprefix("in ")
        return general if re.search(_CURRENCY, general) else f"{currency} {general}"
    return specific or general


def select_cell_unit(
    value: str, label: str | None, section: str | None, column: TableColumn, table_unit: str | None
) -> str | None:
    """Return the most specific unit of a cell, or None if the table's scale does not apply."""
    if not any(map(str.isdigit, value)):
        return None
    if value.rstrip(") ").endswith("%"):
        return "%"
    if column.unit == "%":
        return column.unit
    if unit := _find_label_unit(label):
        return unit
    unit = _find_label_unit(section) or combine_units(column.unit, table_unit)
    if parse_scale(unit) == 1:
        return unit
    for name in (label or "", column.name, section or ""):
        if _SHARE_DESCRIPTION.search(name):
            break
        if _SHARE_COUNT.search(name):
            return _select_share_unit(unit or "")
        if _PER_SHARE.search(_EXCEPTION.sub("", name)):
            return None
    if _is_excepted(label or "", unit or "") or _is_count_label(label or "", value, unit or ""):
        return None
    if _SHARE_UNIT.match(unit or "") and "$" in value:
        money_statement = re.search(rf"\bdollars in {_SCALE_WORD}", unit or "", re.I)
        return money_statement[0] if money_statement else None
    return None if _PERCENTAGE_LABEL.match(label or "") else unit


def _is_count_label(label: str, value: str, unit: str) -> bool:
    """Return whether a row counts days or people in a table whose scale is for money."""
    is_for_money = re.search(rf"{_CURRENCY}|dollars|euros|except", unit, re.I)
    return bool(is_for_money and _COUNT_LABEL.search(label) and not re.search(_CURRENCY, value))


def _is_excepted(label: str, unit: str) -> bool:
    """Return whether `label` contains a phrase that `unit` lists after "except"."""
    exception = _EXCEPTION.search(unit)
    phrases = _EXCEPTION_SEPARATOR.split(exception[0].lower()) if exception else []
    # Single words and the phrases about shares also occur in labels of amounts that are scaled.
    return any(
        " " in phrase and phrase in label.lower() and not re.search("share|par value", phrase)
        for phrase in map(str.strip, phrases)
    )


@lru_cache(maxsize=256)
def _find_label_unit(label: str | None) -> str | None:
    return find_unit(label) if label else None


def _select_share_unit(unit: str) -> str | None:
    """Apply an exception such as "except number of shares, which are reflected in thousands"."""
    if own_statement := re.search(rf"\bshares in {_SCALE_WORD}", unit, re.I):
        return own_statement[0]
    exception = _EXCEPTION.search(unit)
    if exception is None or not _SHARE_EXCEPTION.search(exception[0]):
        return unit
    scale = re.search(rf"\bin {_SCALE_WORD}", exception[0], re.I)
    return scale[0] if scale else None
