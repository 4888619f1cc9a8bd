"""Find dates and periods in text, in the main European languages, Chinese, Japanese and Korean."""

import re
from dataclasses import dataclass
from datetime import date, timedelta
from enum import StrEnum
from functools import cache

from leadline.text.numerals import format_number_word, parse_cjk_numeral

# English, German, French, Spanish, Italian, Portuguese, Dutch, Nordic, Polish and Russian.
_MONTH_NAMES = (
    "january jan januar jänner janvier janv enero ene gennaio janeiro januari styczeń stycznia "
    "январь января",
    "february feb februar février fevrier févr febrero febbraio fevereiro februari luty lutego "
    "февраль февраля",
    "march mar märz maerz mrz mars marzo março maart marts marzec marca март марта",
    "april apr avril avr abril abr aprile kwiecień kwietnia апрель апреля",
    "may mai mayo maggio maio mei maj maja май мая",
    "june jun juni juin junio giugno junho czerwiec czerwca июнь июня",
    "july jul juli juillet juil julio luglio julho lipiec lipca июль июля",
    "august aug août aout agosto augustus augusti sierpień sierpnia август августа",
    "september sep sept septembre septiembre settembre setembro wrzesień września сентябрь "
    "сентября",
    "october oct oktober okt octobre octubre ottobre outubro październik października октябрь "
    "октября",
    "november nov novembre noviembre novembro listopad listopada ноябрь ноября",
    "december dec dezember dez décembre decembre déc diciembre dic dicembre dezembro desember "
    "grudzień grudnia декабрь декабря",
)
MONTH_NUMBERS = {name: i for i, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_ORDINALS = {format_number_word(day, ordinal=True): day for day in range(1, 32)}
_ERA_OFFSETS = {"令和": 2018, "平成": 1988, "昭和": 1925, "民國": 1911, "民国": 1911}
_LOWERCASE_VERBS = ("may", "march", "mar")
_LOOKBEHIND_CHARACTERS = 48
_TWO_DIGIT_YEAR_PIVOT = 69  # As in POSIX strptime.
_LEAP_YEAR = 2000

_YEAR = r"(?P<year>[12]\d{3})(?![\d%]|[.,]\d{1,3}(?!\d))"
_SHORT_YEAR = r"['’]?(?P<year>(?:19|20)\d\d|\d\d)(?![\d%]|[.,]\d{1,3}(?!\d))"
_MONTH = r"(?P<month>[^\W\d_]{3,12})(?![^\W\d_])"
_DAY = r"(?P<day>[0-3]?\d)(?!\d)(?:st|nd|rd|th|er|\.?[º°]|\.(?!\d))?"
_FISCAL = (
    r"(?:(?:fiscal|financial)\s+years?|fiscal|fy|geschäftsjahr(?:es)?|gj|exercice|ejercicio"
    r"|esercizio|exercício|boekjaar)"
)
_PART = (
    r"(?P<part>first|second|third|fourth|[1-4](?:st|nd|rd|th|er|e|\.|º))[\s-]+(?:fiscal\s+)?"
    r"(?:(?P<half>half|halbjahr|semestre)|quarter|quartal|trimestre|kwartaal)\b"
)
_SHORT_PART = r"(?:q|(?P<half>h))(?P<part>[1-4])"
_CJK_NUMBER = "[0-9０-９〇零一二三四五六七八九十元]"
_CJK_MONTH = rf"(?P<month>{_CJK_NUMBER}{{1,2}})\s?[月월]"
_CJK_DAY = rf"\s?(?P<day>{_CJK_NUMBER}{{1,3}})\s?[日일号]"
_END = r"(?!\d|[./-]\d)"
# These start with the digits that anchor the search. The first valid match wins.
_DIGIT_PATTERNS = (
    rf"(?P<year>[12]\d{{3}})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?){_END}",
    rf"(?P<either>\d\d?)(?P<mark>[-/.])(?P<other>\d\d?)(?P=mark)(?P<year>\d{{4}}|\d\d){_END}",
    rf"(?P<year>{_CJK_NUMBER}{{1,4}})\s?[年년]\s?(?:(?P<fiscal>度)|{_CJK_MONTH}(?:{_CJK_DAY})?)?"
    r"(?:第?(?P<part>[1-4一二三四])\s?(?:季度|四半期|분기))?",
    _CJK_MONTH + _CJK_DAY,
    rf"(?P<day>\d\d?)[-/]{_MONTH}[-/]{_SHORT_YEAR}",
    rf"{_DAY}\s*(?:day\s+)?(?:of\s+|de\s+)?{_MONTH}(?:\.?,?\s*(?:del?\s+|of\s+)?{_YEAR})?",
    rf"{_PART},?\s+(?:of\s+|de\s+)?(?:{_FISCAL}\s*)?{_YEAR}",
    rf"(?P<part>[1-4])(?:q|(?P<half>h))\s?{_SHORT_YEAR}",
    rf"{_YEAR}[\s-]?{_SHORT_PART}(?!\w)",
    rf"{_YEAR}\s+{_PART}",
    rf"(?P<first_year>(?:19|20)\d\d)/(?P<fiscal>(?P<year>\d{{4}}|\d\d)){_END}",
    rf"(?P<year>(?:19|20)\d\d)-(?P<month>0\d|1[0-2]){_END}",
    rf"(?P<month>\d\d?)/{_YEAR}",
)
# These start with a word before the anchor.
_WORD_PATTERNS = (
    rf"(?P<day>(?:\w+ty-)?\w+(?:st|nd|rd|th))\s+(?:day\s+)?of\s+{_MONTH},?\s+{_YEAR}",
    rf"{_MONTH}\.?\s*(?P<day>[0-3]?\d)(?:st|nd|rd|th)?(?:\s*,\s*|\s+){_YEAR}",
    rf"{_MONTH}(?:\.?,?\s*(?:del?\s+|of\s+)?|-){_YEAR}",
    rf"{_MONTH}\.?\s+(?P<day>[0-3]?\d)(?:st|nd|rd|th)?(?![\w%]|[.,]\d)",
    rf"{_PART},?\s+(?:of\s+)?(?:the\s+)?(?:{_FISCAL}\s*)?{_YEAR}",
    rf"{_SHORT_PART}(?:[\s/-]*(?:of\s+)?{_FISCAL}\s?|(?=\s?['’]|\d)\s?){_SHORT_YEAR}",
    rf"{_SHORT_PART}[\s/-]+(?:of\s+)?{_YEAR}",
    rf"{_FISCAL}\s*{_SHORT_YEAR}\s+{_PART}",
    rf"{_FISCAL}\s*{_SHORT_YEAR}[\s-]?{_SHORT_PART}(?!\w)",
    rf"(?P<fiscal>{_FISCAL})\s*(?P<first_year>(?:19|20)\d\d)[/–-](?P<year>\d{{4}}|\d\d){_END}",
    rf"(?P<fiscal>{_FISCAL})\s*{_SHORT_YEAR}",
)
_TRIGGER_WORDS = frozenset(MONTH_NUMBERS).union(
    ("q", "h", "fy", "gj", "fiscal", "year", "years", "quarter", "half", "geschäftsjahr"),
    ("geschäftsjahres", "exercice", "ejercicio", "esercizio", "exercício", "boekjaar"),
)
# Amounts such as "1,234" and "12.5" are rejected here, so that tables cost little.
_ANCHOR = (
    r"[\d〇零一二三四五六七八九十元](?<![\d$€£¥].)(?:(?<!\d[.,].)|(?<=\d{4},.))"
    rf"(?:(?<=\d)\d{{0,3}}+(?!\d|[.,]\d{{1,3}}+(?![.\d]))|{_CJK_NUMBER}{{0,3}}(?=[年月]))"
)


class DatePrecision(StrEnum):
    DAY = "day"
    MONTH = "month"
    QUARTER = "quarter"
    HALF_YEAR = "half_year"
    YEAR = "year"
    FISCAL_YEAR = "fiscal_year"


@dataclass(frozen=True, slots=True)
class Period:
    """A day, month, quarter, half-year or year. `year` is None in a date such as "June 30".

    `part` is the number of the quarter or half-year. A fiscal year is named after the calendar
    year in which it ends, and its days are taken to be those of that year.
    """

    precision: DatePrecision
    year: int | None
    month: int | None = None
    day: int | None = None
    part: int | None = None

    @property
    def _month_count(self) -> int:
        counts = {DatePrecision.QUARTER: 3, DatePrecision.HALF_YEAR: 6}
        return 1 if self.month else counts.get(self.precision, 12)

    @property
    def first_day(self) -> date:
        month = self.month or ((self.part or 1) - 1) * self._month_count + 1
        return date(self.year or _LEAP_YEAR, month, self.day or 1)

    @property
    def last_day(self) -> date:
        first_day = self.first_day
        if self.day:
            return first_day
        year_count, month_index = divmod(first_day.month - 1 + self._month_count, 12)
        return date(first_day.year + year_count, month_index + 1, 1) - timedelta(days=1)

    def contains(self, other: Period) -> bool:
        """Return whether `other` lies within this period. A missing year here matches any year."""
        if self.year is None:
            return (self.month, self.day) == (other.month, other.day)
        if self.year != other.year:
            return False
        return self.first_day <= other.first_day and other.last_day <= self.last_day

    def format_iso(self) -> str:
        """Format as "2025-03-04", "--03-04", "2025-03", "2025-Q1", "2025" or "FY2025"."""
        if self.part:
            return (
                f"{self.year}-{'Q' if self.precision is DatePrecision.QUARTER else 'H'}{self.part}"
            )
        prefix = "FY" if self.precision is DatePrecision.FISCAL_YEAR else ""
        suffix = "".join(f"-{number:02}" for number in (self.month, self.day) if number)
        return f"{prefix}{self.year or '-'}{suffix}"


@dataclass(frozen=True, slots=True)
class DateMention:
    """A date at `start:end` of a text. `periods` has two readings if its order is ambiguous."""

    start: int
    end: int
    text: str
    periods: tuple[Period, ...]

    @property
    def period(self) -> Period | None:
        """The only reading, or None if the date is ambiguous."""
        return self.periods[0] if len(self.periods) == 1 else None


def find_dates(
    text: str, *, day_first: bool | None = None, include_years: bool = True
) -> list[DateMention]:
    """Find the dates and periods in `text`, in linear time.

    Args:
        text: Any text.
        day_first: The order of a date such as 03/04/2025. With None it keeps both readings.
        include_years: Whether a bare number from 1900 to 2099 counts as a year.

    Returns:
        The mentions in text order, without overlaps.
    """
    mentions: list[DateMention] = []
    end = 0
    for anchor in _compile_pattern(_ANCHOR).finditer(text):
        if anchor.start() < end:
            continue
        mention = _match_from_word(text, anchor.start(), end)
        mention = mention or _match_from_digits(text, anchor, day_first, include_years)
        if mention:
            mentions.append(mention)
            end = mention.end
    return mentions


def detect_day_first(text: str) -> bool | None:
    """Return the order of the numeric dates in `text`, or None unless they show one order."""
    pairs = _compile_pattern(r"(?<![\d./-])(\d\d?)[/-](\d\d?)[/-](?:\d{4}|\d\d)(?![\d/-])")
    numbers = [(int(first), int(second)) for first, second in pairs.findall(text)]
    orders = {pair[0] > 12 for pair in numbers if 0 < min(pair) <= 12 < max(pair) <= 31}
    return orders.pop() if len(orders) == 1 else None


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.I)


