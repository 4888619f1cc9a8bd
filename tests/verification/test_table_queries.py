import random
from collections import Counter
from functools import cache

import pytest

from leadline.core.source_table import read_source_tables
from leadline.documents import read_document
from leadline.verification.tables import TableOperation, query_tables, render_cell

STATEMENT = """# Results

Results of operations (in thousands, except per share amounts):

| | 2024 | 2023 | 2022 |
|---|---|---|---|
| Net sales: | | | |
| Products | $8,400 | $7,000 | $7,300 |
| Services | 1,600 | 1,000 | 700 |
| Total net sales | 10,000 | 8,000 | 8,000 |
| Cost of sales | 6,125 | 5,310 | 5,100 |
| Research and development | 2,450 | 1,980 | 1,200 |
| Interest expense | (310) | (250) | (190) |
| Net income (loss) | $(4,210) | $515 | $380 |
| Earnings per share | $(0.42) | $0.05 | $0.04 |
| Effective tax rate | 21.5% | 19.0% | 18.0% |
"""
_rng = random.Random(0)
ORDERS = [
    (
        number,
        f"Firm{_rng.randrange(90)}",
        _rng.choice(["North", "South", "North East"]),
        f"2024-{_rng.randint(1, 12):02}-15",
        _rng.randrange(10, 9000),
    )
    for number in range(1, 3001)
]
ORDERS[2716] = (2717, "Acme", "South", "2024-03-15", 9950)
SHEET = "order,customer,region,date,amount\n" + "".join(
    ",".join(map(str, row)) + "\n" for row in ORDERS
)


@cache
def read_tables(name, text, start=0, end=None):
    document = read_document(name, text.encode())
    return read_source_tables(name, document.tables, document.text, start, end)


def query_statement(question):
    return query_tables(question, read_tables("acme.md", STATEMENT))


def query_sheet(question):
    """Query with only the first rows as evidence."""
    return query_tables(question, read_tables("orders.csv", SHEET, 0, 200))


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("What was Acme's revenue in 2023?", "8,000"),
        ("What were services sales in fiscal 2022?", "700"),
        ("How much did Acme spend on R&D in 2024?", "2,450"),
        ("What was EPS in 2023?", "$0.05"),
        ("What was the cost of sales in 2022 and 2024 respectively?", "5,100; 6,125"),
        ("What was the change in products from 2022 to 2023?", "-300"),
        ("By what percentage did total net sales grow in 2024?", "25%"),
        ("What was the average of services over the three years from 2022 to 2024?", "1,100"),
        ("What is the sum of services in 2023 and 2024?", "2,600"),
        ("What share of 2024 revenue came from services?", "16%"),
        ("What is the ratio of products to services in 2023?", "7"),
        ("What is the difference between products and services in 2022?", "6,600"),
        ("In which year were products lowest?", "2023"),
        ("What was the net margin in 2023?", "6.44%"),
        ("How much higher were services in 2024 than in 2022?", "900"),
        ("How many years did services exceed $900 thousand?", "2"),
    ],
)
def test_query_tables_answers_confidently_from_a_statement(question, expected):
    answer = query_statement(question)
    assert (answer.value, answer.is_confident) == (expected, True)


@pytest.mark.parametrize(
    "question",
    [
        "What were net sales in 2019?",
        "What was goodwill in 2024?",
        "Why did services grow in 2024?",
    ],
)
def test_query_tables_returns_none_for_what_the_table_lacks(question):
    assert query_statement(question) is None


@pytest.mark.parametrize(
    "question",
    [
        "What were net sales?",
        "What were net sales in Germany in 2024?",
        "What were net sales in the third quarter of 2024?",
        "What were net sales in March 2024?",
        "What was the cost of services in 2024?",
    ],
)
def test_query_tables_is_not_confident_with_an_unmatched_or_missing_qualifier(question):
    answer = query_statement(question)
    assert answer is None or not answer.is_confident


def test_answer_cites_the_cell_with_its_offsets_and_unit():
    (cited,) = query_statement("What was net income in 2024?").cells
    document = read_document("acme.md", STATEMENT.encode())
    assert document.text[cited.cell.start : cited.cell.end] == "$(4,210)"
    assert (cited.reference.row, cited.reference.column) == ("Net income (loss)", "2024")
    assert render_cell(cited.cell).endswith("Net income (loss) (2024) is -$4,210 thousand.")


