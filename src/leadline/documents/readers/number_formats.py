"""Format numbers as Office displays them: cell values and list markers. Dates are ISO 8601."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache, partial
from operator import eq, ge, gt, le, lt, ne

CellFormatter = Callable[[str], str]

BUILTIN_FORMATS = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    12: "# ?/?",
    13: "# ??/??",
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
    **dict.fromkeys((14, 15, 16, 17, *range(27, 32), 36, *range(50, 59)), "yyyy-mm-dd"),
    **dict.fromkeys((18, 19, 20, 21, 32, 33, 34, 35, 45, 47), "h:mm"),
    22: "yyyy-mm-dd h:mm",
    46: "[h]:mm",
}

_TOKEN = re.compile(
    r'"[^"]*"|\\.|[_*].|\[[^\]]*\]|General|[#0?][#0?,]*(?:\.[#0?]*,*)?|\.[#0?]+|.', re.I
)
_NUMBER = re.compile(r"\.?[#0?]|General", re.I)
_CONDITION = re.compile(r"\[(<=?|>=?|<>|=) *(-?[0-9]+(?:\.[0-9]+)?)\]")
# The bound is the first argument, so each operator is reversed.
_COMPARISONS = {"<": gt, "<=": ge, ">": lt, ">=": le, "=": eq, "<>": ne}
_DECIMAL_CONTEXT = Context(prec=400, rounding=ROUND_HALF_UP)
_SECONDS_PER_DAY = 86_400


@lru_cache(maxsize=1024)
def compile_formatter(code: str, *, starts_in_1904: bool = False) -> CellFormatter:
    """Compile a format code into a function from the stored value to the displayed text."""
    tokens = _TOKEN.findall(code[:255])
    sections: list[list[str]] = [[]]
    for token in tokens:
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    if any(map(_CONDITION.fullmatch, tokens)):
        choices = [(_compile_condition(x), _compile_section(x, starts_in_1904)) for x in sections]
        return partial(_try_format, partial(_format_conditional, choices))
    positive, negative, zero = (*sections, [], [])[:3]
    format_positive = format_negative = format_zero = _compile_section(positive, starts_in_1904)
    # A section that differs only in color, or shows nothing, would lose the sign or the value.
    if _strip_styling(negative) not in ("", _strip_styling(positive)) and "@" not in negative:
        format_negative = partial(_format_unsigned, _compile_section(negative, starts_in_1904))
    if _strip_styling(zero) and "@" not in zero:
        format_zero = _compile_section(zero, starts_in_1904)
    if format_positive is format_negative is format_zero:
        return format_positive
    return partial(_format_by_sign, format_positive, format_negative, format_zero)


def _strip_styling(tokens: list[str]) -> str:
    """Return the digit placeholders and literal characters of a section."""
    return re.sub(r"[#0?,.]+", "0", "".join(map(_parse_literal, tokens))).replace(" ", "")


def _format_unsigned(format_value: CellFormatter, raw_value: str) -> str:
    return format_value(raw_value.removeprefix("-"))


def _format_by_sign(
    positive: CellFormatter, negative: CellFormatter, zero: CellFormatter, raw_value: str
) -> str:
    if not raw_value.strip("-0."):
        return zero("0")
    return negative(raw_value) if raw_value[0] == "-" else positive(raw_value)


def _compile_condition(tokens: list[str]) -> Callable[[float], bool]:
    for match in filter(None, map(_CONDITION.fullmatch, tokens)):
        return partial(_COMPARISONS[match[1]], float(match[2]))
    return lambda _: True


def _format_conditional(
    choices: list[tuple[Callable[[float], bool], CellFormatter]], raw_value: str
) -> str:
    matching = (formatter for predicate, formatter in choices if predicate(float(raw_value)))
    return next(matching, format_general)(raw_value)


def _compile_section(tokens: list[str], starts_in_1904: bool) -> CellFormatter:
    letters = {token.lower() for token in tokens}
    if any(re.fullmatch(r"\[(?:h+|m+|s+)\]", token) for token in letters):
        return partial(_try_format, _format_duration)
    if letters & set("ymdhs"):
        has_time = bool(letters & set("hs"))
        has_date = bool(letters & set("yd")) or not has_time
        return partial(_try_format, partial(_format_datetime, has_date, has_time, starts_in_1904))
    digits = [index for index, token in enumerate(tokens) if _NUMBER.match(token)]
    if not digits or (all(set(tokens[index]) == {"?"} for index in digits) and "/" not in tokens):
        # A section such as `"-"??` shows only its literal text.
        text = "".join(_parse_literal(x) for x in tokens if not _NUMBER.match(x)).strip()
        return partial(_format_literal, text) if text and "@" not in tokens else format_general
    if [token.lower() for token in tokens] == ["general"]:
        return format_general
    before, after = tokens[: digits[0]], tokens[digits[-1] + 1 :]
    format_value = _compile_digits(tokens[digits[0] : digits[-1] + 1], tokens.count("%"))
    prefix, suffix = ("".join(map(_parse_literal, part)) for part in (before, after))
    return partial(_try_format, partial(_format_with_affixes, prefix, format_value, suffix))


def _format_literal(text: str, _: str) -> str:
    return text


def _compile_digits(tokens: list[str], percent_signs: int) -> CellFormatter:
    """Compile the part of a section from its first digit placeholder to its last."""
    code = "".join(tokens)
    if len(tokens) == 1:
        return format_general if code.isalpha() else _compile_fixed_point(code, percent_signs)
    if match := re.fullmatch(r"0(?:\.(0+))?[Ee]\+0+", code):
        decimals = len(match[1] or "")
        return lambda raw_value: f"{float(raw_value):.{decimals}E}"
    if match := re.fullmatch(r"[#0]\\? \?+/(\?+)", code):
        return partial(_format_fraction, 10 ** len(match[1]) - 1)
    if re.search(r"[Ee][-+]|General|/|(?<!\\)\.[#0?]", code, re.I):
        return format_general
    return partial(_format_digit_groups, tokens)


def _format_fraction(max_denominator: int, raw_value: str) -> str:
    value = Fraction(float(raw_value)).limit_denominator(max_denominator)
    whole, part = divmod(abs(value), 1)
    return "-" * (value < 0) + (" ".join(str(x) for x in (whole, part) if x) or "0")


def _format_digit_groups(tokens: list[str], raw_value: str) -> str:
    """Fill a template such as 000-00-0000 from the right. Its first group takes any excess."""
    number = round(float(raw_value))
    digits, parts = str(abs(number)), []
    for index, token in reversed(list(enumerate(tokens))):
        if _NUMBER.match(token):
            split = max(len(digits) - len(token), 0) if index else 0
            digits, group = digits[:split], digits[split:]
            parts.append(group.zfill(token.count("0")))
        else:
            parts.append(_parse_literal(token))
    return "-" * (number < 0) + "".join(reversed(parts))


def _format_with_affixes(
    prefix: str, format_value: CellFormatter, suffix: str, raw_value: str
) -> str:
    text = format_value(raw_value)
    return "-" * text.startswith("-") + f"{prefix}{text.removeprefix('-')}{suffix}".strip()


def format_general(raw_value: str) -> str:
    """Round to Excel's 15 digits, which removes floating-point error (0.30000000000000004)."""
    if len(raw_value) < 16 and "E" not in raw_value and not raw_value.endswith(".0"):
        return raw_value
    if raw_value.isdigit():
        return raw_value
    return _try_format(lambda text: f"{float(text):.15g}", raw_value)