def _match_from_word(text: str, anchor: int, min_start: int) -> DateMention | None:
    window_start = max(min_start, anchor - _LOOKBEHIND_CHARACTERS)
    words = text[window_start:anchor].rstrip(" \n\xa0.,'’-").lower().rsplit(None, 3)[-3:]
    while words and words[-1] in ("of", "de", "del", "the"):
        words.pop()
    if not words or words[-1].rpartition("-")[2].lstrip("([\"“'*|") not in _TRIGGER_WORDS:
        return None
    for pattern in _WORD_PATTERNS:
        matches = _compile_pattern(rf"\b{pattern}").finditer(text, window_start, anchor + 40)
        match = next((match for match in matches if match.end() > anchor), None)
        if match and match.start() < anchor and (periods := _parse_periods(match, None)):
            return DateMention(match.start(), match.end(), match[0], periods)
    return None


def _match_from_digits(
    text: str, anchor: re.Match[str], day_first: bool | None, include_years: bool
) -> DateMention | None:
    start, end = anchor.span()
    previous = text[start - 1 : start]
    if previous.isascii() and previous.isalpha():
        return None
    if _compile_pattern(r"[-/.][\w\s]|\s{0,3}\w").match(text, end):
        for pattern in _DIGIT_PATTERNS:
            match = _compile_pattern(pattern).match(text, start)
            if match and (periods := _parse_periods(match, day_first)):
                start -= 2 * (text[max(start - 2, 0) : start] in _ERA_OFFSETS)
                return DateMention(start, match.end(), text[start : match.end()], periods)
    year = _compile_pattern(r"(?<![$€£¥#] )(?<![#§])(?:19|20)\d\d(?![a-z%€]| €(?![\w\'’]))")
    if include_years and year.match(text, start):
        return DateMention(start, end, anchor[0], (Period(DatePrecision.YEAR, int(anchor[0])),))
    return None


