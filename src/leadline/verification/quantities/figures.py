"""Split a sentence into figures: quantities with the words and the period that belong to each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise

from leadline.text.dates import DatePrecision, Period, find_dates
from leadline.text.languages import ENGLISH, UNKNOWN_LANGUAGE, detect_language
from leadline.text.quantities import (
    Quantity,
    detect_decimal_mark,
    find_quantities,
    remove_trailing_bound,
)
from leadline.text.units import PERCENT
from leadline.verification.tables.labels import Label, parse_phrase, score_period_match
from leadline.verification.tables.question import CHANGE_WORDS, FALL_WORDS, RISE_WORDS

_REFERENCE = re.compile(
    r"(?:\b(?:sections?|clauses?|articles?|paragraphs?|pages?|notes?|items?|schedules?|exhibits?"
    r"|annex|appendix|chapters?|tables?|figures?(?= \d\d?\b)|forms?|pp?\.|art\.)|§)\s*\Z",
    re.I,
)
# The words that separate two figures, the strongest first.
_BOUNDARIES = (
    re.compile(r";|, and\b|\b(?:while|whereas|but|compared|versus|vs|against)\b", re.I),
    re.compile(r"[,(=]|\b(?:and|or|up|down)\b", re.I),
    re.compile(r"\b(?:from|to|than|an? (?=increase|decrease))\b", re.I),
)
_LIST_MARKER = re.compile(r"\(\d\)")
_START_LEVEL = re.compile(
    r"\b(?:from|compared (?:with|to)|versus|vs\.?|against|than)\s+(?:an?\s+(?:\w+ ){1,2}of\s+)?\Z",
    re.I,
)
_BASE_YEAR = re.compile(
    r"\b(?:on|(?:from|than|compared (?:with|to)|versus|vs\.?|against)(?: +(?:in|for))?)"
    r" +(?:fiscal (?:year )?|FY ?)?\d{4}",
    re.I,
)
# These only link a figure to its subject: "made up" is no rise, and "came to" no end of a change.
_LINKING_VERB = re.compile(
    r"\b(?:(?:made|makes?) up|account(?:ed|s) for|(?:c[ao]mes?|amount(?:ed|s)) to|stood at"
    r"|(?:is|are|was|were) (?:only|just))\b"
    r"(?= (?:\w+ ){0,2}[$€£(-]?\d)",
    re.I,
)
_END_LEVEL = re.compile(r"\b(?:to|reach\w*|at)\s+\Z", re.I)
_PRIOR_YEAR = re.compile(
    r"\b(?:(?:a|one|the) year (?:earlier|before|ago)|(?:prior|previous) year)\b", re.I
)
_CHANGE = re.compile(rf"\b(?:{CHANGE_WORDS})\b", re.I)
_DIRECTION = re.compile(
    rf"\b(?:(?P<rise>{RISE_WORDS})|{FALL_WORDS})\b(?<!\bup)(?! than\s*[\d$€£])"
    r"|\b(?P<up>up)\b(?! to\b)",
    re.I,
)
_POLARITY = re.compile(
    r"\b(?:(?P<loss>loss(?:es)?|deficits?|lost|outflows?|(?<=cash )used"
    # Only cash that is used is an outflow: a rate that "was used" has no sign.
    r"|(?<!was )(?<!is )used(?=\W*$| (?:net |cash|about|approx|[$€£]?\d))"
    r"|used(?= (?:in|by|for) (?:\w+ )?(?:activit|operat|invest|financ)))"
    r"|(?P<gain>profits?|gains?|surplus|earn\w+|provided"
    r"|generated|inflows?|(?<!before )income(?! tax)))\b",
    re.I,
)
_PARENTHESES = re.compile(r"\([^()\d]*\)")
_MIN_TERM_OVERLAP = 0.6
_SENTENCE_CACHE_SIZE = 4096
_POINT_LANGUAGES = ENGLISH, UNKNOWN_LANGUAGE


class Role(Enum):
    """What a figure states: a value, a change, or the value before or after a change."""

    LEVEL = auto()
    CHANGE = auto()
    START = auto()
    END = auto()


@dataclass(frozen=True, slots=True)
class Figure:
    """A quantity and its part of a sentence, `text`, from which the quantity is removed.

    `direction` is 1 after "rose" and -1 after "fell"; `polarity` is 1 for a profit and -1 for a
    loss; each is 0 if unstated. `periods` are those of `text`, or inferred if `has_local_period`
    is false.
    """

    quantity: Quantity
    text: str
    phrase: Label
    role: Role
    direction: int
    polarity: int
    periods: tuple[Period, ...]
    has_local_period: bool

    @property
    def sign(self) -> int:
        """-1 or 1 as the figure's symbol or words state it, and 0 if neither does."""
        if self.quantity.value < 0:
            return -1
        return self.direction if self.role is Role.CHANGE else self.polarity

    def is_in_period(self, period: Period) -> bool:
        return any(score_period_match(period, local) for local in self.periods)


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence of the evidence."""

    text: str
    phrase: Label
    figures: list[Figure]

    def is_about(self, terms: frozenset[str]) -> bool:
        return bool(terms) and len(terms & self.phrase.terms) >= _MIN_TERM_OVERLAP * len(terms)


@lru_cache(maxsize=_SENTENCE_CACHE_SIZE)
def parse_sentence(text: str, decimal_mark: str) -> Sentence:
    figures = parse_figures(text, find_stated_quantities(text, decimal_mark))
    return Sentence(text, parse_phrase(text), figures)


def select_decimal_mark(text: str) -> str:
    """Return the decimal mark that the numbers of `text` show, or else that of its language."""
    return detect_decimal_mark(text) or ("." if detect_language(text) in _POINT_LANGUAGES else ",")


def is_standalone_year(quantity: Quantity) -> bool:
    return len(quantity.text) == 4 and quantity.text.isdecimal() and 1900 <= quantity.value < 2100


def find_stated_quantities(text: str, decimal_mark: str) -> list[Quantity]:
    """Find the quantities of `text`, without years and references such as "Section 5.1"."""
    return [
        quantity
        for quantity in find_quantities(text, decimal_mark=decimal_mark)
        if not is_standalone_year(quantity)
        and not _LIST_MARKER.fullmatch(quantity.text)
        and (
            quantity.unit
            or not _REFERENCE.search(text, max(quantity.start - 16, 0), quantity.start)
        )
    ]


def mask_linking_verbs(text: str) -> str:
    """Replace a verb such as "came to" before a figure with "was", keeping every offset."""
    text = re.sub(r"(?<=\b[Tt]otal)l?ed\b", lambda match: " " * len(match[0]), text)
    return _LINKING_VERB.sub(lambda match: "was".ljust(len(match[0])), text)


def has_change_word(text: str) -> bool:
    return _CHANGE.search(text) is not None


def detect_direction(text: str) -> int:
    """Return 1 or -1 if `text` states only a rise or only a fall, and otherwise 0."""
    directions = {1 if match.lastgroup else -1 for match in _DIRECTION.finditer(text)}
    return directions.pop() if len(directions) == 1 else 0


def detect_polarity(text: str) -> int:
    """Return 1 for a profit and -1 for a loss. "Income (loss)" is positive, as its sign is."""
    match = _POLARITY.search(_PARENTHESES.sub(" ", text))
    return 0 if match is None else -1 if match["loss"] else 1


def parse_figures(
    text: str, quantities: Sequence[Quantity], default_periods: tuple[Period, ...] = ()
) -> list[Figure]:
    """Give each of `quantities` its part of `text` and its periods."""
    if not quantities:
        return []
    masked = list(text)
    for mention in find_dates(text):
        masked[mention.start : mention.end] = "_" * len(mention.text)
    undated = "".join(masked)
    cuts = [
        0,
        *(_find_boundary(undated, a.end, b.start) for a, b in pairwise(quantities)),
        len(text),
    ]
    figures: list[Figure] = []
    for quantity, (start, end) in zip(quantities, pairwise(cuts), strict=True):
        figure = _build_figure(quantity, text[start : quantity.start], text[quantity.end : end])
        if (
            figures
            and figures[-1].role is Role.CHANGE
            and figure.role is Role.LEVEL
            and not figure.phrase.required_terms
        ):
            # "rose $5 million, or 8%"
            figure = replace(figure, role=Role.CHANGE, direction=figures[-1].direction)
        figures.append(figure)
    return _assign_periods(figures, text, default_periods)


def _find_boundary(text: str, start: int, end: int) -> int:
    matches = (pattern.search(text, start, end) for pattern in _BOUNDARIES)
    return next((match.start() for match in matches if match), end)


def _build_figure(quantity: Quantity, before: str, after: str) -> Figure:
    before = remove_trailing_bound(before) if quantity.bound else before
    is_share = quantity.unit == PERCENT and after.startswith(" of ")
    text = _PRIOR_YEAR.sub(
        " ", f"{before} {'as a percentage' if is_share else ''} {after.lstrip()}"
    )
    if _START_LEVEL.search(before) or (
        _PRIOR_YEAR.match(after.lstrip().removeprefix("in the ")) and not _CHANGE.search(before)
    ):
        role = Role.START
    elif _END_LEVEL.search(before):
        role = Role.END
    else:
        role = Role.CHANGE if _CHANGE.search(text) else Role.LEVEL
    phrase = parse_phrase(text)
    polarity = detect_polarity(before) or detect_polarity(after)
    return Figure(
        quantity,
        text,
        phrase,
        role,
        detect_direction(text),
        polarity,
        phrase.periods,
        bool(phrase.periods),
    )


def _assign_compared_periods(
    figures: list[Figure], stated: tuple[Period, ...], default_periods: tuple[Period, ...]
) -> list[Figure] | None:
    """Date "$5 million, up 8% from 2018", in which the only year is that of the comparison."""
    if len(stated) != 1 or stated[0].month or stated[0].part or not (year := stated[0].year):
        return None
    dated = [figure for figure in figures if figure.periods]
    # In reply to a question about 2018, "rose to 6 from 5 in 2018" dates the rise.
    roles = (Role.CHANGE,) if default_periods == stated else (Role.CHANGE, Role.START)
    if not all(f.role in roles and _BASE_YEAR.search(f.text) for f in dated):
        return None
    later = [period for period in default_periods if (period.year or 0) > year]
    current = later[-1] if later else replace(stated[0], year=year + 1)
    periods = {Role.CHANGE: (current, *stated), Role.START: stated}
    return [replace(figure, periods=periods.get(figure.role, (current,))) for figure in figures]


def _assign_periods(
    figures: list[Figure], text: str, default_periods: tuple[Period, ...]
) -> list[Figure]:
    stated = tuple(dict.fromkeys(period for figure in figures for period in figure.periods))
    if "respectively" in text and len(stated) > 1 and len(figures) % len(stated) == 0:
        return [
            replace(figure, periods=(stated[index % len(stated)],), has_local_period=True)
            for index, figure in enumerate(figures)
        ]
    if compared := _assign_compared_periods(figures, stated, default_periods):
        return compared
    available = stated or default_periods
    if not stated and len(figures) == len(available) and all(f.role is Role.LEVEL for f in figures):
        return [replace(f, periods=(period,)) for f, period in zip(figures, available, strict=True)]
    assigned: list[Figure] = []
    for figure in figures:
        periods = figure.periods
        if figure.role is Role.CHANGE:
            periods = (
                periods if len(periods) == 2 else available if len(available) <= 2 else periods
            )
            if len(periods) == 1 and len(default_periods) == 2 and periods[0] in default_periods:
                periods = default_periods
        elif figure.role is not Role.LEVEL and len(periods or available) > 1 and len(periods) != 1:
            select = min if figure.role is Role.START else max
            periods = (select(periods or available, key=lambda period: period.last_day),)
        elif not periods:
            periods = assigned[-1].periods if assigned and len(stated) > 1 else available
        is_before_only_period = (
            figure.role is Role.START and len(available) == 1 and (not figure.has_local_period)
        )
        if is_before_only_period and (year := available[0].year):
            periods = (Period(DatePrecision.YEAR, year - 1),)
        assigned.append(replace(figure, periods=periods))
    return assigned
