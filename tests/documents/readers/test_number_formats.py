from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from leadline.documents.readers.number_formats import compile_formatter

TOKENS = [*'0#?,.%"\\_*[];hmsyd/ @-', "[Red]", "[$€-407]", "[>=10]", "General", "E+00", "[h]"]
STORED = st.floats().map(repr) | st.sampled_from(["", "x", "1E+999999999", "-0", "²"])


@given(st.lists(st.sampled_from(TOKENS), max_size=8).map("".join), STORED)
def test_formatter_output_length_is_bounded(code, stored):
    assert len(compile_formatter(code)(stored)) < 600


@given(st.integers(-(10**14), 10**14))
def test_currency_format_preserves_cents(cents):
    text = compile_formatter('"$"#,##0.00;[Red]("$"#,##0.00)')(repr(cents / 100))
    assert (
        Decimal(text.replace("(", "-").removesuffix(")").replace("$", "").replace(",", "")) * 100
        == cents
    )
