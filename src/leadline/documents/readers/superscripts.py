"""Write superscripts and subscripts as plain text, apart from the numbers beside them.

A reader wraps each run with `mark_superscript` or `mark_subscript`, then calls `resolve_scripts`
on the paragraph, since one exponent can span several runs and its form depends on its neighbors.
"""

import re

# Unicode reserves these noncharacters for internal use.
_SUPER_START, _SUPER_END, _SUB_START, _SUB_END = "\ufdd0\ufdd1\ufdd2\ufdd3"
_DELIMITERS = re.compile("[\ufdd0-\ufdd3]")
_SCRIPT = re.compile("([\ufdd0\ufdd2])([^\ufdd0-\ufdd3]*+)[\ufdd1\ufdd3]")
_DENOMINATOR = re.compile(r"[/⁄]\ufdd2?\d")
# These are not read as digits or exponents: "[1]", "(a)", "†", "®", and words.
_SELF_DELIMITED = re.compile(r"(?:\[[^\]]*+\]|\(\w{1,2}\)|[^\w+−-])++|[^\W\d]{4}.*")
_ORDINAL_SUFFIX = re.compile(r"st|nd|rd|th|er|re|ère|[eè]me|nde|me|lle|[ºª]", re.I)
_SHORT_ORDINAL = re.compile(r"(?:(?<![\d$€£,.])\d\d?|[IVXNn])\Z")
_SINGLE_TERM = re.compile(r"[-+−–]?[\w.,*†‡]*+[-+−]?|\d++(?:(?:, ?|[-–])\d++)++|\([^()]*+\)")
_MAX_SCRIPT_CHARACTERS = 24


def mark_superscript(text: str) -> str:
    return f"{_SUPER_START}{text}{_SUPER_END}" if text else ""


def mark_subscript(text: str) -> str:
    return f"{_SUB_START}{text}{_SUB_END}" if text else ""


def resolve_scripts(text: str) -> str:
    """Replace the marked runs of `text`: "10^-6", "$740^3,4", "2^(n+1)", but "1st" and "H2O"."""
    if _SUPER_START not in text and _SUB_START not in text:
        return text
    text = text.replace(_SUPER_END + _SUPER_START, "").replace(_SUB_END + _SUB_START, "")
    return _DELIMITERS.sub("", _SCRIPT.sub(_format_script, text))


def _format_script(match: re.Match[str]) -> str:
    script = match[2].strip()
    if not script:
        return match[2]
    leading, _, trailing = match[2].partition(script)
    before = _DELIMITERS.sub("", match.string[max(match.start() - 5, 0) : match.start()])
    after = match.string[match.end() : match.end() + 1]
    if match[1] == _SUB_START:
        prefix = "_" if before[-1:].isdigit() and script[0].isdigit() else ""
    elif script.isdigit() and _DENOMINATOR.match(match.string, match.end()):
        prefix = " "  # It is the numerator of a fraction, as in "5 1/2".
    elif _ORDINAL_SUFFIX.fullmatch(script) or (script in "eo" and _SHORT_ORDINAL.search(before)):
        prefix = ""
    elif len(script) > _MAX_SCRIPT_CHARACTERS or _SELF_DELIMITED.fullmatch(script):
        prefix = " " if before[-1:].isdigit() and script[0].isalnum() else ""
    else:
        prefix = "^"
        script = script if _SINGLE_TERM.fullmatch(script) else f"({script})"
    is_joined = after.isdigit() or (prefix == "^" and after.isascii() and after.isalpha())
    return leading + prefix + script + (trailing or " " * (is_joined and script[-1].isalnum()))
