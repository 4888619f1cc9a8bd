import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leadline.verification.quantities import QuantityStatus, check_quantities
from tests.verification.test_table_queries import SHEET, STATEMENT, read_tables

MATCH, CONFLICT, ABSENT = QuantityStatus.MATCH, QuantityStatus.CONFLICT, QuantityStatus.ABSENT
PROSE = [
    "The audit was signed on 2025-03-04.",
    "The Supplier shall give at least ninety (90) days' notice before raising prices.",
    "The Supplier may charge interest of 4% a year on late payments.",
    "Liability is capped at $2 million.",
    "The result for the year was $(4,210).",
    "Revenue was $412 million in 2023 and $468 million in 2024.",
    "Operating costs fell by 8% in 2024.",
    "The sensor draws 5 mW.",
    "The setup fee is $500 and the support fee is $250.",
    "The Customer must give 30 days' notice to cancel, "
    "and the Vendor must give 10 days' notice to cancel.",
]


def check_statement(claim, question="", evidence=()):
    return check_quantities(
        claim, evidence, question=question, tables=read_tables("acme.md", STATEMENT)
    )


@pytest.mark.parametrize(
    ("claim", "expected"),
    [
        ("The audit was signed on 4 March 2025.", MATCH),
        ("The audit was signed in March 2025.", MATCH),
        ("The audit was signed on 2025-04-03.", CONFLICT),
        ("The audit was signed on 03/04/2025.", ABSENT),
        ("Under Section 3.2, prices need at least 90 days' notice.", MATCH),
        ("The Supplier shall give at most 90 days' notice before raising prices.", CONFLICT),
        ("The Supplier shall give 90 business days' notice before raising prices.", CONFLICT),
        ("Late payments bear interest at 4 percent per annum.", MATCH),
        ("Late payments bear interest at 4% a month.", CONFLICT),
        ("Liability is capped at $2,000,000.", MATCH),
        ("Liability is capped at €2 million.", CONFLICT),
        ("Liability is capped at $2 billion.", CONFLICT),
        ("The result for the year was a loss of $4,210.", MATCH),
        ("The result for the year was a profit of $4,210.", CONFLICT),
        ("Revenue was $468 million in 2024.", MATCH),
        ("Revenue was $412 million in 2024.", CONFLICT),
        ("Revenue grew by $56 million in 2024.", MATCH),
        ("Revenue grew 13.6% from 2023 to 2024.", MATCH),
        ("Revenue fell 13.6% from 2023 to 2024.", CONFLICT),
        ("Headcount grew 13.6% from 2023 to 2024.", ABSENT),
        ("Operating costs rose by 8% in 2024.", CONFLICT),
        ("The sensor draws 5 MW.", CONFLICT),
        ("The setup and support fees total $750.", MATCH),
        ("The Customer must give 10 days' notice to cancel.", CONFLICT),
        ("The warehouse has 17 doors.", ABSENT),
        ("The Supplier is liable.", QuantityStatus.NONE),
    ],
)
def test_check_quantities_compares_with_prose(claim, expected):
    check = check_quantities(claim, PROSE)
    assert (check.status, check.is_decisive) == (expected, False)


def test_negation_reconciles_only_complementary_bounds():
    evidence = ["It shall not own more than 1%.", "Give at least 30 days' notice, unless waived."]
    assert check_quantities("It may own up to 1%.", evidence).status is MATCH
    assert check_quantities("Give no more than 30 days' notice.", evidence).status is CONFLICT


def test_cash_that_was_used_is_the_negative_cell():
    text = "| (in millions) | 2024 | 2023 |\n|---|---|---|\n| Net income | $9 | $8 |\n"
    tables = read_tables(
        "cash.md", text + "| Net cash used in investing activities | (114) | (7) |\n"
    )
    claim = "Investing activities {} $114 million in 2024."
    assert check_quantities(claim.format("used"), [], tables=tables).is_decisive
    assert check_quantities(claim.format("provided"), [], tables=tables).status is CONFLICT


def test_aligned_claim_uses_the_spelling_of_the_evidence():
    check = check_quantities("On 4 March 2025 the cap was $2M.", PROSE)
    assert check.aligned_claim == "On 2025-03-04 the cap was $2 million."


def test_numbers_follow_the_locale_of_the_evidence():
    evidence = ["Die Gebühr beträgt 1.250 € und ist mit der Rechnung fällig."]
    assert check_quantities("The fee is €1,250 in all.", evidence).status is MATCH
    assert check_quantities("The fee is €1.25 in all.", evidence).status is not MATCH


@pytest.mark.parametrize(
    "claim",
    [
        "Cost of sales was $6,125 thousand in 2024.",
        "Cost of sales was $6.1 million in 2024.",
        "In 2024, cost of sales was $6,125,000.",
        "Acme had a net loss of $4.21 million in 2024.",
        "Interest expense was $310 thousand in 2024.",
        "Earnings per share were $0.05 in 2023.",
        "Services were $1.6 million in 2024 and $1.0 million in 2023.",
        "Services rose in 2024.",
        "Services were $1.6 million at the 2024 year end.",
        "Products were lowest in 2023.",
        "Services rose 60% to $1.6 million in 2024.",
        "Products fell by $300 thousand from 2022 to 2023.",
        "Services were 16% of total net sales in 2024.",
        "The effective tax rate rose 2.5 percentage points in 2024.",
        "Services were lower in 2022 than in 2023.",
    ],
)
def test_right_table_figure_is_decisive(claim):
    check = check_statement(claim)
    assert (check.status, check.is_decisive) == (MATCH, True)
    assert check.cells


