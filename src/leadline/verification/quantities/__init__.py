"""Compare the quantities and dates of a claim with its evidence, exactly."""

from leadline.verification.quantities.check import check_quantities
from leadline.verification.quantities.results import QuantityCheck, QuantityStatus
from leadline.verification.tables import render_cell

__all__ = ["QuantityCheck", "QuantityStatus", "check_quantities", "render_cell"]
