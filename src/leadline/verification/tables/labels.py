"""Reduce row labels, column headers and questions to comparable terms and periods."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from leadline.text.dates import DatePrecision, Period, find_dates
from leadline.text.languages import ENGLISH, detect_language, get_stop_words
from leadline.text.numerals import NUMBER_WORD_VALUES
from leadline.text.terms import get_stem, split_words
from leadline.verification.tables.terminology import normalize_terminology

TOTAL = "total"
PERCENT_TERM = "percent"
_QUARTERS = {
    "first": 1,
    "second": 2,
    "third": 3,
    "fourth": 4,
    "1st": 1,
    "2nd": 2,
    "3rd": 3,
    "4th": 4,
}
_QUARTER = re.compile(rf"\b({'|'.join(_QUARTERS)})[\s-]+(?:fiscal\s+)?quarter\b", re.I)
_CODE = re.compile(r"\b[A-Z]{2,3}\b|(?<=[a-z] )[AS]\b|^[AS]$")
_FOOTNOTE = re.compile(
    r"\(\s*(?:\d|[a-z]|notes?\s[^()]{1,12})\s*\)|(?<=[a-z]{3})\d(?:,\d)*\b|[¹²³]"
)
_REMARK = re.compile(r"\([^()]*\)|,\s*net\b(?:\s+of\b.*)?|\bnet of\b.*|^\s*(?:less|add)\b:?", re.I)
_EXTRA_STOP_WORDS = "also according both during each respectively s while whereas but then it they"
# These words decide between cells that otherwise tie, and never have to match.
_OPTIONAL_LABEL_WORDS = (
    "total amount value figure number balance consolidated year fiscal fy end period date dollar "
    "usd euro thousand million billion unaudited expense activity name id closing"
)
_OPTIONAL_QUESTION_WORDS = (
    "company inc corp corporation ltd report record recognize show list give table stand stood "
    "come came reach equal make made spend spent incur hold held earn generate approximately "
    "contribute arise calculate compute carry bring brought segment"
)
_LABEL_CACHE_SIZE = 20_000


@dataclass(frozen=True, slots=True)
class Label:
    """The `terms` and `periods` of a text. Only `required_terms` change what it refers to."""

    terms: frozenset[str] = frozenset()
    required_terms: frozenset[str] = frozenset()
    periods: tuple[Period, ...] = ()

    def __or__(self, other: Label) -> Label:
        periods = tuple(dict.fromkeys(self.periods + other.periods))
        return Label(self.terms | other.terms, self.required_terms | other.required_terms, periods)

    def remove_terms(self, terms: frozenset[str]) -> Label:
        return Label(self.terms - terms, self.required_terms - terms, self.periods)


@lru_cache(maxsize=_LABEL_CACHE_SIZE)
def parse_label(text: str, day_first: bool | None = None) -> Label:
    """Parse a row label or column header, in which footnotes and remarks are not required."""
    text, periods = _remove_dates(_FOOTNOTE.sub(" ", text), day_first)
    terms = extract_label_terms(text)
    main_text = _REMARK.sub(" ", text)
    required_terms = terms if main_text == text else terms & extract_label_terms(main_text)
    return Label(terms, required_terms - get_optional_terms(), periods)


def parse_phrase(text: str) -> Label:
    """Parse part of a question or claim."""
    text, periods = _remove_dates(text, None)
    terms = extract_label_terms(text)
    return Label(terms, terms - get_optional_terms(_OPTIONAL_QUESTION_WORDS), periods)


def extract_label_terms(text: str) -> frozenset[str]:
    text = _QUARTER.sub(lambda match: f" q{_QUARTERS[match[1].lower()]} ", text)
    text = normalize_terminology(text)
    stop_words = _get_stop_words(detect_language(text) if text.count(" ") > 2 else ENGLISH)
    if " " not in text.strip() or not text.isupper():  # "IT" and "Class A" are not stop words.
        text = _CODE.sub(lambda match: match[0] + "0" * (match[0].lower() in stop_words), text)
    return frozenset(
        str(NUMBER_WORD_VALUES[word]) if word in NUMBER_WORD_VALUES else get_stem(word, ENGLISH)
        for word in split_words(text)
        if word not in stop_words
    )


def score_period_match(requested: Period, stated: Period) -> float:
    """Return 1 if a header's `stated` period is the `requested` one, 0.5 if it may be, else 0."""
    if requested.contains(stated):
        # A fiscal year that ends in January is often named after the year before.
        is_early = requested.precision is DatePrecision.FISCAL_YEAR and (stated.month or 12) <= 2
        return 0.5 if is_early else 1
    if stated.year is not None and stated.contains(requested):
        return 1 if requested.day else 0.5
    return 0


@cache
def _get_stop_words(language: str) -> frozenset[str]:
    return get_stop_words(ENGLISH).union(get_stop_words(language), _EXTRA_STOP_WORDS.split())


@cache
def get_optional_terms(extra_words: str = "") -> frozenset[str]:
    return extract_label_terms(f"{_OPTIONAL_LABEL_WORDS} {extra_words}")


def _remove_dates(text: str, day_first: bool | None) -> tuple[str, tuple[Period, ...]]:
    """Split off the dates. A quarter becomes its year and a term, since headers separate them."""
    parts, periods, position = [], [], 0
    for mention in find_dates(text, day_first=day_first):
        period = mention.period or Period(DatePrecision.YEAR, mention.periods[0].year)
        term = "" if mention.period else mention.text
        if period.part:
            term, period = period.format_iso()[-2:], Period(DatePrecision.YEAR, period.year)
        parts += [text[position : mention.start], term]
        periods.append(period)
        position = mention.end
    return " ".join([*parts, text[position:]]), merge_periods(periods)


def merge_periods(periods: Sequence[Period]) -> tuple[Period, ...]:
    """Give a day without a year the years around it, as in "December 31," above "2019"."""
    days = list({period for period in periods if period.year is None})
    dated = [period for period in periods if period.year]
    if len(days) == 1 and dated and (days[0].month, days[0].day) != (2, 29):
        years = [period.year for period in dated if not period.month] or [dated[-1].year]
        periods = [replace(days[0], year=year) for year in years] + [p for p in dated if p.month]
    return tuple(dict.fromkeys(periods))