@pytest.mark.parametrize(
    "claim",
    [
        "Cost of sales was $5,310 thousand in 2024.",
        "Cost of sales was $2,450 thousand in 2024.",
        "Cost of sales was $6,125 million in 2024.",
        "Cost of sales was €6,125 thousand in 2024.",
        "Acme had a net profit of $4,210 thousand in 2024.",
        "Acme had a net loss of $515 thousand in 2023.",
        "Services were $1.0 million in 2024 and $1.6 million in 2023.",
        "Services fell to $1.6 million in 2024.",
        "Services fell 60% in 2024.",
        "Services rose 20% in 2024.",
        "Services rose by $300 thousand in 2024.",
        "Services were higher in 2022 than in 2023.",
    ],
)
def test_other_row_year_scale_or_sign_conflicts(claim):
    assert check_statement(claim).status is CONFLICT


@pytest.mark.parametrize(
    "claim",
    [
        "Cost of sales was $6,125 in 2024.",
        "Cost of sales was $6,125 thousand in 2025.",
        "Cost of sales was $6,125 thousand as of March 31, 2024.",
        "Services was the largest item in 2024.",
        "Cost of sales was not $6,125 thousand in 2024.",
        "Cost of sales in Europe was $6,125 thousand in 2024.",
        "Cost of sales will be $6,125 thousand in 2024.",
        "Cost of sales was $6,125 thousand in 2024 because of tariffs.",
    ],
)
def test_claim_that_adds_to_the_cell_is_not_decisive(claim):
    assert not check_statement(claim).is_decisive


def test_rank_of_a_cell_is_checked_among_its_section():
    assert (
        check_statement("Products sales, the largest part, were $8.4 million in 2024.").status
        is MATCH
    )
    assert (
        check_statement("Services sales, the largest part, were $1.6 million in 2024.").status
        is ABSENT
    )


def test_name_that_the_table_lacks_is_absent():
    assert check_statement("Globex's cost of sales was $6,125 thousand in 2024.").status is ABSENT


def test_cells_of_text_and_rates_are_compared():
    text = "| Plan | Price per month | Support |\n|---|---|---|\n"
    text += "| Basic | $10 | Email |\n| Pro | $25 | Phone |\n"
    tables = read_tables("plans.md", text)
    check = check_quantities("Basic has phone support.", [], tables=tables)
    assert (check.premises, check.is_decisive) == (("Basic (Support) is Email.",), False)
    assert (
        check_quantities("The price of Pro is $25 per year.", [], tables=tables).status is CONFLICT
    )


def test_question_supplies_the_row_and_year():
    question = "What was the cost of sales in 2024?"
    assert check_statement("6,125", question).is_decisive
    assert check_statement("$5.3 million", question).status is CONFLICT
    assert check_statement("It was 6,125, 5,310 and 5,100.", question).status is CONFLICT
    other_year = check_statement("It was $5,310 thousand in 2023.", question)
    assert (other_year.status, other_year.answers_question, other_year.is_decisive) == (
        MATCH,
        False,
        False,
    )


def test_question_supplies_the_direction_of_a_change():
    assert check_statement("$300 thousand", "How much did products fall in 2023?").is_decisive
    assert (
        check_statement("$300 thousand", "How much did products rise in 2023?").status is CONFLICT
    )


def test_prose_cannot_move_a_figure_to_another_row():
    evidence = ["Research and development reached $2,450 thousand in 2024."]
    assert (
        check_statement("Cost of sales was $2,450 thousand in 2024.", "", evidence).status
        is CONFLICT
    )


@pytest.mark.parametrize(
    ("claim", "question", "expected"),
    [
        ("Order 2717.", "Which order has the highest amount?", MATCH),
        ("Order 2717 has the highest amount, 9,950.", "", MATCH),
        ("Order 12 has the highest amount.", "Which order has the highest amount?", CONFLICT),
        ("Order 12 has the highest amount.", "", CONFLICT),
        ("There are 3,000 orders.", "How many orders are there?", MATCH),
        ("There are 3,000 orders.", "", MATCH),
        ("There are 5 orders.", "How many orders are there?", CONFLICT),
    ],
)
def test_extremes_and_counts_are_checked_over_every_row(claim, question, expected):
    check = check_quantities(
        claim, [], question=question, tables=read_tables("orders.csv", SHEET, 0, 200)
    )
    assert (check.status, check.is_decisive) == (expected, expected is MATCH)


def test_claim_above_the_quantity_limit_is_absent():
    check = check_quantities("; ".join(map(str, range(40))), ["; ".join(map(str, range(40)))])
    assert check.status is ABSENT
    assert "24 quantities" in check.reason


_WORDS = st.sampled_from(
    [
        "services",
        "products",
        "total",
        "rose",
        "fell",
        "to",
        "from",
        "by",
        "than",
        "of",
        "and",
        ",",
        "?",
        "0",
        "60%",
        "$1.6",
        "million",
        "2023",
        "2024",
        "highest",
        "which",
        "year",
        "average",
        "ratio",
        "share",
        "sum",
        "how",
        "many",
        "over",
        "June",
        "30",
        "(",
        ")",
        "respectively",
    ]
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(_WORDS, max_size=12).map(" ".join), st.lists(_WORDS, max_size=8).map(" ".join))
def test_decisive_check_always_matches_and_cites_cells(claim, question):
    check = check_statement(claim, question, PROSE)
    assert not check.is_decisive or (check.status is MATCH and check.cells)
