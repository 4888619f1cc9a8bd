"""A small agreement with an amendment, and text to pad documents with."""

AGREEMENT = """MASTER SERVICES AGREEMENT

This Master Services Agreement is dated 1 March 2024, between Acme Tools Ltd ("Supplier") and
Borealis Freight plc ("Customer").

1. Services
The Supplier shall maintain the Customer's cranes.

2. Payment
The Customer shall pay each invoice within 30 days of receipt.

3. Governing Law
This Agreement is governed by the laws of Scotland.
"""
AMENDMENT = """AMENDMENT NO. 1 TO THE MASTER SERVICES AGREEMENT

This Amendment is dated 9 June 2025, between Acme Tools Ltd and Borealis Freight plc, and amends
the Master Services Agreement dated 1 March 2024.

1. Section 2 of the Agreement is deleted and replaced with the following: "The Customer shall pay
each invoice within 45 days of receipt."
"""


def build_log(entry_count):
    """Return one distinct paragraph per entry."""
    return "\n\n".join(
        f"Ship {n} unloaded {n * 7 + 3} crates of tea at berth {n % 9}." for n in range(entry_count)
    )
