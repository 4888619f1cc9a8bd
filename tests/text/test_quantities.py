from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leadline.text.quantities import Bound, detect_decimal_mark, find_quantities, parse_quantity


@pytest.mark.parametrize(
    ("spelling", "value", "unit"),
    [
        ("1,234.56", "1234.56", None),
        ("1.234,56 €", "1234.56", "EUR"),
        ("10 000 000", "1e7", None),
        ("CHF 1'234.50", "1234.5", "CHF"),
        ("₹12,34,567", "1234567", "INR"),
        ("Rs. 5 lakh", "5e5", "INR"),
        ("1億2000万円", "1.2e8", "JPY"),
        ("3.5万元", "35000", "CNY"),
        ("三十天", "30", "day"),
        ("2,5 Mio. EUR", "2.5e6", "EUR"),
        ("$2M", "2e6", "$"),
        ("US$1.5bn", "1.5e9", "USD"),
        ("5 m", "5", "m"),
        ("one hundred and twenty days", "120", "day"),
        ("two hundred fifty thousand dollars", "250000", "$"),
        ("thirty (30) days", "30", "day"),
        ("ten (10) Business Days", "10", "business day"),
        ("five percent (5%)", "5", "%"),
        ("30-day", "30", "day"),
        ("-3.5%", "-3.5", "%"),
        ("(3.5)%", "-3.5", "%"),
        ("$(4,210)", "-4210", "$"),
        ("−$4.2 million", "-4.2e6", "$"),
        ("2 percentage points", "2", "percentage point"),
        ("5 mW", "5", "mW"),
        ("5 MW", "5", "MW"),
        ("0.125", "0.125", None),
    ],
)
def test_find_quantities_returns_span_value_and_unit(spelling, value, unit):
    (quantity,) = find_quantities(f"It is {spelling}, they say.")
    assert (quantity.text, quantity.value, quantity.unit) == (spelling, Decimal(value), unit)


def test_find_quantities_skips_dates_clause_numbers_and_identifiers():
    assert find_quantities("One of them, Firm45, signed 1.2.3 of IT-11 on 4 March 2025.") == []


def test_decimal_mark_follows_the_text():
    assert find_quantities("1.234 units")[0].value == Decimal("1.234")
    assert find_quantities("1.234 Stück zu 2,50 €")[0].value == 1234
    assert find_quantities("1,234", decimal_mark=",")[0].value == Decimal("1.234")
    assert detect_decimal_mark("Section 1.2 has 1,234 words") is None


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("12 months", "one year", True),
        ("two weeks", "14 days", True),
        ("50 basis points", "0.5 percentage points", True),
        ("$5", "USD 5", True),
        ("30 days", "1 month", False),
        ("10 days", "10 business days", False),
        ("5%", "5 percentage points", False),
        ("5 mW", "5 MW", False),
        ("A$5", "US$5", False),
    ],
)
def test_is_equal_converts_only_between_equivalent_units(first, second, expected):
    assert parse_quantity(first).is_equal(parse_quantity(second)) is expected


def test_find_quantities_returns_bounds_rates_and_ranges():
    text = "at least 90 days, no more than 4% per annum, $2–3 million, 30 or 60 days"
    assert [(q.value, q.unit, q.bound, q.per) for q in find_quantities(text)] == [
        (90, "day", Bound.AT_LEAST, None),
        (4, "%", Bound.AT_MOST, "year"),
        (2_000_000, "$", Bound.RANGE_START, None),
        (3_000_000, "$", Bound.RANGE_END, None),
        (30, "day", None, None),
        (60, "day", None, None),
    ]


@pytest.mark.parametrize(
    ("claim", "value", "expected"),
    [
        ("$274.5 billion", 274_515e6, True),
        ("$275 billion", 274_515e6, True),
        ("$274 billion", 274_515e6, False),
        ("$1 billion", 1_400e6, False),
        ("12,000", 11_588, False),
        ("about 12,000", 11_588, True),
    ],
)
def test_is_rounding_of_uses_the_written_precision(claim, value, expected):
    assert find_quantities(claim)[0].is_rounding_of(Decimal(value)) is expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *(("$ (1,234.5)", "-1234.5"), ("(12)", "-12"), ("(2.1%)", "-2.1"), ("1,204 (1)", "1204")),
        *(("+5%", "5"), ("12-", "-12"), ("—", None), ("Note 5", None), ("3 to 5", None)),
    ],
)
def test_parse_quantity_reads_table_cells(cell, expected):
    quantity = parse_quantity(cell)
    assert (quantity and quantity.value) == (expected and Decimal(expected))


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"0179 .,-()$%万十mİ٣", "one", "hundred", "to", "days", "000"])))
def test_quantities_are_ordered_slices_of_the_text(parts):
    text, end = "".join(parts), 0
    parse_quantity(text)
    for quantity in find_quantities(text):
        assert end <= quantity.start
        assert text[quantity.start : quantity.end] == quantity.text
        end = quantity.end
