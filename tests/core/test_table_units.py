import pytest

from leadline.core.table_units import find_unit, parse_scale


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Our meters are used in thousands of homes", 1),
        ("Connections are stated in thousands of homes", 1000),
        ("Sales are recorded in thousands of dollars", 1000),
        ("(in millions of barrels)", 10**6),
    ],
)
def test_count_in_prose_is_no_scale(text, expected):
    assert parse_scale(find_unit(text)) == expected
