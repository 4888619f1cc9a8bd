"""Classify the text of a table cell as an amount, a period, a unit or a name."""

import re

from leadline.core.table_units import find_unit, parse_scale
from leadline.documents.readers.table_grid import TableRow

_AMOUNT = re.compile(
    r"""\W*+(?:(?:US|[ACS]|HK|NT)\$|(?:USD|EUR|GBP|CHF|RMB|SEK)[ ]?)?\W*+\d[\d\W]*+
        (?:(?:[kKmMx]|bn|bps|pts?|ppts?|million|billion|[CD]r|USD|EUR|GBP|CHF)\W*+)?
      | =.+""",
    re.X,
)
_PLACEHOLDER = re.compile(
    r"[$€£( ]*+(?:[-–—−]++|n[/.]?[am]\.?|nil|none|#[a-z/0]+[!?]?)[ %)]*+", re.I
)
_PERIOD = re.compile(
    r"""(?:FY|[QH][1-4]|[1-4]Q)?[ ]?(?:19|20)\d\d(?:[ ]?[-/–][ ]?(?:\d\d){1,2}(?:-\d\d)?)?
        (?:[ ]?(?:\(\d\)|\^\d|[*%$€£]))*
      | (?:FY?|[QH][1-4])[ ]?\d{0,2}
      | \d\d?[./]\d\d?[./](?:\d\d){1,2}""",
    re.X,
)
_PERIOD_PHRASE = re.compile(
    r"""\b(?:(?:19|20)\d\d|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[ ]\d\d?
        |\d\d?[ ](?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*
        |end(?:ed|ing)|fiscal|as[ ](?:of|at))\b""",
    re.I | re.X,
)
# The words that may surround a unit, as in "(All amounts in millions, unaudited)".
_NOTE_WORDS = re.compile(
    r"""(?:\W|all|amounts?|figures|values|numbers|tabular|expressed|stated|are|in|of|and
        |unaudited|u\.?s|nt|dollars?|euros?|(?-i:[A-Z]{3}\b))*+""",
    re.I | re.X,
)


def is_period(text: str) -> bool:
    return bool(_PERIOD.fullmatch(text))


def mentions_period(text: str) -> bool:
    return is_period(text) or bool(_PERIOD_PHRASE.search(text))


def is_amount(text: str) -> bool:
    """Return whether `text` is a number or a formula, other than a period or a unit like $000."""
    text = text.partition(" [Comment: ")[0]
    if not _AMOUNT.fullmatch(text) or is_period(text):
        return False
    return "000" not in text or parse_scale(find_unit(text)) == 1


def is_value(text: str) -> bool:
    """Return whether `text` is an amount or stands for a missing one."""
    return is_amount(text) or bool(_PLACEHOLDER.fullmatch(text))


def is_name_row(row: TableRow) -> bool:
    """Return whether the cells of `row` can be column names."""
    return not any(map(is_value, row.values()))


def is_unit_note(text: str) -> bool:
    """Return whether `text` states a scale and little else."""
    unit = find_unit(text) or ""
    return parse_scale(unit) > 1 and bool(_NOTE_WORDS.fullmatch(text.replace(unit, "")))
