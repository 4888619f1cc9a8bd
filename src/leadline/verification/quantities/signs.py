"""Compare the sign that a claim states, in symbols or in words, with that of a table's figure."""

import re

from leadline.text.quantities import Quantity
from leadline.verification.quantities.comparison import get_sign
from leadline.verification.quantities.figures import Figure, Role, detect_direction, detect_polarity
from leadline.verification.quantities.results import QuantityStatus
from leadline.verification.quantities.roll_forwards import is_movement
from leadline.verification.tables.answer import TableAnswer
from leadline.verification.tables.grid import GridCell
from leadline.verification.tables.labels import parse_phrase
from leadline.verification.tables.question import CHANGE_OPERATIONS

# Statements put these in parentheses, and prose states them without a sign.
_OUTFLOW = re.compile(
    r"\b(?:expenses?|costs?|used|outflows?|paid|spent|(?:re)?payments?|(?:re)?purchase[sd]?|charges?"
    r"|depreciation|amortization|allowance|reserves?|provision|impairments?"
    r"|write-?(?:off|down)s?|capex|buybacks?|dividends?|liabilit\w+|expenditures?|less)\b",
    re.I,
)
_DEDUCTION = re.compile(
    r"\b(?:reduc|deduct|laps|settle|forfeit|cancel|expir|exercis|releas|vest|dispos|utili[sz])\w+",
    re.I,
)
_CHARGE = re.compile(r"\b(?:expenses?|provision|charges?|costs?)\b", re.I)
_CREDIT = re.compile(r"\b(?:benefits?|credits?|recover(?:y|ies))\b", re.I)
_REMARK = re.compile(r"\(([^()]*)\)")


def check_sign(figure: Figure, answer: TableAnswer, stated: Quantity) -> QuantityStatus | None:
    """Return CONFLICT for the opposite sign, ABSENT for an unclear one, and None if they agree."""
    claimed, sign = figure.quantity, get_sign(stated)
    is_negative = claimed.value < 0 or (claimed.is_parenthesized and sign < 0)
    if not sign:
        return None
    if answer.operation in CHANGE_OPERATIONS:
        if figure.direction and not is_negative:
            is_same = figure.direction == get_stated_direction(figure.text, answer)
            return None if is_same else QuantityStatus.CONFLICT
        first, second = answer.operands
        is_unordered = "differ" in figure.text or first.periods == second.periods
        if is_negative or sign > 0 or is_unordered:
            return QuantityStatus.CONFLICT if is_negative and sign > 0 else None
        return QuantityStatus.ABSENT
    if is_negative:
        return None if sign < 0 else QuantityStatus.CONFLICT
    label = answer.operands[0].row.name
    if figure.role is Role.CHANGE and figure.direction:
        is_same = figure.direction == _get_cell_direction(label, sign)
        return None if is_same else QuantityStatus.CONFLICT
    if expected := _find_paired_sign(figure.text, f"{label} {answer.operands[0].cell.section}"):
        return None if expected == sign else QuantityStatus.CONFLICT
    if sign < 0 and not figure.polarity and _is_deduction(figure.text, answer.operands[0]):
        return None
    label_polarity = detect_polarity(label)
    is_outflow = bool(_OUTFLOW.search(_REMARK.sub("", figure.text)))
    if label_polarity < 0 and any(map(detect_polarity, _REMARK.findall(label))):
        # In "Loss (gain) on disposal" a negative figure is a gain, but not in every statement.
        return None if figure.polarity == -sign else QuantityStatus.ABSENT
    if figure.polarity:
        is_loss = sign < 0 or label_polarity < 0
        is_same = (figure.polarity < 0) == is_loss or (sign < 0 and is_outflow)
        return None if is_same else QuantityStatus.CONFLICT
    if sign < 0 and not is_outflow:
        return QuantityStatus.CONFLICT if label_polarity > 0 else QuantityStatus.ABSENT
    return None


def _get_cell_direction(label: str, sign: int) -> int:
    """Return the direction of a printed change. A "Net decrease" falls with either sign."""
    direction = detect_direction(_REMARK.sub("", label))
    has_opposite = any(map(detect_direction, _REMARK.findall(label)))
    return -1 if direction < 0 and not has_opposite else sign * (direction or 1)


def _find_paired_sign(text: str, label: str) -> int:
    """Return the sign that "expense" or "benefit" in `text` has under "Expense (benefit)"."""
    remarks, main_text = " ".join(_REMARK.findall(label)), _REMARK.sub("", label)
    stated = [pattern for pattern in (_CHARGE, _CREDIT) if pattern.search(text)]
    for main, remark in ((_CHARGE, _CREDIT), (_CREDIT, _CHARGE)):
        if len(stated) == 1 and main.search(main_text) and remark.fullmatch(remarks):
            return 1 if stated[0] is main else -1
    return 0


def _is_deduction(text: str, cell: GridCell) -> bool:
    """Return whether `text` calls the negative `cell` a deduction, so that it needs no sign."""
    if cell.row.name.lower().startswith("less"):
        return True
    return bool(_DEDUCTION.search(text)) and (
        bool(_DEDUCTION.search(cell.row.name)) or is_movement(cell)
    )


def get_stated_direction(text: str, change: TableAnswer) -> int:
    """Return the direction of `change` in the terms of `text`: a loss grows as its figure falls."""
    later, earlier = (cell.quantity.value if cell.quantity else 0 for cell in change.operands)
    direction = (later > earlier) - (later < earlier)
    if max(later, earlier) < 0 and (detect_polarity(text) < 0 or _OUTFLOW.search(text)):
        direction = -direction
    # "Lower in 2018 than in 2019" compares backwards.
    first, _, second = (parse_phrase(part).periods for part in text.partition(" than "))
    is_backwards = first and second and first[0].last_day < second[0].last_day
    return -direction if is_backwards else direction
