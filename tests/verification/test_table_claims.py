"""Claims that depend on what a table leaves implicit: its scale, its balances and its totals."""

import pytest

import leadline
from leadline.verification.quantities import QuantityStatus, check_quantities
from tests.verification.test_table_queries import read_tables

SALES = """| | 2024 | 2023 |
|---|---|---|
| Hardware | $24,193 | $20,402 |
| Licences | 5,807 | 9,598 |
| Total sales | $30,000 | $30,000 |
"""
COSTS = "| | 2024 | 2023 |\n|---|---|---|\n| Rent | $310 | $300 |\n| Power | 12 | 11 |\n"
ROLL_FORWARD = """The warranty provision changed as follows (in millions):

| | 2024 | 2023 |
|---|---|---|
| Balance at beginning of year | $65.6 | $61.0 |
| Additions | 3.1 | 8.4 |
| Settlements | (15.0) | (3.8) |
| Balance at end of year | $53.7 | $65.6 |
"""
INVENTORIES = """Other inventories consist of (in thousands):

| | 2024 | 2023 |
|---|---|---|
| Raw materials | $6,000 | $3,000 |
| Finished goods | 3,500 | 4,000 |
| Other | 500 | 1,000 |
| | $10,000 | $8,000 |
"""
SIGNS = """(in thousands)

| | 2024 | 2023 |
|---|---|---|
| Deferred tax expense (benefit) | $(358) | $85 |
| Net decrease in cash | (472) | (7) |
| Less: Returns | (55) | (53) |
"""
RATES = """| | Domestic 2024 | Domestic 2023 | Foreign 2024 | Foreign 2023 |
|---|---|---|---|---|
| Discount rate | 4.0% | 3.7% | 1.9% | 2.8% |
| Inflation | 2.0% | 2.1% | 2.2% | 2.3% |
"""


def is_passed(document, claim, question=""):
    check = check_quantities(claim, [], question=question, tables=read_tables("a.md", document))
    return check.status is QuantityStatus.MATCH and check.answers_question is not False


@pytest.mark.parametrize(
    "document",
    [
        f"NOTES TO FINANCIAL STATEMENTS (in thousands)\n\n{COSTS}\nSales were:\n\n{SALES}",
        f"All amounts are in thousands of dollars.\n\nNote 4\n\nSales were:\n\n{SALES}",
        f"Angaben in Tsd. USD\n\n{SALES}",
        f"Sales were:\n\n{SALES}\n(in thousands)",
        f"{SALES}\nThe amounts above are stated in thousands.",
        f"Hardware earned $24.2 million in the year.\n\n{SALES}",
    ],
)
def test_scale_is_read_from_nearby_text(document):
    assert is_passed(document, "Licences were $5.8 million in 2024.")
    for amount in ("$5.8 billion", "$5,807", "$9.6 million", "€5.8 million"):
        assert not is_passed(document, f"Licences were {amount} in 2024.")


@pytest.mark.parametrize(
    "document",
    [
        f"Costs were as follows (in thousands):\n\n{COSTS}\nSales were:\n\n{SALES}",
        f"{SALES}\nCosts were as follows (in thousands):\n\n{COSTS}",
        f"Our products are used in thousands of homes.\n\nNote 4\n\nSales were:\n\n{SALES}",
        f"The new plant cost $24.2 million.\n\n{SALES}",
        f"Hardware earned $24 million in the year.\n\n{SALES}",
    ],
)
def test_scale_of_other_text_is_not_applied(document):
    assert not is_passed(document, "Licences were $5.8 million in 2024.")
    assert is_passed(document, "Licences were $5,807 in 2024.")


def test_scale_of_money_is_not_applied_to_counts():
    document = f"(dollars in thousands)\n\n{COSTS}| Idle days | 293 | 277 |\n"
    assert is_passed(document, "There were 293 idle days in 2024.")
    options = COSTS.replace("Rent", "Options granted").replace("$", "")
    document = f"All amounts are in thousands.\n\nNote 4\n\nAwards were:\n\n{options}"
    assert not is_passed(document, "Options granted were 310 thousand in 2024.")