def _parse_periods(match: re.Match[str], day_first: bool | None) -> tuple[Period, ...]:
    fields = {name: value for name, value in match.groupdict().items() if value}
    year = _parse_year(match, fields) if "year" in fields else None
    if year == 0:
        return ()
    if "either" in fields:
        return _parse_numeric_date(fields, year, day_first)
    if "part" in fields:
        part = _parse_field(fields["part"][0] if fields["part"][0].isdigit() else fields["part"])
        if "half" in fields:
            return (Period(DatePrecision.HALF_YEAR, year, part=part),) if part <= 2 else ()
        return (Period(DatePrecision.QUARTER, year, part=part),)
    if "month" not in fields:
        precision = DatePrecision.FISCAL_YEAR if "fiscal" in fields else DatePrecision.YEAR
        return (Period(precision, year),)
    name = fields["month"]
    if year is None and name in _LOWERCASE_VERBS:  # "Section 5 may apply"
        return ()
    month = MONTH_NUMBERS.get(name.lower()) or (_parse_field(name) if len(name) <= 2 else 0)
    return _build_periods(year, month, _parse_field(fields["day"]) if "day" in fields else None)


def _parse_year(match: re.Match[str], fields: dict[str, str]) -> int:
    """Return the four-digit year of `match`, or 0 if it is not a year."""
    year = 1 if fields["year"] == "元" else _parse_field(fields["year"])
    if era_offset := _ERA_OFFSETS.get(match.string[max(match.start() - 2, 0) : match.start()]):
        return era_offset + year
    if year < 1000 and (len(fields["year"]) != 2 or "年" in match[0] or "년" in match[0]):
        return 0  # "30年" is a duration.
    if year < 100:
        year += 1900 if year >= _TWO_DIGIT_YEAR_PIVOT else 2000
    is_consecutive = year == int(fields.get("first_year", year - 1)) + 1
    return year if is_consecutive and year < 3000 else 0


def _parse_field(text: str) -> int:
    return _ORDINALS.get(text.lower()) or int(parse_cjk_numeral(text) or 0)


def _parse_numeric_date(
    fields: dict[str, str], year: int | None, day_first: bool | None
) -> tuple[Period, ...]:
    first, second = fields["either"], fields["other"]
    if fields["mark"] == ".":
        if len(fields["year"]) == 2 and "0" not in (first[0], second[0]):  # Clause 10.2.11
            return ()
        day_first = True
    day_month = _build_periods(year, int(second), int(first))
    month_day = _build_periods(year, int(first), int(second))
    if day_first is None:
        return tuple(dict.fromkeys(day_month + month_day))
    return (day_month or month_day) if day_first else (month_day or day_month)


def _build_periods(year: int | None, month: int, day: int | None) -> tuple[Period, ...]:
    try:
        date(year or _LEAP_YEAR, month, 1 if day is None else day)
    except ValueError:
        return ()
    return (Period(DatePrecision.DAY if day else DatePrecision.MONTH, year, month, day),)
