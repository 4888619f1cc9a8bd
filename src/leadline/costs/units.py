"""Validate numeric parameters and format quantities with their units."""

from math import floor, log10

from leadline.core.errors import InputError

MAX_TOKENS = 2**40


def require_between(
    name: str, value: float | None, minimum: float, maximum: float, *, integer: bool = False
) -> None:
    """Raise InputError unless parameter `name` is None or within the bounds. NaN is rejected."""
    if value is None or (minimum <= value <= maximum and not (integer and value % 1)):
        return
    kind = "an integer" if integer else "a number"
    raise InputError(f"`{name}` must be {kind} from {minimum:,} to {maximum:,}, got {value}.")


def format_significant(value: float) -> str:
    """Format `value` to three significant digits, without exponent or rounded integer digits."""
    decimals = max(0, 2 - floor(log10(value))) if value > 0 else 0
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def _format_scaled(value: float, step: int, units: tuple[str, ...]) -> str:
    power = 0
    while value >= step ** (power + 1) and power + 1 < len(units):
        power += 1
    return format_significant(value / step**power) + units[power]


def format_bytes(count: float) -> str:
    return _format_scaled(count, 1024, (" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"))


def format_flops(count: float) -> str:
    return _format_scaled(count, 1000, ("", " k", " M", " G", " T", " P", " E", " Z", " Y"))


def format_large_number(count: float) -> str:
    return _format_scaled(count, 1000, ("", " thousand", " million", " billion", " trillion"))


def format_seconds(seconds: float) -> str:
    if seconds < 1:
        return f"{format_significant(round(seconds * 1000, 1))} ms"
    return _format_scaled(seconds, 60, (" s", " min", " h"))


def format_usd(usd: float, decimals: int = 2, *, compact: bool = False) -> str:
    """Format `usd` to `decimals` decimals, or more if needed for two significant digits.

    `compact` bounds the width for tables: no cents from $1,000 up, and at most 8 decimals.
    """
    if compact and usd >= 1000:
        return f"${usd:,.0f}"
    needed_decimals = 1 - int(f"{usd:e}".partition("e")[2]) if 0 < usd < 1 else 0
    return f"${usd:,.{max(decimals, min(needed_decimals, 8) if compact else needed_decimals)}f}"
