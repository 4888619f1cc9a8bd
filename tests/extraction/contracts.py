"""Small contracts for the tests of review tables."""

AGREEMENT = """SUPPLY AGREEMENT

This Supply Agreement is made on March 3, 2021 between {buyer} ("Buyer") and {seller} ("Seller").

1. COMMERCIAL TERMS

1.1 Payment. Buyer shall pay each invoice within sixty (60) days after receiving it.

1.2 Packaging. Seller shall print the batch number on each sack.

2. GENERAL

2.1 Governing Law. This Agreement is governed by the laws of {state}.

2.2 Subcontracting. Seller shall not subcontract the milling.

Signed by: /s/ A. Reyes
Signed by: /s/ B. Okafor
"""
FLOUR = AGREEMENT.format(buyer="Birchfield Foods Ltd", seller="Calloway Mills Inc.", state="Ohio")
OATS = AGREEMENT.format(buyer="Dunmore Bakers LLC", seller="Elstree Grain Corp.", state="Texas")
AMENDMENT = """AMENDMENT NO. 1 TO SUPPLY AGREEMENT

This Amendment is made on June 1, 2022 between Birchfield Foods Ltd and Calloway Mills Inc., and \
amends the Supply Agreement dated March 3, 2021.

1. Section 1.1 of the Agreement is deleted and replaced with the following: "Buyer shall pay each \
invoice within twenty-five (25) days after receiving it."
"""
LAW = "law=Which state's law governs the agreement?"
PAYMENT = "payment:duration=How long does Buyer have to pay an invoice?"
INSURANCE = "insurance=What insurance must be maintained?"


def write_contracts(directory, **texts):
    directory.mkdir(exist_ok=True)
    for name, text in (texts or {"flour": FLOUR, "oats": OATS}).items():
        (directory / f"{name}.txt").write_text(text)
    return directory