def test_extreme_is_computed_over_every_row():
    answer = query_sheet("Which order has the highest amount?")
    assert (answer.value, answer.operation, answer.is_confident) == (
        "2717",
        TableOperation.MAXIMUM,
        True,
    )
    assert answer.cells[0].cell.text == "9950"


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("How many orders are there?", 3000),
        ("What is the amount of order 2717?", 9950),
        ("What is the total amount?", sum(row[4] for row in ORDERS)),
        (
            "What is the total amount in the North region?",
            sum(r[4] for r in ORDERS if r[2] == "North"),
        ),
        ("How many orders are in the North East?", sum(row[2] == "North East" for row in ORDERS)),
        ("How many orders have an amount over 5,000?", sum(row[4] > 5000 for row in ORDERS)),
        ("How many orders were there in March 2024?", sum("-03-" in row[3] for row in ORDERS)),
        ("How many different customers are there?", len({row[1] for row in ORDERS})),
        ("What is the lowest amount?", min(row[4] for row in ORDERS)),
    ],
)
def test_counts_and_totals_are_computed_over_every_row(question, expected):
    answer = query_sheet(question)
    assert (answer.quantity.value, answer.is_confident) == (expected, True)


def test_extreme_of_totals_groups_the_rows():
    regions = {row[2] for row in ORDERS}
    expected = max(regions, key=lambda region: sum(row[4] for row in ORDERS if row[2] == region))
    answer = query_sheet("Which region has the highest total amount?")
    assert (answer.value, answer.is_confident) == (expected, True)


@pytest.mark.parametrize(
    "question",
    [
        "What is the total amount in the West region?",
        "How many orders were cancelled?",
        "How many orders are not in the South?",
        "Which order has the second highest amount?",
        "What is the total amount in 2021?",
        "How many orders were there before March 2024?",
    ],
)
def test_filter_that_is_not_applied_gives_no_confident_answer(question):
    answer = query_sheet(question)
    assert answer is None or not answer.is_confident


def test_most_frequent_value_is_counted():
    [(expected, count)] = Counter(row[2] for row in ORDERS).most_common(1)
    answer = query_sheet("Which region has the most orders?")
    assert (answer.value, answer.quantity.value, answer.is_confident) == (expected, count, True)


def test_value_that_spells_a_stop_word_still_filters():
    tables = read_tables("costs.csv", "item,team,cost\npens,IT,5\nink,HR,7\ndesk,IT,90\n")
    assert query_tables("What is the total cost for IT?", tables).value == "95"


def test_formula_subtracts_an_outflow_and_balance_skips_its_change():
    text = """| | 2024 | 2023 |
|---|---|---|
| Changes in assets: | | |
| Inventories | (12) | 5 |
| Net cash provided by operating activities | 900 | 800 |
| Purchases of property and equipment | (150) | (90) |
"""
    tables = read_tables("cash.md", text)
    assert query_tables("What was free cash flow in 2024?", tables).value == "750"
    assert not query_tables("What were inventories in 2024?", tables).is_confident


def test_statement_outranks_a_note_and_two_notes_that_differ_are_not_confident():
    def build_table(title, section, value):
        header = f"## {title}\n\n| | 2024 | 2023 |\n|---|---|---|\n"
        return f"{header}{section}| Cash | {value} | 1 |\n| Land | 2 | 3 |\n\n"

    note = build_table("Assets held for sale", "", 40)
    section = "| Current assets: | | |\n"
    for title, expected in (("Consolidated Balance Sheets", True), ("Liquidity", False)):
        tables = read_tables("report.md", note + build_table(title, section, 900))
        answer = query_tables("How much cash was there in 2024?", tables)
        assert answer.is_confident is expected
        assert not expected or answer.value == "900"


def test_total_row_is_not_an_extreme():
    tables = read_tables("staff.csv", "city,staff\nLyon,12\nParis,48\nNice,7\nTotal,67\n")
    assert query_tables("Which city has the most staff?", tables).value == "Paris"


def test_table_above_the_cell_limit_is_left_out_whole(monkeypatch, caplog):
    monkeypatch.setattr("leadline.verification.tables.grid.MAX_TABLE_CELLS", 100)
    assert query_sheet("Which order has the highest amount?") is None
    assert "the limit is 100" in caplog.text