def test_currency_is_read_from_the_unit_statement():
    document = f"(in thousands of U.S. dollars)\n\n{SALES.replace('$', '')}"
    assert is_passed(document, "Licences were $5.8 million in 2024.")
    assert not is_passed(document, "Licences were €5.8 million in 2024.")


@pytest.mark.parametrize(
    ("document", "question", "claim", "original", "replacements"),
    [
        (ROLL_FORWARD, "", "The provision fell by $11.9 million in 2024.", "fell", ["rose"]),
        (ROLL_FORWARD, "", "The provision rose by $4.6 million in 2023.", "2023", ["2024", "2022"]),
        (
            ROLL_FORWARD,
            "",
            "The provision rose by $4.6 million in 2023.",
            "The provision",
            ["Rent"],
        ),
        (
            ROLL_FORWARD,
            "",
            "The beginning balance rose by $4.6 million in 2024.",
            "rose by $4.6",
            ["fell by $11.9"],
        ),
        (ROLL_FORWARD, "", "The provision ended 2024 at $53.7 million.", "53.7", ["65.6"]),
        (ROLL_FORWARD, "", "The provision began 2023 at $61 million.", "began", ["ended"]),
        (
            ROLL_FORWARD,
            "How did the provision change in 2023?",
            "It rose from $61.0 million to $65.6 million.",
            "rose",
            ["fell"],
        ),
        (
            ROLL_FORWARD,
            "What were additions at the end of 2024?",
            "$3.1 million",
            "3.1",
            ["53.7", "8.4"],
        ),
        (
            ROLL_FORWARD,
            "",
            "Settlements reduced it by $15 million in 2024.",
            "reduced",
            ["increased"],
        ),
        (
            INVENTORIES,
            "What share of inventories were raw materials in 2024?",
            "Raw materials made up 60% of the total.",
            "60%",
            ["35%", "37.5%"],
        ),
        (INVENTORIES, "", "Other inventories totalled $10 million in 2024.", "$10", ["$8", "$6"]),
        (
            INVENTORIES,
            "",
            "Raw materials were $6 million, up 100% from 2023.",
            "$6",
            ["$3"],
        ),
        (
            INVENTORIES,
            "",
            "Finished goods were $3.5 million, compared with $4 million in 2023.",
            "2023",
            ["2024", "2022"],
        ),
        (INVENTORIES, "By how much did raw materials grow?", "By 100%.", "100", ["50"]),
        (SIGNS, "", "The deferred tax benefit was $358,000 in 2024.", "benefit", ["expense"]),
        (SIGNS, "", "Cash decreased by $472,000 in 2024.", "decreased", ["increased"]),
        (SIGNS, "", "Returns were $55,000 in 2024.", "55", ["53"]),
        (
            RATES,
            "How did the foreign discount rate move in 2024?",
            "It fell to 1.9%.",
            "fell",
            ["rose"],
        ),
    ],
)
def test_claim_passes_and_its_edits_fail(document, question, claim, original, replacements):
    assert is_passed(document, claim, question)
    for replacement in replacements:
        assert not is_passed(document, claim.replace(original, replacement), question)


@pytest.mark.parametrize(
    ("question", "response", "expected"),
    [
        ("Did finished goods rise in 2024?", "No.", True),
        ("Did finished goods rise in 2024?", "Yes.", False),
        ("Did raw materials rise in 2024?", "No.", False),
        ("Did raw materials rise in 2024?", "Yes.", True),
    ],
)
def test_yes_or_no_about_a_trend_is_decided_by_the_cells(tmp_path, question, response, expected):
    path = tmp_path / "report.md"
    path.write_text(INVENTORIES)
    assert leadline.verify_claims(response, path, question).supported is expected


def test_claim_without_a_period_names_the_total_column():
    document = "| | Total | 2025 | 2026 |\n|---|---|---|---|\n| Leases | $65 | $27 | $38 |\n"
    assert is_passed(document, "Leases are only $65.")
    assert not is_passed(document, "Leases are only $38.")
