"""Compare the answer from a table with the answer from prose, which are read independently."""

from dataclasses import replace

from leadline.answering.extractive.findings import Finding
from leadline.text.quantities import Quantity, find_quantities
from leadline.text.units import QuantityKind


def require_agreement(finding: Finding, rival: Finding) -> Finding:
    """Give `finding` a problem if `rival` has a comparable quantity, and none that is equal."""
    pairs = [
        (first, second)
        for first in find_quantities(finding.value or "")
        for second in find_quantities(rival.value or "")
        if (first.kind is QuantityKind.PERCENT) == (second.kind is QuantityKind.PERCENT)
    ]
    if finding.problem or not pairs or any(_have_equal_magnitudes(*pair) for pair in pairs):
        return finding
    statement = rival.statement or " ".join(rival.evidence.text.split())
    return replace(finding, problem=f"The document also gives “{rival.value}”: “{statement}”")


def _have_equal_magnitudes(first: Quantity, second: Quantity) -> bool:
    """Allow for rounding, for a sign that prose gives as a word, and for an unstated scale."""
    coarse, fine = sorted((first, second), key=lambda quantity: -quantity.resolution)
    factors = (1, 10**3, 10**6, 10**9) if fine.scale == 1 < coarse.scale else (1,)
    # Prose truncates as well as rounds, so the tolerance is a whole last digit.
    return any(abs(abs(coarse.value) - abs(fine.value) * x) < coarse.resolution for x in factors)
