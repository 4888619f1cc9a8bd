"""Parse a question about a table into an operation and its operands."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from leadline.text.dates import DatePrecision, Period
from leadline.text.quantities import Bound, Quantity, find_quantities
from leadline.verification.tables.labels import Label, extract_label_terms, parse_phrase
from leadline.verification.tables.terminology import FORMULAS, Formula

MAX_QUESTION_CHARACTERS = 1000
_MAX_RANGE_YEARS = 30


class TableOperation(StrEnum):
    LOOKUP = "lookup"
    CHANGE = "change"
    PERCENT_CHANGE = "percent_change"
    RATIO = "ratio"
    SHARE = "share"
    AVERAGE = "average"
    SUM = "sum"
    MAXIMUM = "maximum"
    MINIMUM = "minimum"
    COUNT = "count"
    FILTER = "filter"


CHANGE_OPERATIONS = TableOperation.CHANGE, TableOperation.PERCENT_CHANGE
EXTREME_OPERATIONS = TableOperation.MAXIMUM, TableOperation.MINIMUM
QUOTIENT_OPERATIONS = TableOperation.RATIO, TableOperation.SHARE
TOTAL_OPERATIONS = TableOperation.SUM, TableOperation.AVERAGE
RISE_WORDS = r"increas\w+|grow\w*|grew|ris(?:e|es|en|ing)|rose|up|climb\w*|higher|more"
FALL_WORDS = (
    r"decreas\w+|declin\w+|f[ae]ll(?:s|en)?|drop\w*|down|reduc\w+|shr[aiu]nk|lower|less|fewer"
)
CHANGE_WORDS = (
    r"chang(?:e|es|ed)|variance|differ\w*|increas\w+|decreas\w+|grow\w*|grew|ris(?:e|en)|rose|f[ae]ll(?:en)?|climb\w*|shr[aiu]nk"
    r"|declin\w+|drop\w*|(?:higher|lower|more|less)(?=\b.*\b(?:than|compared)\b)|up(?! to)|down"
)
_PERCENT_WORDS = r"(?:percent(?:age)?(?! points?)|per cent|%|rate)"
_CHANGE_FILLER = r"year[ -]o(?:n|ver)[ -]year|between|over|absolute|nominal|respective"
# The first operation whose pattern occurs is the question's; its words are then removed.
_OPERATION_PATTERNS = {
    operation: re.compile(rf"(?<!\w)(?:{pattern})(?!\w)", re.I)
    for operation, pattern in {
        TableOperation.MAXIMUM: r"highest|largest|greatest|biggest|(?<!at )most(?! recent)|maximum"
        r"|(?:higher|larger|greater|bigger)(?!.*\bthan\b)",
        TableOperation.MINIMUM: r"lowest|smallest|(?<!at )least|fewest|minimum"
        r"|(?:lower|smaller)(?!.*\bthan\b)",
        TableOperation.PERCENT_CHANGE: rf"{_PERCENT_WORDS}(?: of)? (?:{CHANGE_WORDS})|growth rate"
        rf"|what {_PERCENT_WORDS}(?= did)|(?:in|as a) percent(?:age)?(?: terms)?(?=\W*$)",
        TableOperation.CHANGE: rf"(?:net )?(?:{CHANGE_WORDS})",
        TableOperation.RATIO: r"ratio",
        TableOperation.SHARE: r"(?:expressed )?as a (?:percent(?:age)?|%|share|proportion)"
        r"|(?:percent(?:age)?|proportion|fraction|(?<=what )share)(?= of| \()",
        TableOperation.AVERAGE: r"(?<!weighted.)average|mean",
        TableOperation.SUM: r"sum|combined|together|altogether|(?:in )?total(?:l?ed)?",
        TableOperation.COUNT: r"how many|number of|count of",
    }.items()
}
_CHANGE = re.compile(rf"\b(?:{CHANGE_WORDS}|{_CHANGE_FILLER})\b", re.I)
_REPORT_NAME = re.compile(r"(?:((?:FY ?)?\d{4}) )?\b(?:(?:form )?10-[KQ]|annual report)\b", re.I)
_FORMULA_WORDS = "less minus plus divided defined taken using cash"
_COMPARED = re.compile(r"\b(?:(?:as )?compared?(?: to| with)?|versus|vs)\b", re.I)
_YEAR_COUNT = re.compile(r"\b(?:over|for|across|in) the (\w+)[ -]years?(?: period)?\b", re.I)
_YEAR_RANGE = re.compile(r"\d{4}\s*(?:to|through|[-–])\s*(?:fiscal |FY ?)?\d{4}", re.I)
_WHICH = re.compile(r"\b(?:which|who)\b|\bwhat (?!(?:is|was|are|were|s)\b)", re.I)
_COMPARISON = re.compile(
    r"\b(?:(?:more|greater|higher|larger|less|fewer|lower|smaller) than|exceed\w*|over|above|under"
    r"|below|at least|at most|in excess of)\s*$",
    re.I,
)


@dataclass(frozen=True, slots=True)
class TableQuestion:
    """An `operation` on what `text` names.

    `text` lacks the operation's words and the `threshold` of a filter. `asks_for_label` is true
    for "which year" or "which order", whose answer is a label and not a figure.
    """

    operation: TableOperation
    text: str
    phrase: Label
    threshold: Quantity | None = None
    asks_for_label: bool = False
    formula: Formula | None = None

    @property
    def periods(self) -> tuple[Period, ...]:
        """The periods named, with every year of a range where the operation spans them."""
        periods = self.phrase.periods
        is_pairwise = self.operation in CHANGE_OPERATIONS
        if is_pairwise or len(periods) != 2 or not _YEAR_RANGE.search(self.text):
            return periods
        first, last = sorted(period.year or 0 for period in periods)
        if last - first > _MAX_RANGE_YEARS:
            return periods
        years = sorted(range(first, last + 1), reverse=periods[0].year == last)
        return tuple(Period(DatePrecision.YEAR, year) for year in years)


def parse_questions(text: str) -> list[TableQuestion]:
    """Return the readings of `text`: a lookup first, since a label may contain "average"."""
    text = _remove_report_name(" ".join(mask_year_count(text).split()))
    asks_for_label = bool(_WHICH.search(text))
    is_which = bool(re.match(r"(?:\w+ )?which\b", text, re.I))
    readings = [TableQuestion(TableOperation.LOOKUP, text, parse_phrase(text), None, is_which)]
    text, threshold = remove_threshold(text)
    for operation, pattern in _OPERATION_PATTERNS.items():
        if pattern.search(text) and not _is_implied(operation, readings, text):
            remainder = pattern.sub(" | " if operation is TableOperation.SHARE else " ", text)
            if operation in CHANGE_OPERATIONS:
                remainder = remove_change_words(remainder)
            phrase = parse_phrase(re.sub(r"(?i)\bbetween\b", " ", remainder))
            readings.append(TableQuestion(operation, remainder, phrase, threshold, asks_for_label))
    if threshold and asks_for_label:
        readings.append(
            TableQuestion(TableOperation.FILTER, text, parse_phrase(text), threshold, True)
        )
    if formula := next(filter(None, (_apply_formula(text, item) for item in FORMULAS)), None):
        readings.append(formula)
    return readings


def mask_year_count(text: str) -> str:
    """Blank "over the 3 years" if `text` also names these years, so that 3 is not a figure."""
    if (match := _YEAR_COUNT.search(text)) is None:
        return text
    periods = TableQuestion(TableOperation.SUM, text, parse_phrase(text)).periods
    if extract_label_terms(match[1]) != {str(len(periods))}:
        return text
    return text[: match.start()] + " " * len(match[0]) + text[match.end() :]


def _remove_report_name(text: str) -> str:
    """Remove "2020 10-K", keeping its year only if `text` has no other."""
    remainder = _REPORT_NAME.sub(" ", text)
    return remainder if parse_phrase(remainder).periods else _REPORT_NAME.sub(r"\1 ", text)


def _apply_formula(text: str, formula: Formula) -> TableQuestion | None:
    """Read a named measure as its formula. The rest of `text` qualifies both operands."""
    remainder, count = re.subn(rf"(?i)\b(?:{formula.name})\b", " ", text)
    if not count:
        return None
    # The question may repeat the definition.
    definition = extract_label_terms(" ".join((*formula.operands, _FORMULA_WORDS)))
    qualifier = re.sub(
        r"[^\W\d]+",
        lambda m: "" if frozenset() < extract_label_terms(m[0]) <= definition else m[0],
        remainder,
    )
    text = " | ".join(f"{qualifier} {operand}" for operand in formula.operands)
    return TableQuestion(
        TableOperation(formula.operation), text, parse_phrase(text), formula=formula
    )


def _is_implied(operation: TableOperation, readings: list[TableQuestion], text: str) -> bool:
    """Return whether the words of `operation` belong to another reading, or only to a label."""
    previous = {reading.operation for reading in readings}
    if operation is TableOperation.SUM:
        return "respectively" in text or not previous <= {TableOperation.LOOKUP}
    return operation is TableOperation.CHANGE and TableOperation.PERCENT_CHANGE in previous


def scale_threshold(threshold: Quantity, quantities: Iterable[Quantity]) -> tuple[Quantity, bool]:
    """Put `threshold` in the scale of `quantities`. Also return whether that scale is a guess."""
    largest = max(quantities, key=lambda quantity: abs(quantity.value), default=threshold)
    if threshold.scale == 1 < largest.scale and threshold.value < largest.scale:
        return replace(threshold, value=threshold.value * largest.scale), True
    if largest.scale == 1 < threshold.scale and abs(largest.value) * 100 < threshold.value:
        return replace(threshold, value=threshold.value / threshold.scale), True
    return threshold, False


def find_extreme_word(text: str) -> tuple[TableOperation, int, int] | None:
    """Return the operation, start and end of a word such as "highest" in `text`."""
    for operation in EXTREME_OPERATIONS:
        if match := _OPERATION_PATTERNS[operation].search(text):
            return operation, match.start(), match.end()
    return None


def remove_change_words(text: str) -> str:
    return _COMPARED.sub("than", _CHANGE.sub(" ", text))


def is_within_bound(quantity: Quantity, threshold: Quantity) -> bool:
    value, limit = quantity.base_value, threshold.base_value
    match threshold.bound:
        case Bound.AT_LEAST:
            return value >= limit
        case Bound.MORE_THAN:
            return value > limit
        case Bound.AT_MOST:
            return value <= limit
    return value < limit


def remove_threshold(text: str) -> tuple[str, Quantity | None]:
    for quantity in find_quantities(text):
        if quantity.bound and (comparison := _COMPARISON.search(text, 0, quantity.start)):
            return f"{text[: comparison.start()]} {text[quantity.end :]}", quantity
    return text, None