def _try_format(format_value: CellFormatter, raw_value: str) -> str:
    try:
        return format_value(raw_value)
    except ValueError, ArithmeticError:
        return raw_value


def _parse_literal(token: str) -> str:
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token.strip('"').removeprefix("\\")


def _compile_fixed_point(digits: str, percent_signs: int) -> CellFormatter:
    # Each trailing comma divides by 1,000.
    pattern = digits.rstrip(",")
    shift = 2 * percent_signs - 3 * (len(digits) - len(pattern))
    integer_part, _, fraction = pattern.partition(".")
    step = Decimal(1).scaleb(-len(fraction))
    optional_decimals = len(fraction) - fraction.count("0")
    width = integer_part.count("0") + bool(fraction) + len(fraction)
    layout = ",f" if "," in integer_part else f"0{width}f" if width else "f"

    def format_value(raw_value: str) -> str:
        amount = Decimal(format_general(raw_value)).scaleb(shift)
        amount = amount.quantize(step, context=_DECIMAL_CONTEXT)
        text = format(abs(amount), layout)
        if optional_decimals:
            text = (text[:-optional_decimals] + text[-optional_decimals:].rstrip("0")).rstrip(".")
        return f"-{text}" if amount < 0 else text

    return format_value


def _format_datetime(has_date: bool, has_time: bool, starts_in_1904: bool, raw_value: str) -> str:
    days = float(raw_value)
    # Excel treats 1900 as a leap year.
    epoch = datetime(1904, 1, 1) if starts_in_1904 else datetime(1899, 12, 30 + (days < 60))
    timestamp = (epoch + timedelta(seconds=round(days * _SECONDS_PER_DAY))).isoformat(" ")
    date, time = timestamp[:10], timestamp[11:].removesuffix(":00")
    return f"{date} {time}" if has_date and has_time else date if has_date else time


def _format_duration(raw_value: str) -> str:
    minutes, seconds = divmod(round(abs(float(raw_value)) * _SECONDS_PER_DAY), 60)
    return f"{'-' if raw_value[0] == '-' else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"


_CHINESE_DIGITS = "〇一二三四五六七八九"
_CHINESE_STYLES = ("chineseCounting", "japaneseCounting", "taiwaneseCounting")


def format_list_number(number: int, style: str) -> str:
    """Format a list item's `number` in Word's format `style`, or as digits if it is unknown."""
    if style in ("none", "bullet"):
        return ""
    if not 0 < number < 4000:
        return str(number)
    if style in ("lowerLetter", "upperLetter"):
        text = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    elif style in ("lowerRoman", "upperRoman"):
        from leadline.text.numerals import format_roman  # Lazy: workbooks do not need it.

        text = format_roman(number)
    else:
        return _format_small_number(number, style) if number < 100 else str(number)
    return text.upper() if style.startswith("upper") else text


def _format_small_number(number: int, style: str) -> str:
    tens, units = divmod(number, 10)
    if style == "decimalZero":
        return f"{number:02}"
    if style == "ordinal":
        return f"{number}{'th' if tens == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(units, 'th')}"
    if style.startswith(_CHINESE_STYLES):
        lead = (_CHINESE_DIGITS[tens] if tens > 1 else "") + ("十" if tens else "")
        return lead + (_CHINESE_DIGITS[units] if units else "")
    if style not in ("cardinalText", "ordinalText"):
        return str(number)
    from leadline.text.numerals import format_number_word

    return format_number_word(number, ordinal=style == "ordinalText").capitalize()
