"""The line items that financial statements print for an analyst's term or ratio."""

import re
from functools import cache

_COSTS = "cost of sales, cost of revenue, cost of goods sold"
_CAPEX = "capital expenditures, purchases of property, plant and equipment"
_CASH_FLOW = "cash provided by operating activities"
_DEPRECIATION = "depreciation and amortization"
_REVENUE = "total revenues, net sales"
# Keys are regular expressions for whole words. Those with a capital letter are case-sensitive.
_LINE_ITEMS = {
    r"cogs|cost of goods sold": _COSTS,
    r"capex|capital (?:expenditures?|spending|intensity)": _CAPEX,
    r"opex": "total operating expenses",
    r"sg&a|SGA": "selling, general and administrative",
    r"g&a": "general and administrative",
    r"r&d": "research and development",
    r"d&a": _DEPRECIATION,
    r"pp&e|ppne|net ppe|fixed assets?": "property, plant and equipment, net",
    r"ebit|operating (?:profit|margins?)": "operating income, income from operations",
    r"ebitda": f"operating income, {_DEPRECIATION}",
    r"ebt|pre-?tax (?:income|profit|earnings)": "income before income taxes",
    r"eps": "earnings per share",
    r"fcf|free cash ?flows?": f"{_CASH_FLOW}, {_CAPEX}",
    r"ocf|operating cash ?flows?|cash (?:flows? )?from operations": _CASH_FLOW,
    r"top[- ]line": _REVENUE,
    r"bottom[- ]line|net (?:profit|earnings)": "net income",
    r"net (?:profit )?margins?": f"net income, {_REVENUE}",
    r"gross (?:profit|margins?)": "gross profit, gross margin, cost of sales",
    r"(?:share|stock) buy-?backs?|buybacks?": "repurchases of common stock",
    r"SBC": "share-based compensation, stock-based compensation",
    r"a/r|trade debtors": "accounts receivable",
    r"a/p|trade creditors": "accounts payable",
    r"dso|days sales outstanding": f"accounts receivable, {_REVENUE}",
    r"days payables? outstanding": f"accounts payable, {_COSTS}",
    r"dio|days inventory outstanding|inventory turnover": f"inventories, {_COSTS}",
    r"cash conversion cycle": "inventories, accounts receivable, accounts payable, cost of sales",
    r"(?:current|quick|acid[- ]test) ratio|working capital": (
        "total current assets, total current liabilities"
    ),
    r"ROA|return on assets": "net income, total assets",
    r"ROE|return on equity": "net income, total shareholders' equity, stockholders' equity",
    r"asset turnover": f"total assets, {_REVENUE}",
    r"d/e|debt[- ]to[- ]equity": "long-term debt, total shareholders' equity, stockholders' equity",
    r"interest coverage": "operating income, interest expense",
    r"payout ratio": "dividends paid, net income",
    r"p&l|income statement": "statements of operations, statements of income",
    r"statement of financial position": "balance sheets",
    r"headcount|FTEs?|(?:how many|number of) employees": "full-time employees",
}


def add_line_items(query: str) -> str:
    """Return `query` with the line items in parentheses after the first use of each term."""
    unused = dict(enumerate(_LINE_ITEMS.values(), 1))

    def expand_term(match: re.Match[str]) -> str:
        line_items = unused.pop(match.lastindex or 0, None)
        return f"{match[0]} ({line_items})" if line_items else match[0]

    return _compile_terms().sub(expand_term, query)


@cache
def _compile_terms() -> re.Pattern[str]:
    groups = (re.sub(r"\b[A-Z]{3}", r"(?-i:\g<0>)", pattern) for pattern in _LINE_ITEMS)
    return re.compile(rf"\b(?:{'|'.join(f'({group})' for group in groups)})\b", re.IGNORECASE)
