"""The names that statements and analysts give to one line item, and the standard formulas."""

import re
from typing import NamedTuple


class Formula(NamedTuple):
    """A measure whose `name` is a pattern, and whose `operation` is a TableOperation's value.

    With `has_outflow`, one operand is a payment, which statements print as a negative amount.
    """

    name: str
    operation: str
    operands: tuple[str, str]
    has_outflow: bool = False


_REVENUE = "total revenue"
_CURRENT_ITEMS = "total current assets", "total current liabilities"
FORMULAS = (
    Formula("gross (?:profit )?margin", "share", ("gross profit", _REVENUE)),
    Formula("operating (?:profit |income )?margin", "share", ("operating income", _REVENUE)),
    Formula("(?:net (?:profit |income )?|profit )margin", "share", ("net income", _REVENUE)),
    Formula("(?:dividend )?payout ratio", "share", ("dividends paid", "net income"), True),
    Formula("current ratio", "ratio", _CURRENT_ITEMS),
    Formula("(?:net )?working capital", "change", _CURRENT_ITEMS),
    Formula("free cash flow|FCF", "change", ("operating cash flow", "capex"), True),
    Formula("EBITDA", "sum", ("operating income", "depreciation and amortization")),
)
# Accounting terms that name one line item. The sign of a profit or loss is checked separately.
_EQUIVALENT_PHRASES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\bU\.S\.(?:A\.)?|\bUSA?\b|(?i:\bunited states\b)", " usa "),
        (r"\bU\.K\.|(?i:\bunited kingdom\b)", " uk "),
        (r"(?i)\bnon[\s-]+(?=[a-z])", "non"),
        (r"(?i)\b(?:net\s+)?(?:revenues?|sales)\b(?!\s+(?:and|&)\s+marketing)", "revenue"),
        (r"(?i)\bincome\s+tax", "tax"),
        (r"(?i)\bprovision for taxes|\btax provision", "tax expense"),
        (r"(?i)\bpre-?tax (?=income|profit|earnings)", "before tax "),
        (r"(?i)\bnet (?=cash (?!and\b)|(?:income|earnings|loss)(?: \(\w+\))? per\b)", ""),
        (
            r"(?i)\b(?:trade )?accounts (?=receivable|payable)|\btrade (?=receivable|payable)",
            "trade ",
        ),
        (r"(?i)\b(?:share|stock)holders?['’]?s? (?=equity)", ""),
        (r"(?i)\bshare-based", "stock-based"),
        (r"(?i)(?<=property),? plant,?(?= (?:and|&) equipment)", ""),
        (r"(?i)\bEPS\b", "income per share"),
        (r"(?i)\bR\s?&\s?D\b", "research development"),
        (r"(?i)\bSG\s?&\s?A\b", "selling general administrative"),
        (r"(?i)\bG\s?&\s?A\b", "general administrative"),
        (r"(?i)\bPP\s?&\s?E\b", "property equipment"),
        (r"(?i)\bD\s?&\s?A\b", "depreciation amortization"),
        (r"(?i)\bCOGS\b|\bcost of goods sold\b", "cost revenue"),
        (r"(?i)\bopex\b", "operating expenses"),
        (r"(?i)\btop[ -]line\b", "revenue"),
        (r"(?i)\bbottom[ -]line\b", "net income"),
        (
            r"(?i)\b(?:(?:share|stock) (?:buyback|repurchase)s?|buybacks?)\b",
            "repurchases common stock",
        ),
        (
            r"(?i)\bcapex\b|\b(?:purchases?|payments for (?:the )?acquisition) of "
            r"property and equipment",
            "capital expenditure",
        ),
        (r"(?i)\bpayments? (?:for|of) dividends(?: and dividend equivalents)?", "dividends paid"),
        (r"(?i)\bpaid\b(?!-in)", "pay"),
        (r"(?i)\b(?:(?:fiscal|financial)\s+)?years?\s+end(?:ed|ing)\b|\bfinancial years?\b", " "),
        (r"(?i)\b(?:profits?|earnings|loss(?:es)?)\b", "income"),
        (r"(?i)\bshareholder", "stockholder"),
        (r"(?i)\b(?:provided|generated)\s+(?:by|from)\b|\bused\s+(?:in|for|by)\b", "flow"),
        (r"(?i)(?<=activities )(?:used|provided|generated)\b|\bcash\W+flows?\b", "flow"),
        (r"(?i)%|\bper\s?cent(?:age)?s?\b", " percent "),
        (r"(?<=\d),(?=\d{3})", ""),
    )
]


def normalize_terminology(text: str) -> str:
    for pattern, replacement in _EQUIVALENT_PHRASES:
        text = pattern.sub(replacement, text)
    return text
