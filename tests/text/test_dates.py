from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leadline.text.dates import detect_day_first, find_dates


def list_iso_dates(text, **options):
    return [p.format_iso() for mention in find_dates(text, **options) for p in mention.periods]


@pytest.mark.parametrize(
    "spelling",
    [
        *("2025-03-04", "2025/3/4", "4 March 2025", "March 4, 2025", "Mar. 4th, 2025", "4-Mar-25"),
        *("4th day of March, 2025", "fourth of March 2025", "04.03.2025", "4. März 2025"),
        *("4 mars 2025", "4 de marzo de 2025", "4 maart 2025", "4 marca 2025", "4 марта 2025"),
        *("2025年3月4日", "二〇二五年三月四日", "令和7年3月4日", "2025년 3월 4일", "MARCH 4,2025"),
        "March\n4, 2025",
    ],
)
def test_find_dates_reads_each_spelling_of_a_day(spelling):
    (mention,) = find_dates(f"Signed on {spelling}, in Lyon.")
    assert (mention.text, mention.period.format_iso()) == (spelling, "2025-03-04")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("in March 2022 and 03/2023", ["2022-03", "2023-03"]),
        ("Q1 2025, 2Q25, Q3 FY25, 2025-Q4", ["2025-Q1", "2025-Q2", "2025-Q3", "2025-Q4"]),
        ("the third quarter of fiscal 2019", ["2019-Q3"]),
        ("fiscal 2018 third quarter", ["2018-Q3"]),
        ("H1 2024, 2. Halbjahr 2024", ["2024-H1", "2024-H2"]),
        ("FY21, fiscal year 2020, 2023/24, 2022年度", ["FY2021", "FY2020", "FY2024", "FY2022"]),
        ("from 2018 to 2019. 2020-2021", ["2018", "2019", "2020", "2021"]),
        ("each June 30 and 1 July", ["--06-30", "--07-01"]),
        ("31 February 2025", ["2025-02"]),
        ("Section 5 may apply; clause 10.2.11; $2019; 2,019; 1.2019; A2019; 30年", []),
    ],
)
def test_find_dates_returns_periods_with_their_precision(text, expected):
    assert list_iso_dates(text) == expected


def test_numeric_date_stays_ambiguous_unless_the_document_decides():
    assert list_iso_dates("03/04/2025") == ["2025-04-03", "2025-03-04"]
    assert find_dates("03/04/2025")[0].period is None
    assert list_iso_dates("03/04/2025", day_first=detect_day_first("25/12/2024")) == ["2025-04-03"]
    assert list_iso_dates("03/04/2025", day_first=detect_day_first("12/25/2024")) == ["2025-03-04"]
    assert detect_day_first("25/12/2024 and 12/25/2024") is None


def test_period_contains_shorter_periods():
    quarter, day, other_day = (m.period for m in find_dates("Q4 2024, 2024-12-31, 2024-09-30"))
    assert (quarter.first_day, quarter.last_day) == (date(2024, 10, 1), date(2024, 12, 31))
    assert quarter.contains(day)
    assert not quarter.contains(other_day)
    assert not day.contains(quarter)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([*"0123 /-.,年月元十İ", "2025", "May", "Q", "FY", "令和"])))
def test_mentions_are_ordered_slices_of_the_text(parts):
    text, end = "".join(parts), 0
    for mention in find_dates(text):
        assert end <= mention.start
        assert text[mention.start : mention.end] == mention.text
        assert all(period.first_day <= period.last_day for period in mention.periods)
        end = mention.end
