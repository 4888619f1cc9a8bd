"""Compare one claimed quantity with one stated quantity."""

from dataclasses import replace
from decimal import Decimal

from leadline.text.quantities import Bound, Quantity
from leadline.text.units import are_units_convertible

STRICT_BOUNDS = Bound.MORE_THAN, Bound.LESS_THAN
_LOWER_BOUNDS = Bound.AT_LEAST, Bound.MORE_THAN
_UPPER_BOUNDS = Bound.AT_MOST, Bound.LESS_THAN
_MAX_BOUND_DISTANCE = Decimal("0.1")


def get_magnitude(quantity: Quantity) -> Quantity:
    return replace(quantity, value=abs(quantity.value))


def has_equal_magnitude(claimed: Quantity, stated: Quantity) -> bool:
    """Return whether `claimed` is `stated`, rounded or converted, whatever their signs.

    A claim without a unit takes that of `stated`. "More than 400" also stands for 412.
    """
    claimed, stated = get_magnitude(claimed), get_magnitude(stated)
    if claimed.unit is None:
        stated = replace(stated, unit=None)
    if not are_units_convertible(claimed.unit, stated.unit):
        return False
    value, actual = claimed.base_value, stated.base_value
    if claimed.bound in STRICT_BOUNDS and stated.bound is None and value != actual:
        distance = actual - value if claimed.bound is Bound.MORE_THAN else value - actual
        return 0 < distance <= _MAX_BOUND_DISTANCE * value
    if value == actual:
        return True
    # "1 week" is not a rounding of "8 days".
    return (claimed.unit == stated.unit or claimed.value == value) and claimed.is_rounding_of(
        actual
    )


def is_equal_if_scaled(claimed: Quantity, stated: Quantity) -> bool:
    """Return whether `claimed` has a scale, and `stated` would equal it if it had one."""
    scaled = (replace(stated, value=stated.value * 1000**power) for power in (1, 2, 3))
    is_unscaled = stated.scale == 1 < claimed.scale
    return is_unscaled and any(has_equal_magnitude(claimed, quantity) for quantity in scaled)


def is_same_figure(claimed: Quantity, stated: Quantity) -> bool:
    """Compare magnitudes, whatever the units. Either side may omit the scale."""
    claimed, unscaled = (
        replace(claimed, unit=None),
        replace(stated, value=stated.value / stated.scale),
    )
    if has_equal_magnitude(claimed, stated) or has_equal_magnitude(claimed, unscaled):
        return True
    return is_equal_if_scaled(claimed, stated)


def has_equal_digits(claimed: Quantity, stated: Quantity) -> bool:
    """Return whether both write one number, whatever their signs, scales and units."""
    return abs(claimed.value) / claimed.scale == abs(stated.value) / stated.scale


def has_opposite_bounds(claimed: Quantity, stated: Quantity) -> bool:
    first, second = claimed.bound, stated.bound
    return (first in _LOWER_BOUNDS and second in _UPPER_BOUNDS) or (
        first in _UPPER_BOUNDS and second in _LOWER_BOUNDS
    )


def get_sign(quantity: Quantity) -> int:
    return (quantity.value > 0) - (quantity.value < 0)
